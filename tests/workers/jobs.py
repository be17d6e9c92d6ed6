"""Jobs and tasks for worker processes to import."""

import os
import time
from pathlib import Path

from segue import ConfigError, PolicyError
from segue.tasks.demo import Slalom
from tests.bench.test_sweep import Corridor


def wait_until(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def meet(folder, count=2):
    """Return only when `count` processes have come here, so that each surely does some work."""
    Path(folder, f"{os.getpid()}.pid").touch()
    wait_until(lambda: len(list(Path(folder).glob("*.pid"))) >= count)


def first_to(folder, deed):
    try:
        Path(folder, deed).mkdir()
    except FileExistsError:
        return False
    return True


def square(folder, number):
    meet(folder)
    return number**2, os.getpid()


def in_a_child(folder, parent, deed):
    meet(folder)
    if os.getpid() == parent:
        return "here"
    if deed == "die always" or (deed == "die once" and first_to(folder, "died")):
        os._exit(9)
    if deed == "refuse":
        raise PolicyError("No.") from ConfigError("Why not.")
    if deed == "hang":
        time.sleep(240)
    return {}["key"] if deed == "crash" else "away"


class SmallShards(Slalom):
    episodes_per_shard = 2


class Hazardous(Corridor):
    """Needs two workers. The first cell that is played outside the driver kills its worker."""

    def reset(self, seeds):
        folder = Path(os.environ["SEGUE_TEST_FOLDER"])
        if len(seeds) > 1:  # a cell, and not the driver's look at the policy
            meet(folder)
            with (folder / "cells").open("a") as log:
                log.write("x")
            if os.environ["SEGUE_TEST_DRIVER"] != str(os.getpid()) and first_to(folder, "died"):
                os._exit(9)
        return super().reset(seeds)
