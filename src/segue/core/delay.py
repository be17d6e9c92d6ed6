"""How many ticks the next answer is expected to take."""

from collections import deque


class DelayEstimate:
    """The largest of the last `window` delays, or `initial` until one has been seen."""

    def __init__(self, initial: int, window: int = 10) -> None:
        self.recent: deque[int] = deque(maxlen=window)
        self._initial = initial
        self._margin = 0

    @property
    def ticks(self) -> int:
        return max(self.recent, default=self._initial) + self._margin

    def observe(self, delay: int, usable: bool) -> None:
        """Add a sample. After an unusable chunk, the next one freezes more of the plan."""
        self.recent.append(delay)
        self._margin = 0 if usable else self._margin + max(1, max(self.recent) // 2)
