"""`segue run`."""

import dataclasses
import re
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import tyro

from segue.adapters import open_robot
from segue.adapters.matching import check_respelling
from segue.bench.rollout import TaskRobot, check_fit
from segue.bench.slowed import Slowed
from segue.bench.sweep import episode_seeds
from segue.cli.live import live_view
from segue.cli.options import Flat, PolicyOptions, Source
from segue.control.executor import Executor, default_strategy
from segue.control.loop import drive
from segue.control.realtime import Realtime
from segue.control.robot import Robot
from segue.core.checks import check_positive
from segue.core.errors import ConfigError
from segue.core.files import check_writable, set_aside, write_json
from segue.core.policy import Policy, Request
from segue.core.task import Outcome
from segue.net.warmup import example_observation
from segue.strategies import parse_strategy
from segue.strategies.sync import never_blocking
from segue.tasks import make_task

LIMITS = ("names", "discrete", "low", "high", "max_step", "measured")


def respell(argv: Sequence[str]) -> list[str]:
    """Gather LeRobot's `--robot.port=X` and `--robot.port X` under `--robot-arg`."""
    words, spelled = iter(argv), []
    for word in words:
        if re.match(r"--robot\.\w", word):
            word = "--robot-arg=" + (word if "=" in word else f"{word}={next(words, '')}")
        spelled.append(word)
    return spelled


