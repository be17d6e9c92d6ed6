"""The table type that maps ATen operators to nodes."""

from collections.abc import Callable
from typing import Any, TypeVar

Lowering = TypeVar("Lowering", bound=Callable[..., Any])


class Lowerings(dict[str, Callable[..., Any]]):
    """Functions by the name of an ATen operator.

    Each takes `out`, which has the shape and type of the first result, and then the operator's own
    arguments with nodes for tensors. It gives a node, a tuple of them, or None to decline.
    `out.attributes["differentiated"]` says whether a backward pass may want to share its terms.
    """

    def of(self, names: str) -> Callable[[Lowering], Lowering]:
        def register(function: Lowering) -> Lowering:
            self.update(dict.fromkeys(names.split(), function))
            return function

        return register
