"""`segue train`: a dataset into a checkpoint."""

from pathlib import Path

import tyro

from segue.learn.settings import Cloning, Training


def main(
    data: Path,
    /,
    out: Path,
    policy: tyro.conf.OmitArgPrefixes[Cloning] = Cloning(),
    training: tyro.conf.OmitArgPrefixes[Training] = Training(),
) -> None:
    """Train a policy on demonstrations. Run the same command again to resume.

    Args:
        data: A folder that segue collect wrote.
        out: The checkpoint file.
    """
    from segue.learn.cloning import clone
    from segue.learn.dataset import Dataset

    _, loss = clone(Dataset(data), out, policy, training)
    print(f"Wrote {out}." + ("" if loss is None else f" Loss on held-out episodes: {loss:.4f}"))
    print(f"Next: segue export {out} --out my-policy")
