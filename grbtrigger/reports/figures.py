"""Matplotlib figures of alerts."""

import threading
from io import BytesIO
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from grbtrigger.reports.light_curve import rebin_light_curve
from grbtrigger.reports.sky_image import SkyImage, compute_cutout_half_width_deg, extract_cutout
from grbtrigger.reports.text import format_signal
from models.atomic import open_atomic_write
from trigger.data.alerts import Alert
from trigger.data.status import SearchSnapshot, SkyMap

ALERT_COLOR = "#e5484d"
_DPI = 110
"""Makes an alert's figure 1100 pixels wide, which fits a laptop screen without scaling."""
_TIMESTAMP_LENGTH = len("YYYY-MM-DDThh:mm:ss.s")
"""Truncates an ISO 8601 timestamp to tenths of a second."""
_DRAWING_LOCK = threading.Lock()
"""Matplotlib is not thread-safe, and each notification outlet and each download draws in its own thread."""


def save_alert_figure(alert: Alert, snapshot: SearchSnapshot | None, path: Path) -> None:
    """Write a PNG of the light curve and, if the alert has a position, its error circle on `snapshot.sky_map`."""
    content = encode_alert_figure(alert, snapshot.sky_map if snapshot else None)
    with open_atomic_write(path) as file:
        file.write(content)


def encode_alert_figure(alert: Alert, sky_map: SkyMap | None) -> bytes:
    """Return the PNG that `save_alert_figure` writes."""
    buffer = BytesIO()
    with _DRAWING_LOCK:
        _create_alert_figure(alert, sky_map).savefig(buffer, format="png", dpi=_DPI)
    return buffer.getvalue()


def _create_alert_figure(alert: Alert, sky_map: SkyMap | None) -> Figure:
    figure = Figure(figsize=(10, 4), layout="constrained")
    if alert.ra is None:
        draw_light_curve(figure.subplots(), alert)
    else:
        light_curve_axes, sky_axes = figure.subplots(1, 2, width_ratios=(3, 2))
        draw_light_curve(light_curve_axes, alert)
        _draw_error_circle(sky_axes, alert, sky_map)
    flare_suffix = f", flare of {alert.known_source}" if alert.known_source else ""
    retraction_prefix = "RETRACTED: " if alert.alert_type == "retraction" else ""
    peak = alert.peak or alert
    far_bound = "< " if peak.far_is_upper_limit else ""
    figure.suptitle(
        f"{retraction_prefix}{alert.id} #{alert.record_number} ({alert.alert_tense}{flare_suffix})\n"
        f"{format_signal(peak.rate_snr, peak.rate_duration)}, FAR {far_bound}{peak.far:.1e} Hz",
        parse_math=False,
    )
    return figure


def draw_light_curve(axes: Axes, alert: Alert) -> None:
    light_curve = rebin_light_curve(alert)
    edges_s, rate, error = light_curve.edges_s, light_curve.rate, light_curve.error
    axes.stairs(rate, edges_s, baseline=None, color="C0")
    axes.errorbar((edges_s[1:] + edges_s[:-1]) / 2, rate, error, fmt="none", color="C0", linewidth=0.7)
    axes.axhline(0, color="0.7", linewidth=0.7)
    axes.axvline(0, color=ALERT_COLOR, linestyle="--", linewidth=1)
    axes.set(xlabel=f"seconds after {alert.trigger_time[:_TIMESTAMP_LENGTH]} UTC", ylabel="net counts/s")


def draw_sky_image(axes: Axes, image: SkyImage | None, half_width_deg: float) -> None:
    if image:
        mesh = axes.pcolormesh(image.east_deg, image.north_deg, image.significance, cmap="cividis", vmin=0)
        axes.figure.colorbar(mesh, cax=axes.inset_axes((1.03, 0, 0.04, 1)), label="significance (σ)")
    # East is to the left, by astronomical convention.
    axes.set(xlim=(half_width_deg, -half_width_deg), ylim=(-half_width_deg, half_width_deg), aspect="equal")


def _draw_error_circle(axes: Axes, alert: Alert, sky_map: SkyMap | None) -> None:
    cutout = extract_cutout(sky_map, alert)
    draw_sky_image(axes, cutout, compute_cutout_half_width_deg(alert))
    axes.plot(0, 0, "+", color=ALERT_COLOR, markersize=4)
    if alert.ra_dec_error:
        label = f"90 % within {alert.ra_dec_error:.3f}°"
        axes.add_patch(Circle((0, 0), alert.ra_dec_error, fill=False, color=ALERT_COLOR, linewidth=1.5, label=label))
        axes.legend(loc="upper right")
    axes.set(xlabel=f"degrees east of RA {alert.ra:.3f}", ylabel=f"degrees north of Dec {alert.dec:+.3f}")


def save_figure(figure: Figure, path: Path, dpi: int = _DPI) -> None:
    """Write `figure` to `path` as a PNG, atomically."""
    with open_atomic_write(path) as file:
        figure.savefig(file, format="png", dpi=dpi)
