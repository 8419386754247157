"""The follow-up of one notice on one stream: batches in, reports out. The service and `followup` both use it."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from trigger.bounded_dict import insert_bounded
from trigger.data.alerts import Alert
from trigger.data.catalog import KnownSource
from trigger.data.coordinates import compute_separation_deg
from trigger.data.ebl import MAX_REDSHIFT
from trigger.data.events import Batch, Origin
from trigger.data.flux import EnergyBand, select_flux_band_tev
from trigger.data.followup_reports import REPORT_SCHEMA_VERSION, Report, ReportTense
from trigger.data.notices import Notice
from trigger.data.timescales import format_utc, parse_utc
from trigger.errors import InputError
from trigger.followup import records
from trigger.followup.exposure import OUTSIDE_REASON, Exposure
from trigger.followup.measurement import Hypothesis, Measurement, Outcome, measure_runs
from trigger.followup.photometry import Photometry
from trigger.followup.products import Products, create_products
from trigger.followup.settings import FollowUpSettings
from trigger.followup.sky_maps import create_localization
from trigger.io.source_lists import read_sources
from trigger.irf.reduction import get_lst_response
from trigger.search.templates.spectra import PAPER_TEMPLATE, SpectralTemplate

SEARCH_REDSHIFTS = (0.0, 0.6)
"""Without a redshift, the search tests the paper's spectrum at these two. Weights for one of them are within 10 % of
the best for any burst out to redshift 2."""
_TARGET_RADIUS_DEG = 0.1
"""A known source this close to an exact position is the target, and is measured."""
_ALERT_INPUT_COUNT = 32
"""`create_alert` takes any of this many latest detections. One batch gives at most 22 reports, for a year of data."""
_NO_DATA_REASON = "there are no data between the trigger time and the end of the follow-up"
_read_sources_cached = lru_cache(maxsize=8)(read_sources)


class _AlertInput(NamedTuple):
    photometry: Photometry
    energy_range_tev: EnergyBand


class FollowUp:
    """Its reports depend only on the notice and the photons: not on the division into batches, nor on the wall clock.

    A report falls due each time the observed time doubles. For a notice that arrives late, those before the event time
    `first_report_s` are skipped, and one falls due at that time.
    """

    def __init__(
        self, notice: Notice, stream: str, settings: FollowUpSettings, first_report_s: float = -math.inf
    ) -> None:
        if notice.trigger_time is None or not notice.has_position:
            raise InputError(f"notice {notice.event_key} needs a trigger time and a position to be followed up")
        self.notice, self.stream, self.settings = notice, stream, settings
        self.clock_s = -math.inf
        """The end of the last batch."""
        self.is_finished = False
        self._hypothesis, self._target = create_hypothesis(notice, settings)
        self.first_report_s = first_report_s
        """May be changed between batches."""
        self._stop_s = self._hypothesis.trigger_s + settings.max_duration_s
        self._exposure = Exposure(self._hypothesis.localization)
        self._origin: Origin | None = None
        self._report_count = self._clock_step_count = 0
        self._clock_step_sum_s = 0.0
        self._alert_inputs: dict[str, _AlertInput] = {}

    @property
    def has_exposure(self) -> bool:
        """Whether a field has overlapped the notice's region."""
        return bool(self._exposure.get_runs())

    def process_batch(self, batch: Batch) -> list[Report]:
        """Add the next batch, and return the reports that fall due in it. None does before `has_exposure`."""
        if batch.start_s < self.clock_s:
            raise InputError(f"a batch starts {self.clock_s - batch.start_s:.3g} s before the last one ended")
        if self.is_finished:
            return []
        reports, self._origin = [], batch.origin
        if self.clock_s < self.first_report_s <= min(batch.stop_s, self._stop_s):
            self._add_interval(batch, -math.inf, self.first_report_s)
            reports += self._create_due_reports(self.first_report_s)
            reports += self._add_interval(batch, self.first_report_s, self._stop_s)
        else:
            reports += self._add_interval(batch, -math.inf, self._stop_s)
        self.clock_s = batch.stop_s
        return reports + self.finish() if batch.stop_s >= self._stop_s else reports

    def record_clock_step(self, duration_s: float) -> None:
        """State in later reports that the stream's clock stepped back. The caller leaves out the repeated time."""
        if self.clock_s > self._hypothesis.trigger_s and not self.is_finished:
            self._clock_step_count += 1
            self._clock_step_sum_s += duration_s

    def create_report(self) -> Report:
        """Return a report on all data so far. It takes a record number, and has no other effect on later reports."""
        data_s = min(max(self.clock_s, self._hypothesis.trigger_s), self._stop_s)
        return self._build_report(self._measure_runs(), data_s)

    def finish(self) -> list[Report]:
        """Return the final report, unless it has been returned already."""
        if self.is_finished:
            return []
        self.is_finished = True
        return [self.create_report()]

    def create_products(self) -> Products | None:
        """Return the data for the figures of a report on all data so far; None if nothing was observed."""
        if not (measurement := self._measure_runs().measurement):
            return None
        spectrum, trigger_s = self._hypothesis.flux_spectrum, self._hypothesis.trigger_s
        return create_products(measurement, spectrum, _select_band_tev(measurement), trigger_s)

    def create_alert(self, report: Report) -> Alert:
        """Return an initial alert for a detected report that this object has returned lately."""
        if report.data_time not in self._alert_inputs:
            raise ValueError(f"the report with data_time {report.data_time} is not a recent detection")
        return records.create_alert(report, *self._alert_inputs[report.data_time])

    def _add_interval(self, batch: Batch, start_s: float, stop_s: float) -> list[Report]:
        start_s, stop_s = max(start_s, batch.start_s, self._hypothesis.trigger_s), min(stop_s, batch.stop_s)
        if start_s >= stop_s:
            return []
        if (start_s, stop_s) != (batch.start_s, batch.stop_s):
            batch = batch.select_interval(start_s, stop_s)
        test_times_s = (time_s for time_s in self._exposure.add_batch(batch) if time_s > self.first_report_s)
        return [report for time_s in test_times_s for report in self._create_due_reports(time_s)]

    def _create_due_reports(self, data_s: float) -> list[Report]:
        return [self._build_report(self._measure_runs(), data_s)] if self.has_exposure else []

    def _measure_runs(self) -> Outcome:
        return measure_runs(self._exposure.get_runs(), self._hypothesis)

    def _build_report(self, outcome: Outcome, data_s: float) -> Report:
        notice, measurement, data_time = self.notice, outcome.measurement, format_utc(data_s)
        reasons = list(dict.fromkeys([*outcome.rejection_reasons, *self._exposure.rejection_reasons]))
        warnings = list(dict.fromkeys(outcome.warnings))
        fields: dict[str, Any]
        if measurement:
            fields = self._describe_measurement(measurement)
            warnings += [f"left out: {reason}" for reason in reasons if reason != OUTSIDE_REASON]
            warnings += self._describe_assumptions()
            if measurement.is_detected:
                self._store_alert_input(data_time, measurement)
        else:
            reason = "; ".join(reasons) or _NO_DATA_REASON
            fields = {"observation_livetime": 0.0, "coverage": 0.0, "detected": False, "reason": reason}
        warnings += self._describe_clock_steps()
        self._report_count += 1
        return Report(
            schema_version=REPORT_SCHEMA_VERSION,
            ref_ID=notice.ref_ID,
            ref_instrument=notice.ref_instrument,
            ref_type=notice.ref_type,
            trigger_time=format_utc(self._hypothesis.trigger_s),
            stream=self.stream,
            record_number=self._report_count,
            is_final=self.is_finished,
            alert_tense=self._select_tense(),
            data_time=data_time,
            warnings=tuple(warnings),
            **fields,
        )

    def _describe_measurement(self, measurement: Measurement) -> dict[str, Any]:
        spectrum = self._hypothesis.flux_spectrum
        has_redshift = self.notice.redshift == spectrum.redshift
        return (
            records.describe_measurement(measurement, self._hypothesis.trigger_s)
            | records.describe_flux(measurement, spectrum, _select_band_tev(measurement), has_redshift)
            | {"known_source": self._target.name if self._target else None}
        )

    def _describe_assumptions(self) -> list[str]:
        warnings = []
        if self._target:
            warnings.append(f"the position is that of the known source {self._target.name}, whose flux is included")
        if (self.notice.redshift or 0) > MAX_REDSHIFT:
            warnings.append(f"the EBL model ends at redshift {MAX_REDSHIFT}, so no corrected flux is given")
        return warnings

    def _describe_clock_steps(self) -> list[str]:
        if not (count := self._clock_step_count):
            return []
        size = f"{round(self._clock_step_sum_s, 1):.12g} s{f' in {count} steps' if count > 1 else ''}"
        return [
            f"left out: the stream's clock stepped back by {size}, "
            "and its photons were skipped until it reached its previous time"
        ]

    def _store_alert_input(self, data_time: str, measurement: Measurement) -> None:
        low_tev, high_tev = measurement.runs[-1].field.edges_tev[[0, -1]].tolist()
        alert_input = _AlertInput(measurement.photometry, (low_tev, high_tev))
        insert_bounded(self._alert_inputs, data_time, alert_input, _ALERT_INPUT_COUNT)

    def _select_tense(self) -> ReportTense:
        if self.notice.is_test:
            return "injection" if self.notice.alert_tense == "injection" else "test"
        if self._origin == "simulated":
            return "injection"
        return "current" if self._origin == "live" and self.notice.alert_tense == "current" else "archival"


