"""The figures of a follow-up's write-up."""

import numpy as np
from astropy.coordinates import SkyCoord
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from grbtrigger.reports.figures import ALERT_COLOR
from trigger.data.arrays import Bools, Floats
from trigger.data.ebl import compute_ebl_transmission
from trigger.data.flux import KEV_PER_TEV, compute_flux_per_amplitude
from trigger.data.followup_reports import Report
from trigger.data.formatting import format_energy_band
from trigger.data.notices import Notice
from trigger.followup.products import FluxPoints, SignificanceMap, ThetaSquared

_MIN_POINT_SIGMA = 2.0
"""A less significant bin is drawn as an upper limit, as is Gammapy's default."""
_FIGURE_SIZE_IN = (6.4, 4.8)
_MIN_COLOR_SIGMA = 5.0
"""The colour scale reaches at least this, so that the noise of an empty map does not look like sources."""
_MIN_LOG_TIME_RATIO = 10
"""The time axis is logarithmic if the light curve spans this factor in time since the trigger."""
_MIN_TRANSMISSION = 1e-3
"""A limit in a band that the EBL absorbs more than this is left out of the spectrum; it can be 50 decades lower."""
_LIMIT_ARROW_FRACTION = 0.25
_FLUX_UNIT_LABEL = "cm⁻² s⁻¹"


def find_upper_limits(points: FluxPoints, report: Report) -> Bools:
    """Without a detection all bins are limits, because the position was selected for its excess."""
    return (points.sigma < _MIN_POINT_SIGMA) | (not report.detected)


def create_significance_figure(notice: Notice, report: Report, sky_map: SignificanceMap) -> Figure:
    figure, axes = _create_axes(notice, report)
    origin = SkyCoord(report.ra, report.dec, unit="deg")
    positions = SkyCoord(sky_map.ra_deg, sky_map.dec_deg, unit="deg")
    east_deg, north_deg = (offset.deg for offset in origin.spherical_offsets_to(positions))
    limit_sigma = max(_MIN_COLOR_SIGMA, float(np.nanmax(sky_map.sigma)))
    mesh = axes.pcolormesh(
        east_deg,
        north_deg,
        sky_map.sigma,
        cmap="cividis",
        vmin=-_MIN_COLOR_SIGMA / 2,
        vmax=limit_sigma,
        shading="nearest",
    )
    figure.colorbar(mesh, label="significance before trials (σ)")
    # The view is set before the notice's circle is drawn, which can be far larger than the observed field.
    is_tested, margin_deg = np.isfinite(sky_map.sigma), sky_map.pixel_size_deg
    axes.set(
        xlim=(east_deg[is_tested].max() + margin_deg, east_deg[is_tested].min() - margin_deg),
        ylim=(north_deg[is_tested].min() - margin_deg, north_deg[is_tested].max() + margin_deg),
        xlabel=f"degrees east of RA {report.ra:.3f}",
        ylabel=f"degrees north of Dec {report.dec:+.3f}",
        aspect="equal",
    )
    axes.plot(0, 0, "+", color=ALERT_COLOR, label="position of the report")
    if notice.sky_map is None and notice.ra_dec_error:
        offsets = origin.spherical_offsets_to(SkyCoord(notice.ra, notice.dec, unit="deg"))
        centre_deg = (offsets[0].deg, offsets[1].deg)
        axes.add_patch(Circle(centre_deg, notice.ra_dec_error, fill=False, color=ALERT_COLOR, label="notice, 90 %"))
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return figure


def create_theta_squared_figure(notice: Notice, report: Report, histogram: ThetaSquared) -> Figure:
    figure, axes = _create_axes(notice, report)
    edges_deg2, counts = histogram.edges_deg2, histogram.counts
    axes.stairs(histogram.background, edges_deg2, fill=True, color="0.85", label="expected background")
    centres_deg2 = (edges_deg2[1:] + edges_deg2[:-1]) / 2
    axes.errorbar(centres_deg2, counts, np.sqrt(counts), np.diff(edges_deg2) / 2, fmt=".", label="events")
    if report.background_radius:
        label = f"excess {report.excess:.0f} within {report.background_radius:g}°"
        axes.axvline(report.background_radius**2, color=ALERT_COLOR, linestyle="--", linewidth=1, label=label)
    axes.set(
        xlim=edges_deg2[[0, -1]], xlabel=f"θ² from RA {report.ra:.3f}, Dec {report.dec:+.3f} (deg²)", ylabel="events"
    )
    axes.legend()
    return figure


