"""The robot, its predicted future, its destination and any push, drawn with viser."""

import math
import socket
from collections.abc import Sequence
from typing import Any

import numpy as np

from segue.core.checks import check_int
from segue.core.errors import needs_extra
from segue.g1 import robot

with needs_extra("g1-sim"):
    import mujoco
    import viser

CELL_M = 0.007
"""Vertices this close are merged, which leaves about a seventh of the triangles."""
ROAM_M, FOLLOW = 0.45, 0.2
"""The robot strays this far from the middle. The view makes up this share of the rest per frame."""
TEAL, ORANGE, RED, BLUE = (0, 158, 150), (240, 140, 20), (220, 50, 47), (60, 110, 230)
_TRAIL_COLOURS = np.array([BLUE, ORANGE, ORANGE, BLUE, TEAL, TEAL], np.uint8)


def open_server(host: str, port: int) -> viser.ViserServer:
    """If the port is taken, the next free one is used."""
    check_int("port", port, 0, 65535)
    with socket.create_server((host, 0)):  # viser would wait for ever on an address it cannot bind
        pass
    server = viser.ViserServer(host, port, label="Segue: Unitree G1", verbose=False)
    server.gui.configure_theme(show_logo=False, show_share_button=False)
    server.gui.main_panel.dock_right()
    server.initial_camera.position, server.initial_camera.look_at = (1.5, -2.6, 1.6), (0, 0, 0.6)
    server.initial_camera.fov = math.radians(45)
    return server


def address_of(server: viser.ViserServer) -> str:
    return f"http://{server.get_host()}:{server.get_port()}"


def simplified(vertices: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mesh with one vertex for each occupied cell of a grid."""
    cells = np.floor(vertices / CELL_M).astype(np.int64) @ [1, 1 << 20, 1 << 40]
    _, merged, counts = np.unique(cells, return_inverse=True, return_counts=True)
    centres = np.stack([np.bincount(merged, axis) for axis in vertices.T], 1) / counts[:, None]
    faces = merged[faces]
    return centres, faces[(faces != np.roll(faces, 1, axis=1)).all(axis=1)]


class Scene:
    """The world slides under a fixed camera, so that a viewer's own orbit and zoom are kept."""

    def __init__(self, server: viser.ViserServer, model: mujoco.MjModel) -> None:
        self._server, self._model, self._data = server, model, mujoco.MjData(model)
        self.centre = np.zeros(2)
        """The point of the floor that is in the middle of the view."""
        scene = server.scene
        # Shadow maps and an environment map make a frame six times dearer where there is no GPU.
        scene.configure_default_lights(cast_shadow=False)
        scene.configure_environment_map(None)
        scene.add_light_hemisphere(
            "/sky", ground_color=(90, 90, 100), intensity=3.5, position=(0, 0, 1)
        )
        self._world = scene.add_frame("/world", show_axes=False)
        scene.add_grid(
            "/world/floor",
            infinite_grid=True,
            fade_distance=16,
            cell_size=1,
            section_color=(170, 170, 170),
            shadow_opacity=0,
        )
        self._parts = {
            geom: self._add_part(geom)
            for geom in np.flatnonzero(model.geom_type == mujoco.mjtGeom.mjGEOM_MESH).tolist()
        }
        self._ahead = scene.add_frame("/world/future", show_axes=False, visible=False)
        self._trails = scene.add_line_segments(
            "/world/future/trails", np.zeros((1, 2, 3)), TEAL, thickness=0.014
        )
        self._ends = scene.add_point_cloud(
            "/world/future/ends",
            np.zeros((len(_TRAIL_COLOURS), 3)),
            _TRAIL_COLOURS,
            point_size=0.03,
            point_shape="circle",
        )
        self._shadow = scene.add_cylinder("/world/shadow", 0.22, 0.002, (0, 0, 0), opacity=0.08)
        self._flag = scene.add_cylinder("/world/destination", 0.16, 0.01, TEAL, visible=False)
        self._arrow = scene.add_arrows(
            "/world/push", np.array([[[-0.75, 0, 0], [-0.12, 0, 0]]]), RED, visible=False
        )

    def _add_part(self, geom: int) -> viser.MeshHandle:
        model = self._model
        mesh, material = model.geom_dataid[geom], model.geom_matid[geom]
        vertices = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]]
        faces = model.mesh_face[model.mesh_faceadr[mesh] :][: model.mesh_facenum[mesh]]
        colour = model.geom_rgba[geom] if material < 0 else model.mat_rgba[material]
        return self._server.scene.add_mesh_simple(
            f"/world/part{geom}",
            *simplified(vertices, faces),
            color=(colour[:3] * 255).astype(np.uint8),
            flat_shading=True,
            side="double",
        )

    def draw(
        self,
        qpos: np.ndarray,
        force: np.ndarray,
        future: Any = None,
        destination: Sequence[float] | None = None,
    ) -> None:
        """`future` is the controller's."""
        data = self._data
        data.qpos[:] = qpos
        mujoco.mj_kinematics(self._model, data)
        away = qpos[:2] - self.centre
        if (distance := np.hypot(*away)) > ROAM_M:
            self.centre = self.centre + away * FOLLOW * (1 - ROAM_M / distance)
        with self._server.atomic():
            self._world.position = np.r_[-self.centre, 0]
            for geom, part in self._parts.items():
                quat = np.empty(4)
                mujoco.mju_mat2Quat(quat, data.geom_xmat[geom])
                part.position, part.wxyz = data.geom_xpos[geom].copy(), quat
            self._shadow.position = (qpos[0], qpos[1], 0.002)
            self._ahead.visible = future is not None
            if future is not None:
                self._draw_future(qpos, future)
            self._flag.visible = destination is not None
            if destination is not None:
                self._flag.position = (destination[0], destination[1], 0.005)
            self._arrow.visible = pushed = bool(force.any())
            if pushed:
                self._arrow.position = qpos[:3].copy()
                self._arrow.wxyz = _yawed(math.atan2(force[1], force[0]))

    def _draw_future(self, qpos: np.ndarray, future: Any) -> None:
        self._ahead.position = (qpos[0], qpos[1], 0)
        self._ahead.wxyz = _yawed(float(robot.heading(qpos[3:7])))
        paths = np.concatenate([future.root[:, None], future.bodies], axis=1, dtype=np.float32)
        segments = np.stack([paths[:-1], paths[1:]], axis=2)
        colours = np.broadcast_to(_TRAIL_COLOURS[:, None], segments.shape)
        self._trails.points = segments.reshape(-1, 2, 3)
        self._trails.colors = colours.reshape(-1, 2, 3)
        self._ends.points = paths[-1]

    def on_floor(self, origin: Any, direction: Any) -> tuple[float, float] | None:
        """Where in the world a ray from the camera meets the floor, if within 50 m."""
        if origin[2] <= 0 or direction[2] * 50 >= -origin[2]:
            return None
        x, y = self.centre + origin[:2] - origin[2] / direction[2] * np.array(direction[:2])
        return float(x), float(y)


def _yawed(angle: float) -> tuple[float, float, float, float]:
    return math.cos(angle / 2), 0.0, 0.0, math.sin(angle / 2)
