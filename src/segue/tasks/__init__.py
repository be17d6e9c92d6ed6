"""Simulated tasks, and the demonstrations that come with them."""

from typing import Any

from segue.core.errors import ConfigError
from segue.core.plugins import import_object
from segue.core.task import Task

TASKS = {"demo": "segue.tasks.demo:Slalom", "pusht": "segue.tasks.pusht:PushT"}
MEMBERS = ("name", "hz", "actions", "max_steps", "reset", "step")


def make_task(name: str) -> Task:
    """Build a task by its name, from `gym:ID`, or a user's own from `package.module:factory`."""
    if name.startswith("gym:"):
        from segue.tasks.gym import GymTask

        return GymTask(name.removeprefix("gym:"))
    reference = name if ":" in name else TASKS.get(name.strip().lower())
    if reference is None:
        raise ConfigError(
            f"There is no task {name!r}. Choose {', '.join(TASKS)} or gym:ID, or name your own as "
            "package.module:factory."
        )
    factory = import_object(reference)
    task: Any = factory() if callable(factory) else None
    if missing := [member for member in MEMBERS if not hasattr(task, member)]:
        raise ConfigError(f"What {name} builds is not a task: it has no {missing[0]!r}.")
    return task
