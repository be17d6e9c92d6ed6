"""The console: a session, its picture and its controls on one web server."""

from typing import TYPE_CHECKING

from segue.control.pacing import ticks
from segue.g1 import robot
from segue.g1.console.panel import Panel
from segue.g1.console.scene import Scene, address_of, open_server
from segue.g1.console.session import Session
from segue.g1.plant import Plant

if TYPE_CHECKING:
    from segue.g1.controller import Controller

FRAME_TICKS, READOUT_TICKS = 2, 10


class Console:
    """Serves from the moment that it is made. The robot moves only in `run` or `advance`."""

    def __init__(self, controller: "Controller", host: str = "127.0.0.1", port: int = 8080) -> None:
        self.session = Session(controller, Plant(meshes=True))
        self.server = open_server(host, port)
        self.url = address_of(self.server)
        self.scene = Scene(self.server, self.session.plant.model)
        self.panel = Panel(self.server, self.session, self.scene)
        self._turns = 0

    def run(self) -> None:
        """In real time, until interrupted."""
        for _ in ticks(robot.HZ):
            self.advance()

    def advance(self, count: int = 1) -> None:
        for _ in range(count):
            self.session.tick()
            self._turns += 1
            if self._turns % FRAME_TICKS == 0:
                self._draw()
            if self._turns % READOUT_TICKS == 0:
                self.panel.refresh(READOUT_TICKS * robot.DT)

    def close(self) -> None:
        self.server.stop()

    def _draw(self) -> None:
        session, controller = self.session, self.session.controller
        destination = controller.command.destination
        self.scene.draw(session.plant.qpos[0], session.force, controller.future, destination)
