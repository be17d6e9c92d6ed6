import copy
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch

import segue
from segue.generate import DiffusionPolicy, FlowPolicy, Normalization, ReversedTime, Scale
from segue.generate.dispatch import DispatchMode
from segue.generate.hoisting import Hoisting
from segue.models import MODELS, ModelConfig
from tests.generate import zoo
from tests.generate.test_pinning import delayed, prefixed
from tests.models.test_models import camera_request, camera_spec, trained

pytestmark = pytest.mark.filterwarnings("error:The model waits")
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


class Counter(DispatchMode):
    products = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.products += func.overloadpacket.__name__ in ("mm", "addmm")
        return func(*args, **(kwargs or {}))


def buffered(x, tau, observation):
    """Writes into tensors that start as equal constants."""
    first, second = torch.zeros(x.shape, device=x.device), torch.zeros(x.shape, device=x.device)
    first[:, 1:] += x[:, :-1]
    second += torch.tensor([1.0, 2.0, 3.0], device=x.device)
    return first.sin() + second * tau[:, None, None]


def inputs_of(policy, request):
    return {name: torch.tensor(each) for name, each in policy.pack([request]).arrays().items()}


def hoisted_run(policy, first, second):
    """The answer to `second` once `first` has been seen, and the matrix products that it took."""
    inputs = inputs_of(policy, first)
    hoisting = Hoisting()
    hoisting.watch(inputs.values())
    with hoisting:
        policy.sample_inputs("exact", inputs)
    for name, value in inputs_of(policy, second).items():
        inputs[name].copy_(value)
    with Counter() as counter, hoisting:
        return policy.sample_inputs("exact", inputs)[0], counter.products


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("make", [lambda: buffered, lambda: zoo.Gemma(), lambda: zoo.FilmUnet()])
@pytest.mark.filterwarnings("ignore:Mismatch dtype")
def test_hoisting_changes_no_number(make, precision):
    policy = FlowPolicy(make(), zoo.spec(), steps=2, precision=precision)
    chunk, _ = hoisted_run(policy, zoo.request(1), zoo.request(2))
    np.testing.assert_array_equal(chunk, policy.predict(zoo.request(2)))


def test_hoisting_leaves_no_product_that_depends_only_on_tau():
    spec = zoo.spec(observations={"state": camera_spec().observations["state"]})
    policy = FlowPolicy(ModelConfig("mixer", 16, 1).build(spec), spec, steps=2)
    _, products = hoisted_run(policy, zoo.request(1), zoo.request(2))
    assert products == 1 + 2 * 2 * 6  # the encoder, and six layers each way in each step


def test_hoisting_sees_what_an_unseen_kernel_writes():
    def model(x, tau, observation):
        filled = torch.empty_like(x)
        np.copyto(filled.numpy(), x.detach().numpy())
        return filled.sin() + x

    policy = FlowPolicy(model, zoo.spec(), steps=2)
    chunk, _ = hoisted_run(policy, zoo.request(1), zoo.request(2))
    np.testing.assert_array_equal(chunk, policy.predict(zoo.request(2)))


@pytest.mark.parametrize(
    ("function", "waits"),
    [
        (lambda x: x * x.sum().item(), True),
        (lambda x: x[x > 0], True),
        (lambda x: x[[0, 2]] * torch.ones(2).sum().item(), False),
    ],
)
def test_hoisting_finds_where_the_host_waits(function, waits):
    x, hoisting = torch.randn(3), Hoisting()
    hoisting.watch([x])
    with hoisting:
        function(x)
    assert bool(hoisting.waits_at) == waits


def test_a_bundle_is_not_passed_off_as_running_on_a_gpu():
    with pytest.raises(segue.ConfigError, match="give the checkpoint"):
        segue.load("demo", device="cuda")


