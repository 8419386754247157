"""The alert records of one stream: their numbers, retractions and links to follow-ups."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from trigger.bounded_dict import insert_bounded
from trigger.data.alerts import SCHEMA_VERSION, Alert
from trigger.data.timescales import format_utc
from trigger.io.messages import AlertRequest, FollowUpDetection, NoticeRetraction, RetractionRequest
from trigger.service.burst_links import BurstLinks
from trigger.service.checkpoint import BurstLink, StreamCheckpoint

_MAX_TRACKED_ALERT_IDS = 50
"""Bounds the checkpoint's size, and far exceeds the number of bursts expected in one replay."""
_RETRACTED = 2**62
"""As a burst's last record number, this suppresses all further records."""


class TriggeredAlert(NamedTuple):
    alert: Alert
    published_at: float | None
    """Unix time at which the deciding message was published; None if a replay or an idle timeout gave the alert."""
    search_alert: Alert | None
    """The record as the blind search gave it, before any follow-up changed its id; None if it is not the search's."""


class AlertRecords:
    """Generator methods take effect as they are iterated."""

    def __init__(self, stream_name: str, checkpoint: StreamCheckpoint):
        self._stream_name = stream_name
        self._last_record_numbers = dict(checkpoint.last_record_numbers)
        self._links = BurstLinks(checkpoint.burst_links)

    def copy_state(self) -> tuple[dict[str, int], list[BurstLink]]:
        """Return the `last_record_numbers` and `burst_links` of a checkpoint."""
        return dict(self._last_record_numbers), self._links.copy_links()

    def deduplicate_alerts(self, alerts: list[Alert], published_at: float | None) -> Iterator[TriggeredAlert]:
        """Yield the search's alerts whose `record_number` exceeds the last one emitted for their id."""
        for alert in alerts:
            last_number = self._last_record_numbers.get(alert.id, 0)
            # A retracted burst is stored again while it is open, so that its id is not evicted.
            self._store_record_number(alert.id, max(last_number, alert.record_number))
            if alert.record_number > last_number and (record := self._links.link_search_record(alert)):
                yield TriggeredAlert(record, published_at, alert)

    def process_request(self, request: AlertRequest, clock_s: float) -> Iterator[TriggeredAlert]:
        """`clock_s` is the event time that the stream has reached."""
        match request:
            case RetractionRequest(alert=alert, reason=reason):
                yield from self._retract_burst(alert, reason, clock_s)
            case FollowUpDetection(alert=alert, event_key=event_key, report_number=report_number):
                alert = replace(alert, stream=self._stream_name)
                if record := self._links.link_followup_record(alert, event_key, report_number):
                    yield TriggeredAlert(record, None, None)
            case NoticeRetraction(event_key=event_key, reason=reason):
                link = self._links.find_by_event(event_key)
                if link and link.followup_record and len(link.report_numbers) == 1:
                    yield from self._retract_burst(link.followup_record, reason, clock_s)

    def _retract_burst(self, record: Alert, reason: str, clock_s: float) -> Iterator[TriggeredAlert]:
        """Yield the retraction of `record`'s burst unless there has been one, and suppress its later records."""
        link = self._links.find_by_id(record.id)
        last_number = self._last_record_numbers.get(record.id, 0)
        if last_number == _RETRACTED or (link and link.is_retracted):
            return
        if link:
            last_number, link.is_retracted = link.record_count, True
        # The burst may have sent later records than `record`, all before the stream's clock.
        is_behind = last_number > record.record_number and math.isfinite(clock_s)
        retraction = replace(
            record,
            schema_version=SCHEMA_VERSION,
            stream=self._stream_name,
            record_number=max(last_number, record.record_number) + 1,
            alert_type="retraction",
            data_time=format_utc(clock_s) if is_behind else record.data_time,
            additional_info=reason,
        )
        self._store_record_number(record.id, _RETRACTED)
        yield TriggeredAlert(retraction, None, None)

    def _store_record_number(self, alert_id: str, record_number: int) -> None:
        insert_bounded(self._last_record_numbers, alert_id, record_number, _MAX_TRACKED_ALERT_IDS)
