"""`segue g1 train`."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

import tyro

from segue.g1.settings import PRESETS, Sampling
from segue.g1.training.settings import Fitting


def main(
    data: tyro.conf.Positional[tuple[Path, ...]],
    out: Path = Path("runs/g1-train"),
    preset: Literal["shipped", "large", "paper"] = "shipped",
    base_velocity: bool | None = None,
    fitting: tyro.conf.OmitArgPrefixes[Fitting] = Fitting(),
    sampling: Sampling = Sampling(),
) -> None:
    """Train a policy on recorded teachers, and compile it to OUT/policy.

    Run the same command again to go on after an interruption, or to compile with other sampling.

    Args:
        data: Datasets from `segue g1 collect`.
        out: The folder for the checkpoint and the bundle.
        preset: The network's size.
        base_velocity: Observe the base's linear velocity. Of the presets, only paper does.
    """
    from segue.g1.training.fit import fit

    size = PRESETS[preset]
    if base_velocity is not None:
        size = replace(size, base_velocity=base_velocity)
    _, loss = fit(size, data, fitting, out, sampling)
    print(f"The loss on held-out episodes is {loss:.4f}. The policy is {out / 'policy'}.")
