"""Values typed by hand, which make a notice of their own or replace those of a notice from a file."""

from dataclasses import dataclass
from typing import Any

import msgspec

from trigger.data import timescales
from trigger.data.coordinates import parse_position
from trigger.data.notices import MAX_TEXT_LENGTH, Notice
from trigger.errors import InputError
from trigger.followup.notices.draft import NoticeDraft

MANUAL_MISSION = "manual"


@dataclass(frozen=True)
class ManualValues:
    """The fields are named as the command-line flags. None leaves a value unchanged."""

    t0: Any = None
    position: Any = None
    radius: float | None = None
    redshift: float | None = None
    name: str | None = None

    @property
    def is_empty(self) -> bool:
        return all(value is None for value in vars(self).values())

    def parse_trigger_time(self) -> str | None:
        try:
            return None if self.t0 is None else timescales.format_utc(timescales.parse_time(self.t0))
        except ValueError as error:
            raise InputError(f"t0: {error}") from None

    def create_notice(self) -> Notice:
        """Return a notice whose id is `name` without spaces, or else is made from the trigger time."""
        if self.t0 is None or self.position is None:
            raise InputError("give a notice file, or both --t0 UTC and --position RA,DEC")
        draft = NoticeDraft(
            mission=MANUAL_MISSION,
            ref_instrument=MANUAL_MISSION,
            ref_ID=self.name and "".join(self.name.split()),
            trigger_time=self.parse_trigger_time(),
        )
        try:
            return self.apply_overrides(draft.create_notice())
        except msgspec.ValidationError as error:
            raise InputError(f"name: {error}") from None

    def apply_overrides(self, notice: Notice) -> Notice:
        """Return `notice` with the typed values. A position or a radius replaces its sky map too."""
        changes: dict[str, Any] = {"redshift": self.redshift, "event_name": self.name}
        changes = {name: value for name, value in changes.items() if value is not None}
        if self.t0 is not None:
            changes |= {"trigger_time": self.parse_trigger_time(), "trigger_time_is_upper_limit": False}
        if self.position is not None:
            try:
                ra_deg, dec_deg = parse_position(self.position)
            except ValueError as error:
                raise InputError(f"position: {error}") from None
            changes |= {"ra": ra_deg % 360, "dec": dec_deg, "ra_dec_error": 0.0, "sky_map": None}
        if self.radius is not None:
            changes |= {"ra_dec_error": self.radius, "sky_map": None}
        try:
            return msgspec.convert(msgspec.structs.asdict(notice) | changes, Notice)
        except msgspec.ValidationError as error:
            raise InputError(str(error).replace("ra_dec_error", "radius")) from None


def create_retraction(notice: Notice, reason: str) -> Notice:
    """Return a final retraction of the transient that `notice` announces."""
    return msgspec.structs.replace(
        notice, alert_type="retraction", retraction_is_provisional=False, additional_info=reason[:MAX_TEXT_LENGTH]
    )
