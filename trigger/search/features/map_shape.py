"""The shape features that are read from an excess map: extension, elongation and wake. Lengths are in pixels."""

from typing import NamedTuple

import numpy as np

from trigger.data.arrays import Floats, Ints
from trigger.search.geometry.field_of_view import FieldOfView
from trigger.search.jit import compile_kernel
from trigger.search.templates.point_source import RING_RADIUS

_RING_POINT_COUNT, _AXIS_COUNT = 12, 8
"""Neighboring points are about 3 pixels apart, so a trail as narrow as the weights cannot pass between them."""
_RIDGE_DISTANCE = 7
"""Two sources whose peaks are blended leave a quarter of the peak's height at this distance, and a trail all of it."""
_WAKE_DISTANCES = (_RIDGE_DISTANCE, 10, 2 * _RIDGE_DISTANCE)
"""The map of a second point source varies by a factor of two or more along these, wherever that source is."""
SHAPE_RADIUS = 2 * _RIDGE_DISTANCE
"""No shape feature reads the map further from the peak than this, in x or in y."""


def _build_circle(radius: int, point_count: int) -> Ints:
    """Return [point, 2]: the grid offsets (x, y) that are nearest to evenly spaced points on a circle."""
    angle = 2 * np.pi * np.arange(point_count) / point_count
    return np.round(radius * np.column_stack([np.cos(angle), np.sin(angle)])).astype(np.int64)


_RING_OFFSETS = _build_circle(RING_RADIUS, _RING_POINT_COUNT)
_AXIS_OFFSETS = _build_circle(_RIDGE_DISTANCE, 2 * _AXIS_COUNT)[:_AXIS_COUNT].copy()
_WAKE_OFFSETS = np.array([_build_circle(distance, 2 * _AXIS_COUNT) for distance in _WAKE_DISTANCES])


class MapGeometry(NamedTuple):
    position_index: Ints
    """[row, column]: the position at each grid point of the field and of a margin around it, or -1."""
    row: Ints
    column: Ints
    """[position]"""
    row_stride: int
    """The indices of two positions that are n pixels apart in x and in y differ by at most n times this."""
    ring_ratio: Floats
    """`PointSourceTables.ring_ratio`"""
    ring_values: Floats
    """A work array: [`_RING_POINT_COUNT`]."""


def build_map_geometry(field: FieldOfView, ring_ratio: Floats) -> MapGeometry:
    row, column = field.y - field.y.min() + SHAPE_RADIUS, field.x - field.x.min() + SHAPE_RADIUS
    position_index = np.full((row.max() + SHAPE_RADIUS + 1, column.max() + SHAPE_RADIUS + 1), -1, dtype=np.int32)
    position_index[row, column] = np.arange(len(row))
    return MapGeometry(position_index, row, column, int(np.ptp(column)) + 2, ring_ratio, np.zeros(_RING_POINT_COUNT))


@compile_kernel(internal=True)
def measure_ring_ratio(excess: Floats, peak: int, geometry: MapGeometry) -> float:
    """Return the mean of the third quartile of `excess` [position] on the ring around `peak`, over that at `peak`.

    A second source raises only the highest quartile. A peak on the rim of a patch has the lower half outside of it.
    """
    values, count = geometry.ring_values, 0
    for point in range(_RING_POINT_COUNT):
        position = _get_position(geometry, peak, _RING_OFFSETS[point, 0], _RING_OFFSETS[point, 1])
        if position < 0:
            continue
        index = count
        while index > 0 and values[index - 1] > excess[position]:
            values[index] = values[index - 1]
            index -= 1
        values[index], count = excess[position], count + 1
    first, stop, total = count // 2, count - (count + 1) // 4, 0.0
    for index in range(first, stop):
        total += values[index]
    return total / max(stop - first, 1) / excess[peak]


@compile_kernel(internal=True)
def measure_elongation(excess: Floats, peak: int, geometry: MapGeometry) -> float:
    """Return the highest min / max of `excess` at three collinear points: `peak` and one on each side of it.

    It is 1 on a ridge, and near 0 for one or two point sources. At the field's edge both points lie on the inner side.
    """
    elongation = 0.0
    for axis in range(_AXIS_COUNT):
        x, y = _AXIS_OFFSETS[axis, 0], _AXIS_OFFSETS[axis, 1]
        first, second = _get_position(geometry, peak, x, y), _get_position(geometry, peak, -x, -y)
        if first < 0:
            first = _get_position(geometry, peak, -2 * x, -2 * y)
        elif second < 0:
            second = _get_position(geometry, peak, 2 * x, 2 * y)
        if first >= 0 and second >= 0:
            heights = excess[peak], excess[first], excess[second]
            elongation = max(elongation, min(heights) / max(heights))
    return elongation


@compile_kernel(internal=True)
def measure_wake(longer_excess: Floats, peak: int, peak_excess: float, geometry: MapGeometry) -> float:
    """Return the highest min / max of `longer_excess` along a ray from `peak`. The max includes `peak_excess`.

    `longer_excess` [position] is the map of the next longer look-back, in which a moving source has left a ridge of
    the peak's height. The map around a target is too small for a ray, and gives 0.
    """
    wake = 0.0
    for direction in range(2 * _AXIS_COUNT):
        lowest, highest = np.inf, 1.0 * peak_excess
        for point in range(len(_WAKE_DISTANCES)):
            x, y = _WAKE_OFFSETS[point, direction, 0], _WAKE_OFFSETS[point, direction, 1]
            position = _get_position(geometry, peak, x, y)
            height = longer_excess[position] if position >= 0 else 0.0
            lowest, highest = min(lowest, height), max(highest, height)
        wake = max(wake, lowest / highest)
    return wake


@compile_kernel(internal=True, forceinline=True)
def _get_position(geometry: MapGeometry, center: int, x: int, y: int) -> int:
    return geometry.position_index[geometry.row[center] + y, geometry.column[center] + x]
