"""Projects photons on the grid, and adds them to the running sums."""

from typing import Any, NamedTuple

import numpy as np

from trigger.data.arrays import Floats, Ints
from trigger.data.events import Batch
from trigger.search.binning.weight_map import (
    MAX_PLACEMENTS,
    WeightMap,
    add_placed_kernels,
    build_weight_map,
    locate_kernel,
)
from trigger.search.geometry.field_of_view import FieldOfView
from trigger.search.geometry.grid import SUBPIXELS, Grid, Projection, project_direction
from trigger.search.jit import compile_kernel
from trigger.search.templates.energy_bands import BAND_COUNT
from trigger.search.templates.weights import PHOTON_OFFSET_BINS, Weights

PHOTON_LOG_LENGTH = 2**14
"""The cells of this many recent photons are kept, which is nearly an epoch of four LSTs."""


class Photons(NamedTuple):
    """The photons of a batch on the grid, with the types for which the kernels are compiled."""

    time_s: Floats
    x: Floats
    y: Floats
    """In pixels."""
    energy_tev: Floats


class Binning(NamedTuple):
    """The lookup tables and work arrays that bin the photons of one pointing."""

    corner: tuple[int, int]
    """`FieldOfView.corner`"""
    offset_bin: Ints
    """[subpixel row, subpixel column]: the photon offset bin, or -1 outside the field."""
    cell_index: Ints
    """The same shape: the cell of the acceptance fit, or -1 on a known source."""
    tile_index: Ints
    """[cell]"""
    energy_edges_tev: Floats
    weight_map: WeightMap
    photon_log: Ints
    """[`PHOTON_LOG_LENGTH`]: a ring buffer with band × cell count + cell of each photon, or -1 on a known source."""
    photon_total: Ints
    """[1]: the number of photons so far."""


NO_PHOTONS = Photons(np.empty(0), np.empty(0), np.empty(0), np.empty(0, dtype=np.float32))


def project_photons(batch: Batch, grid: Grid) -> Photons:
    ra_deg, dec_deg, energy_tev = (
        np.ascontiguousarray(column, dtype=np.float32) for column in (batch.ra_deg, batch.dec_deg, batch.energy_tev)
    )
    x, y = np.empty((2, len(batch)))
    _fill_projection(ra_deg, dec_deg, grid.projection, x, y)
    return Photons(np.ascontiguousarray(batch.time_s, dtype=np.float64), x, y, energy_tev)


@compile_kernel()
def _fill_projection(ra_deg: Floats, dec_deg: Floats, projection: Projection, x: Floats, y: Floats) -> None:
    for i in range(len(x)):
        x[i], y[i] = project_direction(np.float64(ra_deg[i]), np.float64(dec_deg[i]), projection)


def build_binning(field: FieldOfView, weights: Weights, cell_index: Ints, tile_index: Ints) -> Binning:
    offset = field.compute_offset(*field.get_subpixel_centers())
    offset_bin = np.where(offset < field.radius, offset / field.radius * PHOTON_OFFSET_BINS, -1).astype(np.int8)
    return Binning(
        field.corner,
        offset_bin,
        cell_index,
        tile_index,
        weights.bands.edges_tev,
        build_weight_map(field, weights.kernels),
        photon_log=np.zeros(PHOTON_LOG_LENGTH, dtype=np.int32),
        photon_total=np.zeros(1, dtype=np.int64),
    )


def count_recent_photons(binning: Binning, photon_count: int) -> Floats:
    """Return [band, cell]: the counts of the last `photon_count` photons, which is at most `PHOTON_LOG_LENGTH`."""
    entries = binning.photon_log.take(binning.photon_total[0] - 1 - np.arange(photon_count), mode="wrap")
    counts = np.bincount(entries[entries >= 0], minlength=BAND_COUNT * len(binning.tile_index))
    return counts.reshape(BAND_COUNT, -1).astype(float)


@compile_kernel()
def add_photons(
    photons: Photons, start: int, stop: int, binning: Binning, weight_sums: Ints, field_counts: Any, cell_counts: Floats
) -> None:
    """Bin the photons from index `start` up to `stop`. Those outside the field or the energy range are skipped.

    Adds Σ kernel(photon)[set, position] to `weight_sums` [set, position], and counts each photon in `field_counts`
    (a `FIELD_COUNTS` record) and in `cell_counts` [band, cell].
    """
    offset_bins, edges, weight_map = binning.offset_bin, binning.energy_edges_tev, binning.weight_map
    placements = weight_map.placements
    for first in range(start, stop, MAX_PLACEMENTS):
        plane_x, plane_y, energy = photons.x[first:], photons.y[first:], photons.energy_tev[first:]
        count, placed_count = min(stop - first, MAX_PLACEMENTS), 0
        for i in range(count):
            x = (plane_x[i] - binning.corner[0] + 0.5) * SUBPIXELS
            y = (plane_y[i] - binning.corner[1] + 0.5) * SUBPIXELS
            # NaN fails each of these comparisons.
            in_square = 0 <= x < offset_bins.shape[1] and 0 <= y < offset_bins.shape[0]
            if not (in_square and edges[0] <= energy[i] < edges[BAND_COUNT]):
                continue
            column, row = int(x), int(y)
            offset_bin, cell = offset_bins[row, column], binning.cell_index[row, column]
            if offset_bin < 0:
                continue
            band = 0
            for edge in range(1, BAND_COUNT):
                band += energy[i] >= edges[edge]
            log_entry = band * cell_counts.shape[1] + cell if cell >= 0 else -1
            binning.photon_log[binning.photon_total[0] % PHOTON_LOG_LENGTH] = log_entry
            binning.photon_total[0] += 1
            if cell < 0:
                field_counts.on_sources += 1
            else:
                field_counts.by_tile[band, binning.tile_index[cell]] += 1
                field_counts.by_band[band] += 1
                cell_counts[band, cell] += 1
            kernel, map_start = locate_kernel(weight_map, band, offset_bin, row, column)
            if kernel >= 0:
                placements[placed_count, 0], placements[placed_count, 1] = kernel, map_start
                placed_count += 1
        add_placed_kernels(placed_count, weight_map, weight_sums)
