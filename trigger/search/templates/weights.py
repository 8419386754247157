"""Photon weights, and their statistics under background and signal. They are derived from the response alone.

A photon adds w = ln(1 + s/b) to each position near it, where s is the density of a threshold source at that position
and b the density of the background. This is the photon's term in the Poisson log-likelihood ratio. A *weight set* is
the weights for one spectral template and one source duration, scaled to integers from 0 to `MAX_WEIGHT`.
"""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.special import erf

from trigger.data.arrays import Floats, Ints
from trigger.data.response import Response
from trigger.search.geometry.grid import KERNEL_RADIUS, SUBPIXELS
from trigger.search.templates.energy_bands import (
    ANNULUS_AREA_DEG2,
    BAND_COUNT,
    DISTANCE_DEG,
    EnergyBands,
    build_energy_bands,
    interpolate_profile,
    solve_threshold_flux,
)
from trigger.search.templates.point_source import RING_RADIUS, PointSourceTables, build_point_source_tables
from trigger.search.templates.spectra import PAPER_TEMPLATE, SpectralTemplate
from trigger.search.templates.subpixel_sums import sum_product, take_half, take_neighbors

WEIGHT_DURATIONS_S = (1.0, 10.0, 100.0)
"""Each template has a weight set for each of these. Weights depend only logarithmically on the duration."""
PHOTON_OFFSET_BINS = 10
"""A photon's weights depend on its offset from the pointing in this many bins."""
POSITION_OFFSET_BINS = 24
"""The statistics of the weights are tabulated in this many bins of a position's offset."""
KERNEL_ROWS, KERNEL_COLUMNS = 2 * KERNEL_RADIUS + 1, 16
"""A kernel is one photon's weights at the positions around it. Its rows are padded to the length of a SIMD vector."""
MAX_WEIGHT = 128
"""Weights fit in a uint8, and 511 photons can be summed in a uint16."""
FINE_LEVEL_COUNT, COARSE_LEVEL_SPACING = 16, 7
WEIGHT_LEVELS = np.concatenate(
    [np.arange(1.0, FINE_LEVEL_COUNT), np.arange(FINE_LEVEL_COUNT, MAX_WEIGHT + 1, COARSE_LEVEL_SPACING)]
)
"""The 32 values at which a distribution of weights is tabulated: 1 to 16, and then every seventh."""
TILTS = np.geomspace(2e-4, 0.3, 16)
"""The arguments t at which generating functions are tabulated. They cover saddle points from 10⁶ photons to none."""
APERTURE_RADIUS_DEG = 0.2
"""A record states the background rate in a circle of this radius, the usual cut of Cherenkov telescopes."""
_MAX_LOG_RATIO = 8.0
"""Caps ln(1 + s/b). A background model is least reliable where it is near zero, and one photon must not decide."""
_SUBPIXEL_COORDINATES = (np.arange(-(KERNEL_RADIUS + 1) * SUBPIXELS, (KERNEL_RADIUS + 1) * SUBPIXELS) + 0.5) / SUBPIXELS
SUBPIXEL_DISTANCE = np.hypot(_SUBPIXEL_COORDINATES, _SUBPIXEL_COORDINATES[:, None])
"""[row, column], in pixels: from a position to the centers of the subpixels around it."""


@dataclass(frozen=True, eq=False)
class Weights:
    """The `offset bin` axes have `POSITION_OFFSET_BINS` entries. Slopes and curvatures are per pixel."""

    bands: EnergyBands
    pixel_size_deg: float
    kernels: Ints
    """[band, photon offset bin, subpixel row, subpixel column, set, `KERNEL_ROWS`, `KERNEL_COLUMNS`], uint8."""
    scale: Floats
    """[set]: the integer weight that stands for 1 in the log-likelihood ratio."""
    level_counts: Floats
    """[set, offset bin, band, level]: background photons at each of `WEIGHT_LEVELS`, per unit of summed weight."""
    cumulants: Floats
    """[set, offset bin, band, tilt]: Σ level_counts (exp(t level) − 1 − t level) at each of `TILTS`."""
    mean_source_weight: Floats
    """[set, offset bin]: the mean weight of a source's photons at its own position."""
    source_dispersion: Floats
    """[set, offset bin]: the variance of a source's photon count, as estimated from its weights, over that count."""
    peak_curvature: Floats
    """[set, offset bin]: minus the second difference of a source's peak in the weight map, over its height."""
    source_slope_variance: Floats
    background_slope_variance: Floats
    """[set, offset bin]: the variance of the weight map's slope, per unit of summed source or background weight."""
    aperture_counts: Floats
    """[set, offset bin]: the background photons within `APERTURE_RADIUS_DEG`, per unit of summed weight."""
    bin_offset: Floats
    """[offset bin], in pixels."""
    background_offset_range: Floats
    """[2, offset bin], in pixels: the mean offset of the background photons that a position sums, ∓ its scatter."""
    psf68_deg: Floats
    """[offset bin]: the 68 % containment radius of a source."""
    point_source: PointSourceTables

    @property
    def field_radius(self) -> float:
        """In pixels."""
        return self.bands.response.radius_deg / self.pixel_size_deg

    def find_offset_bin(self, offset: Floats) -> Ints:
        """Return the offset bin of positions at `offset` pixels from the pointing."""
        coordinate = offset / self.field_radius * POSITION_OFFSET_BINS
        return np.minimum(coordinate, POSITION_OFFSET_BINS - 1).astype(np.int32)

    def compute_trials(self, sigma: Floats) -> Floats:
        """Return the number of independent positions in the field at each significance.

        For each excursion above σ at one point, a smooth random field has c σ² / 2π peaks per pixel (its Euler
        characteristic, with c = `peak_curvature`), and a grid has at most one. erf(σ √(c/8))² joins the two limits.
        """
        pixel_counts = np.pi * np.diff(np.linspace(0, self.field_radius - 1, POSITION_OFFSET_BINS + 1) ** 2)
        return erf(np.multiply.outer(sigma, np.sqrt(self.peak_curvature[0] / 8))) ** 2 @ pixel_counts


