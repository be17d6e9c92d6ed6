"""Small policies for real server processes, named as `tests.net.policies:NAME`."""

import os
import threading
import time

import numpy as np

from segue import ActionSpace, Feature, Spec

STATE = {"state": np.zeros(2, np.float32)}


class Clock:
    """Row i is (tick + i, state[0], a seeded number), so an action tells which tick it is for."""

    def __init__(self, offset=0.0, first_s=0.0, each_s=0.0, horizon=20, pulls=True):
        self.spec = Spec(
            hz=50,
            horizon=horizon,
            actions=ActionSpace(3, "delta"),
            inpaints=True,
            observations={"state": Feature((2,))},
        )
        self.offset, self.wait_s, self.each_s, self.pulls = offset, first_s, each_s, pulls

    def predict(self, request):
        time.sleep(self.wait_s)
        self.wait_s = self.each_s
        match request.observation.get("prompt"):
            case "fail":
                raise RuntimeError(f"secret in {__file__}")
            case "exit":
                raise SystemExit(3)
            case "crash":
                os._exit(7)
        chunk = request.noise((self.spec.horizon, 3)).astype(float)
        chunk[:, 0] = 1 + request.tick + np.arange(self.spec.horizon)
        chunk[:, 1] = request.observation["state"][0] + self.offset
        if request.prefix is not None and self.pulls:
            plan, weights = request.prefix.padded(self.spec)
            chunk[:, 2] += weights * (plan[:, 2] - chunk[:, 2])
        return chunk


class Gated(Clock):
    """Waits at a gate, so that a test decides when inference ends."""

    def __init__(self):
        super().__init__()
        self.entered, self.gate, self.batches = threading.Event(), threading.Event(), []
        self.gate.set()

    def shut(self):
        self.gate.clear()
        self.entered.clear()
        self.batches.clear()

    def predict(self, request):
        return self.predict_batch([request])[0]

    def predict_batch(self, requests):
        self.batches.append(len(requests))
        self.entered.set()
        assert self.gate.wait(60)
        return [Clock.predict(self, request) for request in requests]


class Camera:
    """Keeps the observation that it was last given."""

    def __init__(self, cameras=("camera",), history=1):
        observations = dict.fromkeys(cameras, Feature((224, 224, 3), image=True))
        self.spec = Spec(50, 8, ActionSpace(1, "delta"), history, observations=observations)

    def predict(self, request):
        self.seen = request.observation
        return np.full((8, 1), self.seen["camera"].mean())


class Plain:
    """Declares no observations, and cannot inpaint."""

    spec = Spec(hz=50, horizon=4, actions=ActionSpace(2, "delta"))

    def __init__(self, checkpoint=""):
        self.checkpoint = checkpoint

    def predict(self, request):
        self.seen = request.observation
        return np.tile(self.seen["state"], (4, 1))


def chatty(**options):
    print("loading weights…")
    return Clock(**options)
