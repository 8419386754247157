"""Adds kernels to the sums at the tested positions.

The *weight map* is a rectangle that covers those positions with a margin. Many kernels are added to it, where none has
to be clipped, and it is then read at the positions. A few kernels are added to the positions' sums directly.
"""

from typing import NamedTuple

import numpy as np

from trigger.data.arrays import Bools, Floats, Ints
from trigger.search.binning.changed_blocks import BLOCK_LENGTH, ChangedBlocks, create_changed_blocks
from trigger.search.binning.vector import add_row
from trigger.search.geometry.field_of_view import FieldOfView
from trigger.search.geometry.grid import KERNEL_RADIUS, SUBPIXELS
from trigger.search.jit import compile_kernel
from trigger.search.templates.energy_bands import BAND_COUNT
from trigger.search.templates.weights import KERNEL_COLUMNS, KERNEL_ROWS, MAX_WEIGHT, PHOTON_OFFSET_BINS

MAX_PLACEMENTS = np.iinfo(np.uint16).max // MAX_WEIGHT
"""The weight map can hold the sum of this many kernels."""
_POSITIONS_PER_DIRECT_KERNEL = 200
"""Kernels are added directly up to one, plus one for this many positions. Reading and clearing the weight map costs in
proportion to the positions. This value selects the direct way for H.E.S.S. and CTA 1DC rates, and the map for LSTs."""
_KERNEL_SIZE = KERNEL_ROWS * KERNEL_COLUMNS


class WeightMap(NamedTuple):
    first_column: int
    first_row: int
    """Where the kernel of the field's corner pixel begins."""
    row_count: int
    column_count: int
    kernels: Ints
    """`Weights.kernels`"""
    position_index: Ints
    """[row * column]: the position there, or -1. The positions of a row are consecutive."""
    map_index: Ints
    """[position]: its index in the map."""
    row_starts: Ints
    """[row with positions + 1]: the first position of each."""
    values: Ints
    """[set, row * column], uint16. It is zero between calls."""
    placements: Ints
    """[`MAX_PLACEMENTS`, 2]: the results of `locate_kernel` that `add_placed_kernels` reads."""
    changed_blocks: ChangedBlocks
    is_set_used: Bools
    """[set]: if False, the set's sums need not receive the kernels."""


def build_weight_map(field: FieldOfView, kernels: Ints) -> WeightMap:
    # Kernels that do not fit in the map are skipped. In a blind search all photons lie within 2 pixels of a position;
    # around a target, those up to KERNEL_RADIUS further away count.
    margin = KERNEL_RADIUS + 2 if field.is_blind else 2 * KERNEL_RADIUS
    left, bottom = int(field.x.min()) - margin, int(field.y.min()) - margin
    row_count = int(np.ptp(field.y)) + 2 * margin + 1
    column_count = int(np.ptp(field.x)) + 2 * margin + 1 + KERNEL_COLUMNS - KERNEL_ROWS
    map_index = (field.y - bottom) * column_count + field.x - left
    position_index = np.full(row_count * column_count, -1, dtype=np.int32)
    position_index[map_index] = np.arange(len(map_index))
    return WeightMap(
        field.corner[0] - KERNEL_RADIUS - left,
        field.corner[1] - KERNEL_RADIUS - bottom,
        row_count,
        column_count,
        kernels,
        position_index,
        map_index,
        row_starts=np.append(np.unique(field.y, return_index=True)[1], len(map_index)),
        values=np.zeros((kernels.shape[4], len(position_index)), dtype=np.uint16),
        placements=np.empty((MAX_PLACEMENTS, 2), dtype=np.int64),
        changed_blocks=create_changed_blocks(len(map_index)),
        is_set_used=np.ones(kernels.shape[4], dtype=bool),
    )


def sum_expected_weights(rate: Floats, offset_bin: Ints, weight_map: WeightMap) -> Floats:
    """Return [set, band, position]: the weight per second from photons at `rate` [band, subpixel row, column].

    `offset_bin` is `Binning.offset_bin`.
    """
    values = np.zeros((BAND_COUNT, *weight_map.values.shape), dtype=np.float32)
    _add_rate(np.ascontiguousarray(rate, dtype=np.float32), offset_bin, weight_map, values)
    return values.swapaxes(0, 1).take(weight_map.map_index, axis=-1)


@compile_kernel(internal=True, forceinline=True)
def locate_kernel(weight_map: WeightMap, band: int, offset_bin: int, row: int, column: int) -> tuple[int, int]:
    """Return the kernel of the subpixel (`row`, `column`), and its first index in the map.

    The kernel is an index into the first four axes of `Weights.kernels`, or -1 if it does not fit in the map.
    """
    left, bottom = weight_map.first_column + column // SUBPIXELS, weight_map.first_row + row // SUBPIXELS
    if not (
        0 <= left <= weight_map.column_count - KERNEL_COLUMNS and 0 <= bottom <= weight_map.row_count - KERNEL_ROWS
    ):
        return -1, 0
    kernel = ((band * PHOTON_OFFSET_BINS + offset_bin) * SUBPIXELS + row % SUBPIXELS) * SUBPIXELS + column % SUBPIXELS
    return kernel, bottom * weight_map.column_count + left


