"""The kernel sums of one run's fitted acceptance, and their errors. K is each band's Gaussian kernel."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np

from trigger.data.arrays import Floats
from trigger.followup.field import Field
from trigger.search.background.cells import TERM_COUNT


@dataclass(frozen=True, eq=False)
class AcceptanceMaps:
    """The fields are those of `BackgroundFit`. Each map is computed on first use, and serves every stack of the fit."""

    field: Field
    expected: Floats
    cell_expected: Floats
    precision: Floats

    @cached_property
    def background_sum(self) -> Floats:
        """[band, y, x]: K ∗ expected, for the whole run."""
        return self.field.convolve(self.expected) + 1e-20

    @cached_property
    def background_variance(self) -> Floats:
        """[band, y, x]: K² ∗ expected."""
        return self.field.convolve(self.expected, power=2) + 1e-20

    @cached_property
    def shape_covariance(self) -> Floats:
        """[band, band, y, x]: the covariance of the relative errors of K ∗ expected, at fixed totals and sources."""
        field, cell_expected = self.field, self.cell_expected
        band_count, basis = field.band_count, field.cells.basis[1:]
        precision = self.precision[:, :TERM_COUNT, :, :TERM_COUNT]
        covariance = np.linalg.inv(precision.reshape(band_count * TERM_COUNT, -1)).reshape(precision.shape)
        mean_basis = cell_expected @ basis.T / cell_expected.sum(axis=1, keepdims=True)
        gradients = field.average_cells(basis, cell_expected) - mean_basis[..., None, None].astype(np.float32)
        gradients = gradients.reshape(band_count, len(basis), -1)
        result = np.empty((band_count, band_count, gradients.shape[-1]), np.float32)
        for first, second in combinations_with_replacement(range(band_count), 2):
            projected = covariance[first, 1:, second, 1:].astype(np.float32) @ gradients[second]
            result[first, second] = result[second, first] = np.einsum("tp,tp->p", gradients[first], projected)
        return result.reshape(band_count, band_count, field.view.side, -1)
