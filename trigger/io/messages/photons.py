"""The messages of the photon topic."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta

from trigger.data.alerts import Alert
from trigger.data.events import Batch, Origin
from trigger.data.quality import CleanedEvents, DropReason, EventColumns, clean_events
from trigger.data.response import Response
from trigger.errors import InputError
from trigger.io.messages.envelope import Envelope, decode_envelope
from trigger.io.messages.rejections import InvalidMessageError

MAX_PHOTONS = 45_000
"""At 20 bytes per photon, this fits in `MAX_BYTES`."""
MAX_INTERVAL_S = 60.0
"""Limits how far one incorrect `stop_s` can advance a stream's clock."""
MAX_REASON_LENGTH = 500
"""A retraction's reason fits in a chat notification."""
MIN_REJECTED_ROW_COUNT = 10
"""A message is rejected if at least this many rows, and over half of them, are invalid. That is a fault of a whole
column, such as a wrong time scale, and searching the remaining rows would report the interval as observed."""

_MAX_FAST_PATH_ROW_COUNT = 5000
"""For a larger message, `_is_clean` is no faster than `clean_events`."""

COLUMN_DTYPES = {"time_s": np.dtype("<f8")} | dict.fromkeys(("ra_deg", "dec_deg", "energy_tev"), np.dtype("<f4"))
_REQUIREMENTS = {
    DropReason.INVALID_TIME: ("time_s", "in [start_s, stop_s)"),
    DropReason.INVALID_RA: ("ra_deg", "between -360 and 360"),
    DropReason.INVALID_DEC: ("dec_deg", "between -90 and 90"),
    DropReason.INVALID_ENERGY: ("energy_tev", "positive and finite"),
}
"""For each reason to drop a row, the column and its valid range, as error messages state them."""
_Time = Annotated[float, Meta(ge=0, le=2**32)]


@dataclass(frozen=True, eq=False)
class DecodedBatch(Batch):
    dropped_row_counts: Mapping[DropReason, int]
    """The rows of the message that `clean_events` removed."""


@dataclass(frozen=True, eq=False)
class PreencodedBatch(Batch):
    values: Sequence[bytes]
    """The messages that are published in place of the batch's own, which is how the simulator sends faulty ones."""


class EndOfStream(Envelope, tag="end"):
    """The stream has no more photons: the service sends its final alert updates and releases its state."""


class RetractionRequest(Envelope, tag="retraction"):
    """Asks the service to publish a retraction of `alert`, and no further record of its burst."""

    alert: Alert
    """The last record that the sender has seen."""
    reason: Annotated[str, Meta(max_length=MAX_REASON_LENGTH)]


class FollowUpDetection(Envelope, tag="followup"):
    """Asks the worker that owns the stream to publish `alert` as the next record of its burst."""

    event_key: str
    report_number: int
    """With `event_key`, it identifies the report, so that a repeated message has no effect."""
    alert: Alert


class NoticeRetraction(Envelope, tag="notice_retraction"):
    """Asks the worker that owns the stream to retract a burst whose only evidence is the follow-up of this notice."""

    event_key: str
    reason: Annotated[str, Meta(max_length=MAX_REASON_LENGTH)]


AlertRequest = RetractionRequest | FollowUpDetection | NoticeRetraction


class _PhotonMessage(Envelope, tag="photons"):
    start_s: _Time
    stop_s: _Time
    pointing: tuple[Annotated[float, Meta(ge=-360, le=360)], Annotated[float, Meta(ge=-90, le=90)]]
    live_fraction: Annotated[float, Meta(ge=0, le=1)]
    response: Annotated[str, Meta(max_length=64)]
    origin: Origin
    # A bytearray gives aligned, writable arrays, so that Numba compiles for the same types as with event files.
    time_s: bytearray
    ra_deg: bytearray
    dec_deg: bytearray
    energy_tev: bytearray


class PhotonInterval(msgspec.Struct, frozen=True):
    start_s: float
    stop_s: float


END_OF_STREAM = msgspec.msgpack.encode(EndOfStream(version=1))
_PHOTON_DECODER = msgspec.msgpack.Decoder(_PhotonMessage | EndOfStream | AlertRequest)
_INTERVAL_DECODER = msgspec.msgpack.Decoder(PhotonInterval)


def decode_interval(value: bytes | None) -> PhotonInterval | None:
    """Return the interval of a photon message without decoding its columns, or None for any other value."""
    try:
        return _INTERVAL_DECODER.decode(value or b"")
    except ValueError, RecursionError:
        return None


def encode_retraction_request(alert: Alert, reason: str) -> bytes:
    if not reason.strip() or len(reason) > MAX_REASON_LENGTH:
        raise InputError(f"the reason must have 1 to {MAX_REASON_LENGTH} characters; got {len(reason.strip())}")
    return msgspec.msgpack.encode(RetractionRequest(version=1, alert=alert, reason=reason))


