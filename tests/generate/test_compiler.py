"""Each operator, and its gradient, against PyTorch on an input that was not recorded."""

import numpy as np
import pytest
import safetensors.numpy
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional as F

from segue import ConfigError
from segue.bundle.folder import WEIGHTS
from segue.bundle.graph import Graph
from segue.generate.compiler import compile_graphs

torch.manual_seed(0)
SHAPE = (2, 4, 6)
MASK = torch.rand(4, 4) > 0.3
HEADS = nn.MultiheadAttention(6, 2, batch_first=True).eval()
ENCODER = nn.TransformerEncoder(nn.TransformerEncoderLayer(6, 2, 8, batch_first=True), 1).eval()
BATCH_NORM = nn.BatchNorm1d(4).eval()
BATCH_NORM.running_mean.normal_()


def written(x):
    out = torch.zeros(2, 4, 8)
    view = out[:, 1:]
    out[..., 0::2] = x[..., :4].sin()
    out[:, 0] += 1
    out[out > 0.9] = 0.5
    out.mul_(2).clamp_(max=1.5)
    return torch.cat([view, out], 1)


def attend(x, **options):
    heads = x.view(2, 4, 2, 3).transpose(1, 2)
    return F.scaled_dot_product_attention(heads, heads.sin(), heads.cos(), **options)


def square(x):
    return x.view(2, 2, 3, 4)


def tokens(x):
    return (x.detach() * 2).abs().long().clamp(max=3)


