"""What real photographs bring: passers-by, changing exposure, and no plain backdrop."""

import statistics
from dataclasses import replace

import pytest
import torch

import pulsar_app as pa
from pulsar_app.fitting import Capture, View, fit, kernels
from pulsar_app.fitting.backgrounds import Surroundings, surroundings_of, usual_background
from pulsar_app.fitting.checkpoints import load_checkpoint
from pulsar_app.fitting.exposure import ExposureModel
from pulsar_app.fitting.schedule import Schedule
from pulsar_app.fitting.settings import resolved_settings
from pulsar_app.shading.color import linear_to_srgb, srgb_to_linear

SMALL = {"steps": 200, "max_spheres": 1500}


def with_intruder(view, number, level):
    image, mask = view.image.clone(), torch.ones(view.image.shape[:2], dtype=torch.bool)
    mask[:, 7 * number % 28 :][:, :12] = False
    image[~mask] = level
    return replace(view, image=image, mask=mask)


def intruded(capture, level):
    train, test = ([with_intruder(v, n, level) for n, v in enumerate(views)] for views in (capture.train, capture.test))
    return Capture(train, test)


def test_masked_pixels_play_no_part_in_the_fit_or_the_scores(ball, primitive, device):
    options = SMALL | {"primitive": primitive, "device": device, "seed": 0}
    white, grey = (fit(intruded(ball, level), **options) for level in (255, 90))
    assert torch.equal(white.scene.objects[0].cloud.harmonics, grey.scene.objects[0].cloud.harmonics)
    assert white.metrics["views"] == grey.metrics["views"]
    unmasked = Capture([replace(view, mask=None) for view in intruded(ball, 90).train], intruded(ball, 90).test)
    assert white.metrics["psnr"] > fit(unmasked, **options).metrics["psnr"] + 3

    view = with_intruder(ball.test[0], 0, 0)
    color, alpha = (view.image / 255).split(3, -1)
    error = white.scene.render(view.camera).image.cpu().clamp(0, 1) - (color * alpha + 1 - alpha)
    assert -10 * error[view.mask].square().mean().log10() == pytest.approx(white.metrics["views"][0]["psnr"], abs=0.01)


def test_masked_pixels_play_no_part_in_a_start_from_corners(wall):
    white, grey = (fit(intruded(wall, level), steps=1, device="cpu").scene.objects[0].cloud for level in (255, 90))
    assert torch.equal(white.positions, grey.positions) and torch.equal(white.colors, grey.colors)


def test_views_that_are_wholly_masked_are_named(ball):
    hidden = replace(ball.test[0], mask=torch.zeros(32, 40, dtype=torch.bool))
    with pytest.warns(UserWarning, match=r"left out of the scores.*0\.png"):
        metrics = fit(Capture([*ball.train, hidden], [hidden, ball.test[1]]), steps=25, device="cpu").metrics
    assert [view["name"] for view in metrics["views"]] == ["1.png"]
    with pytest.raises(ValueError, match="masks hide every training image"):
        fit(Capture([hidden]))


def exposed(view, factors):
    """As if the camera had let in so much more light."""
    colors = linear_to_srgb(srgb_to_linear(view.image[..., :3] / 255) * factors).clamp(max=1)
    return replace(view, image=torch.cat([(255 * colors).round().byte(), view.image[..., 3:]], -1))


@pytest.mark.parametrize("stops", [-0.5, 0.5])
def test_a_gain_undoes_a_change_of_exposure_in_the_shadows_too(wall, stops):
    levels = torch.arange(200, dtype=torch.uint8).expand(3, 1, -1).permute(1, 2, 0).contiguous()
    photograph = exposed(View("", wall.train[0].camera.resized(200, 1), levels), 2**stops).image
    gain, render = torch.full((3,), 2 ** (stops / 2.4)), torch.zeros(1, 200, 3)
    target = kernels.make_target(photograph, None, gain, torch.zeros(3), render, torch.empty_like(render))
    assert (255 * target - levels).abs().max() < 1


def test_exposure_and_white_balance_are_found_and_cost_little(ball, primitive, device, tmp_path):
    stops = torch.rand(16, 1) - 0.5 + 0.2 * (torch.rand(16, 3) - 0.5)
    exposures = 2 ** (stops - stops.mean(0))
    train = [exposed(view, exposure) for view, exposure in zip(ball.train, exposures, strict=True)]
    options = SMALL | {"primitive": primitive, "device": device, "degree": 0}  # harmonics could fit 16 exposures
    options |= {"output": tmp_path, "overwrite": True}
    even, uneven = (  # two fits of one capture differ by up to 0.3 dB
        statistics.fmean(fit(capture, seed=seed, **options).metrics["psnr"] for seed in range(4))
        for capture in (ball, Capture(train, ball.test))
    )
    assert uneven > even - 0.5
    assert (load_checkpoint(tmp_path / "checkpoint.npz").state.gains - exposures ** (1 / 2.4)).abs().mean() < 0.02


def model_of_a_row(wall):
    places = torch.linspace(-1, 1, 60).tolist()
    cameras = [pa.Camera.look_at((x, 0, 4), (0, 0, 0), width=128, height=96, near=1, far=9) for x in places]
    return ExposureModel([replace(wall.train[0], camera=camera) for camera in cameras])


