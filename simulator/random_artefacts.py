"""A population of artefacts, and the rate at which one imitates a point source of a given significance."""

from typing import Any, Literal, get_args

import numpy as np
from scipy.special import lambertw

from simulator.artefact_photons import sample_expected_counts
from simulator.artefacts import Artefact, Glow, NoisyPixels, Patch, Trail
from simulator.sampling import draw_log_uniform
from simulator.shapes import Gaussian, Table
from simulator.sources import PointingInterval
from trigger.data.coordinates import Position, compute_separation_deg
from trigger.data.response import PSF_FRACTIONS, Response
from trigger.errors import InputError
from trigger.search.geometry.time_intervals import STEP_S, WINDOW_S

ArtefactType = Literal["patch", "glow", "trail", "noisy_pixels"]
ARTEFACT_TYPES: tuple[ArtefactType, ...] = get_args(ArtefactType)

# All ranges are drawn log-uniformly.
_PATCH_RADIUS_DEG, _PATCH_SIGMA_S = (0.5, 2.0), (0.1, 10.0)
"""From a few times the PSF to half of a camera, for as long as a flash of lightning or of headlights."""
_GLOW_SIGMA_DEG, _GLOW_SIGMA_S = (0.3, 1.0), (10.0, 150.0)
_TRAIL_SPEED_DEG_PER_S, _TRAIL_SIGMA_DEG = (0.1, 2.0), (0.03, 0.15)
"""Satellites in low orbit cross the sky at about 1° per second, and higher ones more slowly."""
_NOISY_RADIUS_DEG, _NOISY_SIGMA_S = (0.05, 0.15), (0.5, 100.0)
"""From one pixel of a Cherenkov camera to a group of seven."""
_APERTURE_FRACTION_INDEX = PSF_FRACTIONS.tolist().index(0.68)
_INTERVAL_DURATIONS_S = np.geomspace(STEP_S, WINDOW_S / 2, 12)
"""About a factor of two apart, like the intervals of the search."""


def draw_artefact(
    rng: np.random.Generator,
    artefact_type: ArtefactType,
    response: Response,
    pointing: Position,
    position: Position,
    time_s: float,
    sigma: float,
) -> Artefact:
    """Draw an artefact's size and duration. `sigma` sets its rate, as in `scale_artefact`."""
    common: dict[str, Any] = {"ra": position[0], "dec": position[1], "time_s": 0, "rate_per_s": 1}
    artefact: Artefact
    match artefact_type:
        case "patch":
            artefact = Patch(
                radius_deg=draw_log_uniform(rng, _PATCH_RADIUS_DEG),
                shape=Gaussian(sigma_s=draw_log_uniform(rng, _PATCH_SIGMA_S)),
                **common,
            )
        case "glow":
            artefact = Glow(
                sigma_deg=draw_log_uniform(rng, _GLOW_SIGMA_DEG),
                shape=Gaussian(sigma_s=draw_log_uniform(rng, _GLOW_SIGMA_S)),
                **common,
            )
        case "noisy_pixels":
            shape = Gaussian(sigma_s=draw_log_uniform(rng, _NOISY_SIGMA_S))
            artefact = NoisyPixels(radius_deg=draw_log_uniform(rng, _NOISY_RADIUS_DEG), shape=shape, **common)
        case "trail":
            speed_deg_per_s = draw_log_uniform(rng, _TRAIL_SPEED_DEG_PER_S)
            artefact = Trail(
                speed_deg_per_s=speed_deg_per_s,
                angle_deg=rng.uniform(0, 360),
                sigma_deg=draw_log_uniform(rng, _TRAIL_SIGMA_DEG),
                # From any point of the field, the trail reaches its edge within one diameter.
                shape=build_top_hat(2 * 2 * response.radius_deg / speed_deg_per_s),
                **common,
            )
    # An absolute `time_s` exceeds the limit that the schema sets for a scenario, and a copy is not validated.
    return scale_artefact(artefact.model_copy(update={"time_s": time_s}), response, pointing, sigma)


def build_top_hat(duration_s: float) -> Table:
    """Return the shape that is 1 for `duration_s`, centred on 0."""
    return Table.model_validate({"points": [{"time_s": side * duration_s / 2, "flux": 1} for side in (-1, 1)]})


def scale_artefact(artefact: Artefact, response: Response, pointing: Position, sigma: float) -> Artefact:
    """Return `artefact` with the rate at which its excess at its own position has the significance `sigma`.

    The aperture is the 68 % radius of the PSF, averaged over the energies of the response's background, and the
    interval is the most significant of `_INTERVAL_DURATIONS_S` around its middle. With b background events in them,
    the total n solves σ² / 2 = n ln(n / b) − (n − b), which gives n = b exp(1 + W((σ² / 2b − 1) / e)).
    """
    offset_deg = float(compute_separation_deg(artefact.ra, artefact.dec, pointing))
    if offset_deg > response.radius_deg:
        raise InputError(f"artefact must lie within {response.radius_deg:g}° of the pointing; got {offset_deg:g}°")
    offset_index = np.abs(response.offset_deg - offset_deg).argmin()
    density_per_s_deg2 = response.background_per_s_deg2[:, offset_index].astype(float)
    psf_radii_deg = response.psf_radius_deg[:, offset_index, _APERTURE_FRACTION_INDEX]
    radius_deg = np.average(psf_radii_deg, weights=density_per_s_deg2)
    background = density_per_s_deg2.sum() * np.pi * radius_deg**2 * _INTERVAL_DURATIONS_S
    required_excess = background * np.expm1(1 + lambertw((sigma**2 / (2 * background) - 1) / np.e).real)

    interval = PointingInterval(pointing, *artefact.span_s)
    time_s, distance_deg, counts = sample_expected_counts(artefact, response, interval)
    counts = counts * (distance_deg < radius_deg)
    center_s = np.average(time_s, weights=counts)
    excess = (np.abs(time_s - center_s) < _INTERVAL_DURATIONS_S[:, None] / 2) @ counts
    return artefact.model_copy(update={"rate_per_s": float(artefact.rate_per_s / (excess / required_excess).max())})
