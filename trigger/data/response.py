"""The reduced instrument response: the only description of an instrument that the search uses."""

import hashlib
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from trigger.data.arrays import Floats
from trigger.data.ebl import compute_ebl_transmission

PSF_FRACTIONS = np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.68, 0.8, 0.9, 0.95, 0.99])
"""The containment fractions at which `Response.psf_radius_deg` is tabulated."""
ASSUMED_PSF_NOTE = "assumed: Gaussian PSF"
"""Part of the name of a response whose IRFs have no PSF."""
_MEDIAN_FRACTION_INDEX = PSF_FRACTIONS.tolist().index(0.5)
_CRAB_AMPLITUDE, _CRAB_INDEX = 1e-10 / 3, 2
"""A power law that approximates the Crab Nebula near 1 TeV, in 1/(cm² s TeV), for the plausibility check."""
COSMIC_RAY_INDEX = 2.7
"""The spectral index of cosmic rays, which cause the background."""


@dataclass(frozen=True, eq=False)
class Response:
    """An instrument's response, by band of reconstructed energy and by offset from the pointing.

    Values are given at the offsets and interpolated linearly. Photons outside the bands or beyond the last offset
    are not searched. An instrument without imaging has the single offset 0, and only its energy range is used.
    """

    name: str
    energy_edges_tev: Floats
    """[band + 1], increasing; about five bands per decade."""
    true_energy_edges_tev: Floats
    """[true energy + 1], increasing."""
    offset_deg: Floats
    """[offset], increasing from 0 to the radius of the field."""
    area_cm2: Floats
    """[true energy, band, offset]: effective area times the probability of being reconstructed in the band."""
    background_per_s_deg2: Floats
    """[band, offset], positive. An initial model: the search fits its shape and normalisation to the field."""
    psf_radius_deg: Floats
    """[band, offset, fraction]: the radii that contain `PSF_FRACTIONS` of a point source's photons."""

    def __post_init__(self) -> None:
        # Kafka messages carry single precision, so rounding here gives `scan` and `serve` identical inputs.
        for field in fields(self)[1:]:
            object.__setattr__(self, field.name, np.ascontiguousarray(getattr(self, field.name), dtype="<f4"))

    @classmethod
    def create_counter(cls, name: str, lowest_tev: float, highest_tev: float) -> Response:
        """Create the response of an instrument without imaging, which counts the photons between two energies."""
        edges_tev, ones = np.array([lowest_tev, highest_tev]), np.ones((1, 1))
        return cls(name, edges_tev, edges_tev, np.zeros(1), ones[None], ones, np.zeros((1, 1, len(PSF_FRACTIONS))))

    @property
    def is_imaging(self) -> bool:
        return len(self.offset_deg) > 1

    @property
    def has_assumed_psf(self) -> bool:
        return ASSUMED_PSF_NOTE in self.name

    @cached_property
    def id(self) -> str:
        """A hash of the name and the arrays."""
        array_bytes = b"".join(getattr(self, field.name).tobytes() for field in fields(self)[1:])
        return hashlib.sha256(self.name.encode() + array_bytes).hexdigest()[:16]

    def __hash__(self) -> int:
        return hash(self.id)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Response) and self.id == other.id

    @property
    def radius_deg(self) -> float:
        return float(self.offset_deg[-1])

    @cached_property
    def validation_error(self) -> str | None:
        """Why the values are implausible for any real telescope, as after a unit error; None if they are plausible."""
        if not self.is_imaging:
            return None
        # A quarter of the field's radius is a typical wobble offset.
        crab_rate = self.compute_signal_per_s(_CRAB_AMPLITUDE, _CRAB_INDEX).sum(axis=0)[len(self.offset_deg) // 4]
        median_psf_radius_deg = np.median(self.psf_radius_deg[..., _MEDIAN_FRACTION_INDEX])
        # Each range is far wider than that of existing instruments.
        limits: list[tuple[str, Any, float, float]] = [
            ("the field's radius in degrees", self.radius_deg, 0.5, 15),
            ("each PSF radius in degrees", self.psf_radius_deg, 1e-3, 30),
            ("the PSF's radius over the field's", median_psf_radius_deg / self.radius_deg, 0, 0.3),
            ("the effective area in cm²", self.area_cm2.sum(axis=1).max(), 1, 1e13),
            ("the rate of a source like the Crab in 1/s", crab_rate, 1e-7, 1e5),
            ("the background in 1/(s deg²)", self.background_per_s_deg2.sum(axis=0), 1e-8, 1e7),
        ]
        for quantity_name, values, lower_limit, upper_limit in limits:
            for value in np.min(values), np.max(values):
                if not lower_limit <= value <= upper_limit:
                    return f"{quantity_name} must lie between {lower_limit:g} and {upper_limit:g}; got {value:g}"
        return None

    def compute_signal_per_s(self, amplitude: float, index: float, redshift: float = 0) -> Floats:
        """Return the count rate [band, offset] of a power law with `amplitude` in 1/(cm² s TeV) at 1 TeV.

        It is the sum over true energies E of amplitude × E^(1 - index) × exp(−τ(E, redshift)) × Δln E × `area_cm2`.
        """
        edges_tev = self.true_energy_edges_tev.astype(float)
        energy_tev = np.sqrt(edges_tev[1:] * edges_tev[:-1])
        flux = amplitude * energy_tev ** (1 - index) * np.diff(np.log(edges_tev))
        flux *= compute_ebl_transmission(energy_tev, redshift)
        return np.einsum("t,tbo->bo", flux, self.area_cm2.astype(float))
