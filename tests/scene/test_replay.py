"""Frames with gradients that a GPU replays are those that it would have drawn."""

import copy
import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from unittest import mock

import pytest
import torch
from props import ball, camera, sunny
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint
from tqdm import tqdm

import pulsar_app as pa
from pulsar_app import native
from pulsar_app.scene import recording, replay, reuse

cuda = pytest.mark.skipif(bool(native.cuda_problem()), reason="needs a GPU")
COUNT = 400
VIEWS = [camera(eye, 48) for eye in [(0, 2, 4), (3, 1, 2), (-2, 1, 3)]]


@pytest.fixture(autouse=True)
def soon(monkeypatch):
    monkeypatch.setattr(replay, "_FRAMES_BEFORE_RECORDING", 1)
    monkeypatch.setattr(replay, "can_record", lambda: True)  # earlier tests leave idle threads


def learned(*shape):
    return (0.2 + 0.6 * torch.rand(shape, device="cuda")).requires_grad_()


def painted(**options):
    item = pa.SceneObject(ball(COUNT, "cuda"), material=pa.Material(learned(COUNT, 3), learned(COUNT), learned()))
    return pa.Scene([item], **options)


def with_lights():
    scene = painted(ground=True, exposure=learned())
    scene.lights = [
        pa.PointLight((2, 3, 2), color=learned(3), intensity=learned()),
        pa.AmbientLight(intensity=learned()),
    ]
    scene.objects[0].cloud.normals.requires_grad_()
    return scene


def with_splats(rotation=(0, 0, 0), **material):
    sizes, turns = torch.rand(COUNT, 3, device="cuda") / 8, torch.randn(COUNT, 4, device="cuda")
    cloud = pa.PointCloud(
        1.2 * ball(COUNT, "cuda").positions, harmonics=learned(COUNT, 4, 3), scales=sizes, rotations=turns
    )
    scene = painted()
    scene.objects.append(pa.SceneObject(cloud, material=pa.Material(**material), rotation=rotation))
    return scene


def with_a_host_tensor():
    return painted(exposure=torch.tensor(0.5, requires_grad=True))


def with_a_legend():
    scene = painted(legend=True)
    scene.objects.append(
        pa.SceneObject(scene.objects[0].cloud, material=pa.Material(pa.ColorBy("y")), translation=(1, 0, 0))
    )
    return scene


def with_sizes_in_pixels():
    scene = painted()
    scene.objects[0].radius = "3px"
    return scene


REPLAYED = {
    "plain": painted,
    "transparent": lambda: painted(background=None, ground=True, antialias=1),
    "exposed": lambda: painted(exposure=0.5, background=(0.2, 0.4, 0.6), eye_dome=1.0),
    "clipped": lambda: painted(clip=((-9, -9, -9), (0.5, 9, 9))),
    "panorama": lambda: painted(lights=[pa.EnvironmentLight()], background="environment"),
    "sky": lambda: painted(lights=[pa.EnvironmentLight(sunny().cuda(), shadows=True)], ground=True),
    "lights": with_lights,
    "splats": lambda: with_splats(unlit=True),
}
DRAWN = {
    "turned splats": lambda: with_splats((0, 30, 0), unlit=True),
    "host tensor": with_a_host_tensor,
    "background": lambda: painted(background=learned(3)),
    "legend": with_a_legend,
    "pixels": with_sizes_in_pixels,
    "lit splats": lambda: with_splats(unlit=False),
}


def leaves_of(scene):
    return [tensor for tensor in reuse.Inventory([scene]).tensors if tensor.requires_grad]


def loss_of(frame):
    pictures = [frame.image, frame.alpha, frame.depth, *([] if frame.background is None else [frame.background])]
    return sum(picture.sin().sum() for picture in pictures)


def gradients_of(loss, scene, **options):
    return torch.autograd.grad(loss, leaves_of(scene), allow_unused=True, materialize_grads=True, **options)


def is_replayed(frame):
    return "Replay" in frame.image.grad_fn.name()


