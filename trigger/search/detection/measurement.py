"""Measures a peak: its position, rates, flux and false-alarm rate."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from models.model import Model
from trigger.data.alerts import SCHEMA_VERSION, Alert, LightCurve, Tense, round_significant
from trigger.data.arrays import Floats
from trigger.data.coordinates import Position
from trigger.data.events import Origin
from trigger.data.flux import (
    FLUX_UNIT,
    KEV_PER_TEV,
    compute_flux_per_amplitude,
    convert_band_to_kev,
    select_flux_band_tev,
)
from trigger.data.timescales import format_utc
from trigger.search.checkpoint import Detection
from trigger.search.detection.model_metadata import read_feature_spec
from trigger.search.detection.peaks import Peak, SkyPeak
from trigger.search.detection.threshold import Threshold
from trigger.search.geometry.time_intervals import STEP_S
from trigger.search.settings import SearchSettings
from trigger.search.templates.spectra import SpectralTemplate

_TENSES: dict[Origin, Tense] = {"live": "current", "archive": "archival", "simulated": "injection"}


@dataclass(frozen=True)
class MeasurementContext:
    """What a detection states besides the peak's own values."""

    stream: str
    model: Model
    """With no sampling back end."""
    settings: SearchSettings
    threshold: Threshold

    @cached_property
    def flux_template(self) -> SpectralTemplate:
        """The model's first template. Rates and fluxes for another can differ severalfold, so all records use it."""
        return read_feature_spec(self.model).templates[0]


def measure_peak(peak: Peak, context: MeasurementContext) -> Detection:
    """Measure the peak's most significant interval against the true background."""
    trigger_position, trigger_error_deg = peak.get_position()
    position, error_deg = peak.measure_position()
    features, threshold = peak.measure_features(), context.threshold
    inputs = peak.compute_inputs(features)
    score = context.model.decision_function(inputs).item()
    net_counts, _ = peak.compute_counts()
    live_s, duration_s = max(peak.live_s, 1e-9), min(peak.age_s, peak.data_age_s)
    stop_s = (peak.step - peak.get_end_lag_steps()) * STEP_S
    duration_s -= peak.step * STEP_S - stop_s
    background_rate, background_radius_deg = peak.measure_background()
    tense, time = _TENSES[peak.origin], format_utc(peak.step * STEP_S)
    low_kev, high_kev = (round_significant(KEV_PER_TEV * float(e)) for e in peak.response.energy_edges_tev[[0, -1]])
    ra, dec = _round_position(position)
    # The id uses what release 0.1.0 used, so that a worker which takes over from it derives the same one.
    trigger_ra, trigger_dec = _round_position(trigger_position)
    trigger_rate = round_significant(peak.compute_trigger_counts() / live_s)
    alert = Alert(
        schema_version=SCHEMA_VERSION,
        id=_create_burst_id(time, f"{peak.step} {tense == 'injection'} {trigger_ra} {trigger_dec} {trigger_rate}"),
        record_number=1,
        alert_type="initial",
        alert_tense=tense,
        trigger_time=time,
        data_time=time,
        observation_start=format_utc(stop_s - duration_s),
        observation_stop=format_utc(stop_s),
        observation_livetime=round_significant(live_s),
        stream=context.stream,
        mission=peak.response.name.partition(" ")[0],
        trigger_type="image" if position else "rate",
        instrument=peak.response.name,
        ra=ra,
        dec=dec,
        ra_dec_error=round(error_deg, 4) if position and not context.settings.target else None,
        far=min(round_significant(float(threshold.compute_far_hz(score))), context.settings.far),
        far_is_upper_limit=_is_saturated(context.model, inputs[0]) or score >= threshold.max_score,
        rate_snr=round(features.item(peak.feature_index), 2),
        rate_duration=round_significant(duration_s),
        net_count_rate=round_significant(net_counts.item(peak.interval_index) / live_s),
        background_count_rate=round_significant(background_rate),
        background_radius=background_radius_deg,
        rate_energy_range=(low_kev, high_kev),
        known_source=peak.flaring_source,
        score=float(f"{score:.6g}"),
        model=context.model.name,
        model_hash=context.model.hash,
        light_curve=LightCurve([], [], []),
    )
    if isinstance(peak, SkyPeak):
        alert = _add_flux(alert, peak, context)
    return Detection(peak.step, trigger_position, trigger_error_deg, alert, peak.sigma, peak.find_known_source())


def _add_flux(alert: Alert, peak: SkyPeak, context: MeasurementContext) -> Alert:
    """Return `alert` with the flux in the peak's most significant interval.

    flux = N / (R t) × ∫ dN/dE dE over the band, for N source counts in the live time t. The spectrum dN/dE has an
    amplitude of 1, and gives the count rate R at the peak's offset.
    """
    template = context.flux_template
    response, band_tev = peak.response, select_flux_band_tev(peak.response)
    rate_by_offset = template.compute_count_rate(response, amplitude=1).sum(axis=0)
    counts_per_amplitude = float(np.interp(peak.offset_deg, response.offset_deg, rate_by_offset)) * peak.live_s
    if not counts_per_amplitude > 0:
        return alert
    flux_per_count = compute_flux_per_amplitude(band_tev, template.index, template.redshift) / counts_per_amplitude
    net_counts, variance = peak.compute_feature_counts(peak.interval_index, alert.background_count_rate)
    return replace(
        alert,
        flux=round_significant(flux_per_count * net_counts),
        flux_error=round_significant(flux_per_count * max(variance, 0) ** 0.5),
        flux_unit=FLUX_UNIT,
        flux_spectral_band=convert_band_to_kev(band_tev),
        flux_photon_index=template.index,
        flux_ebl_redshift=float(template.redshift),
    )


def _round_position(position: Position | None) -> tuple[float | None, float | None]:
    return (round(position[0], 4) % 360, round(position[1], 4)) if position else (None, None)


def _is_saturated(model: Model, features: Floats) -> bool:
    """Return whether the model's scaling clips the largest feature."""
    scaled, raised = model.scaling.transform(np.array([features, features + 1]))[:, features.argmax()]
    return bool(raised == scaled)


def _create_burst_id(utc_time: str, fingerprint: str) -> str:
    """Return YYMMDDThhmmss and a hash of `fingerprint`, so that the same photons always give the same id."""
    compact_time = utc_time[2:19].replace("-", "").replace(":", "")
    return f"{compact_time}-{hashlib.sha256(fingerprint.encode()).hexdigest()[:6]}"
