"""Console output of the commands: results on stdout, status messages on stderr."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from grbtrigger.training.safety import SafetyReport
    from models.model import Model
    from trigger.data.alerts import Alert


def print_status(text: str) -> None:
    click.echo(text, err=True)


def escape_control_characters(text: str) -> str:
    """Replace non-printable characters by '?', so that untrusted text cannot inject terminal escape sequences."""
    return "".join(character if character.isprintable() else "?" for character in text)


def print_table(header: list[str], rows: list[list[str]]) -> None:
    """Print aligned columns, the first left-justified. Lines are never truncated or wrapped, so they can be piped."""
    first_width, *other_widths = (max(map(len, column)) for column in zip(header, *rows, strict=True))
    for first_cell, *other_cells in [header, *rows]:
        cells = [first_cell.ljust(first_width), *map(str.rjust, other_cells, other_widths, strict=True)]
        click.echo(escape_control_characters("  ".join(cells)))


def print_json(value: Any) -> None:
    import msgspec

    print(msgspec.json.encode(value).decode(), flush=True)


def print_model(model: Model, path: Path, safety: SafetyReport, as_json: bool) -> None:
    """Report the saved model file, the lowest false-alarm rates that its calibration measured, and its safety."""
    summary, calibration = f"Wrote {path}: {model.name} {model.hash}", None
    if model.calibration:
        print_status(escape_control_characters(f"{summary}. Use it with --model {path}."))
        print_status(_describe_calibration(model.calibration))
        calibration = {name: value for name, value in model.calibration.items() if not isinstance(value, list)}
    else:
        print_status(escape_control_characters(f"{summary}, without a false-alarm curve."))
    print_status(escape_control_characters(str(safety)))
    if as_json:
        fields = {"file": str(path), "model": model.name, "hash": model.hash, "calibration": calibration}
        print_json(fields | safety.get_json_fields())


def _describe_calibration(calibration: dict[str, Any]) -> str:
    lowest_rates_hz = {
        "at one position": calibration["measured_to_hz"],
        "over the field": calibration["blind_measured_to_hz"],
    }
    limits = " and ".join(f"one in {_format_duration(1 / hz)} {mode}" for mode, hz in lowest_rates_hz.items() if hz)
    return f"False alerts were counted in {calibration['background']}, down to {limits}; lower rates are extrapolated."


def _format_duration(duration_s: float) -> str:
    return f"{duration_s:,.0f} s" if duration_s < 3600 else f"{round(duration_s / 3600, 1):,g} h"


def shorten_timestamp(timestamp: str) -> str:
    """Truncate an ISO 8601 UTC timestamp to hundredths of a second."""
    return timestamp[: len("YYYY-MM-DDThh:mm:ss.ss")] + "Z"


def print_alert(alert: Alert, as_json: bool) -> None:
    if as_json:
        print_json(alert)
    else:
        print(format_alert(alert), flush=True)


def format_alert(alert: Alert) -> str:
    """Format `alert` as a single line."""
    from grbtrigger.reports.text import format_alert_flux, format_burst_state, format_signal

    fields = [f"{alert.alert_type.upper():10} {alert.id} #{alert.record_number}", alert.alert_tense, alert.stream]
    fields.append(shorten_timestamp(alert.data_time))
    if alert.ra is not None:
        error = "" if alert.ra_dec_error is None else f" ± {alert.ra_dec_error:.3f}°"
        fields.append(f"RA {alert.ra:.3f} Dec {alert.dec:+.3f}{error}")
    far_bound = "< " if alert.far_is_upper_limit else ""
    fields += [format_signal(alert.rate_snr, alert.rate_duration), f"FAR {far_bound}{alert.far:.1e} Hz"]
    if flux := format_alert_flux(alert):
        fields.append(f"flux {flux}")
    if alert.ref_ID:
        fields.append(f"notice {alert.ref_ID}")
    if burst_state := format_burst_state(alert):
        fields.append(burst_state)
    if alert.in_progress_at_start:
        fields.append("in progress at the start")
    if alert.known_source:
        fields.append(f"flare of {alert.known_source}")
    if alert.additional_info:
        fields.append(alert.additional_info)
    return escape_control_characters("  ".join(fields))
