"""LIBERO with both cameras, under the names that a SplitInfer server reads."""

from segue.tasks.libero.task import NAMES, Layout, Libero

__all__ = ["NAMES", "make"]


def make(name: str) -> Libero:
    return Libero(name, Layout("libero-splitinfer", prefix="", image_size=256))
