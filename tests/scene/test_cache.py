import copy

import pytest
import torch
from props import ball, camera, one_sphere
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import pulsar_app as pa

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
    after = scene.render(view).image
    assert (after - before).abs().max() > 1e-3
    assert_close(after, copy.deepcopy(scene).render(view).image, atol=1e-4, rtol=0)


@pytest.mark.parametrize("points", [None, 999])
def test_a_new_view_does_no_torch_work_on_the_points(device, points, monkeypatch):
    scene = make_scene(device)
    scene._draft(camera(), points=points)
    frame = pa.render(pa.Spheres(torch.zeros(1, 3), 1.0, torch.ones(1, 1)).to(device), camera(), pa.NearestBlend())

    def render(spheres, *_):
        return pa.Frame(frame.image.expand(-1, -1, spheres.features.shape[1]), frame.alpha, frame.depth)

    monkeypatch.setattr("pulsar_app.scene.drawing.render", render)
    scene.exposure, scene.lights[0].intensity = 1.0, 1.0
    view = camera((1, 1, 4))
    with Watch() as watch:
        scene._draft(view, points=points)
    assert watch.lengths and watch.lengths.isdisjoint({*range(990, 1003), COUNT, COUNT + 1})
    assert torch.ops.aten._local_scalar_dense.default not in watch.operations


def test_a_fused_optimisers_step_shows_as_in_a_fresh_scene(device):
    scene, view = make_scene(device), camera((0, 2, 4), 20)
    scene.lights[0].direction = direction = torch.tensor([-1.0, -1, 0], device=device, requires_grad=True)
    learned = [direction, scene.objects[0].cloud.positions.requires_grad_()]
    scene.render(view).image.sum().backward()
    torch.optim.Adam(learned, lr=0.3, fused=True).step()
    assert_close(scene.render(view).image, copy.deepcopy(scene).render(view).image, atol=1e-4, rtol=0)
