"""The optimisation itself, a step at a time."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from pulsar_app.fitting import densification, exposure, kernels, refinement
from pulsar_app.fitting.appearance import Appearance, Drawing
from pulsar_app.fitting.backgrounds import Surroundings
from pulsar_app.fitting.batches import Batch, ViewStore, plain_camera
from pulsar_app.fitting.captures import Capture
from pulsar_app.fitting.kernels import Activated
from pulsar_app.fitting.materials.appearance import LitAppearance, first_panorama
from pulsar_app.fitting.ranks import Ranks
from pulsar_app.fitting.schedule import Schedule, Stage
from pulsar_app.fitting.settings import Settings
from pulsar_app.fitting.start import find_start
from pulsar_app.fitting.state import State

_SSIM_WEIGHT = 0.2
_FIRST_OPACITY = 0.5
_MEASUREMENTS = 500  # of the loss, in a whole fit. Each waits for the device.
_ROUND_PIXELS, _ROUND_PRIMITIVES = 2**22, 2**23  # in all the views of one batch, while every view is rendered


def first_state(capture: Capture, settings: Settings, device: torch.device) -> State:
    schedule, views = Schedule(settings, capture.train), len(capture.train)
    backdrop = settings.background if schedule.surroundings is Surroundings.BACKDROP else None
    positions, colors, radii = find_start(capture, schedule.first_count(), backdrop, settings.seed or 0, device)
    scene_depth = float((positions - plain_camera(capture.train[0].camera).eye.to(device)).norm(dim=1).median())
    parameters = settings.kind.new_parameters(positions, radii, _FIRST_OPACITY, colors, settings.degree)
    parameters = parameters.index_select(2, densification.morton_order(positions.T))
    corrections, gains = refinement.new_corrections(views, device), parameters.new_ones(views, 3)
    panorama = first_panorama(colors) if settings.materials else None
    return State(parameters, corrections, gains, scene_depth, panorama=panorama)


class Trainer:
    """Takes steps that change `state`."""

    def __init__(self, capture: Capture, settings: Settings, state: State, ranks: Ranks) -> None:
        self.state, self._settings, self._ranks, self._views = state, settings, ranks, capture.train
        self._primitive, self._schedule = settings.kind, Schedule(settings, capture.train)
        numbers = ranks.shard(list(range(len(capture.train))))
        self._store = ViewStore(capture.train, numbers, state.parameters.new_tensor(settings.background))
        self._appearance = (
            LitAppearance(capture, settings, state, self._store, ranks)
            if settings.materials
            else Appearance(settings.kind)
        )
        self._exposure = exposure.ExposureModel(capture.train)
        self._stage: Stage | None = None
        self._batches: Iterator[Batch] = iter(())

    def step(self) -> None:
        # On a GPU, sums in a fixed order cost time, which only a run with a seed is asked to pay.
        if self._settings.seed is None or self.state.parameters.is_cpu or torch.are_deterministic_algorithms_enabled():
            return self._step()
        torch.use_deterministic_algorithms(True, warn_only=True)
        try:
            return self._step()
        finally:
            torch.use_deterministic_algorithms(False)

    def _step(self) -> None:
        state, settings, schedule = self.state, self._settings, self._schedule
        stage, terms = schedule.stage(state.step), schedule.terms(state.step)
        if stage != self._stage:
            seed = settings.seed or 0, self._ranks.rank
            self._stage, self._batches = stage, self._store.shuffled(settings.views_per_step, seed, state.step, *stage)
        self._appearance.prepare()
        self._learn_from(next(self._batches), terms)
        if schedule.densifies(state.step):
            self._densify(terms, stage.downscale)

    def _learn_from(self, batch: Batch, terms: int) -> None:
        state, settings = self.state, self._settings
        activated = kernels.activate(self._primitive.layout, state.parameters[0], batch.eyes, terms)
        leaves = [tensor.requires_grad_() for tensor in activated if tensor is not None]
        twists = self._twists(batch)
        if twists is not None:
            leaves.append(twists.requires_grad_())
        drawing = self._draw(activated, batch, twists)
        drawn = drawing.frame.image.detach()
        targets = self._store.targets(batch, drawn, state.gains)
        similarity, of_images = kernels.photometric_loss(drawn, targets, _SSIM_WEIGHT)
        if weight := self._schedule.squared_error_weight(state.step):
            of_images.add_(drawn - targets, alpha=2 * weight / drawn.numel())
        gradients = [gradient.contiguous() for gradient in drawing.backward(of_images, targets, leaves)]

        if twists is not None:
            of_twists = torch.zeros_like(state.corrections[0]).index_add_(0, batch.indices, gradients.pop())
            refinement.improve(state.corrections, self._ranks.sum(of_twists), state.step / settings.steps)
        self._adam_step(batch.eyes, terms, activated.colors.detach(), Activated(*gradients))
        state.step += 1
        if (settings.steps - state.step) % max(1, settings.steps // _MEASUREMENTS) == 0 or not state.history:
            self._record_loss(batch, drawn - targets, similarity)

    def _twists(self, batch: Batch) -> Tensor | None:
        return self.state.corrections[0, batch.indices] if self._settings.refine_poses else None

    def _draw(self, activated: Activated, batch: Batch, twists: Tensor | None) -> Drawing:
        camera = batch.camera if twists is None else refinement.corrected(batch.camera, twists, self.state.scene_depth)
        return self._appearance.draw(activated, camera, batch.backgrounds)

    def _adam_step(self, eyes: Tensor, terms: int, colors: Tensor, gradients: Activated) -> None:
        state, ranks, layout = self.state, self._ranks, self._primitive.layout
        if ranks.count > 1:
            # Colour gradients travel as three numbers a view, and become those of 48 harmonics only on arrival.
            size = self._settings.views_per_step
            eyes = ranks.gather(eyes, size)
            colors = kernels.activate(layout, state.parameters[0], eyes, terms).colors
            joined = (
                ranks.gather(g, size) if g is gradients.colors else ranks.sum(g) for g in gradients if g is not None
            )
            gradients = Activated(*(gradient / ranks.count for gradient in joined))
        rates = self._schedule.rates(state.step, state.count)
        kernels.adam_step(layout, state.parameters, eyes, terms, colors, gradients, rates)
        self._appearance.learn(rates)

    def _densify(self, terms: int, downscale: float) -> None:
        """Renders every view, to see what each primitive contributes and how each photograph was exposed."""
        state, ranks = self.state, self._ranks
        contributions = state.parameters.new_zeros(len(densification.Contributions._fields), state.count)
        exposures = state.gains.new_zeros(len(self._views), 4)
        pixels = max(view.camera.width * view.camera.height for view in self._views) / downscale**2
        size = int(max(1, min(16, _ROUND_PIXELS / pixels, _ROUND_PRIMITIVES / state.count)))
        for batch in self._store.in_order(size, downscale):
            activated = kernels.activate(self._primitive.layout, state.parameters[0], batch.eyes, terms)
            activated.colors.requires_grad_()
            frame = self._draw(activated, batch, self._twists(batch)).frame
            targets = self._store.targets(batch, frame.image.detach(), state.gains)
            exposures[batch.indices] = exposure.measure(frame, targets, batch.backgrounds)
            contributions += densification.measure(activated, frame, targets, batch.eyes)

        if self._schedule.improves_gains(state.step):
            exposures *= ranks.rank < len(self._views)  # any further rank repeats a view
            state.gains = self._exposure.improved(state.gains, ranks.sum(exposures))
        found = densification.Contributions(*ranks.sum(contributions) * downscale**2)
        wanted = self._schedule.next_count(state.step, state.count)
        random = torch.Generator(contributions.device).manual_seed((self._settings.seed or 0) + state.step)
        parameters = densification.densify(self._primitive, state.parameters, found, len(self._views), wanted, random)
        state.set_parameters(ranks.broadcast(parameters))

    def _record_loss(self, batch: Batch, error: Tensor, similarity: Tensor) -> None:
        # Masked pixels have no error, and must not flatter the means.
        masks = [self._views[number].mask for number in batch.numbers]
        counted = sum(1 if mask is None else int(mask.count_nonzero()) / mask.numel() for mask in masks) / len(masks)
        means = torch.stack([error.abs().mean(), error.square().mean(), 1 - similarity.mean()]) / max(counted, 1e-9)
        l1, squared, dissimilarity = means.tolist()
        loss = (1 - _SSIM_WEIGHT) * l1 + _SSIM_WEIGHT * dissimilarity
        self.state.history.append((self.state.step, loss, psnr(squared), self.state.count))


def psnr(mean_squared_error: float) -> float:
    """In decibels, and at most 100."""
    return -10 * math.log10(max(mean_squared_error, 1e-10))
