"""Decides how many processes check and search event files, and runs their jobs through joblib.

joblib is imported only when there are several jobs, because that takes 3 % of the scan of one run.
"""

import sys
from collections.abc import Callable, Iterator
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache

from trigger.errors import InputError, RunError

_MIN_FILE_COUNT = 16
"""A new process takes as long to import the libraries as the search of about half as many runs."""
_MIN_FORKED_FILE_COUNT = 3
"""Preparing a fork takes about as long as the search of one run."""


@dataclass(frozen=True)
class JobRunner:
    """Uses joblib's active backend: local processes, unless `joblib.parallel_config` selects another, such as Dask."""

    process_count: int | None = None
    """None is one for each core of the backend, or one in all if there are few files."""
    select_fork_backend: Callable[[], None] | None = None
    """If set, it is called before each parallel call."""

    def __post_init__(self) -> None:
        if self.process_count is not None and not (isinstance(self.process_count, int) and self.process_count >= 1):
            raise InputError(f"jobs must be a positive integer, or None for all cores; got {self.process_count!r}")

    @property
    def is_forked(self) -> bool:
        """Whether the processes inherit the kernels that this one has loaded."""
        return self.select_fork_backend is not None

    def count_processes(self, job_count: int, file_count: int) -> int:
        min_file_count = _MIN_FORKED_FILE_COUNT if self.is_forked else _MIN_FILE_COUNT
        if job_count < 2 or (self.process_count is None and file_count < min_file_count):
            return 1
        from joblib import effective_n_jobs

        return min(self.process_count or effective_n_jobs(-1), job_count)

    def map_files[J, R](self, function: Callable[[J], R], jobs: list[J]) -> Iterator[R]:
        """Like `map`, for jobs of one file each."""
        process_count = self.count_processes(len(jobs), len(jobs))
        return self.map_jobs(function, jobs, process_count) if process_count > 1 else map(function, jobs)

    def map_jobs[J, R](self, function: Callable[[J], R], jobs: list[J], process_count: int) -> Iterator[R]:
        """Start the jobs, and return an iterator of their results in the same order."""
        from joblib import Parallel, delayed

        if self.select_fork_backend:
            self.select_fork_backend()
        parallel = Parallel(process_count, return_as="generator", batch_size=1)
        return _translate_errors(parallel(delayed(function)(job) for job in jobs))


@contextmanager
def open_command_runner(process_count: int | None) -> Iterator[JobRunner]:
    """Yield the runner of a command that has started no thread. On Linux its processes are forked, which is fast."""
    if sys.platform != "linux":
        yield JobRunner(process_count)
        return
    with ExitStack() as stack:

        @cache
        def select_fork_backend() -> None:
            from grbtrigger.fork_backend import use_forked_workers

            stack.enter_context(use_forked_workers())

        yield JobRunner(process_count, select_fork_backend)


def _translate_errors[R](results: Iterator[R]) -> Iterator[R]:
    try:
        yield from results
    except BrokenProcessPool:
        raise RunError("a worker process was killed, probably for lack of memory; lower --jobs") from None
