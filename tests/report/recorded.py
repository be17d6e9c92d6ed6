"""Traces and results whose contents the tests know."""

import numpy as np

import segue
from segue.control.messages import Answered, Asked, Header, Tick
from segue.control.recording import TraceWriter
from segue.core.task import Scene, Shape
from segue.report.runs import runs_of
from tests.scripted import Scripted, make_spec


def puck(x):
    return Scene((0, 0, 3, 1), [Shape("robot", [(x, 0.5)], 0.1)])


def record(path, strategy, steps=40, delay=2, policy=None, outcome="success", prompt="go"):
    """A puck that moves right at a steady pace, on the virtual clock."""
    policy = policy or Scripted(inpaints=True)
    with segue.Executor(
        policy, strategy, simulate_delay=delay, record=path, timeout=1e6
    ) as running:
        for step in range(steps):
            running.step({"state": np.zeros(2), "prompt": prompt})
            if outcome:
                running.annotate(puck(0.2 + 2.6 * step / steps))
        if outcome:
            running.annotate("outcome", outcome)
    return segue.read_trace(path)


def written(path, messages, clock="wall", **spec):
    """A trace of exactly these `(seconds, message)` pairs."""
    writer = TraceWriter(path, Header(make_spec(**spec), "policy", "Custom", clock="virtual"))
    writer._header.clock = clock  # written inline, and read as if it had been measured
    for time_s, message in messages:
        if isinstance(message, dict):
            writer.write_images(time_s, message)
        else:
            writer.write(time_s, message)
    writer.close()
    return segue.read_trace(path)


def commands(path, actions, ticks=None, **spec):
    """Commands alone, as a controller with no chunks records them."""
    ticks = range(len(actions)) if ticks is None else ticks
    messages = [
        (step / 20, Tick(step, tick, list(action), 0, 0, {}))
        for step, (tick, action) in enumerate(zip(ticks, actions, strict=True))
    ]
    return written(path, messages, dim=len(actions[0]), **spec)


def blocked(path, picture):
    """Sync at 20 Hz: a second of steps, a second of waiting, and another second of steps."""
    messages = [(1.0, Asked(1, 20, 20, 0, [], 1.0))]
    messages += [(2.0, Answered(1, 20, "merged", 0, 1000.0, {}, 0, [], []))]
    for step in range(40):
        time_s = step / 20 + step // 20
        messages += [(time_s, Tick(step, step, [float(step)], step // 20, step % 20, {}))]
        messages += [(time_s, picture(step))] if picture else []
    return written(path, sorted(messages, key=lambda pair: pair[0]))


def run_of(trace):
    return runs_of({"run": trace})[0]


def result(strategy, rate, delay=2, task="demo", width=0.04, **more):
    return {
        "task": task,
        "strategy": strategy,
        "delay": delay,
        "delay_ms": 50.0 * delay,
        "episodes": 500,
        "success_rate": rate,
        "ci95": [max(rate - width, 0), min(rate + width, 1)],
        **more,
    }
