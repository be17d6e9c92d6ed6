"""The paper's three-term reconstruction loss, and the noise levels that it is trained at.

    L = Σᵢ wᵢ·‖âᵢ − aᵢ‖² + ρ·Σᵢ wᵢ·‖Δâᵢ − Δaᵢ‖² + γ·‖ŝ − s‖²

Most windows are also *rehearsed*: they start from pure noise, the network's own predicted states
are steered to the teacher's goal as the controller would steer them, and the actions of the second
step are scored too. True futures alone teach little about an edited one.
"""

import numpy as np
import torch
from torch import Tensor

from segue.g1 import robot, steering
from segue.g1.levels import NOISE
from segue.g1.model.guidance import Guide
from segue.g1.model.network import PredActor, Streams, amplitudes
from segue.g1.model.units import EMPHASISED
from segue.g1.settings import ACTION_FALL, ROLLING_FIRST, Architecture, Sampling
from segue.g1.training.replay import Windows

DIFFERENCE_WEIGHT, STATE_WEIGHT = 0.1, 0.3
SLOT_WEIGHTS = (1.0, 0.25, 0.1, 0.05, 0.02)
"""From the first action that is still open. The last weight serves all later slots."""
ARM_WEIGHT, STEERED_ARM_WEIGHT = 0.3, 3.0
REHEARSED_SHARE, FIRST_PASS_WEIGHT = 0.8, 0.5
WHOLE_CHUNK_SHARE = 0.2
"""The share of batches with every action. The rest stop at the last that a controller executes."""
PINNED_SHARE, MOST_PINNED = 0.5, 7


