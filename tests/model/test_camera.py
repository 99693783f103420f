"""Making, batching and resizing cameras, and what they refuse."""

import dataclasses
import math

import pytest
import torch

import pulsar_app as pa

RANGE = {"near": 0.1, "far": 50.0}
VIEW = {"width": 64, "height": 48, **RANGE}
EYE3, K = torch.eye(3), torch.tensor([[50.0, 0, 32], [0, 50, 24], [0, 0, 1]])


def calibrated(K=K, R=EYE3, t=(0, 0, 4)):
    return pa.Camera.from_opencv(K, R, t, 64, 48, **RANGE)


def look(eye=(0, 0, 4), target=(0, 0, 0), **changes):
    return pa.Camera.look_at(eye, target, **VIEW | changes)


@pytest.mark.parametrize("projection", ["perspective", "orthographic"])
def test_look_at_centres_the_target_and_spans_the_field_of_view(projection):
    camera = look((1, 2, 7), (1, 2, 3), fov_y=90, projection=projection)
    target_top_right = torch.tensor([[1.0, 2, 3], [1, 6, 3], [3, 2, 3]])
    torch.testing.assert_close(camera.project(target_top_right), torch.tensor([[32.0, 24, 4], [32, 0, 4], [44, 24, 4]]))
    torch.testing.assert_close(camera.eye, torch.tensor([1.0, 2, 7]))


@pytest.mark.parametrize("eye", [(0, 3, 0), (0, -3, 0), (1e-7, 3, 0), (1e-5, 3, 1e-5), (1e4, 2e4, 3e4), (0, 0, 1e-6)])
def test_look_at_gives_a_rotation_and_finite_gradients_even_along_up(eye):
    eye = torch.tensor(eye, dtype=torch.float32, requires_grad=True)
    pose = look(eye).world_to_camera
    torch.testing.assert_close(pose[:3, :3] @ pose[:3, :3].T, EYE3)
    assert pose.det() > 0
    assert torch.autograd.grad(pose.sum(), eye)[0].isfinite().all()


def test_helpers_have_true_gradients():
    def through_all(eye, points, depth):
        camera = pa.Camera.from_opengl(*look(eye, width=3, height=2).to_opengl(), 3, 2, **RANGE)
        return camera.resized(6, 4).project(points), camera.unproject(depth), camera.pixel_size(points)

    tensors = torch.tensor([1.0, 2, 3]), torch.rand(4, 3), torch.rand(2, 3) + 1
    assert torch.autograd.gradcheck(through_all, [tensor.double().requires_grad_() for tensor in tensors])


def test_autocast_does_not_blunt_the_helpers(device):
    def results():
        camera = look(torch.tensor([1.0, 2, 3], device=device))
        return camera.project(camera.unproject(torch.full((48, 64), 2.0, device=device)))

    expected = results()
    with torch.autocast(device.type):
        torch.testing.assert_close(results(), expected)


@pytest.mark.parametrize("projection", ["perspective", "orthographic"])
def test_a_step_of_pixel_size_moves_a_point_by_one_pixel(projection):
    camera, points = look(projection=projection), torch.rand(9, 3)
    stepped = points + camera.pixel_size(points)[:, None] * torch.tensor([1, 0, 0])
    torch.testing.assert_close((camera.project(stepped) - camera.project(points))[:, 0], torch.ones(9))


def test_resizing_keeps_the_view():
    camera, points = calibrated(), torch.rand(9, 3)
    resized = camera.resized(16, 96)
    assert (resized.width, resized.height) == (16, 96)
    torch.testing.assert_close(resized.project(points), camera.project(points) * torch.tensor([0.25, 2, 1]))


def test_batches_stack_index_and_iterate(device):
    cameras = [look((x, 1, 4), fov_y=40 + x).to(device) for x in range(3)]
    batch, points = pa.Camera.stack(cameras), torch.rand(5, 3, device=device)
    assert batch.batch_shape == (3,) and batch.intrinsics.device.type == device.type
    expected = torch.stack([camera.project(points) for camera in cameras])
    torch.testing.assert_close(batch.project(points), expected)
    torch.testing.assert_close(batch.project(points[0]), expected[:, 0])
    torch.testing.assert_close([camera.project(points) for camera in batch], list(expected))
    for index in (-1, slice(1, None), [2, 0], torch.tensor([True, False, True]), None):
        torch.testing.assert_close(batch[index].project(points), expected[index])
    torch.testing.assert_close(pa.Camera.stack([batch, batch])[..., 1].project(points), expected[[1, 1]])


