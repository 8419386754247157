"""Sky positions: parsing of user input, and geometry on plain arrays, where a ``SkyCoord`` would be too slow.

`astropy.coordinates` takes 0.1 s to import, so it is imported only to parse sexagesimal text.
"""

import math
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from numbers import Real
from typing import Annotated, Any

import numpy as np
from astropy import units
from numpy.typing import ArrayLike
from pydantic import BeforeValidator

from trigger.data.arrays import Floats

Position = tuple[float, float]
"""ICRS right ascension and declination in degrees."""
R90_PER_SIGMA = math.sqrt(-2 * math.log(0.1))
"""The 90 % radius of a circular Gaussian."""

_POSITION_FORMAT = "RA,DEC in degrees or sexagesimal, such as 83.63,22.01 or 05:34:32,+22:00:52"
_DECIMAL_NUMBER = re.compile(r"[-+]?[\d.,]+([eE][-+]?\d+)?")
_UNITLESS_SEXAGESIMAL = re.compile(r"[-+]?\d+([: ]\d+){1,2}(\.\d*)?")
_TYPOGRAPHIC_TRANSLATION = str.maketrans("−–’”º", "--'\"°")
"""Characters that text copied from a paper or a word processor has in place of - ' " and °."""


def compute_separation_deg(ra_deg: ArrayLike, dec_deg: ArrayLike, centre: Position) -> Floats:
    """Return the great-circle distance of each position from `centre`, computed in double precision.

    This is Vincenty's formula, the arctangent of the centre's horizontal over its radial component at each position.
    """
    centre_ra, centre_dec = np.radians(centre)
    ra_difference, dec = centre_ra - np.radians(ra_deg, dtype=float), np.radians(dec_deg, dtype=float)
    sin_dec, cos_dec, cos_difference = np.sin(dec), np.cos(dec), np.cos(ra_difference)
    east = np.cos(centre_dec) * np.sin(ra_difference)
    north = cos_dec * np.sin(centre_dec) - sin_dec * np.cos(centre_dec) * cos_difference
    radial = sin_dec * np.sin(centre_dec) + cos_dec * np.cos(centre_dec) * cos_difference
    return np.degrees(np.arctan2(np.hypot(east, north), radial))


def parse_position(value: Any) -> Position:
    """Return the ICRS degrees of a ``SkyCoord``, a pair, a mapping with `ra` and `dec`, or text such as "RA,DEC".

    Raise ValueError if `value` is not one valid position.
    """
    astropy_coordinates = sys.modules.get("astropy.coordinates")  # A caller who has a SkyCoord has imported it.
    if astropy_coordinates and isinstance(value, astropy_coordinates.SkyCoord):
        if value.size != 1:
            raise ValueError(f"expected one position; got a SkyCoord with {value.size}")
        spherical = value.icrs.spherical
        return spherical.lon.deg.item(), spherical.lat.deg.item()
    if isinstance(value, str):
        coordinates = _split_position(value)
    elif isinstance(value, Mapping):
        coordinates = [value["ra"], value["dec"]] if value.keys() == {"ra", "dec"} else []
    else:
        coordinates = list(value) if np.iterable(value) else []
    if len(coordinates) != 2:
        raise ValueError(f"expected {_POSITION_FORMAT}; got {_describe_value(value)}")
    return parse_right_ascension(coordinates[0]), parse_declination(coordinates[1])


def parse_right_ascension(value: Any) -> float:
    """Return degrees. A plain number is degrees, and sexagesimal text without units is hours."""
    ra_deg = _parse_angle_deg(value, units.hourangle)
    if not abs(ra_deg) <= 360:
        raise ValueError(
            "expected a right ascension in degrees up to 360, or in hours such as 05:34:32 or 5h34m32s; "
            f"got {_describe_value(value)}"
        )
    return ra_deg


def parse_declination(value: Any) -> float:
    """Return degrees. A value in hours is rejected, because it indicates swapped coordinates."""
    dec_deg = _parse_angle_deg(value, units.deg)
    if not abs(dec_deg) <= 90 or (isinstance(value, str) and "h" in value.lower()):
        raise ValueError(
            "expected a declination from -90 to 90 degrees, such as 22.01, +22:00:52 or 22d00m52s; "
            f"got {_describe_value(value)}"
        )
    return dec_deg


RightAscension = Annotated[float, BeforeValidator(parse_right_ascension)]
Declination = Annotated[float, BeforeValidator(parse_declination)]


def _split_position(text: str) -> list[str]:
    """Split at a semicolon, else at a comma, else before the declination's sign, else in the middle of the words."""
    text = text.translate(_TYPOGRAPHIC_TRANSLATION).strip().strip("()[]").strip()
    for separator in (";", ",", r"\s+(?=[-+])"):
        if len(parts := re.split(separator, text)) > 1:
            return parts
    words = text.split()
    half_count, remainder = divmod(len(words), 2)
    return [] if remainder else [" ".join(words[:half_count]), " ".join(words[half_count:])]


def _parse_angle_deg(value: Any, sexagesimal_unit: units.UnitBase) -> float:
    """Return degrees, or NaN if `value` is not an angle. `sexagesimal_unit` applies to text such as 05:34:32."""
    with suppress(ValueError, TypeError, OverflowError, units.UnitsError):
        if isinstance(value, units.Quantity):
            return float(value.to_value(units.deg))
        if isinstance(value, Real) and not isinstance(value, bool):
            return float(value)
        if isinstance(value, str):
            text = " ".join(value.translate(_TYPOGRAPHIC_TRANSLATION).replace("''", '"').split())
            if _DECIMAL_NUMBER.fullmatch(text):
                return float(text)
            from astropy.coordinates import Angle

            # Unlike in a plain number, a comma in a sexagesimal angle cannot be a thousands separator.
            text = text.replace(",", ".")
            return float(Angle(text, sexagesimal_unit if _UNITLESS_SEXAGESIMAL.fullmatch(text) else None).deg)
    return np.nan


def _describe_value(value: Any) -> str:
    """Quote scalars only: a container from a wrongly indented settings file can include a secret."""
    return repr(value) if isinstance(value, str | Real) else f"a value of type {type(value).__name__}"
