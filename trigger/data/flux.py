"""The photon flux that records state: its unit, its energy band, and its relation to a spectrum's amplitude.

The spectrum is dN/dE = amplitude (E / 1 TeV)^−index exp(−τ(E, redshift)), with `amplitude` in 1/(cm² s TeV), as in
`Response.compute_signal_per_s`.
"""

from functools import lru_cache
from typing import Final

import numpy as np

from trigger.data.ebl import compute_ebl_transmission
from trigger.data.response import PSF_FRACTIONS, Response

type EnergyBand = tuple[float, float]

FLUX_UNIT: Final = "ph/cm2/s"
KEV_PER_TEV = 1e9
_HARD_INDEX, _SOFT_INDEX = 2.25, 3.25
"""The band starts where spectra with these indices give the same flux for the same signal."""
_REFERENCE_AMPLITUDE = 1e-10
"""In 1/(cm² s TeV) at 1 TeV: three Crab nebulae, about what a Cherenkov telescope detects in a minute."""
_BAND_WIDTH_FACTOR = 100
"""The band spans two decades, beyond which a hard spectrum has 0.3 % of its photons."""
_ROUND_ENERGIES_TEV = np.array(
    [float(f"{digits}e{power}") for power in range(-4, 3) for digits in (1, 1.5, 2, 3, 5, 7)]
)
"""The band starts at one of these, so that runs with similar IRFs have the same band."""
_PSF68_INDEX = PSF_FRACTIONS.tolist().index(0.68)
_INTEGRATION_STEP_COUNT = 400
"""Steps in ln E are then under 3 %, and the midpoint rule is good to 0.1 % even at the EBL's cutoff."""


@lru_cache(maxsize=128)
def select_flux_band_tev(response: Response) -> EnergyBand:
    """Return the true energies between which an imaging instrument's fluxes are given.

    A flux is derived from an assumed spectrum, so the band starts at the energy E₀ at which that matters least. The
    signal is S(Γ) = Σ w s(Γ) over the response's bands, for source counts s and weights w = ln(1 + s/b) within the PSF.
    The flux above E₀ is F(Γ) = E₀^(1 − Γ) / (Γ − 1). E₀ solves F(hard) / S(hard) = F(soft) / S(soft), and lies near the
    instrument's energy threshold.
    """
    # A quarter of the field's radius is a typical wobble offset.
    offset_index = len(response.offset_deg) // 4
    hard_rate, soft_rate = (
        response.compute_signal_per_s(_REFERENCE_AMPLITUDE, index)[:, offset_index]
        for index in (_HARD_INDEX, _SOFT_INDEX)
    )
    psf_area_deg2 = np.pi * response.psf_radius_deg[:, offset_index, _PSF68_INDEX].astype(float) ** 2
    weights = np.log1p(0.68 * hard_rate / (response.background_per_s_deg2[:, offset_index] * psf_area_deg2))
    ratio = (weights @ hard_rate) / (weights @ soft_rate) * (_HARD_INDEX - 1) / (_SOFT_INDEX - 1)
    log_energy = np.log(ratio) / (_SOFT_INDEX - _HARD_INDEX)
    low_tev = _ROUND_ENERGIES_TEV.item(np.abs(np.log(_ROUND_ENERGIES_TEV) - log_energy).argmin())
    return low_tev, round(_BAND_WIDTH_FACTOR * low_tev, 6)


@lru_cache(maxsize=128)
def compute_flux_per_amplitude(band_tev: EnergyBand, index: float, redshift: float = 0) -> float:
    """Return ∫ (E / 1 TeV)^−index exp(−τ) dE over the band: the flux in `FLUX_UNIT` for an amplitude of 1.

    This is the flux that arrives at Earth. With `redshift` 0 and the same amplitude, it is corrected for the EBL.
    """
    edges_tev = np.geomspace(*band_tev, _INTEGRATION_STEP_COUNT + 1)
    energy_tev = np.sqrt(edges_tev[1:] * edges_tev[:-1])
    integrand = energy_tev ** (1 - index) * compute_ebl_transmission(energy_tev, redshift)
    return float(integrand @ np.diff(np.log(edges_tev)))


def convert_band_to_kev(band_tev: EnergyBand) -> EnergyBand:
    """Return the band as a record's `flux_spectral_band` has it."""
    return float(round(band_tev[0] * KEV_PER_TEV)), float(round(band_tev[1] * KEV_PER_TEV))
