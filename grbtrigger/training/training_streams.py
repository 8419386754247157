"""The default training data: streams with bursts, most of them near threshold, with artefacts, and with neither."""

from functools import lru_cache
from math import ceil
from pathlib import Path
from typing import NamedTuple

import numpy as np

from grbtrigger.burst_parameters import MAX_BURST_OFFSET, draw_position, estimate_threshold_flux
from grbtrigger.monte_carlo import (
    EMPTY_FIELD,
    SimulatedStream,
    create_background_streams,
    create_fixed_pointing_stream,
    derive_seeds,
)
from simulator.artefacts import Artefact
from simulator.instrument import load_telescope
from simulator.random_artefacts import ARTEFACT_TYPES, draw_artefact
from simulator.sampling import draw_log_uniform
from simulator.scenario import Burst
from simulator.shapes import Gaussian
from simulator.spectra import build_power_law
from trigger.data.coordinates import compute_separation_deg
from trigger.data.response import Response
from trigger.search.features.spec import FeatureSpec
from trigger.search.geometry.time_intervals import EPOCH_S, WINDOW_S


class BurstSchedule(NamedTuple):
    """When the bursts of a stream occur, and for how long."""

    streams_per_hour: float
    """For each of a data set's `hours`."""
    duration_s: float
    peak_time_range_s: tuple[float, float]
    pulse_sigma_range_s: tuple[float, float]
    """Drawn log-uniformly."""

    def count_streams(self, hours: float) -> int:
        return ceil(hours * self.streams_per_hour)


_FULL_WINDOW_SCHEDULE = BurstSchedule(1.6, 1500.0, (900, 1400), (0.05, 900))
"""For a model that sees each interval. The window is nearly full, and the pulses span less than a step to all of it."""
_SHORT_SCHEDULE = BurstSchedule(3.2, 200.0, (140, 190), (0.05, 40))
"""For a model on shape features. Those of longer bursts are alike, and would cost many times as much to search."""
_BURSTS_PER_STREAM = 7
_MIN_BURST_SEPARATION = 0.3
"""In units of the field's radius, so that the PSFs of two bursts do not overlap."""
_EQUIVALENT_WIDTH_SIGMAS = 2.5
"""√(2π): the duration of a constant source with the peak flux and the fluence of a Gaussian pulse."""
_FAINT_FRACTION = 0.85
_FAINT_LOG10_FLUX, _BRIGHT_LOG10_FLUX = (-0.1, 0.5), (0.5, 2.0)
"""Relative to the threshold flux. Faint bursts set the decision boundary, and bright ones cover saturated features."""
_SPECTRA = ((1.8, 0.0), (2.25, 0.0), (2.25, 0.1), (2.0, 0.3), (2.5, 0.5), (2.0, 0.9), (2.25, 1.4), (2.5, 2.2))
"""Equally likely pairs of index and redshift, from harder than the hard template to softer than the soft one."""
_MIN_TRANSMISSION = 0.01
"""A telescope with a high energy threshold cannot see distant bursts, and is not trained on them."""
_PSF_ERROR_FRACTION, _PSF_SCALE_RANGE = 0.4, (0.85, 1.4)
"""This fraction of the bursts has a PSF of another width than the response states, as on a real telescope."""
_COMPANION_FRACTION, _COMPANION_DISTANCE_RANGE = 0.15, (0.25, 0.5)
"""This fraction of the bursts is a copy of another one at this distance, in units of the field's radius. A model has
to learn that a neighbor, unlike a trail, is no reason to reject a burst."""
_EDGE_FRACTION, _MAX_EDGE_OFFSET = 0.15, 0.98
"""This fraction of the bursts lies between `MAX_BURST_OFFSET` and this offset, where the edge distorts their shape."""
_ARTEFACTS_PER_HOUR = 12
"""Each has a short stream of its own, because one can cover most of the field."""
_ARTEFACT_SIGMA_RANGE = (5.0, 50.0)
"""Drawn log-uniformly."""
_ARTEFACT_START_S, _ARTEFACT_TAIL_S = 1.25 * EPOCH_S, 16.0
"""An artefact begins when the acceptance has been fitted, and its stream ends this long after its peak."""


def get_burst_schedule(spec: FeatureSpec) -> BurstSchedule:
    return _SHORT_SCHEDULE if spec.shapes else _FULL_WINDOW_SCHEDULE


def count_artefacts(spec: FeatureSpec, hours: float) -> int:
    """Without shape features a model cannot tell an artefact from a burst, so it is trained on none."""
    return ceil(hours * _ARTEFACTS_PER_HOUR) if spec.shapes else 0


