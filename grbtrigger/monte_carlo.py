"""The seeded, simulated streams on which models are trained, calibrated and evaluated."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import ceil
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np

from simulator.run import simulate_scenario
from simulator.scenario import Pointing, Scenario, Stream
from trigger.data.events import Batch
from trigger.data.truth import Truth

SeedPurpose = Literal[
    "dataset",
    "calibration",
    "thresholds",
    "bursts",
    "false alerts",
    "positions",
    "artefacts",
    "shots",
    "veto",
]
"""The index of a purpose is part of its seeds, so new purposes must be appended."""
type BatchFactory = Callable[[], Iterable[Batch]]
"""Simulates or reads one stream. It is pickled in place of the photons, and called in a worker process."""

EMPTY_FIELD = (150.0, 30.0)
"""A pointing (RA, Dec) with no known source in its field."""
_MAX_JOB_HOURS = 2.0
"""Short enough to balance the workers' load, and six times as long as the window takes to fill."""
_DEFAULT_BATCH_S = 64.0
"""One epoch of the search. The alerts do not depend on the batch duration."""


def derive_seeds(seed: int, purpose: SeedPurpose, count: int) -> list[int]:
    """Return `count` seeds. Each purpose has its own sequence, so no model is evaluated on its training photons."""
    sequence = np.random.SeedSequence(seed, spawn_key=(get_args(SeedPurpose).index(purpose),))
    return sequence.generate_state(count, np.uint64).tolist()


@dataclass(frozen=True)
class SimulatedStream:
    """One stream of a scenario and its seed. It holds no photons, so it is cheap to send to a worker process."""

    stream: Stream
    seed: int
    irf: Path | None = None
    start_s: float = 1.7e9

    def simulate_items(self, batch_s: float = _DEFAULT_BATCH_S) -> Iterator[Batch | Truth]:
        named_items = simulate_scenario(Scenario(streams=[self.stream]), self.seed, self.irf, batch_s, self.start_s)
        return (item for _, item in named_items if isinstance(item, Batch | Truth))

    def simulate_batches(self, batch_s: float = _DEFAULT_BATCH_S) -> Iterator[Batch]:
        return (item for item in self.simulate_items(batch_s) if isinstance(item, Batch))


def create_fixed_pointing_stream(duration_s: float, **stream_fields: Any) -> Stream:
    pointing = Pointing(ra=EMPTY_FIELD[0], dec=EMPTY_FIELD[1], duration_s=duration_s)
    return Stream(pointings=[pointing], **stream_fields)


def create_background_streams(hours: float, seed: int, purpose: SeedPurpose, irf: Path | None) -> list[SimulatedStream]:
    """Divide `hours` of `EMPTY_FIELD` into streams of equal duration."""
    stream_count = ceil(hours / _MAX_JOB_HOURS)
    return [
        SimulatedStream(create_fixed_pointing_stream(hours * 3600 / stream_count), stream_seed, irf)
        for stream_seed in derive_seeds(seed, purpose, stream_count)
    ]


def repeat_streams(
    streams: Sequence[Stream], hours: float, seed: int, purpose: SeedPurpose, irf: Path | None
) -> list[SimulatedStream]:
    """Repeat all `streams`, each time with new seeds, until their total duration reaches `hours`."""
    repeated = list(streams) * ceil(hours * 3600 / sum(stream.duration_s for stream in streams))
    seeds = derive_seeds(seed, purpose, len(repeated))
    return [SimulatedStream(stream, stream_seed, irf) for stream, stream_seed in zip(repeated, seeds, strict=True)]
