"""LeRobot's policies, robots and datasets. Only the datasets work without LeRobot installed."""

from collections.abc import Mapping
from typing import Any

from segue.adapters.lerobot.meaning import DECLARED
from segue.adapters.matching import parse_rename
from segue.core.checks import check_int
from segue.core.errors import ConfigError, needs_extra
from segue.core.policy import Policy


def load_policy(
    source: str,
    *,
    device: str | None = None,
    threads: int | None = None,
    hz: float | None = None,
    steps: int | None = None,
    rename: str | Mapping[str, str] | None = None,
    **actions: Any,
) -> Policy:
    """Load π0, π0.5, SmolVLA, Diffusion Policy or ACT from a folder or a Hub id.

    Args:
        device: By default, the best one present.
        threads: PyTorch's CPU threads, for the whole process.
        hz: The control rate. By default, that of the training data.
        steps: Denoising steps. By default, the checkpoint's.
        rename: From the names that observations arrive under to the checkpoint's.
        actions: Fields of `ActionSpace`, in place of what the checkpoint implies.
    """
    if unknown := [name for name in actions if name not in DECLARED]:
        raise ConfigError(
            f"A LeRobot policy has no option {unknown[0]!r}. It takes device, threads, hz, steps, "
            f"rename, {', '.join(DECLARED)}."
        )
    for name, count in (("threads", threads), ("steps", steps)):
        if count is not None:
            check_int(name, count)
    with needs_extra("lerobot"):
        import lerobot  # noqa: F401  named first, so that the message is about it
        import torch

        from segue.adapters.lerobot.checkpoint import Checkpoint
        from segue.adapters.lerobot.contract import contract
        from segue.adapters.lerobot.policies import build

    if threads is not None:
        torch.set_num_threads(threads)
    checkpoint = Checkpoint(source, device)
    spec, keys = contract(checkpoint, hz, parse_rename(rename), actions)
    return build(checkpoint, spec, keys, steps)
