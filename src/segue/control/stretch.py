"""Rate degradation: when delay nears half a chunk, play position targets more slowly."""

import numpy as np

from segue.core.spec import ActionSpace, Rows

TARGET_SHARE = 0.4
"""Stretching keeps the delay at this share of a chunk's duration. At a half, the plan runs dry."""

MOST_STRETCH = 4.0


def stretch_for(delay_ticks: int, horizon: int) -> float:
    """Ticks per row."""
    return min(max(1.0, delay_ticks / (TARGET_SHARE * horizon)), MOST_STRETCH)


def resample(rows: Rows, stride: float, space: ActionSpace) -> Rows:
    """Row `i` of the result is row `i·stride`, interpolated. Discrete dimensions are not."""
    if stride == 1:
        return rows
    last = rows.shape[-2] - 1
    place = np.arange(int(last / stride + 1e-9) + 1) * stride
    below = (place + 1e-9).astype(int)
    share = np.where(space.is_discrete, 0.0, (place - below)[:, None])
    return (1 - share) * rows[..., below, :] + share * rows[..., np.minimum(below + 1, last), :]
