"""Consistency of the manual with the code. Its DAQ, subscriber and scenario examples are tested with their packages."""

import inspect
import re
import shlex
import subprocess
import sys

import pytest
from click.testing import CliRunner

import grbtrigger
from grbtrigger.cli import cli
from grbtrigger.settings import Settings, load_settings
from models.estimators.registry import MODELS
from tests.support import ROOT, read_manual_example, read_manual_examples, run_command

PAGES = {path: path.read_text(encoding="utf-8") for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]}
parametrize_pages = pytest.mark.parametrize("page", sorted(PAGES), ids=lambda path: path.name)


@parametrize_pages
def test_links_resolve_to_existing_files_and_headings(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page]):
        target = (page.parent / name).resolve() if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", PAGES[target])
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


@parametrize_pages
def test_documented_commands_and_flags_exist(page):
    names = "|".join(cli.list_commands(None))
    text = PAGES[page].replace("\\\n", "")
    for line in re.findall(rf"(?m)(?:^(?:\$ )?grb-trigger |`grb-trigger |`(?=(?:{names}) ))([^`\n]+)", text):
        name, *arguments = shlex.split(line, comments=True)
        command = cli.get_command(None, name)
        assert command, line
        valid_flags = {flag for option in command.params for flag in option.opts + option.secondary_opts}
        assert {argument for argument in arguments if argument.startswith("--")} <= valid_flags | {"--help"}, line


def test_commands_settings_models_and_public_names_are_documented():
    documented_names = set(re.findall(r"`([\w-]+)[`( ]", "".join(PAGES.values())))
    assert {*cli.list_commands(None), *Settings.model_fields, *MODELS, *grbtrigger.__all__} - documented_names == set()


def test_public_functions_have_introspectable_signatures():
    functions = filter(inspect.isfunction, (getattr(grbtrigger, name) for name in grbtrigger.__all__))
    assert all(inspect.signature(function).parameters for function in functions)


def test_files_referenced_in_architecture_page_exist():
    packages = "grbtrigger", "models", "simulator", "trigger"
    files = [path for package in packages for path in (ROOT / package).rglob("*.py")]
    referenced_files = re.findall(r"`([\w/]+\.py)`", PAGES[ROOT / "docs/architecture.md"])
    assert referenced_files
    assert [name for name in referenced_files if not any(path.match(name) for path in files)] == []


def test_sasl_settings_example_loads(tmp_path):
    (tmp_path / "kafka.yaml").write_text(read_manual_example("telescope.md", "yaml"))
    assert load_settings(tmp_path / "kafka.yaml").sasl_username == "trigger"


def run_python(program, working_directory):
    return subprocess.check_output([sys.executable, "-c", program], cwd=working_directory, text=True).splitlines()


def test_python_scan_example_matches_command_output_in_latin_1_locale(tmp_path, monkeypatch):
    stream = {"pointings": [{"ra": 150, "dec": 30, "duration_s": 60}]}
    stream["bursts"] = [{"ra": 150, "dec": 30.4, "time_s": 40, "flux": 3, "shape": {"type": "gaussian", "sigma_s": 2}}]
    (tmp_path / "scenario.yaml").write_text(str({"streams": [stream]}))
    run_command("simulate", "scenario.yaml", "--out", "runs", "--seed", 1, cwd=tmp_path)
    monkeypatch.setenv("PYTHONIOENCODING", "latin-1")
    stdout = run_command("scan", "runs", "--far", "1/100h", cwd=tmp_path, encoding="utf-8").stdout
    records = re.findall(r"(\S+) #(\d+) .*σ", stdout)
    assert records
    assert [tuple(line.split()[:2]) for line in run_python(read_manual_example("settings.md"), tmp_path)] == records


def run_shell_example(block):
    """Run the block's grb-trigger commands in this process, and return the output of the last."""
    for line in re.findall(r"(?m)^grb-trigger (.*)", block):
        result = CliRunner().invoke(cli, shlex.split(line, comments=True), catch_exceptions=False)
        assert result.exit_code == 0, result.output
    return result.output


@pytest.fixture
def example_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GRB_TRIGGER_SEED", "1")
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # Starting worker processes would take longer than the work.
    return tmp_path


def test_readme_examples_find_the_simulated_bursts_and_afterglow(example_directory):
    _, scan_example, followup_example, _ = read_manual_examples("../README.md", "sh")
    assert run_shell_example(scan_example).count("INITIAL") == 4
    assert (example_directory / "report" / "index.html").is_file()
    run_shell_example(followup_example)
    assert "is detected" in (example_directory / "write-up" / "circular.txt").read_text()


def test_light_curve_example_trains_a_trigger_that_finds_a_burst(example_directory):
    exec(read_manual_example("own-data.md"), {})
    assert run_shell_example(read_manual_examples("own-data.md", "sh")[0]).count("INITIAL") == 1


def test_estimator_example_trains_and_samples(capsys):
    exec(read_manual_example("models.md"), {})
    qnn_accuracy, svm_accuracy, exact_score, glow_score, sampled_score, _ = map(float, capsys.readouterr().out.split())
    assert min(qnn_accuracy, svm_accuracy) > 0.9
    assert exact_score > 0 > glow_score
    assert sampled_score != exact_score
