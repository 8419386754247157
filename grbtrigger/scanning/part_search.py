"""Searches one independent part of an archive, and attributes its coverage to the files."""

from collections.abc import Iterable, Iterator
from copy import deepcopy
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np

from models.model import Model
from trigger.data.alerts import Alert
from trigger.data.coverage import Coverage
from trigger.data.events import Batch
from trigger.data.status import SearchSnapshot
from trigger.data.timescales import parse_utc
from trigger.io.event_files.file_coverage import FileCoverage
from trigger.io.event_files.segment_reader import SegmentReader
from trigger.search.detection.records import CLOSE_AFTER_STEPS
from trigger.search.geometry.time_intervals import STEP_S, WINDOW_S
from trigger.search.pipeline import Search
from trigger.search.settings import SearchSettings

MIN_GAP_S = WINDOW_S + CLOSE_AFTER_STEPS * STEP_S + 100
"""A gap this long empties the window and closes every burst. The 100 s cover the longest equal bin."""
_PROGRESS_STEP_S = 600.0
"""Batches are split at this much event time, so that a progress bar advances within a long run."""
_WARM_UP_DURATION_S = 1.0
"""A few steps, which call the kernels that take longest to compile."""


@dataclass(frozen=True)
class PartJob:
    reader: SegmentReader
    stream: str
    model: Model
    settings: SearchSettings
    is_last: bool
    """Otherwise a gap of at least `MIN_GAP_S` follows."""
    with_snapshots: bool


@dataclass
class SearchResult:
    """The result of searching some more of a part."""

    duration_s: float = 0.0
    alerts: list[Alert] = field(default_factory=list)
    snapshots: dict[str, SearchSnapshot] = field(default_factory=dict)
    """By `get_peak_time` of the alerts."""
    response_names: list[str] = field(default_factory=list)
    coverage: Coverage = field(default_factory=Coverage)
    """The time of merged files counts once."""


def get_peak_time(alert: Alert) -> str:
    return (alert.peak or alert).data_time


def generate_results(job: PartJob) -> Iterator[SearchResult]:
    """Yield results as the search proceeds, and complete the coverage of the files in `job.reader`."""
    search, batch = Search(job.stream, job.model, job.settings), None
    for batch, parts in job.reader:
        for sub_batch in batch.split(_PROGRESS_STEP_S):
            duration_s, alerts = sub_batch.stop_s - sub_batch.start_s, search.process_batch(sub_batch)
            yield SearchResult(duration_s, alerts, response_names=[batch.response.name])
        yield SearchResult(coverage=_collect_coverage(search, parts))
    if batch is None:
        return
    alerts = []
    if not job.is_last:
        # An empty batch after the gap gives the records that one search of the whole archive would send in it.
        end_s = batch.stop_s + MIN_GAP_S
        alerts = search.process_batch(replace(batch.select_interval(end_s, end_s), stop_s=end_s))
    yield SearchResult(alerts=alerts + search.finish(), coverage=_collect_coverage(search, parts))


def search_part(job: PartJob) -> tuple[SearchResult, list[FileCoverage]]:
    """Return the whole part's result, and the coverage of its files in the order of `job.reader.coverage_by_run`."""
    # The files are read a second time for the snapshots, which must not count their rows again.
    snapshot_job = replace(job, reader=deepcopy(job.reader)) if job.with_snapshots else None
    total = SearchResult()
    for result in generate_results(job):
        total.duration_s += result.duration_s
        total.alerts += result.alerts
        total.response_names += result.response_names
        total.coverage.add(result.coverage)
    if snapshot_job and total.alerts:
        total.snapshots = _take_snapshots(snapshot_job, map(get_peak_time, total.alerts))
    return total, list(job.reader.coverage_by_run.values())


def warm_up_part(job: PartJob) -> None:
    """Load or compile the kernels by searching the start of a part. The coverage of its files does not change."""
    for batch, _ in islice(deepcopy(job.reader), 1):
        stop_s = min(batch.start_s + _WARM_UP_DURATION_S, batch.stop_s)
        Search(job.stream, job.model, job.settings).process_batch(batch.select_interval(batch.start_s, stop_s))


def _take_snapshots(job: PartJob, utc_times: Iterable[str]) -> dict[str, SearchSnapshot]:
    """Repeat the search, and return its sky map at each of `utc_times`, which are those of steps."""
    pending = sorted((round(parse_utc(time) / STEP_S) * STEP_S, time) for time in set(utc_times))
    search, snapshots = Search(job.stream, job.model, job.settings), {}
    for batch, _ in job.reader:
        start_s = batch.start_s
        # The last step of the data ends after them.
        while pending and pending[0][0] < batch.stop_s + STEP_S:
            time_s, utc_time = pending.pop(0)
            if (stop_s := min(time_s, batch.stop_s)) > start_s:
                search.process_batch(batch.select_interval(start_s, stop_s))
                start_s = stop_s
            snapshots[utc_time] = search.get_snapshot(with_sky_map=True)
        if not pending:
            break
        if start_s < batch.stop_s:
            search.process_batch(batch.select_interval(start_s, batch.stop_s))
    return snapshots


def _collect_coverage(search: Search, parts: list[tuple[FileCoverage, Batch]]) -> Coverage:
    """Return the search's coverage since the last call, after adding it to each file of `parts`.

    Merged files share the photons in proportion to those inside the response.
    """
    coverage = search.pop_coverage()
    if coverage.searched_s and (description := search.describe_target_source()):
        coverage.warnings.add(description)
    weights = np.cumsum([0, *(batch.count_photons_in_response() if len(parts) > 1 else 1 for _, batch in parts)])
    photon_counts = np.diff(coverage.searched_photon_count * weights // max(weights[-1], 1))
    for (file, _), photon_count in zip(parts, photon_counts.tolist(), strict=True):
        file.add(replace(coverage, searched_photon_count=photon_count))
    return coverage
