"""The ``watch`` command."""

import re
from functools import partial
from pathlib import Path
from typing import Any

import click

from grbtrigger.cli import options
from grbtrigger.cli.output import print_alert, print_status

_IVORN_PATTERN = re.compile(r"ivo://[\w.~-]{3,}(/[\w.~-]+)*", re.ASCII)
"""An authority of at least three characters, then any number of path segments."""


def _print_schema(context: click.Context, _: click.Parameter, is_requested: bool) -> None:
    if is_requested:
        import json

        from trigger.io.alert_formats import build_json_schema

        click.echo(json.dumps(build_json_schema(), indent=2))
        context.exit()


@click.command()
@options.add_kafka_options
@options.config
@options.as_json
@click.option("--far", metavar="RATE", help="Maximum false alarm rate: in Hz, or such as 1/10yr.")
@click.option(
    "--tense",
    "tenses",
    type=click.Choice(["current", "archival", "injection"]),
    multiple=True,
    help="Only alerts of this tense; may be repeated.",
)
@click.option(
    "--reports/--no-reports",
    "shows_reports",
    default=None,
    help="Print follow-up reports too [default: unless --json].",
)
@click.option("--from-start", is_flag=True, help="Begin with the oldest alert on the broker.")
@click.option(
    "--name",
    "subscriber_name",
    help="Name under which the offsets are stored [default: a hash of user, host and options].",
)
@click.option("--count", "record_count", type=click.IntRange(min=1), help="Exit after this many alert records.")
@click.option(
    "--timeout",
    "timeout_s",
    type=click.FloatRange(min=0),
    metavar="SECONDS",
    help="Exit after this time; 0 exits after the alerts already in the topic.",
)
@click.option(
    "--voevent",
    "voevent_directory",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write VOEvent 2.0 files to this directory.",
)
@click.option("--ivorn", default="ivo://grb-trigger/alerts", show_default=True, help="The VOEvents' author.")
@click.option("--webhook", metavar="URL|@FILE", help="POST each alert's JSON to this URL, with retries.")
@click.option(
    "--notify",
    "notify_arguments",
    metavar="URL|@FILE",
    multiple=True,
    help="Send a message and a figure to this Apprise URL (Slack, Discord, Telegram, mail); may be repeated.",
)
@click.option(
    "--undelivered",
    "undelivered_directory",
    type=click.Path(file_okay=False, path_type=Path),
    help="Directory for records that --webhook or --notify rejects [default: ~/.local/state/grb-trigger/undelivered].",
)
@click.option("--resend", is_flag=True, help="Send the undelivered records again, and exit.")
@click.option("--web", is_flag=True, help="Serve the live page.")
@click.option(
    "--web-host",
    default="127.0.0.1",
    show_default=True,
    help="Bind address of the live page, which has no authentication.",
)
@click.option("--web-port", type=click.IntRange(0, 65535), default=8050, show_default=True, help="0: any free port.")
@click.option("--schema", is_flag=True, expose_value=False, callback=_print_schema, help="Print the JSON Schema.")
def command(
    broker: str | None,
    topic_prefix: str | None,
    config: Path | None,
    as_json: bool,
    shows_reports: bool | None,
    far: str | None,
    voevent_directory: Path | None,
    ivorn: str,
    webhook: str | None,
    notify_arguments: tuple[str, ...],
    resend: bool,
    web: bool,
    web_host: str,
    web_port: int,
    **other_options: Any,
) -> None:
    """Subscribe to alerts, and show follow-up reports.

    Each outlet (terminal, VOEvent files, webhook, notifications) resumes from its own committed offsets; a first run
    starts with the alerts of the last hour. Any number of subscribers can run concurrently, and each receives every
    alert.
    """
    from grbtrigger.cli.followup_output import print_report
    from grbtrigger.settings import load_settings
    from grbtrigger.watch.options import WatchOptions
    from grbtrigger.watch.run import resend_undelivered, run_watch
    from grbtrigger.watch.url_argument import read_url_argument
    from trigger.kafka.clients import run_async_command

    if not _IVORN_PATTERN.fullmatch(ivorn):
        raise click.BadParameter(f"expected ivo://AUTHORITY/NAME; got {ivorn!r}", param_hint="--ivorn")
    settings = load_settings(config, broker=broker, topic_prefix=topic_prefix, far=far)
    watch_options = WatchOptions(
        max_far_hz=settings.far if far else None,
        max_age_s=settings.max_age,
        voevent_directory=voevent_directory and voevent_directory.resolve(),
        ivorn=ivorn,
        webhook_url=read_url_argument(webhook) if webhook else None,
        notification_urls=tuple(map(read_url_argument, notify_arguments)),
        web_address=(web_host, web_port) if web else None,
        **other_options,
    )
    if resend:
        run_async_command(resend_undelivered(settings, watch_options, print_status))
        return
    if shows_reports is None:
        shows_reports = not as_json
    report_printer = partial(print_report, as_json=as_json) if shows_reports else None
    alert_printer = partial(print_alert, as_json=as_json)
    run_async_command(run_watch(settings, watch_options, alert_printer, report_printer, print_status))
