"""Writing of simulated streams as GADF event files, each with its IRFs."""

import io
from collections import Counter
from collections.abc import Iterable
from itertools import count
from pathlib import Path

import msgspec
import numpy as np
from astropy.io import fits

from models.atomic import open_atomic_write
from simulator.run import SimulatedItem
from trigger.data.arrays import Floats
from trigger.data.events import Batch
from trigger.data.flux import KEV_PER_TEV
from trigger.data.notices import Notice
from trigger.data.truth import Truth
from trigger.errors import InputError
from trigger.io.event_files.runs import SIMULATED_KEYWORD
from trigger.io.truth_file import TRUTH_FILE_NAME
from trigger.irf.gadf import Irfs

_MAX_RUN_DURATION_S = 1800.0
"""About the length of an observation run of a Cherenkov telescope."""
_MAX_RUN_PHOTON_COUNT = 2_000_000
"""Bounds the memory, since a run is buffered until it is written."""
# The epoch of the trigger's clock, in TT as GADF requires, so that times are written and read back without rounding.
_TIME_HEADER = {"MJDREFI": 40587, "MJDREFF": 32.184 / 86400, "TIMEUNIT": "s", "TIMESYS": "TT", "TIMEREF": "LOCAL"}
# Gammapy requires an observatory location, which IRFs do not provide. This is CTAO North; no result depends on it.
_LOCATION_HEADER = {"GEOLON": -17.892, "GEOLAT": 28.762, "ALTITUDE": 2156.0}
_EVENT_COLUMNS = {
    "TIME": ("time_s", "D", "s"),
    "RA": ("ra_deg", "E", "deg"),
    "DEC": ("dec_deg", "E", "deg"),
    "ENERGY": ("energy_tev", "E", "TeV"),
}
"""The `Batch` attribute, FITS format and unit of each column."""


def write_event_files(items: Iterable[tuple[str, SimulatedItem]], irfs: Irfs, output_directory: Path) -> int:
    """Write one event file for each run, a JSON file for each notice, and the truth file.

    A run ends when the pointing changes, or at `_MAX_RUN_DURATION_S` or `_MAX_RUN_PHOTON_COUNT`.
    Return the number of event files.
    """
    output_directory.mkdir(parents=True, exist_ok=True)
    if any(output_directory.iterdir()):
        raise InputError(f"{output_directory}: output directory is not empty; two simulations must not be mixed")
    open_runs: dict[str, list[Batch]] = {}
    photon_counts: Counter[str] = Counter()
    notice_numbers = count(1)
    file_count, irf_bytes = 0, _serialize_irfs(irfs)

    def flush_run(stream: str) -> None:
        nonlocal file_count
        run = open_runs.pop(stream)
        # A run without events is skipped, since its file would be indistinguishable from a corrupt one.
        if photon_counts.pop(stream):
            file_count += 1
            with open_atomic_write(output_directory / f"{stream}_{file_count:06d}.fits") as file:
                build_run_hdus(run, irfs.name, stream, obs_id=file_count).writeto(file)
                if run[0].response.is_imaging:
                    file.write(irf_bytes)

    with (output_directory / TRUTH_FILE_NAME).open("wb", buffering=0) as truth_file:
        for stream, item in items:
            if isinstance(item, Truth):
                truth_file.write(msgspec.json.encode(item) + b"\n")
                continue
            if isinstance(item, Notice):
                with open_atomic_write(output_directory / f"notice_{next(notice_numbers)}.json") as notice_file:
                    notice_file.write(msgspec.json.encode(item) + b"\n")
                continue
            if run := open_runs.get(stream):
                duration_s = item.start_s - run[0].start_s
                is_full = duration_s >= _MAX_RUN_DURATION_S or photon_counts[stream] >= _MAX_RUN_PHOTON_COUNT
                if is_full or item.pointing != run[0].pointing:
                    flush_run(stream)
            open_runs.setdefault(stream, []).append(item)
            photon_counts[stream] += len(item)
    for stream in list(open_runs):
        flush_run(stream)
    return file_count


def build_run_hdus(run: list[Batch], telescope_name: str, stream: str, obs_id: int) -> fits.HDUList:
    """Return the primary, EVENTS and GTI HDUs of the consecutive batches in `run`."""
    starts_s, stops_s = np.array([(batch.start_s, batch.stop_s) for batch in run]).T
    events, gti = _build_events_hdu(run), _build_gti_hdu(starts_s, stops_s)
    for hdu in events, gti:
        hdu.header.update(HDUCLASS="GADF", HDUVERS="0.3", HDUCLAS1=hdu.name, **_TIME_HEADER)

    (ra_deg, dec_deg), live_fraction, response = run[0].pointing, run[0].live_fraction, run[0].response
    header, ontime_s = events.header, (stops_s - starts_s).sum()
    header.update(OBS_ID=obs_id, OBJECT=stream, CREATOR="grb-trigger", **{SIMULATED_KEYWORD: True})
    header.update(OBS_MODE="POINTING", RA_PNT=ra_deg, DEC_PNT=dec_deg, RADECSYS="ICRS", EQUINOX=2000.0)
    header.update(**_LOCATION_HEADER, TSTART=starts_s[0], TSTOP=stops_s[-1])
    header.update(ONTIME=ontime_s, LIVETIME=ontime_s * live_fraction, DEADC=live_fraction)
    if response.is_imaging:
        header.update(TELESCOP=telescope_name, INSTRUME="simulated")
    else:
        min_kev, max_kev = (KEV_PER_TEV * float(edge_tev) for edge_tev in response.energy_edges_tev)
        header.update(TELESCOP=response.name, IMAGING=False, E_MIN=min_kev, E_MAX=max_kev)
    return fits.HDUList([fits.PrimaryHDU(), events, gti])


def _build_events_hdu(run: list[Batch]) -> fits.BinTableHDU:
    columns = [fits.Column("EVENT_ID", "K", array=np.arange(sum(map(len, run))))]
    for name, (attribute, fits_format, unit) in _EVENT_COLUMNS.items():
        values = np.concatenate([getattr(batch, attribute) for batch in run])
        columns.append(fits.Column(name, fits_format, unit, array=values))
    return fits.BinTableHDU.from_columns(columns, name="EVENTS")


def _build_gti_hdu(starts_s: Floats, stops_s: Floats) -> fits.BinTableHDU:
    """Merge contiguous batch intervals into good time intervals."""
    is_gap = starts_s[1:] > stops_s[:-1]
    columns = [
        fits.Column("START", "D", "s", array=starts_s[np.append(True, is_gap)]),
        fits.Column("STOP", "D", "s", array=stops_s[np.append(is_gap, True)]),
    ]
    return fits.BinTableHDU.from_columns(columns, name="GTI")


def _serialize_irfs(irfs: Irfs) -> bytes:
    """Return the IRF extensions to append to each file. Astropy writes them more slowly than a run's events."""
    hdus = [hdu.copy() for hdu in (irfs.effective_area, irfs.energy_dispersion, irfs.psf, irfs.background)]
    for hdu in hdus:
        hdu.header["TELESCOP"] = irfs.name
        hdu.header.setdefault("INSTRUME", "simulated")
    primary, buffer = fits.PrimaryHDU(), io.BytesIO()
    fits.HDUList([primary, *hdus]).writeto(buffer)
    return buffer.getvalue()[primary.filebytes() :]
