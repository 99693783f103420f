"""The part of a step that is particular to materials: lighting the surfels, and learning the light and their finish."""

import warnings

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pulsar_app.fitting import kernels
from pulsar_app.fitting.appearance import Appearance, Drawing
from pulsar_app.fitting.backgrounds import Surroundings, surroundings_of
from pulsar_app.fitting.batches import ViewStore, plain_camera
from pulsar_app.fitting.captures import Capture
from pulsar_app.fitting.kernels import Activated, Rates
from pulsar_app.fitting.materials import priors, surfels
from pulsar_app.fitting.materials.drawing import Shader, without_gradient
from pulsar_app.fitting.materials.surfels import FINISH, SURFELS
from pulsar_app.fitting.materials.transport import ROWS, DirectLight, Transport, find_transport
from pulsar_app.fitting.ranks import Ranks
from pulsar_app.fitting.schedule import rate_decay
from pulsar_app.fitting.settings import Settings
from pulsar_app.fitting.state import State
from pulsar_app.model.camera import Camera
from pulsar_app.scene.subsets import weighted_quantile
from pulsar_app.shading.color import linear_to_srgb, srgb_to_linear
from pulsar_app.shading.vectors import level_axes, on_device

_FINISH_RATE, _LIGHT_RATE = 0.02, 0.06
# Shares of the fit. Priors that were firm from the start would hold it to its first shape and materials.
_FIRM_FROM, _FIRM_BY = 0.15, 0.5
_MOST_SURVEYS, _LEAST_STEPS_BETWEEN = 30, 50  # besides those that new primitives call for
_SURVEY_PIXELS, _SURVEY_VIEWS = 2**15, 4
_WHITE, _WHITE_SHARE, _MOST_RESCALING = 0.9, 0.9, 1.1


def first_panorama(colors: Tensor) -> Tensor:
    """An even light, under which new surfels look as bright as these sRGB colours."""
    panorama = colors.new_zeros(3, 3, ROWS, 2 * ROWS)
    albedo = srgb_to_linear(colors.new_tensor(surfels.FIRST_COLOR))
    panorama[0] = (srgb_to_linear(colors).mean() / albedo).clamp_min(1e-3).log()
    return panorama


