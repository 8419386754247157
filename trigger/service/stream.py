"""One stream: its sequencer, its search, and the state needed to rebuild both from the photon topic."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from msgspec.structs import replace

from trigger.data.coverage import Coverage
from trigger.data.events import Batch
from trigger.data.status import State, StreamStatus
from trigger.errors import InputError
from trigger.io.messages import AlertRequest, InvalidMessageError
from trigger.search.checkpoint import Checkpoint
from trigger.search.geometry.time_intervals import WINDOW_S
from trigger.search.pipeline import Search
from trigger.service.activity import Activity, SearchedInterval
from trigger.service.alert_records import AlertRecords, TriggeredAlert
from trigger.service.batch_merger import BatchMerger
from trigger.service.checkpoint import ReplayPoint, StreamCheckpoint
from trigger.service.sequencer import AcceptedBatch, BatchSequencer, Decision, ReceivedBatch, RejectedMessage
from trigger.service.stream_health import StreamHealth

_REPLAY_POINT_INTERVAL_S = 10.0
"""Event time between stored replay points. A replay reads about this much more data than the search requires."""
_ENDED_SAMPLE_COUNT = 8
"""The recent event samples that an ended stream keeps in the checkpoint: enough for a producer's last retries."""
_REAL_TIME_TOLERANCE_S = 120.0
"""A message is in real time if its `stop_s` is this close to its Kafka timestamp, on any time scale."""


type SearchFactory = Callable[[str, Checkpoint | None], Search]
"""Creates the search of a stream name, new or resumed from a checkpoint."""
type StreamOutput = TriggeredAlert | RejectedMessage


def get_publication_time(sent_at: float, received_at: float) -> float:
    """Return a message's Kafka timestamp, or the time of its receipt if the timestamp is absent or later."""
    return sent_at if 0 < sent_at < received_at else received_at


