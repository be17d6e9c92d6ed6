import json
import shutil

import numpy as np
import pytest
from safetensors.torch import load_file, save_file

import segue
from segue import ConfigError, FormatError, Request
from segue.adapters import open_robot
from tests.lerobot import arm
from tests.lerobot.checkpoints import FRONT, HZ, JOINTS, SPREAD, STATE, WRIST, observation


@pytest.fixture
def copy(saved, tmp_path):
    return lambda kind, **settings: shutil.copytree(saved(kind, **settings), tmp_path / "copy")


def load(folder, **options):
    return segue.load(f"lerobot:{folder}", **options)


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def test_spec_comes_from_the_checkpoint_and_its_training_data(saved):
    spec = load(saved("diffusion", cameras=())).spec
    assert (spec.hz, spec.horizon, spec.history, spec.inpaints) == (HZ, 15, 2, True)
    actions = spec.actions
    assert (actions.kind, actions.measured, list(actions.names)) == ("position", STATE, JOINTS)
    np.testing.assert_allclose(actions.max_step, 6 * SPREAD / (0.5 * HZ))


def test_step_limit_of_relative_actions_comes_from_the_range_of_the_state(saved):
    actions = load(saved("pi05", use_relative_actions=True)).spec.actions
    np.testing.assert_allclose(actions.max_step, 6 * SPREAD / (0.5 * HZ))


def test_rate_is_asked_for_where_the_data_is_not_at_hand(copy):
    folder = copy("smolvla")
    edit(folder / "train_config.json", lambda used: used["dataset"].update(root="gone"))
    with pytest.raises(ConfigError, match="--hz"):
        load(folder)
    spec = load(folder, hz=15, max_step=2).spec
    assert (spec.hz, spec.actions.kind, spec.actions.max_step) == (15, "position", 2)


def test_fine_tuned_model_asks_for_what_its_data_had_under_the_names_it_had(copy):
    folder, top = copy("smolvla", unused=("observation.images.camera3",)), "observation.images.top"
    wanted = load(folder).predict(Request(seen := observation(load(folder).spec)))
    edit(folder / "config.json", lambda base: base["input_features"][STATE].update(shape=[32]))
    edit(
        folder / "policy_preprocessor.json",
        lambda pipeline: pipeline["steps"][0]["config"].update(rename_map={top: WRIST}),
    )
    policy = load(folder)
    assert list(policy.spec.observations) == [STATE, FRONT, top]
    np.testing.assert_array_equal(policy.predict(Request(seen | {top: seen[WRIST]})), wanted)
    views = ["--robot.views=[front,top]"]
    with open_robot("lerobot:sim_arm", policy.spec, views) as it:
        assert top in it.observe() and arm.ARMS[-1].enabled
    repeated = open_robot("lerobot:sim_arm", policy.spec, views, {top: WRIST})
    with pytest.raises(ConfigError, match="applied already"), repeated:
        pass


def test_hub_id_is_fetched(saved, monkeypatch):
    hub = {"someone/cups": str(saved("smolvla"))}
    monkeypatch.setattr(
        "segue.adapters.lerobot.checkpoint.snapshot_download", lambda name, **_: hub[name]
    )
    assert load("someone/cups").fingerprint == load(saved("smolvla")).fingerprint


def drop_a_weight(folder):
    weights = load_file(folder / "model.safetensors")
    del weights["model.action_out_proj.bias"]
    save_file(weights, folder / "model.safetensors")


def drop_statistics(pipeline, name):
    def drop(folder):
        (path,) = folder.glob(f"policy_{pipeline}processor*.safetensors")
        save_file({key: value for key, value in load_file(path).items() if name not in key}, path)

    return drop


def configure(**settings):
    return lambda folder: edit(folder / "config.json", lambda config: config.update(settings))


@pytest.mark.parametrize(
    ("damage", "error", "message"),
    [
        (drop_a_weight, FormatError, "action_out_proj.bias"),
        (drop_statistics("pre", "action"), ConfigError, "fine-tune"),
        (drop_statistics("post", "action"), ConfigError, "statistics for 'action'"),
        (drop_statistics("pre", STATE), ConfigError, f"statistics for '{STATE}'"),
        (lambda folder: (folder / "model.safetensors").write_text("cut"), FormatError, "header"),
        (lambda folder: (folder / "model.safetensors").unlink(), FormatError, "no model.safe"),
        (lambda folder: (folder / "config.json").unlink(), ConfigError, "no config.json"),
        (lambda folder: (folder / "config.json").write_text("{"), FormatError, "Cannot load"),
        (lambda folder: (folder / "policy_preprocessor.json").unlink(), ConfigError, "migrate"),
        (configure(type="tdmpc"), ConfigError, "'tdmpc'.*smolvla"),
        (configure(max_action_dim=16), FormatError, "size mismatch"),
        (configure(use_visual_memory=True), ConfigError, "use_visual_memory"),
    ],
)
def test_wrong_checkpoint_is_refused_where_lerobot_would_run_random_weights(
    copy, damage, error, message
):
    damage(folder := copy("pi05", use_relative_actions=True))
    with pytest.raises(error, match=message):
        load(folder)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "abacus"}, "abacus"),
        ({"hz": 0}, "hz"),
        ({"jpeg": 80}, "no option 'jpeg'"),
        ({"rename": {"top": "side"}}, "'side'"),
        ({"rename": "top=front"}, "JSON"),
        ({"names": ["a", "b"]}, "names has 2"),
        ({"names": JOINTS[::-1]}, "one joint's target to another"),
    ],
)
def test_wrong_option_is_named(saved, options, message):
    with pytest.raises(ConfigError, match=message):
        load(saved("smolvla"), **options)


def test_source_that_is_nowhere_is_named():
    with pytest.raises(ConfigError, match="outputs/typo is no folder"):
        load("outputs/typo")
