"""The console's controls, and the one `Command` that they add up to."""

import html
import math
import threading
from dataclasses import replace
from importlib import resources
from typing import Any

import numpy as np

from segue.core.errors import SegueError, needs_extra
from segue.g1 import robot
from segue.g1.command import RANGES, Command
from segue.g1.console.scene import Scene
from segue.g1.console.session import Session

with needs_extra("g1-sim"):
    import viser

CENTRED = "0 0 0 0"
RISE_PER_S = 0.25
STANDING_HEIGHT = 0.75
PUSHES = {"Ahead": 0.0, "Back": math.pi, "Left": math.pi / 2, "Right": -math.pi / 2}
_PICK = "Pick one…"
_LOW, _HIGH = np.transpose([RANGES[axis] for axis in ("vx", "vy", "wz")])


def read_stick(text: str) -> np.ndarray:
    """Forward, left, turn and rise, each from −1 to 1. Anything else is a stick at rest."""
    try:
        axes = np.array(text.split(), float).reshape(4)
    except ValueError:
        return np.zeros(4)
    return np.nan_to_num(axes).clip(-1, 1)


def velocity_of(stick: np.ndarray) -> tuple[float, ...] | None:
    """Full deflection is the fastest that the policy was trained for."""
    axes = stick[:3]
    return tuple(axes * np.where(axes > 0, _HIGH, -_LOW)) if axes.any() else None


