"""Counts the artefacts that give an alert, among those that pass the bare maximum of a model's significances."""

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from grbtrigger.burst_parameters import MAX_BURST_OFFSET, draw_position
from grbtrigger.evaluation.labels import get_model_labels
from grbtrigger.evaluation.pulses import PULSE_TYPE_COUNT, compute_t90_s, create_pulse
from grbtrigger.evaluation.shared_search import SharedSearch
from grbtrigger.monte_carlo import EMPTY_FIELD, SimulatedStream, create_fixed_pointing_stream, derive_seeds
from grbtrigger.training.run_files import group_files_by_run
from grbtrigger.workers import ALL_CORES, Workers
from models.model import Model
from simulator.artefacts import Artefact, NoisyPixels, Patch, Trail
from simulator.injection import inject_transients
from simulator.instrument import load_telescope
from simulator.random_artefacts import ARTEFACT_TYPES, ArtefactType, draw_artefact, scale_artefact
from simulator.sampling import draw_log_uniform
from trigger.data.arrays import Bools
from trigger.data.coordinates import Position
from trigger.data.events import Batch
from trigger.data.response import Response
from trigger.errors import InputError
from trigger.io.data_store import EventFileIndex
from trigger.io.event_files.reader import read_batches
from trigger.search.detection.detector import BurstDetector
from trigger.search.settings import SearchSettings
from trigger.search.window.outputs import ImagingCandidates

_SIGMA_RANGE = (6, 60)
"""Of the excess in a PSF-sized aperture, drawn log-uniformly: from the threshold to ten times that."""
_SIZE_FACTOR_RANGE = (0.7, 1.4)
"""Multiplies a size from the training population, so that some sizes are outside the range of the training data."""
_START_RANGE_S = (100, 400)
"""An artefact starts after the first fits of the acceptance."""
_MAX_DURATION_S, _END_MARGIN_S = 600.0, 10.0
"""A trial ends this long after the artefact's start or after its end, whichever is earlier."""


def measure_artefact_rejection(
    models: Sequence[Model],
    *,
    artefact_count: int = 30,
    files: Sequence[Path] = (),
    settings: SearchSettings | None = None,
    seed: int = 0,
    irf: Path | None = None,
    workers: Workers = ALL_CORES,
) -> dict[str, Any]:
    """Add `artefact_count` artefacts of each type, one at a time, to the runs in `files` or else to an empty field."""
    settings = settings or SearchSettings()
    seeds = derive_seeds(seed, "artefacts", artefact_count)
    if files:
        runs = group_files_by_run(EventFileIndex(files).runs)
        run_jobs = [(paths, seeds[index :: len(runs)]) for index, paths in enumerate(runs[:artefact_count])]
        run_outcomes = workers.map_jobs(partial(_run_real_trials, models, settings, irf), run_jobs, "Artefacts")
        outcomes = np.concatenate(run_outcomes)
    else:
        outcomes = np.array(workers.map_jobs(partial(_run_simulated_trials, models, settings, irf), seeds, "Artefacts"))
    passed_counts, alerted_counts = outcomes.sum(axis=0).transpose(1, 2, 0).tolist()
    labels = get_model_labels(models)
    return {
        "background": f"{len(runs)} runs" if files else "simulated",
        "artefacts_a_type": artefact_count,
        "types": ARTEFACT_TYPES,
        "passed_maximum": dict(zip(labels, passed_counts, strict=True)),
        "alerted": dict(zip(labels, alerted_counts, strict=True)),
    }


