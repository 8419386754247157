import numpy as np
import pytest

from tests.trigger.search.helpers import fill_window, simulate_batches
from trigger.search.binning.changed_blocks import BLOCK_LENGTH
from trigger.search.binning.photons import add_photons, project_photons
from trigger.search.features.spec import SHAPE_FEATURE_SPEC


@pytest.mark.parametrize("target", [None, (150.0, 32.2)])
def test_single_photons_give_sums_of_weight_map_and_mark_their_blocks(target):
    """One photon is added to the sums directly, and many through the weight map. Both fields reach the edge."""
    (batch,) = simulate_batches(10)
    buffers = fill_window([batch], SHAPE_FEATURE_SPEC, target).buffers
    arrays, photons = buffers.arrays, project_photons(batch, buffers.pointing.field.grid)
    is_changed = arrays.binning.weight_map.changed_blocks.is_changed

    def sum_weights(start, stop):
        sums = np.zeros_like(arrays.sums.weights)
        is_changed.fill(False)
        add_photons(photons, start, stop, arrays.binning, sums, arrays.sums.counts[-1], arrays.cell_counts)
        assert is_changed[np.flatnonzero(sums.any(axis=0)) // BLOCK_LENGTH].all()
        return sums

    expected = sum_weights(0, len(batch))
    assert expected.any(axis=0).mean() > 0.7
    np.testing.assert_array_equal(sum(sum_weights(index, index + 1) for index in range(len(batch))), expected)
