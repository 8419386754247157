"""The HDU index table of a GADF data store, which says where each run's events, GTIs and IRFs are."""

import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from trigger.fits import HduLocation, get_tables, open_fits
from trigger.fits_columns import get_column_data
from trigger.irf.gadf import IRF_TYPES

HDU_INDEX_NAMES = ("hdu-index.fits.gz", "hdu-index.fits")
HDU_INDEX_COLUMNS = ("OBS_ID", "HDU_TYPE", "FILE_DIR", "FILE_NAME", "HDU_NAME")


class RunLocation(NamedTuple):
    """Where the parts of one event list are. What is not stated is looked for in the event file."""

    events: HduLocation
    obs_id: str = ""
    gti: HduLocation | None = None
    irfs: tuple[tuple[str, HduLocation], ...] = ()
    """Pairs of IRF type and location."""


def find_hdu_index(directory: Path) -> Path | None:
    return next((directory / name for name in HDU_INDEX_NAMES if (directory / name).is_file()), None)


def read_hdu_index(path: Path) -> list[RunLocation]:
    with open_fits(path) as hdus:
        if not (tables := get_tables(hdus)):
            raise ValueError("the index has no table")
        base_directory = path.parent / os.path.expandvars(str(tables[0].header.get("BASE_DIR") or ""))
        columns = [get_column_data(tables[0], name)[1].tolist() for name in HDU_INDEX_COLUMNS]
        return parse_hdu_index(zip(*columns, strict=True), base_directory)


def parse_hdu_index(rows: Iterable[Iterable[Any]], base_directory: Path) -> list[RunLocation]:
    """Return a location for each `events` row. `rows` have the `HDU_INDEX_COLUMNS`.

    If a run has several event lists (event types) and as many rows of another type, they are paired by file or else in
    the order of the rows.
    """
    locations: defaultdict[str, defaultdict[str, list[HduLocation]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        obs_id, hdu_type, directory, file_name, hdu_name = (str(cell).strip() for cell in row)
        path = base_directory / os.path.expandvars(directory) / file_name
        locations[obs_id][hdu_type.lower()].append(HduLocation(path, hdu_name or None))

    runs = []
    for obs_id, by_type in locations.items():
        event_lists = by_type.pop("events", [])
        for index, events in enumerate(event_lists):
            selected = {}
            for hdu_type, candidates in by_type.items():
                in_event_file = [location for location in candidates if location.path == events.path]
                position = index if len(candidates) == len(event_lists) else 0
                is_paired_by_file = len(event_lists) > 1 and len(in_event_file) == 1
                selected[hdu_type] = in_event_file[0] if is_paired_by_file else candidates[position]
            irfs = tuple((hdu_type, location) for hdu_type, location in selected.items() if hdu_type in IRF_TYPES)
            runs.append(RunLocation(events, obs_id, selected.get("gti"), irfs))
    return runs
