"""Injects bursts on a grid of redshifts, durations and fluxes, and measures each detector's delay."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from math import ceil
from pathlib import Path

import numpy as np

from grbtrigger.burst_parameters import draw_position
from grbtrigger.evaluation.aperture_cuts import ApertureCuts
from grbtrigger.evaluation.baselines import BASELINE_NAMES, select_positions
from grbtrigger.evaluation.detector_comparison import DetectorComparison, DetectorSet
from grbtrigger.evaluation.pulses import compute_quantile_time_s, create_burst, create_pulse
from grbtrigger.evaluation.search_modes import MAX_OFFSET_DEG, MIN_OFFSET_DEG, SEARCH_MODES, SearchMode
from grbtrigger.evaluation.thresholds import Thresholds
from grbtrigger.monte_carlo import SimulatedStream, create_fixed_pointing_stream
from trigger.data.arrays import Floats
from trigger.data.coordinates import Position
from trigger.data.events import Batch
from trigger.search.geometry.time_intervals import STEP_S

_MATCH_RADIUS_DEG = 0.4
"""A candidate within this distance detects the burst. It is twice the standard aperture's radius."""
_PRE_BURST_S = 1280.0
"""Background before each burst: a whole number of epochs that fills the window."""
_ONSET_FRACTION, _END_FRACTION = 0.01, 0.97
"""Delays are measured from the first fraction of the fluence, and the simulation ends just after the second."""
_END_MARGIN_S = 0.5
"""Two steps, so that the step with the last photons is scored."""
_BATCHES_PER_BURST = 8
"""A detector stops after the batch in which it detects the burst, and each batch has a fixed cost."""


@dataclass(frozen=True)
class BurstGrid:
    """The bursts of one redshift."""

    redshift: float
    fluxes: Floats
    """[duration, flux]: means over the duration, before absorption."""
    tuned_cuts: ApertureCuts


@dataclass(frozen=True)
class TrialSetup:
    detectors: DetectorSet
    thresholds: dict[SearchMode, Thresholds]
    durations_s: Floats
    """[duration]"""
    grids: Sequence[BurstGrid]
    irf: Path | None


def measure_delays(setup: TrialSetup, job: tuple[int, int]) -> Floats:
    """Return [grid, mode, detector, duration, flux]: seconds from onset to detection, or infinity if there is none.

    `job` is a pulse type and a seed, which sets the position. All bursts follow the same background, with new photons.
    The detectors are those of `DetectorSet.labels`.
    """
    pulse_type, seed = job
    rng = np.random.default_rng(seed)
    position = draw_position(rng, MIN_OFFSET_DEG, MAX_OFFSET_DEG)
    background = list(SimulatedStream(create_fixed_pointing_stream(_PRE_BURST_S), seed, setup.irf).simulate_batches())
    region = position, _MATCH_RADIUS_DEG
    comparisons = {
        mode: DetectorComparison(setup.detectors, background[0], None if mode.blind else position, region)
        for mode in SEARCH_MODES
    }
    for comparison, batch in product(comparisons.values(), background):
        list(comparison.process_batch(batch))

    def run_trial(grid: BurstGrid, duration_s: float, mean_flux: float) -> Floats:
        """Return the delays [mode, detector] of one burst."""
        # The random start gives the burst a uniform phase relative to the steps.
        shape = create_pulse(pulse_type, duration_s)
        burst = create_burst(position, rng.uniform(0, 1), shape, mean_flux * duration_s, grid.redshift)
        simulated_s = ceil(burst.time_s + compute_quantile_time_s(shape, _END_FRACTION) + _END_MARGIN_S)
        stream = SimulatedStream(
            create_fixed_pointing_stream(simulated_s, bursts=[burst]),
            int(rng.integers(2**63)),
            setup.irf,
            start_s=background[-1].stop_s,
        )
        batches = list(stream.simulate_batches(ceil(simulated_s / _BATCHES_PER_BURST)))
        indices = setup.detectors.select_indices(grid.tuned_cuts)
        times_s = [
            _find_detection_times(comparison.copy_state(), batches, setup.thresholds[mode].scores, indices, position)
            for mode, comparison in comparisons.items()
        ]
        return np.array(times_s) - (stream.start_s + burst.time_s + compute_quantile_time_s(shape, _ONSET_FRACTION))

    delays_s = np.empty(
        (len(setup.grids), len(SEARCH_MODES), len(setup.detectors.labels), *setup.grids[0].fluxes.shape)
    )
    for grid_index, grid in enumerate(setup.grids):
        for (duration_index, flux_index), mean_flux in np.ndenumerate(grid.fluxes):
            duration_s = float(setup.durations_s[duration_index])
            delays_s[grid_index, ..., duration_index, flux_index] = run_trial(grid, duration_s, float(mean_flux))
    return delays_s


def _find_detection_times(
    comparison: DetectorComparison, batches: list[Batch], thresholds: Floats, indices: list[int], position: Position
) -> Floats:
    """Return [index]: the time of that detector's first candidate near `position` at its threshold, or infinity."""
    is_near = select_positions(comparison.pointing.field, position, _MATCH_RADIUS_DEG)
    times_s = np.full(len(thresholds), np.inf)
    for batch in batches:
        is_model_pending, is_baseline_pending = np.split(np.isinf(times_s[indices]), [-len(BASELINE_NAMES)])
        for index, candidates in comparison.process_batch(batch, any(is_model_pending), any(is_baseline_pending)):
            steps = candidates.step[(candidates.score >= thresholds[index]) & is_near[candidates.position_index]]
            times_s[index] = (steps * STEP_S).min(initial=times_s[index])
    return times_s[indices]
