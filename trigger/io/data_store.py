"""Finding event files and their IRFs in directories and Gammapy data stores."""

import hashlib
import re
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from astropy.io import fits

from trigger.fits import (
    FileError,
    Hdu,
    HduLocation,
    find_table,
    get_column_names,
    get_tables,
    get_telescope_name,
    load_table,
    open_fits,
    read_hdu_bytes,
)
from trigger.io.event_files.file_coverage import FileCoverage
from trigger.io.event_files.runs import Run, get_event_table, is_event_table, read_run
from trigger.io.hdu_index import HDU_INDEX_NAMES, RunLocation, find_hdu_index, read_hdu_index
from trigger.irf import gadf
from trigger.irf.reduction import IrfSource

type EventSource = Path | str | RunLocation
"""An event file, a directory, a data store or its index, or one entry of an index."""
type ProgressTracker = Callable[[list[RunLocation]], Iterable[RunLocation]]
"""Yields the event lists to validate, and may display the progress."""
type MapFunction = Callable[[Callable[[Any], Any], list[Any]], Iterable[Any]]
"""Like the built-in `map`, which it may replace by a parallel one."""

_FITS_FILE_NAME = re.compile(r"[^.].*\.(fits?|fts|evt)(\.(gz|bz2|xz|zip))?", re.IGNORECASE)
_HDU_INDEX_SEARCH_DEPTH = 3
"""An event file's HDU index may be in its own directory or up to two levels above it."""


class _EmbeddedIrfs(NamedTuple):
    irf_types: list[str | None]
    """Of each table of an event file, other than its event tables."""
    digest: bytes
    """Of those that are IRFs."""


class _ValidatedFile(NamedTuple):
    coverage: FileCoverage
    result: tuple[Run, _EmbeddedIrfs] | FileError


class EventFileIndex:
    """The validated runs in some files, directories or data stores, without duplicates.

    A bad file raises `FileError` or, with `skip_bad_files`, only gets an `error` in its entry of `coverage`.
    """

    def __init__(
        self,
        sources: Iterable[EventSource],
        track_progress: ProgressTracker = iter,
        skip_bad_files: bool = False,
        map_files: MapFunction = map,
    ) -> None:
        self.coverage: list[FileCoverage] = []
        """One entry for each event list, and for each other source that could not be read."""
        self.coverage_by_run: dict[Run, FileCoverage] = {}
        self._skip_bad_files = skip_bad_files
        self._irf_sources: dict[Run, IrfSource] = {}
        self._irf_paths_by_digest: dict[bytes, Path] = {}
        self._read_hdu_index_cached = cache(_read_hdu_index_by_path)
        self._find_irf_files_cached = cache(_find_irf_files)

        locations: dict[HduLocation, RunLocation] = {}
        required_keys: set[HduLocation] = set()
        keys_by_directory = {}
        for source in sources:
            path = source.events.path if isinstance(source, RunLocation) else Path(source)
            try:
                is_plain_directory = path.is_dir() and not find_hdu_index(path)
                listed = [source] if isinstance(source, RunLocation) else self._list_locations(path)
            except FileError as error:
                self._add_bad_source(path, error)
                continue
            listed_by_key = {_resolve_location(location.events): location for location in listed}
            locations |= listed_by_key
            if is_plain_directory:
                keys_by_directory[path] = listed_by_key.keys()
            else:
                required_keys |= listed_by_key.keys()

        results = map_files(_validate_file, [(location, key in required_keys) for key, location in locations.items()])
        event_keys = set()
        for location, validated in zip(track_progress(list(locations.values())), results, strict=True):
            if validated:
                event_keys.add(_resolve_location(location.events))
                self._add_file(location, validated)
        for path, keys in keys_by_directory.items():
            if event_keys.isdisjoint(keys):
                self._add_bad_source(path, FileError(path, "no event files in this directory"))
        self.runs = list(self.coverage_by_run)
        self.paths = list(dict.fromkeys(run.path for run in self.runs))

    def find_irfs(self, run: Run) -> IrfSource:
        """Return the tables of a run's IRFs: those in its data store's index, then those in the event file.

        Runs with identical embedded IRFs get the same source, so that those IRFs are reduced once.
        """
        source = self._irf_sources[run]
        if missing_paths := [location.path for location in source if not location.path.exists()]:
            raise FileError(
                run.path, f"the data store's index names {missing_paths[0]}, which is missing; restore it or give --irf"
            )
        return source or (HduLocation(self._find_sibling_irf_file(run)),)

    def _add_bad_source(self, path: Path, error: FileError) -> None:
        self.coverage.append(FileCoverage(path=path))
        self.coverage[-1].record_error(error, self._skip_bad_files)

    def _list_locations(self, path: Path) -> list[RunLocation]:
        if index_path := find_hdu_index(path) or (path if path.name in HDU_INDEX_NAMES else None):
            by_path = self._read_hdu_index_cached(index_path)
            if not by_path:
                raise FileError(index_path, "no event files: no row has the HDU_TYPE 'events'")
            return [location for locations in by_path.values() for location in locations]
        files = _find_fits_files(path, "**/*") if path.is_dir() else [path]
        return [location for file in files for location in self._find_indexed_locations(file)]

    def _find_indexed_locations(self, path: Path) -> list[RunLocation]:
        """Return what the enclosing data store's index says of this file, or else the file alone."""
        resolved_path = path.resolve()
        index_path = next(filter(None, map(find_hdu_index, resolved_path.parents[:_HDU_INDEX_SEARCH_DEPTH])), None)
        indexed = self._read_hdu_index_cached(index_path).get(resolved_path, []) if index_path else []
        return [location._replace(events=location.events._replace(path=path)) for location in indexed] or [
            RunLocation(HduLocation(path))
        ]

    def _add_file(self, location: RunLocation, validated: _ValidatedFile) -> None:
        coverage, result = validated
        if isinstance(result, FileError):
            coverage.record_error(result, self._skip_bad_files)
        else:
            run, embedded_irfs = result
            self._irf_sources[run] = self._locate_irfs(location, embedded_irfs)
            coverage.warnings |= run.warnings
            self.coverage_by_run[run] = coverage
        self.coverage.append(coverage)

    def _locate_irfs(self, location: RunLocation, embedded_irfs: _EmbeddedIrfs) -> IrfSource:
        """Return the IRF tables that the index names, followed by those of the event file; empty if there are none."""
        path, irf_types = location.events.path, embedded_irfs.irf_types
        first_identical_path = self._irf_paths_by_digest.setdefault(embedded_irfs.digest, path)
        external, embedded = [], []
        for irf_type, irf in location.irfs:
            if irf.path.resolve() != path.resolve():
                external.append(irf)
            # Gammapy indexes plain event files under fixed HDU names, so a name is binding only if there is a choice.
            elif irf_types.count(irf_type) > 1:
                embedded.append(irf._replace(path=first_identical_path))
        if "aeff" in irf_types or (external and any(irf_types)):
            embedded.append(HduLocation(first_identical_path))
        return (*external, *embedded)

    def _find_sibling_irf_file(self, run: Run) -> Path:
        """Return the only IRF file in the run's directory that has the run's TELESCOP."""
        matching_paths = [
            path
            for path, telescope_name in self._find_irf_files_cached(run.path.parent).items()
            if run.telescope_name and run.telescope_name.upper() == telescope_name.upper()
        ]
        if len(matching_paths) != 1:
            raise FileError(
                run.path,
                f"no IRFs in the file (a table with columns EFFAREA and THETA_LO), and {len(matching_paths) or 'no'} "
                f"IRF files of {run.telescope_name or 'its telescope'} in its directory; specify one with --irf",
            )
        return matching_paths[0]