@compile_kernel(internal=True, inline="always")
def add_placed_kernels(count: int, weight_map: WeightMap, weight_sums: Ints) -> None:
    """Add the kernels of the first `count` placements to `weight_sums` [set, position], and mark the changed blocks."""
    placements, values = weight_map.placements, weight_map.values
    if (count - 1) * _POSITIONS_PER_DIRECT_KERNEL < weight_sums.shape[1]:
        for i in range(count):
            _add_kernel_directly(placements[i, 0], placements[i, 1], weight_map, weight_sums)
        return
    # One set at a time, so that its map stays in the processor's first-level cache.
    for weight_set in range(len(values)):
        if not weight_map.is_set_used[weight_set]:
            continue
        for i in range(count):
            _add_kernel_to_map(placements[i, 0], placements[i, 1], weight_set, 1, weight_map, values)
        _flush_map(values[weight_set], weight_map, weight_sums[weight_set])
    for block in range(len(weight_map.changed_blocks.is_changed)):
        weight_map.changed_blocks.is_changed[block] = True


@compile_kernel(internal=True, forceinline=True)
def _add_kernel_directly(kernel: int, map_start: int, weight_map: WeightMap, weight_sums: Ints) -> None:
    kernels, is_changed = weight_map.kernels, weight_map.changed_blocks.is_changed
    set_count, position_count = weight_sums.shape
    for row in range(KERNEL_ROWS):
        positions = weight_map.position_index[map_start + row * weight_map.column_count :]
        source_index = kernel * set_count * _KERNEL_SIZE + row * KERNEL_COLUMNS
        first, last = positions[0], positions[KERNEL_COLUMNS - 1]
        if first >= 0 and last >= 0:
            is_changed[first // BLOCK_LENGTH] = is_changed[last // BLOCK_LENGTH] = True
            for weight_set in range(set_count):
                add_row(
                    weight_sums,
                    weight_set * position_count + first,
                    kernels,
                    source_index + weight_set * _KERNEL_SIZE,
                    1,
                )
            continue
        # This row crosses the edge of the field.
        for column in range(KERNEL_ROWS):
            if positions[column] >= 0:
                is_changed[positions[column] // BLOCK_LENGTH] = True
                for weight_set in range(set_count):
                    weight_sums[weight_set, positions[column]] += kernels.flat[
                        source_index + weight_set * _KERNEL_SIZE + column
                    ]


@compile_kernel(internal=True, forceinline=True)
def _add_kernel_to_map(
    kernel: int, map_start: int, weight_set: int, factor: float, weight_map: WeightMap, values: Ints | Floats
) -> None:
    """Add `factor` times one set of a kernel to `values` [set, row * column]."""
    source_index, target_index = (
        (kernel * len(values) + weight_set) * _KERNEL_SIZE,
        weight_set * values.shape[1] + map_start,
    )
    for _ in range(KERNEL_ROWS):
        add_row(values, target_index, weight_map.kernels, source_index, factor)
        source_index, target_index = source_index + KERNEL_COLUMNS, target_index + weight_map.column_count


@compile_kernel(internal=True, forceinline=True)
def _flush_map(values: Ints, weight_map: WeightMap, sums: Ints) -> None:
    """Add `values` [row * column] to `sums` [position], and set them to zero."""
    row_starts = weight_map.row_starts
    for row in range(len(row_starts) - 1):
        row_sums = sums[row_starts[row] : row_starts[row + 1]]
        row_values = values[weight_map.map_index[row_starts[row]] :]
        for i in range(len(row_sums)):
            row_sums[i] += row_values[i]
    for i in range(len(values)):
        values[i] = 0


@compile_kernel()
def _add_rate(rate: Floats, offset_bins: Ints, weight_map: WeightMap, values: Floats) -> None:
    """Add Σ rate[band, subpixel] × kernel(band, subpixel) to `values` [band, set, row * column]."""
    for band in range(BAND_COUNT):
        band_values = values[band]
        for row in range(rate.shape[1]):
            for column in range(rate.shape[2]):
                offset_bin, factor = offset_bins[row, column], rate[band, row, column]
                # Smaller rates are negligible, and would give slow subnormal numbers.
                if not (offset_bin >= 0 and factor > 1e-20):
                    continue
                kernel, map_start = locate_kernel(weight_map, band, offset_bin, row, column)
                if kernel >= 0:
                    for weight_set in range(len(band_values)):
                        _add_kernel_to_map(kernel, map_start, weight_set, factor, weight_map, band_values)
