"""The `followup` command and function, on a simulated pair of wobble runs with one afterglow."""

import json
import re
import shlex
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest
from astropy import units
from astropy.table import Table
from gammapy.data import DataStore
from gammapy.irf import PSF3D, Background2D, EffectiveAreaTable2D, EnergyDispersion2D

import grbtrigger
from grbtrigger.followups.response_irfs import build_irf_tables
from tests.brokers import publish_items
from tests.support import parse_json_lines, read_manual_example, run_command
from trigger.data.response import PSF_FRACTIONS
from trigger.data.timescales import parse_utc
from trigger.errors import InputError
from trigger.io.event_files.reader import read_batches
from trigger.irf.reduction import get_lst_response

T0 = "2025-01-01T22:00:10"
BURST = {"t0": T0, "position": "150,30", "radius": 0.05}
FIGURE_NAMES = {"significance_map.png", "theta_squared.png", "light_curve.png", "spectrum.png"}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    directory = tmp_path_factory.mktemp("followup")
    stream = {"pointings": [{"ra": 150, "dec": dec, "duration_s": 60} for dec in (30.4, 29.6)]}
    stream["bursts"] = [{"ra": 150, "dec": 30, "time_s": 50, "flux": 1, "shape": {"type": "gaussian", "sigma_s": 20}}]
    (directory / "scenario.yaml").write_text(str({"streams": [stream]}))
    run_command("simulate", "scenario.yaml", "--out", "runs", "--seed", 1, cwd=directory)
    return directory / "runs"


@pytest.fixture(scope="module")
def detection(runs, tmp_path_factory):
    """The command's results for the runs and a damaged file."""
    directory = tmp_path_factory.mktemp("detection")
    (directory / "damaged.fits").write_bytes(next(runs.glob("*.fits")).read_bytes()[:20_000])
    flags = [f"--{name}={value}" for name, value in BURST.items()] + ["--out", "out", "--coverage", "coverage.csv"]
    flags += ["--jobs", 2]
    result = run_command("followup", runs, "damaged.fits", *flags, "--json", cwd=directory, expected_exit_code=2)
    return SimpleNamespace(reports=parse_json_lines(result.stdout), stderr=result.stderr, directory=directory)


def count_events_after_trigger(runs):
    return sum(np.count_nonzero(batch.time_s >= parse_utc(T0)) for batch in read_batches([runs]))


def test_bad_file_is_listed_and_the_others_give_a_final_report(detection):
    assert "Skipped damaged.fits" in detection.stderr
    assert [report["is_final"] for report in detection.reports] == [False] * (len(detection.reports) - 1) + [True]
    assert detection.reports[-1]["detected"]
    assert detection.reports[-1]["flux_time_range"] == [0, 110]
    coverage = Table.read(detection.directory / "coverage.csv")
    assert list(coverage["searched_s"]) == [50, 60, 0]


def test_function_returns_the_commands_reports(runs, detection):
    assert json.loads(msgspec.json.encode(grbtrigger.followup(runs, **BURST))) == detection.reports


def test_write_up_of_a_detection_has_its_circular_figures_and_tables(detection):
    output_directory, report = detection.directory / "out", detection.reports[-1]
    assert {path.name for path in output_directory.glob("*.png")} == FIGURE_NAMES
    assert json.loads((output_directory / "report.json").read_text()) == report
    assert f"{report['significance']:.1f} sigma" in " ".join((output_directory / "circular.txt").read_text().split())
    light_curve = Table.read(output_directory / "light_curve.ecsv")
    mean_flux = np.average(light_curve["flux"], weights=light_curve["time_max"] - light_curve["time_min"])
    assert mean_flux == pytest.approx(report["flux"], rel=0.1)


def test_gammapy_reads_the_used_events_from_the_data_store(runs, detection):
    observations = DataStore.from_dir(detection.directory / "out/data_store").get_observations()
    assert sum(len(observation.events.table) for observation in observations) == count_events_after_trigger(runs)
    livetime_s = sum(observation.observation_live_time_duration.to_value("s") for observation in observations)
    assert livetime_s == pytest.approx(detection.reports[-1]["observation_livetime"], abs=0.01)
    assert observations[0].tstart.utc.isot == f"{T0}.000"
    assert observations[0].available_irfs == ["aeff", "edisp", "psf", "bkg"]


def test_time_range_of_a_live_stream_gives_the_reports_of_its_files(runs, embedded_kafka, tmp_path):
    publish_items(embedded_kafka, [("lst", part) for batch in read_batches([runs]) for part in batch.split(5)])
    options = BURST | {"stream": "lst", "start": "2025-01-01T22:00:20", "stop": "2025-01-01T22:01:30"}
    kafka = {"broker": embedded_kafka.broker, "topic_prefix": embedded_kafka.topic_prefix}
    reports = grbtrigger.followup(**options, **kafka, out=tmp_path)
    assert reports == grbtrigger.followup(runs, **options)
    assert reports[-1].flux_time_range == (10, 80)
    # The data store's IRFs are made from the stream's response, and must give the flux again.
    assert len(DataStore.from_dir(tmp_path / "data_store").get_observations()) == 2
    assert grbtrigger.followup(tmp_path / "data_store", **options)[-1].flux == pytest.approx(reports[-1].flux, rel=0.05)


