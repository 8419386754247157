import numpy as np
import pytest

from tests.trigger.search.helpers import simulate_batches
from trigger.search.checkpoint import WindowCheckpoint
from trigger.search.features.spec import SHAPE_FEATURE_SPEC, FeatureSpec
from trigger.search.geometry.time_intervals import STEP_S
from trigger.search.window.gate import FixedGate
from trigger.search.window.imaging import ImagingWindow


@pytest.mark.parametrize(
    ("spec", "target"), [(SHAPE_FEATURE_SPEC, None), (FeatureSpec.from_bin_width(5), (150.0, 30.4))]
)
@pytest.mark.parametrize("batch_s", [7.3, 2000])
def test_restored_full_window_has_same_statistics_from_its_first_step(spec, target, batch_s):
    """The refill skips steps and weight sets, so each interval's start is compared, at every searched position."""
    batches = simulate_batches(1400)

    def search_until(stop_s, checkpoint=None):
        window, outputs = ImagingWindow(spec, FixedGate(9.0), target, checkpoint=checkpoint), []
        for batch in batches:
            if batch.start_s < stop_s:
                for part in batch.select_interval(batch.start_s, stop_s).split(batch_s):
                    outputs += window.process_batch(part)
        return window, [output for output in outputs if isinstance(output, WindowCheckpoint)]

    checkpoint = search_until(np.inf)[1][-2]
    assert checkpoint.replay_from_s > batches[0].start_s
    period_steps = spec.build_table().period_steps
    stop_s = -(-checkpoint.step // period_steps) * period_steps * STEP_S
    expected, restored = (search_until(stop_s, each)[0].extract_all_positions().table for each in (None, checkpoint))
    assert expected.features.max() > 1
    np.testing.assert_array_equal(restored.statistics, expected.statistics)
