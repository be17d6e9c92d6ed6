"""Exported policies: folders of data that ONNX Runtime runs without torch."""

from pathlib import Path

from segue.bundle.folder import read_bundle
from segue.bundle.policy import KIND, BundlePolicy


def load_bundle(folder: str | Path, threads: int = 1, batching: bool = False) -> BundlePolicy:
    """Load what `segue.export` wrote.

    Args:
        threads: ONNX Runtime's threads for one call.
        batching: Prepare the graphs for batches now, as a server should, and not on first use.
    """
    return BundlePolicy(read_bundle(folder, KIND), threads, batching)
