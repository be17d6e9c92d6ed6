"""The teacher's two kinds of learning: copying FALCON, then PPO (Schulman et al., 2017)."""

import copy
from itertools import pairwise

import numpy as np

from segue.core.errors import needs_extra
from segue.g1 import robot
from segue.g1.teachers import gait
from segue.g1.tuning.arena import CRITIC_INPUTS, Rollout
from segue.learn.trainer import find_device, has_bf16

with needs_extra("train"):
    import torch
    from torch import Tensor, nn

DISCOUNT, LAMBDA, CLIP = 0.99, 0.94, 0.2
REWARD_SCALE = 0.015
EPOCHS, MINIBATCHES = 3, 4
CALIBRATION = 3.0  # the part of a shortfall that an update makes up, per nat of divergence
AVERAGING = 0.03  # the weight of each update in the average that is saved
SYMMETRY = 0.3  # the pull towards acting alike in a mirror
ANCHOR = 1.5  # the pull towards the copied gait while nothing pushes


def _mlp(*sizes: int) -> nn.Sequential:
    layers = [layer for pair in pairwise(sizes) for layer in (nn.Linear(*pair), nn.SiLU())]
    return nn.Sequential(*layers[:-1])


def _whiten(values: Tensor, among: Tensor) -> Tensor:
    """Zero mean and unit variance where `among` is 1, and zero elsewhere."""
    count = among.sum().clamp(min=1)
    centred = among * (values - (among * values).sum() / count)
    return centred / ((centred.square().sum() / count).sqrt() + 1e-3)


