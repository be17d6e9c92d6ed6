"""`segue serve`: the policy server."""

import signal
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Annotated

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
    from segue.net.server import Server

    server = Server(
        host, port, tls_cert=tls_cert, tls_key=tls_key, max_batch=max_batch, max_queue=max_queue
    )
    # An option may name a checkpoint. Where the policy runs does not make it another.
    chosen = replace(options, threads=None, reflex=None, device=None, isolate=False).given()
    with server, options.open(policy) as loaded:
        server.prepare(loaded, f"{policy} {sorted(chosen.items())}")
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with suppress(KeyboardInterrupt):  # the way a server is meant to end
            print(f"Ready: serving {name_of(loaded)} at {server.url}", flush=True)
            server.serve()
