"""Runs ``grb-trigger watch``: one task, with its own offsets, for each outlet."""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from typing import Any

from grbtrigger.watch.consumer_groups import ConsumerGroup, ConsumerGroups
from grbtrigger.watch.delivery import Delivery
from grbtrigger.watch.options import WatchOptions
from grbtrigger.watch.outlet import Outlet
from grbtrigger.watch.reports import print_reports
from grbtrigger.watch.subscription import Subscription, open_subscription
from grbtrigger.watch.terminal import TerminalOutlet
from grbtrigger.watch.undelivered import UndeliveredStore, get_default_undelivered_directory
from grbtrigger.watch.voevent_files import VoeventOutlet
from grbtrigger.watch.webhook import WebhookOutlet
from trigger.data.alerts import Alert
from trigger.data.followup_reports import Report
from trigger.errors import InputError, RunError
from trigger.kafka.settings import KafkaSettings
from trigger.kafka.topics import create_topics

_EXTRA_THREAD_COUNT = 5
"""Threads for name resolution and for printing reports, in addition to the one that each outlet can block."""


async def run_watch(
    settings: KafkaSettings,
    options: WatchOptions,
    print_alert: Callable[[Alert], None],
    print_report: Callable[[Report], None] | None,
    print_status: Callable[[str], None],
) -> None:
    """Deliver each accepted alert to each outlet at least once. With `print_report`, show follow-up reports too."""
    async with AsyncExitStack() as stack:
        log_executor = stack.enter_context(ThreadPoolExecutor(max_workers=1))

        def log(text: str) -> None:
            # A paused terminal blocks standard error too, which must not block the event loop.
            log_executor.submit(print_status, text)

        deliveries = _create_deliveries(settings, options, print_alert, log)
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(len(deliveries) + _EXTRA_THREAD_COUNT))
        await create_topics(settings)
        # Every outlet has committed its initial offsets before the terminal advances those that they start from.
        subscriptions = []
        for delivery in deliveries:
            # The messages about the topic and the broker are the same for all outlets, so one logs them.
            topic_log = log if isinstance(delivery.outlet, TerminalOutlet) else lambda text: None
            subscription = open_subscription(settings, delivery.group, options.from_start, topic_log)
            subscriptions.append(await stack.enter_async_context(subscription))
            if (store := delivery.undelivered_store) and (paths := store.list_paths()):
                log(f"{len(paths)} undelivered record(s) are in {store.directory}; --resend sends them again.")
        if options.web_address:
            from grbtrigger.web.options import PageOptions
            from grbtrigger.web.server import serve_live_page

            server = serve_live_page(settings, *options.web_address, PageOptions.from_watch_options(options))
            log(f"Live page: {await stack.enter_async_context(server)}")
        log(f"Watching {settings.get_topic_name('alerts')} on {settings.broker}.")
        report_printing = print_reports(settings, options, print_report, log) if print_report else asyncio.sleep(0)
        await _run_deliveries(deliveries, subscriptions, report_printing, options.timeout_s)
    _check_undelivered_count(deliveries)
    processed_count = min(delivery.processed_count for delivery in deliveries)
    if options.record_count and processed_count < options.record_count:
        raise RunError(f"received only {processed_count} of {options.record_count} alert records within --timeout")


async def resend_undelivered(settings: KafkaSettings, options: WatchOptions, log: Callable[[str], None]) -> None:
    """Send the stored records of each outlet. This does not use Kafka, so it can run beside the subscriber."""
    if not options.webhook_url and not options.notification_urls:
        raise InputError("--resend requires the --webhook or --notify options of the command that stored the records")
    deliveries = _create_deliveries(settings, options, lambda alert: None, log)
    for delivery in deliveries:
        if (store := delivery.undelivered_store) and not store.list_paths():
            log(f"No undelivered records for {delivery.outlet.description} in {store.directory}.")
    await asyncio.gather(*(delivery.resend_alerts() for delivery in deliveries))
    _check_undelivered_count(deliveries)


def _create_deliveries(
    settings: KafkaSettings, options: WatchOptions, print_alert: Callable[[Alert], None], log: Callable[[str], None]
) -> list[Delivery]:
    """Validate the outlets. The terminal is last, because the others can start from the offsets of its group."""
    webhook = WebhookOutlet(options.webhook_url.text) if options.webhook_url else None
    groups = ConsumerGroups(settings.topic_prefix, options)
    remote_outlets: dict[ConsumerGroup, Outlet] = {groups.get_outlet_group("webhook"): webhook} if webhook else {}
    for option_number, url in enumerate(options.notification_urls, start=1):
        from grbtrigger.watch.notifications import NotificationOutlet

        remote_outlets[groups.get_notification_group(url)] = NotificationOutlet(url.text, option_number, log)

    deliveries = []
    for group, outlet in remote_outlets.items():
        store = UndeliveredStore(options.undelivered_directory or get_default_undelivered_directory(), group.name)
        deliveries.append(Delivery(outlet, group, options, log, store))
    if options.voevent_directory:
        voevent_outlet = VoeventOutlet(options.voevent_directory, options.ivorn)
        deliveries.append(Delivery(voevent_outlet, groups.get_outlet_group("voevent"), options, log))
    return [*deliveries, Delivery(TerminalOutlet(print_alert), groups.get_terminal_group(), options, log)]


async def _run_deliveries(
    deliveries: list[Delivery],
    subscriptions: list[Subscription],
    report_printing: Coroutine[Any, Any, None],
    timeout_s: float | None,
) -> None:
    try:
        async with asyncio.timeout(timeout_s or None), asyncio.TaskGroup() as task_group:
            report_task = task_group.create_task(report_printing)
            await asyncio.wait(
                [
                    task_group.create_task(delivery.deliver_alerts(subscription))
                    for delivery, subscription in zip(deliveries, subscriptions, strict=True)
                ]
            )
            if timeout_s != 0:  # Every outlet has reached `record_count`.
                report_task.cancel()
    except ExceptionGroup as error_group:
        # The command line reports errors by their type, such as a closed pipe or a `KafkaError`.
        raise error_group.exceptions[0] from None
    except TimeoutError:
        if descriptions := [delivery.outlet.description for delivery in deliveries if delivery.is_sending]:
            raise RunError(
                f"--timeout {timeout_s} expired before {' and '.join(descriptions)} accepted an alert; "
                "the next run resends it"
            ) from None


def _check_undelivered_count(deliveries: list[Delivery]) -> None:
    if undelivered_count := sum(delivery.undelivered_count for delivery in deliveries):
        raise RunError(f"{undelivered_count} alert record(s) were not delivered; --resend sends them again")
