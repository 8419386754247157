"""Tests the background model against the counts. Point sources are local misfits, and do not fail it."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.special import xlogy

from trigger.data.arrays import Floats
from trigger.search.background.cell_image import CORE_SIDE, compute_excess_sigma, sum_windows
from trigger.search.background.cells import Cells
from trigger.search.background.point_sources import compute_wing_limit, find_point_sources

WINDOW_SIDE = 5
"""The model is tested in windows of this many cells a side, which are larger than a point source."""
_WINDOW_SIDES = (WINDOW_SIDE, 11, 21)
"""The larger windows find a broad excess from fewer photons."""
_MISFIT_SIGMA, _TOLERANCE_FACTOR = 5.0, 1.05
"""A window fails if its counts exceed this factor times the model with this significance. That happens by chance in
fewer than one test in 5,000."""
_MIN_VARIANCE_FACTOR = 0.5
"""A floor on the binomial factor 1 − p, for a window that covers most of the field."""
_HOLE_FACTOR = 0.4
"""A window also fails if its counts are as significantly below this factor times the model. A smooth model cannot
follow such an edge, and is too low just inside it."""
_MAX_MISFIT_FRACTION = 0.005
"""The model fails if the excess or deficit in failing windows is more than this fraction of the field's background.
A star's hole and the Galactic plane's diffuse emission are smaller."""
_MAX_FAINT_SOURCES, _FAINT_SOURCE_WIDTH = 2, 0.6
"""This many of the highest remaining peaks count as point sources even if they have too few photons to show their
shape, so that two simultaneous bursts are not taken for a misfit. Their King profile is narrowed by this factor, to
1.25 times the PSF's 68 % radius, because their wings have next to no photons."""
_MAX_WING_FRACTION = 0.2
"""The model is normalized on the cells in which sources can add less than this fraction of the mean counts."""
_MAX_DISC_PROBABILITY = 1e-4
_MIN_MISSING_COUNTS = 30.0
"""The field is truncated if background has this probability of falling inside one disc, and the response predicts this
many photons outside it. The second condition fails for a burst in the first moments of a pointing."""
_DISC_PARAMETER_COUNT = 3
"""Its center and radius, which are chosen to fit the photons."""
_SOURCE_RADIUS_PSF68 = 4.0
"""About the radius of the region that is excluded around a bright known source."""


class Disc(NamedTuple):
    cell_count: int


def compute_misfit_fraction(counts: Floats, model: Floats, cells: Cells) -> float:
    """Return the fraction of the background in `counts` [band, cell] that `model` misplaces.

    `model` [band, cell] gives only each band's shape.
    """
    if not counts.any():
        return 0.0
    model = model * (counts.sum(axis=1) / model.sum(axis=1))[:, None]
    observed, expected = cells.to_image(counts.sum(axis=0)), cells.to_image(model.sum(axis=0))
    if not (_sum_excess(observed, expected) or _sum_deficit(observed, expected)):
        return 0.0
    centers = find_point_sources(cells.to_image(counts), cells.to_image(model))
    wings = compute_wing_limit(centers, observed, cells.psf68) + _compute_known_source_wings(observed, cells)
    for _ in range(_MAX_FAINT_SOURCES):
        sigma = compute_excess_sigma(*sum_windows(np.array([observed, expected + wings]), CORE_SIDE))
        faint_center = np.arange(sigma.size).reshape(sigma.shape) == sigma.argmax()
        wings += compute_wing_limit(faint_center, observed, _FAINT_SOURCE_WIDTH * cells.psf68)
    is_source_free = wings < _MAX_WING_FRACTION * expected
    if not expected[is_source_free].any():
        return 0.0
    # The background lies between these two models: with all, and with none, of the wings' limit taken as background.
    upper, lower = (
        expected * max(image[is_source_free].sum(), 0) / expected[is_source_free].sum()
        for image in (observed, observed - wings)
    )
    misfit = max(_sum_excess(observed, upper + wings), _sum_deficit(observed, lower))
    return misfit / upper.sum() if misfit else 0.0


