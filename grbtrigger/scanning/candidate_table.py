"""The table of ``scan --table``: one row for each burst, with the values of its most significant interval."""

from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec
from astropy.table import Column, MaskedColumn, Table

from grbtrigger.scanning.candidates import Candidate, rank_candidates
from trigger.data.coordinates import compute_separation_deg
from trigger.io.event_files.coverage_table import build_obs_id_column
from trigger.io.event_files.file_coverage import FileCoverage
from trigger.io.event_files.runs import Run
from trigger.io.result_tables import write_table
from trigger.search.settings import SearchSettings

CANDIDATE_TABLE_NAME = "CANDIDATES"
_FLUX_UNIT = "cm-2 s-1"
_COLUMNS: dict[str, tuple[type, str | None, str]] = {
    "id": (str, None, "The id of the burst's alerts"),
    "rank": (int, None, "1 for the least likely false alarm"),
    "trigger_time": (str, None, "The first threshold crossing, UTC"),
    "ra": (float, "deg", "ICRS right ascension"),
    "dec": (float, "deg", "ICRS declination"),
    "ra_dec_error": (float, "deg", "90 % radius"),
    "far": (float, "Hz", "False-alarm rate"),
    "far_is_upper_limit": (bool, None, "The score is saturated, so far is a bound"),
    "rate_snr": (float, None, "Significance before trials, in sigma"),
    "observation_start": (str, None, "Start of the most significant interval, UTC"),
    "observation_stop": (str, None, "End of that interval, UTC"),
    "rate_duration": (float, "s", "Length of that interval"),
    "observation_livetime": (float, "s", "Live time in that interval"),
    "excess": (float, "ct", "Source counts, in the whole PSF"),
    "background": (float, "ct", "Expected background counts within background_radius"),
    "background_radius": (float, "deg", "Radius for background"),
    "flux": (float, _FLUX_UNIT, "Mean photon flux"),
    "flux_error": (float, _FLUX_UNIT, "1-sigma statistical error"),
    "flux_energy_min": (float, "keV", "Start of the band of flux"),
    "flux_energy_max": (float, "keV", "End of the band of flux"),
    "flux_photon_index": (float, None, "Index of the power law assumed"),
    "flux_ebl_redshift": (float, None, "Redshift of the EBL absorption assumed"),
    "known_source": (str, None, "The listed source that is flaring"),
    "in_progress_at_start": (bool, None, "It was emitting when the data began"),
    "end_reason": (str, None, "faded, or observation_ended"),
    "obs_id": (str, None, "The run in which the interval ends"),
    "path": (str, None, "That run's file"),
    "offset": (float, "deg", "From that run's pointing"),
    "instrument": (str, None, "Name of the instrument response"),
    "alert_tense": (str, None, "archival, or injection for simulated data"),
    "stream": (str, None, "The stream name of the alerts"),
    "model": (str, None, "Name of the model"),
    "model_hash": (str, None, "Hash of the model"),
    "far_threshold": (float, "Hz", "The setting far"),
    "known_sources": (str, None, "The setting known_sources"),
    "version": (str, None, "Of grb-trigger"),
}
"""The type, unit and description of each. A name that `Alert` has too is that field of the record."""


def write_candidate_table(
    path: Path, candidates: Sequence[Candidate], coverage_by_run: dict[Run, FileCoverage], settings: SearchSettings
) -> None:
    """Write the rows in the order of `candidates`. A number that a burst does not have is masked."""
    ranks = {id(candidate): rank for rank, candidate in enumerate(rank_candidates(candidates), 1)}
    provenance = {
        "far_threshold": settings.far,
        "known_sources": settings.known_sources,
        "version": version("grb-trigger"),
    }
    rows = [
        _describe_candidate(candidate, coverage_by_run) | provenance | {"rank": ranks[id(candidate)]}
        for candidate in candidates
    ]
    table = Table()
    for name, (value_type, unit, description) in _COLUMNS.items():
        values = [row[name] for row in rows]
        filled: list[Any] = [value_type() if value is None else value for value in values]
        if name == "obs_id":
            table[name] = build_obs_id_column(filled)
        elif value_type is float:
            table[name] = MaskedColumn(filled, mask=[value is None for value in values], dtype=float, unit=unit)
        else:
            table[name] = Column(filled, dtype=value_type)
        table[name].description = description
    write_table(path, table, CANDIDATE_TABLE_NAME)


def _describe_candidate(candidate: Candidate, coverage_by_run: dict[Run, FileCoverage]) -> dict[str, Any]:
    record, run = candidate.peak_record, candidate.find_run(coverage_by_run)
    live_s, offset_deg = record.observation_livetime or 0.0, None
    if record.ra is not None and record.dec is not None:
        offset_deg = round(float(compute_separation_deg(record.ra, record.dec, run.pointing)), 3)
    min_kev, max_kev = record.flux_spectral_band or (None, None)
    return msgspec.structs.asdict(record) | {
        "excess": round(record.net_count_rate * live_s, 1),
        "background": round(record.background_count_rate * live_s, 2),
        "flux_energy_min": min_kev,
        "flux_energy_max": max_kev,
        "obs_id": coverage_by_run[run].obs_id,
        "path": str(run.path),
        "offset": offset_deg,
    }
