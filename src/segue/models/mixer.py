"""The MLP-Mixer of the RTC paper."""

from torch import Tensor, nn

from segue.core.spec import Spec
from segue.models.conditioning import Stack, feed_forward


class TokenMixing(nn.Module):
    """An MLP along the horizon, the same for every channel."""

    def __init__(self, horizon: int, hidden: int) -> None:
        super().__init__()
        self.mix = feed_forward(horizon, hidden, bias=False)

    def forward(self, h: Tensor) -> Tensor:
        return self.mix(h.mT).mT


class Mixer(Stack):
    """One token per row. At width 256, the token MLP has 64 units and the channel MLP 512."""

    def __init__(self, spec: Spec, width: int, depth: int) -> None:
        branches: list[nn.Module] = []
        for _ in range(depth):
            branches.append(TokenMixing(spec.horizon, max(width // 4, spec.horizon)))
            branches.append(feed_forward(width, 2 * width, bias=False))
        super().__init__(spec, width, spec.actions.dim, branches)

    def forward(
        self, x: Tensor, tau: Tensor, context: Tensor, clean: Tensor | None = None
    ) -> Tensor:
        return self.through(x, tau, context[:, None], clean)