@lru_cache(maxsize=128)
def build_weights(
    response: Response, pixel_size_deg: float, templates: tuple[SpectralTemplate, ...] = (PAPER_TEMPLATE,)
) -> Weights:
    """Build the weight sets, ordered by template and then by duration. The first template sets bands and PSF radii."""
    bands = build_energy_bands(response, templates[0])
    field_radius = response.radius_deg / pixel_size_deg
    log_ratio = np.concatenate([_build_weight_table(bands, template, pixel_size_deg) for template in templates])
    largest_log_ratio = log_ratio.max(axis=(1, 2, 3, 4), keepdims=True) + 1e-30
    table = np.round(log_ratio * MAX_WEIGHT / largest_log_ratio).astype(np.uint8)

    # Place one position in each offset bin, and evaluate weights and rates on the subpixels around it.
    bin_centers = (np.arange(POSITION_OFFSET_BINS) + 0.5) / POSITION_OFFSET_BINS * field_radius
    bin_offset = np.minimum(bin_centers, field_radius - 1)
    offset = np.hypot(bin_offset[:, None, None] + _SUBPIXEL_COORDINATES[:, None], _SUBPIXEL_COORDINATES)
    inside = offset < field_radius
    photon_bin = np.minimum(offset / field_radius * PHOTON_OFFSET_BINS, PHOTON_OFFSET_BINS - 1).astype(int)
    table_index = np.ravel_multi_index((photon_bin, *np.indices(SUBPIXEL_DISTANCE.shape)), table.shape[2:])
    full_weight = table.reshape(*table.shape[:2], -1).take(table_index, axis=-1) * inside
    # The columns run tangentially, so the sums are twice those over one half of them.
    offset, distance = take_half(offset), take_half(SUBPIXEL_DISTANCE)
    subpixel_deg2 = 2 * take_half(inside) * (pixel_size_deg / SUBPIXELS) ** 2
    # These broadcast to [set, band, offset bin, row, column].
    integer_weight = take_half(full_weight)
    weight = integer_weight.astype(float)
    background = bands.compute_background_density(offset * pixel_size_deg) * subpixel_deg2
    profiles = np.array([bands.compute_source_density(bin_offset * pixel_size_deg, each) for each in templates])
    source = interpolate_profile(profiles, distance * pixel_size_deg) * subpixel_deg2 + 2e-30
    source = source.repeat(len(WEIGHT_DURATIONS_S), axis=0)

    peak_height, background_weight = sum_product(source, weight), sum_product(background, weight)
    # Differences are taken tangentially, where the offset and therefore the weights are constant.
    left, right = take_neighbors(full_weight, 1)
    slope_squared = (left - right) ** 2 / 4
    enclosed_rate = np.cumsum(profiles.sum(axis=1) * ANNULUS_AREA_DEG2, axis=-1)
    level_counts = _compute_level_counts(integer_weight, background)
    tilted_levels = np.multiply.outer(WEIGHT_LEVELS, TILTS)
    # The acceptance matters most in the longest look-backs, which use the first template's last set.
    weighted_background = (background * weight[len(WEIGHT_DURATIONS_S) - 1]).sum(axis=0)
    total, first_moment, second_moment = (
        (weighted_background * offset**power).sum(axis=(1, 2)) + 1e-30 for power in range(3)
    )
    mean_offset = first_moment / total
    offset_scatter = np.sqrt(np.maximum(second_moment / total - mean_offset**2, 0))
    mean_source_weight = peak_height / (enclosed_rate[..., -1].repeat(len(WEIGHT_DURATIONS_S), axis=0) + 1e-30)
    aperture_deg2 = np.pi * APERTURE_RADIUS_DEG**2
    aperture_rate = bands.compute_background_density(bin_offset * pixel_size_deg).sum(axis=0) * aperture_deg2
    return Weights(
        bands,
        pixel_size_deg,
        build_kernels(table),
        MAX_WEIGHT / largest_log_ratio.ravel(),
        level_counts.astype(np.float32),
        cumulants=(level_counts @ (np.expm1(tilted_levels) - tilted_levels)).astype(np.float32),
        mean_source_weight=mean_source_weight,
        source_dispersion=sum_product(source, weight**2) / (peak_height * mean_source_weight),
        peak_curvature=np.maximum(2 - sum_product(source, left + right) / peak_height, 1e-3),
        source_slope_variance=sum_product(source, slope_squared) / peak_height,
        background_slope_variance=sum_product(background, slope_squared) / background_weight,
        aperture_counts=aperture_rate / background_weight,
        bin_offset=bin_offset,
        background_offset_range=np.array([mean_offset - offset_scatter, mean_offset + offset_scatter]),
        psf68_deg=np.array([np.interp(0.68 * rate[-1], rate, DISTANCE_DEG) for rate in enclosed_rate[0]]),
        point_source=build_point_source_tables(
            weight,
            np.add(*take_neighbors(full_weight, RING_RADIUS)) / 2,
            source,
            background,
            distance,
            profiles[0],
            pixel_size_deg,
        ),
    )


