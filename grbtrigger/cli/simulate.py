"""The ``simulate`` command."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from grbtrigger.cli import options
from grbtrigger.cli.batch_duration import MAX_BATCH_S, select_batch_duration_s
from grbtrigger.cli.output import print_json, print_status, shorten_timestamp
from grbtrigger.cli.progress import track_progress
from trigger.errors import InputError

if TYPE_CHECKING:
    from grbtrigger.settings import Settings
    from simulator.run import SimulatedItem
    from simulator.scenario import Scenario
    from trigger.data.truth import Truth

_RANDOM_SEED_LIMIT = 10**9
"""Keeps a generated seed short enough to retype."""


def _parse_repeat(_context: click.Context, _option: click.Parameter, value: str | None) -> int | str | None:
    if value is None or value == "forever":
        return value
    if not value.isdecimal() or not int(value):
        raise click.BadParameter(f"expected a positive integer or 'forever'; got '{value}'")
    return int(value)


@click.command()
@click.argument("scenario_name", metavar="[SCENARIO]", required=False)
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), help="Write GADF files to this new directory.")
@click.option("--into", metavar="STREAM", help="Copy this live stream to STREAM-shadow, with bursts added.")
@click.option(
    "--speed", type=click.FloatRange(0, 1e9), metavar="N", help="Multiple of real time; 0 is unthrottled [default: 1]."
)
@click.option("--repeat", metavar="N|forever", callback=_parse_repeat, help="Number of repetitions of the scenario.")
@click.option("--stream", metavar="NAME", help="Rename the scenario's only stream, or the shadow stream.")
@options.irf
@options.seed
@options.add_kafka_options
@options.config
@options.as_json
def command(
    scenario_name: str | None,
    out: Path | None,
    into: str | None,
    speed: float | None,
    repeat: int | str | None,
    stream: str | None,
    as_json: bool,
    **flags: Any,
) -> None:
    """Publish simulated photons, or write them as event files. Prints each burst and artefact that it injects.

    SCENARIO is a YAML file or a built-in name: demo (the default), paper, night, artefacts, counter, or
    shadow (for --into).
    """
    if into is not None and (out or repeat or speed is not None or flags["irf"]):
        raise InputError("--into cannot be combined with --out, --speed, --repeat or --irf")

    import secrets

    from grbtrigger.settings import load_settings
    from simulator.scenario import load_scenario
    from trigger.io.messages import encode_stream

    settings = load_settings(**flags)
    scenario = load_scenario(scenario_name or ("demo" if into is None else "shadow"))
    seed = secrets.randbelow(_RANDOM_SEED_LIMIT) if settings.seed is None else settings.seed
    if into is not None:
        return _publish_shadow_stream(scenario, into, stream or f"{into}-shadow", seed, settings, as_json)
    if stream is not None:
        encode_stream(stream)
        if len(scenario.streams) > 1:
            raise InputError(f"--stream requires exactly one stream; {scenario_name} has {len(scenario.streams)}")
        scenario = scenario.model_copy(update={"streams": [scenario.streams[0].model_copy(update={"name": stream})]})
    scenario = scenario.model_copy(update={"repeat": repeat or scenario.repeat})
    if out:
        return _write_event_files(scenario, out, seed, settings, as_json)
    return _publish_scenario(scenario, 1 if speed is None else speed, seed, settings, as_json)


def _write_event_files(
    scenario: Scenario, output_directory: Path, seed: int, settings: Settings, as_json: bool
) -> None:
    if scenario.repeat == "forever":
        raise InputError("--out requires a finite --repeat N; 'forever' would fill the disk")

    from simulator.files import write_event_files
    from simulator.instrument import load_telescope
    from simulator.run import simulate_scenario

    items = _report_progress(simulate_scenario(scenario, seed, settings.irf, MAX_BATCH_S), scenario, as_json)
    file_count = write_event_files(items, load_telescope(settings.irf).irfs, output_directory)
    print_status(f"Wrote {file_count} event file{'s' * (file_count != 1)} to {output_directory} (--seed {seed}).")


def _publish_scenario(scenario: Scenario, speed: float, seed: int, settings: Settings, as_json: bool) -> None:
    from trigger.kafka.clients import run_async_command
    from trigger.kafka.topics import create_topics

    # Connect before the slow import of Gammapy, so that a wrong broker address is reported immediately.
    run_async_command(create_topics(settings))

    from simulator.publish import publish_simulation
    from simulator.run import simulate_scenario
    from trigger.data import timescales

    batch_s = select_batch_duration_s(speed)
    start_s = None if scenario.start else float(int(timescales.get_current_time_s()))
    items = _report_progress(simulate_scenario(scenario, seed, settings.irf, batch_s, start_s), scenario, as_json)
    speed_text = f"at {speed:g} times real time" if speed else "unthrottled"
    topic = settings.get_topic_name("photons")
    print_status(f"Publishing {len(scenario.streams)} stream(s) to {topic} {speed_text} (--seed {seed}).")
    photon_count = run_async_command(publish_simulation(items, settings, speed))
    print_status(f"Sent {photon_count:,} photons.")


def _publish_shadow_stream(
    scenario: Scenario, source_stream: str, shadow_name: str, seed: int, settings: Settings, as_json: bool
) -> None:
    from trigger.io.messages import encode_stream

    random_bursts = scenario.streams[0].random_bursts
    if random_bursts is None:
        raise InputError(f"--into requires random_bursts in the first stream; '{scenario.streams[0].name}' has none")
    if encode_stream(shadow_name) == encode_stream(source_stream):
        raise InputError(f"--stream must differ from --into, which is read-only; both are '{source_stream}'")

    from simulator.publish import publish_shadow
    from simulator.shadow import ShadowStream
    from trigger.kafka.clients import run_async_command

    shadow, print_truth = ShadowStream(shadow_name, random_bursts, seed), partial(_print_truth, as_json=as_json)
    run_async_command(publish_shadow(source_stream, shadow, settings, on_status=print_status, on_truth=print_truth))
    print_status(f"Stream {source_stream} has ended.")


def _report_progress(
    items: Iterable[tuple[str, SimulatedItem]], scenario: Scenario, as_json: bool
) -> Iterator[tuple[str, SimulatedItem]]:
    """Yield `items`, while printing each truth and notice and showing the progress."""
    from trigger.data.events import Batch
    from trigger.data.notices import Notice
    from trigger.data.truth import Truth

    def get_ontime_s(named_item: tuple[str, SimulatedItem]) -> float:
        _, item = named_item
        return item.stop_s - item.start_s if isinstance(item, Batch) else 0

    total_s = None
    if scenario.repeat != "forever":
        total_s = scenario.repeat * sum(stream.ontime_s for stream in scenario.streams)
    for stream_name, item in track_progress(items, "Simulating", total_s, transient=True, get_size=get_ontime_s):
        if isinstance(item, Truth):
            _print_truth(item, as_json)
        elif isinstance(item, Notice):
            print_status(f"Notice {item.ref_ID}: RA {item.ra:.3f} Dec {item.dec:+.3f}, within {item.ra_dec_error:g}°.")
        yield stream_name, item


def _print_truth(truth: Truth, as_json: bool) -> None:
    from trigger.data.timescales import format_utc

    if as_json:
        return print_json(truth)
    peak_time, position = shorten_timestamp(format_utc(truth.peak_s)), f"RA {truth.ra:.3f} Dec {truth.dec:+.3f}"
    count = f"{truth.photons:,.0f} {'photons' if truth.is_burst else 'events, not a burst'}"
    print(f"{truth.stream}  {truth.name}  peak {peak_time}  {position}  {count}", flush=True)
