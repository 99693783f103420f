"""`Scene.render` keeps its renderer while the scene is unchanged, and only then."""

import copy
import gc
import weakref
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import torch
from props import ball, camera, one_sphere
from torch.testing import assert_close

import pulsar_app as pa
from pulsar_app import native
from pulsar_app.points.cloud import point_fields
from pulsar_app.scene import look, reuse

VIEW = camera((0, 2, 4), 16)
COUNT = 60


@pytest.fixture(autouse=True)
def as_on_a_gpu(monkeypatch):
    """A steady scene is drawn first and checked afterwards."""
    monkeypatch.setattr(reuse, "_QUEUED", ("cpu", "cuda"))


def renderer_of(scene):
    return reuse._kept[scene].renderer


def cloud_of(kind, device, dtype=torch.float32):
    shapes = {
        "spheres": {"colors": (3,), "normals": (3,), "radii": ()},
        "splats": {"harmonics": (4, 3), "scales": (3,), "rotations": (4,), "opacities": ()},
    }[kind]
    fields = {name: torch.rand(COUNT, *shape, device=device, dtype=dtype) for name, shape in shapes.items()}
    fields["radii" if kind == "spheres" else "scales"] *= 0.4
    positions = ball(COUNT, device, normals=False).positions.to(dtype)
    return pa.PointCloud(positions, attributes={"heat": torch.rand(COUNT, device=device)}, **fields)


def scene_of(item, **options):
    return pa.Scene([item], [pa.DirectionalLight((-1, -1, -1), shadows=False), pa.AmbientLight()], **options)


def assert_each_edit_shows(scene, edits):
    for name, edit in edits.items():
        before, renderer = scene.render(VIEW).image, renderer_of(scene)
        assert torch.equal(scene.render(VIEW).image, before) and renderer_of(scene) is renderer
        edit()
        after = scene.render(VIEW).image
        assert (after - before).abs().max() > 1e-3, name
        assert_close(after, copy.deepcopy(scene).render(VIEW).image, atol=1e-4, rtol=0, msg=name)


def roll_unseen(tensor):
    return lambda: tensor.data.copy_(tensor.roll(7, 0))


@pytest.mark.parametrize("kind", ["spheres", "splats"])
@pytest.mark.parametrize("unlit", [False, True])
@pytest.mark.parametrize("form", ["plain", "float64", "strided", "moved", "clipped", "beside another"])
def test_a_write_to_any_of_a_clouds_tensors_shows(device, kind, unlit, form):
    cloud = cloud_of(kind, device, torch.float64 if form == "float64" else torch.float32)
    if form == "strided":
        cloud = replace(
            cloud, **{name: rows.repeat_interleave(2, 0)[::2] for name, rows in point_fields(cloud).items()}
        )
    item = pa.SceneObject(cloud, material=pa.Material(roughness="heat", unlit=unlit))
    scene = scene_of(item, clip=((-9, -9, -9), (0.5, 9, 9)) if form == "clipped" else None)
    if form == "moved":
        item.rotation, item.scale = (0, 30, 0), 0.9
    if form == "beside another":
        scene.objects.append(replace(item, cloud=cloud_of(kind, device), translation=(0, -1, -2)))
    tensors = point_fields(cloud) | cloud.attributes
    edits = {name: roll_unseen(rows) for name, rows in tensors.items() if not unlit or name not in ("normals", "heat")}
    assert_each_edit_shows(scene, edits | {"origin": lambda: cloud.origin.data.add_(0.3)})


def test_an_edit_at_any_depth_shows(device):
    cloud, colors, shift = cloud_of("spheres", device), torch.rand(COUNT, 3, device=device), np.zeros(3)
    size, aim = torch.tensor(1.0, device=device), torch.tensor([-1.0, -1, -1])
    item = pa.SceneObject(cloud, material=pa.Material(colors), translation=shift, scale=size, rotation=[0, 0, 0])
    scene = scene_of(item)
    scene.lights[0].direction = aim

    edits = {
        "a material's tensor": roll_unseen(colors),
        "an array": lambda: shift.fill(0.2),
        "a scalar tensor": lambda: size.data.fill_(0.8),
        "a vector on the CPU": lambda: aim.data[0].neg_(),
        "a list of numbers": lambda: item.rotation.__setitem__(1, 40),
        "the scene's origin": lambda: scene.origin.data.add_(0.2),
        "a tensor's memory": lambda: setattr(cloud.positions, "data", 0.8 * cloud.positions),
        "a tensor": lambda: setattr(cloud, "radii", 0.8 * cloud.radii),
        "a new key": lambda: scene.only.update(heat=[(0.3, 1)]),
        "a list in a dict": lambda: scene.only["heat"].append((0, 0.2)),
        "an attribute": lambda: cloud.attributes.update(heat=cloud.attributes["heat"].flip(0)),
        "one more object": lambda: scene.objects.append(one_sphere(device, (1.3, 0, 0), 0.4)),
        "one light fewer": lambda: scene.lights.pop(),
        "a setting": lambda: setattr(scene, "background", "black"),
    }
    assert_each_edit_shows(scene, edits)


