"""Reading a table of features and labels from CSV, ECSV, FITS or a NumPy archive."""

import logging
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from zipfile import BadZipFile
from zlib import error as ZlibError

import numpy as np
from astropy.table import Table

from models.arrays import Array
from trigger.errors import InputError
from trigger.io.tables.csv_table import normalize_column_name, normalize_number, read_csv

log = logging.getLogger(__name__)

DEFAULT_LABEL = "label"
MAX_FILE_BYTES = 200_000_000
_MAGIC_BYTE_COUNT = 12
"""Enough for each format's signature, after a byte order mark."""
_MIN_ROW_NUMBER_COUNT = 8
"""In fewer rows, a feature may consist of consecutive integers by chance."""
_TYPE_INFERENCE_CELL_COUNT = 1000
# Limits on what an error message quotes.
_MAX_LISTED_COLUMNS, _MAX_QUOTED_CHARACTERS = 30, 40
_MISSING_LABELS = {"", "nan", "#n/a"}
"""Fewer than for numbers, because "NA" or "-" can name a class."""
_MISSING_NUMBERS = {"", "nan", "na", "n/a", "#n/a", "null", "-", "--"}
_NUMBER_LIKE = re.compile(r"[^\w]{0,2}\d[\d\s.,']*([eE][-+−]?\d+)?[^\w]{0,2}")


@dataclass(frozen=True)
class LabeledTable:
    X: Array
    """[row, feature]."""
    labels: Array
    """[row], as strings. Numeric labels are normalised, so that 2.0 in one file equals 2 in another."""
    columns: list[str]
    """The names of the feature columns. A vector column contributes several features."""


@dataclass(frozen=True)
class _RawTable:
    path: Path
    columns: list[tuple[str, Array]]
    """(name, values) pairs, with float or string values. Names need not be unique."""
    line_numbers: list[int] | None = None
    has_decimal_comma: bool = False

    def get_column(self, name: str) -> Array:
        """Return the single column that matches `name` exactly or, failing that, after normalisation."""
        matches = [values for column_name, values in self.columns if column_name == name]
        matches = matches or [
            values
            for column_name, values in self.columns
            if normalize_column_name(column_name) == normalize_column_name(name)
        ]
        if len(matches) != 1:
            names = ", ".join(repr(column_name) for column_name, _ in self.columns[:_MAX_LISTED_COLUMNS])
            raise InputError(f"{self.path}: {len(matches) or 'no'} columns are named {name!r}; the table has {names}")
        return matches[0]

    def create_cell_error(self, row: int, name: str, reason: str) -> InputError:
        location = f"line {self.line_numbers[row]}" if self.line_numbers else f"row {row + 1}"
        return InputError(f"{self.path}, {location}, column {name!r}: {reason}")


def read_labeled_table(
    path: Path, label: str, features: Sequence[str] | None = None, *, flatten_matrices: bool = True
) -> LabeledTable:
    """Read the `label` and `features` columns. In a name in `features`, * matches any characters.

    By default, every other named numeric column is a feature, unless it holds row numbers.
    In a NumPy archive, the defaults are the arrays y and X.
    Without `flatten_matrices`, a column that has a matrix in each row is an error.
    """
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_FILE_BYTES // 10**6} MB")
    signature = _read_signature(path)
    if is_archive(path):
        label, features = "y" if label == DEFAULT_LABEL else label, features or ["X"]
        raw_table = _read_archive(path, label, features)
    elif signature.startswith((b"SIMPLE  =", b"\x1f\x8b")):
        raw_table = _read_with_astropy(path, "fits")
    else:
        raw_table = _read_with_astropy(path, "ascii.ecsv") if b"# %ECSV" in signature else _read_csv(path, label)
    labels = raw_table.get_column(label)
    if not len(labels):
        raise InputError(f"{path}: the table has no rows")
    features = _find_features(raw_table, labels) if features is None else _expand_patterns(raw_table, features)
    if not features:
        raise InputError(f"{path}: no numeric column other than the label {label!r}")
    if any(raw_table.get_column(name) is labels for name in features):
        raise InputError(f"{label!r} is the label, so it cannot be a feature too")
    for name in features:
        shape = raw_table.get_column(name).shape
        if not flatten_matrices and sum(length > 1 for length in shape[1:]) > 1:
            raise InputError(f"{path}: {name!r} must have one vector per row; got the shape {shape}")
    return LabeledTable(
        np.hstack([_parse_features(raw_table, name) for name in features]),
        _parse_labels(raw_table, label),
        list(features),
    )


