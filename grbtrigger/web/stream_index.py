"""The workers and streams, from their heartbeats. It does no I/O; the caller passes the time."""

from dataclasses import dataclass, field
from typing import NamedTuple

from grbtrigger.web.stream_history import StreamHistory
from trigger.bounded_dict import insert_bounded
from trigger.data import timescales
from trigger.data.status import SkyMap, State, Status, StreamStatus
from trigger.search.geometry.time_intervals import WINDOW_S

_MAX_STREAMS = 1000
"""Streams, and also workers, that are tracked; this bounds the memory of a long-running server."""
_STREAM_EXPIRY_S = 3600.0
"""A stream leaves the page this long after its last heartbeat, which is the retention of the status topic."""
_MAX_MISSED_HEARTBEATS = 3
_HEARTBEAT_MARGIN_S = 5
"""A heartbeat is overdue after `_MAX_MISSED_HEARTBEATS` intervals plus this margin for delivery delays."""
_MIN_CLOCK_S, _MAX_CLOCK_S = 0.0, timescales.parse_utc("9999-01-01")
"""The event times that the browser can parse."""


class Heartbeat(NamedTuple):
    interval_s: float
    received_s: float

    def is_overdue(self, now_s: float) -> bool:
        return now_s - self.received_s > _MAX_MISSED_HEARTBEATS * self.interval_s + _HEARTBEAT_MARGIN_S


@dataclass
class Stream:
    """The current run of a stream name."""

    heartbeat: Heartbeat
    status: StreamStatus
    history: StreamHistory = field(default_factory=StreamHistory)
    sky_map: SkyMap | None = None
    last_open_times_s: dict[str, float] = field(default_factory=dict)
    """For each burst whose photons are still in the window, the last event time at which it was open."""

    def get_state_and_reason(self, now_s: float) -> tuple[State, str | None]:
        if self.status.state != "ended" and self.heartbeat.is_overdue(now_s):
            return "blind", f"no heartbeat for {now_s - self.heartbeat.received_s:.0f} s"
        return self.status.state, self.status.reason


class StreamIndex:
    def __init__(self) -> None:
        self.has_ready_worker = False
        """Whether any heartbeat so far has reported assigned partitions."""
        self.worker_heartbeats: dict[str, Heartbeat] = {}
        self.streams: dict[str, Stream] = {}
        """In order of their last heartbeats."""

    def add_status(self, status: Status, received_s: float) -> None:
        """Raise `ValueError` if the stream's clock or sky map is invalid."""
        heartbeat = Heartbeat(status.interval_s, received_s)
        self.has_ready_worker |= bool(status.partitions)
        # The partitions of a backlog are read in any order.
        if received_s >= self.worker_heartbeats.get(status.worker, heartbeat).received_s:
            insert_bounded(self.worker_heartbeats, status.worker, heartbeat, _MAX_STREAMS)
        if (stream_status := status.stream) is None:
            return
        _validate_stream_status(stream_status)
        stream = self.streams.get(stream_status.name)
        if stream is None or stream.history.is_new_run(stream_status, status.worker):
            stream = Stream(heartbeat, stream_status)
        stream.history.add_status(stream_status, status.worker, follows_outage=stream.heartbeat.is_overdue(received_s))
        stream.heartbeat, stream.status = heartbeat, stream_status
        insert_bounded(self.streams, stream_status.name, stream, _MAX_STREAMS)
        if (snapshot := stream_status.view) and (clock_s := stream_status.clock_s) is not None:
            stream.sky_map = snapshot.sky_map
            open_times_s = stream.last_open_times_s | dict.fromkeys(snapshot.open_bursts, clock_s)
            stream.last_open_times_s = {
                burst_id: time_s for burst_id, time_s in open_times_s.items() if clock_s - time_s < WINDOW_S
            }

    def list_streams(self, now_s: float) -> list[Stream]:
        """Return the unexpired streams by name, with the ended ones last. A burst does not change the order."""
        streams = [stream for stream in self.streams.values() if now_s - stream.heartbeat.received_s < _STREAM_EXPIRY_S]
        return sorted(streams, key=lambda stream: (stream.status.state == "ended", stream.status.name))


def _validate_stream_status(status: StreamStatus) -> None:
    if status.clock_s is not None and not _MIN_CLOCK_S <= status.clock_s <= _MAX_CLOCK_S:
        raise ValueError(f"clock_s must be between 1970 and 9999; got {status.clock_s}")
    sky_map = status.view and status.view.sky_map
    if sky_map and (sky_map.size < 1 or len(sky_map.tenths_sigma) != sky_map.size**2):
        raise ValueError(f"tenths_sigma has {len(sky_map.tenths_sigma)} pixels, but size is {sky_map.size}")
