"""Tests whether a model's rejection of artefacts loses real bursts: bright ones, and those in difficult conditions."""

from collections.abc import Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np

from grbtrigger.burst_parameters import draw_position
from grbtrigger.evaluation.artefacts import draw_unseen_artefact
from grbtrigger.evaluation.baselines import select_positions
from grbtrigger.evaluation.labels import get_model_labels
from grbtrigger.evaluation.pulses import compute_quantile_time_s, create_scaled_burst
from grbtrigger.evaluation.shared_search import SharedSearch
from grbtrigger.monte_carlo import EMPTY_FIELD, SimulatedStream, create_fixed_pointing_stream, derive_seeds
from grbtrigger.workers import ALL_CORES, Workers
from models.model import Model
from simulator.instrument import load_telescope
from simulator.random_artefacts import ARTEFACT_TYPES
from simulator.sampling import draw_log_uniform
from simulator.scenario import Burst, Stream
from trigger.data.arrays import Bools
from trigger.data.coordinates import Position, compute_separation_deg
from trigger.data.response import Response
from trigger.search.detection.detector import BurstDetector
from trigger.search.settings import SearchSettings
from trigger.search.window.outputs import ImagingCandidates

Condition = Literal["nominal", "wide PSF", "field's edge", "second burst", "artefact elsewhere"]
CONDITIONS: tuple[Condition, ...] = get_args(Condition)
RELATIVE_FLUXES = (2, 4, 10, 100, 10_000)
"""In units of `estimate_threshold_flux`. Only at the first are many bursts below the threshold."""

_DURATION_RANGE_S, _REDSHIFTS = (1, 100), (0, 0.42, 1.1, 2)
_START_RANGE_S = (100, 200)
"""A burst starts after the first fits of the acceptance."""
_WIDE_PSF_SCALE = 1.3
_OFFSET_RANGE, _EDGE_OFFSET_RANGE = (0.1, 0.6), (0.85, 0.95)
"""In units of the field's radius."""
_SECOND_BURST_DISTANCE_DEG = (0.7, 1.2)
_MIN_ARTEFACT_DISTANCE, _MAX_ARTEFACT_OFFSET = 0.6, 0.9
"""From the burst and from the pointing to the artefact's center, in units of the field's radius."""
_MATCH_RADIUS_DEG = 0.35
"""Half of the smallest distance to the second burst."""
_END_FRACTION, _END_MARGIN_S = 0.97, 1.0
"""A trial ends this long after this fraction of the fluence."""
_BATCH_S = 8.0
"""A trial stops once every model has found the burst, so short batches save time on bright ones."""


def measure_veto_losses(
    models: Sequence[Model],
    *,
    burst_count: int = 30,
    seed: int = 0,
    irf: Path | None = None,
    workers: Workers = ALL_CORES,
) -> dict[str, Any]:
    """Search `burst_count` bursts at each condition and flux, blind and at the default false-alarm rate.

    Each count in the report is [condition, flux]. A burst is *vetoed* if it passed the bare maximum but gave no alert.
    """
    jobs = list(enumerate(derive_seeds(seed, "veto", burst_count)))
    outcomes = np.array(workers.map_jobs(partial(_run_trials, models, irf), jobs, "Veto"))
    has_passed, is_found = outcomes.transpose(3, 4, 0, 1, 2)
    counts = {"passed_maximum": has_passed, "found": is_found, "vetoed": has_passed & ~is_found}
    return {"bursts_a_point": burst_count, "conditions": CONDITIONS, "relative_fluxes": RELATIVE_FLUXES} | {
        key: dict(zip(get_model_labels(models), flags.sum(axis=1).tolist(), strict=True))
        for key, flags in counts.items()
    }


