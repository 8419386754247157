import msgspec
import numpy as np
import pytest

from tests.trigger.search.helpers import (
    SHIPPED_MODEL_NAMES,
    create_burst,
    load_cached_model,
    process_batches,
    run_search,
    select_initial_alerts,
    simulate_batches,
)
from trigger.search.features.spec import DEFAULT_FEATURE_SPEC
from trigger.search.geometry.time_intervals import STEP_S
from trigger.search.pipeline import Search
from trigger.search.settings import SearchSettings
from trigger.search.window.gate import FixedGate
from trigger.search.window.imaging import ImagingWindow
from trigger.search.window.outputs import ImagingCandidates


@pytest.mark.parametrize("model_name", SHIPPED_MODEL_NAMES)
def test_alerts_equal_those_of_search_without_gate(model_name):
    faint_bursts = [create_burst(8, 1, 0.35), create_burst(14, 3, 0.2, dec=29.2)]
    bright_burst = create_burst(4, 0.3, 50, ra=151.2, dec=29.9)
    adjacent_burst = create_burst(21, 0.5, 1.5, ra=151.2, dec=30.3)
    batches = simulate_batches(24, bursts=[*faint_bursts, bright_burst, adjacent_burst])
    model = load_cached_model(model_name)
    ungated_model = model.replace(calibration=model.calibration | {"floor": [0.0] * len(model.calibration["floor"])})
    search = Search("test", ungated_model, SearchSettings(far="1/h"))
    ungated_alerts = process_batches(search, batches) + search.finish()
    assert len(select_initial_alerts(ungated_alerts)) >= 3
    for alert, expected in zip(run_search(batches, model_name, far="1/h"), ungated_alerts, strict=True):
        assert alert == msgspec.structs.replace(expected, model_hash=model.hash, light_curve=alert.light_curve)
        # A burst on the slope of a brighter one may be measured for one step more or less as it fades.
        assert alert.light_curve.net_rate[:-2] == expected.light_curve.net_rate[: len(alert.light_curve.net_rate) - 2]


def test_candidates_of_sparse_stream_equal_those_with_every_block_tested():
    """At 1.5 photons a step, as for H.E.S.S., most blocks are unchanged. The low gate gives marginal candidates."""
    rng, batches = np.random.default_rng(5), []
    for batch in simulate_batches(100):
        is_kept = rng.random(len(batch)) < 0.025
        batches += batch.replace_columns(*(column[is_kept] for column in batch.columns)).split(STEP_S)

    def list_candidates(tests_every_block):
        window, candidates = ImagingWindow(DEFAULT_FEATURE_SPEC, FixedGate(3.7)), []
        for batch in batches:
            if tests_every_block and window.buffers:
                window.buffers.arrays.binning.weight_map.changed_blocks.is_changed.fill(True)
            for output in window.process_batch(batch):
                if isinstance(output, ImagingCandidates):
                    candidates += zip(output.table.step.tolist(), output.table.position_index.tolist(), strict=True)
        return candidates

    expected = list_candidates(tests_every_block=True)
    assert 5 < len({step for step, _ in expected}) < len(batches) / 2
    assert list_candidates(tests_every_block=False) == expected
