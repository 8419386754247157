"""The files that the ``scan`` command writes besides its records.

Matplotlib takes a second to import and Astropy's tables 0.1 s, so each writer is imported only if it is requested.
"""

from collections import defaultdict
from pathlib import Path

from grbtrigger.scanning.candidates import Candidate
from trigger.data.alerts import Alert
from trigger.data.coverage import Coverage
from trigger.data.status import SearchSnapshot
from trigger.errors import InputError
from trigger.io.event_files.reader import EventFileReader
from trigger.search.pipeline import Search


class ScanOutputs:
    def __init__(self, plot: Path | None, table: Path | None, coverage: Path | None, report: Path | None) -> None:
        """Check the paths and create the directories. None omits an output."""
        self._plot, self._table, self._coverage, self._report = plot, table, coverage, report
        self.needs_snapshots = bool(plot or report)
        self._candidates: defaultdict[str, Candidate] = defaultdict(Candidate)
        if table and coverage and table.resolve() == coverage.resolve():
            raise InputError(f"--table and --coverage must be different files; got {table} for both")
        if table or coverage:
            _validate_table_paths(table, coverage)
        if plot:
            plot.mkdir(parents=True, exist_ok=True)
        if report:
            from grbtrigger.scanning.html_report import prepare_report_directory

            prepare_report_directory(report)

    def add_alert(self, alert: Alert, snapshot: SearchSnapshot | None) -> None:
        if self._table or self._report:
            self._candidates[alert.id].add_record(alert, snapshot)
        if self._plot:
            from grbtrigger.reports.figures import save_alert_figure

            save_alert_figure(alert, snapshot, self._plot / f"{alert.id}-{alert.record_number}.png")

    def write(self, search: Search, reader: EventFileReader, total: Coverage) -> None:
        """Write the tables and the report, after the last alert."""
        candidates = list(self._candidates.values())
        if self._coverage:
            from trigger.io.event_files.coverage_table import write_coverage_table

            write_coverage_table(self._coverage, reader.coverage)
        if self._table:
            from grbtrigger.scanning.candidate_table import write_candidate_table

            write_candidate_table(self._table, candidates, reader.coverage_by_run, search.settings)
        if self._report:
            from grbtrigger.scanning.html_report import write_report

            write_report(self._report, candidates, reader, total, search)


def _validate_table_paths(table: Path | None, coverage: Path | None) -> None:
    from grbtrigger.scanning.candidate_table import CANDIDATE_TABLE_NAME
    from trigger.io.event_files.coverage_table import COVERAGE_TABLE_NAME
    from trigger.io.result_tables import validate_table_path

    for path, table_name in (table, CANDIDATE_TABLE_NAME), (coverage, COVERAGE_TABLE_NAME):
        if path:
            validate_table_path(path, table_name)
