"""Runs the demo: publishes a simulated observation to a worker, and shows the worker's alerts and reports."""

import asyncio
import time
from collections.abc import Callable
from contextlib import AsyncExitStack
from pathlib import Path

from rich.console import Console
from rich.progress import Progress

from grbtrigger.cli.followup_output import format_notice, format_report
from grbtrigger.demo.recording import StreamRecording
from grbtrigger.demo.subscriber import DemoSubscriber
from grbtrigger.demo.summary import format_summary
from grbtrigger.demo.topics import open_demo_topics, uses_embedded_broker
from grbtrigger.demo.worker_process import open_worker_process
from grbtrigger.settings import Settings
from trigger.data.alerts import Alert
from trigger.data.coordinates import compute_separation_deg
from trigger.data.events import Batch
from trigger.data.followup_reports import Report
from trigger.data.notices import Notice
from trigger.data.truth import Truth
from trigger.errors import RunError
from trigger.kafka.clients import open_consumer
from trigger.kafka.publisher import open_publisher

_STARTUP_TIMEOUT_S = 300.0
"""Allows for Numba's compilation at the worker's first start, on a slow machine."""
_HEARTBEAT_TIMEOUT_S = 60.0
"""Far above the heartbeat interval, so that only a stalled worker exceeds it."""
_DEFAULT_SEED = 1
"""Fixed, so that the demo is reproducible."""
_BATCH_DURATION_S = 2
"""Event time in each photon message: an hour takes 1,800 messages."""
_MAX_UNANALYSED_PHOTON_COUNT = 150_000
"""3 MB, which fits in the 5 MiB that the embedded broker retains."""
_POLL_INTERVAL_S = 0.01


async def run_demo(
    settings: Settings,
    topic_prefix: str | None,
    speed: float,
    web_port: int | None,
    output_path: Path | None,
    print_alert: Callable[[Alert], None],
    print_summary_line: Callable[[str], None],
) -> None:
    """Publish the ``demo`` scenario at `speed` times real time (0: unthrottled), and save a figure to `output_path`.

    `topic_prefix` is the value of ``--topic-prefix``, if given. With a `web_port`, serve the live page until cancelled.
    """
    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    recording = StreamRecording()
    is_embedded = uses_embedded_broker(settings)
    async with AsyncExitStack() as stack:
        settings = await stack.enter_async_context(open_demo_topics(settings, topic_prefix))
        check_worker = stack.enter_context(open_worker_process(settings))
        console.print(
            f"{'Embedded broker' if is_embedded else 'Kafka'} at {settings.broker}, topics {settings.topic_prefix}.*"
        )
        if web_port is not None:
            from grbtrigger.web.options import PageOptions
            from grbtrigger.web.server import serve_live_page

            server = serve_live_page(settings, "127.0.0.1", web_port, PageOptions(is_worker_starting=True))
            url = await stack.enter_async_context(server)
            console.print(f"Live page: {url}")
        consumer = await stack.enter_async_context(open_consumer(settings, "alerts", "followups", "status"))
        progress = Progress(console=console, redirect_stdout=False, transient=True, disable=not console.is_terminal)

        def print_above_progress_bar(record: Alert | Report | str) -> None:
            progress.stop()
            if isinstance(record, Alert):
                print_alert(record)
            else:
                print_summary_line(format_report(record) if isinstance(record, Report) else record)
            progress.start()

        subscriber = DemoSubscriber(consumer, settings, recording, print_above_progress_bar, check_worker)
        console.print("Simulating the sky and starting the service, which compiles its kernels the first time.")
        # Simulate and import Matplotlib while the worker starts, so that neither adds to the measured latency.
        # The thread keeps the live page responsive.
        messages = await asyncio.to_thread(_simulate_messages, settings)
        from grbtrigger.demo.figure import save_demo_figure

        await subscriber.consume_until(lambda: subscriber.is_worker_ready, _STARTUP_TIMEOUT_S)

        duration_s = sum(message.stop_s - message.start_s for _, message in messages if isinstance(message, Batch))
        speed_text = f"{speed:g} times real time" if speed else "full speed"

        async def publish_messages() -> None:
            # The follow-up's startup would compete with the first alerts for a core.
            await _wait_for_followup(lambda: recording.followup_status is not None, _STARTUP_TIMEOUT_S)
            console.print(f"Playing {duration_s / 60:.0f} minutes of sky at {speed_text}.")
            async with open_publisher(settings, speed, wait_for_service=is_embedded) as publisher:
                for stream_name, message in progress.track(messages, description="Playing"):
                    if line := _describe_message(message, recording):
                        # The reports on earlier photons are printed first.
                        await _wait_for_followup(lambda: not recording.count_photons_ahead_of_followup())
                        print_above_progress_bar(line)
                    await publisher.send_item(stream_name, message)
                    recording.add_sent_message(message)
                    await _wait_for_followup(lambda: _is_followup_current(recording))
            await _wait_for_followup(lambda: recording.has_all_reports)

        try:
            with progress:
                async with asyncio.TaskGroup() as tasks:
                    publishing = tasks.create_task(publish_messages())
                    await subscriber.consume_until(
                        lambda: recording.has_ended and publishing.done(), _HEARTBEAT_TIMEOUT_S
                    )
        except ExceptionGroup as group:
            raise group.exceptions[0] from None

        print_summary_line("")
        for line in format_summary(recording):
            print_summary_line(line)
        print_summary_line(f"Picture  {save_demo_figure(recording, output_path)}")
        if recording.sent_photon_count != recording.searched_photon_count:
            raise RunError(
                f"the service searched {recording.searched_photon_count:,} photons, "
                f"but {recording.sent_photon_count:,} were sent"
            )
        if web_port is not None:
            console.print("The live page stays up until Ctrl-C.")
            await asyncio.Event().wait()


