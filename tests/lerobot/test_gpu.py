import numpy as np
import pytest
import torch

import segue
from segue import Request
from tests.lerobot.checkpoints import SPREAD, observation

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU"),
    pytest.mark.filterwarnings("error:The model waits"),
]


@pytest.mark.parametrize("kind", ["pi0", "pi05", "smolvla", "diffusion", "act"])
def test_the_gpu_gives_the_cpus_chunks_and_a_new_prompt_needs_no_new_graph(saved, kind):
    cpu, gpu = (segue.load(f"lerobot:{saved(kind)}", device=each) for each in ("cpu", "cuda"))
    prefix = None
    for seed in range(3):
        request = Request(observation(cpu.spec, seed, prompt="go " * (seed + 1)), 0, seed, prefix)
        wanted = cpu.predict(request)
        np.testing.assert_allclose(gpu.predict(request) / SPREAD, wanted / SPREAD, 0, 5e-3)
        if kind != "act":
            assert len(gpu.replays.graphs) == 3
            prefix = segue.RTC().prefix(wanted[4:], 2)
