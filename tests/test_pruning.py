"""A slim student starts as near as it can to the layers that it is cut from."""

import pytest
import torch
from conftest import make_pairs
from torch.nn.utils import parameters_to_vector

from hf_dakd import DAKDError, new_student
from hf_dakd.models.packing import Packing
from hf_dakd.training.pruning import prune
from hf_dakd.training.students import parse_student

TEXTS = [text for pair in make_pairs(600) for text in pair[:2]]


def states(model, tokenizer):
    ids = tokenizer("where is my refund for the parcel")["input_ids"]
    return model.eval().stem(torch.tensor(ids), Packing(torch.tensor([len(ids)])))


@torch.no_grad()
def test_neurons_that_repeat_others_or_never_vary_are_folded_in(base_model, task):
    model, tokenizer = new_student("transformer-2", task[0], task[2], "base", base_model)
    for layer in model.stem.layers:
        layer.expand.weight[:16] = torch.randn(16, 32) / 4
        layer.contract.weight[:, :16] = torch.randn(32, 16) / 4
        layer.expand.weight[16:32], layer.contract.weight[:, 16:32] = layer.expand.weight[:16], 0.1
        layer.expand.weight[32:], layer.expand.bias[32:], layer.contract.weight[:, 32:] = 0, 1, torch.randn(32, 32) / 20
    before = states(model, tokenizer)
    prune(model, tokenizer, TEXTS, 16)
    assert model.config.encoder_inner_size == 16
    torch.testing.assert_close(states(model, tokenizer), before, atol=0.02, rtol=0)


def test_a_slim_student_keeps_a_quarter_whatever_the_seed(base_model, task):
    first, second = (new_student("slim-1", task[0], task[2], "base", base_model)[0].stem for _ in range(2))
    assert [layer.expand.weight.shape for layer in first.layers] == [(16, 32)]
    assert torch.equal(parameters_to_vector(first.parameters()), parameters_to_vector(second.parameters()))


@pytest.mark.parametrize("name", ["slim", "slim-0", "slim-", "transformer-0", "conv-2", "slim-2x"])
def test_names_that_are_no_student(name):
    with pytest.raises(DAKDError, match="unknown student"):
        parse_student(name)
