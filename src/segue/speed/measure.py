"""Timing candidates side by side, and the rows that `segue speed` prints."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray


@dataclass(frozen=True)
class Measurement:
    """One figure. `ci95` is a bootstrap interval over `samples` samples."""

    name: str
    value: float
    unit: str
    samples: int = 1
    ci95: tuple[float, float] | None = None
    note: str = ""


def race(
    candidates: Mapping[str, Callable[[], object]], rounds: int = 30, calls: int = 5
) -> dict[str, NDArray[np.float64]]:
    """The median seconds per call in each round. Taking turns cancels the machine's drift."""
    seconds = {name: np.empty((rounds, calls)) for name in candidates}
    for turn in range(rounds):
        for name, call in candidates.items():
            call()  # the previous candidate has cooled this one's caches
            for index in range(calls):
                start = time.perf_counter()
                call()
                seconds[name][turn, index] = time.perf_counter() - start
    return {name: np.median(each, axis=1) for name, each in seconds.items()}


def summary(
    name: str, samples: ArrayLike, unit: str, note: str = "", percentile: float = 50
) -> Measurement:
    """A percentile of `samples`, by default the median, with its interval."""
    values = np.asarray(samples, float)
    rng = np.random.default_rng(0)
    redrawn = [np.percentile(rng.choice(values, len(values)), percentile) for _ in range(400)]
    low, high = np.percentile(redrawn, (2.5, 97.5))
    value = float(np.percentile(values, percentile))
    return Measurement(name, value, unit, len(values), (float(low), float(high)), note)


def speedup(name: str, baseline_s: ArrayLike, ours_s: ArrayLike) -> Measurement:
    """How many times faster than the baseline, from the paired rounds of a `race`."""
    pair: Sequence[NDArray[np.float64]] = [np.asarray(each) for each in (baseline_s, ours_s)]
    note = "{1:.3g} ms against {0:.3g} ms".format(*(np.median(each) * 1e3 for each in pair))
    return summary(name, pair[0] / pair[1], "×", note)
