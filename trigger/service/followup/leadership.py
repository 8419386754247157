"""Elects one follow-up process for all workers: the member of a consumer group that owns the notice partition."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import AsyncExitStack

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, TopicPartition

from trigger.kafka.topics import ORDERED_PARTITION
from trigger.service.consumer_group import build_member_options
from trigger.service.followup.scheduler import Scheduler
from trigger.service.settings import WorkerSettings

_POLL_TIMEOUT_MS = 200


class Leadership(ConsumerRebalanceListener):
    """Each term starts a new scheduler, because another leader may have published reports since the last one."""

    def __init__(self, settings: WorkerSettings, create_scheduler: Callable[[], Scheduler]):
        self.scheduler: Scheduler | None = None
        self._settings, self._create_scheduler = settings, create_scheduler
        self._task: asyncio.Task[None] | None = None
        self._consumer: AIOKafkaConsumer

    async def run_membership(self) -> None:
        """Stay in the group until cancelled, and raise any exception of the scheduler."""
        settings = self._settings
        self._consumer = AIOKafkaConsumer(
            **await asyncio.to_thread(build_member_options, settings),
            group_id=f"{settings.topic_prefix}.followup",
        )
        self._consumer.subscribe([settings.get_topic_name("notices")], listener=self)
        async with AsyncExitStack() as stack:
            await stack.enter_async_context(self._consumer)
            stack.push_async_callback(self._end_term)
            while True:
                # Nothing is fetched. A member that does not poll would be removed from the group.
                await self._consumer.getmany(timeout_ms=_POLL_TIMEOUT_MS)
                if self._task and self._task.done() and not self._task.cancelled():
                    self._task.result()

    async def on_partitions_revoked(self, revoked: Iterable[TopicPartition]) -> None:
        await self._end_term()

    async def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        self._consumer.pause(*assigned)
        await self._end_term()
        if any(each.partition == ORDERED_PARTITION for each in assigned):
            self.scheduler = self._create_scheduler()
            self._task = asyncio.create_task(self.scheduler.run_follow_ups())

    async def _end_term(self) -> None:
        """Cancel the scheduler between two reports, so that none is in flight when its successor reads them."""
        scheduler, task = self.scheduler, self._task
        if scheduler and task:
            async with scheduler.lock:
                task.cancel()
                await asyncio.wait([task])
            self.scheduler = self._task = None
