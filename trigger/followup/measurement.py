"""Measures all that a report states, from the runs so far."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from trigger.data.arrays import Bools, Floats
from trigger.data.catalog import KnownSource
from trigger.data.coordinates import R90_PER_SIGMA, Position, compute_separation_deg
from trigger.followup.detection import Candidate, Trials, compute_log_p_value, find_best_candidate, weigh_trials
from trigger.followup.exposure import OUTSIDE_REASON
from trigger.followup.extension import EXTENDED_WARNING, is_extended
from trigger.followup.photometry import LIMIT_SIGMA, Amplitude, Photometry, measure_photometry
from trigger.followup.projection import project_to_plane, project_to_sky
from trigger.followup.quality import MISFIT_WARNING, TRUNCATION_WARNING, UsableRun, check_run
from trigger.followup.region import MIN_PROBABILITY
from trigger.followup.runs import Run
from trigger.followup.significance_maps import SignificanceMaps, compute_significance_maps, find_maximum
from trigger.followup.sky_maps import Localization
from trigger.followup.trials import convert_to_sigma
from trigger.search.geometry.grid import Grid
from trigger.search.templates.spectra import SpectralTemplate

_POSITION_FLOOR_PIXELS = 0.07
"""The 1σ error that binning and interpolation cause however bright the source is."""
_LIMIT_PROBABILITY = 0.99
"""The limit holds at all of the most probable positions that make up this fraction of the observed probability."""


class Hypothesis(NamedTuple):
    """All that the measurement assumes, apart from the data."""

    localization: Localization
    trigger_s: float
    known_sources: Sequence[KnownSource]
    search_spectra: Sequence[SpectralTemplate]
    flux_spectrum: SpectralTemplate
    threshold_sigma: float


class GridSigma(NamedTuple):
    """A map [y, x] of significances before trials, which are NaN where nothing was tested."""

    grid: Grid
    x: Floats
    y: Floats
    sigma: Floats


class Significance(NamedTuple):
    log_p_value: float
    sigma: float
    """After all trials."""
    local_sigma: float
    coverage: float


@dataclass(frozen=True, eq=False)
class Measurement:
    significance: Significance
    is_detected: bool
    position: Position
    error_radius_deg: float | None
    """For a detection."""
    photometry: Photometry
    amplitude: Amplitude
    """At `position`."""
    limit: float | None
    """The limit on the amplitude anywhere in the observed region, if there is no detection."""
    sigma_map: GridSigma
    """Of the best test."""
    runs: list[UsableRun]


class Outcome(NamedTuple):
    measurement: Measurement | None
    """None if nothing was observed."""
    rejection_reasons: list[str]
    """Why runs, or parts of the region, were left out."""
    warnings: list[str]


class GridSearch(NamedTuple):
    maps: SignificanceMaps
    trials: Trials
    candidate: Candidate


def measure_runs(runs: Sequence[Run], hypothesis: Hypothesis) -> Outcome:
    checked = [check_run(run) for run in runs]
    reasons = [result for result in checked if isinstance(result, str)]
    usable_runs = [result for result in checked if isinstance(result, UsableRun)]
    runs_by_grid = defaultdict(list)
    for run in usable_runs:
        runs_by_grid[run.field.grid].append(run)

    searches, warnings = [], [TRUNCATION_WARNING for run in usable_runs if run.is_truncated]
    for grid_runs in runs_by_grid.values():
        maps = compute_significance_maps(
            grid_runs,
            hypothesis.localization,
            hypothesis.known_sources,
            hypothesis.search_spectra,
            hypothesis.trigger_s,
        )
        reasons += _describe_masked_sources(maps)
        warnings += _describe_background(maps)
        if search := search_grid(maps):
            searches.append(search)
    if not searches:
        return Outcome(None, reasons or [OUTSIDE_REASON] * bool(runs), warnings)
    measurement = _measure_source(searches, usable_runs, hypothesis)
    if measurement.significance.sigma >= hypothesis.threshold_sigma and not measurement.is_detected:
        warnings.append(EXTENDED_WARNING)
    return Outcome(measurement, reasons, warnings)


def search_grid(maps: SignificanceMaps) -> GridSearch | None:
    """Return None if next to none of the notice's probability was tested."""
    if maps.observed_probabilities.sum() < MIN_PROBABILITY:
        return None
    trials = weigh_trials(maps)
    return GridSearch(maps, trials, find_best_candidate(maps, trials))


def compute_significance(searches: Sequence[GridSearch]) -> Significance:
    best = _select_best_search(searches).candidate
    log_p_value = compute_log_p_value(best.log_q, [search.trials for search in searches])
    coverage = _compute_coverage([search.maps for search in searches])
    return Significance(log_p_value, float(convert_to_sigma(log_p_value)), best.local_sigma, coverage)


def _select_best_search(searches: Sequence[GridSearch]) -> GridSearch:
    return min(searches, key=lambda search: search.candidate.log_q)