def _run_trials(models: Sequence[Model], irf: Path | None, job: tuple[int, int]) -> Bools:
    """Return [condition, flux, outcome, model]. `job` is a pulse type and a seed."""
    pulse_type, seed = job
    rng, response, outcomes = np.random.default_rng(seed), load_telescope(irf).response, []
    for condition, relative_flux in product(CONDITIONS, RELATIVE_FLUXES):
        stream = _draw_stream(rng, response, condition, pulse_type, relative_flux)
        outcomes.append(_search_stream(models, SimulatedStream(stream, int(rng.integers(2**63)), irf)))
    return np.reshape(outcomes, (len(CONDITIONS), len(RELATIVE_FLUXES), -1, len(models)))


def _draw_stream(
    rng: np.random.Generator, response: Response, condition: Condition, pulse_type: int, relative_flux: float
) -> Stream:
    """Return a stream whose first burst is the one to find."""
    duration_s, redshift = draw_log_uniform(rng, _DURATION_RANGE_S), float(rng.choice(_REDSHIFTS))
    start_s = rng.uniform(*_START_RANGE_S)

    def create_burst_at(position: Position) -> Burst:
        return create_scaled_burst(response, position, start_s, pulse_type, duration_s, relative_flux, redshift)

    min_offset, max_offset = _EDGE_OFFSET_RANGE if condition == "field's edge" else _OFFSET_RANGE
    position = draw_position(rng, min_offset * response.radius_deg, max_offset * response.radius_deg)
    bursts, artefacts = [create_burst_at(position)], []
    if condition == "wide PSF":
        bursts = [bursts[0].model_copy(update={"psf_scale": _WIDE_PSF_SCALE})]
    elif condition == "second burst":
        bursts.append(create_burst_at(draw_position(rng, *_SECOND_BURST_DISTANCE_DEG, position)))
    elif condition == "artefact elsewhere":
        artefact_type = ARTEFACT_TYPES[int(rng.integers(len(ARTEFACT_TYPES)))]
        artefact_position = _draw_artefact_position(rng, response, position)
        artefact = draw_unseen_artefact(rng, artefact_type, response, EMPTY_FIELD, artefact_position, start_s)
        artefacts.append(artefact.model_copy(update={"time_s": bursts[0].time_s}))
    stop_s = bursts[0].time_s + compute_quantile_time_s(bursts[0].shape, _END_FRACTION) + _END_MARGIN_S
    return create_fixed_pointing_stream(stop_s, bursts=bursts, artefacts=artefacts)


def _draw_artefact_position(rng: np.random.Generator, response: Response, burst_position: Position) -> Position:
    """Draw a position in the field, away from the burst."""
    min_distance_deg = _MIN_ARTEFACT_DISTANCE * response.radius_deg
    while True:
        position = draw_position(rng, 0, _MAX_ARTEFACT_OFFSET * response.radius_deg)
        if compute_separation_deg(*position, burst_position) > min_distance_deg:
            return position


def _search_stream(models: Sequence[Model], stream: SimulatedStream) -> Bools:
    """Return [outcome, model]: whether a candidate at the first burst passed the bare maximum, and an alert did."""
    position, settings = (stream.stream.bursts[0].ra, stream.stream.bursts[0].dec), SearchSettings()
    search = SharedSearch([BurstDetector("veto", model, settings) for model in models], settings)
    has_passed, is_found = outcomes = np.zeros((2, len(models)), bool)
    for batch in stream.simulate_batches(_BATCH_S):
        for index, output, alerts in search.process_batch(batch):
            if isinstance(output, ImagingCandidates):
                is_near = select_positions(output.pointing.field, position, _MATCH_RADIUS_DEG)
                has_passed[index] |= search.apply_bare_maximum(index, output)[
                    is_near[output.table.position_index]
                ].any()
            ra, dec = np.reshape([(alert.ra, alert.dec) for alert in alerts], (-1, 2)).T
            is_found[index] |= (compute_separation_deg(ra, dec, position) <= _MATCH_RADIUS_DEG).any()
            if outcomes.all():
                return outcomes
    return outcomes
