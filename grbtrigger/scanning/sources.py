"""The inputs of `scan` in Python: paths, and Gammapy's ``Observation``, ``Observations`` and ``DataStore``."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from trigger.errors import InputError
from trigger.io.data_store import EventSource
from trigger.io.event_files.file_coverage import FileCoverage
from trigger.io.hdu_index import HDU_INDEX_COLUMNS, parse_hdu_index


class SourceList:
    """Presents any mix of inputs as files, so that all pass through the same reader and its checks."""

    def __init__(self, files: Any) -> None:
        self._sources: list[EventSource] = []
        self._observations: list[Any] = []
        self._labels_by_path: dict[Path, str] = {}
        self._unreadable: list[FileCoverage] = []
        self._add_source(files)
        if not self._sources and not self._observations:
            raise InputError("nothing to search: files is empty")

    @contextmanager
    def open_as_files(self) -> Iterator[list[EventSource]]:
        """Yield the sources. An ``Observation`` may be filtered or exist only in memory, so it is written to a file."""
        if not self._observations:
            yield self._sources
            return
        with TemporaryDirectory(prefix="grb-trigger-") as directory:
            for index, observation in enumerate(self._observations):
                path, label = Path(directory) / f"{index}.fits", f"Observation {observation.obs_id}"
                try:
                    observation.write(path)
                except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
                    cause = f"Gammapy cannot load it or write it as GADF ({type(error).__name__}: {error})"
                    self._unreadable.append(FileCoverage(path=Path(label), obs_id=str(observation.obs_id), error=cause))
                else:
                    self._labels_by_path[path] = label
            yield [*self._sources, *self._labels_by_path]

    def relabel_coverage(self, coverage: list[FileCoverage]) -> list[FileCoverage]:
        """Return the coverage of all inputs, in which an ``Observation`` is named in place of its temporary file."""
        for file in coverage:
            file.path = Path(self._labels_by_path.get(file.path, file.path))
        return coverage + self._unreadable

    def _add_source(self, source: Any) -> None:
        # Importing Gammapy takes seconds, and a caller who has its objects has imported it.
        gammapy_data = sys.modules.get("gammapy.data")
        if isinstance(source, str | bytes | os.PathLike):
            self._sources.append(Path(os.fsdecode(source)).absolute())
        elif gammapy_data and isinstance(source, gammapy_data.Observation):
            self._observations.append(source)
        elif gammapy_data and isinstance(source, gammapy_data.DataStore):
            table = source.hdu_table
            self._sources += parse_hdu_index(table.iterrows(*HDU_INDEX_COLUMNS), table.base_dir.absolute())
        elif isinstance(source, Iterable):
            for element in source:
                self._add_source(element)
        else:
            raise InputError(
                f"files must be paths, or Gammapy's Observation, Observations or DataStore; got {type(source).__name__}"
            )
