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
    work_s = 0.0
    for tick in itertools.islice(itertools.count(), count):
        if (wait_s := max(deadline, earliest) - time.monotonic()) > 0:
            time.sleep(wait_s)
        now = time.monotonic()
        if now - deadline > period_s:
            deadline = now
        deadline += period_s
        yield tick
        previous_s, work_s = work_s, time.monotonic() - now
        # Work that waited, as for a first chunk, sent its command that much later than usual.
        waited_s = max(0.0, work_s - previous_s) if work_s > period_s or not tick else 0.0
        earliest = now + waited_s + SHORTEST_GAP * period_s
