import copy
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch

from segue import (
    RTC,
    ActionSpace,
    ConfigError,
    Executor,
    Feature,
    ObservationError,
    PolicyError,
    Prefix,
    Replace,
    Request,
    Spec,
)
from segue.generate import (
    DiffusionPolicy,
    FlowPolicy,
    IntegerTime,
    Normalization,
    ReversedTime,
    Scale,
)
from tests.generate import zoo

DECLARED = zoo.spec(observations={"state": Feature((zoo.STATE,))})


def test_the_starting_noise_is_numpys_for_the_seed():
    policy = FlowPolicy(lambda x, *_: 0 * x, zoo.spec())
    noise = np.random.default_rng(7).standard_normal((zoo.HORIZON, zoo.DIM), dtype=np.float32)
    np.testing.assert_array_equal(policy.predict(Request({}, seed=7)), noise)
    assert policy.spec.inpaints


def test_a_mixed_batch_gives_each_request_its_own_answer():
    policy, requests = FlowPolicy(zoo.Mlp(), zoo.spec()), zoo.mixed_requests(9)
    alone = [policy.predict(request) for request in requests]
    np.testing.assert_allclose(policy.predict_batch(requests), alone, atol=1e-5)


def test_the_encoder_runs_once_and_gets_the_prompt():
    class Model(zoo.Mlp):
        def encode(self, observation):
            seen.append((observation["prompt"], observation["state"].dtype))
            return observation

    seen, request = [], zoo.request()
    FlowPolicy(Model(), zoo.spec()).predict(
        replace(request, observation={**request.observation, "prompt": "stack"})
    )
    assert seen == [(["stack"], torch.float32)]


def test_a_model_in_training_is_run_without_dropout_and_left_as_it_was():
    model = zoo.Mlp()
    model.net[0].eval()
    reference = FlowPolicy(copy.deepcopy(model).eval(), zoo.spec()).predict(zoo.request())
    with torch.inference_mode():
        chunk = FlowPolicy(model, zoo.spec()).predict(zoo.request())
    np.testing.assert_array_equal(chunk, reference)
    assert model.net[2].training and not model.net[0].training
    assert all(weight.grad is None for weight in model.parameters())


