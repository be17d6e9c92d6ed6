"""`segue.load`: from a name, a folder, a factory or a URL to a policy."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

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
    """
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
    shipped = sorted(path.name for path in SHIPPED.glob("*/") if path.is_dir())
    folder = SHIPPED / name if source in shipped else Path(name).expanduser()
    if folder.is_dir():
        return call_with(partial(_loader(folder), folder), f"The bundle {name!r}", options)
    if ":" in name:
        return check_policy(call_with(import_object(name), name, options))
    raise ConfigError(
        f"No policy {name!r}. Give a bundle folder, a shipped policy ({', '.join(shipped)}), "
        "package.module:factory, lerobot:CHECKPOINT or a server's URL."
    )


def _loader(folder: Path) -> Callable[..., Policy]:
    from segue.adapters.lerobot.meaning import WITHIN_A_RUN
    from segue.bundle import load_bundle
    from segue.bundle.folder import read_manifest

    if any((folder / inner / "policy_preprocessor.json").is_file() for inner in WITHIN_A_RUN):
        raise ConfigError(f"{folder} is a LeRobot checkpoint. Write lerobot:{folder}.")
    if read_manifest(folder).kind != "g1":
        return load_bundle
    from segue.g1.offboard import ChunkPolicy

    return ChunkPolicy.load
