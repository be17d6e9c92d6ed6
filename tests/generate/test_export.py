from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn

import segue
from segue import ConfigError, Feature, ObservationError, Request
from segue.generate import DiffusionPolicy, FlowPolicy, Normalization, Scale
from tests.generate import zoo

EXAMPLE = {"state": np.zeros(zoo.STATE)}


def round_trip(policy, folder, example=EXAMPLE, batches=(4,)):
    return segue.load(segue.export(policy, example, folder, batches=batches), threads=1)


def assert_same(policy, exported, requests, tolerance=1e-5):
    eager = policy.predict_batch(requests)
    np.testing.assert_allclose(exported.predict_batch(requests), eager, 0, tolerance)
    np.testing.assert_allclose(exported.predict(requests[0]), eager[0], 0, tolerance)


@pytest.mark.parametrize(
    "network", [zoo.Mlp, zoo.Encoder, zoo.Decoder, zoo.Gemma, zoo.FilmUnet, zoo.Recurrent]
)
def test_a_users_network_gives_the_same_numbers(network, tmp_path):
    policy = FlowPolicy(network(), zoo.spec(), steps=3)
    assert_same(policy, round_trip(policy, tmp_path), zoo.mixed_requests(15))
    assert policy.model.training


@pytest.mark.parametrize("options", [{"clip": 1}, {"predicts": "sample"}])
def test_a_diffusion_policy_gives_the_same_numbers(options, tmp_path):
    policy = DiffusionPolicy(zoo.Mlp(), zoo.spec(), steps=4, **options)
    assert_same(policy, round_trip(policy, tmp_path), zoo.mixed_requests(15))


def test_a_sampler_that_amplifies_rounding_exports_only_up_to_a_limit(tmp_path):
    def policy(gain):
        mix = gain * torch.linalg.qr(torch.randn(24, 24))[0]
        return FlowPolicy(lambda x, *_: (x.flatten(1).detach() @ mix).sin().view_as(x), zoo.spec())

    touchy, requests = policy(25), zoo.mixed_requests(16)
    chunks = round_trip(touchy, tmp_path).predict_batch(requests)
    assert np.median(np.abs(chunks - touchy.predict_batch(requests))) < 1e-3
    with pytest.raises(ConfigError, match="differs from PyTorch"):
        round_trip(policy(1000), tmp_path)


def test_units_travel_with_the_bundle(tmp_path):
    scales = Normalization(Scale([1, 2], [0.5, 2]), {"state": Scale(1, 2)})
    spec = replace(zoo.spec(), actions=segue.ActionSpace(2, "position", names=("pan", "lift")))
    policy = FlowPolicy(zoo.Mlp(), spec, normalization=scales, relative_to="state", pad_to=3)
    exported, request = round_trip(policy, tmp_path), zoo.request()
    prefix = replace(request.prefix, actions=request.prefix.actions[:, :2])
    assert_same(policy, exported, [replace(request, prefix=prefix)])
    assert exported.spec.actions == spec.actions


class Camera(zoo.Mlp):
    def __init__(self):
        super().__init__()
        self.eye = nn.Sequential(
            *(nn.Conv2d(3, 4, 3, 2), nn.BatchNorm2d(4), nn.ReLU(inplace=True), nn.MaxPool2d(2)),
            *(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4, zoo.STATE)),
        )
        self.tasks = nn.Embedding(4, zoo.STATE)

    def encode(self, observation):
        pixels = observation["camera"].flatten(0, 1).permute(0, 3, 1, 2) / 255
        seen = self.eye(pixels).unflatten(0, (-1, 2)) + self.tasks(observation["task"])
        return {"state": seen[:, 1] - 0.5 * seen[:, 0]}


def test_the_example_declares_what_the_model_reads(tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(2, 2, 16, 16, 3), dtype=np.uint8)
    example = {"camera": pixels[0], "task": [0, 0], "spare": [1.0, 2.0], "prompt": "go"}
    policy = FlowPolicy(Camera(), zoo.spec(history=2), steps=2)
    exported = round_trip(policy, tmp_path, example)
    assert exported.spec.observations == {"camera": Feature((16, 16, 3), True), "task": Feature(())}
    seen = {"camera": pixels[1], "task": np.array([3, 1], np.int32)}
    assert_same(policy, exported, [replace(zoo.request(), observation=seen)] * 4)
    with pytest.raises(ObservationError, match="'task' was int64"):
        exported.predict(Request(seen | {"task": [0.5, 1]}))
    with pytest.raises(segue.PolicyError, match="could not run"):
        exported.predict(Request(seen | {"task": [0, 9]}))