def _measure_source(searches: Sequence[GridSearch], runs: list[UsableRun], hypothesis: Hypothesis) -> Measurement:
    significance, (maps, _, candidate) = compute_significance(searches), _select_best_search(searches)
    stack, is_detected = maps.stack, significance.sigma >= hypothesis.threshold_sigma
    grid_position = _get_sky_position(maps, candidate.map_index[2:])
    position, radius_deg = (
        _localize_source(maps, candidate, hypothesis.localization) if is_detected else (grid_position, None)
    )
    photometry = _measure_position(maps, position, grid_position, hypothesis)
    if is_detected and is_extended(photometry, max(run.field.psf68_deg for run in runs)):
        is_detected, radius_deg = False, None
    amplitude, limit = photometry.fit_amplitude(), None
    if not is_detected:
        limit = amplitude.limit
        for search in searches:
            weakest = _get_sky_position(search.maps, _find_weakest_position(search.maps))
            if weakest != position or search.maps is not maps:
                limit = max(limit, _measure_position(search.maps, weakest, weakest, hypothesis).fit_amplitude().limit)
        if hypothesis.localization.radius_deg > 0:
            # A source lies between the tested positions, at a mean squared distance of 1/6 pixel² from the nearest.
            limit *= math.exp(stack.curvature.item(-1, 0) / 12)
    sigma_map = GridSigma(stack.grid, stack.x.astype(float), stack.y.astype(float), maps.sigma[candidate.map_index[:2]])
    return Measurement(significance, is_detected, position, radius_deg, photometry, amplitude, limit, sigma_map, runs)


def _measure_position(
    maps: SignificanceMaps, position: Position, grid_position: Position, hypothesis: Hypothesis
) -> Photometry:
    """Measure `position` in the runs that tested `grid_position`, which is next to it."""
    runs = [fit.run for fit in maps.stack.fits]
    runs = [run for run in runs if run.field.is_tested[run.field.find_position(grid_position)]]
    return measure_photometry(runs, position, maps.sources, hypothesis.flux_spectrum, float(maps.scatter[-1, 0]))


def _get_sky_position(maps: SignificanceMaps, index: tuple[int, ...]) -> Position:
    x, y = maps.stack.x.item(index[1]), maps.stack.y.item(index[0])
    return maps.stack.grid.project_to_sky(x, y) if x or y else maps.stack.grid.origin


def _localize_source(
    maps: SignificanceMaps, candidate: Candidate, localization: Localization
) -> tuple[Position, float]:
    """Return the position and its 90 % radius: the peak's, combined with the notice's if that is a narrow one."""
    if localization.radius_deg == 0:
        return localization.best_position, 0.0
    grid, peak = maps.stack.grid, maps.locate_peak(candidate.map_index)
    variance = peak.sigma**2 + _POSITION_FLOOR_PIXELS**2
    prior_variance = (localization.radius_deg / R90_PER_SIGMA / grid.pixel_size_deg) ** 2
    # The notice counts as a Gaussian around the grid's origin. If its region is wide, the peak has all the weight.
    weight = prior_variance / (prior_variance + variance) if grid.origin == localization.best_position else 1.0
    radius_deg = R90_PER_SIGMA * math.sqrt(weight * variance) * grid.pixel_size_deg
    return grid.project_to_sky(weight * peak.x, weight * peak.y), radius_deg


def _find_weakest_position(maps: SignificanceMaps) -> tuple[int, ...]:
    """Return the index [y, x] with the highest approximate limit, among the credible positions."""
    stack, probabilities = maps.stack, maps.observed_probabilities
    ascending = np.sort(probabilities[probabilities > 0])
    lowest = ascending[np.searchsorted(ascending.cumsum(), (1 - _LIMIT_PROBABILITY) * ascending.sum())]
    # The first template is a constant source, and its last test uses all data.
    upper_excess = stack.excess[-1, 0].clip(0) + LIMIT_SIGMA * np.sqrt(maps.variance[-1, 0])
    limits = upper_excess / (stack.signal[-1, 0] + 1e-30) * stack.threshold_amplitudes[0, 0]
    return find_maximum(np.where(probabilities >= lowest, limits, -1))


def _compute_coverage(maps_by_grid: Sequence[SignificanceMaps]) -> float:
    """Return the probability of the tested positions. Where grids overlap, it is counted on the first."""
    coverage = 0.0
    for index, maps in enumerate(maps_by_grid):
        rows, columns = np.nonzero(maps.observed_probabilities)
        is_new = np.ones(len(rows), bool)
        for earlier in maps_by_grid[:index]:
            sky = project_to_sky(maps.stack.grid, maps.stack.x[columns] * 1.0, maps.stack.y[rows] * 1.0)
            is_new &= ~_is_observed(earlier, *sky)
        coverage += float(maps.probabilities[rows, columns] @ is_new)
    return min(coverage, 1.0)


def _is_observed(maps: SignificanceMaps, ra_deg: Floats, dec_deg: Floats) -> Bools:
    is_observed = np.pad(maps.observed_probabilities > 0, 1)
    x, y = np.round(project_to_plane(maps.stack.grid, ra_deg, dec_deg))
    row = (y - maps.stack.y[0] + 1).clip(0, is_observed.shape[0] - 1)
    column = (x - maps.stack.x[0] + 1).clip(0, is_observed.shape[1] - 1)
    return is_observed[row.astype(int), column.astype(int)]


def _describe_masked_sources(maps: SignificanceMaps) -> list[str]:
    """Name the source that is nearest to the most probable of the positions that sources hide."""
    hidden = maps.probabilities * maps.stack.is_in_field * maps.stack.is_near_source
    if hidden.sum() < MIN_PROBABILITY:
        return []
    position = _get_sky_position(maps, find_maximum(hidden))
    sources = [source for fit in maps.stack.fits for source in fit.sources]
    source = min(sources, key=lambda source: float(compute_separation_deg(source.ra_deg, source.dec_deg, position)))
    name = source.name if source in maps.unlisted_sources else f"the known source {source.name}"
    return [f"positions near {name} cannot be tested"]


def _describe_background(maps: SignificanceMaps) -> list[str]:
    warnings = [f"{source.name} was treated as background" for source in maps.unlisted_sources]
    has_misfit = any(error is not None for fit in maps.stack.fits for error in fit.relative_errors)
    return warnings + [MISFIT_WARNING] * has_misfit
