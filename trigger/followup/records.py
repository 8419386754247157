"""Turns a measurement into the fields of a report, and a detected report into an alert."""

import math
from itertools import pairwise
from typing import Any

from trigger.data.alerts import SCHEMA_VERSION, Alert, LightCurve, Tense, round_significant
from trigger.data.flux import FLUX_UNIT, EnergyBand, compute_flux_per_amplitude, convert_band_to_kev
from trigger.data.followup_reports import Report
from trigger.data.timescales import format_utc, parse_utc
from trigger.followup.measurement import Measurement
from trigger.followup.photometry import LIMIT_SIGMA, Photometry
from trigger.followup.products import generate_time_bins
from trigger.search.templates.spectra import REFERENCE_AMPLITUDE, SpectralTemplate
from trigger.search.templates.weights import APERTURE_RADIUS_DEG

ALERT_MODEL_NAME = "follow-up"
"""The `model` of an alert that comes from the follow-up, whose `score` is the significance after all trials."""
_MIN_P_VALUE = 1e-300
"""Smaller p-values, from 37σ on, are stated as this, because JSON numbers end near it."""


def describe_measurement(measurement: Measurement, trigger_s: float) -> dict[str, Any]:
    """Return a report's fields on the observation, the significance and the position."""
    significance, blocks = measurement.significance, [block for run in measurement.runs for block in run.blocks]
    counts, background = measurement.photometry.sum_aperture(APERTURE_RADIUS_DEG)
    flux_blocks, error_radius_deg = measurement.photometry.blocks, measurement.error_radius_deg
    return {
        "instrument": measurement.runs[-1].field.response.name,
        "observation_start": format_utc(blocks[0].intervals[0].start_s),
        "observation_stop": format_utc(blocks[-1].intervals[-1].stop_s),
        "observation_livetime": round(sum(block.livetime_s for block in blocks), 3),
        "coverage": round_significant(significance.coverage, 3),
        "detected": measurement.is_detected,
        "p_value": round_significant(max(math.exp(significance.log_p_value), _MIN_P_VALUE)),
        "significance": round(significance.sigma, 2),
        "local_significance": round(significance.local_sigma, 2),
        "ra": round(measurement.position[0] % 360, 5),
        "dec": round(measurement.position[1], 5),
        "ra_dec_error": None if error_radius_deg is None else round(error_radius_deg, 5),
        "excess": round(counts - background, 2),
        "background": round(background, 2),
        "background_radius": APERTURE_RADIUS_DEG,
        "flux_time_range": (
            round(flux_blocks[0].intervals[0].start_s - trigger_s, 3),
            round(flux_blocks[-1].intervals[-1].stop_s - trigger_s, 3),
        ),
    }


def describe_flux(
    measurement: Measurement, spectrum: SpectralTemplate, band_tev: EnergyBand, has_redshift: bool
) -> dict[str, Any]:
    """Return a report's flux fields. With `has_redshift` they include those that are corrected for the EBL."""
    amplitudes = {"flux": measurement.amplitude.value, "flux_error": measurement.amplitude.error}
    fields: dict[str, Any] = {
        "flux_unit": FLUX_UNIT,
        "flux_spectral_band": convert_band_to_kev(band_tev),
        "flux_photon_index": spectrum.index,
        "flux_ebl_redshift": float(spectrum.redshift),
    }
    if measurement.limit is not None:
        amplitudes["limiting_flux"], fields["limiting_flux_sigma"] = measurement.limit, LIMIT_SIGMA
    redshift_by_prefix = {"": spectrum.redshift} | ({"intrinsic_": 0} if has_redshift else {})
    for prefix, redshift in redshift_by_prefix.items():
        scale = REFERENCE_AMPLITUDE * compute_flux_per_amplitude(band_tev, spectrum.index, redshift)
        fields |= {prefix + name: round_significant(scale * value) for name, value in amplitudes.items()}
    return fields


def create_alert(report: Report, photometry: Photometry, energy_range_tev: EnergyBand) -> Alert:
    """Return the initial alert of a detected `report`. Its false-alarm rate is the p-value over the live time."""
    if not (report.p_value and report.significance and report.flux_time_range and report.instrument):
        raise ValueError(f"report {report.record_number} of {report.ref_ID} is not a detection")
    livetime_s = sum(block.livetime_s for block in photometry.blocks)
    data_s, (start_s, stop_s) = parse_utc(report.data_time), report.flux_time_range
    # An alert's trigger time is that of the detection, and its flux_time_range is relative to that.
    delay_s = data_s - parse_utc(report.trigger_time)
    tense: Tense = "injection" if report.alert_tense == "test" else report.alert_tense
    return Alert(
        schema_version=SCHEMA_VERSION,
        id=f"{report.stream}-{report.ref_ID}",
        record_number=1,
        alert_type="initial",
        alert_tense=tense,
        trigger_time=report.data_time,
        data_time=report.data_time,
        observation_start=report.observation_start,
        observation_stop=report.observation_stop,
        observation_livetime=report.observation_livetime,
        stream=report.stream,
        ref_ID=report.ref_ID,
        trigger_type="image",
        instrument=report.instrument,
        ra=report.ra,
        dec=report.dec,
        ra_dec_error=report.ra_dec_error,
        far=round_significant(report.p_value / livetime_s),
        far_is_upper_limit=report.p_value <= _MIN_P_VALUE or None,
        rate_snr=report.local_significance or 0.0,
        rate_duration=round(stop_s - start_s, 3),
        net_count_rate=round_significant(photometry.fit_amplitude().value * photometry.signal.sum() / livetime_s),
        background_count_rate=round_significant(photometry.sum_aperture(APERTURE_RADIUS_DEG)[1] / livetime_s),
        background_radius=report.background_radius,
        rate_energy_range=convert_band_to_kev(energy_range_tev),
        flux=report.flux,
        flux_error=report.flux_error,
        flux_unit=report.flux_unit,
        flux_spectral_band=report.flux_spectral_band,
        flux_time_range=(round(start_s - delay_s, 3), round(stop_s - delay_s, 3)),
        flux_photon_index=report.flux_photon_index,
        flux_ebl_redshift=report.flux_ebl_redshift,
        known_source=report.known_source,
        score=report.significance,
        model=ALERT_MODEL_NAME,
        model_hash="",
        light_curve=_create_light_curve(photometry, data_s),
    )


def _create_light_curve(photometry: Photometry, data_s: float) -> LightCurve:
    """Return the source's count rate in the time bins. A gap between two of them is a bin without a rate."""
    time_bins = list(generate_time_bins(photometry))
    edges_s = sorted({edge_s for time_bin in time_bins for edge_s in time_bin[:2]})
    rates_by_start = {}
    for start_s, _, livetime_s, rows in time_bins:
        amplitude, unit_rate = photometry.fit_amplitude(rows), photometry.signal[rows].sum() / livetime_s
        rates_by_start[start_s] = [round_significant(unit_rate * each) for each in (amplitude.value, amplitude.error)]
    rates = [rates_by_start.get(start_s, (None, None)) for start_s, _ in pairwise(edges_s)]
    edges = [round(edge_s - data_s, 3) for edge_s in edges_s]
    return LightCurve(edges, [rate for rate, _ in rates], [error for _, error in rates])
