"""Views kept on the device, and the batches in which a fit meets them."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pulsar_app.fitting import kernels
from pulsar_app.fitting.captures import View
from pulsar_app.model.camera import Camera


class Batch(NamedTuple):
    """B views of one size."""

    numbers: Tensor  # int64 [B], their places among the capture's training views
    camera: Camera
    eyes: Tensor  # [B, 3]
    backgrounds: Tensor  # [B, 3]
    targets: Tensor  # [B, H, W, 3], over the backgrounds


class _Stack:
    """Views whose cameras can be rendered as one batch."""

    def __init__(self, views: Sequence[View], numbers: list[int], device: torch.device) -> None:
        camera = plain_camera(Camera.stack([views[number].camera.to("cpu") for number in numbers]))
        pose = camera.world_to_camera
        # Parallel rays come from an eye that is very far behind.
        eyes = camera.eye if camera.projection == "perspective" else camera.eye - 1e4 * camera.far * pose[:, 2, :3]
        self.camera, self.eyes = camera.to(device), eyes.to(device)
        self.numbers = torch.tensor(numbers, device=device)
        self.photographs = torch.empty(len(numbers), camera.height, camera.width, 4, dtype=torch.uint8, device=device)
        for photograph, number in zip(self.photographs, numbers, strict=True):
            photograph.copy_(with_alpha(views[number].image.to(device)))

    def batches(self, order: Tensor, backgrounds: Tensor, size: int) -> Iterator[Batch]:
        # Gathered once, so that a batch costs slices and one launch.
        camera = self.camera
        columns = (self.numbers, camera.world_to_camera, camera.intrinsics, self.eyes)
        pieces = (column.split(size) for column in (order, backgrounds, *(column[order] for column in columns)))
        for chosen, background, numbers, pose, intrinsics, eyes in zip(*pieces, strict=True):
            targets = kernels.composite_targets(self.photographs, chosen, background)
            yield Batch(
                numbers, replace(camera, world_to_camera=pose, intrinsics=intrinsics), eyes, background, targets
            )


class ViewStore:
    """The views with the given numbers, on one device. They are seen against `background`."""

    def __init__(self, views: Sequence[View], numbers: list[int], background: Tensor) -> None:
        alike = defaultdict(list)
        for number in numbers:
            camera = views[number].camera
            alike[camera.width, camera.height, camera.near, camera.far, camera.projection, camera.radial].append(number)
        self._stacks = [_Stack(views, group, background.device) for group in alike.values()]
        self._background = background

    def in_order(self, size: int) -> Iterator[Batch]:
        """Every view once."""
        for stack in self._stacks:
            order = torch.arange(len(stack.numbers), device=self._background.device)
            yield from stack.batches(order, self._background.repeat(len(order), 1), size)

    def shuffled(self, size: int, seed: Sequence[int], first_step: int, random_backgrounds: bool) -> Iterator[Batch]:
        """A batch for each step from `first_step` on, without end. Each depends only on the seed and the step."""
        # A round is several passes over the views, which spreads the cost of its gathers.
        counts = [len(stack.numbers) for stack in self._stacks]
        passes = size * max(1, 64 // sum(counts))
        turns = np.repeat(range(len(counts)), [-(-count * passes // min(size, count)) for count in counts])
        first_round, done = divmod(first_step, len(turns))
        for number in itertools.count(first_round):
            random = np.random.default_rng([*seed, number])
            streams = [self._stream(stack, passes, size, random, random_backgrounds) for stack in self._stacks]
            yield from itertools.islice((next(streams[turn]) for turn in random.permutation(turns)), done, None)
            done = 0

    def _stream(
        self, stack: _Stack, passes: int, size: int, random: np.random.Generator, random_backgrounds: bool
    ) -> Iterator[Batch]:
        device = self._background.device
        order = np.concatenate([random.permutation(len(stack.numbers)) for _ in range(passes)])
        backgrounds = self._background.repeat(len(order), 1)
        if random_backgrounds:
            backgrounds = torch.from_numpy(random.random((len(order), 3), np.float32)).to(device)
        return stack.batches(torch.from_numpy(order).to(device), backgrounds, min(size, len(stack.numbers)))


def plain_camera(camera: Camera) -> Camera:
    """The camera in float32 on the CPU, without gradients."""
    pose, intrinsics = (tensor.detach().float().cpu() for tensor in (camera.world_to_camera, camera.intrinsics))
    return replace(camera, world_to_camera=pose, intrinsics=intrinsics)


def with_alpha(image: Tensor) -> Tensor:
    """uint8 `[H, W, 3 or 4]` with four channels."""
    return F.pad(image, (0, 4 - image.shape[-1]), value=255)


def shrunk(view: View, factor: float) -> View:
    """The view with its sides divided by `factor`, if that makes it smaller."""
    return view.resized(*(max(1, round(side / max(1, factor))) for side in (view.camera.width, view.camera.height)))
