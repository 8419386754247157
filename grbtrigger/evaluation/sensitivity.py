"""Compares the threshold flux and the delay of models and baselines at the same measured false-alarm rate."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import gmean

from grbtrigger.burst_parameters import estimate_threshold_flux
from grbtrigger.evaluation.aperture_cuts import get_standard_cuts, optimize_cuts
from grbtrigger.evaluation.burst_trials import BurstGrid, TrialSetup, measure_delays
from grbtrigger.evaluation.detector_comparison import DetectorSet
from grbtrigger.evaluation.efficiency import Trials, summarize_trials
from grbtrigger.evaluation.pulses import PULSE_TYPE_COUNT, compute_fluence_s, create_pulse
from grbtrigger.evaluation.search_modes import MAX_OFFSET_DEG, MIN_OFFSET_DEG, SEARCH_MODES, SearchMode
from grbtrigger.evaluation.sensitivity_limit import compute_limit_flux
from grbtrigger.evaluation.thresholds import measure_thresholds
from grbtrigger.monte_carlo import derive_seeds
from grbtrigger.workers import ALL_CORES, Workers
from models.model import Model
from simulator.instrument import load_telescope
from simulator.spectra import PAPER_INDEX
from trigger.data.arrays import Floats
from trigger.data.ebl import MAX_REDSHIFT
from trigger.data.response import Response
from trigger.errors import InputError
from trigger.search.templates.spectra import SpectralTemplate

DEFAULT_REDSHIFTS = (0.0, 0.42, 1.1, 2.0)
"""The paper's unabsorbed spectrum, GRB 190114C, GRB 201216C, and a typical long burst."""
_DURATIONS_S = np.array([1.0, 3, 10, 30, 100, 300])
_RELATIVE_FLUXES = np.geomspace(0.5, 3.6, 9)
"""In units of `estimate_threshold_flux`. They bracket the half-detection fluxes of models and baselines."""
_RMS_OFFSET_DEG = float(np.sqrt((MIN_OFFSET_DEG**2 + MAX_OFFSET_DEG**2) / 2))
_EFFECTIVE_DURATION_FRACTION = 0.7
"""The cuts are tuned for this fraction of each duration, because a pulse's most significant interval omits its tail."""


def sensitivity(
    models: Sequence[Model],
    *,
    hours: float = 40.0,
    bursts: int = 30,
    redshifts: Sequence[float] = DEFAULT_REDSHIFTS,
    seed: int = 0,
    irf: Path | None = None,
    workers: Workers = ALL_CORES,
) -> dict[str, Any]:
    """Set thresholds on `hours` of background, then inject `bursts` bursts at each redshift, duration and flux.

    The report has the results for each redshift under ``by_redshift``, and those for the first at its top level too.
    """
    if not redshifts or not all(0 <= redshift <= MAX_REDSHIFT for redshift in redshifts):
        raise InputError(f"redshifts must be one or more values from 0 to {MAX_REDSHIFT}; got {list(redshifts)}")
    response = load_telescope(irf).response
    grids, standard_cuts = [_create_grid(response, redshift) for redshift in redshifts], get_standard_cuts(response)
    detectors = DetectorSet(models, list(dict.fromkeys([standard_cuts, *(grid.tuned_cuts for grid in grids)])))
    thresholds = measure_thresholds(detectors, hours, seed, irf, workers)
    setup = TrialSetup(detectors, thresholds, _DURATIONS_S, grids, irf)
    jobs = list(enumerate(derive_seeds(seed, "bursts", bursts)))
    delays_s = np.array(workers.map_jobs(partial(measure_delays, setup), jobs, "Bursts"))
    results = [_summarize_grid(response, setup, grid, delays_s[:, index]) for index, grid in enumerate(grids)]
    header = {"durations_s": _DURATIONS_S.tolist(), "bursts_a_point": bursts, "background_hours": hours}
    return header | results[0] | {"by_redshift": results}


def _create_grid(response: Response, redshift: float) -> BurstGrid:
    threshold_fluxes = [
        estimate_threshold_flux(response, _RMS_OFFSET_DEG, duration_s, redshift=redshift) for duration_s in _DURATIONS_S
    ]
    if not all(threshold_fluxes):
        raise InputError(f"{response.name} detects no photons from redshift {redshift:g}; give a lower --redshift")
    template = SpectralTemplate(PAPER_INDEX, redshift)
    tuned_cuts = optimize_cuts(response, template, _EFFECTIVE_DURATION_FRACTION * _DURATIONS_S, _RMS_OFFSET_DEG)
    return BurstGrid(redshift, np.outer(threshold_fluxes, _RELATIVE_FLUXES), tuned_cuts)


def _summarize_grid(response: Response, setup: TrialSetup, grid: BurstGrid, delays_s: Floats) -> dict[str, Any]:
    """`delays_s` is [burst, mode, detector, duration, flux]."""
    template = SpectralTemplate(PAPER_INDEX, grid.redshift)
    result: dict[str, Any] = {
        "redshift": grid.redshift,
        "fluxes": grid.fluxes.tolist(),
        "cuts": {"standard": get_standard_cuts(response)._asdict(), "tuned": grid.tuned_cuts._asdict()},
    }
    for mode_index, mode in enumerate(SEARCH_MODES):
        limit_fluxes = [_compute_mean_limit_flux(response, template, mode, duration_s) for duration_s in _DURATIONS_S]
        trials = Trials(setup.detectors.labels, grid.fluxes, delays_s[:, mode_index])
        result[mode.name] = {
            "far_hz": mode.far_hz,
            "false_alerts_counted": setup.thresholds[mode].false_alert_count,
            "entrants": summarize_trials(trials, np.array(limit_fluxes)),
        }
    return result


def _compute_mean_limit_flux(
    response: Response, template: SpectralTemplate, mode: SearchMode, duration_s: float
) -> float:
    """Return the ideal detector's half-detection flux over `duration_s`, as a geometric mean over the pulse types."""
    mean_fluxes = []
    for pulse_type in range(PULSE_TYPE_COUNT):
        shape = create_pulse(pulse_type, duration_s)
        peak_flux = compute_limit_flux(response, template, _RMS_OFFSET_DEG, shape, mode.far_hz, mode.blind)
        mean_fluxes.append(peak_flux * compute_fluence_s(shape) / duration_s)
    return float(gmean(mean_fluxes))
