"""Checks that a run's IRFs belong to its events."""

import math

import numpy as np

from trigger.data.arrays import Floats
from trigger.data.response import COSMIC_RAY_INDEX, Response
from trigger.fits import FileError
from trigger.io.event_files.runs import Run

_THRESHOLD_QUANTILE = 0.1
"""The energy threshold is taken as this quantile of the reconstructed energies."""
_SAMPLE_SIZE, _MIN_EVENT_COUNT = 2000, 50
"""Between these numbers of events, the threshold has an error of 1 to 10 %."""
_MAX_THRESHOLD_FACTOR = 2.0
"""The public H.E.S.S., MAGIC, FACT and CTA runs agree with their IRFs within a factor of 1.5."""
_UNIT_ERROR_FACTOR = 30.0
"""Halfway, on a logarithmic scale, to the factor between GeV and TeV."""
_MAX_AIRMASS_FACTOR = 1.3
"""The threshold grows about as the airmass to the power 2.5, so this factor doubles it."""


def find_energy_mismatch(run: Run, energy_tev: Floats, response: Response) -> str | None:
    """Return a warning if the events' energy threshold is not that of the IRFs. Raise `FileError` for a unit error."""
    sample_tev, edges_tev = energy_tev[:: 1 + len(energy_tev) // _SAMPLE_SIZE], response.energy_edges_tev
    threshold_tev, median_tev = np.quantile(sample_tev, [_THRESHOLD_QUANTILE, 0.5])
    if not response.is_imaging:
        is_unit_error = not ((energy_tev >= edges_tev[0]) & (energy_tev < edges_tev[-1])).any()
        factor = expected_tev = 1.0
    else:
        # The events are background or a bright source, so the nearer of the two predictions is compared.
        predictions = response.background_per_s_deg2, response.compute_signal_per_s(1, COSMIC_RAY_INDEX)
        thresholds_tev = [_compute_threshold_tev(rates @ response.offset_deg, edges_tev) for rates in predictions]
        expected_tev = np.clip(threshold_tev, min(thresholds_tev), max(thresholds_tev))
        factor = max(threshold_tev / expected_tev, expected_tev / threshold_tev)
        is_unit_error = factor > _UNIT_ERROR_FACTOR and not edges_tev[0] <= median_tev < edges_tev[-1]
    if is_unit_error:
        raise FileError(
            run.path,
            f"the energies in column ENERGY of {run.table_description} have a median of {median_tev:.3g} TeV, but the "
            f"response covers {edges_tev[0]:.3g} to {edges_tev[-1]:.3g} TeV; check the column's unit (TUNIT)",
        )
    if factor > _MAX_THRESHOLD_FACTOR and len(sample_tev) >= _MIN_EVENT_COUNT:
        return (
            f"the energy threshold is {threshold_tev:.2g} TeV in the events but {expected_tev:.2g} TeV in the IRFs; "
            "IRFs of another zenith angle or other cuts lower the sensitivity"
        )
    return None


def find_zenith_mismatch(run: Run, irf_zenith_deg: float | None) -> str | None:
    if run.zenith_deg is None or irf_zenith_deg is None:
        return None
    low, high = sorted(math.cos(math.radians(angle_deg)) for angle_deg in (run.zenith_deg, irf_zenith_deg))
    if high <= _MAX_AIRMASS_FACTOR * low:
        return None
    return f"the zenith angle is {run.zenith_deg:.0f}° for the events (ALT_PNT) but {irf_zenith_deg:.0f}° for the IRFs"


def _compute_threshold_tev(band_rates: Floats, edges_tev: Floats) -> float:
    cumulative_rates = np.append(0, band_rates.cumsum())
    return math.exp(np.interp(_THRESHOLD_QUANTILE * cumulative_rates[-1], cumulative_rates, np.log(edges_tev)))
