"""The options of every command that loads a policy."""

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

import tyro

from segue.core.settings import name_and_value

if TYPE_CHECKING:
    from segue.core.policy import Policy

Flat = tyro.conf.arg(name="")
"""Marks a dataclass whose fields are options in their own right."""

Source = Annotated[str, tyro.conf.arg(metavar="POLICY")]


@dataclass(frozen=True)
class PolicyOptions:
    """How to load the policy. Only what is set is passed on."""

    threads: int | None = None
    """CPU threads for inference."""
    device: str | None = None
    """For a PyTorch policy: cpu, cuda or mps."""
    isolate: bool = False
    """Run a local policy in a child process, so that it cannot disturb the control loop."""
    hz: Annotated[float | None, tyro.conf.arg(aliases=["--fps"])] = None
    """The control rate, where the checkpoint or server does not give it."""
    steps: int | None = None
    """Denoising steps of a LeRobot policy. By default, the checkpoint's."""
    rename_map: str | None = None
    """JSON from the robot's or task's names for observations to a LeRobot policy's."""
    horizon: int | None = None
    """Rows per chunk, where the server does not give it."""
    dim: int | None = None
    """Numbers per action, where the server does not give it."""
    kind: tuple[Literal["delta", "position"], ...] | None = None
    """What an action means: one word, or one per dimension."""
    names: tuple[str, ...] | None = None
    """The policy's joints, in its order."""
    discrete: tuple[int, ...] | None = None
    """Dimensions that are never interpolated, such as a gripper."""
    low: tuple[float, ...] | None = None
    """The least command: one number, or one per dimension."""
    high: tuple[float, ...] | None = None
    """The greatest command: one number, or one per dimension."""
    max_step: tuple[float, ...] | None = None
    """The largest change per tick: one number, or one per dimension."""
    measured: str | None = None
    """The observation that holds the present position."""
    image_size: tuple[int, int] | None = None
    """The height and width of the images that a server wants, where it does not say."""
    jpeg: int | None = None
    """Send images as JPEG of this quality, 1 to 100. The default is lossless."""
    compress: bool | None = None
    """Compress images losslessly. The default depends on the link."""
    request_timeout: float | None = None
    """Seconds to wait for one answer from a server."""
    ca_file: str | None = None
    """The certificate to trust for wss://."""
    reflex: str | None = None
    """What segue distil wrote, for a policy that is not a bundle."""
    option: Annotated[tuple[str, ...], tyro.conf.UseAppendAction] = ()
    """NAME=VALUE for the policy's own loader or factory. The value is JSON, or else text."""

    def given(self) -> dict[str, Any]:
        """Keyword arguments for `segue.load`."""
        values = {
            key: value for key, value in dataclasses.asdict(self).items() if value is not None
        }
        for key in ("kind", "low", "high", "max_step"):
            if len(values.get(key, ())) == 1:
                values[key] = values[key][0]
        for ours, theirs in (("request_timeout", "timeout"), ("rename_map", "rename")):
            if ours in values:
                values[theirs] = values.pop(ours)
        values.update(name_and_value(text, "--option") for text in values.pop("option"))
        return values

    def load(self, source: str) -> "Policy":
        from segue.loading import load

        return load(source, **self.given())

    @contextmanager
    def open(self, source: str) -> Iterator["Policy"]:
        """Load the policy, and close it afterwards if it holds a connection or a process."""
        policy = self.load(source)
        try:
            yield policy
        finally:
            if hasattr(policy, "close"):
                policy.close()
