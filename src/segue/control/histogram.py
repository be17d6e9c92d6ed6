"""Percentiles over a run of any length, in constant memory."""

import math
from collections import Counter

BINS_PER_E = 200
"""Bins are half a percent wide."""


class Histogram:
    """Of values that are zero or more. The mean and the maximum are exact."""

    def __init__(self) -> None:
        self.count, self.total, self.largest = 0, 0.0, 0.0
        self._bins: Counter[float] = Counter()

    def add(self, value: float) -> None:
        self._bins[round(math.log(value) * BINS_PER_E) if value > 1e-9 else -math.inf] += 1
        self.count += 1
        self.total += value
        if value > self.largest:
            self.largest = value

    @property
    def mean(self) -> float:
        return self.total / max(1, self.count)

    def summary(self, suffix: str = "") -> dict[str, float]:
        """The mean, p50, p95, p99 and max, each zero while there are no values."""
        figures = {"mean": self.mean, "p50": 0.0, "p95": 0.0, "p99": 0.0, "max": self.largest}
        seen, wanted = 0, [99, 95, 50]
        for index, count in sorted(dict(self._bins).items()):  # another thread may be adding
            seen += count
            while wanted and seen * 100 >= wanted[-1] * self.count:
                figures[f"p{wanted.pop()}"] = min(math.exp(index / BINS_PER_E), self.largest)
        return {name + suffix: value for name, value in figures.items()}
