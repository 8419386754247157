"""The search on event files, with no broker."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from grbtrigger.job_runner import JobRunner
from grbtrigger.scanning.file_search import search_files
from grbtrigger.scanning.sources import SourceList
from grbtrigger.settings import load_settings
from trigger.data.alerts import Alert
from trigger.data.coverage import Coverage
from trigger.io.event_files.coverage_report import describe_files, raise_for_bad_files
from trigger.io.event_files.file_coverage import FileCoverage
from trigger.io.event_files.reader import EventFileReader
from trigger.io.source_lists import make_source_list_absolute
from trigger.search.pipeline import Search

logger = logging.getLogger(__name__)


class ScanResult(Iterator[Alert]):
    """The alerts of a scan, which runs as they are requested."""

    def __init__(
        self, search: Search, sources: SourceList, irf: Path | None, skip_bad_files: bool, runner: JobRunner
    ) -> None:
        self.coverage: list[FileCoverage] = []
        """What was searched of each file. It is filled in when the iteration ends."""
        self._alerts = self._generate_alerts(search, sources, irf, skip_bad_files, runner)

    def __next__(self) -> Alert:
        return next(self._alerts)

    def _generate_alerts(
        self, search: Search, sources: SourceList, irf: Path | None, skip_bad_files: bool, runner: JobRunner
    ) -> Iterator[Alert]:
        with sources.open_as_files() as files:
            reader = EventFileReader(files, irf, skip_bad_files=True, map_files=runner.map_files)
            yield from (alert for alert, _ in search_files(search, reader, Coverage(), runner))
        self.coverage += sources.relabel_coverage(reader.coverage)
        for line in describe_files(self.coverage):
            logger.warning("%s", line)
        if not skip_bad_files or not any(file.searched_s for file in self.coverage):
            raise_for_bad_files(self.coverage)


def scan(
    files: Any, stream: str = "scan", *, skip_bad_files: bool = False, jobs: int | None = None, **settings: Any
) -> ScanResult:
    """Return an iterator of the alerts in `files`. Other keywords are settings, such as ``far="1/h"``.

    `files` is an event file, a directory, a data store, a Gammapy ``Observation``, ``Observations`` or ``DataStore``,
    or an iterable of these. A bad file does not stop the scan. It raises `InputError` after the last alert or, with
    `skip_bad_files`, logs a warning; a scan that searched nothing always raises.

    `jobs` is the number of processes, by default one for each core if there are many files. Within
    `joblib.parallel_config`, they are those of its backend.
    """
    loaded_settings = load_settings(**settings)
    # Worker processes outlive a call, and may have another working directory.
    loaded_settings.known_sources = make_source_list_absolute(loaded_settings.known_sources)
    irf = loaded_settings.irf and loaded_settings.irf.absolute()
    search = Search(stream, loaded_settings.load_model(), loaded_settings)
    return ScanResult(search, SourceList(files), irf, skip_bad_files, JobRunner(jobs))
