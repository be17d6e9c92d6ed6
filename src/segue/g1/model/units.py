"""Between robot units and the network's: normalisation and the emphasis projection."""

import torch
from torch import Tensor, nn

from segue.g1 import motion, robot
from segue.g1.settings import Architecture

CLIP = 10.0
EMPHASISED = (
    motion.HEIGHT,
    motion.VX,
    motion.VY,
    motion.WZ,
    *motion.position_columns(*robot.WRISTS),
)


class Scale(nn.Module):
    """z = (x − mean) / std, clipped to ±10."""

    mean: Tensor
    std: Tensor

    def __init__(self, size: int, least_std: float) -> None:
        super().__init__()
        self.least_std = least_std
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("std", torch.ones(size))

    def fit(self, values: Tensor) -> None:
        std, mean = torch.std_mean(values.flatten(0, -2), 0)
        self.mean.copy_(mean)
        self.std.copy_(std.clamp(min=self.least_std))

    def forward(self, values: Tensor) -> Tensor:
        return ((values - self.mean) / self.std).clamp(-CLIP, CLIP)

    def restore(self, scores: Tensor) -> Tensor:
        return scores * self.std + self.mean


class Units(nn.Module):
    """A state is normalised and then multiplied by E, before any noise is added to it.

    The paper's E is [W·A | I], with A a fixed random rotation and W a weight for each column. That
    tells the network as much about a state as a diagonal E does at half the width.
    """

    projection: Tensor
    inverse: Tensor

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        columns = architecture.columns
        self.observation = Scale(architecture.observation_size, 0.05)
        self.state = Scale(len(columns), 0.02)
        self.action = Scale(robot.DOF, 0.15)
        weights = [architecture.emphasis if column in EMPHASISED else 1.0 for column in columns]
        projection = torch.tensor(weights).diag()
        if architecture.whole_body:
            rotation = torch.linalg.qr(torch.randn(len(columns), len(columns))).Q
            projection = torch.cat([projection @ rotation, torch.eye(len(columns))], 1)
        self.register_buffer("projection", projection)
        self.register_buffer("inverse", torch.linalg.pinv(projection).contiguous())

    def motion(self, states: Tensor, columns: list[int] | slice = slice(None)) -> Tensor:
        """From the state stream back to robot units."""
        matrix = (self.inverse * self.state.std)[:, columns]
        return states @ matrix + self.state.mean[columns]
