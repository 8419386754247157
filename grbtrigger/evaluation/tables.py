"""The reports of `evaluate` as tables of text."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from grbtrigger.evaluation.search_modes import SEARCH_MODES

_SENSITIVITY_COLUMNS = {
    "gain": "Times fainter",
    "gain_over_focus": "than FOCuS",
    "gain_over_tuned": "than tuned cuts",
    "limit_fraction": "Of the limit",
    "delay_ratio": "Delay / baseline's",
    "delay_ratio_same_bursts": "on the same bursts",
}


class Table(NamedTuple):
    header: list[str]
    rows: list[list[str]]


def _format_metric(metrics: dict[str, Any], key: str, decimals: int = 2) -> str:
    error = f" ± {metrics[f'{key}_error']:.{decimals}f}" if f"{key}_error" in metrics else ""
    return f"{metrics[key]:.{decimals}f}{error}" if key in metrics else ""


def _build_sensitivity_tables(report: dict[str, Any]) -> Iterator[Table]:
    for result in report["by_redshift"]:
        for mode in SEARCH_MODES:
            detectors = result[mode.name]["entrants"].items()
            rows = [
                [name, *(_format_metric(metrics, key) for key in _SENSITIVITY_COLUMNS)] for name, metrics in detectors
            ]
            yield Table(
                [f"{mode.name.capitalize()}, redshift {result['redshift']:g}", *_SENSITIVITY_COLUMNS.values()], rows
            )


def _build_false_alert_tables(report: dict[str, Any]) -> Iterator[Table]:
    rows = [["expected", *(f"{count:.1f}" for count in report["expected"])]]
    rows += [[name, *map(str, counts)] for name, counts in report["counted"].items()]
    yield Table(
        [f"False alerts in {round(report['hours'], 1):,g} h", *(f"1/{h} h" for h in report["one_in_hours"])], rows
    )


def _build_position_tables(report: dict[str, Any]) -> Iterator[Table]:
    rows = [
        ["Contains the burst in the first record", f"{report['initial_coverage']:.1%}"],
        ["Contains the burst in the last record", f"{report['final_coverage']:.1%}"],
    ]
    if radius_deg := report["radius_deg_at_200_photons"]:
        rows.append(["Last value for 200 photons in a few seconds", f"{radius_deg:.3f}°"])
    yield Table([f"The 90 % radius of {report['bursts']} bursts", ""], rows)


def _build_artefact_tables(report: dict[str, Any]) -> Iterator[Table]:
    rows = []
    for name, alerted in report["alerted"].items():
        passed = report["passed_maximum"][name]
        rows.append([name, *map("{} / {}".format, [*alerted, sum(alerted)], [*passed, sum(passed)], strict=True)])
    yield Table([f"Alerted / passed the bare maximum ({report['background']})", *report["types"], "all"], rows)


def _build_veto_tables(report: dict[str, Any]) -> Iterator[Table]:
    for name, found in report["found"].items():
        rows = [
            [condition, *map("{} ({})".format, found_counts, vetoed_counts, strict=True)]
            for condition, found_counts, vetoed_counts in zip(
                report["conditions"], found, report["vetoed"][name], strict=True
            )
        ]
        flux_labels = (f"{flux:,}×" for flux in report["relative_fluxes"])
        yield Table([f"{name}: found (vetoed) of {report['bursts_a_point']}", *flux_labels], rows)


def _build_shot_tables(report: dict[str, Any]) -> Iterator[Table]:
    rows = []
    for name, results in report["entrants"].items():
        for negatives, result in results.items():
            losses = [_format_metric(metrics, "auc_loss", decimals=3) for metrics in result["sampled"]]
            cells = [f"{result['exact_auc']:.3f}", *(losses or [""] * len(report["error_rates"]))]
            rows.append([f"{name} against {negatives}", *cells])
    loss_labels = (f"Loss, noise {error_rate:g}" for error_rate in report["error_rates"])
    yield Table([f"Area under the ROC curve, {report['shots']:,} shots", "Exact", *loss_labels], rows)


def _build_followup_tables(report: dict[str, Any]) -> Iterator[Table]:
    rows = [
        [
            f"From {row['delay_s']:,.0f} s for {row['duration_s']:,.0f} s, redshift {row['redshift']:g}",
            *(f"{row[key]:.3g}" for key in ("followup_flux", "li_ma_flux")),
            *(_format_metric(row, key) for key in ("gain", "ideal_gain")),
        ]
        for row in report["afterglows"]
    ]
    yield Table(["Afterglow", "Follow-up's flux", "Li & Ma's flux", "Times fainter", "Ideal"], rows)


TABLE_BUILDERS: dict[str, Callable[[dict[str, Any]], Iterator[Table]]] = {
    "sensitivity": _build_sensitivity_tables,
    "false-alerts": _build_false_alert_tables,
    "positions": _build_position_tables,
    "artefacts": _build_artefact_tables,
    "veto": _build_veto_tables,
    "shots": _build_shot_tables,
    "followup": _build_followup_tables,
}
"""By part of `evaluate`."""