def test_a_write_to_an_attribute_that_is_also_the_radius_shows(device):
    cloud = cloud_of("spheres", device)
    cloud.attributes["size"] = sizes = cloud.radii.double()
    scene = scene_of(pa.SceneObject(cloud, sizes, pa.Material(unlit=True)), blend=pa.NearestBlend())
    assert_each_edit_shows(scene, {"size": roll_unseen(sizes)})


def test_an_edit_shows_in_splats_that_are_drawn_before_they_are_checked(device):
    cloud = cloud_of("splats", device)
    scene = pa.Scene([pa.SceneObject(cloud)])

    def drop_points():  # which the kept renderer cannot draw
        for rows in point_fields(cloud).values():
            rows.data = rows[:20].clone()

    edits = {
        "fewer points": drop_points,
        "harmonics": lambda: setattr(cloud, "harmonics", cloud.harmonics.flip(0)),
        "a setting": lambda: setattr(scene, "exposure", -1.0),
        "the origin": lambda: cloud.origin.data.add_(0.3),
    }
    assert_each_edit_shows(scene, edits)


def test_a_steady_scenes_own_errors_are_raised(device):
    scene = pa.Scene([pa.SceneObject(cloud_of("splats", device))])
    for _ in range(2):
        scene.render(VIEW)
    with pytest.raises(ValueError, match="at least one view"):
        scene.render(pa.Camera.stack([VIEW])[:0])


@pytest.mark.skipif(native.cuda_problem() is not None, reason="needs a GPU")
def test_a_write_to_an_origin_that_cuda_has_yet_to_do_shows():
    cloud, view = cloud_of("splats", "cuda"), VIEW.to("cuda")
    scene, slow = pa.Scene([pa.SceneObject(cloud)]), torch.zeros(4096, 4096, dtype=torch.float64, device="cuda")
    for _ in range(3):
        before = scene.render(view).image
        cloud.origin.add_((slow @ slow @ slow)[0, :3])
    cloud.origin.add_((slow @ slow @ slow @ slow)[0, :3].add_(0.3))
    after = scene.render(view).image
    assert (after - before).abs().max() > 0.1
    assert_close(after, copy.deepcopy(scene).render(view).image)


def test_the_scenes_own_camera_is_free_to_change(device):
    scene = scene_of(one_sphere(device), camera=VIEW, antialias=1)
    scene.render()
    renderer = renderer_of(scene)
    for view in (camera(size=5), None, VIEW):
        scene.camera = view
        assert scene.render().alpha.shape == ((768, 1024) if view is None else (view.height, view.width))
    assert renderer_of(scene) is renderer


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("kind", ["spheres", "splats"])
def test_gradients_flow_after_frames_without_them(device, mode, kind):
    cloud = cloud_of(kind, device)
    scene, view = scene_of(pa.SceneObject(cloud), ground=True), camera((0, 2, 4), 16)
    for leaf in (view.world_to_camera, cloud.positions):
        for _ in range(2):
            with mode():
                scene.render(view)
            leaf.requires_grad_()
            found = torch.autograd.grad(scene.render(view).image.sum(), leaf)[0]
            assert found.any()
            assert_close(
                found, torch.autograd.grad(replace(scene).render(view).image.sum(), leaf)[0], atol=1e-3, rtol=1e-3
            )


def test_a_write_to_a_frame_does_not_reach_the_next(device):
    scene = scene_of(one_sphere(device))
    frame = scene.render(VIEW)
    expected = frame.image.clone()
    for tensor in (frame.image, frame.alpha, frame.depth, frame.background):
        tensor.zero_()
    assert_close(scene.render(VIEW).image, expected)


def test_the_renderer_goes_when_its_scene_does():
    scene = scene_of(one_sphere(), ground=True)
    scene.render(VIEW)
    renderer = weakref.ref(renderer_of(scene))
    gc.disable()
    try:
        del scene
        assert renderer() is None
    finally:
        gc.enable()


def tensors_summed(scene, **edits):
    """In each call of the checksum, for a scene that has been drawn before."""
    scene.render(VIEW)
    for name, value in edits.items():
        setattr(scene, name, value)
    with mock.patch.object(look, "checksums", side_effect=look.checksums) as checksums:
        scene.render(VIEW)
    return [call.args[0] for call in checksums.call_args_list]


def test_nothing_is_summed_for_unlit_splats(device):
    assert tensors_summed(pa.Scene([pa.SceneObject(cloud_of("splats", device))])) == []


