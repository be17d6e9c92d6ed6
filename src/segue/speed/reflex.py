"""What a reflex adds to a tick, beside asking the policy itself."""

import time
from collections.abc import Iterator

from segue.control.corrector import Corrector
from segue.control.pacing import ticks
from segue.core.observation import episode
from segue.core.policy import Request
from segue.loading import load
from segue.reflex import reflex_of
from segue.speed.measure import Measurement, race, speedup, summary
from segue.tasks import make_task

AGE = 10


def run() -> Iterator[Measurement]:
    policy, observation = load("demo"), episode(make_task("demo").reset([0]), 0)
    request, corrector = Request(observation), Corrector(reflex_of(policy), policy.spec, ())
    plan = policy.predict(request).astype(float)

    def tick() -> None:
        corrector.see(observation, fresh=True)
        corrector.correct(plan, AGE, allowed=True)

    seconds = race({"reflex": tick, "policy": lambda: policy.predict(request)}, 100, 20)
    yield summary("reflex of the demo policy, one tick", seconds["reflex"] * 1e6, "µs")
    yield speedup("against one unguided chunk", seconds["policy"], seconds["reflex"])
    spent_us = []
    for _ in ticks(policy.spec.hz, 400):
        start = time.perf_counter()
        tick()
        spent_us.append((time.perf_counter() - start) * 1e6)
    yield summary("the same tick at 50 Hz", spent_us, "µs", "with the caches cold after a sleep")
