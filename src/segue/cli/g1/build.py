"""`segue g1 build`."""

import shutil
from pathlib import Path

from segue.core.files import staged_folder
from segue.g1.data.settings import Collection
from segue.g1.settings import PRESETS
from segue.g1.training.settings import Recipe
from segue.g1.tuning.settings import Tuning
from segue.workers import Workers


def main(
    out: Path = Path("runs/g1-build"),
    recipe: Recipe = Recipe(),
    tuning: Tuning = Tuning(),
    teacher: Path | None = None,
    workers: int | None = None,
) -> None:
    """Tune the teacher, record it, train a policy and run DAgger, into OUT/policy.

    After the teacher, the defaults are the shipped policy's. Run the same command again to go on
    after an interruption.

    Args:
        out: The folder for every stage's results.
        teacher: A file from `segue g1 tune`, which skips that stage.
        workers: Simulation processes. By default, one per core.
    """
    from segue.bundle.folder import MANIFEST
    from segue.g1.data.collect import collect
    from segue.g1.training.dagger import dagger
    from segue.g1.training.fit import fit
    from segue.g1.tuning.tune import tune

    if teacher is None:
        teacher = out / "teacher.safetensors"
        tune(teacher, tuning, workers)
    data, fitting = [out / "data"], recipe.fitting
    collect(data[0], Collection(recipe.ticks, fitting.seed), teacher, workers=Workers(workers))
    fit(PRESETS["shipped"], data, fitting, out / "cloned")
    best = dagger(out / "cloned" / "policy", data, recipe.dagger, fitting, out, teacher, workers)
    with staged_folder(out / "policy", MANIFEST) as folder:
        shutil.copytree(best, folder, dirs_exist_ok=True)
    print(f"The policy is {out / 'policy'}. Score it with: segue g1 eval --policy {out / 'policy'}")
