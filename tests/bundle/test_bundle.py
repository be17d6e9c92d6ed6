import hashlib
import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
import torch

import segue
from segue import ConfigError, FormatError, ObservationError, Request
from segue.bundle import load_bundle
from segue.bundle.folder import MANIFEST, WEIGHTS
from segue.generate import FlowPolicy
from segue.net.warmup import example_observation
from tests.generate import zoo


def export(folder, seed=0):
    torch.manual_seed(seed)
    policy = FlowPolicy(zoo.Mlp(), zoo.spec(), steps=2)
    segue.export(policy, {"state": np.zeros(zoo.STATE)}, folder, info={"data": "none"})
    return policy


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundle")
    return folder, export(folder)


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original[0], tmp_path / "mine")


def edit(folder, change):
    manifest = json.loads((folder / MANIFEST).read_text())
    change(manifest)
    (folder / MANIFEST).write_text(json.dumps(manifest))


def replace_file(folder, name, content):
    (folder / name).write_bytes(content)
    edit(folder, lambda each: each["sha256"].update({name: hashlib.sha256(content).hexdigest()}))


@pytest.mark.parametrize("count", [0, 1, 2, 3, 5, 9, 16, 23, 1024])
def test_a_batch_of_any_size_matches_eager(original, count):
    requests = [zoo.request(seed) for seed in range(count)]
    chunks = load_bundle(original[0]).predict_batch(requests)
    np.testing.assert_allclose(chunks, original[1].predict_batch(requests), 0, 1e-5, strict=True)


def test_threads_can_share_a_bundle(original):
    policy, requests = load_bundle(original[0], threads=2, batching=True), zoo.mixed_requests(64)
    with ThreadPoolExecutor(4) as pool:
        chunks = list(pool.map(policy.predict, requests))
    np.testing.assert_array_equal(chunks, [policy.predict(each) for each in requests])


def test_a_bundle_runs_without_torch(folder):
    code = (
        "import sys; sys.modules.update(torch=None, onnx=None); import segue\n"
        "print(segue.load(sys.argv[1]).predict(segue.Request({'state': [0] * 5})).shape)"
    )
    output = subprocess.check_output([sys.executable, "-c", code, folder], text=True, timeout=300)
    assert output == "(8, 3)\n"


def test_a_new_export_keeps_the_card_and_spares_a_loaded_policy(folder, original):
    (folder / "README.md").write_text("card")
    loaded, requests = load_bundle(folder), zoo.mixed_requests(32)
    export(folder, seed=1)
    expected = original[1].predict_batch(requests)
    np.testing.assert_allclose(loaded.predict_batch(requests), expected, 0, 1e-5)
    assert load_bundle(folder).fingerprint != loaded.fingerprint
    assert (loaded.name, loaded.info) == ("mine", {"data": "none"})
    assert (folder / "README.md").read_text() == "card"


def test_a_manifest_saved_on_windows_is_the_same_bundle(folder, original):
    text = (folder / MANIFEST).read_bytes()
    (folder / MANIFEST).write_bytes(b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"))
    assert load_bundle(folder).fingerprint == load_bundle(original[0]).fingerprint


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda f: (f / MANIFEST).unlink(), "not a bundle"),
        (lambda f: (f / MANIFEST).write_text('{"version": 1, "ki'), "damaged.*truncated"),
        (lambda f: (f / MANIFEST).write_bytes(b"\xff" * 9), "damaged"),
        (lambda f: (f / "exact-16.onnx").unlink(), "exact-16.onnx is missing"),
        (lambda f: (f / WEIGHTS).write_bytes((f / WEIGHTS).read_bytes()[:-4]), "checksum"),
        (lambda f: (f / MANIFEST).write_text('{"version": 2}'), "version 2.*Upgrade"),
        (lambda f: edit(f, lambda m: m["sha256"].pop(WEIGHTS)), f"does not list {WEIGHTS}"),
        (lambda f: edit(f, lambda m: m["sha256"].update({"../other": ""})), "damaged.*regex"),
        (lambda f: edit(f, lambda m: m["metadata"].pop("spec")), "damaged.*spec"),
        (lambda f: edit(f, lambda m: m["metadata"]["spec"].update(hz=-1)), "damaged.*hz"),
        (lambda f: edit(f, lambda m: m["metadata"]["spec"].update(horizon=9)), "do not fit"),
        (lambda f: replace_file(f, "exact-1.onnx", b"junk"), "cannot load.*exact-1.onnx"),
    ],
)
def test_a_damaged_bundle_is_refused_with_the_cause(folder, damage, words):
    damage(folder)
    with pytest.raises(FormatError, match=words):
        load_bundle(folder)


def test_a_graph_reads_only_the_checked_weights(folder, monkeypatch):
    model = onnx.load(folder / "exact-1.onnx", load_external_data=False)
    outside = next(each for each in model.graph.initializer if each.external_data)
    outside.external_data[0].value = "unchecked.bin"
    shutil.copy(folder / WEIGHTS, folder / "unchecked.bin")
    replace_file(folder, "exact-1.onnx", model.SerializeToString())
    monkeypatch.chdir(folder)
    with pytest.raises(FormatError, match=r"unchecked\.bin"):
        load_bundle(folder)


def test_wrong_options_and_observations_are_named(folder):
    with pytest.raises(ConfigError, match="threads"):
        load_bundle(folder, threads=0)
    policy = load_bundle(folder)
    with pytest.raises(ObservationError, match=r"\(6,\), but the policy takes \(5,\)"):
        policy.predict(Request({"state": np.zeros(6)}))
    with pytest.raises(ObservationError, match="'state' is not finite"):
        policy.predict(Request({"state": np.full(5, np.inf)}))
    edit(folder, lambda manifest: manifest.update(kind="g1"))
    with pytest.raises(ConfigError, match="is a 'g1' bundle"):
        load_bundle(folder)


def test_runtime_that_cannot_take_weights_from_memory_gives_the_same_chunk(monkeypatch):
    request = segue.Request(example_observation(usual := segue.load("demo")))
    from onnxruntime import SessionOptions  # only now that Segue has turned its telemetry off

    monkeypatch.delattr(SessionOptions, "add_external_initializers_from_files_in_memory")
    np.testing.assert_array_equal(segue.load("demo").predict(request), usual.predict(request))
