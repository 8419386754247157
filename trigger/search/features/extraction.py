"""Computes the features of the positions that reach the gate."""

from typing import Any, NamedTuple

import numpy as np

from trigger.data.arrays import Floats, Ints
from trigger.search.background.significance import compute_weighted_significance
from trigger.search.background.tables import SYSTEMATIC_ERROR, add_band_mixture, fill_expected_weights
from trigger.search.features.candidates import STATISTICS, CandidateTable
from trigger.search.features.excess_maps import (
    ExcessMaps,
    StepSums,
    extend_excess_map,
    get_weight_sum,
    start_excess_maps,
)
from trigger.search.features.local_maxima import (
    MAX_EXTENT_STEPS,
    find_highest_neighbor,
    fit_peak,
    has_higher_neighbor,
    is_on_border,
    measure_extent,
)
from trigger.search.features.map_shape import (
    SHAPE_RADIUS,
    MapGeometry,
    measure_elongation,
    measure_ring_ratio,
    measure_wake,
)
from trigger.search.features.margins import Margins
from trigger.search.geometry.time_intervals import Records
from trigger.search.jit import ZERO, compile_kernel
from trigger.search.templates.weights import WEIGHT_LEVELS

_FIT_ERROR_COUNTS = 40.0
"""An acceptance fitted to n photons has a relative error of about √(this / n) for photons that were not in the fit.
That matters when a flash brings many more photons than the fit had."""
_BRIGHT_SIGMA = 9.0
"""Far above any threshold, so the weaker neighbors of such a position could only be merged into its burst."""
_MIN_BRIGHT_MARGIN_RATIO = 2.0
"""A floor on the margin ratio that stands for `_BRIGHT_SIGMA`, which applies when the gate is high."""
_MIN_TESTED_MARGIN_RATIO = 0.7
"""Features below this fraction of their unscaled margin are not tested against the gate. With many photons, margins are
recomputed before they are scaled below √0.5; with few, the feature with the largest ratio is always tested."""
_CONTOUR_LOG_LIKELIHOOD = 2.3
"""The 90 % contour of a position is this far below the peak of the log-likelihood: −ln 0.1."""
_MAX_SOURCE_OVERLAP = 0.8
"""Above this, separating a candidate from a known source would triple the noise."""


class StepState(NamedTuple):
    """All that feature extraction reads of one step."""

    sums: StepSums
    margins: Margins
    maps: ExcessMaps
    neighbors: Ints
    """`FieldOfView.find_neighbors`"""
    source_positions: Ints
    """`find_source_positions`"""
    listed_fraction: float
    """The listed flux of a known source over its allowance."""
    is_blind: bool
    weight_scale: Floats
    """`Weights.scale`"""
    geometry: MapGeometry


@compile_kernel()
def extract_candidates(
    step: int, first: int, stop: int, state: StepState, gate: float, table: CandidateTable, row_count: int
) -> int:
    """Append to `table` the positions `first` to `stop` that reach `gate`, and return its new number of rows.

    A `gate` of 0 selects every searched position.
    """
    sums, maps, row_stride = state.sums, state.maps, state.geometry.row_stride
    start_excess_maps(
        max(first - row_stride, 0), min(stop + row_stride, len(maps.margin_ratio)), sums, state.margins, maps
    )
    for position in range(first, stop):
        if not state.margins.is_searched[position] or (gate > 0 and maps.margin_ratio[position] < 1):
            continue
        statistics = table.statistics[row_count]
        if gate > 0 and (
            not _has_due_excess(step, position, state)
            or _is_redundant(position, state, gate)
            or not _reaches_gate(position, state, gate, statistics)
        ):
            continue
        fitted_fraction = _fit_source_level(position, state)
        for index in range(len(statistics)):
            result, allowance = statistics[index], maps.source_allowance[index, position]
            result.source_allowance, result.fitted_fraction = allowance, fitted_fraction
            sigma = _evaluate_feature(index, position, sums, maps, result)
            result.fitted_excess = result.excess + (1 - fitted_fraction) * allowance
            if sigma >= gate:
                _locate_peak(index, position, state, result)
        _measure_map_shape(position, state, statistics, table.shapes[row_count])
        table.step[row_count], table.position_index[row_count] = step, position
        row_count += 1
    return row_count


def compute_highest_significance(position_indices: Ints, state: StepState) -> Floats:
    """Return [len(position_indices)]: the significance of the feature with the largest excess / margin at each.

    The excess maps must be filled there.
    """
    sigma = np.empty(len(position_indices))
    _fill_highest_significance(position_indices, state, np.zeros(1, STATISTICS), sigma)
    return sigma


