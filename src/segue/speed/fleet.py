"""Requests per second from 1 to 64 robots on one server, batched and one at a time."""

import selectors
import time
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any

import numpy as np

from segue.core.errors import LinkError
from segue.core.policy import Request
from segue.net import connect, protocol
from segue.net.warmup import example_observation
from segue.speed.link import serving
from segue.speed.measure import Measurement, summary
from segue.strategies import RTC

ROBOTS = (1, 4, 16, 64)


def _rate(robots: list[Any], message: list[Any], seconds: float) -> float:
    """Each robot asks again as soon as it is answered.

    Real robots have their own computers. These share the server's, so one thread drives them all
    and sends one request, encoded once.
    """
    with selectors.DefaultSelector() as selector:
        started, answers, waiting = time.perf_counter(), 0, len(robots)
        for robot in robots:
            robot.stream.allow(60)
            selector.register(robot.stream.socket, selectors.EVENT_READ, robot)
            robot.send(message)
        while waiting:
            if not (ready := selector.select(30)):
                raise LinkError("The server stopped answering.")
            for key, _ in ready:
                if isinstance(answer := key.data.receive(), str):
                    raise protocol.error_from(answer)
                answers += 1
                if time.perf_counter() - started < seconds:
                    key.data.send(message)
                else:
                    waiting -= 1
        return answers / (time.perf_counter() - started)


def run() -> Iterator[Measurement]:
    with ExitStack() as stack:
        fleets = []
        for max_batch in (1, 32):
            options = ("--port", "0", "--max-batch", str(max_batch))
            server = stack.enter_context(serving("serve", "demo", *options))
            clients: list[Any] = [
                stack.enter_context(connect(server.url)) for _ in range(ROBOTS[-1])
            ]
            fleets.append([client.socket for client in clients])
        policy = clients[0]
        observation, every = example_observation(policy) or {}, RTC().interval(policy.spec)
        prefix = RTC().prefix(policy.predict(Request(observation))[every:], every)
        extras = protocol.extras_of(Request(observation, prefix=prefix), 1)
        message = [b"".join(protocol.encode({**observation, protocol.KEY: extras}))]
        for count in ROBOTS:
            rates = [[_rate(each[:count], message, 0.2) for each in fleets] for _ in range(15)]
            alone, batched = np.transpose(rates)
            note = f"{np.median(batched):.0f} against {np.median(alone):.0f} RTC requests a second"
            yield summary(f"{count} robot(s), against one at a time", batched / alone, "×", note)
