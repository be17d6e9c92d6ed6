"""Position, velocity and acceleration, as the commands imply them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from segue.report.runs import Run, Window

Floats = NDArray[np.float64]


class Motion(NamedTuple):
    """One value per step, and NaN where there is none."""

    position: Floats
    velocity: Floats
    acceleration: Floats


def motion(run: Run, dim: int) -> Motion:
    """One dimension's motion.

    A position target is differenced twice. A delta command is read as a velocity: it is summed
    from each start, and differenced once. A discrete command has no rates. Differences are per
    tick, scaled to seconds, so that the jitter of the wall clock does not pass for motion.
    """
    space, command = run.trace.header.spec.actions, run.trace.actions[:, dim]

    def rate(values: Floats) -> Floats:
        return np.where(run.starts | run.over, np.nan, np.diff(values, prepend=0) / run.period_s)

    if space.is_discrete[dim]:
        nothing = np.full_like(command, np.nan)
        return Motion(command, nothing, nothing)
    if space.is_position[dim]:
        velocity = rate(command)
        return Motion(command, velocity, rate(velocity))
    total = np.cumsum(command)
    before_start = (total - command)[run.starts][np.cumsum(run.starts) - 1]
    return Motion((total - before_start) * run.period_s, command, rate(command))


def acceleration_norm(run: Run) -> Floats:
    """The Euclidean norm over the continuous dimensions, and 0 where it is not defined."""
    squares = np.zeros(len(run.time_s))
    for dim in range(run.trace.header.spec.actions.dim):
        squares += np.nan_to_num(motion(run, dim).acceleration, copy=False) ** 2
    return np.sqrt(squares)


def dimensions(run: Run) -> list[dict[str, str]]:
    space = run.trace.header.spec.actions
    kinds = np.select([space.is_discrete, space.is_position], ["discrete", "position"], "delta")
    names = space.names or [f"action {dim}" for dim in range(space.dim)]
    return [{"name": name, "kind": str(kind)} for name, kind in zip(names, kinds, strict=True)]


def curves(run: Run, windows: list[Window]) -> list[dict[str, Any]]:
    """For each window: the times, seams and stops, and every dimension's three curves."""
    cuts = [slice(rows.start, rows.stop) for rows in map(run.steps, windows)]
    charts: list[dict[str, Any]] = [
        {
            "time": run.time_s[cut].round(4),
            "seams": np.flatnonzero(run.seams[cut]),
            "holds": np.flatnonzero(run.holds[cut]),
            "pauses": np.flatnonzero(run.pauses[cut]),
            "dims": [],
        }
        for cut in cuts
    ]
    for dim in range(run.trace.header.spec.actions.dim):
        whole = motion(run, dim)
        for chart, cut in zip(charts, cuts, strict=True):
            chart["dims"].append([_five_digits(curve[cut]) for curve in whole])
    return charts


def _five_digits(values: Floats) -> Floats:
    largest = np.abs(values[np.isfinite(values)]).max(initial=1e-9)
    return values.round(4 - int(np.floor(np.log10(largest))))