def create_training_streams(spec: FeatureSpec, hours: float, seed: int, irf: Path | None) -> list[SimulatedStream]:
    """A third of `hours` is background only, and the numbers of bursts and artefacts are proportional to `hours`."""
    response, schedule = load_telescope(irf).response, get_burst_schedule(spec)
    streams = create_background_streams(hours / 3, seed, "dataset", irf)
    burst_stream_count, artefact_count = schedule.count_streams(hours), count_artefacts(spec, hours)
    seeds = derive_seeds(seed, "dataset", len(streams) + burst_stream_count + artefact_count)[len(streams) :]
    for stream_seed in seeds[:burst_stream_count]:
        bursts = draw_bursts(np.random.default_rng(stream_seed), response, schedule)
        stream = create_fixed_pointing_stream(schedule.duration_s, bursts=bursts)
        streams.append(SimulatedStream(stream, stream_seed, irf))
    for stream_seed in seeds[burst_stream_count:]:
        artefact, duration_s = draw_training_artefact(np.random.default_rng(stream_seed), response)
        stream = create_fixed_pointing_stream(duration_s, artefacts=[artefact])
        streams.append(SimulatedStream(stream, stream_seed, irf))
    return streams


def draw_bursts(rng: np.random.Generator, response: Response, schedule: BurstSchedule) -> list[Burst]:
    """Draw the bursts of one stream that points at `EMPTY_FIELD`."""
    bursts: list[Burst] = []
    min_separation_deg = _MIN_BURST_SEPARATION * response.radius_deg
    while len(bursts) < _BURSTS_PER_STREAM:
        if bursts and rng.random() < _COMPANION_FRACTION:
            min_deg, max_deg = (distance * response.radius_deg for distance in _COMPANION_DISTANCE_RANGE)
            ra, dec = draw_position(rng, min_deg, max_deg, (bursts[-1].ra, bursts[-1].dec))
            if compute_separation_deg(ra, dec, EMPTY_FIELD) < _MAX_EDGE_OFFSET * response.radius_deg:
                bursts.append(bursts[-1].model_copy(update={"ra": ra, "dec": dec}))
            continue
        is_at_edge = rng.random() < _EDGE_FRACTION
        min_offset, max_offset = (MAX_BURST_OFFSET, _MAX_EDGE_OFFSET) if is_at_edge else (0, MAX_BURST_OFFSET)
        ra, dec = draw_position(rng, min_offset * response.radius_deg, max_offset * response.radius_deg)
        if all(compute_separation_deg(burst.ra, burst.dec, (ra, dec)) > min_separation_deg for burst in bursts):
            bursts.append(_draw_burst(rng, response, schedule, ra, dec))
    return bursts


def draw_training_artefact(rng: np.random.Generator, response: Response) -> tuple[Artefact, float]:
    """Return an artefact near `EMPTY_FIELD`, and the duration of its stream in seconds."""
    artefact_type = ARTEFACT_TYPES[rng.integers(len(ARTEFACT_TYPES))]
    position = draw_position(rng, 0, MAX_BURST_OFFSET * response.radius_deg)
    sigma = draw_log_uniform(rng, _ARTEFACT_SIGMA_RANGE)
    artefact = draw_artefact(rng, artefact_type, response, EMPTY_FIELD, position, 0.0, sigma)
    time_s = _ARTEFACT_START_S - artefact.span_s[0]
    return artefact.model_copy(update={"time_s": time_s}), time_s + _ARTEFACT_TAIL_S


def _draw_burst(rng: np.random.Generator, response: Response, schedule: BurstSchedule, ra: float, dec: float) -> Burst:
    sigma_s = draw_log_uniform(rng, schedule.pulse_sigma_range_s)
    spectra = _select_visible_spectra(response)
    index, redshift = spectra[rng.integers(len(spectra))]
    offset_deg = float(compute_separation_deg(ra, dec, EMPTY_FIELD))
    duration_s = min(_EQUIVALENT_WIDTH_SIGMAS * sigma_s, WINDOW_S / 2)
    flux = estimate_threshold_flux(response, offset_deg, duration_s, index, redshift)
    flux *= 10 ** rng.uniform(*(_FAINT_LOG10_FLUX if rng.random() < _FAINT_FRACTION else _BRIGHT_LOG10_FLUX))
    return Burst(
        ra=ra,
        dec=dec,
        time_s=rng.uniform(*schedule.peak_time_range_s),
        flux=flux,
        shape=Gaussian(sigma_s=sigma_s),
        spectrum=build_power_law(index),
        redshift=redshift,
        psf_scale=rng.uniform(*_PSF_SCALE_RANGE) if rng.random() < _PSF_ERROR_FRACTION else 1,
    )


@lru_cache(maxsize=8)
def _select_visible_spectra(response: Response) -> list[tuple[float, float]]:
    """Return those of `_SPECTRA` that keep `_MIN_TRANSMISSION` of their counts behind the EBL."""

    def sum_counts(index: float, redshift: float) -> float:
        return float(response.compute_signal_per_s(1, index, redshift).sum())

    return [each for each in _SPECTRA if sum_counts(*each) >= _MIN_TRANSMISSION * sum_counts(each[0], 0)]
