"""Searches the independent parts of an archive, in one process or in several, with the same results."""

from collections.abc import Callable, Iterable, Iterator

from grbtrigger.job_runner import JobRunner
from grbtrigger.scanning.part_search import (
    MIN_GAP_S,
    PartJob,
    SearchResult,
    generate_results,
    get_peak_time,
    search_part,
    warm_up_part,
)
from trigger.data import timescales
from trigger.data.alerts import Alert
from trigger.data.coverage import Coverage
from trigger.data.status import SearchSnapshot
from trigger.io.event_files.file_coverage import FileCoverage
from trigger.io.event_files.reader import EventFileReader
from trigger.search.pipeline import Search
from trigger.search.settings import SearchSettings

_BLOCK_PARTS_PER_PROCESS = 16
"""Parts are started longest first within blocks of this many for each process, so that the processes end together.
A larger block would delay the first records."""


def search_files(
    search: Search,
    reader: EventFileReader,
    total: Coverage,
    runner: JobRunner,
    with_snapshots: bool = False,
    track_progress: Callable[[Iterable[SearchResult]], Iterable[SearchResult]] = iter,
) -> Iterator[tuple[Alert, SearchSnapshot | None]]:
    """Yield the alerts that `search` would give, each with the sky map at its burst's peak if `with_snapshots` is set.

    This completes `reader.coverage`, in which a file of which nothing was searched gets an `error`. The coverage is
    also added to `total`, in which the time of merged files counts once.
    """
    # A worker needs none of the other settings, which include passwords.
    settings = SearchSettings.model_construct(
        **{name: getattr(search.settings, name) for name in SearchSettings.model_fields}
    )
    readers = reader.split_at_gaps(MIN_GAP_S)
    jobs = [
        PartJob(each, search.stream, search.model, settings, each is readers[-1], with_snapshots) for each in readers
    ]
    # A sampler is one connection or one sequence of random numbers, which processes cannot share.
    process_count = 1 if search.model.backend else runner.count_processes(len(jobs), len(reader.runs))
    if process_count > 1:
        results = _search_in_parallel(jobs, runner, process_count)
    elif with_snapshots:
        results = (search_part(job)[0] for job in jobs)
    else:
        results = (result for job in jobs for result in generate_results(job))
    for result in track_progress(results):
        total.add(result.coverage)
        for name in result.response_names:
            reader.warn_of_assumptions(name)
        for alert in result.alerts:
            yield alert.with_send_time(timescales.get_current_time_s()), result.snapshots.get(get_peak_time(alert))

    for file in reader.coverage:
        # Most runs of an archive do not contain the target.
        if not file.error and file.searched_s <= 0 and not (file.off_target_s and total.searched_s):
            file.error = "; ".join(file.unsearched_s) or "no observed time"


def _search_in_parallel(jobs: list[PartJob], runner: JobRunner, process_count: int) -> Iterator[SearchResult]:
    """Start the processes at once, because a progress bar's thread must not run during a fork."""
    block_size = _BLOCK_PARTS_PER_PROCESS * process_count
    order = sorted(range(len(jobs)), key=lambda index: (index // block_size, -jobs[index].reader.observation_time_s))
    if runner.is_forked:
        warm_up_part(jobs[order[0]])
    outputs = runner.map_jobs(search_part, [jobs[index] for index in order], process_count)
    return _collect_results(jobs, zip(order, outputs, strict=True))


def _collect_results(
    jobs: list[PartJob], outputs: Iterable[tuple[int, tuple[SearchResult, list[FileCoverage]]]]
) -> Iterator[SearchResult]:
    """Yield the results in the order of `jobs`, after copying the files' coverage. `outputs` has each job's index."""
    completed, next_index = {}, 0
    for index, (result, files) in outputs:
        for original, copy in zip(jobs[index].reader.coverage_by_run.values(), files, strict=True):
            vars(original).update(vars(copy))
        # The progress advances at once, while the alerts may have to wait for an earlier part.
        yield SearchResult(result.duration_s)
        completed[index], result.duration_s = result, 0.0
        while next_index in completed:
            yield completed.pop(next_index)
            next_index += 1
