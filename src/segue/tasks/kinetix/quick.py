"""Kinetix's physics with no work spent on bodies that do not touch. It is meant for training.

The stock engine solves all 174 possible contacts on every pass, which suits a GPU. This one solves
those that exist, in the stock engine's order, and is tested against it tick by tick.
"""

import cmath
from collections.abc import Sequence
from itertools import combinations, product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segue.tasks.kinetix import impulses, overlap
from segue.tasks.kinetix.level import (
    BLUE,
    BODIES,
    CONTROLS,
    MOTORS,
    PAIRS,
    POLYGONS,
    RED,
    Level,
    Records,
)
from segue.tasks.kinetix.overlap import clip, compiled, size

PAIR = np.dtype(
    [
        *((name, "i8") for name in ("a", "b", "kind", "slots", "groups", "roles", "solid")),
        ("reach", "f8"),
    ]
)
CONTACT = impulses.CONTACT
WOBBLE = 8e-6
"""Starts differ by this many metres. On `trampoline`, rounding decides how the ball leaves its
ramp, so a policy has to learn each way that the stock engine may take on some machine."""


def _pairs(level: Level) -> Records:
    """The pairs that can touch: two polygons (kind 0), a circle and a polygon, or two circles."""
    bodies, rules = level.bodies, level.rules
    flat, round_ = range(POLYGONS), range(POLYGONS, BODIES)
    kinds = [
        [pair for pair in combinations(flat, 2) if pair[1] >= rules["num_static_fixated_polys"]],
        list(product(round_, flat)),
        list(combinations(round_, 2)),
    ]
    reach = np.where(np.arange(BODIES) < POLYGONS, abs(bodies["vertices"]).max(1), bodies["radius"])
    machine = np.arange(BODIES)  # bodies that joints link, however indirectly, do not collide
    for a, b in level.joints[["a_index", "b_index"]]:
        machine[machine == machine[a]] = machine[b]
    rows = []
    for kind, pairs in enumerate(kinds):
        groups = -(-len(pairs) // rules["solver_batch_size"])
        for a, b in pairs:
            two = bodies[[a, b]]
            if two["active"].all() and (two["collision_mode"].all() or 2 in two["collision_mode"]):
                solid = machine[a] != machine[b] and two["inverse_mass"].any()
                roles = two["role"].prod()
                rows.append((a, b, kind, len(pairs), groups, roles, solid, reach[a] + reach[b]))
    return np.array(rows, PAIR)


class QuickEngine:
    def __init__(self, level: Level) -> None:
        layout = [(name, type(value)) for name, value in level.rules.items()]
        rules = np.array([tuple(level.rules.values())], layout)[0]
        self._level = level
        self._parts = level.bodies, _pairs(level), level.joints, level.thrusters, rules

    def reset(self, seeds: Sequence[int]) -> None:
        self.worlds = self.starts(seeds)

    def starts(self, seeds: Sequence[int]) -> Records:
        worlds = self._level.start(len(seeds))
        # Multiples of the golden ratio spread evenly, whatever the seeds.
        spread = np.asarray(seeds, np.int64) % 10**6 * 0.6180339887 % 1 - 0.5
        worlds["place"] += 1j * WOBBLE * spread[:, None] * self._level.free
        return worlds

    def step(self, rows: NDArray[np.intp], actions: NDArray[Any]) -> NDArray[np.int8]:
        controls = np.zeros((len(rows), CONTROLS))
        controls[:, self._level.controls] = np.clip(actions, self._level.least, 1)
        return _tick(self.worlds, rows, controls, *self._parts)

    def hold(self, actions: NDArray[Any], ticks: int) -> NDArray[np.int8]:
        """Step every world `ticks` times, or until its verdict."""
        verdicts = np.zeros(len(actions), np.int8)
        for _ in range(ticks):
            rows = np.flatnonzero(verdicts == 0)
            verdicts[rows] = self.step(rows, actions[rows])
        return verdicts


@compiled
def _tick(
    worlds: Any,
    rows: Any,
    controls: Any,
    bodies: Any,
    pairs: Any,
    joints: Any,
    thrusters: Any,
    rules: Any,
) -> Any:
    verdicts, contacts = np.zeros(len(rows), np.int8), np.empty(2 * PAIRS, CONTACT)
    turn, corners = np.empty(BODIES, np.complex128), np.empty((BODIES, 4), np.complex128)
    for number, row in enumerate(rows):
        world = worlds[row]
        for _ in range(rules.frame_skip):
            for body in range(BODIES):
                if bodies[body].active:
                    turn[body] = cmath.rect(1.0, world.angle[body])
                    for corner in range(4):
                        offset = turn[body] * bodies[body].vertices[corner]
                        corners[body, corner] = world.place[body] + offset
                    if bodies[body].inverse_mass:
                        world.velocity[body] += rules.gravity * rules.dt
            count, verdict = _find_contacts(world, bodies, pairs, corners, contacts, rules)
            _drive(world, bodies, turn, joints, thrusters, controls[number], rules)
            _solve(world, bodies, turn, joints, contacts[:count], rules)
            _move(world, rules)
            verdicts[number] = verdicts[number] or verdict
    return verdicts


@compiled
def _find_contacts(
    world: Any, bodies: Any, pairs: Any, corners: Any, contacts: Any, rules: Any
) -> tuple[int, int]:
    """Touching pairs are dealt into groups from the last one back, as in the stock engine."""
    count, touching, kind, solved, failed = 0, 0, -1, False, False
    for index in range(len(pairs) - 1, -1, -1):
        pair = pairs[index]
        a, b = bodies[pair.a], bodies[pair.b]
        at_a, at_b = world.place[pair.a], world.place[pair.b]
        if size(at_b - at_a) > pair.reach:
            found = overlap.APART
        elif pair.kind == 0:
            found = overlap.polygons(corners[pair.a], a.n_vertices, corners[pair.b], b.n_vertices)
        elif pair.kind == 1:
            found = overlap.circle_polygon(at_a, a.radius, corners[pair.b], b.n_vertices)
        else:
            found = overlap.circles(at_a, a.radius, at_b, b.radius)
        points, normal, depth, first, second = found
        if points:
            touching, kind = 1 + touching * (kind == pair.kind), pair.kind
            solved, failed = solved or pair.roles == BLUE, failed or pair.roles == RED
        for point in range(2):
            if point < points and pair.solid:
                contact, count = contacts[count], count + 1
                contact.a, contact.b, contact.pair, contact.point = pair.a, pair.b, index, point
                contact.group = 8 * kind + 4 * point + (pair.slots - touching) % pair.groups
                contact.place, contact.normal = second if point else first, normal
                impulses.open_contact(world, bodies, contact, depth, rules)
            else:
                world.contact_push[index, point] = 0
    return count, -1 if failed else int(solved)


@compiled
def _drive(
    world: Any, bodies: Any, turn: Any, joints: Any, thrusters: Any, controls: Any, rules: Any
) -> None:
    twists = [
        impulses.motor_twist(world, bodies, joint, controls[joint.motor_binding], rules)
        * (joint.motor_on and not joint.is_fixed_joint)
        for joint in joints
    ]
    for index, joint in enumerate(joints):
        a, b = joint.a_index, joint.b_index
        push, twist = world.joint_push[index], world.joint_twist[index] + twists[index]
        impulses.shove(world, bodies, a, turn[a] * joint.a_relative_pos, push, twist)
        impulses.shove(world, bodies, b, turn[b] * joint.b_relative_pos, -push, -twist)
    for thruster in thrusters:
        body, power = thruster.object_index, thruster.power * rules.base_thruster_power * rules.dt
        power *= controls[MOTORS + thruster.thruster_binding]
        push = turn[body] * cmath.rect(power, thruster.rotation)
        impulses.shove(world, bodies, body, turn[body] * thruster.relative_position, push, 0.0)


@compiled
def _solve(world: Any, bodies: Any, turn: Any, joints: Any, contacts: Any, rules: Any) -> None:
    """The contacts of one group all see the same velocities."""
    order = np.argsort(contacts.group, kind="mergesort")
    for contact in contacts:
        impulses.apply_contact(world, bodies, contact)
    for _ in range(rules.num_solver_iterations):
        for index, joint in enumerate(joints):
            impulses.hold_joint(world, bodies, turn, joint, index, rules)
        first = 0
        for rank, index in enumerate(order):
            impulses.weigh_contact(world, bodies, contacts[index])
            if rank + 1 == len(order) or contacts[order[rank + 1]].group != contacts[index].group:
                for member in range(first, rank + 1):
                    impulses.apply_contact(world, bodies, contacts[order[member]])
                first = rank + 1
    for contact in contacts:
        world.contact_push[contact.pair, contact.point] = contact.push


@compiled
def _boxed(z: complex, limit: float) -> complex:
    return complex(clip(z.real, -limit, limit), clip(z.imag, -limit, limit))


@compiled
def _move(world: Any, rules: Any) -> None:
    fastest = rules.clip_angular_velocity
    for body in range(BODIES):
        place = world.place[body] + world.velocity[body] * rules.dt
        world.place[body] = _boxed(place, rules.clip_position)
        world.angle[body] += world.spin[body] * rules.dt
        world.velocity[body] = _boxed(world.velocity[body], rules.clip_velocity)
        world.spin[body] = clip(world.spin[body], -fastest, fastest)