def build_kernels(table: Floats | Ints) -> Ints:
    """Rearrange weights [set, band, photon offset bin, *SUBPIXEL_DISTANCE.shape] into `Weights.kernels`."""
    # Row r of a kernel is the position r - KERNEL_RADIUS pixels from the photon's pixel.
    index = (KERNEL_ROWS - np.arange(KERNEL_ROWS)) * SUBPIXELS + np.arange(SUBPIXELS)[:, None] - SUBPIXELS // 2
    subpixel_index = index[:, None, :, None] * len(SUBPIXEL_DISTANCE) + index[None, :, None, :]
    values = np.moveaxis(table.reshape(*table.shape[:3], -1).take(subpixel_index, axis=-1), 0, 4)
    kernels = np.zeros((*values.shape[:-1], KERNEL_COLUMNS), np.uint8)
    kernels[..., :KERNEL_ROWS] = values
    return kernels


def _build_weight_table(bands: EnergyBands, template: SpectralTemplate, pixel_size_deg: float) -> Floats:
    """Return ln(1 + s/b) as [duration, band, photon offset bin, *SUBPIXEL_DISTANCE.shape]."""
    offset_deg = (np.arange(PHOTON_OFFSET_BINS) + 0.5) / PHOTON_OFFSET_BINS * bands.response.radius_deg
    source = bands.compute_source_density(offset_deg, template)
    background = bands.compute_background_density(offset_deg)[..., None]
    flux = [
        [solve_threshold_flux(source[:, i], background[:, i], duration_s) for i in range(PHOTON_OFFSET_BINS)]
        for duration_s in WEIGHT_DURATIONS_S
    ]
    profile = np.log1p(np.array(flux)[:, None, :, None] * source / background)
    weight = interpolate_profile(profile, SUBPIXEL_DISTANCE * pixel_size_deg) * (SUBPIXEL_DISTANCE <= KERNEL_RADIUS)
    return np.minimum(weight, _MAX_LOG_RATIO)


def _compute_level_counts(weight: Ints, background: Floats) -> Floats:
    """Histogram the background rate by weight, and return `Weights.level_counts`."""
    shape, value_count = weight.shape[:3], MAX_WEIGHT + 1
    first_bin = value_count * np.arange(BAND_COUNT * POSITION_OFFSET_BINS).reshape(*shape[1:], 1, 1)
    bin_count = value_count * first_bin.size
    histogram = np.array([np.bincount((first_bin + each).ravel(), background.ravel(), bin_count) for each in weight])
    # A weight between two levels is shared between them, which keeps the mean and errs towards a heavier tail.
    sharing = [np.interp(np.arange(value_count), [0, *WEIGHT_LEVELS], [0, *row]) for row in np.eye(len(WEIGHT_LEVELS))]
    counts = histogram.reshape(*shape, value_count) @ np.transpose(sharing)
    return np.ascontiguousarray((counts / (counts @ WEIGHT_LEVELS + 1e-300)[..., None]).swapaxes(1, 2))
