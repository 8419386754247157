"""The compiled loop of an imaging window. Each step goes through binning, background, prefilter and features."""

import math
from typing import NamedTuple

from trigger.data.arrays import Bools, Floats, Ints
from trigger.search.background.normalization import update_field_counts
from trigger.search.binning.changed_blocks import pop_changed_ranges
from trigger.search.binning.photons import Binning, Photons, add_photons
from trigger.search.binning.running_sums import RunningSums, count_live_ticks, store_history
from trigger.search.features.candidates import CandidateTable
from trigger.search.features.extraction import StepState, extract_candidates
from trigger.search.features.prefilter import Prefilter, find_suspect_range
from trigger.search.features.spec import FeatureTable
from trigger.search.geometry.time_intervals import STEP_S
from trigger.search.jit import ZERO, announce_compilation, compile_kernel
from trigger.search.window.refill import find_next_stored_step, select_weight_sets

CANDIDATES_PER_CALL = 256
"""The loop returns once it has this many candidates, which bounds the size of the candidate table."""


class Cursor(NamedTuple):
    clock_s: float
    """The time up to which the sums are complete."""
    step: int
    """The first step that is not yet completed."""
    photon_index: int
    """The first photon that is not yet binned."""


class StepOptions(NamedTuple):
    """The parameters of one call of `run_steps`."""

    stop_s: float
    pause_step: int
    """Return when this step has all its photons, before its features are extracted."""
    test_step: int
    """Return after a step with candidates, so that its background can be tested: from this step on, or earlier if one
    of them is not in `LoopArrays.is_tested`."""
    live_fraction: float
    gate_sigma: float
    resume_step: int
    """The first step whose features are extracted. Before it, a restored window refills its sums."""


class LoopArrays(NamedTuple):
    """The arrays that the loop reads and updates."""

    feature_table: FeatureTable
    binning: Binning
    cell_counts: Floats
    """`Acceptance.epoch_counts`"""
    sums: RunningSums
    state: StepState
    prefilter: Prefilter
    scored_weights: Ints
    """`RunningSums.weights` at the last complete step of a call, which a snapshot needs."""
    is_tested: Bools
    """[position]: near a candidate of the last background test."""


class StepResult(NamedTuple):
    cursor: Cursor
    candidate_count: int
    has_scored_step: bool
    """Whether `LoopArrays.state` now describes a step of this call."""
    needs_test: bool
    """Whether the loop returned because of `StepOptions.test_step`."""


@announce_compilation
@compile_kernel()
def run_steps(
    photons: Photons, cursor: Cursor, options: StepOptions, arrays: LoopArrays, table: CandidateTable
) -> StepResult:
    """Advance from `cursor` towards `options.stop_s`, and write the candidates to the first rows of `table`."""
    clock_s, step, photon_index = cursor
    intervals, features, period_steps = arrays.feature_table
    sums, state, changed_blocks = arrays.sums, arrays.state, arrays.binning.weight_map.changed_blocks
    field_counts, tables, normalization = sums.counts[-1], state.sums.tables, state.sums.normalization
    candidate_count, has_scored_step, needs_test = ZERO, False, False
    while candidate_count < CANDIDATES_PER_CALL and not needs_test:
        if step <= options.resume_step:
            next_step = find_next_stored_step(step, options.resume_step, arrays.feature_table)
            step = min(next_step, options.pause_step, math.floor(options.stop_s / STEP_S) + 1)
            select_weight_sets(step, options.resume_step, arrays.feature_table, arrays.binning.weight_map.is_set_used)
        until_s, first_index = min(step * STEP_S, options.stop_s), photon_index
        while photon_index < len(photons.time_s) and photons.time_s[photon_index] < until_s:
            photon_index += 1
        add_photons(photons, first_index, photon_index, arrays.binning, sums.weights, field_counts, arrays.cell_counts)
        field_counts.live_ticks += count_live_ticks(clock_s, until_s, options.live_fraction)
        clock_s = until_s
        if clock_s < step * STEP_S or step == options.pause_step:
            break
        if step % period_steps == 0:
            if step >= options.resume_step and update_field_counts(step, intervals, sums, tables, normalization):
                has_scored_step, gate = True, options.gate_sigma
                ranges = changed_blocks.ranges[: pop_changed_ranges(changed_blocks)]
                first, stop = find_suspect_range(step, ranges, gate, state.sums, state.margins, arrays.prefilter)
                if first < stop:
                    first_row = candidate_count
                    candidate_count = extract_candidates(step, first, stop, state, gate, table, first_row)
                    for position in table.position_index[first_row:candidate_count]:
                        needs_test |= step >= options.test_step or not arrays.is_tested[position]
            if (step + period_steps) * STEP_S > options.stop_s:
                for i in range(sums.weights.size):
                    arrays.scored_weights.flat[i] = sums.weights.flat[i]
            store_history(step, intervals, features, sums)
        step += 1
    return StepResult(Cursor(clock_s, step, photon_index), candidate_count, has_scored_step, needs_test)
