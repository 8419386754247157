"""Reading FITS files with Astropy, so that every defect of a file raises an `InputError` that names its path."""

import bz2
import io
import lzma
import math
import warnings
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple
from zipfile import BadZipFile, ZipFile

from astropy.io import fits
from astropy.io.fits.hdu.base import ExtensionHDU
from astropy.utils.exceptions import AstropyUserWarning
from isal import igzip
from isal.igzip_lib import IsalError

from trigger.errors import InputError

type Hdu = fits.PrimaryHDU | ExtensionHDU

MAX_DATA_BYTES = 10**9
"""The limit on a table, and on the content of a compressed file: 35 million events, where real runs have under 5."""
_DECOMPRESSION_CHUNK_BYTES = 2**24
"""Most files fit into one chunk, and then need no check of their headers while they are decompressed."""
_MAX_HEADER_BYTES = 2**20
"""A header is parsed during decompression once this much of it, 13,000 cards, is available."""
_CORRUPTION_WARNINGS = "(?s).*(may have been truncated|Error validating header|END card|treated as corrupted)"
"""Astropy only warns of these defects, and continues with the HDUs that it could read."""
_DECOMPRESSION_ERRORS = EOFError, IsalError, zlib.error, lzma.LZMAError, BadZipFile, RuntimeError, ImportError
"""The last two are for an encrypted archive and for an unsupported compression method."""
PARSING_ERRORS = AstropyUserWarning, fits.VerifyError, OSError, KeyError, ValueError, TypeError, AttributeError
_OUT_OF_MEMORY = "not enough memory to read it; split it by time"


class HduLocation(NamedTuple):
    path: Path
    hdu_name: str | None = None
    """None selects by content: all IRF tables of the file, or its only event table."""


class FileError(InputError):
    """A file cannot be used."""

    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(path, cause)
        self.path, self.cause = path, cause

    def __str__(self) -> str:
        return f"{self.path}: {self.cause}"


@contextmanager
def open_fits(path: Path, end_offset: int | None = None) -> Iterator[list[Hdu]]:
    """Yield every HDU of a plain or compressed file, after checking that they are complete.

    With `end_offset`, the result of `get_end_offset` when the file was last open, the later HDUs are left out.
    A compressed file is decompressed in memory; from a plain file, only the tables that are accessed are read. A
    `ValueError` inside the block becomes a `FileError`.
    """
    with ExitStack() as stack:
        try:
            file = stack.enter_context(path.open("rb"))
        except OSError as error:
            raise FileError(path, str(error.strerror)) from None
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("error", _CORRUPTION_WARNINGS, AstropyUserWarning)
                # After a wrong size, Astropy parses data as a header, and would warn of every 80 bytes.
                warnings.filterwarnings("ignore", "The following header keyword is invalid", AstropyUserWarning)
                # Closing a memory-mapped table copies all of its columns, which is slower than reading it.
                hdu_list = fits.open(_decompress(path, file, end_offset), memmap=False, disable_image_compression=True)
                hdus = _load_hdus(path, stack.enter_context(hdu_list), end_offset)
        except FileError:
            raise
        except _DECOMPRESSION_ERRORS + PARSING_ERRORS as error:  # type: ignore[misc]  # isal mistypes IsalError.
            raise FileError(path, "not a FITS file, or a truncated or damaged one; copy it again") from error
        except MemoryError:
            raise FileError(path, _OUT_OF_MEMORY) from None
        try:
            yield hdus
        except FileError:
            raise
        except fits.VerifyError as error:
            raise FileError(path, f"a header is not valid FITS: {error}") from None
        except ValueError as error:
            raise FileError(path, str(error)) from None
        except (LookupError, TypeError, OSError) as error:
            raise FileError(path, f"a table is damaged or cannot be read ({error})") from error
        except MemoryError:
            raise FileError(path, _OUT_OF_MEMORY) from None


def _open_zip_member(file: IO[bytes]) -> IO[bytes]:
    archive = ZipFile(file)
    (name,) = archive.namelist()
    return archive.open(name)


_OPENERS_BY_MAGIC: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": igzip.open,  # Nearly twice as fast as the standard library.
    b"BZ": bz2.open,
    b"\xfd7": lzma.open,
    b"PK": _open_zip_member,
}


