"""The optimisation itself, a step at a time."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from pulsar_app.fitting import growth, kernels, refinement
from pulsar_app.fitting.batches import Batch, ViewStore
from pulsar_app.fitting.captures import Capture, View
from pulsar_app.fitting.settings import Settings
from pulsar_app.fitting.start import find_start
from pulsar_app.fitting.table import in_morton_order, new_state, to_cloud
from pulsar_app.fitting.team import Team
from pulsar_app.model.blends import AlphaBlend
from pulsar_app.model.spheres import Spheres
from pulsar_app.rendering import render
from pulsar_app.scene import Material, Scene, SceneObject

BLEND = AlphaBlend()
_SSIM_WEIGHT = 0.2
_FIRST_OPACITY = 0.5
_ROUNDS = 40  # of pruning and splitting, if they went on to the end
_FULL_BY, _LAST_ROUND = 0.6, 0.75  # shares of a fit
_FIRST_SHARE = 0.25  # of the budget
_RANDOM_BACKGROUNDS = 0.5  # the first share of a fit; see Trainer._stream
_MEASUREMENTS = 500  # in a whole fit. Each waits for the device.
_SURVEY_PIXELS = 2**21  # in one batch


@dataclass
class State:
    """Everything that a fit has learned so far."""

    spheres: Tensor  # as table.new_state makes it
    corrections: Tensor  # as refinement.new_corrections makes them
    reach: float  # the usual distance from a camera to what it sees
    step: int = 0
    seconds: float = 0.0
    history: list[tuple[float, ...]] = field(default_factory=list)  # step, loss, PSNR, spheres


def first_state(capture: Capture, settings: Settings, device: torch.device) -> State:
    # A fit with few rounds to grow in starts nearer its budget.
    rounds = int(_FULL_BY * settings.steps / _round_length(capture, settings))
    count = math.ceil(settings.max_spheres * max(_FIRST_SHARE, 0.75**rounds))
    start = find_start(capture, count, torch.tensor(settings.background), settings.seed or 0, device)
    reach = float((start.positions - capture.train[0].camera.eye.detach().cpu()).norm(dim=1).median())
    spheres = new_state(start.positions, start.radii, _FIRST_OPACITY, start.colors, settings.degree)
    return State(in_morton_order(spheres.to(device)), refinement.new_corrections(len(capture.train), device), reach)


class Trainer:
    def __init__(self, capture: Capture, settings: Settings, state: State, team: Team) -> None:
        self.capture, self.settings, self.state, self.team = capture, settings, state, team
        views = capture.train
        background = torch.tensor(settings.background, device=state.spheres.device)
        self._store = ViewStore(views, team.share(list(range(len(views)))), background)
        transparent = any(view.image.shape[-1] == 4 for view in views)
        self._random_until = math.ceil(_RANDOM_BACKGROUNDS * settings.steps) if transparent else 0
        self._batches = self._stream()
        pixels = max(view.camera.width * view.camera.height for view in views)
        self._survey_size = min(16, max(1, _SURVEY_PIXELS // pixels))
        self._regrow_every = _round_length(capture, settings)

    def step(self) -> None:
        # On a GPU, sums in a fixed order cost time, which only a run with a seed is asked to pay.
        if self.settings.seed is None or self.state.spheres.is_cpu or torch.are_deterministic_algorithms_enabled():
            return self._step()
        torch.use_deterministic_algorithms(True, warn_only=True)
        try:
            return self._step()
        finally:
            torch.use_deterministic_algorithms(False)

    def _step(self) -> None:
        state, settings = self.state, self.settings
        batch, terms = next(self._batches), settings.terms(state.step)
        decoded = kernels.decode(state.spheres[0], batch.eyes, terms)
        leaves = [tensor.requires_grad_() for tensor in decoded]
        camera = batch.camera
        if settings.refine_poses:
            leaves.append(state.corrections[0, batch.numbers].requires_grad_())
            camera = refinement.corrected(camera, leaves[-1], state.reach)
        spheres = Spheres(decoded.positions, decoded.radii, decoded.colors, decoded.opacities)
        images = render(spheres, camera, BLEND, background=batch.backgrounds[:, None, None]).image
        similarity, upstream = kernels.compare(images, batch.targets, _SSIM_WEIGHT)
        gradients = [gradient.contiguous() for gradient in torch.autograd.grad(images, leaves, upstream)]

        if settings.refine_poses:
            moves = torch.zeros_like(state.corrections[0]).index_add_(0, batch.numbers, gradients.pop())
            refinement.improve(state.corrections, self.team.sum(moves), state.step / settings.steps)
        self._descend(batch.eyes, terms, decoded.colors.detach(), kernels.Decoded(*gradients))
        state.step += 1
        if state.step % self._regrow_every == 0 and state.step <= _LAST_ROUND * settings.steps:
            self._regrow(terms)
        if (settings.steps - state.step) % max(1, settings.steps // _MEASUREMENTS) == 0 or not state.history:
            self._measure(images.detach(), batch.targets, similarity)

    def scene(self) -> Scene:
        """The spheres as they are now, in memory of their own."""
        capture = self.capture
        cloud = to_cloud(self.state.spheres[0], capture.origin)
        cameras = [view.camera for view in (*self.training_views(), *capture.test)]
        return Scene(
            [SceneObject(cloud, material=Material(unlit=True))],
            camera=cameras[0],
            cameras=cameras,
            background=self.settings.background,
            blend=BLEND,
            up=capture.up,
            origin=capture.origin,
        )

    def training_views(self) -> list[View]:
        """With their poses as refined."""
        if not self.settings.refine_poses:
            return self.capture.train
        return [
            replace(view, camera=refinement.corrected(view.camera.to("cpu"), twist, self.state.reach))
            for view, twist in zip(self.capture.train, self.state.corrections[0].cpu(), strict=True)
        ]

    def _stream(self) -> Iterator[Batch]:
        """Against a background that keeps changing, only an empty pixel matches a transparent one. Once the outlines
        are right, the fit's own background takes over, and they are polished against it."""
        size, seed = self.settings.views_per_step, (self.settings.seed or 0, self.team.rank)
        early = max(0, self._random_until - self.state.step)
        yield from itertools.islice(self._store.shuffled(size, seed, self.state.step, random_backgrounds=True), early)
        yield from self._store.shuffled(size, seed, self.state.step, random_backgrounds=False)

    def _descend(self, eyes: Tensor, terms: int, colors: Tensor, gradients: kernels.Decoded) -> None:
        state, team, count = self.state, self.team, self.state.spheres.shape[2]
        if team.size > 1:
            # Colour gradients travel as three numbers a view, and become those of 48 harmonics only on arrival.
            size = self.settings.views_per_step
            eyes = team.gather(eyes, size)
            colors = kernels.decode(state.spheres[0], eyes, terms).colors
            shared = (team.sum(gradient) for gradient in gradients[:3])
            gradients = kernels.Decoded(*(g / team.size for g in (*shared, team.gather(gradients.colors, size))))
        kernels.descend(state.spheres, eyes, terms, colors, gradients, self.settings.rates(state.step, count))

    def _regrow(self, terms: int) -> None:
        state, settings = self.state, self.settings
        count = state.spheres.shape[2]
        found = state.spheres.new_zeros(len(growth.Survey._fields), count)
        for batch in self._store.in_order(self._survey_size):
            found += growth.survey(state.spheres[0], terms, self._as_refined(batch))
        # Each round adds an equal share of what the budget still allows.
        rounds_left = max(1, (_FULL_BY * settings.steps - state.step) / self._regrow_every + 1)
        wanted = count + math.ceil((settings.max_spheres - count) / rounds_left)
        random = torch.Generator(found.device).manual_seed((settings.seed or 0) + state.step)
        survey = growth.Survey(*self.team.sum(found))
        state.spheres = self.team.leaders(growth.regrow(state.spheres, survey, len(self.capture.train), wanted, random))

    def _as_refined(self, batch: Batch) -> Batch:
        if not self.settings.refine_poses:
            return batch
        twists = self.state.corrections[0, batch.numbers]
        return batch._replace(camera=refinement.corrected(batch.camera, twists, self.state.reach))

    def _measure(self, images: Tensor, targets: Tensor, similarity: Tensor) -> None:
        error = images - targets
        l1, squared, ssim = torch.stack([error.abs().mean(), error.square().mean(), similarity.mean()]).tolist()
        loss = (1 - _SSIM_WEIGHT) * l1 + _SSIM_WEIGHT * (1 - ssim)
        self.state.history.append((self.state.step, loss, psnr(squared), self.state.spheres.shape[2]))


def _round_length(capture: Capture, settings: Settings) -> int:
    """Steps between two rounds. A survey renders every view, which is to cost less than the steps before it."""
    return max(settings.steps // _ROUNDS, 20, 2 * len(capture.train) // settings.views_per_step)


def psnr(mean_squared_error: float) -> float:
    """In decibels, and at most 100."""
    return -10 * math.log10(max(mean_squared_error, 1e-10))
