"""Fits of materials and light."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import pulsar_app as pa
from pulsar_app.commands import render
from pulsar_app.commands.fit import main
from pulsar_app.fitting import Capture, View, fit
from pulsar_app.fitting.checkpoints import load_checkpoint
from pulsar_app.fitting.kernels import Activated
from pulsar_app.fitting.materials import surfels
from pulsar_app.fitting.materials.transport import ROWS, DirectLight, find_transport
from pulsar_app.shading import environment
from pulsar_app.shading.color import srgb_to_linear
from pulsar_app.shading.vectors import disc

TINY = {"steps": 6, "max_spheres": 300, "materials": True}


def sky_from(*toward):
    """A dim panorama with one broad light."""
    directions, _ = environment.texels(ROWS, torch.device("cpu"))
    alignment = F.normalize(torch.tensor(toward), dim=0) @ directions
    return (0.1 + 6 * (8 * (alignment - 1)).exp()).view(ROWS, -1, 1).repeat(1, 1, 3)


def painted_ball(panorama):
    normals = F.normalize(torch.randn(6000, 3, generator=torch.Generator().manual_seed(0)))
    colors = torch.where(normals[:, 2:] > 0.4, torch.tensor([0.9, 0.4, 0.3]), 0.9)
    ball = pa.SceneObject(pa.PointCloud(normals, colors, normals=normals), radius="spacing")
    light = pa.EnvironmentLight(panorama)
    return pa.Scene([ball], [light], up=(0, 1, 0), background=None, tone_map="none", ambient_occlusion=0)


def test_a_ball_gives_up_its_shape_paint_and_light_and_can_be_lit_anew(device):
    truth, views = painted_ball(sky_from(1.0, 1.0, 0.0)), []
    for number in range(17):
        eye = (4 * math.sin(2.4 * number + 0.5), 2.5 * math.cos(1.3 * number + 1), 4 * math.cos(2.4 * number + 0.5))
        camera = pa.Camera.look_at(eye, (0, 0, 0), width=40, height=40, near=0.1, far=50, fov_y=36)
        frame = truth.render(camera)
        alpha = frame.alpha[..., None]
        views.append(View(str(number), camera, torch.cat([frame.image / alpha.clamp_min(1e-6), alpha], -1)))
    capture = Capture(views[1:], views[:1], up=(0, 1, 0))
    result = fit(capture, materials=True, steps=200, max_spheres=1200, preset="quick", seed=0, device=device)
    scene, camera = result.scene.to("cpu"), views[0].camera
    inside = truth.render(camera).alpha > 0.999

    def seen(scene, output="display"):
        return scene.render(camera, output=output).image[inside]

    assert result.metrics["psnr"] > 26
    angles = F.cosine_similarity(seen(scene, "normal"), seen(truth, "normal")).clamp_max(1).acos().rad2deg()
    assert angles.mean() < 15

    directions, solid_angles = environment.texels(ROWS, torch.device("cpu"))
    toward = directions @ (scene.lights[0].image.mean(2).flatten() * solid_angles)
    assert F.cosine_similarity(toward, torch.tensor([1.0, 1.0, 0.0]), 0) > 0.9

    # Red is the same all over the ball, though the photograph shows a bright side and a dark one.
    photographed, paint = srgb_to_linear(seen(truth)[:, 0]), srgb_to_linear(seen(scene, "color")[:, 0])
    assert paint.std() / paint.mean() < photographed.std() / photographed.mean() * 0.7

    scene.lights[0].image = sky_from(-1.0, 0.0, 1.0)
    relit = seen(painted_ball(scene.lights[0].image))
    assert (seen(scene) - relit).abs().mean() < (seen(truth) - relit).abs().mean() / 2


def test_a_roof_keeps_light_from_the_floor_and_its_shadow_points_to_the_light(device):
    x, z = disc(1500)
    floor = torch.stack([x, 0 * x, z], 1)
    positions = torch.cat([floor, 0.3 * floor[::8] + torch.tensor([0, 0.4, 0])])
    values = surfels.SURFELS.new_parameters(positions, torch.ones(len(positions)), 0.9, positions, 0)[0]
    surfels.face(values, up := torch.tensor([0, 1.0, 0]).expand_as(positions))
    cloud = surfels.SURFELS.to_cloud(values, torch.zeros(3)).to(device)
    assert torch.allclose(cloud.normals.cpu(), up, atol=1e-5)

    sizes = cloud.positions.new_tensor([0.03, 0.03, 0.003]).expand(len(cloud), 3)
    activated = Activated(cloud.positions, sizes, cloud.opacities, cloud.colors[None], cloud.rotations)
    panorama, axes = torch.ones(3, ROWS, 2 * ROWS, device=device, requires_grad=True), torch.eye(3, device=device)
    light = DirectLight(find_transport(activated, panorama.detach(), axes, 0), axes)(panorama, cloud.normals)
    assert light[len(floor) :].min() > 0.95 and light.max() < 1.01
    assert 0.35 < light[0, 0] < 0.65  # under a disc of 0.35 with its rim, and 0.3 away once clear of the floor

    (gradient,) = torch.autograd.grad(light[0, 0], panorama)
    assert not gradient[0, :4].any() and gradient[0, ROWS // 2 - 4].all() and not gradient[1:].any()


def test_turning_over_reverses_only_the_normals_that_face_away():
    parameters = torch.randn(3, surfels.FINISH.stop, 50)
    before, directions = surfels.SURFELS.to_cloud(parameters[0], torch.zeros(3)), torch.randn(50, 3)
    surfels.turn_over(parameters, directions)
    signs = (before.normals * directions).sum(1, keepdim=True).sign()
    assert torch.allclose(
        surfels.SURFELS.to_cloud(parameters[0], torch.zeros(3)).normals, signs * before.normals, atol=1e-5
    )


def test_a_small_panorama_is_filtered_as_a_large_one_is():
    panorama, directions = sky_from(1.0, 1.0, 0.0), F.normalize(torch.randn(3, 500), dim=0)
    small, large = environment.prefilter_small(panorama.permute(2, 0, 1)), environment.prefilter(panorama)
    roughness = torch.rand(1, 500)
    for look in (environment.diffuse_light, lambda *given: environment.glossy_light(*given, roughness)):
        assert torch.allclose(look(small, directions), look(large, directions), rtol=0.05, atol=0.02)


def test_a_resumed_fit_ends_as_an_unbroken_one(ball, tmp_path, device):
    def stop(progress):
        if progress.step == 3:
            raise KeyboardInterrupt

    options = TINY | {"seed": 1, "device": device}
    whole = fit(ball, **options).scene
    with pytest.raises(KeyboardInterrupt):
        fit(ball, output=tmp_path, on_step=stop, **options)
    with pytest.raises(ValueError, match="materials cannot change on resuming"):
        fit(ball, output=tmp_path, resume=True, materials=False)
    resumed = fit(ball, output=tmp_path, resume=True, device=device).scene
    assert torch.equal(resumed.lights[0].image, whole.lights[0].image)
    assert torch.equal(resumed.objects[0].cloud.positions, whole.objects[0].cloud.positions)
    assert sorted(path.name for path in tmp_path.glob("scene.*")) == [
        "scene.environment.exr",
        "scene.gaussians.ply",
        "scene.json",
    ]

    with np.load(path := tmp_path / "checkpoint.npz") as archive:
        arrays = dict(archive)
    np.savez(path, **arrays | {"patches": -arrays["patches"]})
    with pytest.raises(pa.FileFormatError, match="a patch"):
        load_checkpoint(path)


def test_the_command_writes_a_scene_that_a_panorama_lights(ball_folder, tmp_path):
    flags = [str(ball_folder), "-o", str(folder := tmp_path / "fit"), "--steps", "3", "--max-spheres", "300", "--quiet"]
    main([*flags, "--materials"])
    scene, state = pa.load_scene(folder), load_checkpoint(folder / "checkpoint.npz").state
    (item,), (light,) = scene.objects, scene.lights
    fitted = surfels.SURFELS.to_cloud(state.parameters[0], torch.zeros(3))
    assert not item.material.unlit and item.normals == "stored" and light.shadows
    assert torch.allclose(item.cloud.normals, fitted.normals, atol=1e-5)
    assert torch.equal(item.cloud.attributes[item.material.roughness], fitted.attributes["roughness"])
    assert torch.allclose(light.image, state.panorama[0].exp().permute(1, 2, 0), rtol=2e-3)

    pa.Frame(sky_from(0.0, 1.0, 0.0) * torch.tensor([1, 0, 0]), None, None).save(red := tmp_path / "red.exr")
    render.main([str(folder), "--environment", str(red), "--background", "black", "-o", str(tmp_path / "relit.exr")])
    relit = pa.load_environment(tmp_path / "relit.exr")
    assert relit[..., 0].max() > 0.2 and relit[..., 1:].max() == 0

    main([*flags, "--overwrite"])
    assert not (folder / "scene.environment.exr").exists()


def test_views_that_are_not_cut_out_get_a_warning_and_poses_can_be_refined(wall, device):
    small = replace(wall, train=[view.resized(32, 24) for view in wall.train], test=[])
    with pytest.warns(UserWarning, match="not cut out"):
        result = fit(small, refine_poses=True, device=device, **TINY)
    assert result.metrics["psnr"] > 12
    assert not torch.equal(result.scene.cameras[0].world_to_camera, small.train[0].camera.world_to_camera)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"materials": True, "primitive": "spheres"}, ValueError, "materials needs primitive gaussians, got spheres"),
        ({"materials": True, "degree": 2}, ValueError, "materials needs degree 0, got 2"),
        ({"materials": "yes"}, TypeError, "materials must be True or False"),
    ],
)
def test_options_that_do_not_go_with_materials_are_refused(options, error, message):
    with pytest.raises(error, match=message):
        fit("no such capture", **options)
