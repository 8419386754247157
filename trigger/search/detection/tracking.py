"""Associates peaks with bursts, so that each burst has one id."""

import math
from collections.abc import Sequence

from msgspec import Struct, field
from msgspec.structs import replace

from trigger.data.alerts import Alert
from trigger.search.checkpoint import Burst, Detection
from trigger.search.detection.measurement import MeasurementContext, measure_peak
from trigger.search.detection.peaks import Peak
from trigger.search.detection.records import (
    add_peak,
    end_burst,
    follows_pause,
    get_best_detection,
    get_history,
    open_burst,
    send_due_records,
    skip_gap,
)
from trigger.search.geometry.time_intervals import STEP_S, WINDOW_STEPS

_WING_ALLOWANCE_SIGMA = 0.5
"""A model's score and the largest feature differ by up to this much, so a faint wing alone must not veto a peak."""


class OpenBursts(Struct, frozen=True):
    """The bursts that were open at the end of `step`, with which another search can continue. The keys are stored."""

    step: int = field(name="step")
    bursts: list[Burst] = field(name="bursts")

    def shift_to(self, step: int) -> OpenBursts:
        """Return the same bursts on a clock that reads `step` where theirs read `self.step`."""
        return OpenBursts(step, [_shift_burst(burst, step - self.step) for burst in self.bursts])


class BurstTracker:
    def __init__(self, bursts: Sequence[Burst] = (), step: int | None = None) -> None:
        """Restore `bursts` as they were at the end of `step`."""
        self._bursts, self._step = [burst.clone() for burst in bursts], step

    @property
    def open_ids(self) -> list[str]:
        return [burst.id for burst in self._bursts if not burst.is_closed]

    def copy_bursts(self) -> list[Burst]:
        return [_copy_burst(burst) for burst in self._bursts]

    def get_open_bursts(self) -> OpenBursts | None:
        bursts = [_copy_burst(burst) for burst in self._bursts if not burst.is_closed]
        return OpenBursts(self._step, bursts) if bursts and self._step is not None else None

    def associate_peaks(self, peaks: list[Peak], context: MeasurementContext) -> list[Alert]:
        """Process the peaks of one step, which are in order of falling significance."""
        threshold_sigma, displaced_pulses = context.threshold.sigma, list[tuple[Peak, Burst]]()
        alerts = self.advance_to(peaks[0].step - 1, observed=True)
        for rank, peak in enumerate(peaks):
            burst = self._find_burst(peak, threshold_sigma)
            if burst is None:
                if _exceeds_wings(peak, peaks[:rank], threshold_sigma):
                    alerts.append(self._open_burst(peak, measure_peak(peak, context)))
            elif not burst.is_closed:
                pulse = peak.restrict_to_after(burst.last_pulse_step, threshold_sigma)
                if pulse and self._belongs_to_neighbor(pulse, burst):
                    continue
                if pulse and follows_pause(burst, pulse) and not _matches_burst(pulse, burst, strict=True):
                    displaced_pulses.append((pulse, burst))
                    if pulse.feature_index == peak.feature_index:
                        continue
                    pulse = None
                alerts += add_peak(burst, peak, pulse, context)
        for pulse, neighbor in displaced_pulses:
            alerts += self._open_displaced_pulse(pulse, neighbor, context)
        return alerts

    def advance_to(self, step: int, observed: bool) -> list[Alert]:
        """Return the records of the bursts that have reached a plateau or closed by `step`. A gap postpones closing."""
        elapsed_steps = 0 if self._step is None else step - self._step
        self._step = step if elapsed_steps >= 0 else self._step
        due: list[tuple[int, Alert]] = []
        for burst in self._bursts:
            if burst.is_closed:
                continue
            if not observed and elapsed_steps > 0:
                skip_gap(burst, step, elapsed_steps)
            due += send_due_records(burst, step, observed)
        # A closed burst is kept while its photons are in the window.
        self._bursts = [b for b in self._bursts if not b.is_closed or step < b.last_detection_step + WINDOW_STEPS]
        return [alert for _, alert in sorted(due, key=lambda pair: pair[0])]

    def finish(self) -> list[Alert]:
        """Close every burst."""
        alerts = [
            end_burst(burst, self._step, "observation_ended")
            for burst in self._bursts
            if self._step is not None and not burst.is_closed and not get_history(burst).has_ended
        ]
        self._bursts = []
        return alerts

    def suspend(self) -> tuple[list[Alert], OpenBursts | None]:
        """Return the records that `finish` gives, and the bursts that it closes, as open ones that have sent them."""
        step, open_bursts = self._step, [burst for burst in self._bursts if not burst.is_closed]
        alerts = self.finish()
        if step is None or not open_bursts:
            return alerts, None
        return alerts, OpenBursts(step, [replace(_copy_burst(burst), is_closed=False) for burst in open_bursts])

    def _find_burst(self, peak: Peak, threshold_sigma: float) -> Burst | None:
        """Return the nearest matching burst. A closed one matches only if the peak needs its photons."""
        start_step = peak.step - peak.age_s / STEP_S
        nearest, nearest_deg = None, math.inf
        for burst in self._bursts:
            if burst.is_closed and (
                start_step >= burst.best_detection.step
                or peak.restrict_to_after(burst.last_detection_step, threshold_sigma)
            ):
                continue
            distance_deg = peak.compute_match_distance(burst.best_detection)
            if distance_deg < nearest_deg:
                nearest, nearest_deg = burst, distance_deg
        return nearest

    def _belongs_to_neighbor(self, pulse: Peak, burst: Burst) -> bool:
        """Return whether `pulse` lies on another open burst and not on `burst`, which only its older photons match."""
        others = (other for other in self._bursts if other is not burst and not other.is_closed)
        return any(_matches_burst(pulse, other, strict=True) for other in others) and not _matches_burst(
            pulse, burst, strict=True
        )

    def _open_burst(self, peak: Peak, detection: Detection) -> Alert:
        burst, alert = open_burst(peak, detection)
        self._bursts.append(burst)
        return alert

    def _open_displaced_pulse(self, pulse: Peak, neighbor: Burst, context: MeasurementContext) -> list[Alert]:
        """A pulse that is near the open burst `neighbor`, but not at its position, is a burst of its own."""
        others = (burst for burst in self._bursts if burst is not neighbor and not burst.is_closed)
        # A burst that is still emitting may have the pulse in its wings.
        if any(_matches_burst(pulse, burst, strict=follows_pause(burst, pulse)) for burst in others):
            return []
        if context.model.decision_function(pulse.compute_inputs(pulse.features)).item() < context.threshold.score:
            return []
        return [self._open_burst(pulse, measure_peak(pulse, context))]


