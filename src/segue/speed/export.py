"""Exported against eager RTC, on one thread, with random weights."""

import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

from segue.bundle import load_bundle
from segue.bundle.folder import WEIGHTS
from segue.bundle.graph import Graph
from segue.core.policy import Prefix, Request
from segue.core.spec import ActionSpace, Feature, Spec
from segue.generate import DiffusionPolicy, FlowPolicy, GenerativePolicy
from segue.generate.compiler import compile_graphs
from segue.generate.export import export
from segue.models import ModelConfig
from segue.speed.measure import Measurement, race, speedup, summary

STATE, DIM, BATCH = 64, 6, 16
CASES: dict[str, tuple[Callable[..., GenerativePolicy], ModelConfig, int]] = {
    "the paper's Mixer": (FlowPolicy, ModelConfig(), 8),
    "MLP 3×256": (FlowPolicy, ModelConfig("mlp", 256, 3), 16),
    "transformer 4×128": (FlowPolicy, ModelConfig("transformer", 128, 4), 16),
    "U-Net 32–128, DDIM": (partial(DiffusionPolicy, clip=1), ModelConfig("unet", 32, 3), 16),
}


def random_policy(
    sampler: Callable[..., GenerativePolicy], config: Any, horizon: int, dim: int = DIM
) -> GenerativePolicy:
    """A policy as it is deployed: frozen, in eval mode, and with no weights left at zero."""
    torch.manual_seed(0)
    spec = Spec(50, horizon, ActionSpace(dim, "delta"), observations={"state": Feature((STATE,))})
    model = config.build(spec).eval().requires_grad_(False)
    for weight in model.parameters():
        if not weight.any():
            weight.normal_(0, 0.02)
    return sampler(model, spec)


def requests(horizon: int, dim: int = DIM) -> tuple[Request, Request]:
    """An unguided request, and one for exact RTC."""
    rng, rows = np.random.default_rng(0), horizon * 3 // 4
    observation = {"state": rng.standard_normal(STATE, np.float32)}
    prefix = Prefix(rng.standard_normal((rows, dim)), np.linspace(1, 0.1, rows), delay=2)
    return Request(observation), Request(observation, prefix=prefix)


def matrix_flops_per_s() -> float:
    """The better of ONNX Runtime and PyTorch on a product that fits this core's cache."""
    x, weight = torch.randn(192, 256), torch.randn(256, 256)
    compiled = compile_graphs({"product": (lambda inputs: {"y": inputs["x"] @ weight}, {"x": x})})
    graph = Graph("product", compiled.graphs["product"], {WEIGHTS: compiled.weights}, 1)
    seconds = race({"onnx": partial(graph, {"x": x.numpy()}), "torch": partial(x.mm, weight)})
    return compiled.flops["product"] / min(float(np.median(each)) for each in seconds.values())


def graph_flops(policy: GenerativePolicy, request: Request) -> int:
    """The matrix work that is left once all that depends only on τ is gone."""
    batch = policy.pack([request])
    inputs = {name: torch.from_numpy(array) for name, array in batch.arrays().items()}
    job = lambda tensors: {"actions": policy.sample_inputs(batch.mode, tensors)}, inputs
    return compile_graphs({"sampler": job}).flops["sampler"]


def compare(name: str, policy: GenerativePolicy, peak: float) -> Iterator[Measurement]:
    unguided, guided = requests(policy.spec.horizon)
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        export(policy, unguided.observation, folder)
        yield Measurement(f"{name}: export", time.perf_counter() - start, "s")
        fast = load_bundle(folder, threads=1)
    seconds = race(
        {
            "eager exact": partial(policy.predict, guided),
            "eager unguided": partial(policy.predict, unguided),
            "exact": partial(fast.predict, guided),
            "unguided": partial(fast.predict, unguided),
        }
    )
    for ours, baseline in (("exact", "exact"), ("exact", "unguided"), ("unguided", "unguided")):
        label = f"{name}: exported {ours} against eager {baseline}"
        yield speedup(label, seconds[f"eager {baseline}"], seconds[ours])
    eager = policy.predict(guided)
    difference = float(np.abs(fast.predict(guided) - eager).max())
    note = f"in actions of up to {np.abs(eager).max():.3g}"
    yield Measurement(f"{name}: largest difference", difference, "", note=note)
    batched = race({"batch": partial(fast.predict_batch, [guided] * BATCH)}, 10, 2)["batch"]
    flops = graph_flops(policy, guided)
    for size, spent in ((1, seconds["exact"]), (BATCH, batched)):
        share = 100 * size * flops / spent / peak
        note = f"{np.median(spent) / size * 1e3:.3g} ms a request"
        yield summary(f"{name}: share of matrix throughput, batch {size}", share, "%", note)


def run() -> Iterator[Measurement]:
    torch.set_num_threads(1)
    peak = matrix_flops_per_s()
    yield Measurement("this core's matrix throughput", peak / 1e9, "GFLOP/s")
    for name, case in CASES.items():
        yield from compare(name, random_policy(*case), peak)
