"""The operations beside the renderer never wait for the GPU, and can be captured in a CUDA graph."""

import contextlib

import pytest
import torch
from operations import deterministic, no_waiting
from torch.testing import assert_close

import pulsar_app as pa
from pulsar_app import native

pytestmark = pytest.mark.skipif(native.cuda_problem() is not None, reason="needs a GPU")

# Each is a function of one tensor [4, 4, 3].
OPERATIONS = {
    "spherical_harmonics": lambda x: pa.shading.spherical_harmonics(x, x[0]),
    "pbr_bsdf": lambda x: pa.shading.pbr_bsdf(x[0], x[1], x[2], x[3], x[0] + 3, x[1] + 2),
    "warp_affine": lambda x: pa.imaging.warp_affine(x, x[0, :2], (5, 6)),
    "rotate90": lambda x: pa.imaging.rotate90(x),
}


def step(operation, x):
    x = x.detach().requires_grad_()
    values = operation(x)
    return values.detach(), torch.autograd.grad(values.square().sum(), x)[0]


@pytest.mark.parametrize("mode", [contextlib.nullcontext, deterministic])
@pytest.mark.parametrize("name", OPERATIONS)
def test_a_replay_follows_its_input(name, mode):
    x, graph = torch.rand(4, 4, 3, device="cuda"), torch.cuda.CUDAGraph()
    with mode():
        with no_waiting():
            step(OPERATIONS[name], x)
        with torch.cuda.graph(graph):
            results = step(OPERATIONS[name], x)
    for _ in range(2):
        x.uniform_()
        graph.replay()
        assert_close(results, step(OPERATIONS[name], x), atol=1e-4, rtol=1e-4)


def test_reduce_overhead_gives_the_eager_values_and_gradients():
    def everything(x):
        return torch.cat([operation(x).flatten() for operation in OPERATIONS.values()])

    torch.compiler.reset()
    compiled = torch.compile(everything, fullgraph=True, mode="reduce-overhead")
    for _ in range(4):  # it warms up, records and then replays
        x = torch.rand(4, 4, 3, device="cuda")
        torch.compiler.cudagraph_mark_step_begin()
        assert_close(step(compiled, x), step(everything, x), atol=1e-4, rtol=1e-4)
