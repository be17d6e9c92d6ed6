import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

import segue
from segue.bench.rollout import play_batch, record_episode
from segue.cli import main
from segue.learn.reflex import distillation
from segue.learn.reflex.distillation import distil
from segue.learn.reflex.settings import Distilling
from segue.learn.reflex.teacher import Moment, Teacher
from segue.learn.reflex.traces import read_lesson
from segue.reflex import View, attach
from tests.net.rigs import hosted
from tests.reflex.made import SEEN, Chase, Follower, inpainting, state

SMALL = Distilling(rounds=1, episodes=4, delays=(1, 3), width=16, updates=160)
FLAGS = "--rounds 0 --episodes 4 --delays 1 3 --width 16 --updates 160".split()  # noqa: SIM905
CHASE, FOLLOWER = "tests.reflex.made:Chase", "tests.reflex.made:inpainting"


def success(policy, strategy):
    return (play_batch(Chase(), policy, strategy, 3, range(10**6, 10**6 + 8)).outcome == 1).mean()


def recorded(folder, policy, strategy, count=8):
    paths = [folder / f"{seed}.mcap" for seed in range(count)]
    for seed, path in enumerate(paths):
        record_episode(Chase(), policy, strategy, seed, path, delay=3)
    return paths


def test_from_traces_alone_it_follows_the_target_and_keeps_to_the_plans_side(tmp_path):
    policy = inpainting()
    traces = recorded(tmp_path, policy, segue.RTC())
    attach(policy, distil(policy, tmp_path / "work", traces=traces, settings=SMALL))
    assert (success(policy, segue.RTC()), success(policy, segue.RTC(reflex=True))) == (0, 1)
    assert policy.reflex.bound.max() <= 2  # a change of side would take 6


def test_a_policy_that_cannot_inpaint_is_labelled_by_its_nearest_sample(tmp_path):
    policy = Follower()
    lesson = read_lesson(
        recorded(tmp_path, policy, segue.Sync(), 1)[0],
        Teacher(policy, 0.3),
        View.of(policy.spec),
        1,
        0,
    )
    assert lesson["label"][:, 0] == pytest.approx(lesson["inputs"][:, 0])
    assert np.mean(abs(lesson["label"] - lesson["planned"]).max(axis=1) <= 2) > 0.9


class Pinning(Follower):
    """As after training-time RTC: within its delay, it sees only the committed rows."""

    max_delay = 3

    def predict(self, request):
        unseen = request.prefix and request.prefix.delay == 0
        return super().predict(replace(request, prefix=None) if unseen else request)


def moments(values):
    return [Moment(state(each), 1, np.full((8, 2), 3.0), np.zeros(1, "f4")) for each in values]


def test_labels_keep_to_the_plan_when_training_time_rtc_is_behind_a_server(monkeypatch):
    monkeypatch.delenv("SEGUE_API_KEY", raising=False)
    with hosted(Pinning(inpaints=True)) as server:
        remote = segue.load(server.url, timeout=60)
        lesson = Teacher(remote, 0.2).lesson(moments([0] * 16), np.random.default_rng(0))
        remote.close()
    assert lesson["label"].tolist() == [[0, 3]] * 16


@pytest.mark.filterwarnings("error")
def test_an_answer_that_has_diverged_is_no_label():
    asked = moments([1, 1e12, 1e300, np.nan, 2])
    lesson = Teacher(inpainting(), 0.2).lesson(asked, np.random.default_rng(0))
    assert lesson["label"][:, 0].tolist() == [1, 2]


@pytest.mark.parametrize("wrong", [{"bound": 0.1}, {"bound": (1e39,)}, {"delays": 2}])
def test_settings_that_could_not_be_used_are_refused(wrong):
    with pytest.raises(segue.ConfigError, match=next(iter(wrong))):
        Distilling(**wrong)


class Dying(Follower):
    left = -1

    def predict(self, request):
        self.left -= 1
        if self.left == 0:
            raise KeyboardInterrupt
        return super().predict(request)


