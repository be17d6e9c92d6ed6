"""`segue kinetix`: the RTC paper's experiment, from nothing to the tables."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Literal

from rich.console import Console

from segue.bench.kinetix.settings import PRESETS, Sizes
from segue.bench.kinetix.tables import TABLES
from segue.cli.options import Flat
from segue.core.errors import ConfigError
from segue.tasks import members
from segue.workers import Workers


def respell(argv: Sequence[str]) -> list[str]:
    """A preset stands for its sizes. They come first, so that any size that was typed wins."""
    pairs = pairwise(part for word in argv for part in word.split("=", 1))
    chosen = [PRESETS[name] for flag, name in pairs if flag == "--preset" and name in PRESETS]
    return [*(f"--{key}={size}" for each in chosen for key, size in vars(each).items()), *argv]


def main(
    out: Path = Path("runs/kinetix"),
    preset: Literal["default", "paper"] = "default",
    levels: tuple[str, ...] = (),
    tables: tuple[str, ...] = tuple(TABLES),
    seed: int = 0,
    device: str = "cpu",
    sizes: Annotated[Sizes, Flat] = Sizes(),
    workers: Annotated[Workers, Flat] = Workers(),
) -> None:
    """Train experts and flow policies for Kinetix, and sweep them. Run it again to resume.

    Args:
        out: The folder for everything. On a cluster, every node must see it.
        preset: The sizes to start from.
        levels: Such as catapult. By default, all twelve.
        tables: The sweeps to run. Only the policies that they need are trained.
        seed: Each seed has its own episodes in the sweeps.
        device: Where the flow policies train, such as cuda.
    """
    from segue.bench.cell import results_table
    from segue.bench.kinetix.pipeline import build, sweep
    from segue.bench.kinetix.policies import Workshop
    from segue.bench.sweep import episode_seeds
    from segue.generate.cuda import find_device
    from segue.tasks import make_task

    if unknown := [name for name in tables if name not in TABLES]:
        raise ConfigError(f"There is no table {unknown[0]!r}. Choose from {', '.join(TABLES)}.")
    typed = [
        f"kinetix/{level.strip().lower().removeprefix('kinetix/')}" for level in levels or [""]
    ]
    tasks = dict.fromkeys(task for name in typed for task in members(name))
    names = [make_task(task).name.partition("/")[2] for task in tasks]
    shop = Workshop(out.resolve(), sizes, str(find_device(device)))
    seeds = episode_seeds(seed, shop.sizes.episodes)
    build(shop, names, tables, workers)
    for path, means in sweep(shop, names, tables, seeds, workers):
        Console().print(f"\n{path}", results_table(means), sep="\n", markup=False)