def _decompress(path: Path, file: io.BufferedReader, end_offset: int | None) -> IO[bytes]:
    """Return the content of a compressed file, or a plain file itself.

    Astropy would decompress any amount of data. Here each header's size is checked before its data are decompressed.
    """
    if not (open_stream := _OPENERS_BY_MAGIC.get(file.peek()[:2])):
        return file
    with open_stream(file) as stream:
        if end_offset:
            return io.BytesIO(stream.read(end_offset))
        content, declared_size = io.BytesIO(stream.read(_DECOMPRESSION_CHUNK_BYTES)), 0
        size = content.seek(0, io.SEEK_END)
        while stream.peek(1):
            while declared_size < size - _MAX_HEADER_BYTES:
                content.seek(declared_size)
                header = fits.Header.fromfile(content)
                declared_size = content.tell() + max(header.data_size_padded, 0)
                _validate_size(path, header, declared_size)
            content.seek(size)
            size += content.write(stream.read(_DECOMPRESSION_CHUNK_BYTES))
    content.seek(0)
    return content


def _validate_size(path: Path, header: fits.Header, size: int) -> None:
    if size > MAX_DATA_BYTES:
        raise FileError(
            path,
            f"too large: the NAXIS keywords of HDU {header.get('EXTNAME', 'PRIMARY')} bring it to {size / 1e9:,.2f} GB "
            f"uncompressed, and the limit is {MAX_DATA_BYTES / 1e9:g} GB; split it by time",
        )


def _load_hdus(path: Path, hdu_list: fits.HDUList, end_offset: int | None) -> list[Hdu]:
    """Load the HDUs one at a time, and raise `ValueError` for the defects that Astropy does not report."""
    hdus: list[Hdu] = []
    for hdu in hdu_list:
        # After a negative size, Astropy would seek backwards and load the same HDU indefinitely.
        if not isinstance(hdu, ExtensionHDU if hdus else fits.PrimaryHDU) or (size := hdu.fileinfo()["datSpan"]) < 0:
            raise ValueError(f"HDU {len(hdus)} has an invalid type or size")
        if size > MAX_DATA_BYTES and isinstance(hdu, fits.BinTableHDU):
            _validate_size(path, hdu.header, size)
        hdus.append(hdu)
        if end_offset and get_end_offset(hdu) >= end_offset:
            break
    return hdus


def get_tables(hdus: Sequence[Hdu]) -> list[fits.BinTableHDU]:
    return [hdu for hdu in hdus if isinstance(hdu, fits.BinTableHDU)]


def find_table(hdus: Sequence[Hdu], name: str) -> fits.BinTableHDU | None:
    return next((table for table in get_tables(hdus) if get_hdu_name(table) == name.strip().upper()), None)


def get_hdu_name(hdu: Hdu) -> str:
    return get_text(hdu.header, "EXTNAME")


def describe_hdu(header: fits.Header) -> str:
    """Return how error messages refer to the HDU with this header."""
    return f"the {get_text(header, 'EXTNAME') or 'unnamed'} table"


def get_text(header: fits.Header, keyword: str) -> str:
    """Return a keyword's value in upper case, or an empty string if it is absent or has no value."""
    return str(header.get(keyword) or "").strip().upper()


def get_number(header: fits.Header, keyword: str) -> float | None:
    """Return a keyword's finite value, which may be written as a string, or None if it is absent or has no value."""
    value = header.get(keyword)
    if value is None or value == "":
        return None
    try:
        if not isinstance(value, bool) and math.isfinite(number := float(value)):
            return number
    except ValueError, TypeError:
        pass
    raise ValueError(f"{keyword} of {describe_hdu(header)} must be a finite number; got {value!r}")


def get_column_names(header: fits.Header) -> list[str]:
    """Return a table's column names in upper case. Reading the header is much faster than `BinTableHDU.columns`."""
    return [
        str(header.get(f"TTYPE{index + 1}", "")).upper() for index in range(int(get_number(header, "TFIELDS") or 0))
    ]


def get_telescope_name(hdus: Sequence[Hdu]) -> str:
    """Return TELESCOP from the last header that has it, or an empty string."""
    return next((str(hdu.header["TELESCOP"]) for hdu in reversed(hdus) if hdu.header.get("TELESCOP")), "")


def get_end_offset(hdu: Hdu) -> int:
    """Return the offset in bytes at which an HDU ends in its open file, after decompression."""
    location = hdu.fileinfo()
    return location["datLoc"] + location["datSpan"]


def read_hdu_bytes(hdu: Hdu) -> bytes:
    """Return the header and data of an HDU as they are stored in its open file."""
    location = hdu.fileinfo()
    location["file"].seek(location["hdrLoc"])
    return location["file"].read(get_end_offset(hdu) - location["hdrLoc"])


def load_table(table: fits.BinTableHDU) -> fits.BinTableHDU:
    """Return a read-only copy that stays valid after the file is closed. Unlike `copy`, this parses no column."""
    return fits.BinTableHDU.fromstring(read_hdu_bytes(table))
