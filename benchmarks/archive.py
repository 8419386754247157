"""The whole `scan` command on public archives, compared with release 0.1.0, which is taken from the git history."""

import io
import os
import subprocess
import tarfile
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.table import Row, measure_min_duration_s
from tests.support import COMMAND

_RELEASE_COMMIT = "0971a47"
_REPOSITORY = Path(__file__).parent.parent
_REPEAT_COUNT = 5
"""The first of these may compile, and the shortest is reported."""


def generate_rows() -> Iterator[Row]:
    if not (data_directory := os.environ.get("GRB_TRIGGER_TEST_DATA")):
        return
    hess_directory, cta_directory = (Path(data_directory, name).resolve() for name in ("hess-dl3-dr1/data", "cta-1dc"))
    archives = {
        f"{len(list(hess_directory.iterdir()))} H.E.S.S. runs": [hess_directory],
        "a CTA 1DC run": [cta_directory / "gps_baseline_110380.fits", "--irf", cta_directory / "irf_file.fits"],
    }
    with tempfile.TemporaryDirectory() as release_directory:
        _extract_release(Path(release_directory))
        for description, arguments in archives.items():
            # The two alternate, so that a change in the machine's speed affects both.
            scans = [partial(_run_scan, Path(each), arguments) for each in (_REPOSITORY, release_directory)]
            rounds_s = [[measure_min_duration_s(scan, 1) for scan in scans] for _ in range(_REPEAT_COUNT)]
            duration_s, release_duration_s = map(min, zip(*rounds_s, strict=True))
            yield Row(
                f"`scan` of {description}, whole command",
                f"{duration_s:.1f} s",
                f"Release 0.1.0: {release_duration_s:.1f} s",
                release_duration_s / duration_s,
            )


def _extract_release(directory: Path) -> None:
    archive = subprocess.run(["git", "archive", _RELEASE_COMMIT], cwd=_REPOSITORY, stdout=subprocess.PIPE, check=True)
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as tar_file:
        tar_file.extractall(directory)


def _run_scan(source_directory: Path, arguments: list[Path | str]) -> None:
    """``python -m`` imports the package from its working directory, in preference to an installed one."""
    subprocess.run([*COMMAND, "scan", *arguments], cwd=source_directory, capture_output=True, check=True)
