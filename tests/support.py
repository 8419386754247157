"""Helpers shared by all tests."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
COMMAND = [sys.executable, "-m", "grbtrigger"]


def skip_or_fail(dependency):
    """Skip a test whose external `dependency` is missing, or fail it if GRB_TRIGGER_TEST_STRICT is set."""
    if os.environ.get("GRB_TRIGGER_TEST_STRICT"):
        pytest.fail(f"needs {dependency}")
    pytest.skip(f"needs {dependency}")


def run_command(*arguments, expected_exit_code=0, **options):
    """Run grb-trigger in a subprocess, and assert that its exit code is `expected_exit_code`."""
    result = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, **options)
    assert result.returncode == expected_exit_code, result.stderr
    return result


def parse_json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def read_manual_examples(page, language):
    """Return the code blocks in `language` on the manual's `page`."""
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.DOTALL)


def read_manual_example(page, language="python"):
    """Return the only code block in `language` on the manual's `page`."""
    (block,) = read_manual_examples(page, language)
    return block
