"""Rendering with each blend, beside PyTorch3D's Pulsar and gsplat where they are installed."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import torch
from torch import Tensor

import pulsar_app as pa
from benchmarks import peers
from benchmarks.timing import Row, Wanted, forward_and_backward, wall_time, working_megabytes
from benchmarks.workloads import WORKLOADS, Workload

# Milliseconds on an H100: softmax forward, softmax forward+backward, and alpha forward+backward.
_TARGETS = {
    "surface-15k": (0.25, 0.6, 0.54),
    "surface-250k": (0.35, 0.8, 0.9),
    "surface-1m": (0.6, 1.2, 1.995),
    "surface-10m-1080p": (3, 6, 12.6),
    "features-32": (0.7, 1.7, 2.805),
    "batch-16": (0.35, 0.8, 0.875),
    "volume-1m": (2.5, 5, 5.65),
}
_NEAREST_ONLY_TARGETS = {"surface-100m-1080p": 6.0}
_CPU_SPEEDUPS = {"cpu-surface-15k": 100, "cpu-surface-250k": 400}  # over Pulsar's forward+backward in the same run


class _Doubling(torch.autograd.Function):
    """The least that an operation written in Python can cost on this host."""

    @staticmethod
    def forward(ctx: object, value: Tensor) -> Tensor:
        return value * 2

    @staticmethod
    def backward(ctx: object, gradient: Tensor) -> Tensor:
        return gradient * 2


def run(device: torch.device, wanted: Wanted) -> Iterator[Row]:
    if device.type == "cuda" and wanted("floor"):
        calls = forward_and_backward(_Doubling.apply, [torch.ones(1, device=device)], lambda result: result)
        yield from (Row("floor", f"x * 2 {name}", wall_time(c, device)) for name, c in calls.items())
    for case, make in WORKLOADS.items():
        if not wanted(case) or (case in _CPU_SPEEDUPS) != (device.type == "cpu"):
            continue
        workload = make().to(device)
        if case in _NEAREST_ONLY_TARGETS:
            yield from _rows(case, "nearest", workload, _NEAREST_ONLY_TARGETS[case])
            continue
        forward, both, alpha = _TARGETS.get(case, (None, None, None))
        if case in _TARGETS or case in _CPU_SPEEDUPS:
            for subject, milliseconds in peers.times(workload).items():
                yield Row(case, subject, milliseconds)
                if case in _CPU_SPEEDUPS and subject == "Pulsar forward+backward":
                    both = milliseconds / _CPU_SPEEDUPS[case]
        yield from _rows(case, "softmax", workload, forward, both)
        yield from _rows(case, "alpha", workload, None, alpha)
        yield from _rows(case, "nearest", workload, None)


def drawing(workload: Workload, blend_name: str) -> Callable[[Tensor, Tensor, Tensor], pa.Frame]:
    """A function of positions, radii and features."""
    camera = workload.camera()
    blends: dict[str, pa.SoftmaxBlend | pa.AlphaBlend | pa.NearestBlend] = {
        "softmax": pa.SoftmaxBlend(workload.gamma, workload.tolerance),
        "alpha": pa.AlphaBlend(),
        "nearest": pa.NearestBlend(),
    }
    opacities = torch.full_like(workload.radii, peers.OPACITY) if blend_name == "alpha" else None
    blend = blends[blend_name]
    return lambda positions, radii, features: pa.render(
        pa.Spheres(positions, radii, features, opacities), camera, blend
    )


def _rows(case: str, blend_name: str, workload: Workload, *targets: float | None) -> Iterator[Row]:
    """Forward, and forward+backward if there is a second target."""
    draw, device = drawing(workload, blend_name), workload.positions.device
    inputs = workload.positions, workload.radii, workload.features
    calls = forward_and_backward(draw, inputs, lambda frame: frame.image)
    for (name, call), target in zip(calls.items(), targets, strict=False):
        yield Row(case, f"{blend_name} {name}", wall_time(call, device), target, working_megabytes(call, device))
    if device.type == "cuda" and case in _TARGETS and len(targets) > 1:
        with torch.autograd.set_multithreading_enabled(False):
            milliseconds = wall_time(calls["forward+backward"], device)
        yield Row(case, f"{blend_name} both, one host thread", milliseconds)
    if blend_name == "softmax" and case in _TARGETS:
        exact = drawing(replace(workload, tolerance=0), blend_name)(*inputs).image
        decibels = -10 * float((draw(*inputs).image - exact).square().mean().log10())
        print(f"{case:28}softmax is within {decibels:.1f} dB of tolerance=0")
