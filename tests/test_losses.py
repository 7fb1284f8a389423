"""Each loss against values worked out by hand."""

from math import e, exp, log

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import tensor

from hf_dakd.data.labels import LabelSpace
from hf_dakd.models.adversarial import scale_gradient
from hf_dakd.teachers.expertise import published_expertise
from hf_dakd.training import losses

BINARY = LabelSpace(("0", "1"))


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6)


def test_task_loss():
    close(losses.task_loss(tensor([[log(3)], [log(3)]]), tensor([1, 0]), False), [-log(0.75), -log(0.25)])
    close(losses.task_loss(tensor([[0, log(2), log(5)]]), tensor([1.0]), False), [-log(0.25)])
    close(losses.task_loss(tensor([[0.5]]), tensor([2.0]), True), [2.25])


def test_soft_kd_is_cross_entropy_for_each_teacher():
    student, teachers = tensor([[log(3)]]), tensor([[[0.0], [log(4)]]])
    expected = [-(0.5 * log(0.75) + 0.5 * log(0.25)), -(0.8 * log(0.75) + 0.2 * log(0.25))]
    close(losses.soft_kd_loss(student, teachers, 1), [expected])
    close(losses.soft_kd_loss(2 * student, 2 * teachers, 2), [[4 * value for value in expected]])


def test_kd_for_regression_is_a_squared_difference():
    close(losses.soft_kd_loss(tensor([[1.0]]), tensor([[[3.0], [0.5]]]), 2, regression=True), [[4, 0.25]])


def test_hard_kd():
    close(losses.hard_kd_loss(tensor([[log(3)]]), tensor([[[0.1], [-9.0]]])), [[0.25**2, 0.75**2]])
    three = losses.hard_kd_loss(tensor([[0, 0, log(2)]]), tensor([[[5.0, 0, 0]]]))
    close(three, [[(0.75**2 + 0.25**2 + 0.5**2) / 2]])


def test_hint_loss_is_kl_from_the_teacher_for_each_teacher():
    projected, hints = tensor([[0, 0, 1.0, 2, 3]]), tensor([[log(3), 0, 11.0, 12, 13]])
    close(losses.hint_loss(projected, hints, [2, 3]), [[0.75 * log(1.5) + 0.25 * log(0.5), 0]])


def test_domain_and_confusion_losses():
    logits = tensor([[0, log(3)], [2.0, 2.0]])
    close(losses.domain_loss(logits, tensor([0, 1])), [log(4), log(2)])
    close(losses.confusion_loss(logits), [log(2) + 0.25 * log(0.25) + 0.75 * log(0.75), 0])


def test_ramp():
    close([losses.ramp(0), losses.ramp(0.1)], [0, (e - 1) / (e + 1)])


def test_expertise_follows_equations_4_and_12():
    truth = np.array([1, 0, np.nan])
    one = published_expertise(np.full((3, 1, 1), log(3)), truth, BINARY)
    right, wrong = 1 / (exp(0.25**2) + 1), 1 / (exp(0.75**2) + 1)
    close(one[:, 0], [right, wrong, (right + wrong) / 2])
    two = published_expertise(np.array([[[log(3)], [0]]]), truth[:1], BINARY)
    close(two[0, 0], exp(-(0.25**2)) / (exp(-(0.25**2)) + exp(-0.25)))
    three_way = published_expertise(np.log([[[0.2, 0.3, 0.5]]]), truth[:1], LabelSpace(("a", "b", "c")))
    close(three_way, [[1 / (exp(0.7**2) + 1)]])


@pytest.mark.parametrize("factor", [-0.3, 0.3])
def test_the_reversal_layer_and_its_twin_change_only_the_gradient(factor):
    x = tensor([1.0, 2.0], requires_grad=True)
    y = scale_gradient(x, factor)
    (y**2).sum().backward()
    close(y.detach(), [1, 2])
    close(x.grad, [2 * factor, 4 * factor])


@given(st.floats(-200, 200), st.floats(-200, 200), st.floats(0.5, 8))
def test_soft_kd_is_finite_in_half_precision_and_least_at_the_teacher(student, teacher, temperature):
    student, teacher = tensor([[student]], dtype=torch.bfloat16), tensor([[[teacher]]], dtype=torch.bfloat16)
    loss = losses.soft_kd_loss(student, teacher, temperature)
    assert loss.dtype == torch.float32 and loss.isfinite()
    assert loss >= losses.soft_kd_loss(teacher[0], teacher, temperature) - 1e-4
