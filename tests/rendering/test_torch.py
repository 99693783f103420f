"""The renderer among the rest of PyTorch: the dispatcher, the compiler, autograd, streams, threads and processes."""

import copy
import dataclasses
import multiprocessing
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from clouds import draw, gradients_of, leaves, moved, random_gaussians, random_scene, spheres_and_camera
from desktop import environment
from operations import deterministic

import pulsar_app as pa
from pulsar_app.model.request import checked_inputs
from pulsar_app.rendering.renderer import settings_of

SKIPPING_BLENDS = {"softmax": pa.SoftmaxBlend(0.01), "alpha": pa.AlphaBlend(0.01), "nearest": pa.NearestBlend()}


@pytest.fixture(params=[*SKIPPING_BLENDS, "gaussians"])
def kind(request):
    return request.param


@pytest.fixture
def blend(kind):
    """Each blend, stopping early, so that backward has to find the hits that forward used."""
    return SKIPPING_BLENDS["alpha" if kind == "gaussians" else kind]


@pytest.fixture
def scene(kind):
    """Makes a scene that the blend draws."""
    return random_gaussians if kind == "gaussians" else random_scene


def outcome(tensors, view, blend, device, drawing=draw):
    """Everything that a render and its backward pass give."""
    tensors = leaves(tensors, device)
    frame = drawing(tensors, view, blend, top_k=2)
    pictures = [picture.detach() for picture in (frame.image, frame.alpha, frame.depth)]
    return *pictures, frame.hits.index, frame.hits.weight, frame.hits.depth, *gradients_of(frame, tensors)


def assert_same_bits(actual, expected):
    torch.testing.assert_close(actual, expected, atol=0, rtol=0)


@deterministic()
def test_operations_pass_opcheck(blend, scene, device):
    tensors, view = scene(20, width=18, height=12)
    tensors["pose"] = tensors["pose"].repeat(2, 1, 1)
    spheres, camera = spheres_and_camera(moved(tensors, device), view)
    inputs = checked_inputs(spheres, camera, blend, tensors["background"].to(device), 0, torch.float32)
    settings, ops = settings_of(spheres, camera, blend), torch.ops.pulsar_app
    variables = [None if tensor is None else tensor.clone().requires_grad_() for tensor in inputs]
    torch.library.opcheck(ops.render, (*inputs, *settings, False))
    # The lists' spare room holds no defined values, so two runs of them cannot be compared.
    checks = "test_schema", "test_autograd_registration", "test_faketensor"
    torch.library.opcheck(ops.render, (*variables, *settings, True), test_utils=checks)
    outputs = ops.render(*inputs, *settings, True)
    upstream = [torch.randn_like(picture) for picture in outputs[:3]]
    wanted = [tensor is not None for tensor in inputs[: inputs._fields.index("background")]]
    torch.library.opcheck(ops.render_backward, (*inputs, *settings, *outputs, *upstream, wanted))
    torch.library.opcheck(ops.render_hits, (*inputs, *settings, *outputs[3:], 2))


@deterministic()
def test_compiles_to_one_graph_for_any_number_of_spheres(blend, scene, device):
    torch.compiler.reset()
    compiled = torch.compile(draw, fullgraph=True, backend="aot_eager")
    for count in (60, 45, 80):
        made = scene(count)
        with torch.compiler.set_stance("fail_on_recompile" if count == 80 else "default"):
            assert_same_bits(outcome(*made, blend, device, compiled), outcome(*made, blend, device))


@pytest.mark.parametrize("dynamic", [False, True])
def test_compiles_with_scalars_a_batch_and_a_camera_helper(dynamic, device):
    def loss(positions, features, eyes):
        camera = pa.Camera.look_at(eyes, (0, 0, 0), width=24, height=16, near=0.5, far=9)
        spheres = pa.Spheres(positions, 0.2, features, 0.8)
        return pa.render(spheres, camera, pa.AlphaBlend(), background=(1, 0, 1)).image.square().mean()

    eyes = torch.tensor([[1.0, 2, 4], [-4, 1, 0]])
    tensors = [tensor.to(device).requires_grad_() for tensor in (torch.randn(30, 3), torch.rand(30, 3), eyes)]
    torch.compiler.reset()
    compiled = torch.compile(loss, fullgraph=True, dynamic=dynamic, backend="aot_eager")
    torch.testing.assert_close(*(torch.autograd.grad(f(*tensors), tensors) for f in (compiled, loss)))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@deterministic()
def test_autocast_changes_nothing(blend, scene, dtype, device):
    tensors, view = scene()
    tensors["features"] = tensors["features"].to(dtype)  # as a network under autocast gives them
    expected = outcome(tensors, view, blend, device)
    with torch.autocast(device.type, dtype):
        assert_same_bits(outcome(tensors, view, blend, device), expected)
    assert expected[0].dtype == torch.float32


@deterministic()
def test_runs_on_the_current_stream(blend, scene, device):
    if device.type != "cuda":
        pytest.skip("only CUDA has streams")
    tensors, view = scene(500)
    tensors = moved(tensors, device)
    expected = outcome(tensors, view, blend, device)
    late = {name: torch.zeros_like(tensor) for name, tensor in tensors.items()}
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        # A kernel on any other stream would run during this wait, and read zeros.
        torch.cuda._sleep(100_000_000)
        for name, tensor in tensors.items():
            late[name].copy_(tensor)
        actual = outcome(late, view, blend, device)
    torch.cuda.synchronize()
    assert_same_bits(actual, expected)


