"""From the PyTorch definition to a bundle that runs without it, and back."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch

from segue.bundle.folder import Bundle, damaged, write_bundle
from segue.core.errors import PolicyError
from segue.g1 import robot
from segue.g1.model.actor import Actor, Tensors
from segue.g1.model.guidance import Cost
from segue.g1.model.network import PredActor
from segue.g1.packed import KIND, Arrays, Description, Function, Packed
from segue.g1.settings import Sampling
from segue.g1.steering import GAINS
from segue.generate.compiler import compile_graphs
from segue.generate.cuda import Replays, find_device, on_arrays

TOLERANCE = 1e-3


def describe(model: PredActor, sampling: Sampling) -> Description:
    return Description(robot.NAME, model.architecture, sampling, model.vocabulary.behaviours)


def eager(
    model: PredActor, sampling: Sampling, costs: Sequence[Cost] = (), device: str = "cpu"
) -> dict[str, Function]:
    """The graphs of a bundle, run by PyTorch on `device`. With CUDA, each is one CUDA graph."""
    found = find_device(device)
    actor = Actor(model.to(found), sampling, costs)
    replays = Replays(model, found) if found.type == "cuda" else None

    @torch.no_grad()
    def run(name: str, inputs: Arrays) -> Arrays:
        if replays is None:
            return on_arrays(getattr(actor, name), found, dict(inputs))
        with replays.active():
            return replays.on_host(name, getattr(actor, name), dict(inputs))

    return {name: partial(run, name) for name in _graph_names(sampling)}


def export(model: PredActor, sampling: Sampling, folder: str | Path) -> None:
    """Write the guided controller's bundle, once each graph is seen to agree with PyTorch."""
    description, reference = describe(model, sampling), eager(model, sampling)
    example = description.blank_inputs()
    example["history"] += model.units.observation.mean.numpy()
    example["gain"] += GAINS
    if sampling.rolling:
        example["opening"] = reference["roll"](example)["next_opening"]

    def graph(name: str) -> Callable[[Tensors], Tensors]:
        # Built while it is recorded, so that what it derives from the weights is not stored.
        return lambda inputs: getattr(Actor(model, sampling), name)(inputs)

    def check(bundle: Bundle) -> None:
        for name, function in reference.items():
            wanted, got = function(example), bundle.graph(name)(example)
            if not all(np.allclose(got[key], wanted[key], atol=TOLERANCE) for key in wanted):
                raise PolicyError(f"The compiled graph {name!r} does not agree with PyTorch.")

    tensors = {name: torch.from_numpy(array) for name, array in example.items()}
    with torch.no_grad():
        jobs = {name: (graph(name), tensors) for name in reference}
        compiled = compile_graphs(jobs, model.state_dict())
    write_bundle(folder, KIND, description, compiled.graphs, compiled.weights, check)


def restore(packed: Packed) -> PredActor:
    """The network that a bundle was made from."""
    with torch.random.fork_rng([]):
        model = PredActor(packed.architecture, packed.description.vocabulary)
    arrays = packed.bundle.arrays
    try:
        model.load_state_dict({name: torch.tensor(arrays[name]) for name in model.state_dict()})
    except (KeyError, RuntimeError) as error:
        raise damaged(packed.bundle.folder, f"its weights do not fit it: {error}") from error
    return model.eval()


def _graph_names(sampling: Sampling) -> tuple[str, ...]:
    return ("act", "chunk", "roll") if sampling.rolling else ("act", "chunk")
