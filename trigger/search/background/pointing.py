"""The background model of one pointing: a period of a stream with a fixed direction and response."""

from collections.abc import Sequence

import numpy as np

from trigger.data.arrays import Floats, Ints
from trigger.data.catalog import KnownSource
from trigger.data.events import Origin
from trigger.search.background.acceptance import Acceptance
from trigger.search.background.cells import build_cells, evaluate_basis, find_squares
from trigger.search.background.known_sources import compute_source_density, select_sources
from trigger.search.background.significance import compute_weighted_significance
from trigger.search.background.tables import SYSTEMATIC_ERROR, BackgroundTables
from trigger.search.binning.photons import build_binning
from trigger.search.binning.weight_map import sum_expected_weights
from trigger.search.geometry.field_of_view import FieldOfView
from trigger.search.geometry.grid import SUBPIXELS
from trigger.search.templates.weights import POSITION_OFFSET_BINS, WEIGHT_LEVELS, Weights

_LARGE_PHOTON_COUNT = 1e9
"""With this many photons in the field, the weight sum is a Poisson one."""


class Pointing:
    def __init__(
        self,
        field: FieldOfView,
        weights: Weights,
        origin: Origin,
        start_s: float,
        sources: Sequence[KnownSource] = (),
        flare_factor: float = 1.0,
    ) -> None:
        """Known `sources` are part of the background at `flare_factor` times their listed flux."""
        self.field, self.weights, self.origin, self.start_s = field, weights, origin, start_s
        self.stop_s = start_s
        """The end of the last batch that was searched."""
        self.response = weights.bands.response
        self.sources = select_sources(sources, field.direction, self.response.radius_deg)

        inside = field.compute_offset(*field.get_subpixel_centers()) < field.radius
        background_rate = self._compute_background_rate()
        subpixel_deg2 = inside * (weights.pixel_size_deg / SUBPIXELS) ** 2
        source_rate = compute_source_density(self.sources, field, weights.bands) * subpixel_deg2
        cells = build_cells(field, inside, background_rate, source_rate, float(np.median(weights.psf68_deg)))

        self.acceptance = Acceptance(cells)
        self.binning = build_binning(field, weights, cells.index, cells.tile_index)
        self.offset_bin = weights.find_offset_bin(field.compute_offset(field.x, field.y))
        """[position]"""
        self._positions_by_bin = np.argsort(self.offset_bin, kind="stable")
        self._occupied_bins, self._bin_starts = np.unique(self.offset_bin[self._positions_by_bin], return_index=True)
        self._position_basis = self._average_basis()
        self._irf_weight_rate = self._sum_weights(background_rate)
        self._source_weight_rate = self._sum_weights(flare_factor * source_rate)
        self._total_source_weight_rate = self._source_weight_rate.sum(axis=1)
        self._lowest_irf_weight_rate = self._find_bin_minima(self._irf_weight_rate)
        self.flare_factor = flare_factor
        self._source_count_rate = flare_factor * float(source_rate.sum())

    def compute_mean_weight(self) -> Floats:
        """Return [set, band, position]: the mean weight of one background photon of the field, by the latest fit."""
        fit, field = self.acceptance.fit, self.field
        if not fit.correction:
            return self._irf_weight_rate * self._compute_smooth_factor()
        # This shape changes within the radius of a kernel, so it is applied before the weights are summed.
        x, y = field.get_subpixel_centers()
        x, y = (x - field.center[0]) / field.radius, (y - field.center[1]) / field.radius
        # The corners of the square are outside the field, where the basis must not be extrapolated.
        scale = 1 / np.maximum(np.hypot(x, y), 1)
        shape = np.exp(np.tensordot(fit.coefficients, evaluate_basis(scale * x, scale * y), axes=1))
        shape *= fit.correction.envelope[find_squares(*np.indices(x.shape))]
        return self._sum_weights(self._compute_background_rate() * shape)

    def estimate_significance(
        self, weight_set: int, position: int, weight_sum: float, background: float, source_weight: float
    ) -> float:
        """Return the significance of `weight_sum` over `background` plus known sources, with the response's spectra."""
        level_counts = self.weights.level_counts[weight_set, self.offset_bin[position]]
        band_weights = sum(
            total * rate[weight_set, :, position] / (rate[weight_set, :, position].sum() + 1e-30)
            for total, rate in ((background, self._irf_weight_rate), (source_weight, self._source_weight_rate))
        )
        systematic_variance = (SYSTEMATIC_ERROR * (background + source_weight)) ** 2
        mixture = (band_weights @ level_counts).astype(np.float32)
        return compute_weighted_significance(
            float(weight_sum), mixture, _LARGE_PHOTON_COUNT, float(systematic_variance)
        )

    def sample_cell_image(self, image: Floats, position_indices: Ints) -> Floats:
        """Return the values of a cell image [row, column] at these positions."""
        field = self.field
        row, column = field.y[position_indices] - field.corner[1], field.x[position_indices] - field.corner[0]
        return image[find_squares(SUBPIXELS * row, SUBPIXELS * column)]

    def build_tables(self) -> BackgroundTables:
        """Return the tables for the latest fit, with this pointing as the only one."""
        mean_weight, counts = self.compute_mean_weight(), self.acceptance.fit.background_counts
        if self.acceptance.fit.correction:
            lowest_weight = self._find_bin_minima(mean_weight)
        else:
            lowest_weight = self._lowest_irf_weight_rate * self._find_bin_minima(self._compute_smooth_factor())
        center = np.argmin(self.offset_bin)
        variance_per_weight = self.weights.level_counts[:, self.offset_bin[center]] @ WEIGHT_LEVELS**2
        return BackgroundTables(
            mean_weight=mean_weight[None],
            lowest_weight=lowest_weight[None],
            source_weight_rate=self._source_weight_rate[None],
            total_source_weight_rate=self._total_source_weight_rate[None],
            source_count_rate=np.array([self._source_count_rate]),
            fit_counts=np.array([counts.sum()]),
            band_fractions=(counts / counts.sum())[None],
            tile_fractions=self.acceptance.compute_tile_fractions()[None],
            central_variance=(mean_weight[..., center] * variance_per_weight)[None],
            offset_bin=self.offset_bin[None],
            level_counts=self.weights.level_counts[None],
            cumulants=self.weights.cumulants[None],
        )

    def _compute_smooth_factor(self) -> Floats:
        """Return [band, position]: the fitted background over the response's."""
        return np.exp(self.acceptance.fit.coefficients @ self._position_basis, dtype=np.float32)

    def _sum_weights(self, rate: Floats) -> Floats:
        return sum_expected_weights(rate, self.binning.offset_bin, self.binning.weight_map)

    def _find_bin_minima(self, values: Floats) -> Floats:
        """Return [..., offset bin]: the minimum of `values` [..., position] in each bin, or 0 in an empty one."""
        minima = np.zeros((*values.shape[:-1], POSITION_OFFSET_BINS), values.dtype)
        sorted_values = values.take(self._positions_by_bin, axis=-1)
        minima[..., self._occupied_bins] = np.minimum.reduceat(sorted_values, self._bin_starts, axis=-1)
        return minima

    def _compute_background_rate(self) -> Floats:
        """Return [band, subpixel row, subpixel column]: the response's background in counts/s, 0 outside the field."""
        pixel_size_deg = self.weights.pixel_size_deg
        offset = self.field.compute_offset(*self.field.get_subpixel_centers())
        subpixel_deg2 = (offset < self.field.radius) * (pixel_size_deg / SUBPIXELS) ** 2
        return self.weights.bands.compute_background_density(offset * pixel_size_deg) * subpixel_deg2

    def _average_basis(self) -> Floats:
        """Return [term, position]: the acceptance basis, averaged over the offsets of the photons that a position sums.

        Near the field's edge those photons lie further in than the position does.
        """
        field, weights = self.field, self.weights
        x, y = field.x - field.center[0], field.y - field.center[1]
        offset = np.hypot(x, y) + 1e-9
        scales = [
            np.interp(offset, weights.bin_offset, photon_offset) / (offset * field.radius)
            for photon_offset in weights.background_offset_range
        ]
        return np.mean([evaluate_basis(scale * x, scale * y) for scale in scales], axis=0)
