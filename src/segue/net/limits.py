"""The stated limits of the wire. Past any of them, a peer is refused at once."""

MIB = 2**20

MESSAGE_BYTES = 64 * MIB
"""One request, as sent; and its images, once decompressed."""

ANSWER_BYTES = 8 * MIB
"""One answer, or a server's metadata."""

OWN_BYTES = 4 * MIB
"""What a server always has room for on each connection, so that large requests starve no robot."""

SHARED_BYTES = 256 * MIB
"""What it holds beyond that, over all connections."""

VALUES = 65_536
"""The keys, numbers, strings and containers of one message. An array's data counts as one."""

DEPTH = 16
"""Containers within containers."""

TEXT_BYTES = 65_536
"""One string."""

HEAD_BYTES = 16_384
"""The HTTP request or response that opens a connection."""

CONNECTIONS = 256

HANDSHAKE_S = 10.0
"""To open a connection, TLS included."""

TRANSFER_S = 30.0
"""For a server to read one request once it has begun, or to write one answer."""

IDLE_S = 60.0
"""Of silence before a server pings a client, and again before it hangs up."""

STARTUP_S = 120.0
"""For a client's first answer, which may include compilation. No later wait is longer."""