def test_the_first_guided_request_imports_nothing():
    """An import in mid-run would look like a second of inference delay."""
    code = (
        "import sys; from tests.generate import zoo; from segue.generate import FlowPolicy\n"
        "policy = FlowPolicy(zoo.Mlp(), zoo.spec()); policy.predict(zoo.request(mode='unguided'))\n"
        "before = set(sys.modules); policy.predict(zoo.request()); print(set(sys.modules) - before)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], timeout=300).strip() == b"set()"


def test_the_prefix_is_normalised_before_it_guides():
    model, mean, std = zoo.Mlp(), np.array([100, -5, 0]), np.array([50, 0.1, 1])
    scales = Normalization(Scale(mean, std), {"state": Scale(3, 2)})
    plain = zoo.request()
    prefix = replace(plain.prefix, actions=plain.prefix.actions * std + mean)
    scaled = Request({"state": plain.observation["state"] * 2 + 3}, prefix=prefix)
    chunk = FlowPolicy(model, zoo.spec(), normalization=scales).predict(scaled)
    expected = FlowPolicy(model, zoo.spec()).predict(plain)
    np.testing.assert_allclose((chunk - mean) / std, expected, atol=5e-5)


def test_padded_dimensions_get_no_weight():
    def model(x, tau, observation):
        """The padding leaks into the real dimensions, but not the other way."""
        seen.append(x.detach()[..., 3:])
        return torch.cat([x[..., 3:6].detach() - x[..., :3], 1 - x[..., 3:]], -1)

    seen, policy = [], FlowPolicy(model, zoo.spec(), pad_to=32)
    chunks = [policy.predict(zoo.request(mode=mode)) for mode in ("unguided", "exact", "identity")]
    assert {chunk.shape for chunk in chunks} == {(zoo.HORIZON, zoo.DIM)}
    assert seen[4].shape[-1] == 29
    assert torch.equal(seen[4], seen[9]) and torch.equal(seen[4], seen[14])


def test_relative_actions_show_no_drift_over_a_hundred_chunks():
    speed, spread = 0.01, 0.05
    ramp = speed / spread * torch.arange(1.0, 17)[:, None]

    def model(x, tau, observation):
        """A steady motion from the present state, at an offset that only the prefix can fix."""
        a, b = tau[0], 1 - tau[0]
        offset = (x - a * ramp).mean(1, True) * a / (a**2 + b**2 / 16)
        return (ramp + offset - x) / b

    def speed_errors(strategy):
        position, commands = np.array([50.0]), []
        with Executor(policy, strategy, simulate_delay=3) as executor:
            for _ in range(400):
                commands.append(position := executor.step({"state": position}))
            assert executor.stats()["chunks"] >= 99
        return np.diff(np.ravel(commands)) - speed

    spec, scales = Spec(20, 16, ActionSpace(1, "position")), Normalization(Scale(0, spread))
    policy = FlowPolicy(model, spec, 20, normalization=scales, relative_to="state")
    errors = speed_errors(RTC(every=4))
    assert abs(errors.mean()) < 0.1 * speed
    assert errors.std() < 0.5 * speed_errors(Replace(every=4)).std()


def test_only_position_dimensions_are_anchored_and_to_the_newest_tick():
    actions = ActionSpace(3, ("position", "delta", "position"), discrete=(2,))
    model, request = zoo.Mlp(), zoo.request()

    def blind(x, tau, observation):
        return model(x, tau, {"state": torch.zeros(len(x), zoo.STATE)})

    model.eval()
    spec, shift = Spec(20, zoo.HORIZON, actions, history=2), np.array([4.0, 0, 0])
    moved = Request(
        {"state": np.array([[9.0] * 5, [4.0] * 5])},
        prefix=replace(request.prefix, actions=request.prefix.actions + shift),
    )
    chunk = FlowPolicy(blind, spec, relative_to="state").predict(moved)
    np.testing.assert_allclose(chunk, FlowPolicy(blind, spec).predict(request) + shift, atol=1e-5)


def test_reversed_time_gives_the_same_chunk():
    model = zoo.Decoder().eval()

    class Backwards:
        encode = model.encode

        def __call__(self, x, time, memory):
            return -model(x, 1 - time, memory)

    chunk = FlowPolicy(ReversedTime(Backwards()), zoo.spec()).predict(zoo.request())
    np.testing.assert_allclose(
        chunk, FlowPolicy(model, zoo.spec()).predict(zoo.request()), atol=1e-5
    )


def test_integer_time_counts_levels_down_to_zero():
    levels = []
    model = IntegerTime(lambda x, level, _: levels.append(level.item()) or x, 1000)
    DiffusionPolicy(model, zoo.spec(), 5, schedule=1000).predict(Request({}))
    assert levels == [800, 600, 400, 200, 0]


@pytest.mark.parametrize(
    "make",
    [
        FlowPolicy,
        lambda *given, **options: DiffusionPolicy(*given, predicts="sample", **options),
    ],
)
def test_training_on_the_loss_learns_actions_in_robot_units(make):
    model = zoo.Mlp(96)
    model.net[2].p = 0
    policy = make(model, zoo.spec("position"), relative_to="state")
    state = 100 + 10 * torch.randn(128, zoo.STATE)
    actions = (state[:, None, :3] + 0.1 * state[:, None, 3:4]).expand(-1, zoo.HORIZON, -1)
    policy.fit_normalization({"state": state}, actions)
    optimizer = torch.optim.Adam(model.parameters(), 5e-3)
    for _ in range(600):
        optimizer.zero_grad()
        policy.loss({"state": state}, actions).backward()
        optimizer.step()
    chunks = policy.predict_batch([Request({"state": each}) for each in state.numpy()])
    assert np.abs(chunks - actions.numpy()).mean() < 0.5  # ignoring the state would give 0.8


@pytest.mark.parametrize(
    ("spec", "observation", "error", "words"),
    [
        (zoo.spec(), {"state": [0, 1, np.nan, 3, 4]}, ObservationError, "'state' is not finite"),
        (DECLARED, {"state": np.full(5, 1e300)}, ObservationError, "'state' is not finite"),
        (DECLARED, {"state": np.zeros(4)}, ObservationError, r"'state' has shape \(4,\).*\(5,\)"),
        (zoo.spec(), {"state": np.zeros(4)}, PolicyError, r"'state': \(4,\)"),
        (zoo.spec(), {"joints": np.zeros(5)}, ObservationError, "needs the observation 'state'"),
        (zoo.spec(), {"state": None}, ObservationError, "'state' must hold numbers"),
    ],
)
@pytest.mark.filterwarnings("ignore:overflow")
def test_a_bad_observation_is_named(spec, observation, error, words):
    with pytest.raises(error, match=words):
        FlowPolicy(zoo.Mlp(), spec).predict(Request(observation))


def test_a_wrong_prefix_or_output_shape_is_named():
    with pytest.raises(ConfigError, match="A prefix needs"):
        prefix = Prefix(np.zeros((2, 7)), np.ones(2), 1)
        FlowPolicy(zoo.Mlp(), zoo.spec()).predict(replace(zoo.request(), prefix=prefix))
    with pytest.raises(PolicyError, match=r"\(1, 8, 3\), not \(1, 8, 1\)"):
        FlowPolicy(lambda x, *_: x[..., :1], zoo.spec()).predict(Request({}))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"steps": 0}, "steps"),
        ({"steps": 101}, "steps"),
        ({"pad_to": 2}, "pad_to"),
        ({"relative_to": "state"}, "kind 'position'"),
        ({"normalization": Normalization(Scale([0, 0], [1, 1]))}, "1 or 3 entries"),
        ({"predicts": "velocity"}, "predicts"),
        ({"schedule": [0.1, 0.9], "steps": 2}, "schedule must fall"),
        ({"precision": "fp8"}, "precision"),
        ({"device": "gpu"}, "device 'gpu'"),
        ({"device": "cuda:99"}, "device 'cuda:99'"),
    ],
)
def test_an_impossible_setting_is_named(options, words):
    with pytest.raises(ConfigError, match=words):
        DiffusionPolicy(zoo.Mlp(), zoo.spec(), **options)


@pytest.mark.parametrize("predicts", ["noise", "sample"])
def test_ddim_starts_near_pure_noise_and_steps_evenly_whatever_the_number_of_steps(predicts):
    for steps in range(1, 101):
        visited = DiffusionPolicy(zoo.Mlp(1), zoo.spec(), steps, predicts=predicts).visited
        gaps = {-gap for gap in np.diff(visited)} or {1}
        assert len(visited) == steps and 80 <= visited[0] < 100
        assert min(gaps) >= max(1, max(gaps) - 1)
        assert steps == 1 or 0 <= visited[-1] <= max(gaps)
