"""The G1's compiled actor beside the paper's TorchScript profile and a plain ONNX export."""

import tempfile
import warnings
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from itertools import pairwise

import numpy as np

from segue.core.errors import needs_extra
from segue.g1 import robot
from segue.g1.command import Command
from segue.g1.controller import Controller
from segue.g1.packed import Arrays, Function, Packed
from segue.g1.settings import PRESETS, Sampling
from segue.speed.measure import Measurement, race, speedup, summary

with needs_extra("speed"):
    import onnxruntime
    import torch

    from segue.bundle.folder import WEIGHTS
    from segue.bundle.graph import Graph
    from segue.g1.model.actor import Actor
    from segue.g1.model.export import describe, eager, export, restore
    from segue.g1.model.network import PredActor
    from segue.g1.plant import Plant
    from segue.generate.compiler import compile_graphs

Call = Callable[[], object]
PAPER = Sampling(rolling=True, max_delay_ticks=1)
STEERED = Command("walk", velocity=(0.8, 0.1, 0.4), height=0.74)
READ = ("history", "mixture", "goal", "gain", "delay", "state", "action")
PROFILE, PLAIN, OURS = "TorchScript, the paper's profile", "plain ONNX export", "+ early start"


class Whole(torch.nn.Module):
    """Both guided steps over every token, as an exporter takes them.

    It has packed QKV, a cached condition, precomputed levels and stacked guidance. It is not asked
    for the rolling buffer, since the compiled actor makes that after the command has left.
    """

    def __init__(self, model: PredActor, sampling: Sampling) -> None:
        super().__init__()
        self.model, self.actor = model, Actor(model, sampling, prune=False)

    def forward(self, *tensors: torch.Tensor) -> torch.Tensor:
        return self.actor.act(dict(zip(READ, tensors, strict=True)))["target"]


@cache
def _real_states() -> list[robot.State]:
    """The shipped policy's own, under steering."""
    controller, plant, states = Controller.load(), Plant(), []
    controller.command = STEERED
    for _ in range(150):
        states += plant.states()
        plant.step(controller.step(states[-1]))
    return states


def _tape(model: PredActor, sampling: Sampling, graphs: Mapping[str, Function]) -> list[Arrays]:
    """The inputs of `act` on each of the real states."""
    tape: list[Arrays] = []

    def act(inputs: Arrays) -> Arrays:
        tape.append({name: array.copy() for name, array in inputs.items()})
        return graphs["act"](inputs)

    controller = Controller(describe(model, sampling), {**graphs, "act": act})
    controller.command = STEERED
    for state in _real_states():
        controller.step(state)
    return tape


@cache
def _paper_size(sampling: Sampling) -> tuple[PredActor, dict[str, Function], list[Arrays]]:
    """A network of the paper's size with seeded weights, its compiled graphs, and real inputs."""
    torch.set_num_threads(1)
    torch.manual_seed(0)
    model = PredActor(PRESETS["paper"], Packed.open("g1").description.vocabulary)
    with tempfile.TemporaryDirectory() as folder:
        export(model.eval().requires_grad_(False), sampling, folder)
        bundle = Packed.open(folder).bundle
    graphs: dict[str, Function] = {name: bundle.graph(name) for name in ("act", "roll")}
    return model, graphs, _tape(model, sampling, graphs)


def _example(sampling: Sampling) -> tuple[Whole, tuple[torch.Tensor, ...]]:
    model, _, tape = _paper_size(sampling)
    return Whole(model, sampling).eval(), tuple(torch.tensor(tape[-1][name]) for name in READ)


def _inference(module: Callable[..., object], tensors: tuple[torch.Tensor, ...]) -> Call:
    call = torch.inference_mode()(partial(module, *tensors))
    for _ in range(4):  # TorchScript optimises during its first calls
        call()
    return call


