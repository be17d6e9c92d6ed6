"""A request's round trip beside openpi's, on loopback and over a 100 Mbit/s link."""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from segue.core.policy import Request
from segue.core.spec import ActionSpace, Rows, Spec
from segue.net import connect
from segue.speed.link import Link, serving
from segue.speed.measure import Measurement, race, speedup

_POLICY = f"{__name__}:Instant"
_SIZES = {
    "state alone": None,
    "3 cameras of 224×224": (224, 224),
    "3 cameras of 480×640": (480, 640),
}
_TRANSPORTS: dict[str, dict[str, Any]] = {
    "raw": {"compress": False},
    "lossless": {"compress": True},
    "JPEG 90": {"jpeg": 90},
}


class Instant:
    """Takes no time and resizes nothing, so that only the transport is measured."""

    spec = Spec(hz=50, horizon=50, actions=ActionSpace(14, "position"))
    _chunk = np.zeros((50, 14))

    def predict(self, request: Request) -> Rows:
        return self._chunk


class Long(Instant):
    spec = Spec(hz=50, horizon=500, actions=ActionSpace(100, "position"))
    _chunk = np.zeros((500, 100))


def render(height: int, width: int, view: int) -> NDArray[np.uint8]:
    """A ray-traced view of lit balls on a grained table, with a sensor's noise of one level."""
    rng = np.random.default_rng(view)
    y, x = np.mgrid[0.2 : -1 : height * 1j, -0.8 : 0.8 : width * 1j]
    rays = np.stack([x, y - 0.3, np.ones_like(x)], axis=-1)
    rays /= np.linalg.norm(rays, axis=-1, keepdims=True)
    depth = -1 / rays[..., 1]
    table = rays * depth[..., None]
    grain = 0.75 + 0.1 * np.sin(40 * table[..., 0] + 3 * np.sin(5 * table[..., 2]))
    colour = (grain / (1 + 0.1 * depth))[..., None] * (0.9, 0.7, 0.5)
    for _ in range(8):
        radius = rng.uniform(0.1, 0.25)
        centre = np.array([rng.uniform(-1, 1), radius - 1, rng.uniform(1, 2.5)])
        along = rays @ centre
        inside = along**2 - centre @ centre + radius**2
        reach = along - np.sqrt(np.abs(inside))
        hit = (inside > 0) & (reach < depth)
        light = ((rays[hit] * reach[hit, None] - centre) / radius @ (0.4, 0.8, -0.45)).clip(0)
        colour[hit], depth[hit] = (0.2 + 0.8 * light[:, None]) * rng.uniform(0.2, 1, 3), reach[hit]
    return (255 * colour + rng.normal(size=colour.shape)).clip(0, 255).astype(np.uint8)


def observe(size: tuple[int, int] | None) -> dict[str, Any]:
    cameras = {f"camera{view}": render(*size, view) for view in range(3)} if size else {}
    return {**cameras, "state": np.zeros(14, np.float32), "prompt": "fold the towel"}


def _long_chunks() -> Iterator[Measurement]:
    from segue.speed.stock import openpi_client

    policy, request = f"{__name__}:Long", Request(observe(None))
    with (
        serving("serve", policy, "--port", "0") as ours,
        serving(policy, module="segue.speed.stock") as stock,
        connect(ours.url) as client,
    ):
        theirs = partial(openpi_client(stock.url).infer, request.observation)
        times = race({"openpi": theirs, "segue": partial(client.predict, request)}, 40, 10)
    yield speedup("Loopback, state in and 500×100 out, against openpi", *times.values())


def run() -> Iterator[Measurement]:
    from segue.speed.stock import openpi_client

    with ExitStack() as stack:
        ours = stack.enter_context(serving("serve", _POLICY, "--port", "0"))
        stock = stack.enter_context(serving(_POLICY, module="segue.speed.stock"))
        for label, size in _SIZES.items():
            request = Request(observe(size))
            calls = {
                "openpi": partial(openpi_client(stock.url).infer, request.observation),
                "segue": partial(stack.enter_context(connect(ours.url)).predict, request),
            }
            times = race(calls, 40, 10)
            yield speedup(f"Loopback, {label}, against openpi", times["openpi"], times["segue"])
        yield from _long_chunks()
        near, far = (
            stack.enter_context(Link(each.port, bits_per_s=100e6)) for each in (ours, stock)
        )
        for label, size in list(_SIZES.items())[1:]:
            request = Request(observe(size))
            clients = {
                name: stack.enter_context(connect(near.url, **options))
                for name, options in _TRANSPORTS.items()
            }
            calls = {name: partial(client.predict, request) for name, client in clients.items()}
            times = race(
                {"openpi": partial(openpi_client(far.url).infer, request.observation), **calls},
                8,
                1,
            )
            for name, client in clients.items():
                title = f"100 Mbit/s, {label}, {name} ({client.sent_bytes / 1e3:.0f} kB)"
                yield speedup(f"{title}, against openpi's raw frames", times["openpi"], times[name])
