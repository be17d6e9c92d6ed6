"""Exported exact RTC at horizons of 8 to 500, 2 to 100 actions and 0.1 to 100 million weights."""

import tempfile
import time
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from segue.bundle import load_bundle
from segue.core.spec import Spec
from segue.generate import FlowPolicy
from segue.generate.export import export
from segue.models import ModelConfig
from segue.speed.export import STATE, graph_flops, matrix_flops_per_s, random_policy, requests
from segue.speed.measure import Measurement, race, speedup, summary

LONG_FLOPS = 10**10
"""A sampler with more work than this is timed in fewer rounds."""


class Recurrent(nn.Module):
    """An LSTM along the horizon, as a user might write one."""

    def __init__(self, spec: Spec, width: int = 256) -> None:
        super().__init__()
        self.lstm = nn.LSTM(spec.actions.dim + 1, width, batch_first=True)
        self.state, self.write = nn.Linear(STATE, width), nn.Linear(width, spec.actions.dim)

    @classmethod
    def build(cls, spec: Spec) -> "Recurrent":
        return cls(spec)

    def forward(self, x: Tensor, tau: Tensor, observation: Mapping[str, Tensor]) -> Tensor:
        start = self.state(observation["state"])[None]
        rows = torch.cat([x, tau[:, None, None].expand(-1, x.shape[1], 1)], -1)
        return self.write(self.lstm(rows, (start, start))[0])


CASES: list[tuple[str, Any, int, int]] = [
    ("MLP", ModelConfig("mlp", 96, 3), 8, 2),
    ("MLP", ModelConfig("mlp", 1024, 3), 50, 14),
    ("LSTM", Recurrent, 16, 7),
    ("Mixer", ModelConfig("mixer", 128, 4), 500, 2),
    ("U-Net", ModelConfig("unet", 64, 3), 64, 7),
    ("U-Net", ModelConfig("unet", 256, 3), 16, 7),
    ("transformer", ModelConfig("transformer", 128, 4), 500, 100),
    ("transformer", ModelConfig("transformer", 256, 4), 50, 14),
    ("transformer", ModelConfig("transformer", 768, 9), 50, 32),
]


def compare(kind: str, config: Any, horizon: int, dim: int, peak: float) -> Iterator[Measurement]:
    policy: Any = random_policy(FlowPolicy, config, horizon, dim)
    millions = sum(weight.numel() for weight in policy.model.parameters()) / 1e6
    name, guided = f"{kind} of {millions:.3g} M, {horizon}×{dim}", requests(horizon, dim)[1]
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        export(policy, guided.observation, folder, batches=())
        yield Measurement(f"{name}: export", time.perf_counter() - start, "s")
        fast = load_bundle(folder)
    flops = graph_flops(policy, guided)
    calls = {"eager": partial(policy.predict, guided), "ours": partial(fast.predict, guided)}
    seconds = race(calls, 3 if flops > LONG_FLOPS else 8, 1)
    yield speedup(f"{name}: against eager", seconds["eager"], seconds["ours"])
    yield summary(f"{name}: share of matrix throughput", 100 * flops / seconds["ours"] / peak, "%")


def run() -> Iterator[Measurement]:
    torch.set_num_threads(1)
    peak = matrix_flops_per_s()
    yield Measurement("this core's matrix throughput", peak / 1e9, "GFLOP/s")
    for case in CASES:
        yield from compare(*case, peak)
