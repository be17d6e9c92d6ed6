"""What a user may say about a remote policy."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from segue.core.checks import check_flag, check_int, check_positive
from segue.core.errors import ConfigError
from segue.core.spec import ActionSpace, Limit, Spec

_WANTED = {
    "hz": "hz (the control rate)",
    "kind": "kind ('delta' or 'position')",
    "horizon": "horizon (rows per chunk)",
    "dim": "dim (numbers per action) or names (the joints, in the policy's order)",
}


@dataclass(frozen=True)
class Options:
    """The keywords of `connect`. Those from `hz` on are `Spec`'s and `ActionSpace`'s.

    Args:
        timeout: Seconds for each request after the first. By default it follows the round trip.
        api_key: By default, `SEGUE_API_KEY`.
        ca_file: The certificate to trust for `wss://`, in place of the system's.
        jpeg: Send images as JPEG of this quality, which changes what the policy sees.
        compress: Whether to compress images losslessly. By default, wherever the link is slow.
        image_size: The `(height, width)` to resize images to, if the server declares none.
    """

    timeout: float | None = None
    api_key: str | None = field(default=None, repr=False)
    ca_file: str | Path | None = None
    jpeg: int | None = None
    compress: bool | None = None
    image_size: tuple[int, int] | None = None
    hz: float | None = None
    horizon: int | None = None
    dim: int | None = None
    kind: str | Sequence[str] | None = None
    names: Sequence[str] | None = None
    discrete: Sequence[int] | None = None
    low: Limit = None
    high: Limit = None
    max_step: Limit = None
    measured: str | None = None

    def __post_init__(self) -> None:
        if self.timeout is not None:
            check_positive("timeout", self.timeout)
        if self.compress is not None:
            check_flag("compress", self.compress)
        if self.jpeg is not None:
            check_int("jpeg (a quality)", self.jpeg, 1, 100)
        if self.image_size is not None:
            if not isinstance(self.image_size, Sequence) or len(self.image_size) != 2:
                raise ConfigError(f"image_size must be (height, width), not {self.image_size!r}.")
            for size in self.image_size:
                check_int("Each size in image_size", size, 1, 8192)
            object.__setattr__(self, "image_size", tuple(self.image_size))

    @classmethod
    def of(cls, given: dict[str, Any]) -> "Options":
        known = [each.name for each in fields(cls)]
        if unknown := [name for name in given if name not in known]:
            raise ConfigError(
                f"A remote policy has no option {unknown[0]!r}. It takes: {', '.join(known)}."
            )
        return cls(**given)

    def _stated(self, owner: type) -> dict[str, Any]:
        values = {each.name: getattr(self, each.name, None) for each in fields(owner)}
        return {name: value for name, value in values.items() if value is not None}

    def complete(self, server: str, **known: Any) -> Spec:
        """The spec of a server whose metadata gives only `known`. The rest is never guessed."""
        if self.jpeg is not None or self.compress:
            raise ConfigError(f"{server} reads only its own image format; it needs a Segue server.")
        stated = self._stated(Spec) | self._stated(ActionSpace)
        if self.names is not None:
            stated.setdefault("dim", len(self.names))
        for name in known.keys() & stated.keys():
            if known[name] != stated[name]:
                raise ConfigError(f"{server} has {name}={known[name]!r}, not {stated[name]!r}.")
        values = stated | known
        if missing := [text for name, text in _WANTED.items() if name not in values]:
            raise ConfigError(
                f"{server} does not say what its actions mean, and a wrong guess would move the "
                f"robot. Give {'; '.join(missing)}."
            )
        actions = {
            each.name: values.pop(each.name) for each in fields(ActionSpace) if each.name in values
        }
        return Spec(actions=ActionSpace(**actions), **values)

    def confirm(self, server: str, spec: Spec) -> None:
        """Refuse any option that a server's own, complete `spec` contradicts."""
        for owner in (spec, spec.actions):
            for name, value in self._stated(type(owner)).items():
                if replace(owner, **{name: value}) != owner:
                    raise ConfigError(
                        f"{server} declares {name}={getattr(owner, name)!r}, not {value!r}. "
                        "Leave the option out, or change the policy."
                    )
        if self.image_size is not None and spec.observations is not None:
            raise ConfigError(f"{server} declares its image sizes. Leave out image_size.")
