"""What `scan` and `replay` report for an archive with good, partly usable and bad files."""

import csv
import gzip
import resource
import shutil

import pytest
from astropy.io import fits
from astropy.table import Table

import grbtrigger
from tests.brokers import get_broker_flags
from tests.support import parse_json_lines, run_command
from tests.trigger.io import file_faults
from tests.trigger.irf.test_reduction import HESS
from trigger.errors import InputError
from trigger.io.event_files.coverage_table import write_coverage_table
from trigger.io.event_files.file_coverage import FileCoverage


@pytest.fixture(scope="module")
def archive(data_directory, tmp_path_factory):
    directory = tmp_path_factory.mktemp("archive")

    def read_run(obs_id):
        return file_faults.read_hdus(data_directory / f"hess-dl3-dr1/data/hess_dl3_dr1_obs_id_{obs_id:06}.fits.gz")

    (directory / "a_truncated.fits.gz").write_bytes((data_directory / HESS).read_bytes()[:9000])
    file_faults.write_unitless_gev(read_run(20275)).writeto(directory / "b_gev.fits")
    file_faults.repeat_rows(read_run(26964)).writeto(directory / "c_repeated.fits")
    shutil.copy(data_directory / HESS, directory / "d_flare.fits.gz")
    return directory


def test_scan_searches_good_files_lists_bad_ones_and_exits_with_2(archive, tmp_path):
    result = run_command("scan", archive, "--json", "--coverage", tmp_path / "coverage.ecsv", expected_exit_code=2)
    assert parse_json_lines(result.stdout)[0]["known_source"] == "PKS 2155-304"
    # A scan that compiles its kernels takes long enough to log its progress.
    lines = [line for line in result.stderr.splitlines() if not line.startswith("Searching: ")]
    assert len(lines) == 5, result.stderr
    truncated, gev, repeated, summary, error = lines
    assert truncated.startswith(f"Skipped {archive}/a_truncated.fits.gz: not a FITS file")
    assert gev.startswith(f"Skipped {archive}/b_gev.fits: the energies")
    assert repeated.startswith(f"Warning: {archive}/c_repeated.fits: left out")
    assert error.startswith("grb-trigger: 2 of 4 files could not be searched")

    table = Table.read(tmp_path / "coverage.ecsv")
    headers = [fits.getheader(path, "EVENTS") for path in table["path"][1:]]
    assert table["obs_id"].tolist() == [None, 20275, 26964, 33789]
    assert table["photon_count"].tolist() == [0, *(header["NAXIS2"] for header in headers)]
    assert table["searched_s"].tolist() == [0, 0, *(header["ONTIME"] for header in headers[1:])]
    assert table["duplicate_row_count"][2] == headers[1]["NAXIS2"] - 9109
    assert (
        summary == f"1 burst in {sum(table['searched_s']):,.0f} s and {sum(table['searched_photon_count']):,} photons."
    )


def test_python_scan_yields_alerts_and_then_raises_for_bad_files(archive):
    alerts = []
    with pytest.raises(InputError, match=r"2 of 4 files .*a_truncated"):
        alerts.extend(result := grbtrigger.scan(archive))
    assert alerts[0].known_source == "PKS 2155-304"
    assert [bool(file.error) for file in result.coverage] == [True, True, False, False]


def test_skip_bad_files_logs_each_and_raises_only_if_nothing_was_searched(archive, caplog):
    assert list(grbtrigger.scan(archive, skip_bad_files=True))
    assert caplog.text.count("Skipped") == 2
    with pytest.raises(InputError, match="nothing was searched"):
        list(grbtrigger.scan(archive / "b_gev.fits", skip_bad_files=True))


def test_file_without_target_in_its_field_is_bad_if_no_file_has_it(archive):
    with pytest.raises(InputError, match=r"nothing was searched: .*c_repeated\.fits: .*target"):
        list(grbtrigger.scan([archive / "c_repeated.fits"], target=(329.717, -30.226)))


@pytest.mark.parametrize(("files", "cause"), [([], "files is empty"), (iter([]), "files is empty"), (7, "got int")])
def test_scan_without_files_raises(files, cause):
    with pytest.raises(InputError, match=cause):
        grbtrigger.scan(files)


def test_replay_publishes_good_files_and_exits_with_2(archive, embedded_kafka):
    files = archive / "b_gev.fits", archive / "d_flare.fits.gz"
    result = run_command("replay", *files, *get_broker_flags(embedded_kafka), "--json", expected_exit_code=2)
    assert parse_json_lines(result.stdout)[0]["photons"] == pytest.approx(10014, abs=10)
    assert "1 of 2 files could not be replayed" in result.stderr


def test_coverage_option_does_not_overwrite_event_file(archive):
    content = (path := archive / "c_repeated.fits").read_bytes()
    assert "not overwritten" in run_command("scan", "--coverage", path, archive, expected_exit_code=2).stderr
    assert path.read_bytes() == content


@pytest.mark.parametrize("suffix", [".ecsv", ".csv", ".fits"])
def test_coverage_table_round_trips_with_non_ascii_text(tmp_path, suffix):
    files = [FileCoverage(path="größe.fits", error='10°, "off"\nfield'), FileCoverage(path="b", obs_id="20131103103")]
    for _ in range(2):
        write_coverage_table(path := tmp_path / f"coverage{suffix}", files)
    table = Table.read(path)
    assert table["obs_id"].tolist() == [None, 20131103103]
    assert table["reason"][0] == ('10 deg, "off"\\nfield' if suffix == ".fits" else '10°, "off"\\nfield')


@pytest.mark.parametrize("text", ["=1+1", "+1+1", "-1+1", "@SUM(1)", " =1+1", "\t=1+1", "a;=1+1", "a\r=1+1"])
@pytest.mark.parametrize("delimiter", [",", ";"])
def test_no_csv_cell_starts_as_formula(tmp_path, text, delimiter):
    write_coverage_table(path := tmp_path / "coverage.csv", [FileCoverage(path=text, obs_id=text, error=text)])
    with path.open(newline="") as file:
        _, row = csv.reader(file, delimiter=delimiter)
    assert not [cell for cell in row if cell.strip().startswith(("=", "+", "-", "@"))]


@pytest.mark.parametrize("is_compressed", [True, False])
def test_file_of_4_gb_is_refused_from_its_header_under_memory_cap(data_directory, tmp_path, is_compressed):
    chunk_size, chunk_count = 2880 * 28 * 100, 500
    header = fits.getheader(data_directory / HESS, "EVENTS")
    header["NAXIS2"] = chunk_size * chunk_count // header["NAXIS1"]
    headers = (fits.PrimaryHDU().header.tostring() + header.tostring()).encode()
    with (tmp_path / "large.fits").open("wb") as file:
        if is_compressed:
            file.write(gzip.compress(headers) + gzip.compress(bytes(chunk_size)) * chunk_count)
        else:
            file.truncate(file.write(headers) + chunk_size * chunk_count)
    result = run_command(
        "scan",
        tmp_path,
        expected_exit_code=2,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30)),
    )
    assert "HDU EVENTS bring it to 4.03 GB uncompressed, and the limit is 1 GB" in result.stderr
