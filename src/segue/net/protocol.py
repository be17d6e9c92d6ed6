"""openpi's messages, and what Segue adds to them under the key `__segue__`."""

import secrets
from collections.abc import Callable, Container, Mapping
from typing import Annotated, Any

import msgspec
import numpy as np

from segue.core import errors
from segue.core.errors import ConfigError, FormatError, PolicyError, SegueError
from segue.core.policy import Prefix, Request
from segue.core.spec import Spec
from segue.net import arrays, images, limits
from segue.net.packing import pack, unpack
from segue.net.stream import Buffer

VERSION = 1
KEY = "__segue__"
Count = Annotated[int, msgspec.Meta(ge=0)]


class Hello(msgspec.Struct, frozen=True):
    """Who is serving.

    Args:
        fingerprint: Names the weights, or failing that, where the policy came from.
        probe: The first and last rows of its answer while warming up, if it gave the same twice.
        weights: The policy's own fingerprint, if it has one.
        reflex: Its reflex, encoded.
        max_delay: For training-time RTC, the delay up to which it ignores a prefix's weights.
    """

    name: str
    spec: Spec
    fingerprint: str = ""
    probe: list[float] | None = None
    version: int = VERSION
    weights: str = ""
    reflex: bytes = b""
    max_delay: int = 0

    def matches(self, other: "Hello") -> bool:
        """Whether both are one policy, allowing for the rounding of another processor."""
        if (self.spec, self.fingerprint) != (other.spec, other.fingerprint):
            return False
        if not self.probe or not other.probe:
            return True
        slack = 0.02 * np.abs(self.probe).max()
        return len(self.probe) == len(other.probe) and np.allclose(
            self.probe, other.probe, 0, slack
        )


class _Prefix(msgspec.Struct):
    actions: Any
    weights: Any
    delay: Count
    beta: float = 5.0
    exact: bool = True


class _Extras(msgspec.Struct):
    id: int
    tick: int = 0
    seed: Count = 0
    prefix: _Prefix | None = None


def encode(message: Mapping[str, Any]) -> list[Buffer]:
    return pack(message, arrays.describe)


def decode(data: Buffer | str, revive: Callable[[Any], Any] = arrays.revive) -> dict[Any, Any]:
    if isinstance(data, str) or not isinstance(message := unpack(data, revive), dict):
        raise FormatError("A message must be a MessagePack map, in a binary frame.")
    return message


def read_hello(metadata: dict[Any, Any]) -> Hello | None:
    """What a Segue server says of itself. A stock openpi server says nothing."""
    if not isinstance(found := metadata.get(KEY), dict):
        return None
    if not isinstance(version := found.get("version"), int) or version != VERSION:
        raise FormatError(
            f"The server speaks version {version!r:.20} of Segue's protocol, and this client "
            f"version {VERSION}. Install the same release on both."
        )
    try:
        return msgspec.convert(found, Hello)
    except msgspec.ValidationError as error:
        raise FormatError(f"The server's metadata is damaged: {error}") from None


def extras_of(request: Request, number: int) -> dict[str, Any]:
    """All of `request` but its observation."""
    extras: dict[str, Any] = {"id": number, "tick": int(request.tick), "seed": int(request.seed)}
    if (prefix := request.prefix) is not None:
        extras["prefix"] = {
            "actions": np.asarray(prefix.actions),
            "weights": np.asarray(prefix.weights),
            "delay": int(prefix.delay),
            "beta": float(prefix.beta),
            "exact": bool(prefix.exact),
        }
    return extras


def read_request(
    data: Buffer | str,
    reserve: Callable[[int], None] = lambda size: None,
    read: Container[str] | None = None,
) -> tuple[Request, int | None]:
    """A request, and its number if it came from a Segue client.

    Args:
        read: The fields that the policy declares, if it does. The others may hold anything.
    """
    expanded = 0

    def reserve_pixels(size: int) -> None:
        nonlocal expanded
        if (expanded := expanded + size) > limits.MESSAGE_BYTES:
            raise FormatError(f"The images expand to over {limits.MESSAGE_BYTES >> 20} MiB.")
        reserve(size)

    def revive(found: dict[Any, Any]) -> Any:
        return (
            images.expand(found, reserve_pixels) if images.MARK in found else arrays.revive(found)
        )

    message = decode(data, revive)
    if (found := message.pop(KEY, None)) is None:
        # openpi's policies draw fresh noise. Every random library accepts a seed of 32 bits.
        return Request(_observation(message, read), seed=secrets.randbits(32)), None
    try:
        extras = msgspec.convert(found, _Extras)
    except msgspec.ValidationError as error:
        raise FormatError(f"The field {KEY!r} is wrong: {error}") from None
    prefix = Prefix(*msgspec.structs.astuple(extras.prefix)) if extras.prefix else None
    if prefix and not all(
        isinstance(each, np.ndarray) for each in (prefix.actions, prefix.weights)
    ):
        raise FormatError("A prefix's actions and weights must be arrays.")
    return Request(_observation(message, read), extras.tick, extras.seed, prefix), extras.id


def _observation(
    found: dict[Any, Any], read: Container[str] | None, within: str = ""
) -> dict[str, Any]:
    """Leave only what a local run would give a policy: arrays, strings and maps of them."""
    for key, value in found.items():
        if not isinstance(key, str):
            raise FormatError(f"An observation's keys must be text, not {within}{key!r:.60}.")
        if isinstance(value, (np.ndarray, str)) or (read is not None and key not in read):
            continue
        field = f"{within}{key:.60}"
        if not isinstance(value, dict):
            found[key] = _numbers(value, field)
        elif "__ndarray__" in value or "__npgeneric__" in value:
            raise FormatError(
                f"The field {field!r} marks an array with text keys. The protocol's keys "
                "(__ndarray__, data, dtype, shape) are binary: pack them as bytes."
            )
        else:
            _observation(value, None, f"{field}/")
    return found


def _numbers(value: object, field: str) -> np.ndarray:
    def numeric(item: object) -> bool:
        if isinstance(item, list):
            return all(map(numeric, item))
        return isinstance(item, int | float | np.generic)

    if numeric(value):
        try:
            return np.array(value)
        except ValueError:
            pass
    raise FormatError(f"The field {field!r} must be an array, a string, or numbers in even rows.")


def error_text(error: SegueError) -> str:
    """How an error crosses the wire, or leaves a child process."""
    return f"{type(error).__name__}: {error}"


def error_from(text: str) -> SegueError:
    """Undo `error_text`."""
    name, _, message = text.partition(": ")
    kind = getattr(errors, name, None)
    if isinstance(kind, type) and issubclass(kind, SegueError):
        return kind(printable(message))
    return PolicyError(printable(text))


def printable(text: str) -> str:
    """A peer's words, short and without the control characters that would steer a terminal."""
    return "".join(char if char.isprintable() else " " for char in text[:1000]).strip()


def refuse_prefix(name: str) -> ConfigError:
    return ConfigError(
        f"RTC needs a policy that can inpaint, and {name!r} cannot. Use Blend or Ensemble."
    )