@compile_kernel()
def _fill_highest_significance(position_indices: Ints, state: StepState, work: Records, sigma: Floats) -> None:
    excess, inverse_margin = state.maps.excess, state.margins.inverse
    for i, position in enumerate(position_indices):
        best = len(excess) - 1
        for index in range(len(excess)):
            if excess[index, position] * inverse_margin[index, position] > (
                excess[best, position] * inverse_margin[best, position]
            ):
                best = index
        sigma[i] = _evaluate_feature(best, position, state.sums, state.maps, work[0])


@compile_kernel(internal=True, forceinline=True)
def _find_peak(index: int, factor: float, position: int, state: StepState) -> tuple[int, float, float]:
    """Follow the steepest ascent of excess + `factor` × allowance from `position`, and return its `fit_peak`."""
    excess, allowance, previous = state.maps.excess[index], state.maps.source_allowance[index], -1
    while position != previous:
        extend_excess_map(index, position, state.geometry.row_stride, state.sums, state.maps)
        previous, position = position, find_highest_neighbor(excess, allowance, factor, position, state.neighbors)
    return fit_peak(excess, allowance, factor, position, state.neighbors)


@compile_kernel(internal=True, inline="always")
def _locate_peak(index: int, position: int, state: StepState, result: Any) -> None:
    """Fill the peak fields of `result` (`STATISTICS`). A target's feature is zeroed if its peak is another source."""
    excess, allowance = state.maps.excess[index], state.maps.source_allowance[index]
    peak = _find_peak(index, 0.0, position, state)
    if not state.is_blind:
        if is_on_border(peak[0], state.neighbors):
            result.sigma = 0
        peak = position, 0.0, 0.0
    result.peak_index, result.peak_shift_x, result.peak_shift_y = peak
    if state.is_blind and allowance[position] > 0:
        peak = _find_peak(index, 1 - result.fitted_fraction, position, state)
        # The allowance pushes the candidate away from a known source, to where its excess is lower.
        result.fitted_excess = excess[peak[0]] + (1 - result.fitted_fraction) * allowance[peak[0]]
    result.fitted_peak_index, result.fitted_peak_shift_x, result.fitted_peak_shift_y = peak
    extend_excess_map(index, result.peak_index, MAX_EXTENT_STEPS * state.geometry.row_stride, state.sums, state.maps)
    depth = _CONTOUR_LOG_LIKELIHOOD * state.weight_scale[state.sums.features[index].weight_set]
    result.peak_extent = measure_extent(excess, result.peak_index, state.neighbors, depth)


@compile_kernel(internal=True, inline="always")
def _measure_map_shape(position: int, state: StepState, statistics: Records, shape: Any) -> None:
    """Fill `shape` (`SHAPE`) at the peak of the most significant of `statistics`, but for compactness and motion."""
    best = ZERO
    for index in range(len(statistics)):
        if statistics[index].sigma > statistics[best].sigma:
            best = index
    sums, maps, geometry, features = state.sums, state.maps, state.geometry, state.sums.features
    excess, allowance = maps.excess[best], maps.source_allowance[best]
    peak, shape.peak_shift_x, shape.peak_shift_y = _find_peak(best, 0.0, position, state)
    shape.feature, shape.peak_index, shape.peak_excess = best, peak, excess[peak] + allowance[peak]
    shape.peak_background = get_weight_sum(features[best], peak, sums) - shape.peak_excess
    shape.extension = shape.elongation = shape.wake = shape.compactness = shape.motion = 0
    if excess[peak] > 0:
        longer = min(best + 1, len(statistics) - 1)
        for index in range(best, longer + 1):
            extend_excess_map(index, peak, SHAPE_RADIUS * geometry.row_stride, sums, maps)
        point_ratio = geometry.ring_ratio[features[best].weight_set, sums.tables.offset_bin[-1, peak]]
        shape.extension = measure_ring_ratio(excess, peak, geometry) - point_ratio
        shape.elongation = measure_elongation(excess, peak, geometry)
        if features[longer].template == features[best].template:
            shape.wake = measure_wake(maps.excess[longer], peak, excess[peak], geometry)


@compile_kernel(internal=True, inline="always")
def _fit_source_level(position: int, state: StepState) -> float:
    """Return the flux of the known source nearest to a candidate, over its allowance, from the longest look-back.

    Let E be the excess over the background without sources, and o the allowance at the candidate over that at the
    source. Then E(source) = A + o B and E(candidate) = o A + B, where A is the source's weight and B the candidate's.
    If the two cannot be separated, the source is taken at its listed flux.
    """
    center, excess, allowance = state.source_positions[position], state.maps.excess[-1], state.maps.source_allowance[-1]
    if center < 0:
        return state.listed_fraction
    extend_excess_map(len(state.maps.excess) - 1, center, ZERO, state.sums, state.maps)
    if allowance[position] >= _MAX_SOURCE_OVERLAP * allowance[center]:
        return state.listed_fraction
    overlap = allowance[position] / allowance[center]
    at_source, at_candidate = excess[center] + allowance[center], excess[position] + allowance[position]
    return min(max((at_source - overlap * at_candidate) / (1 - overlap**2) / allowance[center], 0.0), 1.0)


