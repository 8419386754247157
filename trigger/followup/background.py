"""Fits the background of one run, together with the sources in its field.

The model of the counts is μ[band, cell] = E + Σ a[band, source] T, where E = livetime × response × exp(θ[band] @ basis)
is the acceptance model of the trigger, and T is a source's image. The source amplitudes are free in each band, so a
source biases the background neither through its spectrum nor through a flare. Unlike the trigger's fit, this one masks
nothing and returns its covariance, so the tests can account exactly for having been made on the fitted photons.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from trigger.data.arrays import Bools, Floats
from trigger.data.catalog import KnownSource
from trigger.followup.acceptance_maps import AcceptanceMaps
from trigger.followup.quality import UsableRun, measure_misfit
from trigger.search.background.cells import TERM_COUNT
from trigger.search.background.known_sources import select_sources

_SHARED_PRIOR_SIGMA = np.array([10, 0.4, 0.4, 0.2, 0.1, 0.2, 0.2, 0.1, 0.1, 0.1, 0.1, 0.4])
_BAND_PRIOR_SIGMA = np.array([3, 0.15, 0.1, 0.05, 0.03, 0.1, 0.1, 0.05, 0.05, 0.05, 0.05, 0.1])
"""[term]: the expected size of the part of θ that all bands share, and of each band's own part."""
_AMPLITUDE_PRIOR_SIGMA = 1e-8
"""In 1/(cm² s TeV): 300 times the Crab Nebula. The prior only matters for a source just outside the field."""
_SOURCE_SHAPE_ERROR = 0.2
"""The relative error of a source's image in a cell, which keeps a bright source's misfit out of the background."""
_MAX_SOURCE_FRACTION = 0.1
"""Cells where sources add more than this fraction are used neither to normalize a block nor to test the model."""
_PRIOR_COUNTS = 20.0
"""The weight of the prior on the blocks' shares, in photons. A share that rests on fewer is uncertain by over 20 %."""
_MAX_ITERATIONS, _CONVERGED_STEP = 20, 0.01
"""The error after a Gauss-Newton step of this size in θ is about its square."""


@dataclass(frozen=True, eq=False)
class BackgroundFit:
    run: UsableRun
    sources: list[KnownSource]
    """Those that reach the field."""
    expected: Floats
    """[band, row, column]: the background counts of the whole run."""
    cell_expected: Floats
    """[band, cell]"""
    source_shapes: Floats
    """[band, source, cell]: T, normalized to a sum of 1 over the field."""
    precision: Floats
    """[band, parameter, band, parameter]: the inverse covariance of θ and a, in that order."""
    block_fractions: Floats
    """[block, band]: each block's share of `expected`."""
    source_factors: Floats
    """[block, band, source]: each source's fitted counts over its listed rate, in seconds."""
    relative_errors: list[Floats | None]
    """[block]: the result of `measure_misfit`."""
    maps: AcceptanceMaps

    def select_sources(self, sources: Sequence[KnownSource]) -> BackgroundFit:
        """Return a copy whose other sources are not subtracted from the counts. The acceptance is not refitted."""
        indices = [index for index, source in enumerate(self.sources) if source in sources]
        selected = [self.sources[index] for index in indices]
        return replace(self, sources=selected, source_factors=self.source_factors[..., indices])


def fit_background(run: UsableRun, sources: Sequence[KnownSource]) -> BackgroundFit:
    field, cells, livetime_s = run.field, run.field.cells, run.livetime_s.sum()
    sources = select_sources(sources, field.direction, field.response.radius_deg) if sources else []
    source_rates = np.zeros((field.band_count, len(sources), cells.irf_rate.shape[1]))
    for index, source in enumerate(sources):
        source_rates[:, index] = field.sum_cells(field.get_source_rate(source))
    listed_rates = source_rates.sum(axis=2) + 1e-20
    shapes = source_rates / listed_rates[..., None]
    prior_factors = _AMPLITUDE_PRIOR_SIGMA / np.array([source.amplitude for source in sources])
    amplitude_precision = (prior_factors * livetime_s * listed_rates) ** -2.0

    template = cells.irf_rate * livetime_s
    theta, amplitudes, precision = _fit_model(
        run.cell_counts.sum(axis=0), template, cells.basis, shapes, amplitude_precision
    )
    cell_expected = template * np.exp(theta @ cells.basis)
    expected = field.background_rate * np.exp(np.tensordot(theta.astype(np.float32), field.basis, axes=1))
    expected *= (cell_expected.sum(axis=1) / expected.sum(axis=(1, 2), dtype=float))[:, None, None]

    source_counts = np.einsum("bs,bsc->bc", amplitudes, shapes)
    is_source_free = np.abs(source_counts) < _MAX_SOURCE_FRACTION * cell_expected
    fractions = _estimate_block_fractions((run.cell_counts * is_source_free).sum(axis=2), run.livetime_s)
    block_expected = fractions[..., None] * cell_expected
    block_amplitudes = _fit_block_amplitudes(
        run.cell_counts - block_expected, cell_expected, shapes, amplitude_precision
    )
    return BackgroundFit(
        run,
        sources,
        expected,
        cell_expected,
        shapes,
        precision,
        fractions,
        block_amplitudes / listed_rates,
        _measure_block_misfits(run, block_expected, is_source_free),
        AcceptanceMaps(field, expected, cell_expected, precision),
    )


