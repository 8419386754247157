"""Connects this process's partitions to Kafka: schedules their messages, and publishes alerts and checkpoints."""

import asyncio
import logging
import math
import time
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiokafka.errors import KafkaError

from models.model import Model
from trigger.errors import InputError, RunError
from trigger.io.messages import InvalidMessageError
from trigger.kafka.responses import ResponseCache
from trigger.search.checkpoint import Checkpoint
from trigger.search.pipeline import Search
from trigger.service.activity import Activity
from trigger.service.backlog import Fetch
from trigger.service.checkpoint import PartitionCheckpoint
from trigger.service.metrics.accuracy import AccuracyTracker
from trigger.service.metrics.prometheus import Metrics
from trigger.service.outbox import Outbox
from trigger.service.partition import Message, Partition
from trigger.service.photon_reader import PhotonReader
from trigger.service.settings import WorkerSettings

_TIME_SLICE_S = 0.005
"""One stream is processed for this long before the scheduler chooses again."""
_YIELD_COUNT = 12
"""Iterations of the event loop between two time slices: about as many as a fetch needs to pass through Faust."""
_QUEUE_BUDGET_BYTES, _MAX_QUEUE_BYTES = 64_000_000, 16_000_000
"""The memory for queued messages, which all streams share equally, and the most that one stream gets."""
_MAX_QUEUE_COUNT = 2000
"""Beyond this many queues, or twice their memory budget, fetching waits. Only a flood of stream names causes that."""
_MIN_OUTAGE_S = 2.0
"""A message that is older than this when it is fetched was published while no worker was reading."""
_QUEUE_POLL_INTERVAL_S = 0.01
_MAX_PENDING_REJECTIONS = 200
"""Rejections normally wait for the next heartbeat. This many are committed at once, to bound the checkpoint's size."""
_WARNING_INTERVAL_S = 60.0
"""Each kind of warning is logged at most once per interval."""

logger = logging.getLogger(__name__)


