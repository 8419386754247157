"""The step scheduler that both kinds of window share: gaps, silences, restarts, and resuming from a checkpoint."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator

from trigger.data.arrays import Floats
from trigger.data.coverage import SILENCE_REASON, Coverage
from trigger.data.events import Batch
from trigger.data.response import Response
from trigger.data.status import SkyMap
from trigger.search.binning.running_sums import MIN_LIVE_FRACTION
from trigger.search.checkpoint import NO_WINDOW_CHECKPOINT, WindowCheckpoint
from trigger.search.exposure.silences import Silence, SilenceDetector
from trigger.search.features.spec import FeatureSpec
from trigger.search.geometry.time_intervals import STEP_S, WINDOW_S
from trigger.search.window.gate import Gate
from trigger.search.window.outputs import StepCompleted, WindowOutput


class SlidingWindow(ABC):
    """Turns batches, which must arrive in order of time, into `WindowOutput`.

    A window that is restored from a `checkpoint` ignores data before its `replay_from_s`, refills its sums up to its
    `step`, and yields candidates only from then on.
    """

    def __init__(
        self, spec: FeatureSpec, gate: Gate, checkpoint: WindowCheckpoint | None, min_silence_s: float
    ) -> None:
        self.spec, self.feature_table = spec, spec.build_table()
        self.blind_reason: str | None = None
        """Why the end of the last batch could not be searched."""
        self.coverage = Coverage()
        """Of all batches so far. A caller may replace it with a new one."""
        self._gate, self._checkpoint = gate, checkpoint or NO_WINDOW_CHECKPOINT
        self._clock_s = -math.inf
        """The time up to which the sums are complete."""
        self._step = 0
        """The step that contains `_clock_s`."""
        self._data_stop_s: float | None = None
        """The end of the last batch that was searched; None while the window is empty."""
        self._min_silence_s, self._batch_stop_s = min_silence_s, self._checkpoint.replay_from_s
        self._silence_detector = SilenceDetector(min_silence_s, self._checkpoint.is_silent)
        self._last_response: Response | None = None
        self._is_silent = self._checkpoint.is_silent

    def process_batch(self, batch: Batch) -> Iterator[WindowOutput]:
        replay_from_s = self._checkpoint.replay_from_s
        if batch.stop_s <= replay_from_s:
            return
        if batch.start_s < replay_from_s:
            batch = batch.select_interval(replay_from_s, math.inf)
        if batch.start_s - self._batch_stop_s >= WINDOW_S:
            # The readout's earlier rate says nothing about a new observation.
            self._silence_detector, self._is_silent = SilenceDetector(self._min_silence_s), False
        self._batch_stop_s = batch.stop_s
        yield from self._skip_to(batch.start_s)
        is_dead = batch.live_fraction < MIN_LIVE_FRACTION
        self.blind_reason = "the live fraction is 0" if is_dead else self._find_blind_reason(batch)
        if self.blind_reason:
            self.coverage.unsearched_s[self.blind_reason] += batch.stop_s - batch.start_s
            yield from self._skip_to(batch.stop_s)
            return
        if batch.response != self._last_response:
            self._last_response = batch.response
            self._silence_detector.reset_rate()
        resume_s = batch.start_s
        for silence in self._silence_detector.find_silences(self._get_readout_times_s(batch), resume_s, batch.stop_s):
            if silence.start_s > resume_s:
                yield from self._search_batch(batch.select_interval(resume_s, silence.start_s))
            yield from self._skip_silence(silence, batch)
            resume_s = silence.stop_s
        if resume_s < batch.stop_s:
            yield from self._search_batch(
                batch if resume_s == batch.start_s else batch.select_interval(resume_s, math.inf)
            )

    def finish(self) -> Iterator[WindowOutput]:
        """Complete the step, or the equal bin, in which the data ended."""
        if self._data_stop_s is not None:
            period_s = self.feature_table.period_steps * STEP_S
            stop_s = math.ceil(self._data_stop_s / period_s) * period_s
            if stop_s > self._clock_s:
                yield from self._advance_to(stop_s, None)

    @abstractmethod
    def get_snapshot(self, with_sky_map: bool) -> tuple[float, SkyMap | None]:
        """Return an estimate of the last step's highest significance, and its sky map if requested and available."""

    def _skip_silence(self, silence: Silence, batch: Batch) -> Iterator[WindowOutput]:
        """Treat a silence as a gap, from its last photon on."""
        self._revoke_live_time(silence.elapsed_s, batch.live_fraction)
        # Time that a caller has already taken from `coverage` stays as it was reported.
        revoked_s = min(silence.elapsed_s, self.coverage.searched_s)
        self.coverage.searched_s -= revoked_s
        self.coverage.unsearched_s[SILENCE_REASON] += revoked_s + silence.stop_s - silence.start_s
        self.blind_reason = SILENCE_REASON
        self._is_silent = silence.stop_s == batch.stop_s and self._silence_detector.is_silent
        yield from self._skip_to(silence.stop_s)

    def _search_batch(self, batch: Batch) -> Iterator[WindowOutput]:
        self.blind_reason, self._is_silent = None, False
        for part in self._split_batch(batch):
            yield from self._prepare_for(part)
            self._data_stop_s = part.stop_s
            yield from self._advance_to(part.stop_s, part)

    def _split_batch(self, batch: Batch) -> Iterator[Batch]:
        """Split `batch` at the times at which `_prepare_for` may change the pointing."""
        yield batch

    def _skip_to(self, time_s: float) -> Iterator[WindowOutput]:
        """Advance through a gap. One that is as long as the window empties it."""
        if self._data_stop_s is None or time_s - self._data_stop_s >= WINDOW_S:
            yield from self._restart_at(time_s)
        elif time_s > self._clock_s:
            yield from self._advance_to(time_s, None)

    def _restart_at(self, time_s: float) -> Iterator[WindowOutput]:
        yield from self.finish()
        self._clear_sums()
        self._clock_s, self._step, self._data_stop_s = time_s, math.floor(time_s / STEP_S) + 1, None
        if self._step >= self._checkpoint.step:
            yield StepCompleted(self._step - 1, observed=False)
            yield WindowCheckpoint(self._step, time_s, is_silent=self._is_silent)

    @abstractmethod
    def _find_blind_reason(self, batch: Batch) -> str | None:
        """Return why this kind of window cannot search `batch`, if it cannot."""

    @abstractmethod
    def _get_readout_times_s(self, batch: Batch) -> Floats:
        """Return the times of the photons that show that the readout is alive."""

    @abstractmethod
    def _revoke_live_time(self, duration_s: float, live_fraction: float) -> None:
        """Remove the last `duration_s` of observed time, which had no photons, from the sums."""

    @abstractmethod
    def _prepare_for(self, batch: Batch) -> Iterator[WindowOutput]:
        """Follow any change of pointing or response."""

    @abstractmethod
    def _advance_to(self, stop_s: float, batch: Batch | None) -> Iterator[WindowOutput]:
        """Move `_clock_s` and `_step` to `stop_s`, with the photons of `batch` or, if it is None, through a gap.

        The time of a `batch` is added to `coverage`.
        """

    @abstractmethod
    def _clear_sums(self) -> None:
        """Discard the sums."""