def _fit_model(
    counts: Floats, template: Floats, basis: Floats, shapes: Floats, amplitude_precision: Floats
) -> tuple[Floats, Floats, Floats]:
    """Return θ [band, term], a [band, source] and their precision, by the Gauss-Newton method.

    It solves Σ D (counts − μ) / variance = prior precision × parameters, where D is the derivative of μ. Without
    sources the variance is μ, and this is the maximum of the Poisson likelihood times the prior.
    """
    band_count, source_count = amplitude_precision.shape
    size, bands = TERM_COUNT + source_count, np.arange(band_count)
    prior = _build_prior_precision(amplitude_precision)
    parameters = np.zeros((band_count, size))
    parameters[:, 0] = np.log((counts.sum(axis=1) + 0.5) / template.sum(axis=1))
    for iteration in range(_MAX_ITERATIONS):
        expected = template * np.exp(parameters[:, :TERM_COUNT] @ basis)
        source_counts = np.einsum("bs,bsc->bc", parameters[:, TERM_COUNT:], shapes)
        derivatives = np.concatenate([expected[:, None] * basis, shapes], axis=1)
        weighted = derivatives / _compute_variance(expected, source_counts)[:, None]
        precision = prior.copy()
        precision[bands, :, bands] += weighted @ derivatives.swapaxes(1, 2)
        score = (weighted @ (counts - expected - source_counts)[..., None]).ravel()
        gradient = score - prior.reshape(score.size, -1) @ parameters.ravel()
        step = np.linalg.solve(precision.reshape(score.size, -1), gradient).reshape(parameters.shape)
        largest_step = np.abs(step[:, :TERM_COUNT]).max(axis=1, keepdims=True)
        # No coefficient moves by more than 1, because the exponential makes a full step overshoot.
        parameters += step / np.maximum(largest_step, 1)
        if largest_step.max() < _CONVERGED_STEP and (iteration or not source_count):
            break
    return parameters[:, :TERM_COUNT], parameters[:, TERM_COUNT:], precision


def _build_prior_precision(amplitude_precision: Floats) -> Floats:
    """Return [band, parameter, band, parameter]."""
    band_count, source_count = amplitude_precision.shape
    identity, size = np.eye(band_count), TERM_COUNT + source_count
    covariance = _SHARED_PRIOR_SIGMA[:, None, None] ** 2 + _BAND_PRIOR_SIGMA[:, None, None] ** 2 * identity
    precision = np.zeros((band_count, size, band_count, size))
    blocks = np.concatenate([np.linalg.inv(covariance), amplitude_precision.T[..., None] * identity])
    precision[:, np.arange(size), :, np.arange(size)] = blocks
    return precision


def _compute_variance(expected: Floats, source_counts: Floats) -> Floats:
    return expected + source_counts.clip(0) + (_SOURCE_SHAPE_ERROR * source_counts) ** 2


def _estimate_block_fractions(counts: Floats, livetime_s: Floats) -> Floats:
    """Return each block's share of each band's `counts` [block, band], which follows clouds and the zenith angle.

    With few counts it tends to the share of all bands, and that to the share of the live time, so it is never 0.
    """
    all_bands = counts.sum(axis=1) + _PRIOR_COUNTS * livetime_s / livetime_s.sum()
    shares = counts + _PRIOR_COUNTS * (all_bands / all_bands.sum())[:, None]
    return shares / shares.sum(axis=0)


def _fit_block_amplitudes(excess: Floats, expected: Floats, shapes: Floats, amplitude_precision: Floats) -> Floats:
    """Return [block, band, source]: the amplitudes of `excess` [block, band, cell], by weighted least squares.

    The weights favor each source's core, so that the source takes few of the photons of a bright burst next to it.
    """
    weighted = shapes**2 / (shapes.max(axis=2, keepdims=True) + 1e-30) / expected[:, None]
    normal_matrix = weighted @ shapes.swapaxes(1, 2) + amplitude_precision[..., None] * np.eye(shapes.shape[1])
    return np.linalg.solve(normal_matrix, weighted @ excess[..., None])[..., 0]


def _measure_block_misfits(run: UsableRun, block_expected: Floats, is_source_free: Bools) -> list[Floats | None]:
    """Test the whole run, which finds a small lasting misfit, and each block, which finds a brief one."""
    counts, expected = run.cell_counts * is_source_free, block_expected * is_source_free
    run_error = measure_misfit(counts.sum(axis=0), expected.sum(axis=0), run.field.cells)
    if len(counts) == 1:
        return [run_error]
    block_errors = (measure_misfit(*block, run.field.cells) for block in zip(counts, expected, strict=True))
    return [
        run_error if error is None else error if run_error is None else np.maximum(error, run_error)
        for error in block_errors
    ]
