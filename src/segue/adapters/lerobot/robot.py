"""Any LeRobot robot, as a driver for `open_robot`."""

import importlib
import logging
import pkgutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from segue.adapters.cameras import Feed
from segue.adapters.lerobot.meaning import STATE, kind_by_name
from segue.adapters.lerobot.torque import LET_GO, Torque, await_support
from segue.adapters.matching import find, match_joints, match_observations
from segue.control.pacing import ticks
from segue.core.errors import ConfigError, MissingExtraError, needs_extra
from segue.core.policy import Observation
from segue.core.spec import Rows, Spec

with needs_extra("lerobot"):
    import lerobot.cameras
    import lerobot.robots
    from draccus import parse
    from lerobot.robots import Robot, RobotConfig, make_robot_from_config
    from lerobot.utils.import_utils import register_third_party_plugins

log = logging.getLogger(__name__)

IMAGES = "observation.images."
PRESENT = "joint_positions"
PARK_S = 3.0
SETTLE_S = 1.0


class LeRobotDriver:
    """Checks the robot against `spec` from its declared features, before anything is connected.

    On closing, the arm holds its pose with the torque on. If its driver cannot do that, or the
    user asks for the torque to be cut, it first goes slowly back to the pose that it started in.
    A pose that it was found holding is no such place of rest.
    """

    def __init__(
        self, kind: str, args: Sequence[str], spec: Spec, rename: Mapping[str, str]
    ) -> None:
        self._robot, self._spec = _make(kind, args), spec
        self._parts = list(_parts(self._robot))
        self._torque = Torque(self._parts, args)
        self._torque.refuse_if_left_holding()

        features = self._robot.observation_features
        self._images = [key for key, shape in features.items() if isinstance(shape, tuple)]
        scalars = [key for key in features if key not in self._images]
        self._joints = _match_joints(list(self._robot.action_features), spec)
        offered = [STATE, *(IMAGES + key for key in self._images)]
        keys = match_observations(offered, spec.observations, rename)
        taken = [key for key in spec.observations or () if keys[key] == STATE]
        size = spec.observations[taken[0]].shape if spec.observations and taken else None
        self._state = _state_names(scalars, self._joints, size)
        self._moved = [self._joints[index] for index in np.flatnonzero(spec.actions.is_position)]
        self.measured = PRESENT if set(self._moved) <= set(scalars) else None
        limits = _declared_steps(self._robot)
        self.max_step = [limits.get(name) or np.inf for name in self._joints]
        self.timestamp: float | None = None
        self._feeds: list[Feed] = []
        self._home: Rows | None = None
        self._last: Rows | None = None
        self._connected = False

    @property
    def done(self) -> bool:
        return bool(getattr(self._robot, "episode_ended", False))

    def connect(self) -> None:
        with _missing_packages():
            self._robot.connect()
        self._connected, views = True, dict[int, _Latest]()
        self._torque.note_on()
        for part in self._parts:
            for name, camera in list(getattr(part, "cameras", {}).items()):
                if hasattr(camera, "async_read"):
                    if id(camera) not in views:  # a pair of arms shares its cameras with each arm
                        self._feeds.append(Feed(name, camera.async_read, self._spec.hz))
                        views[id(camera)] = _Latest(camera, self._feeds[-1])
                    part.cameras[name] = views[id(camera)]

    def observe(self) -> Observation:
        self.timestamp = min((feed.newest()[1] for feed in self._feeds), default=None)
        values = self._robot.get_observation()
        observation = {STATE: np.array([values[name] for name in self._state], np.float32)}
        if self.measured:
            observation[PRESENT] = np.array([values[name] for name in self._moved], float)
            if self._last is None and np.isfinite(observation[PRESENT]).all():
                self._home = observation[PRESENT]
        return observation | {IMAGES + key: values[key] for key in self._images if key in values}

    def send(self, action: Rows) -> None:
        self._last = action
        self._robot.send_action(dict(zip(self._joints, action.tolist(), strict=True)))

    def close(self) -> None:
        if not self._connected:
            return
        with ExitStack() as stack:
            stack.callback(lambda: self._robot.disconnect())
            for feed in self._feeds:
                stack.callback(feed.close)
            if self._robot.supports_command_hold:
                self._robot.hold()
                return
            parked = False
            try:
                parked = self._torque.wants_rest and self._park()
            finally:
                if parked:
                    self._torque.cut()
                    self._torque.note_off()
                elif self._torque.can_stay:
                    log.warning("The robot holds its pose, with the torque on. %s", LET_GO)
                else:
                    log.warning("The robot is not back at rest, and its driver cuts the torque.")
                    if await_support():
                        self._torque.note_off()
                    else:
                        log.warning("Nobody is at a terminal, so it stays connected. %s", LET_GO)
                        self._robot.disconnect = lambda: None  # LeRobot's __del__ calls it too

    def _park(self) -> bool:
        """Go back along half a cosine, within half the step limit. Say whether it is there."""
        if self._torque.found_holding:
            log.warning("The robot was holding a pose at the start, so no rest pose is known.")
            return False
        if self._last is None or not self._moved:
            return True
        if self._home is None:
            return False
        space, start = self._spec.actions, self._last.copy()
        gap = np.zeros(space.dim)
        gap[space.is_position] = self._home - start[space.is_position]
        limit = np.minimum(space.step_limit, self.max_step)
        count = int(max(PARK_S * self._spec.hz, np.pi * (np.abs(gap) / limit).max())) + 1
        for tick in ticks(self._spec.hz, count):
            self.send(start + gap * (1 - np.cos(np.pi * (tick + 1) / count)) / 2)
        for _ in ticks(self._spec.hz, int(SETTLE_S * self._spec.hz) + 1):
            present = np.asarray(self.observe()[PRESENT])
            if (np.abs(present - self._home) <= limit[space.is_position] / 2).all():
                return True
        log.warning("The robot did not get back to its starting pose. Is something in the way?")
        if np.isfinite(present).all():  # stop pressing on it
            start[space.is_position] = present
            self.send(start)
        return False


