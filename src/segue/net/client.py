"""From a URL to the client that speaks its protocol."""

import importlib
from typing import Any
from urllib.parse import urlsplit

from segue.core.errors import ConfigError
from segue.net.options import Options
from segue.net.remote import Remote

_CLIENTS = {
    "ws": ("openpi", "WebSocketPolicy", 8000),
    "wss": ("openpi", "WebSocketPolicy", 443),
    "gr00t": ("gr00t", "Gr00tPolicy", 5555),
    "tcp": ("gr00t", "Gr00tPolicy", 5555),
    "splitinfer": ("splitinfer", "SplitInferPolicy", 8765),
    "http": ("splitinfer", "SplitInferPolicy", 8765),
}


def connect(url: str, **options: Any) -> Remote:
    """Reach a Segue or openpi server (`ws://`, `wss://`), `gr00t://` or `splitinfer://`.

    See `segue.net.options.Options` for the options.
    """
    if "@" in url:  # a URL is shown in messages and kept in traces
        raise ConfigError("Keep credentials out of the URL. Set SEGUE_API_KEY instead.")
    try:
        parts = urlsplit(url.strip())
        usable = (
            parts.scheme in _CLIENTS and (parts.hostname or "").encode("idna") and parts.port != 0
        )
    except ValueError:
        usable = False
    if not usable:
        raise ConfigError(
            f"{url!r} is not a server's URL. Write ws://HOST:PORT or wss://HOST:PORT for Segue "
            "and openpi, gr00t://HOST:PORT or splitinfer://HOST:PORT."
        )
    module, name, default_port = _CLIENTS[parts.scheme]
    client = getattr(importlib.import_module(f"segue.net.{module}"), name)
    return client(parts, Options.of(options), default_port)
