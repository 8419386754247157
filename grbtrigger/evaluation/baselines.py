"""The baseline triggers on aperture light curves: Li & Ma on a grid of timescales, and Poisson-FOCuS.

They use the search's grid, binning and fitted acceptance, with photon weights of 0 and 1. They therefore differ from
the search only in their test statistic.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from grbtrigger.evaluation.aperture_cuts import ApertureCuts
from grbtrigger.evaluation.poisson_focus import HULL_VERTEX, MAX_HULL_VERTICES, update_focus
from trigger.data.arrays import Bools, Floats, Ints
from trigger.data.coordinates import Position
from trigger.data.events import Batch
from trigger.search.background.pointing import Pointing
from trigger.search.background.significance import compute_li_ma_significance
from trigger.search.binning.photons import Binning, Photons, add_photons, project_photons
from trigger.search.binning.running_sums import FIELD_COUNTS
from trigger.search.geometry.field_of_view import FieldOfView
from trigger.search.geometry.grid import Grid
from trigger.search.geometry.time_intervals import EPOCH_STEPS, STEP_S, WINDOW_S, Records, build_look_backs
from trigger.search.jit import compile_kernel
from trigger.search.templates.energy_bands import BAND_COUNT, build_energy_bands
from trigger.search.templates.weights import PHOTON_OFFSET_BINS, SUBPIXEL_DISTANCE, build_kernels, build_weights

STANDARD_BASELINE_NAMES = ("Li & Ma", "Poisson-FOCuS")
BASELINE_NAMES = (*STANDARD_BASELINE_NAMES, "Li & Ma, tuned cuts", "Poisson-FOCuS, tuned cuts")
"""Ordered by aperture (standard cuts, then tuned cuts) and then by method."""
METHOD_COUNT = len(STANDARD_BASELINE_NAMES)
_BUFFERED_STEP_COUNT = 2
"""The candidate buffer holds this many steps in which every position and baseline reaches the gate."""
_GAUSSIAN_BOUND_MARGIN = 0.9
"""Li & Ma is evaluated if the squared Gaussian significance, its upper bound, exceeds this fraction of gate²."""

BASELINE_CANDIDATE = np.dtype(
    [("step", np.int64), ("position_index", np.int64), ("baseline_index", np.int64), ("sigma", np.float64)]
)


class _CumulativeCounts(NamedTuple):
    observed: Floats
    expected: Floats
    """[..., aperture, position]"""
    field: Floats
    """[..., aperture]: the whole field's counts in the aperture's energy range."""


class _State(NamedTuple):
    intervals: Records
    """[look-back] of `INTERVAL`."""
    is_band_used: Bools
    """[aperture, band]"""
    position_indices: Ints
    """[position]: the scored positions among those of the field."""
    totals: _CumulativeCounts
    history: _CumulativeCounts
    """The first axis is the slot of the look-backs' ring buffers."""
    hulls: Records
    """[aperture, position, vertex] of `HULL_VERTEX`."""
    vertex_counts: Ints
    """[aperture, position]"""
    li_ma_sigma: Floats
    """[position]: a work array."""


class _StepCounts(NamedTuple):
    aperture_counts: Ints
    """[aperture, position of the field], cumulative."""
    field_counts: Records
    """[1] of `FIELD_COUNTS`, whose `by_band` is the whole field's counts in this step alone."""
    cell_counts: Floats
    """`Acceptance.epoch_counts`"""
    aperture_fractions: Floats
    """[aperture, band, position]: the probability that a background photon of the field falls in the aperture."""


