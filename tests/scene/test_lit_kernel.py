"""The kernel that lights a frame, and its gradients, against plain torch."""

from dataclasses import replace

import pytest
import torch
from props import ball, camera, floor, one_sphere, sunny
from torch.testing import assert_close

import pulsar_app as pa
from pulsar_app import native
from pulsar_app.scene.drawing import lit_kernel
from pulsar_app.scene.drawing.layer import LayerDrawing
from pulsar_app.scene.drawing.lit_frame import light_in_torch
from pulsar_app.scene.drawing.renderer import Renderer
from pulsar_app.scene.drawing.shot import Draft
from pulsar_app.scene.resolved.scene import resolve
from pulsar_app.shading.color import TONE_MAPS
from pulsar_app.shading.environment import Prefiltered

LIGHTS = {
    "none": list,
    "sun": lambda: [pa.DirectionalLight((1, -1, -0.3), (1, 0.8, 0.6))],
    "far lamp": lambda: [pa.PointLight((-4, 6, 3), intensity=90)],
    "lamp inside": lambda: [pa.PointLight((0.2, 1.2, 0.6), softness=0.05)],
    "no shadows": lambda: [pa.PointLight((1, 2, 3), shadows=False), pa.DirectionalLight((0, -1, 0), shadows=False)],
    "ambient": lambda: [pa.AmbientLight((0.3, 0.6, 1), 2)],
    "panoramas": lambda: [pa.EnvironmentLight(4 * torch.rand(8, 16, 3), rotation=70), pa.EnvironmentLight()],
    "skies": lambda: [pa.EnvironmentLight(sunny(), rotation=70, shadows=True), pa.EnvironmentLight(shadows=True)],
    "many": lambda: [pa.PointLight(3 * torch.randn(3), intensity=0.5, shadows=False) for _ in range(70)],
}


def objects(device):
    """One for each kind of normal, and materials that differ from point to point."""
    painted = ball(800, device)
    material = pa.Material(
        *(values.to(device) for values in (torch.rand(800, 3), 1.2 * torch.rand(800), torch.rand(800)))
    )
    return [
        pa.SceneObject(floor(30, device, half_width=2), translation=(0, -0.6, 0)),
        pa.SceneObject(painted, material=material, scale=0.6),
        pa.SceneObject(ball(600, device, normals=False), scale=0.5, translation=(1.2, 0, 0.3), normals="estimated"),
        one_sphere(device, (-1.2, 0.0, 0.0), 0.5, roughness=0, metallic=1),
        one_sphere(device, (-0.5, 0.0, 1.0), 0.3, color=(0.9, 0.02, 0.4), unlit=True),
    ]


def glossy_objects(device):
    """No material lies at a limit, where its gradient is one-sided."""
    items = objects(device)
    for item in items:
        item.material.roughness = 0.1 + 0.8 * item.material.roughness / 1.2
        item.material.metallic = 0.1 + 0.8 * item.material.metallic
    return items


def lit_frame(scene, output="display", draft=None, **options):
    view = camera((1, 2, 4), **options).resized(67, 45).to(scene.device)
    resolved = resolve(scene)
    drawing = LayerDrawing(Renderer(resolved).shot(view, output, draft or Draft()), resolved.layers[0])
    return drawing.lit_frame(drawing.frame())


def assert_matches_twin(lit):
    assert (lit.frame.alpha > 0).sum() > 200
    assert_close(lit_kernel.light_in_kernel(lit), light_in_torch(lit), atol=2e-4, rtol=2e-3)


@pytest.mark.parametrize("lights", LIGHTS)
@pytest.mark.parametrize("projection", ["perspective", "orthographic"])
def test_each_light_matches_the_twin(device, lights, projection):
    assert_matches_twin(lit_frame(pa.Scene(objects(device), LIGHTS[lights]()), "linear", projection=projection))


@pytest.mark.parametrize("tone_map", TONE_MAPS)
@pytest.mark.parametrize("exposure", [0, -6, 2.5])
def test_the_display_matches_the_twin(device, tone_map, exposure):
    assert_matches_twin(lit_frame(pa.Scene(objects(device), tone_map=tone_map, exposure=exposure)))


