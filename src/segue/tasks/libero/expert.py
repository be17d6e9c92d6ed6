"""A scripted expert for the Spatial suite: pinch the bowl's rim, and set it on the plate.

Its action depends on the poses alone, with no phase or timer, so it recovers from a push or a
missed grasp, and a policy that sees those poses can copy it.
"""

import numpy as np

from segue.tasks.libero.simulator import Poses, Simulator, Vector

BOTH, FAR, DRAWER = (90, -90), (90,), (154, -26)
BEARINGS = (BOTH, FAR, BOTH, BOTH, DRAWER, BOTH, FAR, BOTH, BOTH, FAR)
"""For each task, the sides of the bowl that the hand can reach, in degrees from the x axis."""

RIM = 0.044
GRIP_HEIGHT = 0.028
"""Where the fingers meet, from the centre of the bowl's base."""
CLEARANCE = 0.075
"""The height above its target at which the hand, or the bowl, travels."""
FURNITURE_Y, FURNITURE_TOP = 0.02, 1.14
"""The cabinet and its open drawer lie on the near side of this y, and below this height."""
HIGH = 1.0
"""A bowl above this height is in or on the cabinet."""
OPEN, SHUT = 0.07, 0.015
"""The gap between the fingers."""
METRES, RADIANS = 0.032, 0.6
"""The error that gets a full command."""

NOISE = np.array([1, 1, 1, 0.25, 0.25, 0.25, 0])
MOST_WANDER, WANDER_MEMORY = 0.2, 0.75
"""The largest spread of the noise on a command, and the share of it that lasts to the next tick."""
PROMPTNESS = 0.6
"""The chance on each tick that the gripper does as the expert means."""
SHOVED, SHOVE, SHOVE_AT, SHOVE_TICKS = 0.4, 0.5, (18, 50), (3, 8)
"""The share of demonstrations that begin after a shove, its spread, its tick and its length."""


def demonstrate(
    simulator: Simulator, bearing_deg: float, generator: np.random.Generator, ticks: int
) -> list[tuple[Poses, Vector]]:
    """What was seen and then done on each tick, or nothing if the attempt failed.

    The hand wanders as a person's would, and the record has the commands that really ran. So a
    policy learns how the start of a chunk changes its rest, which is what RTC asks of it.
    """
    if generator.random() < SHOVED:
        for _ in range(generator.integers(*SHOVE_AT)):
            simulator.step(act(simulator.poses(), bearing_deg))
        shove = SHOVE * NOISE * generator.standard_normal(len(NOISE))
        shove[6] = generator.choice((-1, 1))
        for _ in range(generator.integers(*SHOVE_TICKS)):
            simulator.step(shove)
    spread = generator.uniform(0, MOST_WANDER) * np.sqrt(1 - WANDER_MEMORY**2) * NOISE
    wander, shown = np.zeros(len(NOISE)), list[tuple[Poses, Vector]]()
    for _ in range(ticks):
        wander = WANDER_MEMORY * wander + spread * generator.standard_normal(len(NOISE))
        poses = simulator.poses()
        action = np.clip(act(poses, bearing_deg) + wander, -1, 1)
        if shown and generator.random() > PROMPTNESS:
            action[6] = shown[-1][1][6]
        shown.append((poses, action))
        if simulator.step(action):
            return shown
    return []


def act(poses: Poses, bearing_deg: float) -> Vector:
    """Seven numbers in [−1, 1]."""
    side = np.array([np.cos(np.radians(bearing_deg)), np.sin(np.radians(bearing_deg)), 0])
    to_rim = poses.item + RIM * side + (0, 0, GRIP_HEIGHT) - poses.hand
    gap, off = poses.fingers[0] - poses.fingers[1], np.linalg.norm(to_rim)
    if gap < SHUT and off < 0.035:
        move, grip = _carry(poses), 1.0
    else:
        move = _funnel(to_rim, narrow=0.014)
        # Once they are closing, it takes a larger error to open the fingers again.
        grip = 1.0 if off < (0.014 if gap > OPEN else 0.025) else -1.0
        if grip < 0 and gap < OPEN:
            move[2] = max(move[2], 0.0)
    move /= max(METRES, np.abs(move).max())
    return np.array([*move, *np.clip(_turn(poses.hand_axes, side) / RADIANS, -0.5, 0.5), grip])


def _funnel(to_target: Vector, narrow: float) -> Vector:
    """Stay above a cone whose tip is the target, and rise before crossing when under it."""
    across = float(np.linalg.norm(to_target[:2]))
    rise = to_target[2] + np.clip(2 * (across - narrow), 0, CLEARANCE)
    pace = np.clip(1 - (rise - 0.015) / 0.03, 0, 1)
    flat = to_target[:2] * min(1, 1.5 * METRES / max(across, 1e-9))
    return np.array([*(pace * flat), max(rise, -1.5 * METRES)])


def _carry(poses: Poses) -> Vector:
    to_plate = poses.place - poses.item
    if poses.item[2] > HIGH and poses.item[1] < FURNITURE_Y:
        to_plate[2] = FURNITURE_TOP + 0.02 - CLEARANCE - poses.item[2]
    else:
        to_plate[2] -= 0.005
    return _funnel(to_plate, narrow=0.02)


def _turn(axes: Vector, side: Vector) -> Vector:
    """The rotation that points the hand down, with its fingers across the rim."""
    across = side if side[1] > 0 else -side
    down = np.array([0, 0, -1.0])
    wanted = np.stack([across, np.cross(down, across), down])
    return 0.5 * np.cross(axes.T, wanted).sum(0)
