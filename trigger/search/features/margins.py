"""The excess that a feature needs at each position to reach the gate.

The *gate* is the significance below which no model score can reach the alert threshold. A feature's *margin* at a
position is a lower bound on the excess that reaches the gate. At first a position has only the lowest margin of its
offset bin. Its own, higher margin is computed when an excess comes near, which few positions ever need.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from trigger.data.arrays import Bools, Floats
from trigger.search.background.tables import NORMALIZATION, SYSTEMATIC_ERROR, BackgroundTables
from trigger.search.binning.changed_blocks import BLOCK_LENGTH, count_blocks
from trigger.search.binning.vector import add_row
from trigger.search.geometry.time_intervals import Records
from trigger.search.jit import compile_kernel
from trigger.search.templates.energy_bands import BAND_COUNT
from trigger.search.templates.weights import POSITION_OFFSET_BINS, TILTS

_TILTS, _INVERSE_TILTS = TILTS.astype(np.float32), (1 / TILTS).astype(np.float32)
_TILT_COUNT = len(TILTS)
_GATE_FACTOR, _GATE_OFFSET_SIGMA = 0.97, 0.3
"""Margins are computed for factor × gate − offset. That allows for the coarse grid of tilts, and for the bound being
that of a Poisson sum while the significance is conditional on the field's counts."""
_MIN_VARIANCE_RATIO, _MAX_VARIANCE_RATIO = 0.5, 1.5
"""Margins are recomputed when the background's variance leaves this range, relative to their last computation."""
_MIN_RECOMPUTE_PHOTONS = 100
"""With fewer photons in an interval the variance fluctuates at every step, and rescaling the margins is cheaper."""

MARGIN_STATE = np.dtype(
    [
        ("variance", np.float64),  # Of the weight sum when the margins were computed; 0 if they have to be
        ("photon_count", np.float64),  # At the same time
        ("exponent", np.float64),  # z²/2, for the significance z at which they were computed
        ("scale", np.float64),  # The factor on the inverse margins at the current step; 0 without photons
    ]
)


class Margins(NamedTuple):
    is_searched: Bools
    """`FieldOfView.is_searched`. The other positions have an infinite margin."""
    states: Records
    """[feature] of `MARGIN_STATE`."""
    normalizations: Records
    """[feature, pointing] of `NORMALIZATION`: the background for which the margins hold."""
    inverse: Floats
    """[feature, position]: 1 / margin."""
    is_refined: Bools
    """[feature, block]: whether its positions have their own margins."""
    mean: Floats
    cumulant: Floats
    """Work arrays: [`BLOCK_LENGTH`] and [`BLOCK_LENGTH`, tilt]. They also hold the `POSITION_OFFSET_BINS`."""


def create_margins(feature_count: int, pointing_count: int, is_searched: Bools) -> Margins:
    return Margins(
        is_searched,
        np.zeros(feature_count, MARGIN_STATE),
        np.zeros((feature_count, pointing_count), NORMALIZATION),
        np.zeros((feature_count, len(is_searched)), np.float32),
        np.zeros((feature_count, count_blocks(len(is_searched))), bool),
        np.zeros(BLOCK_LENGTH, np.float32),
        np.zeros((BLOCK_LENGTH, _TILT_COUNT), np.float32),
    )


@compile_kernel(internal=True, forceinline=True)
def update_margins(
    index: int, weight_set: int, normalizations: Records, gate: float, tables: BackgroundTables, margins: Margins
) -> bool:
    """Adapt the margins of feature `index` to `normalizations` [pointing]. Return whether they were recomputed."""
    state = margins.states[index]
    variance, photon_count = _estimate_variance(normalizations, tables, weight_set)
    if photon_count == 0:
        state.scale = 0
        return False
    is_similar = _MIN_VARIANCE_RATIO * state.variance < variance < _MAX_VARIANCE_RATIO * state.variance
    is_stale = state.variance == 0 or (
        not is_similar and max(photon_count, state.photon_count) > _MIN_RECOMPUTE_PHOTONS
    )
    if is_stale:
        state.variance, state.photon_count = variance, photon_count
        state.exponent = max(_GATE_FACTOR * gate - _GATE_OFFSET_SIGMA, 1.0) ** 2 / 2
        for pointing in range(len(normalizations)):
            margins.normalizations[index, pointing] = normalizations[pointing]
        _assign_bin_margins(index, weight_set, tables, margins)
    # For a background scaled by a < 1, margin(a) ≥ √a margin(1), with equality in the Gaussian limit.
    state.scale = math.sqrt(max(state.variance / variance, 1.0))
    return is_stale


