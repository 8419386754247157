"""The data behind the figures of a write-up. Fluxes are in ph/(cm² s), for the report's spectrum."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from trigger.data.arrays import Bools, Floats
from trigger.data.coordinates import Position
from trigger.data.flux import EnergyBand, compute_flux_per_amplitude
from trigger.followup.measurement import Measurement
from trigger.followup.photometry import RING_EDGES_DEG2, Photometry
from trigger.followup.projection import project_to_sky
from trigger.io.event_files.timing import merge_intervals
from trigger.search.templates.spectra import REFERENCE_AMPLITUDE, SpectralTemplate

_THETA_SQUARED_EDGES_DEG2 = np.arange(26) / 100
_MAX_TIME_BIN_GAP_S = 3600.0
"""A longer gap, such as a day, ends a bin of the light curve."""


class SignificanceMap(NamedTuple):
    """The best test's map, on a stereographic grid whose x points east."""

    ra_deg: Floats
    dec_deg: Floats
    sigma: Floats
    """[y, x]: before trials; NaN where nothing was tested."""
    centre: Position
    """The projection's origin, which need not be the middle of the map."""
    pixel_size_deg: float


class ThetaSquared(NamedTuple):
    """Photons by their squared distance from the position. Each bin is scaled from whole subpixels to its true area."""

    edges_deg2: Floats
    counts: Floats
    background: Floats


class FluxPoints(NamedTuple):
    """Each array is [bin]."""

    lower: Floats
    upper: Floats
    """The bin's edges: in seconds since the trigger for a light curve, and in TeV for a spectrum."""
    flux: Floats
    flux_error: Floats
    limiting_flux: Floats
    sigma: Floats


class Products(NamedTuple):
    significance_map: SignificanceMap
    theta_squared: ThetaSquared
    light_curve: FluxPoints
    """In the report's energy band. The bins end at the test times."""
    spectrum: FluxPoints
    """The flux integrated over each band, fitted to the photons that were reconstructed in it."""
    intervals_s: Floats
    """[interval, 2]: the TAI seconds that were analysed."""


class TimeBin(NamedTuple):
    start_s: float
    stop_s: float
    livetime_s: float
    rows: Bools
    """[row of the photometry]"""


def create_products(
    measurement: Measurement, spectrum: SpectralTemplate, band_tev: EnergyBand, trigger_s: float
) -> Products:
    photometry, (grid, x, y, sigma) = measurement.photometry, measurement.sigma_map
    time_bins = [
        (start_s - trigger_s, stop_s - trigger_s, rows, band_tev)
        for start_s, stop_s, _, rows in generate_time_bins(photometry)
    ]
    edges_tev = np.unique(measurement.runs[0].field.edges_tev).tolist()
    band_indices = np.digitize(photometry.energy_tev, edges_tev) - 1
    energy_bins = [
        (*edges_tev[i : i + 2], band_indices == i, (edges_tev[i], edges_tev[i + 1])) for i in range(len(edges_tev) - 1)
    ]
    intervals = [interval for run in measurement.runs for block in run.blocks for interval in block.intervals]
    return Products(
        SignificanceMap(*project_to_sky(grid, x, y[:, None]), sigma, grid.origin, grid.pixel_size_deg),
        _histogram_theta_squared(photometry),
        _fit_flux_points(photometry, spectrum, time_bins),
        _fit_flux_points(photometry, spectrum, energy_bins),
        merge_intervals(np.array(intervals)[:, :2]),
    )


def generate_time_bins(photometry: Photometry) -> Iterator[TimeBin]:
    blocks, first = photometry.blocks, 0
    for last, block in enumerate(blocks):
        stop_s, following = block.intervals[-1].stop_s, blocks[last + 1] if last + 1 < len(blocks) else None
        if (
            not following
            or following.test_index != block.test_index
            or following.intervals[0].start_s - stop_s > _MAX_TIME_BIN_GAP_S
        ):
            rows = (photometry.block_indices >= first) & (photometry.block_indices <= last)
            livetime_s = sum(each.livetime_s for each in blocks[first : last + 1])
            yield TimeBin(blocks[first].intervals[0].start_s, stop_s, livetime_s, rows)
            first = last + 1


def _fit_flux_points(photometry: Photometry, spectrum: SpectralTemplate, bins: list[tuple]) -> FluxPoints:
    """Each bin is its two edges, its rows, and the energy band of its flux. Bins without signal are omitted."""
    points = []
    for lower, upper, rows, band_tev in bins:
        if photometry.has_signal(rows):
            value, error, limit, sigma = photometry.fit_amplitude(rows)
            scale = REFERENCE_AMPLITUDE * compute_flux_per_amplitude(band_tev, spectrum.index, spectrum.redshift)
            points.append((lower, upper, scale * value, scale * error, scale * limit, sigma))
    return FluxPoints(*np.reshape(points, (-1, len(FluxPoints._fields))).T)


def _histogram_theta_squared(photometry: Photometry) -> ThetaSquared:
    first_rings = np.searchsorted(RING_EDGES_DEG2, _THETA_SQUARED_EDGES_DEG2 - 1e-9)
    areas = photometry.area_fractions * np.diff(RING_EDGES_DEG2)
    counts, background, areas = np.add.reduceat([photometry.counts, photometry.background, areas], first_rings, axis=2)
    scale = np.diff(_THETA_SQUARED_EDGES_DEG2) / np.where(areas > 0, areas, np.inf)[:, :-1]
    return ThetaSquared(
        _THETA_SQUARED_EDGES_DEG2, *((each[:, :-1] * scale).sum(axis=0) for each in (counts, background))
    )
