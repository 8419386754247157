"""Reading the columns of FITS binary tables.

Astropy takes 3 ms to set up a table's columns, and all runs of an instrument define the same ones. So each set of
definitions is parsed once, and unscaled numbers are read with the row type that Astropy derives from it.
"""

import re
from dataclasses import dataclass
from functools import lru_cache
from numbers import Real
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from astropy import units as u
from astropy.io import fits

from trigger.data.arrays import Floats
from trigger.fits import PARSING_ERRORS, describe_hdu

_DEFINITION_KEYWORD = re.compile(rb"TFIELDS|TTYPE|TFORM|TUNIT|TNULL|TSCAL|TZERO|TDIM|PCOUNT|THEAP", re.IGNORECASE)
_NON_ASCII_REPLACEMENT = bytes.maketrans(bytes(range(128, 256)), b"?" * 128)
"""As in the headers that Astropy reads from a file."""
_NUMERIC_FORMAT_CODES = frozenset("BIJKED")
_CTA_1DC_BACKGROUND_UNIT = "1/s/MeV/sr"
"""GADF's unit of background rate as the first CTA data challenge spells it, which Astropy cannot parse."""


class ColumnDefinition(NamedTuple):
    name: str
    number: int
    """The n of TTYPEn, which starts at 1."""
    format: str
    unit: str | None
    null: int | None
    is_unscaled_number: bool


class _RowLayout(NamedTuple):
    dtype: np.dtype
    columns: dict[str, ColumnDefinition]
    """By upper-case name."""


@dataclass
class _TableContent:
    layout: _RowLayout
    rows: np.ndarray
    """The first rows, as they are stored; as many as have been requested."""


_content_cache: WeakKeyDictionary[fits.BinTableHDU, _TableContent] = WeakKeyDictionary()


def get_column_data(
    table: fits.BinTableHDU, name: str, row_count: int | None = None
) -> tuple[ColumnDefinition, np.ndarray]:
    """Return the definition and the read-only values of a column, whose name in the table may have any case.

    `row_count` limits the values to the first rows.
    """
    try:
        dtype, columns = _get_content(table).layout
        if (column := columns.get(name)) and dtype.itemsize == table.header["NAXIS1"]:
            if column.is_unscaled_number:
                return column, _read_stored_rows(table, row_count)[column.name]
            return column, table.data.field(column.number - 1)[:row_count]
    except (*PARSING_ERRORS, AssertionError, UnboundLocalError) as error:
        raise ValueError(
            f"{describe_hdu(table.header)} is damaged: "
            "a PCOUNT, TTYPE, TFORM, TDIM or TSCAL keyword is missing or invalid"
        ) from error
    if not column:
        raise ValueError(f"{describe_hdu(table.header)} has no column {name}")
    raise ValueError(
        f"{describe_hdu(table.header)} is damaged: its TFORM keywords give {dtype.itemsize} bytes per row, "
        f"but NAXIS1 is {table.header['NAXIS1']}"
    )


def read_column(
    table: fits.BinTableHDU,
    name: str,
    unit: str = "",
    default_unit: object = None,
    dtype: type[np.floating] = np.float64,
    row_count: int | None = None,
) -> Floats:
    """Return a copy of a scalar numeric column, converted to `unit`, with NaN for null integers (TNULL).

    `default_unit` applies if the column has no TUNIT. `row_count` limits the result to the first rows.
    """
    column, values = get_column_data(table, name, row_count)
    description = f"in {describe_hdu(table.header)}, column {name}"
    if values.dtype.kind not in "iuf" or values.size != len(values):
        raise ValueError(f"{description} must hold one number in each row; got TFORM '{column.format}'")
    values = values.reshape(-1)
    if column.null is not None:
        # TNULL refers to the stored integers, before TSCAL and TZERO are applied.
        stored_values = _read_stored_rows(table, row_count)[column.name].reshape(-1)
        values = np.where(stored_values == column.null, np.nan, values)
    factor = get_unit_factor(str(column.unit or default_unit or ""), unit, description) if unit else 1
    if factor != 1:
        values = values.astype(np.float64) * factor
    return values.astype(dtype)


def get_unit_factor(source_unit: str | None, target_unit: str, quantity_name: str) -> float:
    """Return the factor that converts `source_unit` to `target_unit`, or 1 if `source_unit` is empty."""
    if source_unit in (None, "", target_unit, _CTA_1DC_BACKGROUND_UNIT):
        return 1.0
    try:
        return _convert_unit(source_unit, target_unit)
    except ValueError, TypeError:
        raise ValueError(f"{quantity_name} is in '{source_unit}', which cannot be converted to {target_unit}") from None


@lru_cache(64)
def _convert_unit(source_unit: str, target_unit: str) -> float:
    return float(u.Unit(source_unit).to(target_unit))


def _get_content(table: fits.BinTableHDU) -> _TableContent:
    if table not in _content_cache:
        if location := table.fileinfo():
            location["file"].seek(location["hdrLoc"])
            header = location["file"].read(location["datLoc"] - location["hdrLoc"])
        else:
            header = table.header.tostring().encode()
        cards = (header[start : start + fits.Card.length] for start in range(0, len(header), fits.Card.length))
        layout = _parse_layout(b"".join(filter(_DEFINITION_KEYWORD.match, cards)))
        _content_cache[table] = _TableContent(layout, np.empty(0, layout.dtype))
    return _content_cache[table]


@lru_cache(64)
def _parse_layout(cards: bytes) -> _RowLayout:
    header = fits.Header.fromstring(cards.translate(_NON_ASCII_REPLACEMENT))
    for value in header["PCOUNT"], header.get("THEAP", 0):
        if not isinstance(value, Real):
            raise TypeError(f"PCOUNT and THEAP must be numbers; got {value!r}")
    columns = fits.BinTableHDU(fits.DELAYED, header).columns
    definitions: dict[str, ColumnDefinition] = {}
    for number, column in enumerate(columns, 1):
        is_scaled = column.bscale not in (None, 1) or column.bzero not in (None, 0)
        is_unscaled_number = column.format.format in _NUMERIC_FORMAT_CODES and not is_scaled
        definition = ColumnDefinition(column.name, number, column.format, column.unit, column.null, is_unscaled_number)
        definitions.setdefault(column.name.upper(), definition)
    return _RowLayout(columns.dtype.newbyteorder(">"), definitions)


def _read_stored_rows(table: fits.BinTableHDU, row_count: int | None) -> np.ndarray:
    """Return all rows or the first `row_count`, without TSCAL and TZERO."""
    if not (location := table.fileinfo()):
        return np.asarray(table.data)[:row_count]
    content, total_row_count = _get_content(table), table.header["NAXIS2"]
    row_count = total_row_count if row_count is None else min(row_count, total_row_count)
    if len(content.rows) < row_count:
        location["file"].seek(location["datLoc"])
        dtype = content.layout.dtype
        content.rows = np.frombuffer(location["file"].read(row_count * dtype.itemsize), dtype, row_count)
    return content.rows[:row_count]