OPERATORS = [
    *(F.relu, F.relu6, F.elu, F.selu, F.celu, F.gelu, F.silu, F.mish, F.softplus, F.softsign),
    *(F.leaky_relu, F.hardswish, F.hardsigmoid, F.hardtanh, F.logsigmoid, F.glu, F.normalize),
    *(torch.tanh, torch.sigmoid, torch.erf, torch.expm1, torch.abs, torch.atan, torch.tril),
    lambda x: F.gelu(x, approximate="tanh"),
    lambda x: F.mish(30 * x) / 30 + F.gelu(30 * x) / 30 + F.silu(30 * x) / 30,
    lambda x: F.relu(x * 2, inplace=True) + F.silu(x + 1, inplace=True),
    lambda x: (x * x + 1).rsqrt() + (x * x + 1) ** -1.5 + 2**x + x**3 + (x * x).log1p(),
    lambda x: (1 - x) / (3 + x.sin()) - 2 / (x.cos() + 2),
    lambda x: torch.atan2(x, x.flip(0)) + x % 0.7 + x.detach() // 0.5 + x.round() + x.trunc(),
    lambda x: torch.lerp(x, x.sin(), x.sigmoid()) + torch.addcmul(x, x, x, value=0.5),
    lambda x: torch.where((x > 0) & ~(x > 1) | (x <= -1), x, 0.0) + x.clamp(-0.5, 0.2),
    lambda x: torch.maximum(x, x.flip(1)) + x.masked_fill(x < 0, 2) + x * (x != 0),
    lambda x: x.double().sin().float() + torch.nan_to_num(x),
    lambda x: x.sum() + x.mean((0, 2), True) + x.amax(-1, True) + x.min(1, True).values,
    lambda x: x.var(-1, keepdim=True) + x.std(1, unbiased=False, keepdim=True) + x.max(),
    lambda x: torch.var_mean(x, 1)[0] + x.norm(dim=1) + x.logsumexp(1) + x.argmax(1),
    lambda x: x.cumsum(1) + x.softmax(0) + x.log_softmax(-1) + (x > 0).any(1, True),
    lambda x: x.sort(-1).values + x.topk(1, 1).values,
    lambda x: x[:, 1:3, ::2].sum(1) + x[0, :2, -3:] + x[:, -1, 1::2],
    lambda x: x[:, [3, 0, 0]][..., [-1, 2]] + x[[0, 1], :, [2, 3]].sum(),
    lambda x: x[:, [0, 1], [2, 3]] + x.diagonal(0, 1, 2)[:, :2],
    lambda x: x.gather(1, tokens(x)) + x.index_select(0, torch.tensor([1, 1])),
    lambda x: F.embedding(tokens(x), x[0]).sum(-1).detach() + x * F.one_hot(tokens(x), 4)[..., 1],
    lambda x: x.roll(2, -1).repeat(2, 1, 2).repeat_interleave(2, 1),
    lambda x: torch.stack(x.unbind(1)[::-1], -1) + torch.cat(x.split([1, 3], 1)[::-1], 1).mT,
    lambda x: x.unfold(-1, 3, 2) + x.diff(dim=-1)[..., :3].unsqueeze(2),
    lambda x: F.pad(x, (1, -2, 0, 3), value=0.5),
    lambda x: sum(F.pad(x, (2, 1), mode) for mode in ("reflect", "replicate", "circular")),
    lambda x: sum(F.interpolate(x, scale_factor=2, mode=mode) for mode in ("nearest", "linear")),
    lambda x: (
        F.interpolate(square(x), (5, 5), mode="bilinear") + F.adaptive_avg_pool2d(square(x), 1)
    ),
    lambda x: F.avg_pool1d(x, 2) + F.max_pool1d(x, 3, 2, 1) + F.adaptive_avg_pool1d(x, 3),
    lambda x: F.max_pool2d(square(x), 2, ceil_mode=True),
    lambda x: torch.einsum("bij,bkj->bik", x, x.sin()) + x @ x[0].T + (x[0] @ x[1, 0]),
    lambda x: F.layer_norm(x, (4, 6)) + F.rms_norm(x, (6,)) + F.instance_norm(x),
    lambda x: F.layer_norm(x.mT, (4,), torch.arange(4.0), torch.ones(4)),
    lambda x: attend(x, is_causal=True) + attend(x, attn_mask=MASK, scale=0.3),
    lambda x: attend(x, attn_mask=(x[:, None, :, :1] > 0).expand(2, 2, 4, 4)),
    lambda x: F.scaled_dot_product_attention(x, x, x, attn_mask=x[..., :4] > 0.5),
    lambda x: HEADS(x, x, x)[0] + HEADS(x, x[:, :2], x[:, 2:], need_weights=False)[0],
    lambda x: HEADS(x, x, x, key_padding_mask=(x[..., 0] > 0) & (torch.arange(4) > 0))[0],
    lambda x: ENCODER(x, src_key_padding_mask=(torch.arange(4) > 2).expand(2, 4))[:, :3],
    lambda x: F.unfold(x[None], 2).sum() + F.pixel_shuffle(x[None].transpose(1, 2), 2),
    lambda x: torch.cat([x[:, :0], 2 * x[:, 4:], (x * x + 1).log2() + x.exp2()], 1),
    written,
    BATCH_NORM,
    nn.PReLU(4),
    nn.GroupNorm(2, 4),
    nn.Conv1d(4, 3, 3, stride=2, padding=2, dilation=2),
    nn.Conv1d(4, 3, 4, padding="same", bias=False),
    nn.Conv1d(4, 4, 3, stride=2, padding=1, groups=4),
    nn.ConvTranspose1d(4, 3, 3, stride=2, padding=1, output_padding=1),
    nn.ConvTranspose1d(4, 4, 4, stride=2, groups=2),
    nn.utils.parametrizations.weight_norm(nn.Conv1d(4, 2, 1)),
    nn.Sequential(nn.Unflatten(1, (2, 2)), nn.Conv2d(2, 3, (2, 3), 2, 1)),
    lambda x, gru=nn.GRU(6, 3, bidirectional=True): gru(x)[0],  # noqa: B008
]


def compiled(function, example, stored=None):
    result = compile_graphs({"f": (function, example)}, stored)
    return Graph("f", result.graphs["f"], {WEIGHTS: result.weights}, 1), result


def check(operator, differentiate=True):
    def function(inputs):
        x = inputs["x"].detach().requires_grad_(differentiate)
        y = operator(x)
        if not differentiate:
            return {"y": y}
        mix = torch.linspace(-1, 1, y.numel()).view(y.shape)
        return {"y": y, "gradient": torch.autograd.grad((y * mix).sum(), x)[0]}

    graph, _ = compiled(function, {"x": torch.randn(SHAPE)})
    x = torch.randn(SHAPE)
    results = graph({"x": x.numpy()})
    for name, expected in function({"x": x}).items():
        np.testing.assert_allclose(results[name], expected.detach(), 1e-5, 1e-5, strict=True)


@pytest.mark.parametrize("differentiate", [False, True])
@pytest.mark.parametrize("number", range(len(OPERATORS)))
@pytest.mark.filterwarnings("ignore:Using padding='same'")
def test_an_operator_matches_pytorch(number, differentiate):
    check(OPERATORS[number], differentiate)