@needs_gpu
@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("bf16", 0.1)])
def test_the_gpu_gives_the_cpus_numbers(kind, precision, tolerance):
    scales = Normalization(Scale(1, 0.5), {"state": Scale(0, 2)})
    policy = FlowPolicy(trained(kind), camera_spec(), 3, normalization=scales, relative_to="state")
    requests = [camera_request(each) for each in zoo.mixed_requests(7)]
    expected = policy.predict_batch(requests)
    policy.to("cuda", precision)
    np.testing.assert_allclose(policy.predict_batch(requests), expected, 0, tolerance)
    np.testing.assert_allclose([policy.predict(r) for r in requests], expected, 0, tolerance)


@needs_gpu
@pytest.mark.parametrize("make", [lambda: ReversedTime(buffered), zoo.Mlp, zoo.Recurrent])
def test_ddim_on_the_gpu_gives_the_cpus_numbers(make):
    model, requests = make(), zoo.mixed_requests(4)
    cpu = DiffusionPolicy(copy.deepcopy(model), zoo.spec(), 4, predicts="sample")
    gpu = DiffusionPolicy(model, zoo.spec(), 4, predicts="sample", device="cuda")
    np.testing.assert_allclose(gpu.predict_batch(requests), cpu.predict_batch(requests), 0, 1e-4)


@needs_gpu
def test_new_weights_reach_the_graph():
    policy = FlowPolicy(trained("mixer"), camera_spec(), 2, device="cuda")
    request, other = camera_request(zoo.request()), trained("mixer")
    policy.predict(request)
    policy.model.load_state_dict(other.state_dict())
    expected = FlowPolicy(other, camera_spec(), 2).predict(request)
    np.testing.assert_allclose(policy.predict(request), expected, 0, 1e-4)


def assert_same_on_the_gpu(policy, requests):
    expected = [policy.predict(request) for request in requests]
    policy.to("cuda")
    np.testing.assert_allclose([policy.predict(r) for r in requests], expected, 0, 1e-4)
    np.testing.assert_allclose(policy.predict_batch(requests), expected, 0, 1e-4)


@needs_gpu
def test_a_pinning_policy_gives_the_cpus_numbers():
    assert_same_on_the_gpu(prefixed(), [delayed(seed % 5, seed) for seed in range(7)])


class Reader(zoo.Mlp):
    def encode(self, observation):
        state = observation["state"]
        return {"state": state * state.new_tensor([[len(p) / 4] for p in observation["prompt"]])}


@needs_gpu
def test_after_a_prompt_is_read_the_steps_replay_as_one_graph_for_all_prompts():
    policy = FlowPolicy(Reader(), zoo.spec(), 3)
    requests = [
        replace(each, observation=each.observation | {"prompt": "g" + "o" * each.seed})
        for each in zoo.mixed_requests(6)
    ]
    assert_same_on_the_gpu(policy, requests)
    assert len(policy.replays.graphs) == 2 * 3  # batches of 1 and 4, in three modes


class Impatient(zoo.Mlp):
    def forward(self, x, tau, observation):
        return super().forward(x, tau, observation) * (1 if x.isfinite().all() else 0)


@needs_gpu
def test_a_model_that_waits_for_the_gpu_runs_uncaptured():
    with pytest.warns(UserWarning, match="The model waits"):
        assert_same_on_the_gpu(FlowPolicy(Impatient(), zoo.spec(), 2), zoo.mixed_requests(4))


@needs_gpu
def test_the_first_request_captures_every_mode_and_any_thread_may_replay():
    policy = FlowPolicy(zoo.Mlp(), zoo.spec(), 2)
    requests, calls = zoo.mixed_requests(8), []
    expected = policy.predict_batch(requests)
    policy.to("cuda").predict(zoo.request(mode="unguided"))
    policy.model.register_forward_pre_hook(lambda *_: calls.append(1))
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_allclose(list(pool.map(policy.predict, requests)), expected, 0, 1e-4)
    assert not calls
