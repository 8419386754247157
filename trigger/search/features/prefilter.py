"""Rules out positions whose significance cannot reach the gate, without computing it.

Most steps have no excess above its margin. To show that, it is enough to subtract too little background: a cached map,
scaled by the band that has grown least since. Each feature has one *suspect range* of consecutive positions, which is
usually empty, and outside of which that test holds.

A look-back's weight sum rises only where photons arrive. While the background and the margins are no lower than when
the other positions were tested, those need no new test.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from trigger.data.arrays import Bools, Floats, Ints
from trigger.search.background.tables import NORMALIZATION, subtract_background
from trigger.search.binning.changed_blocks import BLOCK_LENGTH
from trigger.search.features.excess_maps import StepSums, get_weight_sums
from trigger.search.features.margins import Margins, refine_margins, update_margins
from trigger.search.geometry.time_intervals import Records
from trigger.search.jit import ZERO, compile_kernel
from trigger.search.templates.energy_bands import BAND_COUNT

_ROUNDING_ALLOWANCE = 0.99
"""Covers the difference in float32 rounding between this test and the excess maps."""
_MAX_CACHE_SCALE = 2.0
"""Any finite limit keeps the bound valid. It is needed while the cached counts are all zero."""

TEST_STATE = np.dtype(
    [
        ("suspect_first", np.int64),  # The suspect range; both are 0 if it is empty
        ("suspect_stop", np.int64),
        ("cache_scale", np.float64),  # The parameters of `Prefilter.thresholds`
        ("limit", np.float64),  # Infinite if the thresholds have to be recomputed
        ("is_tested", np.bool_),  # Whether all other positions were below their thresholds at the previous step
    ],
    align=True,
)


class Prefilter(NamedTuple):
    states: Records
    """[feature] of `TEST_STATE`."""
    negated_background: Floats
    """[feature, position]: the cache. Minus the expected weight sum for `cached_normalizations`."""
    cached_normalizations: Records
    """[feature, pointing] of `NORMALIZATION`."""
    thresholds: Floats
    """[feature, position]: limit × margin − cache_scale × cache. No lower weight sum reaches the gate."""
    searched_range: Ints
    """[1, 2]: the range that contains the searched positions."""


class _Test(NamedTuple):
    """One feature's running sums and thresholds [position], and its `TEST_STATE`."""

    end: Ints
    start: Ints
    thresholds: Floats
    state: Any


def create_prefilter(feature_count: int, pointing_count: int, is_searched: Bools) -> Prefilter:
    searched = np.flatnonzero(is_searched)
    return Prefilter(
        np.zeros(feature_count, TEST_STATE),
        np.zeros((feature_count, len(is_searched)), np.float32),
        np.zeros((feature_count, pointing_count), NORMALIZATION),
        np.zeros((feature_count, len(is_searched)), np.float32),
        np.array([[searched[0], searched[-1] + 1]]),
    )


def invalidate_prefilter(prefilter: Prefilter, margins: Margins) -> None:
    """Discard the margins and the cached background, which depend on the acceptance."""
    margins.states["variance"] = 0
    prefilter.negated_background.fill(0)


@compile_kernel(internal=True, inline="always")
def find_suspect_range(
    step: int, changed_ranges: Ints, gate: float, sums: StepSums, margins: Margins, prefilter: Prefilter
) -> tuple[int, int]:
    """Update the margins, and return a range outside of which no feature that is due at `step` reaches its margin.

    `changed_ranges` [range, 2] contain the positions that have received weight since the last call. A `gate` of 0
    gives all searched positions.
    """
    searched_first, searched_stop = prefilter.searched_range[0, 0], prefilter.searched_range[0, 1]
    first, stop = searched_stop, searched_first
    for index in range(len(sums.features)):
        feature, state = sums.features[index], prefilter.states[index]
        normalizations = sums.normalization.normalizations[feature.interval]
        if update_margins(index, feature.weight_set, normalizations, gate, sums.tables, margins):
            state.limit = math.inf
        if gate == 0 or step % feature.period_steps:
            state.is_tested = False
        elif margins.states[index].scale > 0:
            _test_feature(index, changed_ranges, sums, margins, prefilter)
            if state.suspect_stop:
                first, stop = min(first, state.suspect_first), max(stop, state.suspect_stop)
    return (first, stop) if gate > 0 else (searched_first, searched_stop)