class LitAppearance(Appearance):
    def __init__(self, capture: Capture, settings: Settings, state: State, store: ViewStore, ranks: Ranks) -> None:
        super().__init__(SURFELS)
        assert state.panorama is not None
        if ranks.is_main and surroundings_of(capture.train, settings.background) is Surroundings.SCENERY:
            warnings.warn(
                "the subject is not cut out, so its surroundings are fitted too and will shade it from any new light; "
                "give images with alpha, or masks with --masks empty",
                stacklevel=1,
            )
        self._settings, self._state, self._store, self._ranks = settings, state, store, ranks
        self._panorama, device = state.panorama, state.parameters.device
        self._axes = on_device(level_axes(capture.up), device)
        self._middle = torch.stack([plain_camera(view.camera).eye for view in capture.train]).mean(0).to(device)
        pixels = min(view.camera.width * view.camera.height for view in capture.train)
        self._survey_downscale = (pixels / _SURVEY_PIXELS) ** 0.5
        self._shader: Shader | None = None
        self._gradients: tuple[Tensor, ...] = ()

    def prepare(self) -> None:
        state, interval = self._state, max(_LEAST_STEPS_BETWEEN, self._settings.steps // _MOST_SURVEYS)
        if state.transport is None or state.step - state.transport.step >= interval:
            self._survey()
        assert state.transport is not None
        if self._shader is None or self._shader.transport is not state.transport:
            self._shader = Shader(state.transport, self._axes, state.scene_depth)

    def draw(self, activated: Activated, camera: Camera, backgrounds: Tensor) -> Drawing:
        assert self._shader is not None
        state, settings = self._state, self._settings
        finishes, log_panorama = (t.detach().requires_grad_() for t in (state.parameters[0, FINISH], self._panorama[0]))
        frame, surfaces = self._shader.draw(activated, finishes, log_panorama.exp(), camera, backgrounds)

        def backward(of_images: Tensor, targets: Tensor, leaves: list[Tensor]) -> tuple[Tensor, ...]:
            random = np.random.default_rng([settings.seed or 0, self._ranks.rank, state.step])
            done = state.step / settings.steps
            firmness = min(1, max(0, (done - _FIRM_FROM) / (_FIRM_BY - _FIRM_FROM)))
            loss = priors.shape_loss(surfaces, without_gradient(camera), firmness, random)
            loss = loss + priors.material_loss(surfaces, targets, firmness, random) + priors.light_loss(log_panorama)
            outputs, seeds = [frame.image, loss], [of_images, torch.ones_like(loss)]
            gradients = torch.autograd.grad(outputs, [*leaves, finishes, log_panorama], seeds)
            self._gradients = gradients[-2:]
            return gradients[:-2]

        return Drawing(frame, backward)

    def learn(self, rates: Rates) -> None:
        parameters, left = self._state.parameters, rate_decay(self._state.step / self._settings.steps)
        of_finishes, of_panorama = (self._ranks.sum(gradient.contiguous()) for gradient in self._gradients)
        _adam_step(parameters[:, FINISH], of_finishes, left * _FINISH_RATE, rates)
        _adam_step(self._panorama, of_panorama, left * _LIGHT_RATE, rates)
        surfels.constrain(parameters[0], self._middle, self._state.scene_depth)

    def _survey(self) -> None:
        """Looks at the whole scene: which way each surfel should face, and what shadows it."""
        state, values, seen_from = self._state, self._state.parameters[0], self._seen_from()
        state.transport = self._shader = None  # frees their memory
        if state.step == 0:
            surfels.face(values, seen_from)
        surfels.turn_over(state.parameters, seen_from)
        surfels.constrain(values, self._middle, state.scene_depth)
        activated = kernels.activate(SURFELS.layout, values, self._middle[None], 1)
        transport = find_transport(activated, self._panorama[0].exp(), self._axes, state.step)
        if state.step:
            self._balance(transport, seen_from.norm(dim=1))
        state.transport = transport

    def _seen_from(self) -> Tensor:
        """`[N, 3]`: the directions to the cameras, each times the pixels that the surfel paints in it."""
        values = self._state.parameters[0]
        total = values.new_zeros(values.shape[1], 3)
        for batch in self._store.in_order(_SURVEY_VIEWS, self._survey_downscale):
            activated = kernels.activate(SURFELS.layout, values, batch.eyes, 1)
            activated.colors.requires_grad_()
            images = super().draw(activated, batch.camera, batch.backgrounds).frame.image
            (weights,) = torch.autograd.grad(images, activated.colors, torch.ones_like(images))
            total += (weights * F.normalize(batch.eyes[:, None] - activated.positions, dim=2)).sum(0)
        return self._ranks.sum(total.nan_to_num_(0, 0, 0))

    def _balance(self, transport: Transport, pixels: Tensor) -> None:
        """Trades colour between paint and light, until the light is white on average and the palest paint nearly so.

        Photographs hardly tell the two apart. Each surfel counts by the light on it, since shade says little of paint.
        """
        values = self._state.parameters[0]
        light = DirectLight(transport, self._axes)(self._panorama[0].exp(), surfels.normals_in(values))
        light = (light * pixels[:, None]).nan_to_num(0) + 1e-20
        tint, colors = (light.sum(0) / light.sum(0).mean())[:, None], srgb_to_linear(surfels.colors_of(values))
        palest = weighted_quantile((colors * tint).amax(0).nan_to_num(0), light.sum(1), _WHITE_SHARE)
        factors = (tint * _WHITE / palest).clamp(1 / _MOST_RESCALING, _MOST_RESCALING)
        surfels.set_colors(values, linear_to_srgb(colors * factors))
        self._panorama[0] -= factors.log()[..., None]


def _adam_step(parameters: Tensor, gradient: Tensor, rate: float, rates: Rates) -> None:
    """`parameters` are the values, and then Adam's two moments."""
    values, first, second = parameters
    gradient = gradient.nan_to_num(0, 0, 0)
    first.lerp_(gradient, rates.first_moment)
    second.lerp_(gradient.square(), rates.second_moment)
    values.addcdiv_(first, second.sqrt().add_(1e-15), value=-rate)
