"""The significance of the last step, for heartbeats and plots. The excess maps must be filled."""

import numpy as np

from trigger.data.status import LEVELS_PER_SIGMA, MAX_LEVEL, OUTSIDE_FIELD_LEVEL, SkyMap
from trigger.search.features.extraction import StepState, compute_highest_significance
from trigger.search.geometry.field_of_view import FieldOfView

_TESTED_POSITION_COUNT = 8
"""The highest significance is sought among this many positions with the largest excess / margin."""


def find_highest_significance(state: StepState) -> float:
    searched = np.flatnonzero(state.margins.is_searched)
    position_indices = searched[np.argsort(state.maps.margin_ratio[searched])[-_TESTED_POSITION_COUNT:]]
    return float(compute_highest_significance(position_indices, state).max())


def build_sky_map(field: FieldOfView, state: StepState) -> SkyMap | None:
    """Return None for a targeted search."""
    if not field.is_blind:
        return None
    center_x, center_y = map(round, field.center)
    x, y = field.x - center_x, field.y - center_y
    half_size = int(max(np.abs(x).max(), np.abs(y).max()))
    image = np.full((2 * half_size + 1,) * 2, OUTSIDE_FIELD_LEVEL, dtype=np.uint8)
    sigma = compute_highest_significance(np.arange(len(x)), state)
    image[y + half_size, x + half_size] = np.minimum(np.round(LEVELS_PER_SIGMA * sigma), MAX_LEVEL)
    sigma_image = np.zeros(image.shape)
    sigma_image[y + half_size, x + half_size] = sigma
    clipped_sigma = sigma_image[image == MAX_LEVEL].round(1).tolist()
    grid = field.grid
    ra, dec = grid.project_to_sky(center_x, center_y)
    return SkyMap(ra, dec, grid.pixel_size_deg, len(image), image.tobytes(), grid.origin, clipped_sigma)
