"""Follows up notices on stored photons. The `followup` command and function are both made from this."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

from grbtrigger.followups.photon_sources import BatchPart, FileSource, PhotonSource, intersect_intervals
from trigger.data import timescales
from trigger.data.events import Batch
from trigger.data.followup_reports import Report
from trigger.data.formatting import format_duration
from trigger.data.notices import Notice, combine_notices
from trigger.errors import InputError
from trigger.followup.analysis import FollowUp
from trigger.followup.settings import FollowUpSettings
from trigger.io.event_files.reader import EventFileReader

DEFAULT_STREAM = "followup"
"""The stream name in reports on event files."""
_UNUSED_REASON = "outside the time range or the region, or left out for a reason that the report gives"


class FollowUpJob:
    """The constructor validates everything but the photons, so that an error precedes their slow reading."""

    def __init__(
        self,
        notices: list[Notice],
        stream: str,
        settings: FollowUpSettings,
        start: Any = None,
        stop: Any = None,
        output_directory: Path | None = None,
    ) -> None:
        """`start` and `stop` are times as a user gives them. `stop` overrides `settings.max_duration_s`."""
        merged_notices = combine_notices(notices)
        self.skipped_notices = [cause for notice in merged_notices if (cause := _find_skip_cause(notice))]
        """A sentence for each transient that cannot be followed up."""
        if not (notices := [notice for notice in merged_notices if not _find_skip_cause(notice)]):
            raise InputError(f"nothing to follow up: {'; '.join(self.skipped_notices)}")
        start_s, stop_s = _parse_time(start, "start", -math.inf), _parse_time(stop, "stop", math.inf)
        self._start_s = max(start_s, min(notice.trigger_time_s for notice in notices))
        if stop_s <= max(start_s, *(notice.trigger_time_s for notice in notices)):
            raise InputError(
                f"stop must be after start and after the trigger time; got {timescales.format_utc(stop_s)}"
            )
        self._follow_ups = [FollowUp(notice, stream, _apply_stop_time(settings, notice, stop_s)) for notice in notices]
        self._stop_s = max(each.notice.trigger_time_s + each.settings.max_duration_s for each in self._follow_ups)
        self._has_explicit_stop = stop is not None
        self._final_reports: dict[str, Report] = {}
        self.output_directories: list[Path] = []
        if output_directory:
            from grbtrigger.followups.write_up import prepare_output_directories

            self.output_directories = prepare_output_directories(output_directory, notices)

    def run(self, source: PhotonSource, handle_report: Callable[[Report], None]) -> None:
        """Pass on the reports as they fall due. The final reports come last, in the order of the notices."""

        def handle_reports(follow_up: FollowUp, reports: list[Report]) -> None:
            for report in reports:
                if report.is_final:
                    self._final_reports[follow_up.notice.event_key] = report
                else:
                    handle_report(report)

        def process_batch(batch: Batch, _parts: list[BatchPart]) -> None:
            for follow_up in self._follow_ups:
                handle_reports(follow_up, follow_up.process_batch(batch))

        def record_clock_step(duration_s: float) -> None:
            for follow_up in self._follow_ups:
                follow_up.record_clock_step(duration_s)

        source.read_range(self._start_s, self._stop_s, process_batch, record_clock_step)
        for follow_up in self._follow_ups:
            handle_reports(follow_up, follow_up.finish())
            handle_report(self._final_reports[follow_up.notice.event_key])

    def save_write_ups(self, source: PhotonSource) -> None:
        for directory, follow_up in zip(self.output_directories, self._follow_ups, strict=False):
            from grbtrigger.followups.write_up import save_write_up

            save_write_up(directory, follow_up, self._final_reports[follow_up.notice.event_key], source)

    def describe_late_runs(self, reader: EventFileReader) -> list[str]:
        """Return a warning if files end after the default duration, which a user may not expect."""
        late_count = sum(run.good_time_intervals_s.max() > self._stop_s for run in reader.runs)
        if not late_count or self._has_explicit_stop:
            return []
        duration = format_duration(self._follow_ups[0].settings.max_duration_s)
        return [
            f"Warning: the follow-up ends {duration} after the trigger, before the end of {late_count} of "
            f"{len(reader.runs)} files; a later --stop extends it."
        ]

    def record_coverage(self, reader: EventFileReader) -> None:
        """Add to `reader.coverage` the time and the photons that the first notice's follow-up used."""
        products = self._follow_ups[0].create_products()

        def count_used_events(batch: Batch, parts: list[BatchPart]) -> None:
            for start_s, stop_s in intersect_intervals(intervals_s, batch.start_s, batch.stop_s).tolist():
                for part in parts:
                    if part.file:
                        part.file.searched_s += stop_s - start_s
                        used_batch = part.batch.select_interval(start_s, stop_s)
                        part.file.searched_photon_count += used_batch.count_photons_in_response()

        if products:
            intervals_s = products.intervals_s
            FileSource(reader).read_range(intervals_s.item(0), intervals_s.item(-1), count_used_events)
        for file in reader.coverage:
            unused_s = round(file.observed_s - file.searched_s - sum(file.unsearched_s.values()), 3)
            if unused_s > 0:
                file.unsearched_s[_UNUSED_REASON] = unused_s


def _find_skip_cause(notice: Notice) -> str | None:
    name = f"{notice.ref_instrument} {notice.ref_ID}"
    remark = f" ({notice.additional_info})" if notice.additional_info else ""
    if notice.is_retracted:
        return f"{name} is retracted{remark}"
    return None if notice.has_position else f"{name} has no position{remark}; give one with --position"


def _parse_time(value: Any, name: str, default_s: float) -> float:
    try:
        return default_s if value is None else timescales.parse_time(value)
    except ValueError as error:
        raise InputError(f"{name}: {error}") from None


def _apply_stop_time(settings: FollowUpSettings, notice: Notice, stop_s: float) -> FollowUpSettings:
    if math.isinf(stop_s):
        return settings
    return settings.model_copy(update={"max_duration_s": stop_s - notice.trigger_time_s})