def test_a_run_that_is_killed_goes_on_to_the_same_reflex(tmp_path):
    whole, killed = Dying(inpaints=True), Dying(inpaints=True)
    wanted = distil(whole, tmp_path / "whole", task=Chase(), settings=SMALL)
    killed.left = whole.calls * 4 // 5
    with pytest.raises(KeyboardInterrupt):
        distil(killed, tmp_path / "killed", task=Chase(), settings=SMALL)
    killed.calls = 0
    assert (
        distil(killed, tmp_path / "killed", task=Chase(), settings=SMALL).encode()
        == wanted.encode()
    )
    assert killed.calls < whole.calls / 3
    assert not hasattr(whole, "reflex")
    other = distil(killed, tmp_path / "killed", task=Chase(), settings=replace(SMALL, pull=0))
    assert other.bound.max() > 6  # labelled afresh, and with no pull it changes sides


def test_a_trace_is_labelled_once_whatever_the_bound_and_the_other_traces(tmp_path):
    policy, quick = inpainting(), replace(SMALL, updates=1)
    traces = recorded(tmp_path, policy, segue.RTC(), 5)
    first = distil(policy, tmp_path / "work", traces=traces[:4], settings=quick)
    policy.calls = 0
    more = distil(policy, tmp_path / "work", traces=tmp_path, settings=replace(quick, bound=(9,)))
    assert 0 < more.info["examples"] - first.info["examples"] <= policy.calls < 50
    assert more.bound.tolist() == [9, 9]


def test_labels_are_not_reused_once_the_task_or_the_limits_have_changed(tmp_path):
    def made(policy, **changed):
        task = Chase()
        vars(task).update(changed)
        return distil(policy, tmp_path, task=task, settings=replace(SMALL, rounds=0, updates=1))

    assert made(inpainting()).bound[0] > 1
    assert made(Follower(inpaints=True, low=-0.25, high=0.25)).bound[0] <= 0.5
    for change in ({"max_steps": 30}, {"fingerprint": "edited"}):
        made(policy := inpainting(), **change)
        assert policy.calls > 100


class Watching(Follower):
    """Its target is in the picture, and the prompt gives its sign."""

    def predict(self, request):
        seen = request.observation
        sign = {"up": 1, "down": -1, "wait": 0}[seen["prompt"]]
        return np.full((8, 2), sign * float(seen["camera"].mean()))


def test_a_camera_policy_is_asked_about_the_frames_and_prompt_of_the_same_tick(tmp_path):
    policy = Watching(observations=SEEN | {"camera": segue.Feature((2, 2, 1), image=True)})
    for images in (True, False):
        options = {"record": tmp_path / f"{images}.mcap", "record_images": images}
        with segue.Executor(policy, simulate_delay=1, **options) as executor:
            for tick in range(20):
                more = {"camera": np.full((2, 2, 1), tick, np.uint8)}
                executor.step(state(tick) | more | {"prompt": "up" if tick < 10 else "down"})
    asking = Teacher(policy, 0), View.of(policy.spec), 1, 0
    lesson = read_lesson(tmp_path / "True.mcap", *asking)
    assert lesson["inputs"][:, 0].tolist() == list(range(2, 20, 2))
    assert lesson["label"][:, 0].tolist() == [2, 4, 6, 8, -10, -12, -14, -16, -18]
    with pytest.raises(segue.ConfigError, match="--record-images"):
        read_lesson(tmp_path / "False.mcap", *asking)


def test_a_history_never_reaches_across_a_reset_or_a_gap(tmp_path):
    policy = Follower(history=2)
    with segue.Executor(policy, simulate_delay=1, record=tmp_path / "run.mcap") as executor:
        for values in ([1, 2, 3, np.nan, 5, 6], [11, 12, 13]):
            for value in values:
                executor.step(state(value))
            executor.reset()
    lesson = read_lesson(tmp_path / "run.mcap", Teacher(policy, 0), View.of(policy.spec), 1, 0)
    assert lesson["inputs"][:, :2].tolist() == [[1, 2], [2, 3], [5, 6], [11, 12], [12, 13]]


def test_the_command_makes_one_for_a_policy_that_is_no_bundle(tmp_path, capsys):
    main(["distil", FOLLOWER, "--task", CHASE, "--out", str(tmp_path / "out"), *FLAGS])
    assert f"--reflex {tmp_path / 'out'} --strategy rtc+reflex" in capsys.readouterr().out
    assert success(segue.load(FOLLOWER, reflex=tmp_path / "out"), segue.RTC(reflex=True)) == 1


