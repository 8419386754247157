"""The event time in one message of `replay` and `simulate`."""

MAX_BATCH_S = 10.0
"""The longest batch, which is used for simulated files and for unthrottled publication."""
_MESSAGE_PERIOD_S = 0.25
"""The wall time between messages, as from a telescope's data acquisition. It is also the shortest batch."""


def select_batch_duration_s(speed: float) -> float:
    """`speed` is in multiples of real time, or 0 for unthrottled publication."""
    return min(max(speed, 1) * _MESSAGE_PERIOD_S, MAX_BATCH_S) if speed > 0 else MAX_BATCH_S