def _validate_file(job: tuple[RunLocation, bool]) -> _ValidatedFile | None:
    """Validate one event list. Return None for a FITS file without events, unless `job` says that it must have some."""
    location, requires_events = job
    path, hdu_name = location.events
    coverage = FileCoverage(path=path, obs_id=location.obs_id)
    try:
        with open_fits(path) as hdus:
            if not requires_events and not _has_events(hdus):
                return None
            event_table = get_event_table(hdus, hdu_name)
            coverage.obs_id = location.obs_id or str(event_table.header.get("OBS_ID") or "")
            coverage.photon_count = event_table.header["NAXIS2"]
            run = read_run(path, hdus, event_table, _find_indexed_gti(location, hdus))
            return _ValidatedFile(coverage, (run, _summarize_embedded_irfs(hdus)))
    except FileError as error:
        return _ValidatedFile(coverage, error)


def _summarize_embedded_irfs(hdus: list[Hdu]) -> _EmbeddedIrfs:
    tables = [table for table in get_tables(hdus) if not is_event_table(table)]
    irf_types = [gadf.get_irf_type(get_column_names(table.header)) for table in tables]
    digest = hashlib.sha256(get_telescope_name(hdus).encode())
    for table, irf_type in zip(tables, irf_types, strict=True):
        if irf_type:
            digest.update(read_hdu_bytes(table))
    return _EmbeddedIrfs(irf_types, digest.digest())


def _resolve_location(location: HduLocation) -> HduLocation:
    return HduLocation(location.path.resolve(), (location.hdu_name or "EVENTS").upper())


def _read_hdu_index_by_path(path: Path) -> dict[Path, list[RunLocation]]:
    """Return an index's entries by the resolved path of their event file."""
    locations: dict[Path, list[RunLocation]] = {}
    for location in read_hdu_index(path):
        locations.setdefault(location.events.path.resolve(), []).append(location)
    return locations


def _find_indexed_gti(location: RunLocation, event_hdus: list[Hdu]) -> fits.BinTableHDU | None:
    """Return the GTI table that the index names, if it names one."""
    if location.gti is None:
        return None
    path, hdu_name = location.gti.path, location.gti.hdu_name or "GTI"
    if path.resolve() == location.events.path.resolve():
        table = find_table(event_hdus, hdu_name)
        if table is not None or hdu_name.upper() == "GTI":
            return table
    else:
        with open_fits(path) as hdus:
            if (table := find_table(hdus, hdu_name)) is not None:
                return load_table(table)
    raise FileError(
        path, f"no table named {hdu_name!r}, which is the HDU_NAME of the gti row in the data store's index"
    )


def _find_fits_files(directory: Path, pattern: str) -> list[Path]:
    return sorted(path for path in directory.glob(pattern) if _FITS_FILE_NAME.fullmatch(path.name) and path.is_file())


def _has_events(hdus: list[Hdu]) -> bool:
    return any(map(is_event_table, get_tables(hdus)))


def _find_irf_files(directory: Path) -> dict[Path, str]:
    """Return the telescope name of each file that has an effective area and no events."""
    telescope_names = {}
    for path in _find_fits_files(directory, "*"):
        try:
            with open_fits(path) as hdus:
                irf_types = (gadf.get_irf_type(get_column_names(table.header)) for table in get_tables(hdus))
                if not _has_events(hdus) and "aeff" in irf_types:
                    telescope_names[path] = get_telescope_name(hdus)
        except FileError:
            continue  # An unreadable file that the user did not specify is not an error.
    return telescope_names
