import email
import json

import pytest
from apprise import Apprise

from grbtrigger.watch import notifications
from grbtrigger.watch.notification_text import format_body, format_false_alarm_rate, format_title
from tests.grbtrigger.watch.harness import invoke_watch, publish_messages, watch_backlog
from tests.grbtrigger.watch.samples import ALERT_WITHOUT_POSITION, create_alert, create_recent_alert
from tests.grbtrigger.watch.servers import SECRET, Response, WebhookHandler, open_http_server, open_smtp_server
from trigger.data.alerts import LightCurve
from trigger.errors import InputError, RunError

PNG_SIGNATURE = b"\x89PNG\r\n"
MARKUP = "<!channel> <@1> @everyone `[x](http://example.org)\n<i>"
SERVICES = {
    "slack": (f"slack://T1AA/B1BB/{SECRET}", "webhook_url"),
    "discord": (f"discord://1234/{SECRET}", "notify_url"),
    "telegram": (f"tgram://123456789:{SECRET}/1234", "notify_url"),
}
"""Each service's Apprise URL, and the attribute of its plugin that holds the address of its API."""


@pytest.fixture
def redirect_service(monkeypatch):
    """Return a function that points a service's plugin at a local server, and returns the service's Apprise URL."""

    def redirect_to_server(service_name, server):
        url, attribute_name = SERVICES[service_name]
        monkeypatch.setattr(type(Apprise.instantiate(url)), attribute_name, f"{server.origin}/api")
        return f"{url}?wait=0"  # No delay before Apprise's own retry.

    return redirect_to_server


@pytest.fixture
def placeholder_figure(monkeypatch):
    """Skip drawing, which takes most of the time of a test that does not inspect the figure."""
    monkeypatch.setattr(notifications, "save_alert_figure", lambda _, __, path: path.write_bytes(PNG_SIGNATURE))


def parse_form_data(request):
    form = email.message_from_bytes(f"Content-Type: {request.headers['Content-Type']}\r\n\r\n".encode() + request.body)
    return {
        part.get_param("name", header="Content-Disposition"): part.get_payload(decode=True)
        for part in form.get_payload()
    }


def assert_readable_and_without_markup(text):
    for expected_text in "LIVE", "burst-1", "a_b_:smile:", "RA 151.000°, Dec +0.500°", "one in 32 years":
        assert expected_text in text
    for markup in "<!channel", "<@", "@everyone", "http://", "example.org", "<i>":
        assert markup not in text


def test_slack_discord_telegram_and_mail_receive_text_and_figure_once(embedded_kafka, redirect_service):
    publish_messages(embedded_kafka, "alerts", create_recent_alert(stream="a_b_:smile:", known_source=MARKUP))
    with (
        open_http_server(WebhookHandler) as slack,
        open_http_server(WebhookHandler) as discord,
        open_http_server(WebhookHandler) as telegram,
        open_smtp_server() as mail,
    ):
        urls = [*map(redirect_service, SERVICES, (slack, discord, telegram), strict=True)]
        urls.append(f"mailto://127.0.0.1:{mail.server_address[1]}?from=trigger@example.org&to=shift@example.org")
        options = [f"--notify={url}" for url in urls]
        for _ in range(2):
            assert SECRET not in invoke_watch(embedded_kafka, *options).output

    (slack_request,) = slack.requests  # Slack's incoming webhooks take no files.
    (slack_message,) = slack_request.decode_json()["attachments"]
    assert_readable_and_without_markup(slack_message["title"] + slack_message["text"])
    discord_text_request, discord_file_request = discord.requests
    assert_readable_and_without_markup(discord_text_request.decode_json()["content"])
    assert PNG_SIGNATURE in discord_file_request.body
    (telegram_request,) = telegram.requests
    assert telegram_request.path.endswith("/sendPhoto")
    telegram_fields = parse_form_data(telegram_request)
    assert telegram_fields["photo"].startswith(PNG_SIGNATURE)
    assert_readable_and_without_markup(telegram_fields["caption"].decode())
    (message,) = mail.messages
    assert_readable_and_without_markup(message["Subject"] + message.get_body(["plain"]).get_content())
    (attachment,) = message.iter_attachments()
    assert attachment.get_content().startswith(PNG_SIGNATURE)


