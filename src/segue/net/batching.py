"""One thread runs the policy, on whatever requests are waiting when it becomes free."""

import logging
import queue
import sys
import threading
import time
from collections import deque
from collections.abc import Sequence

from segue.core.errors import LinkError
from segue.core.policy import Policy, Request, predict_all
from segue.core.spec import Rows
from segue.net.metrics import Metrics

QUICK_S = 0.001
RELAY_S = 0.005
FRAMEWORKS = {"torch", "jax", "tensorflow", "cupy"}

log = logging.getLogger(__name__)


class Job:
    """A request on its way through the queue. Setting `request` to None withdraws it."""

    __slots__ = ("answer", "done", "finished", "queued", "request", "started", "watched")

    answer: Rows | BaseException

    def __init__(self, request: Request) -> None:
        self.request: Request | None = request
        self.queued = self.started = self.finished = time.perf_counter()
        self.done = threading.Lock()  # the cheapest event there is
        self.done.acquire()
        self.watched = False


class Batcher:
    """A bounded queue in front of a policy. No request ever waits for a batch to fill.

    `work` makes the calls, since frameworks keep state per thread, such as CUDA graphs. Without
    one, a policy that is quick enough for a switch of thread to matter is called by the submitter
    when it is idle. Calls never overlap.
    """

    def __init__(self, policy: Policy, metrics: Metrics, max_batch: int, max_queue: int) -> None:
        self._policy, self._metrics, self._max_queue = policy, metrics, max_queue
        # Without `predict_batch`, a batch would only hold back the answers that are ready first.
        self.max_batch = max_batch if hasattr(policy, "predict_batch") else 1
        self._waiting: queue.SimpleQueue[Job] = queue.SimpleQueue()
        self._answered: deque[Job] = deque()
        self._door, self._running = threading.Lock(), threading.Lock()
        self._direct = False
        metrics.waiting.set_function(self._waiting.qsize)

    def submit(self, request: Request) -> Job:
        job = Job(request)
        if self._direct and self._waiting.empty() and self._running.acquire(blocking=False):
            try:  # this spares two switches of thread
                self._answer([(job, request)])
            finally:
                self._running.release()
            return job
        with self._door:
            if self._waiting.qsize() >= self._max_queue:
                raise LinkError(f"The server is busy: its queue of {self._max_queue} is full.")
            self._waiting.put(job)
        return job

    def wait(self, job: Job, timeout_s: float) -> bool:
        """Whether `job` has its answer within `timeout_s`."""
        job.watched = True
        done = job.done.acquire(timeout=timeout_s)
        job.watched = False
        self._wake(everyone=False)
        return done

    def _wake(self, everyone: bool) -> None:
        """Wake answered jobs up to the first that is in `wait`, whose thread then does the same.

        Threads that all wake at once fight over the GIL for longer than a small model computes.
        """
        while self._answered:
            try:
                job = self._answered.popleft()
            except IndexError:  # another thread has taken the last
                return
            job.done.release()
            if job.watched and not everyone:
                return

    def work(self, wait_s: float) -> None:
        """Answer one batch, if a request comes within `wait_s`."""
        try:
            jobs = [self._waiting.get(timeout=wait_s)]
        except queue.Empty:
            return
        with self._running:
            while len(jobs) < self.max_batch and not self._waiting.empty():
                jobs.append(self._waiting.get_nowait())
            if wanted := [(job, request) for job in jobs if (request := job.request) is not None]:
                self._answer(wanted)

    def _answer(self, batch: Sequence[tuple[Job, Request]]) -> None:
        started = time.perf_counter()
        answers: Sequence[Rows | BaseException]
        try:
            answers = list(predict_all(self._policy, [request for _, request in batch]))
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # the user's code, which may even call sys.exit
            if len(batch) > 1:  # one robot's bad request must not fail the others
                for each in batch:
                    self._answer([each])
                return
            log.exception("The policy failed on a request.")
            answers = [error]
        finished = time.perf_counter()
        quick = finished - started < QUICK_S and len(batch) == 1
        self._direct = quick and not FRAMEWORKS & sys.modules.keys()
        self._metrics.batch.observe(len(batch))
        self._metrics.inference.observe(finished - started)
        for (job, _), answer in zip(batch, answers, strict=True):
            job.answer, job.started, job.finished = answer, started, finished
            self._answered.append(job)
        self._wake(everyone=finished - started > RELAY_S)