@compile_kernel(internal=True, fastmath=True)
def refine_margins(
    index: int, weight_set: int, first: int, stop: int, tables: BackgroundTables, margins: Margins
) -> None:
    """Give feature `index` each position's own margin, in the blocks that contain the positions `first` to `stop`."""
    cumulant, mean, position_count = margins.cumulant, margins.mean, len(margins.is_searched)
    for block in range(first // BLOCK_LENGTH, (stop + BLOCK_LENGTH - 1) // BLOCK_LENGTH):
        if margins.is_refined[index, block]:
            continue
        margins.is_refined[index, block] = True
        start = block * BLOCK_LENGTH
        length = min(BLOCK_LENGTH, position_count - start)
        _clear_background(margins.states[index], mean, cumulant)
        for pointing in range(margins.normalizations.shape[1]):
            normalization, offset_bins = margins.normalizations[index, pointing], tables.offset_bin[pointing, start:]
            cumulants, live_s = tables.cumulants[pointing, weight_set], np.float32(normalization.live_s)
            for band in range(BAND_COUNT):
                count = np.float32(normalization.background_counts[band])
                mean_weight = tables.mean_weight[pointing, weight_set, band, start:]
                source_weight_rate = tables.source_weight_rate[pointing, weight_set, band, start:]
                for i in range(length):
                    # Outside the pointing's field this is 0.
                    expected = count * mean_weight[i] + live_s * source_weight_rate[i]
                    _add_background(i, expected, cumulants, max(offset_bins[i], 0), band, mean, cumulant)
        for i in range(length):
            margins.inverse[index, start + i] = margins.is_searched[start + i] / _compute_margin(mean[i], cumulant[i])


@compile_kernel(internal=True, fastmath=True)
def _assign_bin_margins(index: int, weight_set: int, tables: BackgroundTables, margins: Margins) -> None:
    """Give each position the margin for the lowest background in its offset bin, of the pointing where that is highest.

    A margin rises with the background, so the position's own margin is no lower.
    """
    cumulant, mean, inverse = margins.cumulant, margins.mean, margins.inverse[index]
    state, is_searched = margins.states[index], margins.is_searched
    for block in range(margins.is_refined.shape[1]):
        margins.is_refined[index, block] = False
    inverse_without_background = np.float32(_TILTS[-1] / state.exponent)
    for position in range(len(inverse)):
        inverse[position] = is_searched[position] * inverse_without_background
    for pointing in range(margins.normalizations.shape[1]):
        normalization, offset_bins = margins.normalizations[index, pointing], tables.offset_bin[pointing]
        if normalization.photon_count == 0:
            continue
        cumulants, lowest_weight = tables.cumulants[pointing, weight_set], tables.lowest_weight[pointing, weight_set]
        _clear_background(state, mean, cumulant)
        for offset_bin in range(POSITION_OFFSET_BINS):
            for band in range(BAND_COUNT):
                expected = np.float32(normalization.background_counts[band]) * lowest_weight[band, offset_bin]
                _add_background(offset_bin, expected, cumulants, offset_bin, band, mean, cumulant)
            mean[offset_bin] = 1 / _compute_margin(mean[offset_bin], cumulant[offset_bin])
        inverse_by_bin = mean
        for position in range(len(inverse)):
            if offset_bins[position] >= 0:
                inverse[position] = min(inverse[position], inverse_by_bin[offset_bins[position]])


@compile_kernel(internal=True, forceinline=True)
def _estimate_variance(normalizations: Records, tables: BackgroundTables, weight_set: int) -> tuple[float, float]:
    """Return Σ background_counts × central_variance, kept above zero, and the interval's photon count."""
    variance, photon_count = 1e-9, 0.0
    for pointing in range(len(normalizations)):
        normalization = normalizations[pointing]
        photon_count += normalization.photon_count
        for band in range(BAND_COUNT):
            variance += normalization.background_counts[band] * tables.central_variance[pointing, weight_set, band]
    return variance, photon_count


@compile_kernel(internal=True)
def _clear_background(state: Any, mean: Floats, cumulant: Floats) -> None:
    """Set `mean` [row] to 0, and `cumulant` [row, tilt] to the exponent of `state` (`MARGIN_STATE`)."""
    for row in range(len(mean)):
        mean[row] = 0
    exponent = np.float32(state.exponent)
    for i in range(cumulant.size):
        cumulant.flat[i] = exponent


@compile_kernel(internal=True, fastmath=True, forceinline=True)
def _add_background(
    row: int, expected: float, cumulants: Floats, offset_bin: int, band: int, mean: Floats, cumulant: Floats
) -> None:
    """Add one band's `expected` weight sum to `row` of `mean` and of `cumulant`. `cumulants` is [bin, band, tilt]."""
    mean[row] += expected
    add_row(cumulant, row * _TILT_COUNT, cumulants, (offset_bin * BAND_COUNT + band) * _TILT_COUNT, expected)


@compile_kernel(internal=True, fastmath=True, forceinline=True)
def _compute_margin(mean: float, cumulant: Floats) -> float:
    """Invert Chernoff's bound at the significance z: margin = min over t of (z²/2 + C(t) + v t²/2) / t.

    `cumulant` [tilt] is z²/2 + C, where C is the cumulant generating function of the background's weight sum less its
    `mean`, and v = (`SYSTEMATIC_ERROR` × mean)².
    """
    half_variance, margin = np.float32((SYSTEMATIC_ERROR * mean) ** 2 / 2), np.float32(1e30)
    for tilt in range(_TILT_COUNT):
        margin = min(margin, cumulant[tilt] * _INVERSE_TILTS[tilt] + half_variance * _TILTS[tilt])
    return float(margin)
