"""The workers of a Ray cluster that is already running."""

import logging
import os
import socket
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any

from segue.core.errors import ConfigError, WorkerError, needs_extra
from segue.workers.job import ATTEMPTS, TIMEOUT_S, Arguments, Done, Run, attempt, given_up

os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
with needs_extra("ray"):
    import ray
    from ray.exceptions import NodeDiedError, OutOfMemoryError, RayError, WorkerCrashedError

CONNECT_S = 10


@contextmanager
def cluster_pool(function: Callable[..., Any], address: str, most: int | None) -> Iterator[Run]:
    """Each job takes one CPU of the cluster, and `most` limits how many are out at once."""

    def run(jobs: Sequence[Arguments], done: Done) -> None:
        waiting, lost = enumerate(jobs), 0
        away: dict[Any, int] = {}
        while True:
            for index, job in islice(waiting, (most or len(jobs)) - len(away)):
                away[remote.remote(function, *job)] = index
            if not away:
                break
            ready, _ = ray.wait(list(away), timeout=TIMEOUT_S)
            if not ready:
                raise WorkerError(f"No job has ended on {address} in {TIMEOUT_S // 3600} hours.")
            index = away.pop(ready[0])
            try:
                done(index, ray.get(ready[0], timeout=TIMEOUT_S).result())
            except (WorkerCrashedError, NodeDiedError, OutOfMemoryError):
                lost += 1
            except RayError as error:
                raise WorkerError(
                    f"Ray could not run a job. Every node needs the same Python and Segue.\n{error}"
                ) from error
        if lost:
            raise given_up(lost)

    remote = ray.remote(num_cpus=1, max_retries=ATTEMPTS - 1)(attempt)
    with _connected(address.strip()):
        yield run


@contextmanager
def _connected(address: str) -> Iterator[None]:
    """A program that has its own connection keeps it."""
    if ray.is_initialized():
        yield
        return
    try:
        if address != "auto":
            _knock(address)
        ray.init(address, logging_level=logging.ERROR)
    except (OSError, RuntimeError, RayError) as error:
        raise ConfigError(
            f"Cannot join a Ray cluster at {address}: {error}. `ray start --head` starts one."
        ) from error
    try:
        yield
    finally:
        ray.shutdown()


def _knock(address: str) -> None:
    """Ray itself would try a wrong address for minutes, and take `local` to mean a new cluster."""
    host, _, port = address.rpartition(":")
    if not (host and "/" not in host and port.isdecimal() and int(port) < 2**16):
        raise ConfigError(f"--ray takes the head node's HOST:PORT, or auto, not {address!r}.")
    socket.create_connection((host.strip("[]"), int(port)), CONNECT_S).close()
