"""A level as NumPy records, and what a policy sees of it. A point in the plane is complex."""

import dataclasses
import hashlib
import json
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segue.core.errors import AssetError
from segue.core.spec import ActionSpace
from segue.tasks.kinetix import SHA256, level_file

POLYGONS, BODIES, JOINTS, PAIRS = 12, 16, 6, 114
"""The slots of every level. Circles follow the polygons."""
MOTORS, CONTROLS = 4, 6
GREEN, BLUE, RED = 1, 2, 3
"""Roles. Green must touch blue, and must not touch red."""
GRAVITY = -9.81j
"""Kinetix uses this whatever a level's file says, and `h17_unicycle`'s says otherwise."""

WORLD = np.dtype(
    [
        ("place", "c16", BODIES),
        ("velocity", "c16", BODIES),
        ("angle", "f8", BODIES),
        ("spin", "f8", BODIES),
        ("joint_push", "c16", JOINTS),
        ("joint_twist", "f8", JOINTS),
        ("contact_push", "c16", (PAIRS, 2)),
    ]
)
"""All that changes in an episode. The pushes are the impulses that start the solver warm."""
Records = NDArray[Any]


def _layout(**kinds: str) -> list[tuple[str, str]]:
    return [(name, kind) for kind, names in kinds.items() for name in names.split()]


BODY = _layout(
    c16="position velocity",
    f8="rotation angular_velocity inverse_mass inverse_inertia friction restitution radius",
    i8="active collision_mode n_vertices role",
)
JOINT = _layout(
    c16="a_relative_pos b_relative_pos",
    f8="rotation min_rotation max_rotation motor_speed motor_power",
    i8="active a_index b_index is_fixed_joint motor_on motor_has_joint_limits motor_binding",
)
THRUSTER = _layout(
    c16="relative_position", f8="rotation power", i8="active object_index thruster_binding"
)


@dataclasses.dataclass(frozen=True)
class Level:
    """The fields of the records, and the `rules`, have Kinetix's names."""

    name: str
    bodies: Records
    joints: Records
    thrusters: Records
    rules: dict[str, Any]

    @cached_property
    def controls(self) -> NDArray[np.intp]:
        """Which of Kinetix's four motors and two thrusters do anything. Only they are actions."""
        driven = self.joints[self.joints["motor_on"] > self.joints["is_fixed_joint"]]
        return np.union1d(driven["motor_binding"], MOTORS + self.thrusters["thruster_binding"])

    @cached_property
    def free(self) -> NDArray[np.bool_]:
        return self.bodies["active"] * self.bodies["inverse_mass"] > 0

    @cached_property
    def least(self) -> NDArray[np.float32]:
        """A motor runs from −1 to 1, and a thruster from 0."""
        return np.where(self.controls < MOTORS, -1, 0).astype(np.float32)

    @cached_property
    def actions(self) -> ActionSpace:
        return ActionSpace(len(self.controls), "delta", low=tuple(self.least.tolist()), high=1.0)

    def start(self, count: int) -> Records:
        worlds = np.zeros(count, WORLD)
        worlds["place"], worlds["velocity"] = self.bodies["position"], self.bodies["velocity"]
        worlds["angle"], worlds["spin"] = self.bodies["rotation"], self.bodies["angular_velocity"]
        return worlds

    def observe(self, worlds: Records) -> NDArray[np.float32]:
        """The entries of Kinetix's flat observation that can change: seven for each free body."""
        place, velocity, angle, spin = (
            worlds[name][:, self.free] for name in ("place", "velocity", "angle", "spin")
        )
        motion = [place.real, place.imag, velocity.real, velocity.imag, np.tanh(spin / 10)]
        features = np.stack([*motion, np.sin(angle), np.cos(angle)], -1, dtype=np.float32)
        return np.nan_to_num(features.clip(-10, 10)).reshape(len(worlds), -1)

    def distance(self, worlds: Records) -> NDArray[np.float64]:
        """From green to blue, summed over such pairs."""
        green, blue = (worlds["place"][:, self.bodies["role"] == role] for role in (GREEN, BLUE))
        return np.abs(green[:, :, None] - blue[:, None]).sum((1, 2))


def _unnumbered(entries: dict[str, Any]) -> Any:
    """Kinetix writes an array as an object with the keys "0", "1", …. One of two is a point."""
    if "0" not in entries:
        return entries
    return complex(*entries.values()) if len(entries) == 2 else list(entries.values())


def _records(rows: list[dict[str, Any]], layout: list[Any]) -> Records:
    return np.array([tuple(row[name] for name, *_ in layout) for row in rows], layout)


@cache
def load_level(name: str) -> Level:
    content = (path := level_file(name)).read_bytes()
    if hashlib.sha256(content).hexdigest() != SHA256[name]:
        raise AssetError(
            f"{path} is not the paper's level: its checksum differs. (Kinetix has other levels of "
            "the same names.) Remove the file, and the right one is fetched."
        )
    file = json.loads(content, object_hook=_unnumbered)
    state = file["env_state"]
    bodies = _records(state["polygon"] + state["circle"], [*BODY, ("vertices", "c16", 4)])
    bodies["role"] *= bodies["active"]
    joints, thrusters = _records(state["joint"], JOINT), _records(state["thruster"], THRUSTER)
    rules = file["env_params"] | file["static_env_params"] | {"gravity": GRAVITY}
    joints, thrusters = joints[joints["active"] > 0], thrusters[thrusters["active"] > 0]
    return Level(name, bodies, joints, thrusters, rules)
