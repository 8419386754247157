"""The metrics of the follow-up process, which its worker adds to its own."""

import time
from collections.abc import Iterator
from contextlib import suppress

import msgspec
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram
from prometheus_client.core import GaugeMetricFamily

from trigger.data.status import RelayStatus
from trigger.service.followup.open_notices import HISTORY_S

_LATENCY_BUCKETS_S = (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 60, 300)


class FollowUpMetrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        self.is_active = Gauge("grb_followup_active", "1 in the worker that runs the follow-up", registry=registry)
        self.open_notices = Gauge("grb_open_notices", "Notices that are being followed up", registry=registry)
        self.behind_s = Gauge(
            "grb_followup_behind_seconds", "Time since the follow-up last had read every photon", registry=registry
        )
        self.notices = Counter("grb_notices", "Records read from the notice topic", ["outcome"], registry=registry)
        self.evicted_notices = Counter("grb_evicted_notices", "Real notices closed by max_notices", registry=registry)
        self.reports = Counter("grb_followup_reports", "Reports sent", ["result"], registry=registry)
        self.failures = Counter("grb_followup_failures", "Analyses that raised an exception", registry=registry)
        self.first_report_latency = Histogram(
            "grb_followup_latency_seconds",
            "From publishing a notice to its first reports",
            buckets=_LATENCY_BUCKETS_S,
            registry=registry,
        )
        for outcome in "accepted", "unchanged", "closed", "invalid":
            self.notices.labels(outcome)
        for result in "detection", "limit", "not_observed":
            self.reports.labels(result)
        self._relay_times: dict[str, float] = {}
        """The Unix time of the relay's last status and of GCN's last message, by the label `source`."""
        registry.register(self)

    def add_relay_status(self, value: bytes | None) -> None:
        """Add the `value` of a record of the relay topic. An invalid record is ignored."""
        with suppress(ValueError):
            status = msgspec.json.decode(value or b"", type=RelayStatus)
            # A relay that restarts without ever connecting must not reset the silence of GCN.
            last_message_at = status.last_message_at or self._relay_times.get("gcn", status.sent_at)
            self._relay_times = {"relay": status.sent_at, "gcn": last_message_at}

    def collect(self) -> Iterator[GaugeMetricFamily]:
        family = GaugeMetricFamily(
            "grb_relay_silence_seconds",
            "Time since the relay's status, and since GCN's last message",
            labels=["source"],
        )
        now = time.time()
        if now - self._relay_times.get("relay", 0) < HISTORY_S:
            for source, last_time in self._relay_times.items():
                family.add_metric([source], max(0, now - last_time))
        yield family
