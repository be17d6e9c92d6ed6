"""Run the protocols on every core, and score them."""

import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from segue import g1
from segue.g1.evaluation import scores
from segue.g1.evaluation.protocols import PROTOCOLS, classifier_lessons
from segue.g1.evaluation.settings import Protocols
from segue.g1.evaluation.stand_ins import STAND_INS, Teachers
from segue.g1.evaluation.trials import Driver, DriverFactory, Run, Trial, play
from segue.g1.onboard.supervised import Supervised
from segue.learn.progress import progress_bar
from segue.workers import Workers

__all__ = ["Protocols", "Results", "evaluate", "open_driver"]

CHUNK = 8  # trials per job


@dataclass(frozen=True)
class Results:
    """`seen_as` is the classifier's label for each run of the text protocol."""

    protocols: Protocols
    scores: scores.Scores
    runs: Mapping[str, Sequence[Run]]
    seen_as: Sequence[int]


def open_driver(policy: str, safety: bool = False) -> Driver:
    """A bundle's controller or a teacher's stand-in; with `safety`, behind the safety states."""
    driver: Any
    if policy in STAND_INS:
        driver = STAND_INS[policy]()
    elif Path(policy).is_file():
        driver = Teachers(policy)
    else:
        driver = g1.Controller.load(policy)
    return Supervised(driver) if safety else driver


def evaluate(factory: DriverFactory, protocols: Protocols, workers: int | None = None) -> Results:
    """Score the controllers that `factory` makes. The result does not depend on `workers`."""
    workers, seed, share = Workers(workers).local, protocols.seed, protocols.share
    trials = {str(name): PROTOCOLS[name](_rng(name, seed), share) for name in protocols.only}
    runs = _run("Evaluating", factory, trials, workers)
    found: scores.Scores = {}
    seen_as = []
    for name, played in runs.items():
        if name == "text":
            teachers = _teacher_runs(seed, share, workers)
            classifier = scores.fit_classifier(teachers["lessons"])
            found |= scores.text(played, teachers["text"], classifier)
            seen_as = [scores.seen_as(classifier, run) for run in played]
        else:
            found |= scores.SCORERS[name](played)
    return Results(protocols, scores.judge(found), runs, seen_as)


def _rng(name: str, seed: int) -> np.random.Generator:
    return np.random.default_rng([zlib.crc32(name.encode()), seed])


@lru_cache(maxsize=3)
def _teacher_runs(seed: int, share: float, workers: int) -> dict[str, list[Run]]:
    """Kept, since every arm of an ablation is scored against the same ones."""
    makers = {"text": PROTOCOLS["text"], "lessons": classifier_lessons}
    trials = {name: make(_rng(name, seed), share) for name, make in makers.items()}
    return _run("Running the teachers", Teachers, trials, workers)


def _run(
    title: str, factory: DriverFactory, trials: Mapping[str, list[Trial]], workers: int
) -> dict[str, list[Run]]:
    chunks = [
        (name, some[start : start + CHUNK])
        for name, some in trials.items()
        for start in range(0, len(some), CHUNK)
    ]
    played: dict[int, list[Run]] = {}
    total = sum(map(len, trials.values()))
    with progress_bar(title, total) as advance, Workers(workers).serving(play) as run:

        def done(index: int, some: list[Run]) -> None:
            played[index] = some
            advance(len(some), chunks[index][0])

        run([(factory, some) for _, some in chunks], done)
    runs: dict[str, list[Run]] = {name: [] for name in trials}
    for index, (name, _) in enumerate(chunks):
        runs[name] += played[index]
    return runs
