"""The title and body of a notification, as plain text."""

import re

from grbtrigger.reports.text import format_burst_state, format_false_alarm_rate, format_signal
from trigger.data.alerts import Alert, Tense

_TENSE_LABELS: dict[Tense, str] = {"current": "LIVE", "archival": "ARCHIVAL, not live", "injection": "SIMULATED"}
_MAX_NAME_LENGTH = 100
"""The longest valid stream name. It keeps a message within Telegram's 1024 characters for a caption."""
_FULLWIDTH_OFFSET = ord("！") - ord("!")
_MARKUP_REPLACEMENTS = {ord(character): ord(character) + _FULLWIDTH_OFFSET for character in "`<>@&/\\"}
"""Characters that end a code span, or start a tag, an entity, a mention or a link, and their fullwidth forms."""
_DOMAIN_DOT = re.compile(r"\.(?=[^\W\d_]{2})")
"""Chat clients turn text such as ``example.org`` into a link."""


def format_title(alert: Alert) -> str:
    """Return a line without any free text from the alert, since services differ in how they escape a title."""
    kind = "flare of a known source" if alert.known_source else "gamma-ray burst candidate"
    if alert.alert_type == "retraction":
        return f"RETRACTED: {kind}"
    return f"{_TENSE_LABELS[alert.alert_tense]}: {kind}, {alert.rate_snr:.1f}σ ({alert.alert_type})"


def format_body(alert: Alert) -> str:
    lines = [f"{quote_name(alert.id)}, record {alert.record_number}, stream {quote_name(alert.stream)}"]
    if alert.additional_info:
        lines.append(f"Reason: {quote_name(alert.additional_info)}")
    elif alert.burst_state:
        lines.append(f"State: {format_burst_state(alert)}")
    if alert.known_source:
        lines.append(f"Source: {quote_name(alert.known_source)}")
    lines.append(f"Trigger time: {quote_name(alert.trigger_time)}")
    if alert.ra is not None and alert.dec is not None:
        error = f", 90 % within {alert.ra_dec_error:.3f}°" if alert.ra_dec_error else ""
        lines.append(f"RA {alert.ra:.3f}°, Dec {alert.dec:+.3f}°{error}")
    lines.append(format_signal(alert.rate_snr, alert.rate_duration))
    lines.append(f"False alarms: {format_false_alarm_rate(alert.far, bool(alert.far_is_upper_limit))}")
    return "\n".join(lines)


def quote_name(name: str) -> str:
    """Return untrusted text as a single-line code span that contains no mention, link or markup.

    Apprise passes plain text unescaped to Slack and Discord, which interpret it.
    """
    if len(name) > _MAX_NAME_LENGTH:
        name = name[: _MAX_NAME_LENGTH - 1] + "…"
    printable_name = "".join(character if character.isprintable() else "?" for character in name)
    return "`" + _DOMAIN_DOT.sub("\N{ONE DOT LEADER}", printable_name.translate(_MARKUP_REPLACEMENTS)) + "`"
