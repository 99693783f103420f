"""Panoramas that cast shadows, against what physics says."""

import math
from dataclasses import replace

import pytest
import torch
from props import ball, camera, floor, one_sphere, sunny
from torch.testing import assert_close

import pulsar_app as pa
from pulsar_app.scene.drawing import baking
from pulsar_app.shading import baked_light, environment, suns
from pulsar_app.shading.sky_visibility import Probes, SkyView

WHITE, BLACK = pa.Material((1, 1, 1), roughness=1), pa.Material((0, 0, 0), roughness=1)
ABOVE = camera((0, 4, 0), 48, up=(0, 0, -1), projection="orthographic")


def sky(image=None, **options):
    return pa.EnvironmentLight(torch.ones(4, 8, 3) if image is None else image, shadows=True, **options)


def light_at(scene, *points, view=ABOVE):
    image = scene.render(view, output="linear").image
    u, v, _ = view.project(torch.tensor(points, dtype=torch.float32)).long().T
    return image.cpu()[v, u]


def shares_at(scene, *points, view=ABOVE):
    """Of the light that would arrive if nothing were in the way."""
    bare = replace(scene, lights=[replace(light, shadows=False) for light in scene.lights], ambient_occlusion=0)
    return light_at(scene, *points, view=view) / light_at(bare, *points, view=view)


def ground(device, material=WHITE, side=60, **options):
    return pa.SceneObject(floor(side, device), material=material, **options)


def wall(device, material):
    """It stands on the ground along x = 0, and reaches as far as the ground does."""
    return ground(device, material, rotation=(0, 0, 90), translation=(0, 1, 0))


def test_a_white_scene_vanishes_in_a_furnace(device):
    items = [
        ground(device),
        wall(device, WHITE),
        one_sphere(device, (0.5, 0.2, 0.5), 0.2, color=(1, 1, 1), roughness=1),
    ]
    items.append(pa.SceneObject(ball(800, device), material=WHITE, scale=0.3, translation=(0.4, 0.3, -0.4)))
    view = camera((3, 2, 1), 48)
    shadowed, even = (
        pa.Scene(items, [light], ambient_occlusion=0).render(view, output="linear").image
        for light in (sky(), pa.AmbientLight(intensity=1))
    )
    assert_close(shadowed, even, atol=0.02, rtol=0)


@pytest.mark.parametrize("normals", ["stored", "estimated"])
def test_a_plane_beside_a_black_wall_gets_the_light_that_its_form_factor_leaves(device, normals):
    """Close to the wall, half of the sky is covered."""
    scene = pa.Scene([ground(device, normals=normals), wall(device, BLACK)], [sky()])
    steps = (torch.arange(400) + 0.5) / 200
    y, z = torch.cartesian_prod(steps, steps - 1).T
    places = (0.15, 0.4, -0.8)
    gaps = [abs(x) - float(scene.objects[1].cloud.radii.median()) for x in places]  # to the wall's spheres
    hidden = torch.stack([(x * y / (x * x + y * y + z * z) ** 2).mean() * 4 / math.pi for x in gaps])
    assert hidden[0] > 0.43
    assert_close(shares_at(scene, *((x, 0, 0) for x in places))[:, 0], 1 - hidden, atol=0.04, rtol=0)


def test_an_open_plane_under_half_a_sky_gets_half_of_the_light_on_each_side(device):
    image = torch.ones(64, 128, 3)
    image[:, 64:] = 0
    for view in (ABOVE, camera((0, -4, 0), 48, up=(0, 0, -1))):
        half, whole = (light_at(pa.Scene([ground(device)], [s]), (0.2, 0, 0.1), view=view) for s in (sky(image), sky()))
        assert_close(half, whole / 2, atol=0.02, rtol=0)
        assert whole.min() > 0.98


