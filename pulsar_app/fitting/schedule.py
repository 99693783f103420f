"""What changes as a fit goes on: learning rates, resolution, harmonics, backgrounds and the number of primitives.

Each is a function of the step alone, so a resumed fit goes on exactly as an unbroken one. Times are shares of the fit.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from pulsar_app.fitting.backgrounds import Surroundings, surroundings_of
from pulsar_app.fitting.batches import pixel_angle
from pulsar_app.fitting.captures import View
from pulsar_app.fitting.kernels import Rates
from pulsar_app.fitting.settings import Settings
from pulsar_app.native import core

# Learning rates at the start of a fit of _USUAL_STEPS, and the share of them that is left at its end.
_USUAL_STEPS = 10_000
_POSITION_RATE, _POSITION_LEFT = 0.06, 0.03
_SIZE_RATES = {"spheres": 0.01, "gaussians": 0.025}  # a Gaussian starts round, and has far to go to be flat
_ROTATION_RATE, _OPACITY_RATE, _COLOR_RATE, _HARMONICS_RATE = 0.004, 0.1, 0.01, 0.001
_OTHERS_LEFT, _OTHERS_FALL_FROM = 0.15, 0.6
_HARMONICS_DECAY = 0.5  # keeps colours tame in directions that no view has seen
_OPACITY_PENALTY = 0.001  # on the mean opacity, which fades primitives that no view needs
_LEAST_RADIUS = 1.0  # pixels. A smaller primitive moves as far as one of this size, or it would freeze where it shrank.
_BETAS = 0.9, 0.99
_SQUARED_ERROR_WEIGHT, _SQUARED_ERROR_FROM = 5.0, 0.6

_DEGREE_EVERY = 0.1
_FIRST_PIXELS, _LARGEST_DOWNSCALE, _FULL_SIZE_BY = 100_000, 4.0, 0.5
_OUTLINES_FOUND_BY = 0.5
_LIGHT_FOUND_BY = 0.1

_ROUNDS = 40  # of densification, if they went on to the end
_CUT_OUT_GAIN_ROUNDS = round(_DEGREE_EVERY * _ROUNDS)
_FULL_BUDGET_BY, _LAST_ROUND = 0.6, 0.75
_FIRST_SHARE = 0.25  # of the budget
_MOST_FIRST_SURFELS = 10_000  # in a fit of materials. Large ones move far, and so find the true surface.


class Stage(NamedTuple):
    """How the training views are shown."""

    downscale: float
    random_backgrounds: bool


class Schedule:
    """Wherever a method takes `step`, that is the number of steps done."""

    def __init__(self, settings: Settings, views: Sequence[View]) -> None:
        self._settings = settings
        self.surroundings = surroundings_of(views, settings.background)
        # A round renders every view, which is to cost less than the steps before it.
        self._round_length = max(settings.steps // _ROUNDS, 20, 2 * len(views) // settings.views_per_step)
        pixels = min(view.camera.width * view.camera.height for view in views)
        self._first_downscale = min(_LARGEST_DOWNSCALE, max(1, math.sqrt(pixels / _FIRST_PIXELS)))
        self._pixel_angle = min(pixel_angle(view.camera) for view in views)

    def stage(self, step: int) -> Stage:
        """Images start small, since coarse shapes need few pixels, and grow with each round."""
        round_ends = (step // self._round_length + 1) * self._round_length / self._settings.steps
        downscale = self._first_downscale ** max(0, 1 - round_ends / _FULL_SIZE_BY)
        # Against a background that keeps changing, only an empty pixel matches a transparent one, and only a covered
        # pixel an opaque one. Outlines, once found, are polished against the fit's own background.
        if self.surroundings is Surroundings.TRANSPARENT:
            is_polishing = step >= _OUTLINES_FOUND_BY * self._settings.steps and not self._settings.materials
            return Stage(downscale, random_backgrounds=not is_polishing)
        # Spheres cannot flatten, and those that must cover scenery wholly come out rough from other sides.
        must_cover = self.surroundings is Surroundings.SCENERY and self._settings.primitive == "gaussians"
        return Stage(downscale, random_backgrounds=must_cover)

    def terms(self, step: int) -> int:
        """How many harmonics are in use. They join a degree at a time, so that shape is found before reflections."""
        return (min(self._settings.degree, int(step / self._settings.steps / _DEGREE_EVERY)) + 1) ** 2

    def rates(self, step: int, count: int) -> Rates:
        """For the next step, with `count` primitives."""
        done = step / self._settings.steps
        scale = min(3, (_USUAL_STEPS / self._settings.steps) ** 0.25)  # a short fit must take longer steps
        others = scale * rate_decay(done)
        rates = core.fitting.Rates()
        rates.position = scale * _POSITION_RATE * _POSITION_LEFT**done
        rates.size = others * _SIZE_RATES[self._settings.primitive]
        rates.rotation = others * _ROTATION_RATE
        rates.opacity = others * _OPACITY_RATE
        rates.color = others * _COLOR_RATE
        if self._settings.materials:  # the light is to explain what it can before colours do
            rates.color *= min(1, 0.1 + done / _LIGHT_FOUND_BY)
        rates.harmonics = others * _HARMONICS_RATE
        rates.harmonics_decay = _HARMONICS_DECAY
        rates.least_angle = _LEAST_RADIUS * self._pixel_angle
        rates.opacity_penalty = _OPACITY_PENALTY / count
        rates.first_moment, rates.second_moment = ((1 - beta) / (1 - beta ** (step + 1)) for beta in _BETAS)
        return rates

    def squared_error_weight(self, step: int) -> float:
        """L1 shrugs off a few large errors, which helps to find the shapes. Once they are found, those count too."""
        is_late = step >= _SQUARED_ERROR_FROM * self._settings.steps
        return _SQUARED_ERROR_WEIGHT if is_late and not self._settings.materials else 0.0

    def first_count(self) -> int:
        """The most primitives to start with. A fit with few rounds to grow in starts nearer its budget."""
        rounds = int(_FULL_BUDGET_BY * self._settings.steps / self._round_length)
        budget = self._settings.max_spheres
        least = min(_FIRST_SHARE * budget, _MOST_FIRST_SURFELS if self._settings.materials else math.inf)
        return math.ceil(max(least, budget * 0.75**rounds))

    def densifies(self, step: int) -> bool:
        return step % self._round_length == 0 and step <= _LAST_ROUND * self._settings.steps

    def improves_gains(self, step: int) -> bool:
        """Each round leaves more of what follows the viewpoint to the scene, which is right for automatic exposure.

        A cut-out is to show the object's own colours, so its gains are held before harmonics can take that part up.
        """
        return self.surroundings is not Surroundings.TRANSPARENT or step <= _CUT_OUT_GAIN_ROUNDS * self._round_length

    def next_count(self, step: int, count: int) -> int:
        """Each round adds an equal share of what the budget still allows."""
        rounds_left = max(1, (_FULL_BUDGET_BY * self._settings.steps - step) / self._round_length + 1)
        return count + math.ceil((self._settings.max_spheres - count) / rounds_left)


def rate_decay(done: float) -> float:
    """The share of its rate that is left to all but the positions, when this share of the fit is done."""
    return _OTHERS_LEFT ** max(0, (done - _OTHERS_FALL_FROM) / (1 - _OTHERS_FALL_FROM))
