"""The sliding window of an instrument without imaging, which has one position."""

import math
from collections.abc import Iterator

import numpy as np

from trigger.data.arrays import Floats, Ints
from trigger.data.coverage import Coverage
from trigger.data.events import Batch, Origin
from trigger.data.response import Response
from trigger.data.status import SkyMap
from trigger.search.binning.running_sums import count_live_ticks
from trigger.search.checkpoint import WindowCheckpoint
from trigger.search.features.candidates import SHAPE, CandidateTable
from trigger.search.features.counting import compute_counting_statistics
from trigger.search.features.spec import FeatureSpec
from trigger.search.geometry.time_intervals import EPOCH_STEPS, STEP_S, WINDOW_S, WINDOW_STEPS
from trigger.search.jit import compile_kernel
from trigger.search.window.gate import Gate
from trigger.search.window.outputs import CountingCandidates, FieldChanged, StepCompleted, WindowOutput
from trigger.search.window.scheduler import SlidingWindow

_HISTORY_LENGTH = WINDOW_STEPS + 2
"""The window's step boundaries, and the current time."""
_MIN_SILENCE_S = 0.05
"""Shorter pauses are dead time, and also occur when a bright burst ends abruptly."""


class CountingWindow(SlidingWindow):
    _response: Response | None = None
    _origin: Origin

    def __init__(self, spec: FeatureSpec, gate: Gate, checkpoint: WindowCheckpoint | None = None) -> None:
        super().__init__(spec, gate, checkpoint, _MIN_SILENCE_S)
        self._gate_sigma, self._highest_sigma = gate.get_sigma(None), 0.0
        self._sums = np.zeros((2, _HISTORY_LENGTH), dtype=np.int64)
        """Running sums of photons and of live ticks."""

    def get_snapshot(self, with_sky_map: bool) -> tuple[float, SkyMap | None]:
        return self._highest_sigma, None

    def _find_blind_reason(self, batch: Batch) -> str | None:
        return "a model on equal bins needs an imaging instrument" if self.spec.bin_s else None

    def _prepare_for(self, batch: Batch) -> Iterator[WindowOutput]:
        if batch.response != self._response:
            # One detector's rate is no background estimate for another.
            yield from self._restart_at(batch.start_s)
            yield FieldChanged(None)
        self._response, self._origin = batch.response, batch.origin

    def _get_readout_times_s(self, batch: Batch) -> Floats:
        low_tev, high_tev = batch.response.energy_edges_tev[[0, -1]]
        return batch.time_s[(batch.energy_tev >= low_tev) & (batch.energy_tev < high_tev)]

    def _revoke_live_time(self, duration_s: float, live_fraction: float) -> None:
        # Live time without photons would lower the rate of later off intervals.
        ticks = self._sums[1]
        revoked_ticks = count_live_ticks(self._clock_s - duration_s, self._clock_s, float(live_fraction))
        np.minimum(ticks, ticks[-1] - revoked_ticks, out=ticks)

    def _clear_sums(self) -> None:
        self._sums = np.zeros_like(self._sums)

    def _advance_to(self, stop_s: float, batch: Batch | None) -> Iterator[WindowOutput]:
        assert self._response
        time_s: Floats = np.empty(0)
        live_fraction = 0.0
        if batch is not None:
            time_s, live_fraction = self._get_readout_times_s(batch), float(batch.live_fraction)
            self.coverage.add(Coverage(batch.stop_s - batch.start_s, len(time_s)))
        while True:
            first_step = self._step
            epoch_step = first_step - first_step % EPOCH_STEPS + EPOCH_STEPS
            self._step = min(epoch_step, max(math.floor(stop_s / STEP_S) + 1, first_step))
            # At an epoch the new step stays empty until the next iteration, after the checkpoint.
            pause_s = (epoch_step - 1) * STEP_S if self._step == epoch_step else stop_s
            edges_s = np.concatenate([[self._clock_s], np.arange(first_step, self._step) * STEP_S, [pause_s]])
            sums = self._extend_sums(time_s, edges_s, live_fraction)
            self._clock_s = pause_s
            if self._step > first_step >= self._checkpoint.step:
                table = self._extract_candidates(sums[:, :-1], first_step)
                if len(table.step):
                    yield CountingCandidates(self._response, self._origin, table, 0.0)
                yield StepCompleted(self._step - 1, observed=batch is not None)
            if self._step < epoch_step:
                return
            if epoch_step >= self._checkpoint.step:
                yield WindowCheckpoint(epoch_step, pause_s - WINDOW_S)

    def _extend_sums(self, time_s: Floats, edges_s: Floats, live_fraction: float) -> Ints:
        """Return the history with its last entry, which is at `edges_s[0]`, replaced by entries at the other edges."""
        added = np.array([np.searchsorted(time_s, edges_s), np.zeros(len(edges_s), dtype=np.int64)])
        _fill_live_ticks(edges_s, live_fraction, added[1])
        sums = np.concatenate([self._sums[:, :-1], self._sums[:, -1:] + added[:, 1:] - added[:, :1]], axis=1)
        # Only differences are used, so the stored sums are rebased to zero and never overflow.
        self._sums = sums[:, -_HISTORY_LENGTH:] - sums[:, -_HISTORY_LENGTH, None]
        return sums

    def _extract_candidates(self, sums: Ints, first_step: int) -> CandidateTable:
        statistics = compute_counting_statistics(sums[0], sums[1], self._step - first_step, self.feature_table)
        highest_sigma = statistics["sigma"].max(axis=1)
        self._highest_sigma = highest_sigma[-1]
        rows = np.flatnonzero((highest_sigma >= self._gate_sigma) & (statistics["live_s"][:, 0] > 0))
        return CandidateTable(first_step + rows, np.zeros_like(rows), statistics[rows], np.zeros(len(rows), SHAPE))


@compile_kernel()
def _fill_live_ticks(edges_s: Floats, live_fraction: float, ticks: Ints) -> None:
    """Fill `ticks` [edge] with the live time since `edges_s[0]`."""
    for i in range(len(edges_s)):
        ticks[i] = count_live_ticks(edges_s[0], edges_s[i], live_fraction)
