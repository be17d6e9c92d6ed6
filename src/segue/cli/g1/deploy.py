"""`segue g1 deploy`."""

from pathlib import Path
from typing import Annotated, Literal

from segue.cli.options import Flat
from segue.control.realtime import Realtime
from segue.core.errors import StalledError
from segue.g1.onboard.inbox import Udp
from segue.g1.onboard.safety import ASKED_FOR, Limits


def main(
    policy: str = "g1",
    mode: Literal["offline", "listen", "compute", "control"] = "offline",
    interface: str | None = None,
    domain: int = 0,
    duration: float | None = None,
    record: Path | None = None,
    json: Path | None = None,
    link_delay_s: float = 0.0,
    free_text: bool = False,
    udp: Udp = Udp(),
    limits: Limits = Limits(),
    realtime: Annotated[Realtime, Flat] = Realtime(),
) -> None:
    """Run a policy on a G1 over DDS. This has run only against the simulator: see g1-deploy.md.

    Args:
        policy: A bundle folder, or the shipped policy.
        mode: Only control publishes. listen reads the robot, and compute also runs the policy.
        interface: The network interface that leads to the robot, or lo for the simulator.
        domain: The DDS domain.
        duration: Damp and end after this many seconds. By default, on Ctrl-C.
        record: Write an MCAP trace here.
        json: Write the final figures here.
        link_delay_s: Delay in the network and the motors, added to the delay that is measured.
        free_text: Load the text encoder, to understand wordings that the policy has not seen.
    """
    from segue.g1.controller import Controller
    from segue.g1.onboard.bus import Network
    from segue.g1.onboard.deploy import Deployment, deploy

    network = None if interface is None else Network(interface, domain)
    settings = Deployment(
        mode, network, udp, limits, realtime, link_delay_s, free_text, duration, record, json
    )
    figures = deploy(Controller.load(policy), settings, policy)
    if running := figures["ticks"].get("Running"):
        print(
            f"The policy ran for {running} ticks, {figures['running_ticks_inside_20_ms']} of them "
            f"inside 20 ms. State in to command out took {figures['callback']['p50_ms']:.2f} ms "
            f"(p99 {figures['callback']['p99_ms']:.2f})."
        )
    faults = [f"{kind} ({n})" for kind, n in figures["faults"].items() if kind not in ASKED_FOR]
    if faults:
        raise StalledError(f"The run had faults: {', '.join(faults)}.")
