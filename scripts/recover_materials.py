"""Recovers the bunny's colour and roughness, and the light's direction, from one shaded picture."""

import argparse
from pathlib import Path

import torch
from tqdm import trange

import pulsar_app as pa

BUNNY = Path(__file__).parents[1] / "scenes" / "bunny.ply"


def recover_materials(device: torch.device | str, steps: int = 120) -> dict[str, float]:
    bunny = pa.SceneObject(pa.load_points(BUNNY)[::8].to(device), radius=0.06)
    scene = pa.Scene([bunny])
    camera = pa.Camera.look_at((0, 0.5, 3.2), (0, 0, 0), width=48, height=48, near=0.1, far=10)

    def picture(color: torch.Tensor, roughness: torch.Tensor, direction: torch.Tensor) -> torch.Tensor:
        bunny.material = pa.Material(color=color, roughness=roughness)
        scene.lights = [pa.DirectionalLight(direction=direction, intensity=3.0)]
        return scene.render(camera, output="linear").image

    truth = [torch.tensor(value, device=device) for value in ([0.8, 0.4, 0.2], 0.4, [-0.6, -0.48, -0.64])]
    target = picture(*truth)

    found = [torch.tensor(value, device=device, requires_grad=True) for value in ([0.5] * 3, 0.7, [0.0, 0, -1])]
    color, roughness, direction = found
    optimizer = torch.optim.Adam(found, lr=0.04, betas=(0.8, 0.9))
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for _ in trange(steps, disable=None):
        optimizer.zero_grad()
        (picture(*found) - target).abs().mean().backward()
        optimizer.step()
        schedule.step()
        with torch.no_grad():
            color.clamp_(0, 1)
            roughness.clamp_(0.1, 1)
            direction /= direction.norm()

    names = ("colour error", "roughness error", "light direction error")
    return {name: float((a.detach() - b).abs().max()) for name, a, b in zip(names, found, truth, strict=True)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", help="cpu or cuda")
    for name, value in recover_materials(parser.parse_args().device).items():
        print(f"{name}: {value:.3g}")
