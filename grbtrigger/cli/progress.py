"""Progress reporting on stderr: a progress bar in a terminal, and a periodic log line otherwise."""

import sys
from collections.abc import Callable, Iterable, Iterator
from operator import length_hint
from time import monotonic
from typing import TYPE_CHECKING

import click

from grbtrigger.cli.output import print_status

if TYPE_CHECKING:
    from trigger.data.events import Batch

_LOG_INTERVAL_S = 30.0


def track_progress[T](
    items: Iterable[T],
    description: str,
    total: float | None = None,
    transient: bool = False,
    get_size: Callable[[T], float] = lambda _: 1,
) -> Iterator[T]:
    """Yield `items` while reporting progress. `get_size` returns an item's contribution to `total`.

    If `transient` is True, the bar is shown only in a terminal, and is erased on completion.
    """
    total = total or length_hint(items) or None
    is_terminal = sys.stderr.isatty()
    if is_terminal or not transient:
        items = _show_bar(items, description, total, transient, get_size)
    completed, logged_percent, logged_at_s = 0.0, 0, monotonic()
    for item in items:
        yield item
        completed += get_size(item)
        percent = int(100 * completed / total) if total else 0
        if not is_terminal and logged_percent < percent < 100 and monotonic() > logged_at_s + _LOG_INTERVAL_S:
            logged_percent, logged_at_s = percent, monotonic()
            print_status(f"{description}: {percent} %")


def _show_bar[T](
    items: Iterable[T], description: str, total: float | None, transient: bool, get_size: Callable[[T], float]
) -> Iterator[T]:
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    # If stdout is a terminal too, it must be redirected through the bar's console to appear above the bar.
    redirect_stdout = console.is_terminal and sys.stdout.isatty()
    with Progress(console=console, redirect_stdout=redirect_stdout, transient=transient) as progress:
        # An exception in the caller leaves this generator suspended; stop the bar before the error is printed.
        click.get_current_context().call_on_close(progress.live.stop)
        task_id = progress.add_task(description, total=total)
        for item in items:
            yield item
            progress.advance(task_id, get_size(item))


def track_file_validation[T](files: list[T]) -> Iterator[T]:
    return track_progress(files, "Checking files", transient=True)


def track_batch_progress(batches: Iterable[Batch], description: str, total_s: float) -> Iterator[Batch]:
    return track_progress(
        batches, description, total_s, transient=True, get_size=lambda batch: batch.stop_s - batch.start_s
    )
