"""Classifier guidance on the predicted states, with every edit bounded.

All built-in axes are one product each way. With R reading each axis from the horizon and D
spreading an edit along it,

    s̃ = ŝ + clip(gain ⊙ (goal − ŝ·R)) · D

which is a step down the cost ½·Σ gain·(goal − ŝ·R)², preconditioned so that the present, which is
already decided, stays as it is. An edit is clipped to its bound, and so that s̃·R is never taken
outside the range that the teachers were recorded on.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from segue.core.errors import ConfigError
from segue.g1 import motion, robot
from segue.g1.model.network import PredActor
from segue.g1.steering import AXES

Cost = Callable[[Tensor], Tensor]
"""From `(B, ticks, 192)` predicted motion, as `segue.g1.motion` lays it out, to a cost.

Columns that the network does not predict are zero. The motion moves by minus the gradient, so
½·Σ(x − goal)² puts x on its goal.
"""

COST_BOUND = 3.0
"""The largest edit by all costs together, in standard deviations of the training data."""


class Guide:
    """Edits a clean prediction of the state stream."""

    def __init__(self, model: PredActor, costs: Sequence[Cost] = ()) -> None:
        self.units, self.architecture, self.costs = model.units, model.architecture, costs
        columns, past = self.architecture.columns, self.architecture.past
        ahead = (torch.arange(self.architecture.state_slots) - past).float()
        ramp = ahead.clamp(min=0) / ahead[-1]
        read = torch.zeros(len(ahead), len(AXES))
        write = torch.zeros(len(AXES), len(ahead), len(columns))
        for index, axis in enumerate(AXES):
            read[:, index] = ahead >= 0 if axis.is_rate else ramp > 0.75
            write[index, :, columns.index(axis.column)] = ramp
            if axis.column == motion.VZ:
                write[index, :, motion.HEIGHT] = robot.DT * ramp.cumsum(0)
        self.columns = [columns.index(axis.column) for axis in AXES]
        self.read = read / read.sum(0)
        self.write = (write / self.units.state.std @ self.units.projection).flatten(1)
        self.low, self.high = torch.tensor([axis.span for axis in AXES]).T
        self.exact = torch.tensor([axis.gain for axis in AXES])
        self.bound = torch.tensor([axis.bound for axis in AXES])

    def __call__(self, states: Tensor, goal: Tensor, gain: Tensor) -> Tensor:
        predicted = self.measure(states)
        least, most = (self.exact * (edge - predicted) for edge in (self.low, self.high))
        edit = (gain * (goal - predicted)).maximum(least).minimum(most) * (gain > 0)
        edit = edit.maximum(-self.bound).minimum(self.bound)
        guided = states + (edit @ self.write).view_as(states)
        return guided + self._descent(states) if self.costs else guided

    def measure(self, states: Tensor) -> Tensor:
        """`(B, axes)`: ŝ·R, in robot units."""
        return (self.units.motion(states, self.columns) * self.read).sum(1)

    def _descent(self, states: Tensor) -> Tensor:
        """−∇J in robot units, shortened to its bound."""
        with torch.enable_grad():
            predicted = self.units.motion(states).detach().requires_grad_()
            future = predicted[:, self.architecture.past :]
            whole = future.new_zeros(*future.shape[:2], motion.SIZE)
            whole[..., list(self.architecture.columns)] = future
            total = sum(torch.as_tensor(cost(whole)).sum() for cost in self.costs)
            if not (isinstance(total, Tensor) and total.requires_grad):
                raise ConfigError("A cost must be computed from the motion with torch operations.")
            step = -torch.autograd.grad(total, predicted)[0] / self.units.state.std
        largest = step.abs().amax((1, 2), keepdim=True)
        return step / (largest / COST_BOUND).clamp(min=1) @ self.units.projection
