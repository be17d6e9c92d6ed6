"""Worker processes for simulation, one core each."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing.connection import wait

from segue.core.checks import check_int
from segue.core.errors import needs_extra

with needs_extra("g1-sim"):
    import joblib
    from threadpoolctl import threadpool_limits


def worker_count(workers: int | None) -> int:
    """`workers`, or every core that this process may use."""
    if workers is None:
        return int(joblib.cpu_count())
    check_int("workers", workers, 1, 1024)
    return workers


@contextmanager
def process_pool(workers: int) -> Iterator[ProcessPoolExecutor]:
    """A pool whose queued work is dropped when the block ends, and that dies with its parent."""
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _start)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def _start() -> None:
    import numpy  # noqa: F401  (only a BLAS that is loaded can be limited)

    os.environ["OMP_NUM_THREADS"] = "1"
    threadpool_limits(1)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C ends a worker at once, and quietly
    threading.Thread(target=_follow_parent, daemon=True).start()


def _follow_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    wait([parent.sentinel])
    os._exit(1)
