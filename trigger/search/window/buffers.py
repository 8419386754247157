"""Allocates the arrays of the step loop, and carries them over to a new pointing."""

import numpy as np

from trigger.data.arrays import Floats, Ints
from trigger.search.background.known_sources import find_source_positions
from trigger.search.background.normalization import create_normalization_state, invalidate_references
from trigger.search.background.pointing import Pointing
from trigger.search.background.tables import BackgroundTables
from trigger.search.binning.photons import PHOTON_LOG_LENGTH, count_recent_photons
from trigger.search.binning.running_sums import FIELD_COUNTS, RunningSums
from trigger.search.features.candidates import create_candidate_table
from trigger.search.features.excess_maps import StepSums, create_excess_maps
from trigger.search.features.extraction import StepState
from trigger.search.features.map_shape import build_map_geometry
from trigger.search.features.margins import create_margins
from trigger.search.features.photon_history import PhotonHistory
from trigger.search.features.photon_shape import create_sum_memo
from trigger.search.features.prefilter import create_prefilter, invalidate_prefilter
from trigger.search.features.spec import FeatureTable
from trigger.search.geometry.time_intervals import EPOCH_S, WINDOW_S, Records
from trigger.search.window.step_loop import CANDIDATES_PER_CALL, LoopArrays

_TESTED_RADIUS_PIXELS = 3
"""Candidates within this distance of a tested one belong to the same source."""


