"""Importing Segue, and asking each command for help, in units of `import numpy`."""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from segue.speed.measure import Measurement, race, summary


def _python(cache: str, *arguments: str) -> str:
    """With compiled bytecode, as after `pip install`, whatever this shell says."""
    env = {**os.environ, "PYTHONPYCACHEPREFIX": cache, "PYTHONDONTWRITEBYTECODE": ""}
    return subprocess.check_output([sys.executable, *arguments], env=env, text=True, timeout=120)


def _commands(python: Callable[..., str], *words: str) -> Iterator[tuple[str, ...]]:
    page = python("-m", "segue", *words, "--help")
    if "COMMAND [--help]" not in page:
        yield words
        return
    for name in re.findall(r"^  (\w+)", page, re.MULTILINE):
        yield from _commands(python, *words, name)


def run() -> Iterator[Measurement]:
    with tempfile.TemporaryDirectory() as cache:
        python = partial(_python, cache)
        floor = {"numpy": partial(python, "-c", "import numpy")}
        main = {
            "import segue": partial(python, "-c", "import segue"),
            "from segue import Executor": partial(python, "-c", "from segue import Executor"),
            "segue --help": partial(python, "-m", "segue", "--help"),
        }
        helps = {
            f"segue {' '.join(words)} --help": partial(python, "-m", "segue", *words, "--help")
            for words in _commands(python)
        }
        for calls, rounds in ((main, 10), (helps, 3)):
            times = race(floor | calls, rounds, 1)
            for name in sorted(calls, key=lambda name: np.median(times[name])):
                note = f"{np.median(times[name]) * 1e3:.0f} ms; lower is better"
                yield summary(name, times[name] / times["numpy"], "×", note)
