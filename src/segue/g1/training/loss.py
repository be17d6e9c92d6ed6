"""The paper's three-term reconstruction loss, and the noise levels that it is trained at.

L = Σᵢ wᵢ·‖âᵢ − aᵢ‖² + ρ·Σᵢ wᵢ·‖Δâᵢ − Δaᵢ‖² + γ·‖ŝ − s‖²
"""

import numpy as np
import torch
from torch import Tensor

from segue.g1 import robot
from segue.g1.levels import NOISE
from segue.g1.model.network import PredActor, amplitudes
from segue.g1.model.units import EMPHASISED
from segue.g1.settings import ACTION_FALL, Architecture
from segue.g1.training.replay import Windows

DIFFERENCE_WEIGHT, STATE_WEIGHT = 0.1, 0.3
SLOT_WEIGHTS = (1.0, 0.3, 0.12, 0.06, 0.02)
"""From the first action that is still open. The last weight serves all later slots."""
ARM_WEIGHT = 0.4
WHOLE_CHUNK_SHARE = 0.2
"""The share of batches with every action. The rest stop at the last that a controller executes."""
PINNED_SHARE, MOST_PINNED = 0.5, 7


def draw_levels(rng: np.random.Generator, count: int, size: Architecture) -> dict[str, np.ndarray]:
    """`(count, slots)` levels: as in a first step, a later one, a rolling one, or independent.

    In a batch of whole chunks, some windows have their first actions at level 0. Those hold what
    was really executed, so that a chunk can continue a plan that is already committed.
    """
    kind = rng.choice(4, (count, 1), p=[0.27, 0.53, 0.12, 0.08])
    near_half = rng.integers(8, 13, (count, 1))
    later = {
        "state": np.where(
            rng.random((count, 1)) < 0.7, near_half, rng.integers(1, NOISE, (count, 1))
        ),
        "action": rng.integers(NOISE - ACTION_FALL, NOISE + 1, (count, 1)),
    }
    ramp_start = rng.integers(-2, 1, (count, 1))
    levels = {}
    for name, slots, first in (("state", size.state_slots, 9), ("action", size.action_slots, 14)):
        ramp = (first + ramp_start + np.arange(slots)).clip(1, NOISE)
        independent = rng.integers(1, NOISE + 1, (count, slots))
        if slots:
            levels[name] = np.choose(kind, [NOISE, later[name], ramp, independent])
    if rng.random() >= WHOLE_CHUNK_SHARE:
        tokens = -(-(size.past + 4) // size.ticks_per_token)
        return levels | {"action": levels["action"][:, : tokens * size.ticks_per_token]}
    most = min(MOST_PINNED, size.action_slots - size.past - 1)
    pinned = rng.integers(1, most + 1, (count, 1)) * (rng.random((count, 1)) < PINNED_SHARE)
    ahead = np.arange(size.action_slots) - size.past
    levels["action"][(ahead >= 0) & (ahead < pinned)] = 0
    return levels


class Reconstruction:
    """The loss of a model, on the model's device."""

    def __init__(self, model: PredActor, device: torch.device) -> None:
        self.model, self.device, size = model, device, model.architecture
        joints = np.where(np.arange(robot.DOF) < robot.ARMS.start, 1, ARM_WEIGHT)
        columns = np.where(np.isin(size.columns, EMPHASISED), 3.0, 1.0)
        self.joints, self.columns, self.amplitudes = (
            torch.as_tensor(each, dtype=torch.float32, device=device)
            for each in (joints / joints.mean(), columns / columns.mean(), amplitudes())
        )

    def __call__(self, windows: Windows, rng: np.random.Generator) -> Tensor:
        units, size = self.model.units, self.model.architecture
        drawn = draw_levels(rng, len(windows.history), size)
        levels = {name: self._tensor(each) for name, each in drawn.items()}
        slots = drawn["action"].shape[1]
        state, action = units.state(windows.motion), units.action(windows.action[:, :slots])
        pinned = levels["action"][..., None] == 0
        with torch.autocast(self.device.type, enabled=False):
            clean = {
                "state": state @ units.projection,
                "action": torch.where(pinned, units.action(windows.executed[:, :slots]), action),
            }
        noisy = {}
        for name, level in levels.items():
            a, b = self.amplitudes[level].split(1, -1)
            noisy[name] = a * clean[name] + b * torch.randn_like(clean[name])
        predicted = self.model(noisy, levels, windows.history, windows.mixture)

        weights = self._tensor(_slot_weights(drawn["action"], size.past))[..., None] * self.joints
        error = predicted["action"] - action
        loss = (weights * error.square()).mean((0, 2)).sum()
        change = weights[:, 1:] * error.diff(dim=1).square()
        loss = loss + DIFFERENCE_WEIGHT * change.mean((0, 2)).sum()
        if "state" in predicted:
            miss = predicted["state"] @ units.inverse - state
            loss = loss + STATE_WEIGHT * (self.columns * miss.square()).mean()
        return loss

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device, non_blocking=True)


def _slot_weights(levels: np.ndarray, past: int) -> np.ndarray:
    pinned = levels == 0
    rank = np.arange(levels.shape[1]) - past - pinned.sum(1, keepdims=True)
    return np.array(SLOT_WEIGHTS, np.float32).take(abs(rank), mode="clip") * ~pinned
