"""Reflexes whose answers tests can foresee, and a task that a slow policy cannot follow."""

import numpy as np

import segue
from segue.core.task import Outcome, Scene
from segue.reflex import Identity, Reflex, View, attach
from tests.scripted import make_spec

SEEN = {"state": segue.Feature((1,))}


def echo(policy, bound=1.0, column=0):
    """Give `policy` a reflex that corrects every dimension by one input, the state by default."""
    dim, one = policy.spec.actions.dim, np.ones(1, np.float32)
    layers = [(np.full((1, dim), 10, np.float32), np.zeros(dim, np.float32))]
    bounds = np.full(dim, bound, np.float32)
    view, columns = View.of(policy.spec), np.array([column])
    reflex = Reflex(Identity.of(policy), view, columns, 0 * one, one / 10, layers, bounds, {})
    return attach(policy, reflex)


def state(value):
    return {"state": np.array([value], float)}


class Follower:
    """Plans to stay at the target that it saw, on either side of it in the second dimension."""

    def __init__(self, gain=1.0, **spec):
        self.spec = make_spec(**{"horizon": 8, "dim": 2, "observations": SEEN} | spec)
        self.gain, self.calls = gain, 0

    def predict(self, request):
        self.calls += 1
        side = np.sign(request.noise((1,))[0])
        if request.prefix:
            side = np.sign(request.prefix.actions[0, 1])
        target = self.gain * np.ravel(request.observation["state"])[-1]
        return np.tile([target, target + 3 * side], (self.spec.horizon, 1))


class Chase:
    """The target jumps on every tick. The first dimension must stay near it."""

    name, hz, max_steps = "chase", 20, 40
    actions = segue.ActionSpace(2, "delta")

    def reset(self, seeds):
        self.targets = np.array([np.random.default_rng(s).uniform(-1, 1, 41) for s in seeds]).T
        self.tick, self.error = 0, np.zeros(len(seeds))
        self.outcome, self.progress = np.zeros(len(seeds), np.int8), np.zeros(len(seeds))
        return {"state": self.targets[0, :, None]}

    def step(self, actions):
        self.error += abs(actions[:, 0] - self.targets[self.tick]) / self.max_steps
        self.tick += 1
        if self.tick == self.max_steps:
            self.outcome[:] = np.where(self.error < 0.15, Outcome.SUCCESS, Outcome.TIMEOUT)
        return {"state": self.targets[self.tick, :, None]}

    def advice(self):
        now = self.targets[self.tick]
        return np.array([np.stack([now, now + side], 1) for side in (-3, 3)])

    def scene(self, episode=0):
        return Scene((0, 0, 1, 1), [])


def inpainting():
    return Follower(inpaints=True)
