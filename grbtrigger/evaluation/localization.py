"""Measures how often an alert's 90 % error radius contains the burst."""

from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from grbtrigger.burst_parameters import MAX_BURST_OFFSET, draw_position
from grbtrigger.evaluation.pulses import create_scaled_burst
from grbtrigger.monte_carlo import SimulatedStream, create_fixed_pointing_stream, derive_seeds
from grbtrigger.workers import ALL_CORES, Workers
from models.model import Model
from simulator.instrument import load_telescope
from simulator.sampling import draw_log_uniform
from trigger.data.coordinates import compute_separation_deg
from trigger.data.truth import Truth
from trigger.search.pipeline import Search
from trigger.search.settings import SearchSettings

_DURATION_RANGE_S, _RELATIVE_FLUX_RANGE = (1, 100), (1, 20)
"""Both are drawn log-uniformly. The flux is in units of `estimate_threshold_flux`."""
_START_RANGE_S = (100, 200)
"""A burst starts after the first fits of the acceptance."""
_REFERENCE_PHOTON_RANGE, _MAX_REFERENCE_DURATION_S = (150, 270), 15
"""The bursts from which ``radius_deg_at_200_photons`` is taken."""


class _Localization(NamedTuple):
    photon_count: float
    duration_s: float
    initial_offset_deg: float
    initial_radius_deg: float
    final_offset_deg: float
    final_radius_deg: float


def positions(
    model: Model, *, bursts: int = 300, seed: int = 0, irf: Path | None = None, workers: Workers = ALL_CORES
) -> dict[str, Any]:
    """Inject `bursts` bursts, and return the coverage of the error radius in their first and last alert records."""
    jobs = list(enumerate(derive_seeds(seed, "positions", bursts)))
    rows = [row for row in workers.map_jobs(partial(_localize_burst, model, irf), jobs, "Positions") if row]
    table = np.array(rows, dtype=[(name, float) for name in _Localization._fields])
    photon_count, (min_photons, max_photons) = table["photon_count"], _REFERENCE_PHOTON_RANGE
    is_reference = (photon_count > min_photons) & (photon_count < max_photons)
    reference_radii_deg = table["final_radius_deg"][is_reference & (table["duration_s"] < _MAX_REFERENCE_DURATION_S)]
    return {
        "bursts": len(rows),
        "initial_coverage": float(np.mean(table["initial_offset_deg"] <= table["initial_radius_deg"])),
        "final_coverage": float(np.mean(table["final_offset_deg"] <= table["final_radius_deg"])),
        "radius_deg_at_200_photons": float(np.median(reference_radii_deg)) if len(reference_radii_deg) else None,
        "photons": photon_count.tolist(),
        "final_radius_deg": table["final_radius_deg"].tolist(),
        "final_offset_deg": table["final_offset_deg"].tolist(),
    }


def _localize_burst(model: Model, irf: Path | None, job: tuple[int, int]) -> _Localization | None:
    """Simulate and search one burst; return None if it is not detected. `job` is a pulse type and a seed."""
    pulse_type, seed = job
    rng, response = np.random.default_rng(seed), load_telescope(irf).response
    position = draw_position(rng, 0, MAX_BURST_OFFSET * response.radius_deg)
    duration_s, relative_flux = draw_log_uniform(rng, _DURATION_RANGE_S), draw_log_uniform(rng, _RELATIVE_FLUX_RANGE)
    burst = create_scaled_burst(response, position, rng.uniform(*_START_RANGE_S), pulse_type, duration_s, relative_flux)
    stream = create_fixed_pointing_stream(burst.span_s[1] + 1, bursts=[burst])

    search = Search("burst", model, SearchSettings())
    photon_count, alerts = 0.0, []
    for item in SimulatedStream(stream, seed, irf).simulate_items():
        if isinstance(item, Truth):
            photon_count = item.photons
        else:
            alerts += search.process_batch(item)
    if not alerts:
        return None
    records = [alert for alert in alerts + search.finish() if alert.id == alerts[0].id]
    ra, dec, radii_deg = np.array([(alert.ra, alert.dec, alert.ra_dec_error) for alert in (records[0], records[-1])]).T
    offsets_deg = compute_separation_deg(ra, dec, position)
    return _Localization(photon_count, duration_s, offsets_deg[0], radii_deg[0], offsets_deg[1], radii_deg[1])
