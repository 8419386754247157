"""The flux at which the follow-up finds half of the afterglows, compared with Li & Ma's test in reflected regions.

Both methods see the same simulated wobble runs, know the burst's position, and need 5σ: the follow-up after its trials,
Li & Ma in one test of the whole observation. A significance scatters symmetrically about a mean that is linear in the
flux, so half of the afterglows are found where a straight-line fit of the significances reaches the threshold.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from grbtrigger.burst_parameters import estimate_threshold_flux
from grbtrigger.evaluation.followup_streams import (
    DECAY_INDEX,
    WOBBLE_OFFSET_DEG,
    compute_final_report,
    create_afterglow,
    create_notice,
    derive_trial_seeds,
    draw_afterglow_columns,
    inject_afterglow,
    simulate_wobble_runs,
)
from grbtrigger.monte_carlo import EMPTY_FIELD
from simulator import field
from simulator.instrument import load_telescope
from trigger.data.arrays import Floats
from trigger.data.coordinates import Position, compute_separation_deg
from trigger.data.events import Batch
from trigger.search.background.significance import compute_li_ma_significance
from trigger.search.templates import energy_bands
from trigger.search.templates.weights import APERTURE_RADIUS_DEG

REDSHIFTS = (0.08, 0.42, 1.1)
THRESHOLD_SIGMA = 5.0
_OFF_REGION_COUNT = 3
_FOLLOW_UP_FLUX_RANGE, _LI_MA_FLUX_RANGE = (0.8, 1.7), (1.2, 5.0)
"""Fluxes are spread over these multiples of an ideal test's flux. Each range contains its method's result."""
_LI_MA_FLUX_COUNT = 8
"""Li & Ma's test is cheap, so each background is tested with this many afterglows."""
_BOOTSTRAP_SAMPLE_COUNT = 200


class Observation(NamedTuple):
    delay_s: float
    """From the trigger to the first run."""
    run_count: int
    run_s: float


OBSERVATIONS = (Observation(60, 2, 600), Observation(4 * 3600, 6, 1200))


@dataclass(frozen=True)
class FollowUpSensitivity:
    """Fluxes are those at the start of the observation, as the simulator's factor on the paper's spectrum."""

    redshift: float
    delay_s: float
    duration_s: float
    followup_flux: float
    li_ma_flux: float
    gain: float
    gain_error: float
    ideal_gain: float
    """Calculated for a test that knows the spectrum, the light curve and the background, and has no trials."""


def evaluate_followup(
    trial_count: int, seed: int, observations: Sequence[Observation] = OBSERVATIONS
) -> list[FollowUpSensitivity]:
    """Simulate `trial_count` backgrounds, 3 or more, for each observation. The notice has no redshift."""
    seeds = np.array(derive_trial_seeds(seed, len(observations) * trial_count), np.uint64).reshape(-1, trial_count)
    results = []
    for observation, trial_seeds in zip(observations, seeds.tolist(), strict=True):
        trials = [
            list(_run_trial(observation, trial_seed, (index + 0.5) / trial_count))
            for index, trial_seed in enumerate(trial_seeds)
        ]
        for redshift, points in zip(REDSHIFTS, np.swapaxes(trials, 0, 1), strict=True):
            ideal_flux = _estimate_ideal_flux(observation, redshift)
            followup_flux, li_ma_flux = _fit_threshold_fluxes(points)
            rng = np.random.default_rng(0)
            resampled = [_fit_threshold_fluxes(rng.choice(points, trial_count)) for _ in range(_BOOTSTRAP_SAMPLE_COUNT)]
            low_gain, high_gain = np.percentile([li_ma / followup for followup, li_ma in resampled], [16, 84])
            duration_s = observation.run_count * observation.run_s
            gains = li_ma_flux / followup_flux, float(high_gain - low_gain) / 2, li_ma_flux / ideal_flux
            results.append(
                FollowUpSensitivity(redshift, observation.delay_s, duration_s, followup_flux, li_ma_flux, *gains)
            )
    return results


