"""One event file: a GADF run of an imaging telescope, or the event list of a counter."""

import re
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import numpy as np
from astropy.io import fits

from trigger.data.arrays import Floats
from trigger.data.coordinates import Position
from trigger.data.events import Origin
from trigger.data.quality import CleanedEvents, EventColumns, clean_events
from trigger.data.response import Response
from trigger.fits import (
    FileError,
    Hdu,
    describe_hdu,
    find_table,
    get_column_names,
    get_end_offset,
    get_hdu_name,
    get_number,
    get_tables,
    get_telescope_name,
    get_text,
    open_fits,
)
from trigger.fits_columns import read_column
from trigger.io.event_files import timing
from trigger.io.event_files.counters import create_counter_response, read_channel_energies_tev

SIMULATED_KEYWORD = "SIMULATE"
_VALIDATION_ROW_COUNT = 1000
"""The first rows of a valid file nearly always include an event inside a GTI, so validation tries them first."""
_LIVE_FRACTION_TOLERANCE = 1e-6
"""LIVETIME / ONTIME may exceed 1 by this much, from the rounding of the two keywords."""
_MOVING_MODES = "DRIFT", "RASTER", "SCAN", "SLEW"
"""The values of OBS_MODE in which the pointing is not fixed in right ascension and declination."""


@dataclass(frozen=True, eq=False)
class Run:
    """The metadata of a validated event file. It holds no events, so a long list of runs needs little memory."""

    path: Path
    file_size: int
    """In bytes, at the time of validation."""
    hdu_index: int
    """Of the event table."""
    end_offset: int
    """Of the event table, in bytes. What follows it need not be decompressed again."""
    table_description: str
    obs_id: str
    telescope_name: str
    object_name: str
    """The OBJECT keyword; in a simulated file, the stream's name."""
    origin: Origin
    pointing: Position
    zenith_deg: float | None
    live_fraction: float
    counter_response: Response | None
    """None for an imaging telescope. A counter's pointing and event positions are all zero."""
    reference_time_s: float
    good_time_intervals_s: Floats
    """[interval, 2]: starts and stops, disjoint and sorted."""
    warnings: frozenset[str] = frozenset()


def is_event_table(table: fits.BinTableHDU) -> bool:
    return "EVENTS" in (get_hdu_name(table), get_text(table.header, "HDUCLAS1"))


def get_event_table(hdus: list[Hdu], hdu_name: str | None = None) -> fits.BinTableHDU:
    """Return the table that a data store's index names, or else the file's only event table."""
    if hdu_name and (table := find_table(hdus, hdu_name)) is not None:
        return table
    event_tables = [table for table in get_tables(hdus) if is_event_table(table)]
    if len(event_tables) != 1:
        raise ValueError(
            f"{len(event_tables) or 'no'} EVENTS tables (by EXTNAME or HDUCLAS1); give GADF event files with one each, "
            "or a data store whose index has the HDU_NAME of each"
        )
    return event_tables[0]


