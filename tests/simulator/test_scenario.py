"""Loading and validation of scenario files."""

import textwrap

import numpy as np
import pytest

from simulator.run import simulate_scenario
from simulator.scenario import load_scenario
from tests.simulator.helpers import simulate_events
from tests.support import read_manual_examples
from trigger.data.truth import Truth
from trigger.errors import InputError

SCENARIO_HEADER = "streams:\n  - pointings: [{ra: 150, dec: 30, duration_s: 100}]\n"


def write_burst_scenario(tmp_path, burst_fields):
    path = tmp_path / "scenario.yaml"
    path.write_text(
        SCENARIO_HEADER
        + f"    background_scale: 0\n    bursts:\n      - {{ra: 150, dec: 30, time_s: 20, {burst_fields}}}\n"
    )
    return path


def test_compound_gammapy_spectrum_applies_cutoff(tmp_path):
    power_law = (
        "{type: pl, parameters: [{name: index, value: 2}, {name: amplitude, value: 3e-7, unit: cm-2 s-1 TeV-1}]}"
    )
    cutoff = "{type: ExpCutoffPowerLawNormSpectralModel, parameters: [{name: lambda_, value: 2, unit: TeV-1}]}"
    compound = f"{{type: CompoundSpectralModel, model1: {power_law}, model2: {cutoff}, operator: mul}}"
    counts = []
    for spectrum in power_law, compound:
        scenario = load_scenario(
            write_burst_scenario(tmp_path, f"shape: {{type: gaussian, sigma_s: 5}}, spectrum: {spectrum}")
        )
        counts.append((abs(simulate_events(scenario)["energy_tev"] - 0.5) < 0.1).sum())
    assert counts[1] / counts[0] == pytest.approx(np.exp(-2 * 0.49), rel=0.15)


def test_light_curve_path_is_relative_to_scenario_file(tmp_path):
    (tmp_path / "curve.csv").write_text("\ufeffGRB 1\r\nTime s;Flux;note\r\n0;0;\r\n\r\n4;2;peak\r\n10;0;\r\n")
    scenario = load_scenario(write_burst_scenario(tmp_path, "shape: {type: table, file: curve.csv}"))
    assert scenario.streams[0].bursts[0].shape.integrate(10) == pytest.approx(10)


@pytest.mark.parametrize(
    ("burst_fields", "message"),
    [
        ("shape: {type: gaussian, sigma: 5}", "streams.0.bursts.0.shape.gaussian.sigma: unknown key"),
        ("shape: {type: gaussian, sigma_s: -5}", "sigma_s: Input should be greater"),
        ("shape: {type: gaussian, sigma_s: .nan}", "sigma_s: Input should be"),
        ("shape: {type: box}", "expected tags: 'gaussian', 'fred'"),
        ("shape: {type: gaussian, sigma_s: 5}, ra: 10", "line 5: not valid YAML: 'ra' is given twice"),
        ("shape: {type: gaussian, sigma_s: 5}, spectrum: {type: steep}", "not a Gammapy spectral model"),
        ("shape: {type: gaussian, sigma_s: 5}, spectrum: {type: pl, index: 3}", "unknown key index"),
        (
            "shape: {type: gaussian, sigma_s: 5}, spectrum: {type: pl, parameters: [{name: gamma, value: 3}]}",
            "unknown parameter gamma",
        ),
        (
            "shape: {type: gammapy, stop_s: 9, model: {type: powerlaw, parameters: [{name: alpha, value: -1}]}}",
            "not finite",
        ),
        ("shape: {type: table, points: [{time_s: 1, flux: 1}, {time_s: 1, flux: 2}]}", "the same time_s"),
        ("shape: [", "not valid YAML"),
    ],
)
def test_validation_error_names_file_and_key(tmp_path, burst_fields, message):
    with pytest.raises(InputError, match=r"scenario\.yaml") as error_info:
        load_scenario(write_burst_scenario(tmp_path, burst_fields))
    assert message in str(error_info.value)


def test_unknown_scenario_error_lists_built_in_names():
    with pytest.raises(InputError, match="demo, night, paper, shadow"):
        load_scenario("papre")


def test_leading_zero_is_not_parsed_as_octal(tmp_path):
    (tmp_path / "scenario.yaml").write_text(SCENARIO_HEADER.replace("30", "030"))
    assert load_scenario(tmp_path / "scenario.yaml").streams[0].pointings[0].dec == 30


def test_manual_example_produces_its_burst(tmp_path):
    (tmp_path / "example.yaml").write_text(read_manual_examples("simulator.md", "yaml")[0])
    items = simulate_scenario(load_scenario(tmp_path / "example.yaml"), 1, batch_s=600)
    assert [item.name for _, item in items if isinstance(item, Truth)] == ["mine"]


def test_manual_fragments_are_valid_keys_of_a_stream(tmp_path):
    scenario, *fragments = read_manual_examples("simulator.md", "yaml")
    header = scenario.partition("    clouds:")[0]
    (tmp_path / "example.yaml").write_text(header + textwrap.indent("".join(fragments), "    "))
    (stream,) = load_scenario(tmp_path / "example.yaml").streams
    assert stream.model_fields_set == {"name", "pointings", "random_bursts", "bursts", "artefacts", "daq_faults"}


def test_sexagesimal_position_is_not_parsed_as_base_60_number(tmp_path):
    (tmp_path / "scenario.yaml").write_text(SCENARIO_HEADER.replace("150", "05:34.5").replace("30", "-00:30.5"))
    pointing = load_scenario(tmp_path / "scenario.yaml").streams[0].pointings[0]
    assert (pointing.ra, pointing.dec) == pytest.approx((15 * (5 + 34.5 / 60), -30.5 / 60))


@pytest.mark.parametrize(
    ("start", "expected_hour"),
    [
        ("20250304", 0),
        ("2025-03-04", 0),
        ("60738.875", 21),
        ("2025-03-04 21:00 UTC", 21),
        ("2025-03-04T22:00:00+01:00", 21),
    ],
)
def test_start_accepts_dates_and_mjd(tmp_path, start, expected_hour):
    (tmp_path / "scenario.yaml").write_text(f"start: {start}\n{SCENARIO_HEADER}")
    assert load_scenario(tmp_path / "scenario.yaml").start.isoformat() == f"2025-03-04T{expected_hour:02}:00:00"


@pytest.mark.parametrize("start", ["2025-02-30", "1741122000"])
def test_invalid_start_error_names_key_and_value(tmp_path, start):
    (tmp_path / "scenario.yaml").write_text(f"start: {start}\n{SCENARIO_HEADER}")
    with pytest.raises(InputError, match=f"start: expected a UTC time.*{start}"):
        load_scenario(tmp_path / "scenario.yaml")
