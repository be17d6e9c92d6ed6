"""`segue collect`: demonstrations into a dataset."""

from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from segue.cli.options import Flat
from segue.core.errors import ConfigError
from segue.workers import Workers


def main(
    out: Path,
    task: str | None = None,
    episodes: int | None = None,
    npz: Path | None = None,
    hz: float | None = None,
    kind: Literal["delta", "position"] | None = None,
    discrete: tuple[int, ...] = (),
    measured: str | None = None,
    workers: Annotated[Workers, Flat] = Workers(),
) -> None:
    """Record a task's demonstrations, or import your own. Run it again to resume.

    Args:
        out: The dataset's folder.
        task: Such as demo or pusht, a family such as libero/spatial, or package.module:factory.
        episodes: How many to attempt of each task. By default 4,000, or all that were recorded.
        npz: Your own file, with the arrays action, episode_ends and one or more observations.
        hz: The rate at which that file was recorded.
        kind: Whether its actions are deltas (or velocities, or forces) or absolute positions.
        discrete: Its action dimensions that must never be interpolated, such as a gripper.
        measured: Its observation that holds the present position.
    """
    from segue.learn.demonstrations import collect, import_npz
    from segue.tasks import make_task, members

    if task and (npz, hz, kind, discrete, measured) == (None, None, None, (), None):
        data = collect([partial(make_task, name) for name in members(task)], out, episodes, workers)
    elif npz and hz is not None and kind and (task, episodes) == (None, None):
        data = import_npz(npz, out, hz, kind=kind, discrete=discrete, measured=measured)
    else:
        raise ConfigError(
            "Give either --task NAME [--episodes N], or --npz FILE --hz RATE --kind delta|position."
        )
    print(f"{out} holds {len(data.lengths):,} episodes, {len(data):,} ticks in all.")
    print(f"Next: segue train {out} --out {out}.ckpt")
