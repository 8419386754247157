"""The acceptance of one pointing, fitted to the counts that are still in the window."""

import math

import numpy as np

from trigger.data.arrays import Floats
from trigger.search.background.acceptance_fit import AcceptanceFit, fit_acceptance, has_bright_source
from trigger.search.background.cells import TERM_COUNT, Cells
from trigger.search.background.empirical_acceptance import compute_envelope, fit_empirical_acceptance
from trigger.search.background.goodness_of_fit import Disc, find_truncation, fits_counts
from trigger.search.binning.running_sums import TILE_COUNT
from trigger.search.geometry.time_intervals import EPOCH_S, EPOCH_STEPS, WINDOW_STEPS
from trigger.search.templates.energy_bands import BAND_COUNT

_EPOCH_COUNT = WINDOW_STEPS // EPOCH_STEPS
_MAX_BRIGHT_FRACTION = 0.75
"""A source that is bright in more than this fraction of the epochs is steady, and is excluded in space, not in time."""
_MIN_FIT_COUNTS = 1000
"""Bright epochs are also kept if the others have fewer photons than this, which give a shape error of 20 %."""
_MIN_SEARCHABLE_CELLS = 40
"""Photons that are confined to fewer cells cannot be told from a point source."""


class Acceptance:
    def __init__(self, cells: Cells) -> None:
        self.cells = cells
        self.epoch_counts = np.zeros(cells.irf_rate.shape)
        """[band, cell]: the counts of the current epoch, to which `add_photons` adds."""
        coefficients = np.zeros((BAND_COUNT, TERM_COUNT))
        coefficients[:, 0] = -np.log(cells.irf_rate.sum(axis=1))
        self.fit = AcceptanceFit(coefficients, np.ones(BAND_COUNT))
        self.truncation: Disc | None = None
        """Set if the latest fit found photons in only a part of the field."""
        # A ring buffer of completed epochs. The counts are integers, so their float32 sums are exact in any order.
        self._history = np.zeros((_EPOCH_COUNT, self.epoch_counts.size), dtype=np.float32)
        self._is_bright = np.zeros(_EPOCH_COUNT, dtype=np.float32)
        self._completed_epoch_count = 0
        self._tile_matrix = np.eye(TILE_COUNT)[cells.tile_index]

    @property
    def fit(self) -> AcceptanceFit:
        """The latest fit. Until the first one, the response's own shape."""
        return self._fit

    @fit.setter
    def fit(self, fit: AcceptanceFit) -> None:
        self._fit, self._smooth_model = fit, self.cells.irf_rate * np.exp(fit.coefficients @ self.cells.basis)

    def complete_epoch(self) -> None:
        slot = self._completed_epoch_count % _EPOCH_COUNT
        self._history[slot] = self.epoch_counts.ravel()
        self._is_bright[slot] = has_bright_source(self.epoch_counts, self.cells)
        self._completed_epoch_count += 1
        self.epoch_counts.fill(0)

    @property
    def is_searchable(self) -> bool:
        return not self.truncation or self.truncation.cell_count >= _MIN_SEARCHABLE_CELLS

    def update_fit(self, duration_s: float) -> None:
        """Fit the completed epochs and the current one, which cover `duration_s`.

        Epochs with a bright burst are omitted where possible. If the smooth model fails its test, the shape is taken
        from the photons.
        """
        history = self._history[: self._completed_epoch_count]
        is_bright = self._is_bright[: self._completed_epoch_count]
        if self.epoch_counts.any():
            history = np.vstack([history, self.epoch_counts.ravel()], dtype=np.float32)
            is_bright = np.append(is_bright, has_bright_source(self.epoch_counts, self.cells))
        counts = (1 - is_bright) @ history
        if is_bright.sum() > _MAX_BRIGHT_FRACTION * len(is_bright) or counts.sum() < _MIN_FIT_COUNTS:
            counts += is_bright @ history
        counts = counts.reshape(self.epoch_counts.shape).astype(float)
        self.truncation = find_truncation(counts, self.cells, duration_s)
        self.fit, has_outliers = fit_acceptance(counts, self.cells)
        if self.truncation or (has_outliers and not fits_counts(counts, self._compute_model(), self.cells)):
            self.fit = fit_empirical_acceptance(counts, self.cells)

    def sum_counts(self, duration_s: float) -> Floats:
        """Return [band, cell]: the current epoch, plus as many completed ones as cover `duration_s` before it."""
        epoch_count = min(max(math.ceil(duration_s / EPOCH_S), 0), self._completed_epoch_count, _EPOCH_COUNT)
        slots = (self._completed_epoch_count - 1 - np.arange(epoch_count)) % _EPOCH_COUNT
        return self.epoch_counts + self._history[slots].sum(axis=0).reshape(self.epoch_counts.shape)

    def find_misfit(self, counts: Floats, duration_s: float) -> Floats | None:
        """Test the latest fit against the `counts` [band, cell] of a period of `duration_s`.

        Return None if it holds. Otherwise return the factor [row, column] by which it underestimates the background.
        """
        model = self._compute_model()
        is_new_truncation = not self.fit.correction and find_truncation(counts, self.cells, duration_s)
        if not is_new_truncation and fits_counts(counts, model, self.cells):
            return None
        return np.maximum(compute_envelope(counts, model * counts.sum(axis=1)[:, None], self.cells), 1)

    def compute_tile_fractions(self) -> Floats:
        """Return [band, tile]: the fraction of each band's background that falls in each tile."""
        fractions = self._smooth_model @ self._tile_matrix
        if self.fit.correction:
            fractions *= self.fit.correction.tile_factors
            fractions /= fractions.sum(axis=1, keepdims=True)
        return fractions.astype(np.float32)

    def _compute_model(self) -> Floats:
        """Return [band, cell]: the expected counts for one background photon of the band."""
        model = self._smooth_model
        return model * self.fit.correction.envelope.ravel()[self.cells.square_index] if self.fit.correction else model
