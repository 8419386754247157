"""The search compared with Gammapy's excess maps and changepoint-online, and its SIMD intrinsic with a plain loop."""

import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from changepoint_online import Focus, Poisson
from gammapy.datasets import MapDataset
from gammapy.estimators import ExcessMapEstimator
from gammapy.maps import MapAxis, WcsGeom

import grbtrigger
from benchmarks.table import Row, measure_min_duration_s
from grbtrigger.monte_carlo import EMPTY_FIELD, SimulatedStream, create_fixed_pointing_stream
from simulator.files import write_event_files
from simulator.instrument import load_telescope
from simulator.scenario import load_scenario
from trigger.data.arrays import Ints
from trigger.data.coordinates import Position, compute_separation_deg
from trigger.data.events import Batch
from trigger.search.binning.photons import add_photons, project_photons
from trigger.search.binning.vector import add_row
from trigger.search.features.spec import SHAPE_FEATURE_SPEC
from trigger.search.geometry.time_intervals import LOOK_BACK_COUNT, STEP_S
from trigger.search.jit import compile_kernel
from trigger.search.pipeline import Search
from trigger.search.settings import SearchSettings
from trigger.search.templates.weights import KERNEL_COLUMNS, KERNEL_ROWS
from trigger.search.window.buffers import WindowBuffers
from trigger.search.window.gate import FixedGate
from trigger.search.window.imaging import ImagingWindow

SEED = 8
TARGET = (150.0, 30.4)
APERTURE_RADIUS_DEG, MIN_ENERGY_TEV = 0.2, 0.02
"""The photon selection of the reference implementations."""
KERNEL_PHOTON_COUNT = 100_000


def generate_rows() -> Iterator[Row]:
    yield from compare_blind_search()
    for duration_h in (0.5, 5):
        yield from compare_targeted_search(duration_h)
    yield compare_kernel_addition()


def compare_blind_search() -> Iterator[Row]:
    """For the same search, Gammapy would need one excess map for each look-back at each step."""
    map_s, demo = measure_excess_map_s(), load_scenario("demo").streams[0]
    unannounced = [burst for burst in demo.bursts if not burst.notice]
    demo_hour = demo.model_copy(update={"pointings": demo.pointings[:1], "bursts": unannounced})
    for description, stream, model_name in (
        ("0.5 h of LST files", create_fixed_pointing_stream(1800), "fp-pegasos"),
        ("5 h of LST files", create_fixed_pointing_stream(18_000), "fp-pegasos"),
        ("5 h of LST files", create_fixed_pointing_stream(18_000), "dr-qnn"),
        ("the `demo`'s first hour, with four bursts", demo_hour, "fp-pegasos"),
    ):
        with tempfile.TemporaryDirectory() as directory:
            run_directory, batches = Path(directory, "runs"), SimulatedStream(stream, SEED).simulate_batches()
            write_event_files((("lst", batch) for batch in batches), load_telescope().irfs, run_directory)
            real_time_factor = stream.duration_s / measure_min_duration_s(
                partial(scan_files, run_directory, model_name)
            )
        yield Row(
            f"Blind `scan` of {description}, `{model_name}`, one core",
            f"{real_time_factor:,.0f} times real time",
            f"`ExcessMapEstimator`, {1e3 * map_s:.0f} ms a map",
            real_time_factor * LOOK_BACK_COUNT * map_s / STEP_S,
        )


def scan_files(run_directory: Path, model_name: str) -> None:
    list(grbtrigger.scan(run_directory, model=model_name))


def measure_excess_map_s() -> float:
    """Time Gammapy's cheapest excess map on a grid like the search's: one energy bin, with no flux or errors."""
    axis = MapAxis.from_energy_bounds(f"{MIN_ENERGY_TEV} TeV", "10 TeV", 1)
    dataset = MapDataset.create(WcsGeom.create(skydir=EMPTY_FIELD, width=5, binsz=0.1, axes=[axis]))
    dataset.background.data += 2
    dataset.counts.data = np.random.default_rng(7).poisson(dataset.background.data)
    dataset.mask_safe.data[...] = True
    dataset.exposure = dataset.psf = dataset.edisp = None
    with warnings.catch_warnings(action="ignore"):
        estimator = ExcessMapEstimator(f"{APERTURE_RADIUS_DEG} deg", selection_optional=[])
        return measure_min_duration_s(partial(estimator.run, dataset), 10)


