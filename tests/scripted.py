"""Small policies and robots whose answers tests can foresee."""

import threading
import time

import numpy as np

import segue

STATE = {"state": np.zeros(2)}


def make_spec(
    horizon=12, dim=1, kind="delta", hz=20, history=1, inpaints=False, observations=None, **limits
):
    actions = segue.ActionSpace(dim, kind, **limits)
    return segue.Spec(hz, horizon, actions, history, inpaints, observations)


class Scripted:
    """Row i of the nth chunk is 1000·(n + 1) + i, unless `answer(n, request)` gives something."""

    def __init__(self, answer=lambda number, request: None, **spec):
        self.spec = make_spec(**spec)
        self.requests = []
        self._answer = answer

    def predict(self, request):
        number = len(self.requests)
        self.requests.append(request)
        rows = self._answer(number, request)
        if rows is None:
            rows = 1000.0 * (number + 1) + np.arange(self.spec.horizon)[:, None]
        if isinstance(rows, Exception):
            raise rows
        return np.broadcast_to(rows, (self.spec.horizon, self.spec.actions.dim))


class Noisy:
    """Depends on all that a request carries, and on nothing else."""

    def __init__(self, **spec):
        self.spec = make_spec(**{"dim": 2, "inpaints": True} | spec)

    def predict(self, request):
        chunk = request.noise((self.spec.horizon, self.spec.actions.dim))
        chunk += 0.1 * np.mean(request.observation["state"])
        if request.prefix:
            plan, weights = request.prefix.padded(self.spec)
            chunk += weights[:, None] * (plan - chunk)
        return chunk


class Gated:
    """Answers only when let, so that a test sets the delay on the wall clock without sleeping."""

    def __init__(self, policy):
        self.spec, self._policy = policy.spec, policy
        self.gate = threading.Semaphore(1)

    def predict(self, request):
        assert self.gate.acquire(timeout=60)
        return self._policy.predict(request)


def eventually(condition):
    """Wait for `condition()`, for far longer than a busy machine needs, and give its value."""
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.02)
    return result


def run(executor, steps, observation=STATE):
    return np.array([executor.step(observation) for _ in range(steps)])


def run_until_error(executor, error, observation=STATE, most=100_000):
    """Give the actions that came before `error`, and the error."""
    actions = []
    try:
        while len(actions) < most:
            actions.append(executor.step(observation))
    except error as raised:
        return np.array(actions), raised
    raise AssertionError(f"no {error.__name__} in {most} steps")
