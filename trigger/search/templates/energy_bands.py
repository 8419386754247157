"""The response as densities on the sky, merged into the few energy bands that the search distinguishes."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy.optimize import brentq

from trigger.data.arrays import Floats, Ints
from trigger.data.response import PSF_FRACTIONS, Response
from trigger.errors import InputError
from trigger.search.templates.spectra import PAPER_TEMPLATE, REFERENCE_AMPLITUDE, SpectralTemplate

BAND_COUNT = 8
"""More bands would lower the threshold flux by 1 % or less."""
THRESHOLD_SIGMA = 6.0
"""A threshold source is one that reaches this significance, which is near that of the default false-alarm rate."""
DISTANCE_DEG = np.concatenate([[0], np.geomspace(0.005, 3, 80)])
"""The distances from a source at which radial profiles are tabulated."""
ANNULUS_AREA_DEG2 = 2 * np.pi * DISTANCE_DEG * np.gradient(DISTANCE_DEG)
"""The solid angle that each of `DISTANCE_DEG` represents."""
_PIXEL_SIZE_IN_PSF_SIGMA = 0.7
"""A finer grid would lower the threshold flux by 1 % or less."""
_MIN_FIELD_RADIUS_PIXELS, _MAX_FIELD_RADIUS_PIXELS = 6, 80
"""The acceptance fit needs the minimum, and the maximum bounds the time and memory of a step."""
_PIXEL_SIZE_DURATION_S, _BAND_MERGING_DURATION_S = 10.0, 20.0
"""The durations of the threshold sources that set the pixel size and the bands: mid-range for the look-backs."""
_LOG_FLUX_LIMIT = 30.0
"""A threshold flux is sought within this many e-folds of the given profile."""


@dataclass(frozen=True, eq=False)
class EnergyBands:
    response: Response
    template: SpectralTemplate
    """The spectrum for which the bands and the pixel size were chosen."""
    first_response_band: Ints
    """[band]: the first of the response's bands that it contains."""
    psf_per_deg2: Floats
    """[response band, offset, distance]"""

    @property
    def edges_tev(self) -> Floats:
        """[`BAND_COUNT` + 1]. If the response has fewer bands, the last ones have zero width."""
        edges, first = self.response.energy_edges_tev, self.first_response_band
        return np.concatenate([edges[first], np.repeat(edges[-1], BAND_COUNT + 1 - len(first))])

    @cached_property
    def pixel_size_deg(self) -> float:
        """A fraction of the PSF's width, averaged over photons by their weight in a detection."""
        radius_deg = self.response.radius_deg
        offset_deg = np.array(radius_deg / 4)
        source = self.compute_source_density(offset_deg, self.template)
        background = self.compute_background_density(offset_deg)[:, None]
        weight = np.log1p(solve_threshold_flux(source, background, _PIXEL_SIZE_DURATION_S) * source / background)
        # For a Gaussian PSF and small weights, the weighted mean square distance equals its variance.
        annulus_weight = ((source * weight).sum(axis=0) + 1e-300) * ANNULUS_AREA_DEG2
        psf_sigma_deg = float(np.sqrt(np.average(DISTANCE_DEG**2, weights=annulus_weight)))
        size_deg = round(_PIXEL_SIZE_IN_PSF_SIGMA * psf_sigma_deg, 3)
        return min(max(size_deg, radius_deg / _MAX_FIELD_RADIUS_PIXELS), radius_deg / _MIN_FIELD_RADIUS_PIXELS)

    def compute_background_density(self, offset_deg: Floats) -> Floats:
        """Return [band, *offset_deg.shape] in 1/(s deg²). It is positive in empty bands too."""
        return self._interpolate_offset(self._sum_bands(self.response.background_per_s_deg2), offset_deg) + 1e-30

    def compute_source_density(
        self, offset_deg: Floats, template: SpectralTemplate, amplitude: float = REFERENCE_AMPLITUDE
    ) -> Floats:
        """Return [band, *offset_deg.shape, distance] in 1/(s deg²): the radial profile of a point source."""
        count_rate = template.compute_count_rate(self.response, amplitude)
        return self._interpolate_offset(self._sum_bands(count_rate[..., None] * self.psf_per_deg2), offset_deg)

    def _sum_bands(self, table: Floats) -> Floats:
        """Sum [response band, ...] into [band, ...]."""
        merged = np.zeros((BAND_COUNT, *table.shape[1:]))
        merged[: len(self.first_response_band)] = np.add.reduceat(table, self.first_response_band)
        return merged

    def _interpolate_offset(self, table: Floats, offset_deg: Floats) -> Floats:
        """Interpolate [band, offset, ...] linearly in offset. The last value holds beyond the field's edge."""
        nodes = self.response.offset_deg
        coordinate = np.interp(offset_deg, nodes, np.arange(len(nodes)))
        lower = np.minimum(coordinate.astype(int), len(nodes) - 2)
        fraction = (coordinate - lower).reshape(coordinate.shape + (1,) * (table.ndim - 2))
        return table.take(lower, axis=1) * (1 - fraction) + table.take(lower + 1, axis=1) * fraction