@pytest.mark.usefixtures("placeholder_figure")
def test_rejected_notification_is_stored_without_logging_secret(
    embedded_kafka, http_server, redirect_service, short_retry_delays, tmp_path
):
    publish_messages(embedded_kafka, "alerts", create_alert())
    options = "--notify", redirect_service("telegram", http_server)
    http_server.default_response = Response(401, body=json.dumps({"description": f"bad token {SECRET}"}).encode())
    result = invoke_watch(embedded_kafka, *options, expected_error=RunError)
    assert "Not delivered to Telegram (--notify number 1): returned HTTP 401" in result.stderr
    assert SECRET not in result.output
    http_server.default_response, http_server.requests = Response(), []
    invoke_watch(embedded_kafka, *options, "--resend")
    (request,) = http_server.requests
    assert b"ARCHIVAL" in request.body
    assert not list(tmp_path.rglob("*.json"))


@pytest.mark.usefixtures("placeholder_figure")
def test_notification_is_retried_during_outage(embedded_kafka, http_server, redirect_service, short_retry_delays):
    publish_messages(embedded_kafka, "alerts", create_alert())
    http_server.responses += [Response(503)] * 4
    result = invoke_watch(embedded_kafka, "--notify", redirect_service("discord", http_server))
    assert "returned HTTP 503" in result.stderr
    assert len(http_server.requests) == 5
    assert "burst-1" in http_server.requests[-1].decode_json()["content"]


def test_message_is_sent_when_figure_fails(embedded_kafka, http_server, redirect_service):
    publish_messages(embedded_kafka, "alerts", create_alert(light_curve=LightCurve([0.0], [1.0, 2.0], [])))
    result = invoke_watch(embedded_kafka, "--notify", redirect_service("discord", http_server))
    assert "without the figure" in result.stderr
    (request,) = http_server.requests
    assert "burst-1" in request.decode_json()["content"]


@pytest.mark.usefixtures("placeholder_figure")
def test_adding_notify_does_not_repeat_webhook_or_advance_interactive_run(embedded_kafka, http_server):
    notify_options = "--notify", f"json://127.0.0.1:{http_server.server_port}/notify"
    publish_messages(embedded_kafka, "alerts", create_alert())
    watch_backlog(embedded_kafka, "--webhook", http_server.url)
    assert watch_backlog(embedded_kafka, "--webhook", http_server.url, *notify_options) == []
    assert [request.path for request in http_server.requests] == [f"/{SECRET}", "/notify"]
    assert watch_backlog(embedded_kafka, *notify_options) == watch_backlog(embedded_kafka) == [("burst-1", 1)]


@pytest.mark.parametrize("url", [f"unknown://{SECRET}", f"tgram://{SECRET}", SECRET])
def test_invalid_url_raises_without_quoting_it(embedded_kafka, url):
    result = invoke_watch(embedded_kafka, "--notify", url, expected_error=InputError)
    assert "--notify number 1 is not a valid Apprise URL" in str(result.exception)
    assert SECRET not in result.output + str(result.exception)


@pytest.mark.parametrize(
    ("far_hz", "expected_text"),
    [
        (1 / (1234 * 365.25 * 86400), "one in 1,200 years"),
        (1 / (100 * 3600), "one in 4.2 days"),
        (1 / (10 * 3600), "one in 10 hours"),
        (2.0, "one in 0.5 seconds"),
        (0.0, "fewer than one in 1,000,000 years"),
    ],
)
def test_false_alarm_rate_is_formatted_as_interval(far_hz, expected_text):
    assert format_false_alarm_rate(far_hz) == expected_text


def test_text_labels_injection_and_omits_missing_position():
    assert format_title(create_alert(alert_tense="injection")).startswith("SIMULATED")
    assert "RA" not in format_body(ALERT_WITHOUT_POSITION)


def test_body_states_saturated_false_alarm_rate_as_upper_limit():
    alert = create_alert(far=1 / (10 * 3600), far_is_upper_limit=True)
    assert format_body(alert).endswith("False alarms: fewer than one in 10 hours")
