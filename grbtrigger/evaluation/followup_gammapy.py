"""Gammapy's analyses of the same runs: the reference for the follow-up's fluxes and limits.

`python -m grbtrigger.evaluation.followup_gammapy DIRECTORY` prints the comparisons of docs/followup-method.md, from the
directory of the public test data.
"""

import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
from astropy import units as u
from astropy.coordinates import SkyCoord
from gammapy.data import Observation
from gammapy.datasets import Datasets, MapDataset, SpectrumDataset
from gammapy.estimators import FluxPointsEstimator
from gammapy.makers import (
    FoVBackgroundMaker,
    MapDatasetMaker,
    ReflectedRegionsBackgroundMaker,
    SafeMaskMaker,
    SpectrumDatasetMaker,
    WobbleRegionsFinder,
)
from gammapy.maps import MapAxis, RegionGeom, WcsGeom
from gammapy.modeling import Fit
from gammapy.modeling.models import PointSpatialModel, PowerLawSpectralModel, SkyModel
from gammapy.stats import WStatCountsStatistic
from regions import CircleSkyRegion, PointSkyRegion
from scipy.optimize import brentq, minimize_scalar

from grbtrigger.evaluation.followup import count_reflected_regions
from grbtrigger.evaluation.followup_streams import compute_final_report, create_notice, simulate_wobble_runs
from simulator import field
from simulator.files import write_event_files
from simulator.instrument import load_telescope
from simulator.scenario import Acceptance
from trigger.data.coordinates import Position
from trigger.data.flux import KEV_PER_TEV, EnergyBand
from trigger.data.followup_reports import Report
from trigger.followup.photometry import LIMIT_SIGMA, find_threshold_tev
from trigger.followup.settings import FollowUpSettings
from trigger.io.event_files.reader import read_batches

_PIXEL_SIZE_DEG, _MAP_WIDTH_DEG, _EXCLUSION_RADIUS_DEG = 0.04, 4.0, 0.4
"""Coarser and smaller than the maps of most analyses, which makes Gammapy faster."""
_ON_RADIUS_DEG, _WOBBLE_REGION_COUNT = 0.11, 3
"""The usual choices for H.E.S.S. and for MAGIC."""
_FACT_ON_RADIUS_DEG, _FACT_REGION_COUNT = 0.17, 5
"""The RAD_MAX of FACT's IRF, and the off regions that fit on its wobble ring."""
_DELAY_S = 60.0
_LIMIT_INDEX = 2.5
_LIMIT_OBS_IDS = (20561, 21753, 23077, 25443, 26791, 27121, 28967, 29433)
"""H.E.S.S. runs on empty fields."""
_LIMIT_OFFSET_DEG = 0.7
_AMPLITUDE_UNIT, _MAX_AMPLITUDE = 1e-12, 100.0
"""In 1/(cm² s TeV), and in that unit: limits are sought up to three times the Crab Nebula."""
_PRIOR_COUNTS = 1.0
"""Keeps the background of an energy bin without photons above 0."""
_LST_RUN_COUNT, _LST_RUN_S, _LST_SEED = 8, 600, 3000


class Target(NamedTuple):
    name: str
    pattern: str
    """Of its runs, in the directory of the test data."""
    position: Position
    photon_index: float
    is_point_like: bool = False

    def find_paths(self, data_directory: Path) -> list[Path]:
        return sorted(data_directory.glob(self.pattern))


CRAB = Target("Crab, H.E.S.S.", "hess-dl3-dr1/data/*_02352[36].fits.gz", (83.633, 22.0145), 2.6)
PKS_2155 = Target("PKS 2155-304, H.E.S.S.", "hess-dl3-dr1/data/*_0337??.fits.gz", (329.717, -30.226), 3.4)
MAGIC_CRAB = Target("Crab, MAGIC", "magic/*.fits", CRAB.position, 2.4, is_point_like=True)


def build_dataset(paths: Sequence[Path], position: Position) -> MapDataset:
    """Stack the runs, each with a background whose norm and tilt are fitted away from `position`."""
    center, response = SkyCoord(*position, unit="deg"), next(read_batches(paths[:1])).response
    low_tev, high_tev = response.energy_edges_tev[[0, -1]].tolist()
    axis = MapAxis.from_energy_bounds(low_tev * u.TeV, high_tev * u.TeV, 5, per_decade=True)
    true_axis = MapAxis.from_energy_bounds(
        low_tev / 3 * u.TeV, 2 * high_tev * u.TeV, 10, per_decade=True, name="energy_true"
    )
    geometry = WcsGeom.create(skydir=center, binsz=_PIXEL_SIZE_DEG, width=_MAP_WIDTH_DEG, axes=[axis])
    exclusion = ~geometry.to_image().region_mask([CircleSkyRegion(center, _EXCLUSION_RADIUS_DEG * u.deg)])
    stacked = MapDataset.create(geometry, energy_axis_true=true_axis)
    for path in paths:
        observation = Observation.read(path)
        dataset = MapDatasetMaker().run(MapDataset.create(geometry, energy_axis_true=true_axis), observation)
        dataset = SafeMaskMaker(["offset-max"], offset_max=response.radius_deg * u.deg).run(dataset, observation)
        background_maker = FoVBackgroundMaker("fit", exclusion)
        background_maker.default_spectral_model.tilt.frozen = False
        stacked.stack(background_maker.run(dataset))
    return stacked


