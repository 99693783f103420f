"""The kernels that pass over a whole picture, against plain torch."""

import pytest
import torch
from props import ball, camera, floor
from torch.testing import assert_close

import pulsar_app as pa
from pulsar_app.scene.drawing import screen
from pulsar_app.scene.drawing.compositing import Planes
from pulsar_app.shading import occlusion
from pulsar_app.shading.ground import Ground
from pulsar_app.shading.vectors import level_axes

each_projection = pytest.mark.parametrize("projection", ["perspective", "orthographic"])


def ball_on_a_floor(device, projection, width, height):
    """A depth picture with hollows, edges and empty pixels, and its camera."""
    view = camera((1, 2, 4), projection=projection).resized(width, height).to(device)
    positions = torch.cat([0.6 * ball(600, device, normals=False).positions, floor(30, device, half_width=2).positions])
    return pa.render(pa.Spheres(positions, 0.1, positions), view, pa.NearestBlend()).depth, view


@each_projection
@pytest.mark.parametrize(("width", "height", "side", "pairs"), [(67, 45, 400, 8), (130, 91, 36, 4), (90, 1, 3, 4)])
def test_ambient_occlusion_matches_its_twin(device, projection, width, height, side, pairs):
    depth, view = ball_on_a_floor(device, projection, width, height)
    expected = 2 * occlusion.ambient_occlusion(depth, view, 0.02, side=side, pairs=pairs)
    assert height == 1 or expected.max() > 0.1
    assert_close(screen.ambient_occlusion(depth, view, 2, 0.02, side=side, pairs=pairs), expected)


@each_projection
@pytest.mark.parametrize("size", [(67, 45), (950, 910)])
def test_eye_dome_matches_its_twin(device, projection, size):
    depth, view = ball_on_a_floor(device, projection, *size)
    expected = occlusion.eye_dome(depth, view, 1.5, 0.02)
    assert expected.min() < 0.5
    assert_close(screen.eye_dome(depth, view, 1.5, 0.02), expected)


@each_projection
@pytest.mark.parametrize(("eye", "is_above"), [((1, 2, 4), True), ((0, 0, 2), True), ((1, -3, 4), False)])
@pytest.mark.parametrize("linear", [False, True])
def test_the_floor_matches_its_twin(device, projection, eye, is_above, linear):
    ground = Ground(torch.tensor([[0.1], [-0.3], [0.2]], device=device), level_axes((0.1, 1, 0.2)).to(device), 1.2)
    view = camera(eye, projection=projection).resized(67, 45).to(device)
    fade = None if linear else torch.rand(22, 33, device=device)
    arguments = torch.rand(1, 6, 6, device=device), view, (22, 33), fade
    expected = ground.brightness(*arguments, linear=linear)
    assert (expected.min() < 0.9) == is_above
    assert_close(screen.floor_brightness(ground, *arguments, linear=linear), expected)


def random_planes(device, interleaved):
    image = torch.randn(12, 36, 3).permute(2, 0, 1) if interleaved else torch.randn(3, 12, 36)
    alpha = torch.rand(12, 36) * (torch.rand(12, 36) > 0.6)
    return Planes((image * alpha).to(device), alpha.to(device), (torch.rand(12, 36) * (alpha > 0)).to(device))


@pytest.mark.parametrize("samples", [2, 3, 4])
@pytest.mark.parametrize("interleaved", [False, True])
def test_shrinking_matches_its_twin(device, samples, interleaved):
    planes = random_planes(device, interleaved)
    assert_close(screen.shrunk(planes, samples), planes.shrunk(samples))


@pytest.mark.parametrize("behind", [None, (3, 1, 1), (3, 12, 36)])
@pytest.mark.parametrize("clamped", [False, True])
@pytest.mark.parametrize("interleaved", [False, True])
def test_finishing_matches_its_twin(device, behind, clamped, interleaved):
    planes, behind = random_planes(device, interleaved), behind and torch.rand(behind, device=device)
    planes.image[0, 0, :2] = torch.tensor([torch.nan, torch.inf])
    picture = screen.finished(planes, behind, clamped=clamped)
    assert picture.is_contiguous()
    assert_close(picture, planes.finished(behind, clamped=clamped), equal_nan=True)


@pytest.mark.parametrize("samples", [2, 3])
@pytest.mark.parametrize("used", [(0,), (1,), (2,), (0, 1, 2)])
def test_shrinking_has_its_twins_gradients(device, samples, used):
    planes = Planes(*(plane.requires_grad_() for plane in random_planes(device, interleaved=True)))
    weights = [torch.randn_like(plane) for plane in planes.shrunk(samples)]

    def gradients(small):
        return torch.autograd.grad(sum((small[i] * weights[i]).sum() for i in used), planes, materialize_grads=True)

    assert_close(gradients(screen.shrunk(planes, samples)), gradients(planes.shrunk(samples)), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("behind", [None, (3, 1, 1), (3, 12, 36)])
@pytest.mark.parametrize("clamped", [False, True])
def test_finishing_has_its_twins_gradients(device, behind, clamped):
    planes = Planes(*(plane.requires_grad_() for plane in random_planes(device, interleaved=False)))
    behind = behind and torch.rand(behind, device=device).round().requires_grad_()  # at the ends of the range
    leaves, weights = [*planes, *([] if behind is None else [behind])], torch.randn(12, 36, 3, device=device)

    def gradients(picture):
        return torch.autograd.grad(picture.mul_(weights).sum(), leaves, materialize_grads=True)

    ours, twins = screen.finished(planes, behind, clamped=clamped), planes.finished(behind, clamped=clamped)
    assert_close(gradients(ours), gradients(twins), atol=1e-4, rtol=1e-4)
