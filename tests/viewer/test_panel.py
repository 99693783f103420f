"""The panel's controls, as either front end would use them."""

from pathlib import Path

import numpy as np
import pytest
import torch
from driving import BLUE, GREEN, RED, SIZE, find, write_balls

import pulsar_app as pa
from pulsar_app.commands import view as view_command
from pulsar_app.viewer.controls import kinds
from pulsar_app.viewer.controls.panel import describe_panel
from pulsar_app.viewer.state import picking
from pulsar_app.viewer.state.marks import marks_of
from pulsar_app.viewer.state.saved_cameras import Photograph


def shown(pixels):
    return [color for color in (RED, GREEN, BLUE) if find(pixels, color)]


def paths(controls, *path):
    for control in controls:
        if isinstance(control, kinds.Section):
            yield from paths(control.controls, *path, control.label)
        elif hasattr(control, "enter"):
            yield (*path, control.label), control


def needles():
    """Red and green Gaussians, long in y, at x = -1 and x = 1."""
    positions, scales = torch.tensor([[-1.0, 0, 0], [1, 0, 0]]), torch.tensor([0.1, 0.5, 0.1]).repeat(2, 1)
    cloud = pa.PointCloud(positions, torch.eye(3)[:2], opacities=torch.ones(2), scales=scales)
    camera = pa.Camera.look_at((0, 0, 8), (0, 0, 0), width=120, height=90, near=1, far=20, fov_y=30)
    return pa.Scene([pa.SceneObject(cloud, name="needles")], camera=camera, up=(0, 1, 0))


def test_every_setting_can_take_every_option_and_both_its_ends(driver):
    cloud = pa.PointCloud(torch.rand(30, 3), attributes={"label": torch.arange(30) % 3, "mass": torch.rand(30)})
    lights = [pa.PointLight((0, 3, 0), shadows=False), pa.DirectionalLight((0, -1, -1), shadows=False)]
    item = pa.SceneObject(cloud, material=pa.Material(pa.ColorBy("mass")))
    view, count = driver(pa.Scene([item], lights, only={"label": [0, 1], "mass": [(0, 1)]}), size=(32, 24)), 0
    for path, control in list(paths(describe_panel(view.viewer))):
        match control:
            case kinds.Choice():
                values = [*control.options, control.value]
            case kinds.Slider():
                values = [control.low, control.high, control.value]
            case kinds.Switch():
                values = [not control.value, control.value]
            case kinds.Color() | kinds.Interval():
                values = [control.value[::-1], control.value]
            case _:
                values = []
        for value in values if view.control(*path) else []:
            view.enter(*path, value=value)
            count += 1
    assert count > 80


def test_the_clip_box_and_the_filters_choose_points(driver):
    balls = driver(write_balls("far.json", origin=(637_000, 5_849_000, 400)))
    assert shown(balls.enter("Selection", "Clip box", value=True)) == [RED, GREEN, BLUE]
    assert shown(balls.enter("Selection", "X", value=(637_002, 636_999))) == [GREEN, BLUE]
    assert shown(balls.enter("Selection", "Filter by", value="mass")) == [GREEN, BLUE]
    assert shown(balls.enter("Selection", "mass", "Range", value=(0, 9))) == [GREEN]
    assert shown(balls.enter("Selection", "X", value=(0, 1))) == []
    assert shown(balls.enter("Selection", "Clip box", value=False)) == [RED, GREEN]
    balls.click(*balls.place(GREEN))
    balls.control("Selection", "mass").switch.enter(False)
    assert shown(balls.settle()) == [RED, GREEN, BLUE]
    assert [pick.index for pick in balls.viewer.picks] == [1]


def test_classes_get_a_switch_each_with_their_names(driver):
    balls = driver(write_balls("balls.json"))
    balls.stage.scene.objects[0].cloud.attributes["classification"] = torch.tensor([2, 6, 2], dtype=torch.uint8)
    balls.enter("Selection", "Filter by", value="classification")
    assert shown(balls.enter("Selection", "classification", "ground", value=False)) == [GREEN]
    balls.enter("Objects", "balls", "Colour", value="by classification")
    assert balls.control("Objects", "balls", "Colour map").value == "asprs"


def test_a_point_with_a_size_in_pixels_is_picked_where_it_is_drawn(driver):
    balls = driver(write_balls("balls.json"))
    balls.input.scroll(*balls.place(RED), 10)
    balls.input.scroll(*balls.place(RED), 6)
    x, y, area = find(balls.enter("Objects", "balls", "Radius", value="2px"), RED)
    assert area < 20
    for place, picked in (((x, y), [0]), ((x, y + 9), [])):
        balls.click(*place)
        balls.settle()
        assert [pick.index for pick in balls.viewer.picks] == picked


