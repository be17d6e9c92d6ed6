"""The pages that need LeRobot."""

import json
import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
from lerobot.robots.so_follower import so_follower
from safetensors.torch import load_file, save_file

import segue
from segue.cli import main
from tests.adapters.guide import blocks, commands
from tests.lerobot.arm import SlowCamera, simulate_buses
from tests.lerobot.checkpoints import HZ, MOTORS, SPREAD, STATE, observation


@pytest.fixture(autouse=True)
def fresh_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_two_commands_drive_an_so101_with_rtc(saved, monkeypatch):
    buses = simulate_buses(monkeypatch)
    cameras = {"front": SlowCamera(), "hand": SlowCamera()}
    monkeypatch.setattr(so_follower, "make_cameras_from_configs", mock.Mock(return_value=cameras))
    swaps = {"my-checkpoint": saved("smolvla"), "0.0.0.0 --port 8000": "127.0.0.1 --port 0"}
    serve = [sys.executable, "-m", "segue", *commands("lerobot.md", swaps)[0]]
    monkeypatch.setenv("SEGUE_API_KEY", "a key for this test")
    with subprocess.Popen(serve, stdout=subprocess.PIPE, text=True, env=os.environ) as server:
        try:
            url = next(line for line in server.stdout if line.startswith("Ready")).split()[-1]
            run = commands("lerobot.md", {"ws://gpu-box:8000": url})[1]
            main([*run, "--record", "run.mcap"])
        finally:
            server.terminate()
    assert segue.read_trace("run.mcap").header.strategy == "RTC"
    sent = [[call.args[1][motor] for motor in MOTORS] for call in buses[0].sync_write.mock_calls]
    steps = np.abs(np.diff([np.ones(6), *sent], axis=0)) / (6 * SPREAD / (0.5 * HZ))
    assert steps.max() == pytest.approx(1)
    buses[0].disconnect.assert_called_once_with(False)


def test_diffusion_policy_exports(saved):
    swaps = {"my-diffusion-policy": saved("diffusion", cameras=()), "steps=10": "steps=2"}
    exec(next(blocks("lerobot.md", "python", swaps)), names := {})
    assert segue.load("my-bundle").spec == names["policy"].spec


def test_openpi_weights_get_rtc(saved):
    source = saved("pi05", use_relative_actions=True)
    weights = {
        key.removeprefix("model.").replace("vision_tower.", "vision_tower.vision_model."): value
        for key, value in load_file(source / "model.safetensors").items()
    }
    Path("pi05-arm").mkdir()
    save_file(weights, "pi05-arm/model.safetensors")
    padded = {"mean": [0.0] * 32, "std": [1.0] * 32, "q01": [-2.0] * 32, "q99": [2.0] * 32}
    stats = {"norm_stats": {"state": padded, "actions": padded}}
    Path("pi05-arm/norm_stats.json").write_text(json.dumps(stats))
    small = {
        "google/paligemma-3b-pt-224": source / "tokenizer",
        "n_action_steps=50,": "n_action_steps=50, image_resolution=(28, 28),",
    }
    exec(next(blocks("servers.md", "python", small)), {})

    policy, original = segue.load("lerobot:pi05-arm", hz=30), segue.load(f"lerobot:{source}")
    torch.testing.assert_close(policy.model.state_dict(), original.model.state_dict())
    assert (policy.spec.actions.measured, policy.spec.observations[STATE].shape) == (STATE, (4,))
    with segue.Executor(policy, segue.RTC(every=2), simulate_delay=1) as executor:
        assert all(np.isfinite(executor.step(observation(policy.spec))).all() for _ in range(4))
    assert executor.stats()["chunks"] == 2