def test_a_wall_hides_only_the_light_that_is_behind_it(device):
    image = torch.zeros(64, 128, 3)
    image[:, 64:] = 1  # towards +x
    facing, behind = shares_at(pa.Scene([ground(device), wall(device, BLACK)], [sky(image)]), (0.2, 0, 0), (-0.2, 0, 0))
    assert facing.min() > 0.95 and behind.max() < 0.25


@pytest.mark.parametrize("primitive", ["spheres", "gaussians"])
def test_a_ball_hides_its_share_of_the_sky(device, primitive):
    blocker = pa.SceneObject(
        ball(4000, device), material=BLACK, scale=0.3, translation=(0, 0.6, 0), primitive=primitive
    )
    scene = pa.Scene([ground(device, primitive=primitive, scale=0.4), blocker], [sky()])
    hidden = 1 - shares_at(scene, (0, 0, 0), view=camera((3, 2, 0), 65))
    assert hidden.min() > (0.3 / 0.6) ** 2 and hidden.max() < (0.33 / 0.57) ** 2  # the primitives add to its size


def test_a_red_wall_tints_the_floor(device):
    scene = pa.Scene([ground(device), wall(device, pa.Material((1, 0, 0), roughness=1))], [sky()])
    (red, green, blue), far = shares_at(scene, (0.15, 0, 0), (0.9, 0, 0))
    assert red > green + 0.25 and abs(green - blue) < 1e-4 and far[0] - far[1] < red - green


def test_a_mirror_shows_the_floor_in_place_of_the_sky_under_it(device):
    mirror = pa.SceneObject(ball(3000, device), material=pa.Material((1, 1, 1), 0.1, 1), scale=0.3)
    scene = pa.Scene([ground(device, BLACK, translation=(0, -0.3, 0), scale=1.5), mirror], [sky()])
    upper, lower = light_at(scene, (0, 0.15, 0.26), (0, -0.15, 0.26), view=camera((0, 0, 2), 65))
    assert upper.min() > 0.9 and lower.max() < 0.2


@pytest.mark.parametrize(("rotation", "shadow"), [(0, (-0.6, 0, 0)), (90, (0, 0, 0.6))])
@pytest.mark.parametrize("on_ground", [False, True])
def test_a_suns_shadow_is_sharp_and_points_away_from_it(device, rotation, shadow, on_ground):
    items = [one_sphere(device, (0.0, 0.6, 0.0), 0.2), one_sphere(device, (1.0, 0.05, -1.0), 0.05)]
    scene = pa.Scene(
        [*items, *[ground(device)] * (not on_ground)], [sky(sunny(0.05), rotation=rotation)], ground=on_ground
    )
    x, _, z = shadow
    dark, opposite, beside = light_at(scene, shadow, (-x, 0, -z), (x + z * 0.6, 0, z + x * 0.6))
    assert dark.max() < 0.4 * opposite.min() and beside.min() > 0.9 * opposite.max()


def test_taking_out_the_suns_keeps_the_light(device):
    image = sunny().to(device)
    image[80:82, 20:22, 2] += 4000
    image[40:70, 100:130] += 20  # too wide for a sun
    found, rest = suns.split_suns(image)
    _, solid_angles = environment.texels(128, image.device)
    total = (image.flatten(0, 1) * solid_angles[:, None]).sum(0)
    samples = suns.sample_skies([suns.Daylight(found, rest)], [torch.eye(3)], [torch.ones(3, 1)])
    assert len(found) == 2 and rest.max() < 30
    assert_close(found[0].toward[:, 0].cpu(), torch.tensor([0.5, 0.5, 0]).sqrt(), atol=2e-3, rtol=0)
    assert_close(samples.irradiance.sum(0), total.cpu(), atol=0, rtol=0.01)
    assert samples.solid_angles.sum() == pytest.approx(4 * math.pi, rel=1e-3)


