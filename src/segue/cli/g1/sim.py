"""`segue g1 sim`."""

from contextlib import ExitStack, closing
from pathlib import Path

from segue.core.checks import check_int, check_positive
from segue.core.files import check_writable, write_json

FRAME_STATES = 8


def main(
    domain: int = 0,
    duration: float | None = None,
    view: bool = False,
    seed: int = 0,
    json: Path | None = None,
) -> None:
    """Simulate a G1 behind the robot's own DDS topics, on the loopback interface alone.

    Args:
        domain: The DDS domain.
        duration: End after this many simulated seconds. By default, on Ctrl-C.
        view: Serve a page that shows the robot.
        seed: Picks the sensors' noise.
        json: Write the final figures here.
    """
    from segue.g1.onboard.bus import LOOPBACK, Bus, Network
    from segue.g1.onboard.deploy import noted_signals
    from segue.g1.onboard.simulator import Simulator
    from segue.g1.plant import Plant

    network = Network(LOOPBACK, domain)
    check_int("seed", seed, least=0)
    if duration is not None:
        check_positive("The duration", duration)
    if json:
        check_writable(json)
    plant = Plant(meshes=view)
    with ExitStack() as stack:
        if view:
            from segue.g1.console.scene import Scene, address_of, open_server

            server = open_server("127.0.0.1", 8080)
            stack.callback(server.stop)
            scene = Scene(server, plant.model)
            print(f"The robot is shown at {address_of(server)}.")
        simulator = Simulator(stack.enter_context(closing(Bus(network))), plant, seed)
        received = stack.enter_context(noted_signals())
        print(
            "The robot hangs from its gantry. To drive it:\n"
            f"  segue g1 deploy --mode control --interface {LOOPBACK} --domain {domain}",
            flush=True,
        )
        hanging = True
        for turn, elapsed_s in enumerate(simulator.run()):
            if received or (duration and elapsed_s >= duration):
                break
            if plant.gantry != hanging:
                hanging = plant.gantry
                print(
                    "The robot is hung up again." if hanging else "The gantry lets go.", flush=True
                )
            if view and turn % FRAME_STATES == 0:
                scene.draw(plant.qpos[0], simulator.push)
    if json:
        write_json(json, simulator.stats())
