import os
import signal
import subprocess
import sys

import numpy as np
import psutil
import pytest

import segue
from segue import ConfigError, PolicyError, Request
from tests.net.policies import STATE, Clock
from tests.net.rigs import ROOT, hosted
from tests.scripted import eventually


def test_an_isolated_policy_answers_as_a_local_one_and_to_its_parent_alone():
    request = Request(STATE, tick=3, seed=4)
    with segue.load("tests.net.policies:chatty", isolate=True, offset=2) as policy:
        np.testing.assert_array_equal(policy.predict(request), Clock(offset=2).predict(request))
        with pytest.raises(ConfigError, match="needs an API key"):
            segue.load(policy.url)
        with pytest.raises(PolicyError, match="raised RuntimeError: secret"):
            policy.predict(Request({**STATE, "prompt": "fail"}))
    assert policy.process.returncode is not None


def test_a_child_that_dies_is_a_failure_and_not_a_lost_link():
    with (
        segue.load("tests.net.policies:Clock", isolate=True) as policy,
        pytest.raises(PolicyError, match="status 7"),
    ):
        for _ in range(100):
            try:
                policy.predict(Request({**STATE, "prompt": "crash"}))
            except segue.LinkError:  # its sockets close a moment before it is seen to end
                continue


def test_a_mistake_in_the_source_is_the_same_error_as_without_a_child():
    with pytest.raises(ConfigError, match="No policy 'nothing'"):
        segue.load("nothing", isolate=True)


def test_the_users_files_never_replace_a_standard_module(tmp_path, monkeypatch):
    for name in ("queue", "secrets"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit")
    monkeypatch.setattr(sys, "path", [str(ROOT), *filter(None, sys.path)])
    monkeypatch.chdir(tmp_path)
    with segue.load("tests.net.policies:Clock", isolate=True) as policy:
        assert policy.predict(Request(STATE)).shape == (20, 3)


PARENT = """
import time, segue
policy = segue.load("tests.net.policies:Clock", isolate=True)
try:
    print(policy.process.pid, flush=True)
    while True:
        time.sleep(0.05)
except KeyboardInterrupt:
    time.sleep(0.3)
    print(len(policy.predict(segue.Request({"state": [0.0, 0.0]}))), flush=True)
    time.sleep(100)
"""


def ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_the_child_outlives_ctrl_c_but_not_its_parent():
    listen = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    command = [sys.executable, "-c", listen + PARENT]
    with subprocess.Popen(
        command, cwd=ROOT, stdout=subprocess.PIPE, start_new_session=True
    ) as parent:
        try:
            child = psutil.Process(int(parent.stdout.readline()))
            os.killpg(parent.pid, signal.SIGINT)  # as a terminal does
            assert int(parent.stdout.readline()) == 20
        finally:
            parent.kill()
    eventually(lambda: ended(child))


def test_the_robot_side_loads_no_heavy_package():
    script = (
        "import sys, segue; policy = segue.load(sys.argv[1]);"
        "segue.Executor(policy).step({'state': [0.0, 0.0]}); print(*sys.modules)"
    )
    with hosted(Clock()) as server:
        loaded = subprocess.check_output([sys.executable, "-c", script, server.url], text=True)
    assert not {"torch", "onnxruntime", "zmq", "prometheus_client", "PIL"} & set(loaded.split())
