"""The same network as an ordinary chunking policy, for a G1 at the far end of a link."""

from pathlib import Path

import numpy as np

from segue.core.errors import ConfigError, ObservationError
from segue.core.observation import conform, non_finite_key
from segue.core.policy import Request
from segue.core.spec import ActionSpace, Feature, Rows, Spec
from segue.g1 import robot
from segue.g1.command import Command
from segue.g1.packed import Function, Packed
from segue.g1.pilot import Order, condition
from segue.g1.text import interpreter_for

ACTIONS = ActionSpace(
    robot.DOF,
    "position",
    low=robot.TARGET_LOW.tolist(),
    high=robot.TARGET_HIGH.tolist(),
    measured="q",
    names=robot.JOINTS,
)
SIZES = {"q": robot.DOF, "dq": robot.DOF, "quat": 4, "gyro": 3, "sent": robot.DOF}
ORDERS = {"velocity": 3, "clock": 1}


class ChunkPolicy:
    """A stateless `Policy` that inpaints. `segue.load("g1")` gives the shipped one.

    Its observation holds `q`, `dq`, `quat` and `gyro` as in `State`; `sent`, the last PD target;
    `velocity`, the (vx, vy, wz) to steer to, or zeros to leave that to the text; `clock`, the
    seconds since the text changed; and the text as `prompt`, by default "stand".
    """

    def __init__(self, packed: Packed, threads: int = 1, device: str = "cpu") -> None:
        size = packed.architecture
        if size.base_velocity or size.history == 1:
            raise ConfigError("Off board, a policy must read a history of what a G1 measures.")
        self.name, self._description = packed.bundle.folder.name, packed.description
        if device == "cpu":
            self._graph: Function = packed.bundle.graph("chunk", threads)
        else:
            from segue.g1.model.export import eager, restore

            self._graph = eager(restore(packed), packed.sampling, device=device)["chunk"]
        self._interpreter = interpreter_for(packed.description.behaviours)
        features = {key: Feature((count,)) for key, count in (SIZES | ORDERS).items()}
        self.spec = Spec(
            robot.HZ, size.action_slots - size.past, ACTIONS, size.history, True, features
        )
        at_rest = {"q": robot.DEFAULT_POSE, "sent": robot.DEFAULT_POSE, "quat": [1, 0, 0, 0]}
        self.example_observation = {
            key: np.full((size.history, count), at_rest.get(key, 0), np.float32)
            for key, count in (SIZES | ORDERS).items()
        }
        """For a server to warm up on, since zeros are no orientation."""

    @classmethod
    def load(
        cls, folder: str | Path = "g1", threads: int = 1, device: str = "cpu"
    ) -> "ChunkPolicy":
        return cls(Packed.open(folder), threads, device)

    def predict(self, request: Request) -> Rows:
        """Prefix rows of full weight are inpainted, and the others blended in by their weights."""
        seen = conform(request.observation, self.spec)
        if key := non_finite_key(seen):
            raise ObservationError(f"Observation {key!r} holds a number that is not finite.")
        length = np.linalg.norm(seen["quat"], axis=-1, keepdims=True)
        if (abs(length - 1) > 0.1).any():
            raise ObservationError(f"'quat' must be a unit quaternion, not {seen['quat'][-1]}.")
        velocity = tuple(seen["velocity"][-1].tolist()) if seen["velocity"][-1].any() else None
        try:
            command = Command(seen.get("prompt", "stand"), velocity)
            order = Order.of(command, self._description, self._interpreter)
        except ConfigError as error:
            raise ObservationError(str(error)) from error
        ticks = max(round(float(seen["clock"][-1, 0]) * robot.HZ), 0)
        _, inputs = condition(self._description.vocabulary, order, velocity, (ticks, ticks))
        history = robot.observation(
            seen["q"], seen["dq"], seen["quat"] / length, seen["gyro"], _steadied(seen["sent"])
        )
        plan = np.zeros((self.spec.horizon, robot.DOF), np.float32)
        weights = np.zeros(self.spec.horizon, np.float32)
        if request.prefix is not None:
            plan, weights = request.prefix.padded(self.spec)
        given = {"history": history, "prefix": plan, "weights": weights.clip(0, 1)}
        batch = {name: np.ascontiguousarray(array[None]) for name, array in given.items()}
        return self._graph(inputs | batch)["actions"][0]


def _steadied(sent: np.ndarray) -> np.ndarray:
    """Recent targets, `(ticks, 29)`, less the part that flips its sign on every tick.

    When every tick runs row 1 of a new chunk, each target descends from the one two ticks before.
    The network carries a gap between odd and even ticks on, and it grows until the robot falls.
    """
    order = min(len(sent) - 1, 3)
    flutter = np.diff(sent, order, axis=0)[-1] / 2**order
    return sent - (-1.0) ** np.arange(len(sent))[::-1, None] * flutter