def test_nested_observations_are_checked_too(tmp_path):
    model = zoo.Mlp().eval()
    policy = FlowPolicy(lambda x, t, seen: model(x, t, {"state": seen["arm/q"]}), zoo.spec(), 1)
    exported = round_trip(policy, tmp_path, {"arm": {"q": np.zeros(5)}}, ())
    assert_same(policy, exported, [Request({"arm": {"q": np.ones(5)}})])
    with pytest.raises(ObservationError, match=r"'arm/q' has shape \(4,\)"):
        exported.predict(Request({"arm": {"q": np.ones(4)}}))
    with pytest.raises(ObservationError, match="needs the observation 'arm/q'"):
        exported.predict(Request({}))


def test_weights_are_stored_once(tmp_path):
    model = zoo.Mlp(256)
    segue.export(FlowPolicy(model, zoo.spec(), steps=2), EXAMPLE, tmp_path)
    size = sum(4 * weight.numel() for weight in model.parameters())
    assert size < (tmp_path / "weights.safetensors").stat().st_size < 1.02 * size


class Stateful(zoo.Mlp):
    calls = 0

    def forward(self, x, tau, observation):
        self.calls += 1
        return super().forward(x, tau, observation) + 1e-4 * self.calls


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (Stateful(), "Nothing was saved.*differs from PyTorch"),
        (lambda x, *_: torch.lgamma(x), "aten.lgamma"),
        (lambda x, tau, seen: x * len(seen["prompt"][0]), "reads the text 'prompt'"),
        (lambda x, tau, seen: x * len(seen.get("prompt", [""])[0]), "differs from PyTorch"),
        (lambda x, *_: x / 0, "non-finite"),
    ],
)
def test_a_failed_export_names_the_cause_and_leaves_the_earlier_bundle(model, words, tmp_path):
    folder = tmp_path / "policy"
    earlier = round_trip(FlowPolicy(zoo.Mlp(), zoo.spec(), 1), folder, batches=())
    with pytest.raises(ConfigError, match=words):
        round_trip(FlowPolicy(model, zoo.spec(), 1), folder, EXAMPLE | {"prompt": "go"}, ())
    assert segue.load(folder).fingerprint == earlier.fingerprint
    assert list(tmp_path.iterdir()) == [folder]


def test_only_generative_policies_can_be_exported(tmp_path):
    with pytest.raises(ConfigError, match="not Mlp"):
        segue.export(zoo.Mlp(), EXAMPLE, tmp_path)


def test_padding_mask_in_an_encoder_gives_the_same_numbers(tmp_path):
    class Padded(nn.Module):
        def __init__(self):
            super().__init__()
            self.tokens = nn.TransformerEncoder(
                nn.TransformerEncoderLayer(8, 2, 16, batch_first=True), 1
            )

        def encode(self, observation):
            return self.tokens(observation["tokens"], src_key_padding_mask=observation["pad"])

        def forward(self, x, tau, tokens):
            return tokens.mean(1)[:, None, :1] - x

    policy, tokens = FlowPolicy(Padded(), zoo.spec(), steps=2), np.eye(4, 8)
    exported = round_trip(policy, tmp_path / "out", {"tokens": tokens, "pad": np.zeros(4, bool)})
    assert_same(policy, exported, [Request({"tokens": tokens, "pad": np.arange(4) > 1})])


def test_pixels_are_refused_by_a_bundle_that_was_exported_for_floats(tmp_path):
    policy = FlowPolicy(
        lambda x, tau, seen: seen["camera"].mean((1, 2, 3))[:, None, None] - x, zoo.spec()
    )
    exported = round_trip(policy, tmp_path / "out", {"camera": np.zeros((4, 4, 3))})
    with pytest.raises(ObservationError, match="float32"):
        exported.predict(Request({"camera": np.zeros((4, 4, 3), np.uint8)}))


def test_half_precision_halves_the_weights_and_gives_the_rounded_models_numbers(tmp_path):
    policy, request = FlowPolicy(zoo.Mlp(256), zoo.spec(), 2), zoo.request()
    before, sizes = policy.predict(request), []
    for half in (False, True):
        folder = segue.export(policy, request.observation, tmp_path / "b", batches=[], half=half)
        sizes.append((folder / "weights.safetensors").stat().st_size)
    assert sizes[1] < 0.52 * sizes[0]
    np.testing.assert_array_equal(policy.predict(request), before)
    policy.model.half().float()
    np.testing.assert_allclose(
        segue.load(folder).predict(request), policy.predict(request), 0, 2e-6
    )
