"""The sensitivity of an ideal detector: the likelihood ratio for a known pulse shape, spectrum and flux."""

import numpy as np
from scipy.optimize import brentq
from scipy.stats import chi2

from grbtrigger.evaluation.pulses import PulseShape
from simulator.spectra import PAPER_AMPLITUDE
from trigger.data.response import Response
from trigger.search.templates.energy_bands import ANNULUS_AREA_DEG2, build_energy_bands
from trigger.search.templates.spectra import SpectralTemplate
from trigger.search.templates.weights import build_weights

_TIME_SAMPLE_COUNT = 400
_RATE_LEVEL_COUNT = 50
"""Changes the limit by less than 0.2 %."""
_TRIALS_SIGMA = 5.5
"""The field's trials are evaluated at this significance, which is near the blind threshold."""
_LOG_FLUX_LIMIT = 15
"""The root is bracketed within this many e-folds of a flux of 1."""


def compute_limit_flux(
    response: Response, template: SpectralTemplate, offset_deg: float, shape: PulseShape, far_hz: float, blind: bool
) -> float:
    """Return the peak flux at which the ideal detector finds half of the bursts. It is calculated, not simulated.

    The flux solves ∫∫ ((s + b) ln(1 + s/b) − s) dΩ dt = ln(ν / far_hz) − median(χ²ₖ) / 2. The left side is the
    log-likelihood ratio of the expected counts (the Asimov data set). ν is the matched filter's crossing rate by Rice's
    formula, times the field's trials if `blind`. The χ² term is the gain from fitting k parameters: the time, and if
    `blind` the position.
    """
    bands, offset = build_energy_bands(response, template), np.array(offset_deg)
    source = bands.compute_source_density(offset, template, PAPER_AMPLITUDE)
    background = bands.compute_background_density(offset)[:, None]
    time_s, step_s = np.linspace(*shape.span_s, _TIME_SAMPLE_COUNT, retstep=True)
    rate = shape.evaluate(time_s)
    crossing_rate_hz = np.sqrt(np.sum(np.diff(rate) ** 2) / np.sum(rate**2)) / step_s / (2 * np.pi)
    if blind:
        # At half the search's pixel size, the loss from the grid is negligible.
        weights = build_weights(response, bands.pixel_size_deg / 2, (template,))
        crossing_rate_hz *= weights.compute_trials(np.array(_TRIALS_SIGMA))
    required_log_ratio = np.log(crossing_rate_hz / far_hz) - chi2.median(3 if blind else 1) / 2

    # Times with nearly equal rates contribute equally, so the integral over time is one over levels of the rate.
    sample_counts, edges = np.histogram(rate, _RATE_LEVEL_COUNT)
    levels = np.histogram(rate, edges, weights=rate)[0] / np.maximum(sample_counts, 1)

    def compute_deficit(log_flux: float) -> float:
        signal = np.exp(log_flux) * levels[:, None, None] * source
        log_ratio_density = (signal + background) * np.log1p(signal / background) - signal
        return required_log_ratio - step_s * np.sum(sample_counts @ (log_ratio_density @ ANNULUS_AREA_DEG2))

    return float(np.exp(brentq(compute_deficit, -_LOG_FLUX_LIMIT, _LOG_FLUX_LIMIT, xtol=1e-3)))
