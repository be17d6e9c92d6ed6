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

    def recall(self, memory: Tensor, fold: bool) -> tuple[Tensor, ...]:
        """What `think` needs of the memory. It serves every denoising step of a tick.

        There are fewer keys than queries, so `fold` moves the query's projection onto the keys and
        the output's onto the values: (x·Wq)·Kᵀ = x·(K·Wqᵀ)ᵀ, and (P·V)·Wo = P·(V·Wo).
        """
        key, value = self.cross_kv(memory).chunk(2, -1)
        if not fold:
            return key, value
        key, by_head = self._split(key), (self.heads, self.width // self.heads, -1)
        scale = by_head[1] ** -0.5
        probes = key @ (scale * self.cross_query.weight).view(by_head)
        offsets = key @ (scale * self.cross_query.bias).view(by_head)
        answers = self._split(value) @ self.cross_out.weight.T.reshape(by_head)
        answers = answers + self.cross_out.bias / self.heads
        return probes.flatten(1, 2), offsets.flatten(1)[:, None], answers.flatten(1, 2)

    def think(self, tokens: Tensor, recalled: Sequence[Tensor]) -> Tensor:
        """Cross-attention and the MLP, which treat each token alone."""
        normed = self.cross_norm(tokens)
        if len(recalled) == 2:
            tokens = tokens + self.cross_out(self._attend(self.cross_query(normed), *recalled))
        else:
            probes, offsets, answers = recalled
            scores = (normed @ probes.transpose(1, 2) + offsets).unflatten(-1, (self.heads, -1))
            tokens = tokens + scores.softmax(-1).flatten(2) @ answers
        return tokens + self.down(F.gelu(self.up(self.mlp_norm(tokens))))

    def _attend(
        self, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None = None
    ) -> Tensor:
        """Written out: with so few tokens, the fused kernels are slower."""
        query, key, value = map(self._split, (query, key, value))
        scores = query @ key.transpose(2, 3) * query.shape[-1] ** -0.5
        weights = (scores if mask is None else scores + mask).softmax(-1)
        return (weights @ value).transpose(1, 2).flatten(2)

    def _split(self, tokens: Tensor) -> Tensor:
        """`(B, heads, tokens, width / heads)`."""
        return tokens.unflatten(-1, (self.heads, -1)).transpose(1, 2)
