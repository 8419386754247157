"""The alert: JSON with the field names of NASA's GCN core schemas, and its own schema version."""

from typing import Annotated, Final, Literal, SupportsFloat

import msgspec
from msgspec import Meta

from trigger.data import timescales

Tense = Literal["current", "archival", "injection"]
AlertType = Literal["initial", "update", "subsequent", "retraction"]
BurstState = Literal["rising", "steady", "fading", "ended"]
EndReason = Literal["faded", "observation_ended"]
SCHEMA_VERSION: Final = 2
"""The version of new records. Those of version 1 lack the fields that have a default of None here."""


class LightCurve(msgspec.Struct, frozen=True):
    """The source's rate in contiguous bins, oldest first."""

    edges: Annotated[list[float], Meta(description="Bin edges relative to data_time [s]")]
    net_rate: Annotated[list[float | None], Meta(description="Rate above background, null if not measured [counts/s]")]
    error: Annotated[list[float | None], Meta(description="1-sigma error of net_rate [counts/s]")]


class BurstPeak(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The burst's most significant interval so far, which ends at `data_time`. Its fields are as in the record."""

    data_time: str
    ra: float | None = None
    dec: float | None = None
    ra_dec_error: float | None = None
    far: float
    far_is_upper_limit: bool | None = None
    rate_snr: float
    rate_duration: float
    net_count_rate: float


class Alert(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One record of one burst."""

    schema_version: Literal[1, 2]
    id: Annotated[str, Meta(description="The same in every record of a burst; a function of the data")]
    record_number: Annotated[int, Meta(ge=1, description="1 for the initial record, then increasing")]
    alert_type: Annotated[AlertType, Meta(description="update: a better measurement; subsequent: a later interval")]
    alert_tense: Annotated[Tense, Meta(description="current: live; archival: from files or late; injection: simulated")]
    alert_datetime: Annotated[str | None, Meta(description="Wall time of sending [UTC, ISO 8601]")] = None
    trigger_time: Annotated[str, Meta(description="Event time of the first threshold crossing [UTC, ISO 8601]")]
    data_time: Annotated[str, Meta(description="Event time at which the record was made [UTC, ISO 8601]")]
    observation_start: Annotated[str | None, Meta(description="Start of the measured interval [UTC, ISO 8601]")] = None
    observation_stop: Annotated[str | None, Meta(description="End of the measured interval [UTC, ISO 8601]")] = None
    observation_livetime: Annotated[float | None, Meta(description="Live time in the measured interval [s]")] = None
    burst_state: Annotated[BurstState | None, Meta(description="The trend of the source at data_time")] = None
    end_reason: Annotated[EndReason | None, Meta(description="Why burst_state is ended")] = None
    in_progress_at_start: Annotated[bool | None, Meta(description="Already emitting when observation began")] = None
    additional_info: Annotated[str | None, Meta(description="The reason for a retraction")] = None
    stream: str
    mission: Annotated[str | None, Meta(description="Name of the observatory")] = None
    trigger_type: Literal["image", "rate"] | None = None
    instrument: Annotated[str, Meta(description="Name of the instrument response")]
    ra: Annotated[float | None, Meta(description="ICRS right ascension; absent without imaging [deg]")] = None
    dec: Annotated[float | None, Meta(description="ICRS declination; absent without imaging [deg]")] = None
    ra_dec_error: Annotated[float | None, Meta(description="90 % radius; absent for a given target [deg]")] = None
    far: Annotated[float, Meta(description="False-alarm rate over all positions and timescales searched [Hz]")]
    far_is_upper_limit: Annotated[bool | None, Meta(description="The score is saturated, so far is a bound")] = None
    rate_snr: Annotated[float, Meta(description="Significance over rate_duration, before trials [sigma]")]
    rate_duration: Annotated[float, Meta(description="Length of the measured interval [s]")]
    net_count_rate: Annotated[float, Meta(description="Source rate per live second [counts/s]")]
    background_count_rate: Annotated[float, Meta(description="Background in background_radius [counts/s]")]
    background_radius: Annotated[float | None, Meta(description="Around ra, dec; absent without imaging [deg]")] = None
    rate_energy_range: Annotated[tuple[float, float], Meta(description="Energies searched [keV]")]
    flux: Annotated[float | None, Meta(description="Mean photon flux at Earth; absent without imaging")] = None
    flux_error: Annotated[float | None, Meta(description="1-sigma statistical error of flux")] = None
    flux_unit: Literal["ph/cm2/s"] | None = None
    flux_spectral_band: Annotated[tuple[float, float] | None, Meta(description="True energies of flux [keV]")] = None
    flux_time_range: Annotated[tuple[float, float] | None, Meta(description="Relative to trigger_time [s]")] = None
    flux_photon_index: Annotated[float | None, Meta(description="flux assumes a power law with this index")] = None
    flux_ebl_redshift: Annotated[float | None, Meta(description="flux assumes EBL absorption from here")] = None
    ref_ID: Annotated[str | None, Meta(description="The id of the notice that this burst answers")] = None
    known_source: Annotated[str | None, Meta(description="The listed source that is flaring, if any")] = None
    score: Annotated[float, Meta(description="The model's decision function; higher means burst")]
    model: str
    model_hash: str
    peak: BurstPeak | None = None
    light_curve: LightCurve

    def with_send_time(self, now_s: float, max_age_s: float = float("inf")) -> Alert:
        """Return a copy with the send time `now_s`. A current alert older than `max_age_s` becomes archival."""
        tense = "archival" if is_stale(self.alert_tense, self.data_time, now_s, max_age_s) else self.alert_tense
        return msgspec.structs.replace(self, alert_datetime=timescales.format_utc(now_s), alert_tense=tense)


def is_stale(alert_tense: str, data_time: str, now_s: float, max_age_s: float) -> bool:
    """Return whether a current alert or report is older than `max_age_s`, and is therefore sent as archival."""
    return alert_tense == "current" and now_s - timescales.parse_utc(data_time) > max_age_s


def round_significant(value: SupportsFloat, digit_count: int = 4) -> float:
    """Round a measured value of an alert or a report to `digit_count` significant digits."""
    return float(f"{float(value):.{digit_count}g}")
