"""Converts a heartbeat's sky map to images for the live page and for figures."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from trigger.data.alerts import Alert
from trigger.data.arrays import Floats
from trigger.data.coordinates import Position
from trigger.data.status import LEVELS_PER_SIGMA, MAX_LEVEL, OUTSIDE_FIELD_LEVEL, SkyMap
from trigger.search.geometry.grid import Grid

_CLIPPED_SIGMA = MAX_LEVEL / LEVELS_PER_SIGMA
"""`SkyMap.tenths_sigma` stores any higher significance as this value."""
_OFFSET_DECIMALS = 4
"""Pixel offsets are rounded to 0.0001°, far below the pixel size, to shorten the JSON."""
_MIN_CUTOUT_HALF_WIDTH_DEG = 0.4
"""Shows the point spread function and the background around it, however small the error radius is."""
_CUTOUT_ERROR_RADII = 3
"""A cutout's half-width in error radii, which leaves a margin around the error circle."""
_MIN_CUTOUT_PIXELS = 2
"""The plotting libraries infer the pixel size from the spacing of the centres, which requires two on each axis."""


@dataclass(frozen=True)
class SkyImage:
    east_deg: Floats
    """Offsets of the pixel centres, shape (columns,)."""
    north_deg: Floats
    """Offsets of the pixel centres, shape (rows,)."""
    significance: Floats
    """In σ, shape (rows, columns); NaN outside the field of view."""

    @property
    def max_significance(self) -> float:
        return float(np.nanmax(self.significance, initial=0))

    @property
    def is_clipped(self) -> bool:
        """Whether the highest pixels are only lower limits."""
        return self.max_significance == _CLIPPED_SIGMA


def compute_offset_deg(sky_map: SkyMap, position: Position) -> tuple[float, float]:
    """Return the (east, north) offset of `position` from the centre of `sky_map`, in the map's tangent plane."""
    plane = Grid(sky_map.origin, 1.0)
    (east, north), (middle_east, middle_north) = (
        plane.project_to_plane(position),
        plane.project_to_plane((sky_map.ra, sky_map.dec)),
    )
    return east - middle_east, north - middle_north


def decode_sky_map(sky_map: SkyMap) -> SkyImage:
    """Return the image of the whole field of view, with offsets from the centre of `sky_map`."""
    tenths_sigma = np.frombuffer(sky_map.tenths_sigma, np.uint8).reshape(sky_map.size, sky_map.size)
    offsets_deg = sky_map.pitch_deg * (np.arange(sky_map.size) - sky_map.size // 2)
    significance = np.where(tenths_sigma == OUTSIDE_FIELD_LEVEL, np.nan, tenths_sigma / LEVELS_PER_SIGMA)
    is_clipped = significance == _CLIPPED_SIGMA
    if len(sky_map.clipped_sigma) == is_clipped.sum():
        significance[is_clipped] = sky_map.clipped_sigma
    return SkyImage(offsets_deg, offsets_deg, significance)


def compute_cutout_half_width_deg(alert: Alert) -> float:
    """Return half the side of a square that contains the alert's error circle."""
    return max(_MIN_CUTOUT_HALF_WIDTH_DEG, _CUTOUT_ERROR_RADII * (alert.ra_dec_error or 0))


def extract_cutout(sky_map: SkyMap | None, alert: Alert) -> SkyImage | None:
    """Return the pixels around the alert, with offsets from its position; None if the map does not cover it."""
    if sky_map is None or alert.ra is None or alert.dec is None:
        return None
    image = decode_sky_map(sky_map)
    alert_east_deg, alert_north_deg = compute_offset_deg(sky_map, (alert.ra, alert.dec))
    east_deg, north_deg = image.east_deg - alert_east_deg, image.north_deg - alert_north_deg
    # One more pixel fills the plot up to its edges.
    half_width_deg = compute_cutout_half_width_deg(alert) + sky_map.pitch_deg
    column_mask, row_mask = np.abs(east_deg) < half_width_deg, np.abs(north_deg) < half_width_deg
    if min(column_mask.sum(), row_mask.sum()) < _MIN_CUTOUT_PIXELS:
        return None
    return SkyImage(east_deg[column_mask], north_deg[row_mask], image.significance[row_mask][:, column_mask])


def serialize_sky_image(image: SkyImage) -> dict[str, Any]:
    """Return the argument of `createHeatmap` in ``static/plots.js``."""
    return {
        "x": image.east_deg.round(_OFFSET_DECIMALS).tolist(),
        "y": image.north_deg.round(_OFFSET_DECIMALS).tolist(),
        "z": image.significance.tolist(),
        "max_sigma": image.max_significance,
        "is_clipped": image.is_clipped,
    }
