"""The Faust application: one agent on the raw photon topic, in a consumer group.

The agent receives each fetch of a partition as one event, because Faust takes as long for an event as the search takes
for a small message. The worker's checkpoints, not Faust's acknowledgements, determine the offset at which a partition
resumes. A Faust Table cannot hold that state, because its recovery is not synchronised with the input offsets.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import faust
import mode
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.coordinator.assignors.sticky.sticky_assignor import StickyPartitionAssignor
from aiokafka.errors import IllegalStateError, KafkaError
from faust.app.base import BootStrategy
from faust.transport.drivers import aiokafka as driver
from faust.types import TP, ConsumerMessage

from trigger.service.backlog import Fetch
from trigger.service.consumer_group import build_member_options
from trigger.service.photon_reader import create_fetch
from trigger.service.worker import Worker

_MAX_PARTITION_FETCH_BYTES = 2_000_000
"""At least two photon messages of the maximum size."""
_FETCH_MAX_WAIT_MS = 10
"""Faust hard-codes 1500 ms. A busy partition waits for the fetch of the idle ones to return, and the embedded broker
holds every empty fetch for the whole wait."""
_MAX_POLL_TIMEOUT_S = 0.2
"""Bounds the delay between a rebalance and the seek that follows it."""
_MAX_QUEUED_FETCHES = 8
"""Bounds the memory between fetcher and agent."""


class _FetchMessage(ConsumerMessage):
    """A Faust message that stands for a whole fetch, at its last offset."""

    def __init__(self, topic_partition: TP, fetch: Fetch, generation_id: int):
        topic, index = topic_partition
        super().__init__(
            topic, index, fetch.stop_offset - 1, 0.0, 0, None, None, b"", None, generation_id=generation_id
        )
        self.fetch = fetch


class _ConsumerThread(driver.AIOKafkaConsumerThread):
    def _create_worker_consumer(self, transport: driver.Transport) -> AIOKafkaConsumer:
        settings = self.app.worker.settings  # type: ignore[attr-defined]
        return AIOKafkaConsumer(
            **build_member_options(settings),
            group_id=self.app.conf.id,
            # Sticky assignment moves few partitions; each one that moves has to replay its windows.
            partition_assignment_strategy=[StickyPartitionAssignor],
            auto_offset_reset="earliest",
            isolation_level="read_committed",
            max_partition_fetch_bytes=_MAX_PARTITION_FETCH_BYTES,
            fetch_max_wait_ms=_FETCH_MAX_WAIT_MS,
        )

    async def _fetch_records(
        self,
        consumer: AIOKafkaConsumer,
        active_partitions: set[TP],
        timeout: float | None = None,
        max_records: int | None = None,
    ) -> Mapping[TP, list[Any]]:
        """Return one `Fetch` for each partition that has advanced, also if only past transaction markers."""
        try:
            start_offsets = {each: await consumer.position(each) for each in active_partitions}
            records = await super()._fetch_records(consumer, active_partitions, timeout, max_records)
            stop_offsets = {each: await consumer.position(each) for each in active_partitions}
        except IllegalStateError:  # A rebalance has revoked a partition, and a seek follows.
            return {}
        return {
            each: [create_fetch(each.partition, start_offsets[each], stop_offset, records.get(each, []))]
            for each, stop_offset in stop_offsets.items()
            if stop_offset != start_offsets[each]
        }

    async def _commit(self, offsets: Mapping[TP, int]) -> bool:
        # Only Kafka's own tools read these offsets, to show consumer lag, so a failed commit is harmless.
        with suppress(KafkaError):
            await self._ensure_consumer().commit(
                {TopicPartition(*topic_partition): offset for topic_partition, offset in offsets.items()}
            )
        return True


class _Consumer(driver.Consumer):
    app: FaustApp
    _needs_seek = True

    def _to_message(self, tp: TP, record: Fetch) -> _FetchMessage:
        return _FetchMessage(tp, record, self.app.consumer_generation_id)

    def _new_consumer_thread(self) -> _ConsumerThread:
        return _ConsumerThread(self, loop=self.loop, beacon=self.beacon)

    async def on_partitions_revoked(self, revoked: set[TP]) -> None:
        self.stop_flow()  # Faust does not stop the flow in a worker that had no partitions.
        await super().on_partitions_revoked(revoked)

    async def perform_seek(self) -> None:
        self._needs_seek = True

    async def _getmany(self, active_partitions: set[TP] | None, timeout: float) -> Mapping[TP, list[Any]]:
        """Seek between fetches, so that no fetch that started before a rebalance delivers records after it."""
        if not self.flow_active:
            return {}
        if self._needs_seek:
            self._needs_seek = False
            positions = await self.app.worker.assign_partitions({each.partition for each in self.assignment()})
            try:
                await self.seek_wait(self._key_by_topic_partition(positions))
            except IllegalStateError, KafkaError, TimeoutError:
                self._needs_seek = True
                return {}
        # A rebalance modifies the set in place, during the consumer thread's poll.
        fetches = await super()._getmany(set(active_partitions or ()), min(timeout, _MAX_POLL_TIMEOUT_S))
        return {} if self._needs_seek else fetches

    async def commit(self, *_: Any, **__: Any) -> bool:
        offsets = self._key_by_topic_partition(self.app.worker.get_checkpointed_offsets())
        return bool(offsets) and await self._commit(offsets)

    def on_buffer_full(self, tp: TP) -> None:
        """Do nothing: a full queue already blocks the fetcher, and Faust's pause can leave a partition paused."""

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Do nothing: `Watchdog` replaces Faust's stall detection."""

    def _key_by_topic_partition(self, offsets: dict[int, int]) -> dict[Any, int]:
        return {TopicPartition(self.app.worker.topic, index): offset for index, offset in offsets.items()}


class _ConsumerOnlyBootStrategy(BootStrategy):
    """Faust's producer is not idempotent, so the worker has its own."""

    enable_kafka_producer = False


class FaustApp(faust.App):
    BootStrategy = _ConsumerOnlyBootStrategy

    def __init__(self, worker: Worker):
        super().__init__(
            f"{worker.settings.topic_prefix}.trigger",
            broker="aiokafka://",
            key_serializer="raw",
            value_serializer="raw",
            web_enabled=False,
            topic_allow_declare=False,
            topic_disable_leader=True,
            agent_supervisor=mode.CrashingSupervisor,
            stream_wait_empty=False,
            stream_recovery_delay=0,
            stream_buffer_maxsize=_MAX_QUEUED_FETCHES,
        )
        self.worker = worker
        self.transport.Consumer = _Consumer  # type: ignore[misc]

        @self.agent(self.topic(worker.topic, acks=False), name="search")
        async def search_photons(photon_stream: Any) -> None:
            async for event in photon_stream.noack().events():
                await worker.add_fetch(event.message.fetch)

        @self.on_partitions_revoked.connect
        async def handle_revocation(*_: Any, **__: Any) -> None:
            await worker.release_partitions()

        @self.on_partitions_assigned.connect
        async def handle_assignment(*_: Any, **__: Any) -> None:
            # A standby worker never fetches, so `_getmany` does not report its empty assignment.
            if self.unassigned:
                await worker.assign_partitions(set())

    async def on_first_start(self) -> None:
        """Do nothing: Faust's implementation creates directories for tables."""
