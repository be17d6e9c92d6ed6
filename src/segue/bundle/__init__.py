"""Exported policies: folders of data that ONNX Runtime runs without torch."""

from pathlib import Path

from segue.bundle.folder import read_bundle
from segue.bundle.policy import KIND, BundlePolicy
from segue.core.errors import ConfigError


def load_bundle(
    folder: str | Path, threads: int = 1, batching: bool = False, device: str = "cpu"
) -> BundlePolicy:
    """Load what `segue.export` wrote.

    Args:
        threads: ONNX Runtime's threads for one call.
        batching: Prepare the graphs for batches now, as a server should, and not on first use.
        device: Only the CPU.
    """
    if device != "cpu":
        raise ConfigError(
            f"A bundle runs on the CPU, not on {device!r}. For a GPU, give the checkpoint that "
            "segue train wrote, or a package.module:factory that builds the PyTorch policy."
        )
    return BundlePolicy(read_bundle(folder, KIND), threads, batching)
