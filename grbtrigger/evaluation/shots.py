"""Scores held-out windows with finite shots and gate noise. Every row is sampled: no exact score preselects it."""

from collections.abc import Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import roc_auc_score

from grbtrigger.burst_parameters import draw_position
from grbtrigger.evaluation.artefacts import draw_artefact_trials
from grbtrigger.evaluation.labels import get_model_labels
from grbtrigger.evaluation.pulses import create_scaled_burst
from grbtrigger.evaluation.search_modes import MAX_OFFSET_DEG, MIN_OFFSET_DEG
from grbtrigger.evaluation.sensitivity import DEFAULT_REDSHIFTS
from grbtrigger.monte_carlo import EMPTY_FIELD, SimulatedStream, create_fixed_pointing_stream, derive_seeds
from grbtrigger.workers import ALL_CORES, Workers
from models.inference.backends import DEFAULT_SHOTS, with_backend
from models.inference.measurements import get_quantum_encoding
from models.model import Model
from simulator.instrument import load_telescope
from simulator.sampling import draw_log_uniform
from simulator.scenario import Stream
from trigger.data.arrays import Bools, Floats, Ints
from trigger.data.response import Response
from trigger.search.detection.model_metadata import read_feature_spec
from trigger.search.features.spec import FeatureSpec
from trigger.search.window.gate import FixedGate
from trigger.search.window.imaging import ImagingWindow
from trigger.search.window.outputs import ImagingCandidates

ERROR_RATES = (0.0, 0.001, 0.01)
"""Of a CX gate and of a readout: none, and about those of the best and of typical present devices."""
_BURST, _BACKGROUND, _ARTEFACT = range(3)
_BACKGROUNDS_PER_JOB = 2
"""A job also has one burst at each of `DEFAULT_REDSHIFTS` and one artefact of each type."""
_GATE_SIGMA = 4.2
_BACKGROUND_S = 600.0
"""The highest significance in this time is about 5σ, so nearly every background stream reaches the gate."""
_DURATION_RANGE_S, _RELATIVE_FLUX_RANGE = (1, 100), (1, 4)
"""Drawn log-uniformly. The flux is in units of `estimate_threshold_flux`; shots matter most for faint bursts."""
_BURST_START_S = 100.0
_BOOTSTRAP_SAMPLE_COUNT = 100


def measure_shot_losses(
    models: Sequence[Model],
    *,
    job_count: int = 30,
    seed: int = 0,
    irf: Path | None = None,
    workers: Workers = ALL_CORES,
) -> dict[str, Any]:
    """Return each model's area under the ROC curve (AUC): exact, and for a quantum model sampled at each error rate.

    A row is the most significant candidate of one stream. Bursts are tested against background, and against artefacts.
    """
    specs = [read_feature_spec(model) for model in models]
    jobs = list(enumerate(derive_seeds(seed, "shots", job_count)))
    rows_by_spec = {}
    for spec in dict.fromkeys(specs):
        rows = [row for each in workers.map_jobs(partial(_collect_rows, spec, irf), jobs, "Windows") for row in each]
        rows_by_spec[spec] = tuple(map(np.array, zip(*rows, strict=True)))
    quantum_indices = [index for index, model in enumerate(models) if get_quantum_encoding(model)]
    cases = list(product(quantum_indices, ERROR_RATES))
    sampling_jobs = [(models[index], rows_by_spec[specs[index]][1], error_rate) for index, error_rate in cases]
    sampled_scores = dict(
        zip(cases, workers.map_jobs(partial(_sample_scores, seed), sampling_jobs, "Shots"), strict=True)
    )

    results = {}
    for index, (label, model) in enumerate(zip(get_model_labels(models), models, strict=True)):
        classes, inputs = rows_by_spec[specs[index]]
        scores_by_rate = {rate: scores for (each, rate), scores in sampled_scores.items() if each == index}
        results[label] = _summarize_scores(classes, model.decision_function(inputs), scores_by_rate)
    return {"shots": DEFAULT_SHOTS, "error_rates": ERROR_RATES, "entrants": results}


