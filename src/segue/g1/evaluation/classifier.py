"""Names a behaviour from the motion alone. It knows nothing of the policy, or of any text."""

from collections.abc import Sequence

import numpy as np

WINDOW = 200  # ticks
PARTS = 4
FLOOR = 0.05  # a difference in m, rad, m/s or rad/s that is too small to tell behaviours apart


def features(root: np.ndarray, q: np.ndarray) -> np.ndarray:
    """For each second of a window: mean pose and velocity, and how much each joint moves."""
    pelvis = root[:, [2, 3, 4, 6, 7, 11]] * [4, 1, 1, 2, 2, 2]
    parts = np.c_[pelvis, q].reshape(PARTS, WINDOW // PARTS, -1)
    return np.r_[parts.mean(axis=1).ravel(), parts[..., 6:].std(axis=1).ravel()]


class MotionClassifier:
    """The nearest class mean, with each feature scaled by its spread within classes."""

    def __init__(self, examples: Sequence[np.ndarray], labels: Sequence[int]) -> None:
        x, (self.labels, index) = np.array(examples), np.unique(labels, return_inverse=True)
        self.means = np.array([x[index == one].mean(axis=0) for one in range(len(self.labels))])
        self.variance = (x - self.means[index]).var(axis=0) + FLOOR**2

    def __call__(self, example: np.ndarray) -> int:
        return int(self.labels[((example - self.means) ** 2 / self.variance).sum(axis=1).argmin()])
