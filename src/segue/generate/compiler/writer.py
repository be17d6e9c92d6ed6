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

from segue.bundle.folder import WEIGHTS
from segue.core.errors import ConfigError
from segue.generate.compiler.fusion import Outputs, schedule
from segue.generate.compiler.nodes import Node

OPSETS = {"": 20, "com.microsoft": 1}
INLINE_BYTES = 128
"""Shapes and axes must be in the graph itself for ONNX Runtime to plan its memory."""


def write_graphs(
    graphs: Mapping[str, Outputs], named: Mapping[str, NDArray[Any]]
) -> tuple[dict[str, bytes], bytes]:
    """Give each serialised graph, and the weights file."""
    schedules = {name: schedule(outputs) for name, outputs in graphs.items()}
    arrays = {name: np.require(array, None, "C") for name, array in named.items()}
    for node in chain(*schedules.values()):
        if node.op == "Constant" and node.attributes["value"].nbytes > INLINE_BYTES:
            arrays[node.digest] = node.attributes["value"].ravel()
    weights = safetensors.numpy.save(arrays)
    start = 8 + int.from_bytes(weights[:8], "little")
    offsets = {
        name: start + entry["data_offsets"][0]
        for name, entry in json.loads(weights[8:start]).items()
    }
    models = {name: _model(name, schedules[name], graphs[name], offsets) for name in graphs}
    return models, weights


def _model(name: str, nodes: list[Node], outputs: Outputs, offsets: Mapping[str, int]) -> bytes:
    opsets = [helper.make_opsetid(*each) for each in OPSETS.items()]
    model = onnx.ModelProto(ir_version=9, opset_import=opsets, producer_name="segue")
    graph, names, makers = model.graph, dict[Node, str](), dict[str, onnx.NodeProto]()
    graph.name = name
    for node in nodes:
        label = names[node] = node.attributes["name"] if node.op == "Input" else f"%{len(names):x}"
        if node.op == "Input":
            graph.input.append(_declared(label, node))
        elif node.op in ("Constant", "Stored"):
            graph.initializer.append(_initializer(label, node, offsets))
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
                helper.make_attribute(*each) for each in node.attributes.items()
            )
    for label, node in outputs.items():
        if any(label == each.name for each in graph.input):
            raise ConfigError(f"{label!r} names both an input and an output of the graph {name!r}.")
        graph.node.add(op_type="Identity", input=[names[node]], output=[label])
        graph.output.append(_declared(label, node))
    return model.SerializeToString()


def _declared(label: str, node: Node) -> onnx.ValueInfoProto:
    kind = helper.np_dtype_to_tensor_dtype(node.dtype)
    return helper.make_tensor_value_info(label, kind, node.shape)


def _initializer(label: str, node: Node, offsets: Mapping[str, int]) -> onnx.TensorProto:
    key = node.attributes["name"] if node.op == "Stored" else node.digest
    if key not in offsets:
        return numpy_helper.from_array(node.attributes["value"], label)
    kind = helper.np_dtype_to_tensor_dtype(node.dtype)
    tensor = onnx.TensorProto(name=label, dims=node.shape, data_type=kind, data_location="EXTERNAL")
    place = {"location": WEIGHTS, "offset": offsets[key], "length": node.size * node.dtype.itemsize}
    for field, value in place.items():
        tensor.external_data.add(key=field, value=str(value))
    return tensor
