"""One job, and how its result or its error comes back from another process."""

import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from segue.core.errors import SegueError, WorkerError

Arguments = tuple[Any, ...]
Done = Callable[[int, Any], object]
Run = Callable[[Sequence[Arguments], Done], None]

ATTEMPTS = 3
"""A job that has taken this many workers down with it is given up."""
TIMEOUT_S = 24 * 3600


@dataclass(frozen=True)
class Answer:
    """An error travels with its cause, which decides the exit status."""

    value: Any = None
    error: BaseException | None = None
    cause: BaseException | None = None

    def result(self) -> Any:
        if self.error is not None:
            raise self.error from self.cause
        return self.value


def attempt(function: Callable[..., Any], *arguments: Any) -> Answer:
    try:
        return Answer(function(*arguments))
    except (SegueError, OSError) as error:
        cause = error.__cause__
        return Answer(error=error, cause=cause if isinstance(cause, SegueError) else None)
    except Exception:  # noqa: BLE001  (the other side may be unable to rebuild its class)
        return Answer(error=WorkerError(f"A job failed in its worker.\n{traceback.format_exc()}"))


def given_up(jobs: int) -> WorkerError:
    return WorkerError(
        f"{jobs} job(s) lost their worker {ATTEMPTS} times, and the others have finished. If "
        "memory ran out, run the command again with fewer --workers."
    )
