"""From nothing to a level's bundles. Each step keeps its output under `out`, and can resume."""

from dataclasses import dataclass, replace
from pathlib import Path

from segue.bench.kinetix.demonstrations import GOOD_ENOUGH, record, solve_rates
from segue.bench.kinetix.settings import RECIPES, Sizes
from segue.bundle import load_bundle
from segue.bundle.folder import MANIFEST, write_with_reflex
from segue.core.files import write_json
from segue.generate.export import export
from segue.learn.cloning import clone, load_policy, typical_observation
from segue.learn.dataset import Dataset
from segue.learn.reflex.distillation import distil
from segue.learn.reflex.settings import Distilling
from segue.learn.settings import Cloning, Training
from segue.tasks.kinetix import practice
from segue.tasks.kinetix.experts import Expert, train_expert
from segue.tasks.kinetix.level import load_level

HORIZON, PASSES, MAX_DELAY = 8, 5, 4
RATE = 8e-3
DISTILLING = Distilling()


@dataclass(frozen=True)
class Workshop:
    """The steps, as jobs for workers."""

    out: Path
    sizes: Sizes
    device: str = "cpu"

    def expert(self, level: str, seed: int) -> Expert:
        checkpoint = self.out / "experts" / f"{level}-{seed}.ckpt"
        return train_expert(load_level(level), seed, self.sizes.rollouts_for(level), checkpoint)

    def train_expert(self, level: str, seed: int) -> None:
        self.expert(level, seed)

    def good_experts(self, level: str) -> dict[int, Expert]:
        """By seed, the best first."""
        experts = [self.expert(level, seed) for seed in range(self.sizes.experts)]
        rates = solve_rates(level, experts)
        write_json(self.out / "experts" / f"{level}.json", {"solve_rates": rates})
        ranked = sorted(range(len(rates)), key=lambda seed: -rates[seed])
        return {seed: experts[seed] for seed in ranked if rates[seed] >= GOOD_ENOUGH * max(rates)}

    def bundle(self, kind: str, level: str) -> Path:
        return self.out / "policies" / kind / level

    def has(self, kind: str, level: str) -> bool:
        return (self.bundle("prefix" if kind == "full" else kind, level) / MANIFEST).exists()

    def train_policy(self, kind: str, level: str) -> None:
        """`full` also gives `prefix`: itself, fine-tuned for training-time RTC."""
        sizes, recipe = self.sizes, RECIPES[kind]
        experts = dict(list(self.good_experts(level).items())[: recipe.experts])
        ticks, steps = sizes.ticks // recipe.cut, max(sizes.steps // recipe.cut, 1)
        data = record(level, experts, ticks, recipe.spread, self.out / "data" / kind / level)
        network = Cloning(
            "mixer", sizes.width, 4, passes=PASSES, horizon=HORIZON, batch=sizes.batch, held_out=0
        )
        training = Training(steps, RATE, device=self.device)
        base = self._fit(kind, level, data, network, training)
        if kind == "full":
            tuning = replace(training, steps=max(steps // 3, 1), lr=RATE / 3)
            self._fit("prefix", level, data, replace(network, max_delay=MAX_DELAY), tuning, base)

    def distil(self, level: str) -> None:
        """`reflex` is `full` with a reflex, which practises on the quick engine."""
        policy = load_bundle(self.bundle("full", level), threads=1)
        work = self.out / "reflexes" / level
        reflex = distil(policy, work, task=practice.make(level), settings=DISTILLING)
        write_with_reflex(policy.bundle, reflex.encode(), self.bundle("reflex", level))

    def _fit(
        self,
        kind: str,
        level: str,
        data: Dataset,
        network: Cloning,
        training: Training,
        start: Path | None = None,
    ) -> Path:
        checkpoint = self.out / "checkpoints" / f"{kind}-{level}.ckpt"
        clone(data, checkpoint, network, training, start)
        policy, info = load_policy(checkpoint)
        example = typical_observation(policy)
        export(policy, example, self.bundle(kind, level), batches=(16,), half=True, info=info)
        return checkpoint