class Learner(nn.Module):
    """The actor, its running average, its copy from before any reward, and a critic."""

    mirror: Tensor
    mirror_sign: Tensor
    joint_mirror: Tensor
    joint_sign: Tensor
    rate: Tensor

    def __init__(self, device: str) -> None:
        super().__init__()
        self.actor = _mlp(gait.INPUTS, 320, 256, 128, gait.ACTIONS)
        self.anchor = copy.deepcopy(self.actor).requires_grad_(False)
        self.average = copy.deepcopy(self.anchor)
        self.critic = _mlp(CRITIC_INPUTS, 320, 192, 96, 1)
        self.register_buffer("rate", torch.tensor(1e-4))
        for name, array in [
            ("mirror", gait.MIRROR),
            ("mirror_sign", gait.MIRROR_SIGN.astype("f4")),
            ("joint_mirror", robot.MIRROR_JOINTS[: gait.ACTIONS]),
            ("joint_sign", robot.MIRROR_SIGN[: gait.ACTIONS].astype("f4")),
        ]:
            self.register_buffer(name, torch.tensor(array), persistent=False)
        self.to(found := find_device(device))
        self.bf16 = has_bf16(found)
        self.optimisers = [
            torch.optim.Adam(net.parameters(), 1e-3, fused=True)
            for net in (self.actor, self.critic)
        ]

    def weights(self, averaged: bool = False) -> gait.Weights:
        tensors = (self.average if averaged else self.actor).state_dict()
        return {name: value.cpu().numpy().copy() for name, value in tensors.items()}

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, dtype=torch.float32, device=self.rate.device)

    def _both_inputs(self, inputs: Tensor) -> Tensor:
        """(2, n, INPUTS): as they are, and in a mirror."""
        return torch.stack([inputs, inputs[:, self.mirror] * self.mirror_sign])

    def _mirrored(self, action: Tensor) -> Tensor:
        return action[:, self.joint_mirror] * self.joint_sign

    def _run(self, net: nn.Sequential, inputs: Tensor) -> Tensor:
        """The hidden layers in bfloat16 where the hardware has it, and the output in float32."""
        with torch.autocast(inputs.device.type, torch.bfloat16, enabled=self.bf16):
            hidden = net[:-1](inputs)
        return net[-1](hidden.float())

    def _descend(self, which: int, loss: Tensor, rate: float) -> None:
        optimiser = self.optimisers[which]
        optimiser.param_groups[0]["lr"] = rate
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(optimiser.param_groups[0]["params"], 1.0, error_if_nonfinite=True)
        optimiser.step()

    def imitate(self, inputs: np.ndarray, labels: np.ndarray, steps: int, rate: float) -> float:
        """Regress on FALCON's actions and their mirror images, which cancels its sideways drift."""
        seen, wanted = self._tensor(inputs), self._tensor(labels)
        for step in range(steps):
            rows = torch.randint(len(seen), (256,), device=seen.device)
            x, y = self._both_inputs(seen[rows]), wanted[rows]
            y = torch.stack([y, self._mirrored(y)])
            loss = nn.functional.smooth_l1_loss(self.actor(x), y, beta=0.3)
            self._descend(0, loss, rate * min(1, 2 * (1 - step / steps)))
        self.anchor.load_state_dict(self.actor.state_dict())
        self.average.load_state_dict(self.actor.state_dict())
        return loss.item()

    def improve(self, rollout: Rollout, std: np.ndarray, divergence: float) -> None:
        """One PPO update that moves the actor by about `divergence` nats; 0 trains the critic only.

        The rollout is one update old, since the robots run while the learner learns. So ratios are
        clipped around the present actor, and samples are weighted from the one that acted to it.
        """
        data = {name: self._tensor(array) for name, array in rollout.items()}
        sigma = self._tensor(std)

        def log_prob(mean: Tensor, action: Tensor) -> Tensor:
            return (-0.5 * ((action - mean) / sigma) ** 2 - sigma.log()).sum(-1)

        with torch.no_grad():
            advantage, returns = self._advantages(data)
            critic_inputs, calm = data["critic"][:-1].flatten(0, 1), data["calm"].flatten()
            x, action = (
                self._both_inputs(data["inputs"].flatten(0, 1)),
                data["action"].flatten(0, 1),
            )
            before, anchor = self._run(self.actor, x), self._run(self.anchor, x)
            action = torch.stack([action, before[1] + self._mirrored(action - before[0])])
            present = log_prob(before, action)
            weight = (present[0] - data["log_prob"].flatten()).exp().clamp(max=2)
            # Falls would drown the finer signal of following a goal, so each has its own scale.
            advantage = weight * (_whiten(advantage, calm) + _whiten(advantage, 1 - calm))

        rate = self.rate.item()
        for _ in range(EPOCHS):
            for rows in torch.randperm(len(returns), device=returns.device).chunk(MINIBATCHES):
                error = self._run(self.critic, critic_inputs[rows])[:, 0] - returns[rows]
                self._descend(1, error.square().mean(), 7e-4)
                if divergence:
                    mean = self._run(self.actor, x[:, rows])
                    ratio = (log_prob(mean, action[:, rows]) - present[:, rows]).clamp(max=1).exp()
                    clipped = ratio.clamp(1 - CLIP, 1 + CLIP)
                    gain = torch.minimum(ratio * advantage[rows], clipped * advantage[rows])
                    stray = calm[rows] * (mean - anchor[:, rows]).square().mean(-1)
                    lopsided = (mean[1] - self._mirrored(mean[0])).square().mean(-1)
                    self._descend(0, (ANCHOR * stray + SYMMETRY * lopsided - gain).mean(), rate)
        if divergence:
            moved = 0.5 * ((mean.detach() - before[:, rows]) / sigma).square().sum(-1).mean()
            self.rate.mul_((divergence / moved).pow(0.3).clamp(0.7, 1.2)).clamp_(1e-6, 1e-3)
        for slow, fast in zip(self.average.parameters(), self.actor.parameters(), strict=True):
            slow.lerp_(fast.detach(), AVERAGING)

    @torch.no_grad()
    def calibrate(self, rollout: Rollout, divergence: float) -> None:
        """Ask for a little more of whatever the robots fell short of, in the first layer's weights.

        Learning to resist pushes also resists the commanded speed, and the reward alone is slow to
        make up for that. So each goal's shortfall is fitted as a line in the goal, a·g + b, and a
        part of it is added to g. Speeds are fitted on robots that step, height on those that stand.
        The part shrinks with PPO's `divergence`, since only PPO can undo an excess.
        """
        settled = rollout["settled"] > 0
        weight, bias = self.actor[0].parameters()
        first = gait.INPUTS - len(gait.GOAL_SCALE)
        goal = rollout["inputs"][settled][:, first:]
        # Clipped, so that the goals which are out of reach do not inflate all the others.
        shortfall = (rollout["shortfall"][settled] * gait.GOAL_SCALE[:4]).clip(-0.25, 0.25)
        for axis, standing in enumerate([False, False, False, True]):
            rows = (goal[:, -1] > 0) == standing
            x = np.c_[goal[rows, axis], np.full(rows.sum(), axis in (0, 3))]  # no sideways bias
            line = np.linalg.solve(x.T @ x + 200 * np.eye(2), x.T @ shortfall[rows, axis])
            slope, offset = (CALIBRATION * divergence * line).tolist()
            column = weight[:, first + axis].clone()
            weight[:, first + axis] += slope * column
            weight[:, -1] += (1 if standing else -1) * offset * column / gait.GOAL_SCALE[-1]
            bias.add_((not standing) * offset * column)

    def _advantages(self, data: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        """Generalised advantage estimates, and the critic's targets."""
        value = self.critic(data["critic"])[..., 0]
        going = 1 - data["fell"] - data["timed_out"]
        after = going * value[1:] + data["timed_out"] * value[:-1]
        advantage = REWARD_SCALE * data["reward"] + DISCOUNT * after - value[:-1]
        for tick in reversed(range(len(advantage) - 1)):
            advantage[tick] += DISCOUNT * LAMBDA * going[tick] * advantage[tick + 1]
        return advantage.flatten(), (advantage + value[:-1]).flatten()
