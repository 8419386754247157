"""Apache Kafka as one KRaft node or a cluster of three on loopback, run from jars that Maven downloads."""

import base64
import hashlib
import os
import shutil
import socket
import subprocess
import tempfile
import time
import uuid
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Self

from trigger.errors import RunError
from trigger.kafka.local_broker.child_process import open_child_process

_POM_PATH = Path(__file__).with_name("pom.xml")
_COPY_DEPENDENCIES_GOAL = "org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies"
_JAVA_COMMAND = [
    "java",
    # A small heap, one GC thread and the quick JIT compiler only: the broker shares its cores with the worker.
    "-Xmx512m",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
]
_REQUIREMENTS = "Apache Kafka requires Java 25 or later, and Maven"
_STARTUP_TIMEOUT_S = 180
"""Startup takes seconds on an idle machine; this allows for a heavily loaded one."""
_POLL_INTERVAL_S = 0.1
_CLUSTER_NODE_COUNT = 3
"""The smallest controller quorum that tolerates a failure."""
_MAX_ERROR_OUTPUT_LENGTH = 500


def find_free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def find_missing_tool() -> str | None:
    return next((tool for tool in ("java", "mvn") if not shutil.which(tool)), None)


def _fetch_jars() -> Path:
    """Return the directory of Kafka's jars in the user's cache, downloading them if pom.xml has changed."""
    cache_directory = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "grb-trigger"
    directory = cache_directory / f"kafka-{hashlib.sha256(_POM_PATH.read_bytes()).hexdigest()[:12]}"
    if not directory.is_dir():
        cache_directory.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache_directory) as temporary_directory:
            shutil.copy(_POM_PATH, temporary_directory)
            output_option = f"-DoutputDirectory={temporary_directory}/jars"
            command = ["mvn", "--batch-mode", "--quiet", _COPY_DEPENDENCIES_GOAL, output_option]
            _run_command(command, temporary_directory)
            with suppress(OSError):  # A concurrent process has already created it.
                Path(temporary_directory, "jars").rename(directory)
    return directory


