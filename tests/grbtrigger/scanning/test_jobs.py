"""`scan` in several processes gives the records of one search of the whole archive."""

import shutil
import signal
import subprocess
import sys

import msgspec
import pytest

import grbtrigger
from grbtrigger.scanning.part_search import MIN_GAP_S
from tests.support import parse_json_lines, read_manual_example, run_command
from tests.trigger.io.event_file_builders import build_irf_tables, build_run_tables, write_fits
from tests.trigger.search.helpers import load_cached_model, process_batches
from trigger.data.alerts import Alert
from trigger.errors import InputError
from trigger.io.event_files.reader import EventFileReader
from trigger.search.pipeline import Search
from trigger.search.settings import SearchSettings

KILL_SCRIPT = """
import os, signal, sys
from grbtrigger.job_runner import open_command_runner

def kill_worker(index):
    signal.raise_signal(signal.SIGKILL)

def kill_parent(index):
    if index == 0:
        os.kill(parent_id, signal.SIGKILL)

parent_id = os.getpid()
with open_command_runner(2) as runner:
    list(runner.map_files(globals()[sys.argv[1]], [0, 1]))
"""


@pytest.fixture(scope="module")
def expected_alerts(simulated_archive):
    search = Search("scan", load_cached_model("fp-pegasos"), SearchSettings())
    alerts = process_batches(search, EventFileReader([simulated_archive])) + search.finish()
    assert [alert.alert_type for alert in alerts].count("initial") == 4
    return alerts


def remove_send_times(alerts):
    return [msgspec.structs.replace(alert, alert_datetime=None) for alert in alerts]


def test_archive_is_split_only_at_long_gaps_between_files(simulated_archive, tmp_path):
    parts = EventFileReader([simulated_archive]).split_at_gaps(MIN_GAP_S)
    assert [part.observation_time_s for part in parts] == pytest.approx([40, 100, 40])
    path = write_fits(tmp_path / "run.fits", *build_run_tables(gti_s=((0, 100), (9000, 9100))), *build_irf_tables())
    assert len(EventFileReader([path]).split_at_gaps(MIN_GAP_S)) == 1


def test_one_process_gives_records_of_continuous_search(simulated_archive, expected_alerts):
    assert remove_send_times(grbtrigger.scan(simulated_archive, jobs=1)) == expected_alerts
    assert {alert.light_curve.edges[-1] for alert in expected_alerts} == {0}


def test_forked_processes_give_same_records_and_report_bad_file(simulated_archive, expected_alerts, tmp_path):
    (tmp_path / "truncated.fits").write_bytes(b"SIMPLE")
    result = run_command("scan", simulated_archive, tmp_path, "--json", "--jobs", 3, expected_exit_code=2)
    assert remove_send_times(msgspec.convert(parse_json_lines(result.stdout), list[Alert])) == expected_alerts
    assert "truncated.fits: not a FITS file" in result.stderr
    assert "4 bursts in 180 s" in result.stderr


def test_dask_example_gives_same_records_and_coverage(simulated_archive, expected_alerts, tmp_path, monkeypatch):
    shutil.copytree(simulated_archive, tmp_path / "archive")
    monkeypatch.chdir(tmp_path)
    exec(read_manual_example("files.md"), variables := {"__name__": "__main__"})
    assert remove_send_times(variables["alerts"]) == expected_alerts
    list(expected := grbtrigger.scan("archive", jobs=1))
    assert variables["result"].coverage == expected.coverage


@pytest.mark.parametrize(
    ("function", "expected_error"), [("kill_worker", "RunError: a worker process was killed"), ("kill_parent", "")]
)
def test_no_worker_outlives_killed_process(function, expected_error):
    # The pipe closes only when the workers have exited too.
    result = subprocess.run([sys.executable, "-c", KILL_SCRIPT, function], capture_output=True, text=True, timeout=200)
    assert result.returncode == (1 if expected_error else -signal.SIGKILL)
    assert expected_error in result.stderr


@pytest.mark.parametrize("jobs", [0, -1, 1.5])
def test_invalid_job_count_is_refused(jobs):
    with pytest.raises(InputError, match=f"jobs must be a positive integer.*got {jobs}"):
        grbtrigger.scan("archive", jobs=jobs)
