"""Guided samplers as one CUDA graph against eager PyTorch and torch.compile. Takes minutes."""

import copy
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.fx.experimental.proxy_tensor import make_fx

from segue.core.errors import ConfigError
from segue.g1.model.actor import Actor
from segue.g1.model.export import describe, eager
from segue.g1.model.network import PredActor
from segue.g1.packed import Packed
from segue.g1.settings import PRESETS, Sampling
from segue.g1.steering import GAINS
from segue.generate import FlowPolicy
from segue.generate.cuda import on_arrays
from segue.models import ModelConfig
from segue.speed.export import random_policy, requests
from segue.speed.measure import Measurement, race, speedup

Call = Callable[[], Any]


@dataclass(frozen=True)
class Contest:
    """Calls that take arrays on the host and give actions there. `reference` is the CPU's."""

    ours: Call
    reference: Any
    eager: Mapping[str, Call]
    compiled: Call


def exact_rtc(config: ModelConfig, horizon: int, precision: str) -> Contest:
    policy, (unguided, guided) = random_policy(FlowPolicy, config, horizon), requests(horizon)
    reference = policy.predict(guided)
    model: Any = copy.deepcopy(policy.to("cuda", precision).model)
    if precision == "bf16":  # cast once, as a user would, and not by autocast at every step
        for weight in model.parameters():
            weight.data = weight.data.bfloat16()
    plain, compiled = (
        FlowPolicy(each, policy.spec, precision=precision)
        for each in (model, torch.compile(model, mode="reduce-overhead"))
    )
    plain.replays = compiled.replays = None
    baselines = {
        "eager": partial(plain.predict, guided),
        "eager unguided": partial(plain.predict, unguided),
    }
    ours = partial(policy.predict, guided)
    return Contest(ours, reference, baselines, partial(compiled.predict, guided))


def actor() -> Contest:
    """Two guided steps at the paper's size. torch.compile is given them as one traced graph."""
    torch.manual_seed(0)
    sampling, device = Sampling(rolling=True, max_delay_ticks=1), torch.device("cuda")
    model = PredActor(PRESETS["paper"], Packed.open("g1").description.vocabulary)
    model.eval().requires_grad_(False)
    rng, blank = np.random.default_rng(0), describe(model, sampling).blank_inputs()
    arrays = {name: 0.3 * rng.standard_normal(one.shape, np.float32) for name, one in blank.items()}
    arrays |= {"gain": GAINS[None].astype(np.float32), "delay": blank["delay"]}
    del arrays["prefix"], arrays["weights"]
    reference = eager(model, sampling)["act"](arrays)["target"]
    ours, act = eager(model, sampling, device="cuda")["act"], Actor(model, sampling).act
    example = {name: torch.tensor(array, device=device) for name, array in arrays.items()}
    compiled = torch.compile(make_fx(lambda inputs: act(inputs))(example), mode="reduce-overhead")
    plain, fused = (
        torch.no_grad()(partial(on_arrays, each, device, arrays)) for each in (act, compiled)
    )
    return Contest(lambda: ours(arrays)["target"], reference, {"eager": plain}, fused)


CASES: dict[str, Callable[[], Contest]] = {
    **{
        f"{name}, {precision}, exact RTC": partial(exact_rtc, config, horizon, precision)
        for name, config, horizon in (
            ("The paper's Mixer", ModelConfig(), 8),
            ("300M transformer", ModelConfig("transformer", 1024, 16), 50),
        )
        for precision in ("fp32", "bf16")
    },
    "The PredActor actor, fp32": actor,
}


def against(name: str, ours: Call, baselines: Mapping[str, Call]) -> Iterator[Measurement]:
    seconds = race({**baselines, "ours": ours}, 15, 3)
    for baseline in baselines:
        yield speedup(f"{name}: against {baseline}", seconds[baseline], seconds["ours"])


def difference(name: str, contest: Contest) -> Measurement:
    gap, size = np.abs(contest.ours() - contest.reference).max(), np.abs(contest.reference).max()
    note = f"in actions of up to {size:.3g}, on an {torch.cuda.get_device_name()}"
    return Measurement(f"{name}: largest difference from the CPU", float(gap), "", note=note)


def run() -> Iterator[Measurement]:
    if not torch.cuda.is_available():
        raise ConfigError("This comparison needs a CUDA GPU, and PyTorch finds none.")
    for name, build in CASES.items():
        contest = build()
        yield difference(name, contest)
        yield from against(name, contest.ours, contest.eager)
        for _ in range(3):  # it compiles, warms up and records
            contest.compiled()
        yield from against(name, contest.ours, {"torch.compile": contest.compiled})
        torch.compiler.reset()
