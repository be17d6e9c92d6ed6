"""`segue g1 tune`."""

from pathlib import Path

import tyro

from segue.core.files import check_writable
from segue.g1.tuning.settings import Tuning


def main(
    out: tyro.conf.Positional[Path],
    tuning: tyro.conf.OmitArgPrefixes[Tuning] = Tuning(),
    workers: int | None = None,
) -> None:
    """Make the walking teacher: copy FALCON, then reward it for following commands under pushes.

    Run the same command again to go on after an interruption.

    Args:
        out: The teacher's file, such as runs/teacher.safetensors.
        workers: Simulation processes. By default, one per core.
    """
    from segue.g1.tuning.tune import tune

    check_writable(out)
    tune(out, tuning, workers)
    print(f"Wrote {out}. To record it: segue g1 collect FOLDER --teacher {out}")
