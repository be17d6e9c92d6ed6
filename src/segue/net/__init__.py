"""Policies in another process or on another machine: the server, its clients, and preflight."""

from segue.net.child import isolate
from segue.net.client import connect

__all__ = ["connect", "isolate"]
