"""The sliding window over an imaging instrument's field."""

import math
from collections.abc import Generator, Iterator, Sequence

import numpy as np

from trigger.data.arrays import Floats
from trigger.data.catalog import KnownSource
from trigger.data.coordinates import Position, compute_separation_deg
from trigger.data.coverage import SMALL_REGION_REASON
from trigger.data.events import Batch
from trigger.data.status import SkyMap
from trigger.search.background.acceptance_fit import AcceptanceFit, EmpiricalCorrection
from trigger.search.background.pointing import Pointing
from trigger.search.binning.photons import NO_PHOTONS, project_photons
from trigger.search.checkpoint import PointingCheckpoint, WindowCheckpoint
from trigger.search.exposure.photon_selection import SelectionMonitor
from trigger.search.features.candidates import CandidateTable
from trigger.search.features.excess_maps import start_excess_maps
from trigger.search.features.extraction import extract_candidates
from trigger.search.features.photon_shape import measure_photon_shapes
from trigger.search.features.rescaling import rescale_background
from trigger.search.features.spec import FeatureSpec
from trigger.search.geometry.field_of_view import FieldOfView
from trigger.search.geometry.grid import Grid
from trigger.search.geometry.time_intervals import EPOCH_S, EPOCH_STEPS, STEP_S, WINDOW_S
from trigger.search.settings import DEFAULT_FLARE_FACTOR
from trigger.search.templates.energy_bands import build_energy_bands
from trigger.search.templates.weights import build_weights
from trigger.search.window.buffers import WindowBuffers
from trigger.search.window.gate import Gate
from trigger.search.window.outputs import FieldChanged, ImagingCandidates, StepCompleted, WindowOutput
from trigger.search.window.pointing_drift import MAX_JITTER_DEG, PointingDrift
from trigger.search.window.scheduler import SlidingWindow
from trigger.search.window.sky_map import build_sky_map, find_highest_significance
from trigger.search.window.step_loop import Cursor, StepOptions, run_steps

MAX_POINTINGS = 16
"""With more pointings than this in one window, as in a slew, the window restarts. It bounds the cost of a step."""
_MAX_TARGET_OFFSET = 0.95
"""In units of the field's radius. Further out, much of a target's PSF is outside the field."""
_MAX_PIXEL_SIZE_RATIO = 1.6
"""A new response keeps the grid if its own pixel size is within this factor, which costs little sensitivity."""
_MIN_SILENCE_S = 1.0
"""The background is normalized to the field's counts, so a shorter pause has no effect on the search."""
_TEST_INTERVAL_STEPS = 64
"""While there are candidates, the background is tested this often (16 s), which adds about 5 % to their cost."""
_WARNING_AGE_S = 16.0
"""Earlier fits have too few photons for a warning."""
_TRUNCATION_WARNING = "the photons cover only a region of the field, and the rest was not searched"
_MISFIT_WARNING = (
    "the background does not follow the response, so its shape was taken from the photons at some cost in "
    "sensitivity; check the pointing and the IRFs"
)
_CHANGE_WARNING = "the background's shape changed abruptly, so the window was restarted; check the pointing"


