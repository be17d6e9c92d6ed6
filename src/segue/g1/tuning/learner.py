"""The teacher's two kinds of learning: copying FALCON, then PPO (Schulman et al., 2017)."""

import copy
from itertools import pairwise

import numpy as np

from segue.core.errors import needs_extra
from segue.g1 import robot
from segue.g1.teachers import gait
from segue.g1.tuning.arena import CRITIC_INPUTS, Rollout

with needs_extra("train"):
    import torch
    from torch import Tensor, nn

DISCOUNT, LAMBDA, CLIP = 0.99, 0.93, 0.2
REWARD_SCALE = 0.02
EPOCHS, MINIBATCHES = 3, 4
SYMMETRY = 0.3
ANCHOR = 0.5  # the pull towards the copied gait while nothing pushes


def _mlp(*sizes: int) -> nn.Sequential:
    layers = [layer for pair in pairwise(sizes) for layer in (nn.Linear(*pair), nn.SiLU())]
    return nn.Sequential(*layers[:-1])


class Learner(nn.Module):
    """The actor, its copy from before any reward, and a critic that knows the push."""

    mirror: Tensor
    mirror_sign: Tensor
    joint_mirror: Tensor
    joint_sign: Tensor
    rate: Tensor

    def __init__(self, device: str) -> None:
        super().__init__()
        self.actor = _mlp(gait.INPUTS, 320, 256, 128, gait.ACTIONS)
        self.anchor = copy.deepcopy(self.actor).requires_grad_(False)
        self.critic = _mlp(CRITIC_INPUTS, 320, 192, 96, 1)
        self.register_buffer("rate", torch.tensor(1e-4))
        for name, array in [
            ("mirror", gait.MIRROR),
            ("mirror_sign", gait.MIRROR_SIGN.astype("f4")),
            ("joint_mirror", robot.MIRROR_JOINTS[: gait.ACTIONS]),
            ("joint_sign", robot.MIRROR_SIGN[: gait.ACTIONS].astype("f4")),
        ]:
            self.register_buffer(name, torch.tensor(array), persistent=False)
        self.to(device)
        self.optimisers = [
            torch.optim.Adam(net.parameters(), 1e-3, fused=True)
            for net in (self.actor, self.critic)
        ]

    def weights(self) -> gait.Weights:
        return {name: value.cpu().numpy().copy() for name, value in self.actor.state_dict().items()}

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, dtype=torch.float32, device=self.rate.device)

    def _both_inputs(self, inputs: Tensor) -> Tensor:
        """(2, n, INPUTS): as they are, and in a mirror."""
        return torch.stack([inputs, inputs[:, self.mirror] * self.mirror_sign])

    def _mirrored(self, action: Tensor) -> Tensor:
        return action[:, self.joint_mirror] * self.joint_sign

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
            before, anchor = self.actor(x), self.anchor(x)
            action = torch.stack([action, before[1] + self._mirrored(action - before[0])])
            present = log_prob(before, action)
            weight = (present[0] - data["log_prob"].flatten()).exp().clamp(max=2)
            advantage = weight * (advantage - advantage.mean()) / (advantage.std() + 1e-6)

        rate = self.rate.item()
        for _ in range(EPOCHS):
            for rows in torch.randperm(len(returns), device=returns.device).chunk(MINIBATCHES):
                error = self.critic(critic_inputs[rows])[:, 0] - returns[rows]
                self._descend(1, error.square().mean(), 7e-4)
                if divergence:
                    mean = self.actor(x[:, rows])
                    ratio = (log_prob(mean, action[:, rows]) - present[:, rows]).clamp(max=1).exp()
                    clipped = ratio.clamp(1 - CLIP, 1 + CLIP)
                    gain = torch.minimum(ratio * advantage[rows], clipped * advantage[rows])
                    stray = calm[rows] * (mean - anchor[:, rows]).square().mean(-1)
                    lopsided = (mean[1] - self._mirrored(mean[0])).square().mean(-1)
                    self._descend(0, (ANCHOR * stray + SYMMETRY * lopsided - gain).mean(), rate)
        if divergence:
            moved = 0.5 * ((mean.detach() - before[:, rows]) / sigma).square().sum(-1).mean()
            self.rate.mul_((divergence / moved).pow(0.3).clamp(0.7, 1.2)).clamp_(1e-6, 1e-3)

    def _advantages(self, data: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        """Generalised advantage estimates, and the critic's targets."""
        value = self.critic(data["critic"])[..., 0]
        going = 1 - data["fell"] - data["timed_out"]
        after = going * value[1:] + data["timed_out"] * value[:-1]
        advantage = REWARD_SCALE * data["reward"] + DISCOUNT * after - value[:-1]
        for tick in reversed(range(len(advantage) - 1)):
            advantage[tick] += DISCOUNT * LAMBDA * going[tick] * advantage[tick + 1]
        return advantage.flatten(), (advantage + value[:-1]).flatten()