def read_run(
    path: Path, hdus: list[Hdu], event_table: fits.BinTableHDU | None = None, gti_table: fits.BinTableHDU | None = None
) -> Run:
    """Read the metadata of the open file at `path`, and validate it so that `read_events` cannot fail later.

    The tables default to those in `hdus`.
    """
    event_table = get_event_table(hdus) if event_table is None else event_table
    header, names = event_table.header, get_column_names(event_table.header)
    row_count, description = header["NAXIS2"], describe_hdu(header)
    if not row_count:
        raise ValueError(f"{description} has no events (NAXIS2 is 0)")
    counter_response = create_counter_response(header)
    required_names = {"TIME"} if counter_response else {"TIME", "RA", "DEC", "ENERGY"}
    if missing_names := sorted(required_names - set(names)):
        raise ValueError(f"{description} has no column {', '.join(missing_names)}")
    _validate_coordinate_frame(header)

    run = Run(
        path=path,
        file_size=path.stat().st_size,
        hdu_index=hdus.index(event_table),
        end_offset=get_end_offset(event_table),
        table_description=description,
        obs_id=get_text(header, "OBS_ID"),
        telescope_name=str(header.get("TELESCOP") or get_telescope_name(hdus)),
        object_name=str(header.get("OBJECT") or ""),
        origin="simulated" if header.get(SIMULATED_KEYWORD) or "MC_ID" in names else "archive",
        reference_time_s=timing.read_reference_time_s(header),
        pointing=(0.0, 0.0) if counter_response else _read_pointing(header),
        zenith_deg=_read_zenith_deg(header),
        live_fraction=_read_live_fraction(header),
        counter_response=counter_response,
        good_time_intervals_s=np.empty((0, 2)),
    )
    gti_table = timing.find_gti_table(hdus) if gti_table is None else gti_table
    candidates_s = timing.read_gti_candidates_s(gti_table, header)
    for intervals_s, sample_size in product(candidates_s, (_VALIDATION_ROW_COUNT, row_count)):
        events = clean_events(_read_columns(run, hdus, sample_size))
        time_s = events.columns.time_s
        if len(time_s):
            timing.validate_event_time(time_s[len(time_s) // 2], header)
        if np.diff(np.searchsorted(time_s, intervals_s)).any():
            intervals_s = timing.merge_intervals(intervals_s)
            warning = timing.find_date_mismatch(intervals_s[0, 0], header)
            return replace(run, good_time_intervals_s=intervals_s, warnings=frozenset([warning] if warning else []))

    if not len(time_s):
        counts = ", ".join(f"{count:,} {reason}" for reason, count in events.dropped_row_counts.items())
        raise ValueError(f"{description} has no row with valid TIME, RA, DEC and ENERGY ({counts})")
    gti_description = "TSTART and TSTOP" if gti_table is None else f"START and STOP of {describe_hdu(gti_table.header)}"
    raise ValueError(
        f"no valid events inside the good time intervals: {gti_description} contain no TIME of {description}; "
        "check the time reference (MJDREFI, MJDREFF, TIMEZERO) and TIMEUNIT of both"
    )


def read_events(run: Run) -> CleanedEvents:
    """Read all valid events of a run, including those outside its good time intervals."""
    if not run.path.is_file() or run.path.stat().st_size != run.file_size:
        raise FileError(
            run.path,
            f"the file has changed since it was validated with {run.file_size:,} bytes; retry when it is complete",
        )
    # Only a counter needs another table, which may follow its events.
    with open_fits(run.path, None if run.counter_response else run.end_offset) as hdus:
        return clean_events(_read_columns(run, hdus))


def _read_columns(run: Run, hdus: list[Hdu], row_count: int | None = None) -> EventColumns:
    """Read all rows, or the first `row_count`, in the units and types of a `Batch`."""
    table = hdus[run.hdu_index]
    time_s = read_column(table, "TIME", "s", table.header.get("TIMEUNIT"), row_count=row_count)
    time_s += run.reference_time_s
    if run.counter_response:
        ra_deg, dec_deg = np.zeros((2, len(time_s)), np.float32)
    else:
        ra_deg = _wrap_right_ascension(read_column(table, "RA", "deg", dtype=np.float32, row_count=row_count))
        dec_deg = read_column(table, "DEC", "deg", dtype=np.float32, row_count=row_count)
    if not run.counter_response or "ENERGY" in get_column_names(table.header):
        energy_tev = read_column(table, "ENERGY", "TeV", table.header.get("EUNIT"), np.float32, row_count)
    else:
        energy_tev = read_channel_energies_tev(hdus, table)[:row_count]
    return EventColumns(time_s, ra_deg, dec_deg, energy_tev)


def _wrap_right_ascension(ra_deg: Floats) -> Floats:
    """Return the angles modulo 360°. Infinite values become NaN."""
    with np.errstate(invalid="ignore"):
        return ra_deg if ra_deg.min() >= 0 and ra_deg.max() < 360 else ra_deg % 360


def _validate_coordinate_frame(header: fits.Header) -> None:
    """Accept ICRS, and FK5 at equinox J2000, which differs from it by less than 0.1 arcsecond."""
    keyword = "RADESYS" if header.get("RADESYS") else "RADECSYS"
    frame = get_text(header, keyword) or "ICRS"
    equinox = get_text(header, "EQUINOX")
    if frame != "ICRS" and not (frame == "FK5" and re.fullmatch(r"(J?2000(\.0*)?)?", equinox)):
        raise ValueError(
            f"{keyword} and EQUINOX of {describe_hdu(header)} are '{frame}' and '{equinox}'; "
            "convert the positions to ICRS"
        )


def _read_pointing(header: fits.Header) -> Position:
    if (mode := get_text(header, "OBS_MODE")) in _MOVING_MODES:
        raise ValueError(f"no fixed pointing: OBS_MODE of {describe_hdu(header)} is {mode}")
    ra_deg, dec_deg = get_number(header, "RA_PNT"), get_number(header, "DEC_PNT")
    if ra_deg is None or dec_deg is None:
        raise ValueError(f"no fixed pointing; {describe_hdu(header)} needs RA_PNT and DEC_PNT")
    if abs(dec_deg) > 90:
        raise ValueError(f"DEC_PNT of {describe_hdu(header)} must be between -90 and 90; got {dec_deg}")
    return ra_deg % 360, dec_deg


def _read_zenith_deg(header: fits.Header) -> float | None:
    """Return the zenith angle, which is optional. An ALT_PNT of exactly 0 or 90 is a placeholder."""
    altitude_deg = header.get("ALT_PNT")
    return 90 - altitude_deg if isinstance(altitude_deg, int | float) and 0 < altitude_deg < 90 else None


def _read_live_fraction(header: fits.Header) -> float:
    source, fraction = "DEADC", get_number(header, "DEADC")
    if fraction is None:
        livetime_s, ontime_s = get_number(header, "LIVETIME"), get_number(header, "ONTIME")
        source, fraction = "LIVETIME / ONTIME", livetime_s / ontime_s if livetime_s is not None and ontime_s else 1.0
    if not 0 < fraction <= 1 + _LIVE_FRACTION_TOLERANCE:
        raise ValueError(f"the live fraction, {source} of {describe_hdu(header)}, must be in (0, 1]; got {fraction:g}")
    return min(fraction, 1.0)