def _run_command(command: list[str], directory: str | Path) -> None:
    result = subprocess.run(command, cwd=directory, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if result.returncode:
        raise RunError(f"{command[0]} failed ({_REQUIREMENTS}): {result.stdout[:_MAX_ERROR_OUTPUT_LENGTH]}")


def _create_cluster_id() -> str:
    return base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")


class ApacheKafka:
    """A context manager for one node. Inside the block, `stop` and `start` restart it with the same data and address.

    `directory` holds its data and log. `listeners` maps the names of additional listeners to their security
    protocols. `properties` override server.properties, and `format_options` are passed to ``kafka-storage format``.
    """

    def __init__(
        self,
        directory: Path,
        port: int | None = None,
        listeners: dict[str, str] | None = None,
        properties: dict[str, str] | None = None,
        format_options: Sequence[str] = (),
    ):
        self.directory = directory.resolve()
        self._protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT"} | (listeners or {})
        self._ports = {name: find_free_port() for name in self._protocols} | ({"PLAINTEXT": port} if port else {})
        self.addresses = {name: f"127.0.0.1:{listener_port}" for name, listener_port in self._ports.items()}
        self.address = self.addresses["PLAINTEXT"]
        self.properties, self._format_options = dict(properties or {}), format_options
        self.cluster_id = _create_cluster_id()
        self._exit_stack, self._is_running = ExitStack(), False

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        if tool := find_missing_tool():
            raise RunError(f"{tool} not found: {_REQUIREMENTS}")
        self.directory.mkdir(parents=True, exist_ok=True)
        lines = [f"{key}={value}\n" for key, value in self._build_properties().items()]
        (self.directory / "server.properties").write_text("".join(lines))
        java_command = [*_JAVA_COMMAND, "-cp", f"{_fetch_jars()}/*"]
        if not (self.directory / "data" / "meta.properties").exists():
            options = [f"--cluster-id={self.cluster_id}", "--config=server.properties", *self._format_options]
            _run_command([*java_command, "kafka.tools.StorageTool", "format", *options], self.directory)
        log_path = self.directory / "kafka.log"
        with ExitStack() as stack, log_path.open("wb") as log_file:
            command = [*java_command, "kafka.Kafka", "server.properties"]
            self.process = stack.enter_context(
                open_child_process(command, cwd=self.directory, stdout=log_file, stderr=log_file)
            )
            deadline = time.monotonic() + _STARTUP_TIMEOUT_S
            while b"Kafka Server started" not in log_path.read_bytes():
                if self.process.poll() is not None or time.monotonic() > deadline:
                    raise RunError(f"Kafka did not start; is {self.address} in use? Its log is {log_path}")
                time.sleep(_POLL_INTERVAL_S)
            self._exit_stack, self._is_running = stack.pop_all(), True

    def stop(self, kill: bool = False) -> None:
        """Stop the node with SIGTERM, or with SIGKILL if `kill` is set."""
        if kill and self._is_running:
            self.process.kill()
        self._exit_stack.close()
        self._is_running = False

    def _build_properties(self) -> dict[str, object]:
        return {
            "process.roles": "broker,controller",
            "node.id": 1,
            "log.dirs": "data",
            "listeners": ",".join(f"{name}://{address}" for name, address in self.addresses.items()),
            "listener.security.protocol.map": ",".join(
                f"{name}:{protocol}" for name, protocol in self._protocols.items()
            ),
            "inter.broker.listener.name": "PLAINTEXT",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": f"1@{self.addresses['CONTROLLER']}",
            "auto.create.topics.enable": "false",
            "offsets.topic.replication.factor": 1,
            "offsets.topic.num.partitions": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "transaction.state.log.num.partitions": 1,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
            # After a crash, the node cannot register until its previous session has expired.
            "broker.session.timeout.ms": 6000,
            "broker.heartbeat.interval.ms": 500,
            # The default of 128 MiB would take a quarter of the heap.
            "log.cleaner.dedupe.buffer.size": 16 * 2**20,
            **self.properties,
        }


class ApacheKafkaCluster:
    """A context manager for three nodes, each a broker and a controller, so that any one of them may fail.

    `nodes` maps node ids to nodes. They listen on consecutive ports from `first_port`, or else on free ports.
    `properties` override each node's server.properties.
    """

    def __init__(self, directory: Path, first_port: int | None = None, properties: dict[str, str] | None = None):
        self.nodes = {
            index + 1: ApacheKafka(directory / f"node-{index + 1}", first_port and first_port + index)
            for index in range(_CLUSTER_NODE_COUNT)
        }
        self.address = ",".join(node.address for node in self.nodes.values())
        voters = ",".join(f"{node_id}@{node.addresses['CONTROLLER']}" for node_id, node in self.nodes.items())
        shared_properties = {
            "controller.quorum.voters": voters,
            "offsets.topic.replication.factor": str(_CLUSTER_NODE_COUNT),
            "transaction.state.log.replication.factor": str(_CLUSTER_NODE_COUNT),
            "transaction.state.log.min.isr": str(_CLUSTER_NODE_COUNT - 1),
        } | (properties or {})
        cluster_id = _create_cluster_id()
        for node_id, node in self.nodes.items():
            node.cluster_id, node.properties = cluster_id, shared_properties | {"node.id": str(node_id)}

    def __enter__(self) -> Self:
        try:
            # A node finishes starting only when a majority of the controllers is running.
            with ThreadPoolExecutor() as executor:
                list(executor.map(ApacheKafka.start, self.nodes.values()))
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        # A controlled shutdown needs a majority of the controllers, so the last nodes would wait for their timeout.
        for node in self.nodes.values():
            node.stop(kill=True)
