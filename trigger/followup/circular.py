"""The draft of a GCN Circular, in plain ASCII text. It is for a person to check and complete, and is never sent."""

import re
import textwrap
from typing import TYPE_CHECKING

from trigger.data.formatting import format_duration, format_energy_band

if TYPE_CHECKING:
    from trigger.data.followup_reports import Report
    from trigger.data.notices import Notice

_LINE_WIDTH = 78
_FULL_COVERAGE = 0.995
"""From here on, the coverage rounds to 100 %."""
_NON_BREAKING_SPACE = "\N{NO-BREAK SPACE}"
"""Keeps a number and its unit on one line. It becomes an ordinary space after wrapping."""


def format_circular(notice: Notice, report: Report) -> str:
    """Return the draft for a detection, for an upper limit, or for a region that was not observed."""
    telescope = _get_telescope_name(report)
    if report.detected:
        result, details = "detection", _describe_detection(report)
    elif report.limiting_flux is not None:
        result, details = "upper limit", _describe_limit(report)
    else:
        result, details = "did not observe the region", []
    paragraphs = [
        *_list_warnings(notice, report),
        "[AUTHORS] report on behalf of [COLLABORATION]:",
        _describe_notice(notice) + " " + _describe_observation(report, telescope),
        *details,
        *_list_notes(report),
        "This result is preliminary, and comes from an automatic analysis with grb-trigger.",
    ]
    name = notice.event_name or _describe_trigger(notice)
    wrapped = [textwrap.fill(text, _LINE_WIDTH, break_on_hyphens=False) for text in paragraphs]
    text = "\n\n".join([" ".join(f"SUBJECT: {name}: {telescope} {result}".split()), *wrapped])
    return text.replace(_NON_BREAKING_SPACE, " ") + "\n"


def _get_telescope_name(report: Report) -> str:
    """Return the response's name without its remarks in parentheses."""
    return re.sub(r"\s*\(.*", "", report.instrument or "") or "[TELESCOPE]"


def _list_warnings(notice: Notice, report: Report) -> list[str]:
    warnings = ["DRAFT. Check every statement and fill in the brackets before you submit it."]
    if notice.is_retracted:
        warnings.append("DO NOT SUBMIT: the notice has been retracted.")
    if notice.is_test or report.alert_tense in ("test", "injection"):
        warnings.append("DO NOT SUBMIT: the notice is a test, or the photons are simulated.")
    if not report.is_final:
        warnings.append(f"The follow-up has not ended; this is the result at {_format_time(report.data_time)}.")
    return warnings


def _list_notes(report: Report) -> list[str]:
    notes = [re.sub(r"^left out:", "some data were left out:", warning) for warning in report.warnings]
    if match := re.search(r"\(assumed: (.*)\)", report.instrument or ""):
        notes.append(f"the instrument response is incomplete, so this was assumed: {match[1]}")
    return [f"Note: {note}." for note in notes]


def _describe_trigger(notice: Notice) -> str:
    if notice.ref_instrument == "manual":
        return notice.event_name or f"Trigger {notice.ref_ID}"
    return f"{notice.ref_instrument} trigger {notice.ref_ID}"


def _describe_notice(notice: Notice) -> str:
    source = _describe_trigger(notice)
    name = f" ({notice.event_name})" if notice.event_name not in (None, source) else ""
    verb = "occurred at or before" if notice.trigger_time_is_upper_limit else "occurred at"
    time = f" {verb} T0 = {_format_time(notice.trigger_time)}" if notice.trigger_time else " was announced"
    if notice.ra is None or notice.dec is None:
        return f"{source}{name}{time}, without a position."
    position = _format_position(notice.ra, notice.dec)
    if notice.sky_map is not None:
        return f"{source}{name}{time}. Its sky map peaks at {position}."
    error = f", with a 90% error radius of {_format_angle(notice.ra_dec_error)}" if notice.ra_dec_error else ""
    return f"{source}{name}{time}, at {position}{error}."


