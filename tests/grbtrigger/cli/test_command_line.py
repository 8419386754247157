"""Behaviour common to all commands: errors, exit codes, imports and output."""

import subprocess
import sys
from types import SimpleNamespace

import pytest

import grbtrigger
from grbtrigger.cli.output import print_model
from tests.support import run_command


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["scan", "nowhere.fits"], "nowhere.fits"),
        (["scan", ".", "--model", "nowhere.npz"], "nowhere.npz"),
        (["scan", ".", "--known-sources", "nowhere.csv"], "nowhere.csv"),
        (["scan", ".", "--colour"], "--colour"),
        (["calibrate", "--out", "nowhere/model.npz"], "nowhere"),
    ],
)
def test_invalid_input_prints_single_line_and_exits_with_2(tmp_path, arguments, cause):
    (line,) = run_command(*arguments, expected_exit_code=2, cwd=tmp_path).stderr.splitlines()
    assert cause in line


def test_help_does_not_import_slow_dependencies():
    code = "import sys; from grbtrigger.cli import cli; cli(['--help'], standalone_mode=False); print(*sys.modules)"
    loaded_modules = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "scan" in loaded_modules
    assert not {"numpy", "astropy", "pydantic", "rich"} & set(loaded_modules)


def test_scan_modules_do_not_import_libraries_of_optional_features():
    code = "import sys, grbtrigger.scanning.outputs, grbtrigger.cli.scan; print(*sys.modules)"
    loaded_modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "trigger.search.pipeline" in loaded_modules
    assert not {"astropy.coordinates", "astropy.table", "matplotlib", "rich"} & set(loaded_modules)


def test_public_names_are_importable():
    assert all(callable(getattr(grbtrigger, name)) for name in grbtrigger.__all__)


def test_print_model_reports_lowest_measured_false_alarm_rates(capsys):
    calibration = {"measured_to_hz": 1 / 7200, "blind_measured_to_hz": 1 / 45, "background": "0.5 h"}
    print_model(SimpleNamespace(name="mine", hash="0", calibration=calibration), "mine.npz", "safe", as_json=False)
    assert "one in 2 h at one position and one in 45 s over the field" in capsys.readouterr().err
