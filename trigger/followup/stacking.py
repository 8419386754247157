"""Stacks the runs on one grid into maps of a weighted excess, one for each test.

A *test* is a spectral template, a light curve and a stop time. Its statistic at a position is
U = Σ c (K ∗ counts − K ∗ expected), summed over the blocks up to the stop time and over the bands. K is the band's
Gaussian kernel. Its height c approximates ln(1 + s/b), the photon's term in the log-likelihood ratio of a source at
the detection threshold. Maps are [stop time, template, y, x], where a template is a spectrum with a light curve.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from trigger.data.arrays import Bools, Floats, Ints
from trigger.followup.background import BackgroundFit
from trigger.followup.runs import Block
from trigger.followup.tail_probability import compute_significance, estimate_significance
from trigger.search.templates.spectra import SpectralTemplate

DECAY_INDICES = (0.0, 1.2)
"""The light curves t^−index: a constant source, and a typical afterglow."""
_MIN_DECAY_TIME_S = 10.0
"""A light curve is flat before this time since the trigger, which is about the duration of the prompt emission."""
_THRESHOLD_SIGMA = 5.0
_HEIGHT_FACTOR = 2 / 3
"""Where s/b peaks at a, the multiple of K that is closest to ln(1 + a K) is about ln(1 + 2a/3), up to a constant."""
_MAX_LEVERAGE = 0.8
"""The fit is taken to absorb at most this fraction of a test's variance, which guards against rounding errors."""
_MAX_SOURCE_SIGMA = 1.0
"""A position is not tested if the sources of the background model add more than this to its significance."""
_OVERRIDING_EXCESS_FACTOR = 5.0
"""It is tested all the same if its excess is this many times what they add, which no error of their model explains."""


@dataclass(frozen=True, eq=False)
class _RunMaps:
    """One run's maps, without the weights of any template."""

    fit: BackgroundFit
    window: tuple[slice, slice]
    """The part of the stack's maps that the run's maps cover."""
    stop_indices: Ints
    """[block]: the first stop time that includes it."""
    fluxes: Floats
    """[block, light curve]: the mean of each light curve."""
    signal_rates: Floats
    """[spectrum, band, y, x]"""


