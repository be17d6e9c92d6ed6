"""A residual MLP over the whole chunk: the cheapest network, and enough for short chunks."""

from torch import Tensor

from segue.core.spec import Spec
from segue.models.conditioning import Stack, feed_forward


class ResidualMLP(Stack):
    """The chunk is one token, so `width` should exceed horizon × dim."""

    def __init__(self, spec: Spec, width: int, depth: int) -> None:
        branches = [feed_forward(width, width) for _ in range(depth)]
        super().__init__(spec, width, spec.horizon * spec.actions.dim, branches)

    def forward(self, x: Tensor, tau: Tensor, context: Tensor) -> Tensor:
        return self.through(x.flatten(1)[:, None], tau, context[:, None]).reshape(x.shape)
