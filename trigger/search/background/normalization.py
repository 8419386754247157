"""Normalizes the background in each interval to the field's counts in that same interval.

Clouds, flashes, stalls and changes of zenith angle affect the whole field, and therefore cancel. A band with few
photons is smoothed towards the spectrum of the *reference period*, which ends where the interval starts.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from trigger.data.arrays import Floats
from trigger.search.background.tables import NORMALIZATION, BackgroundTables
from trigger.search.background.tile_clipping import TileWorkArrays, count_background, create_tile_work_arrays
from trigger.search.binning.running_sums import TICKS_PER_S, RunningSums
from trigger.search.geometry.time_intervals import STEP_S, Records
from trigger.search.jit import compile_kernel
from trigger.search.templates.energy_bands import BAND_COUNT

_SPECTRUM_PRIOR_COUNTS = 50.0
"""The weight of the reference spectrum, in photons. A threshold burst has far fewer, so it cannot fill a band."""
_BAND_PRIOR_COUNTS = 20.0
"""The weight of the next lower band in a band of the reference spectrum, in photons."""
_MAX_DEVIATION_SIGMA = 3.0
"""An estimate is raised until it is no further than this below a count that it should explain."""
_UNSET_STEP = -(2**62)

INTERVAL_STATE = np.dtype(
    [
        ("start_step", np.int64),
        ("start_slot", np.int64),
        ("end_slot", np.int64),  # -1 if the interval ends at the current step
        ("reference_slot", np.int64),  # Of the start of the reference period; -1 if that has to be recomputed
        ("age_s", np.float64),  # From the interval's start to the current step
    ]
)
REFERENCE_SPECTRUM = np.dtype(
    [("band_fractions", np.float64, (BAND_COUNT,)), ("background_count", np.float64), ("live_s", np.float64)]
)


class NormalizationState(NamedTuple):
    """The field's counts in each interval, at the last step that was scored."""

    intervals: Records
    """[interval] of `INTERVAL_STATE`."""
    normalizations: Records
    """[interval, pointing] of `NORMALIZATION`."""
    references: Records
    """[interval, pointing] of `REFERENCE_SPECTRUM`."""
    work: TileWorkArrays


def create_normalization_state(interval_count: int, pointing_count: int) -> NormalizationState:
    shape = interval_count, pointing_count
    state = NormalizationState(
        np.zeros(interval_count, INTERVAL_STATE),
        np.zeros(shape, NORMALIZATION),
        np.zeros(shape, REFERENCE_SPECTRUM),
        create_tile_work_arrays(),
    )
    invalidate_references(state)
    return state


def invalidate_references(state: NormalizationState) -> None:
    """Have the next step recompute the reference spectra, which depend on the acceptance."""
    state.intervals["start_step"] = _UNSET_STEP


@compile_kernel(internal=True, inline="always")
def update_field_counts(
    step: int, intervals: Records, sums: RunningSums, tables: BackgroundTables, state: NormalizationState
) -> bool:
    """Bring `state` to the end of `step`. Return False if the newest interval has no live time."""
    for index in range(len(intervals)):
        _locate_interval(step, intervals[index], state.intervals[index])
    has_live_time = False
    for index in range(len(intervals)):
        current = state.intervals[index]
        reference_slot = state.intervals[intervals[index].reference_interval].start_slot
        is_reference_stale, current.reference_slot = current.reference_slot != reference_slot, reference_slot
        for pointing in range(len(sums.counts)):
            start = sums.count_history[current.start_slot, pointing]
            end = sums.counts[pointing] if current.end_slot < 0 else sums.count_history[current.end_slot, pointing]
            reference, normalization = state.references[index, pointing], state.normalizations[index, pointing]
            tile_fractions = tables.tile_fractions[pointing]
            if is_reference_stale:
                reference_start = sums.count_history[reference_slot, pointing]
                band_fractions = tables.band_fractions[pointing]
                _estimate_reference(start, reference_start, band_fractions, tile_fractions, state.work, reference)
            _estimate_normalization(end, start, reference, tile_fractions, state.work, normalization)
            has_live_time |= index == 0 and normalization.live_s > 0
    return has_live_time


