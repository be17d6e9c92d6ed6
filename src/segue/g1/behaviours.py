"""The catalogue: what the humanoid can be asked to do, and what its teachers then aim for."""

from dataclasses import dataclass
from typing import Any

from segue.g1 import robot
from segue.g1.goals import OVERHEAD, SIDEWAYS, WALK_SPEED, goal
from segue.g1.wordings import WORDINGS


@dataclass(frozen=True)
class Behaviour:
    """A goal that is held for as long as it is asked for, or a clip that plays once.

    Args:
        name: Also the first of its wordings.
        wordings: Ways to ask for it, for training.
        held_out: Others, for evaluation alone.
        goal: See `goals`. None for a clip.
        mirror: The name of its mirror image. None for a clip.
        clip: The name of a public clip.
        ticks: How much of the clip is played.
    """

    name: str
    wordings: tuple[str, ...]
    held_out: tuple[str, ...] = ()
    goal: tuple[float, ...] | None = None
    mirror: str | None = None
    clip: str | None = None
    ticks: int = 0

    @property
    def seconds(self) -> float | None:
        return None if self.goal else self.ticks * robot.DT

    @property
    def steerable(self) -> bool:
        return self.goal is not None

    @property
    def plain(self) -> bool:
        """Whether it is nothing but a velocity: normal height, and arms at rest."""
        return self.goal is not None and self.goal[3:] == goal()[3:]

    def describe(self) -> dict[str, Any]:
        """What a dataset records of it."""
        names = ("name", "wordings", "held_out", "mirror", "seconds", "steerable", "plain")
        return {name: getattr(self, name) for name in names}


def _behaviour(template: str, side: str = "", **fields: Any) -> Behaviour:
    other, way = ("right", "counterclockwise") if side == "left" else ("left", "clockwise")
    wordings, held_out = (
        tuple(" ".join(one.split()) for one in text.format(side=side, way=way).split(";"))
        for text in WORDINGS[template]
    )
    name = template.format(side=side)
    mirror = template.format(side=other) if "goal" in fields else None
    return Behaviour(name, (name, *wordings), held_out, mirror=mirror, **fields)


BEHAVIOURS = (
    _behaviour("stand", goal=goal()),
    _behaviour("walk", goal=goal(vx=WALK_SPEED)),
    _behaviour("jog", goal=goal(vx=1.5)),
    _behaviour("walk backward", goal=goal(vx=-0.5)),
    _behaviour("side-step {side}", "left", goal=goal(vy=0.4)),
    _behaviour("side-step {side}", "right", goal=goal(vy=-0.4)),
    _behaviour("turn {side}", "left", goal=goal(wz=0.9)),
    _behaviour("turn {side}", "right", goal=goal(wz=-0.9)),
    _behaviour("squat", goal=goal(height=0.52)),
    _behaviour("crouch-walk", goal=goal(vx=0.5, height=0.64)),
    _behaviour("raise both hands", goal=goal(left=OVERHEAD, right=OVERHEAD)),
    _behaviour("raise {side} hand", "left", goal=goal(left=OVERHEAD)),
    _behaviour("raise {side} hand", "right", goal=goal(right=OVERHEAD)),
    _behaviour("spread arms", goal=goal(left=SIDEWAYS, right=SIDEWAYS)),
    _behaviour("carry a box", clip="kimodo_02", ticks=200),
    _behaviour("pick something up", clip="kimodo_03", ticks=249),
    _behaviour("walk and wave", clip="kimodo_04", ticks=247),
    _behaviour("jog in a circle", clip="kimodo_05", ticks=300),
    _behaviour("put it on a shelf", clip="kimodo_08", ticks=250),
)
