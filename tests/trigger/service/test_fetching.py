"""When a worker's fetching waits for its search."""

import asyncio
from unittest.mock import AsyncMock, Mock

import pytest

from trigger.service.backlog import Fetch, Record
from trigger.service.checkpoint import PartitionCheckpoint
from trigger.service.settings import WorkerSettings
from trigger.service.worker import Worker


@pytest.mark.parametrize(("age_s", "expected_queue_names"), [(0.1, ["first", "second"]), (600, ["first"])])
def test_fetching_waits_for_only_stream_after_outage_but_not_during_replay(age_s, expected_queue_names):
    """The search loop does not run, so the first stream's 10 MB stay in its queue."""

    async def list_queue_names():
        outbox, reader = AsyncMock(), AsyncMock()
        outbox.load_checkpoints.return_value = {0: PartitionCheckpoint()}
        reader.fetch_end_offsets.return_value, reader.fetch_earliest_offset.return_value = {0: 0}, 0
        reader.is_recreated.return_value = False
        worker = Worker(
            WorkerSettings(),
            Mock(),
            outbox=outbox,
            responses=Mock(),
            reader=reader,
            metrics=Mock(),
            accuracy_tracker=Mock(),
        )
        await worker.assign_partitions({0})
        records = [Record(offset, b"first", bytes(10**6), 1000, 1000 + age_s) for offset in range(10)]
        await worker.add_fetch(Fetch(0, 0, 10, records))
        task = asyncio.create_task(worker.add_fetch(Fetch(0, 10, 11, [Record(10, b"second", b"", 2000, 2000)])))
        await asyncio.wait([task], timeout=0.1)
        task.cancel()
        return list(worker.get_partitions()[0].backlog.queues)

    assert asyncio.run(list_queue_names()) == expected_queue_names