@pytest.mark.parametrize("number", range(4))
def test_each_object_alone_matches_the_twin(device, number):
    item = replace(objects(device)[number], translation=(0, 0, 0), scale=1.5)
    assert_matches_twin(lit_frame(pa.Scene([item], ambient_occlusion=number)))


def test_a_thinned_and_translucent_scene_matches_the_twin(device):
    assert_matches_twin(lit_frame(pa.Scene(objects(device), blend=pa.AlphaBlend()), draft=Draft(points=700)))


@pytest.mark.parametrize("size", [(1, 1), (1, 5), (7, 1), (11, 17)])
def test_a_smaller_picture_of_occlusion_is_stretched_as_in_the_twin(device, size):
    lit = lit_frame(pa.Scene(objects(device), LIGHTS["ambient"]()), "linear")
    assert_matches_twin(replace(lit, hidden=2 * torch.rand(size, device=device)))


def test_each_instruction_set_matches_the_twin(instruction_set):
    lights = [light for make in LIGHTS.values() for light in make()[:2]]
    assert_matches_twin(lit_frame(pa.Scene(objects("cpu"), lights, exposure=-2)))


@pytest.mark.parametrize("bad", [torch.nan, torch.inf, -1e30])
def test_a_pixel_of_bad_values_spoils_no_other(device, bad):
    lit = lit_frame(pa.Scene(objects(device), [*LIGHTS["lamp inside"](), *LIGHTS["panoramas"]()]))
    expected = lit_kernel.light_in_kernel(lit)
    lit.frame.image[::2], lit.frame.depth[::2] = bad, bad
    assert torch.equal(lit_kernel.light_in_kernel(lit)[:, 1::2], expected[:, 1::2])


def test_a_render_takes_the_kernel_unless_the_camera_needs_a_gradient(device, monkeypatch):
    scene, view = pa.Scene(objects(device), exposure=torch.tensor(0.5, requires_grad=True)), camera()
    expected = scene.render(replace(view, world_to_camera=view.world_to_camera.clone().requires_grad_())).image
    monkeypatch.delattr(lit_kernel, "light_in_torch")
    picture = scene.render(view).image
    assert picture.requires_grad
    assert_close(picture, expected, atol=2e-4, rtol=2e-3)


def learnable(lit):
    """The frame with a leaf in place of each input that a gradient reaches, and those leaves by name."""
    leaves = {}

    def leaf(name, tensor):
        return None if tensor is None else leaves.setdefault(name, tensor.detach().clone().requires_grad_())

    frame = pa.Frame(*(leaf(name, getattr(lit.frame, name)) for name in ("image", "alpha", "depth")))
    packed = replace(lit.packed, uniform={name: leaf(name, value) for name, value in lit.packed.uniform.items()})
    lights = [
        light._replace(
            power=leaf(f"power {slot}", light.power),
            aim=leaf(f"aim {slot}", light.aim),
            maps=light.maps and Prefiltered(*(leaf(f"map {slot} {i}", each) for i, each in enumerate(light.maps))),
        )
        for slot, light in enumerate(lit.lights)
    ]
    return replace(lit, frame=frame, packed=packed, lights=lights, gain=leaf("gain", lit.gain)), leaves


def gradients(shade, lit, leaves, weights):
    found = torch.autograd.grad(shade(lit), list(leaves.values()), weights, allow_unused=True, materialize_grads=True)
    return dict(zip(leaves, found, strict=True))


def assert_gradients_match_twin(lit):
    """A pixel on a kink, such as a texel's border or a value at its limit, may fall on either side of it.

    A few of those are allowed, and they are left out of the sums that all pixels add to.
    """
    lit, leaves = learnable(lit)
    weights = torch.rand(3, *lit.frame.alpha.shape).to(lit.frame.alpha)
    ours, twins = (gradients(shade, lit, leaves, weights) for shade in (lit_kernel.light_in_kernel, light_in_torch))
    rows = [torch.cat([g["image"], g["alpha"][..., None], g["depth"][..., None]], 2) for g in (ours, twins)]
    agrees = ((rows[0] - rows[1]).abs() <= 1e-4 + 5e-3 * rows[1].abs().amax(2, keepdim=True)).all(2)
    assert (~agrees).sum() <= 0.01 * (lit.frame.alpha > 0).sum()
    weights = weights * agrees
    ours, twins = (gradients(shade, lit, leaves, weights) for shade in (lit_kernel.light_in_kernel, light_in_torch))
    for name, expected in twins.items():
        assert (ours[name] - expected).norm() <= 1e-4 + 5e-3 * expected.norm(), name


