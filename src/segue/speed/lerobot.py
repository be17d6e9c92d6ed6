"""LeRobot's policies in Segue against LeRobot's own prediction, on the same weights and threads."""

import contextlib
import io
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import segue
from segue.core.errors import needs_extra
from segue.core.policy import Request
from segue.speed.measure import Measurement, race, speedup, summary
from segue.strategies import RTC

with needs_extra("lerobot"):
    import torch
    from lerobot.configs import FeatureType, PolicyFeature
    from lerobot.policies.factory import (
        get_policy_class,
        make_policy_config,
        make_pre_post_processors,
    )
    from lerobot.policies.rtc import RTCConfig
    from lerobot.policies.utils import prepare_observation_for_inference

JOINTS = 6
STATE = {"observation.state": PolicyFeature(FeatureType.STATE, (JOINTS,))}
SCENE = {"observation.environment_state": PolicyFeature(FeatureType.ENV, (16,))}
DDIM = {"noise_scheduler_type": "DDIM", "num_inference_steps": 10}
DELAY = 4
PROMPT = "stack the cups"


def run() -> Iterator[Measurement]:
    torch.set_num_threads(1)
    small = {"horizon": 16, "n_action_steps": 8, "down_dims": (64, 128, 256)}
    yield _diffusion("small", STATE | SCENE, 30, **small)
    yield _diffusion(
        "default size", STATE | _cameras(1, 96, 96), 3, pretrained_backbone_weights=None
    )
    yield from _smolvla()


def _diffusion(size: str, inputs: dict[str, Any], rounds: int, **settings: Any) -> Measurement:
    with tempfile.TemporaryDirectory() as scratch:
        theirs = _Original("diffusion", inputs, Path(scratch), device="cpu", **DDIM, **settings)
        eager: Any = segue.load(f"lerobot:{scratch}", hz=30, device="cpu")
        request = Request(_observation(eager.spec))
        ours = segue.load(segue.export(eager, request.observation, f"{scratch}/fast", batches=()))
        frame = {key: each[-1] for key, each in request.observation.items()}

        def select() -> Any:
            """The tick on which `select_action` runs the network, with its history full."""
            theirs.policy._queues["action"].clear()
            return theirs.after(theirs.policy.select_action(theirs.batch(frame)))

        with torch.inference_mode():
            seconds = race({"theirs": select, "ours": lambda: ours.predict(request)}, rounds, 1)
    name = f"Diffusion Policy, {size} ({theirs.size}, 10 DDIM steps), exported, against LeRobot"
    return speedup(name, seconds["theirs"], seconds["ours"])


def _smolvla() -> Iterator[Measurement]:
    """On the GPU, if there is one. Only the backbone's config and tokenizer are downloaded."""
    with tempfile.TemporaryDirectory() as scratch, contextlib.redirect_stdout(io.StringIO()):
        inputs = STATE | _cameras(2, 480, 640)
        theirs = _Original("smolvla", inputs, Path(scratch), rtc_config=RTCConfig())
        ours = segue.load(f"lerobot:{scratch}", hz=30)
    seen, device = _observation(ours.spec), theirs.policy.config.device
    plan = np.zeros((theirs.policy.config.rtc_config.execution_horizon, JOINTS), np.float32)

    def lerobot_rtc() -> Any:
        guided = {"prev_chunk_left_over": torch.tensor(plan).to(device), "inference_delay": DELAY}
        return theirs.after(theirs.policy.predict_action_chunk(theirs.batch(seen), **guided))

    def segue_with(strategy: RTC | None) -> Callable[[], Any]:
        prefix = strategy.prefix(plan, DELAY) if strategy else None
        return lambda: ours.predict(Request(seen | {"prompt": PROMPT}, prefix=prefix))

    candidates = {
        "theirs": lerobot_rtc,
        "identity": segue_with(RTC(mask="linear", reach=None, beta=10, exact=False)),
        "unguided": segue_with(None),
        "exact": segue_with(RTC()),
    }
    seconds = race(candidates, rounds=3 if device == "cpu" else 20, calls=1)
    name = f"SmolVLA ({theirs.size}, 2 cameras, {device})"
    yield speedup(
        f"{name}, exact=False, against LeRobot's RTC", seconds["theirs"], seconds["identity"]
    )
    note = "{:.0f} ms against {:.0f} ms".format(
        *(np.median(seconds[key]) * 1e3 for key in ("exact", "unguided"))
    )
    ratios = seconds["exact"] / seconds["unguided"]
    yield summary(f"{name}, exact RTC over unguided", ratios, "× the time", note)


class _Original:
    """A policy with random weights, as LeRobot runs it, and saved to `folder`."""

    def __init__(self, kind: str, inputs: dict[str, Any], folder: Path, **settings: Any) -> None:
        outputs = {"action": PolicyFeature(FeatureType.ACTION, (JOINTS,))}
        config = make_policy_config(
            kind, input_features=inputs, output_features=outputs, **settings
        )
        stats = {}
        for key, feature in (inputs | outputs).items():
            one = torch.ones((3, 1, 1) if feature.type is FeatureType.VISUAL else feature.shape)
            stats[key] = {"mean": 0 * one, "std": one, "min": -one, "max": one}
        torch.manual_seed(0)
        self.policy = get_policy_class(kind)(config).to(config.device).eval()
        self.before, self.after = make_pre_post_processors(config, dataset_stats=stats)
        for part in (self.policy, self.before, self.after):
            part.save_pretrained(folder)
        self.size = f"{sum(each.numel() for each in self.policy.parameters()) / 1e6:.3g} M weights"

    def batch(self, observation: dict[str, Any]) -> Any:
        device = self.policy.config.device
        return self.before(prepare_observation_for_inference(dict(observation), device, PROMPT))


def _cameras(count: int, height: int, width: int) -> dict[str, Any]:
    feature = PolicyFeature(FeatureType.VISUAL, (3, height, width))
    return {f"observation.images.camera{index}": feature for index in range(count)}


def _observation(spec: segue.Spec) -> dict[str, Any]:
    rng, lead = np.random.default_rng(0), (spec.history,) * (spec.history > 1)
    return {
        key: rng.integers(256, size=(*lead, *feature.shape), dtype=np.uint8)
        if feature.image
        else rng.uniform(-1, 1, (*lead, *feature.shape)).astype(np.float32)
        for key, feature in (spec.observations or {}).items()
    }
