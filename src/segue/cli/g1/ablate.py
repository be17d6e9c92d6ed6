"""`segue g1 ablate`."""

from pathlib import Path

import tyro

from segue.g1.training.settings import Ablation


def main(
    data: tyro.conf.Positional[tuple[Path, ...]],
    out: Path = Path("runs/g1-ablations"),
    sizes: tyro.conf.OmitArgPrefixes[Ablation] = Ablation(),
    workers: int | None = None,
) -> None:
    """Run the paper's ablations with three seeds, and write OUT/ablations.json.

    Run the same command again to go on after an interruption.

    Args:
        data: Datasets from `segue g1 collect`, recorded with the teacher that ships.
        out: The folder for every arm's checkpoint, bundle and scores.
        workers: Simulation processes. By default, one per core.
    """
    from rich.console import Console
    from rich.table import Table

    from segue.g1.training.ablations import REFERENCE, SCORES, ablate

    caption = "Means over three seeds. Below each: the paired difference and its 95% interval."
    table = Table("Arm", *(name.replace("_", " ") for name in SCORES), caption=caption, box=None)
    for arm, effects in ablate(data, sizes, out, workers).items():
        cells = dict.fromkeys(SCORES, "-")
        for name, effect in effects.items():
            gap = f"\n{effect.difference:+.3g} ± {effect.ci95[1] - effect.difference:.2g}"
            cells[name] = f"{effect.mean:.3g}" + ("" if arm == REFERENCE else gap)
        table.add_row(arm, *cells.values())
    Console().print(table)
