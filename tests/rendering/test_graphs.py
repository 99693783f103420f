"""A render never waits for the GPU, so CUDA graphs can hold it."""

import pytest
import torch
from clouds import EXACT_BLENDS, draw, leaves, moved, random_gaussians, random_scene
from operations import deterministic, no_waiting

import pulsar_app as pa
from pulsar_app import native
from pulsar_app.rendering.renderer import render_harmonics

pytestmark = pytest.mark.skipif(bool(native.cuda_problem()), reason="needs a GPU")

every_kind = pytest.mark.parametrize(
    ("make", "blend"),
    [(random_gaussians, pa.AlphaBlend()), *((random_scene, blend) for blend in EXACT_BLENDS.values())],
    ids=[f"cuda-{name}" for name in ("gaussians", *EXACT_BLENDS)],
)


def both_passes(tensors, view, blend):
    with torch.no_grad():
        alone = draw(tensors, view, blend).image
    frame = draw(tensors, view, blend, top_k=2)
    variables = [tensor for tensor in tensors.values() if torch.is_tensor(tensor) and tensor.requires_grad]
    gradients = torch.autograd.grad(frame.image.square().sum() + frame.depth.sum(), variables)
    return alone, frame.image.detach(), frame.hits.index, *gradients


@every_kind
@pytest.mark.filterwarnings("ignore:Synchronization debug mode")
def test_the_host_runs_ahead_of_the_gpu(make, blend):
    """With a camera on the CPU and a plain colour for a background, which both have to be copied."""
    tensors, view = make(500)
    camera = {name: tensors.pop(name) for name in ("pose", "intrinsics")}
    tensors = leaves(tensors, "cuda") | camera | {"background": (0.1, 0.2, 0.3)}
    both_passes(tensors, view, blend)
    busy = torch.cuda.Event()
    torch.cuda._sleep(2_000_000_000)
    busy.record()
    with no_waiting():
        both_passes(tensors, view, blend)
    assert not busy.query()  # torch's check does not see inside the core


@every_kind
@deterministic()
def test_a_graph_is_right_after_the_primitives_move_grow_and_leave(make, blend):
    tensors, view = make(40_000, width=200, height=150, radii=(0.002, 0.02))
    tensors = leaves(tensors, "cuda") | {"background": (0.1, 0.2, 0.3)}
    sizes = tensors.get("scales", tensors.get("radii"))
    with torch.cuda.stream(torch.cuda.Stream()):
        both_passes(tensors, view, blend)
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        replayed = both_passes(tensors, view, blend)

    changes = [
        lambda: tensors["positions"].add_(0.3 * torch.randn_like(tensors["positions"])),
        lambda: tensors["intrinsics"][:2].mul_(0.02),  # all in a few pixels
        lambda: (tensors["intrinsics"][:2].mul_(50), sizes.mul_(150)),  # each fills much of the screen
        lambda: tensors["pose"][2, 3].sub_(100),  # behind the camera
    ]
    for change in changes:
        with torch.no_grad():
            change()
        graph.replay()
        torch.testing.assert_close(replayed, both_passes(tensors, view, blend), atol=0, rtol=0)


@every_kind
def test_harmonics_are_ready_for_the_blend_in_a_graph_too(make, blend):
    """Their kernel runs beside the binning, and with this many either may end first."""
    tensors, view = make(300_000, width=200, height=150, radii=(0.002, 0.02))
    tensors = moved(tensors, "cuda") | {"features": torch.zeros(300_000, 48, device="cuda")}
    draw(tensors, view, blend, render_harmonics)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        replayed = draw(tensors, view, blend, render_harmonics).image

    for zoom in (1, 20):
        tensors["intrinsics"][:2] *= zoom
        tensors["features"][:, :3].uniform_(-1, 1)
        colors = pa.shading.spherical_harmonics(tensors["features"].view(-1, 16, 3), tensors["positions"]) + 0.5
        expected = draw(tensors | {"features": colors}, view, blend).image
        graph.replay()
        for image in (replayed, draw(tensors, view, blend, render_harmonics).image):
            torch.testing.assert_close(image, expected, atol=1e-5, rtol=0)


@every_kind
@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")
def test_reduce_overhead_trains_to_the_same_loss(make, blend):
    tensors, view = make(300)
    tensors = moved(tensors, "cuda")
    target = draw(tensors | {"features": 1 - tensors["features"]}, view, blend).image

    def loss_of(variables):
        return (draw(tensors | variables, view, blend).image - target).square().mean()

    def losses(function):
        variables = leaves({name: tensors[name].clone() for name in ("positions", "features")}, "cuda")
        groups = [{"params": [variables["positions"]], "lr": 1e-4}, {"params": [variables["features"]], "lr": 0.05}]
        optimizer = torch.optim.Adam(groups)
        for _ in range(20):
            optimizer.zero_grad()
            loss = function(variables)
            loss.backward()
            optimizer.step()
            yield loss.item()

    torch.compiler.reset()
    eager, graphed = list(losses(loss_of)), list(losses(torch.compile(loss_of, mode="reduce-overhead", fullgraph=True)))
    assert eager[-1] < eager[0] / 4
    assert graphed == pytest.approx(eager, rel=0.02)
