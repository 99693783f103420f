"""Works out once what each primitive sees of the sky and of its neighbours, for panoramas that cast shadows."""

import math
from collections.abc import Sequence
from dataclasses import fields
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from pulsar_app.scene.drawing import appearance
from pulsar_app.scene.drawing.features import is_uniform
from pulsar_app.scene.resolved.bounds import Bounds
from pulsar_app.scene.resolved.geometry import Geometry
from pulsar_app.scene.resolved.neighbours import unpacked
from pulsar_app.scene.resolved.objects import ResolvedObject
from pulsar_app.scene.resolved.scene import ResolvedScene
from pulsar_app.scene.subsets import sampled, shares_of
from pulsar_app.shading import baked_light
from pulsar_app.shading.bounce import blocker_radiance, choose_emitters
from pulsar_app.shading.color import srgb_to_linear
from pulsar_app.shading.sky_visibility import Probes, SkyView, view_sky
from pulsar_app.shading.suns import SkySamples
from pulsar_app.shading.vectors import on_device

MOST_PROBES = 100_000  # beyond this, primitives that are close together share one
_CELL_BITS = 21  # for each axis of a cell's key


class ObjectProbes(NamedTuple):
    probes: Probes
    primitives: Tensor  # one that each probe stands for, [M]
    owners: Tensor  # the probe of each primitive, [N]


@torch.no_grad()  # or the memo would watch copies of learned colours, and miss a step to them
def bake(
    scene: ResolvedScene, objects: Sequence[ResolvedObject], bounds: Bounds, samples: SkySamples
) -> dict[ResolvedObject, Tensor]:
    """The baked light `[N, 10]` of each lit object's primitives. Each step is kept until its own inputs change."""
    if not any(item.count for item in objects):
        return {}
    keep = scene.memo.constant
    budgets = shares_of(MOST_PROBES, [item.count for item in objects])
    parts = [
        item.memo.constant(probes_of, item.geometry, _normals(item), item.thickness, budget)
        for item, budget in zip(objects, budgets, strict=True)
    ]
    probes = keep(_joined, [part.probes for part in parts])
    view = keep(view_sky, probes, bounds.centre, bounds.radius, samples)
    colors = [appearance.mean_colors(item, scene) for item in objects]
    values = keep(with_bounce, parts, probes, view, colors)
    return {
        item: item.memo.constant(torch.index_select, its_values, 0, part.owners, slot="baked")
        for item, part, its_values in zip(objects, parts, values, strict=True)
        if not item.unlit
    }


def _normals(item: ResolvedObject) -> Tensor | None:
    """Vectors `[N, 3]`, axes `[N, 6]`, or None for balls."""
    if item.normals == "spheres":
        return None
    values = appearance.normal_values(item, item.count)
    return values["normal"] if "normal" in values else values["axis"]


def probes_of(geometry: Geometry, normals: Tensor | None, thickness: float, budget: int) -> ObjectProbes:
    """At most `budget` probes for one object."""
    spheres = geometry.as_blockers()
    radii = spheres.radii.expand(len(spheres.positions))
    is_drawn = spheres.positions.isfinite().all(1) & radii.isfinite()
    positions, radii = spheres.positions.where(is_drawn[:, None], 0), radii.where(is_drawn, 0).clamp_min(0)
    primitives = owners = torch.arange(len(positions), device=positions.device)
    if len(positions) > budget:
        owners, count, side = _cells(positions, is_drawn, budget)
        primitives = owners.new_zeros(count).scatter_reduce_(0, owners, primitives, "amax")
        sums = positions.new_zeros(count, 4, dtype=torch.float64)
        sums.index_add_(0, owners, functional.pad(positions, (0, 1), value=1).double())
        positions = (sums[:, :3] / sums[:, 3:]).float()
        # A cell blocks as much light as its primitives do together, up to what closes the gaps to its neighbours.
        areas = radii.new_zeros(count).index_add_(0, owners, radii.square())
        largest = radii.new_zeros(count).scatter_reduce_(0, owners, radii, "amax")
        radii = torch.maximum(areas.sqrt().clamp_max(0.75 * side), largest)
    are_oriented = torch.full_like(radii, normals is not None and normals.shape[1] == 3, dtype=torch.bool)
    if normals is None:
        return ObjectProbes(
            Probes(positions, radii, torch.zeros_like(positions), radii, are_oriented), primitives, owners
        )
    clearance = radii.clamp_min(max(thickness, float(sampled(radii).quantile(0.9))))
    probes = Probes(positions, radii, _directions(normals[primitives]), clearance, are_oriented)
    return ObjectProbes(probes, primitives, owners)


def _cells(positions: Tensor, is_drawn: Tensor, budget: int) -> tuple[Tensor, int, float]:
    """The cell of each point in a grid of which at most `budget` cells are used, their number, and a cell's side."""
    sample = sampled(positions)
    middle = sample.median(0).values
    side = max(2 * float((sample - middle).norm(dim=1).median()) / math.sqrt(budget), 1e-20)
    half = 2 ** (_CELL_BITS - 1)
    while True:
        x, y, z = (((positions - middle) / side).floor_().clamp_(-half, half - 1).long() + half).unbind(1)
        keys, owners = ((x << _CELL_BITS | y) << _CELL_BITS | z).where(is_drawn, -1).unique(return_inverse=True)
        if len(keys) <= budget:
            return owners, len(keys), side
        side *= 1.15 * math.sqrt(len(keys) / budget)


def _directions(normals: Tensor) -> Tensor:
    """Unit vectors `[M, 3]`. Any column of an axis's outer product lies along it, and the longest is the surest."""
    if normals.shape[1] == 6:
        matrices = unpacked(normals.T).permute(2, 0, 1)
        normals = matrices.take_along_dim(normals[:, :3].argmax(1)[:, None, None], 1)[:, 0]
    return functional.normalize(normals.float().nan_to_num(0, 0, 0))


def _joined(parts: Sequence[Probes]) -> Probes:
    return Probes(*(torch.cat([getattr(part, field.name) for part in parts]) for field in fields(Probes)))


def with_bounce(
    parts: Sequence[ObjectProbes], probes: Probes, view: SkyView, colors: Sequence[Tensor]
) -> tuple[Tensor, ...]:
    """The baked light of each object's probes. `colors` are each object's, in sRGB."""
    device, counts = probes.positions.device, [len(part.primitives) for part in parts]
    rows = [
        on_device(color, device).reshape(1, 3).expand(count, 3)
        if is_uniform("color", color)
        else color[part.primitives]
        for part, count, color in zip(parts, counts, colors, strict=True)
    ]
    emitters = choose_emitters(probes)
    albedos = srgb_to_linear(torch.cat(rows)[emitters].float().nan_to_num(0).clamp(0, 1))
    return baked_light.packed(probes, view, blocker_radiance(probes, view, emitters, albedos)).split(counts)
