"""One tick of the guided controller, as functions from named tensors to named tensors."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from segue.core.errors import ConfigError
from segue.g1 import motion, robot
from segue.g1.model.guidance import Cost, Guide
from segue.g1.model.network import PredActor, Streams, amplitudes
from segue.g1.settings import Sampling
from segue.generate.ddim import ddim_step, noise_of

Tensors = Mapping[str, Tensor]


@dataclass(frozen=True)
class Step:
    """One pass's clean prediction, before steering, and the sample that it leads to."""

    clean: Streams
    sample: Streams


class Actor:
    """DDIM over both streams, with one pass of the network per step.

    `act`, `roll` and `chunk` are the graphs of a bundle; docs/g1.md lists their tensors.

    Args:
        model: The network, on the device where the actor is to run.
        sampling: The levels and the strength of the text.
        costs: Users' own steering.
        prune: False does the work that cannot reach the result, and folds no attention.
    """

    def __init__(
        self, model: PredActor, sampling: Sampling, costs: Sequence[Cost] = (), prune: bool = True
    ) -> None:
        self.model, self.sampling, self.prune = model, sampling, prune
        self.size = size = model.architecture
        if costs and not size.state_slots:
            raise ConfigError("A cost needs predicted states, and this policy has none.")
        self.schedules, self.executable = sampling.schedules(size), sampling.executable(size)
        with model.mask.device:
            self.guide = Guide(model, costs) if size.state_slots else None
            self.levels = {name: torch.tensor(one.levels) for name, one in self.schedules.items()}
            self.amplitudes, self.offsets = amplitudes(), torch.arange(len(self.executable))
            self.target_range = torch.tensor([[*robot.TARGET_LOW], [*robot.TARGET_HIGH]]).float()
        self.whole = {name: range(one.shape[1]) for name, one in self.levels.items()}
        # No token sees a later action, so the command needs none past the last it can reach.
        reach = -(-self.executable.stop // size.ticks_per_token) * size.ticks_per_token
        self.needed = self.whole | {"action": range(reach)} if prune else self.whole

    def act(self, inputs: Tensors) -> dict[str, Tensor]:
        """The PD target at the delay coordinate, and the predicted motion."""
        steps = list(self._denoise(inputs, self.needed, self.executable, inputs.get("opening")))
        weights = (1 - (inputs["delay"] - self.offsets).abs()).clamp(min=0)
        outputs = {"target": self._target((weights[:, None] @ steps[-1].clean["action"])[:, 0])}
        if "state" in steps[0].clean:
            columns = [self.size.columns.index(column) for column in motion.KEY_COLUMNS]
            future = steps[0].clean["state"][:, self.size.past :]
            outputs["future"] = self.model.units.motion(future, columns)
        return outputs

    def roll(self, inputs: Tensors) -> dict[str, Tensor]:
        """The next tick's starting samples, and as much of its first pass as they decide."""
        sources = {name: one.sources() for name, one in self.schedules.items()}
        count = max(int(rows.max()) for rows in sources.values())
        steps = [
            step for _, step in zip(range(count), self._denoise(inputs, self.whole), strict=False)
        ]
        shifted = {}
        for name, rows in sources.items():
            shifted[name] = self._noise(inputs, name)
            for row, step in enumerate(steps, 1):
                moved = torch.cat([step.sample[name][:, 1:], step.sample[name][:, :1]], 1)
                taken = torch.tensor(rows == row, device=moved.device)[:, None]
                shifted[name] = torch.where(taken, moved, shifted[name])
        wanted = self._wanted(0, self.needed, self.executable)
        levels = self._levels(0, self.needed)
        shifted["opening"] = self.model.begin(_cut(shifted, self.needed), levels, wanted)
        return {f"next_{name}": tensor for name, tensor in shifted.items()}

    def chunk(self, inputs: Tensors) -> dict[str, Tensor]:
        """Every action from the executed one on, continuing a plan.

        Rows of full weight are given to the network as clean slots, which it was trained to read
        as actions that will be executed. Other rows are pulled towards the plan by their weights.
        """
        if self.sampling.rolling or self.sampling.is_random:
            afresh = Sampling(self.sampling.steps, cfg=self.sampling.cfg, max_delay_ticks=0)
            return Actor(self.model, afresh).chunk(inputs)
        rows = range(self.size.past, self.size.action_slots)
        before = (0, 0, self.size.past, 0)
        plan = torch.nn.functional.pad(self.model.units.action(inputs["prefix"]), before)
        pinned = torch.nn.functional.pad(inputs["weights"][..., None], before) >= 1
        *_, last = self._denoise(inputs, self.whole, rows, pin=(pinned, plan))
        fresh = self._target(last.clean["action"])
        return {"actions": fresh + inputs["weights"][..., None] * (inputs["prefix"] - fresh)}

    def _denoise(
        self,
        inputs: Tensors,
        slots: Mapping[str, range],
        result: range | None = None,
        opening: Tensor | None = None,
        pin: tuple[Tensor, Tensor] | None = None,
    ) -> Iterator[Step]:
        """Denoise `slots`. Given `result`, the last step gives only those actions, clean."""
        history, mixture, cfg = inputs["history"], inputs["mixture"], self.sampling.cfg
        if cfg != 1:
            history, mixture = torch.cat([history] * 2), torch.cat([mixture, 0 * mixture])
        context = self.model.encode(history, mixture, fold=self.prune)
        rolling = self.sampling.rolling
        start = {name: inputs[name] if rolling else self._noise(inputs, name) for name in slots}
        sample = _cut(start, slots)
        for step in range(self.sampling.steps):
            wanted, levels = self._wanted(step, slots, result), self._levels(step, slots)
            if step or opening is None:
                seen = dict(sample)
                if pin:
                    seen["action"] = torch.where(pin[0], pin[1], sample["action"])
                    levels["action"] = torch.where(pin[0][..., 0], 0, levels["action"])
                opening = self.model.begin(seen, levels, wanted)
            tokens = opening if cfg == 1 else torch.cat([opening] * 2)
            clean = dict(self.model.finish(tokens, context, wanted))
            if cfg != 1:
                clean = {name: _mix(both, cfg) for name, both in clean.items()}
            if result and step + 1 == self.sampling.steps:
                first = result.start - wanted["action"].start
                yield Step(clean | {"action": clean["action"][:, first : first + len(result)]}, {})
                return
            guided = dict(clean)
            if self.guide:
                guided["state"] = self.guide(clean["state"], inputs["goal"], inputs["gain"])
            sample = {n: self._advance(inputs, n, step, sample[n], guided[n]) for n in slots}
            yield Step(clean, sample)

    def _advance(self, inputs: Tensors, name: str, step: int, x: Tensor, clean: Tensor) -> Tensor:
        slots = x.shape[1]
        here, there = (
            tuple(self.amplitudes[self.levels[name][row, :slots]].T[..., None])
            for row in (step, step + 1)
        )
        fresh = inputs[f"{name}_noise"][:, step + 1, :slots] if self.sampling.eta else None
        return ddim_step(clean, noise_of(x, clean, here), here, there, self.sampling.eta, fresh)

    def _wanted(
        self, step: int, slots: Mapping[str, range], result: range | None
    ) -> Mapping[str, range]:
        is_last = step + 1 == self.sampling.steps
        return {"action": result} if result and is_last and self.prune else slots

    def _levels(self, step: int, slots: Mapping[str, range]) -> dict[str, Tensor]:
        return _cut({name: self.levels[name][None, step] for name in slots}, slots)

    def _noise(self, inputs: Tensors, name: str) -> Tensor:
        if self.sampling.is_random:
            return self.sampling.temperature * inputs[f"{name}_noise"][:, 0]
        width = len(self.model.streams[name].spread)
        return self.amplitudes.new_zeros(len(inputs["history"]), len(self.whole[name]), width)

    def _target(self, actions: Tensor) -> Tensor:
        low, high = self.target_range
        return self.model.units.action.restore(actions).maximum(low).minimum(high)


def _cut(streams: Streams, slots: Mapping[str, range]) -> dict[str, Tensor]:
    return {name: streams[name][:, : each.stop] for name, each in slots.items()}


def _mix(both: Tensor, cfg: float) -> Tensor:
    with_text, null = both.chunk(2)
    return null + cfg * (with_text - null)