def create_sky_model(position: Position, index: float) -> SkyModel:
    spectrum = PowerLawSpectralModel(index=index, amplitude="1e-12 cm-2 s-1 TeV-1")
    return SkyModel(spectrum, PointSpatialModel.from_position(SkyCoord(*position, unit="deg")), name="source")


def fit_with_gammapy(dataset: MapDataset, position: Position, index: float, band_tev: EnergyBand) -> float:
    """Return the flux in `band_tev` in 1/(cm² s). The estimator also computes its error and a limit."""
    model = create_sky_model(position, index)
    dataset.models = [model]
    edges = dataset.geoms["geom"].axes["energy"].edges[[0, -1]]
    points = FluxPointsEstimator(edges, "source", n_sigma_ul=LIMIT_SIGMA, selection_optional=["ul"]).run([dataset])
    dataset.models = None
    return points.norm.data.item() * model.spectral_model.integral(*band_tev * u.TeV).to_value("cm-2 s-1")


def compute_gammapy_limit(dataset: MapDataset, position: Position, index: float, band_tev: EnergyBand) -> float:
    """Return the flux at which Gammapy's fit statistic exceeds its minimum over fluxes ≥ 0 by `LIMIT_SIGMA`².

    `FluxPointsEstimator` is not used, because Minuit stops at a bound of 0 also where the minimum lies above it.
    """
    model = create_sky_model(position, index)
    dataset.models = [model]
    amplitude = model.spectral_model.amplitude

    def compute_statistic(value: float) -> float:
        amplitude.value = value * _AMPLITUDE_UNIT
        return dataset.stat_sum()

    best = minimize_scalar(compute_statistic, bounds=(0, _MAX_AMPLITUDE), method="bounded")
    limit = brentq(lambda value: compute_statistic(value) - best.fun - LIMIT_SIGMA**2, best.x, _MAX_AMPLITUDE)
    amplitude.value = limit * _AMPLITUDE_UNIT
    return model.spectral_model.integral(*band_tev * u.TeV).to_value("cm-2 s-1")


def fit_reflected_regions(
    paths: Sequence[Path], target: Target, band_tev: EnergyBand, use_safe_energies: bool
) -> float:
    """Return the flux from a joint 1D fit. The safe energies are those that the files' headers state."""
    center = SkyCoord(*target.position, unit="deg")
    region = PointSkyRegion(center) if target.is_point_like else CircleSkyRegion(center, _ON_RADIUS_DEG * u.deg)
    low_tev = 0.08 if target.is_point_like else 0.2
    axis = MapAxis.from_energy_bounds(low_tev, 40, 10, unit="TeV", per_decade=True)
    true_axis = MapAxis.from_energy_bounds(low_tev / 4, 100, 20, unit="TeV", per_decade=True, name="energy_true")
    empty = SpectrumDataset.create(RegionGeom.create(region, axes=[axis]), energy_axis_true=true_axis)
    makers = (
        SpectrumDatasetMaker(["counts", "exposure", "edisp"], containment_correction=not target.is_point_like),
        ReflectedRegionsBackgroundMaker(WobbleRegionsFinder(_WOBBLE_REGION_COUNT) if target.is_point_like else None),
        SafeMaskMaker(["aeff-default" if use_safe_energies else "offset-max"]),
    )
    datasets = Datasets()
    for path in paths:
        dataset, observation = empty.copy(name=path.name), Observation.read(path)
        for maker in makers:
            dataset = maker.run(dataset, observation)
        datasets.append(dataset)
    spectrum = PowerLawSpectralModel(index=target.photon_index)
    spectrum.index.frozen = True
    datasets.models = [SkyModel(spectrum)]
    Fit().run(datasets)
    return spectrum.integral(*band_tev * u.TeV).to_value("cm-2 s-1")


def follow_up_files(paths: Sequence[Path], position: Position, index: float) -> tuple[Report, EnergyBand]:
    """Return the final report of an exact position, and its band in TeV."""
    batches = list(read_batches(paths))
    notice = create_notice(batches[0].start_s - _DELAY_S, position)
    report = compute_final_report(notice, batches, FollowUpSettings(index=index))
    if not report.flux_spectral_band:
        raise ValueError(f"{paths[0]} does not cover the position {position}: {report.reason}")
    return report, (report.flux_spectral_band[0] / KEV_PER_TEV, report.flux_spectral_band[1] / KEV_PER_TEV)


def normalize_energy_bins(dataset: MapDataset, position: Position) -> None:
    """Scale the background of each energy bin to its counts away from `position`, as the follow-up does.

    A fitted norm and tilt leave errors of 10 % near the LSTs' threshold, which would dominate a limit.
    """
    separation = dataset.counts.geom.separation(SkyCoord(*position, unit="deg"))
    is_used = dataset.mask_safe.data & (separation > _EXCLUSION_RADIUS_DEG * u.deg)
    observed, expected = (
        (each.data * is_used).sum(axis=(1, 2), keepdims=True, dtype=float) + _PRIOR_COUNTS
        for each in (dataset.counts, dataset.background)
    )
    dataset.background.data = dataset.background.data * observed / expected