def test_poses_may_share_one_lens():
    batch = look(torch.rand(2, 3, 3) + 2)
    assert batch.batch_shape == (2, 3) and batch[1, 2].intrinsics.shape == (4,)
    assert batch.unproject(torch.ones(48, 64)).shape == (2, 3, 48, 64, 3)
    assert batch.pixel_size(torch.rand(5, 3)).shape == (2, 3, 5)


@pytest.mark.parametrize("size", [(64, 48), (20, 90)])
@pytest.mark.parametrize("scale, offset", [(1, 0), (1e-4, 0), (1e4, 0), (1, 1e4)])
def test_framing_shows_every_sphere_whole(size, scale, offset, device):
    positions = (torch.randn(30, 3) * torch.tensor([3, 1, 2]) * scale + offset).to(device)
    radii = (torch.rand(30, device=device) + 0.1) * scale
    camera = pa.Camera.framing(pa.Spheres(positions, radii, torch.ones_like(positions)), *size)
    one_each = pa.Spheres(positions[:, None], radii[:, None], positions.new_ones(1, 1))
    alpha = pa.render(one_each, camera, pa.NearestBlend()).alpha
    assert alpha.flatten(1).any(1).all()
    assert not alpha[:, [0, -1]].any() and not alpha[:, :, [0, -1]].any()


def test_framing_overlooks_spheres_that_are_not_drawn():
    positions = torch.tensor([[0.0, 0, 0], [math.nan, 0, 0], [99, 0, 0], [math.inf, 0, 0]])
    expected = pa.Camera.framing(pa.Spheres(positions[:1], 1.0, torch.ones(1, 1)), 64, 48)
    for spheres in (
        pa.Spheres(positions, torch.tensor([1.0, 1, 0, 1]), torch.ones(4, 1)),
        pa.Spheres(positions[:0], 1.0, torch.ones(0, 1)),
    ):
        torch.testing.assert_close(pa.Camera.framing(spheres, 64, 48).world_to_camera, expected.world_to_camera)


def from_pytorch3d(R, focal_length):
    return pa.Camera.from_pytorch3d(R, (0, 0, 4), focal_length, (32, 24), 64, 48, **RANGE)


REFUSALS = {
    "eye and target must differ": lambda: look((0, 0, 0)),
    "must be finite": lambda: look((0, math.nan, 1)),
    "up must be a direction": lambda: look(up=(0, 0, 0)),
    "eye must have shape": lambda: look((1, 2)),
    "eye must be a tensor or a sequence": lambda: look("front"),
    "dimensions of target": lambda: look(torch.ones(2, 3), torch.zeros(3, 3)),
    "fov_y must be between": lambda: look(fov_y=180),
    "width must be an integer": lambda: look(width=64.0),
    "height must be between": lambda: look().resized(1, 0),
    "0 < near < far": lambda: look(near=0),
    "far must be finite": lambda: look(far=math.inf),
    "projection must be one of": lambda: look(projection="fisheye"),
    "radial=True needs": lambda: dataclasses.replace(look(projection="orthographic"), radial=True),
    "to_opencv needs": lambda: look(projection="orthographic").to_opencv(),
    "K must be": lambda: calibrated(K.T),
    "R must have shape": lambda: calibrated(R=(0, 0, 0)),
    "dimensions of translation": lambda: calibrated(R=EYE3.expand(2, 3, 3), t=torch.ones(4, 3)),
    "camera_to_world must have shape": lambda: pa.Camera.from_opengl(torch.ones(2, 4), K[0, [0, 0, 2, 2]], **VIEW),
    "focal_length must be a scalar": lambda: from_pytorch3d(EYE3.expand(3, 3, 3), (50, 60, 70)),
    "ambiguous for two cameras": lambda: from_pytorch3d(EYE3.expand(2, 3, 3), (50, 60)),
    "at least one camera": lambda: pa.Camera.stack([]),
    "share their far": lambda: pa.Camera.stack([look(), look(far=9)]),
    "depth must have shape": lambda: look().unproject(torch.ones(64, 48)),
    "depth must have a floating-point": lambda: look().unproject(torch.ones(48, 64, dtype=torch.int16)),
    "points must be a torch.Tensor": lambda: look().project([0, 0, 0]),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_bad_arguments_are_named(message):
    with pytest.raises((TypeError, ValueError), match=message):
        REFUSALS[message]()


def test_a_skewed_lens_is_refused():
    with pytest.raises(ValueError, match="K must be"):
        calibrated([[50, 2, 32], [0, 50, 24], [0, 0, 1]])
