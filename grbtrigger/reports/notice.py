"""Describes a notice and its follow-up reports as the JSON document that the live page renders.

Every `reports` parameter has the reports of one stream, in order of `record_number`.
"""

from collections.abc import Sequence
from typing import Any

from grbtrigger.reports.text import format_coordinates, format_flux, format_flux_assumptions
from trigger.data.followup_reports import Report
from trigger.data.formatting import format_duration
from trigger.data.notices import Notice
from trigger.followup.circular import format_circular


def get_notice_label(notice: Notice) -> str:
    """Return a key of `NOTICE_LABELS` in ``web/static/notices.js``."""
    if notice.is_retracted:
        return "retracted"
    return notice.alert_tense if notice.alert_tense in ("current", "archival", "injection") else "test"


def summarize_notice(notice: Notice, report: Report | None) -> dict[str, Any]:
    """Return the fields of a row in a list of notices, with the result of `report`."""
    name = f"{notice.ref_instrument} {notice.ref_ID}"
    if report:
        result = format_result(report)
    else:
        result = "no report" if notice.has_position or notice.is_retracted else "no position"
    return {
        "key": notice.event_key,
        "label": get_notice_label(notice),
        "name": f"{notice.event_name} ({name})" if notice.event_name else name,
        "trigger_time": notice.trigger_time,
        "result": result,
    }


def describe_notice(notice: Notice, reports: Sequence[Report]) -> dict[str, Any]:
    """Return the summary, the notice's position and, if there are reports, their results and the draft Circular."""
    has_position = notice.ra is not None and notice.dec is not None
    return summarize_notice(notice, reports[-1] if reports else None) | {
        "position": format_coordinates(notice.ra or 0, notice.dec or 0) if has_position else None,
        "error_deg": notice.ra_dec_error,
        "has_sky_map": notice.sky_map is not None,
        "redshift": notice.redshift,
        "additional_info": notice.additional_info,
        "follow_up": _describe_follow_up(notice, reports) if reports else None,
    }


def format_result(report: Report) -> str:
    if report.significance is None:
        return "not observed"
    result = f"DETECTED, {report.significance:.1f}σ" if report.detected else f"not detected, {report.significance:.1f}σ"
    return f"{result}, simulated data" if report.alert_tense == "injection" else result


def _describe_follow_up(notice: Notice, reports: Sequence[Report]) -> dict[str, Any]:
    report = reports[-1]
    best_position = None
    if report.detected and report.ra is not None and report.dec is not None:
        best_position = format_coordinates(report.ra, report.dec)["degrees"]
    return {
        "stream": report.stream,
        "detected": report.detected,
        "coverage": f"{100 * report.coverage:.3g} % of the probability",
        "livetime": format_duration(report.observation_livetime),
        "flux": _format_report_flux(report),
        "best_position": best_position,
        "data_time": report.data_time,
        "is_final": report.is_final,
        "remarks": list(filter(None, [report.reason, *report.warnings])),
        "history": _serialize_history(reports),
        "circular": format_circular(notice, report),
    }


def _format_report_flux(report: Report) -> str | None:
    if report.flux_spectral_band is None:
        return None
    assumptions = format_flux_assumptions(report.flux_spectral_band, report.flux_photon_index, report.flux_ebl_redshift)
    if report.limiting_flux is not None:
        return f"< {format_flux(report.limiting_flux)} at 95 % ({assumptions})"
    return None if report.flux is None else f"{format_flux(report.flux, report.flux_error)} ({assumptions})"


def _serialize_history(reports: Sequence[Report]) -> dict[str, list[float | None]]:
    """Return the results against live time. After a refined notice, the new reports replace those with more of it."""
    points: list[Report] = []
    for report in reports:
        while points and points[-1].observation_livetime >= report.observation_livetime:
            points.pop()
        if report.significance is not None:
            points.append(report)
    return {
        "livetime_s": [report.observation_livetime for report in points],
        "significance": [report.significance for report in points],
        "limit": [report.limiting_flux for report in points],
        "flux": [report.flux if report.detected else None for report in points],
        "flux_error": [report.flux_error if report.detected else None for report in points],
    }
