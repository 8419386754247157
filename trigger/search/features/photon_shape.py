"""The shape features that are measured on single photons: compactness and motion. Lengths are in pixels.

Both compare the excess under the core kernel of `PointSourceTables` with the excess of the weight sum. For a point
source of any spectrum the two are equal. Noisy pixels are narrower than the PSF of their energies, and give a higher
ratio. So does a satellite, if the kernel moves with it.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from trigger.data.arrays import Floats, Ints
from trigger.search.background.pointing import Pointing
from trigger.search.binning.photons import Photons
from trigger.search.features.candidates import CandidateTable
from trigger.search.features.photon_history import MAX_PHOTON_COUNT
from trigger.search.geometry.grid import SUBPIXELS
from trigger.search.geometry.time_intervals import STEP_S, Records
from trigger.search.jit import compile_kernel
from trigger.search.templates.energy_bands import BAND_COUNT
from trigger.search.templates.point_source import PointSourceTables

_CENTER_SPACING = 0.7
"""The kernel is tried on 3 × 3 centers this far apart, which covers the position error of a faint peak."""
_TRACK_LENGTHS, _TRACK_DIRECTION_COUNT = (3.5, 7.0), 10
"""The most significant look-back of a moving source is about the time in which it crosses the PSF."""
_MAX_MOTION_AGE_S = 30.0
"""In a longer look-back, motion equals compactness, because the cost of the tracks grows with the photon count."""
_RELATIVE_TOLERANCE = 0.1
"""A real PSF differs from the response's. With this floor on the error, a bright source is judged by the size of its
departure from the response, however significant that is."""
_THINNING_SIGMA = 80.0
"""A brighter peak is measured on every n-th photon, with n such that about this significance remains."""
_MEMO_LENGTH = 64
"""Enough for several sources at once, each with a few look-backs and centers."""

_CENTERS = _CENTER_SPACING * (np.indices((3, 3)).reshape(2, -1) - 1.0)
"""[2, center]"""
_ANGLES = 2 * np.pi * np.arange(_TRACK_DIRECTION_COUNT) / _TRACK_DIRECTION_COUNT
_TRACKS = np.hstack(
    [np.zeros((2, 1)), *(length * np.array([np.cos(_ANGLES), np.sin(_ANGLES)]) for length in _TRACK_LENGTHS)]
)
"""[2, track]: the displacement during the look-back. The first track is static."""
_CENTER_COUNT = _CENTERS.shape[1]
_HYPOTHESES = np.vstack([np.tile(_CENTERS, _TRACKS.shape[1]), _TRACKS.repeat(_CENTER_COUNT, axis=1)]).astype(np.float32)
"""[4, track × center]: x and y at the middle of the look-back, and their displacements."""
_CENTER_REACH = 1.001 * _CENTER_SPACING * math.sqrt(2)
"""No center is further than this from the peak, with an allowance for rounding."""
_MAX_TRACK_LENGTH = max(_TRACK_LENGTHS)


class _Field(NamedTuple):
    """What the kernels read of a `Pointing`."""

    energy_edges_tev: Floats
    point_source: PointSourceTables


_REGION = np.dtype(
    [
        ("x", np.float64),  # The peak on the grid, rounded to a subpixel
        ("y", np.float64),
        ("offset_bin", np.int64),
        ("weight_set", np.int64),
        ("start_s", np.float64),  # The look-back
        ("stop_s", np.float64),
        ("first_photon", np.int64),  # The range of its photons that is summed
        ("stop_photon", np.int64),
        ("photon_stride", np.int64),
    ]
)
"""Where and when one peak's photons are."""


class SumMemo(NamedTuple):
    """The static sums of the recent regions of one pointing.

    The start of a long look-back moves only now and then. In between, its sums are continued with the new photons,
    which gives the same bits as summing all of them again.
    """

    regions: Records
    """[entry] of `_REGION`."""
    sums: Floats
    """[entry, center]"""


