import numpy as np
import pytest
import torch
from lerobot.policies.rtc import RTCConfig
from lerobot.policies.rtc.relative import reanchor_relative_rtc_prefix
from lerobot.processor import NormalizerProcessorStep, RelativeActionsProcessorStep

import segue
from segue import Prefix, Request
from tests.lerobot.checkpoints import SPREAD, STATE, WRIST, Original, observation

FLOWS = [
    ("pi0", {}),
    ("pi0", {"use_relative_actions": True, "unused": ("observation.images.top",)}),
    ("pi05", {"use_relative_actions": True}),
    ("smolvla", {}),
    ("smolvla", {"empty_cameras": 1, "pad_language_to": "max_length"}),
    ("smolvla", {"num_expert_layers": 2, "self_attn_every_n_layers": -1}),
    ("smolvla", {"empty_cameras": 1, "add_image_special_tokens": True, "prefix_length": 60}),
    ("smolvla", {"attention_mode": "self_attn"}),
]
STATE_ONLY = {"cameras": ()}
GUIDED = [("pi0", {}), FLOWS[2], ("smolvla", {}), ("diffusion", STATE_ONLY)]


def load(folder, **options):
    return segue.load(f"lerobot:{folder}", **options)


def assert_same(ours, theirs, tolerance=2e-4):
    np.testing.assert_allclose(ours / SPREAD, theirs / SPREAD, atol=tolerance, rtol=0)


def noise(request, shape):
    return torch.from_numpy(request.noise((1, *shape)))


@pytest.mark.parametrize(("kind", "settings"), FLOWS)
def test_flow_chunk_and_identity_guidance_equal_lerobots(saved, kind, settings):
    folder = saved(kind, **settings)
    policy, theirs = load(folder), Original(folder, RTCConfig())
    # Not the size in the checkpoint's config, nor its shape: the model pads images in its own way.
    request = Request(observation(policy.spec, size=(30, 70)), seed=3)
    first = policy.predict(request)
    assert_same(first, theirs.chunk(request.observation, noise=noise(request, (12, 32))))

    plan, moved = first[4:], observation(policy.spec, seed=1)
    prefix = segue.RTC(mask="linear", reach=None, beta=10, exact=False).prefix(plan, 3)
    guided = Request(moved, seed=4, prefix=prefix)
    steps = {type(step): step for step in theirs.before.steps}
    left_over = reanchor_relative_rtc_prefix(
        torch.from_numpy(plan),
        torch.from_numpy(moved[STATE]) * settings.get("use_relative_actions", False),
        steps.get(RelativeActionsProcessorStep, RelativeActionsProcessorStep()),
        steps[NormalizerProcessorStep],
        "cpu",
    )
    wanted = theirs.chunk(
        moved,
        noise=noise(guided, (12, 32)),
        prev_chunk_left_over=left_over,
        inference_delay=3,
        execution_horizon=len(plan),
    )
    assert_same(policy.predict(guided), wanted)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {**STATE_ONLY, "noise_scheduler_type": "DDPM", "num_inference_steps": None},
        {**STATE_ONLY, "noise_scheduler_type": "DDPM", "prediction_type": "sample"},
        {**STATE_ONLY, "n_obs_steps": 1, "n_action_steps": 16, "clip_sample": False},
    ],
)
def test_diffusion_chunk_equals_the_actions_that_lerobot_selects(saved, monkeypatch, settings):
    folder = saved("diffusion", **settings)
    policy, theirs = load(folder), Original(folder)
    request, history = Request(observation(policy.spec), seed=5), policy.spec.history
    start, *fresh = torch.from_numpy(request.noise(policy.noise_shape))[:, None]
    monkeypatch.setattr(
        "diffusers.schedulers.scheduling_ddpm.randn_tensor", lambda *_, **__: fresh.pop(0)
    )
    for tick in range(history):
        frame = {
            key: value[tick] if history > 1 and key != "prompt" else value
            for key, value in request.observation.items()
        }
        theirs.policy._queues["action"].extend([start[:, 0]] * (tick < history - 1))  # only look
        first = theirs.policy.select_action(theirs.batch(frame), noise=start)
    wanted = theirs.after(torch.cat([first, *theirs.policy._queues["action"]])).numpy()
    assert not fresh
    assert_same(policy.predict(request), wanted, 1e-3)


