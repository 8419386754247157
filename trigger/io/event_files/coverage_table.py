"""The table of ``--coverage``: one row for each event file."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from astropy.table import Column, MaskedColumn, Table

from trigger.data.quality import DropReason
from trigger.io.event_files.coverage_report import describe_omissions
from trigger.io.event_files.file_coverage import OUTSIDE_GTI, FileCoverage
from trigger.io.result_tables import write_table

COVERAGE_TABLE_NAME = "COVERAGE"


def write_coverage_table(path: Path, files: Sequence[FileCoverage]) -> None:
    def count_rows(*reasons: str) -> list[int]:
        return [sum(file.dropped_row_counts.get(reason, 0) for reason in reasons) for file in files]

    table = Table()
    table["path"] = [str(file.path) for file in files]
    table["obs_id"] = build_obs_id_column([file.obs_id for file in files])
    table["observed_s"] = Column([round(file.observed_s, 6) for file in files], dtype=float, unit="s")
    table["searched_s"] = Column([round(file.searched_s, 6) for file in files], dtype=float, unit="s")
    table["photon_count"] = [file.photon_count for file in files]
    table["searched_photon_count"] = [file.searched_photon_count for file in files]
    table["invalid_row_count"] = count_rows(*(set(DropReason) - {DropReason.DUPLICATE}))
    table["duplicate_row_count"] = count_rows(DropReason.DUPLICATE)
    table["outside_gti_row_count"] = count_rows(OUTSIDE_GTI)
    table["reason"] = ["; ".join(describe_omissions(file)) for file in files]
    table["warnings"] = ["; ".join(sorted(file.warnings)) for file in files]
    write_table(path, table, COVERAGE_TABLE_NAME)


def build_obs_id_column(obs_ids: list[str]) -> Column:
    """Return integers, as GADF specifies, unless some OBS_ID is not a 64-bit integer."""
    try:
        values = np.array([int(obs_id or 0) for obs_id in obs_ids], dtype=np.int64)
    except ValueError, OverflowError:
        return Column(obs_ids)
    return MaskedColumn(values, mask=[not obs_id for obs_id in obs_ids], fill_value=-1)
