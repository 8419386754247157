"""Plots the reports of `evaluate`."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from grbtrigger.evaluation.baselines import BASELINE_NAMES, STANDARD_BASELINE_NAMES
from grbtrigger.evaluation.efficiency import LIMIT_LABEL
from grbtrigger.evaluation.search_modes import SEARCH_MODES
from grbtrigger.reports.figures import save_figure

_DPI = 90
"""Makes a figure about 900 pixels wide, the width of a page of the manual."""
_FLUX_AXIS_LABEL = "Mean flux [the paper's source]"
_MARKER_SPACING = 1.06
"""Each model's markers are shifted by this factor, so that their error bars do not overlap."""
_RATE_TOLERANCE = 1.5
"""The shaded band marks counts within this factor of the expected count."""


def draw_sensitivity(report: dict[str, Any], output_directory: Path) -> None:
    durations_s = report["durations_s"]
    figure = Figure(figsize=(10, 4), layout="constrained")
    for axes, mode in zip(figure.subplots(1, 2, sharey=True), SEARCH_MODES, strict=True):
        detectors = report[mode.name]["entrants"]
        reference_flux = np.min([detectors[name]["half_flux"] for name in STANDARD_BASELINE_NAMES], axis=0)
        for index, (name, metrics) in enumerate(detectors.items()):
            gain = reference_flux / metrics["half_flux"]
            error = gain * np.divide(metrics.get("half_flux_error", 0), metrics["half_flux"])
            axes.errorbar(durations_s, gain, error, **_get_line_style(name, index))
        title = f"{mode.name.capitalize()}, one false alert in {1 / report[mode.name]['far_hz'] / 3600:g} h"
        axes.set(xscale="log", xlabel="Duration T90 [s]", title=title, ylim=(0.7, None))
    figure.axes[0].set_ylabel("Sensitivity gain over the better baseline")
    _save_with_legend(figure, output_directory / "sensitivity.png")

    _draw_reach_by_redshift(report, output_directory)
    for key, label, file_stem in (
        ("efficiency", "Detection efficiency", "efficiency"),
        ("median_delay_s", "Median delay [s]", "delay"),
    ):
        figure = Figure(figsize=(14, 5.5), layout="constrained")
        for row, mode in zip(figure.subplots(2, len(durations_s)), SEARCH_MODES, strict=True):
            for duration, axes in enumerate(row):
                for index, (name, metrics) in enumerate(report[mode.name]["entrants"].items()):
                    if name != LIMIT_LABEL:
                        values, errors = metrics[key][duration], metrics[f"{key}_error"][duration]
                        axes.errorbar(report["fluxes"][duration], values, errors, **_get_line_style(name, index))
                _format_flux_axis(axes, report["fluxes"][duration], f"{durations_s[duration]:g} s, {mode.name}")
            row[0].set_ylabel(label)
        figure.supxlabel(_FLUX_AXIS_LABEL, size="medium")
        _save_with_legend(figure, output_directory / f"{file_stem}.png")


def draw_false_alerts(report: dict[str, Any], output_directory: Path) -> None:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes, expected = figure.subplots(), np.array(report["expected"])
    for index, (name, counts) in enumerate(report["counted"].items()):
        hours = np.multiply(report["one_in_hours"], _MARKER_SPACING**index)
        axes.errorbar(
            hours, counts / expected, np.sqrt(np.maximum(counts, 1)) / expected, **_get_line_style(name, index)
        )
    axes.axhspan(1 / _RATE_TOLERANCE, _RATE_TOLERANCE, color="0.92")
    axes.set(xscale="log", ylim=(0, 3), xlabel="Stated: one false alert in [h]", ylabel="Counted / expected")
    axes.set_title(f"{report['hours']:,.0f} h of background")
    _save_with_legend(figure, output_directory / "false-alerts.png")


def draw_positions(report: dict[str, Any], output_directory: Path) -> None:
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    axes.plot(
        report["photons"], report["final_offset_deg"], ".", color="0.6", ms=3, label="offset from the true position"
    )
    axes.plot(report["photons"], report["final_radius_deg"], ".", ms=3, label="stated 90 % radius")
    axes.set(xscale="log", yscale="log", xlabel="Photons of the burst", ylabel="Degrees, in the last record")
    _save_with_legend(figure, output_directory / "positions.png")


def _draw_reach_by_redshift(report: dict[str, Any], output_directory: Path) -> None:
    results = sorted(report["by_redshift"], key=lambda result: result["redshift"])
    redshifts = [result["redshift"] for result in results]
    figure = Figure(figsize=(10, 4), layout="constrained")
    for axes, mode in zip(figure.subplots(1, 2, sharey=True), SEARCH_MODES, strict=True):
        for index, name in enumerate(report[mode.name]["entrants"]):
            metrics = [result[mode.name]["entrants"][name] for result in results]
            gains, errors = (
                [each.get(key, 0) for each in metrics] for key in ("gain_over_focus", "gain_over_focus_error")
            )
            axes.errorbar(redshifts, gains, errors, **_get_line_style(name, index))
        axes.set(xlabel="Redshift", title=mode.name.capitalize())
    figure.axes[0].set_ylabel("Sensitivity gain over Poisson-FOCuS")
    _save_with_legend(figure, output_directory / "redshift.png")


def _get_line_style(name: str, index: int) -> dict[str, Any]:
    line = ":" if name == LIMIT_LABEL else "--" if name in BASELINE_NAMES else "-"
    color, marker = ("black", "") if name == LIMIT_LABEL else (f"C{index}", "o")
    return {"label": name, "color": color, "linestyle": line, "marker": marker, "ms": 3, "linewidth": 1.2}


def _format_flux_axis(axes: Axes, fluxes: list[float], title: str) -> None:
    axes.set(xscale="log")
    axes.set_title(title, size="medium")
    axes.minorticks_off()
    axes.set_xticks(fluxes[::4], [f"{flux:.2g}" for flux in fluxes[::4]])


def _save_with_legend(figure: Figure, path: Path) -> None:
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside right center", fontsize="small")
    save_figure(figure, path, _DPI)


FIGURE_WRITERS = {"sensitivity": draw_sensitivity, "false-alerts": draw_false_alerts, "positions": draw_positions}
"""By part of `evaluate`."""
