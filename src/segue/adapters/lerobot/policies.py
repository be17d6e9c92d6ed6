"""LeRobot's networks under Segue's samplers and guidance, between LeRobot's own pipelines."""

import threading
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from segue.adapters.lerobot.checkpoint import Checkpoint
from segue.adapters.lerobot.meaning import ACTION
from segue.adapters.lerobot.pi import Pi
from segue.adapters.lerobot.smolvla import SmolVLA
from segue.bundle.sampling import Batch, SampledPolicy
from segue.core.errors import ConfigError, ObservationError
from segue.core.policy import Observation, Policy
from segue.core.spec import Rows, Spec
from segue.generate import DiffusionPolicy, FlowPolicy, IntegerTime, ReversedTime
from segue.generate.guidance import Guidance


def build(checkpoint: Checkpoint, spec: Spec, keys: Mapping[str, str], steps: int | None) -> Policy:
    kind = checkpoint.config.type
    if kind == "act" and steps is not None:
        raise ConfigError("ACT does not denoise, so it takes no steps.")
    network, fingerprint = checkpoint.load()
    pipelines = Pipelines(checkpoint, keys)
    policy: Any
    if kind == "act":
        policy = ACT(network, pipelines, spec)
    else:
        sampler = Diffusion if kind == "diffusion" else Flow
        policy = sampler(network, pipelines, spec, steps)
        policy.stays_on_device = False  # the pipelines tokenise, and copy to the host
    policy.name, policy.fingerprint = f"lerobot-{kind}", fingerprint
    return policy


class Pipelines:
    """The checkpoint's pre- and post-processing.

    The plan enters where a training example's actions did. So it is anchored on the new state and
    normalised by the very steps that made the training targets.
    """

    def __init__(self, checkpoint: Checkpoint, keys: Mapping[str, str]) -> None:
        self._before, self.after, self._keys = checkpoint.before, checkpoint.after, keys
        self._cameras = checkpoint.config.image_features

    def before(self, observation: Observation, plan: Tensor | None = None) -> dict[str, Any]:
        """LeRobot's batch, from batched tensors in robot units and a list of prompts."""
        batch = {}
        for name, key in self._keys.items():
            batch[key] = observation[name].float()
            if key in self._cameras:
                batch[key] = (batch[key] / 255).movedim(-1, -3).contiguous()
        return self._before(batch | {ACTION: plan, "task": observation.get("prompt")})


class Flow(FlowPolicy):
    """π0, π0.5 and SmolVLA. The vision-language prefix is their `encode`."""

    def __init__(self, network: Any, pipelines: Pipelines, spec: Spec, steps: int | None) -> None:
        config, self._pipelines = network.config, pipelines
        if config.type == "smolvla":
            model, usual = ReversedTime(SmolVLA(network)), config.num_steps
        else:
            model, usual = ReversedTime(Pi(network)), config.num_inference_steps
        super().__init__(model, spec, steps or usual, pad_to=config.max_action_dim)

    def sample(self, observation: Observation, controls: Mapping[str, Tensor], mode: str) -> Tensor:
        if "prompt" not in observation:
            raise ObservationError(
                "This policy follows an instruction. Give --prompt TEXT, or give your own robot "
                "a `prompt`. In your own loop, put a 'prompt' string in the observation."
            )
        batch, guidance = self._pipelines.before(observation, controls.get("plan")), None
        if mode != "unguided":
            # With the identity, LeRobot also pulls the padding to zero, as it was in training.
            weights = (
                self.units.spread(controls["weights"]) if mode == "exact" else controls["weights"]
            )
            target = self.units.to_model(batch[ACTION], batch)
            guidance = Guidance(target, weights, controls["beta"], mode == "exact")
        x = self.integrate(controls["noise"], self.encode(batch), guidance)
        return self._pipelines.after(self.units.to_robot(x, batch))


class Diffusion(DiffusionPolicy):
    """Diffusion Policy. Its network also predicts the rows of its history, which nothing pulls."""

    def __init__(self, network: Any, pipelines: Pipelines, spec: Spec, steps: int | None) -> None:
        config, self._pipelines = network.config, pipelines
        super().__init__(
            IntegerTime(_UNet(network), config.num_train_timesteps),
            spec,
            steps or network.diffusion.num_inference_steps,
            schedule=network.diffusion.noise_scheduler.alphas_cumprod,
            predicts="noise" if config.prediction_type == "epsilon" else "sample",
            clip=config.clip_sample_range if config.clip_sample else None,
        )
        stride = len(self.levels) // self.steps  # LeRobot's own spacing, even where it is uneven
        self.visited = [stride * step for step in reversed(range(self.steps))]
        self._ancestral = config.noise_scheduler_type == "DDPM"
        # The start and then, for DDPM, one draw between each two steps.
        self.noise_shape = (self.steps if self._ancestral else 1, config.horizon, self.width)

    def sample(self, observation: Observation, controls: Mapping[str, Tensor], mode: str) -> Tensor:
        batch = self._pipelines.before(observation, controls.get("plan"))
        guidance, past = None, self.spec.history - 1
        if mode != "unguided":
            target, weights = (
                functional.pad(rows, (0, 0, past, 0))
                for rows in (batch[ACTION], controls["weights"])
            )
            guidance = Guidance(target, weights, controls["beta"], mode == "exact")
        noise = controls["noise"].transpose(0, 1)
        fresh = noise[1:] if self._ancestral else None
        x = self.integrate(noise[0], self.encode(batch), guidance, fresh)
        return self._pipelines.after(x[:, past:])


class _UNet(nn.Module):
    def __init__(self, network: Any) -> None:
        super().__init__()
        self.diffusion, self.config = network.diffusion, network.config

    def encode(self, batch: Mapping[str, Tensor]) -> Tensor:
        timed = self.config.n_obs_steps > 1
        seen = {
            key: batch[key] if timed else batch[key][:, None] for key in self.config.input_features
        }
        if cameras := [seen[key] for key in self.config.image_features]:
            seen["observation.images"] = torch.stack(cameras, -4)
        return self.diffusion._prepare_global_conditioning(seen)

    def forward(self, x: Tensor, level: Tensor, context: Tensor) -> Tensor:
        return self.diffusion.unet(x, level, global_cond=context)


class ACT(SampledPolicy):
    """ACT predicts a chunk in one pass, so it cannot inpaint. Blend and Ensemble suit it."""

    def __init__(self, network: Any, pipelines: Pipelines, spec: Spec) -> None:
        self._network, self._pipelines = network, pipelines
        self.spec, self.noise_shape = spec, (0,)
        self._lock = threading.Lock()  # a relative step keeps the state between the two pipelines

    def run(self, batch: Batch) -> Rows:
        observation = {key: torch.tensor(each) for key, each in batch.observation.items()}
        with self._lock, torch.no_grad():
            chunks = self._network.predict_action_chunk(self._pipelines.before(observation))
            return self._pipelines.after(chunks).cpu().numpy()
