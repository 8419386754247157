"""Conventions of particular missions that both the JSON and the VOEvent form of their notices share."""

import re

from trigger.data import timescales

UNKNOWN_MISSION = "unknown"
LVK_MISSION = "LVK"
GBM_INSTRUMENT = "Fermi-GBM"
COSMIC_RAY_REMARK = "position ignored: possibly a cosmic ray"
LOST_LOCK_REASON = "not a burst: the star tracker had lost lock"

_MISSIONS_BY_KEY = {
    "swift": "Swift",
    "fermi": "Fermi",
    "glast": "Fermi",
    "svom": "SVOM",
    "einsteinprobe": "Einstein Probe",
    "ep": "Einstein Probe",
    "icecube": "IceCube",
    "lvc": LVK_MISSION,
    "lvk": LVK_MISSION,
    "ligovirgo": LVK_MISSION,
    "ligovirgokagra": LVK_MISSION,
}
_EVENT_TYPES_BY_MISSION = {
    LVK_MISSION: "GW",
    "IceCube": "neutrino",
    "Einstein Probe": "X-ray transient",
    "MAXI": "X-ray transient",
}
NARROW_FIELD_INSTRUMENTS = {"Swift-XRT", "Swift-UVOT", "SVOM-MXT", "SVOM-VT", "Einstein Probe-FXT"}
"""These observe after a slew, so the time in their notices can be later than the burst's."""

GBM_CLASSES_BY_INDEX = {
    0: "ERROR",
    1: "UNRELIABLE_LOCATION",
    2: "LOCAL_PARTICLES",
    3: "BELOW_HORIZON",
    4: "GRB",
    5: "GENERIC_SGR",
    6: "GENERIC_TRANSIENT",
    7: "DISTANT_PARTICLES",
    8: "SOLAR_FLARE",
    9: "CYG_X1",
    10: "SGR_1806_20",
    11: "GROJ_0422_32",
    19: "TGF",
}
"""The classes that the flight software of Fermi GBM assigns."""
_NOISE_CLASS = re.compile(r"PARTICLE|SOLAR|TGF|TERRESTRIAL|NOISE|RFI", re.IGNORECASE)
"""BELOW_HORIZON and UNRELIABLE_LOCATION are absent: they follow from the coarse position, and real bursts get them."""


def normalize_mission(name: str) -> str:
    """Return one spelling of a mission's name, because it is part of a notice's `event_key`."""
    return _MISSIONS_BY_KEY.get(_create_name_key(name), name.strip() or UNKNOWN_MISSION)


def normalize_instrument(ref_instrument: str) -> str:
    """Return one spelling of an instrument whose notices have rules of their own, such as a systematic error."""
    names_by_key = {_create_name_key(name): name for name in (GBM_INSTRUMENT, *NARROW_FIELD_INSTRUMENTS)}
    return names_by_key.get(_create_name_key(ref_instrument), ref_instrument.strip())


def _create_name_key(name: str) -> str:
    return re.sub(r"[^a-z]", "", name.lower())


def format_instrument(mission: str, instrument: str | None) -> str:
    """Return GCN's `ref_instrument`, such as Fermi-GBM."""
    instrument = (instrument or "").strip()
    if not instrument or instrument.lower() == mission.lower():
        return normalize_instrument(mission)
    has_prefix = mission == UNKNOWN_MISSION or instrument.lower().startswith(mission.lower())
    return normalize_instrument(instrument if has_prefix else f"{mission}-{instrument}")


def get_event_type(mission: str) -> str:
    return _EVENT_TYPES_BY_MISSION.get(mission, "GRB")


def is_noise_class(name: str) -> bool:
    return bool(_NOISE_CLASS.search(name))


def is_mock_superevent(superevent_id: str) -> bool:
    """LVK's mock events are named MS..., its tests TS..., and its real candidates S..."""
    return bool(re.match(r"[MT]S\d", superevent_id))


def normalize_time(text: str, field_name: str) -> str:
    """Return a time that may have a UTC offset or lack the final Z in the product's own format."""
    try:
        return timescales.format_utc(timescales.parse_time(text))
    except ValueError as error:
        raise ValueError(f"{field_name}: {error}") from None


def create_id_from_time(trigger_time: str) -> str:
    """Return the id of a notice that has none, such as 20250304T220000."""
    return re.sub(r"[-:]", "", trigger_time[: len("YYYY-MM-DDThh:mm:ss")])
