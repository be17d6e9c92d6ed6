"""How a network learns of the observation and of the flow time."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

from segue.core.errors import ConfigError
from segue.core.spec import Spec

KEYPOINTS = 32


class ImageEncoder(nn.Module):
    """A small CNN that ends in a spatial softmax: uint8 `(N, h, w, c)` to `(N, 2·KEYPOINTS)`."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for before, after in ((channels, 16), (16, 32), (32, 64)):
            layers += [nn.Conv2d(before, after, 3, 2, 1), nn.GroupNorm(4, after), nn.ReLU()]
        self.layers = nn.Sequential(*layers, nn.Conv2d(64, KEYPOINTS, 1))

    def forward(self, pixels: Tensor) -> Tensor:
        heat = self.layers(pixels.permute(0, 3, 1, 2).float() / 127.5 - 1)
        axes = (torch.linspace(-1, 1, size, device=heat.device) for size in heat.shape[2:])
        return (heat.flatten(2).softmax(-1) @ torch.cartesian_prod(*axes)).flatten(1)


class ObservationEncoder(nn.Module):
    """Every declared array, over the whole history, as one `(B, width)` vector."""

    def __init__(self, spec: Spec, width: int) -> None:
        super().__init__()
        if not spec.observations:
            raise ConfigError("Segue's networks need a Spec that declares its observations.")
        features = dict(sorted(spec.observations.items()))
        self.arrays = [key for key, feature in features.items() if not feature.image]
        self.images = [key for key, feature in features.items() if feature.image]
        self.cameras = nn.ModuleList(ImageEncoder(features[key].shape[2]) for key in self.images)
        size = sum(math.prod(features[key].shape) for key in self.arrays)
        self.project = nn.Linear(spec.history * (size + 2 * KEYPOINTS * len(self.images)), width)

    def forward(self, observation: Mapping[str, Tensor]) -> Tensor:
        batch = len(observation[(self.arrays + self.images)[0]])
        parts = [observation[key].float() for key in self.arrays]
        for key, camera in zip(self.images, self.cameras, strict=True):
            parts.append(camera(observation[key].flatten(0, -4)))
        return self.project(torch.cat([part.reshape(batch, -1) for part in parts], 1))


class PrefixReader(nn.Module):
    """The clean rows of x, and which they are, as `(B, tokens, width)` to add to the input.

    That says all that a τ for each row would, and leaves τ a constant, so that an export still
    folds every modulation. It starts at zero, so fine-tuning starts from the policy as it was.
    """

    def __init__(self, features: int, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(width, features))

    def forward(self, x: Tensor, clean: Tensor) -> Tensor:
        marked = torch.cat([x * clean, clean], -1)
        return functional.linear(marked.reshape(len(x), -1, self.weight.shape[1]), self.weight)


class Conditioned(nn.Module):
    """A network with an observation encoder and an embedding of τ, both `width` wide."""

    frequencies: Tensor
    prefix: PrefixReader

    def __init__(self, spec: Spec, width: int) -> None:
        super().__init__()
        self.encode = ObservationEncoder(spec, width)
        periods = torch.logspace(math.log10(0.1), math.log10(4), width // 2)
        self.register_buffer("frequencies", 2 * math.pi / periods, persistent=False)
        self.time = nn.Sequential(
            nn.Linear(width, width), nn.SiLU(), nn.Linear(width, width), nn.SiLU()
        )

    def embed(self, tau: Tensor) -> Tensor:
        angles = tau[..., None] * self.frequencies
        return self.time(torch.cat([angles.sin(), angles.cos()], -1))


class AdaLN(nn.Module):
    """A residual branch f under adaptive layer norm: h + gate·f(LN(h)·(1 + scale) + shift).

    The three come from the embedding of τ and start at zero, so a new block is the identity.
    """

    def __init__(self, width: int, branch: nn.Module) -> None:
        super().__init__()
        self.branch = branch
        self.modulation = nn.Linear(width, 3 * width)
        for parameter in self.modulation.parameters():
            nn.init.zeros_(parameter)

    def forward(self, h: Tensor, time: Tensor) -> Tensor:
        scale, shift, gate = self.modulation(time).chunk(3, -1)
        return h + gate * self.branch(modulated_norm(h, scale, shift))


def modulated_norm(h: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    return functional.layer_norm(h, h.shape[-1:]) * (1 + scale) + shift


def feed_forward(size: int, hidden: int, bias: bool = True) -> nn.Module:
    return nn.Sequential(nn.Linear(size, hidden, bias), nn.GELU(), nn.Linear(hidden, size, bias))


class Stack(Conditioned):
    """Tokens of `features` numbers, with the observation added to each, through AdaLN branches."""

    def __init__(self, spec: Spec, width: int, features: int, branches: list[nn.Module]) -> None:
        super().__init__(spec, width)
        self.read = nn.Linear(features, width, bias=False)
        self.blocks = nn.ModuleList(AdaLN(width, branch) for branch in branches)
        self.modulation = nn.Linear(width, 2 * width)
        self.write = nn.Linear(width, features)

    def through(self, x: Tensor, tau: Tensor, context: Tensor, clean: Tensor | None) -> Tensor:
        """`x` is `(B, T, features)`, and `context` broadcasts to `(B, T, width)`."""
        time = self.embed(tau)[:, None]
        h = self.read(x) + context
        if clean is not None:
            h = h + self.prefix(x, clean)
        for block in self.blocks:
            h = block(h, time)
        return self.write(modulated_norm(h, *self.modulation(time).chunk(2, -1)))
