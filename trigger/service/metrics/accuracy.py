"""Updates the accuracy metrics by matching this worker's alerts with the injected bursts on the truth topic."""

import math
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field

import msgspec

from trigger.bounded_dict import insert_bounded
from trigger.data import timescales
from trigger.data.alerts import Alert
from trigger.data.truth import Truth
from trigger.search.geometry.time_intervals import STEP_S
from trigger.service.activity import SearchedInterval
from trigger.service.metrics.alert_matching import AlertMatcher
from trigger.service.metrics.prometheus import Metrics

_MAX_STREAMS = _MAX_TRUTHS_PER_STREAM = 1000
"""These bound memory, because the truth topic also lists streams that this worker never searches."""


@dataclass
class _SearchMatcher:
    """The matcher of one search, which is identified by the start of its searched interval."""

    start_s: float
    matcher: AlertMatcher = field(default_factory=AlertMatcher)


class AccuracyTracker:
    """Counts only the bursts in intervals that this worker searched, so that a restart counts none twice."""

    def __init__(self, metrics: Metrics):
        self._metrics = metrics
        # All three are keyed by stream name.
        self._pending_truths: dict[str, deque[Truth]] = {}
        self._pending_alerts: dict[str, list[Alert]] = {}
        self._searches: dict[str, _SearchMatcher] = {}
        self._ended_intervals: list[tuple[str, SearchedInterval]] = []
        self._staged_intervals: list[tuple[str, SearchedInterval]] = []

    def add_truth(self, value: bytes | None) -> None:
        """Queue the `value` of a record of the truth topic. An invalid record is ignored."""
        with suppress(msgspec.DecodeError):
            truth = msgspec.json.decode(value or b"", type=Truth)
            truths = self._pending_truths.get(truth.stream, deque(maxlen=_MAX_TRUTHS_PER_STREAM))
            truths.append(truth)
            insert_bounded(self._pending_truths, truth.stream, truths, _MAX_STREAMS)

    def add_alert(self, alert: Alert) -> None:
        if alert.alert_type == "initial" and alert.alert_tense == "injection":
            self._pending_alerts.setdefault(alert.stream, []).append(alert)

    def add_ended_interval(self, stream: str, interval: SearchedInterval) -> None:
        self._ended_intervals.append((stream, interval))

    def stage_intervals(self, open_intervals: dict[str, SearchedInterval]) -> None:
        """Fix the intervals that the next `update_metrics` evaluates. All of their alerts must have been added."""
        unevaluated = [(stream, interval) for stream, interval in self._staged_intervals if interval.ended]
        self._staged_intervals = [*unevaluated, *self._ended_intervals, *open_intervals.items()]
        self._ended_intervals = []

    def update_metrics(self) -> None:
        """Count the bursts and alerts in the staged intervals whose outcome is final.

        Every truth that was published before `stage_intervals` must have been added.
        """
        intervals, self._staged_intervals = self._staged_intervals, []
        previous_searches, self._searches = self._searches, {}
        for stream, interval in intervals:
            search = previous_searches.pop(stream, None)
            if search is None or search.start_s != interval.start_s:
                search = _SearchMatcher(interval.start_s)
            alerts = self._pop_alerts(stream, interval)
            for alert in alerts:
                search.matcher.add_alert(alert)
            for truth in self._pop_searched_truths(stream, interval, has_alerts=bool(alerts)):
                search.matcher.add_truth(truth)
            if interval.ended:
                # The stream's next run can still find a burst that outlasts this one.
                for truth in search.matcher.pop_unmatched_truths(stream, lasting_until_s=interval.stop_s):
                    self._pending_truths.setdefault(stream, deque(maxlen=_MAX_TRUTHS_PER_STREAM)).append(truth)
            else:
                self._searches[stream] = search
            self._flush_counts(stream, search.matcher, math.inf if interval.ended else interval.stop_s)

    def _pop_alerts(self, stream: str, interval: SearchedInterval) -> list[Alert]:
        """Return the alerts up to the step in which `interval` ends. Later ones stay pending."""
        searched, later = list[Alert](), list[Alert]()
        for alert in self._pending_alerts.pop(stream, []):
            is_later = timescales.parse_utc(alert.trigger_time) > interval.stop_s + STEP_S
            (later if is_later else searched).append(alert)
        if later:
            self._pending_alerts[stream] = later[-_MAX_TRUTHS_PER_STREAM:]
        return searched

    def _pop_searched_truths(self, stream: str, interval: SearchedInterval, has_alerts: bool) -> list[Truth]:
        """Return the truths that overlap `interval`. Later ones stay pending, and earlier ones are discarded."""
        if stream not in self._pending_truths:
            return []
        pending, searched = deque[Truth](maxlen=_MAX_TRUTHS_PER_STREAM), []
        for truth in self._pending_truths[stream]:
            # The previous worker may have found a burst that spans the handover, so count it only with an alert.
            if interval.resumed and truth.start_s < interval.start_s <= truth.stop_s:
                if has_alerts:
                    searched.append(truth)
                elif interval.stop_s < truth.stop_s:
                    pending.append(truth)
            elif truth.start_s > interval.stop_s:
                pending.append(truth)
            elif truth.stop_s > interval.start_s:
                searched.append(truth)
        self._pending_truths[stream] = pending
        return searched

    def _flush_counts(self, stream: str, matcher: AlertMatcher, clock_s: float) -> None:
        """Advance `matcher` to `clock_s`, and move its counts into the metrics."""
        matcher.expire_unmatched(stream, clock_s)
        self._metrics.bursts_found.inc(matcher.found_count)
        self._metrics.bursts_missed.inc(matcher.missed_count)
        self._metrics.false_alerts.inc(matcher.false_alert_count)
        for delay_s in matcher.delays_s:
            self._metrics.detection_delay.observe(delay_s)
        matcher.found_count = matcher.missed_count = matcher.false_alert_count = 0
        matcher.delays_s.clear()
