from pathlib import Path

import click

from grbtrigger.cli import options
from grbtrigger.cli.batch_duration import select_batch_duration_s
from grbtrigger.cli.output import print_json, print_status
from grbtrigger.cli.progress import track_batch_progress, track_file_validation


@click.command()
@click.argument("files", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option(
    "--speed", type=click.FloatRange(min=0), default=0, metavar="N", help="Times real time [default: 0, no pause]."
)
@click.option("--stream", metavar="NAME", help="The stream's name [default: a new unique name].")
@options.irf
@options.add_kafka_options
@options.config
@options.as_json
def command(
    files: tuple[Path, ...],
    speed: float,
    stream: str | None,
    config: Path | None,
    as_json: bool,
    **flags: str | Path | None,
) -> None:
    """Publish event files, or directories of them, as one stream. The time between runs is skipped.

    A bad file is skipped and listed, and the exit code is then 2.
    """
    import secrets
    from collections import deque
    from itertools import chain, islice

    from msgspec.structs import replace

    from grbtrigger.settings import load_settings
    from trigger.io.event_files.coverage_report import describe_files, raise_for_bad_files
    from trigger.io.event_files.reader import EventFileReader
    from trigger.io.messages import encode_stream
    from trigger.io.truth_file import read_truths
    from trigger.kafka.clients import run_async_command
    from trigger.kafka.publisher import open_publisher

    settings = load_settings(config, **flags)
    # The default name is unique, because the service would drop a second replay of a stream as duplicates.
    stream_name = f"replay-{secrets.token_hex(4)}" if stream is None else stream
    encode_stream(stream_name)  # Validates the name.
    reader = EventFileReader(files, settings.irf, track_file_validation, skip_bad_files=True)
    batch_s = select_batch_duration_s(speed)
    batches = reader.split_batches(batch_s)

    def report_files() -> None:
        for line in describe_files(reader.coverage):
            print_status(line)
        raise_for_bad_files(reader.coverage, "replayed")

    # Without any batch, every file is bad; that is reported before connecting to the broker.
    if not (first_batches := list(islice(batches, 1))):
        report_files()
    # Without the truth records, the service would count each simulated burst that it finds as a false alert.
    truths = deque(replace(truth, stream=stream_name) for truth in read_truths(reader.runs))

    async def publish_batches() -> int:
        async with open_publisher(settings, speed, skip_gaps=True) as publisher:
            print_status(
                f"Publishing stream {stream_name} to {settings.get_topic_name('photons')} on {settings.broker}."
            )
            for batch in track_batch_progress(chain(first_batches, batches), "Replaying", reader.observation_time_s):
                while truths and truths[0].start_s < batch.stop_s:
                    await publisher.send_item(stream_name, truths.popleft())
                await publisher.send_item(stream_name, batch)
        return publisher.sent_photon_count

    photon_count = run_async_command(publish_batches())
    print_status(f"Sent {photon_count:,} photons.")
    if as_json:
        print_json({"stream": stream_name, "photons": photon_count})
    report_files()
