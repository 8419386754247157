"""Reading a range of event time back from the photon topic."""

import asyncio
import re
import time
from dataclasses import replace

import numpy as np
import pytest

from grbtrigger.followups.job import FollowUpJob
from grbtrigger.followups.photon_sources import StreamSource
from tests.brokers import publish_items, write_records
from tests.trigger.service.followup.samples import create_notice
from tests.trigger.service.samples import START_S, define_stream, simulate_streams
from trigger.data.events import Batch
from trigger.followup.settings import FollowUpSettings
from trigger.io.messages import encode_photons
from trigger.kafka.clients import open_producer
from trigger.service.followup.notice_followup import NoticeFollowUp
from trigger.service.followup.open_notices import OpenNotice
from trigger.service.read_back import open_photon_cursor, read_batches


def simulate_batches(duration_s, start_s):
    items = simulate_streams(define_stream("a", duration_s, background_scale=0.05), start_s=start_s)
    return [item for _, item in items if isinstance(item, Batch)]


def read_range(kafka, start_s, stop_s, stream=None):
    async def collect_batches():
        return [pair async for pair in read_batches(kafka, start_s, stop_s, stream)]

    return asyncio.run(collect_batches())


@pytest.mark.parametrize("broker", ["embedded_kafka", "apache_kafka"])
@pytest.mark.parametrize("is_ahead_of_wall_time", [False, True])
def test_range_has_each_photon_once_despite_reordering_and_repeats(broker, is_ahead_of_wall_time, request):
    kafka, start_s = request.getfixturevalue(broker), round(time.time()) if is_ahead_of_wall_time else START_S
    batches = simulate_batches(600, start_s)
    sent = [*batches[:310], batches[311], batches[310], *batches[305:]]
    publish_items(kafka, [("a", batch) for batch in sent[:330]] + [("b", batches[320])], end_streams=False)
    write_records(kafka, "photons", (b"a", b"invalid"), (None, b""))
    publish_items(kafka, [("a", batch) for batch in sent[330:]])

    range_s = start_s + 300.5, start_s + 400.5
    received = read_range(kafka, *range_s, "a")
    time_s = np.concatenate([batch.time_s for batch in batches])
    expected_time_s = time_s[(time_s >= range_s[0]) & (time_s < range_s[1])]
    assert np.array_equal(np.concatenate([batch.time_s for _, batch in received]), expected_time_s)
    assert sum(batch.stop_s - batch.start_s for _, batch in received) == 100
    assert {name for name, _ in read_range(kafka, *range_s)} == {"a", "b"}


def test_cursor_skips_messages_published_long_before_start(apache_kafka):
    batches = simulate_batches(600, round(time.time()) - 600)
    publish_items(apache_kafka, [], end_streams=False)

    async def publish_and_seek():
        async with open_producer(apache_kafka) as producer:
            for stop_s, value in (message for batch in batches for message in encode_photons(batch)):
                await producer.send(apache_kafka.get_topic_name("photons"), value, b"a", 0, round(1000 * stop_s))
        async with open_photon_cursor(apache_kafka, batches[400].start_s) as cursor:
            return sum(cursor.offsets.values())

    assert 200 < asyncio.run(publish_and_seek()) <= 400


@pytest.mark.parametrize(
    ("step_s", "has_end_message"), [(0, False), (0, True), (5, False), (37, True), (100, True), (3600, False)]
)
def test_service_and_command_report_backward_clock_step(embedded_kafka, step_s, has_end_message):
    """The trigger is 30 s before the stream, so the larger steps go to before the trigger time."""
    notice, batches = create_notice(), simulate_batches(110, START_S)
    stepped = [
        replace(batch, start_s=batch.start_s - step_s, stop_s=batch.stop_s - step_s, time_s=batch.time_s - step_s)
        for batch in batches[50:]
    ]
    publish_items(embedded_kafka, [("a", batch) for batch in batches[:50]], end_streams=has_end_message)
    publish_items(embedded_kafka, [("a", batch) for batch in batches[45:50] + stepped])

    async def fetch_all_items():
        async with open_photon_cursor(embedded_kafka, notice.trigger_time_s) as cursor:
            items = []
            while not cursor.has_read_backlog:
                items += await cursor.fetch_items()
            return items

    items, reports = asyncio.run(fetch_all_items()), []
    follow_up = NoticeFollowUp(OpenNotice(notice, 0, 0, 0), FollowUpSettings(), {})
    # A cursor that takes over a follow-up can deliver items again.
    follow_up.process_items(items + items, now=0)
    ((_, service_report, _),) = follow_up.finish_streams()
    FollowUpJob([notice], "a", FollowUpSettings()).run(StreamSource(embedded_kafka, "a"), reports.append)
    for report in service_report, reports[-1]:
        assert report.observation_livetime == pytest.approx(max(50, 110 - step_s))
        stated_steps_s = re.findall(r"clock stepped back by (\d+) s", " ".join(report.warnings))
        assert stated_steps_s == ([str(step_s)] if step_s else [])
