"""The same levels on the quick engine, as `kinetix-quick/<level>`. They are for training."""

from segue.tasks.kinetix import NAMES
from segue.tasks.kinetix.task import Kinetix

__all__ = ["NAMES", "make"]


def make(name: str) -> Kinetix:
    from segue.tasks.kinetix.quick import QuickEngine

    return Kinetix("kinetix-quick", name, QuickEngine)
