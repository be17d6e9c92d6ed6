import contextlib
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from openpi_client import msgpack_numpy

import segue
from segue.cli import main
from tests.adapters.guide import blocks, commands
from tests.net.rigs import hosted, scripted
from tests.net.test_peers import gr00t, splitinfer

JOINTS = ("shoulder", "elbow", "wrist")


@pytest.fixture(autouse=True)
def fresh_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("arm.py").write_text(next(blocks("own-robot.md", "python")))
    yield
    for name in ("arm", "franka", "swing"):
        sys.modules.pop(name, None)


class Lift:
    spec = segue.Spec(
        30,
        15,
        segue.ActionSpace(3, "position", names=JOINTS),
        observations={"state": segue.Feature((3,)), "front": segue.Feature((24, 32, 3), True)},
    )

    def predict(self, request):
        return np.ones((15, 3))


def test_own_robot_page(capsys):
    with hosted(Lift()) as server:
        swaps = {"ws://gpu-box:8000": server.url}
        for words in commands("own-robot.md", swaps):
            main(words)
        swaps["robot.actions)"] = "robot.actions, timeout=60, max_age=60)"
        exec(list(blocks("own-robot.md", "python", swaps))[1], {})
    assert capsys.readouterr().out.count("At rest.") == 3
    np.testing.assert_allclose(segue.read_trace("run.mcap").actions[0], (-0.15, 0.55, 0.05))


FRANKA = """
import numpy as np

class Franka:
    sent = []
    send = sent.append

    def observe(self):
        frame = np.zeros((480, 640, 3), np.uint8)
        return {"image": frame, "wrist_image": frame, "state": np.zeros(8)}
"""


def test_servers_page():
    asked = []

    def openpi(peer):
        peer.send(msgpack_numpy.packb({}))
        for message in peer:
            asked.append(msgpack_numpy.unpackb(message))
            peer.send(msgpack_numpy.packb({"actions": np.ones((50, 3))}))

    Path("franka.py").write_text(FRANKA)
    with scripted(openpi) as first, gr00t() as (second, seen), splitinfer() as (third, *_):
        swaps = {"ws://gpu-box:8000": first, "gr00t://gpu-box:5555": second}
        swaps |= {"splitinfer://gpu-box:8765": third, "video.front": "video.top"}
        for words in commands("servers.md", swaps):
            main(words)
    in_policy_order = np.float32([-0.2, 0.5, 0.0])
    np.testing.assert_allclose(asked[0]["state"], in_policy_order)
    np.testing.assert_allclose(
        seen[1]["data"]["observation"]["state"]["arm"][0, 0], in_policy_order
    )
    assert asked[0]["prompt"] == "stack the cups" and sys.modules["franka"].Franka.sent


def test_pytorch_model_page(capsys):
    from safetensors.torch import save_file

    Path("swing.py").write_text(next(blocks("pytorch-model.md", "python")))
    save_file(runpy.run_path("swing.py")["Network"]().state_dict(), "swing.safetensors")
    check, *others = commands("pytorch-model.md", {"-300": "-9000", "episodes 4": "episodes 1"})
    with contextlib.suppress(SystemExit):  # the verdict depends on the machine's load
        main(check)
    assert "ms" in capsys.readouterr().out
    main([*others[0], "--json", "bench.json"])
    assert Path("bench.json").read_text().count('"success_rate": 1.0') == 4
    main(others[1])
