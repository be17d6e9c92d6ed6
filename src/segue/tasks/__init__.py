"""Simulated tasks, and the demonstrations that come with them."""

from segue.core.errors import ConfigError
from segue.core.plugins import import_object
from segue.core.task import Task

TASKS = {"demo": "segue.tasks.demo:Slalom", "pusht": "segue.tasks.pusht:PushT"}


def make_task(name: str) -> Task:
    """Build a task by its name, or a user's own from `package.module:factory`."""
    if ":" in name:
        return import_object(name)()
    if name.strip().lower() not in TASKS:
        raise ConfigError(
            f"There is no task {name!r}. Choose {' or '.join(TASKS)}, or name your own as "
            "package.module:factory."
        )
    return import_object(TASKS[name.strip().lower()])()
