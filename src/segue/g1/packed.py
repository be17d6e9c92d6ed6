"""A G1 bundle: its settings, the tensors that its graphs take, and the graphs themselves."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from segue.bundle.folder import Bundle, read_bundle
from segue.core.errors import ConfigError
from segue.g1 import robot
from segue.g1.settings import Architecture, Sampling
from segue.g1.steering import AXES
from segue.g1.vocabulary import Known, Vocabulary

KIND = "g1"
SHIPPED = Path(__file__).parents[1] / "policies" / "g1"

Arrays = Mapping[str, np.ndarray]
Function = Callable[[Arrays], Arrays]


@dataclass(frozen=True)
class Description:
    """A bundle's metadata."""

    robot: str
    architecture: Architecture
    sampling: Sampling
    behaviours: tuple[Known, ...]

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.behaviours)

    def stream_shapes(self) -> dict[str, tuple[int, int]]:
        size = self.architecture
        shapes = {
            "state": (size.state_slots, size.state_size),
            "action": (size.action_slots, robot.DOF),
        }
        return {name: shape for name, shape in shapes.items() if shape[0]}

    def blank_inputs(self) -> dict[str, np.ndarray]:
        """Zeros for all that the graphs read, but for the `opening` that `roll` gives."""
        size, rows = self.architecture, self.architecture.action_slots - self.architecture.past
        shapes: dict[str, tuple[int, ...]] = {
            "history": (size.history, size.observation_size),
            "mixture": (self.vocabulary.size,),
            "goal": (len(AXES),),
            "gain": (len(AXES),),
            "delay": (1,),
            "prefix": (rows, robot.DOF),
            "weights": (rows,),
        }
        for name, shape in self.stream_shapes().items():
            if self.sampling.rolling:
                shapes[name] = shape
            if self.sampling.is_random:
                shapes[f"{name}_noise"] = (self.sampling.steps + 1, *shape)
        return {name: np.zeros((1, *shape), np.float32) for name, shape in shapes.items()}


@dataclass(frozen=True, eq=False)
class Packed:
    """A checked bundle of a policy for this robot."""

    bundle: Bundle
    description: Description

    @classmethod
    def open(cls, source: str | Path) -> "Packed":
        """`source` is a folder, or "g1" for the shipped policy."""
        bundle = read_bundle(SHIPPED if source == KIND else Path(source).expanduser(), KIND)
        description = bundle.metadata(Description)
        if description.robot != robot.NAME:
            raise ConfigError(f"{source} is a policy for {description.robot}, not {robot.NAME}.")
        return cls(bundle, description)

    @property
    def architecture(self) -> Architecture:
        return self.description.architecture

    @property
    def sampling(self) -> Sampling:
        return self.description.sampling
