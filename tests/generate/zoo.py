"""Networks as users write them, none of which knows anything of Segue."""

import math

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

from segue import ActionSpace, Prefix, Request, Spec

HORIZON, DIM, STATE = 8, 3, 5


def sinusoid(tau, size):
    angles = 10 * tau[:, None] * torch.exp(-math.log(1e3) * torch.arange(size // 2) / (size // 2))
    return torch.cat([angles.sin(), angles.cos()], -1)


class Mlp(nn.Module):
    def __init__(self, width=32, activation=nn.SiLU):
        super().__init__()
        self.net = nn.Sequential(
            nn.Linear(HORIZON * DIM + STATE + 1, width),
            activation(),
            nn.Dropout(0.3),
            nn.Linear(width, width),
            activation(),
            nn.Linear(width, HORIZON * DIM),
        )

    def forward(self, x, tau, observation):
        return self.net(torch.cat([x.flatten(1), observation["state"], tau[:, None]], 1)).view_as(x)


class Encoder(nn.Module):
    """nn.TransformerEncoder with its defaults: ReLU, dropout and post-norm."""

    def __init__(self, width=16, depth=1, **options):
        super().__init__()
        self.read, self.state = nn.Linear(DIM, width), nn.Linear(STATE, width)
        self.position = nn.Parameter(torch.randn(1, HORIZON + 1, width))
        layer = nn.TransformerEncoderLayer(width, 4, 2 * width, batch_first=True, **options)
        self.body = nn.TransformerEncoder(layer, depth, enable_nested_tensor=False)
        self.write = nn.Linear(width, DIM)

    def forward(self, x, tau, observation):
        first = self.state(observation["state"]) + sinusoid(tau, self.read.out_features)
        h = torch.cat([first[:, None], self.read(x)], 1) + self.position
        return self.write(self.body(h)[:, 1:])


class Decoder(nn.Module):
    """Causal self-attention, and cross-attention to an encoded observation."""

    def __init__(self, width=16, depth=1):
        super().__init__()
        self.read, self.state = nn.Linear(DIM, width), nn.Linear(1, width)
        layer = nn.TransformerDecoderLayer(width, 2, 2 * width, activation="gelu", norm_first=True)
        self.body, self.write = nn.TransformerDecoder(layer, depth), nn.Linear(width, DIM)

    def encode(self, observation):
        return self.state(observation["state"].T[..., None])

    def forward(self, x, tau, memory):
        h = self.read(x.transpose(0, 1)) + sinusoid(tau, memory.shape[-1])
        mask = nn.Transformer.generate_square_subsequent_mask(HORIZON)
        return self.write(self.body(h, memory, tgt_mask=mask)).transpose(0, 1)


class Gemma(nn.Module):
    """RMS norm, rotary positions, grouped queries and a gated tanh-GELU."""

    def __init__(self, width=16):
        super().__init__()
        self.read, self.write = nn.Linear(DIM + STATE + 1, width), nn.Linear(width, DIM)
        self.q, self.kv = nn.Linear(width, width), nn.Linear(width, width)
        self.norm, self.up = nn.RMSNorm(width), nn.Linear(width, 2 * width)

    def rotate(self, h):
        angles = torch.arange(HORIZON)[:, None] / 10 ** torch.linspace(0, 1, h.shape[-1] // 2)
        even, odd = h[..., ::2], h[..., 1::2]
        cos, sin = angles.cos(), angles.sin()
        return torch.stack([even * cos - odd * sin, even * sin + odd * cos], -1).flatten(-2)

    def forward(self, x, tau, observation):
        extra = torch.cat([observation["state"], tau[:, None]], 1)
        h = self.read(torch.cat([x, extra[:, None].repeat(1, HORIZON, 1)], -1))
        q = self.q(self.norm(h)).unflatten(-1, (4, -1)).transpose(1, 2)
        k, v = self.kv(self.norm(h)).unflatten(-1, (4, -1)).transpose(1, 2).chunk(2, 1)
        mixed = F.scaled_dot_product_attention(self.rotate(q), self.rotate(k), v, enable_gqa=True)
        h = h + mixed.transpose(1, 2).flatten(2)
        gate, value = self.up(h).chunk(2, -1)
        return self.write(h + F.gelu(gate, approximate="tanh") * value)


class FilmUnet(nn.Module):
    def __init__(self, width=8):
        super().__init__()

        def block(before, after):
            conv = nn.Conv1d(before, after, 5, padding=2)
            return nn.Sequential(conv, nn.GroupNorm(4, after), nn.Mish())

        self.first, self.middle = block(DIM, width), block(2 * width, 2 * width)
        self.down = nn.Conv1d(width, 2 * width, 3, 2, 1)
        self.up = nn.ConvTranspose1d(2 * width, width, 4, 2, 1)
        self.film = nn.Sequential(nn.Linear(STATE + 8, 32), nn.Mish(), nn.Linear(32, 4 * width))
        self.last = nn.Sequential(block(2 * width, width), nn.Conv1d(width, DIM, 1))

    def forward(self, x, tau, observation):
        film = self.film(torch.cat([observation["state"], sinusoid(tau, 8)], 1))
        film = film.reshape(len(x), 2, -1, 1)
        skip = self.first(x.permute(0, 2, 1))
        h = film[:, 0] * self.middle(self.down(skip)) + film[:, 1]
        return self.last(torch.cat([self.up(h), skip], 1)).permute(0, 2, 1)


class Recurrent(nn.Module):
    def __init__(self, width=8):
        super().__init__()
        self.lstm = nn.LSTM(DIM + 1, width, batch_first=True)
        self.state, self.write = nn.Linear(STATE, width), nn.Linear(width, DIM)

    def forward(self, x, tau, observation):
        start = self.state(observation["state"])[None]
        rows = torch.cat([x, tau.view(-1, 1, 1).expand(-1, HORIZON, 1)], -1)
        return self.write(self.lstm(rows, (start, start))[0])


def spec(kind="delta", **options):
    return Spec(20, HORIZON, ActionSpace(DIM, kind), **options)


def request(seed=0, rows=5, mode="exact", beta=5.0):
    """A request whose observation and plan both follow from `seed`."""
    rng = np.random.default_rng(seed)
    observation = {"state": rng.standard_normal(STATE)}
    plan, weights = rng.standard_normal((rows, DIM)), np.linspace(1, 0.2, rows)
    prefix = None if mode == "unguided" else Prefix(plan, weights, 1, beta, mode == "exact")
    return Request(observation, seed=seed, prefix=prefix)


def mixed_requests(count):
    modes = ("exact", "exact", "unguided", "identity")
    return [
        request(seed, 1 + seed % HORIZON, modes[seed % 4], 2 + seed % 3) for seed in range(count)
    ]
