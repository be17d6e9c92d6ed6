"""From runs to figures, each with its 95% interval and its target."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from segue.core.intervals import mean_interval, wilson_interval
from segue.g1 import robot
from segue.g1.evaluation.classifier import WINDOW, MotionClassifier, features
from segue.g1.evaluation.protocols import TEXT_TICK
from segue.g1.evaluation.trials import PUSH_TICKS, Run

ARRIVAL = 0.6  # m
FELL, REFUSED = -1, -2  # in place of a label


class Row(NamedTuple):
    title: str
    paper: float | None = None
    least: float | None = None
    most: float | None = None


ROWS = {
    "push_survival": Row("Push survival while walking", 0.511, least=0.8),
    "push_speed": Row("Speed before the push, m/s", least=0.4),
    "push_never_fell": Row("Never fell, walking"),
    "push_recovery": Row("Strict recovery, walking", 0.043),
    "standing_push_survival": Row("Push survival while standing"),
    "standing_push_never_fell": Row("Never fell, standing"),
    "standing_push_recovery": Row("Strict recovery, standing"),
    "destinations_reached": Row("Destinations reached", 44 / 45, least=1),
    "final_distance": Row("Final distance, m", 0.605, most=0.15),
    "text_survival": Row("Survival under text commands", 0.888, least=0.99),
    "text_match": Row("The motion matches the text", 0.539, least=0.9),
    "text_refused": Row("Wordings refused"),
    "classifier_accuracy": Row("The classifier, on the teachers"),
    "jerk": Row("Joint jerk, rad/s³ RMS"),
    "teacher_jerk": Row("The teachers' jerk, rad/s³ RMS"),
    "jerk_ratio": Row("Jerk over the teachers'", most=1),
    "transitions": Row("Transitions completed", 19 / 20, least=0.99),
    "velocity_error": Row("Velocity error, m/s", most=0.1),
    "yaw_rate_error": Row("Yaw rate error, rad/s", most=0.15),
    "height_error": Row("Height error, m"),
    "robust_survival": Row("Survival with friction, mass, noise and delay", least=0.98),
    "robust_never_fell": Row("Never fell, with the same"),
}


class Score(msgspec.Struct):
    """`met` is None where there is no target."""

    value: float
    ci95: tuple[float, float]
    trials: int
    met: bool | None = None


Scores = dict[str, Score]


def judge(scores: Scores) -> Scores:
    """The scores in the table's order, each marked against its target."""
    judged = {name: scores[name] for name in ROWS if name in scores}
    for name, score in judged.items():
        least, most = ROWS[name].least, ROWS[name].most
        if least is not None:
            score.met = score.value >= least
        elif most is not None:
            score.met = score.value <= most
    return judged


def _share(wins: Sequence[bool]) -> Score:
    return Score(float(np.mean(wins)), wilson_interval(int(sum(wins)), len(wins)), len(wins))


def _mean(values: Sequence[float] | np.ndarray, low: float = 0, high: float = np.inf) -> Score:
    least, most = np.clip(mean_interval(np.asarray(values, float)), low, high).tolist()
    return Score(float(np.mean(values)), (least, most), len(values))


def _survival(runs: Sequence[Run]) -> Score:
    """With no fall there is no spread to go by, so the interval is that of the falls' count."""
    if all(run.stayed_up for run in runs):
        return _share([True] * len(runs))
    return _mean([run.survival for run in runs], high=1)


def mean_motion(run: Run, ticks: slice) -> np.ndarray:
    """vx, vy, wz and height. A robot that is down neither moves nor stands."""
    rows = np.zeros((run.trial.ticks, 4))
    rows[: len(run.root)] = run.root[:, [6, 7, 11, 2]]
    return np.asarray(rows[ticks].mean(axis=0))


def recovered(run: Run) -> bool:
    """The paper's three gates, held for half a second at some time after the push."""
    root = run.root[run.trial.push_tick + PUSH_TICKS :]
    upright = np.cos(root[:, 3]) * np.cos(root[:, 4]) > np.cos(0.3)
    inside = (root[:, 2] >= 0.55) & upright & (np.linalg.norm(root[:, 9:], axis=1) < 1)
    return run.stayed_up and bool(np.convolve(inside, np.ones(25)).max() >= 25)


def _pushes(prefix: str, runs: Sequence[Run]) -> Scores:
    return {
        f"{prefix}_survival": _survival(runs),
        f"{prefix}_never_fell": _share([run.stayed_up for run in runs]),
        f"{prefix}_recovery": _share([recovered(run) for run in runs]),
    }


