"""The error of a peak's position."""

import math

from trigger.data.coordinates import R90_PER_SIGMA
from trigger.search.templates.weights import Weights

_ERROR_FLOOR_PIXELS = 0.1
"""The error that the grid and the photon offset bins cause however bright the burst is."""
_EDGE_DECAY_PER_PSF68 = 3.5
"""The error from the field's edge falls by this many e-folds per PSF radius: to 3 % at one radius inside."""


def compute_error_radius_deg(
    weights: Weights, weight_set: int, offset_bin: int, excess: float, background: float, offset_deg: float
) -> float:
    """Return the 90 % radius of a peak with this `excess` and `background`, `offset_deg` from the pointing.

    Noise in the slope of the weight map moves its maximum by σ = √(Var slope) / (excess × curvature) on each axis. The
    field's edge cuts off the outer side of a source, so there the radius grows to that of the PSF plus a pixel.
    """
    index, excess = (weight_set, offset_bin), max(excess, 1.0)
    slope_variance = excess * weights.source_slope_variance.item(index)
    slope_variance += background * weights.background_slope_variance.item(index)
    sigma_pixels = math.sqrt(slope_variance) / (excess * weights.peak_curvature.item(index))
    radius_deg = math.hypot(R90_PER_SIGMA * sigma_pixels, _ERROR_FLOOR_PIXELS) * weights.pixel_size_deg
    psf68_deg = weights.psf68_deg.item(offset_bin)
    edge_distance_deg = (weights.field_radius - 1) * weights.pixel_size_deg - offset_deg - radius_deg
    edge_factor = math.exp(-_EDGE_DECAY_PER_PSF68 * max(edge_distance_deg, 0) / psf68_deg)
    return math.hypot(radius_deg, edge_factor * (psf68_deg + weights.pixel_size_deg))
