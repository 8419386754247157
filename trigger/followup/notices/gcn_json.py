"""Reads JSON notices: those that follow GCN's core schemas, and the alerts of LIGO, Virgo and KAGRA (LVK)."""

import base64
import re
from typing import Any

import msgspec

from trigger.followup.notices import missions
from trigger.followup.notices.draft import NoticeDraft
from trigger.followup.notices.error_circles import GBM_SYSTEMATIC_ERRORS, GbmStage, create_error_circle
from trigger.followup.notices.healpix import parse_sky_map
from trigger.followup.sky_maps import CONTAINMENT

_SCHEMA_PATH = re.compile(r"gcn[./]notices[./](?:classic[./])?(\w+)(?:[./](\w+)/)?")
"""Finds the mission, and the instrument's directory if there is one, in a schema's URL or in a topic."""
_TEST_WORD = re.compile(r"(?<![a-z])test(?![a-z])", re.IGNORECASE)
_EVENT_TYPES_BY_MESSENGER = {"gw": "GW", "neutrino": "neutrino"}
_LVK_ALERT_TYPES = {
    "EARLYWARNING": "initial",
    "PRELIMINARY": "initial",
    "INITIAL": "update",
    "UPDATE": "update",
    "RETRACTION": "retraction",
}


class _CoreNotice(msgspec.Struct):
    """The fields that are used. The schemas require none of them."""

    schema: str = msgspec.field(default="", name="$schema")
    mission: str | None = None
    instrument: str | None = None
    messenger: str | None = None
    id: str | int | list[str | int] | None = None
    event_name: str | list[str] | None = None
    ref_ID: str | int | None = None
    ref_instrument: str | None = None
    ref_type: str | None = None
    record_number: int | None = None
    alert_type: str | None = None
    alert_tense: str | None = None
    alert_datetime: str | None = None
    trigger_time: str | None = None
    observation_start: str | None = None
    ra: float | None = None
    dec: float | None = None
    ra_dec_error: float | list[float] | None = None
    ra_uncertainty: float | list[float] | None = None
    """With `dec_uncertainty`, the form of `ra_dec_error` in early versions of the schemas."""
    dec_uncertainty: float | list[float] | None = None
    containment_probability: float | None = None
    systematic_included: bool | None = None
    healpix_file: str | None = None
    healpix_url: str | None = None
    redshift: float | None = None
    classification: dict[str, float | None] | str | None = None
    additional_info: str | None = None
    subtype: str | None = None
    """Fermi GBM's localization stage."""
    human_in_the_loop: bool | None = None
    star_tracker_locked: bool | None = None
    possible_cosmic_ray: bool | None = None


class _LvkEvent(msgspec.Struct):
    time: str
    skymap: str | None = None
    search: str | None = None


class _LvkAlert(msgspec.Struct):
    superevent_id: str
    alert_type: str
    time_created: str | None = None
    event: _LvkEvent | None = None


def is_test_name(name: str) -> bool:
    """Return whether a topic or a schema's path has the word "test", which may be a test notice's only mark."""
    return bool(_TEST_WORD.search(name))


def parse_json_notice(document: Any, topic: str = "") -> NoticeDraft:
    if not isinstance(document, dict):
        raise ValueError(f"a notice must be a JSON object; got {type(document).__name__}")
    if "superevent_id" in document:
        return _parse_lvk_alert(msgspec.convert(document, _LvkAlert))
    return _parse_core_notice(msgspec.convert(document, _CoreNotice, strict=False), topic)


def _parse_core_notice(core: _CoreNotice, topic: str) -> NoticeDraft:
    mission, ref_instrument = _identify_instrument(core, topic)
    time = core.trigger_time or core.observation_start
    draft = NoticeDraft(
        mission=mission,
        ref_instrument=ref_instrument,
        ref_ID=_get_first(core.id) or _get_first(core.ref_ID) or _get_first(core.event_name),
        ref_type=core.ref_type or _EVENT_TYPES_BY_MESSENGER.get((core.messenger or "").lower()),
        event_name=_get_first(core.event_name),
        trigger_time=time and missions.normalize_time(time, "trigger_time"),
        trigger_time_is_upper_limit=not core.trigger_time or ref_instrument in missions.NARROW_FIELD_INSTRUMENTS,
        alert_type=(core.alert_type or "initial").lower(),
        alert_tense="test" if is_test_name(core.schema.partition("/notices/")[2]) else core.alert_tense or "current",
        alert_datetime=core.alert_datetime and missions.normalize_time(core.alert_datetime, "alert_datetime"),
        record_number=core.record_number,
        sky_map_url=core.healpix_url,
        redshift=core.redshift,
    )
    draft.alert_tense = draft.alert_tense.lower()
    if "frb" in (core.schema + topic).lower():
        draft.ref_type = "FRB"
    if draft.alert_type == "retraction":
        draft.remarks += [core.additional_info] if core.additional_info else []
        return draft
    _read_position(core, draft)
    if core.star_tracker_locked is False:
        draft.retract(missions.LOST_LOCK_REASON, is_provisional=True)
    if isinstance(core.classification, str):
        draft.apply_classification(core.classification)
    elif probabilities := {name: value for name, value in (core.classification or {}).items() if value}:
        draft.apply_classification(max(probabilities, key=probabilities.__getitem__))
    return draft


