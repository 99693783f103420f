"""Moves a ball of spheres until its silhouettes are the bunny's."""

import argparse
from pathlib import Path

import torch
from tqdm import trange

import pulsar_app as pa

BUNNY = Path(__file__).parents[1] / "scenes" / "bunny.ply"


def silhouettes(positions: torch.Tensor, cameras: pa.Camera) -> torch.Tensor:
    """`[views, H, W]`. The alpha blend's outlines are soft, so they have gradients."""
    return pa.render(pa.Spheres(positions, 0.1, torch.ones_like(positions)), cameras, pa.AlphaBlend()).alpha


def fit_silhouettes(device: torch.device | str, steps: int = 100) -> dict[str, float]:
    torch.manual_seed(0)
    eyes = 4 * torch.nn.functional.normalize(torch.randn(16, 3))
    cameras = pa.Camera.look_at(eyes, (0, 0, 0), width=48, height=48, near=0.1, far=10).to(device)
    train, held_out = cameras[:12], cameras[12:]
    bunny = pa.load_points(BUNNY).positions[::8].to(device)
    targets = silhouettes(bunny, train)

    positions = (0.6 * torch.nn.functional.normalize(torch.randn(1000, 3))).to(device).requires_grad_()

    def overlap() -> float:
        found, true = silhouettes(positions.detach(), held_out) > 0.5, silhouettes(bunny, held_out) > 0.5
        return float((found & true).sum() / (found | true).sum())

    at_first = overlap()
    optimizer = torch.optim.Adam([positions], lr=0.03)
    for _ in trange(steps, disable=None):
        optimizer.zero_grad()
        (silhouettes(positions, train) - targets).square().sum().backward()
        optimizer.step()
    return {"held-out IoU at first": at_first, "held-out IoU": overlap()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", help="cpu or cuda")
    for name, value in fit_silhouettes(parser.parse_args().device).items():
        print(f"{name}: {value:.3g}")
