"""The work that a restored window can skip, because no feature from its `resume_step` on depends on it.

Such a feature reads the running sums only from `resume_step` − its start lag on, and only their differences.
"""

from trigger.data.arrays import Bools
from trigger.search.features.spec import FeatureTable
from trigger.search.jit import compile_kernel


@compile_kernel(internal=True)
def find_next_stored_step(step: int, resume_step: int, feature_table: FeatureTable) -> int:
    """Return the first step from `step` to `resume_step` whose running sums will be read."""
    next_step = resume_step
    for interval in feature_table.intervals:
        first_step = max(step, resume_step - interval.start_lag_steps)
        next_step = min(next_step, -(-first_step // interval.stride_steps) * interval.stride_steps)
    return next_step


@compile_kernel(internal=True)
def select_weight_sets(step: int, resume_step: int, feature_table: FeatureTable, is_set_used: Bools) -> None:
    """Set `is_set_used` [set] to whether the photons of `step`, or earlier ones, can be in an interval of that set."""
    for weight_set in range(len(is_set_used)):
        is_set_used[weight_set] = False
    for feature in feature_table.features:
        is_set_used[feature.weight_set] |= (
            step > resume_step - feature_table.intervals[feature.interval].start_lag_steps
        )
