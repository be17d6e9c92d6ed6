"""Every error that Segue raises on purpose."""

from collections.abc import Iterator
from contextlib import contextmanager


class SegueError(Exception):
    """The base of all of Segue's errors."""


class ConfigError(SegueError, ValueError):
    """A setting is impossible, or two parts do not fit together."""


class ObservationError(SegueError, ValueError):
    """An observation lacks a key, has the wrong shape, or cannot be planned from."""


class FormatError(SegueError):
    """A bundle, trace, dataset or message is damaged, or comes from a newer release."""


class PolicyError(SegueError):
    """The policy raised, or answered with something that is not a chunk."""


class LinkError(SegueError):
    """A remote policy did not answer this time. The executor asks again; the old plan runs on."""


class StalledError(SegueError):
    """No usable chunk arrived in time. The last command that went out was a hold."""


class WorkerError(SegueError):
    """A job failed in another process, or kept taking that process down."""


class AssetError(SegueError):
    """A third-party file is neither on this machine nor downloadable."""


class MissingExtraError(SegueError, ImportError):
    """A feature needs packages that are not installed."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a missing package, imported inside the block, into a message that names the extra."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"This needs the package {error.name!r}, which comes with Segue's {extra!r} extra. "
            f'In the Segue checkout, run: pip install ".[{extra}]"'
        ) from error
