"""The baseline: a server built as openpi's is, on `websockets` and openpi's own MessagePack code.

openpi's server ships only with its JAX models. Like it, this one runs the policy on its event
loop, without compression or a size limit. Run it as `python -m segue.speed.stock POLICY`.
"""

import asyncio
import sys
import time
from typing import Any

from segue.core.errors import MissingExtraError
from segue.core.policy import Policy, Request
from segue.loading import load

try:
    from openpi_client import msgpack_numpy
    from openpi_client.websocket_client_policy import WebsocketClientPolicy
except ModuleNotFoundError as error:
    raise MissingExtraError(
        "This needs openpi's client. Run: pip install --no-deps openpi-client==0.1.2 msgpack"
    ) from error


def openpi_client(url: str) -> Any:
    return WebsocketClientPolicy(url)


async def _serve(policy: Policy) -> None:
    from websockets.asyncio.server import ServerConnection, serve
    from websockets.exceptions import ConnectionClosed

    async def answer(robot: ServerConnection) -> None:
        packer = msgpack_numpy.Packer()
        await robot.send(packer.pack({}))
        try:
            async for message in robot:
                request, started = Request(msgpack_numpy.unpackb(message)), time.monotonic()
                actions = policy.predict(request)
                timing = {"infer_ms": (time.monotonic() - started) * 1e3}
                await robot.send(packer.pack({"actions": actions, "server_timing": timing}))
        except ConnectionClosed:
            return

    async with serve(answer, "127.0.0.1", 0, compression=None, max_size=None) as server:
        print(f"ws://127.0.0.1:{next(iter(server.sockets)).getsockname()[1]}", flush=True)
        await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(_serve(load(sys.argv[1])))
