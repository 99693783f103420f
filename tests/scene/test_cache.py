import copy
import gc
import inspect
import itertools
import weakref
from unittest import mock

import pytest
import torch
from props import ball, camera, draft, one_sphere
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import pulsar_app as pa
from pulsar_app.reference import checksum as twin
from pulsar_app.scene.checksum import checksums
from pulsar_app.scene.drawing.renderer import Renderer
from pulsar_app.scene.memo import Memo
from pulsar_app.scene.resolved.scene import resolve

COUNT = 1237  # no picture has a side of this length


def make_scene(device):
    cloud = ball(COUNT, device)
    cloud.colors = torch.rand_like(cloud.positions)
    objects = [pa.SceneObject(cloud, rotation=[0, 10, 0]), one_sphere(device, (1.3, 0, 0), 0.3)]
    panorama = torch.rand(4, 8, 3, device=device)
    return pa.Scene(
        objects, [pa.DirectionalLight([-1, -1, 0], softness=0.05), pa.EnvironmentLight(panorama)], ground=True
    )


class Watch(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.operations, self.lengths = set(), set()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **(kwargs or {}))
        if not operation.is_view:
            self.operations.add(operation)
            self.lengths.update(size for x in tree_leaves(result) if torch.is_tensor(x) for size in x.shape)
        return result


EDITS = {
    "positions in place": lambda scene: scene.objects[0].cloud.positions.mul_(0.7),
    "colours in place": lambda scene: scene.objects[0].cloud.colors.zero_(),
    "normals replaced": lambda scene: setattr(scene.objects[0].cloud, "normals", None),
    "cloud replaced": lambda scene: setattr(scene.objects[0], "cloud", scene.objects[0].cloud[:600]),
    "radius": lambda scene: setattr(scene.objects[0], "radius_scale", 0.3),
    "rotation in place": lambda scene: scene.objects[0].rotation.__setitem__(1, 90),
    "hidden": lambda scene: setattr(scene.objects[1], "visible", False),
    "roughness": lambda scene: setattr(scene.objects[0].material, "roughness", 0.1),
    "colour map": lambda scene: setattr(scene.objects[0].material, "color", pa.ColorBy()),
    "light direction in place": lambda scene: scene.lights[0].direction.__setitem__(0, 1),
    "panorama in place": lambda scene: scene.lights[1].image.mul_(3),
    "lights swapped": lambda scene: scene.lights.__setitem__(0, pa.PointLight((0, 3, 0), softness=0.05)),
    "up": lambda scene: setattr(scene, "up", (1, 0, 0)),
}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_shows_as_in_a_fresh_scene(device, edit):
    scene, view = make_scene(device), camera((0, 2, 4), 20)
    before = scene.render(view).image
    EDITS[edit](scene)
    assert_shows_as_in_a_fresh_scene(scene, view, before)


def assert_shows_as_in_a_fresh_scene(scene, view, before):
    after = scene.render(view).image
    assert (after - before).abs().max() > 1e-3
    assert_close(after, copy.deepcopy(scene).render(view).image, atol=1e-4, rtol=0)


@pytest.mark.parametrize("points", [None, 999])
def test_a_new_view_does_no_torch_work_on_the_points(device, points, monkeypatch):
    scene = make_scene(device)
    draft(scene, camera(), points=points)
    frame = pa.render(pa.Spheres(torch.zeros(1, 3), 1.0, torch.ones(1, 1)).to(device), camera(), pa.NearestBlend())

    def render(spheres, *_):
        return pa.Frame(frame.image.expand(-1, -1, spheres.features.shape[1]), frame.alpha, frame.depth)

    monkeypatch.setattr("pulsar_app.scene.drawing.layer.render", render)
    scene.exposure, scene.lights[0].intensity = 1.0, 1.0
    view = camera((1, 1, 4))
    with Watch() as watch:
        draft(scene, view, points=points)
    assert watch.lengths and watch.lengths.isdisjoint({*range(990, 1003), COUNT, COUNT + 1})


def test_a_renderer_reads_its_tensors_once_and_then_waits_for_no_value(device, monkeypatch):
    renderer = Renderer(resolve(make_scene(device)))
    renderer.draw(camera())
    monkeypatch.delattr("pulsar_app.scene.look.checksums")
    view = camera((1, 1, 4))
    with Watch() as watch:
        renderer.draw(view)
    assert watch.operations and torch.ops.aten._local_scalar_dense.default not in watch.operations


def test_a_fused_optimisers_step_shows_as_in_a_fresh_scene(device):
    scene, view = make_scene(device), camera((0, 2, 4), 20)
    scene.lights[0].direction = direction = torch.tensor([-1.0, -1, 0], device=device, requires_grad=True)
    learned = [direction, scene.objects[0].cloud.positions.requires_grad_()]
    before = scene.render(view).image
    before.sum().backward()
    torch.optim.Adam(learned, lr=0.3, fused=True).step()
    assert_shows_as_in_a_fresh_scene(scene, view, before)


