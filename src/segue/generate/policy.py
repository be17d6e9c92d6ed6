"""What flow and diffusion policies share: units, the encoder, batching and the loss."""

import dataclasses
import threading
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor, nn

from segue.bundle.sampling import OBSERVATION, Batch, SampledPolicy
from segue.core.checks import check_int
from segue.core.errors import ConfigError, ObservationError, PolicyError, SegueError
from segue.core.spec import Rows, Spec
from segue.generate.conventions import Model
from segue.generate.cuda import Replays, find_device, on_arrays
from segue.generate.guidance import Guidance
from segue.generate.units import Normalization, Scale, Units

_LOCKS: WeakKeyDictionary[nn.Module, Any] = WeakKeyDictionary()


class Pinned(NamedTuple):
    """A context, with the `rows` that the model sees in place of x wherever `clean` is 1."""

    context: Any
    rows: Tensor
    clean: Tensor


class GenerativePolicy(SampledPolicy):
    """A network and a sampler, as a policy that can inpaint.

    Args:
        model: Takes x `(B, horizon, width)` and τ `(B,)`, which runs from 0 (noise) to 1 (data).
        spec: The policy's contract. `inpaints` is set here.
        steps: Passes through the network for one chunk.
        normalization: Scales of actions and observations. By default there are none.
        relative_to: The observation from which position actions are measured.
        pad_to: The model's width, if it has more action dimensions than the robot.
        max_delay: For training-time RTC, the most clean rows that `loss` shows the model. It then
            takes a fourth argument, `(B, horizon, 1)`, which is 1 on such rows and 0 on the rest.
        device: Where to move the model. On CUDA, the sampler replays as one graph.
        precision: `"fp32"`, or `"bf16"` for matrix products in inference.
    """

    replays: Replays | None
    """The CUDA graphs. Set it to None to run eagerly."""
    stays_on_device = True
    """False if `sample` goes through the host, so that only `integrate` can be captured."""

    def __init__(
        self,
        model: Model,
        spec: Spec,
        steps: int = 5,
        *,
        normalization: Normalization | None = None,
        relative_to: str | None = None,
        pad_to: int | None = None,
        max_delay: int = 0,
        device: str | torch.device | None = None,
        precision: str = "fp32",
    ) -> None:
        check_int("steps", steps)
        if not isinstance(spec, Spec):
            raise ConfigError(f"spec must be a segue.Spec, not {spec!r}.")
        check_int("max_delay", max_delay, 0, spec.horizon - 1)
        self.max_delay = max_delay
        self.model, self.steps, self.relative_to = model, steps, relative_to
        self.spec = dataclasses.replace(spec, inpaints=True)
        self.width = spec.actions.dim if pad_to is None else pad_to
        self.noise_shape = (spec.horizon, self.width)
        self.normalization, self.precision = normalization or Normalization(), "fp32"
        weights = model.parameters() if isinstance(model, nn.Module) else ()
        self.to(device or next((each.device for each in weights), "cpu"), precision)

    @abstractmethod
    def denoise(self, x: Tensor, context: Any, guidance: Guidance | None) -> Tensor:
        """Take noise to a chunk, in the model's space."""

    @abstractmethod
    def corrupt(self, clean: Tensor, noise: Tensor, draw: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Give a training example (x, τ, the wanted output) at the uniform `draw`, `(B,)`."""

    def integrate(self, *arguments: Any) -> Tensor:
        """`denoise`, as a CUDA graph of its own where all of `sample` cannot be one."""
        if self.replays is None:
            return self.denoise(*arguments)
        return self.replays.on_device(self.denoise, *arguments)

    def encode(self, observation: Mapping[str, Any]) -> Any:
        """What the network is given at every step, from batched tensors in robot units."""
        seen = self.units.observe(observation)
        return self.model.encode(seen) if hasattr(self.model, "encode") else seen

    def network(self, x: Tensor, tau: float, context: Any) -> Tensor:
        output = self._apply(x, x.new_full((len(x),), tau), context)
        if (shape := getattr(output, "shape", None)) != x.shape:
            got = type(output).__name__ if shape is None else tuple(shape)
            raise PolicyError(f"The model must give the shape of x, {tuple(x.shape)}, not {got}.")
        return output.to(x.dtype)

    def _apply(self, x: Tensor, tau: Tensor, context: Any) -> Tensor:
        if isinstance(context, Pinned):
            x = x * (1 - context.clean) + context.rows * context.clean
            return self.model(x, tau, context.context, context.clean)
        none_clean = [x.new_zeros(*x.shape[:2], 1)] if self.max_delay else []
        return self.model(x, tau, context, *none_clean)

    def sample(
        self, observation: Mapping[str, Any], controls: Mapping[str, Tensor], mode: str
    ) -> Tensor:
        """The whole policy as a pure function of a `Batch`'s tensors. Every back end runs this."""
        context, guidance = self.encode(observation), None
        if mode != "unguided":
            plan, weights = controls["plan"], controls["weights"]
            target = self.units.to_model(plan, observation)
            if mode == "pinned":
                context = Pinned(context, target, weights)
            else:
                spread = self.units.spread(weights)
                guidance = Guidance(target, spread, controls["beta"], mode == "exact")
        x = self.integrate(controls["noise"], context, guidance)
        chunk = self.units.to_robot(x, observation)
        return torch.where(weights > 0, plan, chunk) if mode == "pinned" else chunk

    def sample_inputs(self, mode: str, inputs: Mapping[str, Any]) -> Tensor:
        """`sample` at the policy's precision, for inputs named as in `Batch.arrays()`."""
        observation = {
            name.removeprefix(OBSERVATION): value
            for name, value in inputs.items()
            if name.startswith(OBSERVATION)
        }
        with ExitStack() as stack:
            stack.enter_context(torch.no_grad())
            if self.precision == "bf16":
                stack.enter_context(torch.autocast(self.device.type, torch.bfloat16, True, False))
            return self.sample(observation, inputs, mode)

    def run(self, batch: Batch) -> Rows:
        with self.evaluating(), _explained(batch):
            if self.replays is None:
                return self._launch(batch)
            count = len(batch.controls["noise"])
            with self.replays.active():
                # Padding to a power of two keeps a server's graphs few.
                batch, known = batch.padded(1 << (count - 1).bit_length()), len(self.replays.graphs)
                chunks = self._launch(batch)[:count]
                if len(self.replays.graphs) > known:  # a capture in mid-run would stall a robot
                    for mode in self.modes:
                        self._launch(self._as_mode(batch, mode))
                return chunks

    def _launch(self, batch: Batch) -> Rows:
        text = {OBSERVATION + key: each for key, each in batch.text.items()}

        def sample(inputs: dict[str, Tensor]) -> dict[str, Tensor]:
            return {"actions": self.sample_inputs(batch.mode, inputs | text)}

        if self.replays and self.stays_on_device and not text:
            return self.replays.on_host(batch.mode, sample, batch.arrays())["actions"]
        return on_arrays(sample, self.device, batch.arrays())["actions"]

    def _as_mode(self, batch: Batch, mode: str) -> Batch:
        controls, rows = {"noise": batch.controls["noise"]}, self.spec.horizon
        if mode != "unguided":
            shapes = {"plan": (rows, self.spec.actions.dim), "weights": (rows, 1), "beta": (1, 1)}
            for name, shape in shapes.items():
                controls[name] = np.zeros((len(controls["noise"]), *shape), np.float32)
        return dataclasses.replace(batch, mode=mode, controls=controls)

    def to(self, device: str | torch.device, precision: str | None = None) -> "GenerativePolicy":
        """Move the model, for training or for inference, and perhaps change the precision."""
        if precision not in (None, "fp32", "bf16"):
            raise ConfigError(f"precision must be 'fp32' or 'bf16', not {precision!r}.")
        self.device, self.precision = find_device(device), precision or self.precision
        self.replays = None
        if isinstance(self.model, nn.Module):
            self.model.to(self.device)
            if self.device.type == "cuda":
                self.replays = Replays(self.model, self.device)
        self._normalize(self.normalization)
        return self

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """Turn dropout and batch statistics off, and leave the model as it was found."""
        model = self.model if isinstance(self.model, nn.Module) else nn.Module()
        with _LOCKS.setdefault(model, threading.RLock()), torch.inference_mode(False):
            training = [module for module in model.modules() if module.training]
            for module in training:
                module.training = False
            # nn.TransformerEncoder's fast path zeroes padded rows, which training never saw.
            fast_path = torch.backends.mha.get_fastpath_enabled()
            torch.backends.mha.set_fastpath_enabled(False)
            try:
                yield
            finally:
                torch.backends.mha.set_fastpath_enabled(fast_path)
                for module in training:
                    module.training = True

    def loss(
        self,
        observation: Mapping[str, Tensor],
        actions: Tensor,
        generator: torch.Generator | None = None,
    ) -> Tensor:
        """The mean squared error on `(B, horizon, dim)` actions in robot units.

        With a `max_delay`, each example gets from none to that many of its first rows clean, and
        the error is that of the other rows.
        """
        if self.replays:
            self.replays.clear()  # a fused optimiser changes weights without a trace
        clean = self.units.to_model(actions, observation)
        noise = torch.randn(clean.shape, generator=generator).to(clean)
        draw = torch.rand(len(clean), generator=generator).to(clean)
        x, tau, wanted = self.corrupt(clean, noise, draw)
        context, given = self.encode(observation), torch.zeros_like(clean[..., :1])
        if self.max_delay:
            delays = torch.randint(self.max_delay + 1, (len(clean), 1, 1), generator=generator)
            given = (torch.arange(self.spec.horizon)[:, None] < delays).to(clean)
            context = Pinned(context, clean, given)
        error = (self._apply(x, tau, context) - wanted)[..., : self.spec.actions.dim]
        return (error.square() * (1 - given)).mean() / (1 - given).mean()

    def fit_normalization(self, observation: Mapping[str, Tensor], actions: Tensor) -> None:
        """Scale actions and floating-point observations by the moments of these examples."""
        if self.relative_to is not None:
            actions = actions - self.units.anchor(observation)
        scales = {
            key: Scale.fit(value.cpu().numpy())
            for key, value in observation.items()
            if value.is_floating_point()
        }
        self._normalize(Normalization(Scale.fit(actions.cpu().numpy()), scales))

    def _normalize(self, normalization: Normalization) -> None:
        if self.replays:
            self.replays.clear()
        self.normalization = normalization
        self.units = Units(self.spec, normalization, self.relative_to, self.width, self.device)


@contextmanager
def _explained(batch: Batch) -> Iterator[None]:
    """With no declared observations, a wrong one shows only as an error inside the model."""
    try:
        yield
    except SegueError:
        raise
    except (KeyError, IndexError, RuntimeError, ValueError) as error:
        shapes = {key: array.shape[1:] for key, array in batch.observation.items()}
        if isinstance(error, KeyError):
            raise ObservationError(
                f"The model needs the observation {error}, but got only {list(shapes)}."
            ) from error
        raise PolicyError(f"The model failed on observations shaped {shapes}: {error}") from error
