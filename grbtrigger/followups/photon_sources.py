"""Where a follow-up outside the service gets its photons: from event files, or from a stream in Kafka."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from trigger.data.arrays import Floats
from trigger.data.events import Batch
from trigger.io.event_files.file_coverage import FileCoverage
from trigger.io.event_files.reader import EventFileReader
from trigger.io.event_files.runs import Run
from trigger.io.event_files.segment_reader import SegmentReader
from trigger.irf.reduction import IrfSource
from trigger.kafka.settings import KafkaSettings


class BatchPart(NamedTuple):
    """The events of a batch that come from one file. A batch from Kafka has one part, with no file."""

    batch: Batch
    file: FileCoverage | None = None
    run: Run | None = None
    irf_source: IrfSource = ()


type BatchHandler = Callable[[Batch, list[BatchPart]], None]
type ClockStepHandler = Callable[[float], None]
"""Takes the seconds by which a stream's clock has stepped back. Files have no such steps."""


class PhotonSource(Protocol):
    def read_range(
        self,
        start_s: float,
        stop_s: float,
        handle_batch: BatchHandler,
        handle_clock_step: ClockStepHandler | None = None,
    ) -> None:
        """Pass on the batches in time order, cut to [`start_s`, `stop_s`). It can be called again."""


@dataclass
class FileSource:
    reader: EventFileReader
    track_progress: Callable[[list[SegmentReader]], Iterable[SegmentReader]] = iter

    def read_range(
        self,
        start_s: float,
        stop_s: float,
        handle_batch: BatchHandler,
        handle_clock_step: ClockStepHandler | None = None,
    ) -> None:
        """Only the files with events in the range are read."""
        groups = [
            replace(group, segments=segments)
            for group in self.reader.split_at_gaps(0)
            if (segments := [each for each in group.segments if each.start_s < stop_s and each.stop_s > start_s])
        ]
        for group in self.track_progress(groups):
            runs_by_file_id = {id(file): run for run, file in group.coverage_by_run.items()}
            for batch, file_batches in group:
                self.reader.warn_of_assumptions(batch.response.name)
                runs = [runs_by_file_id[id(file)] for file, _ in file_batches]
                parts = [
                    BatchPart(part, file, run, group.irf_sources[run])
                    for (file, part), run in zip(file_batches, runs, strict=True)
                ]
                handle_batch(batch.select_interval(start_s, stop_s), parts)


@dataclass
class StreamSource:
    settings: KafkaSettings
    stream: str

    def read_range(
        self,
        start_s: float,
        stop_s: float,
        handle_batch: BatchHandler,
        handle_clock_step: ClockStepHandler | None = None,
    ) -> None:
        from trigger.kafka.clients import run_async_command
        from trigger.service.read_back import read_batches

        def forward_clock_step(_stream: str, duration_s: float) -> None:
            if handle_clock_step:
                handle_clock_step(duration_s)

        async def read_all() -> None:
            async for _, batch in read_batches(self.settings, start_s, stop_s, self.stream, forward_clock_step):
                handle_batch(batch, [BatchPart(batch)])

        run_async_command(read_all())


def intersect_intervals(intervals_s: Floats, start_s: float, stop_s: float) -> Floats:
    """Return the parts of the intervals [interval, 2] that are inside [`start_s`, `stop_s`)."""
    clipped_s = np.clip(intervals_s, start_s, stop_s)
    return clipped_s[clipped_s[:, 1] > clipped_s[:, 0]]