def fits_counts(counts: Floats, model: Floats, cells: Cells) -> bool:
    return compute_misfit_fraction(counts, model, cells) <= _MAX_MISFIT_FRACTION


def find_truncation(counts: Floats, cells: Cells, duration_s: float) -> Disc | None:
    """Return the disc that contains all photons, if a selection cut has evidently emptied the rest of the field."""
    is_occupied, photon_count = counts.any(axis=0), counts.sum()
    if photon_count <= _DISC_PARAMETER_COUNT or is_occupied.all():
        return None
    row, column = np.divmod(cells.square_index, cells.image_side)
    center_row, center_column = ((each.min() + each.max()) / 2 for each in (row[is_occupied], column[is_occupied]))
    distance_squared = (row - center_row) ** 2 + (column - center_column) ** 2
    is_inside, rate = distance_squared <= distance_squared[is_occupied].max(), cells.irf_rate.sum(axis=0)
    fraction = rate[is_inside].sum() / rate.sum()
    is_improbable = fraction ** (photon_count - _DISC_PARAMETER_COUNT) < _MAX_DISC_PROBABILITY
    if (
        is_improbable
        and fraction < 1 - _MAX_MISFIT_FRACTION
        and rate[~is_inside].sum() * duration_s > _MIN_MISSING_COUNTS
    ):
        return Disc(int(is_inside.sum()))
    return None


def _compute_known_source_wings(observed: Floats, cells: Cells) -> Floats:
    """Return [row, column]: an upper limit on the counts from a flare of a known source, whose core has no cells.

    All counts at the border of an excluded region may be the source's, and its wings fall as r⁻⁴ from there.
    """
    if not cells.is_on_source.any():
        return np.zeros(observed.shape)
    distance, nearest = ndimage.distance_transform_edt(~cells.is_on_source, return_indices=True)
    border_level = ndimage.maximum_filter(sum_windows(observed, CORE_SIDE) / CORE_SIDE**2, WINDOW_SIDE)
    return border_level[*nearest] * (1 + np.maximum(distance - 1, 0) / (_SOURCE_RADIUS_PSF68 * cells.psf68)) ** -4


def _sum_excess(observed: Floats, expected: Floats) -> float:
    """Return the excess counts in the significant windows of the size that has the most."""
    images, misfit = np.array([observed, expected]), 0.0
    for side in _WINDOW_SIDES:
        n, mu = sum_windows(images, side)
        # The model is normalized to the counts, so a window's variance is binomial. It is at least half of μ, and
        # (n − μ)² / μ bounds the deviance from above, so most windows need no logarithm.
        may_fail = n - mu > _MISFIT_SIGMA * np.sqrt(_MIN_VARIANCE_FACTOR * mu)
        n, mu = n[may_fail], mu[may_fail]
        limit_sigma = _MISFIT_SIGMA * np.sqrt(np.maximum(1 - mu / expected.sum(), _MIN_VARIANCE_FACTOR))
        excess = (n - mu)[compute_excess_sigma(n, _TOLERANCE_FACTOR * mu) > limit_sigma]
        # Each cell is in side² windows. Few of them are significant if the evidence is marginal.
        misfit = max(misfit, excess.sum() / side**2, excess.max(initial=0))
    return float(misfit)


def _sum_deficit(observed: Floats, expected: Floats) -> float:
    """Return the missing counts in the significant windows, by the deviance 2 (n ln(n/μ) − n + μ)."""
    n, mu = sum_windows(np.array([observed, expected]), WINDOW_SIDE)
    limit = np.maximum(_HOLE_FACTOR * mu, 1e-9)
    is_low = n < limit
    n, mu, limit = n[is_low], mu[is_low], limit[is_low]
    is_hole = 2 * (xlogy(n, n / limit) - n + limit) > _MISFIT_SIGMA**2
    return float((mu - n)[is_hole].sum()) / WINDOW_SIDE**2
