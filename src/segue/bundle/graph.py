"""One ONNX graph, ready to run."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segue.core.checks import check_int
from segue.core.errors import FormatError, PolicyError, needs_extra

UNWANTED = ["GemmTransposeFusion", "TransposeOptimizer", "CommonSubexpressionElimination"]
"""The first two move weights to where they cannot be packed. The compiler has done the third."""
TYPES = {"float": "float32", "double": "float64"}


class Graph:
    """A function from named arrays to named arrays. Threads may share it.

    Args:
        name: What to call it in an error.
        model: The serialised ONNX model.
        files: The contents of the files that it refers to. It can read no others.
    """

    def __init__(self, name: str, model: bytes, files: Mapping[str, bytes], threads: int) -> None:
        check_int("threads", threads, most=1024)
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read when ONNX Runtime is first imported
        with needs_extra("bundle"):
            import onnxruntime
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        # A thread that spins between requests takes a core from the control loop.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.execution_order = onnxruntime.ExecutionOrder.PRIORITY_BASED  # as written
        options.log_severity_level = 4
        sizes = [len(content) for content in files.values()]
        options.add_external_initializers_from_files_in_memory([*files], [*files.values()], sizes)
        try:
            self._session = onnxruntime.InferenceSession(
                model, options, ["CPUExecutionProvider"], disabled_optimizers=UNWANTED
            )
        except Exception as error:  # ONNX Runtime's errors share no other base
            raise FormatError(f"ONNX Runtime cannot load {name}: {error}") from error
        self.inputs = {each.name: _signature(each) for each in self._session.get_inputs()}
        """The shape and type of each input."""
        self._name = name
        self._outputs = [each.name for each in self._session.get_outputs()]

    def __call__(self, inputs: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        """Run the graph. Inputs that it does not read are ignored."""
        feed = {name: inputs[name] for name in self.inputs}
        try:
            results = self._session.run(self._outputs, feed)
        except Exception as error:
            raise PolicyError(f"ONNX Runtime could not run {self._name}: {error}") from error
        return dict(zip(self._outputs, results, strict=True))


def _signature(argument: Any) -> tuple[tuple[int, ...], np.dtype[Any]]:
    kind = argument.type.removeprefix("tensor(").removesuffix(")")
    return tuple(argument.shape), np.dtype(TYPES.get(kind, kind))
