"""A joblib backend whose processes are forked, and so share this one's imported libraries and compiled kernels.

Each process of joblib's own backend starts a new interpreter, which takes seconds. Forking is safe only on Linux, and
only while no other thread runs, so only the command line uses this backend.
"""

import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import contextmanager
from threading import Thread
from typing import Any

from joblib import ParallelBackendBase, cpu_count, parallel_config


class _ForkBackend(ParallelBackendBase):
    """Each parallel call forks new processes, which inherit what has been loaded since the previous call."""

    supports_retrieve_callback = True

    def __init__(self) -> None:
        super().__init__(nesting_level=0)
        self.executor: ProcessPoolExecutor | None = None

    def effective_n_jobs(self, n_jobs: int) -> int:
        return cpu_count() if n_jobs < 0 else n_jobs

    def configure(self, n_jobs: int = 1, parallel: Any = None, **_: Any) -> int:
        if self.executor:
            self.executor.shutdown()  # This also joins its threads.
        self.executor = ProcessPoolExecutor(n_jobs, multiprocessing.get_context("fork"), _initialize_worker)
        return super().configure(n_jobs, parallel)

    def submit(self, func: Callable[[], Any], callback: Callable[[Future[Any]], None]) -> Future[Any]:
        assert self.executor
        future = self.executor.submit(func)
        future.add_done_callback(callback)
        return future

    def retrieve_result_callback(self, out: Future[Any]) -> Any:
        return out.result()


@contextmanager
def use_forked_workers() -> Iterator[None]:
    """Select the backend within the block, and kill its processes at the end."""
    backend = _ForkBackend()
    try:
        with parallel_config(backend):
            yield
    finally:
        if backend.executor:
            backend.executor.kill_workers()


def _initialize_worker() -> None:
    # Ctrl-C signals the whole process group, and only the parent should handle it.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """A worker whose parent was killed would otherwise wait for a job indefinitely."""
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)
