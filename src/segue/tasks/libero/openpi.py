"""LIBERO with both cameras, under the names that openpi's LIBERO policies read."""

from segue.tasks.libero.task import NAMES, Layout, Libero

__all__ = ["NAMES", "make"]


def make(name: str) -> Libero:
    return Libero(name, Layout("libero-openpi", prefix="observation/", image_size=224))
