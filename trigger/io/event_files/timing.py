"""The time reference and the good time intervals (GTIs) of an event file."""

import re
from contextlib import suppress
from functools import lru_cache

import numpy as np
from astropy.io import fits

from trigger.data.arrays import Floats
from trigger.data.timescales import convert_mjd, format_utc
from trigger.fits import Hdu, describe_hdu, get_column_names, get_hdu_name, get_number, get_tables, get_text
from trigger.fits_columns import get_unit_factor, read_column

_TIME_DECIMALS = 6
"""Times are rounded to the microsecond, so that the rounding error of MJDREFF does not move an interval's edge."""
_SCALES_BY_TIMESYS = {"TT": "tt", "UTC": "utc", "TAI": "tai", "TDB": "tdb", "TDT": "tt", "IAT": "tai", "GMT": "utc"}
"""The last three are the FITS standard's deprecated synonyms."""
_LOCAL_POSITION_PREFIXES = "LOC", "TOP", "GEO"
"""Of TIMEREF or TREFPOS. The light travel time to the geocentre, at most 21 ms, is negligible."""
_SECONDS_PER_DAY = 86400
_SECONDS_PER_YEAR = 365.25 * _SECONDS_PER_DAY
_UNIX_EPOCH_YEAR = 1970
_MIN_YEAR, _MAX_YEAR = 1960, 2200
"""UTC starts in 1960. Simulations may be dated in the future."""
_MAX_ABS_MJD = 1e6
"""Within the range of dates that ERFA converts."""
_MAX_DATE_DIFFERENCE_DAYS = 2
"""DATE-OBS may be the date of the evening, in any time zone."""


def read_reference_time_s(header: fits.Header) -> float:
    """Return the time, in TAI seconds, from which a table's times count elapsed seconds."""
    return _read_epoch_s(header) + (_read_time_offset_s(header) or 0)


def find_gti_table(hdus: list[Hdu]) -> fits.BinTableHDU | None:
    """Return the GTI extension or, if there is none, the first table with START and STOP columns."""
    for hdu in hdus:
        if "GTI" in (get_hdu_name(hdu), get_text(hdu.header, "HDUCLAS1")):
            if not isinstance(hdu, fits.BinTableHDU):
                raise ValueError("the GTI extension is not a binary table; write it as one")
            if _has_interval_columns(hdu):
                return hdu
    return next(filter(_has_interval_columns, get_tables(hdus)), None)


def read_gti_candidates_s(gti_table: fits.BinTableHDU | None, event_header: fits.Header) -> list[Floats]:
    """Return the possible readings of the GTIs, each as starts and stops [interval, 2] in TAI seconds.

    The first reading follows the standard. Any other is for files, such as those of VERITAS, whose GTI table has a
    TIMEZERO that its times already include. Without a table, TSTART and TSTOP are the only interval.
    """
    epoch_s, event_offset_s = _read_epoch_s(event_header), _read_time_offset_s(event_header) or 0
    elapsed_s: Floats
    if gti_table is None:
        limits = [get_number(event_header, keyword) for keyword in ("TSTART", "TSTOP")]
        if None in limits:
            raise ValueError(
                f"no GTI table with columns START and STOP, and no TSTART and TSTOP in {describe_hdu(event_header)} "
                "to give the observation time"
            )
        elapsed_s, offset_s = np.array([limits], float) * _get_time_unit_s(event_header), event_offset_s
    else:
        header = gti_table.header
        has_own_epoch = "TIMESYS" in header and ("MJDREFI" in header or "MJDREF" in header)
        if has_own_epoch:
            epoch_s = _read_epoch_s(header)
        own_offset_s = _read_time_offset_s(header)
        offset_s = (0 if has_own_epoch else event_offset_s) if own_offset_s is None else own_offset_s
        unit = header.get("TIMEUNIT") or (None if has_own_epoch else event_header.get("TIMEUNIT"))
        elapsed_s = np.stack([read_column(gti_table, name, "s", unit) for name in ("START", "STOP")], axis=1)
    elapsed_s = elapsed_s[np.isfinite(elapsed_s).all(axis=1) & (elapsed_s[:, 1] > elapsed_s[:, 0])]
    return [(epoch_s + s + elapsed_s).round(_TIME_DECIMALS) for s in dict.fromkeys([offset_s, event_offset_s, 0])]


