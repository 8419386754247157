"""Decides which partition publishes a burst when two producers send one stream name to different partitions.

A worker appends a claim before it publishes a burst's initial record. All claims are in one log, so every worker sees
them in the same order and reaches the same decision, also after a crash: the first claim of a burst wins.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import msgspec
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from msgspec import Struct, field

from trigger.bounded_dict import insert_bounded
from trigger.data.alerts import Alert
from trigger.data.burst_location import BurstLocation
from trigger.data.timescales import parse_utc
from trigger.kafka.clients import open_consumer, read_backlog
from trigger.kafka.settings import KafkaSettings
from trigger.kafka.topics import ORDERED_PARTITION

_MAX_TRIGGER_DIFFERENCE_S = 1200.0
"""The length of the window. Two searches of different photons can trigger on one burst this far apart."""
_MAX_CLAIMS_PER_STREAM, _MAX_STREAM_COUNT = 200, 2000
"""These bound the memory. The least recent claim or stream is forgotten first."""


class Claim(Struct, frozen=True):
    """JSON on the claim topic."""

    stream: str = field(name="stream")
    alert_id: str = field(name="id")
    partition_index: int = field(name="partition")
    trigger_time: str = field(name="trigger_time")
    location: BurstLocation = field(name="location")

    def is_same_burst(self, other: Claim) -> bool:
        return self.alert_id == other.alert_id or (
            self.location.is_compatible(other.location)
            and abs(parse_utc(self.trigger_time) - parse_utc(other.trigger_time)) <= _MAX_TRIGGER_DIFFERENCE_S
        )


class ClaimTable:
    """The winner of each claim, which is the claim itself unless another partition has claimed its burst before."""

    def __init__(self) -> None:
        self._winners_by_stream: dict[str, dict[tuple[str, int], Claim]] = {}
        """The inner keys are (alert id, partition index)."""

    def add_claim(self, claim: Claim) -> None:
        winners = self._winners_by_stream.get(claim.stream, {})
        insert_bounded(self._winners_by_stream, claim.stream, winners, _MAX_STREAM_COUNT)
        # Two bursts that one partition tells apart cannot both be the same burst of another partition.
        excluded = {winner for (_, index), winner in winners.items() if index == claim.partition_index}
        matches = (each for each in winners.values() if each not in excluded and each.is_same_burst(claim))
        if (key := (claim.alert_id, claim.partition_index)) not in winners:
            insert_bounded(winners, key, next(matches, claim), _MAX_CLAIMS_PER_STREAM)

    def find_conflicting_claim(self, alert: Alert, partition_index: int) -> Claim | None:
        """Return the claim of another partition that has won the burst of `alert`, if there is one."""
        winner = self._winners_by_stream.get(alert.stream, {}).get((alert.id, partition_index))
        return winner if winner and winner.partition_index != partition_index else None

    def find_partition(self, alert: Alert) -> int | None:
        """Return the index of the partition that has published `alert`, or None if its claim has expired."""
        winners = self._winners_by_stream.get(alert.stream, {}).values()
        return next((winner.partition_index for winner in winners if winner.alert_id == alert.id), None)


class ClaimLog:
    """Keeps `table` equal to the claim topic up to the last claim that it has read or appended."""

    def __init__(self, topic: str, consumer: AIOKafkaConsumer):
        self.table = ClaimTable()
        self._partition, self._consumer = TopicPartition(topic, ORDERED_PARTITION), consumer
        self._next_offset = 0
        consumer.assign([self._partition])
        consumer.pause(self._partition)

    async def append_claims(self, producer: AIOKafkaProducer, alerts: list[Alert], partition_index: int) -> None:
        """Claim the burst of each initial record. The topic is read only if another worker has appended to it."""
        claims = [
            Claim(alert.stream, alert.id, partition_index, alert.trigger_time, BurstLocation.from_alert(alert))
            for alert in alerts
            if alert.alert_type == "initial"
        ]
        topic, index = self._partition
        acks = [await producer.send(topic, msgspec.json.encode(each), each.stream.encode(), index) for each in claims]
        for claim, metadata in zip(claims, await asyncio.gather(*acks), strict=True):
            if metadata.offset != self._next_offset:
                # A smaller offset means that the topic has been recreated.
                self._next_offset = min(self._next_offset, metadata.offset)
                await self.read_claims()
                return
            self.table.add_claim(claim)
            self._next_offset += 1

    async def read_claims(self) -> None:
        """Read to the end of the topic. An invalid record is ignored."""
        self._consumer.seek(self._partition, self._next_offset)
        self._consumer.resume(self._partition)
        async for record in read_backlog(self._consumer):
            with suppress(ValueError):
                self.table.add_claim(msgspec.json.decode(record.value or b"", type=Claim))
        self._next_offset = await self._consumer.position(self._partition)
        self._consumer.pause(self._partition)


@asynccontextmanager
async def open_claim_log(settings: KafkaSettings) -> AsyncIterator[ClaimLog]:
    """Yield a log that has read nothing yet."""
    async with open_consumer(settings, "claims") as consumer:
        yield ClaimLog(settings.get_topic_name("claims"), consumer)
