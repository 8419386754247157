"""Reads the notices, and feeds their follow-ups with photons.

A new notice gets a cursor of its own on the photon topic, so that its read-back delays no other notice. Once that
cursor has caught up with an older one, it hands its notices over and closes.
"""

import asyncio
import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from weakref import WeakKeyDictionary

import msgspec
from aiokafka import AIOKafkaConsumer, ConsumerRecord

from trigger.data.notices import Notice
from trigger.data.status import FollowUpStatus
from trigger.followup.settings import FollowUpSettings
from trigger.kafka.clients import open_consumer, read_backlog, seek_to_timestamp
from trigger.service.followup.metrics import FollowUpMetrics
from trigger.service.followup.notice_followup import NoticeFollowUp, create_closing_report
from trigger.service.followup.open_notices import EXPIRED, HISTORY_S, RETRACTED, OpenNotices
from trigger.service.followup.report_log import ReportLog, Result, open_report_log
from trigger.service.read_back import PhotonCursor, open_photon_cursor
from trigger.service.settings import WorkerSettings

_POLL_TIMEOUT_MS = 200
_RECENT_TRIGGER_S = 1800.0
"""Of notices that start together, those within this time of the latest trigger do not wait for the others' photons."""
_MAX_ERROR_LENGTH = 200
_INTERRUPTED = "the follow-up ended before the service had analysed all of its photons"

logger = logging.getLogger(__name__)


@dataclass(eq=False)
class _Reader:
    follow_ups: list[NoticeFollowUp]
    cursor: PhotonCursor | None = None
    caught_up_at: float = field(default_factory=time.monotonic)


