"""Small networks with random weights, and inputs for them."""

from dataclasses import replace

import numpy as np
import torch

from segue.g1.model.export import describe
from segue.g1.model.network import PredActor
from segue.g1.settings import Architecture
from segue.g1.steering import GAINS
from segue.g1.vocabulary import Known, Vocabulary

VOCABULARY = Vocabulary(
    [
        Known("stand", ("halt",), "stand", plain=True),
        Known("walk", (), "walk", plain=True),
        Known("wave", seconds=1.0, steerable=False),
    ]
)
GROUPED = Architecture(width=80, feed_forward=32, text_size=8, shortcut=16)
PAPER_LIKE = replace(
    GROUPED,
    state_slots=8,
    action_slots=8,
    past=3,
    ticks_per_token=1,
    memory_mlp=16,
    shortcut=0,
    whole_body=True,
    base_velocity=True,
)


def network(size=GROUPED):
    torch.manual_seed(0)
    return PredActor(size, VOCABULARY).eval().requires_grad_(False)


def arrays(model, sampling, seed=0):
    rng = np.random.default_rng(seed)
    blank = describe(model, sampling).blank_inputs()
    drawn = {name: 0.3 * rng.standard_normal(one.shape, np.float32) for name, one in blank.items()}
    return drawn | {"gain": GAINS[None], "delay": blank["delay"], "weights": blank["weights"]}


def tensors(model, sampling, seed=0):
    return {name: torch.tensor(one) for name, one in arrays(model, sampling, seed).items()}
