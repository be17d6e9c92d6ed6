"""`segue g1 dagger`."""

from pathlib import Path

import tyro

from segue.g1.training.settings import Fitting, Rounds


def main(
    policy: tyro.conf.Positional[str],
    data: tyro.conf.Positional[tuple[Path, ...]],
    out: Path = Path("runs/g1-dagger"),
    rounds: tyro.conf.OmitArgPrefixes[Rounds] = Rounds(),
    batch: int = Fitting.batch,
    seed: int = 0,
    device: str = "cpu",
    teacher: Path | None = None,
    clips: Path | None = None,
    workers: int | None = None,
) -> None:
    """Let a policy drive, record the teachers' corrections, and train it on them.

    Run the same command again to go on after an interruption.

    Args:
        policy: A bundle folder, or g1 for the shipped policy.
        data: The datasets that it was trained on.
        out: The folder for each round's data, checkpoint and bundle.
        batch: Windows per step.
        seed: Seeds the rounds.
        device: The torch device that trains. The robots always run on the CPU.
        teacher: A file from `segue g1 tune`. By default, the one that ships.
        clips: The JSON list of added clips, if the policy was trained with any.
        workers: Simulation processes. By default, one per core.
    """
    from segue.g1.data.clipfile import read_clips, read_list
    from segue.g1.training.dagger import dagger

    added = read_clips(read_list(clips) if clips else [])
    fitting = Fitting(batch=batch, seed=seed, device=device)
    print(f"The policy is {dagger(policy, data, rounds, fitting, out, teacher, workers, added)}.")
