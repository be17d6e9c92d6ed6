"""LIBERO (Liu et al., 2023): a Panda arm that follows instructions on a table, at 20 Hz."""

from segue.tasks.libero.task import NAMES, Libero

__all__ = ["NAMES", "make"]


def make(name: str) -> Libero:
    return Libero(name)
