from dataclasses import replace

import msgspec
import numpy as np
import pytest
import torch

import segue
from segue import ConfigError, Feature
from segue.generate import FlowPolicy
from segue.models import MODELS, ModelConfig
from tests.generate import zoo


def camera_spec():
    observations = {"state": Feature((zoo.STATE,)), "images.top": Feature((12, 16, 3), image=True)}
    return zoo.spec("position", history=2, observations=observations)


def camera_request(request):
    rng = np.random.default_rng(request.seed)
    pixels = rng.integers(256, size=(2, 24, 24, 3), dtype=np.uint8)
    return replace(request, observation={"state": rng.random((2, zoo.STATE)), "images.top": pixels})


def trained(kind):
    """A small network with no weight left at zero."""
    model = ModelConfig(kind, 16, 2).build(camera_spec())
    for weight in model.parameters():
        if not weight.any():
            torch.nn.init.normal_(weight, 0, 0.1)
    return model


@pytest.fixture(autouse=True)
def seeded_weights():
    torch.manual_seed(0)


@pytest.mark.parametrize("kind", MODELS)
def test_a_camera_policy_with_history_exports(kind, tmp_path):
    policy = FlowPolicy(trained(kind), camera_spec(), steps=2)
    requests = [camera_request(each) for each in zoo.mixed_requests(6)]
    exported = segue.load(segue.export(policy, requests[0].observation, tmp_path, batches=(2,)))
    expected = policy.predict_batch(requests)
    np.testing.assert_allclose(exported.predict_batch(requests), expected, 0, 1e-5)


@pytest.mark.parametrize("kind", MODELS)
def test_the_loss_reaches_every_weight(kind):
    policy = FlowPolicy(trained(kind), camera_spec())
    arrays = policy.pack([camera_request(zoo.request(seed)) for seed in range(3)]).observation
    observation = {key: torch.from_numpy(each) for key, each in arrays.items()}
    policy.loss(observation, torch.randn(3, zoo.HORIZON, zoo.DIM)).backward()
    assert [name for name, each in policy.model.named_parameters() if each.grad is None] == []


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("horizon", [1, 7, 50])
def test_any_horizon_fits(kind, horizon):
    spec = replace(zoo.spec(observations={"state": Feature((zoo.STATE,))}), horizon=horizon)
    policy = FlowPolicy(ModelConfig(kind, 8, 3).build(spec), spec, steps=1)
    assert policy.predict(zoo.request(rows=1)).shape == (horizon, zoo.DIM)


def test_the_default_is_the_papers_mixer():
    config = msgspec.json.decode(b"{}", type=ModelConfig)
    weights = config.build(zoo.spec(observations={"state": Feature((5,))})).state_dict()
    shapes = [tuple(each.shape) for name, each in weights.items() if ".branch." in name]
    assert shapes == [(64, 8), (8, 64), (512, 256), (256, 512)] * 4


def test_a_wrong_config_is_named():
    with pytest.raises(ConfigError, match="one of mixer, mlp, transformer, unet, not 'cnn'"):
        ModelConfig("cnn")
    with pytest.raises(ConfigError, match="multiple of 8, not 100"):
        ModelConfig(width=100)
    with pytest.raises(ConfigError, match="declares its observations"):
        ModelConfig().build(zoo.spec())
