"""A transactional outbox: alerts and rejections are stored in a checkpoint, then published exactly once."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import msgspec
from aiokafka import AIOKafkaProducer, TopicPartition
from msgspec.structs import replace

from trigger.data import timescales
from trigger.data.alerts import Alert
from trigger.errors import RunError
from trigger.io.messages import InvalidMessageError, Rejection
from trigger.kafka.claims import ClaimLog, open_claim_log
from trigger.kafka.clients import open_consumer, open_producer, read_backlog
from trigger.kafka.settings import KafkaSettings, Topic
from trigger.service.alert_records import TriggeredAlert
from trigger.service.checkpoint import VERSION, CheckpointChunk, PartitionCheckpoint
from trigger.service.partition import Partition

_CHUNK_BYTES = 900_000
"""Below Kafka's default record limit of 1 MiB. One chunk holds the checkpoint of a few hundred streams."""

type KeyValue = tuple[str | None, bytes]
type _Serial = tuple[int, int]


def _encode_chunks(partition_index: int, checkpoint: PartitionCheckpoint) -> list[KeyValue]:
    content = msgspec.msgpack.encode(checkpoint)
    slices = [content[start : start + _CHUNK_BYTES] for start in range(0, len(content), _CHUNK_BYTES)]
    chunks = [
        CheckpointChunk(
            version=VERSION,
            partition=partition_index,
            serial=checkpoint.serial,
            index=index,
            count=len(slices),
            content=data,
        )
        for index, data in enumerate(slices)
    ]
    # Successive checkpoints alternate between two key sets, so that log compaction cannot replace a complete
    # checkpoint with a partly written one.
    key_set = checkpoint.serial[1] % 2
    return [(f"{partition_index}/{key_set}/{chunk.index}", msgspec.msgpack.encode(chunk)) for chunk in chunks]


def _get_deduplication_key(record: Alert | Rejection) -> tuple[object, ...]:
    if isinstance(record, Alert):
        return record.stream, record.id, record.record_number
    return record.partition, record.offset, record.kind


