"""Reads VOEvent notices: those of GCN Classic (Swift, Fermi, IceCube and others), of SVOM and of LVK."""

import re
from urllib.parse import urlsplit

from lxml import etree

from trigger.followup.notices import missions
from trigger.followup.notices.draft import NoticeDraft
from trigger.followup.notices.error_circles import (
    GBM_SYSTEMATIC_ERRORS,
    ONE_SIGMA_CONTAINMENT,
    GbmStage,
    create_error_circle,
)
from trigger.followup.notices.voevent_coordinates import WhereWhen, find_text, parse_where_when
from trigger.followup.sky_maps import CONTAINMENT

_ID_PARAMETERS = ("TrigID", "Burst_Id", "GraceID", "AMON_ID", "Trigger_Number", "Trans_Num", "event_id")
_SKY_MAP_PARAMETERS = ("skymap_fits", "HealPix_URL")
_TEST_PARAMETERS = ("Test_Submission", "Test", "InternalTest")
_TENSES_BY_ROLE = {"observation": "current", "test": "test", "prediction": "planned"}
_INSTRUMENTS_BY_MISSION = {"Swift": ("BAT", "XRT", "UVOT"), "Fermi": ("GBM", "LAT")}
_GBM_PLOT_URL = re.compile(r"(.*/)glg_locplot_all_(\w+)\.png")

# GCN Classic's values of Packet_Type.
_TEST_PACKETS = {2, 44, 82, 109, 119, 124, 136, 153}
_POINTING_PACKETS = {51, 83, 103, 107, 129}
_GBM_FLIGHT_PACKETS = {110, 111, 116, 117, 119}
_GBM_FINAL_PACKETS = {115, 146}
_ONE_SIGMA_PACKETS = {120, 121, 122, 124, 171, 188, 189}
"""Fermi LAT's on-board positions, HAWC and GECAM. All of GBM's radii are 1 sigma too, and the others' are 90 %."""
_SWIFT_POSITION_PACKETS = {61, 67, 81, 82, 84, 97, 98, 99, 140, 141}
"""Swift's other notices have no position, or the direction in which an image or a spectrum was taken."""


class _Parameters:
    """The Param elements of a VOEvent's What section, by name in any case. The first of a name takes precedence."""

    def __init__(self, root: etree._Element) -> None:
        self._values = {
            element.get("name", "").lower(): (element.get("value") or find_text(element, "Value")).strip()
            for element in reversed(root.findall("{*}What//{*}Param"))
        }

    def get_text(self, *names: str) -> str:
        """Return the first of the values of `names` that is not empty, or an empty string."""
        return next(filter(None, (self._values.get(name.lower()) for name in names)), "")

    def get_integer(self, name: str) -> int | None:
        return int(text) if (text := self.get_text(name)).isdecimal() else None

    def is_set(self, *names: str) -> bool:
        return any(self.get_text(name).lower() in ("true", "1") for name in names)


def parse_voevent(content: bytes) -> NoticeDraft:
    root = _parse_xml(content)
    parameters = _Parameters(root)
    role = root.get("role", "observation")
    if role not in _TENSES_BY_ROLE or parameters.get_integer("Packet_Type") in _POINTING_PACKETS:
        raise ValueError(f"not a notice of a transient: it reports a status or a pointing (role {role!r})")
    mission, ref_instrument = _identify_instrument(root, parameters)
    where_when = parse_where_when(root)
    citations = root.findall("{*}Citations/{*}EventIVORN")
    # Without an id, a series of VOEvents is identified by the IVORN of the first, which the later ones cite.
    first_ivorn = (citations[0].text if citations else root.get("ivorn")) or ""
    issue_time = root.findtext("{*}Who/{*}Date", "").strip()
    draft = NoticeDraft(
        mission=mission,
        ref_instrument=ref_instrument,
        ref_ID=parameters.get_text(*_ID_PARAMETERS) or first_ivorn.strip().rpartition("#")[2],
        event_name=root.findtext("{*}Why/{*}Inference/{*}Name", "").strip() or None,
        trigger_time=where_when.time,
        trigger_time_is_upper_limit=ref_instrument in missions.NARROW_FIELD_INSTRUMENTS,
        alert_type="update" if citations or parameters.get_integer("Rev") else "initial",
        alert_tense=_TENSES_BY_ROLE[role],
        alert_datetime=missions.normalize_time(issue_time, "Who/Date") if issue_time else None,
        record_number=parameters.get_integer("Rev"),
        sky_map_url=parameters.get_text(*_SKY_MAP_PARAMETERS) or None,
    )
    _read_position(where_when, parameters, draft)
    _read_flags(parameters, draft)
    if any(citation.get("cite") == "retraction" for citation in citations) or _is_retraction(root, parameters):
        draft.retract(root.findtext("{*}Citations/{*}Description", "").strip() or "retracted by the mission")
    return draft


