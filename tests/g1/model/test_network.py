import pytest
import torch

from segue.g1.model.network import PredActor
from segue.g1.settings import PRESETS, Sampling
from tests.g1 import tiny


def one_pass(model, change=lambda noisy: None):
    given = tiny.tensors(model, Sampling(rolling=True))
    noisy = {name: given[name] for name in ("state", "action")}
    levels = {name: torch.full(each.shape[:2], 7) for name, each in noisy.items()}
    change(noisy)
    return model(noisy, levels, given["history"], given["mixture"])


def test_the_paper_preset_has_the_papers_parameter_count():
    model = PredActor(PRESETS["paper"], tiny.VOCABULARY)
    # The codes stand where the paper has a frozen text encoder, which it does not count.
    count = sum(each.numel() for each in model.parameters()) - model.codes.weight.numel()
    assert count == 2_986_461


def test_states_see_no_action_and_actions_see_no_later_action():
    model = tiny.network(tiny.PAPER_LIKE)
    before, after = one_pass(model), one_pass(model, lambda noisy: noisy["action"][:, 5].add_(1))
    assert torch.equal(before["state"], after["state"])
    changed = (before["action"] != after["action"]).any(-1)[0]
    assert changed.tolist() == [False] * 5 + [True] * 3


def test_a_late_state_reaches_an_early_action_only_through_the_other_states():
    model = tiny.network(tiny.PAPER_LIKE)

    def moves():
        after = one_pass(model, lambda noisy: noisy["state"][:, -1].add_(1))
        return not torch.equal(one_pass(model)["action"][:, 3], after["action"][:, 3])

    assert moves()
    del model.layers[1]
    assert not moves()


@pytest.mark.parametrize("size", [tiny.GROUPED, tiny.PAPER_LIKE])
def test_the_emphasis_projection_is_undone_by_its_inverse(size):
    units = tiny.network(size).units
    motion = torch.randn(500, 1, len(size.columns)) * 0.3 + 1
    units.state.fit(motion)
    projected = units.state(motion) @ units.projection
    assert projected.shape[-1] == size.state_size
    torch.testing.assert_close(units.motion(projected), motion, atol=1e-4, rtol=0)
