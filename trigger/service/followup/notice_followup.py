"""One version of one notice on every stream: decides which reports are published. This module does no I/O.

A stream's first report follows the read-back. Later ones follow each doubling of the exposure, a slew, an end message
and a pause. After a restart, the reports that precede the last published one are dropped.
"""

import logging
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from msgspec.structs import replace

from trigger.data.coordinates import Position, compute_separation_deg
from trigger.data.events import Batch
from trigger.data.followup_reports import REPORT_SCHEMA_VERSION, Report
from trigger.data.timescales import format_utc
from trigger.followup.analysis import FollowUp
from trigger.followup.settings import FollowUpSettings
from trigger.service.followup.open_notices import OpenNotice
from trigger.service.followup.report_log import ReportSource, Result
from trigger.service.read_back import ClockStep, StreamItem

IDLE_TIMEOUT_S = 90.0
"""A stream without photons for this wall time gets a report of what it has sent. It exceeds the longest message."""
_MIN_SLEW_DEG = 0.2
"""A larger step of the pointing ends a run. It is far above any jitter, and below the distance of wobble positions."""
_MIN_SLEW_GAIN = 1.05
"""A slew gives a report if the live time has grown by this factor, so that a slew with data does not give many."""
_MAX_ERROR_LENGTH = 300

logger = logging.getLogger(__name__)


@dataclass
class _StreamState:
    analysis: FollowUp | None
    """None once the final report is out."""
    source: ReportSource
    clock_s: float
    last_report: Report | None
    """The last one that has been published for this version of the notice."""
    pointing: Position | None = None
    received_at: float = math.inf
    """Monotonic time of the last batch; infinity once the pause after it has been handled."""
    clock_step_offsets: dict[int, int] = field(default_factory=dict)
    """That of the last clock step, by partition index. A cursor that takes over can deliver a step again."""