class Worker:
    """Fetches arrive through `add_fetch`. `run_search_loop` and `run_reread_loop` must run as tasks."""

    def __init__(
        self,
        settings: WorkerSettings,
        model: Model,
        *,
        outbox: Outbox,
        responses: ResponseCache,
        reader: PhotonReader,
        metrics: Metrics,
        accuracy_tracker: AccuracyTracker,
    ):
        self.settings, self.topic = settings, settings.get_topic_name("photons")
        self.ready = asyncio.Event()
        """Set by the first partition assignment, even an empty one."""
        self.failure: asyncio.Future[BaseException] = asyncio.Future()
        """Its result is the first exception raised during a state change."""
        self.has_assignment = False
        self.processed_at = time.monotonic()
        """Monotonic time at which a queued message was last processed or reread."""
        self._model, self._outbox, self._responses, self._reader = model, outbox, responses, reader
        self._metrics, self._accuracy_tracker = metrics, accuracy_tracker
        self._partitions: dict[int, Partition] = {}
        self._lock = asyncio.Lock()
        self._may_search, self._may_reread = asyncio.Event(), asyncio.Event()
        self._warning_logged_at: dict[str, float] = {}

    async def assign_partitions(self, indices: set[int]) -> dict[int, int]:
        """Take ownership of exactly these partitions, and return the offset from which to read each."""
        async with self.lock_state():
            previous, self._partitions, self.has_assignment = self._partitions, {}, False
            checkpoints = await self._outbox.load_checkpoints(indices)
            end_offsets = await self._reader.fetch_end_offsets(indices)
            for index in indices:
                if index in previous and previous[index].checkpoint.serial == checkpoints[index].serial:
                    # No other worker has written a checkpoint since, so the windows in memory are still valid.
                    self._partitions[index] = previous[index]
                else:
                    self._partitions[index] = await self._open_partition(index, checkpoints[index], end_offsets[index])
            if self.ready.is_set() and indices != previous.keys():
                logger.info("assigned partitions %s", sorted(indices))
            self.has_assignment = True
            for event in self.ready, self._may_search, self._may_reread:
                event.set()
        return {index: partition.backlog.read_offset for index, partition in self._partitions.items()}

    async def release_partitions(self) -> None:
        """Checkpoint every partition, and stop processing until the next `assign_partitions`."""
        if not self.failure.done():
            async with self.lock_state():
                for partition in self.get_partitions():
                    if partition.needs_checkpoint:
                        await self.commit_partition(partition)
                self.has_assignment = False

    def get_partitions(self) -> list[Partition]:
        return list(self._partitions.values()) if self.has_assignment else []

    def get_checkpointed_offsets(self) -> dict[int, int]:
        """Return the first unprocessed offset in the last checkpoint of each owned partition."""
        return {partition.index: partition.checkpoint.first_unprocessed_offset for partition in self.get_partitions()}

    def has_capacity(self) -> bool:
        open_stream_count = sum(len(partition.get_open_streams()) for partition in self._partitions.values())
        return open_stream_count < self.settings.max_streams

    def create_search(self, stream: str, checkpoint: Checkpoint | None) -> Search:
        try:
            return Search(stream, self._model, self.settings, checkpoint)
        except InputError as error:
            logger.warning("stream %s cannot resume, and may repeat a burst under a new id: %s", stream, error)
            return Search(stream, self._model, self.settings)

    async def add_fetch(self, fetch: Fetch) -> None:
        """Queue the records that the consumer group has fetched."""
        while self.has_assignment and (self._is_overloaded() or self._can_wait_for_only_stream()):
            await asyncio.sleep(_QUEUE_POLL_INTERVAL_S)
        partition = self._partitions.get(fetch.partition_index)
        # A fetch that starts later is from before a rebalance, and the seek that follows repeats it.
        if partition not in self.get_partitions() or fetch.start_offset > partition.backlog.read_offset:
            return
        if fetch.first_offset < fetch.start_offset:
            async with self.lock_state():
                raise RunError(f"{self.topic} has been truncated or recreated; restart the worker")
        await self._check_leading_hole(partition, fetch)
        if partition in self.get_partitions():
            partition.backlog.add_fetch(fetch, self._get_queue_limit_bytes())
            self._may_search.set()

    async def run_search_loop(self) -> None:
        """Process the queues in time slices, the shortest first, so that no backlog delays a stream in real time."""
        while True:
            await self._may_search.wait()
            async with self.lock_state():
                ready_queues = [
                    (partition.backlog.estimate_message_count(queue), partition.index, name)
                    for partition in self.get_partitions()
                    for name, queue in partition.backlog.queues.items()
                    if queue.records or queue.is_drained
                ]
                if not ready_queues:
                    self._may_search.clear()
                    continue
                _, index, name = min(ready_queues)
                is_interrupted = await self._process_queue(self._partitions[index], name)
            for _ in range(_YIELD_COUNT if is_interrupted else 1):
                await asyncio.sleep(0)

    async def run_reread_loop(self) -> None:
        """Refill the queues of the streams that are behind, in the partition that is nearest to catching up."""
        while True:
            await self._may_reread.wait()
            self._may_reread.clear()
            distances = [
                (distance, partition.index)
                for partition in self.get_partitions()
                if (distance := partition.backlog.get_reread_distance()) is not None
            ]
            if not distances:
                self._reader.pause_fetching()
                continue
            partition = self._partitions[min(distances)[1]]
            if (offset := partition.backlog.get_reread_offset(self._get_queue_limit_bytes())) is not None:
                try:
                    await self._reread_partition(partition, offset)
                except KafkaError:  # Retry an unreachable broker until the watchdog times out.
                    await asyncio.sleep(_QUEUE_POLL_INTERVAL_S)
                self._may_reread.set()

    @asynccontextmanager
    async def lock_state(self) -> AsyncIterator[None]:
        """Serialise state changes. An exception may leave the state inconsistent, so it cancels all later changes."""
        async with self._lock:
            if self.failure.done():
                raise asyncio.CancelledError
            try:
                yield
            except BaseException as error:
                self.has_assignment = False
                self.failure.set_result(error)
                raise asyncio.CancelledError from error

    @asynccontextmanager
    async def modify_partition(self, partition: Partition) -> AsyncIterator[None]:
        """With the state locked, record the block's activity and publish its alerts, or store where it failed."""
        try:
            yield
        except KafkaError:
            raise
        except Exception:
            await self._outbox.store_checkpoint(partition.index, partition.create_failure_checkpoint())
            raise
        activity, partition.activity = partition.activity, Activity()
        self._metrics.record_activity(activity, time.time())
        for stream_name, interval in activity.ended_intervals:
            self._accuracy_tracker.add_ended_interval(stream_name, interval)
        for stream_name, step_s in activity.clock_steps:
            self._log_warning("clock step", f"the clock of stream {stream_name} stepped by {step_s:+.6g} s")
        if _needs_commit(partition):
            await self.commit_partition(partition)

    async def commit_partition(self, partition: Partition) -> None:
        """With the state locked, store a checkpoint and publish the pending records."""
        alerts, rejections = await self._outbox.commit_partition(partition)
        for alert, published_at, search_alert in alerts:
            self._metrics.alerts.labels(alert.alert_type, alert.alert_tense).inc()
            if published_at is not None:
                self._metrics.alert_latency.observe(max(0, time.time() - published_at))
            if search_alert:
                self._accuracy_tracker.add_alert(search_alert)
            logger.info(
                "alert %s #%d on stream %s, %.1f sigma", alert.id, alert.record_number, alert.stream, alert.rate_snr
            )
        for kind, count in Counter(rejection.kind for rejection in rejections).items():
            self._metrics.rejections.labels(kind).inc(count)
        topic_name = self.settings.get_topic_name("rejected")
        for rejection in rejections:
            source = f"stream {rejection.stream}" if rejection.stream else f"partition {rejection.partition}"
            self._log_warning(rejection.kind, f"rejected on {source}: {rejection.reason} (all are on {topic_name})")

    async def skip_deleted_messages(self, partition: Partition, max_offset: float = math.inf) -> None:
        earliest_offset = await self._reader.fetch_earliest_offset(partition.index)
        if partition in self.get_partitions():
            self._metrics.lost_messages.inc(partition.skip_deleted_messages(int(min(earliest_offset, max_offset))))
            self._may_search.set()

    async def _open_partition(self, index: int, checkpoint: PartitionCheckpoint, end_offset: int) -> Partition:
        is_recreated = await self._reader.is_recreated(index, checkpoint, end_offset)
        partition = Partition(self.topic, index, checkpoint.reset_offsets() if is_recreated else checkpoint, self)
        if is_recreated:
            reason = (
                f"the topic has been recreated or truncated since offset {checkpoint.read_offset} was read; "
                "it is read from its start, and messages of the old topic that were not searched are lost"
            )
            partition.add_rejection(None, 0, InvalidMessageError("recreated", reason))
        earliest_offset = await self._reader.fetch_earliest_offset(index)
        self._metrics.lost_messages.inc(partition.skip_deleted_messages(earliest_offset))
        if partition.has_pending_records:
            await self.commit_partition(partition)
        return partition

    async def _process_queue(self, partition: Partition, name: str) -> bool:
        """Process one queue until it is empty or has an alert, or for one time slice. Return True in the last case."""
        queue, deadline = partition.backlog.queues[name], time.monotonic() + _TIME_SLICE_S
        async with self.modify_partition(partition):
            while queue.records and not _needs_commit(partition) and time.monotonic() < deadline:
                partition.process_message(name, await self._decode_message(queue.records[0].value), time.time())
            if queue.is_drained:
                partition.remove_queue(name)
            self.processed_at = time.monotonic()
        if queue.reread_offset is not None:
            self._may_reread.set()
        return self.processed_at >= deadline

    async def _reread_partition(self, partition: Partition, offset: int) -> None:
        fetch = await self._reader.fetch_records(partition.index, offset)
        await self._check_leading_hole(partition, fetch)
        if partition in self.get_partitions() and fetch.first_offset >= offset:
            partition.backlog.add_reread(fetch, self._get_queue_limit_bytes())
            self._may_search.set()
            if fetch.stop_offset > offset:
                self.processed_at = time.monotonic()

    async def _check_leading_hole(self, partition: Partition, fetch: Fetch) -> None:
        """Ask the broker whether offsets missing at the start of `fetch` were deleted, or belong to transactions."""
        if fetch.first_offset > fetch.start_offset:
            await self.skip_deleted_messages(partition, max_offset=fetch.first_offset)

    async def _decode_message(self, value: bytes | None) -> Message:
        try:
            return await self._responses.decode_message(value)
        except InvalidMessageError as error:
            return error

    def _get_queue_limit_bytes(self) -> int:
        queue_count = sum(len(partition.backlog.queues) for partition in self._partitions.values())
        return min(_MAX_QUEUE_BYTES, _QUEUE_BUDGET_BYTES // max(queue_count, 1))

    def _is_overloaded(self) -> bool:
        sizes = [queue.size_bytes for each in self._partitions.values() for queue in each.backlog.queues.values()]
        return len(sizes) > _MAX_QUEUE_COUNT or sum(sizes) > 2 * _QUEUE_BUDGET_BYTES

    def _can_wait_for_only_stream(self) -> bool:
        """Return whether fetching can wait for the worker's only stream, which saves reading its backlog twice.

        It waits only for a backlog from an outage. Behind archived data, or behind messages that are being published
        faster than they are searched, a live stream may be starting.
        """
        queues = [(each, name) for each in self._partitions.values() for name in each.backlog.queues]
        if len(queues) != 1:
            return False
        ((partition, name),) = queues
        queue, stream = partition.backlog.queues[name], partition.streams.get(name)
        if queue.size_bytes < _MAX_QUEUE_BYTES / 2 or queue.reread_offset is not None:
            return False
        if queue.records[-1].received_at - queue.records[-1].sent_at < _MIN_OUTAGE_S:
            return False
        has_others = any(other is not stream for each in self._partitions.values() for other in each.get_open_streams())
        return not has_others and not (stream and stream.health.origin == "archive")

    def _log_warning(self, kind: str, text: str) -> None:
        now = time.monotonic()
        if now - self._warning_logged_at.get(kind, -math.inf) > _WARNING_INTERVAL_S:
            self._warning_logged_at[kind] = now
            logger.warning("%s", text)


def _needs_commit(partition: Partition) -> bool:
    return bool(partition.pending_alerts) or len(partition.pending_rejections) >= _MAX_PENDING_REJECTIONS