class ImagingWindow(SlidingWindow):
    def __init__(
        self,
        spec: FeatureSpec,
        gate: Gate,
        target: Position | None = None,
        sources: Sequence[KnownSource] = (),
        flare_factor: float = DEFAULT_FLARE_FACTOR,
        checkpoint: WindowCheckpoint | None = None,
    ) -> None:
        if target and checkpoint and checkpoint.grid and checkpoint.grid.origin != target:
            # The checkpoint was taken with other settings, so the window refills on a grid of its own.
            checkpoint = WindowCheckpoint(checkpoint.step, checkpoint.replay_from_s)
        super().__init__(spec, gate, checkpoint, _MIN_SILENCE_S)
        self._target, self._sources, self._flare_factor = target, sources, flare_factor
        self.buffers: WindowBuffers | None = None
        self._has_scored_step = False
        """Whether the buffers describe a step of the current pointing, with no gap since."""
        self._gate_sigma = 0.0
        self._drift: PointingDrift | None = None
        self._selection_monitor = SelectionMonitor()
        self._last_test_step = 0
        """The last step at which the background was tested."""

    def get_snapshot(self, with_sky_map: bool) -> tuple[float, SkyMap | None]:
        if not (self.buffers and self._has_scored_step):
            return 0.0, None
        state, field = self.buffers.get_scored_state(), self.buffers.pointing.field
        start_excess_maps(0, len(field.x), state.sums, state.margins, state.maps)
        return find_highest_significance(state), build_sky_map(field, state) if with_sky_map else None

    def extract_all_positions(self) -> ImagingCandidates | None:
        """Return the last scored step at every position, regardless of the gate."""
        if not (self.buffers and self._has_scored_step):
            return None
        table, (first, stop) = self.buffers.candidates, self.buffers.arrays.prefilter.searched_range[0].tolist()
        row_count = extract_candidates(self._step - 1, first, stop, self.buffers.get_scored_state(), 0.0, table, 0)
        return self._complete_candidates(self.buffers, table.copy_rows(row_count))

    def _complete_candidates(self, buffers: WindowBuffers, table: CandidateTable) -> ImagingCandidates:
        data_start_s = buffers.pointings[0].start_s
        # Compactness and motion compare each energy band with its PSF, and stay 0 if that is only assumed.
        if self.spec.needs_photons and not buffers.pointing.response.has_assumed_psf:
            photons = buffers.photon_history.get_photons()
            measure_photon_shapes(
                table, self.feature_table.features, buffers.pointing, photons, data_start_s, buffers.sum_memo
            )
        return ImagingCandidates(buffers.pointing, table, data_start_s)

    def _clear_sums(self) -> None:
        self.buffers = None

    def _find_blind_reason(self, batch: Batch) -> str | None:
        if self._target and not self._continues_pointing(batch, 0.0):
            offset_deg = float(compute_separation_deg(*batch.pointing, self._target))
            if offset_deg > _MAX_TARGET_OFFSET * batch.response.radius_deg:
                self.coverage.off_target_s += batch.stop_s - batch.start_s
                return f"the target is {offset_deg:.1f}° from the pointing, outside the field"
        return None

    def _get_readout_times_s(self, batch: Batch) -> Floats:
        return batch.time_s

    def _revoke_live_time(self, duration_s: float, live_fraction: float) -> None:
        """Do nothing. Live time scales only the allowance for known sources, which is a conservative one."""

    def _split_batch(self, batch: Batch) -> Iterator[Batch]:
        while not self._continues_pointing(batch, 0.0) or (self._drift and self._drift.has_offset):
            epoch_stop_s = (math.floor(batch.start_s / EPOCH_S) + 1) * EPOCH_S
            if epoch_stop_s >= batch.stop_s:
                break
            yield batch.select_interval(batch.start_s, epoch_stop_s)
            batch = batch.select_interval(epoch_stop_s, batch.stop_s)
        yield batch

    def _prepare_for(self, batch: Batch) -> Iterator[WindowOutput]:
        checkpoint, is_continued = self._checkpoint, self._continues_pointing(batch, MAX_JITTER_DEG)
        new_direction = self._drift.update(batch) if is_continued and self._drift else batch.pointing
        if checkpoint.grid and batch.start_s < checkpoint.step * STEP_S:
            # While refilling, repeat the pointings of the window that took the checkpoint.
            stored = [each for each in checkpoint.pointings if each.start_s <= batch.start_s][-1]
            if not self.buffers or self.buffers.pointing.start_s != stored.start_s:
                yield self._start_pointing(checkpoint.grid, batch, stored.direction, stored)
        elif new_direction:
            pixel_size_deg = build_energy_bands(batch.response, self.spec.templates[0]).pixel_size_deg
            if self.buffers and _can_keep_grid(self.buffers, batch, pixel_size_deg):
                grid = self.buffers.pointing.field.grid
            else:
                self.buffers, grid = None, Grid(self._target or new_direction, pixel_size_deg)
            yield self._start_pointing(grid, batch, new_direction, None)

    def _continues_pointing(self, batch: Batch, tolerance_deg: float) -> bool:
        if not self.buffers:
            return False
        current = self.buffers.pointing
        if current.response != batch.response or current.origin != batch.origin:
            return False
        direction = current.field.direction
        return batch.pointing == direction or bool(compute_separation_deg(*batch.pointing, direction) <= tolerance_deg)

    def _start_pointing(
        self, grid: Grid, batch: Batch, direction: Position, stored: PointingCheckpoint | None
    ) -> FieldChanged:
        start_s = stored.start_s if stored else batch.start_s
        weights = build_weights(batch.response, grid.pixel_size_deg, self.spec.templates)
        field = FieldOfView(grid, direction, batch.response.radius_deg, blind=not self._target)
        pointing = Pointing(field, weights, batch.origin, start_s, self._sources, self._flare_factor)
        if stored:
            pointing.acceptance.fit = _restore_fit(stored)
        self._drift = PointingDrift(direction)
        self._drift.update(batch)
        self._last_test_step = 0
        self.buffers = WindowBuffers(self.feature_table, pointing, self.buffers)
        self._has_scored_step, self._gate_sigma = False, self._gate.get_sigma(weights)
        return FieldChanged(weights)

    def _advance_to(self, stop_s: float, batch: Batch | None) -> Iterator[WindowOutput]:
        while (yield from self._run_steps_to(stop_s, batch)):
            # The sums contain photons that the background model does not describe, so they are discarded.
            self.coverage.warnings.add(_CHANGE_WARNING)
            self._data_stop_s = None
            yield from self._restart_at(self._clock_s)
            if batch is None or self._clock_s == stop_s:
                break
            batch = batch.select_interval(self._clock_s, stop_s)
            yield from self._prepare_for(batch)
            self._data_stop_s = stop_s
        if batch is not None:
            self._selection_monitor.flush(self.coverage)

    def _run_steps_to(self, stop_s: float, batch: Batch | None) -> Generator[WindowOutput, None, bool]:
        """Return True, possibly before `stop_s`, if the background has changed and the window must be restarted."""
        buffers = self.buffers
        assert buffers
        pointing = buffers.pointing
        photons, live_fraction, is_observed = NO_PHOTONS, 0.0, batch is not None
        if batch is not None:
            photons = project_photons(batch, pointing.field.grid)
            live_fraction, pointing.stop_s = batch.live_fraction, batch.stop_s
            if self.spec.needs_photons:
                buffers.photon_history.append(photons, batch.start_s)
        cursor, last_fit_step = Cursor(float(self._clock_s), self._step, 0), -1
        while True:
            fit_step = _find_next_fit_step(pointing.start_s, max(cursor.step, last_fit_step + 1))
            is_refilled = cursor.step >= self._checkpoint.step
            test_step = self._last_test_step + _TEST_INTERVAL_STEPS
            options = StepOptions(
                float(stop_s), fit_step, test_step, float(live_fraction), float(self._gate_sigma), self._checkpoint.step
            )
            start, binned_count = cursor, pointing.binning.photon_total.item()
            result = run_steps(photons, cursor, options, buffers.arrays, buffers.candidates)
            cursor = result.cursor
            self._clock_s, self._step = cursor.clock_s, cursor.step
            self._has_scored_step = is_observed and (self._has_scored_step or result.has_scored_step)
            if batch is not None:
                binned_count = pointing.binning.photon_total.item() - binned_count
                self._record_coverage(pointing, batch, start, cursor, binned_count)
            needs_restart = False
            if result.candidate_count:
                table, was_searchable = (
                    buffers.candidates.copy_rows(result.candidate_count),
                    pointing.acceptance.is_searchable,
                )
                needs_restart = result.needs_test and self._test_background(buffers, table)
                if was_searchable and pointing.acceptance.is_searchable:
                    yield self._complete_candidates(buffers, table)
            if is_refilled:
                yield StepCompleted(cursor.step - 1, is_observed)
            if needs_restart:
                return True
            if cursor.step == fit_step and cursor.clock_s == fit_step * STEP_S:
                yield from self._refit_acceptance(buffers, fit_step)
                last_fit_step = fit_step
            elif cursor.clock_s == stop_s:
                return False

    def _test_background(self, buffers: WindowBuffers, table: CandidateTable) -> bool:
        """Test the model at the last step of `table`, and correct that step if it fails. Return whether to restart.

        A young pointing is refitted, because it has few photons that predate a change.
        """
        pointing, self._last_test_step = buffers.pointing, self._step - 1
        rows = slice(np.searchsorted(table.step, self._last_test_step), None)
        # Test at the most significant of the new candidates or, if there are none, of all.
        order = np.lexsort((table.features[rows].max(axis=1), ~buffers.arrays.is_tested[table.position_index[rows]]))
        misfit = buffers.find_misfit(table.statistics[rows][order[-1]], self._clock_s)
        if misfit is None:
            buffers.mark_tested(table.position_index[rows])
            return False
        rescale_background(table.statistics[rows], pointing.sample_cell_image(misfit, table.position_index[rows]))
        if self._clock_s - pointing.start_s > EPOCH_S:
            return True
        buffers.refit_acceptance(self._clock_s)
        return False

    def _record_coverage(
        self, pointing: Pointing, batch: Batch, start: Cursor, stop: Cursor, binned_count: int
    ) -> None:
        duration_s, acceptance, monitor = stop.clock_s - start.clock_s, pointing.acceptance, self._selection_monitor
        if not (acceptance.is_searchable or monitor.blind_reason):
            monitor.flush(self.coverage)
            self.coverage.unsearched_s[SMALL_REGION_REASON] += duration_s
            self.blind_reason = SMALL_REGION_REASON
            return
        monitor.add_period(batch, slice(start.photon_index, stop.photon_index), duration_s, binned_count, self.coverage)
        self.blind_reason = monitor.blind_reason
        if acceptance.fit.correction and not monitor.blind_reason and stop.clock_s - pointing.start_s > _WARNING_AGE_S:
            self.coverage.warnings.add(_TRUNCATION_WARNING if acceptance.truncation else _MISFIT_WARNING)

    def _refit_acceptance(self, buffers: WindowBuffers, step: int) -> Iterator[WindowCheckpoint]:
        is_epoch = step % EPOCH_STEPS == 0
        if is_epoch:
            buffers.pointing.acceptance.complete_epoch()
        if step < self._checkpoint.step:
            return
        if is_epoch:
            # A restored window does not know of earlier tests.
            self._last_test_step = 0
            window_start_s = step * STEP_S - WINDOW_S
            buffers.drop_pointings_before(window_start_s)
            stored = [_store_pointing(pointing) for pointing in buffers.pointings]
            yield WindowCheckpoint(step, max(window_start_s, stored[0].start_s), buffers.pointing.field.grid, stored)
        buffers.refit_acceptance(self._clock_s)