class WindowBuffers:
    """Sums and background of all pointings in the window, at the positions of the newest pointing."""

    def __init__(self, feature_table: FeatureTable, pointing: Pointing, previous: WindowBuffers | None) -> None:
        """Add `pointing` after those of `previous`. Positions that `previous` also had keep their history."""
        self._feature_table = feature_table
        self.pointings: list[Pointing] = [*previous.pointings, pointing] if previous else [pointing]
        intervals, features, _ = feature_table
        position_count = len(pointing.field.x)
        slot_count = int((intervals["first_slot"] + intervals["slot_count"]).max())
        sums = RunningSums(
            np.zeros((len(pointing.binning.weight_map.values), position_count), np.int32),
            np.zeros((slot_count, len(features) // len(intervals), position_count), np.int32),
            np.zeros(1, FIELD_COUNTS),
            np.zeros((slot_count, 1), FIELD_COUNTS),
        )
        tables = pointing.build_tables()
        if previous:
            sums, tables = previous._append_pointing(pointing, sums, tables)
        self.photon_history: PhotonHistory = previous.photon_history if previous else PhotonHistory()
        """It stays empty unless a shape feature needs it."""
        self.arrays, self.sum_memo = self._create_arrays(sums, tables), create_sum_memo()
        # The last step of a call can add every position, and one more row is used while a position is tested.
        self.candidates = create_candidate_table(CANDIDATES_PER_CALL + position_count + 1, len(features))

    @property
    def pointing(self) -> Pointing:
        return self.pointings[-1]

    def get_scored_state(self) -> StepState:
        """Return the state at the last complete step, without the photons that have been added since."""
        state = self.arrays.state
        return state._replace(sums=state.sums._replace(weights=self.arrays.scored_weights))

    def find_misfit(self, statistics: Records, time_s: float) -> Floats | None:
        """Test the background in the interval of the most significant of `statistics` [feature], at the last step.

        Returns the result of `Acceptance.find_misfit`. Only the newest pointing is tested.
        """
        pointing, sums = self.pointing, self.arrays.state.sums
        interval = sums.features["interval"][statistics["sigma"].argmax()]
        normalization = sums.normalization.normalizations[interval, -1]
        photon_count = int(normalization["photon_count"])
        # The log ends now, so it cannot give an equal bin that ended earlier.
        if photon_count <= PHOTON_LOG_LENGTH and not self._feature_table.intervals["end_lag_steps"][interval]:
            counts = count_recent_photons(pointing.binning, photon_count)
        else:
            age_s = sums.normalization.intervals["age_s"][interval]
            counts = pointing.acceptance.sum_counts(age_s - time_s % EPOCH_S)
        return pointing.acceptance.find_misfit(counts, float(normalization["live_s"]))

    def mark_tested(self, position_indices: Ints) -> None:
        """Record that the background was tested with candidates at these positions, which move by a few pixels."""
        for _ in range(_TESTED_RADIUS_PIXELS):
            neighbors = self.arrays.state.neighbors[position_indices]
            position_indices = np.unique(neighbors[neighbors >= 0])
        self.arrays.is_tested[position_indices] = True

    def refit_acceptance(self, time_s: float) -> None:
        """Refit the newest pointing. All that depends on the fit is rebuilt, as it is when a checkpoint is restored."""
        self.pointing.acceptance.update_fit(min(time_s - self.pointing.start_s, WINDOW_S))
        state = self.arrays.state
        for table, newest in zip(state.sums.tables, self.pointing.build_tables(), strict=True):
            table[-1:] = newest
        invalidate_references(state.sums.normalization)
        invalidate_prefilter(self.arrays.prefilter, state.margins)
        self.arrays.is_tested.fill(False)

    def drop_pointings_before(self, time_s: float) -> None:
        count = sum(pointing.stop_s <= time_s for pointing in self.pointings[:-1])
        if not count:
            return
        self.pointings = self.pointings[count:]
        old = self.arrays
        sums = old.sums._replace(
            counts=old.sums.counts[count:].copy(), count_history=old.sums.count_history[:, count:].copy()
        )
        tables = BackgroundTables._make(table[count:].copy() for table in old.state.sums.tables)
        self.arrays = self._create_arrays(sums, tables)._replace(scored_weights=old.scored_weights)
        # A snapshot may be requested before the next step is scored.
        normalization, margins = self.arrays.state.sums.normalization, old.state.margins
        normalization.intervals[:] = old.state.sums.normalization.intervals
        normalization.normalizations[:] = old.state.sums.normalization.normalizations[:, count:]
        margins = margins._replace(normalizations=margins.normalizations[:, count:].copy())
        self.arrays = self.arrays._replace(state=self.arrays.state._replace(margins=margins))

    def _create_arrays(self, sums: RunningSums, tables: BackgroundTables) -> LoopArrays:
        intervals, features, _ = self._feature_table
        pointing, pointing_count, position_count = self.pointing, len(self.pointings), len(self.pointing.field.x)
        normalization = create_normalization_state(len(intervals), pointing_count)
        state = StepState(
            StepSums(features, sums.weights, sums.weight_history, tables, normalization),
            create_margins(len(features), pointing_count, pointing.field.is_searched),
            create_excess_maps(len(features), position_count),
            pointing.field.find_neighbors(),
            find_source_positions(pointing.sources, pointing.field),
            1 / pointing.flare_factor,
            pointing.field.is_blind,
            pointing.weights.scale,
            build_map_geometry(pointing.field, pointing.weights.point_source.ring_ratio),
        )
        cell_counts, is_tested = pointing.acceptance.epoch_counts, np.zeros(position_count, dtype=bool)
        prefilter = create_prefilter(len(features), pointing_count, pointing.field.is_searched)
        return LoopArrays(
            self._feature_table, pointing.binning, cell_counts, sums, state, prefilter, sums.weights.copy(), is_tested
        )

    def _append_pointing(
        self, pointing: Pointing, new_sums: RunningSums, new_tables: BackgroundTables
    ) -> tuple[RunningSums, BackgroundTables]:
        """Return these buffers' sums and tables at the positions of `pointing`, followed by its own."""
        old_index = self.pointing.field.find_positions(pointing.field.x, pointing.field.y)

        def reindex(table: Floats | Ints, fill_value: int = 0) -> np.ndarray:
            return np.ascontiguousarray(np.where(old_index < 0, fill_value, table[..., old_index]), dtype=table.dtype)

        sums, tables = self.arrays.sums, self.arrays.state.sums.tables
        sums = RunningSums(
            reindex(sums.weights),
            reindex(sums.weight_history),
            np.concatenate([sums.counts, new_sums.counts], dtype=FIELD_COUNTS),
            np.concatenate([sums.count_history, new_sums.count_history], axis=1, dtype=FIELD_COUNTS),
        )
        tables = tables._replace(
            mean_weight=reindex(tables.mean_weight),
            source_weight_rate=reindex(tables.source_weight_rate),
            total_source_weight_rate=reindex(tables.total_source_weight_rate),
            offset_bin=reindex(tables.offset_bin, -1),
        )
        return sums, BackgroundTables._make(map(np.concatenate, zip(tables, new_tables, strict=True)))
