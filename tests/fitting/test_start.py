from dataclasses import replace

import pytest
import torch

import pulsar_app as pa
from pulsar_app.fitting import Capture, View, load_capture
from pulsar_app.fitting.start import Start, find_start


def start(capture, count=2000, device="cpu"):
    found = find_start(capture, count, None, 0, torch.device(device))
    assert 0 < len(found.positions) <= count
    assert all(field.isfinite().all() for field in found) and (found.radii > 0).all()
    return Start(*(field.cpu() for field in found))


def test_outlines_put_spheres_on_the_surface(ball, device):
    distance = start(ball, device=device).positions.norm(dim=1)
    assert ((distance > 0.9) & (distance < 1.35)).float().mean() > 0.95


def test_corners_put_spheres_at_the_true_depth(wall, device):
    depth = start(wall, device=device).positions[:, 2]
    assert len(depth) > 500
    assert depth.abs().median() < 0.05 and depth.max() < 1


def test_sparse_points_come_first_and_a_lone_one_in_the_background_is_kept(wall):
    grid = torch.cartesian_prod(torch.linspace(-4, 4, 40), torch.linspace(-3, 3, 40), torch.tensor([-1.0]))
    points = pa.PointCloud(torch.cat([grid, torch.tensor([[0, 0, -9.0], [torch.nan, 0, 0]])]))
    depths = start(replace(wall, points=points)).positions[:, 2].sort().values
    assert depths[0] == -9 and torch.allclose(depths[1:], torch.tensor(-1.0), atol=1e-4)


@pytest.mark.parametrize("places", [1, 50])
def test_copies_of_a_point_count_once(wall, places):
    distinct = torch.rand(places, 3) * torch.tensor([1, 1, 0])
    copied = start(replace(wall, points=pa.PointCloud(distinct.repeat(100_000 // places, 1))), 100_000)
    assert torch.equal(copied.positions, start(replace(wall, points=pa.PointCloud(distinct)), 100_000).positions)


def test_what_the_points_leave_bare_is_covered(wall):
    left = torch.cartesian_prod(torch.linspace(-3, -1, 20), torch.linspace(-2, 2, 40), torch.zeros(1))
    positions, colors, radii = start(replace(wall, points=pa.PointCloud(left)))
    assert pa.render(pa.Spheres(positions, radii, colors), wall.test[0].camera, pa.AlphaBlend()).alpha.min() > 0.3


@pytest.mark.parametrize("level", [0, 128, 255])
def test_featureless_images_still_give_a_start(wall, level):
    start(Capture([replace(view, image=torch.full_like(view.image, level)) for view in wall.train]))


def test_wholly_transparent_images_are_refused(ball):
    with pytest.raises(ValueError, match="wholly transparent"):
        start(Capture([View(view.name, view.camera, torch.zeros_like(view.image)) for view in ball.train]))


@pytest.mark.filterwarnings("ignore:.*missing")
def test_no_sphere_starts_just_before_a_held_out_camera_of_the_fox(real_data):
    capture = load_capture(real_data / "captures" / "fox", downscale=2)
    eyes = torch.stack([view.camera.eye for view in capture.test])
    assert torch.cdist(eyes, start(capture, 10_000).positions).min() > 0.7  # the wall is 3 to 6 away