@pytest.mark.parametrize("radius", ["auto", "2px"])
def test_every_frame_sums_the_same_tensors_in_one_call(device, radius):
    scene = pa.Scene([pa.SceneObject(cloud_of("spheres", device), radius) for _ in range(3)], ground=True)
    (first,), (later,) = tensors_summed(scene), tensors_summed(scene)
    assert list(map(id, first)) == list(map(id, later))


def test_an_edited_scene_sums_its_small_clouds_in_one_call(device):
    scene = pa.Scene([pa.SceneObject(cloud_of("spheres", device)) for _ in range(3)])
    assert len(tensors_summed(scene, exposure=1.0)) == 1


def test_a_tensor_that_was_read_ahead_is_read_again_when_a_later_frame_needs_it(device):
    cloud = cloud_of("spheres", device)
    scene = scene_of(pa.SceneObject(cloud))
    before = scene.render(VIEW).image
    scene.background = "#fffffe"
    scene.render(VIEW, output="normal")  # which needs no colours
    cloud.colors.data.zero_()
    after = scene.render(VIEW).image
    assert (after - before).abs().max() > 0.1
    assert_close(after, copy.deepcopy(scene).render(VIEW).image)


@pytest.mark.parametrize("kind", ["spheres", "splats"])
@pytest.mark.parametrize("sky", [False, True])
def test_a_kept_renderer_gives_each_frame_its_own_gradients(device, kind, sky):
    cloud, roughness = cloud_of(kind, device), torch.rand(COUNT, device=device)
    scene = scene_of(pa.SceneObject(cloud, material=pa.Material(roughness=roughness, unlit=False)), ground=True)
    scene.clip = (-9, -9, -9), (0.5, 9, 9)
    scene.lights.append(pa.EnvironmentLight(shadows=sky))
    leaves = [roughness, *([cloud.colors, cloud.normals] if kind == "spheres" else [cloud.harmonics])]
    for light in scene.lights:
        light.intensity = torch.tensor(0.5, device=device)
        leaves.append(light.intensity)
    for leaf in leaves:
        leaf.requires_grad_()

    def gradients(scene):
        return torch.autograd.grad(scene.render(VIEW).image.square().sum(), leaves)

    with torch.no_grad():
        scene.render(VIEW)
    for leaf in (roughness, leaves[1], leaves[-1]):
        leaf.data.mul_(0.7)
        first, renderer = gradients(scene), renderer_of(scene)
        watched = len(renderer.scene.look._watched)
        assert all(gradient.any() for gradient in first)
        assert_close(gradients(scene), first, atol=1e-3, rtol=1e-3)
        assert renderer_of(scene) is renderer and len(renderer.scene.look._watched) == watched
    assert_close(first, gradients(replace(scene)), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("name", ["colors", "harmonics"])
def test_bounced_light_follows_a_step_to_learned_colours(device, name):
    values = torch.rand((COUNT, 3) if name == "colors" else (COUNT, 1, 3), device=device, requires_grad=True)
    cloud = replace(cloud_of("spheres", device), **{"colors": None, name: values})
    scene = pa.Scene([pa.SceneObject(cloud, material=pa.Material(unlit=False))], [pa.EnvironmentLight(shadows=True)])
    scene.clip = (-9, -9, -9), (0.5, 9, 9)
    scene.render(VIEW)
    values.data.mul_(0.1)
    assert_close(scene.render(VIEW).image, copy.deepcopy(scene).render(VIEW).image, atol=1e-4, rtol=0)


def test_a_learned_roughness_that_is_also_the_radius_takes_a_new_renderer(device):
    sizes = torch.full((COUNT,), 0.3, device=device, requires_grad=True)
    scene = scene_of(pa.SceneObject(cloud_of("spheres", device), sizes, pa.Material(roughness=sizes), scale=0.9))
    first, second = (torch.autograd.grad(scene.render(VIEW).image.sum(), sizes)[0] for _ in range(2))
    assert first.any()
    assert_close(first, second, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("learned", [False, True])
@pytest.mark.parametrize("rows", [(), (COUNT,)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_write_to_a_material_shows_and_a_training_step_keeps_the_renderer(device, learned, rows, dtype):
    values = [
        torch.rand(shape, device=device, dtype=dtype, requires_grad=learned) for shape in ((*rows, 3), rows, rows)
    ]
    scene = scene_of(pa.SceneObject(cloud_of("spheres", device), material=pa.Material(*values)))
    for value in values:
        before, renderer = scene.render(VIEW).image, renderer_of(scene)
        value.data.mul_(0.3)
        after = scene.render(VIEW).image
        assert not torch.equal(after, before)
        assert_close(after, copy.deepcopy(scene).render(VIEW).image)
        if learned and dtype == torch.float32:
            assert renderer_of(scene) is renderer
