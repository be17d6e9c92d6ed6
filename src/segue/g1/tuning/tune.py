"""Make the gait teacher: copy FALCON into a small symmetric network, then reward it."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import numpy as np

from segue.core.errors import ConfigError, needs_extra
from segue.g1.teachers import clips, gait
from segue.g1.tuning import arena
from segue.g1.tuning.learner import Learner
from segue.g1.tuning.settings import Tuning
from segue.learn.checkpoint import Checkpoint
from segue.learn.progress import progress_bar
from segue.workers import Workers
from segue.workers.child import Child

with needs_extra("train"):
    import torch

ROLLOUT = 24  # ticks between updates
IMITATION_ROUNDS = 6
CRITIC_HEAD_START = 8  # updates
SAVE_EVERY_S = 20

Submit = Callable[..., list[Future[arena.Rollout]]]


def tune(out: str | Path, tuning: Tuning, workers: int | None = None) -> None:
    """Write a teacher to `out`. A run that was killed goes on from the checkpoint beside it."""
    began, out = time.monotonic(), Path(out)
    path = out.with_name(f"{out.name}.ckpt")
    torch.manual_seed(tuning.seed)
    learner = Learner(tuning.device)
    recipe = {"stage": "teacher", "seed": tuning.seed, "imitation_ticks": tuning.imitation_ticks}
    done = 0
    if resumed := path.exists():
        checkpoint = Checkpoint.read(path)
        if checkpoint.recipe != recipe:
            raise ConfigError(f"{path} is of another run, {checkpoint.recipe}. Choose another out.")
        checkpoint.restore(learner, learner.optimisers)
        done = checkpoint.step
    elif out.exists():
        raise ConfigError(f"{out} exists, and has no checkpoint to go on from. Choose another out.")

    def save() -> None:
        Checkpoint.capture(done, recipe, learner, learner.optimisers).write(path)
        gait.save(learner.weights(averaged=True), out, done)

    with _arenas(tuning, Workers(workers).local, done) as submit:
        if not resumed:
            _imitate(learner, submit, tuning)
            save()
        saved, pending = time.monotonic(), None
        with progress_bar("Rewarding", tuning.ticks, done) as advance:
            while True:
                share = done / tuning.ticks
                if tuning.minutes:
                    share = max(share, (time.monotonic() - began) / (60 * tuning.minutes))
                if share >= 1:
                    break
                std, force, divergence = _schedule(share)
                job = ("explore", learner.weights(), std, force, ROLLOUT)
                current, pending = pending or submit(*job), submit(*job)
                rollout = _gather(current)
                warm = done >= CRITIC_HEAD_START * rollout["reward"].size
                learner.improve(rollout, std, divergence * warm)
                learner.calibrate(rollout, divergence)
                done += rollout["reward"].size
                falls = rollout["fell"].sum() / max(rollout["push_began"].sum(), 1)
                advance(
                    rollout["reward"].size, f"{falls:.2f} falls per push of up to {force:.0f} N"
                )
                if time.monotonic() - saved > SAVE_EVERY_S:
                    save()
                    saved = time.monotonic()
        save()


def _schedule(share: float) -> tuple[np.ndarray, float, float]:
    """Exploration, the strongest push and the size of an update, `share` of the way through."""
    std = np.full(gait.ACTIONS, np.interp(share, [0, 0.4, 1], [0.3, 0.3, 0.15]))
    force = np.interp(share, [0, 0.3], [450, 560])
    divergence = np.interp(share, [0, 0.6, 1], [0.03, 0.025, 0.008])
    return std, float(force), float(divergence)


def _imitate(learner: Learner, submit: Submit, tuning: Tuning) -> None:
    """DAgger: FALCON drives in the first round, and only labels in the others."""
    ticks = max(tuning.imitation_ticks // (IMITATION_ROUNDS * tuning.robots), 1)
    inputs, labels = [], []
    with progress_bar("Copying FALCON", IMITATION_ROUNDS) as advance:
        for number in range(IMITATION_ROUNDS):
            rollout = _gather(submit("imitate", learner.weights() if number > 1 else None, ticks))
            inputs.append(rollout["inputs"].reshape(-1, gait.INPUTS))
            labels.append(rollout["action"].reshape(-1, gait.ACTIONS))
            steps = max(len(labels[-1]) // 60, 1)
            loss = learner.imitate(np.concatenate(inputs), np.concatenate(labels), steps, 2e-3)
            advance(note=f"loss {loss:.3f}, {rollout['fell'].sum():.0f} falls")


@contextmanager
def _arenas(tuning: Tuning, workers: int, done: int) -> Iterator[Submit]:
    """Give `submit(method, *arguments)`, which calls an `Arena` in each worker."""
    poses = clips.shipped_states()
    shares = np.array_split(np.arange(tuning.robots), min(workers, tuning.robots))
    with ExitStack() as stack:
        queues = [stack.enter_context(ThreadPoolExecutor(1)) for _ in shares]
        posts = [(queue, stack.enter_context(closing(Child())).call) for queue in queues]
        opening = [
            queue.submit(call, arena.open_here, len(share), [tuning.seed, done, number], poses)
            for number, ((queue, call), share) in enumerate(zip(posts, shares, strict=True))
        ]
        for future in opening:
            future.result(timeout=600)
        yield lambda *job: [queue.submit(call, arena.call_here, *job) for queue, call in posts]


def _gather(futures: list[Future[arena.Rollout]]) -> arena.Rollout:
    parts = [future.result(timeout=3600) for future in futures]
    return {name: np.concatenate([part[name] for part in parts], axis=1) for name in parts[0]}