def draw_levels(
    rng: np.random.Generator, count: int, rehearsed: np.ndarray, size: Architecture
) -> dict[str, np.ndarray]:
    """`(count, slots)` levels: pure noise where `rehearsed`, else shared, rolling or independent.

    In a batch of whole chunks, some windows have their first actions at level 0. Those hold what
    was really executed, so that a chunk can continue a plan that is already committed.
    """
    kind = rng.choice([1, 2, 3], (count, 1), p=[0.45, 0.35, 0.2])
    kind[rehearsed] = 0
    step = rng.integers(3, size=(count, 1))
    streams = {"state": (size.state_slots, NOISE), "action": (size.action_slots, ACTION_FALL)}
    levels = {}
    for name, (slots, fall) in streams.items():
        shared = NOISE - rng.integers(fall, size=(count, 1))
        ramp = (ROLLING_FIRST[name] + np.arange(slots) - step).clip(1, NOISE)
        independent = rng.integers(1, NOISE + 1, (count, slots))
        if slots:
            levels[name] = np.choose(kind, [NOISE, shared, ramp, independent])
    if rng.random() >= WHOLE_CHUNK_SHARE:
        tokens = -(-(size.past + Sampling.max_delay_ticks + 1) // size.ticks_per_token)
        return levels | {"action": levels["action"][:, : tokens * size.ticks_per_token]}
    most = min(MOST_PINNED, size.action_slots - size.past - 1)
    pinned = rng.integers(1, most + 1, (count, 1)) * (rng.random((count, 1)) < PINNED_SHARE)
    ahead = np.arange(size.action_slots) - size.past
    levels["action"][(ahead >= 0) & (ahead < pinned)] = 0
    return levels


class Reconstruction:
    """The loss of a model whose normalisation is fitted, on the model's device."""

    def __init__(self, model: PredActor, device: torch.device) -> None:
        self.model, self.device, size = model, device, model.architecture
        joints = np.where(np.arange(robot.DOF) < robot.ARMS.start, 1, ARM_WEIGHT)
        columns = np.where(np.isin(size.columns, EMPHASISED), 3.0, 1.0)
        self.joints, self.columns, self.amplitudes = (
            torch.as_tensor(each, dtype=torch.float32, device=device)
            for each in (joints / joints.mean(), columns / columns.mean(), amplitudes())
        )
        schedules = Sampling(max_delay_ticks=0).schedules(size)
        self.second = {name: int(each.levels[1, 0]) for name, each in schedules.items()}
        with device:
            self.guide = Guide(model) if size.state_slots else None

    def __call__(self, windows: Windows, rng: np.random.Generator) -> Tensor:
        model, units, count = self.model, self.model.units, len(windows.history)
        chosen = rng.permutation(count)[: max(round(REHEARSED_SHARE * count), 1)]
        drawn = draw_levels(rng, count, chosen, model.architecture)
        levels = {name: self._tensor(each) for name, each in drawn.items()}
        wanted = {name: range(each.shape[1]) for name, each in drawn.items()}
        slots = len(wanted["action"])
        weights = self._tensor(_slot_weights(drawn["action"], model.architecture.past))
        weights = weights[..., None] * self.joints
        state, action = units.state(windows.motion), units.action(windows.action[:, :slots])
        pinned = levels["action"][..., None] == 0
        with self._exactly():
            clean = {
                "state": state @ units.projection,
                "action": torch.where(pinned, units.action(windows.executed[:, :slots]), action),
            }
        context = model.encode(windows.history, windows.mixture)
        first = model.finish(
            model.begin(self._noised(clean, levels), levels, wanted), context, wanted
        )
        loss = FIRST_PASS_WEIGHT * self._action_loss(first["action"] - action, weights)

        rows = self._tensor(chosen)
        with torch.no_grad(), self._exactly():
            guess = {"action": torch.where(pinned, clean["action"], first["action"])[rows]}
            if self.guide:
                goal, gain = self._goals(self.guide, windows, clean["state"], rng)
                guess = {"state": self.guide(first["state"], goal, gain)[rows]} | guess
        levels = {name: each[rows].clamp(max=self.second[name]) for name, each in levels.items()}
        temperature = rng.uniform(-2, 1, (len(chosen), 1, 1)).clip(0).astype(np.float32)
        noisy, actions = (
            self._noised(guess, levels, self._tensor(temperature)),
            {"action": range(slots)},
        )
        second = model.finish(model.begin(noisy, levels, actions), context.select(rows), actions)
        weights, reaching = weights[rows], windows.steered[chosen, 2, None, None] > 0
        boost = np.where(reaching, STEERED_ARM_WEIGHT / ARM_WEIGHT, 1).astype(np.float32)
        weights[..., robot.ARMS] *= self._tensor(boost)
        loss = loss + self._action_loss(second["action"] - action[rows], weights)
        if self.guide:
            with self._exactly():
                miss = first["state"] @ units.inverse - state
            loss = loss + STATE_WEIGHT * (self.columns * miss.square()).mean()
        return loss

    def _action_loss(self, error: Tensor, weights: Tensor) -> Tensor:
        change = (weights[:, 1:] * error.diff(dim=1).square()).mean((0, 2)).sum()
        return (weights * error.square()).mean((0, 2)).sum() + DIFFERENCE_WEIGHT * change

    def _goals(
        self, guide: Guide, windows: Windows, state: Tensor, rng: np.random.Generator
    ) -> tuple[Tensor, Tensor]:
        """The teacher's own goals, but for the vertical velocity: what it went on to do."""
        goal = windows.goal.clone()
        goal[:, steering.RISE] = guide.measure(state)[:, steering.RISE]
        on = windows.steered[:, steering.FLAG_OF].astype(bool)
        by_rate = rng.random(len(on)) < 0.25
        on[:, steering.RISE] &= by_rate
        on[:, steering.HEIGHT] &= ~by_rate
        return goal, self._tensor(on * steering.EXACT_GAINS)

    def _noised(self, clean: Streams, levels: Streams, scale: Tensor | float = 1.0) -> Streams:
        noisy = {}
        for name, level in levels.items():
            a, b = self.amplitudes[level].split(1, -1)
            noisy[name] = a * clean[name] + b * scale * torch.randn_like(clean[name])
        return noisy

    def _exactly(self) -> torch.autocast:
        return torch.autocast(self.device.type, enabled=False)

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device, non_blocking=True)


def _slot_weights(levels: np.ndarray, past: int) -> np.ndarray:
    pinned = levels == 0
    rank = np.arange(levels.shape[1]) - past - pinned.sum(1, keepdims=True)
    return np.array(SLOT_WEIGHTS, np.float32).take(abs(rank), mode="clip") * ~pinned
