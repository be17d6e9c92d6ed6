"""Position, velocity and acceleration, as the commands imply them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from segue.report.runs import Run, Window

Floats = NDArray[np.float64]

BLOCK_NUMBERS = 2**15
"""A long run is differenced this many numbers at a time, which fit in the processor's cache."""


def rates(run: Run, rows: range) -> tuple[Floats, Floats]:
    """Velocity and acceleration, each `(rows, dim)` with NaN where there is none.

    A position target is differenced twice. A delta command is read as a velocity, and differenced
    once. A discrete command has no rates. Differences are per tick, scaled to seconds, so that the
    jitter of the wall clock does not pass for motion.
    """
    lead = min(rows.start, 2)
    cut, space = slice(rows.start - lead, rows.stop), run.trace.header.spec.actions
    per_s = np.where(run.starts[cut] | run.over[cut], np.nan, 1 / run.period_s)[:, None]

    def rate(values: Floats) -> Floats:
        return np.diff(values, axis=0, prepend=0) * per_s

    command = run.trace.actions[cut]
    velocity = np.where(space.is_position, rate(command), command)
    velocity[:, space.is_discrete] = np.nan
    return velocity[lead:], rate(velocity)[lead:]


def positions(run: Run, rows: range) -> Floats:
    """`(rows, dim)`. A delta command is summed from the last start."""
    actions, cut = run.trace.actions, slice(rows.start, rows.stop)
    total = actions[np.flatnonzero(run.starts[: rows.start + 1]).max(initial=0) : rows.start].sum(0)
    first, *later = np.split(actions[cut], np.flatnonzero(run.starts[cut]))
    sums = np.concatenate([total + first.cumsum(0), *(part.cumsum(0) for part in later)])
    return np.where(run.trace.header.spec.actions.is_delta, sums * run.period_s, actions[cut])


def acceleration_norm(run: Run) -> Floats:
    """The Euclidean norm over the continuous dimensions, and 0 where it is not defined."""
    steps, dim = run.trace.actions.shape
    norm, block = np.empty(steps), max(BLOCK_NUMBERS // dim, 1)
    for first in range(0, steps, block):
        _, acceleration = rates(run, range(first, min(first + block, steps)))
        norm[first : first + block] = np.sqrt(np.fmax(acceleration**2, 0) @ np.ones(dim))
    return norm


def dimensions(run: Run) -> list[dict[str, str]]:
    space = run.trace.header.spec.actions
    kinds = np.select([space.is_discrete, space.is_position], ["discrete", "position"], "delta")
    names = space.names or [f"action {dim}" for dim in range(space.dim)]
    return [{"name": name, "kind": str(kind)} for name, kind in zip(names, kinds, strict=True)]


def curves(run: Run, window: Window) -> dict[str, Any]:
    """The times, seams and stops, and every dimension's position, velocity and acceleration."""
    rows = run.steps(window)
    cut, motion = slice(rows.start, rows.stop), np.array([positions(run, rows), *rates(run, rows)])
    return {
        "time": run.time_s[cut].round(4),
        "seams": np.flatnonzero(run.seams[cut]),
        "holds": np.flatnonzero(run.holds[cut]),
        "pauses": np.flatnonzero(run.pauses[cut]),
        "dims": [list(map(_five_digits, three)) for three in motion.transpose(2, 0, 1)],
    }


def _five_digits(values: Floats) -> Floats:
    largest = np.abs(values[np.isfinite(values)]).max(initial=1e-9)
    return values.round(4 - int(np.floor(np.log10(largest))))
