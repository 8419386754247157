"""Finds point sources in binned counts by their contrast, which works even where the background model is wrong."""

import numpy as np
from scipy import ndimage

from trigger.data.arrays import Bools, Floats
from trigger.search.background.cell_image import CORE_SIDE, sum_windows

_FIRST_BANDS = (0, 2, 4)
"""Contrast is tested above the lower edge of each of these bands, so that soft and hard sources are both found."""
_MIN_CONTRAST_SIGMA = 3.5
"""Measured against the highest of eight noisy blocks, so background alone hardly ever reaches it."""
_SYSTEMATIC_FACTOR = 1.05
"""Allows for curvature of the true background across two blocks."""
_MIN_BLOCK_FRACTION = 0.25
"""A block whose expected counts are below this fraction of the core's is mostly outside the cells, and is ignored."""


def find_point_sources(counts: Floats, expected: Floats) -> Bools:
    """Return [row, column]: the centers of the point sources in `counts` [band, row, column].

    The 3 × 3 core around a center is compared with each of the eight adjacent blocks. With α the ratio of their
    `expected` counts, the contrast is (n_core − α n_block) / √(α (n_core + n_block)). A source has a high contrast in
    every direction. A plateau, a gradient or the edge of the field has at least one block as high as the core.
    """
    above = [[image[first:].sum(axis=0) for first in _FIRST_BANDS] for image in (counts, expected)]
    n, mu = sum_windows(np.array(above[0]), CORE_SIDE), sum_windows(np.array(above[1]), CORE_SIDE)
    padding = [(0, 0), (CORE_SIDE, CORE_SIDE), (CORE_SIDE, CORE_SIDE)]
    padded_n, padded_mu = np.pad(n, padding), np.pad(mu, padding)
    # Only local maxima can be centers.
    group, row, column = np.nonzero((n >= _MIN_CONTRAST_SIGMA**2) & (n >= ndimage.maximum_filter(n, 3, axes=(1, 2))))
    row_shift, column_shift = CORE_SIDE * np.delete(np.indices((3, 3)).reshape(2, -1), 4, axis=1)[..., None]
    blocks = group, row + row_shift, column + column_shift
    core_n, core_mu, block_n, block_mu = (
        n[group, row, column],
        mu[group, row, column],
        padded_n[blocks],
        padded_mu[blocks],
    )
    is_usable = (block_mu > _MIN_BLOCK_FRACTION * core_mu) & (core_mu > 0)
    alpha = _SYSTEMATIC_FACTOR * np.where(is_usable, core_mu, 1) / np.where(is_usable, block_mu, 1)
    contrast = (core_n - alpha * block_n) / np.sqrt(alpha * (core_n + block_n))
    is_source = is_usable.any(axis=0) & ((contrast > _MIN_CONTRAST_SIGMA) | ~is_usable).all(axis=0)
    centers = np.zeros(n.shape[1:], dtype=bool)
    centers[row[is_source], column[is_source]] = True
    return centers


def compute_wing_limit(centers: Bools, counts: Floats, psf68: float) -> Floats:
    """Return [row, column]: an upper limit on the counts from the sources at `centers`, given the image `counts`.

    Each is a King profile (1 + r² / 2 `psf68`²)⁻², which is much broader than any real PSF of that radius, scaled to
    all counts in its core. Lengths are in cells.
    """
    row, column = np.arange(len(centers))[:, None], np.arange(centers.shape[1])
    limit = np.zeros(centers.shape)
    for center_row, center_column in np.argwhere(centers):
        row_distance, column_distance = np.abs(row - center_row), np.abs(column - center_column)
        profile = 1 / (1 + (row_distance**2 + column_distance**2) / (2 * psf68**2)) ** 2
        core = np.maximum(row_distance, column_distance) <= CORE_SIDE // 2
        limit = np.maximum(limit, profile * counts[core].sum() / profile[core].sum())
    return limit