class Stack:
    def __init__(
        self,
        fits: Sequence[BackgroundFit],
        spectra: Sequence[SpectralTemplate],
        trigger_s: float,
        brightness: float = 1,
    ) -> None:
        """The kernels' heights are those for a source of `brightness` times the threshold amplitude."""
        fields = [fit.run.field for fit in fits]
        self.fits, self.grid = fits, fields[0].grid
        self._spectra, self._trigger_s = spectra, trigger_s
        self.x = np.arange(min(field.x[0] for field in fields), max(field.x[-1] for field in fields) + 1)
        self.y = np.arange(min(field.y[0] for field in fields), max(field.y[-1] for field in fields) + 1)
        test_indices = np.unique([block.test_index for fit in fits for block in fit.run.blocks])
        self._runs = [self._prepare_run(fit, spectra, test_indices, trigger_s) for fit in fits]
        self.threshold_amplitudes = brightness * self._estimate_threshold_amplitudes()

        shape = len(test_indices), len(spectra) * len(DECAY_INDICES), len(self.y), len(self.x)
        self.excess = np.zeros(shape, np.float32)
        """U"""
        self.poisson_variance, self.third_cumulant = np.zeros((2, *shape), np.float32)
        """Of U, if the background were known."""
        self.absorbed_variance = np.zeros(shape, np.float32)
        """The part of that variance that the background fit absorbs."""
        self.source_error, self.misfit_error = np.zeros((2, *shape), np.float32)
        """Systematic errors of U: all that the modelled sources add to it, and the background's misfit."""
        self.signal = np.zeros(shape, np.float32)
        """The expected U of a source with the template's threshold amplitude."""
        self.covariance = np.zeros((shape[0], shape[1], *shape[1:]), np.float32)
        """[stop time, template, template, y, x]"""
        self._slope_variance = np.zeros(shape[:2])
        for run in self._runs:
            self._add_run(run)
        for sums in (
            *(self.excess, self.poisson_variance, self.third_cumulant, self.absorbed_variance, self.signal),
            *(self.source_error, self.misfit_error, self.covariance, self._slope_variance),
        ):
            for index in range(1, len(sums)):
                sums[index] += sums[index - 1]

        self.is_in_field: Bools = (self.signal[-1] > 0).any(axis=0)
        """[y, x]"""
        self.is_near_source = self._find_positions_near_sources()
        """[y, x]"""
        self.is_tested = (self.third_cumulant > 0) & (self.signal > 0) & ~self.is_near_source
        self.curvature = self._slope_variance / (self.poisson_variance.sum(axis=(2, 3), dtype=float) + 1e-300)
        """[stop time, template]: the correlation of U at a distance of d pixels is about exp(−curvature d² / 2)."""

    def replace_fits(self, fits: Sequence[BackgroundFit], brightness: float = 1) -> Stack:
        """Return the stack of other fits to the same runs."""
        return Stack(fits, self._spectra, self._trigger_s, brightness)

    @property
    def statistical_variance(self) -> Floats:
        return np.maximum(self.poisson_variance - self.absorbed_variance, (1 - _MAX_LEVERAGE) * self.poisson_variance)

    def compute_variance(self, scatter: Floats) -> Floats:
        """Return the total variance of U. `scatter` [stop time, template] multiplies the statistical part."""
        return self.statistical_variance * scatter[..., None, None] + self.source_error**2 + self.misfit_error**2

    def estimate_significances(self, variance: Floats) -> Floats:
        """Return approximate significances, which are NaN where there is no test."""
        sigma, where = np.full(self.excess.shape, np.nan), self.is_tested
        poisson_variance = self.poisson_variance[where].astype(float)
        excess = self.excess[where] * np.sqrt(poisson_variance / variance[where])
        sigma[where] = estimate_significance(excess, poisson_variance, self.third_cumulant[where].astype(float))
        return sigma

    def compute_significance(self, index: tuple[int, ...], variance: Floats) -> float:
        """Return the significance of the test at one `index` of the maps, by the saddle-point method."""
        stop_index, template_index, row, column = index
        heights, kernel_sums = [], []
        for run in self._runs:
            run_row, run_column = row - run.window[0].start, column - run.window[1].start
            if min(run_row, run_column) >= 0 and max(run_row, run_column) < run.fit.run.field.view.side:
                position = slice(run_row, run_row + 1), slice(run_column, run_column + 1)
                for block_index in np.flatnonzero(run.stop_indices <= stop_index).tolist():
                    heights.append(self._compute_heights(run, block_index, position)[template_index].ravel())
                    run_variances = run.fit.maps.background_variance[:, run_row, run_column]
                    kernel_sums.append(2 * run_variances * run.fit.block_fractions[block_index])
        excess = float(self.excess[index] * np.sqrt(self.poisson_variance[index] / variance[index]))
        return compute_significance(excess, np.concatenate(heights, dtype=float), np.concatenate(kernel_sums))

    def _prepare_run(
        self, fit: BackgroundFit, spectra: Sequence[SpectralTemplate], test_indices: Ints, trigger_s: float
    ) -> _RunMaps:
        field, blocks = fit.run.field, fit.run.blocks
        row, column, side = field.y[0] - self.y[0], field.x[0] - self.x[0], field.view.side
        return _RunMaps(
            fit,
            (slice(row, row + side), slice(column, column + side)),
            np.searchsorted(test_indices, [block.test_index for block in blocks]),
            np.array([_average_light_curves(block, trigger_s) for block in blocks]),
            np.array([field.get_signal_rate(spectrum) for spectrum in spectra]),
        )

    def _estimate_threshold_amplitudes(self) -> Floats:
        """Return [spectrum, light curve, y, x]: the amplitude that all runs together detect, in the Gaussian limit."""
        information = np.zeros((len(self._runs[0].signal_rates), len(DECAY_INDICES), len(self.y), len(self.x)))
        for run in self._runs:
            livetime_s = run.fit.run.livetime_s
            rate = (run.signal_rates**2 / run.fit.maps.background_variance).sum(axis=1) * livetime_s.sum()
            information[..., *run.window] += rate[:, None] * (livetime_s @ run.fluxes**2)[:, None, None]
        return _THRESHOLD_SIGMA / np.sqrt(np.where(information > 0, information, np.inf))

    def _compute_threshold_rates(self, run: _RunMaps, block_index: int, position: tuple[slice, slice]) -> Floats:
        """Return [template, band, y, x]: the kernel sum per second of a threshold source."""
        amplitudes = (
            self.threshold_amplitudes[..., *run.window][..., *position] * run.fluxes[block_index, :, None, None]
        )
        rates = amplitudes[:, :, None] * run.signal_rates[:, None, :, *position]
        return rates.reshape(-1, *rates.shape[2:]).astype(np.float32)

    def _compute_heights(self, run: _RunMaps, block_index: int, position: tuple[slice, slice]) -> Floats:
        """Return c [template, band, y, x]."""
        return _convert_to_heights(self._compute_threshold_rates(run, block_index, position), run, position)

    def _add_run(self, run: _RunMaps) -> None:
        """Add each block to the maps of its own stop time. They are accumulated over the stop times afterwards."""
        fit, field, everywhere = run.fit, run.fit.run.field, (slice(None), slice(None))
        maps = fit.maps
        source_sums = [field.convolve(field.get_source_rate(source)) for source in fit.sources]
        band_totals = fit.cell_expected.sum(axis=1, dtype=np.float32)[:, None, None]
        # Conditioning on a block's count in each band removes this much variance, for each unit of the block's share.
        normalization_variance = maps.background_sum**2 / band_totals
        cumulative_background: Floats = np.zeros((), np.float32)
        earlier_shape_variance: Floats = np.zeros((), np.float32)
        for block_index, count_sums in enumerate(fit.run.count_sums):
            index, livetime_s = (run.stop_indices[block_index], ..., *run.window), fit.run.livetime_s[block_index]
            rates = self._compute_threshold_rates(run, block_index, everywhere)
            heights = _convert_to_heights(rates, run, everywhere)
            weights = heights * fit.block_fractions[block_index, :, None, None].astype(np.float32)
            background, variance = weights * maps.background_sum, weights * heights * maps.background_variance
            self.excess[index] += _sum_bands(heights, count_sums) - background.sum(axis=1)
            self.poisson_variance[index] += variance.sum(axis=1)
            self.third_cumulant[index] += 2 / 3 * _sum_bands(heights, variance)
            self.signal[index] += _sum_bands(heights, rates) * livetime_s
            self.covariance[index] += np.einsum("tbyx,ubyx->tuyx", weights * maps.background_variance, heights)
            self._slope_variance[index[0]] += variance.sum(axis=(2, 3)) @ (0.5 / field.kernel_sigma**2)

            # All blocks of a run share the error of its shape, so their backgrounds add before they are squared.
            cumulative_background = cumulative_background + background
            projected = np.einsum("bcyx,tcyx->tbyx", maps.shape_covariance, cumulative_background)
            shape_variance = _sum_bands(projected, cumulative_background)
            self.absorbed_variance[index] += shape_variance - earlier_shape_variance
            self.absorbed_variance[index] += _sum_bands(weights * heights, normalization_variance)
            earlier_shape_variance = shape_variance

            for sums, factors in zip(source_sums, fit.source_factors[block_index].T[..., None, None], strict=True):
                self.excess[index] -= _sum_bands(heights, sums * factors)
                self.source_error[index] += _sum_bands(heights, sums * np.maximum(np.abs(factors), livetime_s))
            if (relative_error := fit.relative_errors[block_index]) is not None:
                self.misfit_error[index] += background.sum(axis=1) * field.sample_squares(relative_error)

    def _find_positions_near_sources(self) -> Bools:
        """Return [y, x]: where a modelled source dominates the error, or cannot be resolved from the position."""
        is_near = (self.source_error[-1] ** 2 > _MAX_SOURCE_SIGMA**2 * self.poisson_variance[-1]).any(axis=0)
        is_near &= ~(self.excess[-1] > _OVERRIDING_EXCESS_FACTOR * self.source_error[-1]).all(axis=0)
        psf68_deg = max(fit.run.field.psf68_deg for fit in self.fits)
        for source in {source for fit in self.fits for source in fit.sources}:
            x, y = self.grid.project_to_plane((source.ra_deg, source.dec_deg))
            distance_deg = np.hypot(self.x - x, self.y[:, None] - y) * self.grid.pixel_size_deg
            is_near |= distance_deg < psf68_deg + source.sigma_deg
        return is_near


