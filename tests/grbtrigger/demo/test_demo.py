import asyncio
import os
import re
import signal
import time

import psutil
import pytest
from matplotlib.image import imread

from tests.brokers import get_broker_flags, write_records
from tests.grbtrigger.watch.harness import read_until_match, start_command
from tests.support import parse_json_lines, run_command
from trigger.kafka.clients import open_admin_client


def parse_summary_counts(summary):
    """Return the photons sent and searched, the bursts injected and found, and the false alerts."""
    match = re.search(r"([\d,]+) sent, ([\d,]+) searched\n.* (\d+) injected, (\d+) found, (\d+) false", summary)
    return [int(number.replace(",", "")) for number in match.groups()]


async def list_topics(settings):
    async with open_admin_client(settings) as client:
        return await client.list_topics()


def test_demo_finds_same_bursts_on_embedded_broker_and_apache_kafka_with_tls(secure_kafka, tmp_path):
    embedded_result = run_command("demo", "--json", "--speed", 0, cwd=tmp_path)
    sent_count, searched_count, injected_count, found_count, false_count = parse_summary_counts(embedded_result.stderr)
    assert sent_count == searched_count > 3600 * 100
    assert (found_count, false_count) == (injected_count, 0)
    alerts = parse_json_lines(embedded_result.stdout)
    assert sum(alert["alert_type"] == "initial" for alert in alerts) == injected_count >= 2
    assert {alert["alert_tense"] for alert in alerts} == {"injection"}
    assert re.search(r"Delay .* s.*\nLatency .* ms", embedded_result.stderr)
    expected_sequence = (
        "NOTICE .*UNOBSERVED .*SLEW .*DETECTED .*NOTICE .*only the follow-up found it.*no detection .* upper limit"
    )
    assert re.search(expected_sequence, embedded_result.stderr, re.DOTALL), embedded_result.stderr
    (figure_path,) = tmp_path.iterdir()
    assert imread(figure_path).std() > 0.1

    # Simulate a read-only working directory: a directory at the figure's path makes the write fail even for root.
    figure_path.unlink()
    figure_path.mkdir()
    settings, environment = secure_kafka
    environment |= {"GRB_TRIGGER_TOPIC_PREFIX": settings.topic_prefix, "TMPDIR": str(tmp_path)}
    apache_result = run_command(
        "demo", "--broker", settings.broker, "--speed", 0, cwd=tmp_path, env=os.environ | environment
    )
    assert parse_summary_counts(apache_result.stdout) == parse_summary_counts(embedded_result.stderr)
    assert imread(re.search(r"Picture +(.*)", apache_result.stdout)[1]).std() > 0.1
    assert not [name for name in asyncio.run(list_topics(settings)) if name.startswith(settings.topic_prefix)]


@pytest.mark.parametrize(("signal_number", "expected_exit_code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_child_processes_exit_when_demo_is_signalled(signal_number, expected_exit_code, tmp_path):
    with start_command("demo", "--speed", 10, cwd=tmp_path) as demo:
        read_until_match(demo.stderr, "Playing")
        # Exclude the watchdog process that `start_command` adds to the demo's session.
        children = [child for child in psutil.Process(demo.pid).children(True) if os.getsid(child.pid) != demo.pid]
        assert any("serve" in child.cmdline() for child in children)
        demo.send_signal(signal_number)
        assert demo.wait() == expected_exit_code
        while any(map(is_running, children)):
            time.sleep(0.05)
        demo.stdin.close()
        assert not demo.stderr.read().strip()


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_demo_rejects_topics_in_use(embedded_kafka):
    write_records(embedded_kafka, "photons", (b"production-stream", b"photons"))
    assert "are in use" in run_command("demo", *get_broker_flags(embedded_kafka), expected_exit_code=2).stderr