class Panel:
    """Callbacks run on viser's threads. Each reads all the controls, so any order will do."""

    def __init__(self, server: viser.ViserServer, session: Session, scene: Scene) -> None:
        self._session, self._scene, self._lock = session, scene, threading.RLock()
        self._taster = session.controller.fork()
        self._texts = ("stand", "walk")
        self._refusal = ""
        self._destination: tuple[float, float] | None = None
        self._add_words(server.gui)
        self._add_steering(server.gui)
        self._add_world(server.gui)
        self._readout = server.gui.add_html("")
        server.scene.on_click()(self._walk_to)
        server.on_client_disconnect(lambda _: setattr(self._stick, "value", CENTRED))

    def _add_words(self, gui: viser.GuiApi) -> None:
        with gui.add_form(None) as form:
            self._text: Any = gui.add_text("Command", self._texts[0], hint="Type, then press Enter")
            self._second: Any = gui.add_text(
                "Blend with", self._texts[1], hint="Type, then press Enter"
            )
        form.on_submit(lambda _: self._say())
        self._blend: Any = gui.add_slider("Blend", 0.0, 1.0, 0.05, 0.0)
        self._blend.on_update(lambda _: self._apply())
        self._known: Any = gui.add_dropdown("Known", [_PICK, *self._session.controller.behaviours])
        self._known.on_update(lambda _: self._pick())
        self._complaint = gui.add_html("")

    def _add_steering(self, gui: viser.GuiApi) -> None:
        self._stick = gui.add_text("Stick", CENTRED)
        self._stick.on_update(lambda _: self._apply())
        frame = resources.files(__package__).joinpath("stick.html").read_text("utf-8")
        gui.add_html(
            '<iframe title="Sticks" style="border: 0; width: 100%; height: 100px" '
            f'srcdoc="{html.escape(frame)}"></iframe>'
        )
        self._holds_height: Any = gui.add_checkbox("Steer height", False)
        self._holds_height.on_update(lambda _: self._apply())
        self._height: Any = gui.add_slider("Height (m)", *RANGES["height"], 0.01, STANDING_HEIGHT)
        self._height.on_update(lambda _: setattr(self._holds_height, "value", True))
        self._height.on_update(lambda _: self._apply())

    def _add_world(self, gui: viser.GuiApi) -> None:
        session = self._session
        newtons = gui.add_slider("Force (N)", 50, 500, 10, 150)
        pushes = gui.add_button_group("Push", list(PUSHES))
        pushes.on_click(lambda _: session.push(newtons.value, PUSHES[pushes.value]))
        paused = gui.add_checkbox("Pause", False)
        paused.on_update(lambda _: setattr(session, "paused", paused.value))
        gui.add_button("Reset").on_click(lambda _: self._reset())

    def _pick(self) -> None:
        if (name := self._known.value) != _PICK:
            self._text.value, self._known.value = name, _PICK
            self._say()

    def _say(self) -> None:
        texts = self._text.value, self._second.value.strip() or self._text.value
        try:  # outside the lock, since new words may have to wait for the text encoder
            for text in texts:
                self._taster.command = Command(text)
        except SegueError as error:
            with self._lock:
                self._refusal = str(error)
                self._apply()
            return
        with self._lock:
            self._refusal = ""
            if texts[0] != self._texts[0]:
                self._destination, self._blend.value = None, 0.0
            self._texts = texts
            self._apply()

    def _walk_to(self, click: viser.SceneClickEvent) -> None:
        if point := self._scene.on_floor(click.ray_origin, click.ray_direction):
            with self._lock:
                self._destination = point
                self._apply()

    def _reset(self) -> None:
        with self._lock:
            self._destination, self._texts, self._refusal = None, ("stand", self._texts[1]), ""
            self._text.value, self._second.value = self._texts
            self._blend.value, self._holds_height.value = 0.0, False
            self._apply()
        self._session.reset()

    def _apply(self) -> None:
        with self._lock:
            if velocity := velocity_of(read_stick(self._stick.value)):
                self._destination = None
            first, second = self._texts
            blend, controller = self._blend.value, self._session.controller
            command = Command(
                first,
                velocity,
                None,
                self._destination,
                blend_text=second if blend else None,
                blend=blend,
            )
            height = self._height.value if self._holds_height.value else None
            try:
                controller.command = replace(command, height=height)
                self._complain(self._refusal)
            except SegueError as error:  # a clip's height cannot be steered, but the rest applies
                controller.command = command
                self._complain(self._refusal or str(error))

    def _complain(self, problem: str) -> None:
        self._complaint.content = problem and _block(
            html.escape(problem), "color: #c92a2a", "alert"
        )

    def refresh(self, elapsed_s: float) -> None:
        """Follow the height stick, and show the figures."""
        if rise := read_stick(self._stick.value)[3]:
            change = math.copysign(max(abs(rise) * RISE_PER_S * elapsed_s, 0.01), rise)
            self._height.value = round(
                float(np.clip(self._height.value + change, *RANGES["height"])), 2
            )
        session, controller = self._session, self._session.controller
        steered = controller.command.velocity or (
            controller.command.destination and not controller.arrived
        )
        root = session.plant.root()[0]
        policy_ms = np.percentile(session.policy_s or [0], [50, 99]) * 1e3
        rows = {
            "Doing": controller.behaviour + (", steered" if steered else ""),
            "Speed": "{:+.2f}, {:+.2f} m/s, {:+.2f} rad/s".format(*root[[6, 7, 11]]),
            "Pelvis": f"{root[2]:.2f} m high, {session.falls} falls",
            "Policy": "{:.2f} ms, p99 {:.2f} ms".format(*policy_ms),
            "Physics": f"{np.median(session.physics_s or [0]) * 1e3:.2f} ms",
            "Rate": "paused" if session.paused else f"{session.hz:.1f} of {robot.HZ} Hz",
        }
        cells = "".join(
            f"<b>{name}</b><span>{html.escape(row)}</span>" for name, row in rows.items()
        )
        grid = "display: grid; grid-template-columns: 5em 1fr; font-variant-numeric: tabular-nums"
        self._readout.content = _block(cells, grid, "status") + _block(
            "Click the floor to walk there.", "opacity: 0.6", "note"
        )


def _block(content: str, style: str, role: str) -> str:
    return f'<div role="{role}" style="padding: 4px 12px; font-size: 12px; {style}">{content}</div>'