def create_sum_memo() -> SumMemo:
    return SumMemo(np.zeros(_MEMO_LENGTH, _REGION), np.zeros((_MEMO_LENGTH, _CENTER_COUNT), np.float32))


def measure_photon_shapes(
    table: CandidateTable, features: Records, pointing: Pointing, photons: Photons, data_start_s: float, memo: SumMemo
) -> None:
    """Fill compactness and motion in `table.shapes`. `photons` must cover the look-backs from `data_start_s` on.

    Each is (C − S) / √(V + (`_RELATIVE_TOLERANCE` S)²), for the excess S of the weight sum, the highest excess C of
    the static or of the moving kernels, and the variance V of C − S for a point source. Both are 0 if the look-back
    has more than `MAX_PHOTON_COUNT` photons.
    """
    shapes, weights = table.shapes, pointing.weights
    # All candidates of one step that lead to the same peak of the same feature have the same shape.
    keys = (table.step * len(features) + shapes["feature"]) * len(pointing.field.x) + shapes["peak_index"]
    _, rows, peak_by_row = np.unique(keys, return_index=True, return_inverse=True)
    regions = _build_regions(table, rows, features, pointing, photons.time_s, data_start_s)
    field = _Field(weights.bands.edges_tev, weights.point_source)
    is_complete = regions["stop_photon"] - regions["first_photon"] <= MAX_PHOTON_COUNT
    core_sums = np.zeros((2, len(rows)))
    _fill_core_sums(regions, photons, field, memo, np.empty(_HYPOTHESES.shape[1], np.float32), core_sums)

    tables, key = weights.point_source, (regions["weight_set"], regions["offset_bin"])
    excess, background = shapes["peak_excess"][rows].clip(0), shapes["peak_background"][rows].clip(0)
    variance = tables.core_source_variance[key] * excess + tables.core_background_variance[key] * background
    tolerance = np.sqrt(variance + (_RELATIVE_TOLERANCE * excess) ** 2) + 1e-30
    residuals = (core_sums - tables.core_background[key] * background - excess) / tolerance
    shapes["compactness"], shapes["motion"] = (residuals * is_complete)[:, peak_by_row]


def _build_regions(
    table: CandidateTable, rows: Ints, features: Records, pointing: Pointing, time_s: Floats, data_start_s: float
) -> Records:
    """Return [row] of `_REGION`. `time_s` holds the times of the photons."""
    field, shapes, regions = pointing.field, table.shapes[rows], np.empty(len(rows), _REGION)
    peak_index, feature = shapes["peak_index"], shapes["feature"]
    x, y = field.x[peak_index] + shapes["peak_shift_x"], field.y[peak_index] + shapes["peak_shift_y"]
    regions["x"], regions["y"] = np.round(np.array([x, y]) * SUBPIXELS) / SUBPIXELS
    regions["offset_bin"], regions["weight_set"] = pointing.offset_bin[peak_index], features["weight_set"][feature]
    stop_s = table.step[rows] * STEP_S
    start_s = np.maximum(stop_s - table.statistics["age_s"][rows, feature], data_start_s)
    regions["start_s"], regions["stop_s"] = start_s, stop_s
    regions["first_photon"], regions["stop_photon"] = time_s.searchsorted(start_s), time_s.searchsorted(stop_s)
    # A power of two, so that it seldom changes.
    thinning = np.maximum((table.features[rows, feature] / _THINNING_SIGMA) ** 2, 1)
    regions["photon_stride"] = 2 ** np.floor(np.log2(thinning))
    return regions


