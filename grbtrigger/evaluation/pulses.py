"""The pulse shapes of the evaluation. Their proportions differ from those of the training data."""

import numpy as np

from grbtrigger.burst_parameters import estimate_threshold_flux
from grbtrigger.monte_carlo import EMPTY_FIELD
from simulator.scenario import Burst
from simulator.shapes import Afterglow, Fred, Pulse, Pulses, Shape
from trigger.data.coordinates import Position, compute_separation_deg
from trigger.data.response import Response

type PulseShape = Fred | Afterglow | Pulses
PULSE_TYPE_COUNT = 3

# Times are in units of a shape's scale, which is the decay time of a FRED and the rise time of an afterglow.
_FRED_RISE_TIME = 0.15
_SUBPULSE_TIMES_AND_HEIGHTS = ((0, 0.7), (2.5, 1.0), (6, 0.6))
_AFTERGLOW_DECAY_INDEX, _AFTERGLOW_DURATION = 1.3, 12


def create_pulse(pulse_type: int, duration_s: float) -> PulseShape:
    """Return a shape with T90 = `duration_s`.

    By `pulse_type` modulo 3, it is a fast rise with exponential decay (FRED), three FREDs, or an afterglow.
    """
    return _create_scaled_shape(pulse_type, duration_s / compute_t90_s(_create_scaled_shape(pulse_type, 1.0)))


def compute_t90_s(shape: Shape) -> float:
    """Return the time in which the central 90 % of the fluence arrives."""
    return compute_quantile_time_s(shape, 0.95) - compute_quantile_time_s(shape, 0.05)


def create_burst(position: Position, start_s: float, shape: PulseShape, fluence_s: float, redshift: float = 0) -> Burst:
    """Return the burst that begins at `start_s`, and whose `flux` integrates to `fluence_s`."""
    flux, time_s = fluence_s / compute_fluence_s(shape), start_s - shape.span_s[0]
    return Burst(ra=position[0], dec=position[1], time_s=time_s, flux=flux, shape=shape, redshift=redshift)


def create_scaled_burst(
    response: Response,
    position: Position,
    start_s: float,
    pulse_type: int,
    duration_s: float,
    relative_flux: float,
    redshift: float = 0,
) -> Burst:
    """Return a burst in `EMPTY_FIELD` whose mean flux is `relative_flux` times `estimate_threshold_flux`."""
    offset_deg = float(compute_separation_deg(*position, EMPTY_FIELD))
    mean_flux = relative_flux * estimate_threshold_flux(response, offset_deg, duration_s, redshift=redshift)
    return create_burst(position, start_s, create_pulse(pulse_type, duration_s), mean_flux * duration_s, redshift)


def compute_quantile_time_s(shape: Shape, fraction: float) -> float:
    """Return the time by which `fraction` of the fluence has arrived."""
    return float(shape.invert_integral(fraction * compute_fluence_s(shape) * np.ones(1))[0])


def compute_fluence_s(shape: Shape) -> float:
    """Return the fluence for a `flux` of 1."""
    return float(shape.integrate(shape.span_s[1]))


def _create_scaled_shape(pulse_type: int, scale_s: float) -> PulseShape:
    fred = Fred(rise_s=_FRED_RISE_TIME * scale_s, decay_s=scale_s)
    if pulse_type % PULSE_TYPE_COUNT == 0:
        return fred
    if pulse_type % PULSE_TYPE_COUNT == 1:
        pulses = [
            Pulse(time_s=time * scale_s, height=height, shape=fred) for time, height in _SUBPULSE_TIMES_AND_HEIGHTS
        ]
        return Pulses(pulses=pulses)
    return Afterglow(rise_s=scale_s, index=_AFTERGLOW_DECAY_INDEX, duration_s=_AFTERGLOW_DURATION * scale_s)
