import gc
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from grbtrigger.cli import options
from grbtrigger.cli.followup_output import print_report
from grbtrigger.cli.notice_options import MANUAL_OPTION_NAMES, add_notice_options
from grbtrigger.cli.output import escape_control_characters, print_status
from grbtrigger.cli.progress import track_file_validation, track_progress

if TYPE_CHECKING:
    from grbtrigger.followups.job import FollowUpJob
    from grbtrigger.followups.photon_sources import PhotonSource


@click.command("followup")
@click.argument("files", nargs=-1, type=click.Path(exists=True, path_type=Path))
@click.option(
    "--notice",
    "notice_paths",
    multiple=True,
    type=click.Path(exists=True, path_type=Path),
    help="A GCN notice or a HEALPix sky map. Repeat it for later notices.",
)
@add_notice_options
@click.option("--index", type=float, metavar="N", help="Photon index for which fluxes are given [default: 2.25].")
@click.option("--start", metavar="UTC", help="Use no photons before this time [default: the trigger time].")
@click.option("--stop", metavar="UTC", help="Use no photons after this time [default: 3 days after the trigger].")
@click.option("--stream", metavar="NAME", help="Without FILES, the stream to read from Kafka; else the reports' name.")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="Directory for a draft Circular, figures, and a Gammapy data store.",
)
@click.option(
    "--coverage", type=options.OUTPUT_FILE, help="Write what was used of each file to this .ecsv, .csv or .fits."
)
@options.jobs
@options.irf
@options.known_sources
@options.add_kafka_options
@options.config
@options.as_json
def command(
    files: tuple[Path, ...],
    notice_paths: tuple[Path, ...],
    start: str | None,
    stop: str | None,
    stream: str | None,
    out: Path | None,
    coverage: Path | None,
    jobs: int | None,
    as_json: bool,
    **flags: Any,
) -> None:
    """Search for the afterglow of an announced burst, and give its flux or an upper limit.

    FILES are event files, directories or data stores, and need no broker. A bad file is skipped and listed, and the
    exit code is then 2. Give the burst as --notice FILE, or as --t0 and --position. The last line is the final report.
    """
    if not files and (stream is None or coverage):
        raise click.UsageError(
            "--coverage requires FILES" if coverage else "give FILES, or --stream NAME to read Kafka"
        )
    # Garbage collection over the imported libraries' objects would slow a short analysis, so freeze them.
    gc.disable()
    from grbtrigger.followups.job import DEFAULT_STREAM, FollowUpJob
    from grbtrigger.followups.notice_input import read_notice_input
    from grbtrigger.followups.photon_sources import FileSource, StreamSource
    from grbtrigger.job_runner import open_command_runner
    from grbtrigger.settings import load_settings
    from trigger.followup.notices.manual import ManualValues
    from trigger.io.event_files import coverage_report, coverage_table
    from trigger.io.event_files.reader import EventFileReader
    from trigger.io.result_tables import validate_table_path

    gc.freeze()
    gc.enable()
    manual_values = ManualValues(**{name: flags.pop(name) for name in MANUAL_OPTION_NAMES})
    settings = load_settings(**flags)
    if coverage:
        validate_table_path(coverage, coverage_table.COVERAGE_TABLE_NAME)
    notice_input = read_notice_input(notice_paths, manual_values, settings.sky_map_hosts)
    _print_lines(notice_input.describe_errors())
    if not notice_input.notices:
        notice_input.raise_for_errors()
    job = FollowUpJob(notice_input.notices, stream or DEFAULT_STREAM, settings, start, stop, out)
    _print_lines([f"Skipped: {cause}." for cause in job.skipped_notices])

    if files:
        with open_command_runner(jobs) as runner:
            reader = EventFileReader(
                files, settings.irf, track_file_validation, skip_bad_files=True, map_files=runner.map_files
            )
        if reader.runs:
            _run_job(job, FileSource(reader, partial(track_progress, description="Reading", transient=True)), as_json)
        _print_lines([*coverage_report.describe_files(reader.coverage), *job.describe_late_runs(reader)])
        if coverage:
            job.record_coverage(reader)
            coverage_table.write_coverage_table(coverage, reader.coverage)
        coverage_report.raise_for_bad_files(reader.coverage, "analysed")
    else:
        _run_job(job, StreamSource(settings, stream or DEFAULT_STREAM), as_json)
    notice_input.raise_for_errors()


def _run_job(job: FollowUpJob, source: PhotonSource, as_json: bool) -> None:
    job.run(source, partial(print_report, as_json=as_json))
    job.save_write_ups(source)
    _print_lines([f"Wrote {directory}. Check the draft in circular.txt." for directory in job.output_directories])


def _print_lines(lines: list[str]) -> None:
    for line in lines:
        print_status(escape_control_characters(line))
