"""Recovers a camera's pose from one picture of a known object."""

import argparse
import math
from dataclasses import replace
from pathlib import Path

import torch
from tqdm import trange

import pulsar_app as pa

BUNNY = Path(__file__).parents[1] / "scenes" / "bunny.ply"


def moved(camera: pa.Camera, motion: torch.Tensor) -> pa.Camera:
    """The camera after a rigid motion about the world's origin: an axis times an angle, then a shift."""
    x, y, z, *shift = motion
    zero = torch.zeros_like(x)
    twist = torch.stack([zero, -z, y, shift[0], z, zero, -x, shift[1], -y, x, zero, shift[2], *[zero] * 4])
    return replace(camera, world_to_camera=camera.world_to_camera @ torch.linalg.matrix_exp(twist.view(4, 4)))


def recover_pose(device: torch.device | str, steps: int = 150) -> dict[str, float]:
    positions = pa.load_points(BUNNY).positions[::8].to(device)
    spheres = pa.Spheres(positions, 0.08, (4 * positions).sin() / 2 + 0.5)
    blend = pa.AlphaBlend()  # Its outlines are soft, so they have gradients.
    truth = pa.Camera.look_at((1, 1, 3.5), (0, 0, 0), width=64, height=64, near=0.1, far=10).to(device)
    target = pa.render(spheres, truth, blend).image

    guess = moved(truth, torch.tensor([0.2, -0.35, 0.15, 0.2, -0.15, 0.3], device=device))
    motion = torch.zeros(6, device=device, requires_grad=True)
    optimizer = torch.optim.Adam([motion], lr=0.03)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for _ in trange(steps, disable=None):
        optimizer.zero_grad()
        (pa.render(spheres, moved(guess, motion), blend).image - target).square().mean().backward()
        optimizer.step()
        schedule.step()

    def degrees_off(camera: pa.Camera) -> float:
        chord = (camera.world_to_camera - truth.world_to_camera)[:3, :3].norm()
        return math.degrees(2 * math.asin(float(chord) / math.sqrt(8)))

    found = moved(guess, motion.detach())
    return {
        "degrees off at first": degrees_off(guess),
        "degrees off": degrees_off(found),
        "distance off": float((found.eye - truth.eye).norm()),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", help="cpu or cuda")
    for name, value in recover_pose(parser.parse_args().device).items():
        print(f"{name}: {value:.3g}")
