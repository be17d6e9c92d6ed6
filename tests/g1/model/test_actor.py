from dataclasses import replace

import numpy as np
import pytest
import torch

from segue import ConfigError
from segue.g1 import motion, steering
from segue.g1.levels import NOISE
from segue.g1.model.actor import Actor
from segue.g1.model.export import eager, export, restore
from segue.g1.model.guidance import COST_BOUND, Guide
from segue.g1.model.network import amplitudes
from segue.g1.packed import Packed
from segue.g1.settings import Sampling
from tests.g1 import tiny

CASES = [
    (tiny.GROUPED, Sampling()),
    (tiny.GROUPED, Sampling(steps=3, cfg=1.7, eta=0.6, temperature=1)),
    (tiny.PAPER_LIKE, Sampling(rolling=True, cfg=1.5, max_delay_ticks=1)),
    (replace(tiny.GROUPED, state_slots=0), Sampling(rolling=True, temperature=0.5)),
]


def textbook(model, sampling, given):
    """The paper's equations 3, 4, 7 and 8 on the whole horizon, with a pass per condition."""
    levels = {n: torch.tensor(s.levels) for n, s in sampling.schedules(model.architecture).items()}
    shapes = {n: (1, each.shape[1], len(model.streams[n].spread)) for n, each in levels.items()}
    noise = {n: given.get(f"{n}_noise", torch.zeros(1, 9, *s[1:])) for n, s in shapes.items()}
    x = {n: given[n] if sampling.rolling else sampling.temperature * noise[n][:, 0] for n in levels}
    samples, bar = [], amplitudes()[:, :1] ** 2
    for k in range(sampling.steps):
        now = {n: each[None, k] for n, each in levels.items()}
        text, null = (model(x, now, given["history"], m * given["mixture"]) for m in (1, 0))
        for n in list(x):
            clean = null[n] + sampling.cfg * (text[n] - null[n])
            if n == "state":
                clean = Guide(model)(clean, given["goal"], given["gain"])
            here, there = bar[levels[n][k]], bar[levels[n][k + 1]]
            epsilon = (x[n] - here.sqrt() * clean) / (1 - here).sqrt()
            sigma = sampling.eta * ((1 - there) / (1 - here) * (1 - here / there)).sqrt()
            rest = (1 - there - sigma**2).clamp(min=0).sqrt()
            x[n] = there.sqrt() * clean + rest * epsilon + sigma * noise[n][:, k + 1]
        samples.append(dict(x))
    return samples


@pytest.mark.parametrize(("size", "sampling"), CASES)
@pytest.mark.parametrize("delay", [0, 0.25, 1])
def test_the_pruned_actor_is_the_textbook_sampler_at_the_delay_coordinate(size, sampling, delay):
    model = tiny.network(size)
    given = tiny.tensors(model, sampling) | {"delay": torch.tensor([[float(delay)]])}
    actions = textbook(model, sampling, given)[-1]["action"][:, size.past :]
    actor = Actor(model, sampling)
    wanted = torch.lerp(actions[:, 0], actions[:, 1], float(delay)).clamp(*actor.target_range)
    torch.testing.assert_close(actor.act(given)["target"], wanted, atol=1e-4, rtol=0)


def test_rolling_shifts_the_matching_samples_and_starts_the_rest_from_noise():
    model, sampling = tiny.network(), Sampling(rolling=True, temperature=1)
    given, actor = tiny.tensors(model, sampling), Actor(model, sampling)
    rolled, after_one = actor.roll(given), textbook(model, sampling, given)[0]
    for name, schedule in sampling.schedules(model.architecture).items():
        for slot, level in enumerate(schedule.levels[0]):
            fresh = level == NOISE
            wanted = given[f"{name}_noise"][:, 0, slot] if fresh else after_one[name][:, slot + 1]
            torch.testing.assert_close(rolled[f"next_{name}"][:, slot], wanted, atol=1e-4, rtol=0)
    following = given | {name: rolled[f"next_{name}"] for name in ("state", "action")}
    early = actor.act(following | {"opening": rolled["next_opening"]})
    torch.testing.assert_close(early, actor.act(following))


@pytest.mark.parametrize(("size", "sampling"), CASES)
def test_a_bundle_gives_what_pytorch_gives_and_holds_the_network(size, sampling, tmp_path):
    model = tiny.network(size)
    export(model, sampling, tmp_path)
    packed = Packed.open(tmp_path)
    given = tiny.arrays(model, sampling, seed=1)
    given["delay"] += 0.5
    given["weights"][0, :3] = 1, 1, 0.4
    reference = eager(restore(packed), sampling)
    if sampling.rolling:
        given["opening"] = reference["roll"](given)["next_opening"]
    for name, function in reference.items():
        got = packed.bundle.graph(name)(given)
        for key, wanted in function(given).items():
            np.testing.assert_allclose(got[key], wanted, atol=1e-5)


def test_exact_gains_put_every_axis_on_its_goal():
    guide, states = Guide(tiny.network(tiny.PAPER_LIKE)), torch.zeros(1, 8, 384)
    goal = torch.tensor([[0.5, -0.2, 0.8, 0.1, 0, 0.1, 0.2, 0.3, 0.1, -0.2, 0.3]])
    gain = torch.tensor(steering.EXACT_GAINS)
    gain[steering.HEIGHT] = 0
    got = guide.measure(guide(states, goal, gain))
    torch.testing.assert_close(got[:, gain > 0], goal[:, gain > 0], atol=1e-4, rtol=0)


def test_an_absurd_goal_or_gain_edits_no_more_than_the_bound():
    model = tiny.network()
    guide, absurd = Guide(model), torch.full((1, len(steering.AXES)), 1e9)
    edited = model.units.motion(guide(torch.zeros(1, 16, 24), absurd, absurd))
    assert float(edited[0, -1, motion.VX]) == pytest.approx(steering.AXES[0].bound)
    assert float(edited[0, :, motion.VY].mean()) == pytest.approx(steering.AXES[1].span[1])
    assert not edited[0, 0].any()


def test_a_users_cost_is_descended_within_its_bound():
    model, off = tiny.network(), torch.zeros(1, len(steering.AXES))

    def edit(strength):
        guide = Guide(
            model, [lambda future: strength * (future[..., motion.VY] - 1).square().sum()]
        )
        return model.units.motion(guide(torch.zeros(1, 16, 24), off, off))[0]

    torch.testing.assert_close(edit(0.25)[:, motion.VY], torch.full((16,), 0.5))
    assert edit(0.25).count_nonzero() == 16
    assert float(edit(1e9).max()) == pytest.approx(COST_BOUND)
    with pytest.raises(ConfigError, match="torch operations"):
        Guide(model, [lambda future: 1.0])(torch.zeros(1, 16, 24), off, off)