def _can_keep_grid(buffers: WindowBuffers, batch: Batch, pixel_size_deg: float) -> bool:
    """Return whether the window's sums can be carried over to the pointing and response of `batch`."""
    grid = buffers.pointing.field.grid
    return (
        float(compute_separation_deg(*batch.pointing, grid.origin)) <= batch.response.radius_deg
        and batch.origin == buffers.pointing.origin
        and 1 / _MAX_PIXEL_SIZE_RATIO < pixel_size_deg / grid.pixel_size_deg < _MAX_PIXEL_SIZE_RATIO
        and sum(each.stop_s > batch.start_s - WINDOW_S for each in buffers.pointings) < MAX_POINTINGS
    )


def _find_next_fit_step(pointing_start_s: float, step: int) -> int:
    """Return the first step from `step` on that is an epoch, or at which the pointing is 1, 2, 4 ... 128 steps old."""
    first_step = math.floor(pointing_start_s / STEP_S)
    doubled_age = 1 << max(step - first_step - 1, 0).bit_length()
    epoch_step = -(-step // EPOCH_STEPS) * EPOCH_STEPS
    return min(epoch_step, first_step + doubled_age) if doubled_age < EPOCH_STEPS else epoch_step


def _store_pointing(pointing: Pointing) -> PointingCheckpoint:
    fit = pointing.acceptance.fit
    correction = (fit.correction.envelope.tolist(), fit.correction.tile_factors.tolist()) if fit.correction else None
    return PointingCheckpoint(
        pointing.start_s,
        pointing.field.direction,
        fit.coefficients.tolist(),
        fit.background_counts.tolist(),
        correction,
    )


def _restore_fit(stored: PointingCheckpoint) -> AcceptanceFit:
    correction = EmpiricalCorrection(*map(np.array, stored.correction)) if stored.correction else None
    return AcceptanceFit(np.array(stored.coefficients), np.array(stored.background_counts), correction)
