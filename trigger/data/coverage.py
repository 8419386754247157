"""What a search has really searched."""

from collections import defaultdict
from dataclasses import dataclass, field

# Reasons that both the search and the follow-up give for time that they leave out.
SILENCE_REASON = "no photons arrived, so the readout had stopped"
SMALL_REGION_REASON = "the photons cover too small a region of the field to estimate the background"


@dataclass
class Coverage:
    searched_s: float = 0.0
    searched_photon_count: int = 0
    """The photons of the searched time that were inside the response's field and energy range."""
    unsearched_s: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    """The time that batches covered but that was not searched, by reason. A reason is a phrase that names the cause."""
    off_target_s: float = 0.0
    """The part of that time in which the target was outside the field, which is no fault of the data."""
    warnings: set[str] = field(default_factory=set)
    """Phrases that describe limitations of the searched time, such as photons that cover only a part of the field."""

    def add(self, other: Coverage) -> None:
        self.searched_s += other.searched_s
        self.searched_photon_count += other.searched_photon_count
        for reason, duration_s in other.unsearched_s.items():
            self.unsearched_s[reason] += duration_s
        self.off_target_s += other.off_target_s
        self.warnings |= other.warnings