def test_a_point_is_as_dark_from_any_side_and_has_no_halo(device):
    scene = pa.Scene([ground(device), one_sphere(device, (0.0, 0.3, 0.0), 0.3, color=(0, 0, 0))], [sky()])
    eyes = ((0, 3, 0.1), (2, 2, 0), (0.5, 1.5, 2), (-1.3, 2.8, 0.6))  # from the last, the point is beside the outline
    shares = torch.cat([shares_at(scene, (0.6, 0, 0), view=camera(eye, 129)) for eye in eyes])
    assert shares.max() - shares.min() < 0.02 and shares.max() < 0.95


def test_two_panoramas_add_up(device):
    items, first, second = [ground(device), wall(device, WHITE)], sky(sunny(), intensity=0.3), sky(color=(1, 0.5, 0))
    both, *each = (
        light_at(pa.Scene(items, lights), (0.3, 0, 0), (-0.3, 0, 0)) for lights in ([first, second], [first], [second])
    )
    assert_close(both, sum(each), atol=0.03, rtol=0)


def test_primitives_that_share_probes_are_lit_alike(device, monkeypatch):
    def shares():
        items = [ground(device, side=200), wall(device, BLACK)]
        items[0].cloud.positions[7] = torch.nan
        return shares_at(pa.Scene(items, [sky()]), (0.2, 0, 0), (0.6, 0, 0.3))

    expected = shares()
    monkeypatch.setattr(baking, "MOST_PROBES", 20_000)
    assert_close(shares(), expected, atol=0.04, rtol=0)


def test_a_still_scene_is_worked_out_once(device, monkeypatch):
    calls, view_sky = [], baking.view_sky
    monkeypatch.setattr(baking, "view_sky", lambda *arguments: calls.append(1) or view_sky(*arguments))
    scene = pa.Scene([ground(device, replace(WHITE), 20), one_sphere(device, (0.0, 0.3, 0.0), 0.3)], [sky(sunny())])
    scene.render(camera())
    scene.lights[0].intensity, scene.objects[0].material.color = 3.0, (0.2, 0.9, 0.1)
    scene.render(camera((1, 2, 3)))
    assert len(calls) == 1
    scene.objects[1].translation = (0.5, 0, 0)
    scene.render(camera())
    assert len(calls) == 2


def test_gradients_reach_a_panorama_and_its_sun(device):
    image, intensity = sunny().to(device).requires_grad_(), torch.tensor(0.5, requires_grad=True)
    scene = pa.Scene([ground(device, side=20)], [sky(image, intensity=intensity)], background=None)
    total = scene.render(ABOVE, output="linear").image.sum()
    total.backward()
    # The picture is proportional to each of them.
    assert_close((image.grad * image).sum(), total, atol=0, rtol=5e-3)
    assert_close(intensity.grad * intensity, total.cpu(), atol=0, rtol=1e-3)
    assert (image.grad[31:33, 191:193] > 0).all()


@pytest.mark.parametrize("image", [torch.zeros(1, 1, 3), sunny(sky=0), None])
def test_odd_scenes_stay_finite(device, image):
    lone, unlit = one_sphere(device), one_sphere(device, (2.0, 0.0, 0.0), unlit=True)
    for items in ([], [lone], [lone, unlit]):
        scene = pa.Scene(items, [pa.EnvironmentLight(image, shadows=True)], ground=True)
        assert scene.render(camera((0, 2, 4))).image.isfinite().all()


def test_neighbours_whose_more_open_sides_differ_blend_without_a_seam():
    up, ones = torch.tensor([[0, 1.0, 0]] * 2), torch.ones(2)
    probes = Probes(0 * up, ones, up, ones, are_oriented=ones.bool())
    # Both see 0.9 of the sky. Under the first is a solid, and under the second is open air.
    fronts, sides = up * torch.tensor([[1], [-1]]), torch.tensor([[0.9, 0], [1, 0.9]])
    baked = baked_light.packed(probes, SkyView(fronts, fronts, sides, sides, torch.zeros(2, 2, 3)), 0 * up)
    seen = baked_light.sky_visibility(baked.mean(0)[:, None], up.T[:, :1], up.T[:, :1], ones[None, :1])
    assert seen.diffuse.item() == pytest.approx(0.9)
