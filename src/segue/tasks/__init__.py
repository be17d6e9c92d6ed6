"""Simulated tasks, and the demonstrations that come with them."""

import importlib
from typing import Any

from segue.core.errors import ConfigError
from segue.core.plugins import import_object
from segue.core.task import Task

TASKS = {"demo": "segue.tasks.demo:Slalom", "pusht": "segue.tasks.pusht:PushT"}
FAMILIES = {
    "kinetix": "segue.tasks.kinetix",
    "kinetix-quick": "segue.tasks.kinetix.practice",
    "libero": "segue.tasks.libero",
    "libero-openpi": "segue.tasks.libero.openpi",
    "libero-splitinfer": "segue.tasks.libero.splitinfer",
}
"""Modules with `NAMES` and `make(name)`. Their tasks are called `family/name`."""
MEMBERS = ("name", "hz", "actions", "max_steps", "reset", "step")


def members(name: str) -> list[str]:
    """The tasks that `name` stands for: those of a family such as `libero/spatial`, or itself."""
    tidy = name.strip().strip("/").lower()
    family = tidy.partition("/")[0]
    if family not in FAMILIES:
        return [tidy if tidy in TASKS else name]
    names = [f"{family}/{each}" for each in importlib.import_module(FAMILIES[family]).NAMES]
    if found := [each for each in names if f"{each}/".startswith(f"{tidy}/")]:
        return found
    known = tidy
    while not (near := [each for each in names if each.startswith(f"{known}/")]):
        known = known.rpartition("/")[0]
    choices = dict.fromkeys("/".join(each.split("/")[: known.count("/") + 2]) for each in near)
    raise ConfigError(f"There is no task {name!r}. Choose {known}, or one of {', '.join(choices)}.")


def make_task(name: str) -> Task:
    """Build a task by its name, from `gym:ID`, or a user's own from `package.module:factory`."""
    if name.startswith("gym:"):
        from segue.tasks.gym import GymTask

        return GymTask(name.removeprefix("gym:"))
    first, *others = members(name)
    if others:
        raise ConfigError(f"{name!r} is a family of tasks. Name one of them, such as {first}.")
    family, _, member = first.partition("/")
    if family in FAMILIES:
        return importlib.import_module(FAMILIES[family]).make(member)
    reference = name if ":" in name else TASKS.get(first)
    if reference is None:
        raise ConfigError(
            f"There is no task {name!r}. Choose {', '.join(TASKS | FAMILIES)} or gym:ID, or name "
            "your own as package.module:factory."
        )
    factory = import_object(reference)
    task: Any = factory() if callable(factory) else None
    if missing := [member for member in MEMBERS if not hasattr(task, member)]:
        raise ConfigError(f"What {name} builds is not a task: it has no {missing[0]!r}.")
    return task