class BaselineTriggers:
    """Both methods for each of `apertures`, on one fixed pointing. Each batch must begin and end at a step boundary.

    A `region`, which is a center and a radius in degrees, limits the scored positions and therefore the CPU time.
    """

    def __init__(
        self,
        first_batch: Batch,
        apertures: Sequence[ApertureCuts],
        target: Position | None,
        gate_sigma: float,
        region: tuple[Position, float] | None = None,
    ) -> None:
        response, direction = first_batch.response, first_batch.pointing
        bands = build_energy_bands(response)
        centers_tev = np.sqrt(bands.edges_tev[:-1] * bands.edges_tev[1:])
        is_band_used = np.array(
            [(cuts.lowest_tev < centers_tev) & (centers_tev < cuts.highest_tev) for cuts in apertures]
        )
        # Each aperture is one weight set.
        table = np.zeros((len(apertures), BAND_COUNT, PHOTON_OFFSET_BINS, *SUBPIXEL_DISTANCE.shape))
        for aperture, cuts in enumerate(apertures):
            table[aperture, is_band_used[aperture]] = SUBPIXEL_DISTANCE * bands.pixel_size_deg <= cuts.radius_deg
        weights = replace(build_weights(response, bands.pixel_size_deg), kernels=build_kernels(table))
        grid = Grid(target or direction, bands.pixel_size_deg)
        field = FieldOfView(grid, direction, response.radius_deg, blind=not target)
        self.pointing = Pointing(field, weights, first_batch.origin, first_batch.start_s)

        is_scored = field.is_searched & (select_positions(field, *region) if region else True)
        self._gate_sigma = gate_sigma
        self._state = _create_state(is_band_used, np.flatnonzero(is_scored))
        self._aperture_counts = np.zeros((len(apertures), len(field.x)), dtype=np.int32)
        self._aperture_fractions = self._compute_aperture_fractions()

    def process_batch(self, batch: Batch) -> Records:
        """Return a `BASELINE_CANDIDATE` for each step, position and baseline that reaches the gate."""
        binning, acceptance = self.pointing.binning, self.pointing.acceptance
        photons = project_photons(batch, self.pointing.field.grid)
        step, last_step = round(batch.start_s / STEP_S), round(batch.stop_s / STEP_S)
        buffer = np.empty(_BUFFERED_STEP_COUNT * METHOD_COUNT * self._state.vertex_counts.size, BASELINE_CANDIDATE)
        candidates, field_counts = [buffer[:0]], np.zeros(1, FIELD_COUNTS)
        while step < last_step:
            stop_step = min(last_step, (step // EPOCH_STEPS + 1) * EPOCH_STEPS)
            edges = np.searchsorted(batch.time_s, np.arange(step, stop_step + 1) * STEP_S)
            counts = _StepCounts(self._aperture_counts, field_counts, acceptance.epoch_counts, self._aperture_fractions)
            step, row_count = _run_steps(step, photons, edges, binning, counts, self._state, self._gate_sigma, buffer)
            candidates.append(buffer[:row_count].copy())
            if step % EPOCH_STEPS == 0:
                acceptance.complete_epoch()
                acceptance.update_fit(min(step * STEP_S - self.pointing.start_s, WINDOW_S))
                self._aperture_fractions = self._compute_aperture_fractions()
        return np.concatenate(candidates)

    def _compute_aperture_fractions(self) -> Floats:
        return self.pointing.compute_mean_weight().take(self._state.position_indices, axis=-1)


def select_positions(field: FieldOfView, center: Position, radius_deg: float) -> Bools:
    """Return [position of `field`]: whether it is within `radius_deg` of `center`."""
    x, y = field.grid.project_to_plane(center)
    return np.hypot(field.x - x, field.y - y) * field.grid.pixel_size_deg <= radius_deg


def _create_state(is_band_used: Bools, position_indices: Ints) -> _State:
    intervals, shape = build_look_backs(), (len(is_band_used), len(position_indices))
    history_shape = (int(intervals["slot_count"].sum()), *shape)
    return _State(
        intervals,
        is_band_used,
        position_indices,
        totals=_CumulativeCounts(np.zeros(shape), np.zeros(shape), np.zeros(shape[:-1])),
        history=_CumulativeCounts(np.zeros(history_shape), np.zeros(history_shape), np.zeros(history_shape[:-1])),
        hulls=np.zeros((*shape, MAX_HULL_VERTICES), HULL_VERTEX),
        vertex_counts=np.ones(shape, dtype=np.int64),
        li_ma_sigma=np.zeros(len(position_indices)),
    )


@compile_kernel()
def _run_steps(
    step: int,
    photons: Photons,
    edges: Ints,
    binning: Binning,
    counts: _StepCounts,
    state: _State,
    gate_sigma: float,
    candidates: Records,
) -> tuple[int, int]:
    """Bin and score the steps after `step`, whose photons begin at `edges` [step + 1], while `candidates` has room.

    Return the last scored step and the number of candidates.
    """
    row_count, field_counts = 0, counts.field_counts[0]
    for index in range(len(edges) - 1):
        if row_count + METHOD_COUNT * state.vertex_counts.size > len(candidates):
            break
        step += 1
        field_counts.by_band[:] = 0
        start, stop = edges[index], edges[index + 1]
        add_photons(photons, start, stop, binning, counts.aperture_counts, field_counts, counts.cell_counts)
        row_count += _score_step(step, counts, state, gate_sigma, candidates[row_count:])
    return step, row_count


@compile_kernel(internal=True, fastmath=True)
def _score_step(step: int, counts: _StepCounts, state: _State, gate_sigma: float, candidates: Records) -> int:
    """Write each significance ≥ `gate_sigma` to `candidates` [row] of `BASELINE_CANDIDATE`; return the row count."""
    row_count, totals = 0, state.totals
    for aperture in range(len(state.is_band_used)):
        _add_step_counts(aperture, counts, state)
        _fill_li_ma_sigma(step, aperture, state, gate_sigma)
        for position in range(len(state.li_ma_sigma)):
            index = aperture, position
            state.vertex_counts[index], focus_sigma = update_focus(
                state.hulls[index],
                state.vertex_counts[index],
                totals.observed[index],
                totals.expected[index],
                gate_sigma,
            )
            for method, sigma in enumerate((state.li_ma_sigma[position], focus_sigma)):
                if sigma >= gate_sigma:
                    row = candidates[row_count]
                    row.step, row.position_index = step, state.position_indices[position]
                    row.baseline_index, row.sigma = METHOD_COUNT * aperture + method, sigma
                    row_count += 1
    return row_count


@compile_kernel(internal=True, fastmath=True)
def _add_step_counts(aperture: int, counts: _StepCounts, state: _State) -> None:
    """Update `state.totals`: expected [position] += Σ field counts [band] × aperture_fractions [band, position]."""
    observed, expected = state.totals.observed[aperture], state.totals.expected[aperture]
    for band in range(BAND_COUNT):
        photon_count, fractions = float(counts.field_counts[0].by_band[band]), counts.aperture_fractions[aperture, band]
        if photon_count and state.is_band_used[aperture, band]:
            state.totals.field[aperture] += photon_count
            for position in range(len(expected)):
                expected[position] += photon_count * fractions[position]
    for position in range(len(observed)):
        observed[position] = counts.aperture_counts[aperture, state.position_indices[position]]


@compile_kernel(internal=True, fastmath=True)
def _fill_li_ma_sigma(step: int, aperture: int, state: _State, gate_sigma: float) -> None:
    """Set `state.li_ma_sigma` [position] to the largest significance of all look-backs, and update `state.history`.

    The off region is the rest of the field. With N counts in the field, of which μ are expected in the aperture,
    n_off = N − n_on and α = μ / (N − μ).
    """
    totals, history, max_sigma = state.totals, state.history, state.li_ma_sigma
    observed, expected = totals.observed[aperture], totals.expected[aperture]
    max_sigma[:] = 0
    for interval in state.intervals:
        # The look-back's start is rounded up to a multiple of its stride.
        start_index = -((interval.start_lag_steps - step) // interval.stride_steps)
        slot = interval.first_slot + start_index % interval.slot_count
        start_observed, start_expected = history.observed[slot, aperture], history.expected[slot, aperture]
        field_count = totals.field[aperture] - history.field[slot, aperture]
        for position in range(len(observed)):
            n_on, mu = observed[position] - start_observed[position], expected[position] - start_expected[position]
            if (n_on - mu) * abs(n_on - mu) > _GAUSSIAN_BOUND_MARGIN * gate_sigma**2 * mu:
                sigma = compute_li_ma_significance(n_on, field_count - n_on, mu / (field_count - mu))
                max_sigma[position] = max(max_sigma[position], sigma)
        if step % interval.stride_steps == 0:
            slot = interval.first_slot + step // interval.stride_steps % interval.slot_count
            stored_observed, stored_expected = history.observed[slot, aperture], history.expected[slot, aperture]
            for position in range(len(observed)):
                stored_observed[position], stored_expected[position] = observed[position], expected[position]
            history.field[slot, aperture] = totals.field[aperture]
