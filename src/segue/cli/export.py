"""`segue export`: a checkpoint into a bundle."""

from pathlib import Path


def main(checkpoint: Path, /, out: Path) -> None:
    """Compile a trained policy, guidance included, into a bundle that runs without torch.

    Args:
        checkpoint: A file that segue train wrote.
        out: The bundle's folder.
    """
    from segue import export
    from segue.learn.cloning import load_policy, typical_observation

    policy, settings = load_policy(checkpoint)
    export(policy, typical_observation(policy), out, info=settings)
    print(f"Wrote {out}, after checking it against the eager policy.")
    print(f"Next: segue check {out}")