def encode_photons(batch: Batch) -> Iterator[tuple[float, bytes]]:
    """Yield the `stop_s` and value of each message, splitting the batch at `MAX_INTERVAL_S` and `MAX_PHOTONS`.

    Invalid rows, such as those with a NaN energy, are dropped.
    """
    if isinstance(batch, PreencodedBatch):
        yield from ((batch.stop_s, value) for value in batch.values)
        return
    start_s = batch.start_s
    while start_s < batch.stop_s:
        sub_batch = batch.select_interval(start_s, start_s + MAX_INTERVAL_S)
        if len(sub_batch) > MAX_PHOTONS:
            if sub_batch.time_s[MAX_PHOTONS] == start_s:
                raise InputError(f"more than {MAX_PHOTONS:,} photons have the same time; time_s is {start_s}")
            sub_batch = sub_batch.select_interval(start_s, float(sub_batch.time_s[MAX_PHOTONS]))
        columns = clean_events(sub_batch.columns, sub_batch.start_s, sub_batch.stop_s).columns
        message = _PhotonMessage(
            version=1,
            start_s=float(sub_batch.start_s),
            stop_s=float(sub_batch.stop_s),
            pointing=(float(sub_batch.pointing[0]), float(sub_batch.pointing[1])),
            live_fraction=float(sub_batch.live_fraction),
            response=sub_batch.response.id,
            origin=sub_batch.origin,
            **{name: bytearray(getattr(columns, name).astype(dtype)) for name, dtype in COLUMN_DTYPES.items()},
        )
        start_s = message.stop_s
        yield start_s, msgspec.msgpack.encode(message)


def decode_photons(
    value: bytes | None, find_response: Callable[[str], Response | None]
) -> DecodedBatch | EndOfStream | AlertRequest:
    """Decode one message of the photon topic. Its rows may be in any order.

    `trigger.kafka.responses.ResponseCache` supplies `find_response`.
    """
    message = decode_envelope(_PHOTON_DECODER, value)
    if not isinstance(message, _PhotonMessage):
        return message
    if not message.start_s < message.stop_s <= message.start_s + MAX_INTERVAL_S:
        duration_s = message.stop_s - message.start_s
        raise InvalidMessageError(
            "interval", f"stop_s - start_s is {duration_s:g}; it must be above 0 and at most {MAX_INTERVAL_S:g}"
        )
    cleaned = _decode_columns(message)
    response = find_response(message.response)
    if response is None:
        raise InvalidMessageError(
            "response", f"unknown response {message.response!a}; publish it with 'grb-trigger response'"
        )
    header = message.start_s, message.stop_s, message.pointing, message.live_fraction, response, message.origin
    return DecodedBatch(*header, *cleaned.columns, cleaned.dropped_row_counts)


def _decode_columns(message: _PhotonMessage) -> CleanedEvents:
    row_count = len(message.time_s) // COLUMN_DTYPES["time_s"].itemsize
    if row_count > MAX_PHOTONS:
        raise InvalidMessageError("size", f"{row_count:,} photons in one message; the limit is {MAX_PHOTONS:,}")
    arrays: dict[str, Any] = {}
    for name, dtype in COLUMN_DTYPES.items():
        buffer, expected_size = getattr(message, name), row_count * dtype.itemsize
        if len(buffer) != expected_size:
            raise InvalidMessageError(
                "columns",
                f"{name} has {len(buffer)} bytes; expected {expected_size} for {row_count} values of {dtype.str}",
            )
        arrays[name] = np.frombuffer(buffer, dtype)
    columns = EventColumns(**arrays)
    if 0 < row_count <= _MAX_FAST_PATH_ROW_COUNT and _is_clean(columns, message.start_s, message.stop_s):
        return CleanedEvents(columns, {}, 0)
    cleaned = clean_events(columns, message.start_s, message.stop_s)
    invalid_count = sum(map(len, cleaned.dropped_row_indices.values()))
    if invalid_count >= MIN_REJECTED_ROW_COUNT and invalid_count > row_count / 2:
        reason, row_indices = max(cleaned.dropped_row_indices.items(), key=lambda item: len(item[1]))
        (name, requirement), row = _REQUIREMENTS[reason], row_indices[0]
        example = f"{name}[{row}] must be {requirement}; got {arrays[name][row]}"
        raise InvalidMessageError("values", f"{invalid_count} of {row_count} rows are invalid: {example}")
    return cleaned


def _is_clean(columns: EventColumns, start_s: float, stop_s: float) -> bool:
    """Return True if the extremes of the non-empty `columns` show that `clean_events` would change nothing.

    For a small message this halves the time to decode it, which is a quarter of a recovery.
    """
    time_s, ra_deg, dec_deg, energy_tev = columns
    # Both argmin and argmax select a NaN, which fails every comparison.
    return bool(
        start_s <= time_s.item(0)
        and time_s.item(-1) < stop_s
        and np.count_nonzero(time_s[1:] > time_s[:-1]) == len(time_s) - 1
        and -360 <= ra_deg.item(ra_deg.argmin()) <= ra_deg.item(ra_deg.argmax()) <= 360
        and -90 <= dec_deg.item(dec_deg.argmin()) <= dec_deg.item(dec_deg.argmax()) <= 90
        and 0 < energy_tev.item(energy_tev.argmin()) <= energy_tev.item(energy_tev.argmax()) < math.inf
    )
