"""A pre-norm decoder layer that can skip the tokens whose results nobody reads."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def pick(tokens: Tensor, held: Sequence[int], wanted: Sequence[int]) -> Tensor:
    """The rows `wanted` of `(B, len(held), width)` tokens."""
    rows = [held.index(token) for token in wanted]
    if rows == list(range(rows[0], rows[-1] + 1)):
        return tokens[:, rows[0] : rows[-1] + 1]
    return tokens.index_select(1, torch.tensor(rows, device=tokens.device))


class Layer(nn.Module):
    """Masked self-attention, cross-attention to the memory, and a GELU MLP."""

    def __init__(self, width: int, heads: int, feed_forward: int) -> None:
        super().__init__()
        self.width, self.heads = width, heads
        self.self_norm, self.cross_norm, self.mlp_norm = (nn.LayerNorm(width) for _ in range(3))
        self.self_qkv, self.self_out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.cross_query, self.cross_out = nn.Linear(width, width), nn.Linear(width, width)
        self.cross_kv = nn.Linear(width, 2 * width)
        self.up, self.down = nn.Linear(width, feed_forward), nn.Linear(feed_forward, width)

    def mix(
        self, tokens: Tensor, held: Sequence[int], asking: Sequence[int], mask: Tensor
    ) -> Tensor:
        """Self-attention of the tokens `asking` over those `held`, under an additive `mask`."""
        normed = self.self_norm(tokens)
        if len(asking) == len(held):
            query, key, value = self.self_qkv(normed).chunk(3, -1)
        else:
            weight, bias, width = self.self_qkv.weight, self.self_qkv.bias, self.width
            query = F.linear(pick(normed, held, asking), weight[:width], bias[:width])
            key, value = F.linear(normed, weight[width:], bias[width:]).chunk(2, -1)
        return pick(tokens, held, asking) + self.self_out(self._attend(query, key, value, mask))

    def recall(self, memory: Tensor) -> tuple[Tensor, ...]:
        """What `think` needs of the memory. It serves every denoising step of a tick."""
        return self.cross_kv(memory).chunk(2, -1)

    def think(self, tokens: Tensor, recalled: Sequence[Tensor]) -> Tensor:
        """Cross-attention and the MLP, which treat each token alone."""
        query = self.cross_query(self.cross_norm(tokens))
        tokens = tokens + self.cross_out(self._attend(query, recalled[0], recalled[1]))
        return tokens + self.down(F.gelu(self.up(self.mlp_norm(tokens))))

    def _attend(
        self, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None = None
    ) -> Tensor:
        """Written out: with so few tokens, the fused kernels are slower."""
        query, key, value = (
            each.unflatten(-1, (self.heads, -1)).transpose(1, 2) for each in (query, key, value)
        )
        scores = query @ key.mT * query.shape[-1] ** -0.5
        weights = (scores if mask is None else scores + mask).softmax(-1)
        return (weights @ value).transpose(1, 2).flatten(2)
