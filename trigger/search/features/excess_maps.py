"""Each feature's excess at one step. A map is filled only in the range of positions that is read."""

from typing import Any, NamedTuple

import numpy as np

from trigger.data.arrays import Floats, Ints
from trigger.search.background.normalization import NormalizationState
from trigger.search.background.tables import BackgroundTables, fill_source_allowance, subtract_background
from trigger.search.features.margins import Margins, refine_margins
from trigger.search.geometry.time_intervals import Records
from trigger.search.jit import FUSED_MULTIPLY_ADD, compile_kernel
from trigger.search.templates.energy_bands import BAND_COUNT
from trigger.search.templates.weights import WEIGHT_LEVELS


class StepSums(NamedTuple):
    """The weight sums and the background of one step."""

    features: Records
    """`FeatureTable.features`"""
    weights: Ints
    weight_history: Ints
    """Those of `RunningSums`, at the end of the step."""
    tables: BackgroundTables
    normalization: NormalizationState


class ExcessMaps(NamedTuple):
    filled_range: Ints
    """[feature, 2]: the first and the stop position of the current step's values. Both are 0 if there are none."""
    excess: Floats
    source_allowance: Floats
    """[feature, position]. The allowance for known sources is part of the background."""
    margin_ratio: Floats
    """[position]: the largest excess / margin of all features. Below 1, none of them reaches the gate."""
    band_weights: Floats
    level_counts: Floats
    """Work arrays for the significance: [band] and [level]."""


def create_excess_maps(feature_count: int, position_count: int) -> ExcessMaps:
    return ExcessMaps(
        np.zeros((feature_count, 2), np.int64),
        np.zeros((feature_count, position_count), np.float32),
        np.zeros((feature_count, position_count), np.float32),
        np.zeros(position_count, np.float32),
        np.zeros(BAND_COUNT, np.float32),
        np.zeros(len(WEIGHT_LEVELS), np.float32),
    )


@compile_kernel(internal=True, forceinline=True)
def get_weight_sums(feature: Any, sums: StepSums) -> tuple[Ints, Ints]:
    """Return the running sums [position] of a `FEATURE` at the end and at the start of its interval."""
    interval = sums.normalization.intervals[feature.interval]
    start = sums.weight_history[interval.start_slot, feature.template]
    if interval.end_slot < 0:
        return sums.weights[feature.weight_set], start
    return sums.weight_history[interval.end_slot, feature.template], start


@compile_kernel(internal=True, forceinline=True)
def get_weight_sum(feature: Any, position: int, sums: StepSums) -> int:
    end, start = get_weight_sums(feature, sums)
    return np.int32(end[position] - start[position])  # type: ignore[return-value]


@compile_kernel(fastmath=FUSED_MULTIPLY_ADD)
def start_excess_maps(first: int, stop: int, sums: StepSums, margins: Margins, maps: ExcessMaps) -> None:
    """Discard `maps`, and fill all of them, with `margin_ratio`, at the positions `first` to `stop`."""
    ratio = maps.margin_ratio[first:stop]
    for i in range(len(ratio)):
        ratio[i] = 0
    for index in range(len(sums.features)):
        maps.filled_range[index, 0], maps.filled_range[index, 1] = first, stop
        _fill_map(index, first, stop, sums, maps)
        scale = np.float32(margins.states[index].scale)
        if scale == 0:
            continue
        refine_margins(index, sums.features[index].weight_set, first, stop, sums.tables, margins)
        excess, inverse_margin = maps.excess[index, first:], margins.inverse[index, first:]
        for i in range(len(ratio)):
            old, new = ratio[i], excess[i] * inverse_margin[i] * scale
            # This is max(old, new), which itself compiles to a masked store that is slow on AMD processors.
            ratio[i] = np.float32(0.5) * (old + new + abs(old - new))


@compile_kernel(internal=True, inline="always")
def extend_excess_map(index: int, center: int, distance: int, sums: StepSums, maps: ExcessMaps) -> None:
    """Fill the maps of feature `index` up to `distance` positions on either side of `center`, where they are not."""
    first, stop = max(center - distance, 0), min(center + distance + 1, len(maps.margin_ratio))
    if first < maps.filled_range[index, 0] or stop > maps.filled_range[index, 1]:
        _extend_filled_range(index, first, stop, sums, maps)


@compile_kernel(internal=True)
def _extend_filled_range(index: int, first: int, stop: int, sums: StepSums, maps: ExcessMaps) -> None:
    filled_range = maps.filled_range[index]
    if first < filled_range[0]:
        _fill_map(index, first, filled_range[0], sums, maps)
        filled_range[0] = first
    if stop > filled_range[1]:
        _fill_map(index, filled_range[1], stop, sums, maps)
        filled_range[1] = stop


@compile_kernel(internal=True, fastmath=FUSED_MULTIPLY_ADD)
def _fill_map(index: int, first: int, stop: int, sums: StepSums, maps: ExcessMaps) -> None:
    """Fill excess = end − start − expected weight sum, and the allowance, at the positions `first` to `stop`."""
    feature, excess = sums.features[index], maps.excess[index, first:stop]
    normalizations = sums.normalization.normalizations[feature.interval]
    end, start = get_weight_sums(feature, sums)
    end, start = end[first:], start[first:]
    for i in range(len(excess)):
        excess[i] = np.float32(np.int32(end[i] - start[i]))
    subtract_background(excess, first, normalizations, feature.weight_set, sums.tables)
    fill_source_allowance(
        maps.source_allowance[index, first:stop], first, normalizations, feature.weight_set, sums.tables
    )
