"""A LeRobot checkpoint: its configuration, its two pipelines and its weights."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
import torch
from huggingface_hub import hf_hub_download, snapshot_download
from lerobot.configs import PreTrainedConfig
from lerobot.policies.factory import get_policy_class, make_pre_post_processors
from lerobot.utils.constants import HF_LEROBOT_HOME
from lerobot.utils.device_utils import auto_select_torch_device
from safetensors.torch import load_file

from segue.adapters.lerobot.meaning import INFO, WITHIN_A_RUN, DatasetInfo
from segue.core.errors import ConfigError, FormatError, MissingExtraError, SegueError

TYPES = ("pi0", "pi05", "smolvla", "diffusion", "act")
NOT_NEEDED = ["checkpoints/*", "*.bin", "*.pt", "*.mp4", "*.gif"]
HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")
DATED = re.compile(r"_orig_mod\.|(?<=vision_tower\.)vision_model\.")
"""What torch.compile, and earlier releases of transformers, put in the names of weights."""

UNSUPPORTED = ("use_visual_memory", "use_proprioceptive_memory", "adapt_to_pi_aloha")


class Checkpoint:
    """All but the weights, which take long to load and so wait until the rest has been checked."""

    def __init__(self, source: str, device: str | None) -> None:
        self.source, self.folder = source, _find(source)
        self.device = _device(device)
        with self._reading():
            self.config: Any = self._read_config()
            self.before, self.after = make_pre_post_processors(
                self.config,
                self.folder,
                preprocessor_overrides={"device_processor": {"device": str(self.device)}},
            )

    def step(self, kind: type) -> Any:
        """The pre-processing step of this class, or None."""
        return next((step for step in self.before.steps if isinstance(step, kind)), None)

    def dataset(self) -> DatasetInfo | None:
        """The description of the training data, which alone has the rate and the joints' names."""
        if not (path := self.folder / "train_config.json").is_file():
            return None
        with self._reading():
            used = msgspec.json.decode(path.read_bytes())["dataset"]
        repo_id = str(used.get("repo_id"))
        for root in (used.get("root"), HF_LEROBOT_HOME / repo_id):
            if root and Path(root, INFO).is_file():
                return DatasetInfo.read(Path(root, INFO))
        try:
            found = hf_hub_download(
                repo_id, INFO, repo_type="dataset", revision=used.get("revision")
            )
        except (OSError, ValueError):
            return None
        return DatasetInfo.read(Path(found))

    def load(self) -> tuple[Any, str]:
        """LeRobot's policy object, and a fingerprint of its weights and statistics.

        LeRobot's own loaders go on with random weights where a file does not fit. This refuses.
        """
        if not (files := sorted(self.folder.glob("model*.safetensors"))):
            raise FormatError(f"{self.folder} has no model.safetensors.")
        with self._reading():
            policy = get_policy_class(self.config.type)(self.config)
            weights = {
                DATED.sub("", key): tensor
                for file in files
                for key, tensor in load_file(file).items()
            }
            if self.config.type in ("pi0", "pi05"):  # these may be in openpi's spelling
                weights = policy._fix_pytorch_state_dict_keys(weights, self.config)
                weights = {"model." + key.removeprefix("model."): weights[key] for key in weights}
            missing, unknown = policy.load_state_dict(weights, strict=False)
        own = policy.state_dict()
        filled = {own[key].data_ptr() for key in weights if key in own}  # tied weights come once
        if wrong := [key for key in missing if own[key].data_ptr() not in filled] + unknown:
            raise FormatError(
                f"The weights in {self.folder} do not fit its config.json: {len(wrong)} are "
                f"missing or unknown, such as {wrong[0]!r}. Copy the checkpoint again, whole."
            )
        return policy.to(self.device).eval().requires_grad_(False), self._fingerprint()

    def _read_config(self) -> Any:
        kind = msgspec.json.decode((self.folder / "config.json").read_bytes()).get("type")
        if kind not in TYPES:
            raise ConfigError(
                f"{self.source} holds a policy of type {kind!r}. Segue loads {', '.join(TYPES)}."
            )
        if (self.folder / "adapter_config.json").exists():
            raise ConfigError(
                f"{self.source} holds only a PEFT adapter. Merge it into its base with "
                "merge_and_unload(), and save that."
            )
        if not (self.folder / "policy_preprocessor.json").exists():
            raise ConfigError(
                f"{self.source} has no policy_preprocessor.json. If it is from an older LeRobot, "
                "run: python -m lerobot.processor.migrate_policy_normalization"
            )
        overrides = [f"--device={self.device}"]
        config = PreTrainedConfig.from_pretrained(self.folder, cli_overrides=overrides)
        if used := [name for name in UNSUPPORTED if getattr(config, name, False)]:
            raise ConfigError(f"{self.source} has {used[0]} set, which Segue cannot run.")
        # Neither changes the result: one starts the training, the other wraps LeRobot's sampler.
        for name, value in (("pretrained_backbone_weights", None), ("compile_model", False)):
            if hasattr(config, name):
                setattr(config, name, value)
        return config

    def _fingerprint(self) -> str:
        digest = hashlib.sha256()
        for path in sorted(self.folder.glob("*.safetensors")):
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()

    @contextmanager
    def _reading(self) -> Iterator[None]:
        """LeRobot raises errors of many kinds for a checkpoint that it cannot read."""
        try:
            yield
        except SegueError:
            raise
        except ImportError as error:
            raise MissingExtraError(f"{self.source} needs another package. {error}") from error
        except Exception as error:
            cause = " ".join(str(error).split())[:400]
            raise FormatError(f"Cannot load the checkpoint {self.source}: {cause}") from error


def _find(source: str) -> Path:
    folder = Path(source).expanduser()
    if not folder.exists() and HUB_ID.fullmatch(source):
        try:
            folder = Path(snapshot_download(source, ignore_patterns=NOT_NEEDED))
        except (OSError, ValueError) as error:
            raise ConfigError(
                f"{source} is no folder here, and the Hub did not give it: "
                f"{str(error).splitlines()[0]}"
            ) from error
    for inner in WITHIN_A_RUN:
        if source and (folder / inner / "config.json").is_file():
            return folder / inner
    raise ConfigError(
        f"{source!r} is not a LeRobot checkpoint: it has no config.json. Give the folder that "
        "lerobot-train wrote, or a Hub id such as lerobot:user/name."
    )


def _device(name: str | None) -> torch.device:
    if name in (None, "auto"):
        return auto_select_torch_device()
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise ConfigError(
            f"The device {name!r} is not available. Leave it out to have one chosen."
        ) from error
