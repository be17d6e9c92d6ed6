"""Opening a robot: matched to its policy, limited, and brought to rest on every way out."""

import dataclasses
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from segue.adapters.cameras import Feed
from segue.adapters.matching import find, match_joints, match_observations, parse_rename
from segue.control.loop import deferred_signals
from segue.control.robot import JointOrder
from segue.control.senses import age_s
from segue.core.errors import ConfigError, SegueError
from segue.core.observation import conform, leaves
from segue.core.plugins import call_with, import_object
from segue.core.policy import Observation
from segue.core.settings import name_and_value
from segue.core.spec import ActionSpace, Rows, Spec

log = logging.getLogger(__name__)


@contextmanager
def open_robot(
    name: str,
    spec: Spec,
    robot_args: Sequence[str] = (),
    rename: str | Mapping[str, str] | None = None,
    rehearse: Callable[[str | None], None] | None = None,
) -> Iterator["MatchedRobot"]:
    """Connect `lerobot:TYPE` or `package.module:factory`, once it is known to fit `spec`.

    Run it with `Executor(policy, actions=robot.actions)` and `drive`. Inside the block, SIGTERM
    and a closed terminal raise `KeyboardInterrupt`. No signal interrupts the robot's `close`.

    Args:
        robot_args: Words such as `--robot.port=/dev/ttyACM0`. A factory gets them as keywords.
        rename: From the robot's names for its observations to the policy's.
        rehearse: Called with the robot's own `prompt`, or None, just before `connect`.
    """
    rename = parse_rename(rename)
    if name.startswith("lerobot:"):
        from segue.adapters.lerobot.robot import LeRobotDriver

        driver: Any = LeRobotDriver(name.removeprefix("lerobot:"), robot_args, spec, rename)
    else:
        driver = call_with(_factory(name), name, dict(map(_keyword, robot_args)))
    running = True
    with deferred_signals(unless=lambda: running), ExitStack() as stack:
        try:
            if hasattr(driver, "close"):
                stack.callback(_driver_faults()(driver.close))
            if not name.startswith("lerobot:"):  # which has checked itself
                _check_own(driver, spec, rename)
            robot = MatchedRobot(driver, spec, rename)
            if hasattr(driver, "connect"):
                if rehearse:
                    rehearse(getattr(driver, "prompt", None))
                with _driver_faults():
                    driver.connect()
            stack.callback(robot.close)
            robot.start()
            yield robot
        finally:
            running = False


@contextmanager
def _driver_faults() -> Iterator[None]:
    """Drivers report an overloaded or silent motor as a `RuntimeError`."""
    try:
        yield
    except RuntimeError as error:
        raise SegueError(f"The robot's driver failed: {error}") from error


