"""From labelled examples to a reflex."""

import zlib
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from segue.core.errors import needs_extra
from segue.core.spec import ActionSpace
from segue.learn.reflex.settings import Distilling
from segue.learn.reflex.teacher import Lesson
from segue.learn.settings import Training
from segue.reflex import Identity, Reflex, View
from segue.reflex.network import forward
from segue.reflex.view import Floats

with needs_extra("train"):
    import torch
    from torch import Tensor, nn

    from segue.learn.trainer import train

BATCH = 256
LR = 0.01
HUBER = 0.3
COVERED = 0.9999
MOST_SPREADS = 5.0
"""An input that is rarely far from its mean is scaled so that it never passes this."""
STILL = 1e-3
"""An input that moved by less than this, or this share of its size, is taken as constant. Scaling
it up would make the network hang on rounding and sensor noise."""


class Network(nn.Module):
    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(*pair) for pair in pairwise(widths))
        nn.init.zeros_(self.pairs()[-1][0])

    def pairs(self) -> list[tuple[Tensor, Tensor]]:
        return [(each.weight.T, each.bias) for each in self.layers if isinstance(each, nn.Linear)]

    def forward(self, x: Tensor) -> Tensor:
        return forward(self.pairs(), x, torch.clamp_min, 0.0)


def fit(
    lesson: Lesson,
    made_for: Identity,
    view: View,
    space: ActionSpace,
    settings: Distilling,
    steps: int,
    checkpoint: Path,
) -> Reflex:
    """Train, or resume, on all of `lesson`."""
    inputs, planned = lesson["inputs"], lesson["planned"]
    low, high = inputs.min(axis=0), inputs.max(axis=0)
    varies = high - low > STILL * np.maximum(1, np.abs(high))
    varies[-1] = True  # so that there is always an input
    columns = np.flatnonzero(varies)
    centre, reach = (high + low)[columns] / 2, (high - low)[columns] / 2
    gain = 1 / np.where(reach > 0, reach, 1)
    x = (inputs[:, columns] - centre) * gain
    mean, spread = x.mean(axis=0), np.maximum(x.std(axis=0), 1 / MOST_SPREADS)

    change = (lesson["label"] - planned) * ~space.is_discrete
    target = (change - view.correction(np.zeros_like(planned), planned)) * ~space.is_discrete
    size = np.sqrt(np.square(target).mean(axis=0))
    seen = torch.from_numpy((x - mean) / spread)
    wanted = torch.from_numpy(target / np.where(size > 0, size, 1))

    torch.manual_seed(settings.seed)
    network = Network([len(columns), settings.width, settings.width, space.dim])

    def loss(generator: np.random.Generator) -> Tensor:
        rows = torch.from_numpy(generator.integers(len(seen), size=BATCH))
        # Nearer the median than the mean, which between two routes is neither.
        return nn.functional.smooth_l1_loss(network(seen[rows]), wanted[rows], beta=HUBER)

    training = Training(steps, LR, seed=settings.seed, warmup=min(100, steps // 10), bf16=False)
    data = zlib.crc32(target.tobytes(), zlib.crc32(x.tobytes()))
    train(network, loss, training, checkpoint, recipe={"data": data, "width": settings.width})

    layers = [(weight.detach().numpy(), bias.detach().numpy()) for weight, bias in network.pairs()]
    (first, shift), (last, offset) = layers[0], layers[-1]
    layers[0] = first / spread[:, None], shift - (mean / spread) @ first
    layers[-1] = last * size, offset * size
    bound = np.broadcast_to(settings.bound or np.quantile(abs(change), COVERED, axis=0), space.dim)
    # An observation that never changed has no weight. It is read only to see that it stays so.
    still = np.flatnonzero(~varies[: view.history * sum(view.sizes.values())])
    layers[0] = np.pad(layers[0][0], ((0, len(still)), (0, 0))), layers[0][1]
    prompts = np.unique(lesson["prompt"]).astype(int).tolist()
    return Reflex(
        made_for,
        view,
        np.append(columns, still),
        _plain(np.append(centre, high[still])),
        _plain(np.append(gain, 1 / (STILL * np.maximum(1, np.abs(high[still]))))),
        [(_plain(weight), _plain(bias)) for weight, bias in layers],
        _plain(bound),
        {"examples": len(x), "prompts": prompts, "settings": vars(settings)},
    )


def _plain(array: ArrayLike) -> Floats:
    return np.array(array, np.float32, order="C")