@compile_kernel(internal=True, forceinline=True)
def _has_due_excess(step: int, position: int, state: StepState) -> bool:
    """Return whether a feature that is due at `step` reaches its margin. No other can give a detection."""
    for index in range(len(state.sums.features)):
        if _reaches_margin(index, position, state) and step % state.sums.features[index].period_steps == 0:
            return True
    return False


@compile_kernel(internal=True, forceinline=True)
def _reaches_margin(index: int, position: int, state: StepState) -> bool:
    ratio = state.maps.excess[index, position] * state.margins.inverse[index, position]
    return bool(ratio * state.margins.states[index].scale >= 1)


@compile_kernel(internal=True, inline="always")
def _is_redundant(position: int, state: StepState, gate: float) -> bool:
    """Return whether `position` is on the slope of a bright source, and no feature has a local maximum there.

    The excess grows as the significance with many counts and as its square with few, so the square is used. The second
    condition keeps a new burst that appears on the slope of an older and brighter one.
    """
    excess = state.maps.excess
    bright_ratio = max((_BRIGHT_SIGMA / gate) ** 2, _MIN_BRIGHT_MARGIN_RATIO)
    if not has_higher_neighbor(state.maps.margin_ratio, position, state.neighbors, bright_ratio):
        return False
    for index in range(len(excess)):
        reaches_margin = _reaches_margin(index, position, state)
        if reaches_margin and not has_higher_neighbor(excess[index], position, state.neighbors, 0.0):
            return False
    return True


@compile_kernel(internal=True, inline="always")
def _reaches_gate(position: int, state: StepState, gate: float, work: Records) -> bool:
    """Return whether one of the features with a large excess / margin has a significance of `gate` or more."""
    excess, inverse_margin = state.maps.excess, state.margins.inverse
    largest_ratio = 0.0
    for index in range(len(excess)):
        largest_ratio = max(largest_ratio, excess[index, position] * inverse_margin[index, position])
    for index in range(len(excess)):
        if excess[index, position] * inverse_margin[index, position] < min(_MIN_TESTED_MARGIN_RATIO, largest_ratio):
            continue
        if _evaluate_feature(index, position, state.sums, state.maps, work[index]) >= gate:
            return True
    return False


@compile_kernel(internal=True, fastmath=True)
def _evaluate_feature(index: int, position: int, sums: StepSums, maps: ExcessMaps, result: Any) -> float:
    """Fill `result` (`STATISTICS`) for feature `index` at `position`, and return its significance.

    Summed over pointings and bands, the expected weights give the background B and, through `Weights.level_counts`, its
    distribution over weight levels. The systematic variance is (`SYSTEMATIC_ERROR` B)² plus, for each pointing with
    background b, n photons in the interval and m in its acceptance fit, `_FIT_ERROR_COUNTS` / m × (b (1 − m/n)₊)².
    """
    feature, tables, normalization_state = sums.features[index], sums.tables, sums.normalization
    level_counts = maps.level_counts
    for level in range(len(WEIGHT_LEVELS)):
        level_counts[level] = 0
    photon_count = live_s = background = systematic_variance = 0.0
    for pointing in range(normalization_state.normalizations.shape[1]):
        normalization, offset_bin = (
            normalization_state.normalizations[feature.interval, pointing],
            tables.offset_bin[pointing, position],
        )
        if offset_bin < 0 or normalization.live_s + normalization.photon_count == 0:
            continue
        expected = fill_expected_weights(
            normalization, tables, pointing, feature.weight_set, position, maps.band_weights
        )
        add_band_mixture(level_counts, tables.level_counts[pointing, feature.weight_set, offset_bin], maps.band_weights)
        background += expected
        live_s += normalization.live_s
        photon_count += normalization.photon_count + normalization.live_s * tables.source_count_rate[pointing]
        fit_counts = tables.fit_counts[pointing] + 1
        unfitted_fraction = max(1 - fit_counts / (normalization.photon_count + 1), 0.0)
        systematic_variance += _FIT_ERROR_COUNTS / fit_counts * (unfitted_fraction * expected) ** 2
    systematic_variance += (SYSTEMATIC_ERROR * background) ** 2
    variance = 0.0
    for level in range(len(WEIGHT_LEVELS)):
        variance += level_counts[level] * WEIGHT_LEVELS[level] ** 2
    weight_sum = np.float64(get_weight_sum(feature, position, sums))
    result.sigma = compute_weighted_significance(weight_sum, level_counts, max(photon_count, 1.0), systematic_variance)
    result.excess, result.background, result.background_variance = weight_sum - background, background, variance
    result.live_s, result.age_s = live_s, normalization_state.intervals[feature.interval].age_s
    return result.sigma
