"""A LIBERO scene as flat shapes, seen from across the table."""

import itertools
from typing import Any

import numpy as np

from segue.core.task import Scene, Shape
from segue.tasks.libero.simulator import Simulator

CORNERS = np.array(list(itertools.product((-1, 1), repeat=3)))
WIDTH, HEIGHT, BELOW = 0.9, 0.5, 0.03
"""The view, in metres, and how much of it lies under the table's top."""


def outline(simulator: Simulator) -> Scene:
    """The convex outline of the boxes round each body's collision shapes."""
    from scipy.spatial import ConvexHull

    model, data, env = simulator.model, simulator.data, simulator.env
    solid = np.flatnonzero(model.geom_contype | model.geom_conaffinity)
    boxes = model.geom_aabb[solid, None, :3] + CORNERS * model.geom_aabb[solid, None, 3:]
    axes = data.geom_xmat[solid].reshape(-1, 3, 3)
    corners = (data.geom_xpos[solid, None] + boxes @ axes.swapaxes(1, 2))[..., 1:]
    item, place = env.obj_of_interest[0], env.obj_of_interest[-1]
    others = tuple(name for name in env.obj_body_id if name not in (item, place))
    shapes, owners = [], model.geom_bodyid[solid]
    roles: Any = {"obstacle": others, "goal": place, "object": item, "robot": "gripper0"}
    names = {body: model.body(body).name for body in np.unique(owners)}
    for role, prefix in roles.items():
        for body in (body for body, name in names.items() if name.startswith(prefix)):
            points = corners[owners == body].reshape(-1, 2)
            hull = points[ConvexHull(points).vertices].round(4)
            shapes.append(Shape(role, [(y, z) for y, z in hull.tolist()]))
    bottom = float(env.workspace_offset[2]) - BELOW
    return Scene((-WIDTH / 2, bottom, WIDTH / 2, bottom + HEIGHT), shapes)