def generate_limit_ratios(path: Path, position_count: int) -> Iterator[float]:
    """Yield the follow-up's limit over Gammapy's, at positions on a ring around the pointing of an empty field.

    Both use the energies above the follow-up's threshold.
    """
    batch = next(read_batches([path]))
    offsets = _LIMIT_OFFSET_DEG * np.exp(2j * np.pi * np.arange(position_count) / position_count)
    ra_deg, dec_deg = field.convert_to_sky(offsets.real, offsets.imag, batch.pointing)
    for position in zip(ra_deg.tolist(), dec_deg.tolist(), strict=True):
        report, band_tev = follow_up_files([path], position, _LIMIT_INDEX)
        dataset = build_dataset([path], position)
        normalize_energy_bins(dataset, position)
        energies_tev = dataset.counts.geom.axes["energy"].center.to_value("TeV")
        dataset.mask_safe.data[energies_tev < find_threshold_tev(batch.response)] = False
        yield (report.limiting_flux or np.nan) / compute_gammapy_limit(dataset, position, _LIMIT_INDEX, band_tev)


def format_limit_row(label: str, paths: Iterable[Path]) -> str:
    ratios = np.array([ratio for path in paths for ratio in generate_limit_ratios(path, 3)])
    cells = len(ratios), f"{np.median(ratios):.2f}", np.count_nonzero(abs(ratios - 1) <= 0.2)
    return f"| {label} | {' | '.join(map(str, cells))} | {ratios.min():.2f} to {ratios.max():.2f} |"


def compare_fact_significances(data_directory: Path) -> tuple[float, float]:
    """Return the Crab's significance in FACT's runs: the follow-up's after its trials, and that of Li & Ma."""
    directory = data_directory / "fact"
    batches = list(read_batches(sorted(directory.glob("*_dl3.fits")), directory / "fact_irf.fits"))
    report = compute_final_report(create_notice(batches[0].start_s - _DELAY_S, CRAB.position), batches)
    counts = [
        count_reflected_regions(
            batch.ra_deg, batch.dec_deg, batch.pointing, CRAB.position, _FACT_ON_RADIUS_DEG, _FACT_REGION_COUNT
        )
        for batch in batches
    ]
    n_on, n_off = np.sum(counts, axis=0)
    return report.significance or 0.0, float(WStatCountsStatistic(n_on, n_off, 1 / _FACT_REGION_COUNT).sqrt_ts)


@click.command()
@click.argument("data_directory", type=click.Path(exists=True, file_okay=False, path_type=Path))
def print_comparison(data_directory: Path) -> None:
    """Print the follow-up's fluxes and limits over Gammapy's."""
    click.echo(
        "| Source | Significance | Over the 3D fit | Over the 1D fit | The same, safe energies |\n" + "|---" * 5 + "|"
    )
    for target in CRAB, PKS_2155, MAGIC_CRAB:
        paths, index = target.find_paths(data_directory), target.photon_index
        report, band_tev = follow_up_files(paths, target.position, index)
        fluxes = [np.nan, fit_reflected_regions(paths, target, band_tev, use_safe_energies=False), np.nan]
        if not target.is_point_like:
            fluxes[0] = fit_with_gammapy(build_dataset(paths, target.position), target.position, index, band_tev)
            fluxes[2] = fit_reflected_regions(paths, target, band_tev, use_safe_energies=True)
        cells = " | ".join("" if np.isnan(flux) else f"{(report.flux or 0) / flux:.2f}" for flux in fluxes)
        click.echo(f"| {target.name} | {report.significance:.1f}σ | {cells} |")
    followup_sigma, li_ma_sigma = compare_fact_significances(data_directory)
    click.echo(f"\nCrab, FACT: {followup_sigma:.1f}σ, and {li_ma_sigma:.1f}σ by Li & Ma")
    print_limit_table(data_directory)


def print_limit_table(data_directory: Path) -> None:
    click.echo("\n| Limits over Gammapy's | Positions | Median | Within 20 % | Range |\n" + "|---" * 5 + "|")
    paths = [data_directory / f"hess-dl3-dr1/data/hess_dl3_dr1_obs_id_{obs_id:06}.fits.gz" for obs_id in _LIMIT_OBS_IDS]
    click.echo(format_limit_row("H.E.S.S. runs on empty fields", paths))
    with tempfile.TemporaryDirectory() as directory:
        # Gammapy's background model cannot follow a tilted acceptance.
        batches = simulate_wobble_runs(_LST_RUN_COUNT, _LST_RUN_S, _LST_SEED, Acceptance())
        write_event_files((("lst", batch) for batch in batches), load_telescope().irfs, Path(directory))
        click.echo(format_limit_row("Simulated LST runs", sorted(Path(directory).glob("*.fits"))))


if __name__ == "__main__":
    print_comparison()
