"""SmolVLA as a prefix that runs once and a velocity that runs at every step.

The velocity is LeRobot's `denoise_step` on the same layers, less all that depends only on the
prefix: the expert's keys and values, the masks and the rotary tables are made once per request.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from lerobot.policies.common.vla_utils import make_att_2d_masks
from lerobot.utils.constants import OBS_LANGUAGE_ATTENTION_MASK, OBS_LANGUAGE_TOKENS
from torch import Tensor, nn
from torch.nn import functional

from segue.adapters.lerobot.prefix import present, use_onednn, without_padding

WAVELENGTH = 10_000


class View(NamedTuple):
    """How the chunk's rows attend in one kind of layer.

    Args:
        mask: `(B, 1, rows × queries per key head, keys)`, added to the scores.
        cos: `(B, 1, rows, head size)`, for the rotary embedding.
        sin: Likewise, with its first half negated.
        sees_chunk: The rows attend to earlier rows, as well as to the prefix.
    """

    mask: Tensor
    cos: Tensor
    sin: Tensor
    sees_chunk: bool

    def rotate(self, heads: Tensor) -> Tensor:
        return heads * self.cos + heads.roll(heads.shape[-1] // 2, -1) * self.sin


Context = list[tuple[Any, Tensor, Tensor, View]]
"""Each layer of the expert, with the prefix's keys and values, `(B, heads, tokens, head size)`."""


class SmolVLA(nn.Module):
    """`forward(x, time, encode(batch))` is the velocity, with time running from 1 to 0."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network
        use_onednn(network.model.vlm_with_expert.vlm)
        self._head_size = network.model.vlm_with_expert.config.text_config.head_dim

    def encode(self, batch: Mapping[str, Any]) -> Context:
        network, both = self.network, self.network.model.vlm_with_expert
        images, masks = network.prepare_images(batch)
        if not network.config.add_image_special_tokens:  # those stay visible for a blank image
            images, masks = present(images, masks)
        words = (
            functional.pad(each, (0, max(network.config.tokenizer_max_length - each.shape[1], 0)))
            for each in (batch[OBS_LANGUAGE_TOKENS], batch[OBS_LANGUAGE_ATTENTION_MASK])
        )
        prefix = network.model.embed_prefix(images, masks, *words, network.prepare_state(batch))
        embeddings, real, blocks = without_padding(prefix)
        _, cache = both.forward(
            attention_mask=make_att_2d_masks(real, blocks),
            position_ids=real.cumsum(1) - 1,
            inputs_embeds=[embeddings, None],
            use_cache=True,
        )
        joint, cross = self._view(real, sees_chunk=True), self._view(real, sees_chunk=False)
        _, layers = both.get_model_layers([both.get_vlm_model().text_model, both.lm_expert])
        every, context = both.self_attn_every_n_layers, []
        for index, (layer, cached) in enumerate(zip(layers, cache.layers, strict=True)):
            if layer is None:
                continue
            if "cross" not in both.attention_mode or (every > 0 and index % every == 0):
                context.append((layer, cached.keys.float(), cached.values.float(), joint))
            else:
                keys = self._heads(layer.self_attn.k_proj, _merged(cached.keys))
                values = self._heads(layer.self_attn.v_proj, _merged(cached.values))
                context.append((layer, keys, values, cross))
        return context

    def forward(self, x: Tensor, time: Tensor, context: Context) -> Tensor:
        model = self.network.model
        hidden = model.embed_suffix(x, time)[0]
        for layer, keys, values, view in context:
            attention, normed = layer.self_attn, layer.input_layernorm(hidden)
            queries = view.rotate(self._heads(attention.q_proj, normed))
            if view.sees_chunk:
                keys = torch.cat([keys, view.rotate(self._heads(attention.k_proj, normed))], 2)
                values = torch.cat([values, self._heads(attention.v_proj, normed)], 2)
            # The query heads that share a key head count as further rows, so no key is copied.
            grouped = queries.reshape(*keys.shape[:2], -1, self._head_size)
            mixed = functional.scaled_dot_product_attention(grouped, keys, values, view.mask)
            mixed = _merged(mixed.reshape(queries.shape)).to(attention.o_proj.weight.dtype)
            hidden = (attention.o_proj(mixed) + hidden).to(mixed.dtype)
            hidden = hidden + layer.mlp(layer.post_attention_layernorm(hidden))
        return model.action_out_proj(model.vlm_with_expert.lm_expert.norm(hidden).float())

    def _heads(self, projection: Any, tokens: Tensor) -> Tensor:
        projected = projection(tokens.to(projection.weight.dtype))
        return projected.unflatten(-1, (-1, self._head_size)).transpose(1, 2).float()

    def _view(self, real: Tensor, sees_chunk: bool) -> View:
        both, rows = self.network.model.vlm_with_expert, self.network.config.chunk_size
        positions = torch.arange(rows, device=real.device).expand(len(real), rows)
        visible = real[:, None].expand(-1, rows, -1)
        if sees_chunk:
            visible = torch.cat([visible, positions[:, None] <= positions[..., None]], 2)
            positions = positions + real.sum(1, keepdim=True)
        group = both.num_attention_heads // both.num_key_value_heads
        mask = torch.where(visible, 0.0, -torch.inf).repeat(1, group, 1)[:, None]
        pairs = torch.arange(self._head_size // 2, device=real.device)
        angles = positions[:, None, :, None] / WAVELENGTH ** (2 / self._head_size * pairs)
        cos, sin = angles.cos(), angles.sin()
        return View(mask, torch.cat([cos, cos], -1), torch.cat([-sin, sin], -1), sees_chunk)


def _merged(heads: Tensor) -> Tensor:
    return heads.transpose(1, 2).flatten(2)
