import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch.nn.utils import parameters_to_vector

from segue import ConfigError
from segue.learn import trainer
from segue.learn.checkpoint import Checkpoint
from segue.learn.cloning import clone, load_policy
from segue.learn.demonstrations import collect
from segue.learn.replicas import Replicas
from segue.learn.settings import Cloning, Training
from segue.tasks.demo import Slalom

# A launcher would listen on every interface. It shares a store that its process already has.
ON_LOOPBACK = """
import socket, sys, torch.distributed
listener = socket.create_server(("127.0.0.1", 0))
port = listener.getsockname()[1]
store = torch.distributed.TCPStore(
    "127.0.0.1", port, is_master=True, multi_tenant=True, master_listen_fd=listener.detach()
)
sys.argv = [word.replace("PORT", str(port)) for word in sys.argv]
"""
LAUNCHERS = {
    "torchrun": (
        "from torch.distributed.run import main",
        "--nproc-per-node 2 --master-addr 127.0.0.1 --master-port PORT",
    ),
    "accelerate": (
        "import accelerate.utils.launch as launch; launch.is_port_in_use = lambda port: False\n"
        "from accelerate.commands.accelerate_cli import main",
        "launch --multi_gpu --num_processes 2 --main_process_ip 127.0.0.1 --main_process_port PORT",
    ),
}
POLICY = Cloning(width=32, depth=1, horizon=4, batch=16)
OPTIONS = "--width 32 --depth 1 --horizon 4 --batch 16 --steps 3 --warmup 0 --no-bf16"


def by_hand(data, path, monkeypatch):
    """In one process: the mean of the two losses that the two processes would draw."""
    train = trainer.train

    def with_both_batches(model, loss, settings, *rest, **options):
        steps = iter(range(settings.steps))

        def both(_):
            step, losses = next(steps), []
            for rank in range(2):
                generator = np.random.default_rng([settings.seed, step, rank])
                torch.manual_seed(int(generator.integers(2**63)))
                losses.append(loss(generator))
            return sum(losses) / 2

        return train(model, both, settings, *rest, **options)

    monkeypatch.setattr("segue.learn.cloning.train", with_both_batches)
    return clone(data, path, POLICY, Training(steps=3, warmup=0, bf16=False))[0]


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_two_launched_processes_step_by_their_mean_gradient(launcher, tmp_path, monkeypatch):
    data, out = collect(Slalom(), tmp_path / "data", 3), tmp_path / "model.ckpt"
    code, words = LAUNCHERS[launcher]
    command = [sys.executable, "-c", f"{ON_LOOPBACK}{code}\nmain()", *words.split()]
    command += ["-m", "segue", "train", data.folder, "--out", out, *OPTIONS.split()]
    offline = {"GLOO_SOCKET_IFNAME": "lo", "HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path)}
    done = subprocess.run(
        command, env=os.environ | offline, capture_output=True, text=True, timeout=500
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Wrote") == 1
    assert Checkpoint.read(out).recipe["training"]["processes"] == 2
    policies = load_policy(out)[0], by_hand(data, tmp_path / "alone.ckpt", monkeypatch)
    found, expected = (parameters_to_vector(each.model.parameters()) for each in policies)
    assert (found - expected).abs().mean() < Training.lr / 100
    with pytest.raises(ConfigError, match="processes = 2"):
        by_hand(data, out, monkeypatch)


def test_each_process_takes_its_own_gpu(monkeypatch):
    monkeypatch.setenv("LOCAL_RANK", "1")
    assert [Replicas(3, 4).device(name) for name in ("cuda", "cpu")] == ["cuda:1", "cpu"]
    assert Replicas().device("cuda") == "cuda"
