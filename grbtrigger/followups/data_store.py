"""Writes the events that a follow-up used as a GADF data store, which Gammapy's ``DataStore.from_dir`` opens."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from astropy.table import Table

from grbtrigger.followups.photon_sources import BatchPart, PhotonSource, intersect_intervals
from grbtrigger.followups.response_irfs import build_irf_tables
from simulator.files import build_run_hdus
from trigger.data.arrays import Floats
from trigger.data.coordinates import compute_separation_deg
from trigger.data.events import Batch
from trigger.fits import get_column_names, get_hdu_name, get_tables, open_fits, read_hdu_bytes
from trigger.io.event_files.runs import SIMULATED_KEYWORD, Run
from trigger.irf.gadf import get_irf_type
from trigger.irf.reduction import IrfSource

_MAX_STREAM_RUN_PHOTON_COUNT = 2_000_000
"""Bounds the memory, since a run is buffered until it is written."""
_MAX_STREAM_RUN_DRIFT_DEG = 0.05
"""A stream's run ends when the pointing has moved this far, which is small against the scale of the acceptance."""
_COPIED_KEYWORDS = "TELESCOP INSTRUME OBJECT GEOLON GEOLAT ALTITUDE GEOALT ALT_PNT AZ_PNT CREATOR HDUVERS".split()  # noqa: SIM905
"""Gammapy orients a background model by the location, and for H.E.S.S. also by CREATOR and HDUVERS."""
_CLASSES_BY_COLUMN = {
    "EFFAREA": "aeff_2d",
    "MATRIX": "edisp_2d",
    "RPSF": "psf_table",
    "SIGMA_1": "psf_3gauss",
    "GAMMA": "psf_king",
    "RAD_MAX": "rad_max_2d",
    "DETX_LO": "bkg_3d",
}
"""The HDU_CLASS that a column identifies. An IRF table with none of them is a bkg_2d."""
_OBSERVATION_UNITS = {"RA_PNT": "deg", "DEC_PNT": "deg", "TSTART": "s", "TSTOP": "s", "ONTIME": "s", "LIVETIME": "s"}
_TIME_KEYWORDS = "MJDREFI", "MJDREFF", "TIMEUNIT", "TIMESYS", "TIMEREF"


@dataclass
class _OpenRun:
    first_part: BatchPart
    batches: list[Batch] = field(default_factory=list)
    photon_count: int = 0

    def is_continued_by(self, part: BatchPart) -> bool:
        if part.run is not None:
            return part.run is self.first_part.run
        first, batch = self.first_part.batch, part.batch
        return (
            batch.response == first.response
            and compute_separation_deg(*batch.pointing, first.pointing).item() < _MAX_STREAM_RUN_DRIFT_DEG
            and self.photon_count < _MAX_STREAM_RUN_PHOTON_COUNT
        )


def write_data_store(directory: Path, source: PhotonSource, intervals_s: Floats, stream: str) -> int:
    """Write the whole field's valid events inside `intervals_s` [interval, 2], and return the number of runs.

    A run from a file has that file's IRFs, and one from Kafka has tables made from its response.
    """
    directory.mkdir()
    writer = _DataStoreWriter(directory, intervals_s, stream)
    source.read_range(intervals_s.item(0), intervals_s.item(-1), writer.add_batch)
    return writer.finish()


