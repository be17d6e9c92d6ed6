"""The `segue` command. Each subcommand is a module whose `main` tyro turns into options."""

import importlib
import logging
import sys
from collections.abc import Mapping, Sequence

from segue.core.errors import (
    ConfigError,
    ObservationError,
    PolicyError,
    SegueError,
    StalledError,
    WorkerError,
)

COMMANDS = {
    "demo": "Compare the strategies on the built-in task, and open a report",
    "run": "Drive a task or a robot with one strategy, on the wall clock",
    "serve": "Serve a policy over openpi's WebSocket protocol",
    "check": "Measure whether a policy can hold its rate, without moving anything",
    "bench": "Sweep strategies against delays",
    "kinetix": "Repeat the Kinetix experiment of the RTC paper",
    "plot": "Draw a sweep's curves",
    "report": "Turn traces into a page, a GIF or a video",
    "collect": "Record demonstrations of a task",
    "train": "Train a policy on demonstrations",
    "export": "Compile a trained policy into a bundle",
    "distil": "Make a reflex, which corrects a slow policy on every tick",
    "ablate": "Score a reflex beside ones that lack the plan or a new observation",
    "g1": "Train, view and deploy the humanoid",
    "speed": "Time Segue beside its baselines",
}


def dispatch(package: str, commands: Mapping[str, str], argv: Sequence[str]) -> None:
    """Run `argv[0]`, importing that command alone so that each starts quickly.

    A command that is itself a group has its own `COMMANDS` instead of a `main`. One that takes
    options in another program's spelling has `respell`.
    """
    prog = package.replace(".cli", "").replace(".", " ")
    if not argv or argv[0] not in commands:
        listing = "".join(f"  {name:<10}{summary}\n" for name, summary in commands.items())
        usage = f"usage: {prog} COMMAND [--help]\n\n{listing}"
        if argv and argv[0] in ("-h", "--help"):
            print(usage, end="")
            return
        problem = f"Unknown command {argv[0]!r}." if argv else "Name a command."
        print(f"{problem}\n{usage}", end="", file=sys.stderr)
        raise SystemExit(2)
    module = importlib.import_module(f"{package}.{argv[0]}")
    if hasattr(module, "COMMANDS"):
        dispatch(module.__name__, module.COMMANDS, argv[1:])
        return
    import tyro

    plain = (tyro.conf.DisallowNone, tyro.conf.FlagCreatePairsOff)
    args = module.respell(argv[1:]) if hasattr(module, "respell") else argv[1:]
    tyro.cli(module.main, prog=f"{prog} {argv[0]}", args=args, config=plain)


def main(argv: Sequence[str] | None = None) -> None:
    """Exit with 2 for a user's mistake, 1 for a run that failed, and 130 for Ctrl-C."""
    logging.basicConfig(format="%(levelname)s: %(message)s")
    try:
        dispatch(__name__, COMMANDS, sys.argv[1:] if argv is None else argv)
    except (SegueError, OSError) as error:
        print(f"{type(error).__name__}: {error}", file=sys.stderr)
        failed = isinstance(error, PolicyError | StalledError | WorkerError)
        mistaken = isinstance(error.__cause__, ConfigError | ObservationError)
        raise SystemExit(1 if failed and not mistaken else 2) from None
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        raise SystemExit(130) from None
