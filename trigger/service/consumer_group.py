"""The options that the consumer groups of the workers and of their follow-up processes share."""

from typing import Any

from trigger.kafka.security import build_client_options
from trigger.service.settings import WorkerSettings

_HEARTBEATS_PER_SESSION = 8
"""A member learns of a rebalance from its next group heartbeat, so frequent ones shorten a handover."""
_REBALANCE_TIMEOUT_MS = 30_000
"""The time that a member has to store its checkpoints or finish a report, and to rejoin the group."""


def build_member_options(settings: WorkerSettings) -> dict[str, Any]:
    """Return the keyword arguments of an `AIOKafkaConsumer` in a group that commits no offsets automatically."""
    return {
        **build_client_options(settings),
        "enable_auto_commit": False,
        "session_timeout_ms": int(settings.session_timeout * 1000),
        "heartbeat_interval_ms": int(settings.session_timeout * 1000 / _HEARTBEATS_PER_SESSION),
        "rebalance_timeout_ms": _REBALANCE_TIMEOUT_MS,
    }