def _describe_observation(report: Report, telescope: str) -> str:
    if not (report.coverage and report.observation_start and report.observation_stop):
        return f"The region was not observed{f': {report.reason}' if report.reason else ''}. No flux limit follows."
    interval = f"from {_format_time(report.observation_start)} to {_format_time(report.observation_stop)}"
    if report.flux_time_range:
        start, stop = (_join_words(f"T0 + {format_duration(time_s)}") for time_s in report.flux_time_range)
        interval += f" ({start} to {stop})"
    percentage = "all" if report.coverage >= _FULL_COVERAGE else f"{100 * report.coverage:.2g}%"
    return (
        f"{telescope} observed {interval}, for a live time of "
        f"{_join_words(format_duration(report.observation_livetime))}. "
        f"The observation covers {percentage} of the localization probability."
    )


def _describe_detection(report: Report) -> list[str]:
    result = f"Gamma-ray emission is detected with a significance of {report.significance:.1f} sigma after all trials"
    if report.ra is not None and report.dec is not None:
        result += f", at {_format_position(report.ra, report.dec)}"
    if report.ra_dec_error:
        result += f", with a 90% statistical error radius of {_format_angle(report.ra_dec_error)}"
    result += "." + _describe_counts(report)
    if report.flux is None:
        return [result]
    flux = (
        f"The mean flux {_describe_band(report)} is {_format_flux(report.flux, report.flux_error)} (statistical error)"
    )
    flux += _describe_spectrum(report)
    if report.intrinsic_flux is not None:
        flux += (
            f" Corrected for that absorption, it is {_format_flux(report.intrinsic_flux, report.intrinsic_flux_error)}."
        )
    return [result, flux]


def _describe_limit(report: Report) -> list[str]:
    result = (
        f"No point source is detected. The p-value after all trials is {report.p_value:.2g} "
        f"({report.significance:.1f} sigma)." + _describe_counts(report)
    )
    limit = f"The 95% upper limit on the mean flux {_describe_band(report)} is {_format_flux(report.limiting_flux)}"
    limit += _describe_spectrum(report)
    if report.intrinsic_limiting_flux is not None:
        limit += f" Corrected for that absorption, it is {_format_flux(report.intrinsic_limiting_flux)}."
    if report.coverage < _FULL_COVERAGE:
        limit += " The limit applies only if the source lies in the observed part of the region."
    return [result, limit]


def _describe_counts(report: Report) -> str:
    text = ""
    if report.excess is not None and report.background is not None and report.ra is not None and report.dec is not None:
        where = (
            "that position"
            if report.detected
            else f"the most significant position, {_format_position(report.ra, report.dec)}"
        )
        text = (
            f" Within {_format_angle(report.background_radius or 0)} of {where}, the excess is {report.excess:.0f} "
            f"events over a background of {report.background:.0f}."
        )
    return text


def _describe_band(report: Report) -> str:
    return f"from {format_energy_band(report.flux_spectral_band)}" if report.flux_spectral_band else ""


def _describe_spectrum(report: Report) -> str:
    spectrum = f", for a power law of photon index {report.flux_photon_index:g}"
    if not report.flux_ebl_redshift:
        return f"{spectrum} without absorption."
    return (
        f"{spectrum} that is absorbed by the extragalactic background light at redshift {report.flux_ebl_redshift:g}."
    )


def _format_flux(flux: float | None, error: float | None = None) -> str:
    if error is None:
        return _join_words(f"{flux:.2e} ph/cm2/s")
    mantissa, exponent = f"{flux:.2e}".split("e")
    return _join_words(f"({mantissa} +/- {error / 10 ** int(exponent):.2f})e{exponent} ph/cm2/s")


def _format_time(time: str) -> str:
    """Truncate an ISO 8601 timestamp to seconds."""
    return _join_words(time.removesuffix("Z")[: len("YYYY-MM-DDThh:mm:ss")].replace("T", " ") + " UTC")


def _format_position(ra_deg: float, dec_deg: float) -> str:
    return f"{_join_words(f'RA = {ra_deg:.4f} deg')}, {_join_words(f'Dec = {dec_deg:+.4f} deg')} (J2000)"


def _format_angle(angle_deg: float) -> str:
    return _join_words(f"{float(f'{angle_deg:.2g}'):g} deg")


def _join_words(text: str) -> str:
    return text.replace(" ", _NON_BREAKING_SPACE)