def settled(scene, view=VIEWS[0], output="display"):
    for _ in range(3):
        frame = scene.render(view, output=output)  # as in a training loop, the last graph lives on
        gradients_of(loss_of(frame), scene)
    return scene


def assert_as_drawn(frame, scene, view, output="display", **options):
    fresh = copy.deepcopy(scene)
    expected = fresh.render(view, output=output)
    assert_close(vars(frame), vars(expected), atol=1e-4, rtol=1e-4)
    for name, picture in vars(frame).items():
        assert picture is None or picture.requires_grad == getattr(expected, name).requires_grad, name
    gradients = gradients_of(loss_of(frame), scene, **options)
    assert any(gradient.any() for gradient in gradients)
    assert_close(gradients, gradients_of(loss_of(expected), fresh), atol=1e-3, rtol=1e-3)


@cuda
@pytest.mark.parametrize("output", ["display", "linear", "color"])
@pytest.mark.parametrize("kind", [*REPLAYED, *DRAWN])
def test_cuda_replays_follow_the_camera(kind, output):
    scene = settled((REPLAYED | DRAWN)[kind](), output=output)
    for view in VIEWS[1], VIEWS[2].to("cuda"):
        frame = scene.render(view, output=output)
        assert kind in DRAWN or is_replayed(frame)
        assert_as_drawn(frame, scene, view, output)


@cuda
@pytest.mark.parametrize("kind", REPLAYED)
def test_cuda_replays_follow_a_step_of_any_tensor(kind):
    scene = REPLAYED[kind]()
    for leaf in leaves_of(scene):
        settled(scene)
        leaf.data.copy_(0.7 * leaf.flip(0))
        frame = scene.render(VIEWS[0])
        assert is_replayed(frame) or kind != "plain"
        assert_as_drawn(frame, scene, VIEWS[0])


@cuda
@pytest.mark.parametrize(
    "view",
    [pa.Camera.stack(VIEWS), camera(size=40, projection="orthographic"), replace(VIEWS[0], near=4.0), None],
    ids=["batch", "orthographic", "near", "framing"],
)
def test_cuda_records_again_for_another_kind_of_camera(view):
    scene = settled(painted())
    assert_as_drawn(scene.render(view), scene, view)
    frame = settled(scene, view).render(view)
    assert is_replayed(frame)
    assert_as_drawn(frame, scene, view)


@cuda
def test_cuda_frames_that_await_their_backward_passes_keep_their_own():
    scene = settled(painted())
    frames = [scene.render(view) for view in VIEWS]
    assert list(map(is_replayed, frames)) == [True, False, False]
    for keeps in True, False:
        assert not is_replayed(scene.render(VIEWS[1]))
        for frame, view in zip(frames, VIEWS, strict=True):
            assert_as_drawn(frame, scene, view, retain_graph=keeps)
    assert all(is_replayed(scene.render(view)) for view in VIEWS)
    with pytest.raises(RuntimeError, match="a second time"):
        loss_of(frames[0]).backward()


@cuda
def test_cuda_replays_leave_earlier_results_alone():
    scene = settled(painted())
    frame = scene.render(VIEWS[0])
    results = frame.image, *gradients_of(loss_of(frame), scene)
    copies = [result.clone() for result in results]
    settled(scene, VIEWS[1])
    assert is_replayed(frame) and all(map(torch.equal, results, copies))


@cuda
def test_cuda_replays_outlast_what_else_is_drawn_from_the_scene():
    scene = settled(painted(ground=True))
    other = pa.scene.scene.snapshot(scene)
    other.lights, other.background = [pa.DirectionalLight((1, -1, 0))], (1, 0, 0)
    other.render(camera(size=64))
    torch.cuda.empty_cache()
    frame = scene.render(VIEWS[1])
    assert is_replayed(frame)
    assert_as_drawn(frame, scene, VIEWS[1])


