"""`segue.load`: from a name, a folder, a factory or a URL to a policy."""

import os
import re
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from segue.bundle.folder import MANIFEST, read_manifest
from segue.core.checks import check_flag
from segue.core.errors import ConfigError
from segue.core.plugins import call_with, import_object
from segue.core.policy import Policy, check_policy

SHIPPED = Path(__file__).parent / "policies"


def load(source: str | os.PathLike[str], *, isolate: bool = False, **options: Any) -> Policy:
    """Load a bundle folder, a shipped policy, `package.module:factory`, `lerobot:…` or a URL.

    Args:
        source: A shipped name wins over a folder of the same name; write `./demo` for the folder.
        isolate: Run a local policy in a child process, so that it cannot hold this one's GIL.
        options: For the bundle (`threads`), the factory, or the client (`hz`, `kind`, …).
            `reflex` is one that `segue distil` made for this policy, or its path.
    """
    if (reflex := options.pop("reflex", None)) is not None:
        from segue.reflex import Reflex, attach

        # First, since a policy may take minutes to load.
        own = reflex if isinstance(reflex, Reflex) else Reflex.load(reflex)
        policy = load(source, isolate=isolate, **options)
        with ExitStack() as if_refused:
            if_refused.callback(getattr(policy, "close", lambda: None))
            attach(policy, own)
            if_refused.pop_all()
        return policy
    check_flag("isolate", isolate)
    name = os.fspath(source)
    if "://" in name:
        if isolate:
            raise ConfigError(f"{name} runs in another process already. Leave out isolate.")
        from segue.net import connect

        return connect(name, **options)
    if isolate:
        from segue.net import isolate as in_child_process

        return in_child_process(name, **options)
    if name.startswith("lerobot:"):
        from segue.adapters.lerobot import load_policy

        return load_policy(name.removeprefix("lerobot:"), **options)
    if folder := bundle_folder(source):
        return call_with(partial(_loader(folder), folder), f"The bundle {name!r}", options)
    if (path := Path(name).expanduser()).is_file():
        from segue.learn.cloning import open_checkpoint

        return call_with(partial(open_checkpoint, path), f"The checkpoint {name!r}", options)
    if ":" in name:
        return check_policy(call_with(import_object(name), name, options))
    shipped = dict.fromkeys(re.sub("/.*", "/LEVEL", each) for each in _shipped())
    raise ConfigError(
        f"No policy {name!r}. Give a bundle folder, a shipped policy ({', '.join(shipped)}), "
        "a checkpoint, package.module:factory, lerobot:CHECKPOINT or a server's URL."
    )


def bundle_folder(source: str | os.PathLike[str]) -> Path | None:
    """The folder that a shipped policy's name or a path stands for, if there is one."""
    folder = SHIPPED / source if source in _shipped() else Path(source).expanduser()
    return folder if folder.is_dir() else None


def policy_for(task: str, given: str | None = None) -> str:
    """The source of a task's policy: the one shipped for it or for its family, or else `given`.

    For a member of a family, `given` may be a folder that has a bundle under the member's name.
    """
    family, *rest = task.split("/")
    if given is None or given == family:
        names = ("/".join([family, *rest[:count]]) for count in range(len(rest), -1, -1))
        if shipped := next((name for name in names if name in _shipped()), given):
            return shipped
        raise ConfigError(f"No policy ships for {task!r}. Give one with --policy.")
    ships = any(name.startswith(f"{given}/") for name in _shipped())
    folder = SHIPPED / given if ships else bundle_folder(given)
    if not (rest and folder) or (folder / MANIFEST).exists():
        return given
    for own in (folder / task, folder.joinpath(*rest), folder / rest[-1]):
        if (own / MANIFEST).exists():
            return str(own.absolute())
    raise ConfigError(f"{given} is not a bundle, and has none for {task} in {'/'.join(rest)}/.")


def _shipped() -> list[str]:
    return sorted(path.parent.relative_to(SHIPPED).as_posix() for path in SHIPPED.rglob(MANIFEST))


def _loader(folder: Path) -> Callable[..., Policy]:
    from segue.adapters.lerobot.meaning import WITHIN_A_RUN
    from segue.bundle import load_bundle

    if any((folder / inner / "policy_preprocessor.json").is_file() for inner in WITHIN_A_RUN):
        raise ConfigError(f"{folder} is a LeRobot checkpoint. Write lerobot:{folder}.")
    if read_manifest(folder).kind != "g1":
        return load_bundle
    from segue.g1.offboard import ChunkPolicy

    return ChunkPolicy.load
