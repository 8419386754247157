"""The streams of one partition of the photon topic. This module does no I/O.

No record is published before a checkpoint that contains it has been stored. The messages of a stream before its
unprocessed offset in the checkpoint are therefore fully processed, and are replayed only to refill its window. Later
messages have had no effect. Each stream advances independently of the others.
"""

import math
from collections.abc import Iterable, Iterator
from typing import Protocol

from msgspec.structs import replace

from trigger.data.events import Batch
from trigger.io.messages import (
    AlertRequest,
    DecodedBatch,
    EndOfStream,
    InvalidMessageError,
    Rejection,
    decode_stream,
)
from trigger.search.checkpoint import Checkpoint
from trigger.search.pipeline import Search
from trigger.service.activity import Activity
from trigger.service.alert_records import TriggeredAlert
from trigger.service.backlog import INVALID_KEY, Backlog, MessageQueue, Record
from trigger.service.checkpoint import PartitionCheckpoint, StreamCheckpoint
from trigger.service.sequencer import ReceivedBatch, RejectedMessage
from trigger.service.stream import Stream, StreamOutput, get_publication_time

MAX_ENDED_STREAMS = 32
"""The number of ended streams whose sequencer state is kept to detect resent data. It bounds the checkpoint's size."""
ABANDONED_TIMEOUT_S = 86400.0
"""A stream that timed out without an end message is reported as blind until this long after its last batch."""
_NO_SEARCH_IDLE_TIMEOUT_S = 90.0
"""A stream that has sent only invalid messages has no window to lose, so it is closed sooner."""
_NEW_STREAM_DURATION_S, _NEW_STREAM_IDLE_TIMEOUT_S = 120.0, 10.0
"""At `max_streams`, a stream with less searched data than this duration gets the shorter idle timeout, so that a
publisher of many one-off stream names cannot block real streams for long."""
_MAX_REASON_LENGTH = 300
"""A rejection's reason can quote the invalid message, and is stored in the checkpoint."""
_PUBLISHER_END_REASON = "its publisher ended it"

type Message = Batch | EndOfStream | AlertRequest | InvalidMessageError


class PartitionOwner(Protocol):
    """What a partition needs from its worker."""

    def create_search(self, stream: str, checkpoint: Checkpoint | None) -> Search: ...

    def has_capacity(self) -> bool:
        """Return whether another stream may be opened."""


