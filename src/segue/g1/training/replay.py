"""Batches of complete windows from several datasets, mirrored at random."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from segue.core.errors import ConfigError, FormatError
from segue.g1 import motion, robot, steering
from segue.g1.settings import Architecture
from segue.g1.training.reaching import Reaching
from segue.g1.vocabulary import Vocabulary
from segue.learn.dataset import Dataset

REACHING_SHARE = 0.1
"""The share of other windows in which the arms are steered too."""
FRESH_TICKS, FRESH_SHARE = 4, 0.2
"""The ticks just after a change of command are rare, and they are what teaches steering."""
DROP_ALL, DROP_TEXT = 0.06, 0.03
"""The shares of windows that get the null condition, and that keep only the steering flags."""


@dataclass(frozen=True)
class Windows:
    """`(B, ticks, …)` tensors in robot units, the condition, and what the teacher aimed for."""

    history: Tensor
    motion: Tensor
    action: Tensor
    executed: Tensor
    mixture: Tensor
    goal: Tensor
    steered: np.ndarray


def open_datasets(folders: Sequence[Path]) -> tuple[list[Dataset], Vocabulary]:
    """Datasets of this robot, and the behaviours that they share."""
    if not folders:
        raise ConfigError("Name at least one dataset from `segue g1 collect`.")
    datasets = [Dataset(folder) for folder in folders]
    for dataset in datasets:
        if (name := dataset.metadata.get("robot")) != robot.NAME:
            raise FormatError(
                f"{dataset.folder} was recorded on {name or 'another robot'}, not on "
                f"{robot.NAME}. Record one with `segue g1 collect`."
            )
    vocabularies = [Vocabulary.from_metadata(dataset.metadata) for dataset in datasets]
    longest = max(vocabularies, key=lambda each: each.size)
    for dataset, vocabulary in zip(datasets, vocabularies, strict=True):
        if vocabulary.names != longest.names[: len(vocabulary.names)]:
            raise ConfigError(
                f"{dataset.folder} numbers its behaviours differently from another dataset. "
                "Collect all added clips in one dataset."
            )
    return datasets, longest


def usable_rows(dataset: Dataset, ahead: int) -> np.ndarray:
    """Origins with `ahead` more ticks, in which no command changes and no push begins.

    Neither can be foreseen, and either would teach that the future says little about the command.
    """
    rows = dataset.rows(after=ahead)
    since, pushed = dataset.column("since"), dataset.column("pushed")
    onsets = np.cumsum(np.diff(pushed.astype(int), prepend=0) > 0)
    calm = (since[rows + ahead] == since[rows] + ahead) & (onsets[rows + ahead] == onsets[rows])
    return rows[calm & dataset.column("origin_ok")[rows]]


class Replay:
    """Draws windows from datasets in the given shares. Rows are numbered across all of them."""

    def __init__(
        self,
        datasets: Sequence[Dataset],
        shares: Sequence[float],
        size: Architecture,
        vocabulary: Vocabulary,
        device: torch.device,
    ) -> None:
        self.datasets, self.size, self.vocabulary, self.device = datasets, size, vocabulary, device
        self.edges = np.cumsum([0, *map(len, datasets)])
        seen, slots = np.arange(1 - size.history, 1), np.arange(size.action_slots) - size.past
        states = np.arange(max(size.state_slots, 1)) - size.past
        self.offsets = {"observation": seen, "action": slots, "executed": slots}
        self.offsets |= {"root": states, "bodies": states, "velocity": np.r_[seen, states]}
        self.label, self.clock, self.steered, self.goal, since = map(
            self._column, ("label", "clock", "steered", "goal", "since")
        )
        self.pools, weights = [], []
        for dataset, edge, share in zip(datasets, self.edges, shares, strict=False):
            rows = edge + usable_rows(dataset, max(slots[-1], states[-1]))
            if not rows.size:
                raise ConfigError(f"{dataset.folder} has no episode long enough for one window.")
            fresh = rows[since[rows] < FRESH_TICKS]
            self.pools += [rows, fresh if fresh.size else rows]
            weights += [share * (1 - FRESH_SHARE), share * FRESH_SHARE]
        self.weights = np.divide(weights, sum(weights))
        self.columns = self._tensor(np.array(size.columns))
        # The base velocity is mirrored as it is in a motion vector.
        observed = np.r_[robot.OBS_MIRROR, 93:96], np.r_[robot.OBS_MIRROR_SIGN, 1, -1, 1]
        order = np.array([size.columns.index(motion.MIRROR[column]) for column in size.columns])
        self.mirrors = [
            (self._tensor(index), self._tensor(sign).float())
            for index, sign in (
                (each[: size.observation_size] for each in observed),
                (order, motion.MIRROR_SIGN[list(size.columns)]),
                *[(robot.MIRROR_JOINTS, robot.MIRROR_SIGN)] * 2,
            )
        ]
        self.reaching = Reaching()
        self.steerable = np.array([each.steerable for each in vocabulary.behaviours])
        self.resident = self._load() if device.type == "cuda" else None

    def draw(self, rng: np.random.Generator, count: int) -> Windows:
        counts = rng.multinomial(count, self.weights)
        picked = [
            pool[rng.integers(len(pool), size=n)]
            for pool, n in zip(self.pools, counts, strict=True)
        ]
        rows = np.concatenate(picked)
        label = self.label[rows]
        image = self.vocabulary.mirror[label]
        flipped = (image >= 0) & (rng.random(count) < 0.5)
        label = np.where(flipped, image, label)
        steered = self.steered[rows]
        steered[:, 2] |= self.steerable[label] & (rng.random(count) < REACHING_SHARE)
        mixture = self.vocabulary.mixture(label, self.clock[rows], steered)
        dropped = rng.random(count)
        mixture[dropped < DROP_ALL + DROP_TEXT, self.steered.shape[1] :] = 0
        mixture[dropped < DROP_ALL] = 0
        flip = self._tensor(flipped)[:, None, None]
        parts = [
            torch.where(flip, part.index_select(-1, index) * sign, part)
            for part, (index, sign) in zip(
                self._arrange(self._cut(rows)), self.mirrors, strict=True
            )
        ]
        history, predicted, action, executed = parts
        goal = np.zeros((count, len(steering.AXES)), np.float32)
        goal[:, steering.VELOCITY], goal[:, steering.HEIGHT] = (
            self.goal[rows, :3],
            self.goal[rows, 3],
        )
        goal[flipped, 1:3] *= -1
        reaching = np.flatnonzero(steered[:, 2])
        arms = history[reaching, -1, robot.ARMS].cpu().numpy()
        goal[reaching, steering.WRISTS], targets = self.reaching.draw(
            rng, arms, self.offsets["action"]
        )
        action[reaching, :, robot.ARMS] = self._tensor(targets).float()
        given = self._tensor(mixture), self._tensor(goal), steered
        return Windows(history, predicted, action, executed, *given)

    def _arrange(self, cut: Mapping[str, Tensor]) -> tuple[Tensor, ...]:
        root, ticks = cut["root"], self.size.history
        history = cut["observation"]
        if self.size.base_velocity:
            history = torch.cat([history, cut["velocity"][:, :ticks].float()], -1)
        parts = root[..., 2:5], root[..., 6:], cut["velocity"][:, ticks:], cut["bodies"].flatten(2)
        whole = torch.cat([part.float() for part in parts], -1)
        predicted = whole.index_select(-1, self.columns)
        return history, predicted, cut["action"], cut["executed"].float()

    def _cut(self, rows: np.ndarray) -> dict[str, Tensor]:
        if self.resident is None:
            owner = np.searchsorted(self.edges, rows, "right") - 1
            cuts = [
                self.datasets[one].windows(rows[owner == one] - self.edges[one], self.offsets)
                for one in np.unique(owner)
            ]
            return {name: self._tensor(np.concatenate([c[name] for c in cuts])) for name in cuts[0]}
        streams, offsets, first_row = self.resident
        origin = self._tensor(rows)[:, None]
        first = first_row[origin]
        return {name: streams[name][(origin + offsets[name]).maximum(first)] for name in streams}

    def _load(self) -> tuple[dict[str, Tensor], dict[str, Tensor], Tensor]:
        """Whole streams on the device, their offsets, and the first row of each row's episode."""
        lengths = np.concatenate([dataset.lengths for dataset in self.datasets])
        streams = {
            name: torch.cat([self._tensor(each.column(name)) for each in self.datasets])
            for name in self.offsets
        }
        offsets = {name: self._tensor(offset) for name, offset in self.offsets.items()}
        return streams, offsets, self._tensor(np.repeat(np.cumsum(lengths) - lengths, lengths))

    def _column(self, name: str) -> np.ndarray:
        return np.concatenate([dataset.column(name) for dataset in self.datasets])

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device, non_blocking=True)
