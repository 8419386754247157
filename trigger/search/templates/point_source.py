"""What the shape features compare a candidate with: a point source, as the response describes it."""

from typing import NamedTuple

import numpy as np

from trigger.data.arrays import Floats
from trigger.search.templates.energy_bands import ANNULUS_AREA_DEG2, DISTANCE_DEG
from trigger.search.templates.subpixel_sums import sum_product, sum_product_by_band

RING_RADIUS = 6
"""In pixels: about three times the 68 % radius of a Gaussian PSF, where the excess map of a point source has fallen to
a tenth of its peak. A smaller ring is correlated with the peak, and a larger one misses artefacts of twice the PSF."""
_CORE_RADIUS_PSF68 = 0.75
"""The core kernel then collects a fifth of a point source's photons, and most of those from a few camera pixels."""
_MIN_CORE_RADIUS = 1.3
"""In pixels. The position of a faint source is not known well enough for a smaller core."""


class PointSourceTables(NamedTuple):
    """The `offset bin` axes are those of `Weights`. The *core kernel* is (1 − r²/R²)² within the radius R."""

    ring_ratio: Floats
    """[set, offset bin]: the excess map at `RING_RADIUS` from a source, over that at the source."""
    core_radius: Floats
    """[offset bin, band]: R in pixels."""
    core_weight: Floats
    """[set, offset bin, band]: the factor on the core kernel at which its sum over a source equals the weight sum."""
    core_background: Floats
    """[set, offset bin]: that sum over the background, per unit of summed weight."""
    core_source_variance: Floats
    core_background_variance: Floats
    """[set, offset bin]: the variance of the core sum less the weight sum, per unit of source or background weight."""


def build_point_source_tables(
    weight: Floats,
    ring_weight: Floats,
    source: Floats,
    background: Floats,
    distance: Floats,
    profile: Floats,
    pixel_size_deg: float,
) -> PointSourceTables:
    """The weights and the rates `source` and `background` broadcast to [set, band, offset bin, subpixel row, column].

    `ring_weight` is the weight for a position at `RING_RADIUS` from the source. `distance` [subpixel row, column] is in
    pixels from the source, and `profile` [band, offset bin, distance] is the source's density at `DISTANCE_DEG`.
    """
    peak_height = sum_product_by_band(source, weight)

    enclosed = np.cumsum(profile * ANNULUS_AREA_DEG2, axis=-1)
    psf68_deg = DISTANCE_DEG[(enclosed >= 0.68 * enclosed[..., -1:]).argmax(axis=-1)]
    core_radius = np.maximum(_CORE_RADIUS_PSF68 * psf68_deg / pixel_size_deg, _MIN_CORE_RADIUS)
    core = np.maximum(1 - (distance / core_radius[..., None, None]) ** 2, 0) ** 2
    core_weight = peak_height / sum_product_by_band(source, core)
    core_background = (core_weight * sum_product_by_band(background, core)).sum(axis=1)
    residual_squared = core_weight[..., None, None] * core
    residual_squared -= weight
    residual_squared **= 2
    source_weight, background_weight = peak_height.sum(axis=1) + 1e-30, sum_product(background, weight)
    return PointSourceTables(
        ring_ratio=sum_product(source, ring_weight) / source_weight,
        core_radius=np.ascontiguousarray(core_radius.T),
        core_weight=np.ascontiguousarray(core_weight.swapaxes(1, 2)),
        core_background=core_background / background_weight,
        core_source_variance=sum_product(source, residual_squared) / source_weight,
        core_background_variance=sum_product(background, residual_squared) / background_weight,
    )
