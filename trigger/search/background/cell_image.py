"""Operations on images with one pixel for each square of the cell grid. Squares without a cell hold zero."""

from functools import lru_cache

import numpy as np

from trigger.data.arrays import Floats

CORE_SIDE = 3
"""A block of this side contains a point source."""


def sum_windows(image: Floats, side: int) -> Floats:
    """Return the sum of the `side` × `side` window around each pixel of `image` [..., row, column]."""
    window = _build_window_matrix(image.shape[-1], side)
    return window @ image @ window


@lru_cache(maxsize=64)
def _build_window_matrix(image_side: int, side: int) -> Floats:
    """Return [index, index]: 1 where two indices are at most `side` // 2 apart, and 0 elsewhere."""
    index = np.arange(image_side)
    return (np.abs(index - index[:, None]) <= side // 2).astype(float)


def compute_excess_sigma(counts: Floats, expected: Floats) -> Floats:
    """Return √(2 (n ln(n/μ) − n + μ)) where n = `counts` exceeds μ = `expected`, and 0 elsewhere."""
    mu = np.maximum(expected, 1e-9)
    n = np.maximum(counts, mu)
    return np.sqrt(np.maximum(2 * (n * np.log(n / mu) - n + mu), 0))