def walking_pushes(runs: Sequence[Run]) -> Scores:
    speeds = [mean_motion(run, slice(50, run.trial.push_tick))[0] for run in runs]
    return _pushes("push", runs) | {"push_speed": _mean(speeds, low=-np.inf)}


def standing_pushes(runs: Sequence[Run]) -> Scores:
    return _pushes("standing_push", runs)


def destinations(runs: Sequence[Run]) -> Scores:
    """A destination is reached only by a robot that is there, and up, when the time is over."""
    ends = np.array([run.root[-1, :2] if len(run.root) else (0, 0) for run in runs])
    distance = np.linalg.norm(ends - [run.trial.commands[0].destination for run in runs], axis=1)
    reached = [run.stayed_up and left < ARRIVAL for run, left in zip(runs, distance, strict=True)]
    return {"destinations_reached": _share(reached), "final_distance": _mean(distance)}


def _example(run: Run) -> np.ndarray | None:
    window = slice(TEXT_TICK, TEXT_TICK + WINDOW)
    return features(run.root[window], run.q[window]) if len(run.q) >= window.stop else None


def fit_classifier(lessons: Sequence[Run]) -> MotionClassifier:
    whole = [(x, run.trial.label) for run in lessons if (x := _example(run)) is not None]
    return MotionClassifier(*zip(*whole, strict=True))


def seen_as(classifier: MotionClassifier, run: Run) -> int:
    if run.refused:
        return REFUSED
    return FELL if (example := _example(run)) is None else classifier(example)


def jerk(run: Run) -> float:
    """The root mean square, over joints and ticks, of the angles' third difference."""
    return float(np.sqrt(np.mean(np.diff(run.q, 3, axis=0) ** 2))) / robot.DT**3


def text(runs: Sequence[Run], teachers: Sequence[Run], classifier: MotionClassifier) -> Scores:
    """`teachers` ran the same trials. A refusal is a mismatch, and is no trial of survival."""
    scores = {
        "text_match": _share([seen_as(classifier, run) == run.trial.label for run in runs]),
        "text_refused": _share([run.refused for run in runs]),
        "classifier_accuracy": _share(
            [seen_as(classifier, run) == run.trial.label for run in teachers]
        ),
    }
    if accepted := [run for run in runs if not run.refused]:
        scores["text_survival"] = _survival(accepted)
    pairs = zip(runs, teachers, strict=True)
    if both := [(jerk(a), jerk(b)) for a, b in pairs if a.stayed_up and b.stayed_up]:
        ours, theirs = np.array(both).T
        scores["jerk"], scores["teacher_jerk"] = _mean(ours), _mean(theirs)
        scores["jerk_ratio"] = _mean(1 + (ours - theirs) / theirs.mean())
    return scores


def _shows(name: str, motion: np.ndarray) -> bool:
    vx, vy, _, height = motion
    still, tall = np.hypot(vx, vy) < 0.1, height > 0.68
    shown = {
        "stand": still and tall,
        "squat": still and 0.4 < height < 0.6,
        "walk": 0.4 <= vx < 0.9 and tall,
        "jog": vx >= 1.2,
    }
    return bool(shown[name])


def transitions(runs: Sequence[Run]) -> Scores:
    """The second before the switch shows the first behaviour, and the last one the second."""

    def completed(run: Run) -> bool:
        (_, first), (switch, second) = run.trial.commands.items()
        before, after = (
            mean_motion(run, slice(end - 50, end)) for end in (switch, run.trial.ticks)
        )
        return run.stayed_up and _shows(first.text, before) and _shows(second.text, after)

    return {"transitions": _share([completed(run) for run in runs])}


def achieved_velocity(run: Run) -> np.ndarray:
    return mean_motion(run, slice(100, None))[:3]


def velocity(runs: Sequence[Run]) -> Scores:
    error = np.array([achieved_velocity(run) - run.trial.commands[0].velocity for run in runs])
    return {
        "velocity_error": _mean(np.linalg.norm(error[:, :2], axis=1)),
        "yaw_rate_error": _mean(np.abs(error[:, 2])),
    }


def height(runs: Sequence[Run]) -> Scores:
    errors = [mean_motion(run, slice(-75, None))[3] - run.trial.commands[0].height for run in runs]
    return {"height_error": _mean(np.abs(errors))}


def robustness(runs: Sequence[Run]) -> Scores:
    never_fell = _share([run.stayed_up for run in runs])
    return {"robust_survival": _survival(runs), "robust_never_fell": never_fell}


SCORERS = {
    "pushes": walking_pushes,
    "standing-pushes": standing_pushes,
    "destinations": destinations,
    "transitions": transitions,
    "velocity": velocity,
    "height": height,
    "robustness": robustness,
}
"""By protocol. `text` also needs the teachers' runs."""
