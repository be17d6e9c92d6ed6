from contextlib import ExitStack
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from segue import BID, RTC, Blend, ConfigError
from segue.cli import main
from segue.net import connect
from segue.net.preflight import Findings, measure
from segue.net.verdict import explain
from segue.net.warmup import example_observation
from segue.speed.link import Link
from tests.net.policies import STATE, Camera, Clock, Plain
from tests.net.rigs import hosted


def check(capsys, policy, *arguments):
    try:
        main(["check", f"tests.net.policies:{policy}", "--requests", "2", *map(str, arguments)])
        status = 0
    except SystemExit as stop:
        status = stop.code
    return status, "".join(capsys.readouterr())


@pytest.mark.parametrize(
    ("latency_ms", "every", "fits", "holds", "best"),
    [
        (100, 6, True, True, 6),
        (100, 2, False, True, 5),
        (100, 16, False, False, 15),
        (200, 10, True, True, 10),
        (201, 10, False, False, None),
    ],
)
def test_the_verdict_follows_d_s_and_h(latency_ms, every, fits, holds, best):
    found = Findings(Clock().spec, every, 3000, [latency_ms] * 5, 0, {"inference": 1}, 0.0)
    assert (found.fits, found.holds, found.best_every) == (fits, holds, best)
    assert not replace(found, lost=1).holds


def test_one_answer_that_outlasts_the_plan_fails_the_check():
    found = Findings(Clock().spec, 6, 1, [1.0] * 29 + [280.0], 0, {"inference": 1}, 0.0)
    assert found.holds
    found = replace(found, latencies_ms=[1.0] * 29 + [281.0])
    lines = dict(explain(found, Clock()))
    assert found.fits and not found.holds
    assert lines["Late"].startswith("1 answer") and "every=5" in lines["Settings"]
    stalled = replace(found, latencies_ms=[1.0] * 29 + [3000.0])
    assert "Find what took 3000 ms" in dict(explain(stalled, Clock()))["Settings"]


def test_sync_never_holds_the_rate(capsys):
    status, output = check(capsys, "Clock", "--option", "horizon=600", "--strategy", "sync:every=9")
    assert status == 1 and "every chunk is late" in output


def test_every_round_trip_of_bid_counts_as_inference():
    with hosted(Clock(each_s=0.01)) as server, connect(server.url, timeout=60) as policy:
        found = measure(policy, BID(samples=8), STATE, requests=1)
    assert found.phases_ms["inference"] >= 80


def test_a_server_that_is_still_starting_is_waited_for(capsys, monkeypatch, port):
    arguments = ["check", f"ws://127.0.0.1:{port}", "--requests", "1"]
    with ExitStack() as stack:

        def start(seconds):
            stack.enter_context(hosted(Clock(horizon=6000), port))

        monkeypatch.setattr("segue.cli.check.time", SimpleNamespace(monotonic=float, sleep=start))
        main(arguments)
    assert "holds 50 Hz" in capsys.readouterr().out


def test_a_server_that_never_starts_is_a_mistake(monkeypatch, port):
    monkeypatch.setattr("segue.cli.check._STARTING_S", 0)
    with pytest.raises(SystemExit, match="2"):
        main(["check", f"ws://127.0.0.1:{port}"])


def test_a_server_that_needs_an_observation_is_a_mistake_and_not_a_verdict():
    with (
        hosted(Plain()) as server,
        connect(server.url) as policy,
        pytest.raises(ConfigError, match=r"KeyError.*--observation"),
    ):
        measure(policy, Blend(), {})


class Inpainter(Clock):
    def predict(self, request):
        chunk = request.noise((20, 3))
        if request.prefix is not None and self.pulls:
            chunk[: len(request.prefix.actions)] = request.prefix.actions
        return chunk


@pytest.mark.parametrize(("pulls", "advice"), [(True, "rtc:every=6"), (False, "blend:every=6")])
def test_a_claim_to_inpaint_is_put_to_the_test(pulls, advice):
    found = measure(policy := Inpainter(pulls=pulls), RTC(), STATE, requests=2)
    assert found.pull_left == (0 if pulls else 1)
    assert advice in dict(explain(replace(found, latencies_ms=[1.0]), policy))["Settings"]


def test_a_quick_policy_passes(capsys):
    status, output = check(capsys, "Clock", "--option", "horizon=6000")
    assert status == 0 and "holds 50 Hz" in output


def test_a_slow_policy_fails_with_the_latency_that_would_do(capsys):
    status, output = check(capsys, "Clock", "--option", "horizon=4", "--option", "each_s=0.05")
    assert status == 1 and "cannot hold 50 Hz" in output and "to 40 ms" in output


def test_undeclared_observations_are_asked_for_and_read_without_pickles(capsys, tmp_path):
    status, output = check(capsys, "Plain")
    assert status == 2 and "--observation" in output
    np.savez(path := tmp_path / "seen.npz", **STATE, prompt="go")
    assert "Verdict" in check(capsys, "Plain", "--observation", path)[1]
    np.savez(path, state=np.array([None]))
    status, output = check(capsys, "Plain", "--observation", path)
    assert status == 2 and "numpy.savez" in output


def test_three_raw_cameras_on_a_slow_link_are_named_as_the_delay():
    with (
        hosted(Camera(("camera", "left", "right"))) as server,
        Link(server.server_address[1], bits_per_s=20e6) as link,
        connect(link.url, compress=False, timeout=60) as policy,
    ):
        found = measure(policy, Blend(), example_observation(policy), requests=3)
        link_alone = replace(found, phases_ms={"network": found.phases_ms["network"]})
        bottleneck = dict(explain(link_alone, policy))["Bottleneck"]
    assert not found.holds and found.phases_ms["network"] >= 180
    assert "Transport is the delay: each request is 452 kB" in bottleneck
    assert "--compress True, or --jpeg 90" in bottleneck