def test_act_equals_lerobots_and_is_refused_rtc(saved):
    folder = saved("act")
    policy = load(folder)
    seen = observation(policy.spec)
    assert_same(policy.predict(Request(seen)), Original(folder).chunk(seen))
    with pytest.raises(segue.ConfigError, match="Use Blend or Ensemble"):
        segue.Executor(policy, segue.RTC())
    for strategy in (None, segue.Ensemble()):
        with segue.Executor(policy, strategy, simulate_delay=2) as executor:
            assert all(np.isfinite(executor.step(seen)).all() for _ in range(8))
        assert executor.stats()["chunks"] == 2


@pytest.mark.parametrize(("kind", "settings"), GUIDED)
def test_exact_guidance_continues_the_plan_after_the_arm_has_moved(saved, kind, settings):
    policy = load(saved(kind, **settings))
    plan = policy.predict(Request(observation(policy.spec)))[4:]
    moved = observation(policy.spec, seed=1)

    def seam(prefix):
        chunk = policy.predict(Request(moved, seed=1, prefix=prefix))
        return np.abs((chunk - plan[0])[0] / SPREAD).mean()

    assert seam(segue.RTC().prefix(plan, 3)) < 0.75 * seam(None)
    assert seam(Prefix(plan, np.zeros(len(plan)), 3)) == pytest.approx(seam(None), rel=1e-4)


def test_smolvla_jacobian_equals_that_of_lerobots_own_step(saved):
    policy = load(saved("smolvla"))
    ours, model = policy.model.model, policy.model.model.network.model
    batch = Original(saved("smolvla")).batch(observation(policy.spec))
    steps = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(model, "denoise_step", lambda **given: steps.append(given) or given["x_t"])
        ours.network.predict_action_chunk(batch)
    given, direction = steps[2], torch.randn(1, 12, 32)
    x = given["x_t"].requires_grad_()
    velocities = model.denoise_step(**given), ours(x, given["timestep"], ours.encode(batch))
    torch.testing.assert_close(*(torch.autograd.grad(v, x, direction)[0] for v in velocities))


@pytest.mark.parametrize("kind", ["pi0", "smolvla"])
def test_prefix_runs_once_and_without_gradients(saved, kind):
    policy = load(saved(kind))
    model, calls = policy.model.model.network.model, []
    embed = model.embed_prefix
    model.embed_prefix = lambda *given: calls.append(torch.is_grad_enabled()) or embed(*given)
    prefix = Prefix(np.zeros((4, 6)), np.ones(4), 2)
    with torch.inference_mode():
        policy.predict(Request(observation(policy.spec), prefix=prefix))
    assert calls == [False]


@pytest.mark.parametrize(("kind", "settings"), GUIDED)
def test_batch_of_different_prompts_gives_each_its_own_answer(saved, kind, settings):
    policy, prefix = load(saved(kind, **settings)), Prefix(np.ones((4, 6)), np.ones(4), 2)
    requests = [
        Request(observation(policy.spec, seed, prompt="go " * (seed + 1)), 0, seed, prefix)
        for seed in range(3)
    ]
    assert_same(policy.predict_batch(requests), np.array([*map(policy.predict, requests)]), 2e-3)


def test_changed_prompt_takes_effect_at_the_next_chunk(saved):
    policy = load(saved("smolvla"))

    def run(later_prompt):
        with segue.Executor(policy, segue.RTC(every=4), simulate_delay=2) as executor:
            prompts = ["stack the cups"] * 3 + [later_prompt] * 9
            return np.array([executor.step(observation(policy.spec, prompt=p)) for p in prompts])

    same, changed = run("stack the cups"), run("open the drawer")
    assert np.flatnonzero((same != changed).any(1))[0] == 6


def test_missing_prompt_or_camera_is_named(saved):
    policy = load(saved("smolvla"))
    for key, message in (("prompt", "--prompt"), (WRIST, WRIST)):
        seen = observation(policy.spec)
        del seen[key]
        with pytest.raises(segue.ObservationError, match=message):
            policy.predict(Request(seen))


@pytest.mark.parametrize("settings", [{}, {**STATE_ONLY, "noise_scheduler_type": "DDPM"}])
def test_exported_diffusion_policy_gives_the_same_chunks(saved, tmp_path, settings):
    policy = load(saved("diffusion", **settings), steps=2)
    seen = observation(policy.spec)
    fast = segue.load(segue.export(policy, seen, tmp_path / "bundle", batches=()))
    request = Request(observation(policy.spec, 1), 0, 7, Prefix(np.ones((4, 6)), np.ones(4), 2))
    assert fast.spec == policy.spec
    assert_same(fast.predict(request), policy.predict(request), 2e-3)
