"""Sends alerts to chat and mail services through Apprise. Their URLs contain secrets, and appear in no message."""

import asyncio
import re
import tempfile
from collections.abc import Callable
from pathlib import Path

from apprise import Apprise, AppriseAsset, AppriseResult, NotifyFormat, NotifyType

from grbtrigger.reports.figures import save_alert_figure
from grbtrigger.watch.http_status import is_rejection
from grbtrigger.watch.notification_text import format_body, format_title
from grbtrigger.watch.outlet import DeliveryError
from trigger.data.alerts import Alert
from trigger.errors import InputError

_MAX_ATTEMPTS = 25
"""About 10 minutes of retries. Apprise does not always distinguish an outage from a rejection, so they must end."""
_MAX_REJECTED_ATTEMPTS = 2
"""The second attempt has no figure, which may be what the service rejects."""
_LOGGED_STATUS_CODE = re.compile(r"\berror=([345]\d\d)\b")
"""How Apprise logs an HTTP status. The rest of its log is not shown, as it can quote the URL or the response."""


class NotificationOutlet:
    def __init__(self, url_text: str, option_number: int, log: Callable[[str], None]):
        """`option_number` counts the ``--notify`` options from 1, to identify this one in messages."""
        asset = AppriseAsset(app_id="grb-trigger", app_desc="grb-trigger", async_mode=False, interpret_emojis=False)
        service = Apprise.instantiate(url_text, asset=asset)
        if service is None:
            raise InputError(
                f"--notify number {option_number} is not a valid Apprise URL; "
                "expected one such as slack://, discord://, tgram:// or mailtos://, or @FILE"
            )
        # Apprise's own retry repeats only the parts of a message that failed, such as the figure or one recipient.
        service.retry = max(service.retry, 1)
        self._client = Apprise(service, asset=asset)
        self._supports_attachments = service.attachment_support
        self._log = log
        self.description = f"{service.service_name} (--notify number {option_number})"

    async def send_alert(self, alert: Alert, is_retry: bool) -> None:
        result = await asyncio.to_thread(self._send_message, alert, self._supports_attachments and not is_retry)
        if result:
            return
        status_codes = [int(code) for entry in result.logs() for code in _LOGGED_STATUS_CODE.findall(entry.message)]
        if not status_codes:
            raise DeliveryError("the service is unreachable, or rejected the login or the message", _MAX_ATTEMPTS)
        max_attempts = _MAX_REJECTED_ATTEMPTS if is_rejection(status_codes[-1]) else _MAX_ATTEMPTS
        raise DeliveryError(f"returned HTTP {status_codes[-1]}", max_attempts)

    def _send_message(self, alert: Alert, with_figure: bool) -> AppriseResult:
        with tempfile.TemporaryDirectory() as directory:
            figure_path = Path(directory, "alert.png")
            has_figure = with_figure and self._save_figure(alert, figure_path)
            return self._client.notify(
                title=format_title(alert),
                body=format_body(alert),
                body_format=NotifyFormat.TEXT,
                notify_type=NotifyType.WARNING if alert.alert_tense == "current" else NotifyType.INFO,
                attach=str(figure_path) if has_figure else None,
            )

    def _save_figure(self, alert: Alert, path: Path) -> bool:
        """Return whether the figure was written. No failure to draw it may prevent the message."""
        try:
            save_alert_figure(alert, None, path)
        except Exception as error:
            self._log(f"Sending to {self.description} without the figure, which failed with {type(error).__name__}.")
            return False
        return True
