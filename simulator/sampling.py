"""Sampling of photon times, energies and field-of-view positions from tabulated rates."""

import numpy as np
from scipy.stats.sampling import DiscreteAliasUrn

from simulator.field import Photons
from simulator.shapes import Shape
from trigger.data.arrays import Floats, Ints
from trigger.errors import InputError

MAX_PHOTON_COUNT = 20_000_000
"""Limit on the expected number of photons in one draw, which bounds the memory."""
_THRESHOLD_TO_PEAK_RATIO = 0.7
"""The energy threshold is defined as this fraction of the energy at which the background rate peaks."""
_ROW_SPACING = 2
"""Offset between consecutive rows of `_StackedCdfs`. It exceeds 1 so that their ranges, [0, 1], are disjoint."""


def draw_photon_count(rng: np.random.Generator, expected_count: float) -> int:
    """Draw from a Poisson distribution. Raise InputError if `expected_count` exceeds `MAX_PHOTON_COUNT`."""
    if not expected_count <= MAX_PHOTON_COUNT:
        raise InputError(
            f"too many photons in one block: {expected_count:.1e} expected, and the limit is {MAX_PHOTON_COUNT:.0e}; "
            "reduce flux or background_scale"
        )
    return int(rng.poisson(expected_count))


def draw_poisson_times(rng: np.random.Generator, rate_per_s: float, start_s: float, stop_s: float) -> Floats:
    """Draw the sorted times [photon] of a homogeneous Poisson process.

    For n photons and cumulative sums S of n + 1 exponential variates, S[i] / S[n] are distributed as n sorted uniform
    variates, so no sort is needed.
    """
    sums = rng.standard_exponential(draw_photon_count(rng, rate_per_s * (stop_s - start_s)) + 1).cumsum()
    return start_s + sums[:-1] * ((stop_s - start_s) / sums[-1])


def draw_pulse_times(
    rng: np.random.Generator, shape: Shape, peak_rate_per_s: float, start_s: float, stop_s: float
) -> Floats:
    """Draw the sorted times [photon] of a Poisson process of rate `peak_rate_per_s` × `shape`, by inverse transform."""
    start_integral, stop_integral = shape.integrate([start_s, stop_s])
    photon_count = draw_photon_count(rng, peak_rate_per_s * (stop_integral - start_integral))
    return shape.invert_integral(np.sort(rng.uniform(start_integral, stop_integral, photon_count)))


def draw_log_uniform(rng: np.random.Generator, bounds: tuple[float, float]) -> float:
    return float(np.exp(rng.uniform(*np.log(bounds))))


def draw_log_uniform_energies(rng: np.random.Generator, low_tev: Floats, log_width: Floats) -> Floats:
    return low_tev * np.exp(log_width * rng.random(len(low_tev), np.float32))


def draw_isotropic_offsets(rng: np.random.Generator, radius_deg: Floats) -> tuple[Floats, Floats]:
    """Return `(x_deg, y_deg)` at `radius_deg` from the origin, with a uniform position angle."""
    angle = rng.random(len(radius_deg), np.float32) * (2 * np.pi)
    return radius_deg * np.sin(angle), radius_deg * np.cos(angle)


class BackgroundSampler:
    """A radially symmetric background whose density `rate_per_s_deg2` [energy bin, offset] is linear in offset.

    In a ring from r₀ to r₁ with densities ρ₀ and ρ₁, and with u = (r - r₀) / (r₁ - r₀),

        ρ r = ρ₀ r₀ (1 - u)² + (ρ₀ r₁ + ρ₁ r₀) u (1 - u) + ρ₁ r₁ u².

    The three terms are proportional to the densities of the minimum, median and maximum of three uniform variates.
    Sampling a cell [energy bin, ring, order statistic] and then u is therefore exact, with no steps between rings.
    """

    def __init__(self, edges_tev: Floats, offset_deg: Floats, rate_per_s_deg2: Floats):
        inner_deg, outer_deg = offset_deg[:-1], offset_deg[1:]
        inner_density, outer_density = rate_per_s_deg2[:, :-1], rate_per_s_deg2[:, 1:]
        median_weight = (inner_density * outer_deg + outer_density * inner_deg) / 2
        mixture_weights = np.stack([inner_density * inner_deg, median_weight, outer_density * outer_deg], axis=2)
        cell_rates_per_s = 2 * np.pi / 3 * mixture_weights * (outer_deg - inner_deg)[:, None]
        self.rate_per_s = float(cell_rates_per_s.sum())
        self.threshold_tev = _THRESHOLD_TO_PEAK_RATIO * float(edges_tev[cell_rates_per_s.sum(axis=(1, 2)).argmax()])
        self._cell_sampler = DiscreteAliasUrn(cell_rates_per_s.ravel())

        energy_bin, ring, rank = np.indices(cell_rates_per_s.shape).reshape(3, -1)
        log_width, ring_width_deg = np.diff(np.log(edges_tev))[energy_bin], (outer_deg - inner_deg)[ring]
        # One array [parameter, cell], so that a single gather fetches all parameters.
        self._cell_parameters = np.array(
            [edges_tev[energy_bin], inner_deg[ring], log_width, ring_width_deg, rank == 0, rank == 2], np.float32
        )

    def draw_photons(self, rng: np.random.Generator, rate_scale: float, start_s: float, stop_s: float) -> Photons:
        time_s = draw_poisson_times(rng, rate_scale * self.rate_per_s, start_s, stop_s)
        cell = self._cell_sampler.rvs(len(time_s), random_state=rng)
        low_tev, inner_deg, log_width, ring_width_deg, is_minimum, is_maximum = self._cell_parameters.take(cell, axis=1)
        u1, u2, u3 = rng.random((3, len(time_s)), np.float32)
        minimum, maximum = np.minimum(np.minimum(u1, u2), u3), np.maximum(np.maximum(u1, u2), u3)
        median = u1 + u2 + u3 - minimum - maximum
        ring_fraction = median + is_minimum * (minimum - median) + is_maximum * (maximum - median)
        x_deg, y_deg = draw_isotropic_offsets(rng, inner_deg + ring_width_deg * ring_fraction)
        return Photons(time_s, x_deg, y_deg, draw_log_uniform_energies(rng, low_tev, log_width))


