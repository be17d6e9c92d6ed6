"""A control loop's heartbeat."""

import itertools
import time
from collections.abc import Iterator

from segue.core.checks import check_positive

SHORTEST_GAP = 0.9
"""No two ticks are closer than this share of a period."""


def ticks(hz: float, count: int | None = None) -> Iterator[int]:
    """Yield 0, 1, 2, … at `hz`, for ever or `count` times.

    Deadlines lie on a fixed grid, so errors in sleeping do not add up. Slight lateness is made up
    gently. Once a whole period has been missed the grid moves, so there is never a burst.
    """
    check_positive("hz", hz)
    return _paced(1 / hz, count)


def _paced(period_s: float, count: int | None) -> Iterator[int]:
    deadline = earliest = time.monotonic()
    for tick in itertools.islice(itertools.count(), count):
        if (wait_s := max(deadline, earliest) - time.monotonic()) > 0:
            time.sleep(wait_s)
        now = time.monotonic()
        if now - deadline > period_s:
            deadline = now
        deadline += period_s
        earliest = now + SHORTEST_GAP * period_s
        yield tick