def count_reflected_regions(
    ra_deg: Floats, dec_deg: Floats, pointing: Position, target: Position, radius_deg: float, off_count: int
) -> Floats:
    """Return (n_on, n_off). The off regions are the target's, rotated about the pointing in equal steps."""
    offset = complex(*field.convert_from_sky(target, pointing))
    centers = offset * np.exp(2j * np.pi * np.arange(off_count + 1) / (off_count + 1))
    counts = []
    for center in zip(*field.convert_to_sky(centers.real, centers.imag, pointing), strict=True):
        is_near = np.abs(dec_deg - center[1]) < radius_deg
        counts.append(np.count_nonzero(compute_separation_deg(ra_deg[is_near], dec_deg[is_near], center) < radius_deg))
    return np.array([counts[0], sum(counts[1:])], dtype=float)


def _run_trial(observation: Observation, seed: int, quantile: float) -> Iterator[Floats]:
    """Yield [1 + `_LI_MA_FLUX_COUNT`, (flux, significance)] for each redshift. The first row is the follow-up's."""
    rng, batches = np.random.default_rng(seed), simulate_wobble_runs(observation.run_count, observation.run_s, seed)
    trigger_s = batches[0].start_s - observation.delay_s
    background_counts = np.sum([_count_regions(batch, batch.ra_deg, batch.dec_deg) for batch in batches], axis=0)
    for redshift in REDSHIFTS:
        unit_flux = _estimate_ideal_flux(observation, redshift)
        followup_flux = unit_flux * float(np.interp(quantile, (0, 1), _FOLLOW_UP_FLUX_RANGE))
        burst = create_afterglow(batches, observation.delay_s, followup_flux, redshift)
        injected = inject_afterglow(rng, burst, batches)
        notice = create_notice(trigger_s, EMPTY_FIELD)
        points = [(followup_flux, compute_final_report(notice, injected).significance)]
        for flux in unit_flux * np.linspace(*_LI_MA_FLUX_RANGE, _LI_MA_FLUX_COUNT):
            scaled_burst = burst.model_copy(update={"flux": flux})
            n_on, n_off = background_counts + sum(
                _count_regions(batch, *draw_afterglow_columns(rng, scaled_burst, batch)[1:3]) for batch in batches
            )
            sigma = compute_li_ma_significance(n_on, n_off, 1 / _OFF_REGION_COUNT)
            points.append((flux, math.copysign(sigma, n_on - n_off / _OFF_REGION_COUNT)))
        yield np.array(points)


def _estimate_ideal_flux(observation: Observation, redshift: float) -> float:
    """A constant source with the initial flux has the same signal-to-noise ratio after the time ∫ (t / t₁)^−2α dt."""
    exponent, stop_s = 1 - 2 * DECAY_INDEX, observation.delay_s + observation.run_count * observation.run_s
    equivalent_s = observation.delay_s * ((stop_s / observation.delay_s) ** exponent - 1) / exponent
    # The test statistic is proportional to the time, so this converts the threshold of the estimate to ours.
    equivalent_s *= (energy_bands.THRESHOLD_SIGMA / THRESHOLD_SIGMA) ** 2
    return estimate_threshold_flux(load_telescope().response, WOBBLE_OFFSET_DEG, equivalent_s, redshift=redshift)


def _count_regions(batch: Batch, ra_deg: Floats, dec_deg: Floats) -> Floats:
    return count_reflected_regions(ra_deg, dec_deg, batch.pointing, EMPTY_FIELD, APERTURE_RADIUS_DEG, _OFF_REGION_COUNT)


def _fit_threshold_fluxes(points: Floats) -> tuple[float, float]:
    """Return the follow-up's and Li & Ma's from `points` [trial, row, (flux, significance)]."""
    return _fit_threshold_flux(*points[:, 0].T), _fit_threshold_flux(*points[:, 1:].reshape(-1, 2).T)


def _fit_threshold_flux(fluxes: Floats, significances: Floats) -> float:
    design = np.column_stack([fluxes / fluxes.mean(), np.ones(len(fluxes))])
    slope, intercept = np.linalg.lstsq(design, significances)[0]
    return float((THRESHOLD_SIGMA - intercept) / slope * fluxes.mean())
