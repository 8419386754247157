"""Starts and stops a worker."""

import asyncio
import logging
import signal
import sys
from contextlib import AsyncExitStack, suppress
from typing import Any

from models.model import Model
from trigger.errors import RunError
from trigger.kafka.clients import open_consumer
from trigger.kafka.responses import open_response_cache
from trigger.search.pipeline import warm_up
from trigger.service.faust_adapter import FaustApp
from trigger.service.followup.supervisor import FollowUpSupervisor
from trigger.service.health import open_http_server
from trigger.service.heartbeat import Heartbeat
from trigger.service.maintenance import Maintenance
from trigger.service.metrics.accuracy import AccuracyTracker
from trigger.service.metrics.prometheus import Metrics
from trigger.service.outbox import open_outbox
from trigger.service.photon_reader import open_photon_reader
from trigger.service.settings import WorkerSettings
from trigger.service.watchdog import Watchdog
from trigger.service.worker import Worker

_SHUTDOWN_TIMEOUT_S = 15.0
"""For the last checkpoints and leaving the group. It is below the `stop_grace_period` in docker-compose.yml."""
_THREAD_SWITCH_INTERVAL_S = 0.0005
"""A fetch needs the interpreter's lock several times in Faust's thread, and waits this long for it each time while
the search is busy. Python's default is 5 ms."""

logger = logging.getLogger(__name__)


async def serve(settings: WorkerSettings, model: Model) -> None:
    """Search every stream that Kafka assigns to this process, until SIGTERM or cancellation. The topics must exist."""
    metrics, watchdog = Metrics(model, settings.far), Watchdog(settings.stall_timeout)
    followup = FollowUpSupervisor(settings)
    async with AsyncExitStack() as stack:
        base_url = stack.enter_context(open_http_server(settings, metrics.registry, watchdog))
        warm_up(model, settings)
        sys.setswitchinterval(_THREAD_SWITCH_INTERVAL_S)
        sigterm_received = asyncio.Event()
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, sigterm_received.set)
        stack.enter_context(watchdog.enforce_timeout())
        reader = await stack.enter_async_context(open_photon_reader(settings))
        outbox = await stack.enter_async_context(open_outbox(settings, settings.max_age))
        accuracy_tracker = AccuracyTracker(metrics)
        worker = Worker(
            settings,
            model,
            outbox=outbox,
            responses=await stack.enter_async_context(open_response_cache(settings)),
            reader=reader,
            metrics=metrics,
            accuracy_tracker=accuracy_tracker,
        )
        maintenance = Maintenance(worker, reader, watchdog)
        heartbeat = Heartbeat(
            worker,
            maintenance=maintenance,
            outbox=outbox,
            truth_consumer=await stack.enter_async_context(open_consumer(settings, "truth")),
            metrics=metrics,
            accuracy_tracker=accuracy_tracker,
            watchdog=watchdog,
            followup=followup,
        )
        app = FaustApp(worker)

        async def run_app() -> None:
            await app.start()
            await app.wait_until_stopped()

        async def log_ready_and_run_heartbeat() -> None:
            await worker.ready.wait()
            indices = sorted(worker.get_checkpointed_offsets())
            assignment = f"partitions {indices}" if indices else "no partition (standby)"
            logger.info(
                "ready: %s of %s, model %s, metrics at %s/metrics", assignment, worker.topic, model.name, base_url
            )
            await heartbeat.run_heartbeat_loop()

        tasks: list[asyncio.Future[Any]] = [
            asyncio.create_task(coroutine)
            for coroutine in (
                run_app(),
                log_ready_and_run_heartbeat(),
                worker.run_search_loop(),
                worker.run_reread_loop(),
                maintenance.run_timeout_loop(),
                sigterm_received.wait(),
            )
        ]
        if settings.followup:
            metrics.registry.register(followup)
            tasks.append(asyncio.create_task(followup.supervise_process()))
        try:
            await asyncio.wait([worker.failure, *tasks], return_when=asyncio.FIRST_COMPLETED)
        finally:
            if worker.failure.done():
                cause = repr(worker.failure.result())
            elif any(task.done() for task in tasks) and not sigterm_received.is_set():
                cause = "a task exited"
            else:
                cause = "a signal"
            watchdog.reset_timeout(_SHUTDOWN_TIMEOUT_S, f"Kafka, to stop after {cause}")
            crash_reason = app.crash_reason
            with suppress(asyncio.CancelledError):
                await worker.release_partitions()
            failure = worker.failure.result() if worker.failure.done() else None
            for task in tasks:
                task.cancel()
            task_results = await asyncio.gather(*tasks, return_exceptions=True)
            # Leaving the consumer group starts a rebalance without waiting for the session timeout.
            with suppress(Exception):
                await app.stop()
        if error := next((result for result in (failure, *task_results) if isinstance(result, Exception)), None):
            raise error
        if not sigterm_received.is_set():
            raise RunError(f"the Kafka consumer has stopped: {crash_reason!r}")
        logger.info("stopped")
