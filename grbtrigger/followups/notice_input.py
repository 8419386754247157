"""The notices that a user gives: files, values typed by hand, or files whose values those replace."""

from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from trigger.data.formatting import format_duration
from trigger.data.notices import Notice
from trigger.errors import InputError
from trigger.followup.notices.manual import ManualValues
from trigger.followup.notices.reader import read_notice_file

_NOTICE_SUFFIXES = (".json", ".jsonl", ".xml")
_MAX_CLOCK_ERROR_S = 60.0


class NoticeInput(NamedTuple):
    notices: list[Notice]
    errors: list[InputError]
    """One for each notice that cannot be read."""

    def raise_for_errors(self) -> None:
        if self.errors and not self.notices and len(self.errors) == 1:
            raise self.errors[0]
        if self.errors:
            total_count = len(self.errors) + len(self.notices)
            raise InputError(f"{len(self.errors)} of {total_count} notices could not be read; first, {self.errors[0]}")

    def describe_errors(self) -> list[str]:
        """Return a line for each error, unless `raise_for_errors` says all there is to say."""
        return [f"Skipped {error}." for error in self.errors] if self.notices or len(self.errors) > 1 else []


def read_notice_input(
    sources: Iterable[Path | Notice], manual_values: ManualValues, allowed_hosts: Collection[str]
) -> NoticeInput:
    """Read every source. A directory stands for the JSON and XML files in it."""
    if not (sources := list(sources)):
        return NoticeInput([manual_values.create_notice()], [])
    trigger_time, results = manual_values.parse_trigger_time(), list[Notice | InputError]()
    for source in sources:
        if isinstance(source, Notice):
            results.append(source)
        elif paths := _list_notice_files(source):
            results += [result for path in paths for result in read_notice_file(path, allowed_hosts, trigger_time)]
        else:
            results.append(InputError(f"{source}: no {', '.join(_NOTICE_SUFFIXES)} files in this directory"))
    notices = [result for result in results if isinstance(result, Notice)]
    if not manual_values.is_empty:
        if len(event_keys := sorted({notice.event_key for notice in notices})) > 1:
            raise InputError(
                "--t0, --position, --radius, --redshift and --name apply to one transient; "
                f"got notices of {len(event_keys)}, such as {event_keys[0]} and {event_keys[1]}"
            )
        notices = [manual_values.apply_overrides(notice) for notice in notices]
    return NoticeInput(notices, [result for result in results if isinstance(result, InputError)])


def describe_trigger_age(notice: Notice, now_s: float, followup_time_s: float) -> str | None:
    """Return a warning if the service will not use the photons that arrive at `now_s` for `notice`."""
    if notice.is_retracted:
        return None
    age_s, prefix = now_s - notice.trigger_time_s, f"Warning: the trigger of {notice.ref_instrument} {notice.ref_ID} is"
    if age_s < -_MAX_CLOCK_ERROR_S:
        return f"{prefix} {format_duration(-age_s)} in the future, and no earlier photon is used; check that it is UTC."
    if age_s > followup_time_s:
        return (
            f"{prefix} {format_duration(age_s)} old, and the service uses only the {format_duration(followup_time_s)} "
            "after it (followup_time); use the followup command for later photons."
        )
    return None


def _list_notice_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return sorted(file for file in path.iterdir() if file.suffix.lower() in _NOTICE_SUFFIXES)
