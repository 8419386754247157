"""Publishes each report once. The report topic is the only state: a successor reads what has been published."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple

import msgspec
from aiokafka import AIOKafkaProducer, ConsumerRecord
from msgspec import Struct, field
from msgspec.structs import replace

from trigger.data import timescales
from trigger.data.alerts import Alert, is_stale
from trigger.data.followup_reports import Report
from trigger.io.messages import MAX_REASON_LENGTH, AlertRequest, FollowUpDetection, NoticeRetraction
from trigger.kafka.clients import open_consumer, open_producer, read_backlog, seek_to_timestamp
from trigger.kafka.settings import KafkaSettings
from trigger.service.followup.open_notices import HISTORY_S

_HEADER_NAME = "grb-trigger-source"


class ReportSource(Struct, frozen=True):
    """JSON in a Kafka header of each report."""

    event_key: str = field(name="event_key")
    version: int = field(name="notice_offset")
    partition_index: int = field(name="partition")
    """Of the stream on the photon topic."""


class Result(NamedTuple):
    source: ReportSource
    report: Report
    alert: Alert | None = None
    """For a detection that subscribers are to receive."""


class ReportLog:
    def __init__(self, settings: KafkaSettings, max_age_s: float, producer: AIOKafkaProducer):
        self._settings, self._max_age_s, self._producer = settings, max_age_s, producer
        self._last_results: dict[str, dict[str, Result]] = {}
        """By event key, then by stream."""
        self._last_numbers: dict[tuple[str, str], int] = {}
        """By (`ref_ID`, stream), because two missions, or a test and a real notice, can use one id."""

    def get_last_results(self, event_key: str) -> dict[str, Result]:
        """Return the last published result of each stream."""
        return dict(self._last_results.get(event_key, {}))

    def list_event_keys(self) -> list[str]:
        return list(self._last_results)

    def forget_event(self, event_key: str) -> None:
        """Release the results of a transient that has had its final reports."""
        self._last_results.pop(event_key, None)

    def restore_record(self, record: ConsumerRecord) -> None:
        """Add a record of the report topic. One from another producer is ignored."""
        with suppress(ValueError):
            source = msgspec.json.decode(dict(record.headers).get(_HEADER_NAME) or b"", type=ReportSource)
            self._store_result(Result(source, msgspec.json.decode(record.value or b"", type=Report)))

    async def publish_result(self, result: Result) -> Report:
        """Number the report, and return it once it is acknowledged.

        The request for its alert is acknowledged first, so a crash can repeat the request, which has no effect, but
        cannot lose it.
        """
        source, report, now_s = result.source, result.report, timescales.get_current_time_s()
        is_archival = is_stale(report.alert_tense, report.data_time, now_s, self._max_age_s)
        report = replace(
            report,
            record_number=self._last_numbers.get((report.ref_ID, report.stream), 0) + 1,
            alert_datetime=timescales.format_utc(now_s),
            alert_tense="archival" if is_archival else report.alert_tense,
        )
        if result.alert:
            request = FollowUpDetection(1, source.event_key, report.record_number, result.alert)
            await self._send_request(result, request)
        await self._producer.send_and_wait(
            self._settings.get_topic_name("followups"),
            msgspec.json.encode(report),
            report.stream.encode(),
            headers=[(_HEADER_NAME, msgspec.json.encode(source))],
        )
        self._store_result(Result(source, report))
        return report

    async def request_retraction(self, result: Result, reason: str) -> None:
        """Ask the trigger to retract any alert that rests only on the notice of `result`."""
        await self._send_request(result, NoticeRetraction(1, result.source.event_key, reason[:MAX_REASON_LENGTH]))

    async def _send_request(self, result: Result, request: AlertRequest) -> None:
        topic_name, key = self._settings.get_topic_name("photons"), result.report.stream.encode()
        await self._producer.send_and_wait(
            topic_name, msgspec.msgpack.encode(request), key, result.source.partition_index
        )

    def _store_result(self, result: Result) -> None:
        report = result.report
        self._last_results.setdefault(result.source.event_key, {})[report.stream] = result
        self._last_numbers[report.ref_ID, report.stream] = report.record_number


@asynccontextmanager
async def open_report_log(settings: KafkaSettings, max_age_s: float) -> AsyncIterator[ReportLog]:
    """Yield a log that has read the recent reports. A live report older than `max_age_s` is published as archival."""
    async with open_producer(settings) as producer:
        report_log = ReportLog(settings, max_age_s, producer)
        async with open_consumer(settings, "followups") as consumer:
            await seek_to_timestamp(consumer, time.time() - HISTORY_S)
            async for record in read_backlog(consumer):
                report_log.restore_record(record)
        yield report_log
