"""Training rows from real runs: their own background, and simulated bursts and artefacts in copies of them."""

import logging
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from grbtrigger.monte_carlo import EMPTY_FIELD, derive_seeds
from grbtrigger.training.labeling import LabeledRows, RowCollector
from grbtrigger.training.run_files import group_files_by_run
from grbtrigger.training.training_streams import (
    BurstSchedule,
    count_artefacts,
    draw_bursts,
    draw_training_artefact,
    get_burst_schedule,
)
from grbtrigger.workers import Workers
from simulator import field
from simulator.artefacts import Artefact
from simulator.injection import inject_transients
from simulator.scenario import Burst
from trigger.data.events import Batch
from trigger.data.truth import Truth
from trigger.errors import InputError
from trigger.io.event_files.reader import EventFileReader, read_batches
from trigger.search.features.spec import FeatureSpec

log = logging.getLogger(__name__)

_MAX_BACKGROUND_SIGMA = 7.0
"""Poisson background reaches this far less often than once in 1000 h, so it indicates a source or a fault."""


class _RunJob(NamedTuple):
    paths: list[Path]
    burst_seeds: list[int]
    artefact_seeds: list[int]
    """One for each copy of the run that receives bursts, or an artefact."""


def collect_rows_from_runs(
    spec: FeatureSpec,
    collect_rows: RowCollector,
    paths: Sequence[Path],
    hours: float,
    seed: int,
    irf: Path | None,
    workers: Workers,
) -> tuple[list[LabeledRows], str]:
    """Return the rows of each run in `paths`, and a description of the runs.

    `hours` sets the number of copies, which is that of the training streams with bursts or artefacts.
    """
    reader = EventFileReader(paths, irf)
    run_files = group_files_by_run(reader.runs)
    burst_copy_count, run_count = get_burst_schedule(spec).count_streams(hours), len(run_files)
    seeds = derive_seeds(seed, "dataset", burst_copy_count + count_artefacts(spec, hours))
    burst_seeds, artefact_seeds = seeds[:burst_copy_count], seeds[burst_copy_count:]
    jobs = [
        _RunJob(files, burst_seeds[index::run_count], artefact_seeds[index::run_count])
        for index, files in enumerate(run_files)
    ]
    results = workers.map_jobs(partial(_collect_run_rows, spec, collect_rows, irf, seed), jobs, "Runs")
    for files, rows in zip(run_files, results, strict=True):
        if (sigma := spec.get_input_significance(rows.background_tail).max(initial=0)) > _MAX_BACKGROUND_SIGMA:
            log.warning(
                "Warning: %s has an excess of %.1fσ, which is labeled as background. "
                "If it is a source, omit the run or give --known-sources.",
                files[0],
                sigma,
            )
    return results, f"{len(reader.runs)} event files, {reader.observation_time_s / 3600:.3g} h"


def inject_bursts(batches: Sequence[Batch], schedule: BurstSchedule, seed: int) -> Iterator[Batch | Truth]:
    """Yield the truths of a training stream's bursts, then a part of one run's `batches` with their photons added."""
    rng = np.random.default_rng(seed)
    return _inject_into_part(rng, batches, draw_bursts(rng, batches[0].response, schedule), schedule.duration_s)


def inject_artefact(batches: Sequence[Batch], seed: int) -> Iterator[Batch | Truth]:
    """As `inject_bursts`, for the artefact of a training stream."""
    rng = np.random.default_rng(seed)
    artefact, duration_s = draw_training_artefact(rng, batches[0].response)
    return _inject_into_part(rng, batches, [artefact], duration_s)


def _inject_into_part(
    rng: np.random.Generator, batches: Sequence[Batch], transients: Sequence[Burst | Artefact], duration_s: float
) -> Iterator[Batch | Truth]:
    """Move the `transients` of a stream of `duration_s` to a random part of the run that is as long, or to all of it.

    They keep their positions relative to the pointing, and their times as fractions of the duration.
    """
    run_start_s, run_stop_s = batches[0].start_s, batches[-1].stop_s
    part_s = min(duration_s, run_stop_s - run_start_s)
    start_s = run_start_s + rng.random() * (run_stop_s - run_start_s - part_s)
    moved = []
    for transient in transients:
        x_deg, y_deg = field.convert_from_sky((transient.ra, transient.dec), EMPTY_FIELD)
        ra, dec = field.convert_to_sky(np.array([x_deg]), np.array([y_deg]), batches[0].pointing)
        time_s = start_s + part_s * transient.time_s / duration_s
        moved.append(transient.model_copy(update={"ra": ra.item(), "dec": dec.item(), "time_s": time_s}))
    overlapping = (batch for batch in batches if batch.stop_s > start_s and batch.start_s < start_s + part_s)
    part = [batch.select_interval(start_s, start_s + part_s) for batch in overlapping]
    return inject_transients(part, moved, int(rng.integers(2**63)))


def _collect_run_rows(
    spec: FeatureSpec, collect_rows: RowCollector, irf: Path | None, seed: int, job: _RunJob
) -> LabeledRows:
    """Take background rows from the unchanged run only, since every copy would repeat them."""
    batches = list(read_batches(job.paths, irf))
    if batches and not batches[0].response.is_imaging:
        raise InputError(f"{job.paths[0]}: burst injection requires imaging data; {batches[0].response.name} has none")
    rows = collect_rows(batches, seed)
    if not batches:
        return rows
    schedule = get_burst_schedule(spec)
    burst_rows = [collect_rows(inject_bursts(batches, schedule, each), each).burst for each in job.burst_seeds]
    artefact_rows = [collect_rows(inject_artefact(batches, each), each).artefact for each in job.artefact_seeds]
    return rows._replace(
        burst=np.concatenate([rows.burst, *burst_rows]), artefact=np.concatenate([rows.artefact, *artefact_rows])
    )