class _StackedCdfs:
    """Cumulative distributions [..., value] in one non-decreasing array, so that one search inverts them all.

    Row i is normalised and shifted to the range [2i, 2i + 1].
    """

    def __init__(self, cumulative_weights: Floats):
        rows = cumulative_weights.reshape(-1, cumulative_weights.shape[-1])
        totals = rows[:, -1:].clip(1e-300)  # A row of zeros stays zero.
        self.values = (rows / totals + _ROW_SPACING * np.arange(len(rows))[:, None]).ravel()

    def draw_quantiles(self, rng: np.random.Generator, row_indices: Ints) -> Floats:
        """Draw a uniform variate in the range of each row."""
        return _ROW_SPACING * row_indices + rng.random(len(row_indices))


class SourceSampler:
    """The photons of a source with one spectrum, at any position in the field of view.

    `rate_per_s` is [offset, energy bin], and `contained_per_s` [offset, energy bin, radius] is the part of it that is
    reconstructed within each of `radius_deg` from the true position.
    """

    def __init__(
        self, edges_tev: Floats, offset_deg: Floats, rate_per_s: Floats, radius_deg: Floats, contained_per_s: Floats
    ):
        self._edges_tev, self._offset_deg = edges_tev.astype(np.float32), offset_deg
        self._log_widths = np.diff(np.log(self._edges_tev))
        self._total_rate_per_s = rate_per_s.sum(axis=1)
        self.max_rate_per_s = float(self._total_rate_per_s.max())
        self._energy_cdfs, self._radius_cdfs = _StackedCdfs(rate_per_s.cumsum(axis=1)), _StackedCdfs(contained_per_s)
        self._radius_squared_deg2 = np.tile(radius_deg**2, rate_per_s.size)

    def interpolate_rate_per_s(self, offset_deg: float) -> float:
        return float(np.interp(offset_deg, self._offset_deg, self._total_rate_per_s, right=0))

    def draw_photons(
        self,
        rng: np.random.Generator,
        time_s: Floats,
        center_deg: tuple[float, float],
        sigma_deg: float,
        psf_scale: float,
    ) -> Photons:
        """Return the detected photons among candidates at `time_s` [candidate], drawn at `max_rate_per_s`.

        A candidate's true position is Gaussian about `center_deg`, with width `sigma_deg`. It is kept with probability
        rate(offset) / `max_rate_per_s`. Its energy bin and PSF radius come from inverse transform sampling, and
        the radius is multiplied by `psf_scale`.
        """
        x_deg, y_deg = np.array(center_deg)[:, None] + sigma_deg * rng.standard_normal((2, len(time_s)))
        offset_deg, field_radius_deg, node_count = np.hypot(x_deg, y_deg), self._offset_deg[-1], len(self._offset_deg)
        # Stochastic rounding to one of the two nearest offset nodes is equivalent to linear interpolation.
        node = (np.interp(offset_deg, self._offset_deg, range(node_count)) + rng.random(len(time_s))).astype(int)
        node = node.clip(max=node_count - 1)
        is_detected = rng.random(len(time_s)) * self.max_rate_per_s < self._total_rate_per_s[node]
        is_detected &= offset_deg <= field_radius_deg

        energy_quantiles = self._energy_cdfs.draw_quantiles(rng, node[is_detected])
        cell = np.searchsorted(self._energy_cdfs.values, energy_quantiles, side="right")  # Flat [offset, energy bin].
        radius_quantiles = self._radius_cdfs.draw_quantiles(rng, cell)
        radius_deg = np.sqrt(np.interp(radius_quantiles, self._radius_cdfs.values, self._radius_squared_deg2))
        dx_deg, dy_deg = draw_isotropic_offsets(rng, psf_scale * radius_deg)
        energy_bin = cell % len(self._log_widths)
        photons = Photons(
            time_s[is_detected],
            (x_deg[is_detected] + dx_deg).astype(np.float32),
            (y_deg[is_detected] + dy_deg).astype(np.float32),
            draw_log_uniform_energies(rng, self._edges_tev[energy_bin], self._log_widths[energy_bin]),
        )
        return photons.select_rows(np.hypot(photons.x_deg, photons.y_deg) < field_radius_deg)
