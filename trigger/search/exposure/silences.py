"""Finds the periods in which a readout has stopped, although its batches claim to cover them."""

import math
from typing import NamedTuple

import numpy as np

from trigger.data.arrays import Floats

_LOG_PROBABILITY = 25.0
"""A waiting time is a silence if its probability is below exp(−this): once in three years at 1000 photons/s."""
_HISTORY_LENGTH = 256
"""The recent rate is that of this many waiting times, which gives it to 6 %."""
_MIN_HISTORY_LENGTH, _DEFAULT_TIMEOUT_S = 16, 20.0
"""With fewer waiting times than this the rate is unknown, and a fixed timeout applies."""


class Silence(NamedTuple):
    """The part of a batch from `start_s` up to `stop_s`."""

    start_s: float
    stop_s: float
    elapsed_s: float
    """The time without photons just before `start_s`, which was still counted as observed; 0 if it was not."""


class SilenceDetector:
    """Uses only earlier photons, so its result does not depend on how they are divided into batches.

    If k waiting times took the time T, the next one exceeds τ with probability (1 + τ/T)^−k. A silence starts when
    that falls to exp(−`_LOG_PROBABILITY`), and ends just after the next photon. That photon is not used: it has no
    waiting time, and would bias the rate upwards.
    """

    def __init__(self, min_timeout_s: float, is_silent: bool = False) -> None:
        self.is_silent = is_silent
        """Whether the last batch ended in a silence."""
        self._min_timeout_s = min_timeout_s
        self._history_s: Floats = np.empty(0)
        self._timeout_s, self._deadline_s = _DEFAULT_TIMEOUT_S, math.inf
        """Those of the current waiting time."""
        self._clock_s: float | None = None

    def reset_rate(self) -> None:
        self._history_s = np.empty(0)

    def find_silences(self, time_s: Floats, start_s: float, stop_s: float) -> list[Silence]:
        """Return the silences in the next batch, whose photons have the sorted times `time_s`."""
        # Time between batches does not count towards a timeout.
        gap_s = 0.0 if self._clock_s is None else start_s - self._clock_s
        self._deadline_s = min(self._deadline_s + gap_s, start_s + self._timeout_s)
        self._clock_s = stop_s
        waits = [(start_s, 0.0) if self.is_silent else (self._deadline_s, self._timeout_s)]
        wait_ends_s = [time_s[0] if len(time_s) else math.inf]
        if len(time_s):
            times_s = np.concatenate([self._history_s, time_s])
            first_index, last_index = len(self._history_s), len(times_s) - 1
            long_waits = (time_s[1:] - time_s[:-1] > self._min_timeout_s).nonzero()[0].tolist()
            # These photons begin the waiting times that can be silences. The last one's is still open.
            for index in [*(first_index + each for each in long_waits), last_index]:
                timeout_s = self._compute_timeout_s(times_s, index)
                deadline_s = times_s.item(index) + timeout_s
                end_s = times_s.item(index + 1) if index < last_index else math.inf
                if deadline_s < end_s:
                    waits.append((deadline_s, timeout_s))
                    wait_ends_s.append(end_s)
            self._history_s = times_s[-_HISTORY_LENGTH:].copy()
            self._deadline_s, self._timeout_s = waits[-1]
        silences = [
            Silence(deadline_s, min(math.nextafter(end_s, math.inf), stop_s), timeout_s)
            for (deadline_s, timeout_s), end_s in zip(waits, wait_ends_s, strict=True)
            if deadline_s <= end_s and deadline_s < stop_s
        ]
        self.is_silent = waits[-1][0] < stop_s
        return silences

    def _compute_timeout_s(self, times_s: Floats, index: int) -> float:
        """Return τ for the waiting time that follows the photon at `index`."""
        count = min(index, _HISTORY_LENGTH)
        if count < _MIN_HISTORY_LENGTH:
            return _DEFAULT_TIMEOUT_S
        duration_s = times_s.item(index) - times_s.item(index - count)
        return max(duration_s * math.expm1(_LOG_PROBABILITY / count), self._min_timeout_s)
