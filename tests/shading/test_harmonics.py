import math

import numpy as np
import pytest
import torch
from checker import check_against_twin
from operations import TORCH_CHECKS, values_and_gradients

from pulsar_app.reference import shading as twins
from pulsar_app.shading import spherical_harmonics


def basis(directions):
    return spherical_harmonics(torch.eye(16, device=directions.device).expand(len(directions), 16, 16), directions)


@pytest.mark.parametrize("terms", [1, 4, 9, 16])
@pytest.mark.parametrize(("views", "spheres", "channels"), [((), 301, 3), ((2, 3), 129, 1), ((2,), 128, 8), ((), 1, 2)])
def test_matches_twin(device, terms, views, spheres, channels):
    inputs = {"coefficients": torch.randn(spheres, terms, channels), "directions": 5 * torch.randn(*views, spheres, 3)}
    check_against_twin(spherical_harmonics, twins.spherical_harmonics, inputs, device, gradient_error=1e-5)


def test_basis_is_orthonormal(device):
    heights, weights = map(torch.tensor, np.polynomial.legendre.leggauss(4))  # exact up to degree 7
    z, azimuth = torch.cartesian_prod(heights, torch.arange(8).double() * math.pi / 4).T
    ring = (1 - z**2).sqrt()
    values = basis(torch.stack([ring * azimuth.cos(), ring * azimuth.sin(), z], -1).to(device)).cpu().double()
    gram = values.T @ (values * weights.repeat_interleave(8)[:, None] * math.pi / 4)
    torch.testing.assert_close(gram, torch.eye(16).double(), atol=1e-6, rtol=0)


def test_order_and_signs_are_those_of_gaussian_splatting(device):
    values = basis(torch.tensor([[2.0, 3.0, 6.0]], device=device))[0]
    assert values[:4].tolist() == pytest.approx([0.2820948, -0.2094011, 0.4188022, -0.1396007], abs=1e-6)
    assert values[4:].sign().tolist() == [1, -1, 1, -1, -1, -1, 1, -1, 1, -1, -1, 1]


def test_zero_direction_gives_the_constant_term(device):
    coefficients = torch.randn(5, 16, 3, device=device)
    values, d_coefficients, d_directions = values_and_gradients(
        spherical_harmonics, coefficients, torch.zeros(5, 3, device=device)
    )
    torch.testing.assert_close(values, coefficients[:, 0] * 0.2820948)
    assert d_coefficients[:, 0].all() and not d_coefficients[:, 1:].any() and not d_directions.any()


@pytest.mark.parametrize("shape", [(0, 3), (2, 0, 3), (0, 5, 3)])
def test_empty(device, shape):
    coefficients, directions = torch.ones(shape[-2], 4, 2, device=device), torch.ones(shape, device=device)
    values, d_coefficients, _ = values_and_gradients(spherical_harmonics, coefficients, directions)
    assert values.shape == (*shape[:-1], 2) and not d_coefficients.any()


@pytest.mark.parametrize("check", TORCH_CHECKS)
def test_works_with_torch(device, check):
    check(spherical_harmonics, torch.randn(9000, 16, 3, device=device), torch.randn(2, 9000, 3, device=device))


def test_opcheck(device):
    inputs = tuple(torch.randn(shape, device=device, requires_grad=True) for shape in [(7, 9, 3), (2, 7, 3)])
    torch.library.opcheck(torch.ops.pulsar_app.spherical_harmonics, inputs)


@pytest.mark.parametrize(
    ("coefficients", "directions", "error", "message"),
    [
        (torch.ones(5, 3, 16), torch.ones(5, 3), ValueError, r"coefficients .* K of 1, 4, 9 or 16 .* \[5, 3, 16\]"),
        (torch.ones(5, 4), torch.ones(5, 3), ValueError, r"coefficients must have shape \[N, K, C\]"),
        (torch.ones(5, 4, 0), torch.ones(5, 3), ValueError, "C > 0"),
        (torch.ones(5, 4, 3), torch.ones(6, 3), ValueError, r"directions must have shape \[\.\.\., 5, 3\]"),
        (torch.ones(5, 4, 3), torch.ones(5, 3, device="meta"), ValueError, "directions must be on the same device"),
        (torch.ones(5, 4, 3).int(), torch.ones(5, 3), TypeError, "coefficients must have a floating-point dtype"),
    ],
)
def test_bad_arguments(coefficients, directions, error, message):
    with pytest.raises(error, match=message):
        spherical_harmonics(coefficients, directions)
