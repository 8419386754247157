"""Decides which time counts as observed, divides it into runs, and keeps the schedule of the tests."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from trigger.data.coordinates import Position, compute_separation_deg
from trigger.data.coverage import SILENCE_REASON
from trigger.data.events import Batch
from trigger.data.response import Response
from trigger.followup.region import MAX_GRID_OFFSET_DEG, may_overlap, select_grid_origin
from trigger.followup.runs import Run
from trigger.followup.sky_maps import Localization
from trigger.search.binning.running_sums import MIN_LIVE_FRACTION
from trigger.search.exposure.silences import SilenceDetector
from trigger.search.geometry.grid import Grid
from trigger.search.templates.energy_bands import build_energy_bands
from trigger.search.window.pointing_drift import MAX_JITTER_DEG

FIRST_TEST_S = 10.0
"""Tests fall due when the observed time reaches this, and then each time it doubles."""
MAX_RUN_S = 1800.0
"""A longer pointing is divided, because the acceptance turns and changes with the zenith angle."""
MIN_RUN_S = 2.0
"""A shorter pointing is part of a slew, and is not used."""
MAX_RUN_COUNT = 128
"""Bounds the memory and the time of a report. It is over 40 hours of 20-minute runs."""
_MIN_SILENCE_S = 1.0
"""A shorter pause changes the live time too little to matter."""
_MAX_PIXEL_SIZE_RATIO = 2.0
"""Runs share a grid if their own pixel sizes are within this factor of its."""

OUTSIDE_REASON = "the notice's region was outside the field"
_SLEW_REASON = f"the telescope was slewing: pointings lasted less than {MIN_RUN_S:g} s"
_RUN_LIMIT_REASON = f"the limit of {MAX_RUN_COUNT} runs was reached"


class _PointingCheck(NamedTuple):
    """Whether batches with this pointing and response can be used."""

    pointing: Position
    response: Response
    reason: str | None


class Exposure:
    """Takes batches in time order. Its state depends only on the photons, not on their division into batches."""

    def __init__(self, localization: Localization) -> None:
        self.rejection_reasons: dict[str, None] = {}
        """Why time was not used, in the order of first occurrence."""
        self._localization = localization
        self._runs: list[Run] = []
        self._silence_detector = SilenceDetector(_MIN_SILENCE_S)
        self._last_check: _PointingCheck | None = None
        self._test_index = 0
        self._span_start_s = self._span_stop_s = 0.0
        """The latest contiguous span of observed time."""
        self._earlier_observed_s = 0.0
        """The observed time before that span."""

    def get_runs(self) -> list[Run]:
        return [run for run in self._runs if run.blocks and _is_established(run)]

    def add_batch(self, batch: Batch) -> Iterator[float]:
        """Add `batch`, pausing at each test time in it to yield that time."""
        if reason := self._find_rejection_reason(batch):
            self.rejection_reasons[reason] = None
            return
        resume_s = batch.start_s
        for silence in self._silence_detector.find_silences(batch.time_s, batch.start_s, batch.stop_s):
            yield from self._add_live_time(batch, resume_s, silence.start_s)
            if self._runs:
                self._runs[-1].revoke_time(silence.elapsed_s)
            self.rejection_reasons[SILENCE_REASON] = None
            resume_s = silence.stop_s
        yield from self._add_live_time(batch, resume_s, batch.stop_s)

    def _find_rejection_reason(self, batch: Batch) -> str | None:
        check, response = self._last_check, batch.response
        if not check or check.pointing != batch.pointing or check.response != response:
            if not check or check.response != response:
                self._silence_detector.reset_rate()
            check = self._last_check = _PointingCheck(batch.pointing, response, self._check_pointing(batch))
        return check.reason or ("the live fraction is 0" if batch.live_fraction < MIN_LIVE_FRACTION else None)

    def _check_pointing(self, batch: Batch) -> str | None:
        response = batch.response
        if not response.is_imaging:
            return f"{response.name} has no imaging, and the follow-up needs photon directions"
        if response.validation_error:
            return f"the response of {response.name} is implausible: {response.validation_error}"
        return None if may_overlap(self._localization, batch.pointing, response.radius_deg) else OUTSIDE_REASON

    def _add_live_time(self, batch: Batch, start_s: float, stop_s: float) -> Iterator[float]:
        while start_s < stop_s:
            if not (run := self._select_run(batch, start_s)):
                return
            if start_s != self._span_stop_s:
                self._earlier_observed_s += self._span_stop_s - self._span_start_s
                self._span_start_s = start_s
            test_s = self._span_start_s + (FIRST_TEST_S * 2**self._test_index - self._earlier_observed_s)
            test_s = max(test_s, math.nextafter(start_s, math.inf))
            part_stop_s = self._span_stop_s = min(stop_s, test_s, run.start_s + MAX_RUN_S)
            is_whole = (start_s, part_stop_s) == (batch.start_s, batch.stop_s)
            run.add_batch(batch if is_whole else batch.select_interval(start_s, part_stop_s), self._test_index)
            if run.has_large_backlog and _is_established(run):
                run.bin_pending_photons()
            if part_stop_s == test_s:
                self._test_index += 1
                yield test_s
            start_s = part_stop_s

    def _select_run(self, batch: Batch, start_s: float) -> Run | None:
        """Return the run that `batch` continues or starts at `start_s`; None if there are too many."""
        run = self._runs[-1] if self._runs else None
        if run and _continues_run(run, batch, start_s):
            if not _is_established(run):
                run.direction = batch.pointing  # The telescope may still be settling.
            return run
        if run and _is_established(run):
            run.bin_pending_photons()
        elif run:
            self.rejection_reasons[_SLEW_REASON] = None
            self._runs.pop()
        if len(self._runs) == MAX_RUN_COUNT:
            self.rejection_reasons[_RUN_LIMIT_REASON] = None
            return None
        self._runs.append(Run(self._select_grid(batch), batch.pointing, batch.response, start_s))
        return self._runs[-1]

    def _select_grid(self, batch: Batch) -> Grid:
        """Return an earlier run's grid if possible, because only runs on one grid are stacked."""
        pixel_size_deg = build_energy_bands(batch.response).pixel_size_deg
        for grid in dict.fromkeys(run.grid for run in self._runs):
            is_near = compute_separation_deg(*batch.pointing, grid.origin) <= MAX_GRID_OFFSET_DEG
            if is_near and 1 / _MAX_PIXEL_SIZE_RATIO < pixel_size_deg / grid.pixel_size_deg < _MAX_PIXEL_SIZE_RATIO:
                return grid
        return Grid(select_grid_origin(self._localization, batch.pointing), pixel_size_deg)


def _is_established(run: Run) -> bool:
    return run.stop_s - run.start_s >= MIN_RUN_S


def _continues_run(run: Run, batch: Batch, start_s: float) -> bool:
    if run.response != batch.response or start_s >= run.start_s + MAX_RUN_S:
        return False
    if batch.pointing == run.direction:
        return True
    return float(compute_separation_deg(*batch.pointing, run.direction)) <= MAX_JITTER_DEG
