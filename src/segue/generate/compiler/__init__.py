"""Compile PyTorch functions, backward passes included, to ONNX graphs of fixed shapes.

A function runs once on example tensors while its ATen operators are recorded. Whatever does not
depend on an input is a constant, so loops unroll and all that depends only on τ is done here.
Repeated work is shared, unused work is dropped, and views cost nothing until they are read.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray
from torch import Tensor

from segue.generate.compiler.fusion import optimized
from segue.generate.compiler.recorder import record
from segue.generate.compiler.writer import write_graphs

Tensors = Mapping[str, Tensor]
Function = Callable[[dict[str, Tensor]], Tensors]


@dataclass(frozen=True, eq=False)
class Compiled:
    """Serialised graphs by name, the safetensors file that they share, and the inputs they read."""

    graphs: dict[str, bytes]
    weights: bytes
    inputs: frozenset[str]


def compile_graphs(
    functions: Mapping[str, tuple[Function, Tensors]],
    stored: Tensors | None = None,
    arrays: Mapping[str, NDArray[Any]] | None = None,
) -> Compiled:
    """Compile each function, from named tensors to named tensors, on its example inputs.

    Args:
        functions: `(function, example inputs)` by the name of the graph. Unread inputs are dropped.
        stored: Tensors that go into the weights file under their own names, such as a
            `state_dict()`. What derives from them alone is computed when a graph is loaded.
        arrays: More arrays for the weights file, which the graphs do not use.
    """
    stored = stored or {}
    outputs = {name: optimized(record(*job, stored)) for name, job in functions.items()}
    named = {name: tensor.detach().numpy() for name, tensor in stored.items()}
    return Compiled(*write_graphs(outputs, named | dict(arrays or {})))
