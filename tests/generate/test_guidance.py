"""Guidance against oracles that share no code with it."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from segue import ConfigError, Prefix, Request
from segue.generate import DiffusionPolicy, FlowPolicy
from segue.generate.ddim import cosine_schedule, ddim_step
from segue.generate.guidance import Guidance
from tests.generate import zoo

SHAPE = (zoo.HORIZON, zoo.DIM)
ROUTE = np.linspace(0.2, 0.6, zoo.HORIZON)[:, None] * np.ones(zoo.DIM)
MEANS, SIGMA = np.stack([ROUTE, -ROUTE]).reshape(2, -1), 0.3
KEPT = cosine_schedule(100).numpy()


def posterior(x, a, b):
    """E[x₀ | x] and its Jacobian, for x = a·x₀ + b·ε and x₀ from two Gaussians."""
    variance = (a * SIGMA) ** 2 + b**2
    shrink, logits = a * SIGMA**2 / variance, -((x - a * MEANS) ** 2).sum(1) / (2 * variance)
    shares = np.exp(logits - np.logaddexp(*logits))
    mean = shares @ MEANS
    covariance = (MEANS - mean).T * shares @ (MEANS - mean)
    jacobian = shrink * np.eye(len(x)) + (1 - a * shrink) * a / variance * covariance
    return mean + shrink * (x - a * mean), jacobian


def clean_of(x, a, b):
    means, flat = torch.tensor(MEANS, dtype=x.dtype), x.flatten(1)
    variance = (a * SIGMA) ** 2 + b**2
    mean = (-((flat[:, None] - a * means) ** 2).sum(2) / (2 * variance)).softmax(1) @ means
    return (mean + a * SIGMA**2 / variance * (flat - a * mean)).view_as(x)


def velocity(x, tau, observation):
    return (clean_of(x, tau[0], 1 - tau[0]) - x) / (1 - tau[0])


def amplitudes(tau):
    kept = float(KEPT[round((1 - float(tau[0])) * 100) - 1])
    return kept**0.5, (1 - kept) ** 0.5


def sample_model(x, tau, observation):
    return clean_of(x, *amplitudes(tau))


def noise_model(x, tau, observation):
    a, b = amplitudes(tau)
    return (x - a * clean_of(x, a, b)) / b


def oracle_terms(request, x, a, b):
    clean, jacobian = posterior(x, a, b)
    if request.prefix is None:
        return clean, 0
    target, weights = request.prefix.padded(zoo.spec())
    error = np.repeat(weights, zoo.DIM) * (target.ravel() - clean)
    return clean, jacobian.T @ error if request.prefix.exact else error


def start(request):
    return np.random.default_rng(request.seed).standard_normal(SHAPE, dtype=np.float32).ravel()


@pytest.mark.parametrize("mode", ["unguided", "exact", "identity"])
@pytest.mark.parametrize(("beta", "gains"), [(5, [5, 4.25, 13 / 6, 13 / 6, 4.25]), (2, [2] * 5)])
def test_flow_matches_the_closed_form_mixture(mode, beta, gains):
    request = zoo.request(3, mode=mode, beta=beta)
    x = start(request)
    for tau, gain in zip(np.arange(5) / 5, gains, strict=True):
        clean, pull = oracle_terms(request, x, tau, 1 - tau)
        x = x + ((clean - x) / (1 - tau) + gain * pull) / 5
    chunk = FlowPolicy(velocity, zoo.spec()).predict(request)
    np.testing.assert_allclose(chunk.ravel(), x, atol=1e-5)


@pytest.mark.parametrize("mode", ["unguided", "exact", "identity"])
@pytest.mark.parametrize(("model", "predicts"), [(noise_model, "noise"), (sample_model, "sample")])
@pytest.mark.parametrize("clip", [None, 0.5])
def test_ddim_matches_the_closed_form_mixture(mode, model, predicts, clip):
    request = zoo.request(4, mode=mode, beta=3.0)
    x, kept = start(request), [*KEPT[90 if predicts == "noise" else 99 :: -10], 1.0]
    for step in range(10):
        a, b = kept[step] ** 0.5, (1 - kept[step]) ** 0.5
        clean, pull = oracle_terms(request, x, a, b)
        noise = (x - a * clean) / b - a * min(3, 1 / (a * b)) * pull
        clean = np.clip((x - b * noise) / a, -(clip or np.inf), clip or np.inf)
        x = kept[step + 1] ** 0.5 * clean + (1 - kept[step + 1]) ** 0.5 * noise
    chunk = DiffusionPolicy(model, zoo.spec(), predicts=predicts, clip=clip).predict(request)
    np.testing.assert_allclose(chunk.ravel(), x, atol=1e-4)


@pytest.mark.parametrize("network", [zoo.Mlp, zoo.Gemma, zoo.FilmUnet])
def test_the_pull_is_the_finite_difference_gradient(network):
    model, tau = network().double().eval(), torch.tensor([0.4], dtype=torch.float64)
    x, target, weights = torch.rand(3, 1, *SHAPE, dtype=torch.float64)
    observation = {"state": torch.randn(1, zoo.STATE, dtype=torch.float64)}

    def denoise(x):
        return (x + 0.6 * model(x, tau, observation),) * 2

    def cost(x):
        return (weights * (target - denoise(x)[0]) ** 2).sum().item() / 2

    nudges = 1e-6 * torch.eye(x.numel(), dtype=torch.float64).view(-1, *x.shape)
    slopes = [(cost(x - nudge) - cost(x + nudge)) / 2e-6 for nudge in nudges]
    *_, pull = Guidance(target, weights, torch.tensor(1.0)).pull(denoise, x, 0.4, 0.6)
    np.testing.assert_allclose(pull.flatten(), slopes, atol=1e-7)


@pytest.mark.parametrize(
    "policy", [FlowPolicy(velocity, zoo.spec(), 10), DiffusionPolicy(noise_model, zoo.spec())]
)
def test_guidance_keeps_the_free_rows_on_the_committed_route(policy):
    def share_on_route(prefix):
        chunks = policy.predict_batch([Request({}, 0, seed, prefix) for seed in range(200)])
        return (chunks[:, 5:].mean((1, 2)) > 0).mean()

    prefix = Prefix(ROUTE[:5], np.ones(5), 2)
    assert 0.35 < share_on_route(None) < 0.65
    assert share_on_route(prefix) > 0.9


def test_rows_past_a_short_plan_are_as_free_as_with_no_prefix():
    policy = FlowPolicy(lambda x, tau, _: 2 - x.tanh(), replace(zoo.spec(), horizon=50))
    free, guided = (policy.predict(zoo.request(rows=3, mode=m)) for m in ("unguided", "exact"))
    np.testing.assert_array_equal(guided[3:], free[3:])
    assert (guided[:3] != free[:3]).all()


def test_a_denoiser_with_no_gradient_is_an_error_and_not_a_run_without_guidance():
    policy = DiffusionPolicy(torch.no_grad()(sample_model), zoo.spec(), predicts="sample")
    with pytest.raises(ConfigError, match="exact=False"):
        policy.predict(zoo.request())


@pytest.mark.parametrize("eta", [0, 0.5, 1])
def test_a_ddim_step_keeps_each_positions_marginal(eta):
    here, there = torch.tensor([0.1, 0.5, 0.9, 1.0]), torch.tensor([0.6, 0.5, 1.0, 1.0])
    levels = [(a, (1 - a**2).sqrt()) for a in (here, there)]
    noise, fresh = torch.randn(2, 20_000, 4)
    moved = ddim_step(torch.full((4,), 2.0), noise, *levels, eta, fresh)
    np.testing.assert_allclose(moved.mean(0), 2 * there, atol=0.03)
    np.testing.assert_allclose(moved.std(0), levels[1][1], atol=0.02)
    expected = eta * 0.8 / 0.99**0.5 * (1 - 1 / 36) ** 0.5
    assert (moved[:, 0] * fresh[:, 0]).mean() == pytest.approx(expected, abs=0.04)


def test_the_noise_loss_vanishes_for_the_true_noise():
    def exact(x, tau, observation):
        kept = torch.tensor(KEPT)[((1 - tau) * 100).round().long() - 1, None, None]
        return (x - kept.sqrt() * actions) / (1 - kept).sqrt()

    actions = torch.randn(500, *SHAPE)
    assert DiffusionPolicy(exact, zoo.spec()).loss({}, actions) < 1e-8
    assert DiffusionPolicy(exact, zoo.spec()).loss({}, actions + 1) > 1


def test_ddpm_steps_sample_the_mixture():
    policy = DiffusionPolicy(noise_model, zoo.spec(), steps=100)
    noise = torch.randn(100, 400, *SHAPE)
    chunks = policy.denoise(noise[0], {}, None, noise[1:]).numpy()
    sides = np.sign(chunks.sum((1, 2), keepdims=True))
    assert abs(sides.mean()) < 0.2
    assert (chunks - sides * ROUTE).std() == pytest.approx(SIGMA, abs=0.03)
