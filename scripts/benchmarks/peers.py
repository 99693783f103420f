"""Other renderers as black boxes on our workloads.

They seldom install beside a current torch, so this file also runs as a script, without pulsar_app, under the Python
(3.9 or later) that PULSAR_PEER_PYTHON names.
"""

from __future__ import annotations

import importlib.util
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch

from benchmarks.timing import forward_and_backward, wall_time

OPACITY = 0.9

Draw = Callable[[torch.Tensor, torch.Tensor, torch.Tensor], torch.Tensor]


def times(workload: Any) -> dict[str, float]:
    """Milliseconds by subject, for the peers that are installed."""
    python = os.environ.get("PULSAR_PEER_PYTHON")
    if python is None:
        return _time_here(workload)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "workload.pt"
        torch.save(vars(workload), path)
        command = [python, "-m", "benchmarks.peers", str(path)]
        result = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(f"the peers failed under {python}: {result.stderr.strip()}")
    return json.loads(result.stdout.splitlines()[-1])


def _time_here(workload: Any) -> dict[str, float]:
    device = workload.positions.device
    peers = {}
    if importlib.util.find_spec("pytorch3d"):
        peers["Pulsar"] = _pulsar(workload)
    if importlib.util.find_spec("gsplat") and device.type == "cuda":
        peers["gsplat"] = _gsplat(workload)
    inputs = workload.positions, workload.radii, workload.features
    return {
        f"{peer} {name}": wall_time(call, device)
        for peer, draw in peers.items()
        for name, call in forward_and_backward(draw, inputs, lambda image: image).items()
    }


def _pulsar(workload: Any) -> Draw:
    from pytorch3d.renderer.points.pulsar import Renderer

    count, channels = workload.features.shape
    renderer = Renderer(workload.width, workload.height, count, n_channels=channels).to(workload.positions.device)
    camera = workload.positions.new_tensor([0, 0, 0, 0, 0, 0, 1, workload.width / workload.focal])
    y_up, black = camera.new_tensor([1, -1, 1]), camera.new_zeros(channels)
    settings = {"min_depth": workload.near, "bg_col": black, "percent_allowed_difference": workload.tolerance}

    def draw(positions: torch.Tensor, radii: torch.Tensor, features: torch.Tensor) -> torch.Tensor:
        tensors = [positions * y_up, features, radii, camera]
        if workload.views > 1:
            tensors = [tensor.expand(workload.views, *tensor.shape) for tensor in tensors]
        return renderer(*tensors, workload.gamma, workload.far, **settings)

    return draw


def _gsplat(workload: Any) -> Draw:
    from gsplat import rasterization

    new, width, height, focal = workload.positions.new_tensor, workload.width, workload.height, workload.focal
    poses = torch.eye(4).to(workload.positions).repeat(workload.views, 1, 1)
    intrinsics = new([[focal, 0, width / 2], [0, focal, height / 2], [0, 0, 1]]).repeat(workload.views, 1, 1)
    unturned, opacities = new([1, 0, 0, 0]).repeat(len(workload.radii), 1), torch.full_like(workload.radii, OPACITY)

    def draw(positions: torch.Tensor, radii: torch.Tensor, features: torch.Tensor) -> torch.Tensor:
        scales = (radii / 3)[:, None].expand(-1, 3)
        return rasterization(positions, unturned, scales, opacities, features, poses, intrinsics, width, height)[0]

    return draw


if __name__ == "__main__":
    print(json.dumps(_time_here(SimpleNamespace(**torch.load(sys.argv[1], weights_only=True)))))
