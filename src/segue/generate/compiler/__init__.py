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

from segue.generate.compiler.fusion import optimized, schedule
from segue.generate.compiler.memory import Memory
from segue.generate.compiler.nodes import Node
from segue.generate.compiler.recorder import record
from segue.generate.compiler.writer import write_graphs

Tensors = Mapping[str, Tensor]
Function = Callable[[dict[str, Tensor]], Tensors]


@dataclass(frozen=True, eq=False)
class Compiled:
    """What `compile_graphs` gives.

    Args:
        graphs: Serialised ONNX models by name.
        weights: The safetensors file that they share.
        inputs: The inputs that at least one of them reads.
        flops: The floating-point operations in each graph's matrix products.
    """

    graphs: dict[str, bytes]
    weights: bytes
    inputs: frozenset[str]
    flops: dict[str, int]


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
    stored, known, memory = stored or {}, dict[object, Node](), Memory()
    outputs = {
        name: optimized(record(*job, stored, memory), known) for name, job in functions.items()
    }
    named = {name: tensor.detach().numpy() for name, tensor in stored.items()}
    graphs, weights = write_graphs(outputs, named | dict(arrays or {}))
    nodes = {name: schedule(each) for name, each in outputs.items()}
    read = (n.attributes["name"] for each in nodes.values() for n in each if n.op == "Input")
    flops = {name: sum(map(_flops, each)) for name, each in nodes.items()}
    return Compiled(graphs, weights, frozenset(read), flops)


def _flops(node: Node) -> int:
    product = node.op in ("Gemm", "com.microsoft.FusedMatMul")
    return 2 * node.inputs[0].size * node.shape[-1] if product else 0
