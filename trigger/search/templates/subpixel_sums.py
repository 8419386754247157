"""Sums over the subpixels around a position. The arrays are [..., band, offset bin, subpixel row, subpixel column]."""

import numpy as np

from trigger.data.arrays import Floats, Ints
from trigger.search.geometry.grid import SUBPIXELS


def take_half[T: np.ndarray](values: T) -> T:
    """Return a copy of the second half of the columns, of which the first half is the mirror image."""
    return values[..., values.shape[-1] // 2 :].copy()  # type: ignore[return-value]


def take_neighbors(weight: Ints, distance: int) -> tuple[Ints, Ints]:
    """Return `take_half` of `weight` (uint8) at `distance` pixels to the left and to the right, as int16."""
    shift, half_count = distance * SUBPIXELS, weight.shape[-1] // 2
    left = weight[..., half_count - shift : -shift].astype(np.int16)
    right = np.zeros_like(left)
    right[..., :-shift] = weight[..., half_count + shift :]
    return left, right


def sum_product_by_band(rate: Floats, value: Floats | Ints) -> Floats:
    """Return [..., band, offset bin]: Σ rate × value over the subpixels."""
    return np.vecdot(rate.reshape(*rate.shape[:-2], -1), value.reshape(*value.shape[:-2], -1))


def sum_product(rate: Floats, value: Floats | Ints) -> Floats:
    """Return [..., offset bin]: Σ rate × value over bands and subpixels, kept above zero for use as a divisor."""
    return sum_product_by_band(rate, value).sum(axis=-2) + 1e-30
