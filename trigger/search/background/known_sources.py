"""The photon rate that catalogued steady sources add to a field."""

from collections.abc import Sequence

import numpy as np
from scipy.special import i0e

from trigger.data.arrays import Floats, Ints
from trigger.data.catalog import KnownSource
from trigger.data.coordinates import Position, compute_separation_deg
from trigger.search.geometry.field_of_view import FieldOfView
from trigger.search.templates.energy_bands import (
    ANNULUS_AREA_DEG2,
    BAND_COUNT,
    DISTANCE_DEG,
    EnergyBands,
    interpolate_profile,
)
from trigger.search.templates.spectra import SpectralTemplate

_PSF_MARGIN_DEG, _EXTENSION_MARGIN_SIGMA = 0.5, 3
"""A source outside the field contributes photons if it is within the sum of these margins of the edge."""
MAX_POINT_SIGMA_DEG = 0.05
"""A listed source that is no wider than this is a point for any Cherenkov telescope."""
_POSITION_ERROR_DEG = 0.03
"""Added in quadrature to each source's width, for errors in the catalog and in the telescope's pointing."""


def select_sources(sources: Sequence[KnownSource], direction: Position, radius_deg: float) -> list[KnownSource]:
    """Return the sources that contribute to a field of `radius_deg` around `direction`."""
    offsets_deg = compute_separation_deg([s.ra_deg for s in sources], [s.dec_deg for s in sources], direction)
    return [
        source
        for source, offset_deg in zip(sources, offsets_deg, strict=True)
        if offset_deg < radius_deg + _PSF_MARGIN_DEG + _EXTENSION_MARGIN_SIGMA * source.sigma_deg
    ]


def find_source_positions(sources: Sequence[KnownSource], field: FieldOfView) -> Ints:
    """Return [position]: the position at the center of the nearest source, or -1 if that is not a tested one."""
    if not sources:
        return np.full(len(field.x), -1, dtype=np.int64)
    x, y = np.transpose([field.grid.project_to_plane((source.ra_deg, source.dec_deg)) for source in sources])
    nearest = np.hypot(field.x[:, None] - x, field.y[:, None] - y).argmin(axis=1)
    return field.find_positions(np.round(x).astype(int), np.round(y).astype(int)).astype(np.int64)[nearest]


def compute_source_density(sources: Sequence[KnownSource], field: FieldOfView, bands: EnergyBands) -> Floats:
    """Return [band, subpixel row, subpixel column] in 1/(s deg²).

    The PSF p(s) is convolved with each source's Gaussian of variance v:
    ∫ p(s) exp(−(r² + s²) / 2v) I₀(rs / v) / (2πv) dΩ(s).
    """
    x, y = field.get_subpixel_centers()
    density, pixel_size_deg = np.zeros((BAND_COUNT, *x.shape)), field.grid.pixel_size_deg
    r, s = DISTANCE_DEG, DISTANCE_DEG[:, None]
    for source in sources:
        center = np.array(field.grid.project_to_plane((source.ra_deg, source.dec_deg)))
        offset_deg = field.compute_offset(*center) * pixel_size_deg
        profile = bands.compute_source_density(offset_deg, SpectralTemplate(source.index), source.amplitude)
        variance = source.sigma_deg**2 + _POSITION_ERROR_DEG**2
        gaussian = np.exp(-((r - s) ** 2) / (2 * variance)) * i0e(r * s / variance) / (2 * np.pi * variance)
        distance_deg = np.hypot(x - center[0], y - center[1]) * pixel_size_deg
        density += interpolate_profile((profile * ANNULUS_AREA_DEG2) @ gaussian, distance_deg)
    return density
