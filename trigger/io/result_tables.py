"""Writing tables of results as ECSV, CSV or FITS, by the extension of the file."""

import io
import re
from pathlib import Path

from astropy.io import fits
from astropy.table import Column, Table

from models.atomic import open_atomic_write
from trigger.errors import InputError, escape_unprintable
from trigger.fits import find_table, open_fits

_TEXT_FORMATS = {".ecsv": "ascii.ecsv", ".csv": "ascii.csv"}
_FITS_SUFFIXES = ".fits", ".fit"
_FORMULA_START = re.compile(r"""(^|;)(?=[\s"]*[=+\-@])""")
"""Where a spreadsheet would see the start of a formula. In many locales it also splits cells at semicolons."""
_ASCII_SPELLINGS = str.maketrans({"°": " deg", "σ": " sigma", "²": "2"})


def validate_table_path(path: Path, table_name: str) -> None:
    """Refuse an unknown extension, and a FITS file that exists with other content, such as an event file."""
    if path.suffix.lower() not in (*_TEXT_FORMATS, *_FITS_SUFFIXES):
        raise InputError(f"{path}: the name of a table must end in .ecsv, .csv or .fits")
    if path.suffix.lower() in _FITS_SUFFIXES and path.exists() and path.stat().st_size:
        with open_fits(path) as hdus:
            if find_table(hdus, table_name) is None:
                raise ValueError(f"the file exists and has no {table_name} table, so it is not overwritten")


def write_table(path: Path, table: Table, table_name: str) -> None:
    """Replace `path` atomically. Text cells may come from untrusted files, so they are escaped for the format."""
    validate_table_path(path, table_name)
    text_format = _TEXT_FORMATS.get(path.suffix.lower())
    escape_cell = _escape_text_cell if text_format else _escape_fits_cell
    table = table.copy()
    for name in table.colnames:
        if table[name].dtype.kind == "U":
            cells = [escape_cell(cell) for cell in table[name].tolist()]
            table[name] = Column(cells, dtype=str, description=table[name].description)
    with open_atomic_write(path) as file:
        if text_format:
            # Astropy's fast writer accepts only ASCII.
            table.write(text := io.StringIO(), format=text_format, fast_writer=False)
            file.write(text.getvalue().encode())
        else:
            hdu = fits.table_to_hdu(table)
            hdu.name = table_name
            hdu.writeto(file)


def _escape_text_cell(text: str) -> str:
    """Put an apostrophe before what would be a formula, or a comment line."""
    text = _FORMULA_START.sub(r"\1'", escape_unprintable(text))
    return f"'{text}" if text.lstrip().startswith("#") else text


def _escape_fits_cell(text: str) -> str:
    """FITS allows only printable ASCII."""
    return escape_unprintable(text).translate(_ASCII_SPELLINGS).encode("ascii", "backslashreplace").decode()