@deterministic()
def test_renders_from_several_threads_at_once(blend, scene, device):
    scenes = [scene(200 + 50 * number, width=60 + number, height=50) for number in range(4)]
    expected = [outcome(*made, blend, device) for made in scenes]
    with ThreadPoolExecutor(4) as pool:
        assert_same_bits(list(pool.map(lambda made: outcome(*made, blend, device), scenes * 3)), expected * 3)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="this platform cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_renders_in_workers_forked_after_a_threaded_render(threads):
    def picture(scene):
        return draw(*scene, pa.SoftmaxBlend()).image

    scenes = [random_scene(300, width=64, height=48) for _ in range(4)]
    threads(3)
    expected = [picture(scene) for scene in scenes]
    options = {"num_workers": 2, "multiprocessing_context": "fork", "timeout": 60}
    loader = torch.utils.data.DataLoader(scenes, batch_size=None, collate_fn=picture, **options)
    assert_same_bits(list(loader), expected)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="this platform cannot fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_renders_on_threads_of_its_own(threads):
    scene = random_scene(300, width=96, height=80)
    threads(3)
    expected = draw(*scene, pa.SoftmaxBlend()).image.numpy()

    def check():
        torch.set_num_threads(3)  # some builds of torch forget it in a child
        assert (draw(*scene, pa.SoftmaxBlend()).image.numpy() == expected).all()

    child = multiprocessing.get_context("fork").Process(target=check, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells a process that it was forked")
def test_renders_when_first_imported_after_a_fork():
    program = """
import os, signal, torch
torch.set_num_threads(3)
torch.ones(1_000_000).add_(1)  # starts the threads that the child will lack
if os.fork():
    raise SystemExit(os.waitstatus_to_exitcode(os.wait()[1]))
signal.alarm(120)
import pulsar_app as pa
spheres = pa.Spheres(torch.zeros(1, 3), 1.0, torch.ones(1, 1))
camera = pa.Camera.look_at((0, 0, 4), (0, 0, 0), width=96, height=80, near=1, far=9)
assert pa.render(spheres, camera, pa.NearestBlend()).alpha[40, 48] == 1
os._exit(0)
"""
    assert subprocess.run([sys.executable, "-c", program], env=environment(), check=False).returncode == 0


@deterministic()
def test_a_retained_graph_gives_the_same_gradients_again(blend, scene, device):
    tensors, view = scene()
    tensors = leaves(tensors, device)
    loss = draw(tensors, view, blend).image.square().sum()
    first = torch.autograd.grad(loss, list(tensors.values()), retain_graph=True)
    assert_same_bits(torch.autograd.grad(loss, list(tensors.values())), first)
    with pytest.raises(RuntimeError, match="second time"):
        loss.backward()


@deterministic()
def test_several_forwards_share_one_backward(blend, scene, device):
    tensors, view = scene()
    tensors = leaves(tensors, device)
    variables = list(tensors.values())

    def losses():
        return (draw(tensors, view | {"width": width}, blend).image.square().sum() for width in (37, 20, 50))

    apart = [torch.autograd.grad(loss, variables) for loss in losses()]
    together = torch.autograd.grad(sum(losses()), variables)
    torch.testing.assert_close(together, [sum(parts) for parts in zip(*apart, strict=True)], atol=1e-4, rtol=1e-5)


def test_an_input_changed_before_backward_is_refused(device):
    tensors, view = random_scene()
    tensors = leaves(tensors, device)
    image = draw(tensors, view, pa.SoftmaxBlend()).image
    tensors["positions"].detach().add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        image.sum().backward()


def test_inference_mode_draws_the_same(blend, scene, device):
    tensors, view = scene()
    tensors = leaves(tensors, device)
    with torch.inference_mode():
        image = draw(tensors, view, blend, top_k=1).image
    assert_same_bits(image, draw(tensors, view, blend).image.detach())


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_arguments_and_frames_pickle(blend, scene, duplicate, device):
    tensors, view = scene(projection="radial")
    arguments = (*spheres_and_camera(moved(tensors, device), view), blend)
    expected = pa.render(*arguments, top_k=2)
    actual = duplicate(pa.render(*duplicate(arguments), top_k=2))
    assert_same_bits(dataclasses.asdict(actual), dataclasses.asdict(expected))


@pytest.mark.parametrize("name", ["positions", "features", "pose", "background"])
def test_double_backward_raises(blend, scene, name, device):
    tensors, view = scene()
    tensors = leaves(tensors, device)
    loss = draw(tensors, view, blend).image.square().sum()
    (gradient,) = torch.autograd.grad(loss, tensors[name], create_graph=True)
    if name == "background":  # plain torch from the picture on, so its own derivative is true
        (second,) = torch.autograd.grad(gradient.sum(), tensors[name])
        torch.testing.assert_close(second, 2 * (1 - draw(tensors, view, blend).alpha).square().sum().expand(3))
    else:
        with pytest.raises(RuntimeError, match="double backward"):
            gradient.square().sum().backward()


@pytest.fixture
def threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


def test_deterministic_mode_gives_the_same_bits_on_any_number_of_threads(blend, scene, threads, device):
    tensors, view = scene(5000, width=90, height=70, radii=(0.01, 0.15))
    tensors["intrinsics"] = tensors["intrinsics"] * torch.tensor([[1], [1.1]])  # two views add to each gradient
    usual, runs = outcome(tensors, view, blend, device), []
    for count in (1, 2, 3, 3):
        threads(count)
        with deterministic():
            runs.append(outcome(tensors, view, blend, device))
    assert_same_bits(runs[1:], runs[:-1])
    for actual, expected in zip(runs[0], usual, strict=True):
        assert (actual - expected).double().norm() <= 1e-4 * expected.double().norm()