def merge_intervals(intervals_s: Floats) -> Floats:
    """Return the union of intervals [interval, 2] as sorted, disjoint intervals."""
    starts_s, stops_s = np.sort(intervals_s, axis=0).T
    is_gap = starts_s[1:] > stops_s[:-1]
    return np.stack([starts_s[np.append(True, is_gap)], stops_s[np.append(is_gap, True)]], axis=1)


def validate_event_time(time_s: float, header: fits.Header) -> None:
    """Refuse an event time that no observation can have."""
    year = _UNIX_EPOCH_YEAR + time_s / _SECONDS_PER_YEAR
    if not _MIN_YEAR <= year <= _MAX_YEAR:
        keywords = ("MJDREFI", "MJDREFF", "MJDREF", "TIMEZERO", "TIMEUNIT")
        values = ", ".join(f"{keyword} = {header[keyword]}" for keyword in keywords if keyword in header)
        raise ValueError(
            f"implausible time reference: column TIME of {describe_hdu(header)}, with {values}, "
            f"gives the year {np.floor(year):.6g}"
        )


def find_date_mismatch(start_s: float, header: fits.Header) -> str | None:
    """Return a warning if DATE-OBS contradicts the start time that the time reference gives."""
    if date := re.match(r"\d{4}-\d\d-\d\d", get_text(header, "DATE-OBS")):
        with suppress(ValueError):
            date_s = np.datetime64(date[0], "s").astype(float)
            if abs(start_s - date_s) > _MAX_DATE_DIFFERENCE_DAYS * _SECONDS_PER_DAY:
                return (
                    f"the time reference (MJDREFI) of {describe_hdu(header)} gives {format_utc(start_s)[:10]}, "
                    f"but DATE-OBS is {date[0]}"
                )
    return None


def _has_interval_columns(table: fits.BinTableHDU) -> bool:
    return {"START", "STOP"} <= set(get_column_names(table.header))


def _read_epoch_s(header: fits.Header) -> float:
    day, fraction = get_number(header, "MJDREFI"), get_number(header, "MJDREFF") or 0
    if day is None:
        day, fraction = get_number(header, "MJDREF"), 0
    if day is None:
        raise ValueError(f"no time reference; {describe_hdu(header)} needs MJDREFI and MJDREFF, and TIMESYS")
    if abs(day) + abs(fraction) > _MAX_ABS_MJD:
        raise ValueError(f"implausible time reference: MJDREFI + MJDREFF of {describe_hdu(header)} is {day + fraction}")
    # Without TIMESYS, the FITS standard assumes UTC and Gammapy TT; they differ by more than a minute.
    if (time_system := get_text(header, "TIMESYS")) not in _SCALES_BY_TIMESYS:
        raise ValueError(
            f"no usable time reference; TIMESYS of {describe_hdu(header)} is '{time_system}', not TT, UTC, TAI or TDB"
        )
    for keyword in "TIMEREF", "TREFPOS":
        if (position := get_text(header, keyword)) and not position.startswith(_LOCAL_POSITION_PREFIXES):
            raise ValueError(
                f"{keyword} of {describe_hdu(header)} is '{position}', not LOCAL; barycentric or heliocentric times "
                "are up to 500 s from the arrival times, so give the file from before that correction"
            )
    return _compute_epoch_s(day, fraction, _SCALES_BY_TIMESYS[time_system])


def _read_time_offset_s(header: fits.Header) -> float | None:
    """Return OGIP's TIMEZERI + TIMEZERF or TIMEZERO, or the FITS standard's TIMEOFFS; None if there is none."""
    integer, fraction, *totals = (get_number(header, key) for key in ("TIMEZERI", "TIMEZERF", "TIMEZERO", "TIMEOFFS"))
    if integer is None and fraction is None and totals == [None, None]:
        return None
    return ((integer or 0) + (fraction or 0) or totals[0] or totals[1] or 0) * _get_time_unit_s(header)


@lru_cache(64)
def _compute_epoch_s(day: float, day_fraction: float, scale: str) -> float:
    """Cached, because all runs of an instrument share one epoch."""
    return round(convert_mjd(day, day_fraction, scale), _TIME_DECIMALS)


def _get_time_unit_s(header: fits.Header) -> float:
    return get_unit_factor(header.get("TIMEUNIT"), "s", f"TIMEUNIT of {describe_hdu(header)}")