def partly_doubled(x, n):
    x = x.clone()
    x.narrow(n % x.ndim, x.shape[n % x.ndim] // 2, 1).mul_(2)
    return x


MOVES = [
    partly_doubled,
    lambda x, n: F.layer_norm(x, x.shape[-1:], eps=1.0) * torch.arange(x.shape[-1]) + x[0],
    lambda x, n: x.transpose(n % x.ndim, -1),
    lambda x, n: x.movedim(0, n % x.ndim).contiguous(),
    lambda x, n: x.reshape(-1, *[d for d in (2, 3)[n % 2 :] if x.numel() % 6 == 0]),
    lambda x, n: x.unsqueeze(n % x.ndim),
    lambda x, n: x.narrow(n % x.ndim, x.shape[n % x.ndim] // 2, 1),
    lambda x, n: x[..., n % x.shape[-1] :: 1 + n % 2],
    lambda x, n: x[None].expand(2, *x.shape).movedim(0, n % x.ndim),
    lambda x, n: x * torch.linspace(1, 2, x.shape[-1]) * 0.5,
    lambda x, n: x - 0.5 * x.mean(n % x.ndim, keepdim=True),
    lambda x, n: x.softmax(n % x.ndim),
    lambda x, n: torch.cat([x, torch.ones_like(x), x.tanh()], n % x.ndim),
    lambda x, n: x + 0.3 * (x @ torch.linspace(-1, 1, x.shape[-1] ** 2).view(x.shape[-1], -1)),
    lambda x, n: x[None].mT @ x[None].sin() / x.numel(),
]


@settings(max_examples=150)
@given(st.lists(st.tuples(st.sampled_from(MOVES), st.integers(0, 11)), min_size=1, max_size=6))
def test_any_chain_of_views_and_arithmetic_matches_pytorch(moves):
    def chain(x):
        for move, number in moves:
            x = move(x, number) if x.numel() < 300 else x.tanh()
        return x

    torch.manual_seed(0)
    check(chain)


def test_a_recurrent_layers_gates_are_never_copied_back():
    lstm = nn.LSTM(6, 4)
    _, result = compiled(lambda inputs: {"y": lstm(inputs["x"])[0]}, {"x": torch.randn(SHAPE)})
    assert b"Scatter" not in result.graphs["f"]


def test_constant_repeated_and_unused_work_is_gone():
    weight = torch.randn(6, 6)

    def function(inputs):
        x, _ = inputs["x"], inputs["unused"] @ weight
        return {"y": (x @ (weight @ weight)).sin() + (x @ (weight @ weight)).cos()}

    graph, result = compiled(function, {"x": torch.randn(4, 6), "unused": torch.randn(4, 6)})
    assert result.flops == {"f": 2 * 4 * 6 * 6}
    assert set(graph.inputs) == result.inputs == {"x"}


def test_stored_weights_keep_their_names_and_nothing_derived_is_saved():
    layer, x = nn.Linear(64, 64), torch.randn(2, 64)

    def function(inputs):
        return {"y": F.linear(inputs["x"], layer.weight @ layer.weight, layer.bias)}

    graph, result = compiled(function, {"x": x}, layer.state_dict())
    assert safetensors.numpy.load(result.weights).keys() == {"weight", "bias"}
    expected = function({"x": x})["y"].detach()
    np.testing.assert_allclose(graph({"x": x.numpy()})["y"], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("operator", "words"),
    [
        (torch.lgamma, "aten.lgamma"),
        (lambda x: torch.linalg.inv(x[..., :4]), "aten.linalg_inv"),
        (lambda x: x[x > 0], "aten.index.*torch.where"),
        (lambda x: x if x.sum() > 0 else -x, "_local_scalar_dense.*torch.where"),
        (lambda x: torch.from_numpy(x.numpy()), r"Tensor.numpy\(\)"),
        (lambda x: x + torch.randn_like(x), "aten.randn_like.*random"),
        (lambda x: F.dropout(x), "aten.bernoulli.*training"),
        (lambda x: x.bfloat16(), "bfloat16"),
    ],
)
def test_what_cannot_be_exported_is_named(operator, words):
    with pytest.raises(ConfigError, match=words):
        compile_graphs(
            {"f": (lambda inputs: {"y": operator(inputs["x"])}, {"x": torch.randn(SHAPE)})}
        )