def _parse_xml(content: bytes) -> etree._Element:
    parser = etree.XMLParser(resolve_entities=False, load_dtd=False, no_network=True, remove_comments=True)
    try:
        root = etree.fromstring(content.lstrip(), parser)
    except etree.XMLSyntaxError as error:
        raise ValueError(f"invalid XML: {error.msg}") from None
    # libxml2 substitutes entities in attribute values whatever resolve_entities is.
    if root.getroottree().docinfo.doctype:
        raise ValueError("a VOEvent must not have a DOCTYPE declaration; XML entities are not expanded")
    if (name := etree.QName(root).localname) != "VOEvent":
        raise ValueError(f"the XML root element must be VOEvent; got {name}")
    return root


def _identify_instrument(root: etree._Element, parameters: _Parameters) -> tuple[str, str]:
    """Return the mission and `ref_instrument`, from an IVORN such as ivo://nasa.gsfc.gcn/SWIFT#BAT_GRB_Pos_1-092."""
    ivorn = urlsplit(root.get("ivorn", ""))
    first_word = ivorn.fragment.partition("_")[0].upper()
    stream_name = ivorn.path.strip("/") or ivorn.netloc
    if ivorn.netloc == "org.svom":
        stream_name = "SVOM"
    elif stream_name == "AMON" and first_word in ("ICECUBE", "HAWC"):
        stream_name = first_word
    mission = missions.normalize_mission(stream_name)
    instrument = first_word if first_word in _INSTRUMENTS_BY_MISSION.get(mission, ()) else None
    return mission, missions.format_instrument(mission, instrument or parameters.get_text("Instrument"))


def _read_position(where_when: WhereWhen, parameters: _Parameters, draft: NoticeDraft) -> None:
    packet_type = parameters.get_integer("Packet_Type")
    is_other_swift_packet = draft.mission == "Swift" and packet_type not in {None, *_SWIFT_POSITION_PACKETS}
    if is_other_swift_packet or parameters.get_text("Coords_String") == "pointing_direction":
        return
    if parameters.is_set("Cosmic_Ray"):
        draft.remarks.append(missions.COSMIC_RAY_REMARK)
        return
    containment = ONE_SIGMA_CONTAINMENT if packet_type in _ONE_SIGMA_PACKETS else CONTAINMENT
    systematic_error = None
    if draft.ref_instrument == missions.GBM_INSTRUMENT:
        stage = _get_gbm_stage(packet_type, parameters)
        containment, draft.position_rank = ONE_SIGMA_CONTAINMENT, stage.value
        # A flight radius includes the systematic error, unless it is 0, which stands for an unknown one.
        if stage != GbmStage.FLIGHT or not where_when.radius_deg:
            systematic_error = GBM_SYSTEMATIC_ERRORS[stage]
        # The final notice links to a picture. The HEALPix map is in the same directory.
        if match := _GBM_PLOT_URL.fullmatch(parameters.get_text("LocationMap_URL")):
            draft.sky_map_url = f"{match[1]}glg_healpix_all_{match[2]}.fit" if stage > GbmStage.GROUND else None
    _, ra_deg, dec_deg, radius_deg = where_when
    draft.circle = create_error_circle(ra_deg, dec_deg, radius_deg, containment, systematic_error)


def _get_gbm_stage(packet_type: int | None, parameters: _Parameters) -> GbmStage:
    if packet_type in _GBM_FINAL_PACKETS:
        return GbmStage.AUTOMATIC_FINAL if parameters.is_set("Robo_generated") else GbmStage.HUMAN_FINAL
    return GbmStage.FLIGHT if packet_type in _GBM_FLIGHT_PACKETS else GbmStage.GROUND


def _read_flags(parameters: _Parameters, draft: NoticeDraft) -> None:
    """Apply the parameters which say that the notice is a test, or that the trigger was not a burst."""
    is_mock = draft.mission == missions.LVK_MISSION and missions.is_mock_superevent(draft.ref_ID or "")
    if parameters.is_set(*_TEST_PARAMETERS) or parameters.get_integer("Packet_Type") in _TEST_PACKETS or is_mock:
        draft.alert_tense = "test"
    elif parameters.is_set("HardwareInj"):
        draft.alert_tense = "injection"
    if parameters.is_set("Def_NOT_a_GRB"):
        draft.retract("not a burst: the mission has set Def_NOT_a_GRB")
    if parameters.is_set("StarTrack_Lost_Lock", "ImTrig_during_ST_LoL"):
        draft.retract(missions.LOST_LOCK_REASON, is_provisional=True)
    if parameters.is_set("Target_in_Flt_Catalog", "Target_in_Gnd_Catalog"):
        draft.remarks.append("the position is that of a catalogued source")
    if (class_index := parameters.get_integer("Most_Likely_Index")) is not None:
        draft.apply_classification(missions.GBM_CLASSES_BY_INDEX.get(class_index, f"class {class_index}"))
    elif class_name := parameters.get_text("SRC_CLASS"):
        draft.apply_classification(class_name)


def _is_retraction(root: etree._Element, parameters: _Parameters) -> bool:
    """AMON sets a flag, LVK an alert type, and SVOM ends the IVORN with the word."""
    texts = parameters.get_text("AlertType"), root.get("ivorn", "")
    return parameters.is_set("Retraction") or any(text.lower().endswith("retraction") for text in texts)