def create_hypothesis(notice: Notice, settings: FollowUpSettings) -> tuple[Hypothesis, KnownSource | None]:
    """Also return the known source that an exact position points at. It is measured, and so is not background."""
    localization, sources = create_localization(notice), _read_sources_cached(settings.known_sources)
    targets = []
    if localization.radius_deg == 0 and sources:
        ra_deg, dec_deg = np.transpose([(source.ra_deg, source.dec_deg) for source in sources])
        separations_deg = compute_separation_deg(ra_deg, dec_deg, localization.best_position)
        targets = [sources[i] for i in np.argsort(separations_deg) if separations_deg[i] <= _TARGET_RADIUS_DEG]
    redshifts = SEARCH_REDSHIFTS if notice.redshift is None else (min(notice.redshift, MAX_REDSHIFT),)
    hypothesis = Hypothesis(
        localization,
        notice.trigger_time_s,
        [source for source in sources if source not in targets],
        [SpectralTemplate(PAPER_TEMPLATE.index, redshift) for redshift in redshifts],
        SpectralTemplate(settings.index, redshifts[0]),
        settings.threshold_sigma,
    )
    return hypothesis, targets[0] if targets else None


def warm_up() -> None:
    """Follow up a few synthetic photons, so that no report waits for Numba or for a table to be read."""
    trigger_time, photon_count, duration_s = "2020-01-01T00:00:00Z", 1000, 5.0
    notice = Notice(
        schema_version=1,
        ref_ID="warm-up",
        ref_instrument="warm-up",
        ref_type="GRB",
        alert_type="initial",
        alert_tense="test",
        trigger_time=trigger_time,
        ra=180.0,
        dec=0.0,
        ra_dec_error=1.0,
    )
    start_s = parse_utc(trigger_time)
    time_s = np.linspace(start_s, start_s + duration_s, photon_count, endpoint=False)
    x_deg, y_deg = np.random.default_rng(0).standard_normal((2, photon_count), np.float32)
    columns = time_s, 180 + x_deg, y_deg, np.full(photon_count, 0.1, np.float32)
    follow_up = FollowUp(notice, "warm-up", FollowUpSettings())
    follow_up.process_batch(Batch(start_s, start_s + duration_s, (180, 0), 1, get_lst_response(), "live", *columns))
    follow_up.finish()


def _select_band_tev(measurement: Measurement) -> EnergyBand:
    """Return the first run's band, so that all reports of a follow-up have the same one."""
    return select_flux_band_tev(measurement.runs[0].field.response)