@cuda
def test_cuda_refuses_a_backward_pass_after_a_write_only_to_what_it_reads():
    scene = settled(painted())
    item, frame = scene.objects[0], scene.render(VIEWS[0])
    item.material.color.detach().mul_(0.5)
    gradients_of(loss_of(frame), scene, retain_graph=True)
    item.cloud.positions.mul_(0.5)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss_of(frame).backward()
    assert is_replayed(frame)


@cuda
def test_cuda_calls_hooks_only_for_the_gradients_of_frames():
    scene = painted()
    material = scene.objects[0].material
    material.color.register_hook(used := mock.Mock(return_value=None))
    material.roughness.register_hook(unused := mock.Mock(return_value=None))
    for _ in range(4):
        frame = scene.render(VIEWS[0], output="color")
        frame.image.sum().backward()
    assert is_replayed(frame) and (used.call_count, unused.call_count) == (4, 0)


@cuda
def test_cuda_replays_refuse_a_double_backward():
    scene = settled(painted())
    frame = scene.render(VIEWS[0])
    gradient, *_ = gradients_of(frame.image.sum(), scene, create_graph=True)
    with pytest.raises(RuntimeError, match="differentiate twice"):
        gradient.square().sum().backward()


@cuda
def test_cuda_draws_for_checkpointing_and_for_a_learned_camera():
    scene = settled(painted())
    expected = gradients_of(loss_of(scene.render(VIEWS[1])), scene)
    loss = checkpoint(lambda: loss_of(scene.render(VIEWS[1])), use_reentrant=False)
    assert_close(gradients_of(loss, scene), expected, atol=1e-3, rtol=1e-3)
    pose = VIEWS[0].world_to_camera.clone().requires_grad_()
    loss_of(scene.render(replace(VIEWS[0], world_to_camera=pose))).backward()
    assert pose.grad.any()


@cuda
def test_cuda_replays_on_any_stream_and_repeatably_when_asked():
    scene = settled(painted())
    torch.cuda.synchronize()
    torch.use_deterministic_algorithms(True)
    try:
        with torch.cuda.stream(torch.cuda.Stream()), torch.autocast("cuda"):
            settled(scene)
            frame = scene.render(VIEWS[0])
            assert is_replayed(frame)
            first = gradients_of(loss_of(frame), scene)
            assert all(map(torch.equal, first, gradients_of(loss_of(scene.render(VIEWS[0])), scene)))
    finally:
        torch.use_deterministic_algorithms(False)


@cuda
def test_cuda_draws_on_where_a_recording_is_too_large_or_fails(monkeypatch):
    with mock.patch.object(recording, "_LARGEST_SHARE", 1e-9):
        assert not is_replayed(settled(painted()).render(VIEWS[0]))
    monkeypatch.setattr(recording, "Recording", mock.Mock(side_effect=torch.OutOfMemoryError("out of memory")))
    with pytest.warns(UserWarning, match="CUDA graph.*out of memory") as caught:
        scene = settled(settled(painted()))
    assert len(caught) == 1
    assert_as_drawn(scene.render(VIEWS[0]), scene, VIEWS[0])


@cuda
def test_a_cuda_recording_goes_with_its_scene_and_its_last_backward_pass():
    scene = settled(painted())
    gc.disable()
    try:
        held, loss = weakref.ref(reuse._kept[scene]._replayer._recording), loss_of(scene.render(VIEWS[0]))
        del scene
        assert held() is not None
        loss.backward()
        assert held() is None
    finally:
        gc.enable()


def test_nothing_is_recorded_beside_another_thread_or_replayed_in_one():
    with ThreadPoolExecutor(1) as pool:
        assert not pool.submit(recording.can_replay).result() and not recording.can_record()


def test_a_progress_bar_does_not_prevent_a_recording():
    with tqdm(), mock.patch("threading.enumerate", return_value=[threading.main_thread(), tqdm.monitor]):
        assert recording.can_record()


def test_nothing_is_replayed_while_autograd_is_watched():
    for watching in torch.autograd.graph.save_on_cpu, lambda: torch.autograd.set_detect_anomaly(True):
        with watching():
            assert not recording.can_replay()
        assert recording.can_replay()