def _summarize_scores(classes: Ints, exact_scores: Floats, scores_by_rate: dict[float, Floats]) -> dict[str, Any]:
    """Return the results against each class of negatives. All arrays are [row]."""
    summary = {}
    for name, negative_class in ("background", _BACKGROUND), ("artefacts", _ARTEFACT):
        rows = np.isin(classes, (_BURST, negative_class))
        is_burst = classes[rows] == _BURST
        summary[name] = {
            "burst_count": int(is_burst.sum()),
            "negative_count": int((~is_burst).sum()),
            "exact_auc": float(roc_auc_score(is_burst, exact_scores[rows])),
            "sampled": [
                {"error_rate": rate} | compare_auc(is_burst, exact_scores[rows], scores[rows])
                for rate, scores in scores_by_rate.items()
            ],
        }
    return summary


def compare_auc(is_positive: Bools, exact_scores: Floats, sampled_scores: Floats) -> dict[str, float]:
    """Return the sampled AUC and its loss from the exact one, with the loss's error from a stratified bootstrap."""

    def compute_loss(rows: Ints) -> float:
        labels = is_positive[rows]
        return float(roc_auc_score(labels, exact_scores[rows]) - roc_auc_score(labels, sampled_scores[rows]))

    rng, strata = np.random.default_rng(0), (np.flatnonzero(is_positive), np.flatnonzero(~is_positive))
    losses = [
        compute_loss(np.concatenate([rng.choice(rows, len(rows)) for rows in strata]))
        for _ in range(_BOOTSTRAP_SAMPLE_COUNT)
    ]
    return {
        "auc": float(roc_auc_score(is_positive, sampled_scores)),
        "auc_loss": compute_loss(np.arange(len(is_positive))),
        "auc_loss_error": float(np.std(losses)),
    }


def _sample_scores(seed: int, job: tuple[Model, Floats, float]) -> Floats:
    model, inputs, error_rate = job
    return with_backend(model, "aer", noise=error_rate or None, seed=seed).decision_function(inputs)


def _collect_rows(spec: FeatureSpec, irf: Path | None, job: tuple[int, int]) -> list[tuple[int, Floats]]:
    """Return the class and the inputs of each stream that reaches the gate. `job` is a pulse type and a seed."""
    pulse_type, seed = job
    rng, response = np.random.default_rng(seed), load_telescope(irf).response
    streams = [(_BURST, _draw_burst_stream(rng, response, pulse_type, redshift)) for redshift in DEFAULT_REDSHIFTS]
    streams += [(_BACKGROUND, create_fixed_pointing_stream(_BACKGROUND_S))] * _BACKGROUNDS_PER_JOB
    for artefact, stop_s in draw_artefact_trials(seed, response, EMPTY_FIELD, 0.0):
        streams.append((_ARTEFACT, create_fixed_pointing_stream(stop_s, artefacts=[artefact])))
    rows = [
        (label, _find_top_row(spec, SimulatedStream(each, int(rng.integers(2**63)), irf))) for label, each in streams
    ]
    return [(label, inputs) for label, inputs in rows if inputs is not None]


def _draw_burst_stream(rng: np.random.Generator, response: Response, pulse_type: int, redshift: float) -> Stream:
    duration_s, relative_flux = draw_log_uniform(rng, _DURATION_RANGE_S), draw_log_uniform(rng, _RELATIVE_FLUX_RANGE)
    position = draw_position(rng, MIN_OFFSET_DEG, MAX_OFFSET_DEG)
    burst = create_scaled_burst(response, position, _BURST_START_S, pulse_type, duration_s, relative_flux, redshift)
    return create_fixed_pointing_stream(burst.span_s[1] + 1, bursts=[burst])


def _find_top_row(spec: FeatureSpec, stream: SimulatedStream) -> Floats | None:
    """Return the inputs of the candidate with the highest significance, or None if none reaches the gate."""
    window, top_sigma, top_inputs = ImagingWindow(spec, FixedGate(_GATE_SIGMA)), 0.0, None
    for batch in stream.simulate_batches():
        for output in window.process_batch(batch):
            if isinstance(output, ImagingCandidates):
                sigma = spec.compute_max_significance(output.table.features)
                if sigma.max() > top_sigma:
                    top_sigma, top_inputs = float(sigma.max()), spec.compute_inputs(output.table)[sigma.argmax()]
    return top_inputs
