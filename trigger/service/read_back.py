"""Reads a range of event time back from the photon topic, as batches in time order."""

import math
import time
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition

from trigger.bounded_dict import insert_bounded
from trigger.data.events import Batch
from trigger.io.messages import EndOfStream, InvalidMessageError, decode_interval, decode_stream
from trigger.kafka.clients import open_consumer
from trigger.kafka.responses import ResponseCache, open_response_cache
from trigger.kafka.settings import KafkaSettings
from trigger.kafka.topics import create_topics
from trigger.search.geometry.time_intervals import WINDOW_S
from trigger.service.batch_merger import BatchMerger
from trigger.service.checkpoint import SequencerState
from trigger.service.sequencer import AcceptedBatch, BatchSequencer, Decision, ReceivedBatch

_POLL_TIMEOUT_MS = 100
_TAIL_RECORD_COUNT = 64
"""The last records of a partition, from which the lead of event time over Kafka's timestamps is measured."""
_MAX_ENDED_STREAM_COUNT = 1000
"""The ended streams whose sequencer state is kept, about 10 kB each, to detect a clock step between two runs."""
_SEEK_MARGIN_S = 120.0
"""Covers TAI - UTC, the length of one message, and a clock that is slightly fast."""


class ClockStep(NamedTuple):
    """A backward step of a stream's clock. The next batch starts `duration_s` before the previous one ended."""

    duration_s: float
    offset: int
    """Of the first message after the step."""


class StreamItem(NamedTuple):
    stream: str
    partition_index: int
    content: Batch | ClockStep | None
    """None stands for an end message."""


class PhotonCursor:
    """A position in every partition of the photon topic, from which `fetch_items` reads on.

    It orders and deduplicates each stream as the trigger does, and skips the messages that the trigger rejects.
    A clock step, or one name on two partitions, can still give a batch that starts before an earlier one has ended.
    """

    def __init__(self, consumer: AIOKafkaConsumer, responses: ResponseCache, stream: str | None):
        self.start_s, self.stop_s = -math.inf, math.inf
        """Messages outside this range of event time are skipped without decoding them, except after a clock step."""
        self.offsets: dict[TopicPartition, int] = {}
        """The position in each partition after the last `fetch_items`."""
        self._consumer, self._responses, self._stream = consumer, responses, stream
        self._end_offsets: dict[TopicPartition, int] = {}
        self._sequencers: dict[tuple[str, int], BatchSequencer] = {}
        self._ended_states: dict[tuple[str, int], SequencerState] = {}

    @property
    def has_read_backlog(self) -> bool:
        """True once the cursor has passed the end offsets that the partitions had during `seek_to_time`."""
        return all(self.offsets[partition] >= offset for partition, offset in self._end_offsets.items())

    @property
    def is_at_end(self) -> bool:
        """True if the broker had no further committed record at the last fetch."""
        return all(offset >= (self._consumer.last_stable_offset(each) or 0) for each, offset in self.offsets.items())

    @property
    def has_buffered_messages(self) -> bool:
        return any(sequencer.get_next_timeout() for sequencer in self._sequencers.values())

    async def seek_to_time(self, start_s: float) -> None:
        """Move before every message with photons from the event time `start_s` on.

        Kafka indexes the time of publication. Photons are published after they arrive, except from a fast simulation
        or a fast clock, whose lead is measured at the end of the partition.
        """
        consumer, partitions = self._consumer, list(self._consumer.assignment())
        consumer.pause(*partitions)  # An offset request would wait behind an idle fetch.
        self.start_s, self.offsets = start_s, await consumer.beginning_offsets(partitions)
        self._end_offsets = await consumer.end_offsets(partitions)
        tail_offsets = {
            partition: end_offset - _TAIL_RECORD_COUNT
            for partition, end_offset in self._end_offsets.items()
            if end_offset - _TAIL_RECORD_COUNT > self.offsets[partition]
        }
        for partition, tail_offset in tail_offsets.items():
            if records := await self._fetch_sample(partition, tail_offset):
                timestamp_ms = max(0, round(1000 * (start_s - _measure_lead_s(records) - _SEEK_MARGIN_S)))
                if records[0].timestamp < timestamp_ms:
                    self.offsets[partition] = tail_offset
                # The embedded broker has no time index, and finds nothing.
                elif found := (await consumer.offsets_for_times({partition: timestamp_ms}))[partition]:
                    self.offsets[partition] = min(found.offset, tail_offset)
        for partition, offset in self.offsets.items():
            consumer.seek(partition, offset)
        consumer.resume(*partitions)

    async def fetch_items(self) -> list[StreamItem]:
        """Poll once, and return what follows in each stream, with contiguous batches merged."""
        records_by_partition = await self._consumer.getmany(timeout_ms=_POLL_TIMEOUT_MS)
        self.offsets = {partition: await self._consumer.position(partition) for partition in self.offsets}
        now, items = time.time(), []
        for records in records_by_partition.values():
            for record in records:
                with suppress(InvalidMessageError):
                    items += await self._sequence_record(record, now)
        for key, sequencer in self._sequencers.items():
            while (timeout := sequencer.get_next_timeout()) and timeout[0] <= now:
                items += _create_items(key, sequencer.expire_message(timeout[1]))
        return list(_merge_batches(items))

    def flush_items(self) -> list[StreamItem]:
        """Return the batches that are waiting for the reorder timeout."""
        return [item for key, each in self._sequencers.items() for item in _create_items(key, each.end_stream())]

    async def _fetch_sample(self, partition: TopicPartition, offset: int) -> list[ConsumerRecord]:
        consumer = self._consumer
        consumer.seek(partition, offset)
        consumer.resume(partition)
        records: list[ConsumerRecord] = []
        while not records and await consumer.position(partition) < self._end_offsets[partition]:
            records = (await consumer.getmany(partition, timeout_ms=_POLL_TIMEOUT_MS)).get(partition, [])
        consumer.pause(partition)
        return records

    async def _sequence_record(self, record: ConsumerRecord, now: float) -> list[StreamItem]:
        key = decode_stream(record.key), record.partition
        if self._stream not in (None, key[0]):
            return []
        interval = decode_interval(record.value)
        if interval and (interval.stop_s <= self._get_min_stop_s(key) or interval.start_s >= self.stop_s):
            return []
        message = await self._responses.decode_message(record.value)
        if isinstance(message, Batch):
            if key not in self._sequencers:
                self._sequencers[key] = BatchSequencer(self._ended_states.pop(key, SequencerState()))
            received = ReceivedBatch(record.offset, message, record.timestamp / 1000, now)
            return _create_items(key, self._sequencers[key].add_message(received))
        if isinstance(message, EndOfStream) and (sequencer := self._sequencers.pop(key, None)):
            items = [*_create_items(key, sequencer.end_stream()), StreamItem(*key, None)]
            insert_bounded(self._ended_states, key, sequencer.get_state(), _MAX_ENDED_STREAM_COUNT)
            return items
        return []

    def _get_min_stop_s(self, key: tuple[str, int]) -> float:
        """Return the event time up to which a stream's messages are skipped. Its clock can step to before `start_s`."""
        if key in self._sequencers:
            return -math.inf
        # As in the trigger, much older data after an end message are another observation.
        state = self._ended_states.get(key)
        return min(self.start_s, state.clock_s - WINDOW_S) if state else self.start_s


