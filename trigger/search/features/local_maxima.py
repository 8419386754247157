"""Local maxima of a map [position]. `neighbors` is the result of `FieldOfView.find_neighbors`."""

import math

from trigger.data.arrays import Floats, Ints
from trigger.search.geometry.field_of_view import (
    EAST_NEIGHBOR,
    NEIGHBOR_COUNT,
    NORTH_NEIGHBOR,
    SOUTH_NEIGHBOR,
    WEST_NEIGHBOR,
)
from trigger.search.jit import compile_kernel

_MIN_NEIGHBOR_RATIO = 0.05
"""Keeps the logarithm finite where noise makes a neighbor's excess negative. A real peak is far broader."""
MAX_EXTENT_STEPS = 4
"""About three times the width of the PSF, beyond which a second maximum is another source."""


@compile_kernel(internal=True)
def has_higher_neighbor(values: Floats, position: int, neighbors: Ints, minimum: float) -> bool:
    """Return whether a neighbor's value exceeds both `minimum` and the value at `position`."""
    limit = max(values[position], minimum)
    for i in range(NEIGHBOR_COUNT):
        neighbor = neighbors[position, i]
        if neighbor >= 0 and values[neighbor] > limit:
            return True
    return False


@compile_kernel(internal=True)
def find_highest_neighbor(values: Floats, added: Floats, factor: float, position: int, neighbors: Ints) -> int:
    """Return the neighbor with the highest `values` + `factor` × `added`, or `position` if none is higher than it."""
    highest, height = position, values[position] + factor * added[position]
    for i in range(NEIGHBOR_COUNT):
        neighbor = neighbors[position, i]
        if neighbor >= 0 and values[neighbor] + factor * added[neighbor] > height:
            highest, height = neighbor, values[neighbor] + factor * added[neighbor]
    return highest


@compile_kernel(internal=True)
def fit_peak(values: Floats, added: Floats, factor: float, maximum: int, neighbors: Ints) -> tuple[int, float, float]:
    """Return `maximum`, a local one of `values` + `factor` × `added`, and the fitted peak's shift in x and y."""
    around, height = neighbors[maximum], values[maximum] + factor * added[maximum]
    shift_x = _fit_peak_shift(values, added, factor, around[WEST_NEIGHBOR], around[EAST_NEIGHBOR], height)
    shift_y = _fit_peak_shift(values, added, factor, around[SOUTH_NEIGHBOR], around[NORTH_NEIGHBOR], height)
    return maximum, shift_x, shift_y


@compile_kernel(internal=True)
def _fit_peak_shift(values: Floats, added: Floats, factor: float, before: int, after: int, height: float) -> float:
    """Return the center of the Gaussian through three points: (a − b) / (2 (a + b)), with a and b the log ratios."""
    if before < 0 or after < 0 or height <= 0:
        return 0.0
    a = math.log(max((values[before] + factor * added[before]) / height, _MIN_NEIGHBOR_RATIO))
    b = math.log(max((values[after] + factor * added[after]) / height, _MIN_NEIGHBOR_RATIO))
    return (a - b) / (2 * (a + b) - 1e-12)


@compile_kernel(internal=True)
def is_on_border(position: int, neighbors: Ints) -> bool:
    missing_count = 0
    for i in range(NEIGHBOR_COUNT):
        missing_count += neighbors[position, i] < 0
    return missing_count > 0


@compile_kernel(internal=True)
def measure_extent(values: Floats, maximum: int, neighbors: Ints, depth: float) -> float:
    """Return the distance in pixels of the furthest position, in eight directions, within `depth` of the `maximum`."""
    extent = 0.0
    for direction in range(NEIGHBOR_COUNT):
        step_length, position = math.hypot(direction // 3 - 1, direction % 3 - 1), maximum
        for step_count in range(1, MAX_EXTENT_STEPS + 1):
            position = neighbors[position, direction]
            if position < 0:
                break
            if values[position] > values[maximum] - depth:
                extent = max(extent, step_count * step_length)
    return extent
