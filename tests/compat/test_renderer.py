"""`compat.Renderer` against the native interface and against values worked out by hand."""

import math
import pickle

import peer
import pytest
import torch
from clouds import leaves, moved
from pulsar_cases import DESCENTS, case
from scipy.spatial.transform import Rotation

import pulsar_app as pa
from pulsar_app.compat import Renderer


def call(scene, device="cpu", **changes):
    return Renderer(**scene["setup"]).to(device)(**moved(scene["tensors"] | scene["options"] | changes, device))


def one_sphere(position=(0, 0, 10), radius=0.5, camera=(0, 0, 0, 0, 0, 0, 2, 2), **setup):
    """In a 41 by 31 image, with a focal length of 41 px."""
    values = {"vert_pos": [position], "vert_col": [[0.2, 0.4, 0.6]], "vert_rad": [radius], "cam_params": camera}
    return {
        "setup": {"width": 41, "height": 31, "max_num_balls": 1, **setup},
        "tensors": {name: torch.tensor(value, dtype=torch.float32) for name, value in values.items()},
        "options": {"gamma": 0.1, "max_depth": 20.0},
    }


@pytest.mark.parametrize(
    "scene, column, row",
    [
        (one_sphere((2, 1, 10.25)), 28, 11),
        (one_sphere((2, 1, -10.25), right_handed_system=True), 28, 11),
        (one_sphere(camera=(0, 0, 0, 0, 0, 0, 2, 2, 3.9, -2.9)), 17, 17),
        (one_sphere((10.25, 0, -2), camera=(0, 0, 0, 0, math.pi / 2, 0, 2, 2)), 28, 15),
        (one_sphere((10.25, 0, -2), camera=(0, 0, 0, 0, 0, 2, 0, 3, 1, 2, 2)), 28, 15),
        (one_sphere((2.25, 0.75, 9), camera=(0, 0, 0, 0, 0, 0, 0, 20.5), orthogonal_projection=True), 25, 14),
    ],
)
def test_a_sphere_lands_on_its_pixel(scene, column, row, device):
    assert divmod(int(call(scene, device).sum(-1).argmin()), 41) == (row, column)


@pytest.mark.parametrize("rotate_position", [False, True])
def test_it_is_the_softmax_blend_on_a_radial_camera(rotate_position, device):
    scene = case(size=(40, 30), first_R_then_T=rotate_position)
    positions, colours, radii, opacities, vector = (tensor.double() for tensor in scene["tensors"].values())
    to_world = torch.from_numpy(Rotation.from_rotvec(vector[3:6].numpy()).as_matrix())
    rotation = to_world.T * torch.tensor([[1], [-1], [1]])
    pose = torch.eye(4).double()
    pose[:3, :3], pose[:3, 3] = rotation, -rotation @ (to_world @ vector[:3] if rotate_position else vector[:3])
    camera = pa.Camera(pose, torch.tensor([100.0, 100, 20, 15]), 40, 30, near=5, far=45, radial=True)
    spheres = pa.Spheres(positions, radii, colours, opacities)
    expected = pa.reference.render(spheres, camera, pa.SoftmaxBlend(0.1), background=(1, 1, 1)).image
    torch.testing.assert_close(call(scene, device).cpu(), expected.float(), atol=5e-3, rtol=0)


def test_forward_info_and_hit_counts(device):
    scene = one_sphere(n_track=3, background_normalized_depth=0.1)
    two = {
        "vert_pos": torch.tensor([[0.0, 0, 12], [0, 0, 10]]),
        "vert_rad": torch.ones(2),
        "vert_col": torch.ones(2, 3),
    }
    _, info = call(scene, device, **two, return_forward_info=True)
    exponents = torch.tensor([(20 - 9) / 18, (20 - 11) / 18, 0.1]) / 0.1
    expected = [exponents[0], (exponents - exponents[0]).exp().sum(), 11, 9, 11, -1]
    torch.testing.assert_close(info[15, 20, [0, 1, 2, 4, 6, 8]].cpu(), torch.tensor(expected), atol=1e-3, rtol=0)
    assert info[0, 0, [0, 1, 2, 4]].tolist() == [1, 1, -1, -1]
    ids = Renderer.sphere_ids_from_result_info_nograd(info)
    assert ids.shape == (1, 31, 41, 3) and ids[0, 15, 20].tolist() == [1, 0, -1]
    counts = call(scene, device, **two, gamma=1e-5, mode=1)
    assert torch.equal(counts[..., 0], (ids[0] >= 0).sum(-1).float())
    off_axis = 10 * math.cos(math.atan(3 / 41)) - math.sqrt(1 - (10 * math.sin(math.atan(3 / 41))) ** 2)
    assert Renderer.depth_map_from_result_info_nograd(info)[15, 23].item() == pytest.approx(off_axis, abs=1e-4)


