"""Reads a HEALPix probability map from FITS: flat in NESTED or RING order, partial, or multi-order."""

import gzip
import io
import zlib
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO

import astropy_healpix
import numpy as np
from astropy.io import fits

from trigger.data import timescales
from trigger.data.arrays import Floats
from trigger.data.notices import MAX_SKY_MAP_PIXEL_COUNT, SkyMap, compute_pixel_ranges
from trigger.fits import FileError, get_column_names, get_number, get_tables, get_text, open_fits
from trigger.fits_columns import get_column_data
from trigger.followup.notices import missions
from trigger.followup.notices.draft import NoticeDraft
from trigger.followup.notices.error_circles import GbmStage
from trigger.followup.sky_maps import PixelIndices, PixelTable

MAX_SKY_MAP_BYTES = 500 * 10**6
"""Uncompressed. LVK's flat maps of NSIDE 1024, with their three distance columns, have 403 MB."""
MAX_INPUT_PIXEL_COUNT = 12 * 1024**2
GZIP_MAGIC, FITS_MAGIC = b"\x1f\x8b", b"SIMPLE"
_COPY_CHUNK_BYTES = 2**20
_PROBABILITY_COLUMNS = ("PROBDENSITY", "PROB", "PROBABILITY")
_EQUATORIAL_FRAMES = ("", "C", "Q", "CEL", "CELESTIAL", "EQUATORIAL", "ICRS", "FK5")
_UNSEEN_LIMIT = -1e30
"""HEALPix marks a pixel without a value by −1.6375e30."""
_NORMALIZATION_TOLERANCE = 0.01
_BASE_PIXELS = np.arange(4, 16)
"""The UNIQ values of order 0. The children of pixel u are 4u to 4u + 3."""
_FERMI_EPOCH_S = timescales.parse_utc("2001-01-01T00:00:00Z")


def parse_sky_map(content: bytes) -> SkyMap:
    return read_sky_map(io.BufferedReader(io.BytesIO(content)))[0]


def read_sky_map(file: io.BufferedReader) -> tuple[SkyMap, fits.Header]:
    """Return the map of a plain or gzipped FITS file, and the keywords of its table and its primary header."""
    with NamedTemporaryFile(prefix="grb-trigger-", suffix=".fits") as copy:
        _copy_uncompressed(file, copy)
        try:
            uniq, probabilities, header = _read_healpix_table(Path(copy.name))
        except FileError as error:
            raise ValueError(error.cause) from None
    return reduce_sky_map(uniq, probabilities), header


def create_sky_map_draft(sky_map: SkyMap, header: fits.Header) -> NoticeDraft:
    """Return the notice that a map's header implies. Its trigger time is None if the header has none."""
    name = str(header.get("OBJECT") or "").strip() or None
    if get_text(header, "INSTRUME") == "GBM" and (mission_time_s := get_number(header, "TRIGTIME")) is not None:
        # GBM's DATE-OBS is the start of its data, minutes before the trigger. Its trigger id is the mission time.
        return NoticeDraft(
            mission="Fermi",
            ref_instrument=missions.GBM_INSTRUMENT,
            ref_ID=str(int(mission_time_s)),
            event_name=name,
            trigger_time=timescales.format_utc(_FERMI_EPOCH_S + mission_time_s),
            sky_map=sky_map,
            position_rank=GbmStage.SKY_MAP.value,
        )
    mission = missions.normalize_mission(get_text(header, "TELESCOP") or get_text(header, "ORIGIN"))
    draft = NoticeDraft(mission=mission, ref_instrument=mission, ref_ID=name, sky_map=sky_map)
    if (mjd := get_number(header, "MJD-OBS")) is not None:
        draft.trigger_time = missions.normalize_time(str(mjd), "MJD-OBS")
    elif "T" in get_text(header, "DATE-OBS"):
        draft.trigger_time = missions.normalize_time(get_text(header, "DATE-OBS"), "DATE-OBS")
    if name and missions.is_mock_superevent(name):
        draft.alert_tense = "test"
    return draft


def reduce_sky_map(uniq: PixelIndices, probabilities: Floats) -> SkyMap:
    """Return a normalized map of at most `MAX_SKY_MAP_PIXEL_COUNT` pixels. A map that has no more is unchanged.

    A larger map is rebuilt from the 12 base pixels by dividing the most probable pixels into four. Each remaining pixel
    holds exactly the probability that the input has there, so only the detail inside improbable pixels is lost.
    """
    if uniq.size <= MAX_SKY_MAP_PIXEL_COUNT:
        return SkyMap.from_arrays(uniq, probabilities / probabilities.sum())
    pixels = PixelTable(uniq, probabilities)
    if np.any(pixels.starts[1:] < pixels.stops[:-1]):
        raise ValueError("the pixels of the sky map overlap")
    max_division_count = (MAX_SKY_MAP_PIXEL_COUNT - _BASE_PIXELS.size) // 3
    divided, divided_probabilities = np.empty(0, np.int64), np.empty(0)
    candidates = _BASE_PIXELS
    while candidates.size:
        starts, stops = compute_pixel_ranges(candidates)
        rows = pixels.find_rows(starts)
        is_uniform = (pixels.starts[rows] <= starts) & (stops <= pixels.stops[rows])
        candidate_probabilities = pixels.integrate_ranges(starts, stops)
        is_divisible = ~is_uniform & (candidate_probabilities > 0)
        divided = np.concatenate([divided, candidates[is_divisible]])
        divided_probabilities = np.concatenate([divided_probabilities, candidate_probabilities[is_divisible]])
        # A parent is at least as probable as its child and has a lower UNIQ, so it is kept whenever the child is.
        kept = np.lexsort((divided, -divided_probabilities))[:max_division_count]
        divided, divided_probabilities = divided[kept], divided_probabilities[kept]
        candidates = _get_children(np.intersect1d(candidates, divided))
    leaves = np.setdiff1d(np.concatenate([_BASE_PIXELS, _get_children(divided)]), divided)
    leaf_probabilities = pixels.integrate_ranges(*compute_pixel_ranges(leaves))
    return SkyMap.from_arrays(leaves[leaf_probabilities > 0], leaf_probabilities[leaf_probabilities > 0])