@pytest.mark.parametrize("alias", [torch.detach, lambda p: p.data, lambda p: p.detach()[:, :3].view(-1, 3)])
def test_a_fused_step_shows_through_an_alias(device, alias):
    parameter = torch.nn.Parameter(torch.zeros(1, 3, device=device))
    scene = pa.Scene([pa.SceneObject(pa.PointCloud(alias(parameter)), 0.5, scale=2)])
    scene.render(camera())
    parameter.grad = torch.tensor([[-1.0, 0, 0]], device=device)
    torch.optim.Adam([parameter], lr=0.5, fused=True).step()
    moved = pa.Scene([one_sphere(device, (1.0, 0, 0))])
    assert_close(scene.render(camera()).alpha, moved.render(camera()).alpha)


def through_numpy(cloud):
    cloud.colors.numpy()[:] = 0


def in_inference_mode(cloud):
    with torch.inference_mode():
        cloud.positions.data[:, 0] *= -0.5


@pytest.mark.parametrize(
    "write",
    [
        through_numpy,
        in_inference_mode,
        lambda cloud: cloud.normals.data.neg_(),
        lambda cloud: cloud.colors.data.copy_(cloud.colors.flip(0)),
        lambda cloud: cloud.positions.data[700].copy_(torch.tensor([0, 1.0, 2])),
    ],
)
def test_a_write_that_torch_does_not_count_shows(write):
    scene, view = make_scene("cpu"), camera((0, 2, 4), 20)
    before = scene.render(view).image
    write(scene.objects[0].cloud)
    assert_shows_as_in_a_fresh_scene(scene, view, before)


def test_a_write_to_a_tensor_that_was_replaced_by_its_equal_does_not_show(device):
    scene, view = make_scene(device), camera((0, 2, 4), 20)
    before, cloud = scene.render(view).image, scene.objects[0].cloud
    old = cloud.positions, cloud.colors, cloud.normals
    cloud.positions, cloud.colors, cloud.normals = (tensor.clone() for tensor in old)
    for tensor in old:
        tensor.zero_()
    assert_close(scene.render(view).image, before)


def test_a_clouds_neighbours_are_found_once_and_go_when_it_does(monkeypatch):
    cloud = ball(normals=False)
    found = weakref.ref(resolve(pa.Scene([pa.SceneObject(cloud)])).objects[0].neighbourhoods.scatter)
    monkeypatch.delattr("pulsar_app.scene.resolved.neighbours._by_tree")
    assert pa.Scene([pa.SceneObject(cloud, scale=0.5)]).render(camera()).alpha.any()
    del cloud
    gc.collect()
    assert found() is None


def test_a_scene_holds_nothing_but_its_fields(device):
    scene = make_scene(device)
    scene.render(camera())
    for holder in (scene, *scene.objects):
        assert sorted(vars(holder)) == sorted(inspect.signature(type(holder)).parameters)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16, torch.uint8, torch.bool])
@pytest.mark.parametrize("count", [0, 1, 7, 64, 300_001])
def test_the_checksum_matches_its_twin(device, dtype, count):
    values = (200 * torch.rand(count + 1, device=device)).to(dtype)
    parts = [values[:-1], values[1:], values[::2], values[0]]
    assert checksums(parts) == [twin.checksum(part) for part in parts]


def test_many_tensors_get_a_checksum_each(device):
    tensors = [torch.rand(count, device=device) for count in 50 * [3, 0, 20_001, 64, 1, 40_000]]
    assert checksums(tensors) == [checksums([tensor])[0] for tensor in tensors]


def test_each_instruction_set_gives_the_same_checksum(instruction_set):
    values = torch.randn(1001, 3)
    assert checksums([values]) == [twin.checksum(values)]


def test_the_checksum_tells_small_and_symmetric_changes():
    values = torch.randn(64, 4)
    variants = [values, -values, values.flip(0), values.flip(1), values * torch.tensor([1, -1, 1, -1]), 0 * values]
    variants += [
        values.flatten().index_put([i], values.flatten()[i].nextafter(torch.tensor(9.0))) for i in torch.arange(256)
    ]
    assert len(set(checksums(variants))) == len(variants)


@pytest.mark.parametrize("dtype", [torch.int64, torch.int32, torch.uint8, torch.float32, torch.float64])
def test_the_checksum_tells_every_choice_of_two_rows_apart(dtype):
    ones = torch.eye(64).to(dtype)
    masks = [one + other for one, other in itertools.combinations(ones, 2)]
    assert len(set(checksums(masks))) == len(masks)


def test_labels_that_change_places_show(device):
    cloud, view = ball(4, device), camera((0, 2, 4), 20)
    cloud.attributes["label"] = labels = torch.tensor([1, 0, 0, 1], device=device)
    scene = pa.Scene([pa.SceneObject(cloud, 0.5, pa.Material(pa.ColorBy("label")))])
    before = scene.render(view).image
    labels.copy_(1 - labels)
    assert_shows_as_in_a_fresh_scene(scene, view, before)


@pytest.mark.parametrize("color", [None, pa.ColorBy("height", "tab10")])
def test_the_work_of_a_frame_grows_only_in_step_with_the_objects(color):
    def look_ups(count):
        objects = [
            pa.SceneObject(ball(600), material=pa.Material(color), translation=(3 * i, 0, 0)) for i in range(count)
        ]
        scene = pa.Scene(objects, [pa.AmbientLight()])
        with mock.patch.object(Memo, "constant", autospec=True, side_effect=Memo.constant) as constant:
            scene.render(camera())
        return constant.call_count + sum(len(tree_leaves(call.args)) for call in constant.call_args_list)

    assert look_ups(12) <= 2 * look_ups(6)