class Stream:
    """The `now` parameters are Unix times. Generator methods take effect as they are iterated.

    A stream that is open in its `checkpoint` first needs `replay_message` for each processed message from
    `replay_offset` on, and then `finish_replay`.
    """

    def __init__(
        self,
        name: str,
        create_search: SearchFactory,
        get_activity: Callable[[], Activity],
        checkpoint: StreamCheckpoint | None = None,
    ):
        checkpoint = checkpoint or StreamCheckpoint()
        self.name = name
        self.is_open = self.is_recovering = checkpoint.is_open
        self.is_abandoned = checkpoint.is_abandoned
        self.last_batch_at = checkpoint.last_batch_at
        self.replay_offset = checkpoint.replay_point.first_offset
        self.end_reason = checkpoint.end_reason
        """Set from the end of the stream until a heartbeat has reported it."""
        self.has_failed = False
        self.message_count = 0
        self.last_offset = -1
        """Of the last batch that the sequencer has received."""
        self.searched_interval: SearchedInterval | None = None
        """Of the current search."""
        self.health = StreamHealth(name)

        self._get_activity, self._initial_checkpoint = get_activity, checkpoint
        self._sequencer = BatchSequencer(checkpoint.replay_point.state)
        self._replay_points = [checkpoint.replay_point]
        self._timeouts = list(checkpoint.timeouts)
        self._first_offsets_by_response = dict(checkpoint.first_offsets_by_response)
        self._records = AlertRecords(name, checkpoint)
        self._timeouts_to_replay, self._merger = deque(checkpoint.timeouts), BatchMerger()

        self._create_search = create_search
        self._search: Search | None = None
        self._search_start_offset = checkpoint.search_start_offset
        self._open_bursts = checkpoint.open_bursts
        """For the next search."""
        self._last_lead_s = math.nan
        """The `stop_s` of the last accepted message minus its Kafka timestamp."""

    @property
    def clock_s(self) -> float:
        return self._sequencer.clock_s

    @property
    def has_search(self) -> bool:
        return self._search_start_offset is not None

    def process_message(self, message: ReceivedBatch | RejectedMessage, now: float) -> Iterator[StreamOutput]:
        """Process a message that no worker has processed before, reopening the stream if it has ended."""
        if not self.is_open:
            state = replace(self._sequencer.get_state(), buffer=())
            self._sequencer, self._replay_points = BatchSequencer(state), [ReplayPoint(message.offset, state)]
            self._timeouts, self._first_offsets_by_response = [], {}
            self.is_open, self.is_abandoned, self.last_batch_at, self.end_reason = True, False, now, None
        self.message_count += 1
        if isinstance(message, RejectedMessage):
            yield from self._apply_decisions([message], now)
        else:
            self.health.received_photon_count += len(message.batch)
            self._first_offsets_by_response.setdefault(message.batch.response.id, message.offset)
            yield from self._apply_decisions(self._sequence_message(message), now)

    def process_request(self, request: AlertRequest) -> Iterator[StreamOutput]:
        return self._records.process_request(request, self.clock_s)

    def get_timeout_at(self) -> float:
        """Return the Unix time at which a buffered message times out, or infinity."""
        timeout = self._sequencer.get_next_timeout() if self.is_open else None
        return timeout[0] if timeout else math.inf

    def expire_messages(self, now: float) -> Iterator[StreamOutput]:
        """Decide on the buffered messages that had timed out at `now`, and record that for a replay."""
        while (timeout := self._sequencer.get_next_timeout()) and timeout[0] <= now:
            self._timeouts.append((self.last_offset, timeout[1]))
            yield from self._apply_decisions(self._sequencer.expire_message(timeout[1]), now)

    def replay_message(self, message: ReceivedBatch) -> Iterator[StreamOutput]:
        """Refill the window with an already processed message. Only a changed model or setting can yield an alert."""
        if message.offset < self._first_offsets_by_response.get(message.batch.response.id, math.inf):
            return
        if message.offset < self._initial_checkpoint.replay_point.offset:
            self._sequencer.restore_message(message)
            self.last_offset = message.offset
            return
        yield from self._replay_timeouts(before_offset=message.offset)
        yield from self._replay_decisions(self._sequence_message(message))

    def finish_replay(self) -> Iterator[StreamOutput]:
        yield from self._replay_timeouts(before_offset=math.inf)
        yield from self._refill_window(self._merger.flush_batches())
        if self._search is None:
            # There was no search, or Kafka has deleted all of its messages.
            self._search_start_offset = None
        self.is_recovering = False

    def close(self, reason: str, now: float, published_at: float | None = None) -> Iterator[StreamOutput]:
        """End the stream: flush the sequencer, and yield the final updates of its open bursts, which it keeps."""
        yield from self._apply_decisions(self._sequencer.end_stream(), now)
        self.health.refresh_snapshot(self._search)
        yield from self._suspend_search(published_at)
        self.is_open, self.end_reason = False, reason

    def abort(self, reason: str) -> None:
        """Close the stream without calling its search, whose state may be inconsistent."""
        self._search = self._search_start_offset = self._open_bursts = self.searched_interval = None
        self._sequencer = BatchSequencer(replace(self._sequencer.get_state(), ended=True, buffer=()))
        self.is_open, self.is_recovering, self.end_reason, self.has_failed = False, False, reason, True

    def create_checkpoint(self) -> StreamCheckpoint:
        """Return the stream's state, with the latest replay point from which the window can be refilled."""
        record_numbers, links = self._records.copy_state()
        if self.is_recovering:
            # The window is only partly refilled, so the previous replay point still applies.
            return replace(self._initial_checkpoint, last_record_numbers=record_numbers, burst_links=links)
        if not self.is_open:
            state = self._sequencer.get_state()
            state = replace(state, recent_samples_s=state.recent_samples_s[-_ENDED_SAMPLE_COUNT:])
            return StreamCheckpoint(
                replay_point=ReplayPoint(0, state),
                open_bursts=self._open_bursts,
                last_record_numbers=record_numbers,
                burst_links=links,
                last_batch_at=self.last_batch_at,
                end_reason=self.end_reason,
                is_abandoned=self.is_abandoned,
            )
        search_checkpoint = self._search.get_checkpoint() if self._search else None
        self._discard_replay_points(search_checkpoint.replay_from_s if search_checkpoint else -math.inf)
        return StreamCheckpoint(
            replay_point=self._replay_points[0],
            is_open=True,
            timeouts=list(self._timeouts),
            search_start_offset=self._search_start_offset,
            search=search_checkpoint,
            open_bursts=self._search.get_open_bursts() if self._search else self._open_bursts,
            first_offsets_by_response=dict(self._first_offsets_by_response),
            last_record_numbers=record_numbers,
            burst_links=links,
            last_batch_at=self.last_batch_at,
        )

    def create_status(self, now: float, tai_minus_unix_s: float, has_backlog: bool = False) -> StreamStatus:
        """Return the status for a heartbeat, which covers the time since the previous one."""
        idle_s = now - self.last_batch_at
        state: State | None
        reason: str | None
        self.health.close_interval()
        if self.is_abandoned:
            state, reason = "blind", f"no photons for {idle_s:.0f} s and no end message; its window has been freed"
        elif not self.is_open:
            state, reason = "ended", self.end_reason
        elif self.is_recovering:
            state, reason = "blind", "rebuilding its window after a restart"
        else:
            self.health.refresh_snapshot(self._search)
            reason = self.health.find_blind_reason(idle_s, self.has_search, has_backlog)
            state = "blind" if reason else None
        return self.health.create_status(self.clock_s, now, tai_minus_unix_s, state, reason)

    def _sequence_message(self, message: ReceivedBatch) -> Iterator[Decision]:
        # The difference is negative after a clock step.
        if abs(self.clock_s - self._replay_points[-1].state.clock_s) >= _REPLAY_POINT_INTERVAL_S:
            self._replay_points.append(ReplayPoint(message.offset, self._sequencer.get_state()))
        self.last_offset = message.offset
        return self._sequencer.add_message(message)

    def _discard_replay_points(self, replay_from_s: float) -> None:
        """Keep the last point that precedes the search's start or `replay_from_s`, and the points after it."""
        start_offset = math.inf if self._search_start_offset is None else self._search_start_offset
        usable_indices = (
            index
            for index, point in enumerate(self._replay_points)
            if point.offset <= start_offset or point.state.clock_s <= replay_from_s
        )
        del self._replay_points[: max(usable_indices, default=0)]
        self._timeouts = [timeout for timeout in self._timeouts if timeout[0] >= self._replay_points[0].offset]

    def _apply_decisions(self, decisions: Iterable[Decision], now: float) -> Iterator[StreamOutput]:
        for decision in decisions:
            if isinstance(decision, AcceptedBatch):
                yield from self._search_batch(decision, now)
            else:
                self.health.rejection_reason = str(decision.error)
                yield decision

    def _search_batch(self, accepted: AcceptedBatch, now: float) -> Iterator[StreamOutput]:
        """Search a batch, in a new search if it is the first or follows a clock step."""
        batch, message = accepted.batch, accepted.message
        published_at = get_publication_time(message.sent_at, message.received_at)
        clock_step_s = accepted.clock_step_s or self._find_forward_clock_step(message)
        self._last_lead_s = batch.stop_s - message.sent_at
        if clock_step_s or self._search is None:
            yield from self._start_search(accepted, clock_step_s, published_at)
        assert self._search
        try:
            alerts = self._search.process_batch(batch)
        except InputError as error:
            self.health.rejection_reason = str(error)
            yield RejectedMessage(message.offset, InvalidMessageError("search", str(error)))
            return
        if self.searched_interval:
            self.searched_interval = self.searched_interval._replace(stop_s=batch.stop_s)
        else:
            is_resumed = self._search_start_offset != message.offset
            self.searched_interval = SearchedInterval(batch.start_s, batch.stop_s, is_resumed, ended=False)
        self.last_batch_at = now
        self.health.record_batch(batch)
        if self._record_coverage(self._search).searched_s:
            self.health.searched_photon_count += len(batch)
            self._get_activity().searched_photon_count += len(batch)
        self._get_activity().searched_published_at.append(published_at)
        yield from self._records.deduplicate_alerts(alerts, published_at)

    def _find_forward_clock_step(self, message: ReceivedBatch) -> float:
        """Return the length of a gap before `message` that cannot be real, or 0.

        Such a gap empties the window, although the Kafka timestamps show that little time has passed and that the
        stream is in real time on one side of it.
        """
        lead_s = message.batch.stop_s - message.sent_at
        gap_s = message.batch.start_s - self._search.clock_s if self._search else 0.0
        if gap_s < WINDOW_S or message.batch.origin == "archive" or not lead_s - self._last_lead_s >= WINDOW_S:
            return 0.0
        return gap_s if min(abs(lead_s), abs(self._last_lead_s)) < _REAL_TIME_TOLERANCE_S else 0.0

    def _start_search(self, first: AcceptedBatch, clock_step_s: float, published_at: float) -> Iterator[StreamOutput]:
        """Replace the search with an empty one that adopts its open bursts."""
        # After an end of stream, much older data are another observation.
        is_clock_step = clock_step_s != 0 and (self._search is not None or clock_step_s > -WINDOW_S)
        if is_clock_step:
            self._get_activity().clock_steps.append((self.name, clock_step_s))
        yield from self._suspend_search(published_at)
        open_bursts, self._open_bursts = self._open_bursts, None
        self._search, self._search_start_offset = self._create_search(self.name, None), first.offset
        if open_bursts and (is_clock_step or not clock_step_s):
            alerts = self._search.adopt_bursts(open_bursts, first.batch.start_s, is_clock_step)
            yield from self._records.deduplicate_alerts(alerts, published_at)

    def _suspend_search(self, published_at: float | None) -> Iterator[StreamOutput]:
        if self._search:
            alerts, self._open_bursts = self._search.suspend()
            self._record_coverage(self._search)
            yield from self._records.deduplicate_alerts(alerts, published_at)
        if self.searched_interval:
            self._get_activity().ended_intervals.append((self.name, self.searched_interval._replace(ended=True)))
        self._search = self._search_start_offset = self.searched_interval = None

    def _record_coverage(self, search: Search) -> Coverage:
        coverage = search.pop_coverage()
        self.health.record_coverage(coverage, search.pop_peak_sigma())
        self._get_activity().coverage.add(coverage)
        return coverage

    def _replay_timeouts(self, before_offset: float) -> Iterator[StreamOutput]:
        while self._timeouts_to_replay and self._timeouts_to_replay[0][0] < before_offset:
            _, expired_offset = self._timeouts_to_replay.popleft()
            yield from self._replay_decisions(self._sequencer.expire_message(expired_offset))

    def _replay_decisions(self, decisions: Iterable[Decision]) -> Iterator[StreamOutput]:
        """Pass the batches that the checkpoint's search accepted to a restored search."""
        start_offset = self._search_start_offset
        for decision in decisions:
            if isinstance(decision, RejectedMessage) or start_offset is None:
                continue
            if self._search is None:
                if decision.offset < start_offset or self._sequencer.is_buffered(start_offset):
                    continue  # An earlier search accepted it.
                self._search = self._create_search(self.name, self._initial_checkpoint.search)
            self._last_lead_s = decision.batch.stop_s - decision.message.sent_at
            self.health.record_batch(decision.batch)
            yield from self._refill_window(self._merger.add_batch(decision.batch))

    def _refill_window(self, batches: Iterable[Batch]) -> Iterator[StreamOutput]:
        for batch in batches:
            assert self._search
            with suppress(InputError):  # It was rejected when it was first processed.
                yield from self._records.deduplicate_alerts(self._search.process_batch(batch), None)
            self._search.pop_coverage()
            self._search.pop_peak_sigma()
