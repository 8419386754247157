"""The events of one time interval of one stream."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal

import numpy as np

from trigger.data.arrays import Floats
from trigger.data.coordinates import Position, compute_separation_deg
from trigger.data.quality import EventColumns
from trigger.data.response import Response

Origin = Literal["live", "archive", "simulated"]


@dataclass(frozen=True, eq=False)
class Batch:
    """All events in the interval [`start_s`, `stop_s`). Times are TAI seconds, as in `trigger.data.timescales`.

    An empty batch is observed time without events. Time that no batch covers was not observed.
    """

    start_s: float
    stop_s: float
    pointing: Position
    live_fraction: float
    response: Response
    origin: Origin
    time_s: Floats
    """float64, sorted. The other columns are float32."""
    ra_deg: Floats
    dec_deg: Floats
    energy_tev: Floats

    def __len__(self) -> int:
        return len(self.time_s)

    def __bool__(self) -> bool:
        """Return True even when the batch has no events."""
        return True

    @property
    def columns(self) -> EventColumns:
        return EventColumns(self.time_s, self.ra_deg, self.dec_deg, self.energy_tev)

    def replace_columns(self, time_s: Floats, ra_deg: Floats, dec_deg: Floats, energy_tev: Floats) -> Batch:
        return replace(self, time_s=time_s, ra_deg=ra_deg, dec_deg=dec_deg, energy_tev=energy_tev)

    def count_photons_in_response(self) -> int:
        """Count the events inside the response's energy range and, for an imaging instrument, its field."""
        edges_tev = self.response.energy_edges_tev
        is_inside = (self.energy_tev >= edges_tev[0]) & (self.energy_tev < edges_tev[-1])
        if self.response.is_imaging:
            is_inside &= compute_separation_deg(self.ra_deg, self.dec_deg, self.pointing) < self.response.radius_deg
        return int(is_inside.sum())

    def split(self, max_duration_s: float) -> Iterator[Batch]:
        """Split the batch into contiguous batches of at most `max_duration_s`."""
        edges_s = np.unique([*np.arange(self.start_s, self.stop_s, max_duration_s), self.stop_s]).tolist()
        return (self.select_interval(start_s, stop_s) for start_s, stop_s in pairwise(edges_s))

    def select_interval(self, start_s: float, stop_s: float) -> Batch:
        """Return a view of the part of this batch inside [`start_s`, `stop_s`), which must overlap it."""
        start_s, stop_s = max(start_s, self.start_s), min(stop_s, self.stop_s)
        rows = slice(*np.searchsorted(self.time_s, (start_s, stop_s)))
        return replace(
            self,
            start_s=start_s,
            stop_s=stop_s,
            time_s=self.time_s[rows],
            ra_deg=self.ra_deg[rows],
            dec_deg=self.dec_deg[rows],
            energy_tev=self.energy_tev[rows],
        )