def _get_children(uniq: PixelIndices) -> PixelIndices:
    return (4 * uniq[:, np.newaxis] + np.arange(4)).ravel()


def _copy_uncompressed(file: io.BufferedReader, destination: IO[bytes]) -> None:
    source = gzip.open(file) if file.peek().startswith(GZIP_MAGIC) else file  # noqa: SIM115
    try:
        if not source.peek(len(FITS_MAGIC)).startswith(FITS_MAGIC):
            raise ValueError("the sky map is not a FITS file")
        while chunk := source.read(_COPY_CHUNK_BYTES):
            if destination.tell() + len(chunk) > MAX_SKY_MAP_BYTES:
                raise ValueError(
                    f"the sky map exceeds the limit of {MAX_SKY_MAP_BYTES // 10**6} MB uncompressed; "
                    "use its multi-order version"
                )
            destination.write(chunk)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(f"the sky map's gzip stream is truncated or damaged ({error})") from None
    destination.flush()


def _read_healpix_table(path: Path) -> tuple[PixelIndices, Floats, fits.Header]:
    with open_fits(path) as hdus:
        table = next((table for table in get_tables(hdus) if _is_healpix_table(table.header)), None)
        if table is None:
            raise ValueError("not a HEALPix sky map: no table has the keyword ORDERING or the column UNIQ")
        header = table.header.copy()
        header.extend(hdus[0].header, unique=True)
        return *_read_pixels(table), header


def _is_healpix_table(header: fits.Header) -> bool:
    return "ORDERING" in header or "UNIQ" in get_column_names(header)


def _read_pixels(table: fits.BinTableHDU) -> tuple[PixelIndices, Floats]:
    """Return the UNIQ values and the relative probabilities of the pixels that have probability."""
    if (frame := get_text(table.header, "COORDSYS")) not in _EQUATORIAL_FRAMES:
        raise ValueError(f"the sky map must be in equatorial coordinates (COORDSYS C); got {frame!r}")
    column_names = get_column_names(table.header)
    value_names = [name for name in (*_PROBABILITY_COLUMNS, *column_names) if name in column_names]
    value_name = next((name for name in value_names if name not in ("UNIQ", "PIXEL")), "PROB")
    column = get_column_data(table, value_name)[1]
    if column.size > MAX_INPUT_PIXEL_COUNT:
        raise ValueError(
            f"the sky map has {column.size:,} pixels, and the limit is {MAX_INPUT_PIXEL_COUNT:,} (NSIDE 1024); "
            "use its multi-order version"
        )
    values = column.astype(float).ravel()
    values[np.isnan(values) | (values < _UNSEEN_LIMIT)] = 0
    if not (np.all(np.isfinite(values)) and np.all(values >= 0) and values.sum() > 0):
        raise ValueError(f"column {value_name} of the sky map must be finite, non-negative and not all zero")
    if value_name not in _PROBABILITY_COLUMNS and abs(values.sum() - 1) > _NORMALIZATION_TOLERANCE:
        raise ValueError(
            f"the sky map has no column {' or '.join(_PROBABILITY_COLUMNS)}, and its column {value_name} sums to "
            f"{values.sum():g} instead of 1"
        )
    rows = np.flatnonzero(values)
    if "UNIQ" not in column_names:
        return _compute_flat_uniq(table, rows, values.size), values[rows]
    uniq = get_column_data(table, "UNIQ")[1].astype(np.int64).ravel()[rows]
    starts, stops = compute_pixel_ranges(uniq)
    return uniq, values[rows] * (stops - starts if value_name == "PROBDENSITY" else 1)


def _compute_flat_uniq(table: fits.BinTableHDU, rows: PixelIndices, row_count: int) -> PixelIndices:
    """Return the UNIQ values of `rows` in a map of a single order."""
    is_partial = "PIXEL" in get_column_names(table.header)
    nside = int(get_number(table.header, "NSIDE") or np.sqrt(row_count / 12))
    if nside.bit_count() != 1 or not 0 < nside <= 2**29 or not (is_partial or row_count == 12 * nside**2):
        raise ValueError(
            f"NSIDE must be a power of 2, and a full map must have 12 NSIDE² pixels; got {nside} and {row_count} pixels"
        )
    indices = get_column_data(table, "PIXEL")[1].astype(np.int64).ravel()[rows] if is_partial else rows
    if indices.min() < 0 or indices.max() >= 12 * nside**2:
        raise ValueError(f"PIXEL must be from 0 to {12 * nside**2 - 1}; got {indices.min()} to {indices.max()}")
    ordering = get_text(table.header, "ORDERING")
    if ordering == "RING":
        indices = astropy_healpix.HEALPix(nside).ring_to_nested(indices)
    elif ordering not in ("NESTED", "NEST"):
        raise ValueError(f"ORDERING must be NESTED, RING, or NUNIQ with a UNIQ column; got {ordering!r}")
    return 4 * nside**2 + indices
