"""Checks a run's photons against its response, with the tests of the trigger's data-quality stage."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull

from trigger.data.arrays import Bools, Floats
from trigger.data.coverage import SMALL_REGION_REASON
from trigger.followup.field import Field
from trigger.followup.runs import Block, Run
from trigger.search.background.cell_image import sum_windows
from trigger.search.background.cells import Cells
from trigger.search.background.empirical_acceptance import compute_envelope
from trigger.search.background.goodness_of_fit import WINDOW_SIDE, find_truncation, fits_counts

_MIN_PHOTON_COUNT = 5
"""Fewer photons in a whole run do not show that the readout worked."""
_MIN_CELL_COUNT = 40
"""Photons that are confined to fewer cells cannot be told from a point source."""
_FEW_PHOTONS_REASON = f"a run had fewer than {_MIN_PHOTON_COUNT} photons, too few to estimate the background"
TRUNCATION_WARNING = "the photons cover only a region of the field, and the rest was not analysed"
MISFIT_WARNING = (
    "the background does not follow the model, so its error was raised by the difference; "
    "check the pointing and the IRFs"
)


class UsableRun(NamedTuple):
    field: Field
    """Restricted to the region that has photons, if the run `is_truncated`."""
    blocks: list[Block]
    counts: Floats
    """[block, band, row, column]"""
    cell_counts: Floats
    """[block, band, cell]"""
    count_sums: Floats
    """[block, band, y, x]: the counts, convolved with each band's kernel."""
    livetime_s: Floats
    """[block]"""
    is_truncated: bool


def check_run(run: Run) -> UsableRun | str:
    """Return the run's counts, or the reason why they cannot be analysed."""
    if fault := run.find_selection_fault():
        return fault
    field, counts = run.field, run.get_counts().astype(np.float32)
    cell_counts, livetime_s = field.sum_cells(counts), np.array([block.livetime_s for block in run.blocks])
    if cell_counts.sum() < _MIN_PHOTON_COUNT:
        return _FEW_PHOTONS_REASON
    if truncation := find_truncation(cell_counts.sum(axis=0), field.cells, float(livetime_s.sum())):
        if truncation.cell_count < _MIN_CELL_COUNT:
            return SMALL_REGION_REASON
        field = Field(field.grid, field.direction, field.response, _find_convex_hull(counts.any(axis=(0, 1))))
        counts *= field.is_inside
        cell_counts = field.sum_cells(counts)
    count_sums = field.convolve(counts)
    return UsableRun(field, list(run.blocks), counts, cell_counts, count_sums, livetime_s, truncation is not None)


def measure_misfit(counts: Floats, expected: Floats, cells: Cells) -> Floats | None:
    """Return None if `expected` fits `counts` [band, cell], and else its relative error on the cells' squares."""
    has_model = expected.sum(axis=1) > 0
    counts, expected = counts[has_model], expected[has_model]
    if fits_counts(counts, expected, cells):
        return None
    window_counts, window_expected = sum_windows(cells.to_image(np.array([counts, expected]).sum(axis=1)), WINDOW_SIDE)
    deficit = ndimage.maximum_filter(1 - (window_counts + 1) / (window_expected + 1), WINDOW_SIDE)
    return np.maximum(compute_envelope(counts, expected, cells) - 1, deficit).clip(0)


def _find_convex_hull(is_occupied: Bools) -> Bools:
    """Return the subpixels that are at least one subpixel inside the convex hull of the occupied ones."""
    # Qhull's joggle option accepts points on one line, whose hull then has no interior.
    edges = ConvexHull(np.argwhere(is_occupied), qhull_options="QJ").equations
    distances = np.tensordot(edges[:, :2], np.indices(is_occupied.shape), axes=1) + edges[:, 2, None, None]
    return distances.max(axis=0) <= -1
