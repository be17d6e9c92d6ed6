"""Networks for generative policies. Each is `model(x, tau, model.encode(observation))`."""

from dataclasses import dataclass

from torch import nn

from segue.core.checks import check_int
from segue.core.errors import ConfigError
from segue.core.spec import Spec
from segue.models.conditioning import PrefixReader
from segue.models.mixer import Mixer
from segue.models.mlp import ResidualMLP
from segue.models.transformer import Transformer
from segue.models.unet import UNet

MODELS = {"mixer": Mixer, "mlp": ResidualMLP, "transformer": Transformer, "unet": UNet}


@dataclass(frozen=True)
class ModelConfig:
    """A network's kind and size. The default is the MLP-Mixer of the RTC paper.

    Args:
        kind: `mixer`, `mlp`, `transformer` or `unet`.
        width: Channels, a multiple of 8. A U-Net doubles them at each level.
        depth: Blocks, or a U-Net's levels.
    """

    kind: str = "mixer"
    width: int = 256
    depth: int = 4

    def __post_init__(self) -> None:
        if self.kind not in MODELS:
            raise ConfigError(f"The model must be one of {', '.join(MODELS)}, not {self.kind!r}.")
        check_int("depth", self.depth)
        check_int("width", self.width, 8)
        if self.width % 8:
            raise ConfigError(f"width must be a multiple of 8, not {self.width}.")

    def build(self, spec: Spec, prefixed: bool = False) -> nn.Module:
        """A new network for `spec`, which must declare its observations.

        `prefixed` lets it read clean rows, for a policy with a `max_delay`.
        """
        model = MODELS[self.kind](spec, self.width, self.depth)
        if prefixed:
            rows = spec.horizon if self.kind == "mlp" else 1
            model.prefix = PrefixReader(rows * (spec.actions.dim + 1), self.width)
        return model
