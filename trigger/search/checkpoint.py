"""What a search needs, besides the last window of photons, to continue exactly as it would have.

The `name` of each field is its stored key, which must not change.
"""

import math
from typing import NamedTuple

import msgspec
from msgspec import field
from msgspec.structs import replace

from trigger.data.alerts import Alert
from trigger.data.coordinates import Position
from trigger.search.geometry.grid import Grid
from trigger.search.geometry.time_intervals import STEP_S


class PointingCheckpoint(msgspec.Struct, frozen=True):
    """A pointing and its last `AcceptanceFit`, which may depend on photons that have left the window."""

    start_s: float = field(name="start_s")
    direction: Position = field(name="direction")
    coefficients: list[list[float]] = field(name="terms")
    background_counts: list[float] = field(name="fitted")
    correction: tuple[list[list[float]], list[float]] | None = field(name="correction", default=None)
    """The arrays of an `EmpiricalCorrection`."""


class WindowCheckpoint(msgspec.Struct, frozen=True):
    step: int = field(name="step")
    """The first step whose features a restored window extracts."""
    replay_from_s: float = field(name="replay_from_s")
    grid: Grid | None = field(name="grid", default=None)
    pointings: list[PointingCheckpoint] = field(name="pointings", default_factory=list)
    is_silent: bool = field(name="silent", default=False)
    """Whether the readout was silent at `replay_from_s`, in a checkpoint of an empty window."""


NO_WINDOW_CHECKPOINT = WindowCheckpoint(-(2**62), -math.inf)


class Detection(msgspec.Struct, frozen=True):
    """A burst as measured at one step."""

    step: int = field(name="step")
    position: Position | None = field(name="position")
    error_deg: float = field(name="error_deg")
    alert: Alert = field(name="record")
    """Its measured fields, from which a record is made. Its id is that of a burst which starts with it."""
    stored_trigger_sigma: float | None = field(name="trigger_sigma", default=None)
    nearby_source: str | None = field(name="nearby_source", default=None)
    """The listed source that it lies on, even if it is not labeled as that source's flare."""

    @property
    def trigger_sigma(self) -> float:
        """The significance over the background that includes the allowance for known sources."""
        return self.stored_trigger_sigma or self.alert.rate_snr


class LightCurveBin(NamedTuple):
    start_step: int
    stop_step: int
    net: float
    variance: float
    """Of the source counts."""
    live_s: float


class BurstHistory(msgspec.Struct):
    bins: list[LightCurveBin] = field(name="bins")
    trigger_step: int = field(name="trigger_step")
    reference_rate: float = field(name="reference_rate")
    reference_step: int = field(name="reference_step")
    """The rate against which a change is measured, in the bins from this step on."""
    background_rate: float = field(name="background_rate")
    """At the trigger. A counter's later off intervals contain the burst itself."""
    end_step: int = field(name="end_step")
    report_step: int = field(name="report_step")
    """When the burst ends if no new photons reach the threshold, and when its next record is due if they do."""
    in_progress_at_start: bool = field(name="in_progress_at_start", default=False)
    has_ended: bool = field(name="ended", default=False)
    """An ended burst stays open while its photons are in the window, and resumes with a new pulse."""


class Burst(msgspec.Struct, dict=True):
    """`dict` allows the attribute that `records.py` sets while the best detection is not yet measured."""

    id: str = field(name="id")
    trigger_time: str = field(name="trigger_time")
    best_detection: Detection = field(name="best")
    last_detection_step: int = field(name="last_step")
    """The last step at which it was above threshold."""
    close_step: int = field(name="close_step")
    last_pulse_step: int = field(name="pulse_step")
    """The last step at which the photons since the previous such step reached the threshold by themselves."""
    pulse_duration_s: float = field(name="pulse_age_s")
    """The longest interval that the current pulse has needed to do so."""
    record_count: int = field(name="records", default=0)
    last_sent_step: int = field(name="sent_step", default=0)
    last_sent_sigma: float = field(name="sent_sigma", default=0.0)
    is_closed: bool = field(name="closed", default=False)
    history: BurstHistory | None = field(name="history", default=None)
    """None in a checkpoint of release 0.1.0."""

    def clone(self) -> Burst:
        history = self.history and replace(self.history, bins=list(self.history.bins))
        return replace(self, history=history)


class Checkpoint(msgspec.Struct, frozen=True):
    window: WindowCheckpoint = field(name="window")
    bursts: list[Burst] = field(name="bursts")

    @property
    def replay_from_s(self) -> float:
        """A restored search must be given every batch that ends after this time."""
        return self.window.replay_from_s

    @property
    def resume_s(self) -> float:
        return self.window.step * STEP_S
