from dataclasses import replace

import numpy as np
import pytest

from tests.trigger.search.helpers import create_burst, simulate_batches
from trigger.data.catalog import KnownSource
from trigger.search.features.spec import SHAPE_FEATURE_SPEC
from trigger.search.window.gate import FixedGate
from trigger.search.window.imaging import ImagingWindow

_SOURCES = [KnownSource(name="steady", ra_deg=150.5, dec_deg=29.5, amplitude=1e-11, index=2.5, sigma_deg=0)]


def _fill_window(batches):
    window = ImagingWindow(SHAPE_FEATURE_SPEC, FixedGate(6.0), sources=_SOURCES)
    for batch in batches:
        list(window.process_batch(batch))
    return window


@pytest.mark.parametrize("kept_fraction", [1, 0.025])
@pytest.mark.parametrize("shift_deg", [0, 0.7])
def test_bin_margins_do_not_exceed_refined_margins(kept_fraction, shift_deg):
    """Otherwise the prefilter could rule out a candidate. The second half of the data has a shifted pointing."""
    rng, (batch,), batches = np.random.default_rng(3), simulate_batches(60), []
    is_kept = rng.random(len(batch)) < kept_fraction
    batch = batch.replace_columns(*(column[is_kept] for column in batch.columns))
    for half, shift in zip(batch.split(30), (0, shift_deg), strict=True):
        batches.append(replace(half, pointing=(150, 30 + shift), dec_deg=half.dec_deg + shift))
    window = _fill_window(batches)
    margins = window.buffers.arrays.state.margins
    assert len(window.buffers.pointings) == 1 + bool(shift_deg)
    assert margins.is_refined.mean() < 0.5
    inverse_bound = margins.inverse.copy()

    window.get_snapshot(with_sky_map=False)

    has_photons = margins.states["scale"] > 0
    assert margins.is_refined[has_photons].all()
    assert (margins.inverse <= 1.00001 * inverse_bound).all()
    assert (margins.inverse < 0.99 * inverse_bound).mean() > 0.3


def test_snapshot_excludes_photons_of_incomplete_step():
    (batch,) = simulate_batches(21, bursts=[create_burst(20.1, 0.01, 300)])
    complete, partial = (
        _fill_window([batch.select_interval(batch.start_s, batch.start_s + duration_s)]) for duration_s in (20, 20.2)
    )
    assert partial.get_snapshot(with_sky_map=True) == complete.get_snapshot(with_sky_map=True)
    assert _fill_window([batch]).get_snapshot(with_sky_map=False)[0] > 10
