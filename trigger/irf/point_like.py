"""Default models for what point-like IRFs omit: the PSF, the background and the offset dependence."""

import numpy as np
from astropy.io import fits

from trigger.data.arrays import Floats
from trigger.data.response import COSMIC_RAY_INDEX
from trigger.fits import describe_hdu, get_column_names, get_number, get_text
from trigger.irf import folding, gadf, missing_bins
from trigger.irf.table_builders import build_background_table, build_effective_area_table, build_gaussian_psf_table

CUT_CONTAINMENT = 0.75
"""The fraction of a point source's photons that is assumed to pass the direction cut, RAD_MAX."""
_DEFAULT_RAD_MAX_DEG = 0.15
"""A typical direction cut, for files that state none."""
_ACCEPTANCE_SIGMA_DEG, _FIELD_RADIUS_DEG = 0.75, 1.5
"""The Gaussian acceptance and the field of a small camera, for an effective area that is given at one offset."""
_MIN_FIELD_MARGIN_DEG = 0.5
"""The field extends at least this far beyond that offset."""
_OFFSET_STEP_DEG = 0.25
_BACKGROUND_AT_1_TEV = 3e-10
"""The gamma-ray equivalent in 1/(cm² s TeV deg²): MAGIC and FACT see about ten Crab fluxes per square degree."""
_M2_PER_CM2, _MEV_PER_TEV = 1e-4, 1e6


def complete_irfs(name: str, tables: dict[str, fits.BinTableHDU]) -> gadf.Irfs:
    """Return full-enclosure IRFs from `tables`, which are keyed by IRF type. The name lists any assumptions."""
    area, psf, background = _convert_to_full_enclosure(tables["aeff"]), tables.get("psf"), tables.get("bkg")
    assumptions = []
    if psf is None:
        psf = _build_default_psf(tables, gadf.read_bin_centres(area, "THETA"))
        assumptions.append(f"Gaussian PSF with {CUT_CONTAINMENT:.0%} inside RAD_MAX")
    if background is None or not (folding.read_background_rates(background) > 0).any():
        background = _build_default_background(area, tables["edisp"])
        assumptions.append("background shaped like the gamma-ray acceptance")
    if assumptions:
        name += f" (assumed: {'; '.join(assumptions)})"
    return gadf.Irfs(name, area, tables["edisp"], psf, background, gadf.read_zenith_deg(tables["aeff"].header))


def _convert_to_full_enclosure(area: fits.BinTableHDU) -> fits.BinTableHDU:
    """Return the effective area without the direction cut, and with a Gaussian acceptance if it has one offset."""
    table_offset_deg = gadf.read_bin_centres(area, "THETA")
    has_one_offset = len(table_offset_deg) == 1
    is_point_like = get_text(area.header, "HDUCLAS3") == "POINT-LIKE"
    if not has_one_offset and not is_point_like:
        return area
    if has_one_offset:
        max_offset_deg = max(_FIELD_RADIUS_DEG, table_offset_deg[0] + _MIN_FIELD_MARGIN_DEG)
    else:
        max_offset_deg = gadf.read_bin_edges(area, "THETA")[-1]
    offset_deg = np.linspace(0, max_offset_deg, round(max_offset_deg / _OFFSET_STEP_DEG) + 1)
    area_m2 = _M2_PER_CM2 * folding.evaluate_effective_area_cm2(area, gadf.read_bin_centres(area, "ENERG"), offset_deg)
    if is_point_like:
        area_m2 /= CUT_CONTAINMENT
    if has_one_offset:
        area_m2 *= np.exp((table_offset_deg**2 - offset_deg**2) / (2 * _ACCEPTANCE_SIGMA_DEG**2))
    return build_effective_area_table(gadf.read_bin_edges(area, "ENERG"), offset_deg, area_m2)


def _build_default_psf(tables: dict[str, fits.BinTableHDU], offset_deg: Floats) -> fits.BinTableHDU:
    """Build the Gaussian PSF for which 1 - exp(-RAD_MAX² / (2 σ²)) equals `CUT_CONTAINMENT`."""
    area, rad_max_table = tables["aeff"], tables.get("rad_max")
    if rad_max_table is None and "RAD_MAX" in get_column_names(area.header):
        rad_max_table = area  # As in GADF 0.1.
    energy_tev = gadf.read_bin_centres(area, "ENERG")
    rad_max_deg: Floats
    if rad_max_table is None:
        shape = len(energy_tev), len(offset_deg)
        rad_max_deg = np.full(shape, get_number(area.header, "RAD_MAX") or _DEFAULT_RAD_MAX_DEG)
    else:
        rad_max_deg = gadf.read_values(rad_max_table, "RAD_MAX", "deg", "ENERG", "THETA")
        description = f"column RAD_MAX of {describe_hdu(rad_max_table.header)}"
        rad_max_deg = missing_bins.copy_nearest_valid(rad_max_deg, rad_max_deg > 0, description)
        rad_max_deg = gadf.interpolate_table(rad_max_table, rad_max_deg, energy_tev, offset_deg)
    sigma_deg = rad_max_deg / np.sqrt(-2 * np.log1p(-CUT_CONTAINMENT))
    return build_gaussian_psf_table(gadf.read_bin_edges(area, "ENERG"), offset_deg, sigma_deg)


def _build_default_background(area: fits.BinTableHDU, dispersion: fits.BinTableHDU) -> fits.BinTableHDU:
    """Build a background by folding an isotropic cosmic-ray power law with the gamma-ray IRFs."""
    edges_tev, energy_tev = gadf.read_bin_edges(area, "ENERG"), gadf.read_bin_centres(area, "ENERG")
    offset_deg = gadf.read_bin_centres(area, "THETA")
    flux = _BACKGROUND_AT_1_TEV * energy_tev**-COSMIC_RAY_INDEX * np.diff(edges_tev)
    area_cm2 = folding.evaluate_effective_area_cm2(area, energy_tev, offset_deg)
    probabilities = folding.compute_band_probabilities(dispersion, energy_tev, edges_tev, offset_deg)
    rate_per_s_deg2 = np.einsum("t,to,tbo->bo", flux, area_cm2, probabilities)
    rate_per_s_mev_sr = rate_per_s_deg2 / np.diff(_MEV_PER_TEV * edges_tev)[:, None] / np.radians(1) ** 2
    return build_background_table(edges_tev, offset_deg, rate_per_s_mev_sr)