def _copy_burst(burst: Burst) -> Burst:
    get_best_detection(burst)
    return burst.clone()


def _shift_burst(burst: Burst, shift_steps: int) -> Burst:
    history = get_history(burst)
    step_fields = "trigger_step", "reference_step", "end_step", "report_step"
    history = replace(
        history,
        bins=[
            b._replace(start_step=b.start_step + shift_steps, stop_step=b.stop_step + shift_steps) for b in history.bins
        ],
        **{name: getattr(history, name) + shift_steps for name in step_fields},
    )
    return replace(
        burst,
        best_detection=replace(burst.best_detection, step=burst.best_detection.step + shift_steps),
        last_detection_step=burst.last_detection_step + shift_steps,
        close_step=burst.close_step + shift_steps,
        last_pulse_step=burst.last_pulse_step + shift_steps,
        last_sent_step=burst.last_sent_step + shift_steps,
        history=history,
    )


def _matches_burst(peak: Peak, burst: Burst, strict: bool) -> bool:
    return peak.compute_match_distance(burst.best_detection, strict) < math.inf


def _exceeds_wings(peak: Peak, brighter_peaks: list[Peak], threshold_sigma: float) -> bool:
    residual_sigma = min((peak.compute_residual_sigma(other) for other in brighter_peaks), default=peak.sigma)
    return residual_sigma >= min(threshold_sigma, peak.sigma) - _WING_ALLOWANCE_SIGMA
