"""The shading and image operations, against plain torch. Targets are for an H100; the CPU runs smaller cases."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.timing import Row, Wanted, device_time
from pulsar_app import imaging, shading
from pulsar_app.reference import imaging as imaging_twins
from pulsar_app.reference import shading as shading_twins

Operation = Callable[..., Tensor]
Workload = tuple[Operation, Operation, Sequence[Tensor]]  # ours, the baseline, and their inputs
Case = tuple[Callable[[torch.device], Workload], Sequence[float | None]]  # targets: forward, and maybe with backward


def _bsdf(device: torch.device, shape: Sequence[int]) -> Workload:
    return shading.pbr_bsdf, shading_twins.pbr_bsdf, [torch.rand(*shape, 3, device=device) for _ in range(6)]


def _harmonics(device: torch.device, spheres: int) -> Workload:
    inputs = torch.randn(spheres, 16, 3, device=device), torch.randn(spheres, 3, device=device)
    return shading.spherical_harmonics, shading_twins.spherical_harmonics, inputs


def _warp(device: torch.device, shape: Sequence[int], size: tuple[int, int]) -> Workload:
    """Turns NCHW images by 12 degrees about their centres, and scales them to the new size."""
    count, channels, height, width = shape
    cosine, sine = math.cos(math.radians(12)), math.sin(math.radians(12))
    normalised = torch.tensor([[cosine, -sine * height / width, 0], [sine * width / height, cosine, 0], [0, 0, 1]])
    to_input, to_output = _to_pixels(height, width).to(device), _to_pixels(*size).to(device)
    matrix = (to_input @ normalised.to(device) @ to_output.inverse())[:2].repeat(count, 1, 1)
    theta = normalised[:2].to(device).repeat(count, 1, 1)

    def plain(images: Tensor) -> Tensor:
        grid = functional.affine_grid(theta, [count, channels, *size], align_corners=False)
        return functional.grid_sample(images, grid, padding_mode="border", align_corners=False)

    ours = functools.partial(imaging.warp_affine, matrix=matrix, size=size, layout="NCHW")
    return ours, plain, [torch.rand(shape, device=device)]


def _to_pixels(height: int, width: int) -> Tensor:
    """From grid_sample's coordinates."""
    return torch.tensor([[width / 2, 0, (width - 1) / 2], [0, height / 2, (height - 1) / 2], [0, 0, 1]])


def _rotation(device: torch.device, shape: Sequence[int]) -> Workload:
    return imaging.rotate90, imaging_twins.rotate90, [torch.randint(2**31, shape, dtype=torch.int32, device=device)]


_GPU_CASES: dict[str, Case] = {
    "bsdf-16x512x512": (lambda device: _bsdf(device, (16, 512, 512)), (0.125, 0.40)),
    "bsdf-1x2048x2048": (lambda device: _bsdf(device, (1, 2048, 2048)), (0.125, 0.40)),
    "bsdf-1x512x512": (lambda device: _bsdf(device, (1, 512, 512)), (0.036, 0.25)),
    "harmonics-100k": (lambda device: _harmonics(device, 100_000), (None, None)),
    "harmonics-500k": (lambda device: _harmonics(device, 500_000), (None, None)),
    "warp-16x3x1080x1920": (lambda device: _warp(device, (16, 3, 1080, 1920), (1080, 1920)), (0.5, None)),
    "warp-512x1x100x100": (lambda device: _warp(device, (512, 1, 100, 100), (112, 112)), (0.06, None)),
    "rotate-16x1080x1920x3": (lambda device: _rotation(device, (16, 1080, 1920, 3)), (0.33,)),
    "rotate-3x1001x978x3": (lambda device: _rotation(device, (3, 1001, 978, 3)), (0.04,)),
}
_CPU_CASES: dict[str, Case] = {
    "cpu-bsdf-800x800": (lambda device: _bsdf(device, (800, 800)), (None, None)),
    "cpu-harmonics-100k": (lambda device: _harmonics(device, 100_000), (None, None)),
    "cpu-warp-2x3x1080x1920": (lambda device: _warp(device, (2, 3, 1080, 1920), (1080, 1920)), (None, None)),
    "cpu-rotate-3x1001x978x3": (lambda device: _rotation(device, (3, 1001, 978, 3)), (None,)),
}


def run(device: torch.device, wanted: Wanted) -> Iterator[Row]:
    for name, (build, targets) in (_GPU_CASES if device.type == "cuda" else _CPU_CASES).items():
        if not wanted(name):
            continue
        ours, plain, inputs = build(device)
        for (label, measure), target in zip(_PASSES.items(), targets, strict=False):
            yield Row(name, f"pulsar_app {label}", measure(ours, inputs), target)
            yield Row(name, f"plain torch {label}", measure(plain, inputs))
        if device.type == "cuda" and len(targets) > 1:
            # Autograd hands every CUDA backward to another thread, which can take longer than the kernels do.
            with torch.autograd.set_multithreading_enabled(False):
                milliseconds = _forward_and_backward(ours, inputs)
            yield Row(name, "pulsar_app both, one host thread", milliseconds)


def _forward(operation: Operation, inputs: Sequence[Tensor]) -> float:
    return device_time(lambda: operation(*inputs), inputs[0].device)


def _forward_and_backward(operation: Operation, inputs: Sequence[Tensor]) -> float:
    leaves = [tensor.detach().requires_grad_() for tensor in inputs]
    upstream = torch.randn_like(operation(*inputs))
    return device_time(lambda: torch.autograd.grad(operation(*leaves), leaves, upstream), inputs[0].device)


_PASSES = {"forward": _forward, "forward+backward": _forward_and_backward}