class MatchedRobot:
    """A driver in its policy's terms: the policy's names, joint order and step limit.

    Besides `observe` and `send`, a driver may have `names`, `max_step`, `measured`, `cameras`
    (functions that give a frame, by name), `prompt`, `timestamp`, `done`, `connect` and `close`.
    """

    def __init__(self, driver: Any, spec: Spec, rename: Mapping[str, str]) -> None:
        if not (hasattr(driver, "observe") and hasattr(driver, "send")):
            raise ConfigError(f"A robot needs observe() and send(action), but got {driver!r}.")
        self._driver, self._spec, self._rename = driver, spec, rename
        self._joints = JointOrder(driver, spec)
        self.actions = self._limited(spec.actions)
        """The policy's action space, with the limits that this robot needs."""
        self._feeds: dict[str, Feed] = {}
        self._keys: dict[str, str] = {}
        self._last: Rows | None = None
        self.timestamp: float | None = None

    @property
    def done(self) -> bool:
        return bool(getattr(self._driver, "done", False))

    def start(self) -> None:
        """Start the cameras, and check a first observation against the policy."""
        for name, read in getattr(self._driver, "cameras", {}).items():
            self._feeds[name] = Feed(name, read, self._spec.hz)
        wanted, measured = self._spec.observations, self.actions.measured
        self._keys = match_observations(self._sense(), wanted, self._rename, measured)
        self._keys.setdefault("prompt", "prompt")
        if self._spec.actions.measured is None:  # then it is the robot's, and may have been renamed
            names = {source: key for key, source in self._keys.items()}
            own = self.actions.measured
            self.actions = dataclasses.replace(self.actions, measured=names.get(own or "", own))
        spec = dataclasses.replace(self._spec, actions=self.actions, history=1)
        self._joints = JointOrder(self._driver, spec)
        conform(self.observe(), spec)

    def observe(self) -> Observation:
        sensed = self._sense()
        seen = {key: sensed[source] for key, source in self._keys.items() if source in sensed}
        return self._joints.for_policy(seen)

    @_driver_faults()
    def send(self, action: Rows) -> None:
        self._last = action
        self._driver.send(self._joints.for_robot(action))

    def close(self) -> None:
        """Stop any velocity that is still commanded, and the cameras."""
        with ExitStack() as stack:
            for feed in self._feeds.values():
                stack.callback(feed.close)
            if self._last is not None and self._last[self.actions.is_delta].any():
                self.send(np.where(self.actions.is_delta, 0.0, self._last))

    @_driver_faults()
    def _sense(self) -> dict[str, Any]:
        sensed = self._driver.observe()
        if not isinstance(sensed, Mapping):
            raise ConfigError(
                f"observe() must give a mapping such as {{'state': array}}, "
                f"not a {type(sensed).__name__}."
            )
        if self._spec.observations is not None:
            sensed = dict(leaves(sensed))
        if (prompt := getattr(self._driver, "prompt", None)) is not None:
            sensed = {"prompt": prompt, **sensed}
        frames = {name: feed.newest() for name, feed in self._feeds.items()}
        stamps = [stamp for _, stamp in frames.values()]
        if (own := getattr(self._driver, "timestamp", None)) is not None:
            stamps.append(own)
        self.timestamp = max(stamps, key=age_s, default=None)
        return {**sensed, **{name: frame for name, (frame, _) in frames.items()}}

    def _limited(self, space: ActionSpace) -> ActionSpace:
        """The tighter of both step limits. Position targets must have one, and a place to start."""
        own = ActionSpace(space.dim, "delta", max_step=getattr(self._driver, "max_step", None))
        places = self._joints.for_robot(np.arange(space.dim))
        limit = np.minimum(space.step_limit, own.step_limit[np.argsort(places)])
        measured = space.measured or getattr(self._driver, "measured", None)
        if np.isinf(limit[space.is_position]).any():
            raise ConfigError(
                "Position targets need a step limit, and neither the policy nor the robot has one. "
                "Give --max-step, the largest change per tick in the robot's units."
            )
        if space.is_position.any() and measured is None:
            raise ConfigError(
                "The first target must ramp from where the robot is. Give --measured, the name of "
                "the observation that holds the present position."
            )
        return dataclasses.replace(space, max_step=limit.tolist(), measured=measured)


def _check_own(driver: Any, spec: Spec, rename: Mapping[str, str]) -> None:
    """Match what a user's driver declares before it is connected: its joints and its cameras."""
    names, wanted = getattr(driver, "names", None), spec.actions.names
    if names is not None and wanted is not None:
        match_joints(wanted, names)
    elif wanted is not None:
        log.warning("The robot has no `names`, so its joints are taken to be %s.", list(wanted))
    else:
        log.warning(
            "The policy does not name its joints, so they are taken to be in the robot's order. "
            "If they are not, give the robot `names`, and the policy's order with --names."
        )
    if cameras := getattr(driver, "cameras", None):
        images = [key for key, feature in (spec.observations or {}).items() if feature.image]
        renamed = {key: new for key, new in rename.items() if find(new, images)}
        match_observations(cameras, images, renamed)


def _factory(name: str) -> Any:
    if ":" not in name:
        raise ConfigError(
            f"A robot is lerobot:TYPE, such as lerobot:so101_follower, or "
            f"package.module:factory, not {name!r}."
        )
    return import_object(name)


def _keyword(word: str) -> tuple[str, Any]:
    name, equals, value = word.removeprefix("--robot.").partition("=")
    return name_and_value(name.replace("-", "_") + equals + value, "A robot's setting")
