"""Converts a user's labeled light curves to the features that the trigger computes on equal bins."""

import logging
import re
from typing import Literal, get_args

import numpy as np

from grbtrigger.labeled_table import LabeledTable
from trigger.data.arrays import Bools, Floats, Ints
from trigger.errors import InputError
from trigger.search.background.significance import compute_li_ma_significance

log = logging.getLogger(__name__)

Quantity = Literal["counts", "significances"]

_BURST_LABELS = ("1", "true", "yes", "burst", "grb", "signal")
_BACKGROUND_LABELS = ("0", "-1", "false", "no", "background", "noise")
_COLUMN_PREFIXES: dict[Quantity, tuple[str, ...]] = {"counts": ("count",), "significances": ("significance", "sigma")}
_UNIT_NORMAL_RMS_RANGE = (0.7, 1.4)
"""Within a factor of 2 in variance. Background-subtracted counts have a larger RMS unless a bin has 1 or 2 counts."""
_MAX_BACKGROUND_MEDIAN_SIGMA = 5.0
"""If the median bin of the background curves is a detection, the values are not significances."""
_OFF_BIN_LIMIT_SIGMA = 3.0
"""Excludes a burst from the background estimate, and only about 0.2 % of the background's own bins."""
_MIN_COUNT_BINS = 3
"""With three bins, at least two are off bins, so every bin has an off bin other than itself."""


def sort_numbered_bins(table: LabeledTable) -> LabeledTable:
    """Order the columns by number if their names differ only in a number, so that bin_2 precedes bin_10."""
    matches = [match for name in table.columns if (match := re.fullmatch(r"([^\d-]*)(\d+)(\D*)", name))]
    if len(matches) != table.X.shape[1] or len({match.group(1, 3) for match in matches}) != 1:
        return table
    order = np.argsort([int(match[2]) for match in matches], kind="stable")
    return LabeledTable(table.X[:, order], table.labels, [table.columns[index] for index in order])


def parse_burst_labels(table: LabeledTable) -> Ints:
    """Return [row]: 1 for a burst, 0 for background."""
    labels = np.char.lower(table.labels.astype(str))
    is_burst = np.isin(labels, _BURST_LABELS)
    if unknown_labels := sorted(set(labels[~is_burst].tolist()) - set(_BACKGROUND_LABELS)):
        raise InputError(
            f"label {unknown_labels[0]!r} names neither a burst ({', '.join(_BURST_LABELS)}) "
            f"nor background ({', '.join(_BACKGROUND_LABELS)})"
        )
    if {"0", "-1"} <= set(labels):
        raise InputError("the labels contain both 0 and -1; use one of them for background, and drop unlabeled rows")
    if is_burst.all() or not is_burst.any():
        raise InputError(f"the labels contain only one class ({table.labels[0]!r}); training needs both")
    return is_burst.astype(np.int8)


def resolve_quantity(table: LabeledTable, y: Ints, quantity: Quantity | None) -> Quantity:
    """Return `quantity` if given, else the one that the column names state, else the one that the values imply.

    Raise `InputError` if the values contradict the stated quantity, or if none is stated and they are ambiguous.
    """
    if quantity is not None and quantity not in get_args(Quantity):
        raise InputError(f"quantity must be 'counts' or 'significances'; got {quantity!r}")
    quantity = quantity or _get_quantity_from_names(table.columns) or _infer_quantity(table.X, y)
    if quantity == "counts":
        _validate_counts(table.X)
    elif (median := np.median(table.X[y == 0])) > _MAX_BACKGROUND_MEDIAN_SIGMA:
        raise InputError(f"the background curves have a median of {median:g} per bin, so they are not significances")
    return quantity


def compute_bin_significances(counts: Floats) -> Floats:
    """Return [curve, bin]: Li & Ma's significance of each bin's excess over its own curve's background; 0 if none.

    A curve's off bins are those with n ≤ m + 3 √max(m, 1), where m is its median count. For each bin, n_off is the sum
    of the k off bins other than itself, and α = 1 / k. The labels are not used.
    """
    median = np.median(counts, axis=1, keepdims=True)
    is_off = counts <= median + _OFF_BIN_LIMIT_SIGMA * np.sqrt(np.maximum(median, 1))
    off_counts = counts * is_off
    n_off = off_counts.sum(axis=1, keepdims=True) - off_counts
    alpha = 1 / (is_off.sum(axis=1, keepdims=True) - is_off)
    has_excess = counts > alpha * n_off
    significances = np.zeros(counts.shape)
    significances[has_excess] = list(
        map(compute_li_ma_significance, counts[has_excess], n_off[has_excess], alpha[has_excess], strict=True)
    )
    return significances


def _get_quantity_from_names(columns: list[str]) -> Quantity | None:
    for quantity, prefixes in _COLUMN_PREFIXES.items():
        if all(name.lower().startswith(prefixes) for name in columns):
            return quantity
    return None


def _infer_quantity(X: Floats, y: Ints) -> Quantity:
    if _is_count(X).all():
        log.warning("Reading the values as counts, because all are non-negative integers; --quantity overrides this.")
        return "counts"
    background_rms = float(np.sqrt(np.mean(X[y == 0] ** 2)))
    has_unit_rms = _UNIT_NORMAL_RMS_RANGE[0] < background_rms < _UNIT_NORMAL_RMS_RANGE[1]
    if has_unit_rms and X.min() < 0 and (X.round() != X).any():
        log.warning("Reading the values as significances, because the background's RMS is %.2f.", background_rms)
        return "significances"
    raise InputError(
        f"the values ({X.min():g} to {X.max():g}, background RMS {background_rms:.3g}) are neither non-negative "
        "integers nor unit normal; if they are significances, give --quantity significances; "
        "convert rates to counts per bin"
    )


def _is_count(X: Floats) -> Bools:
    return (X >= 0) & (X.round() == X)


def _validate_counts(X: Floats) -> None:
    for row, bin_index in np.argwhere(~_is_count(X))[:1]:
        raise InputError(
            f"counts must be non-negative integers; got {X[row, bin_index]:g} in curve {row + 1}, bin {bin_index + 1}"
        )
    if X.shape[1] < _MIN_COUNT_BINS:
        raise InputError(f"estimating a curve's background requires {_MIN_COUNT_BINS} bins; got {X.shape[1]}")