def let_go(kind: str, args: Sequence[str]) -> None:
    """Cut the torque of an arm that was left holding, once someone has taken its weight."""
    robot = _make(kind, args)
    if not await_support():
        raise ConfigError("--let-go needs someone at the terminal, to support the arm.")
    (torque := Torque(list(_parts(robot)), args)).cut()
    with _missing_packages():
        robot.connect(calibrate=False)
    robot.disconnect()
    torque.note_off()


class _Latest:
    """Stands in for a camera. However a robot reads it, it gets the newest frame at once."""

    def __init__(self, camera: Any, feed: Feed) -> None:
        self._camera, self._feed = camera, feed

    def __getattr__(self, name: str) -> Any:
        return getattr(self._camera, name)

    def read(self, *_: Any, **__: Any) -> Any:
        return self._feed.newest()[0]

    async_read = read_latest = read


@dataclass
class _Settings:
    robot: RobotConfig


def _make(kind: str, args: Sequence[str]) -> Any:
    """Build the robot with LeRobot's own parser. This opens no port."""
    register_third_party_plugins()
    for package in (lerobot.cameras, lerobot.robots):
        for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
            if module.ispkg:
                importlib.import_module(module.name)  # which registers its types
    if kind not in (known := sorted(RobotConfig.get_known_choices())):
        raise ConfigError(f"LeRobot has no robot {kind!r}. It knows {', '.join(known)}.")
    with _missing_packages():
        try:
            words = [f"--robot.type={kind}", *args]
            return make_robot_from_config(parse(_Settings, args=words, exit_on_error=False).robot)
        except ImportError:
            raise
        except Exception as error:  # the parser and each robot have errors of their own
            cause = " ".join(f"{error} {error.__cause__ or ''}".split())
            raise ConfigError(
                f"Cannot set up lerobot:{kind}. {cause} (Settings read --robot.NAME=VALUE.)"
            ) from error


def _parts(robot: Any) -> Iterator[Any]:
    """The robot, and the robots that it is made of, such as two arms."""
    yield robot
    for value in vars(robot).values():
        if isinstance(value, Robot):
            yield from _parts(value)


def _declared_steps(robot: Any) -> dict[str, float | None]:
    """LeRobot's `max_relative_target`, for each joint: one number, or one for each motor."""
    limit = getattr(getattr(robot, "config", None), "max_relative_target", None)
    steps = {
        name: limit.get(name.removesuffix(".pos")) if isinstance(limit, Mapping) else limit
        for name in robot.action_features
        if kind_by_name(name) != "delta"
    }
    for side, arm in vars(robot).items():
        if isinstance(arm, Robot):  # the joints of `left_arm` are `left_…`
            own = _declared_steps(arm)
            steps |= {side.removesuffix("arm") + name: own[name] for name in own if own[name]}
    return steps


def _match_joints(names: list[str], spec: Spec) -> list[str]:
    """The robot's joints in the policy's order."""
    space = spec.actions
    if space.names is not None:
        wanted = [find(f"{name}.pos", names) or name for name in space.names]
        names = [names[index] for index in np.argsort(match_joints(wanted, names))]
    elif len(names) == space.dim:
        log.warning("The policy does not name its joints, so they are taken to be %s.", names)
    else:
        raise ConfigError(f"The policy drives {space.dim} joints, but the robot has {names}.")
    for name, kind in zip(names, np.broadcast_to(space.kind, space.dim), strict=True):
        if kind_by_name(name) not in (None, kind):
            raise ConfigError(
                f"The robot takes {name!r} as a {kind_by_name(name)}; the policy gives a {kind}."
            )
    return names


def _state_names(scalars: list[str], joints: list[str], shape: Sequence[int] | None) -> list[str]:
    """The numbers in the state: all that the robot reports, or the subset that the policy takes."""
    for suffixes in ("", (".pos", ".vel"), ".pos"):
        names = [name for name in scalars if name.endswith(suffixes)]
        if shape is None or (len(names),) == tuple(shape):
            places = iter(name for name in joints if name in names)
            return [next(places) if name in joints else name for name in names]
    raise ConfigError(f"The policy takes a state of shape {shape}, but the robot has {scalars}.")


@contextmanager
def _missing_packages() -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise MissingExtraError(f"This robot needs another package. {error}") from error
