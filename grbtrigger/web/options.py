"""The options of the live page."""

from collections.abc import Callable
from dataclasses import dataclass

from grbtrigger.reports.text import format_false_alarm_rate
from grbtrigger.watch.options import WatchOptions
from trigger.data.alerts import Alert
from trigger.io.alert_formats import DEFAULT_IVORN


@dataclass(frozen=True)
class PageOptions:
    accepts_alert: Callable[[Alert], bool] = lambda alert: True
    """A burst is listed if this accepts any of its records as published, so it does not leave the page as it ages."""
    select_alert: Callable[[Alert], Alert | None] = lambda alert: alert
    """A burst is labeled live while this returns its latest record as current."""
    filter_description: str = ""
    ivorn: str = DEFAULT_IVORN
    tenses: tuple[str, ...] = ()
    """Of the notices and reports to show; empty for all."""
    is_worker_starting: bool = False
    """Whether the caller has just started a worker, so that no heartbeat is expected until it is ready."""

    @classmethod
    def from_watch_options(cls, options: WatchOptions) -> PageOptions:
        filters = [f"--tense {tense}" for tense in options.tenses]
        if options.max_far_hz is not None:
            filters.append(f"--far {format_false_alarm_rate(options.max_far_hz)}")
        return cls(options.accepts_alert, options.select_alert, ", ".join(filters), options.ivorn, options.tenses)
