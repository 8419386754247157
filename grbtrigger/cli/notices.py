from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from grbtrigger.cli import options
from grbtrigger.cli.followup_output import print_notice
from grbtrigger.cli.notice_options import MANUAL_OPTION_NAMES, add_notice_options
from grbtrigger.cli.output import escape_control_characters, print_status

if TYPE_CHECKING:
    from grbtrigger.settings import Settings
    from trigger.data.notices import Notice


@click.command("notices")
@click.argument("files", nargs=-1, type=click.Path(path_type=Path))
@click.option("--gcn", is_flag=True, help="Relay notices from GCN until stopped; a restart resumes where it stopped.")
@click.option("--dry-run", is_flag=True, help="Only read and print the notices; publish nothing.")
@add_notice_options
@click.option("--retract", metavar="REASON", help="Publish a retraction of the notice instead.")
@options.add_kafka_options
@options.config
@options.as_json
def command(
    files: tuple[Path, ...], gcn: bool, dry_run: bool, retract: str | None, as_json: bool, **flags: Any
) -> None:
    """Publish notices of bursts that other instruments have announced, for the service to follow up.

    FILES are GCN notices in JSON or VOEvent form, or HEALPix sky maps. Without files, --t0 and --position make a
    notice; with files, they replace the notice's values. A notice that cannot be read is skipped and listed, and the
    exit code is then 2.
    """
    from grbtrigger.settings import load_settings

    typed_values = {name: flags.pop(name) for name in MANUAL_OPTION_NAMES}
    settings = load_settings(**flags)
    if gcn:
        if files or any(value is not None for value in [retract, *typed_values.values()]):
            raise click.UsageError("--gcn takes neither files nor a notice typed by hand")
        _run_relay(settings, dry_run, as_json)
        return

    from grbtrigger.followups.notice_input import read_notice_input
    from trigger.followup.notices.manual import ManualValues, create_retraction

    notice_input = read_notice_input(files, ManualValues(**typed_values), settings.sky_map_hosts)
    for line in notice_input.describe_errors():
        _print_escaped_status(line)
    notices = [notice if retract is None else create_retraction(notice, retract) for notice in notice_input.notices]
    if notices and not dry_run:
        _publish_notices(settings, notices)
    for notice in notices:
        print_notice(notice, as_json)
    notice_input.raise_for_errors()


def _print_escaped_status(text: str) -> None:
    print_status(escape_control_characters(text))


def _publish_notices(settings: Settings, notices: list[Notice]) -> None:
    from grbtrigger.followups.notice_input import describe_trigger_age
    from trigger.data.timescales import get_current_time_s
    from trigger.kafka.clients import run_async_command
    from trigger.kafka.notices import open_notice_publisher

    async def publish_all() -> None:
        async with open_notice_publisher(settings) as publisher:
            for notice in notices:
                await publisher.publish_notice(notice)

    run_async_command(publish_all())
    count = len(notices)
    print_status(
        f"Published {count} notice{'s' * (count != 1)} to {settings.get_topic_name('notices')} on {settings.broker}."
    )
    for notice in notices:
        if warning := describe_trigger_age(notice, get_current_time_s(), settings.followup_time):
            _print_escaped_status(warning)


def _run_relay(settings: Settings, dry_run: bool, as_json: bool) -> None:
    from grbtrigger.followups.relay import build_consumer_config, relay_notices
    from trigger.kafka.clients import run_async_command
    from trigger.kafka.notices import open_notice_publisher

    config = build_consumer_config(settings, commits_offsets=not dry_run)

    async def relay_until_stopped() -> None:
        async with nullcontext() if dry_run else open_notice_publisher(settings) as publisher:
            await relay_notices(
                settings, config, publisher, partial(print_notice, as_json=as_json), _print_escaped_status
            )

    run_async_command(relay_until_stopped())
