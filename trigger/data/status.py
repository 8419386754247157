"""The heartbeat: JSON on the status topic, which shows whether a worker is running and each stream is searched.

At every heartbeat a worker sends one `Status` for itself (no key, no `stream`) and one for each of its streams
(key = the stream's name), because a hundred sky maps would exceed the message size limit. A stream's last status has
the state ``ended``.
"""

from typing import Literal

import msgspec

from trigger.data.coordinates import Position

State = Literal["quiet", "burst", "blind", "ended"]

LEVELS_PER_SIGMA, MAX_LEVEL, OUTSIDE_FIELD_LEVEL = 10, 254, 255
"""The encoding of `SkyMap.tenths_sigma`."""


class SkyMap(msgspec.Struct, frozen=True):
    """Significance on a square grid, maximised over the time intervals. Columns increase eastward, rows northward."""

    ra: float
    dec: float
    """ICRS degrees of the central pixel."""
    pitch_deg: float
    """The pixel size."""
    size: int
    """Pixels per side; odd."""
    tenths_sigma: bytes
    """uint8, in row-major order: ten times the significance, from 0 to 254; 255 outside the field."""
    origin: Position
    """The tangent point of the projection, where rows point due east. After a slew it differs from the centre."""
    clipped_sigma: list[float] = []
    """The significance of each pixel whose value is 254, in row-major order. Release 0.1.0 does not send it."""


class SearchSnapshot(msgspec.Struct, frozen=True):
    sigma: float
    """The highest significance at any position and time interval, before trials."""
    threshold_sigma: float
    """The approximate significance at which the model's score reaches the alert threshold."""
    open_bursts: list[str]
    blind_reason: str | None = None
    """Why the incoming photons cannot be searched, such as a target outside the field."""
    sky_map: SkyMap | None = None


class StreamStatus(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    state: State
    reason: str | None = None
    """Why the state is ``blind`` or ``ended``."""
    warnings: list[str] = []
    """Problems that do not stop the search, such as a wrong clock."""
    clock_s: float | None
    """Event time up to which it has been searched (TAI seconds); None before its first valid message."""
    event_age_s: float | None = None
    """For live data, the worker's time minus `clock_s`."""
    clock_offset_s: float | None = None
    """For live data, the newest message's `stop_s` minus the worker's time at its receipt."""
    photons_received: int
    """The count in all decodable messages that this worker has read since it was assigned the stream."""
    photons_searched: int
    """The count in the accepted messages of which any time was searched."""
    rate_per_s: float
    """Photons searched per second of event time, over the latest heartbeat interval that had data; 0 while blind."""
    peak_sigma: float | None = None
    """The highest significance since the previous heartbeat. Below the search's gate it is that of the last step."""
    view: SearchSnapshot | None = None
    """Includes the sky map."""


class FollowUpStatus(msgspec.Struct, frozen=True, kw_only=True):
    open_notices: int
    behind_s: float
    """Wall time since the follow-up last had read every photon; 0 without open notices."""
    clocks_s: dict[str, float | None]
    """For each stream, the event time up to which every open notice has analysed it (TAI seconds). None if the stream
    has ended or paused, and all of its photons have been reported."""


class RelayStatus(msgspec.Struct, frozen=True, kw_only=True):
    """JSON on the relay topic, which shows that the relay of GCN's notices is running and connected."""

    schema_version: Literal[1] = 1
    relay: str
    sent_at: float
    last_message_at: float | None
    """Unix times. The second is that of the last message or heartbeat from GCN; None if there has been none."""


class Status(msgspec.Struct, frozen=True, kw_only=True):
    schema_version: Literal[1] = 1
    worker: str
    sent_at: str
    """Wall time, UTC."""
    interval_s: float
    """Wall time until the next heartbeat. A worker that misses several has failed."""
    partitions: list[int]
    """The photon partitions assigned to this worker. It is ready once it has at least one."""
    stream: StreamStatus | None = None
    followup: FollowUpStatus | None = None
    """Only in the worker's own record, and only from the one worker that runs the follow-up."""
