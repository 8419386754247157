"""The static report of ``scan --report``. Its tables are plain HTML, and its burst cards are those of the live page."""

import shutil
from collections.abc import Iterable, Sequence
from html import escape
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

import msgspec

from grbtrigger.reports.burst import describe_burst
from grbtrigger.reports.figures import encode_alert_figure
from grbtrigger.reports.text import format_false_alarm_rate
from grbtrigger.scanning.candidates import Candidate, rank_candidates
from models.atomic import open_atomic_write
from trigger.data.coverage import Coverage
from trigger.errors import InputError, escape_unprintable
from trigger.io.alert_formats import DEFAULT_IVORN, encode_voevent
from trigger.io.event_files.coverage_report import describe_omissions
from trigger.io.event_files.file_coverage import FileCoverage
from trigger.io.event_files.reader import EventFileReader
from trigger.search.pipeline import Search

_STATIC_DIRECTORY = Path(str(files("grbtrigger.reports") / "static"))
_ASSET_PATHS = [
    *(
        _STATIC_DIRECTORY / name
        for name in ("burst_card.css", "report.css", "dom.js", "plots.js", "burst_card.js", "report.js")
    ),
    Path(str(files("plotly") / "package_data" / "plotly.min.js")),
]
_GENERATOR_TAG = b'<meta name="generator" content="grb-trigger" />'


def prepare_report_directory(directory: Path) -> None:
    """Create `directory` with the scripts and styles, so that a fault in it shows before the search."""
    index_path = directory / "index.html"
    if index_path.exists() and _GENERATOR_TAG not in index_path.read_bytes():
        raise InputError(f"{index_path} exists and is not a report of grb-trigger, so it is not overwritten")
    for name in "assets", "bursts":
        (directory / name).mkdir(parents=True, exist_ok=True)
    for path in _ASSET_PATHS:
        shutil.copyfile(path, directory / "assets" / path.name)


def write_report(
    directory: Path, candidates: Sequence[Candidate], reader: EventFileReader, total: Coverage, search: Search
) -> None:
    """Write ``index.html``, and each burst's records and picture, into a prepared directory."""
    bursts = []
    for candidate in rank_candidates(candidates):
        _write_burst_files(directory / "bursts", candidate)
        obs_id = reader.coverage_by_run[candidate.find_run(reader.coverage_by_run)].obs_id
        bursts.append(describe_burst(candidate.records, candidate.sky_map) | {"obs_id": obs_id})
    page = Template((_STATIC_DIRECTORY / "report.html").read_text(encoding="utf-8")).substitute(
        summary=_format_text(_summarize_scan(len(bursts), reader.coverage, total, search.settings.far)),
        problem=_format_text(_describe_unsearched_files(reader.coverage)),
        settings=_format_text(_describe_settings(search)),
        candidate_table=_format_candidate_table(bursts) if bursts else "<p>None.</p>",
        coverage_table=_format_coverage_table(reader.coverage),
        cards="\n".join(map(_format_card, bursts)),
    )
    with open_atomic_write(directory / "index.html") as file:
        file.write(page.encode())


def _write_burst_files(directory: Path, candidate: Candidate) -> None:
    """An id consists of digits, letters and a hyphen, so it is valid in a file name and in a URL."""
    records, burst_id = candidate.records, candidate.records[0].id
    (directory / f"{burst_id}.png").write_bytes(encode_alert_figure(candidate.peak_record, candidate.sky_map))
    (directory / f"{burst_id}.json").write_bytes(msgspec.json.encode(records))
    (directory / f"{burst_id}.xml").write_bytes(encode_voevent(records[-1], DEFAULT_IVORN))
    for record in records:
        (directory / f"{burst_id}-{record.record_number}.json").write_bytes(msgspec.json.encode(record))
        (directory / f"{burst_id}-{record.record_number}.xml").write_bytes(encode_voevent(record, DEFAULT_IVORN))


def _summarize_scan(burst_count: int, coverage: list[FileCoverage], total: Coverage, far_hz: float) -> str:
    if not total.searched_s:
        return "Nothing was searched."
    file_count = sum(file.searched_s > 0 for file in coverage)
    return (
        f"{burst_count} burst{'s' * (burst_count != 1)} in {total.searched_s:,.0f} s and "
        f"{total.searched_photon_count:,} photons, from {file_count} of {len(coverage)} files. "
        f"The expected number of false alarms is {far_hz * total.searched_s:.2g}."
    )


def _describe_unsearched_files(coverage: list[FileCoverage]) -> str:
    count = sum(file.searched_s <= 0 for file in coverage)
    return f"Files not searched: {count}. The coverage table gives the causes." if count else ""


def _describe_settings(search: Search) -> str:
    settings = search.settings
    region = "RA {:.4f}, Dec {:+.4f} only".format(*settings.target) if settings.target else "the whole field"
    return (
        f"grb-trigger {version('grb-trigger')}, model {search.model.name} ({search.model.hash}). Searched: {region}. "
        f"False alarms: {format_false_alarm_rate(settings.far)}. Known sources: {settings.known_sources}."
    )


def _format_candidate_table(bursts: list[dict[str, Any]]) -> str:
    rows = []
    for rank, burst in enumerate(bursts, 1):
        position = burst["position"] and burst["position"]["degrees"]
        cells = position, *(burst[key] for key in ("signal", "false_alarm_rate", "flux", "known_source", "obs_id"))
        link = f'<a href="#{escape(burst["id"])}">{escape(burst["id"])}</a>'
        rows.append([str(rank), link, *map(_format_text, cells)])
    return _format_table(["Rank", "Burst", "RA Dec (deg)", "Peak", "False alarms", "Flux", "Flare of", "Run"], rows)


def _format_coverage_table(coverage: list[FileCoverage]) -> str:
    """List the files that were not searched first, and then those with a remark."""
    rows = []
    for file in sorted(
        coverage, key=lambda file: (file.searched_s > 0, not (describe_omissions(file) or file.warnings))
    ):
        searched = f"{file.searched_s:,.0f}" if file.searched_s > 0 else '<b class="problem">not searched</b>'
        remarks = "; ".join(describe_omissions(file) + sorted(file.warnings))
        counts = [f"{file.observed_s:,.0f}", searched, f"{file.searched_photon_count:,}"]
        rows.append([_format_text(str(file.path)), _format_text(file.obs_id), *counts, _format_text(remarks)])
    return _format_table(["File", "Run", "Observed (s)", "Searched (s)", "Photons searched", "Remarks"], rows)


def _format_table(titles: list[str], rows: Iterable[list[str]]) -> str:
    """The cells are HTML."""
    header = "".join(f"<th>{title}</th>" for title in titles)
    body = "\n".join(f"<tr>{''.join(f'<td>{cell}</td>' for cell in row)}</tr>" for row in rows)
    return f'<div class="table"><table><thead><tr>{header}</tr></thead><tbody>\n{body}\n</tbody></table></div>'


def _format_card(burst: dict[str, Any]) -> str:
    """Return a picture, which report.js replaces with the card."""
    burst_id, document = escape(burst["id"]), escape(msgspec.json.encode(burst).decode())
    picture = f'<img src="bursts/{burst_id}.png" alt="Burst {burst_id}" loading="lazy" />'
    return f'<section id="{burst_id}" data-burst="{document}">{picture}</section>'


def _format_text(text: str | None) -> str:
    return escape(escape_unprintable(text or ""))
