"""`segue ablate`."""

from pathlib import Path
from typing import Annotated

import msgspec
from rich.console import Console

from segue.bench.cell import results_table, write_results
from segue.bench.family import family_means
from segue.bench.rollout import check_fit
from segue.bench.sweep import Run, episode_seeds, evaluate
from segue.cli.options import Flat, PolicyOptions
from segue.core.checks import check_int
from segue.core.errors import ConfigError
from segue.core.files import check_writable
from segue.learn.reflex.settings import Distilling
from segue.loading import policy_for
from segue.tasks import make_task, members


def main(
    task: tuple[str, ...],
    delay: int,
    policy: str | None = None,
    experts: Path | None = None,
    scored: int = 1024,
    score_seed: int = 0,
    json: Path | None = None,
    work: Path = Path("runs/ablate"),
    settings: Annotated[Distilling, Flat] = Distilling(),
    options: Annotated[PolicyOptions, Flat] = PolicyOptions(),
) -> None:
    """Distil and score a reflex: whole, with no plan, with a stale observation, and from an expert.

    Args:
        task: Tasks, or a family of them. The expert's row needs a task's `advice`, or --experts.
        delay: In ticks, at which they are scored.
        policy: By default, the shipped policy that has the task's name.
        experts: For Kinetix, the folder of a run of segue kinetix, which holds its experts.
        scored: Episodes for each task and row.
        score_seed: Picks them, as --seed does in segue bench.
        json: Write the results here.
        work: The folder for labels and checkpoints. The same command again goes on from there.
    """
    from segue.bench.ablation import ablations, advice_of, kinetix_advice
    from segue.reflex import attach

    check_int("delay", delay, least=0)
    seeds, runs = episode_seeds(score_seed, scored), []
    if not (tasks := list(dict.fromkeys(each for name in task for each in members(name)))):
        raise ConfigError("Name a task, as in --task demo.")
    if experts and not all(each.startswith("kinetix") for each in tasks):
        raise ConfigError(f"--experts is for Kinetix, not {' '.join(task)}.")
    if json:
        check_writable(json)
    for member in tasks:
        world = make_task(member)
        with options.open(policy_for(member, policy)) as loaded:
            check_fit(world, loaded)
            plain = settings.strategy or ("rtc" if loaded.spec.inpaints else "blend")
            runs.append(evaluate(world, loaded, plain, delay, seeds))
            folder = work / member.replace(":", "-")
            advice = kinetix_advice(world, experts) if experts else advice_of(world)
            for name, reflex in ablations(world, loaded, settings, folder, advice):
                run = evaluate(world, attach(loaded, reflex), f"{plain}+reflex", delay, seeds)
                cell = msgspec.structs.replace(run.cell, strategy=f"{run.cell.strategy} ({name})")
                runs.append(Run(cell, run.episodes))
    cells, means = [run.cell for run in runs], family_means("mean", runs) if len(tasks) > 1 else []
    Console().print(results_table(means or cells))
    if json:
        write_results(json, cells, means, policy=policy, seed=score_seed, distil=settings)