class _DataStoreWriter:
    def __init__(self, directory: Path, intervals_s: Floats, stream: str) -> None:
        self._directory, self._intervals_s = directory, intervals_s
        self._stream = stream.encode("ascii", "replace").decode()
        self._open_runs: list[_OpenRun] = []
        self._hdu_rows: list[dict[str, Any]] = []
        self._headers_by_obs_id: dict[int, fits.Header] = {}

    def add_batch(self, batch: Batch, parts: list[BatchPart]) -> None:
        if not len(intervals_s := intersect_intervals(self._intervals_s, batch.start_s, batch.stop_s)):
            return
        previous_runs, self._open_runs = self._open_runs, []
        for part in parts:
            run = next((run for run in previous_runs if run.is_continued_by(part)), None) or _OpenRun(part)
            selections = [part.batch.select_interval(*interval_s) for interval_s in intervals_s.tolist()]
            run.batches += selections
            run.photon_count += sum(map(len, selections))
            self._open_runs.append(run)
        for run in previous_runs:
            if all(run is not open_run for open_run in self._open_runs):
                self._write_run(run)

    def finish(self) -> int:
        for run in self._open_runs:
            self._write_run(run)
        if headers := list(self._headers_by_obs_id.values()):
            names = ["OBS_ID", *_OBSERVATION_UNITS, "DEADC"]
            observations = Table(
                [{name: header[name] for name in names} for header in headers], units=_OBSERVATION_UNITS
            )
            observations.meta |= {keyword: headers[0][keyword] for keyword in _TIME_KEYWORDS}
            self._write_index(observations, "OBS")
            self._write_index(Table(self._hdu_rows), "HDU")
        return len(headers)

    def _write_run(self, open_run: _OpenRun) -> None:
        batch, _, run, irf_source = open_run.first_part
        obs_id = self._select_obs_id(run)
        telescope_name = batch.response.name.encode("ascii", "replace").decode()
        hdus = build_run_hdus(open_run.batches, telescope_name, self._stream, obs_id)
        self._headers_by_obs_id[obs_id] = header = hdus["EVENTS"].header
        _complete_header(header, open_run.batches, run)
        tables_by_type = _read_irf_tables(irf_source) if run else build_irf_tables(batch.response)
        file_name = f"run_{obs_id}.fits"
        entries = [("events", "events", "EVENTS"), ("gti", "gti", "GTI")]
        for irf_type, table in tables_by_type.items():
            column_names = get_column_names(table.header)
            hdu_class = next((name for column, name in _CLASSES_BY_COLUMN.items() if column in column_names), "bkg_2d")
            entries.append((irf_type, hdu_class, irf_type.upper()))
            hdus.append(_rename_table(table, irf_type.upper()))
        hdus.writeto(self._directory / file_name, output_verify="silentfix+ignore")
        location = {"FILE_DIR": ".", "FILE_NAME": file_name}
        self._hdu_rows += [
            {"OBS_ID": obs_id, "HDU_TYPE": hdu_type, "HDU_CLASS": hdu_class, **location, "HDU_NAME": hdu_name}
            for hdu_type, hdu_class, hdu_name in entries
        ]

    def _select_obs_id(self, run: Run | None) -> int:
        """Keep a file's OBS_ID, unless it is not an integer or another file has it, as event types do."""
        original = [int(run.obs_id)] if run and run.obs_id.isdecimal() and int(run.obs_id) < 2**63 else []
        candidates: list[list[int] | Iterator[int]] = [original, count(1)]
        return next(obs_id for ids in candidates for obs_id in ids if obs_id not in self._headers_by_obs_id)

    def _write_index(self, table: Table, kind: str) -> None:
        table.meta |= {"EXTNAME": f"{kind}_INDEX", "HDUCLASS": "GADF", "HDUCLAS1": "INDEX", "HDUCLAS2": kind}
        table.write(self._directory / f"{kind.lower()}-index.fits.gz")


def _complete_header(header: fits.Header, batches: list[Batch], run: Run | None) -> None:
    """Replace the values that `build_run_hdus` assumes for a simulation."""
    durations_s = [batch.stop_s - batch.start_s for batch in batches]
    live_fraction = float(np.average([batch.live_fraction for batch in batches], weights=durations_s))
    header.update(DEADC=live_fraction, LIVETIME=live_fraction * header["ONTIME"])
    if batches[0].origin != "simulated":
        del header[SIMULATED_KEYWORD]
        header["INSTRUME"] = "unknown"
    if run:
        with open_fits(run.path, run.end_offset) as hdus:
            original = hdus[run.hdu_index].header
            header.update({keyword: original[keyword] for keyword in _COPIED_KEYWORDS if original.get(keyword)})


def _read_irf_tables(irf_source: IrfSource) -> dict[str, fits.BinTableHDU]:
    """Return the first table of each IRF type, which is the one that the analysis used."""
    tables_by_type: dict[str, fits.BinTableHDU] = {}
    for path, hdu_name in irf_source:
        with open_fits(path) as hdus:
            for table in get_tables(hdus):
                irf_type = get_irf_type(get_column_names(table.header))
                if irf_type and (hdu_name is None or hdu_name.strip().upper() == get_hdu_name(table)):
                    tables_by_type.setdefault(irf_type, fits.BinTableHDU.fromstring(read_hdu_bytes(table)))
    return tables_by_type


def _rename_table(table: fits.BinTableHDU, name: str) -> fits.BinTableHDU:
    """Return a copy with a new EXTNAME, because the IRF tables of some observatories have the same one."""
    copy = table.copy()
    copy.name = name
    return copy
