"""`segue serve`: the policy server."""

import signal
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import tyro

from segue.cli.options import Flat, PolicyOptions, Source


def main(
    policy: Source,
    /,
    host: str = "127.0.0.1",
    port: int = 8000,
    tls_cert: Path | None = None,
    tls_key: Path | None = None,
    max_batch: int = 32,
    max_queue: int = 64,
    options: Annotated[PolicyOptions, Flat] = PolicyOptions(),
    child: Annotated[bool, tyro.conf.arg(help="Internal: serve the parent process alone.")] = False,
) -> None:
    """Serve a policy to Segue's and openpi's clients. The API key comes from SEGUE_API_KEY.

    Args:
        policy: A bundle folder, a shipped policy or package.module:factory.
        host: The address to listen on. Any but loopback needs an API key.
        port: 0 picks a free one.
        tls_cert: A PEM certificate, which turns ws:// into wss://.
        tls_key: Its private key.
        max_batch: The most waiting requests to answer in one call of the policy.
        max_queue: Past this many waiting requests, the answer is "busy".
    """
    from segue.core.policy import name_of
    from segue.loading import load
    from segue.net.child import serve_parent
    from segue.net.server import Server

    if child:
        return serve_parent(policy, load)
    server = Server(
        host, port, tls_cert=tls_cert, tls_key=tls_key, max_batch=max_batch, max_queue=max_queue
    )
    with server, options.open(policy) as loaded:
        server.prepare(loaded, policy)
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):  # the way a server is meant to end
            print(f"Ready: serving {name_of(loaded)} at {server.url}", flush=True)
            server.serve()
