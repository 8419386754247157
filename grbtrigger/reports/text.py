"""Formats measured values as text for people: on the terminal, in notifications, on the page and in reports."""

from trigger.data.alerts import Alert
from trigger.data.formatting import format_energy_band

_SECONDS_PER_UNIT = {"years": 365.25 * 86400, "days": 86400.0, "hours": 3600.0, "seconds": 1.0}
_MAX_INTERVAL_YEARS = 1e6
"""Longer intervals between false alarms are far beyond any calibration, so only this bound is given."""


def format_false_alarm_rate(far_hz: float, is_upper_limit: bool = False) -> str:
    """Return the mean interval to two digits, in the largest unit of which it has at least two."""
    if far_hz * _SECONDS_PER_UNIT["years"] * _MAX_INTERVAL_YEARS < 1:
        return f"fewer than one in {_MAX_INTERVAL_YEARS:,.0f} years"
    unit = next((unit for unit, unit_s in _SECONDS_PER_UNIT.items() if 1 / far_hz >= 2 * unit_s), "seconds")
    interval = float(f"{1 / far_hz / _SECONDS_PER_UNIT[unit]:.2g}")
    return f"{'fewer than ' * is_upper_limit}one in {interval:,.7g} {unit}"


def format_coordinates(ra_deg: float, dec_deg: float) -> dict[str, str]:
    """Return a position under the keys "degrees" and "sexagesimal"."""
    # Deferred, so that printing an alert does not import it.
    from astropy.coordinates import Angle

    ra_text = Angle(ra_deg, "deg").to_string("hourangle", sep=":", precision=2, pad=True)
    dec_text = Angle(dec_deg, "deg").to_string(sep=":", precision=1, pad=True, alwayssign=True)
    return {"degrees": f"{ra_deg:.4f} {dec_deg:+.4f}", "sexagesimal": f"{ra_text} {dec_text}"}


def format_signal(significance: float, duration_s: float) -> str:
    return f"{significance:.1f}σ in {duration_s:.4g} s"


def format_burst_state(alert: Alert) -> str | None:
    """Return the record's `burst_state`, and distinguish the end of the data from the end of the burst."""
    return "observation ended" if alert.end_reason == "observation_ended" else alert.burst_state


def format_flux(flux: float, error: float | None = None) -> str:
    """Return, for example, ``(5.09 ± 0.15)e-10 ph/cm2/s``."""
    if not error:
        return f"{flux:.2e} ph/cm2/s"
    exponent = f"{max(abs(flux), error):.2e}".partition("e")[2]
    scale = float(f"1e{exponent or 0}")
    return f"({flux / scale:.2f} ± {error / scale:.2f})e{exponent} ph/cm2/s"


def format_flux_assumptions(band_kev: tuple[float, float], index: float | None, redshift: float | None) -> str:
    """Return, for example, ``500 GeV to 50 TeV, index 2.25``."""
    phrases = [format_energy_band(band_kev)]
    if index is not None:
        phrases.append(f"index {index:g}")
    if redshift:
        phrases.append(f"absorbed from redshift {redshift:g}")
    return ", ".join(phrases)


def format_alert_flux(alert: Alert) -> str | None:
    """Return the flux with its error, band and spectrum, or None if the record has no flux."""
    if alert.flux is None or alert.flux_spectral_band is None:
        return None
    assumptions = format_flux_assumptions(alert.flux_spectral_band, alert.flux_photon_index, alert.flux_ebl_redshift)
    return f"{format_flux(alert.flux, alert.flux_error)} ({assumptions})"