@lru_cache(maxsize=128)
def build_energy_bands(response: Response, template: SpectralTemplate = PAPER_TEMPLATE) -> EnergyBands:
    """Merge adjacent bands, each time the pair that lowers a threshold source's log-likelihood ratio the least."""
    if response.validation_error:
        raise InputError(
            f"the response of {response.name} is implausible: {response.validation_error}; check its IRFs' units"
        )
    psf = _compute_psf_density(response.psf_radius_deg.astype(float))
    offset_index = len(response.offset_deg) // 4
    source = template.compute_count_rate(response)[:, offset_index, None] * psf[:, offset_index]
    background = response.background_per_s_deg2[:, offset_index, None].astype(float)
    source *= solve_threshold_flux(source, background, _BAND_MERGING_DURATION_S)
    first = np.arange(len(source))
    while len(first) > BAND_COUNT:
        s, b = np.add.reduceat(source, first), np.add.reduceat(background, first)
        separate = _compute_log_likelihood_rate(s, b)
        merged = _compute_log_likelihood_rate(s[1:] + s[:-1], b[1:] + b[:-1])
        first = np.delete(first, 1 + np.argmin(separate[1:] + separate[:-1] - merged))
    return EnergyBands(response, template, first, psf)


def solve_threshold_flux(source: Floats, background: Floats, duration_s: float) -> float:
    """Return the factor on `source` [band, distance] at which TS = `THRESHOLD_SIGMA`², or 0 if there is none."""
    ratio, background_rate = (source / background).ravel(), (background * ANNULUS_AREA_DEG2).ravel()
    source_rate = ratio * background_rate
    total_source_rate = float(source_rate.sum())

    def compute_ts_deficit(log_flux: float) -> float:
        # This is `_compute_log_likelihood_rate`, with all that does not depend on the flux computed once.
        flux = math.exp(log_flux)
        log_ratio = np.log1p(flux * ratio)
        rate = log_ratio @ background_rate + flux * (log_ratio @ source_rate - total_source_rate)
        return THRESHOLD_SIGMA**2 - 2 * duration_s * float(rate)

    if not compute_ts_deficit(_LOG_FLUX_LIMIT) < 0 < compute_ts_deficit(-_LOG_FLUX_LIMIT):
        return 0.0
    return float(np.exp(brentq(compute_ts_deficit, -_LOG_FLUX_LIMIT, _LOG_FLUX_LIMIT, xtol=1e-3)))


def interpolate_profile(profile: Floats, distance_deg: Floats) -> Floats:
    """Interpolate a radial profile [..., `DISTANCE_DEG`] linearly, and return [..., *distance_deg.shape]."""
    coordinate = np.interp(distance_deg, DISTANCE_DEG, np.arange(len(DISTANCE_DEG)))
    lower = np.minimum(coordinate.astype(int), len(DISTANCE_DEG) - 2)
    # Unlike indexing, `take` gives a contiguous result, on which later operations are several times faster.
    inner, outer = profile.take(lower, axis=-1), profile.take(lower + 1, axis=-1)
    inner *= lower + 1 - coordinate
    outer *= coordinate - lower
    return np.add(inner, outer, out=inner)


def _compute_log_likelihood_rate(source: Floats, background: Floats) -> Floats:
    """Return [band]: ∫ ((s + b) ln(1 + s/b) − s) dΩ, the expected log-likelihood ratio per second."""
    return ((source + background) * np.log1p(source / background) - source) @ ANNULUS_AREA_DEG2


def _compute_psf_density(radius_deg: Floats) -> Floats:
    """Convert containment radii [band, offset, fraction] into a normalized density [band, offset, distance].

    Between two radii the PSF is a piece of a Gaussian: −ln(1 − containment) is linear in r².
    """
    exponent = np.concatenate([[0], -np.log1p(-PSF_FRACTIONS)])
    radius_squared = np.concatenate([np.zeros((*radius_deg.shape[:2], 1)), radius_deg**2], axis=-1)
    slope = np.diff(exponent) / np.maximum(np.diff(radius_squared), 1e-8)
    segment = (DISTANCE_DEG[:, None] ** 2 >= radius_squared[..., None, 1:-1]).sum(axis=-1)
    slope, inner_squared = np.take_along_axis(slope, segment, -1), np.take_along_axis(radius_squared, segment, -1)
    density = slope * np.exp(-exponent[segment] - slope * np.maximum(DISTANCE_DEG**2 - inner_squared, 0))
    return density / (density @ ANNULUS_AREA_DEG2 + 1e-300)[..., None]