def main(
    policy: Source,
    /,
    task: str | None = None,
    robot: str | None = None,
    strategy: str | None = None,
    prompt: str | None = None,
    duration: float | None = None,
    seed: int = 0,
    extra_delay_s: float = 0.0,
    record: Path | None = None,
    record_images: bool = False,
    json: Path | None = None,
    timeout: float = 2.0,
    max_age: float = 0.5,
    degrade: bool = False,
    dry_run: bool = False,
    let_go: bool = False,
    robot_arg: Annotated[tuple[str, ...], tyro.conf.UseAppendAction] = (),
    options: Annotated[PolicyOptions, Flat] = PolicyOptions(),
    realtime: Annotated[Realtime, Flat] = Realtime(),
) -> None:
    """Drive a task or a robot with one strategy, on the wall clock.

    Args:
        policy: A bundle folder, a shipped policy, package.module:factory, lerobot:… or a URL.
        task: A simulated task, such as demo or pusht. One episode runs.
        robot: lerobot:TYPE, or package.module:factory for anything with observe and send.
        strategy: Such as blend or rtc:every=4. By default rtc if the policy inpaints, else blend.
        prompt: The instruction for the policy.
        duration: Stop after this many seconds. By default, when the episode ends or on Ctrl-C.
        seed: Picks the episode and the policy's noise.
        extra_delay_s: Latency to add to every answer.
        record: Write an MCAP trace here.
        record_images: Put the camera frames of each request in the trace.
        json: Write the final figures here.
        timeout: Seconds of holding before the run ends with an error.
        max_age: An observation older than this many seconds is not planned from.
        degrade: Slow position targets down when the delay nears half the horizon.
        dry_run: Do everything except send commands to the robot.
        let_go: Run nothing. Cut the torque of a LeRobot arm that holds, once you support it.
        robot_arg: The robot's own settings. Write them as --robot.port=/dev/ttyACM0.
    """
    robot = _robot_name(robot, robot_arg)
    if let_go:
        _let_go(robot or "", robot_arg, dry_run)
        return
    if task and robot:
        raise ConfigError(
            "Give one of --task and --robot: --task names a simulated task. For an instruction, "
            f"write --prompt {task!r}."
        )
    if not (task or robot):
        raise ConfigError("Give one of --task (such as --task demo) and --robot.")
    if task and (dry_run or robot_arg):
        raise ConfigError("--dry-run and --robot.* are for --robot, not --task.")
    if duration is not None:
        check_positive("The duration", duration)
    if json and record and json.resolve() == record.resolve():
        raise ConfigError(f"--json and --record both name {json}. Give each its own file.")
    for path in filter(None, (json, record)):
        check_writable(path)
    chosen = parse_strategy(strategy) if strategy else None
    world = make_task(task) if task else None
    episode_seed = episode_seeds(seed, 1)[0]
    # These are for the robot's side, so they work with every kind of policy.
    limits = {key: value for key, value in options.given().items() if key in LIMITS}
    kept: dict[str, Any] = dict.fromkeys((*limits, "rename_map") if robot else limits)
    if policy.startswith("lerobot:"):
        kept.pop("names", None)  # they also tell it what kind each action is
    elif "://" in policy and options.names:
        kept["dim"] = len(options.names)
    with ExitStack() as stack:
        loaded = stack.enter_context(dataclasses.replace(options, **kept).open(policy))
        check_respelling(loaded.spec.actions.names, options.names)
        actions = dataclasses.replace(loaded.spec.actions, **limits)
        chosen = chosen or default_strategy(loaded.spec)
        chosen.check(loaded)
        target: Robot
        if world:
            check_fit(world, loaded)
        elif robot:
            rehearse = None
            if robot.startswith("lerobot:"):
                _rehearse(loaded, prompt)
            elif prompt is None:  # the robot may have one of its own
                rehearse = partial(_rehearse, loaded)
            spec, chosen = dataclasses.replace(loaded.spec, actions=actions), never_blocking(chosen)
            opened = open_robot(robot, spec, robot_arg, options.rename_map, rehearse)
            target = stack.enter_context(opened)
            actions = target.actions
        executor = Executor(
            Slowed(loaded, extra_delay_s) if extra_delay_s else loaded,
            chosen,
            actions=actions,
            seed=episode_seed,
            record=record,
            record_images=record_images,
            timeout=timeout,
            max_age=max_age,
            degrade=degrade,
        )
        stack.enter_context(executor)
        if world:
            target = TaskRobot(world, episode_seed, executor)
        figures: dict[str, object] = {}

        def save(failure: type[BaseException] | None, *_: object) -> None:
            if json and failure and json.exists():
                set_aside(json)  # the figures of a run that was cut short replace nothing
            if json:
                write_json(json, executor.stats() | figures)

        stack.push(save)
        with live_view(executor):
            for setting, answer in realtime.apply().items():
                executor.annotate("realtime", f"{setting}: {answer}")
            drive(executor, target, duration, prompt=prompt, dry_run=dry_run)
        if world:
            outcome, progress = Outcome(world.outcome[0]), float(world.progress[0])
            figures |= {
                "outcome": outcome.name.lower(),
                "success_rate": float(outcome == Outcome.SUCCESS),
                "progress": progress,
            }
            print(f"{'outcome':<12}{outcome.name.lower()}, progress {progress:.2f}")


def _robot_name(robot: str | None, robot_args: Sequence[str]) -> str | None:
    """LeRobot's `--robot.type=X` stands for `--robot lerobot:X`."""
    for word in robot_args:
        if word.startswith("--robot.type="):
            typed = "lerobot:" + word.partition("=")[2]
            robot = robot or typed
            if robot.startswith("lerobot:") and robot != typed:
                raise ConfigError(f"{robot} and {word} are two robots. Give one of them.")
    return robot


def _let_go(robot: str, robot_args: Sequence[str], dry_run: bool) -> None:
    if dry_run or not robot.startswith("lerobot:"):
        raise ConfigError("--let-go needs --robot lerobot:TYPE, and no --dry-run.")
    from segue.adapters.lerobot.robot import let_go

    let_go(robot.removeprefix("lerobot:"), robot_args)


def _rehearse(policy: Policy, prompt: str | None) -> None:
    """Ask for a chunk, so that a broken policy or a missing prompt shows with the torque off."""
    if example := example_observation(policy):
        arrays = {key: value for key, value in example.items() if key != "prompt"}
        policy.predict(Request(arrays if prompt is None else arrays | {"prompt": prompt}))
