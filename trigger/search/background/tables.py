"""The background model in the form that the kernels read."""

from typing import Any, NamedTuple

import numpy as np

from trigger.data.arrays import Floats, Ints
from trigger.search.binning.vector import add_row
from trigger.search.jit import FUSED_MULTIPLY_ADD, compile_kernel
from trigger.search.templates.energy_bands import BAND_COUNT
from trigger.search.templates.weights import KERNEL_COLUMNS

SYSTEMATIC_ERROR = 0.01
"""The relative error that is allowed for in the fitted background."""

NORMALIZATION = np.dtype(
    [
        ("background_counts", np.float64, (BAND_COUNT,)),  # Estimated, for the field away from known sources
        ("photon_count", np.float64),  # Counted, in the whole field
        ("live_s", np.float64),
    ]
)
"""What scales the background model in one interval of one pointing."""


class BackgroundTables(NamedTuple):
    """The first axis is the pointings in the window. Positions are those of the newest pointing.

    The expected weight sum at a position is Σ background_counts × `mean_weight` + live_s × `source_weight_rate`,
    summed over pointings and bands.
    """

    mean_weight: Floats
    """[pointing, set, band, position]: the mean weight of one background photon of the field."""
    lowest_weight: Floats
    """[pointing, set, band, offset bin]: a lower bound on it at the positions in the bin."""
    source_weight_rate: Floats
    """[pointing, set, band, position]: the weight per second that known sources may add without being a flare."""
    total_source_weight_rate: Floats
    """[pointing, set, position]: its sum over the bands."""
    source_count_rate: Floats
    """[pointing]: the same as a number of photons in the whole field."""
    fit_counts: Floats
    """[pointing]: the number of photons in the acceptance fit."""
    band_fractions: Floats
    """[pointing, band]: their spectrum."""
    tile_fractions: Floats
    """[pointing, band, tile]"""
    central_variance: Floats
    """[pointing, set, band]: the variance that one photon of the field adds to a position near its center."""
    offset_bin: Ints
    """[pointing, position]; -1 where the position was outside that pointing's field."""
    level_counts: Floats
    cumulants: Floats
    """[pointing, set, offset bin, band, level or tilt]: see `Weights`."""


@compile_kernel(internal=True, forceinline=True)
def fill_expected_weights(
    normalization: Any, tables: BackgroundTables, pointing: int, weight_set: int, position: int, by_band: Floats
) -> float:
    """Write one pointing's expected weight sum at `position` to `by_band` [band], and return its total."""
    total = 0.0
    for band in range(BAND_COUNT):
        index = pointing, weight_set, band, position
        expected = normalization.background_counts[band] * tables.mean_weight[index]
        expected += normalization.live_s * tables.source_weight_rate[index]
        by_band[band] = expected
        total += expected
    return total


@compile_kernel(internal=True, fastmath=FUSED_MULTIPLY_ADD)
def subtract_background(
    values: Floats, first: int, normalizations: Any, weight_set: int, tables: BackgroundTables
) -> None:
    """Subtract the expected weight sum from `values` [position − `first`].

    `normalizations` is [pointing] of `NORMALIZATION`.
    """
    for pointing in range(len(normalizations)):
        normalization = normalizations[pointing]
        if normalization.photon_count + normalization.live_s > 0:
            table, counts = tables.mean_weight[pointing, weight_set], normalization.background_counts
            # Four bands per pass: their factors stay in registers, and `values` is read only twice.
            for band in range(0, BAND_COUNT, 4):
                a, b = np.float32(counts[band]), np.float32(counts[band + 1])
                c, d = np.float32(counts[band + 2]), np.float32(counts[band + 3])
                row_a, row_b = table[band, first:], table[band + 1, first:]
                row_c, row_d = table[band + 2, first:], table[band + 3, first:]
                for i in range(len(values)):
                    values[i] -= a * row_a[i] + b * row_b[i] + c * row_c[i] + d * row_d[i]
        if normalization.live_s > 0 and tables.source_count_rate[pointing] > 0:
            rate = tables.total_source_weight_rate[pointing, weight_set, first:]
            live_s = np.float32(normalization.live_s)
            for i in range(len(values)):
                values[i] -= live_s * rate[i]


@compile_kernel(internal=True, fastmath=FUSED_MULTIPLY_ADD)
def fill_source_allowance(
    values: Floats, first: int, normalizations: Any, weight_set: int, tables: BackgroundTables
) -> None:
    """Set `values` [position − `first`] to Σ live_s × `source_weight_rate`. Without known sources it is left at 0."""
    is_first = True
    for pointing in range(len(normalizations)):
        if tables.source_count_rate[pointing] > 0:
            rate = tables.total_source_weight_rate[pointing, weight_set, first:]
            live_s = np.float32(normalizations[pointing].live_s)
            kept_fraction, is_first = np.float32(0 if is_first else 1), False
            for i in range(len(values)):
                values[i] = kept_fraction * values[i] + live_s * rate[i]


@compile_kernel(internal=True, fastmath=True, forceinline=True)
def add_band_mixture(total: Floats, table: Floats, band_weights: Floats) -> None:
    """Add `band_weights` [band] @ `table` [band, column] to `total` [column]. There are 16 or 32 columns."""
    for column in range(0, len(total), KERNEL_COLUMNS):
        for band in range(BAND_COUNT):
            add_row(total, column, table, band * len(total) + column, band_weights[band])