def _identify_instrument(core: _CoreNotice, topic: str) -> tuple[str, str]:
    """Return the mission and `ref_instrument`. Einstein Probe, for one, names its mission only in the schema's URL."""
    match = _SCHEMA_PATH.search(core.schema) or _SCHEMA_PATH.search(topic)
    mission_name = core.mission or (match[1] if match else "")
    if not mission_name and core.ref_instrument:
        ref_instrument = missions.normalize_instrument(core.ref_instrument)
        return missions.normalize_mission(ref_instrument.partition("-")[0]), ref_instrument
    mission = missions.normalize_mission(mission_name or core.instrument or "")
    directory = match[2].upper() if match and match[2] and not is_test_name(match[2]) else None
    return mission, missions.format_instrument(mission, core.instrument or directory)


def _read_position(core: _CoreNotice, draft: NoticeDraft) -> None:
    if core.possible_cosmic_ray:
        draft.remarks.append(missions.COSMIC_RAY_REMARK)
        return
    systematic_error = None
    if draft.ref_instrument == missions.GBM_INSTRUMENT:
        stage = _get_gbm_stage(core)
        draft.position_rank = stage.value
        systematic_error = None if core.systematic_included else GBM_SYSTEMATIC_ERRORS[stage]
    containment = CONTAINMENT if core.containment_probability is None else core.containment_probability
    draft.circle = create_error_circle(core.ra, core.dec, _get_radius_deg(core), containment, systematic_error)
    if core.healpix_file:
        try:
            draft.sky_map = parse_sky_map(base64.b64decode(core.healpix_file))
        except ValueError as error:
            if draft.circle is None:
                raise ValueError(f"healpix_file: {error}") from None
            draft.remarks.append(f"healpix_file ignored: {error}")


def _get_gbm_stage(core: _CoreNotice) -> GbmStage:
    subtype = (core.subtype or "").upper()
    if subtype.startswith("FINAL"):
        return GbmStage.HUMAN_FINAL if core.human_in_the_loop else GbmStage.AUTOMATIC_FINAL
    return GbmStage.FLIGHT if subtype.startswith("FLIGHT") else GbmStage.GROUND


def _get_radius_deg(core: _CoreNotice) -> float | None:
    """Return the radius, or for an ellipse [semi-major, semi-minor, position angle] that of the enclosing circle."""
    errors = [core.ra_uncertainty, core.dec_uncertainty] if core.ra_dec_error is None else [core.ra_dec_error]
    radii_deg = [radius for error in errors for radius in (error[:2] if isinstance(error, list) else [error])]
    return max((radius for radius in radii_deg if radius is not None), default=None)


def _get_first(value: str | int | list[Any] | None) -> str | None:
    first = next(iter(value), None) if isinstance(value, list) else value
    return None if first is None else str(first).strip() or None


def _parse_lvk_alert(alert: _LvkAlert) -> NoticeDraft:
    alert_type = _LVK_ALERT_TYPES.get(alert.alert_type.upper().replace("_", ""))
    if alert_type is None:
        raise ValueError(f"alert_type must be one of {', '.join(_LVK_ALERT_TYPES)}; got {alert.alert_type!r}")
    is_test = missions.is_mock_superevent(alert.superevent_id) or (alert.event and alert.event.search == "MDC")
    draft = NoticeDraft(
        mission=missions.LVK_MISSION,
        ref_instrument=missions.LVK_MISSION,
        ref_ID=alert.superevent_id,
        alert_type=alert_type,
        alert_tense="test" if is_test else "current",
        alert_datetime=alert.time_created and missions.normalize_time(alert.time_created, "time_created"),
    )
    if alert.event:
        draft.trigger_time = missions.normalize_time(alert.event.time, "event.time")
        try:
            draft.sky_map = parse_sky_map(base64.b64decode(alert.event.skymap)) if alert.event.skymap else None
        except ValueError as error:
            raise ValueError(f"event.skymap: {error}") from None
    return draft
