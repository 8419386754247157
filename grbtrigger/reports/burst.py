"""Describes one burst, from its alert records, as the JSON document that ``static/burst_card.js`` renders.

Nothing here uses Kafka, a server or the wall clock. Every `records` parameter is in order of `record_number`.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Literal

from grbtrigger.reports.light_curve import rebin_light_curve
from grbtrigger.reports.sky_image import compute_cutout_half_width_deg, extract_cutout, serialize_sky_image
from grbtrigger.reports.text import (
    format_alert_flux,
    format_burst_state,
    format_coordinates,
    format_false_alarm_rate,
    format_signal,
)
from trigger.data.alerts import Alert, Tense
from trigger.data.status import SkyMap

type Category = Tense | Literal["retracted"]


def get_category(records: Sequence[Alert]) -> Category:
    """Return "retracted", or else the burst's tense. A burst with any current record was observed live."""
    if any(record.alert_type == "retraction" for record in records):
        return "retracted"
    return "current" if any(record.alert_tense == "current" for record in records) else records[0].alert_tense


def select_main_record(records: Sequence[Alert]) -> Alert:
    """Return the record that has the burst's peak and its main light curve.

    That is the last record if it has a `peak`. In schema version 1 it is the most significant record.
    """
    return records[-1] if records[-1].peak else select_peak_record(records)


def select_peak_record(records: Sequence[Alert]) -> Alert:
    """Return the record that measures the burst's most significant interval, which an ended burst's last one does."""
    if records[-1].burst_state == "ended":
        return records[-1]
    return max(reversed(records), key=lambda record: record.rate_snr)


def summarize_burst(records: Sequence[Alert]) -> dict[str, Any]:
    """Return the fields of a row in a list of bursts."""
    last_record, main_record = records[-1], select_main_record(records)
    peak = main_record.peak or main_record
    return {
        "stream": last_record.stream,
        "id": last_record.id,
        "category": get_category(records),
        "trigger_time": last_record.trigger_time,
        "signal": format_signal(peak.rate_snr, peak.rate_duration),
        "false_alarm_rate": format_false_alarm_rate(peak.far, bool(peak.far_is_upper_limit)),
        "known_source": last_record.known_source,
    }


def describe_burst(records: Sequence[Alert], sky_map: SkyMap | None) -> dict[str, Any]:
    """Return the summary, with the latest position, the plots' data and a row for each record."""
    last_record, main_record = records[-1], select_main_record(records)
    # A version 1 light curve resolves only the end of its own record, so the other records' are drawn as well.
    other_records = [] if main_record.peak else [record for record in records if record is not main_record]
    position = _describe_position(last_record)
    cutout = extract_cutout(sky_map, last_record) if position else None
    retractions = [record for record in records if record.alert_type == "retraction"]
    return summarize_burst(records) | {
        "instrument": last_record.instrument,
        "burst_state": format_burst_state(last_record),
        "in_progress_at_start": any(record.in_progress_at_start for record in records),
        "retraction_reason": retractions[-1].additional_info if retractions else None,
        "flux": format_alert_flux(select_peak_record(records)),
        "ref_ID": next((record.ref_ID for record in reversed(records) if record.ref_ID), None),
        "position": position,
        "cutout": cutout and serialize_sky_image(cutout),
        "light_curve": _serialize_light_curve(main_record),
        "other_light_curves": [_serialize_light_curve(record) for record in other_records],
        "records": [_describe_record(record) for record in records],
    }


def _describe_position(alert: Alert) -> dict[str, Any] | None:
    """Return None if the alert has no valid position."""
    if alert.ra is None or alert.dec is None or not (0 <= alert.ra <= 360 and abs(alert.dec) <= 90):
        return None
    return format_coordinates(alert.ra, alert.dec) | {
        "error_deg": alert.ra_dec_error,
        "half_width_deg": compute_cutout_half_width_deg(alert),
    }


def _serialize_light_curve(alert: Alert) -> dict[str, list[float]]:
    """Return empty columns if the alert's light curve or times are malformed."""
    with suppress(ValueError, IndexError, OverflowError):
        return {name: values.tolist() for name, values in vars(rebin_light_curve(alert)).items()}
    return {"edges_s": [], "rate": [], "error": []}


def _describe_record(alert: Alert) -> dict[str, Any]:
    return {
        "record_number": alert.record_number,
        "type": ", ".join(filter(None, (alert.alert_type, alert.burst_state))),
        "data_time": alert.data_time,
        "signal": format_signal(alert.rate_snr, alert.rate_duration),
    }
