"""The worker's Prometheus metrics. Label values come from fixed sets, except for `stream` and `partition`."""

from collections.abc import Iterator, Mapping
from importlib.metadata import version
from itertools import product
from typing import NamedTuple, get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Info, ProcessCollector
from prometheus_client.core import GaugeMetricFamily

from models.model import Model
from trigger.data.alerts import AlertType, Tense
from trigger.data.quality import DropReason
from trigger.data.status import StreamStatus
from trigger.service.activity import Activity

REJECTION_KINDS = (
    *("stream", "size", "version", "format", "interval", "columns", "values", "response"),
    *("repeat", "late", "future", "conflict", "partition", "streams", "search", "gap", "recreated"),
)
_LATENCY_BUCKETS_S = (0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 60)
_DELAY_BUCKETS_S = (0.25, 0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500, 1200)


class StreamSample(NamedTuple):
    status: StreamStatus
    partition_index: int
    has_own_series: bool


class Metrics:
    def __init__(self, model: Model, far_hz: float):
        self.registry = registry = CollectorRegistry()
        self.stream_samples: list[StreamSample] = []
        """Each stream that had not ended at the last heartbeat."""
        self.lags: dict[int, int] = {}
        """The number of unread messages by partition index."""

        def create_counter(name: str, description: str, *labels: str) -> Counter:
            return Counter(f"grb_{name}", description, labels, registry=registry)

        def create_histogram(name: str, description: str, buckets: tuple[float, ...]) -> Histogram:
            return Histogram(f"grb_{name}_seconds", description, buckets=buckets, registry=registry)

        self.messages = create_counter("messages", "Messages read from the photon topic, excluding replays")
        self.photons = create_counter("photons", "Photons searched, excluding replays")
        self.searched_seconds = create_counter("searched_seconds", "Event time searched, excluding replays")
        self.unsearched_seconds = create_counter("unsearched_seconds", "Event time received but not searchable")
        self.dropped_rows = create_counter("dropped_rows", "Rows removed from accepted messages", "reason")
        self.clock_steps = create_counter("clock_steps", "Steps of a stream's clock, each of which empties its window")
        self.replayed_messages = create_counter("replayed_messages", "Messages replayed to rebuild windows")
        self.lost_messages = create_counter("lost_messages", "Messages that the broker deleted before they were read")
        self.rejections = create_counter("rejections", "Records sent to the rejected topic", "kind")
        self.alerts = create_counter("alerts", "Alert records sent", "type", "tense")
        self.bursts_found = create_counter("bursts_found", "Injected bursts with a matching alert")
        self.bursts_missed = create_counter("bursts_missed", "Injected bursts without a matching alert")
        self.false_alerts = create_counter("false_alerts", "Alerts in simulated streams that match no injected burst")
        self.message_latency = create_histogram(
            "message_latency", "From publishing a message to its search", _LATENCY_BUCKETS_S
        )
        self.alert_latency = create_histogram(
            "alert_latency", "From publishing a message to its alert's acknowledgement", _LATENCY_BUCKETS_S
        )
        self.detection_delay = create_histogram(
            "detection_delay", "Event time from an injected burst's start to its trigger", _DELAY_BUCKETS_S
        )
        # Create every series at 0: PromQL's increase() misses the first count of a series that appears at 1.
        for kind in REJECTION_KINDS:
            self.rejections.labels(kind)
        for reason in DropReason:
            self.dropped_rows.labels(reason)
        for alert_type, tense in product(get_args(AlertType), get_args(Tense)):
            self.alerts.labels(alert_type, tense)
        Gauge("grb_far_threshold_hertz", "False-alarm rate allowed for each stream", registry=registry).set(far_hz)
        worker_info = {"version": version("grb-trigger"), "model": model.name, "model_hash": model.hash}
        Info("grb_worker", "The release and model of this worker", registry=registry).info(worker_info)
        ProcessCollector(registry=registry)
        registry.register(self)

    def record_activity(self, activity: Activity, now: float) -> None:
        """`now` is the Unix time at which the activity ended."""
        self.messages.inc(activity.message_count)
        self.replayed_messages.inc(activity.replayed_count)
        self.photons.inc(activity.searched_photon_count)
        self.searched_seconds.inc(activity.coverage.searched_s)
        self.unsearched_seconds.inc(sum(activity.coverage.unsearched_s.values()))
        self.clock_steps.inc(len(activity.clock_steps))
        for reason, count in activity.dropped_row_counts.items():
            self.dropped_rows.labels(reason).inc(count)
        for published_at in activity.searched_published_at:
            self.message_latency.observe(max(0, now - published_at))

    def collect(self) -> Iterator[GaugeMetricFamily]:
        """Build the gauges for each scrape, so that a closed stream or a revoked partition leaves no stale series."""
        samples = self.stream_samples
        statuses = [sample.status for sample in samples]
        labeled_statuses = [sample.status for sample in samples if sample.has_own_series]
        snapshots = {status.name: status.view for status in labeled_statuses if status.view}
        state_counts = {
            state: sum(status.state == state for status in statuses) for state in ("quiet", "burst", "blind")
        }
        yield _build_gauge("streams", "Open streams", "state", state_counts)
        lags = {str(index): lag for index, lag in self.lags.items()}
        yield _build_gauge("lag_messages", "Messages not yet read", "partition", lags)
        is_blind = {status.name: status.state == "blind" for status in labeled_statuses}
        yield _build_gauge("stream_blind", "1 if not being searched", "stream", is_blind)
        rates_hz = {status.name: status.rate_per_s for status in labeled_statuses}
        yield _build_gauge("stream_rate_hertz", "Photons per second of event time", "stream", rates_hz)
        significances = {name: snapshot.sigma for name, snapshot in snapshots.items()}
        yield _build_gauge("stream_sigma", "Highest significance", "stream", significances)
        thresholds = {name: snapshot.threshold_sigma for name, snapshot in snapshots.items()}
        yield _build_gauge("stream_threshold_sigma", "Approximate alert threshold", "stream", thresholds)
        ages_s = {each.name: each.event_age_s for each in labeled_statuses if each.event_age_s is not None}
        yield _build_gauge("stream_event_age_seconds", "Age of the last live data searched", "stream", ages_s)
        offsets_s = {each.name: each.clock_offset_s for each in labeled_statuses if each.clock_offset_s is not None}
        yield _build_gauge("stream_clock_offset_seconds", "Live event time minus time of receipt", "stream", offsets_s)
        partitions = GaugeMetricFamily(
            "grb_stream_partition", "1 for each partition on which a stream is open", labels=["stream", "partition"]
        )
        for sample in samples:
            if sample.has_own_series:
                partitions.add_metric([sample.status.name, str(sample.partition_index)], 1)
        yield partitions


def _build_gauge(name: str, description: str, label: str, values: Mapping[str, float]) -> GaugeMetricFamily:
    family = GaugeMetricFamily(f"grb_{name}", description, labels=[label])
    for label_value, value in values.items():
        family.add_metric([label_value], float(value))
    return family
