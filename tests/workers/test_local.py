import os
import subprocess
import sys

import psutil
import pytest

from segue import ConfigError, PolicyError, WorkerError
from segue.workers import Workers
from tests.workers.jobs import in_a_child, square, wait_until


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_two_workers_share_the_jobs_keep_their_order_and_end(tmp_path):
    squares, pids = zip(*Workers(2).map(square, [(tmp_path, n) for n in range(6)]), strict=True)
    assert squares == (0, 1, 4, 9, 16, 25)
    (child,) = set(pids) - {os.getpid()}
    wait_until(lambda: has_ended(child))


def test_job_of_a_lost_worker_is_run_again(tmp_path):
    answers = Workers(2).map(in_a_child, [(tmp_path, os.getpid(), "die once")] * 2)
    assert sorted(answers) == ["away", "here"]


def test_job_that_kills_every_worker_is_given_up_and_the_rest_finish(tmp_path):
    done = {}
    with Workers(2).serving(in_a_child) as run, pytest.raises(WorkerError, match="1 job"):
        run([(tmp_path, os.getpid(), "die always")] * 2, done.__setitem__)
    assert list(done.values()) == ["here"]


def test_workers_error_keeps_its_kind_and_cause(tmp_path):
    with pytest.raises(PolicyError, match="No") as caught:
        Workers(2).map(in_a_child, [(tmp_path, os.getpid(), "refuse")] * 2)
    assert isinstance(caught.value.__cause__, ConfigError)


def test_bug_in_a_worker_shows_where_it_was(tmp_path):
    with pytest.raises(WorkerError, match=r"(?s)jobs\.py.*KeyError"):
        Workers(2).map(in_a_child, [(tmp_path, os.getpid(), "crash")] * 2)


def test_busy_worker_dies_with_a_killed_script_that_has_no_main_guard(tmp_path):
    (script := tmp_path / "script.py").write_text(
        "import os, sys; sys.path.append(os.getcwd())\n"
        "from segue.workers import Workers\n"
        "from tests.workers.jobs import in_a_child\n"
        f"Workers(2).map(in_a_child, [({str(tmp_path)!r}, os.getpid(), 'hang')] * 2)\n"
    )
    with subprocess.Popen([sys.executable, script]) as parent:
        try:
            wait_until(lambda: len(list(tmp_path.glob("*.pid"))) == 2)
        finally:
            parent.kill()
    wait_until(lambda: all(has_ended(int(file.stem)) for file in tmp_path.glob("*.pid")), 120)


@pytest.mark.parametrize("count", [0, -1, 10**6])
def test_impossible_count_is_refused(count):
    with pytest.raises(ConfigError, match="workers"):
        Workers(count)
