"""The positions that photons have reached, to which a step with few photons restricts its work."""

import math
from typing import NamedTuple

import numpy as np

from trigger.data.arrays import Bools, Ints
from trigger.search.jit import compile_kernel

BLOCK_LENGTH = 32
"""A block is this many consecutive positions, which a vectorized loop processes in one iteration."""


class ChangedBlocks(NamedTuple):
    is_changed: Bools
    """[block]: whether a photon's kernel may have covered it since the last `pop_changed_ranges`."""
    ranges: Ints
    """[run, 2]: the first and the stop position of each run of blocks that this function found."""


def count_blocks(position_count: int) -> int:
    return math.ceil(position_count / BLOCK_LENGTH)


def create_changed_blocks(position_count: int) -> ChangedBlocks:
    block_count = count_blocks(position_count)
    return ChangedBlocks(np.zeros(block_count, dtype=bool), np.zeros((block_count, 2), np.int64))


@compile_kernel(internal=True, forceinline=True)
def pop_changed_ranges(blocks: ChangedBlocks) -> int:
    """Write each run of changed blocks to `blocks.ranges`, mark all as unchanged, and return the number of runs.

    The last range can extend beyond the last position.
    """
    range_count, continues_range = 0, False
    for block in range(len(blocks.is_changed)):
        if blocks.is_changed[block]:
            if not continues_range:
                blocks.ranges[range_count, 0] = block * BLOCK_LENGTH
                range_count += 1
            blocks.ranges[range_count - 1, 1] = (block + 1) * BLOCK_LENGTH
        continues_range, blocks.is_changed[block] = blocks.is_changed[block], False
    return range_count
