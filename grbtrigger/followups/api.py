"""`grbtrigger.followup`."""

import logging
import os
from pathlib import Path
from typing import Any

from grbtrigger.followups.job import DEFAULT_STREAM, FollowUpJob
from grbtrigger.followups.notice_input import read_notice_input
from grbtrigger.followups.photon_sources import FileSource, StreamSource
from grbtrigger.scanning.sources import SourceList
from grbtrigger.settings import load_settings
from trigger.data.followup_reports import Report
from trigger.data.notices import Notice
from trigger.errors import InputError
from trigger.followup.notices.manual import ManualValues
from trigger.io.event_files.coverage_report import describe_files, raise_for_bad_files
from trigger.io.event_files.reader import EventFileReader

logger = logging.getLogger(__name__)


def followup(
    files: Any = None,
    notice: Any = None,
    *,
    t0: Any = None,
    position: Any = None,
    radius: float | None = None,
    redshift: float | None = None,
    name: str | None = None,
    stream: str | None = None,
    start: Any = None,
    stop: Any = None,
    out: str | os.PathLike[str] | None = None,
    skip_bad_files: bool = False,
    **settings: Any,
) -> list[Report]:
    """Follow up a notice, and return the reports, of which the last is the final one.

    `files` is as in `scan`. Without it, the photons of `stream` are read from Kafka. `notice` is a path, a `Notice`, or
    a list of these. The keywords are the flags of the `followup` command, and other keywords are settings, such as
    ``index=2.5``. A bad file raises `InputError` after the write-up or, with `skip_bad_files`, logs a warning.
    """
    loaded_settings = load_settings(**settings)
    if files is None and stream is None:
        raise InputError("give files, or the name of a stream to read from Kafka")
    manual_values = ManualValues(t0, position, radius, redshift, name)
    notice_input = read_notice_input(_list_notice_sources(notice), manual_values, loaded_settings.sky_map_hosts)
    notice_input.raise_for_errors()
    stream = stream or DEFAULT_STREAM
    job = FollowUpJob(notice_input.notices, stream, loaded_settings, start, stop, None if out is None else Path(out))
    for cause in job.skipped_notices:
        logger.warning("Skipped: %s.", cause)
    reports: list[Report] = []
    if files is None:
        stream_source = StreamSource(loaded_settings, stream)
        job.run(stream_source, reports.append)
        job.save_write_ups(stream_source)
        return reports

    sources = SourceList(files)
    with sources.open_as_files() as paths:
        reader = EventFileReader(paths, loaded_settings.irf, skip_bad_files=True)
        if reader.runs:
            job.run(FileSource(reader), reports.append)
            job.save_write_ups(FileSource(reader))
    coverage = sources.relabel_coverage(reader.coverage)
    for line in [*describe_files(coverage), *job.describe_late_runs(reader)]:
        logger.warning("%s", line)
    if not skip_bad_files or all(file.error for file in coverage):
        raise_for_bad_files(coverage, "analysed")
    return reports


def _list_notice_sources(notice: Any) -> list[Path | Notice]:
    if notice is None:
        return []
    if isinstance(notice, Notice):
        return [notice]
    if isinstance(notice, str | os.PathLike):
        return [Path(notice)]
    if isinstance(notice, list | tuple):
        return [source for element in notice for source in _list_notice_sources(element)]
    raise InputError(f"notice must be a path, a Notice, or a list of these; got {type(notice).__name__}")