def _measure_lead_s(records: list[ConsumerRecord]) -> float:
    """Return the most by which a message's `stop_s` exceeds its Kafka timestamp, or 0."""
    intervals = ((decode_interval(record.value), record.timestamp / 1000) for record in records)
    leads_s = [interval.stop_s - sent_at for interval, sent_at in intervals if interval]
    return max([0.0, *filter(math.isfinite, leads_s)])


def _create_items(key: tuple[str, int], decisions: Iterable[Decision]) -> list[StreamItem]:
    items = []
    for decision in decisions:
        if isinstance(decision, AcceptedBatch):
            if decision.clock_step_s:
                items.append(StreamItem(*key, ClockStep(-decision.clock_step_s, decision.offset)))
            items.append(StreamItem(*key, decision.batch))
    return items


def _merge_batches(items: list[StreamItem]) -> Iterator[StreamItem]:
    mergers: dict[tuple[str, int], BatchMerger] = {}
    for item in items:
        key = item.stream, item.partition_index
        merger = mergers.setdefault(key, BatchMerger())
        content = item.content
        contents = merger.add_batch(content) if isinstance(content, Batch) else [*merger.flush_batches(), content]
        yield from (StreamItem(*key, each) for each in contents)
    for key, merger in mergers.items():
        yield from (StreamItem(*key, batch) for batch in merger.flush_batches())


@asynccontextmanager
async def open_photon_cursor(
    settings: KafkaSettings, start_s: float, stream: str | None = None
) -> AsyncIterator[PhotonCursor]:
    """Yield a cursor before the event time `start_s`, which reads only `stream` if that is given."""
    async with (
        open_response_cache(settings) as responses,
        open_consumer(settings, "photons", from_start=False) as consumer,
    ):
        cursor = PhotonCursor(consumer, responses, stream)
        await cursor.seek_to_time(start_s)
        yield cursor


async def read_batches(
    settings: KafkaSettings,
    start_s: float,
    stop_s: float,
    stream: str | None = None,
    handle_clock_step: Callable[[str, float], None] | None = None,
) -> AsyncIterator[tuple[str, Batch]]:
    """Yield (stream name, batch) for the photons in [`start_s`, `stop_s`) that Kafka holds now.

    The batches of each stream are in time order and do not overlap. Without `stream`, all streams are read.
    After a backward clock step, the repeated time is left out, and `handle_clock_step` gets the stream name and the
    step in seconds.
    """
    await create_topics(settings)
    clocks_s: dict[str, float] = {}
    async with open_photon_cursor(settings, start_s, stream) as cursor:
        cursor.stop_s, is_done = stop_s, False
        while not is_done:
            is_done = cursor.has_read_backlog
            for name, _, content in cursor.flush_items() if is_done else await cursor.fetch_items():
                clock_s = clocks_s.get(name, start_s)
                if isinstance(content, ClockStep) and handle_clock_step:
                    handle_clock_step(name, content.duration_s)
                elif isinstance(content, Batch) and min(content.stop_s, stop_s) > clock_s:
                    clocks_s[name] = content.stop_s
                    yield name, content.select_interval(clock_s, stop_s)
