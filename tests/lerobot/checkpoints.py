"""Small checkpoints of LeRobot's real classes, and LeRobot's own answers from them."""

import json
import string

import numpy as np
import torch
from lerobot.configs import FeatureType, PolicyFeature, PreTrainedConfig
from lerobot.policies.factory import (
    get_policy_class,
    make_policy_config,
    make_pre_post_processors,
)
from lerobot.policies.pi0 import modeling_pi0
from lerobot.policies.pi05 import modeling_pi05
from lerobot.policies.utils import prepare_observation_for_inference
from tokenizers import Regex, Tokenizer, models, pre_tokenizers
from transformers import (
    PreTrainedTokenizerFast,
    SmolVLMConfig,
    SmolVLMImageProcessor,
    SmolVLMProcessor,
    SmolVLMVideoProcessor,
)

MOTORS = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper")
JOINTS = [f"{motor}.pos" for motor in MOTORS]
STATE, FRONT, WRIST = "observation.state", "observation.images.front", "observation.images.wrist"
SIZE = (48, 64)
HZ = 30
CENTRE, SPREAD = np.array([5.0, -40, 30, 60, 0, 20]), np.array([30.0, 20, 25, 10, 15, 8])

CHUNK = {"chunk_size": 12, "n_action_steps": 12}
PI = {**CHUNK, "num_inference_steps": 5, "image_resolution": (28, 28)}
SMALL = {
    "pi0": PI,
    "pi05": PI,
    "smolvla": {**CHUNK, "num_steps": 5, "num_vlm_layers": 4, "resize_imgs_with_padding": (32, 32)},
    "diffusion": {
        **{"horizon": 16, "n_action_steps": 15, "down_dims": (16, 32), "num_inference_steps": 5},
        **{"noise_scheduler_type": "DDIM", "pretrained_backbone_weights": None},
        "use_separate_rgb_encoder_per_camera": False,
    },
    "act": {
        **{**CHUNK, "dim_model": 32, "n_heads": 2, "dim_feedforward": 32, "n_encoder_layers": 1},
        **{"n_vae_encoder_layers": 1, "pretrained_backbone_weights": None},
    },
}


def save_backbone(folder):
    """A SmolVLM folder with a tokenizer of single letters, which π0 uses too."""
    special = {
        "fake_image_token": "<fake>",
        "global_image_token": "<all>",
        "image_token": "<image>",
    }
    words = ["<pad>", "<unk>", *special.values(), *string.printable]
    letters = Tokenizer(models.WordLevel({word: i for i, word in enumerate(words)}, "<unk>"))
    letters.pre_tokenizer = pre_tokenizers.Split(Regex(r"[\s\S]"), "isolated")
    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=letters, pad_token="<pad>", unk_token="<unk>", extra_special_tokens=special
    )
    processor = SmolVLMProcessor(SmolVLMImageProcessor(), tokenizer, SmolVLMVideoProcessor())
    processor.save_pretrained(folder)
    layers = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 4}
    text = {"num_hidden_layers": 4, "num_key_value_heads": 2, "head_dim": 8, "vocab_size": 128}
    SmolVLMConfig(
        text_config={"model_type": "llama", "initializer_range": 0.2, **layers, **text},
        vision_config={"num_hidden_layers": 1, "image_size": 32, "patch_size": 8, **layers},
        scale_factor=2,
        pad_token_id=0,
    ).save_pretrained(folder)
    return folder


def shrink_gemma(patch):
    """π0's sizes are constants of LeRobot's source, not settings of a checkpoint."""
    for module in (modeling_pi0, modeling_pi05):
        vision_language = module.PaliGemmaForConditionalGenerationWithPiGemma
        expert, sizes = module.PiGemmaForCausalLM, module.GemmaConfig(32, 2, 48, 8, 1, 4)

        def small_vision_language(config, build=vision_language):
            vision = config.vision_config
            vision.hidden_size = vision.intermediate_size = vision.projection_dim = 32
            vision.num_hidden_layers, config.text_config.vocab_size = 1, 128
            config.text_config.initializer_range = 0.2
            return build(config)

        def small_expert(config, build=expert):
            config.vocab_size, config.initializer_range = 128, 0.2
            return build(config)

        patch.setattr(module, "get_gemma_config", lambda _, sizes=sizes: sizes)
        patch.setattr(module, "PaliGemmaForConditionalGenerationWithPiGemma", small_vision_language)
        patch.setattr(module, "PiGemmaForCausalLM", small_expert)