@pytest.mark.parametrize("lights", [name for name in LIGHTS if name != "none"])
def test_each_lights_gradients_match_the_twin(device, lights):
    assert_gradients_match_twin(lit_frame(pa.Scene(glossy_objects(device), LIGHTS[lights]()), "linear"))


@pytest.mark.parametrize("tone_map", TONE_MAPS)
@pytest.mark.parametrize("exposure", [-6, 0.5, 2.5])
def test_the_displays_gradients_match_the_twin(device, tone_map, exposure):
    scene = pa.Scene(glossy_objects(device), tone_map=tone_map, exposure=exposure)
    assert_gradients_match_twin(lit_frame(scene, projection="orthographic"))


@pytest.mark.parametrize("number", range(4))
def test_the_gradients_of_an_objects_shared_values_match_the_twin(device, number):
    item = replace(glossy_objects(device)[number], translation=(0, 0, 0), scale=1.5)
    assert_gradients_match_twin(lit_frame(pa.Scene([item])))


@pytest.mark.parametrize("lights", ["ambient", "panoramas"])
def test_the_twin_has_the_same_gradients_when_it_shades_every_pixel_as_on_a_gpu(lights, monkeypatch):
    monkeypatch.setattr("pulsar_app.scene.drawing.pixels._SPARSE", ())
    assert_gradients_match_twin(lit_frame(pa.Scene(glossy_objects("cpu"), LIGHTS[lights]()), "linear"))


def test_each_instruction_sets_gradients_match_the_twin(instruction_set):
    lights = [light for name, make in LIGHTS.items() if name != "skies" for light in make()[:2]]
    assert_gradients_match_twin(lit_frame(pa.Scene(glossy_objects("cpu"), lights, exposure=-2)))


def test_gradients_repeat_exactly_when_that_is_asked_for(device):
    lit, leaves = learnable(lit_frame(pa.Scene(glossy_objects(device), exposure=1)))
    weights = torch.rand(3, *lit.frame.alpha.shape).to(device)
    usual = gradients(lit_kernel.light_in_kernel, lit, leaves, weights)
    torch.use_deterministic_algorithms(True)
    try:
        first, second = (gradients(lit_kernel.light_in_kernel, lit, leaves, weights) for _ in range(2))
    finally:
        torch.use_deterministic_algorithms(False)
    assert_close(first, second, atol=0, rtol=0)
    assert_close(first, usual, atol=1e-3, rtol=1e-3)


def test_a_write_between_the_passes_is_refused(device):
    lit, leaves = learnable(lit_frame(pa.Scene(objects(device))))
    picture = lit_kernel.light_in_kernel(lit)
    leaves["power 0"].detach().mul_(2)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        picture.sum().backward()


@pytest.mark.skipif(native.cuda_problem() is not None, reason="needs a GPU")
def test_a_cuda_graph_holds_the_kernel_and_its_lights():
    lights = [light for make in LIGHTS.values() for light in make()[:20]]
    lit, graph = lit_frame(pa.Scene(objects("cuda"), lights, exposure=-2)), torch.cuda.CUDAGraph()
    lit_kernel.light_in_kernel(lit)
    with torch.cuda.graph(graph):
        picture = lit_kernel.light_in_kernel(lit)
    lit.lights[0].power.mul_(0.1)
    graph.replay()
    assert_close(picture, lit_kernel.light_in_kernel(lit))


@pytest.mark.parametrize("shade", [lit_kernel.light_in_kernel, light_in_torch])
def test_a_normal_at_a_panoramas_pole_has_a_modest_gradient(device, shade):
    lit, leaves = learnable(lit_frame(pa.Scene(objects(device)[:1], LIGHTS["panoramas"]()), "linear"))
    assert gradients(shade, lit, leaves, lit.frame.alpha.new_ones(3, 45, 67))["image"].abs().max() < 100
