import ipaddress
import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE

import psutil
import pytest

from segue.cli import main
from segue.learn.dataset import Dataset

HEAD = """
import sys, ray
head = ray.init("local", num_cpus=2, include_dashboard=False, object_store_memory=80_000_000)
print(head.address_info["gcs_address"], flush=True)
sys.stdin.read()
"""


@pytest.fixture(scope="module")
def cluster():
    """A real cluster of two workers, on loopback: its address, environment and head process."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:  # a socket's is short
        # Without this file the head asks the clouds' metadata addresses where it is running.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        environment = os.environ | {
            "HOME": home,
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(),
            "RAY_TMPDIR": home,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this means loopback only
            "RAY_memory_monitor_refresh_ms": "0",  # other tests' memory is not its business
            "RAY_raylet_start_wait_time_s": "240",
            "RAY_worker_register_timeout_seconds": "240",
            "PYTHONPATH": str(Path.cwd()),
            "SEGUE_TEST_FOLDER": home,
            "SEGUE_TEST_DRIVER": "none",
        }
        with subprocess.Popen(
            [sys.executable, "-c", HEAD], env=environment, stdin=PIPE, stdout=PIPE, text=True
        ) as head:  # closing its input ends it, and the cluster with it
            yield head.stdout.readline().strip(), environment, psutil.Process(head.pid)


def on(cluster, *words):
    address, environment, _ = cluster
    command = [sys.executable, "-m", "segue", *words, "--ray", address]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stderr


def test_sweep_on_ray_loses_a_worker_repeats_one_cell_and_equals_the_local_one(cluster, tmp_path):
    words = ["bench", "--policy", "tests.bench.test_sweep:forward", "--delays", "0", "3", "--json"]
    on(cluster, *words, tmp_path / "ray.json", "--task", "tests.workers.jobs:Hazardous")
    main([*words, str(tmp_path / "here.json"), "--task", "tests.bench.test_sweep:Corridor"])
    there, here = (json.loads((tmp_path / f"{name}.json").read_text()) for name in ("ray", "here"))
    assert there == here
    folder = Path(cluster[1]["HOME"])
    assert (folder / "died").exists()
    assert len((folder / "cells").read_text()) == len(here["results"]) + 1


def test_collection_on_ray_equals_the_local_one(cluster, tmp_path):
    words = ["collect", "--task", "tests.workers.jobs:SmallShards", "--episodes", "5", "--out"]
    on(cluster, *words, tmp_path / "ray")
    main([*words, str(tmp_path / "here"), "--workers", "1"])
    assert Dataset(tmp_path / "ray").fingerprint == Dataset(tmp_path / "here").fingerprint


def test_cluster_stays_on_loopback(cluster):
    hosts = set()
    for process in cluster[2].children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            ends = [end for each in process.net_connections() for end in (each.laddr, each.raddr)]
            hosts |= {end.ip.removeprefix("::ffff:") for end in ends if end}
    assert hosts
    assert [host for host in hosts if not ipaddress.ip_address(host).is_loopback] == []


@pytest.mark.parametrize("address", ["local", "127.0.0.1", "127.0.0.1:{}"])
def test_address_without_a_cluster_is_refused_at_once(address, tmp_path, capsys):
    with socket.socket() as unused, pytest.raises(SystemExit) as exit:
        unused.bind(("127.0.0.1", 0))
        address = address.format(unused.getsockname()[1])
        main(["collect", "--task", "demo", "--out", str(tmp_path), "--ray", address])
    assert exit.value.code == 2
    assert address in capsys.readouterr().err