def draw_unseen_artefact(
    rng: np.random.Generator,
    artefact_type: ArtefactType,
    response: Response,
    pointing: Position,
    position: Position,
    start_s: float,
) -> Artefact:
    """Draw an artefact of the training population, and change its size and, unless it is a trail, its pulse shape."""
    sigma, size_factor = draw_log_uniform(rng, _SIGMA_RANGE), draw_log_uniform(rng, _SIZE_FACTOR_RANGE)
    artefact = draw_artefact(rng, artefact_type, response, pointing, position, start_s, sigma)
    size_name = "radius_deg" if isinstance(artefact, Patch | NoisyPixels) else "sigma_deg"
    shape = artefact.shape
    if not isinstance(artefact, Trail):
        shape = create_pulse(int(rng.integers(PULSE_TYPE_COUNT)), compute_t90_s(shape))
    changes = {
        size_name: size_factor * getattr(artefact, size_name),
        "time_s": start_s - shape.span_s[0],
        "shape": shape,
    }
    return scale_artefact(artefact.model_copy(update=changes), response, pointing, sigma)


def draw_artefact_trials(
    seed: int, response: Response, pointing: Position, epoch_s: float
) -> list[tuple[Artefact, float]]:
    """Return one artefact of each type, with the time at which its trial ends."""
    rng, trials = np.random.default_rng(seed), []
    for artefact_type in ARTEFACT_TYPES:
        position = draw_position(rng, 0, MAX_BURST_OFFSET * response.radius_deg, pointing)
        start_s = epoch_s + rng.uniform(*_START_RANGE_S)
        artefact = draw_unseen_artefact(rng, artefact_type, response, pointing, position, start_s)
        trials.append((artefact, min(start_s + _MAX_DURATION_S, artefact.span_s[1] + _END_MARGIN_S)))
    return trials


def _run_simulated_trials(models: Sequence[Model], settings: SearchSettings, irf: Path | None, seed: int) -> Bools:
    """Return [type, outcome, model]."""
    streams = [
        create_fixed_pointing_stream(stop_s, artefacts=[artefact])
        for artefact, stop_s in draw_artefact_trials(seed, load_telescope(irf).response, EMPTY_FIELD, 0.0)
    ]
    batches = (SimulatedStream(stream, seed + index, irf).simulate_batches() for index, stream in enumerate(streams))
    return np.array([_search_batches(models, settings, each) for each in batches])


def _run_real_trials(
    models: Sequence[Model], settings: SearchSettings, irf: Path | None, job: tuple[list[Path], list[int]]
) -> Bools:
    """Return [seed, type, outcome, model]. `job` is the files of one run and the seeds of its trials."""
    paths, seeds = job
    batches, outcomes = list(read_batches(paths, irf)), []
    min_duration_s = _START_RANGE_S[1] + _END_MARGIN_S
    if not batches or not batches[0].response.is_imaging or batches[-1].stop_s - batches[0].start_s < min_duration_s:
        raise InputError(f"{paths[0]}: artefact injection requires an imaging run of at least {min_duration_s:g} s")
    for seed in seeds:
        for artefact, stop_s in draw_artefact_trials(
            seed, batches[0].response, batches[0].pointing, batches[0].start_s
        ):
            trimmed = [batch.select_interval(batch.start_s, stop_s) for batch in batches if batch.start_s < stop_s]
            injected = (item for item in inject_transients(trimmed, [artefact], seed) if isinstance(item, Batch))
            outcomes.append(_search_batches(models, settings, injected))
    return np.reshape(outcomes, (len(seeds), len(ARTEFACT_TYPES), -1, len(models)))


def _search_batches(models: Sequence[Model], settings: SearchSettings, batches: Iterable[Batch]) -> Bools:
    """Return [outcome, model]: whether any candidate passed the bare maximum, and whether there was any alert."""
    search = SharedSearch([BurstDetector("artefact", model, settings) for model in models], settings)
    has_passed, has_alerted = outcomes = np.zeros((2, len(models)), bool)
    for batch in batches:
        for index, output, alerts in search.process_batch(batch):
            has_passed[index] |= (
                isinstance(output, ImagingCandidates) and search.apply_bare_maximum(index, output).any()
            )
            has_alerted[index] |= bool(alerts)
            if outcomes.all():
                return outcomes
    return outcomes
