"""Write nodes as ONNX graphs whose weights lie in one shared safetensors file."""

import json
from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np
import onnx
import safetensors.numpy
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from onnx.helper import np_dtype_to_tensor_dtype as _kind

from segue.bundle.folder import WEIGHTS
from segue.core.errors import ConfigError
from segue.generate.compiler.fusion import Outputs, schedule
from segue.generate.compiler.nodes import Node

OPSETS = {"": 20, "com.microsoft": 1}
INLINE_BYTES = 128
"""Shapes and axes must be in the graph itself for ONNX Runtime to plan its memory."""
NARROW_SIZE = 256
"""Below this many numbers, the Casts take more room than float16 saves."""
PRODUCT_DEFAULTS = {("transA", 0), ("transB", 0), ("alpha", 1), ("beta", 1)}
Places = Mapping[str, tuple[int, np.dtype[Any]]]
"""The offset and the type of each array in the weights file."""


def write_graphs(
    graphs: Mapping[str, Outputs], named: Mapping[str, NDArray[Any]]
) -> tuple[dict[str, bytes], bytes]:
    """Give each serialised graph, and the weights file."""
    schedules = {name: schedule(outputs) for name, outputs in graphs.items()}
    arrays = {name: np.require(array, None, "C") for name, array in named.items()}
    constants = {node.digest: node for node in chain(*schedules.values()) if node.op == "Constant"}
    for digest, node in constants.items():
        if node.attributes["value"].nbytes > INLINE_BYTES:
            arrays[digest] = _narrowed(node.attributes["value"].ravel())
    weights = safetensors.numpy.save(arrays)
    start = 8 + int.from_bytes(weights[:8], "little")
    places = {
        name: (start + entry["data_offsets"][0], arrays[name].dtype)
        for name, entry in json.loads(weights[8:start]).items()
    }
    models = {name: _model(name, schedules[name], graphs[name], places) for name in graphs}
    return models, weights


def _narrowed(array: NDArray[Any]) -> NDArray[Any]:
    """In float16 where that loses nothing. A Cast widens it again, once, as the graph loads."""
    if array.dtype != np.float32 or array.size < NARROW_SIZE:
        return array
    with np.errstate(over="ignore"):
        exact = all((part.astype(np.float16) == part).all() for part in (array[:64], array))
    return array.astype(np.float16) if exact else array


def _label(number: int) -> str:
    """A short name, since names are much of a graph's bytes."""
    return "%" + np.base_repr(number, 36)


def _model(name: str, nodes: list[Node], outputs: Outputs, places: Places) -> bytes:
    opsets = [helper.make_opsetid(*each) for each in OPSETS.items()]
    model = onnx.ModelProto(ir_version=9, opset_import=opsets, producer_name="segue")
    graph, names, makers = model.graph, dict[Node, str](), dict[str, onnx.NodeProto]()
    graph.name = name
    for node in nodes:
        label = names[node] = node.attributes["name"] if node.op == "Input" else _label(len(names))
        if node.op == "Input":
            graph.input.append(_declared(label, node))
        elif node.op in ("Constant", "Stored"):
            graph.initializer.append(_initializer(label, node, places))
            if graph.initializer[-1].data_type != (kind := _kind(node.dtype)):
                names[node] = f"{label}w"
                graph.node.append(helper.make_node("Cast", [label], [names[node]], to=kind))
        elif node.op == "Output":
            results, index = makers[names[node.inputs[0]]].output, node.attributes["index"]
            results.extend([""] * (index + 1 - len(results)))
            results[index] = label
        else:
            domain, _, op = node.op.rpartition(".")
            inputs = [names[each] for each in node.inputs]
            made = [label, f"{label}.indices"] if op == "TopK" else [label]
            makers[label] = graph.node.add(op_type=op, input=inputs, output=made, domain=domain)
            makers[label].attribute.extend(
                helper.make_attribute(*each)
                for each in node.attributes.items()
                if op not in ("Gemm", "FusedMatMul") or each not in PRODUCT_DEFAULTS
            )
    for label, node in outputs.items():
        if any(label == each.name for each in graph.input):
            raise ConfigError(f"{label!r} names both an input and an output of the graph {name!r}.")
        graph.node.add(op_type="Identity", input=[names[node]], output=[label])
        graph.output.append(_declared(label, node))
    return model.SerializeToString()


def _declared(label: str, node: Node) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(label, _kind(node.dtype), node.shape)


def _initializer(label: str, node: Node, places: Places) -> onnx.TensorProto:
    key = node.attributes["name"] if node.op == "Stored" else node.digest
    if key not in places:
        return numpy_helper.from_array(node.attributes["value"], label)
    (offset, dtype), kind = places[key], _kind(places[key][1])
    tensor = onnx.TensorProto(name=label, dims=node.shape, data_type=kind, data_location="EXTERNAL")
    place = {"location": WEIGHTS, "offset": offset, "length": node.size * dtype.itemsize}
    for field, value in place.items():
        tensor.external_data.add(key=field, value=str(value))
    return tensor
