import gc
from functools import partial
from pathlib import Path
from typing import Any

import click

from grbtrigger.cli import options
from grbtrigger.cli.output import print_alert, print_status
from grbtrigger.cli.progress import track_file_validation, track_progress

_OUTPUT_DIRECTORY = click.Path(file_okay=False, path_type=Path)


@click.command("scan")
@click.argument("files", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@options.irf
@options.add_search_options
@click.option("--stream", default="scan", show_default=True, help="The stream name that the alerts carry.")
@click.option("--plot", type=_OUTPUT_DIRECTORY, help="Directory for a plot of each alert.")
@click.option("--table", type=options.OUTPUT_FILE, help="Write one row for each burst to this .ecsv, .csv or .fits.")
@click.option(
    "--coverage", type=options.OUTPUT_FILE, help="Write what was searched of each file to this .ecsv, .csv or .fits."
)
@click.option("--report", type=_OUTPUT_DIRECTORY, help="Directory for an HTML report of the bursts and the coverage.")
@options.jobs
@options.config
@options.as_json
def command(
    files: tuple[Path, ...],
    stream: str,
    plot: Path | None,
    table: Path | None,
    coverage: Path | None,
    report: Path | None,
    jobs: int | None,
    as_json: bool,
    **flags: Any,
) -> None:
    """Search event files for bursts, with no broker.

    FILES are event files, directories or data stores. They are searched as one stream, in time order. A bad file is
    skipped and listed, and the exit code is then 2.
    """
    # Garbage collection over the imported libraries' objects would take a sixth of a short scan, so freeze them.
    gc.disable()
    from grbtrigger.settings import load_settings

    settings = load_settings(**flags)

    from grbtrigger.job_runner import open_command_runner
    from grbtrigger.scanning.file_search import search_files
    from grbtrigger.scanning.outputs import ScanOutputs
    from trigger.data.coverage import Coverage
    from trigger.io.event_files import coverage_report
    from trigger.io.event_files.reader import EventFileReader
    from trigger.search.pipeline import Search

    # Check the model, the source list and the outputs first, so that an error precedes the files' slow validation.
    search = Search(stream, settings.load_model(), settings)
    outputs = ScanOutputs(plot, table, coverage, report)
    burst_count, total = 0, Coverage()
    gc.freeze()
    gc.enable()
    with open_command_runner(jobs) as runner:
        reader = EventFileReader(
            files, settings.irf, track_file_validation, skip_bad_files=True, map_files=runner.map_files
        )
        track_results = partial(
            track_progress,
            description="Searching",
            total=reader.observation_time_s,
            transient=True,
            get_size=lambda result: result.duration_s,
        )
        for alert, snapshot in search_files(search, reader, total, runner, outputs.needs_snapshots, track_results):
            print_alert(alert, as_json)
            burst_count += alert.alert_type == "initial"
            outputs.add_alert(alert, snapshot)
    outputs.write(search, reader, total)
    for line in coverage_report.describe_files(reader.coverage):
        print_status(line)
    if total.searched_s:
        print_status(
            f"{burst_count} burst{'s' * (burst_count != 1)} in {total.searched_s:,.0f} s "
            f"and {total.searched_photon_count:,} photons."
        )
    coverage_report.raise_for_bad_files(reader.coverage)
