"""Opening a large cloud as a scene, and drawing shaded frames of scenes that are already open."""

import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

import pulsar_app as pa
from benchmarks.timing import Row, Wanted, wall_time
from pulsar_app.scene.drawing.renderer import Renderer
from pulsar_app.scene.drawing.shot import Draft
from pulsar_app.scene.resolved.scene import resolve

_BUNNY = Path(__file__).parents[2] / "scenes" / "bunny.json"
_POINTS = 10_000_000


def run(device: torch.device, wanted: Wanted) -> Iterator[Row]:
    if wanted("bunny"):
        scene = pa.load_scene(_BUNNY, device)
        renderer = _renderer(scene)
        camera = renderer.scene.camera
        yield Row("bunny", "800x800, antialiased", wall_time(scene.render, device))
        for side in (800, 400):
            draft = partial(renderer.draw, camera.resized(side, side), draft=Draft())
            yield Row("bunny", f"{side}x{side}, draft", wall_time(draft, device))
    if wanted("bunny-sky"):
        yield from _shadowed_sky("bunny-sky", device)
    if wanted("bunny-gradients"):
        yield from _gradients("bunny-gradients", "800x800", pa.load_scene(_BUNNY, device))
    if wanted("ball-1m-gradients"):
        scene = pa.Scene([pa.SceneObject(pa.PointCloud(_on_a_sphere(1_000_000, device)), material=pa.Material())])
        scene.camera = scene.framing(1920, 1080)
        yield from _gradients("ball-1m-gradients", "1080p", scene)
    if wanted("objects-100"):
        yield from _many_objects("objects-100", device)
    if wanted("scan-10m"):
        yield from _scan("scan-10m", device)


def _shadowed_sky(case: str, device: torch.device) -> Iterator[Row]:
    scene = pa.load_scene(_BUNNY, device)
    scene.render()  # so that the first row times the light alone
    scene.lights = [pa.EnvironmentLight(shadows=True)]
    start = time.perf_counter()
    scene.render().alpha.sum().item()
    yield Row(case, "the first frame, once", (time.perf_counter() - start) * 1e3)
    yield Row(case, "800x800, antialiased", wall_time(scene.render, device))


def _gradients(case: str, size: str, scene: pa.Scene) -> Iterator[Row]:
    """To a colour and a roughness for each point, the normals and the lights' intensities."""
    item, count, device = scene.objects[0], len(scene.objects[0].cloud), scene.device
    normals = torch.nn.functional.normalize(item.cloud.positions).requires_grad_()
    color, roughness = (torch.rand(shape, device=device, requires_grad=True) for shape in ((count, 3), (count,)))
    intensities = [torch.ones((), device=device, requires_grad=True) for _ in scene.lights]
    item.cloud, item.material = replace(item.cloud, normals=normals), pa.Material(color, roughness)
    for light, intensity in zip(scene.lights, intensities, strict=True):
        light.intensity = intensity
    learned = [color, roughness, normals, *intensities]

    def forward(changing: list[torch.Tensor]) -> torch.Tensor:
        for tensor in changing:
            tensor.detach().mul_(0.9999)
        return scene.render().image

    def both(changing: list[torch.Tensor]) -> object:
        return torch.autograd.grad(forward(changing).square().sum(), learned)

    for name, changing in {"still": [], "materials change": [color, roughness], "all change": learned}.items():
        without = wall_time(partial(torch.no_grad()(forward), changing), device)
        yield Row(case, f"{size}, {name}, no gradients", without)
        yield Row(case, f"{size}, {name}, both passes", wall_time(partial(both, changing), device), target=3 * without)


def _many_objects(case: str, device: torch.device) -> Iterator[Row]:
    """Balls of 600 points in a grid, each with a colour of its own."""
    balls = torch.nn.functional.normalize(torch.randn(100, 600, 3, generator=torch.Generator().manual_seed(0)), dim=2)
    objects = [
        pa.SceneObject(pa.PointCloud(points, normals=points.clone()), 0.1, pa.Material((number / 100, 0.5, 0.5)))
        for number, points in enumerate(balls.to(device))
    ]
    for number, item in enumerate(objects):
        item.translation = (3 * (number % 10), 0, 3 * (number // 10))
    scene = pa.Scene(objects)
    scene.camera = scene.framing(800, 600)

    def edited() -> object:
        scene.exposure = 0.1 - scene.exposure
        return scene.render()

    yield Row(case, "800x600, antialiased", wall_time(scene.render, device))
    yield Row(case, "800x600, after an edit", wall_time(edited, device))


def _scan(case: str, device: torch.device) -> Iterator[Row]:
    """Random points on a sphere, with colours but no radii or normals."""
    positions = _on_a_sphere(_POINTS, device)
    cloud = pa.PointCloud(positions, (positions + 1) / 2)

    start = time.perf_counter()
    scene = pa.Scene([pa.SceneObject(cloud, material=pa.Material())])
    camera = scene.framing(1920, 1080)
    _renderer(scene).draw(camera, draft=Draft()).alpha.sum().item()
    yield Row(case, "to the first lit frame, once", (time.perf_counter() - start) * 1e3)
    yield Row(case, "1080p, draft, lit", wall_time(partial(_renderer(scene).draw, camera, draft=Draft()), device))
    yield Row(case, "1080p, Scene.render, lit", wall_time(partial(scene.render, camera), device))
    scene.objects[0].material.unlit, scene.eye_dome = True, 1.0
    yield Row(
        case,
        "1080p, draft, unlit with eye-dome",
        wall_time(partial(_renderer(scene).draw, camera, draft=Draft()), device),
    )


def _on_a_sphere(count: int, device: torch.device) -> torch.Tensor:
    return torch.nn.functional.normalize(torch.randn(count, 3, generator=torch.Generator().manual_seed(0)).to(device))


def _renderer(scene: pa.Scene) -> Renderer:
    return Renderer(resolve(scene))
