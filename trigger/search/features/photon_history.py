"""The photons of the window, for the shape features that need more detail than the excess maps have."""

import numpy as np

from trigger.search.binning.photons import NO_PHOTONS, Photons
from trigger.search.geometry.time_intervals import STEP_S, WINDOW_S

MAX_PHOTON_COUNT = 2**20
"""Bounds the memory, and the time to measure a shape. A window of four LSTs has about a third as many photons."""
_LIMIT_FACTOR = 1.25
"""Old photons are dropped when the count has grown by this factor. Each photon is then moved about four times."""


class PhotonHistory:
    """The photons on one grid."""

    def __init__(self) -> None:
        self._columns, self._count = NO_PHOTONS, 0
        self._count_limit = 0

    def get_photons(self) -> Photons:
        """Return a view of the photons, in order of time.

        Before those of the last `append`, it has at least a whole window or more than `MAX_PHOTON_COUNT`.
        """
        return Photons._make(column[: self._count] for column in self._columns)

    def append(self, photons: Photons, start_s: float) -> None:
        """Add the `photons` of a batch that begins at `start_s`. No earlier step may be scored afterwards."""
        added_count = len(photons.time_s)
        if self._count + added_count > self._count_limit:
            self._drop_photons(start_s - WINDOW_S, added_count)
        for column, added in zip(self._columns, photons, strict=True):
            column[self._count : self._count + added_count] = added
        self._count += added_count

    def _drop_photons(self, start_s: float, added_count: int) -> None:
        """Drop the photons before `start_s` or beyond `MAX_PHOTON_COUNT`, and make room for `added_count` more."""
        old = self.get_photons()
        first = max(int(np.searchsorted(old.time_s, start_s)), self._count - MAX_PHOTON_COUNT - 1)
        self._count -= first
        self._count_limit = round(_LIMIT_FACTOR * (self._count + added_count))
        if self._count_limit > len(self._columns.time_s):
            # Reserve enough for a full window at the rate so far. Memory that is never written costs nothing.
            duration_s = start_s + WINDOW_S - old.time_s[first] if self._count else WINDOW_S
            window_count = min(self._count * WINDOW_S / max(duration_s, STEP_S), MAX_PHOTON_COUNT)
            capacity = round(_LIMIT_FACTOR * max(self._count_limit, _LIMIT_FACTOR * window_count))
            self._columns = Photons._make(np.empty(capacity, each.dtype) for each in old)
        elif not first:
            return
        for column, old_column in zip(self._columns, old, strict=True):
            column[: self._count] = old_column[first:]
