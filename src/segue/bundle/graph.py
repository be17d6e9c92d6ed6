"""One ONNX graph, ready to run."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segue.core.checks import check_int
from segue.core.errors import FormatError, PolicyError, needs_extra

UNWANTED = ["GemmTransposeFusion", "TransposeOptimizer", "CommonSubexpressionElimination"]
"""The first two move weights to where they cannot be packed. The compiler has done the third."""
FOLDER_OPTION = "session.model_external_initializers_file_folder_path"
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
        try:
            with _offering(files, options):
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


@contextmanager
def _offering(files: Mapping[str, bytes], options: Any) -> Iterator[None]:
    if hasattr(options, "add_external_initializers_from_files_in_memory"):
        sizes = [len(content) for content in files.values()]
        options.add_external_initializers_from_files_in_memory([*files], [*files.values()], sizes)
        yield
        return
    # ONNX Runtime 1.23, the last for Python 3.10 and so for a Jetson, reads only from a folder.
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        for name, content in files.items():
            Path(folder, name).write_bytes(content)
        options.add_session_config_entry(FOLDER_OPTION, folder)
        yield


def _signature(argument: Any) -> tuple[tuple[int, ...], np.dtype[Any]]:
    kind = argument.type.removeprefix("tensor(").removesuffix(")")
    return tuple(argument.shape), np.dtype(TYPES.get(kind, kind))