def create_light_curve_figure(notice: Notice, report: Report, points: FluxPoints) -> Figure:
    figure, axes = _create_axes(notice, report)
    is_logarithmic = points.upper.max() > _MIN_LOG_TIME_RATIO * points.upper.min()
    _draw_flux_points(axes, points, report, (points.lower + points.upper) / 2, np.ones(len(points.flux)))
    if is_logarithmic:
        # The first bin can start at the trigger, where a logarithmic axis has no position.
        axes.set(xscale="log", xlim=(0.8 * max(points.lower.min(), points.upper.min() / 10), 1.25 * points.upper.max()))
    band = format_energy_band(report.flux_spectral_band) if report.flux_spectral_band else ""
    axes.set(xlabel=f"seconds after {report.trigger_time[:19]} UTC", ylabel=f"flux, {band} ({_FLUX_UNIT_LABEL})")
    axes.legend()
    return figure


def create_spectrum_figure(notice: Notice, report: Report, points: FluxPoints) -> Figure:
    """Draw E² dN/dE. Within each band, the spectrum has the shape that the report assumes."""
    figure, axes = _create_axes(notice, report)
    index, redshift = report.flux_photon_index or 0.0, report.flux_ebl_redshift or 0.0

    def convert_flux(band_tev: tuple[float, float], energy_tev: Floats) -> Floats:
        """Return E² dN/dE at `energy_tev` for a flux of 1 in the band."""
        shape = energy_tev ** (2 - index) * compute_ebl_transmission(energy_tev, redshift)
        return shape / compute_flux_per_amplitude(band_tev, index, redshift)

    centres_tev = np.sqrt(points.lower * points.upper)
    is_absorbed = compute_ebl_transmission(centres_tev, redshift) < _MIN_TRANSMISSION
    if (is_shown := ~(is_absorbed & find_upper_limits(points, report))).any():
        points, centres_tev = FluxPoints._make(column[is_shown] for column in points), centres_tev[is_shown]
    bands_tev = zip(points.lower.tolist(), points.upper.tolist(), strict=True)
    scales = [convert_flux(band, centre) for band, centre in zip(bands_tev, centres_tev[:, None], strict=True)]
    _draw_flux_points(axes, points, report, centres_tev, np.concatenate(scales))
    # The view is that of the points, because the absorbed model falls by many decades.
    axes.set(xscale="log", ylim=axes.get_ylim(), xlabel="energy (TeV)", ylabel=f"E² dN/dE (TeV {_FLUX_UNIT_LABEL})")
    if report.flux and report.flux_spectral_band:
        low_kev, high_kev = report.flux_spectral_band
        energy_tev = np.geomspace(points.lower.min(), points.upper.max())
        model = report.flux * convert_flux((low_kev / KEV_PER_TEV, high_kev / KEV_PER_TEV), energy_tev)
        label = f"assumed: index {index:g}" + (f", absorbed at z = {redshift:g}" if redshift else "")
        axes.plot(energy_tev, model, color=ALERT_COLOR, linewidth=1, label=label)
    axes.legend()
    return figure


def _create_axes(notice: Notice, report: Report) -> tuple[Figure, Axes]:
    figure = Figure(figsize=_FIGURE_SIZE_IN, layout="constrained")
    name = notice.event_name or f"{notice.ref_instrument} {notice.ref_ID}"
    result = "detected" if report.detected else "not detected"
    figure.suptitle(f"{name}: {result}, {report.significance:.1f}σ after trials", parse_math=False)
    return figure, figure.subplots()


def _draw_flux_points(axes: Axes, points: FluxPoints, report: Report, centres: Floats, scales: Floats) -> None:
    """Draw the fluxes, multiplied by `scales`, on a logarithmic axis."""
    x_errors = np.array([centres - points.lower, points.upper - centres])
    if (rows := ~find_upper_limits(points, report)).any():
        fluxes, errors = (scales * points.flux)[rows], (scales * points.flux_error)[rows]
        axes.errorbar(centres[rows], fluxes, errors, x_errors[:, rows], fmt="o", markersize=4, label="flux ± 1σ")
    if (rows := ~rows).any():
        limits = (scales * points.limiting_flux)[rows]
        arrow_lengths, label = _LIMIT_ARROW_FRACTION * limits, "95 % upper limit"
        axes.errorbar(
            centres[rows], limits, arrow_lengths, x_errors[:, rows], fmt="none", uplims=True, color="0.4", label=label
        )
    axes.set_yscale("log")
