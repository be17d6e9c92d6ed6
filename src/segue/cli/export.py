"""`segue export`: a checkpoint into a bundle."""

from pathlib import Path


def main(
    checkpoint: Path, /, out: Path, half: bool = False, batches: tuple[int, ...] = (4, 8, 16)
) -> None:
    """Compile a trained policy, guidance included, into a bundle that runs without torch.

    Args:
        checkpoint: A file that segue train wrote.
        out: The bundle's folder.
        half: Store the weights in half precision. The bundle still computes in float32.
        batches: The batch sizes that get graphs of their own, besides 1. Any size can be run.
    """
    from segue import export
    from segue.learn.cloning import load_policy, typical_observation

    policy, settings = load_policy(checkpoint)
    export(policy, typical_observation(policy), out, batches=batches, half=half, info=settings)
    print(f"Wrote {out}, after checking it against the eager policy.")
    print(f"Next: segue check {out}")