def is_archive(path: Path) -> bool:
    return _read_signature(path).startswith(b"PK\x03\x04")


@contextmanager
def open_archive(path: Path) -> Iterator[np.lib.npyio.NpzFile]:
    """Open a NumPy archive without unpickling. Errors in reading its arrays become `InputError`."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            yield archive
    except InputError:
        raise
    except (BadZipFile, ZlibError, KeyError, ValueError, EOFError) as error:
        raise InputError(f"{path}: not a readable NumPy archive: {error}") from None


def _read_signature(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_MAGIC_BYTE_COUNT)


def _read_archive(path: Path, label: str, features: Sequence[str]) -> _RawTable:
    with open_archive(path) as archive:
        if "xl/workbook.xml" in archive:
            raise InputError(f"{path}: Excel workbooks are not supported; save it as 'CSV UTF-8'")
        if missing_names := [name for name in (*features, label) if name not in archive]:
            names = ", ".join(archive.files[:_MAX_LISTED_COLUMNS])
            raise InputError(f"{path}: no array is named {missing_names[0]!r}; the archive has {names}")
        arrays = {name: archive[name] for name in (*features, label)}
    if len({array.shape[:1] for array in arrays.values()}) > 1 or not all(a.ndim and a.size for a in arrays.values()):
        shapes = ", ".join(f"{name} {array.shape}" for name, array in arrays.items())
        raise InputError(f"{path}: the arrays must be non-empty and have the same number of rows; got {shapes}")
    if arrays[label].shape[1:] == (1,):
        arrays[label] = arrays[label].ravel()
    return _RawTable(path, [(name, _fill_masked_cells(np.ma.asarray(array))) for name, array in arrays.items()])


def _find_features(raw_table: _RawTable, labels: Array) -> list[str]:
    features = []
    for name, values in raw_table.columns:
        if not name or values is labels or not _is_numeric(values):
            continue
        if _has_row_numbers(values):
            log.warning("Ignoring column %r of %s, which holds row numbers.", name, raw_table.path.name)
        else:
            features.append(name)
    return features


def _has_row_numbers(values: Array) -> bool:
    """Return whether the column counts up from 0 or 1."""
    if values.ndim != 1 or len(values) < _MIN_ROW_NUMBER_COUNT:
        return False
    numbers = (_parse_number(str(cell), decimal_comma=False) for cell in values)
    first_number = next(numbers)
    return first_number in (0, 1) and all(number == first_number + row for row, number in enumerate(numbers, 1))


def _expand_patterns(raw_table: _RawTable, patterns: Sequence[str]) -> list[str]:
    """Replace each pattern with a * by the column names that it matches, in the order of the table."""
    names = [name for name, _ in raw_table.columns]
    features = []
    for pattern in patterns:
        is_pattern = "*" in pattern and pattern not in names
        features += [name for name in names if is_pattern and fnmatchcase(name, pattern)] or [pattern]
    return features


def _read_with_astropy(path: Path, table_format: str) -> _RawTable:
    try:
        with warnings.catch_warnings(action="ignore"):  # The warnings concern units and keywords, which are unused.
            table = Table.read(
                path.read_text("utf-8-sig").splitlines() if "ecsv" in table_format else path, format=table_format
            )
            table.convert_bytestring_to_unicode()
            columns = [(name, np.ma.asarray(table[name])) for name in table.colnames]
    except (OSError, ValueError, TypeError, LookupError, EOFError) as error:
        format_name = table_format.removeprefix("ascii.").upper()
        raise InputError(f"{path}: not a readable {format_name} table: {error}") from None
    return _RawTable(path, [(name, _fill_masked_cells(values)) for name, values in columns])


def _fill_masked_cells(values: np.ma.MaskedArray) -> Array:
    """Convert to floats or strings, with NaN or "" for masked cells."""
    if values.dtype.kind in "iuf":
        return np.where(values.mask, np.nan, np.asarray(values.data, float))
    return np.char.strip(np.where(values.mask, "", np.asarray(values.data).astype(str)))


def _read_csv(path: Path, label: str) -> _RawTable:
    # Comment parsing is disabled, because a row may start with a value such as #1.
    table = read_csv(path, [label], MAX_FILE_BYTES, skip_comment_lines=False)
    column_count = max(column_index for column_index, name in enumerate(table.column_names, 1) if name)
    for line, cells in table.rows:
        if len(cells) < column_count:
            raise InputError(f"{path}, line {line}: {len(cells)} cells, but the header has {column_count}")
    columns = [
        (name, np.array([cells[column_index] for _, cells in table.rows], dtype=object))
        for column_index, name in enumerate(table.column_names[:column_count])
    ]
    return _RawTable(path, columns, [line for line, _ in table.rows], table.has_decimal_comma)


def _is_numeric(values: Array) -> bool:
    """Return whether most cells resemble numbers, so that malformed numbers raise an error and are not skipped."""
    if values.dtype == float:
        return True
    cells = [cell for cell in values.ravel()[:_TYPE_INFERENCE_CELL_COUNT] if cell.lower() not in _MISSING_NUMBERS]
    return 2 * sum(bool(_NUMBER_LIKE.fullmatch(cell)) for cell in cells) > len(cells)


def _parse_features(raw_table: _RawTable, name: str) -> Array:
    """Return the column as finite floats, [row, feature]."""
    cells = raw_table.get_column(name)
    cells = cells.reshape(len(cells), -1)
    values = cells
    if cells.dtype != float:
        values = np.array([_parse_number(cell, raw_table.has_decimal_comma) for cell in cells.ravel()]).reshape(
            cells.shape
        )
    for row, column_index in np.argwhere(~np.isfinite(values))[:1]:
        cell = str(cells[row, column_index])
        if cell.lower() in _MISSING_NUMBERS:
            raise raw_table.create_cell_error(
                row, name, "the value is missing (empty or NaN); fill it, or drop the row"
            )
        example = "1234,5, as others in the file are" if raw_table.has_decimal_comma else "1234.5"
        reason = f"{cell[:_MAX_QUOTED_CHARACTERS]!r} is not a finite number written like {example}"
        raise raw_table.create_cell_error(row, name, reason)
    return values


def _parse_number(cell: str, decimal_comma: bool) -> float:
    """Return the cell's value, or NaN if it is not a number."""
    with suppress(ValueError):
        return float(normalize_number(cell, decimal_comma))
    return np.nan


def _parse_labels(raw_table: _RawTable, name: str) -> Array:
    cells = raw_table.get_column(name)
    if cells.ndim != 1:
        raise InputError(f"{raw_table.path}: column {name!r} has several values per row, so it cannot be the label")
    labels, spellings = [], dict[str, str]()
    for row, cell in enumerate(map(str, cells)):
        if cell.lower() in _MISSING_LABELS:
            raise raw_table.create_cell_error(row, name, "the label is missing; fill it, or drop the row")
        number = _parse_number(cell, raw_table.has_decimal_comma)
        label = f"{number:.15g}" if np.isfinite(number) else " ".join(cell.split())
        if (first_spelling := spellings.setdefault(label.casefold(), label)) != label:
            spellings_text = f"{label[:_MAX_QUOTED_CHARACTERS]!r} and {first_spelling[:_MAX_QUOTED_CHARACTERS]!r}"
            raise raw_table.create_cell_error(row, name, f"{spellings_text} differ only in case; use one spelling")
        labels.append(label)
    return np.array(labels, dtype=object)
