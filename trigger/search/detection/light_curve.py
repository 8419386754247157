"""A burst's light curve from before its trigger until now, and the trend that it shows."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from trigger.data.alerts import BurstState, LightCurve, round_significant
from trigger.search.checkpoint import LightCurveBin
from trigger.search.geometry.time_intervals import STEP_S

_BINS_PER_AGE, _MAX_BIN_STEPS = 16, 256
"""A new bin is a sixteenth of the burst's age wide, and at most 64 s, so that a late pulse still shows."""
_MAX_BIN_COUNT = 160
"""Beyond this, the two narrowest adjacent bins are merged. It bounds the size of a record and of a checkpoint."""
_MIN_LIVE_S = 1e-6
"""The resolution of live time. A bin with less was not measured."""
_TREND_SIGMA = 3.5
"""The significance at which two adjacent periods differ in rate, for `classify_trend`."""
_MAX_TREND_STEPS = round(400 / STEP_S)
"""Longer periods would still report a change that was over ten minutes ago."""
_CHANGE_SIGMA, _CHANGE_FACTOR = 4.5, 2.0
"""A rate has changed if it is beyond this factor of the reference with this significance. It is tested at every bin on
several timescales, so the limit is high."""


class Counts(NamedTuple):
    net: float
    variance: float
    live_s: float

    @property
    def rate(self) -> float:
        return self.net / self.live_s

    @property
    def rate_variance(self) -> float:
        """At least that of one photon."""
        return max(self.variance, 1) / self.live_s**2


NOT_MEASURED = Counts(0.0, 0.0, 0.0)


def append_counts(bins: list[LightCurveBin], step: int, counts: Counts, age_steps: int) -> bool:
    """Add the period from the end of `bins` to `step`. Return whether it started a new bin."""
    last = bins[-1]
    max_steps = min(max(age_steps // _BINS_PER_AGE, 1), _MAX_BIN_STEPS)
    is_measured, was_measured = counts.live_s > _MIN_LIVE_S, last.live_s > _MIN_LIVE_S
    if is_measured == was_measured and (not is_measured or step - last.start_step <= max_steps):
        bins[-1] = _merge_bins(last, LightCurveBin(last.stop_step, step, *counts))
        return False
    bins.append(LightCurveBin(last.stop_step, step, *counts))
    if len(bins) > _MAX_BIN_COUNT:
        index = min(range(len(bins) - 2), key=lambda i: _compute_merge_cost(bins[i], bins[i + 1]))
        bins[index : index + 2] = [_merge_bins(bins[index], bins[index + 1])]
    return True


def format_light_curve(bins: list[LightCurveBin], step: int) -> LightCurve:
    """Return the curve with its edges relative to `step`. Time after the last bin was not measured."""
    if bins[-1].stop_step > step and not bins[-1].live_s:
        # A record that falls due in a gap is made when the gap has ended, which may be months later.
        bins = bins[:-1]
    if bins[-1].stop_step < step:
        bins = [*bins, LightCurveBin(bins[-1].stop_step, step, *NOT_MEASURED)]
    return LightCurve(
        edges=[(bins[0].start_step - step) * STEP_S, *((each.stop_step - step) * STEP_S for each in bins)],
        net_rate=[round_significant(b.net / b.live_s) if b.live_s > _MIN_LIVE_S else None for b in bins],
        error=[
            round_significant(math.sqrt(max(b.variance, 1)) / b.live_s) if b.live_s > _MIN_LIVE_S else None
            for b in bins
        ],
    )


def classify_trend(bins: list[LightCurveBin], start_step: int) -> BurstState:
    """Compare the latest period since `start_step` with the one before. The shortest timescale that differs decides."""
    for index, recent in _sum_latest_bins(bins, start_step):
        if bins[-1].stop_step - bins[index].start_step > _MAX_TREND_STEPS:
            break
        first_step = 2 * bins[index].start_step - bins[-1].stop_step
        earlier = _sum_bins([each for each in bins[:index] if each.stop_step > first_step])
        if earlier.live_s > _MIN_LIVE_S:
            # Under the hypothesis of one rate, which gives a period without photons a variance too.
            variance = (recent.variance + earlier.variance) / (recent.live_s * earlier.live_s)
            sigma = (recent.rate - earlier.rate) / math.sqrt(max(variance, 1 / (recent.live_s * earlier.live_s)))
            if abs(sigma) > _TREND_SIGMA:
                return "rising" if sigma > 0 else "fading"
    return "steady"


def find_rate_change(bins: list[LightCurveBin], start_step: int, reference_rate: float) -> tuple[int, float] | None:
    """Return the first step and the rate of the shortest latest period since `start_step` that has another rate."""
    for index, recent in _sum_latest_bins(bins, start_step):
        upper_rate, lower_rate = reference_rate * _CHANGE_FACTOR, reference_rate / _CHANGE_FACTOR
        # Below the reference, the variance is that which the reference predicts, not that of the few photons seen.
        variance = recent.rate_variance + max(lower_rate - recent.rate, 0) / recent.live_s
        if max(recent.rate - upper_rate, lower_rate - recent.rate) > _CHANGE_SIGMA * math.sqrt(variance):
            return bins[index].start_step, max(recent.rate, 0.0)
    return None


def _sum_latest_bins(bins: list[LightCurveBin], start_step: int) -> Iterator[tuple[int, Counts]]:
    """Yield the first index and the sum of the last 1, 2, 4 ... bins, and of all bins from `start_step` on."""
    net = variance = live_s = 0.0
    for count, index in enumerate(range(len(bins) - 1, -1, -1), 1):
        if bins[index].start_step < start_step:
            return
        net, variance, live_s = net + bins[index].net, variance + bins[index].variance, live_s + bins[index].live_s
        is_last = index == 0 or bins[index - 1].start_step < start_step
        if (count.bit_count() == 1 or is_last) and live_s > _MIN_LIVE_S:
            yield index, Counts(net, variance, live_s)


def _sum_bins(bins: list[LightCurveBin]) -> Counts:
    return Counts(sum(b.net for b in bins), sum(b.variance for b in bins), sum(b.live_s for b in bins))


def _merge_bins(first: LightCurveBin, second: LightCurveBin) -> LightCurveBin:
    return LightCurveBin(first.start_step, second.stop_step, *_sum_bins([first, second]))


def _compute_merge_cost(first: LightCurveBin, second: LightCurveBin) -> float:
    """Return the merged width, or infinity if that would hide the edge of a gap."""
    if (first.live_s > _MIN_LIVE_S) != (second.live_s > _MIN_LIVE_S):
        return math.inf
    return second.stop_step - first.start_step