class Outbox:
    """`output_offsets` are the end offsets of the alert and rejection topics, as far as this worker knows them."""

    def __init__(
        self,
        settings: KafkaSettings,
        max_age_s: float,
        producer: AIOKafkaProducer,
        claims: ClaimLog,
        output_offsets: dict[TopicPartition, int],
    ):
        self._settings, self._max_age_s = settings, max_age_s
        self._producer, self._claims, self._output_offsets = producer, claims, output_offsets

    async def load_checkpoints(self, partition_indices: set[int]) -> dict[int, PartitionCheckpoint]:
        """Return the latest checkpoint of each partition, or an empty one, without its already published records."""
        try:
            checkpoints = {
                index: msgspec.msgpack.decode(content, type=PartitionCheckpoint)
                for index, content in (await self._read_latest_contents(partition_indices)).items()
            }
        except msgspec.DecodeError as error:
            raise RunError(
                f"{self._settings.get_topic_name('checkpoints')} contains a checkpoint that this release cannot "
                f"read ({error}); "
                "run the release that wrote it, or use another --topic-prefix"
            ) from None
        await self._claims.read_claims()
        return {
            index: await self._remove_published_records(checkpoints.get(index, PartitionCheckpoint()))
            for index in partition_indices
        }

    async def commit_partition(self, partition: Partition) -> tuple[list[TriggeredAlert], list[Rejection]]:
        """Store a checkpoint, then publish its pending records, and return them once they are acknowledged."""
        pending_alerts = partition.pending_alerts
        checkpoint = partition.create_checkpoint(
            [(output.topic, output.partition, offset) for output, offset in self._output_offsets.items()]
        )
        # Both go in one request to the broker, so a claim adds no round trip.
        await asyncio.gather(
            self.store_checkpoint(partition.index, checkpoint),
            self._claims.append_claims(self._producer, checkpoint.alerts, partition.index),
        )
        if not (checkpoint.alerts or checkpoint.rejections):
            return [], []
        now_s = timescales.get_current_time_s()
        alerts = [
            triggered._replace(alert=triggered.alert.with_send_time(now_s, self._max_age_s))
            for triggered in pending_alerts
            if not self._reject_if_claimed(triggered.alert, partition)
        ]
        await self.publish_records("alerts", [(alert.stream, msgspec.json.encode(alert)) for alert, *_ in alerts])
        now_utc = timescales.format_utc(now_s)
        rejections = [replace(rejection, rejected_at=now_utc) for rejection in checkpoint.rejections]
        await self.publish_records("rejected", [(record.stream, msgspec.json.encode(record)) for record in rejections])
        return alerts, rejections

    async def store_checkpoint(self, partition_index: int, checkpoint: PartitionCheckpoint) -> None:
        await self.publish_records("checkpoints", _encode_chunks(partition_index, checkpoint))

    async def publish_records(self, topic: Topic, records: list[KeyValue]) -> None:
        """Send `records`, and wait for their acknowledgements."""
        topic_name = self._settings.get_topic_name(topic)
        acks = [await self._producer.send(topic_name, value, key.encode() if key else None) for key, value in records]
        for metadata in await asyncio.gather(*acks):
            if metadata.topic_partition in self._output_offsets:
                self._output_offsets[metadata.topic_partition] = metadata.offset + 1

    def _reject_if_claimed(self, alert: Alert, partition: Partition) -> bool:
        """Return whether another partition publishes this burst. Its initial record then becomes a rejection."""
        conflict = self._claims.table.find_conflicting_claim(alert, partition.index)
        if conflict and alert.alert_type == "initial":
            reason = (
                f"burst {alert.id} is not published, because partition {conflict.partition_index} has alerted it as "
                f"{conflict.alert_id}; two producers use this stream name, with different partitioners"
            )
            stream = partition.streams.get(alert.stream)
            offset = max(0, stream.last_offset) if stream else 0
            partition.add_rejection(alert.stream, offset, InvalidMessageError("partition", reason))
        return conflict is not None

    async def _read_latest_contents(self, partition_indices: set[int]) -> dict[int, bytes]:
        """Return the encoded checkpoint with the highest serial among the complete ones of each partition."""
        latest: dict[int, tuple[_Serial, bytes]] = {}
        incomplete: defaultdict[tuple[int, _Serial], dict[int, bytes]] = defaultdict(dict)
        async with open_consumer(self._settings, "checkpoints") as consumer:
            async for record in read_backlog(consumer):
                if record.value is None:
                    continue  # A tombstone. The checkpoint that it deletes stays valid until it is compacted.
                chunk = msgspec.msgpack.decode(record.value, type=CheckpointChunk)
                if chunk.partition not in partition_indices:
                    continue
                contents = incomplete[chunk.partition, chunk.serial]
                contents[chunk.index] = chunk.content
                if len(contents) == chunk.count:
                    del incomplete[chunk.partition, chunk.serial]
                    complete = chunk.serial, b"".join(contents[index] for index in range(chunk.count))
                    latest[chunk.partition] = max(latest.get(chunk.partition, complete), complete)
        return {index: content for index, (_, content) in latest.items()}

    async def _remove_published_records(self, checkpoint: PartitionCheckpoint) -> PartitionCheckpoint:
        if not (checkpoint.alerts or checkpoint.rejections):
            return checkpoint
        published_keys = set()
        async with open_consumer(self._settings, "alerts", "rejected") as consumer:
            for topic_name, partition_index, offset in checkpoint.output_offsets:
                if (topic_partition := TopicPartition(topic_name, partition_index)) in consumer.assignment():
                    consumer.seek(topic_partition, offset)
            async for record in read_backlog(consumer):
                record_type: Any = Alert if record.topic == self._settings.get_topic_name("alerts") else Rejection
                with suppress(msgspec.DecodeError):
                    decoded = msgspec.json.decode(record.value or b"", type=record_type)
                    published_keys.add(_get_deduplication_key(decoded))

        def is_unpublished(record: Alert | Rejection) -> bool:
            return _get_deduplication_key(record) not in published_keys

        return replace(
            checkpoint,
            alerts=list(filter(is_unpublished, checkpoint.alerts)),
            rejections=list(filter(is_unpublished, checkpoint.rejections)),
        )


@asynccontextmanager
async def open_outbox(settings: KafkaSettings, max_age_s: float) -> AsyncIterator[Outbox]:
    """Yield a connected `Outbox`. It publishes a live alert that is older than `max_age_s` as archival."""
    async with open_consumer(settings, "alerts", "rejected", from_start=False) as consumer:
        output_offsets = {partition: await consumer.position(partition) for partition in consumer.assignment()}
    async with open_producer(settings) as producer, open_claim_log(settings) as claims:
        yield Outbox(settings, max_age_s, producer, claims, output_offsets)