class NoticeFollowUp:
    """The `now` parameters are monotonic times. `last_results` are those published for this transient, by stream."""

    def __init__(self, entry: OpenNotice, settings: FollowUpSettings, last_results: dict[str, Result]):
        self.entry, self.start_s = entry, entry.notice.trigger_time_s
        self.has_read_back = False
        self.failure_count = 0
        self._settings, self._last_results = settings, last_results
        self._streams: dict[str, _StreamState] = {}

    def get_clocks_s(self) -> dict[str, float]:
        """Return the event time up to which each stream has been analysed; infinity if it has ended or paused."""
        return {
            name: state.clock_s if state.analysis and state.received_at < math.inf else math.inf
            for name, state in self._streams.items()
        }

    def needs_processing(self, items: list[StreamItem], now: float) -> bool:
        return bool(items) or any(now - state.received_at > IDLE_TIMEOUT_S for state in self._streams.values())

    def process_items(self, items: list[StreamItem], now: float) -> list[Result]:
        results = []
        for name, partition_index, content in items:
            if isinstance(content, Batch):
                results += self._process_batch(name, partition_index, content, now)
            elif isinstance(content, ClockStep):
                self._record_clock_step(name, partition_index, content)
            elif name in self._streams:
                results += self._handle_pause(name)
        idle_names = [name for name, state in self._streams.items() if now - state.received_at > IDLE_TIMEOUT_S]
        return results + [result for name in idle_names for result in self._handle_pause(name)]

    def end_read_back(self) -> list[Result]:
        """Return the first report of each stream, which may say that the region has not been observed."""
        self.has_read_back, results = True, []
        for name, state in self._streams.items():
            if state.analysis and not state.last_report:
                state.analysis.first_report_s = -math.inf
                results += self._run_analysis(name, lambda analysis: [analysis.create_report()])
        return results

    def finish_streams(self) -> list[Result]:
        names = [name for name in self._streams if self._is_reportable(name)]
        return [result for name in names for result in self._run_analysis(name, FollowUp.finish)]

    def _process_batch(self, name: str, partition_index: int, batch: Batch, now: float) -> list[Result]:
        if name not in self._streams:
            if not self.start_s < batch.stop_s <= self.start_s + self._settings.max_duration_s:
                return []
            if failure_results := self._add_stream(name, partition_index):
                return failure_results
        state = self._streams[name]
        if batch.stop_s <= state.clock_s:
            return []
        new_batch = batch.select_interval(state.clock_s, batch.stop_s) if batch.start_s < state.clock_s else batch
        has_slewed = state.pointing and compute_separation_deg(*batch.pointing, state.pointing) > _MIN_SLEW_DEG
        results = self._report_new_exposure(name, _MIN_SLEW_GAIN) if has_slewed else []
        state.clock_s, state.pointing, state.received_at = batch.stop_s, batch.pointing, now
        return results + self._run_analysis(name, lambda analysis: analysis.process_batch(new_batch))

    def _record_clock_step(self, name: str, partition_index: int, step: ClockStep) -> None:
        state = self._streams.get(name)
        if state and state.analysis and step.offset > state.clock_step_offsets.get(partition_index, -1):
            state.clock_step_offsets[partition_index] = step.offset
            state.analysis.record_clock_step(step.duration_s)

    def _add_stream(self, name: str, partition_index: int) -> list[Result]:
        """Return nothing, unless the analysis cannot be created."""
        notice, version, last = self.entry.notice, self.entry.version, self._last_results.get(name)
        last_report = last.report if last and last.source.version == version else None
        # The alerts of one transient go to one partition, whose worker numbers them.
        source = ReportSource(notice.event_key, version, last.source.partition_index if last else partition_index)
        state = self._streams[name] = _StreamState(None, source, self.start_s, last_report)
        if not (last_report and last_report.is_final):
            first_report_s = -math.inf if self.has_read_back or last_report else math.inf
            try:
                state.analysis = FollowUp(notice, name, self._settings, first_report_s)
            except Exception as error:
                return [self._record_failure(name, error)]
        return []

    def _is_reportable(self, name: str) -> bool:
        state = self._streams[name]
        has_exposure = state.analysis is not None and state.analysis.has_exposure
        return has_exposure or state.last_report is not None or name in self._last_results

    def _handle_pause(self, name: str) -> list[Result]:
        self._streams[name].received_at = math.inf
        if self.has_read_back and not self._is_reportable(name):
            del self._streams[name]
            return []
        return self._report_new_exposure(name, min_gain=1.0)

    def _report_new_exposure(self, name: str, min_gain: float) -> list[Result]:
        """Return a report if the live time exceeds `min_gain` times that of the last one, and any first one is out."""
        state = self._streams[name]
        if not (state.analysis and state.analysis.has_exposure and (self.has_read_back or state.last_report)):
            return []
        min_livetime_s = min_gain * state.last_report.observation_livetime if state.last_report else 0

        def create_reports(analysis: FollowUp) -> list[Report]:
            report = analysis.create_report()
            return [report] if report.observation_livetime > min_livetime_s else []

        return self._run_analysis(name, create_reports)

    def _run_analysis(self, name: str, step: Callable[[FollowUp], Iterable[Report]]) -> list[Result]:
        """Return the results of the reports from `step` that are new. An exception ends only this stream's analysis."""
        state, results = self._streams[name], []
        if (analysis := state.analysis) is None:
            return []
        try:
            for report in step(analysis):
                is_new = report.is_final or not state.last_report or report.data_time > state.last_report.data_time
                if is_new and (not report.is_final or self._is_reportable(name)):
                    sends_alert = report.detected and report.alert_tense != "test"
                    results.append(Result(state.source, report, analysis.create_alert(report) if sends_alert else None))
                    state.last_report = report
        except Exception as error:
            return [*results, self._record_failure(name, error)]
        if analysis.is_finished:
            state.analysis = None
        return results

    def _record_failure(self, name: str, error: Exception) -> Result:
        """End the analysis of one stream, and return its final report."""
        state = self._streams[name]
        logger.error("the follow-up of %a on stream %s has failed", state.source.event_key, name, exc_info=error)
        self.failure_count += 1
        state.analysis, state.last_report = None, self._create_failure_report(name, error)
        return Result(state.source, state.last_report)

    def _create_failure_report(self, name: str, error: Exception) -> Report:
        notice, state = self.entry.notice, self._streams[name]
        reason = f"the analysis failed with {error!r}"[:_MAX_ERROR_LENGTH]
        if state.last_report:
            return create_closing_report(state.last_report, reason)
        return Report(
            schema_version=REPORT_SCHEMA_VERSION,
            ref_ID=notice.ref_ID,
            ref_instrument=notice.ref_instrument,
            ref_type=notice.ref_type,
            trigger_time=format_utc(self.start_s),
            stream=name,
            record_number=1,
            is_final=True,
            alert_tense="test" if notice.is_test else "current",
            data_time=format_utc(state.clock_s),
            observation_livetime=0.0,
            coverage=0.0,
            reason=reason,
            detected=False,
        )


def create_closing_report(report: Report, reason: str) -> Report:
    """Return `report` as the final one of a follow-up that has been cut short."""
    return replace(report, is_final=True, warnings=(*report.warnings, reason))
