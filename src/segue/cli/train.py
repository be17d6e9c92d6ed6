"""`segue train`: a dataset into a checkpoint."""

from pathlib import Path
from typing import Literal

import tyro

from segue.learn.settings import Cloning, Training


def main(
    data: Path,
    /,
    out: Path,
    kind: Literal["delta", "position"] | None = None,
    start: Path | None = None,
    policy: tyro.conf.OmitArgPrefixes[Cloning] = Cloning(),
    training: tyro.conf.OmitArgPrefixes[Training] = Training(),
) -> None:
    """Train a policy on demonstrations. Run the same command again to resume.

    Args:
        data: A folder that segue collect wrote, or a LeRobot dataset.
        out: The checkpoint file.
        kind: What a LeRobot dataset's actions are, where the data does not show it.
        start: A checkpoint to fine-tune. Its network, horizon and scales are kept.
    """
    from segue.learn.cloning import clone
    from segue.learn.dataset import Dataset
    from segue.learn.replicas import Replicas

    if (data / "meta" / "info.json").is_file():
        from segue.adapters.lerobot.dataset import import_dataset

        data = Path(import_dataset(data, f"{out}.data", kind).folder)
    _, loss = clone(Dataset(data), out, policy, training, start)
    if not Replicas.launched().leads:
        return
    print(f"Wrote {out}." + ("" if loss is None else f" Loss on held-out episodes: {loss:.4f}"))
    print(f"Next: segue export {out} --out my-policy")