@compile_kernel(internal=True, inline="always")
def _test_feature(index: int, changed_ranges: Ints, sums: StepSums, margins: Margins, prefilter: Prefilter) -> None:
    """Update the suspect range of feature `index`.

    There are three tests, each of which is tighter than the one before and stays valid for fewer steps.
    """
    feature, state, searched_range = sums.features[index], prefilter.states[index], prefilter.searched_range
    searched_first, searched_stop = searched_range[0, 0], searched_range[0, 1]
    normalizations = sums.normalization.normalizations[feature.interval]
    end, start = get_weight_sums(feature, sums)
    test = _Test(end, start, prefilter.thresholds[index], state)
    cache, inverse_margin = prefilter.negated_background[index], margins.inverse[index]
    cache_scale = _find_lowest_ratio(normalizations, prefilter.cached_normalizations[index])
    limit = _ROUNDING_ALLOWANCE / margins.states[index].scale
    ranges = changed_ranges if state.is_tested else searched_range
    state.is_tested = sums.normalization.intervals[feature.interval].end_slot < 0

    if cache_scale < state.cache_scale or limit < state.limit:
        state.cache_scale = min(state.cache_scale, cache_scale)
        state.limit, ranges = min(state.limit, limit), searched_range
        _fill_thresholds(cache, inverse_margin, searched_first, searched_stop, test)
    if _holds_outside_suspect_range(test, ranges, searched_range):
        return
    state.cache_scale, state.limit = cache_scale, limit
    _fill_thresholds(cache, inverse_margin, searched_first, searched_stop, test)
    if _holds_outside_suspect_range(test, ranges, searched_range):
        return
    for position in range(len(cache)):
        cache[position] = 0
    subtract_background(cache, ZERO, normalizations, feature.weight_set, sums.tables)
    for pointing in range(len(normalizations)):
        prefilter.cached_normalizations[index, pointing] = normalizations[pointing]
    state.cache_scale, state.suspect_first, state.suspect_stop = 1, 0, 0
    _fill_thresholds(cache, inverse_margin, searched_first, searched_stop, test)
    if not _has_excess(test, searched_first, searched_stop):
        return
    for first in range(searched_first, searched_stop, BLOCK_LENGTH):
        stop = min(first + BLOCK_LENGTH, searched_stop)
        if _has_excess(test, first, stop):
            refine_margins(index, feature.weight_set, first, stop, sums.tables, margins)
            _fill_thresholds(cache, inverse_margin, first, stop, test)
            if _has_excess(test, first, stop):
                state.suspect_first, state.suspect_stop = state.suspect_first if state.suspect_stop else first, stop


@compile_kernel(internal=True, forceinline=True)
def _find_lowest_ratio(current: Records, cached: Records) -> float:
    """Return the lowest current / cached over all pointings, bands and live times, at most `_MAX_CACHE_SCALE`."""
    # The ratio is kept as a quotient, which avoids divisions and ignores cached values of zero.
    numerator, denominator = _MAX_CACHE_SCALE, 1.0
    for pointing in range(len(current)):
        new, old = current[pointing], cached[pointing]
        for band in range(BAND_COUNT):
            if new.background_counts[band] * denominator < numerator * old.background_counts[band]:
                numerator, denominator = new.background_counts[band], old.background_counts[band]
        if new.live_s * denominator < numerator * old.live_s:
            numerator, denominator = new.live_s, old.live_s
    return numerator / denominator


@compile_kernel(internal=True, forceinline=True)
def _holds_outside_suspect_range(test: _Test, ranges: Ints, searched_range: Ints) -> bool:
    """Return whether no other searched position in `ranges` [range, 2] has an excess.

    The suspect range is emptied if it has none either.
    """
    state = test.state
    for index in range(len(ranges)):
        first, stop = max(ranges[index, 0], searched_range[0, 0]), min(ranges[index, 1], searched_range[0, 1])
        if state.suspect_stop and _has_excess(test, first, min(stop, state.suspect_first)):
            return False
        if _has_excess(test, max(first, state.suspect_stop), stop):
            return False
    if state.suspect_stop and not _has_excess(test, state.suspect_first, state.suspect_stop):
        state.suspect_first = state.suspect_stop = 0
    return True


@compile_kernel(internal=True)
def _fill_thresholds(cache: Floats, inverse_margin: Floats, first: int, stop: int, test: _Test) -> None:
    """Set `test.thresholds` = limit / inverse_margin − cache_scale × cache, at the positions `first` to `stop`."""
    scale, limit = np.float32(test.state.cache_scale), np.float32(test.state.limit)
    for position in range(np.uint64(first), np.uint64(stop)):
        test.thresholds[position] = limit / inverse_margin[position] - scale * cache[position]


@compile_kernel(internal=True)
def _has_excess(test: _Test, first: int, stop: int) -> bool:
    """Return whether the weight sum reaches its threshold at one of the positions `first` to `stop`."""
    end, start, thresholds, _ = test
    has_excess = False
    # Unsigned indices need no check for negative values, so the loop can be vectorized.
    for position in range(np.uint64(first), np.uint64(max(first, stop))):
        has_excess |= np.float32(np.int32(end[position] - start[position])) >= thresholds[position]
    return has_excess
