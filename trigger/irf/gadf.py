"""Reading and interpolating IRF tables in the gamma-astro data format (GADF).

Gammapy reads these too, but importing it takes three seconds, which is longer than the search of a whole run.
"""

import re
from dataclasses import dataclass
from itertools import permutations
from weakref import WeakKeyDictionary

import numpy as np
from astropy.io import fits

from trigger.data.arrays import Floats
from trigger.fits import describe_hdu, get_column_names, get_text
from trigger.fits_columns import get_column_data, get_unit_factor

BACKGROUND_UNIT = "s-1 MeV-1 sr-1"
AXIS_UNITS = {"ENERG": "TeV", "MIGRA": "", "THETA": "deg", "RAD": "deg", "DETX": "deg", "DETY": "deg"}
_IDENTIFYING_COLUMNS = {
    "aeff": {"EFFAREA"},
    "edisp": {"MATRIX"},
    "psf": {"RPSF", "SIGMA_1", "GAMMA"},
    "bkg": {"BKG", "BGD"},
    "rad_max": {"RAD_MAX"},
}
IRF_TYPES = tuple(_IDENTIFYING_COLUMNS)
"""As in the HDU_TYPE column of a data store's index."""
_bounds_cache: WeakKeyDictionary[fits.BinTableHDU, dict[str, tuple[Floats, Floats]]] = WeakKeyDictionary()
"""A reduction needs each axis many times, and Astropy's column access is slow."""


@dataclass(frozen=True, eq=False)
class Irfs:
    """The four tables of a full-enclosure response."""

    name: str
    effective_area: fits.BinTableHDU
    energy_dispersion: fits.BinTableHDU
    psf: fits.BinTableHDU
    background: fits.BinTableHDU
    zenith_deg: float | None = None
    """The zenith angle for which the IRFs were computed, if their header states it."""


def get_irf_type(names: list[str]) -> str | None:
    """Return which of `IRF_TYPES` has these columns. HDU names and class keywords differ between observatories."""
    if "THETA_LO" not in names and "DETX_LO" not in names:
        return None
    return next((irf_type for irf_type, columns in _IDENTIFYING_COLUMNS.items() if columns & set(names)), None)


def read_zenith_deg(header: fits.Header) -> float | None:
    """Return the ZENITH keyword (H.E.S.S.), or the zenith angle among the calibration boundaries CBDn0001 (CTAO)."""
    if isinstance(zenith_deg := header.get("ZENITH"), int | float):
        return zenith_deg
    boundaries = " ".join(get_text(header, f"CBD{number}0001") for number in range(1, 10))
    return float(match[1]) if (match := re.search(r"ZENITH\((\d+\.?\d*)\)", boundaries)) else None


def _read_array(hdu: fits.BinTableHDU, name: str, unit: str) -> Floats:
    """Return the array in the table's only row, converted to `unit`."""
    column, rows = get_column_data(hdu, name)
    description = f"in {describe_hdu(hdu.header)}, column {name}"
    if len(rows) != 1 or np.asarray(rows[0]).dtype.kind not in "iuf":
        raise ValueError(f"{description} must be one row of numbers; got {len(rows)} rows of TFORM '{column.format}'")
    values = np.array(rows[0], dtype=float, ndmin=1)
    return values * get_unit_factor(column.unit, unit, description) if unit else values


def read_bin_bounds(hdu: fits.BinTableHDU, axis: str) -> tuple[Floats, Floats]:
    """Return the lower and upper bounds of an axis's bins, in `AXIS_UNITS`. They are equal on an axis of nodes."""
    bounds_by_axis = _bounds_cache.setdefault(hdu, {})
    if axis not in bounds_by_axis:
        prefix = "ETRUE" if axis == "ENERG" and "ETRUE_LO" in get_column_names(hdu.header) else axis
        lower, upper = (_read_array(hdu, f"{prefix}_{end}", AXIS_UNITS[axis]).ravel() for end in ("LO", "HI"))
        has_bins = len(lower) == len(upper) > 0 and np.isfinite([lower, upper]).all()
        is_increasing = has_bins and (lower <= upper).all() and (np.diff(lower + upper) > 0).all()
        if not is_increasing or (axis == "ENERG" and lower[0] <= 0):
            raise ValueError(
                f"in {describe_hdu(hdu.header)}, columns {prefix}_LO and {prefix}_HI must be equally long, finite"
                f"{', positive' * (axis == 'ENERG')} and increasing; they start with {lower[:3]} and {upper[:3]}"
            )
        bounds_by_axis[axis] = lower, upper
    return bounds_by_axis[axis]


