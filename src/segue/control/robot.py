"""A robot, as the control loop sees it."""

from typing import Protocol

import numpy as np

from segue.core.errors import ConfigError, ObservationError
from segue.core.names import match_names
from segue.core.observation import leaves, with_leaf
from segue.core.policy import Observation
from segue.core.spec import Rows, Spec


class Robot(Protocol):
    """Anything with `observe` and `send`.

    It may also have `names`, its joints in its own order; `timestamp`, when the last observation
    was made; and `done`, which ends the run once it is true.
    """

    def observe(self) -> Observation: ...

    def send(self, action: Rows) -> object: ...


class JointOrder:
    """Translates between the robot's order of joints and the policy's, where both have names."""

    def __init__(self, robot: Robot, spec: Spec) -> None:
        space, self._read = spec.actions, spec.observations
        names = getattr(robot, "names", None)
        self._key = space.measured or "state"
        self._order = list(range(space.dim))
        if names is not None and space.names is not None:
            self._order = match_names(space.names, names)
        elif names is not None and len(names) != space.dim:
            raise ConfigError(f"The robot has {len(names)} joints, and the policy {space.dim}.")
        self._same = self._order == sorted(self._order)

    def for_robot(self, action: Rows) -> Rows:
        return action if self._same else action[self._order]

    def for_policy(self, observation: Observation) -> Observation:
        """Reorder the joint positions: the `measured` observation, or else `state`."""
        if self._same:
            return observation
        each, flat = (len(self._order),), dict(leaves(observation))
        for key, value in flat.items():
            read = self._read is None or key in self._read
            if (key == self._key) != (np.shape(value) == each) and (read or key == self._key):
                raise ObservationError(
                    f"The robot's joints are in another order than the policy's, and only "
                    f"{self._key!r}, with one value per joint, can be reordered; {key!r} has shape "
                    f"{np.shape(value)}. Set `measured`, or list the joints in the policy's order."
                )
        if self._key not in flat:
            return observation
        joints = np.asarray(flat[self._key])
        return with_leaf(observation, self._key, joints[np.argsort(self._order)])