def test_a_panorama_s_shadows_can_be_switched_and_a_fitted_material_replaced(driver):
    x, z = torch.cartesian_prod(*[torch.linspace(-1, 1, 20)] * 2).T
    floor = torch.stack([x, 0 * x, z], 1)
    positions = torch.cat([floor, 0.5 * floor + torch.tensor([0, 0.5, 0])])
    up, attributes = torch.tensor([0, 1.0, 0]).repeat(800, 1), {"metallic": torch.zeros(800)}
    cloud = pa.PointCloud(positions, normals=up, attributes=attributes)
    item = pa.SceneObject(cloud, 0.08, pa.Material(metallic="metallic"), name="table")
    camera = pa.Camera.look_at((0, 1, 4), (0, 0, 0), width=48, height=36, near=1, far=20, fov_y=30)
    scene = pa.Scene([item], [pa.EnvironmentLight()], camera=camera, up=(0, 1, 0), ambient_occlusion=0)
    view = driver(scene, size=(48, 36))
    first = view.viewer.picture.pixels.astype(int)
    shadowed = view.enter("Lights", "Environment", "Shadows", value=True)
    assert (first - shadowed).max() > 40
    assert np.array_equal(view.enter("Lights", "Environment", "Shadows", value=False), first)

    assert view.control("Objects", "table", "Metallic") is None
    view.enter("Objects", "table", "Its own metallic", value=False)
    assert not np.array_equal(view.enter("Objects", "table", "Metallic", value=1), first)
    assert np.abs(view.enter("Objects", "table", "Its own metallic", value=True) - first).max() <= 1


def test_only_spheres_have_a_blend(driver):
    view = driver(needles())
    first = view.viewer.picture.pixels
    assert view.control("Blend") is None
    view.stage.scene.objects[0].cloud.radii = torch.full((2,), 0.3)
    assert not np.array_equal(view.enter("Objects", "needles", "Primitive", value="spheres"), first)
    view.enter("Blend", "Kind", value="nearest")
    assert np.array_equal(view.enter("Objects", "needles", "Primitive", value="gaussians"), first)


def test_gaussians_are_picked_by_their_shape_measured_and_saved(driver, device):
    view = driver(needles().to(device), device)
    for place in ((60 - 21, 45 - 12), (60 + 21, 45 + 12)):
        view.click(*place)
        pixels = view.settle()
    assert picking.distance_text(*view.viewer.picks) == "2"
    view.click(60 - 21 + 14, 45)
    view.key("s", control=True)
    assert view.viewer.picks == []
    assert np.abs(driver(Path("scene-1.json"), device).viewer.picture.pixels.astype(int) - pixels).max() <= 1


def test_a_real_splat_file_has_drafts_picks_and_a_saved_scene(real_data, driver):
    view = driver(real_data / "splats" / "guitar.compressed.ply", size=(240, 320))
    view.input.scroll(120, 160, 1)
    view.step()
    draft, pixels = view.viewer.picture.pixels, view.settle()
    assert np.abs(draft.astype(int) - pixels).mean() < 2
    view.click(*(covered := (pixels.max(-1) < 150).nonzero())[1][-500:-499], covered[0][-500])
    view.key("s", control=True)
    assert marks_of(view.viewer, 240, 320).picks[0] == pytest.approx((covered[1][-500], covered[0][-500]), abs=8)
    saved = driver(Path("guitar.compressed-1.json"), size=(240, 320))
    assert np.abs(saved.viewer.picture.pixels.astype(int) - pixels).mean() < 0.05


def test_a_click_on_a_camera_stands_there_beside_its_photograph(driver):
    scene = pa.load_scene(write_balls("balls.json"))
    rolled = pa.Camera.look_at((2, -1, -9), (0, 0, 0), up=(1, 3, 0), width=80, height=90, near=1, far=20, fov_y=30)
    scene.cameras = [scene.camera, rolled]
    photograph = (255 * scene.render(rolled).image).round().byte()
    photograph[:4, :4] = 9
    view = driver(scene)
    view.stage.photographs = [Photograph("front", photograph[:1]), Photograph("back", photograph)]
    view.enter("Cameras", "Show cameras", value=True)
    (outline,) = marks_of(view.viewer, *SIZE).cameras
    view.click(*outline.mean(0))
    assert view.settle()[0, 20].tolist() == [9, 9, 9] and view.control("Cameras", "Camera").value == 1
    assert np.array_equal(view.enter("Cameras", "Photograph", value=1)[:, 20:100], photograph)
    drawn = view.enter("Cameras", "Photograph", value=0)[:, 20:100]
    assert np.abs(drawn.astype(int) - photograph.numpy())[4:].mean() < 0.1
    view.drag((10, 10), (20, 10))
    assert view.control("Cameras", "Photograph") is None


def test_added_views_are_saved_as_cameras(driver):
    balls = driver(write_balls("balls.json"))
    views = []
    for _ in range(2):
        views.append(balls.drag((10, 10), (20, 15)))
        balls.enter("Cameras", "Saved", value="Add this view")
    assert np.abs(balls.enter("Cameras", "Camera", value=0).astype(int) - views[0]).mean() < 0.05
    balls.key("s", control=True)
    saved = pa.load_scene("balls-1.json")
    assert np.abs(255 * saved.render(saved.cameras[1]).image.numpy() - views[1]).mean() < 0.5


def test_the_command_shows_several_files_as_one_scene_under_its_options(driver, monkeypatch):
    for name, x in (("left.ply", -1.0), ("right.ply", 1.0)):
        pa.save_points(name, pa.PointCloud(torch.tensor([[x, 0, 0]])))
    views = []
    monkeypatch.setattr(view_command.launch, "run", lambda source, *_: views.append(driver(source)))
    options = "--color red --color blue --unlit --radius 0.5 --up y --azimuth 0 --device cpu"
    view_command.main(["left.ply", "right.ply", *options.split()])
    assert views[0].place(RED)[0] < views[0].place(BLUE)[0]
    pa.save_points("left.ply", pa.PointCloud(torch.tensor([[-1.0, 0, 0], [0, 0, 0]])))
    assert shown(views[0].settle()) == [RED, BLUE] and views[0].stage.point_count == 3