def left_in_the_scene(wall, automatic, noise, brightness):
    """For 60 views in a row, whose photographs have these two parts of exposure as logarithms, `[60]` each."""
    model, gains, scene = model_of_a_row(wall), torch.ones(60, 3), torch.zeros(60)
    for _ in range(20):  # rounds, between which the scene learns what the gains leave to it
        excess = (automatic + noise - scene).exp()[:, None] / gains - 1
        gains = model.improved(gains, torch.cat([excess, (brightness + scene).exp()[:, None]], 1))
        scene = automatic + noise - gains[:, 0].log()
    return scene


def test_exposure_that_follows_the_viewpoint_stays_in_the_scene_even_if_noise_nearly_hides_it(wall):
    drift, noise = 0.04 * torch.linspace(-1, 1, 60), 0.1 * torch.tensor([1, -1]).repeat(30)
    assert (left_in_the_scene(wall, drift, noise, torch.zeros(60)) - drift).std() < drift.std() / 2


def test_exposure_that_follows_the_scenes_brightness_stays_in_it_and_chance_does_not(wall):
    brightness, noise = 0.15 * torch.randn(60), 0.3 * (torch.rand(60) - 0.5)
    automatic = -0.4 * brightness
    assert (left_in_the_scene(wall, automatic, noise, brightness - 1) - automatic).std() < automatic.std() / 2
    assert left_in_the_scene(wall, 0 * automatic, noise, brightness - 1).std() < noise.std() / 5


def test_uneven_exposure_does_not_hide_a_colour_that_follows_the_viewpoint(wall):
    tint = 0.02 * torch.linspace(-1, 1, 60)[:, None] * torch.tensor([1, 0, -1])
    excess = (tint + 0.3 * (torch.rand(60, 1) - 0.5)).exp() - 1
    logs = model_of_a_row(wall).improved(torch.ones(60, 3), torch.cat([excess, torch.ones(60, 1)], 1)).log()
    assert (logs - logs.mean(1, keepdim=True)).std() < tint.std() / 10


def test_the_gains_of_a_cut_out_are_held_once_harmonics_join(ball, wall):
    for capture, is_held in (ball, True), (wall, False):
        schedule = Schedule(resolved_settings(capture, torch.device("cpu"), "standard", {}), capture.train)
        rounds = [step for step in range(1, 4000) if schedule.densifies(step)]
        expected = [step for step in rounds if schedule.terms(step - 1) == 1 or not is_held]
        assert [step for step in rounds if schedule.improves_gains(step)] == expected


def test_what_lies_behind_the_subject_is_told_from_the_images(ball, wall):
    on_black = [View(v.name, v.camera, v.image[..., :3] * (v.image[..., 3:] > 0)) for v in ball.train]
    opaque = [replace(v, image=torch.cat([v.image, torch.full_like(v.image[..., :1], 255)], -1)) for v in wall.train]
    for views, expected in [
        (ball.train, Surroundings.TRANSPARENT),
        (on_black, Surroundings.BACKDROP),
        (wall.train, Surroundings.SCENERY),
        (opaque, Surroundings.SCENERY),
    ]:
        assert surroundings_of(views, usual_background(views)) is expected


def test_spheres_are_fitted_to_scenery_against_their_own_background(wall):
    schedule = Schedule(resolved_settings(wall, torch.device("cpu"), "standard", {}), wall.train)
    assert schedule.surroundings is Surroundings.SCENERY and not schedule.stage(0).random_backgrounds


def test_gaussians_of_scenery_do_not_lean_on_their_background(wall, device):
    faint = Capture([replace(view.resized(64, 48), image=view.resized(64, 48).image // 3 + 90) for view in wall.train])
    scene = fit(faint, primitive="gaussians", device=device, **SMALL).scene
    assert scene.render(faint.train[0].camera).alpha.mean() > 0.98


def test_the_budget_follows_the_detail_in_the_images(wall):
    def budget(textured_columns, noise=0):
        image = torch.randint(128, 129 + noise, (800, 1000, 3), dtype=torch.uint8)
        image[:, :textured_columns] = torch.randint(256, (800, textured_columns, 3))
        views = [View("", wall.train[0].camera.resized(1000, 800), image)] * 36
        return resolved_settings(
            Capture(views), torch.device("cpu"), "standard", {"primitive": "gaussians"}
        ).max_spheres

    assert budget(0) == 5000
    assert budget(240) == pytest.approx(2 * budget(60), rel=0.05)
    assert budget(250, noise=4) == pytest.approx(budget(250) / 4, rel=0.1)


def test_large_images_start_small_and_end_at_full_size(wall, monkeypatch):
    widths = []

    def render(primitives, camera, *arguments, **options):
        widths.append(camera.width)
        return pa.render(primitives, camera, *arguments, **options)

    monkeypatch.setattr("pulsar_app.fitting.schedule._FIRST_PIXELS", 1000)
    monkeypatch.setattr("pulsar_app.fitting.appearance.render", render)
    assert fit(wall, steps=200, max_spheres=6000, device="cpu").metrics["psnr"] > 22
    assert widths == sorted(widths) and widths[0] < 64 and widths[len(widths) // 2] == 128


def test_photographs_that_do_not_fit_on_the_device_are_streamed(ball, device, monkeypatch):
    options = {"steps": 40, "max_spheres": 500, "device": device, "seed": 0}
    resident = fit(intruded(ball, 0), **options)
    monkeypatch.setattr("pulsar_app.fitting.batches._room_for_photographs", lambda device: 20_000)
    assert fit(intruded(ball, 0), **options).metrics["views"] == resident.metrics["views"]
