"""Train a small Diffusion Policy on PushT with LeRobot's own trainer, and run it under delay.

`python tests/lerobot/pusht.py FOLDER` makes the table in docs/guides/lerobot.md.
"""

import dataclasses
import sys
from pathlib import Path
from unittest import mock

import numpy as np

import segue
from segue.bench.sweep import episode_seeds, evaluate
from segue.core.intervals import mean_interval
from segue.tasks import make_task

RENAME = {"pusher": "observation.state", "block": "observation.environment_state"}
TRAINING = """
    --dataset.repo_id=local/pusht --policy.type=diffusion --policy.device=cpu --policy.horizon=16
    --policy.n_action_steps=8 --policy.down_dims=[48,96] --policy.kernel_size=3
    --policy.diffusion_step_embed_dim=32 --policy.noise_scheduler_type=DDIM
    --policy.num_inference_steps=10 --policy.optimizer_lr=2e-3 --policy.scheduler_warmup_steps=200
    --policy.normalization_mapping={"ENV":"MEAN_STD","STATE":"MEAN_STD","ACTION":"MIN_MAX"}
    --save_freq=2500
    --batch_size=64 --num_workers=0 --policy.push_to_hub=false --trackio.enable=false
"""


def train(folder, episodes=206, steps=10_000):
    from lerobot.datasets import LeRobotDataset
    from lerobot.scripts import lerobot_train

    point = {"dtype": "float32", "shape": (2,), "names": ["x", "y"]}
    corners = {"dtype": "float32", "shape": (16,), "names": None}
    features = {RENAME["pusher"]: point, RENAME["block"]: corners, "action": point}
    data = LeRobotDataset.create("local/pusht", 10, features, folder / "data", use_videos=False)
    for episode in make_task("pusht").demonstrations(range(episodes)):
        for tick in range(len(episode["action"])):
            frame = {RENAME.get(key, key): np.float32(rows[tick]) for key, rows in episode.items()}
            data.add_frame(frame | {"task": "Push the T onto its outline."})
        data.save_episode()
    data.finalize()
    places = [f"--dataset.root={folder / 'data'}", f"--output_dir={folder / 'run'}"]
    with mock.patch("sys.argv", ["lerobot-train", *TRAINING.split(), *places, f"--steps={steps}"]):
        lerobot_train.main()


class Seams:
    """Notes how far each chunk is from the old plan, at the tick where it takes over."""

    def __init__(self, policy, guided):
        self.policy, self.spec, self.guided, self.gaps = policy, policy.spec, guided, []

    def predict(self, request):
        return self.predict_batch([request])[0]

    def predict_batch(self, requests):
        unguided = [dataclasses.replace(request, prefix=None) for request in requests]
        chunks = self.policy.predict_batch(requests if self.guided else unguided)
        for request, chunk in zip(requests, chunks, strict=True):
            if (prefix := request.prefix) and prefix.delay < len(prefix.actions):
                self.gaps.append(np.linalg.norm(chunk[prefix.delay] - prefix.actions[prefix.delay]))
        return chunks


def measure(policy, guidance, delay, seeds):
    """The bench's cell, and the gaps at the seams in pixels."""
    settings = {"none": "", "exact": "", "identity": ",exact=false"}
    settings["lerobot"] = ",exact=false,mask=linear,reach=none,beta=10"
    watched = Seams(policy, guidance != "none")
    strategy = f"rtc:initial_delay={delay}{settings[guidance]}"
    return evaluate(make_task("pusht"), watched, strategy, delay, seeds)[0], watched.gaps


def main(folder, episodes=64, delay=4):
    if not (folder / "run").exists():
        train(folder)
    eager = segue.load(f"lerobot:{folder / 'run/checkpoints/007500'}", rename=RENAME)
    start = {key: np.repeat(rows, 2, 0) for key, rows in make_task("pusht").reset([0]).items()}
    policy = segue.load(segue.export(eager, start, folder / "bundle", batches=(16,)))
    for guidance in ("exact", "identity", "none", "lerobot"):
        cell, gaps = measure(policy, guidance, delay, episode_seeds(0, episodes))
        print(
            f"d={delay} {guidance}: success {cell.success_rate:.2f} {np.round(cell.ci95, 2)},",
            f"coverage {cell.mean_progress:.2f} {np.round(cell.progress_ci95, 2)},",
            f"seam {np.mean(gaps):.1f} {np.round(mean_interval(gaps), 1)}",
            flush=True,
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
