"""Running jobs on every core of this machine, or on a Ray cluster."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from segue.core.checks import check_int
from segue.workers.job import Arguments, Run

T = TypeVar("T")


@dataclass(frozen=True)
class Workers:
    """Where the work runs."""

    workers: int | None = None
    """How many jobs run at once, each on one core. By default, one for every core."""
    ray: str | None = None
    """The HOST:PORT of a running Ray cluster to use instead of this machine, or auto."""

    def __post_init__(self) -> None:
        if self.workers is not None:
            check_int("workers", self.workers, 1, 1024)

    @property
    def local(self) -> int:
        """`workers`, or the cores that this process may use, within a container's quota."""
        import loky

        return self.workers or int(loky.cpu_count())

    @contextmanager
    def serving(self, function: Callable[..., Any]) -> Iterator[Run]:
        """Give `run(jobs, done)`, which calls `done(index, function(*job))` as each job ends.

        `done` runs in this process, one call at a time. Workers last as long as the block, so
        `function` may keep what is costly to build. The job of a worker that dies is run again.
        """
        if self.ray is None:
            from segue.workers.local import LocalPool

            with LocalPool(function, self.local) as pool:
                yield pool.run
        else:
            from segue.workers.cluster import cluster_pool

            with cluster_pool(function, self.ray, self.workers) as run:
                yield run

    def map(self, function: Callable[..., T], jobs: Sequence[Arguments]) -> list[T]:
        """`function(*job)` for each job, in order."""
        results: dict[int, T] = {}
        with self.serving(function) as run:
            run(jobs, results.__setitem__)
        return [results[index] for index in range(len(jobs))]