def compare_targeted_search(duration_h: float) -> Iterator[Row]:
    """Both implementations start from photons in memory. Binning is also timed separately, to be subtracted."""
    batches = list(SimulatedStream(create_fixed_pointing_stream(duration_h * 3600), SEED).simulate_batches(1800))
    model = grbtrigger.load_model("fp-pegasos")
    buffers = create_buffers(batches[0], TARGET)
    arrays, grid = buffers.arrays, buffers.pointing.field.grid
    edges_s = np.arange(batches[0].start_s, batches[-1].stop_s + STEP_S / 2, STEP_S)

    def run_search() -> None:
        search = Search("lst", model, SearchSettings(target=TARGET))
        for batch in batches:
            search.process_batch(batch)

    def bin_photons() -> None:
        outputs = arrays.sums.weights, arrays.sums.counts[-1], arrays.cell_counts
        for batch in batches:
            add_photons(project_photons(batch, grid), 0, len(batch), arrays.binning, *outputs)

    def build_light_curve() -> Ints:
        on_times_s = []
        for batch in batches:
            in_aperture = compute_separation_deg(batch.ra_deg, batch.dec_deg, TARGET) < APERTURE_RADIUS_DEG
            on_times_s.append(batch.time_s[in_aperture & (batch.energy_tev > MIN_ENERGY_TEV)])
        return np.histogram(np.concatenate(on_times_s), edges_s)[0]

    counts = build_light_curve().tolist()

    def run_focus() -> None:
        detector = Focus(Poisson(lam=np.mean(counts)), side="right")
        for count in counts:
            detector.update(count)
            detector.statistic()

    search_us, binning_us, focus_us, light_curve_us = (
        1e6 * measure_min_duration_s(function, 7) / len(counts)
        for function in (run_search, bin_photons, run_focus, build_light_curve)
    )
    for scope, step_us, reference_step_us in (
        ("after binning", search_us - binning_us, focus_us),
        ("with binning", search_us, focus_us + light_curve_us),
    ):
        yield Row(
            f"`scan --target` of {duration_h:g} h, {scope}",
            f"{step_us:.1f} µs a step",
            f"`changepoint-online`, {reference_step_us:.1f} µs",
            reference_step_us / step_us,
        )


def create_buffers(batch: Batch, target: Position | None) -> WindowBuffers:
    """Return the buffers of a window with the shipped models' features, after it has processed `batch`."""
    window = ImagingWindow(SHAPE_FEATURE_SPEC, FixedGate(9.0), target)
    list(window.process_batch(batch))
    assert window.buffers
    return window.buffers


def compare_kernel_addition() -> Row:
    """Add random LST kernels at random pixels of a blind search's weight map, and measure the CPU time."""
    layout = create_buffers(
        next(SimulatedStream(create_fixed_pointing_stream(1), SEED).simulate_batches()), None
    ).arrays.binning.weight_map
    rng = np.random.default_rng(SEED)
    kernels = layout.kernels.reshape(-1, *layout.kernels.shape[-3:])
    kernel_starts = rng.integers(len(kernels), size=KERNEL_PHOTON_COUNT) * kernels[0].size
    map_rows = rng.integers(layout.row_count - KERNEL_ROWS + 1, size=KERNEL_PHOTON_COUNT)
    map_columns = rng.integers(layout.column_count - KERNEL_COLUMNS + 1, size=KERNEL_PHOTON_COUNT)
    arguments = map_rows * layout.column_count + map_columns, layout.column_count, kernels.ravel(), kernel_starts
    photon_ns, weight_maps = [], []
    for add_kernel_row in (add_row_with_intrinsic, add_row_with_loop):
        weight_map = np.zeros_like(layout.values).ravel()
        add_kernels = compile_kernel_addition(add_kernel_row, set_count=len(layout.values))
        cpu_s = measure_min_duration_s(
            partial(add_kernels, weight_map, *arguments, KERNEL_COLUMNS), 30, time.process_time
        )
        photon_ns.append(1e9 * cpu_s / KERNEL_PHOTON_COUNT)
        weight_maps.append(weight_map)
    np.testing.assert_array_equal(*weight_maps)
    intrinsic_ns, loop_ns = photon_ns
    return Row(
        "Adding a photon's kernels to the weight map with `add_row`",
        f"{intrinsic_ns:.0f} ns a photon",
        f"A plain Numba loop, {loop_ns:.0f} ns",
        loop_ns / intrinsic_ns,
    )


def compile_kernel_addition(add_kernel_row: Callable[..., None], set_count: int) -> Callable[..., None]:
    """Return a compiled function that calls `add_kernel_row` for each photon, kernel row and weight set.

    The loop order and the constant `set_count` favor `add_row_with_loop`; the intrinsic does not depend on them.
    """

    @compile_kernel(cache=False)
    def add_kernels(
        weight_map: Ints, map_starts: Ints, map_width: int, kernels: Ints, kernel_starts: Ints, row_length: int
    ) -> None:
        """`weight_map` and `kernels` are flattened, and the starts [photon] are indices into them."""
        set_size = len(weight_map) // set_count
        for photon in range(len(map_starts)):
            map_start, kernel_start = map_starts[photon], kernel_starts[photon]
            for row in range(KERNEL_ROWS):
                for weight_set in range(set_count):
                    target_index = map_start + weight_set * set_size + row * map_width
                    source_index = kernel_start + (weight_set * KERNEL_ROWS + row) * KERNEL_COLUMNS
                    add_kernel_row(weight_map, target_index, kernels, source_index, row_length)

    return add_kernels


@compile_kernel(internal=True, inline="always")
def add_row_with_intrinsic(target: Ints, target_index: int, source: Ints, source_index: int, _row_length: int) -> None:
    add_row(target, target_index, source, source_index, 1)


@compile_kernel(internal=True, inline="always")
def add_row_with_loop(target: Ints, target_index: int, source: Ints, source_index: int, row_length: int) -> None:
    """Add `row_length` elements of `source` to `target`.

    The mask makes the trip count a run-time value of 0 or `KERNEL_COLUMNS`, which LLVM compiles to one SIMD addition.
    A constant count, an unbounded one or a loop over slices is slower. Unsigned indices need no wraparound check.
    """
    for column in range(np.uint64(row_length) & np.uint64(KERNEL_COLUMNS)):
        target[np.uint64(target_index) + column] += source[np.uint64(source_index) + column]