@compile_kernel(internal=True, forceinline=True)
def _locate_interval(step: int, interval: Any, current: Any) -> None:
    """Update `current` (`INTERVAL_STATE`): its start is step − start_lag_steps, rounded up to the stride."""
    stride, exact_start = interval.stride_steps, step - interval.start_lag_steps
    if not exact_start <= current.start_step < exact_start + stride:
        stride_index = -(-exact_start // stride)
        current.start_step = stride_index * stride
        current.start_slot = interval.first_slot + stride_index % interval.slot_count
        current.reference_slot = -1
    current.end_slot = -1
    if interval.end_lag_steps:
        current.end_slot = interval.first_slot + (step - interval.end_lag_steps) // stride % interval.slot_count
    current.age_s = (step - current.start_step) * STEP_S


@compile_kernel(internal=True, forceinline=True)
def _estimate_reference(
    end: Any, start: Any, fit_fractions: Floats, tile_fractions: Floats, work: TileWorkArrays, reference: Any
) -> None:
    """Fill `reference` (`REFERENCE_SPECTRUM`) from the counts n[band] between two `FIELD_COUNTS` records.

    A cloud changes the spectrum within seconds, but smoothly in energy. With the fitted spectrum f = `fit_fractions`,
    the total N and m = `_BAND_PRIOR_COUNTS`, band b has the fraction r[b] f[b], where
    r[b] = r[b − 1] (n[b] + m) / (r[b − 1] f[b] N + m) and r[−1] = 1.
    """
    reference.background_count = total = count_background(end, start, tile_fractions, work)
    reference.live_s = (end.live_ticks - start.live_ticks) / TICKS_PER_S
    # r is kept as a quotient, so that no division depends on the previous one.
    numerator = denominator = 1.0
    for band in range(BAND_COUNT):
        denominator = fit_fractions[band] * total * numerator + _BAND_PRIOR_COUNTS * denominator
        numerator *= work.band_counts[band] + _BAND_PRIOR_COUNTS
        reference.band_fractions[band] = numerator / denominator * fit_fractions[band]


@compile_kernel(internal=True, forceinline=True)
def _estimate_normalization(
    end: Any, start: Any, reference: Any, tile_fractions: Floats, work: TileWorkArrays, normalization: Any
) -> None:
    """Fill `normalization` (`NORMALIZATION`) from the counts n[band] between two `FIELD_COUNTS` records.

    With μ = reference fraction × Σ n and m = `_SPECTRUM_PRIOR_COUNTS`, a band's background is μ (n + m) / (μ + m):
    n where there are many photons, and μ where there are few.
    """
    photon_count = np.int64(np.int32(end.on_sources - start.on_sources))
    for band in range(BAND_COUNT):
        photon_count += np.int32(end.by_band[band] - start.by_band[band])
    live_s = (end.live_ticks - start.live_ticks) / TICKS_PER_S
    normalization.photon_count, normalization.live_s = photon_count, live_s
    total = count_background(end, start, tile_fractions, work)
    if reference.live_s > 0:
        # After a soft flash the total falls, but the bands that the flash did not affect keep their rate.
        total = _raise_to_count(total, reference.background_count * live_s / reference.live_s)
    for band in range(BAND_COUNT):
        expected, count = reference.band_fractions[band] * total, np.float64(work.band_counts[band])
        smoothed = expected * (count + _SPECTRUM_PRIOR_COUNTS) / (expected + _SPECTRUM_PRIOR_COUNTS)
        normalization.background_counts[band] = _raise_to_count(smoothed, count)


@compile_kernel(internal=True, forceinline=True)
def _raise_to_count(estimate: float, count: float) -> float:
    """Return max(estimate, count − `_MAX_DEVIATION_SIGMA` √count)."""
    if count > estimate and (count - estimate) ** 2 > _MAX_DEVIATION_SIGMA**2 * count:
        return count - _MAX_DEVIATION_SIGMA * math.sqrt(count)
    return estimate