class Scheduler:
    def __init__(self, settings: WorkerSettings, metrics: FollowUpMetrics):
        self.lock = asyncio.Lock()
        """Held while a follow-up changes, until its reports are acknowledged. Hold it to cancel `run_follow_ups`."""
        self.has_started = False
        self._settings, self._metrics = settings, metrics
        self._analysis_settings = FollowUpSettings.model_validate(
            dict(settings) | {"max_duration_s": min(settings.followup_time, settings.max_duration_s)}
        )
        self._notices = OpenNotices(settings.max_notices, settings.followup_time)
        self._follow_ups: dict[str, NoticeFollowUp] = {}
        self._handled_reasons: dict[str, str] = {}
        """Why each closed transient with reports was closed. A retraction can follow another reason."""
        self._reported_clocks_s: WeakKeyDictionary[NoticeFollowUp, dict[str, float]] = WeakKeyDictionary()
        """The clocks of each follow-up when its reports were last acknowledged."""
        self._readers: list[_Reader] = []
        self._report_log: ReportLog

    def get_status(self) -> FollowUpStatus:
        min_clocks_s: dict[str, float] = {}
        for follow_up in self._follow_ups.values():
            for name, clock_s in self._reported_clocks_s.get(follow_up, {}).items():
                min_clocks_s[name] = min(clock_s, min_clocks_s.get(name, clock_s))
        clocks_s = {name: clock_s if clock_s < math.inf else None for name, clock_s in min_clocks_s.items()}
        behind_s = max((time.monotonic() - reader.caught_up_at for reader in self._readers), default=0.0)
        return FollowUpStatus(open_notices=len(self._follow_ups), behind_s=round(behind_s, 1), clocks_s=clocks_s)

    async def run_follow_ups(self) -> None:
        """Resume the open notices, and follow up new ones, until cancelled."""
        async with (
            open_report_log(self._settings, self._settings.max_age) as self._report_log,
            open_consumer(self._settings, "notices") as consumer,
            asyncio.TaskGroup() as tasks,
        ):
            await seek_to_timestamp(consumer, time.time() - HISTORY_S)
            async for record in read_backlog(consumer):
                self._add_record(record)
            self.has_started = True
            logger.info("the follow-up is active")
            while True:
                self._notices.expire_notices(time.time())
                for group in _group_by_trigger_time(await self._update_follow_ups()):
                    self._readers.append(reader := _Reader(group))
                    tasks.create_task(self._run_reader(reader))
                await self._poll_notices(consumer)

    async def _poll_notices(self, consumer: AIOKafkaConsumer) -> None:
        evicted_count = self._notices.evicted_count
        for records in (await consumer.getmany(timeout_ms=_POLL_TIMEOUT_MS)).values():
            for record in records:
                self._metrics.notices.labels(self._add_record(record)).inc()
        self._metrics.evicted_notices.inc(self._notices.evicted_count - evicted_count)

    def _add_record(self, record: ConsumerRecord) -> str:
        """Return the outcome, as a label of the metric."""
        try:
            notice = msgspec.json.decode(record.value or b"", type=Notice)
        except (ValueError, RecursionError) as error:
            reason = str(error)[:_MAX_ERROR_LENGTH]
            logger.warning("offset %d of %s is not a notice: %a", record.offset, record.topic, reason)
            return "invalid"
        outcome = self._notices.add_notice(notice, record.offset, min(record.timestamp / 1000, time.time()))
        if self.has_started:
            detail = self._notices.get_closing_reason(notice.event_key) or outcome
            logger.info("notice %a (%s): %s", notice.event_key, notice.alert_type, detail)
        return outcome

    async def _update_follow_ups(self) -> list[NoticeFollowUp]:
        """Close the follow-ups whose notice has closed or changed, and return those that are to start."""
        entries = {key: entry for key, entry in self._notices.entries.items() if entry.is_followed_up}
        for key in {*self._follow_ups, *self._report_log.list_event_keys()} - entries.keys():
            reason = self._notices.get_closing_reason(key)
            if reason is None or reason != self._handled_reasons.get(key):
                await self._close_event(key, reason)
        started = []
        for key, entry in entries.items():
            if key not in self._follow_ups or self._follow_ups[key].entry.version != entry.version:
                async with self.lock:
                    last_results = self._report_log.get_last_results(key)
                    self._follow_ups[key] = NoticeFollowUp(entry, self._analysis_settings, last_results)
                self._handled_reasons.pop(key, None)
                started.append(self._follow_ups[key])
        return started

    async def _close_event(self, key: str, reason: str | None) -> None:
        """Publish a final report for each stream that has had a report. `reason` is None after `HISTORY_S`."""
        async with self.lock:
            follow_up = self._follow_ups.pop(key, None)
            if follow_up and follow_up.has_read_back and reason != RETRACTED:
                for result in await asyncio.to_thread(follow_up.finish_streams):
                    report = (
                        result.report if reason in (EXPIRED, None) else create_closing_report(result.report, reason)
                    )
                    await self._publish_result(result._replace(report=report))
            for result in self._report_log.get_last_results(key).values():
                is_due = not result.report.is_final
                if reason == RETRACTED and RETRACTED not in result.report.warnings:
                    is_due = True
                    await self._report_log.request_retraction(result, f"notice {result.report.ref_ID} was retracted")
                if is_due:
                    warning = _INTERRUPTED if reason in (EXPIRED, None) else reason
                    await self._publish_result(result._replace(report=create_closing_report(result.report, warning)))
        if reason:
            self._handled_reasons[key] = reason
        else:
            self._handled_reasons.pop(key, None)
            self._report_log.forget_event(key)

    async def _run_reader(self, reader: _Reader) -> None:
        start_s = min(follow_up.start_s for follow_up in reader.follow_ups)
        async with open_photon_cursor(self._settings, start_s) as cursor:
            reader.cursor = cursor
            while reader.follow_ups:
                items, now = await cursor.fetch_items(), time.monotonic()
                for follow_up in list(reader.follow_ups):
                    if follow_up.needs_processing(items, now):
                        await self._advance_follow_up(follow_up, partial(follow_up.process_items, items, now))
                    if cursor.has_read_backlog and not follow_up.has_read_back:
                        await self._end_read_back(follow_up)
                if cursor.is_at_end:
                    reader.caught_up_at = now
                reader.follow_ups = [follow_up for follow_up in reader.follow_ups if self._is_current(follow_up)]
                self._transfer_follow_ups(reader, cursor)
            self._readers.remove(reader)

    def _transfer_follow_ups(self, reader: _Reader, cursor: PhotonCursor) -> None:
        """Move the follow-ups of `reader` to an older reader that will still deliver every photon that they lack."""
        if not (reader.follow_ups and cursor.has_read_backlog) or cursor.has_buffered_messages:
            return
        for other in self._readers[: self._readers.index(reader)]:
            if (
                other.cursor
                and other.cursor.has_read_backlog
                and all(offset <= cursor.offsets.get(each, -1) for each, offset in other.cursor.offsets.items())
            ):
                other.cursor.start_s = min(other.cursor.start_s, cursor.start_s)
                other.follow_ups += reader.follow_ups
                reader.follow_ups = []
                return

    def _is_current(self, follow_up: NoticeFollowUp) -> bool:
        return self._follow_ups.get(follow_up.entry.notice.event_key) is follow_up

    async def _end_read_back(self, follow_up: NoticeFollowUp) -> None:
        if await self._advance_follow_up(follow_up, follow_up.end_read_back):
            self._metrics.first_report_latency.observe(max(0, time.time() - follow_up.entry.updated_at))

    async def _advance_follow_up(self, follow_up: NoticeFollowUp, step: Callable[[], list[Result]]) -> bool:
        """Run `step` in a thread, so that the group's heartbeats continue. Return whether it gave a report."""
        async with self.lock:
            if not self._is_current(follow_up):
                return False
            failure_count = follow_up.failure_count
            results = await asyncio.to_thread(step)
            self._metrics.failures.inc(follow_up.failure_count - failure_count)
            for result in results:
                await self._publish_result(result)
            self._reported_clocks_s[follow_up] = follow_up.get_clocks_s()
        return bool(results)

    async def _publish_result(self, result: Result) -> None:
        report = await self._report_log.publish_result(result)
        kind = "detection" if report.detected else "limit" if report.coverage else "not_observed"
        self._metrics.reports.labels(kind).inc()
        logger.info("report #%d of %a on stream %s: %s", report.record_number, report.ref_ID, report.stream, kind)


def _group_by_trigger_time(follow_ups: list[NoticeFollowUp]) -> list[list[NoticeFollowUp]]:
    """Return the recent follow-ups and the others, omitting an empty group."""
    min_start_s = max((follow_up.start_s for follow_up in follow_ups), default=0) - _RECENT_TRIGGER_S
    recent = [follow_up for follow_up in follow_ups if follow_up.start_s >= min_start_s]
    return [group for group in (recent, [each for each in follow_ups if each not in recent]) if group]
