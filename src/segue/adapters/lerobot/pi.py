"""π0 and π0.5 as a prefix that runs once and a velocity that runs at every step."""

from collections.abc import Mapping
from typing import Any

from lerobot.policies.common.vla_utils import make_att_2d_masks, prepare_attention_masks_4d
from lerobot.utils.constants import OBS_LANGUAGE_ATTENTION_MASK, OBS_LANGUAGE_TOKENS
from torch import Tensor, nn

from segue.adapters.lerobot.prefix import present, use_onednn, without_padding


class Pi(nn.Module):
    """`forward(x, time, encode(batch))` is the velocity, with time running from 1 to 0."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network
        use_onednn(network.model.paligemma_with_expert.paligemma)

    def encode(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        network, experts = self.network, self.network.model.paligemma_with_expert
        images = present(*network._preprocess_images(batch))
        words = batch[OBS_LANGUAGE_TOKENS], batch[OBS_LANGUAGE_ATTENTION_MASK]
        embeddings, real, blocks = without_padding(network.model.embed_prefix(*images, *words))
        experts.paligemma.model.language_model.config._attn_implementation = "eager"
        _, cache = experts.forward(
            attention_mask=prepare_attention_masks_4d(make_att_2d_masks(real, blocks)),
            position_ids=real.cumsum(1) - 1,
            inputs_embeds=[embeddings, None],
            use_cache=True,
        )
        context = {"prefix_pad_masks": real, "past_key_values": tuple(cache)}
        if network.config.type == "pi0":  # π0.5 has its state in the prompt
            context["state"] = network.prepare_state(batch)
        return context

    def forward(self, x: Tensor, time: Tensor, context: Mapping[str, Any]) -> Tensor:
        return self.network.model.denoise_step(x_t=x, timestep=time, **context)
