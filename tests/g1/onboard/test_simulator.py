"""The shipped policy on the simulated G1, over DDS."""

import json
from contextlib import closing, suppress
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

from segue.cli import main
from segue.g1 import Controller, robot
from segue.g1.onboard.bus import Bus
from segue.g1.onboard.inbox import Udp
from segue.g1.onboard.journal import Journal
from segue.g1.onboard.layout import COMMAND, Layout
from segue.g1.onboard.link import START, A
from segue.g1.onboard.loop import Loop
from segue.g1.onboard.safety import Limits, Stage
from segue.g1.onboard.simulator import HOIST_S, Simulator
from segue.g1.plant import SUBSTEPS, Plant
from tests.g1.onboard.rig import Rig, holds
from tests.g1.stand_in import StandIn
from tests.scripted import eventually

OFFLINE = ["g1", "deploy", "--duration=0.3", "--udp.port=0"]
OFFLINE += ["--limits.tick_s=60", "--limits.hang_s=60"]


class Lockstep:
    """The deployed loop and the simulator take turns, with the default limits."""

    def __init__(self, network, simulator):
        self.simulator = simulator
        ends = SimpleNamespace(states=simulator.states, commands=simulator.commands)
        self.rig = Rig(network, ends, Controller.load(), Limits())
        self.supervisor = self.rig.supervisor
        self.rig.deliver(simulator.states, self.rig.senses.states, simulator.message.pack())

    def run(self, seconds, buttons=0):
        simulator, rig = self.simulator, self.rig
        simulator.message.fields["wireless_remote"][2:4] = [buttons & 0xFF, buttons >> 8]
        for _ in range(round(seconds * robot.HZ)):
            simulator.step(SUBSTEPS)
            eventually(partial(holds, rig.senses.states, simulator.message.pack()))
            rig.time_s += robot.DT
            rig.loop.tick()
            if rig.senses.bar(rig.time_s) is None:
                assert simulator.commands.wait(60)

    def arm(self):
        self.run(1.5)
        self.run(2.5, START)
        self.run(0.1)
        assert self.simulator.plant.gantry
        self.run(1, A)
        assert self.supervisor.stage is Stage.RUNNING and not self.simulator.plant.gantry


@pytest.fixture
def simulator(network):
    with closing(Bus(network)) as bus:
        yield Simulator(bus, Plant())


def test_robot_leaves_the_gantry_obeys_falls_and_can_be_armed_again(network, simulator):
    pair = Lockstep(network, simulator)
    with closing(pair.rig):
        pair.arm()
        for _ in range(10):
            pair.rig.tell(b'{"text": "walk", "velocity": [0.6, 0, 0]}')
            pair.run(0.3)
        assert simulator.plant.qpos[0, 0] > 0.5
        pair.run(3)
        assert np.hypot(*simulator.plant.qvel[0, :2]) < 0.1  # the sender went quiet
        pair.rig.tell(b'{"text": "walk", "destination": [4, 3]}')
        pair.run(8)
        assert np.hypot(*simulator.plant.qpos[0, :2] - [4, 3]) < 1
        assert pair.supervisor.stage is Stage.RUNNING and simulator.falls == 0

        simulator.push[:] = [0, 1500, 0]
        pair.run(0.5)
        simulator.push[:] = 0
        pair.run(1)
        assert pair.supervisor.fault.kind == "fall" and simulator.falls == 1
        pair.run(HOIST_S)
        assert pair.supervisor.stage is Stage.PASSIVE
        pair.arm()


@pytest.mark.parametrize("flaw", ["crc", "mode_machine", "nan"])
def test_simulator_ignores_a_command_that_the_robot_could_not_obey(network, simulator, flaw):
    message = Layout(COMMAND)
    message.fields["mode_machine"] = 4 if flaw == "mode_machine" else 5
    message.fields["motor_cmd"]["q"] = np.nan if flaw == "nan" else 0
    payload = message.pack()
    if flaw == "crc":
        payload = payload[:-1] + bytes([payload[-1] ^ 1])
    with closing(Bus(network)) as bus:
        writer = bus.writer(COMMAND)
        eventually(lambda: writer.write(payload) or simulator.commands.wait(0.3))
    simulator.step()
    assert simulator.ignored and not simulator.obeyed


def test_rehearsal_runs_both_commands_as_processes(network, tmp_path, capsys):
    patient = [f"--limits.{name}=60" for name in ("stale_s", "tick_s", "hang_s")]
    patient += ["--limits.ramp_s=0.5", "--limits.quiet_s=0.1"]
    out = tmp_path / "rehearsal.json"
    with suppress(SystemExit):  # on a machine too busy to keep time, the robot may fall
        main(
            [
                "g1",
                "rehearse",
                "--duration=1",
                f"--domain={network.domain}",
                f"--json={out}",
                *patient,
            ]
        )
    figures = json.loads(out.read_text())
    assert figures["deploy"]["ticks"]["Running"] > 0 and figures["deploy"]["dropped_packets"] == 0
    assert figures["sim"]["commands"] > 0 and figures["sim"]["ignored_commands"] == 0
    assert "resident memory" in capsys.readouterr().out


def test_deploy_by_default_runs_the_policy_and_opens_no_dds(monkeypatch, tmp_path):
    monkeypatch.setattr("segue.g1.onboard.deploy.Bus", None)
    main([*OFFLINE, f"--json={tmp_path / 'out.json'}"])
    assert json.loads((tmp_path / "out.json").read_text())["ticks"]["Running"] > 0


def test_deploy_names_its_faults_and_fails(monkeypatch, capsys):
    monkeypatch.setattr(Controller, "load", lambda source: StandIn())
    monkeypatch.setattr(StandIn, "step", lambda *_: np.full(robot.DOF, np.nan))
    with pytest.raises(SystemExit, match="1"):
        main(OFFLINE)
    assert "faults: policy (1)" in capsys.readouterr().err


def test_no_behaviour_travels_or_plays_once_its_velocity_has_expired(request):
    controller = Controller.load()
    inbox = Loop(controller, None, None, Journal(None, "g1", {}), Limits(), Udp(port=0)).inbox
    request.addfinalizer(inbox.close)
    state = robot.State(robot.DEFAULT_POSE, np.zeros(robot.DOF), [1, 0, 0, 0], np.zeros(3))

    def after_expiry(text, **blend):
        inbox.accept(json.dumps({"text": text, "velocity": [0.2, 0, 0], **blend}).encode())
        controller.reset()
        for controller.command in (inbox.command(-np.inf), inbox.command(np.inf)):
            target = controller.step(state)
        return target

    postures = {"stand", "squat"} | {n for n in controller.behaviours if "hand" in n or "arms" in n}
    for text in controller.behaviours:
        after_expiry(text)
        assert controller.behaviour in postures, text
    blended = after_expiry("walk", blend_text="jog in a circle", blend=0.5)
    assert np.allclose(blended, after_expiry("walk"), atol=1e-5)