class Partition:
    """The `now` parameters are Unix times."""

    def __init__(self, topic: str, index: int, checkpoint: PartitionCheckpoint, owner: PartitionOwner):
        self.topic, self.index = topic, index
        self.checkpoint = checkpoint
        """The last checkpoint that was loaded or created."""
        self.activity = Activity()
        """The worker replaces it when it has updated the metrics."""
        self.pending_alerts = [
            TriggeredAlert(alert, None, None if alert.ref_ID else alert) for alert in checkpoint.alerts
        ]
        self.pending_rejections = list(checkpoint.rejections)
        self._owner, self._owner_epoch = owner, checkpoint.serial[0] + 1
        self._is_modified = False
        self._failed_offsets = dict(checkpoint.failed_offsets)
        self.streams = {name: self._create_stream(name, stream) for name, stream in checkpoint.streams.items()}
        self.backlog = Backlog(checkpoint.read_offset, checkpoint.last_record)
        for name, offset in checkpoint.backlog_offsets.items():
            self.backlog.queues[name] = MessageQueue(reread_offset=offset)
        for stream in self.get_open_streams():
            stop_offset = checkpoint.backlog_offsets.get(stream.name, checkpoint.read_offset)
            self.backlog.queues[stream.name] = MessageQueue(stream.replay_offset, replay_stop_offset=stop_offset)

    @property
    def has_pending_records(self) -> bool:
        return bool(self.pending_alerts or self.pending_rejections)

    @property
    def needs_checkpoint(self) -> bool:
        """True if the state has changed, or if the last checkpoint still lists records as unpublished."""
        checkpoint_has_records = bool(self.checkpoint.alerts or self.checkpoint.rejections)
        has_advanced = self.backlog.read_offset != self.checkpoint.read_offset
        return self._is_modified or has_advanced or self.has_pending_records or checkpoint_has_records

    def get_open_streams(self) -> list[Stream]:
        return [stream for stream in self.streams.values() if stream.is_open]

    def process_message(self, name: str, message: Message, now: float) -> None:
        """Process the first record in the queue `name`, whose decoded value is `message`."""
        queue = self.backlog.queues[name]
        record = queue.pop_record()
        stream = self.streams.get(name) or self._create_stream(name)
        if record.offset < queue.replay_stop_offset:
            self.activity.replayed_count += 1
            if isinstance(message, Batch) and stream.is_recovering:
                outputs = stream.replay_message(_attach_record(message, record))
                self._collect_outputs(stream, queue.replay_stop_offset - 1, outputs)
            return
        self._finish_replay(stream, queue)
        self.activity.message_count += 1
        self._is_modified = True
        if name == INVALID_KEY:
            try:
                decode_stream(record.key)
            except InvalidMessageError as error:
                self.add_rejection(None, record.offset, error)
            return
        self._collect_outputs(stream, record.offset, self._dispatch_message(stream, record, message, now))
        if isinstance(message, Batch) and queue.is_drained:
            stream.health.record_arrival(message, record.received_at)

    def remove_queue(self, name: str) -> None:
        """Remove a queue that `is_drained`, which completes any replay of its stream."""
        queue = self.backlog.queues.pop(name)
        if stream := self.streams.get(name):
            self._finish_replay(stream, queue)

    def get_timeout_at(self) -> float:
        """Return the Unix time at which `expire_messages` next has an effect, or infinity."""
        return min((stream.get_timeout_at() for stream in self._get_drained_streams()), default=math.inf)

    def expire_messages(self, now: float) -> None:
        """Apply the reorder timeouts up to `now`. Every message published before `now` must have been fetched."""
        for stream in self._get_drained_streams():
            if stream.get_timeout_at() <= now:
                self._is_modified = True
                self._collect_outputs(stream, stream.last_offset, stream.expire_messages(now))

    def close_idle_streams(self, now: float, idle_timeout_s: float) -> None:
        """Close the streams that had timed out at `now`. Every message published before it must have been fetched."""
        is_full = not self._owner.has_capacity()
        for stream in self._get_drained_streams():
            idle_s = now - stream.last_batch_at
            if stream.is_abandoned and idle_s > ABANDONED_TIMEOUT_S:
                self._end_abandoned_stream(stream, f"no photons for {ABANDONED_TIMEOUT_S:g} s")
            timeout_s = idle_timeout_s if stream.has_search else min(idle_timeout_s, _NO_SEARCH_IDLE_TIMEOUT_S)
            is_evictable = is_full and stream.health.accepted_duration_s < _NEW_STREAM_DURATION_S
            if is_evictable:
                timeout_s = min(timeout_s, _NEW_STREAM_IDLE_TIMEOUT_S)
            if stream.is_open and idle_s > timeout_s:
                is_observing = stream.has_search and stream.health.origin != "archive" and not is_evictable
                outputs = self._close_stream(stream, f"no photons for {timeout_s:g} s", now, None)
                self._collect_outputs(stream, stream.last_offset, outputs)
                if is_observing:
                    stream.is_abandoned, stream.end_reason = True, None

    def skip_deleted_messages(self, earliest_offset: int) -> int:
        """Advance to the broker's `earliest_offset`, report the gap, and return the number of messages not searched."""
        skipped = self.backlog.skip_to(earliest_offset)
        if skipped is None:
            return 0
        first_offset, lost_count = skipped
        reason = (
            f"the broker deleted offsets {first_offset} to {earliest_offset - 1}, up to {lost_count} of them before "
            "they were searched; increase retention.ms of the photon topic"
        )
        self.add_rejection(None, first_offset, InvalidMessageError("gap", reason))
        return lost_count

    def add_rejection(self, stream_name: str | None, offset: int, error: InvalidMessageError) -> None:
        self.pending_rejections.append(
            Rejection(
                rejected_at="",  # set by the outbox on publication
                kind=error.kind,
                reason=str(error)[:_MAX_REASON_LENGTH],
                stream=stream_name,
                topic=self.topic,
                partition=self.index,
                offset=offset,
            )
        )

    def mark_end_reported(self, stream: Stream) -> None:
        stream.end_reason, self._is_modified = None, True

    def create_checkpoint(self, output_offsets: list[tuple[str, int, int]]) -> PartitionCheckpoint:
        """Return the next checkpoint, and move the pending alerts and rejections into it."""
        self._failed_offsets = {
            name: offset for name, offset in self._failed_offsets.items() if not self._has_passed(name, offset)
        }
        self.checkpoint = PartitionCheckpoint(
            serial=self._get_next_serial(),
            read_offset=self.backlog.read_offset,
            backlog_offsets=self.backlog.get_unprocessed_offsets(),
            last_record=self.backlog.last_record,
            streams={name: stream.create_checkpoint() for name, stream in self.streams.items()},
            alerts=[triggered.alert for triggered in self.pending_alerts],
            rejections=self.pending_rejections,
            output_offsets=output_offsets,
            failed_offsets=dict(self._failed_offsets),
            failed_offset=self.checkpoint.failed_offset,
        )
        self.pending_alerts, self.pending_rejections, self._is_modified = [], [], False
        return self.checkpoint

    def create_failure_checkpoint(self) -> PartitionCheckpoint:
        """Return a copy of the last checkpoint, which records where a stream has just raised an exception."""
        return replace(self.checkpoint, serial=self._get_next_serial(), failed_offsets=dict(self._failed_offsets))

    def _get_next_serial(self) -> tuple[int, int]:
        return self._owner_epoch, self.checkpoint.serial[1] + 1

    def _create_stream(self, name: str, checkpoint: StreamCheckpoint | None = None) -> Stream:
        return Stream(name, self._owner.create_search, lambda: self.activity, checkpoint)

    def _get_drained_streams(self) -> list[Stream]:
        return [stream for name, stream in self.streams.items() if name not in self.backlog.queues]

    def _has_passed(self, name: str, offset: int) -> bool:
        """Return whether the stream has processed the message at `offset`, and all that can depend on it."""
        stream = self.streams.get(name)
        if stream is not None and stream.is_open:
            return not stream.is_recovering and stream.last_offset > offset
        return name not in self.backlog.queues and self.backlog.read_offset > offset

    def _finish_replay(self, stream: Stream, queue: MessageQueue) -> None:
        if stream.is_recovering:
            self._collect_outputs(stream, queue.replay_stop_offset - 1, stream.finish_replay())

    def _dispatch_message(self, stream: Stream, record: Record, message: Message, now: float) -> Iterator[StreamOutput]:
        if isinstance(message, AlertRequest):
            if stream.name not in self.streams:
                self._record_ended_stream(stream)
            yield from stream.process_request(message)
            return
        if isinstance(message, EndOfStream):
            if stream.is_open:
                published_at = get_publication_time(record.sent_at, record.received_at)
                yield from self._close_stream(stream, _PUBLISHER_END_REASON, now, published_at)
            elif stream.is_abandoned:
                self._end_abandoned_stream(stream, _PUBLISHER_END_REASON)
            return
        if not stream.is_open and not self._owner.has_capacity():
            reason = "too many open streams; end some, add workers or increase max_streams"
            yield RejectedMessage(record.offset, InvalidMessageError("streams", reason))
            return
        self.streams[stream.name] = stream
        if isinstance(message, InvalidMessageError):
            yield from stream.process_message(RejectedMessage(record.offset, message), now)
            return
        if isinstance(message, DecodedBatch) and message.dropped_row_counts:
            self.activity.dropped_row_counts.update(message.dropped_row_counts)
        yield from stream.process_message(_attach_record(message, record), now)

    def _close_stream(
        self, stream: Stream, reason: str, now: float, published_at: float | None
    ) -> Iterator[StreamOutput]:
        yield from stream.close(reason, now, published_at)
        self._record_ended_stream(stream)

    def _end_abandoned_stream(self, stream: Stream, reason: str) -> None:
        stream.is_abandoned, stream.end_reason, self._is_modified = False, reason, True

    def _record_ended_stream(self, stream: Stream) -> None:
        """Move `stream` to the end of `streams`, and evict the oldest ended streams, abandoned ones last."""
        self._is_modified = True
        self.streams.pop(stream.name, None)
        ended_streams = [other for other in self.streams.values() if not other.is_open]
        for other in sorted(ended_streams, key=lambda other: other.is_abandoned)[: 1 - MAX_ENDED_STREAMS]:
            del self.streams[other.name]
        self.streams[stream.name] = stream

    def _collect_outputs(self, stream: Stream, offset: int, outputs: Iterable[StreamOutput]) -> None:
        """Run the generator `outputs`, which processes `stream` up to `offset`, and queue its records.

        An exception is raised the first time, because a restart recovers from a transient failure without loss. If
        the stream then fails again by the same offset, also in its replay, only this stream is aborted.
        """
        try:
            for output in outputs:
                if isinstance(output, RejectedMessage):
                    self.add_rejection(stream.name, output.offset, output.error)
                else:
                    self.pending_alerts.append(output)
        except Exception as error:
            if offset > self._failed_offsets.get(stream.name, self.checkpoint.failed_offset) and not stream.has_failed:
                self._failed_offsets[stream.name] = offset
                raise
            reason = f"the search failed with {error!r}; please report this"
            stream.abort(reason)
            self._record_ended_stream(stream)
            self.add_rejection(stream.name, offset, InvalidMessageError("search", reason))


def _attach_record(batch: Batch, record: Record) -> ReceivedBatch:
    return ReceivedBatch(record.offset, batch, record.sent_at, record.received_at)