def read_bin_edges(hdu: fits.BinTableHDU, axis: str) -> Floats:
    """Return the bin edges [bin + 1] of an axis."""
    lower, upper = read_bin_bounds(hdu, axis)
    return np.append(lower, upper[-1])


def read_bin_centres(hdu: fits.BinTableHDU, axis: str) -> Floats:
    """Return the bin centres [bin] of an axis: geometric for energy, arithmetic for the others."""
    lower, upper = read_bin_bounds(hdu, axis)
    return np.sqrt(lower * upper) if axis == "ENERG" else (lower + upper) / 2


def read_values(hdu: fits.BinTableHDU, name: str, unit: str, *axes: str, missing_value: float = 0.0) -> Floats:
    """Return the column `name` as an array over `axes`, with `missing_value` in place of NaN and infinity.

    `axes` must be in GADF's recommended order, which applies unless the column's CREF keyword or its shape (TDIM) gives
    another. H.E.S.S. and the first CTA data challenge store the background's axes in reverse order, without CREF.
    """
    values = np.nan_to_num(_read_array(hdu, name, unit), nan=missing_value, posinf=missing_value, neginf=missing_value)
    lengths = {axis: len(read_bin_bounds(hdu, axis)[0]) for axis in axes}
    if values.size != np.prod(list(lengths.values())):
        raise ValueError(
            f"in {describe_hdu(hdu.header)}, column {name} has {values.size} values, but its axes have {lengths} bins"
        )
    # In FITS the first axis varies fastest, so an order is the reverse of the NumPy shape.
    orders = [_read_axis_order(hdu, name, axes), axes, axes[::-1], *permutations(axes)]
    shapes = [tuple(lengths[axis] for axis in reversed(order)) for order in orders]
    index = shapes.index(values.shape) if values.shape in shapes else 0
    return values.reshape(shapes[index]).T.transpose([orders[index].index(axis) for axis in axes])


def _read_axis_order(hdu: fits.BinTableHDU, name: str, axes: tuple[str, ...]) -> tuple[str, ...]:
    """Return the order in a CREF keyword such as ``(MIGRA_LO:MIGRA_HI,ENERG_LO:ENERG_HI)``, or else `axes`."""
    column_number = get_column_data(hdu, name)[0].number
    reference = get_text(hdu.header, f"CREF{column_number}").replace("ETRUE", "ENERG")
    return tuple(sorted(axes, key=reference.index)) if all(axis in reference for axis in axes) else axes


def compute_interpolation_matrix(nodes: Floats, points: Floats, extrapolate: bool = False) -> Floats:
    """Return the matrix W [point, node] for which W @ f(nodes) interpolates f linearly at `points`.

    Outside the nodes the result is constant, or linear if `extrapolate` is set.
    """
    if len(nodes) == 1:
        return np.ones((len(points), 1))
    left = np.clip(np.searchsorted(nodes, points) - 1, 0, len(nodes) - 2)
    fraction = (points - nodes[left]) / (nodes[left + 1] - nodes[left])
    fraction = (fraction if extrapolate else fraction.clip(0, 1))[:, None]
    return np.eye(len(nodes))[left] * (1 - fraction) + np.eye(len(nodes))[left + 1] * fraction


def interpolate_table(hdu: fits.BinTableHDU, table: Floats, energy_tev: Floats, offset_deg: Floats) -> Floats:
    """Interpolate `table` [energy, offset, ...] from the axes of `hdu`, linearly in log energy and in offset.

    As in Gammapy, the offset is extrapolated into the outer half of the first and last bins.
    """
    clipped_offset_deg = np.minimum(offset_deg, read_bin_edges(hdu, "THETA")[-1])
    energy_weights = compute_interpolation_matrix(np.log(read_bin_centres(hdu, "ENERG")), np.log(energy_tev))
    offset_weights = compute_interpolation_matrix(read_bin_centres(hdu, "THETA"), clipped_offset_deg, extrapolate=True)
    return np.einsum("ei,oj,ij...->eo...", energy_weights, offset_weights, table, optimize=True)
