"""Estimating the bins of an IRF table that hold NaN, or zero in place of a value, from the valid bins."""

import numpy as np

from trigger.data.arrays import Bools, Floats
from trigger.data.response import COSMIC_RAY_INDEX

_AREA_HOLE_FRACTION = 0.1
"""A zero between effective areas above this fraction of the maximum is missing, and not the threshold's noise."""
_BACKGROUND_EDGE_FRACTION = 0.1
"""A background that drops to zero from this fraction of its energy bin's maximum is truncated, and not fading out."""
_SPARSE_TOP_BIN_COUNT = 2
"""The highest energy bins of public backgrounds have real zeros, from few events. So does the bin of the threshold."""
_MIN_VALID_WEIGHT = 0.5
"""A ring of the background needs this fraction of valid bins."""


def copy_nearest_valid(table: Floats, is_valid: Bools, description: str) -> Floats:
    """Copy the nearest valid bin into each invalid bin of `table` [energy, offset, ...], preferring the same offset."""
    if not is_valid.any():
        raise ValueError(f"{description} holds only zeros or NaN")
    valid_indices, filled = np.argwhere(is_valid), table.copy()
    for offset_index in np.flatnonzero(~is_valid.all(axis=0)):
        # One step in offset costs more than any number of steps in energy.
        offset_steps = np.abs(valid_indices[:, 1] - offset_index)
        candidates = valid_indices[offset_steps == offset_steps.min()]
        energy_indices = np.flatnonzero(~is_valid[:, offset_index])
        nearest_indices = candidates[np.abs(candidates[:, 0] - energy_indices[:, None]).argmin(axis=1)]
        filled[energy_indices, offset_index] = table[*nearest_indices.T]
    return filled


def fill_effective_area(area: Floats) -> Floats:
    """Interpolate the holes of `area` [energy, offset], first along the offset and then along the energy.

    NaN above the last valid energy takes that energy's value. NaN below the threshold or outside the field is 0.
    """
    area = area.copy()
    for is_energy_axis, rows in (False, area), (True, area.T):
        values = np.nan_to_num(rows)
        lower_peak = np.maximum.accumulate(values, axis=1)
        enclosing_peak = np.minimum(lower_peak, np.maximum.accumulate(values[:, ::-1], axis=1)[:, ::-1])
        is_missing = np.isnan(rows) & ((lower_peak if is_energy_axis else enclosing_peak) > 0)
        is_missing |= (rows <= 0) & (enclosing_peak > _AREA_HOLE_FRACTION * values.max())
        for index in np.flatnonzero(is_missing.any(axis=1)):
            row, valid_indices = rows[index], np.flatnonzero(values[index] > 0)
            row[is_missing[index]] = np.interp(np.flatnonzero(is_missing[index]), valid_indices, row[valid_indices])
    return np.nan_to_num(area)


def average_valid_background(rates: Floats, ring_weights: Floats) -> Floats:
    """Return the mean [energy, offset] of the valid `rates` [energy, bin], with NaN where too few are valid.

    `ring_weights` [offset, bin] sum to 1 for each offset.

    Zeros are valid below the energy threshold and where the rate fades out. They are invalid in an energy bin in which
    whole rings are zero next to a high rate, and in an empty energy bin above the threshold.
    """
    values = np.nan_to_num(rates)
    mean_rates, positive_weights = values @ ring_weights.T, (values > 0) @ ring_weights.T
    is_empty, is_complete = positive_weights == 0, np.isclose(positive_weights, 1)
    edge_rates = np.where(is_complete, mean_rates, np.inf).min(axis=1)
    is_truncated = is_empty.any(axis=1) & (edge_rates > _BACKGROUND_EDGE_FRACTION * mean_rates.max(axis=1))
    is_above_threshold = np.logical_or.accumulate(~is_empty.all(axis=1))
    inner_indices = np.flatnonzero(is_above_threshold)[1:-_SPARSE_TOP_BIN_COUNT]
    is_truncated &= is_truncated[inner_indices].any()
    valid_weights = 1 - np.isnan(rates) @ ring_weights.T
    valid_weights = np.where(is_truncated[:, None], positive_weights, valid_weights)
    valid_weights[~is_above_threshold] = 1
    return mean_rates / np.where(valid_weights >= _MIN_VALID_WEIGHT, valid_weights, np.nan)


def fill_background(rates: Floats, energy_tev: Floats, gamma_acceptance: Floats) -> Floats:
    """Return `rates` [energy, offset] with an estimate in place of each NaN.

    An energy bin with some valid offsets continues with the radial shape of the nearest complete energy bin or, if
    there is none, of `gamma_acceptance` [offset]. One with no valid offset is interpolated as a power law.
    """
    rates, is_positive = rates.copy(), rates > 0
    if not is_positive.any():
        raise ValueError("the background table has no positive rate (column BKG) inside the field")
    complete_indices, usable_indices = np.flatnonzero(is_positive.all(axis=1)), np.flatnonzero(is_positive.any(axis=1))
    offset_indices = np.arange(rates.shape[1])
    for index in np.intersect1d(usable_indices, np.flatnonzero(np.isnan(rates).any(axis=1))):
        if len(complete_indices):
            shape = rates[complete_indices[np.abs(complete_indices - index).argmin()]]
        else:
            shape = gamma_acceptance.clip(_BACKGROUND_EDGE_FRACTION * gamma_acceptance.max())
        is_known = is_positive[index]
        scale = np.interp(offset_indices, offset_indices[is_known], (rates[index] / shape)[is_known])
        rates[index] = np.where(np.isnan(rates[index]), scale * shape, rates[index])

    log_energy, power_law = np.log(energy_tev), energy_tev**-COSMIC_RAY_INDEX
    for column in rates.T:
        scale = np.interp(log_energy, log_energy[usable_indices], (column / power_law)[usable_indices], left=0)
        column[:] = np.where(np.isnan(column), scale * power_law, column)
    return rates