def _convert_to_heights(rates: Floats, run: _RunMaps, position: tuple[slice, slice]) -> Floats:
    """Return ln(1 + 2a/3). For a kernel that matches the PSF, the peak a of s/b is 2 (K ∗ s) / (K ∗ b)."""
    background_rate = run.fit.maps.background_sum[:, *position] / float(run.fit.run.livetime_s.sum())
    return np.log1p(2 * _HEIGHT_FACTOR * rates / background_rate)


def _sum_bands(first: Floats, second: Floats) -> Floats:
    """Return [template, y, x]: the sum over the bands of the product of two arrays [..., band, y, x]."""
    return np.einsum("...byx,...byx->...yx", first, second)


def _average_light_curves(block: Block, trigger_s: float) -> Floats:
    """Return [light curve]: the mean of max(t, `_MIN_DECAY_TIME_S`)^−index over the block's intervals."""
    time_s = np.array(block.intervals)[:, :2, None] - trigger_s
    exponent = 1 - np.array(DECAY_INDICES)
    flat_part = np.minimum(time_s, _MIN_DECAY_TIME_S) * _MIN_DECAY_TIME_S ** (exponent - 1)
    integrals = flat_part + np.maximum(time_s, _MIN_DECAY_TIME_S) ** exponent / exponent
    return np.diff(integrals, axis=1).sum(axis=(0, 1)) / np.diff(time_s, axis=1).sum()
