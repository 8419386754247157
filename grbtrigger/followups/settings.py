"""Settings of the reading of notices, and of the relay from GCN."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field, SecretStr
from pydantic_settings import NoDecode

from trigger.kafka.settings import TokenUrl

DEFAULT_GCN_TOPICS = (
    "gcn.classic.voevent.SWIFT_BAT_GRB_POS_ACK",
    "gcn.classic.voevent.SWIFT_XRT_POSITION",
    "gcn.classic.voevent.SWIFT_UVOT_POS",
    "gcn.classic.voevent.FERMI_GBM_FLT_POS",
    "gcn.classic.voevent.FERMI_GBM_GND_POS",
    "gcn.classic.voevent.FERMI_GBM_FIN_POS",
    "gcn.classic.voevent.FERMI_LAT_POS_UPD",
    "gcn.classic.voevent.FERMI_LAT_OFFLINE",
    "gcn.notices.swift.bat.guano",
    "gcn.notices.svom.voevent.eclairs",
    "gcn.notices.svom.voevent.mxt",
    "gcn.notices.einstein_probe.wxt.alert",
    "gcn.notices.icecube.gold_bronze_track_alerts",
    "igwn.gwalert",
)


def _split_names(value: Any) -> Any:
    return value.replace(",", " ").split() if isinstance(value, str) else value


_Names = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_split_names)]
"""A list, or text with commas between the names."""


class NoticeSettings(BaseModel):
    sky_map_hosts: _Names = ()
    """The hosts from which a sky map that a notice links to may be downloaded."""
    gcn_domain: Annotated[str, Field(pattern=r"^[A-Za-z0-9.-]+$")] | None = None
    """``gcn.nasa.gov``, or ``test.gcn.nasa.gov`` for GCN's test system. There is no default."""
    gcn_client_id: str | None = None
    """The id of a client credential of GCN."""
    gcn_client_secret: SecretStr | None = None
    """The secret of that credential."""
    gcn_topics: Annotated[_Names, Field(min_length=1)] = DEFAULT_GCN_TOPICS
    """GCN's topics to relay. The default has the positions from Swift, Fermi, SVOM, Einstein Probe, IceCube and LVK."""
    gcn_include_tests: bool = False
    """Relay test notices too. LVK sends a mock event every hour, and each would be followed up."""
    gcn_group_id: str | None = None
    """The consumer group under which GCN stores the relay's offsets. If unset, it is made from the client id and
    `topic_prefix`."""
    gcn_broker: str | None = None
    """``HOST:PORT`` of a mirror of GCN. With `gcn_token_url`, it is the alternative to `gcn_domain`."""
    gcn_token_url: TokenUrl | None = None
    """The mirror's OAuth 2 token endpoint."""
    gcn_ca_file: Path | None = None
    """PEM file of the CA that signed the mirror's certificate."""