@compile_kernel()
def _fill_core_sums(
    regions: Records, photons: Photons, field: _Field, memo: SumMemo, work: Floats, core_sums: Floats
) -> None:
    """Fill `core_sums` [2, region] with the highest static and the highest moving sum. `work` is [hypothesis]."""
    for row in range(len(regions)):
        region = regions[row]
        if region.stop_photon - region.first_photon > MAX_PHOTON_COUNT:
            continue
        has_tracks = region.stop_s - region.start_s <= _MAX_MOTION_AGE_S
        if has_tracks:
            for index in range(len(work)):
                work[index] = 0
            _add_cores(region, region.first_photon, photons, field, _MAX_TRACK_LENGTH, work)
        else:
            sums = memo.sums[_continue_static_sums(region, photons, field, memo)]
            for index in range(_CENTER_COUNT):
                work[index] = sums[index]
        static_sum = moving_sum = 0.0
        for index in range(_CENTER_COUNT):
            static_sum = max(static_sum, work[index])
        for index in range(_CENTER_COUNT, len(work)):
            moving_sum = max(moving_sum, work[index])
        core_sums[0, row] = region.photon_stride * static_sum
        core_sums[1, row] = region.photon_stride * (moving_sum if has_tracks else static_sum)


@compile_kernel(internal=True)
def _continue_static_sums(region: Any, photons: Photons, field: _Field, memo: SumMemo) -> int:
    """Compute the static sums of a `_REGION` in its own entry of `memo`, or in the oldest, and return that index."""
    slot, summed_count = 0, 0
    for index in range(len(memo.regions)):
        old = memo.regions[index]
        is_same_kernel = old.x == region.x and old.y == region.y and old.weight_set == region.weight_set
        is_same_kernel &= old.offset_bin == region.offset_bin and old.photon_stride == region.photon_stride
        if is_same_kernel and old.start_s == region.start_s and old.stop_s <= region.stop_s:
            slot, summed_count = index, old.stop_photon - old.first_photon
            break
        if old.stop_s < memo.regions[slot].stop_s:
            slot = index
    sums, stride = memo.sums[slot], region.photon_stride
    memo.regions[slot] = region
    if not summed_count:
        for center in range(_CENTER_COUNT):
            sums[center] = 0
    first_photon = region.first_photon + (summed_count + stride - 1) // stride * stride
    _add_cores(region, first_photon, photons, field, 0.0, sums)
    return slot


@compile_kernel(internal=True)
def _add_cores(
    region: Any, first_photon: int, photons: Photons, field: _Field, track_length: float, sums: Floats
) -> None:
    """Add Σ core_weight × (1 − r²/R²)₊² to `sums` [hypothesis], for the photons of a `_REGION` from `first_photon` on.

    r is the photon's distance from the hypothesis' position at the photon's time. No hypothesis moves by more than
    `track_length` during the look-back.
    """
    edges, radii = field.energy_edges_tev, field.point_source.core_radius[region.offset_bin]
    weights, largest_radius = field.point_source.core_weight[region.weight_set, region.offset_bin], 0.0
    for band in range(BAND_COUNT):
        largest_radius = max(largest_radius, radii[band])
    peak_x, peak_y = region.x, region.y
    largest_distance_squared = (_CENTER_REACH + track_length / 2 + largest_radius) ** 2
    for i in range(np.uint64(first_photon), np.uint64(region.stop_photon), np.uint64(region.photon_stride)):
        dx, dy = np.float32(photons.x[i] - peak_x), np.float32(photons.y[i] - peak_y)
        distance_squared = dx * dx + dy * dy
        if not distance_squared < largest_distance_squared:
            continue
        energy_tev, band = photons.energy_tev[i], 0
        for edge in range(1, BAND_COUNT):
            band += energy_tev >= edges[edge]
        phase = np.float32((photons.time_s[i] - region.start_s) / (region.stop_s - region.start_s) - 0.5)
        reach = _CENTER_REACH + abs(phase) * track_length + radii[band]
        if not (distance_squared < reach**2 and edges[0] <= energy_tev < edges[BAND_COUNT]):
            continue
        inverse_area, weight = np.float32(1 / radii[band] ** 2), np.float32(weights[band])
        for index in range(len(sums)):
            rx = dx - _HYPOTHESES[0, index] - phase * _HYPOTHESES[2, index]
            ry = dy - _HYPOTHESES[1, index] - phase * _HYPOTHESES[3, index]
            height = max(np.float32(1) - (rx * rx + ry * ry) * inverse_area, np.float32(0))
            sums[index] += weight * height * height
