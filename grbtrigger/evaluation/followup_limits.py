"""How often the follow-up's limit and error circle contain the truth, and the bias of its flux.

`python -m grbtrigger.evaluation.followup_limits` prints the table of docs/followup-method.md.
"""

from typing import NamedTuple

import click
import numpy as np

from grbtrigger.evaluation.followup_streams import (
    DECAY_INDEX,
    compute_final_report,
    create_afterglow,
    create_notice,
    derive_trial_seeds,
    inject_afterglow,
    simulate_wobble_runs,
)
from grbtrigger.monte_carlo import EMPTY_FIELD
from simulator import field
from simulator.spectra import PAPER_AMPLITUDE, PAPER_INDEX
from trigger.data.coordinates import compute_separation_deg
from trigger.data.flux import compute_flux_per_amplitude, select_flux_band_tev
from trigger.followup.settings import FollowUpSettings
from trigger.followup.sky_maps import compute_concentration

_DELAY_S, _RUN_COUNT, _RUN_S = 60.0, 2, 20.0
_LIMIT_SETTINGS = FollowUpSettings(index=PAPER_INDEX, threshold_sigma=30)
"""With this threshold every trial gives a limit, also one that would have been a detection."""


class Case(NamedTuple):
    flux: float
    """The simulator's factor on the paper's spectrum, when the observation starts."""
    redshift: float
    radius_deg: float
    """The notice's 90 % radius. The true position is drawn from its distribution."""
    is_detectable: bool = False


class CaseResult(NamedTuple):
    trial_count: int
    mean_significance: float
    flux_ratio: float
    """The mean of the fitted flux over the true one."""
    containment: float
    """The fraction of limits above the true flux or, for a detectable source, of error circles around the truth."""


CASES = (
    Case(0.04, 0.0, 0),
    Case(0.13, 1.1, 0),
    Case(0.12, 0.42, 0.5),
    Case(0.15, 0.0, 0.5, is_detectable=True),
    Case(0.5, 1.1, 0.5, is_detectable=True),
)


def simulate_case(case: Case, trial_count: int, seed: int) -> CaseResult:
    exponent, stop_s = 1 - DECAY_INDEX, _DELAY_S + _RUN_COUNT * _RUN_S
    mean_decay = _DELAY_S * ((stop_s / _DELAY_S) ** exponent - 1) / exponent / (stop_s - _DELAY_S)
    sigma_deg = np.degrees(compute_concentration(case.radius_deg, 0.9) ** -0.5) if case.radius_deg else 0
    settings, rows = FollowUpSettings(index=PAPER_INDEX) if case.is_detectable else _LIMIT_SETTINGS, []
    for trial_seed in derive_trial_seeds(seed, trial_count):
        rng, batches = np.random.default_rng(trial_seed), simulate_wobble_runs(_RUN_COUNT, _RUN_S, trial_seed)
        x_deg, y_deg = rng.normal(0, sigma_deg, (2, 1))
        ra_deg, dec_deg = field.convert_to_sky(x_deg, y_deg, EMPTY_FIELD)
        burst = create_afterglow(batches, _DELAY_S, case.flux, case.redshift, (ra_deg.item(), dec_deg.item()))
        notice = create_notice(burst.time_s, EMPTY_FIELD, case.radius_deg, case.redshift)
        report = compute_final_report(notice, inject_afterglow(rng, burst, batches), settings)
        band_flux = compute_flux_per_amplitude(select_flux_band_tev(batches[0].response), PAPER_INDEX, case.redshift)
        true_flux = case.flux * PAPER_AMPLITUDE * mean_decay * band_flux
        if report.limiting_flux is not None and not case.is_detectable:
            rows.append((report.significance, (report.flux or 0) / true_flux, report.limiting_flux >= true_flux))
        elif report.ra_dec_error is not None:
            error_deg = compute_separation_deg(ra_deg, dec_deg, (report.ra or 0, report.dec or 0)).item()
            rows.append((report.significance, (report.flux or 0) / true_flux, error_deg <= report.ra_dec_error))
    return CaseResult(len(rows), *np.mean(np.array(rows, dtype=float), axis=0).tolist())


@click.command()
@click.option("--count", default=400, show_default=True, help="Simulated follow-ups in each row.")
@click.option("--seed", default=2000, show_default=True)
def print_table(count: int, seed: int) -> None:
    """Print the coverage of limits and error circles in simulated LST follow-ups."""
    click.echo("| Redshift | Notice's radius | Reports | Mean significance | Fitted / true flux | Contains truth |")
    click.echo("|---" * 6 + "|")
    for index, case in enumerate(CASES):
        result = simulate_case(case, count, seed + index)
        click.echo(
            f"| {case.redshift:g} | {case.radius_deg:g}° "
            f"| {result.trial_count} {'detections' if case.is_detectable else 'limits'} "
            f"| {result.mean_significance:.1f}σ | {result.flux_ratio:.2f} | {100 * result.containment:.1f} % |"
        )


if __name__ == "__main__":
    print_table()