def statistics(centre, spread):
    offsets = {"mean": 0, "min": -3, "max": 3, "q01": -2, "q99": 2}
    values = {name: centre + k * spread for name, k in offsets.items()} | {"std": spread}
    return {name: torch.tensor(value, dtype=torch.float32) for name, value in values.items()}


def save(kind, folder, backbone, cameras=(FRONT, WRIST), unused=(), **settings):
    """Write what lerobot-train would. `unused` cameras are a base model's that the data lacks."""
    inputs = {STATE: PolicyFeature(FeatureType.STATE, (6,))}
    inputs |= {key: PolicyFeature(FeatureType.VISUAL, (3, *SIZE)) for key in (*cameras, *unused)}
    if not cameras:
        inputs["observation.environment_state"] = PolicyFeature(FeatureType.ENV, (3,))
    if kind in ("pi0", "pi05"):
        settings |= {"text_tokenizer_name": str(backbone), "action_feature_names": JOINTS}
    elif kind == "smolvla":
        settings["vlm_model_name"] = str(backbone)
    outputs = {"action": PolicyFeature(FeatureType.ACTION, (6,))}
    config = make_policy_config(
        kind, input_features=inputs, output_features=outputs, device="cpu", **SMALL[kind] | settings
    )
    stats = {key: statistics(np.full((3, 1, 1), 0.5), np.full((3, 1, 1), 0.2)) for key in cameras}
    stats[STATE] = stats["action"] = statistics(CENTRE, SPREAD)
    if not cameras:
        stats["observation.environment_state"] = statistics(np.zeros(3), np.ones(3))
    if settings.get("use_relative_actions"):
        stats["action"] = statistics(np.zeros(6), SPREAD / 10)
    torch.manual_seed(0)
    policy = get_policy_class(kind)(config)
    for parameter in policy.parameters():  # π0.5's gates start at zero, and would hide the prefix
        if not parameter.any():
            parameter.data.normal_(0, 0.1)
    policy.save_pretrained(folder)
    for pipeline in make_pre_post_processors(config, dataset_stats=stats):
        pipeline.save_pretrained(folder)
    describe_data(folder, JOINTS)
    return folder


def describe_data(folder, joints):
    stream = {"dtype": "float32", "shape": [len(joints)], "names": joints}
    info = {"codebase_version": "v3.0", "fps": HZ, "features": {"action": stream, STATE: stream}}
    (folder / "data/meta").mkdir(parents=True, exist_ok=True)
    (folder / "data/meta/info.json").write_text(json.dumps(info))
    used = {"repo_id": "tests/arm", "root": str(folder / "data")}
    (folder / "train_config.json").write_text(json.dumps({"dataset": used}))


def observation(spec, seed=0, size=SIZE, prompt="stack the cups"):
    rng, lead = np.random.default_rng(seed), (spec.history,) * (spec.history > 1)
    seen = {"prompt": prompt}
    for key, feature in spec.observations.items():
        if feature.image:
            seen[key] = rng.integers(256, size=(*lead, *size, 3), dtype=np.uint8)
        else:
            values = rng.standard_normal((*lead, *feature.shape))
            seen[key] = np.float32(CENTRE + SPREAD * values if feature.shape == (6,) else values)
    return seen


class Original:
    """A checkpoint as LeRobot itself loads and runs it."""

    def __init__(self, folder, rtc=None):
        config = PreTrainedConfig.from_pretrained(folder)
        if rtc:
            config.rtc_config = rtc
        self.policy = get_policy_class(config.type).from_pretrained(folder, config=config).eval()
        self.before, self.after = make_pre_post_processors(config, folder)

    def batch(self, seen):
        arrays = {key: value for key, value in seen.items() if key != "prompt"}
        return self.before(prepare_observation_for_inference(arrays, "cpu", seen["prompt"]))

    def chunk(self, seen, **options):
        return self.after(self.policy.predict_action_chunk(self.batch(seen), **options))[0].numpy()