def test_gradients_are_means_over_a_spheres_pixels(device):
    scene = one_sphere((0.3, 0.2, 10), radius=1)
    tensors = leaves(scene["tensors"], device)
    upstream = torch.rand(31, 41, 3, device=device)
    ours = torch.autograd.grad(call(scene, device, **tensors), list(tensors.values()), upstream)
    positions, colours, radii, _ = tensors.values()
    pose, intrinsics = torch.diag(torch.tensor([1.0, -1, 1, 1])), torch.tensor([41, 41, 20.5, 15.5])
    camera = pa.Camera(pose, intrinsics, 41, 31, near=2 + 2e-6, far=20, radial=True)
    frame = pa.render(pa.Spheres(positions, radii, colours), camera, pa.SoftmaxBlend(0.1), background=(1, 1, 1))
    means = torch.autograd.grad(frame.image, [positions, colours, radii], upstream / (frame.alpha > 0).sum())
    torch.testing.assert_close(ours[:3], means, atol=1e-5, rtol=1e-3)
    box_area = 10 * 10  # columns 17 to 25 and rows 10 to 18, and one to spare
    torch.testing.assert_close(ours[3][:3], -means[0][0] * box_area * 1e-3, atol=1e-6, rtol=1e-3)


def test_a_batch_is_its_views_one_by_one(device):
    scene = case(13, views=3, size=(40, 30))
    scene["tensors"] |= {"opacity": torch.rand(3, 40), "vert_rad": scene["tensors"]["vert_rad"][0]}
    tensors = leaves(scene["tensors"], device)
    views = [{name: value if name == "vert_rad" else value[i] for name, value in tensors.items()} for i in range(3)]
    images = call(scene, device, **tensors), torch.stack([call(scene, device, **view) for view in views])
    torch.testing.assert_close(*images, atol=1e-3, rtol=0)
    gradients = (torch.autograd.grad(image.square().sum(), list(tensors.values())) for image in images)
    for together, apart in zip(*gradients, strict=True):
        assert (together - apart).norm() < 1e-2 * apart.norm()


@pytest.mark.parametrize("name", ["spheres", "camera"])
def test_sgd_converges_at_rates_that_suit_pytorch3d(name, device):
    descent = {key: moved(value, device) if isinstance(value, dict) else value for key, value in DESCENTS[name].items()}
    losses = peer.descend(**descent, renderer_type=Renderer)
    assert losses[-1] < losses[0] / 10


@pytest.mark.parametrize(
    "changes",
    [
        {"vert_pos": torch.tensor([[math.nan, 0, 10]])},
        {"vert_pos": torch.tensor([[0.0, 0, -10]])},
        {"vert_pos": torch.zeros(1, 3)},
        {"vert_rad": torch.zeros(1)},
        {"opacity": torch.zeros(1)},
        {"min_depth": 15},
        {"vert_pos": torch.zeros(0, 3), "vert_rad": torch.zeros(0), "vert_col": torch.zeros(0, 3)},
    ],
)
def test_with_nothing_to_see_there_is_the_background_and_no_gradient(changes, device):
    scene = one_sphere()
    tensors = leaves({name: changes.get(name, value) for name, value in scene["tensors"].items()}, device)
    image = call(scene, device, **changes | tensors, bg_col=torch.tensor([0.5, 0, 1]))
    assert (image.cpu() == torch.tensor([0.5, 0, 1])).all()
    assert not any(gradient.any() for gradient in torch.autograd.grad(image.sum(), list(tensors.values())))


def test_autocast_edits_in_place_and_a_retained_graph_work(device):
    scene = case(11, size=(40, 30))
    tensors = leaves(scene["tensors"], device)
    expected = call(scene, device, **tensors)
    with torch.autocast(device.type):
        image = call(scene, device, **tensors)
    assert torch.equal(image, expected)
    loss = image.clamp_(0, 1).sum()
    first, second = (torch.autograd.grad(loss, tensors["vert_col"], retain_graph=True) for _ in range(2))
    torch.testing.assert_close(first, second)


def test_numbers_may_be_tensors():
    assert torch.equal(
        call(one_sphere(), gamma=torch.tensor(0.5), max_depth=torch.tensor([20.0])), call(one_sphere(), gamma=0.5)
    )


def test_it_pickles_and_loads_pytorch3d_checkpoints():
    renderer, scene = pickle.loads(pickle.dumps(Renderer(41, 31, 1))), one_sphere()
    renderer.load_state_dict({"device_tracker": torch.ones(1)})
    assert torch.equal(renderer(**scene["tensors"], **scene["options"]), call(scene))


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"cam_params": torch.ones(9)}, "8, 10, 11 or 13 entries"),
        ({"cam_params": torch.full((8,), math.nan)}, "cam_params must be finite"),
        ({"cam_params": torch.tensor([0.0, 0, 0, 0, 0, 0, 0, 2])}, "focal length in cam_params must be positive"),
        ({"cam_params": torch.tensor([0.0, 0, 0, 0, 0, 0, 2, 0])}, "sensor width"),
        ({"cam_params": torch.ones(2, 2, 8)}, "cam_params may have one batch dimension"),
        ({"cam_params": torch.ones(2, 8), "vert_rad": torch.ones(3, 1)}, "leading dimensions of cam_params"),
        ({"vert_col": torch.ones(1, 4)}, "vert_col must have shape"),
        ({"vert_rad": torch.ones(2)}, "vert_rad must have shape"),
        ({"opacity": 0.5}, "opacity must be a torch.Tensor"),
        ({"bg_col": torch.ones(4)}, "bg_col must have shape"),
        ({"gamma": 2}, "gamma must be between"),
        ({"max_depth": 1}, "max_depth must exceed"),
        ({"mode": 2}, "mode must be between"),
        ({"percent_allowed_difference": 5}, "percent_allowed_difference must be between"),
    ],
)
def test_bad_arguments_are_named(changes, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(one_sphere(), **changes)
