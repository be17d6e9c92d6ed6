"""The paper's ablations: short matched runs, three seeds each, and paired intervals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import msgspec
import numpy as np

from segue.core.files import write_json
from segue.g1.evaluation.suite import Protocols, evaluate, open_driver
from segue.g1.model.export import export, restore
from segue.g1.packed import Packed
from segue.g1.settings import Architecture, Sampling
from segue.g1.training.dagger import dagger
from segue.g1.training.fit import fit
from segue.g1.training.settings import Ablation

SEEDS = (1, 2, 3)
T_95 = 4.303
"""Student's t for a two-sided 95% interval from three pairs."""

REFERENCE, NO_DAGGER, NO_STATES = "reference", "no DAgger", "no state stream"
SAMPLERS = {
    "CFG 1.5": Sampling(cfg=1.5),
    "rolling": Sampling(rolling=True),
    "3 steps": Sampling(steps=3),
    "10 steps": Sampling(steps=10),
}
SCORES = ("push_survival", "text_survival", "text_match", "velocity_error", "jerk")


@dataclass(frozen=True)
class Effect:
    """An arm's mean over the seeds, and its paired difference from the reference."""

    mean: float
    difference: float
    ci95: tuple[float, float]


def ablate(
    folders: Sequence[Path], sizes: Ablation, run: Path, workers: int | None = None
) -> dict[str, dict[str, Effect]]:
    """Train and score every arm, and write `run`/ablations.json. A killed run resumes.

    The reference is cloned and then given one round of DAgger, and is sampled in two steps from
    noise without CFG. Every arm has the same data, optimiser steps and trials.
    """
    scores: dict[str, list[Mapping[str, float]]] = {}
    for seed in SEEDS:
        for arm, policy in _policies(folders, sizes, seed, run / f"seed-{seed}", workers).items():
            scores.setdefault(arm, []).append(_score(policy, sizes.share, workers))
    effects = {
        arm: {
            name: paired([row[name] for row in rows], [row[name] for row in scores[REFERENCE]])
            for name in SCORES
            if all(name in row for row in (*rows, *scores[REFERENCE]))
        }
        for arm, rows in scores.items()
    }
    write_json(run / "ablations.json", {"sizes": sizes, "effects": effects, "by_seed": scores})
    return effects


def paired(arm: Sequence[float], reference: Sequence[float]) -> Effect:
    gaps = np.subtract(arm, reference)
    gap, half = float(gaps.mean()), float(T_95 * gaps.std(ddof=1) / len(SEEDS) ** 0.5)
    return Effect(float(np.mean(arm)), gap, (gap - half, gap + half))


def _policies(
    folders: Sequence[Path], sizes: Ablation, seed: int, run: Path, workers: int | None
) -> dict[str, Path]:
    """Each arm's bundle. The arm without states cannot steer, so it shares the DAgger data."""
    first, rounds = sizes.fitting(seed), sizes.rounds()
    second = replace(first, steps=rounds.steps, lr=rounds.lr, seed=rounds.seed(seed, 1))
    cloned, _ = fit(Architecture(), folders, first, run / "cloned")
    policies = {
        REFERENCE: dagger(run / "cloned" / "policy", folders, rounds, first, run, workers=workers)
    }
    fit(cloned, folders, second, run / "no-dagger")
    policies[NO_DAGGER] = run / "no-dagger" / "policy"
    stateless, _ = fit(Architecture(state_slots=0), folders, first, run / "no-states-cloned")
    fit(stateless, folders, second, run / "no-states", gathered=[run / "round-1" / "data"])
    policies[NO_STATES] = run / "no-states" / "policy"
    model = restore(Packed.open(policies[REFERENCE]))
    for arm, sampling in SAMPLERS.items():
        policies[arm] = run / arm.replace(" ", "-") / "policy"
        export(model, sampling, policies[arm])
    return policies


def _score(policy: Path, share: float, workers: int | None) -> dict[str, float]:
    if not (saved := policy.with_name(f"scores-{share:g}.json")).exists():
        protocols = Protocols(("pushes", "text", "velocity"), share, seed=200)
        if not Packed.open(policy).architecture.state_slots:
            protocols = replace(protocols, only=("pushes", "text"))
        found = evaluate(partial(open_driver, str(policy)), protocols, workers).scores
        write_json(saved, {name: score.value for name, score in found.items()})
    values = msgspec.json.decode(saved.read_bytes(), type=dict[str, float | None])
    return {name: value for name, value in values.items() if value is not None}
