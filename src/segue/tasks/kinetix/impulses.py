"""The impulses of motors, joints and contacts, for the quick engine.

`world` is a `WORLD` record, `bodies` the level's, `turn` each body's rotation as a unit complex
number, and `rules` Kinetix's constants.
"""

import math
from typing import Any

import numpy as np

from segue.tasks.kinetix.overlap import clip, compiled, cross, size, unit

CONTACT = np.dtype(
    [
        *((name, "i8") for name in ("a", "b", "pair", "point", "group")),
        *((name, "c16") for name in ("place", "normal", "push", "change")),
        ("target", "f8"),
        ("friction", "f8"),
    ]
)
"""`push` is the impulse so far, along the normal (real) and across it. `target` is the speed at
which the bodies should part."""


@compiled
def shove(world: Any, bodies: Any, body: int, arm: complex, push: complex, twist: float) -> None:
    world.velocity[body] += push * bodies[body].inverse_mass
    world.spin[body] += (cross(arm, push) + twist) * bodies[body].inverse_inertia


@compiled
def parting(world: Any, a: int, b: int, place: complex) -> complex:
    """The velocity of b relative to a, at `place`."""
    of_a = world.velocity[a] + 1j * world.spin[a] * (place - world.place[a])
    return world.velocity[b] + 1j * world.spin[b] * (place - world.place[b]) - of_a


@compiled
def _or_one(x: float) -> float:
    return x if x else 1.0


@compiled
def motor_twist(world: Any, bodies: Any, joint: Any, action: float, rules: Any) -> float:
    """A motor pulls towards a speed, weakens next to a limit, and is limp at exactly zero."""
    a, b, margin = joint.a_index, joint.b_index, rules.motor_joint_limit
    if not action:
        return 0.0
    excess = world.spin[b] - world.spin[a] - joint.motor_speed * action * rules.base_motor_speed
    power = rules.base_motor_power * joint.motor_power * rules.dt
    bend = world.angle[b] - world.angle[a] - joint.rotation
    past = bend - clip(bend, joint.min_rotation + margin, joint.max_rotation - margin)
    if joint.motor_has_joint_limits and past * action > 0:
        power *= max(0.0, 1 - abs(past) / margin)
    inertia = 1 / _or_one(bodies[a].inverse_inertia + bodies[b].inverse_inertia)
    return power * inertia * math.tanh(excess * rules.motor_decay_coefficient)


@compiled
def hold_joint(world: Any, bodies: Any, turn: Any, joint: Any, index: int, rules: Any) -> None:
    """One pass that pulls a joint's two anchors together, and keeps it within its angles."""
    a, b = joint.a_index, joint.b_index
    ease_a, ease_b = bodies[a].inverse_mass, bodies[b].inverse_mass
    arm_a, arm_b = turn[a] * joint.a_relative_pos, turn[b] * joint.b_relative_pos
    gap = world.place[b] + arm_b - world.place[a] - arm_a
    share = ease_a / (ease_a + ease_b)
    slip = parting(world, a, b, world.place[a] + arm_a + share * gap)
    way = unit(slip)
    give = ease_a + cross(arm_a, way) ** 2 * bodies[a].inverse_inertia
    give += ease_b + cross(arm_b, way) ** 2 * bodies[b].inverse_inertia
    push = (slip + rules.baumgarte_coefficient_joints_v * gap) * (rules.joint_stiffness / give)
    shove(world, bodies, a, arm_a, push, 0.0)
    shove(world, bodies, b, arm_b, -push, 0.0)
    world.joint_push[index] += push
    world.place[a] += rules.baumgarte_coefficient_joints_p * share * gap
    world.place[b] -= rules.baumgarte_coefficient_joints_p * (1 - share) * gap

    bend, rate = world.angle[b] - world.angle[a] - joint.rotation, world.spin[b] - world.spin[a]
    past = bend - clip(bend, joint.min_rotation, joint.max_rotation)
    if joint.is_fixed_joint:
        rate += rules.baumgarte_coefficient_fjoint_av * bend
    elif joint.motor_has_joint_limits and past * rate > 0:
        rate += rules.baumgarte_coefficient_rjoint_limit_av * past
    else:
        return
    twist = rate / _or_one(bodies[a].inverse_inertia + bodies[b].inverse_inertia)
    shove(world, bodies, a, 0j, 0j, twist)
    shove(world, bodies, b, 0j, 0j, -twist)
    world.joint_twist[index] += twist * joint.is_fixed_joint


@compiled
def weigh_contact(world: Any, bodies: Any, contact: Any) -> None:
    """Find the change of impulse that stops a contact from closing and, up to friction, sliding."""
    a, b, back = bodies[contact.a], bodies[contact.b], contact.normal.conjugate()
    arm_a = (contact.place - world.place[contact.a]) * back
    arm_b = (contact.place - world.place[contact.b]) * back
    speed = parting(world, contact.a, contact.b, contact.place) * back
    ease = a.inverse_mass + b.inverse_mass
    along = ease + a.inverse_inertia * arm_a.imag**2 + b.inverse_inertia * arm_b.imag**2
    across = ease + a.inverse_inertia * arm_a.real**2 + b.inverse_inertia * arm_b.real**2
    coupling = a.inverse_inertia * arm_a.real * arm_a.imag
    coupling += b.inverse_inertia * arm_b.real * arm_b.imag
    pressing = max(contact.push.real + (contact.target - speed.real) / along, 0.0)
    sliding = speed.imag - coupling * (pressing - contact.push.real)
    grip = contact.friction * pressing
    push = complex(pressing, clip(contact.push.imag - sliding / across, -grip, grip))
    contact.change, contact.push = push - contact.push, push


@compiled
def apply_contact(world: Any, bodies: Any, contact: Any) -> None:
    push = contact.change * contact.normal
    shove(world, bodies, contact.a, contact.place - world.place[contact.a], -push, 0.0)
    shove(world, bodies, contact.b, contact.place - world.place[contact.b], push, 0.0)


@compiled
def open_contact(world: Any, bodies: Any, contact: Any, depth: float, rules: Any) -> None:
    """Work out what stays the same over the solver's passes."""
    a, b = bodies[contact.a], bodies[contact.b]
    closing = parting(world, contact.a, contact.b, contact.place) * contact.normal.conjugate()
    contact.target = rules.baumgarte_coefficient_collision / rules.dt * max(depth - rules.slop, 0.0)
    contact.target -= closing.real * min(a.restitution, b.restitution)
    contact.friction = rules.base_friction * size(complex(a.friction, b.friction))
    contact.push = contact.change = world.contact_push[contact.pair, contact.point]
