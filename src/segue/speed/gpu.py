"""RTC as one CUDA graph against eager PyTorch and torch.compile, with random weights."""

import copy
from collections.abc import Iterator
from functools import partial

import numpy as np
import torch

from segue.core.errors import ConfigError
from segue.generate import FlowPolicy, GenerativePolicy
from segue.models import ModelConfig
from segue.speed.export import random_policy, requests
from segue.speed.measure import Measurement, race, speedup

CASES = {
    "the paper's Mixer": (ModelConfig(), 8),
    "300M transformer": (ModelConfig("transformer", 1024, 16), 50),
}


def baseline(policy: GenerativePolicy, precision: str) -> GenerativePolicy:
    """The same weights without Segue's graphs. In bf16 they are cast once, as a user's would be."""
    model = copy.deepcopy(policy.model)
    if precision == "bf16" and isinstance(model, torch.nn.Module):
        for weight in model.parameters():
            weight.data = weight.data.bfloat16()
    eager = FlowPolicy(model, policy.spec, device="cuda", precision=precision)
    eager.replays = None
    return eager


def compare(name: str, precision: str) -> Iterator[Measurement]:
    config, horizon = CASES[name]
    policy, (unguided, guided) = random_policy(FlowPolicy, config, horizon), requests(horizon)
    reference = policy.predict(guided)
    policy.to("cuda", precision)
    name = f"{name}, {precision}, {torch.cuda.get_device_name()}"
    difference = float(np.abs(policy.predict(guided) - reference).max())
    yield Measurement(f"{name}: largest difference from the CPU", difference, "")
    eager, ours = baseline(policy, precision), partial(policy.predict, guided)
    calls = {"exact": partial(eager.predict, guided), "unguided": partial(eager.predict, unguided)}
    seconds = race(calls | {"ours": ours}, 10, 3)
    for mode in calls:
        yield speedup(f"{name}: exact against eager {mode}", seconds[mode], seconds["ours"])
    eager.model = torch.compile(eager.model, mode="reduce-overhead")
    for _ in range(3):
        eager.predict(guided)
    seconds = race({"compiled": calls["exact"], "ours": ours}, 10, 3)
    yield speedup(f"{name}: exact against torch.compile", seconds["compiled"], seconds["ours"])


def run() -> Iterator[Measurement]:
    if not torch.cuda.is_available():
        raise ConfigError("This comparison needs a CUDA GPU, and PyTorch finds none.")
    for name in CASES:
        for precision in ("fp32", "bf16"):
            yield from compare(name, precision)
