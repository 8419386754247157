"""The positions and the flux scale of the bursts that training and evaluation simulate."""

import numpy as np

from grbtrigger.monte_carlo import EMPTY_FIELD
from simulator import field
from simulator.spectra import PAPER_AMPLITUDE, PAPER_INDEX
from trigger.data.coordinates import Position
from trigger.data.response import Response
from trigger.search.templates.energy_bands import build_energy_bands, solve_threshold_flux
from trigger.search.templates.spectra import SpectralTemplate

MAX_BURST_OFFSET = 0.7
"""In units of the field's radius. Random bursts are placed inside it, where the field contains their PSF."""


def draw_position(
    rng: np.random.Generator, min_offset_deg: float, max_offset_deg: float, center: Position = EMPTY_FIELD
) -> Position:
    """Draw a position uniformly from an annulus around `center`."""
    offset, angle = np.sqrt(rng.uniform(min_offset_deg**2, max_offset_deg**2, 1)), rng.uniform(0, 2 * np.pi)
    ra, dec = field.convert_to_sky(offset * np.sin(angle), offset * np.cos(angle), center)
    return ra.item(), dec.item()


def estimate_threshold_flux(
    response: Response, offset_deg: float, duration_s: float, index: float = PAPER_INDEX, redshift: float = 0
) -> float:
    """Return the `flux` at which a constant power-law source reaches `THRESHOLD_SIGMA` in `duration_s`.

    It sets the scale of the simulated fluxes, and enters no measured result.
    """
    bands, offset = build_energy_bands(response), np.array(offset_deg)
    source = bands.compute_source_density(offset, SpectralTemplate(index, redshift), PAPER_AMPLITUDE)
    return solve_threshold_flux(source, bands.compute_background_density(offset)[:, None], duration_s)
