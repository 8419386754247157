"""Notices and reports as single lines for a terminal."""

from typing import TYPE_CHECKING

from grbtrigger.cli.output import escape_control_characters, print_json, shorten_timestamp
from trigger.data.formatting import format_duration

if TYPE_CHECKING:
    from trigger.data.followup_reports import Report
    from trigger.data.notices import Notice


def print_notice(notice: Notice, as_json: bool) -> None:
    if as_json:
        print_json(notice)
    else:
        print(format_notice(notice), flush=True)


def format_notice(notice: Notice) -> str:
    fields = [f"{notice.alert_type.upper():10} {notice.ref_instrument} {notice.ref_ID}", notice.ref_type]
    fields.append(notice.alert_tense)
    if notice.trigger_time:
        fields.append(("≤ " if notice.trigger_time_is_upper_limit else "") + shorten_timestamp(notice.trigger_time))
    if notice.ra is not None:
        origin = " (sky map)" if notice.sky_map else ""
        fields.append(f"RA {notice.ra:.3f} Dec {notice.dec:+.3f} ± {notice.ra_dec_error:.3g}°{origin}")
    elif not notice.is_retracted:
        fields.append("no position")
    if notice.redshift is not None:
        fields.append(f"z {notice.redshift:g}")
    if notice.additional_info:
        fields.append(notice.additional_info)
    return escape_control_characters("  ".join(fields))


def print_report(report: Report, as_json: bool) -> None:
    if as_json:
        print_json(report)
    else:
        print(format_report(report), flush=True)


def format_report(report: Report) -> str:
    from grbtrigger.reports.text import format_flux, format_flux_assumptions

    kind = "DETECTED" if report.detected else "UNOBSERVED" if report.significance is None else "LIMIT"
    number = f"#{report.record_number}{' final' * report.is_final}"
    fields = [f"{kind:10} {report.ref_instrument} {report.ref_ID} {number}", report.alert_tense, report.stream]
    if report.significance is not None:
        fields.append(f"{report.significance:.1f}σ in {format_duration(report.observation_livetime)}")
        fields.append(f"coverage {100 * report.coverage:.3g} %")
    if report.detected and report.ra is not None:
        error = f" ± {report.ra_dec_error:.3f}°" if report.ra_dec_error else ""
        fields.append(f"RA {report.ra:.3f} Dec {report.dec:+.3f}{error}")
    if report.flux is not None and report.flux_spectral_band:
        is_limit = report.limiting_flux is not None
        flux = (
            f"< {format_flux(report.limiting_flux or 0)}" if is_limit else format_flux(report.flux, report.flux_error)
        )
        spectrum = format_flux_assumptions(
            report.flux_spectral_band, report.flux_photon_index, report.flux_ebl_redshift
        )
        fields.append(f"flux {flux} ({spectrum})")
    fields += filter(None, [report.reason, *(report.warnings if report.is_final else ())])
    return escape_control_characters("  ".join(fields))
