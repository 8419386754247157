"""Reporting the coverage of event files: as lines of text, and as an error."""

from collections.abc import Sequence

from trigger.data.quality import DropReason
from trigger.errors import InputError, escape_unprintable
from trigger.io.event_files.file_coverage import OUTSIDE_GTI, FileCoverage

_MIN_REPORTED_OUTSIDE_FRACTION = 0.01
"""Most public runs have a few rows outside their GTIs, up to 0.1 %, which only the table reports."""
_ROW_DESCRIPTIONS = {
    DropReason.INVALID_TIME: "an invalid TIME",
    DropReason.INVALID_RA: "an invalid RA",
    DropReason.INVALID_DEC: "an invalid DEC",
    DropReason.INVALID_ENERGY: "an invalid ENERGY",
    DropReason.DUPLICATE: "duplicate values",
    OUTSIDE_GTI: "a TIME outside the good time intervals",
}


def describe_omissions(file: FileCoverage) -> list[str]:
    """Return a phrase for each cause of time or rows that were left out of a file."""
    if file.error:
        return [file.error]
    phrases = [
        f"{duration_s:,.{0 if duration_s >= 10 else 2}f} s of {file.observed_s:,.0f} s were not searched: {reason}"
        for reason, duration_s in file.unsearched_s.items()
        if duration_s > 0
    ]
    return phrases + [
        f"left out {count:,} row{'s' * (count != 1)} with {_ROW_DESCRIPTIONS[reason]}"
        for reason, count in file.dropped_row_counts.items()
        if reason != OUTSIDE_GTI or count > _MIN_REPORTED_OUTSIDE_FRACTION * file.photon_count
    ]


def describe_files(files: Sequence[FileCoverage]) -> list[str]:
    """Return a line for each file that has an error, an omission or a warning.

    If the only file has an error, there is no line, because `raise_for_bad_files` says the same.
    """
    if len(files) == 1 and files[0].error and not files[0].warnings:
        return []
    return [
        escape_unprintable(f"{'Skipped' if file.error else 'Warning:'} {file.path}: {'; '.join(phrases)}.")
        for file in files
        if (phrases := describe_omissions(file) + sorted(file.warnings))
    ]


def raise_for_bad_files(files: Sequence[FileCoverage], participle: str = "searched") -> None:
    """Raise `InputError` if any file has an error, so that unsearched data never count as free of bursts."""
    if bad_files := [file for file in files if file.error]:
        count = len(bad_files)
        summary = "nothing was" if count == len(files) else f"{count} of {len(files)} files could not be"
        others = f" (and {count - 1} more)" if count > 1 else ""
        raise InputError(
            escape_unprintable(f"{summary} {participle}: {bad_files[0].path}: {bad_files[0].error}{others}")
        )
