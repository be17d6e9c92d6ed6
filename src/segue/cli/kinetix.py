"""`segue kinetix`: the RTC paper's experiment, from nothing to the tables."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from rich.console import Console

from segue.bench.kinetix.settings import PRESETS, Sizes
from segue.bench.kinetix.tables import TABLES
from segue.cli.options import Flat
from segue.core.errors import ConfigError
from segue.tasks import members
from segue.workers import Workers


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
        preset: The sizes to start from. The paper's take days on a GPU.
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
    typed = [f"kinetix/{level.lower().removeprefix('kinetix/')}" for level in levels or [""]]
    tasks = dict.fromkeys(task for name in typed for task in members(name))
    names = [make_task(task).name.partition("/")[2] for task in tasks]
    given = {name: value for name, value in vars(sizes).items() if value != getattr(Sizes, name)}
    shop = Workshop(out.resolve(), replace(PRESETS[preset], **given), str(find_device(device)))
    seeds = episode_seeds(seed, shop.sizes.episodes)
    build(shop, names, tables, workers)
    for path, means in sweep(shop, names, tables, seeds, workers):
        Console().print(f"\n{path}", results_table(means), sep="\n", markup=False)
