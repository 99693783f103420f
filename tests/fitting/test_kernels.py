import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pulsar_app.fitting import kernels
from pulsar_app.model.rates import Rates
from pulsar_app.reference import fitting as twin

RATES = Rates(0.05, 0.01, 0.04, 0.02, 0.003, 2.0, 0.1, 0.15, 0.02)


def check_loss(shape, device, weight=0.2):
    targets = torch.rand(*shape, 3)
    images = targets + 0.2 * torch.randn(*shape, 3)
    images[:, 0] = targets[:, 0]
    similarity, gradient = kernels.compare(images.to(device), targets.to(device), weight)
    images, targets = images.double().requires_grad_(), targets.double()
    (expected,) = torch.autograd.grad(twin.photometric_loss(images, targets, weight), images)
    assert torch.allclose(similarity.cpu().double(), twin.structural_similarity(images, targets), atol=2e-5)
    assert (gradient.cpu() - expected).abs().max() < 1e-4 * expected.abs().max()


@pytest.mark.parametrize("shape", [(1, 11, 11), (2, 19, 43), (3, 45, 32), (1, 12, 268)])
@pytest.mark.parametrize("weight", [0.2, 1.0])
def test_loss_matches_its_twin(shape, weight, device):
    check_loss(shape, device, weight)


def test_loss_on_every_instruction_set(instruction_set):
    check_loss((2, 35, 259), "cpu")


@given(st.integers(11, 50), st.integers(11, 80))
def test_loss_at_any_size(height, width):
    check_loss((1, height, width), "cpu")


def test_similarity_of_flat_images_is_the_textbook_value(device):
    dark, light = torch.full((2, 1, 12, 12, 3), 0.2, device=device).unbind()
    similarity, _ = kernels.compare(dark, 3 * light, 0.2)
    assert torch.allclose(similarity, torch.tensor((0.24 + 1e-4) / (0.4 + 1e-4)), atol=3e-4)


def test_targets_are_composited_on_their_backgrounds(device):
    photographs = torch.randint(256, (4, 13, 21, 4), dtype=torch.uint8)
    arguments = photographs, torch.tensor([3, 0, 3]), torch.rand(3, 3)
    targets = kernels.composite_targets(*(argument.to(device) for argument in arguments))
    assert torch.allclose(targets.cpu(), twin.composite_targets(*arguments), atol=1e-6)


@pytest.mark.parametrize(("rows", "terms"), [(8, 1), (53, 1), (53, 4), (32, 9), (53, 16)])
@pytest.mark.parametrize(("count", "views"), [(1, 1), (4300, 3)])
def test_table_is_decoded_and_stepped_as_by_its_twin(rows, terms, count, views, device):
    state, eyes = torch.randn(3, rows, count), torch.randn(views, 3)
    state[2] = state[2] ** 2 + 0.1
    eyes[0] = state[0, :3, -1] if count > 1 else 0  # no direction at all
    gradients = [torch.randn(shape) for shape in [(count, 3), (count,), (count,), (views, count, 3)]]
    gradients[2][1::3] = 0  # not drawn

    stepped = state.to(device, copy=True)
    decoded = kernels.decode(stepped[0], eyes.to(device), terms)
    for ours, theirs in zip(decoded, twin.decode(state[0].double(), eyes.double(), terms), strict=True):
        assert torch.allclose(ours.cpu().double(), theirs, atol=1e-5)

    moved = kernels.Decoded(*(gradient.to(device) for gradient in gradients))
    kernels.descend(stepped, eyes.to(device), terms, decoded.colors, moved, RATES)
    expected = twin.descend(state.double(), eyes.double(), terms, tuple(g.double() for g in gradients), RATES)
    assert torch.allclose(stepped.cpu().double(), expected, atol=1e-5, rtol=1e-4)
    assert torch.equal(stepped.cpu()[..., 1::3], state[..., 1::3])