def _describe_message(message: Batch | Truth | Notice, recording: StreamRecording) -> str | None:
    """Return a line for a notice, and for the first batch after a slew."""
    if isinstance(message, Notice):
        return f"{'NOTICE':10} {format_notice(message).split(maxsplit=1)[1]}"
    if isinstance(message, Batch) and recording.batches and message.pointing != recording.batches[-1].pointing:
        previous, (ra, dec) = recording.batches[-1], message.pointing
        distance_deg, duration_s = compute_separation_deg(ra, dec, previous.pointing), message.start_s - previous.stop_s
        return f"{'SLEW':10} by {distance_deg:.0f}° to RA {ra:.1f} Dec {dec:+.1f}, in {duration_s:.0f} s"
    return None


def _is_followup_current(recording: StreamRecording) -> bool:
    """Return whether every notice has had a report, and the broker still holds the photons that the follow-up lacks."""
    has_first_reports = len(recording.get_last_reports()) == len(recording.notices)
    return has_first_reports and recording.count_photons_ahead_of_followup() <= _MAX_UNANALYSED_PHOTON_COUNT


async def _wait_for_followup(condition: Callable[[], bool], timeout_s: float = _HEARTBEAT_TIMEOUT_S) -> None:
    deadline = time.monotonic() + timeout_s
    while not condition():
        if time.monotonic() > deadline:
            raise RunError(f"the follow-up has made no progress for {timeout_s:g} s")
        await asyncio.sleep(_POLL_INTERVAL_S)


def _simulate_messages(settings: Settings) -> list[tuple[str, Batch | Truth | Notice]]:
    """Return the (stream name, message) pairs of the ``demo`` scenario, in publication order."""
    from simulator.run import simulate_scenario
    from simulator.scenario import load_scenario

    seed = _DEFAULT_SEED if settings.seed is None else settings.seed
    return list(simulate_scenario(load_scenario("demo"), seed, settings.irf, batch_s=_BATCH_DURATION_S))