def test_the_command_copies_a_bundle_and_adds_the_reflex(tmp_path):
    out, quick = tmp_path / "mine", "--rounds 0 --episodes 1 --delays 9 --updates 2 --bound 0.25"
    main(["distil", "demo", "--task", "demo", "--out", str(out), *quick.split()])
    mine = segue.load(out)
    assert mine.fingerprint == segue.load("demo").fingerprint
    assert mine.reflex.bound.tolist() == [0.25, 0.25]


QUICK = "--task demo --rounds 0 --episodes 1 --delays 9 --updates 2".split()  # noqa: SIM905


def test_the_next_command_names_the_copy_and_not_the_shipped_policy(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    main(["distil", "demo", "--out", "demo", *QUICK])
    assert "segue run ./demo " in capsys.readouterr().out


def test_a_bundle_that_is_exported_meanwhile_is_not_overwritten(tmp_path, monkeypatch):
    out, other = tmp_path / "mine", segue.load("pusht").bundle

    def overtaken(policy, *_, **__):
        shutil.copytree(other.folder, out, dirs_exist_ok=True)
        return policy.reflex

    monkeypatch.setattr(distillation, "distil", overtaken)
    with pytest.raises(SystemExit, match="2"):
        main(["distil", "demo", "--out", str(out), *QUICK])
    assert segue.load(out).fingerprint == other.fingerprint


def test_mistakes_are_named_before_anything_is_lost(tmp_path, capsys):
    (tmp_path / "taken").mkdir()
    (tmp_path / "taken" / "notes").write_text("mine")
    (trace,) = recorded(tmp_path, inpainting(), segue.RTC(), 1)
    cases = {
        "--traces": [FOLLOWER],
        "at least 100": [FOLLOWER, "--traces", trace],
        "was recorded with": ["demo", "--traces", trace],
        "No such file": ["demo", "--traces", tmp_path / "absent.mcap"],
        "no .mcap": ["demo", "--traces", tmp_path / "taken"],
        "bound must be": ["demo", "--task", "demo", "--bound", 1, 2, 3],
        "something other": ["demo", "--task", "demo", "--out", tmp_path / "taken"],
        "--work outside": ["demo", *QUICK, "--out", tmp_path / "a", "--work", tmp_path / "a/work"],
    }
    for number, (message, (policy, *words)) in enumerate(cases.items()):
        with pytest.raises(SystemExit, match="2"):
            main(["distil", policy, "--out", str(tmp_path / f"out{number}"), *map(str, words)])
        assert message in capsys.readouterr().err


def test_the_ablations_show_that_the_newest_observation_is_what_counts(tmp_path):
    words = f"ablate --task {CHASE} --policy {FOLLOWER} --delay 3 --scored 8".split()
    main([*words, "--work", str(tmp_path), "--json", str(tmp_path / "out.json"), *FLAGS])
    rows = json.loads((tmp_path / "out.json").read_text())["results"]
    assert {row["strategy"]: row["success_rate"] for row in rows} == {
        "rtc": 0,
        "rtc+reflex (whole)": 1,
        "rtc+reflex (no-plan)": 1,
        "rtc+reflex (stale)": 0,
        "rtc+reflex (expert)": 1,
    }


class Laden(Chase):
    load, crosstalk, prompt = 2.0, 1e-4, "chase"

    def reset(self, seeds):
        return self.more(super().reset(seeds))

    def step(self, actions):
        return self.more(super().step(actions))

    def more(self, seen):
        load = self.load + self.crosstalk * seen["state"]
        return seen | {"load": load, "prompt": self.prompt}


@pytest.mark.parametrize("change", [{"load": 2.1}, {"prompt": "flee"}])
def test_what_never_changed_in_training_turns_it_off_when_it_does(tmp_path, change):
    policy, task = Follower(inpaints=True, observations=SEEN | {"load": SEEN["state"]}), Laden()
    attach(policy, distil(policy, tmp_path, task=task, settings=replace(SMALL, rounds=0)))

    def errors():
        for reflex in (False, True):
            play_batch(task, policy, segue.RTC(reflex=reflex), 3, range(10**6, 10**6 + 4))
            yield task.error.mean()

    without, corrected = errors()
    assert corrected < without / 2
    task.crosstalk *= -1  # too faint to have been learned
    assert list(errors()) == [without, corrected]
    vars(task).update(change)
    assert list(errors()) == [without, without]