def paper_profile(sampling: Sampling = PAPER) -> Call:
    """One call of the baseline: frozen TorchScript in inference mode, at the paper's size."""
    whole, tensors = _example(sampling)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # TorchScript is deprecated, and says that shapes are fixed
        script = torch.jit.freeze(torch.jit.trace(whole, tensors, check_trace=False))
    return _inference(script, tensors)


def _plain_export(sampling: Sampling) -> Call:
    whole, tensors = _example(sampling)
    with warnings.catch_warnings(), tempfile.TemporaryDirectory() as folder:
        warnings.simplefilter("ignore")
        path = f"{folder}/plain.onnx"
        torch.onnx.export(whole, tensors, path, input_names=READ, opset_version=20, dynamo=False)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    feed = {name: tensor.numpy() for name, tensor in zip(READ, tensors, strict=True)}
    return partial(session.run, None, feed)


def _compiled(prune: bool) -> Call:
    model, _, tape = _paper_size(PAPER)
    tensors = {name: torch.tensor(tape[-1][name]) for name in READ}
    compiled = compile_graphs({"act": (Actor(model, PAPER, prune=prune).act, tensors)})
    return partial(Graph("act", compiled.graphs["act"], {WEIGHTS: compiled.weights}, 1), tape[-1])


def _difference(name: str, fast: Function, reference: Function, tape: list[Arrays]) -> Measurement:
    """The reference does its own first attention, and so checks the early start too."""
    gaps = [
        abs(fast(row)["target"] - reference({k: row[k] for k in row if k != "opening"})["target"])
        for row in tape
    ]
    note = "the largest, over real states"
    return Measurement(
        f"{name}: difference from eager", float(np.max(gaps)), "rad", len(gaps), note=note
    )


def _ratios(name: str, seconds: Mapping[str, np.ndarray]) -> Iterator[Measurement]:
    for baseline in (PROFILE, PLAIN):
        yield speedup(f"{name} against {baseline}", seconds[baseline], seconds[OURS])


def run() -> Iterator[Measurement]:
    model, graphs, tape = _paper_size(PAPER)
    ladder: dict[str, Call] = {
        "eager": _inference(*_example(PAPER)),
        PROFILE: paper_profile(),
        PLAIN: _plain_export(PAPER),
        "+ constants folded, products fused": _compiled(prune=False),
        "+ dead tokens dropped, attention folded": _compiled(prune=True),
        OURS: partial(graphs["act"], tape[-1]),
    }
    packed = Packed.open("g1")
    shipped, act = restore(packed), packed.bundle.graph("act")
    shipped_tape = _tape(shipped, packed.sampling, {"act": act})
    others: dict[str, Call] = {
        "Paper's size: rolling, after the command has left": partial(graphs["roll"], tape[-1]),
        "Shipped policy: the actor": partial(act, shipped_tape[-1]),
        "Shipped policy: Controller.step": partial(Controller.load().step, _real_states()[-1]),
    }
    seconds = race(ladder | others, rounds=60)
    yield from _ratios("Paper's size", seconds)
    yield summary("Paper's size: eager", seconds["eager"] * 1e3, "ms")
    for before, name in pairwise(ladder):
        saved = np.median(seconds[before] - seconds[name]) * 1e3
        yield summary(f"Paper's size: {name}", seconds[name] * 1e3, "ms", f"saves {saved:.2f} ms")
    for name in others:
        yield summary(name, seconds[name] * 1e3, "ms")
    yield _difference("Paper's size", graphs["act"], eager(model, PAPER)["act"], tape)
    yield _difference("Shipped policy", act, eager(shipped, packed.sampling)["act"], shipped_tape)

    with_cfg = Sampling(rolling=True, cfg=1.5, max_delay_ticks=1)
    _, graphs, tape = _paper_size(with_cfg)
    candidates = {PROFILE: paper_profile(with_cfg), PLAIN: _plain_export(with_cfg)}
    seconds = race(candidates | {OURS: partial(graphs["act"], tape[-1])})
    yield from _ratios("Paper's size with CFG", seconds)