def test_gammapy_evaluates_the_irfs_of_a_response_to_its_values():
    response, true_index, offset_index = get_lst_response(), 20, 2
    tables = {name: Table.read(hdu) for name, hdu in build_irf_tables(response).items()}
    energy = np.sqrt(response.true_energy_edges_tev[true_index : true_index + 2].prod()) * units.TeV
    coordinates = {"energy_true": energy, "offset": response.offset_deg[offset_index] * units.deg}
    area_cm2 = response.area_cm2[true_index, :, offset_index]

    total_area = EffectiveAreaTable2D.from_table(tables["aeff"]).evaluate(**coordinates)
    migrations = response.energy_edges_tev / energy.value
    cumulative = EnergyDispersion2D.from_table(tables["edisp"]).integral("migra", migra=migrations, **coordinates)
    np.testing.assert_allclose(total_area.to_value("cm2") * np.diff(cumulative), area_cm2, atol=0.02 * area_cm2.sum())

    radii_deg = response.psf_radius_deg[:, offset_index]
    expected = np.average([np.interp(0.15, radii, PSF_FRACTIONS) for radii in radii_deg], weights=area_cm2)
    containment = PSF3D.from_table(tables["psf"]).containment(rad=0.15 * units.deg, **coordinates)
    assert float(containment) == pytest.approx(expected, abs=0.02)

    edges = np.geomspace(*response.energy_edges_tev[[0, -1]], 100)[:, None] * units.TeV
    rates = Background2D.from_table(tables["bkg"]).integrate_log_log(
        "energy", energy=edges, offset=coordinates["offset"]
    )
    expected_rate = response.background_per_s_deg2[:, offset_index].sum()
    assert rates.sum().to_value("s-1 deg-2") == pytest.approx(expected_rate, rel=0.02)


def test_each_transient_gets_its_own_write_up_and_an_unobserved_one_gets_no_limit(runs, tmp_path):
    notices = [{"id": "empty", "ra": 151.0, "dec": 30.0}, {"id": "elsewhere", "ra": 10.0, "dec": 30.0}]
    (tmp_path / "notices.json").write_text(
        json.dumps([each | {"mission": "A", "trigger_time": T0} for each in notices])
    )
    *_, limit, unobserved = grbtrigger.followup(runs, tmp_path / "notices.json", out=tmp_path)
    assert (limit.ref_ID, limit.detected, limit.limiting_flux > 0) == ("empty", False, True)
    assert {path.name for path in tmp_path.glob("A_empty/*.png")} == FIGURE_NAMES - {"spectrum.png"}
    assert (unobserved.coverage, unobserved.limiting_flux, unobserved.p_value) == (0, None, None)
    assert {path.name for path in tmp_path.glob("A_elsewhere/*")} == {"circular.txt", "notice.json", "report.json"}
    with pytest.raises(InputError, match=r"circular\.txt exists already"):
        grbtrigger.followup(runs, tmp_path / "notices.json", out=tmp_path)


def test_files_after_the_default_duration_give_a_warning_and_stop_includes_them(runs, caplog):
    options = BURST | {"t0": "2024-12-20"}
    assert grbtrigger.followup(runs, **options)[-1].coverage == 0
    assert "before the end of 2 of 2 files" in caplog.text
    assert grbtrigger.followup(runs, **options, stop="2025-01-02")[-1].detected


@pytest.mark.parametrize(
    ("fields", "options", "message"),
    [
        ({"alert_type": "retraction"}, {}, "A 1 is retracted"),
        ({}, {}, "A 1 has no position"),
        ({"ra": 150, "dec": 30}, {"stop": "2024-01-01"}, "stop must be after"),
        ({"ra": 150, "dec": 30}, {"start": "tonight"}, "start: expected a UTC time"),
        ({"ra": 150, "dec": 30}, {"index": -1}, "setting index"),
    ],
)
def test_unusable_notice_or_option_is_an_error(runs, tmp_path, fields, options, message):
    (tmp_path / "notice.json").write_text(json.dumps({"mission": "A", "id": "1", "trigger_time": T0} | fields))
    with pytest.raises(InputError, match=message):
        grbtrigger.followup(runs, tmp_path / "notice.json", **options)


def test_worked_example_gives_the_manuals_circular_and_gammapy_confirms_its_flux(
    data_directory, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notice.json").write_text(read_manual_example("followup.md", "json"))
    command = read_manual_example("followup.md", "console").replace("\\\n", "").splitlines()[0]
    arguments = shlex.split(command.removeprefix("$ grb-trigger "))
    (tmp_path / arguments[1]).symlink_to(data_directory / "hess-dl3-dr1/data" / arguments[1])
    run_command(*arguments)

    def split_numbers(text):
        parts = re.split(r"([-+]?\d+\.?\d*)", " ".join(text.split()))
        return parts[::2], [float(number) for number in parts[1::2]]

    words, numbers = split_numbers((tmp_path / "write-up/circular.txt").read_text())
    expected_words, expected_numbers = split_numbers(read_manual_example("followup.md", "text"))
    assert words == expected_words
    assert numbers == pytest.approx(expected_numbers, rel=0.15, abs=0.011)

    exec(read_manual_example("followup.md"), {})
    report_flux, gammapy_flux = map(float, capsys.readouterr().out.split())
    assert report_flux == pytest.approx(gammapy_flux, rel=0.1)
