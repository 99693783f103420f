"""What a user chooses about a fit, and the schedule that follows from it."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from pulsar_app.checks import check_choice, check_integer, check_number
from pulsar_app.fitting.captures import Capture
from pulsar_app.model.rates import Rates

MAX_STEPS = 10**8
MAX_SPHERES = 10**8
MAX_VIEWS_PER_STEP = 64
_FEWEST_SPHERES = 5000


class Preset(NamedTuple):
    steps: int
    views_per_step: int
    density: float  # spheres for each pixel of one view, times the root of the number of views
    most_spheres: int


PRESETS = {
    "quick": Preset(2000, 1, 0.05, 100_000),
    "standard": Preset(4000, 3, 0.25, 1_500_000),
    "long": Preset(15_000, 4, 0.5, 4_000_000),
}

# Learning rates at the start of a fit of _USUAL_STEPS, and the share of them that is left at its end.
_USUAL_STEPS = 10_000
_POSITION_RATE, _POSITION_LEFT = 0.06, 0.03
_RADIUS_RATE, _OPACITY_RATE, _COLOR_RATE, _SHEEN_RATE, _OTHERS_LEFT = 0.01, 0.1, 0.01, 0.001, 0.15
_SETTLING = 0.4  # the last share of a fit, over which the others fall
_SHEEN_DECAY = 0.5  # keeps colours tame in directions that no view has seen
_OPACITY_PENALTY = 0.001  # on the mean opacity, which fades spheres that no view needs
_BETAS = 0.9, 0.99
_DEGREE_EVERY = 0.1  # of a fit


@dataclass(frozen=True)
class Settings:
    """A fit's choices with every default resolved. `fit` describes them."""

    steps: int
    views_per_step: int
    max_spheres: int
    degree: int
    background: tuple[float, float, float]
    refine_poses: bool
    seed: int | None

    def __post_init__(self) -> None:
        check_integer("steps", self.steps, 1, MAX_STEPS)
        check_integer("views_per_step", self.views_per_step, 1, MAX_VIEWS_PER_STEP)
        check_integer("max_spheres", self.max_spheres, 1, MAX_SPHERES)
        check_integer("degree", self.degree, 0, 3)
        if self.seed is not None:
            check_integer("seed", self.seed, 0, 2**63 - 1)
        if not isinstance(self.refine_poses, bool):
            raise TypeError(f"refine_poses must be True or False, got {self.refine_poses!r}")
        if not isinstance(self.background, tuple | list) or len(self.background) != 3:
            raise TypeError(f"background must be three numbers, got {self.background!r}")
        for channel in self.background:
            check_number("background", channel, 0, 1)
        # Plain numbers, which JSON can hold.
        vars(self).update({name: int(value) for name, value in vars(self).items() if isinstance(value, np.integer)})
        vars(self).update(background=tuple(map(float, self.background)))

    def terms(self, step: int) -> int:
        """How many harmonics are in use. They join a degree at a time, so that shape is found before sheen."""
        return (min(self.degree, int(step / self.steps / _DEGREE_EVERY)) + 1) ** 2

    def rates(self, step: int, count: int) -> Rates:
        """For the step that follows `step` finished ones, with `count` spheres."""
        done = step / self.steps
        haste = min(3, (_USUAL_STEPS / self.steps) ** 0.25)  # a short fit must take longer strides
        settling = haste * _OTHERS_LEFT ** max(0, 1 - (1 - done) / _SETTLING)
        return Rates(
            position=haste * _POSITION_RATE * _POSITION_LEFT**done,
            radius=settling * _RADIUS_RATE,
            opacity=settling * _OPACITY_RATE,
            color=settling * _COLOR_RATE,
            sheen=settling * _SHEEN_RATE,
            sheen_decay=_SHEEN_DECAY,
            opacity_penalty=_OPACITY_PENALTY / count,
            mean_rate=_share(_BETAS[0], step),
            square_rate=_share(_BETAS[1], step),
        )


def chosen_settings(capture: Capture, device: torch.device, preset: str | None, choices: dict[str, Any]) -> Settings:
    """The user's `choices`, and the preset's for the rest."""
    if preset is None:
        preset = "standard" if device.type == "cuda" else "quick"
    check_choice("preset", preset, list(PRESETS))
    steps, views_per_step, density, most = PRESETS[preset]
    pixels = sum(view.camera.width * view.camera.height for view in capture.train)
    # Views overlap, so each new one shows less that is new.
    budget = min(most, max(_FEWEST_SPHERES, round(density * pixels / math.sqrt(len(capture.train)))))
    defaults: dict[str, Any] = {"steps": steps, "views_per_step": views_per_step, "max_spheres": budget}
    defaults |= {"degree": 3, "background": _usual_background(capture), "refine_poses": False, "seed": None}
    return Settings(**defaults | choices)


def _usual_background(capture: Capture) -> list[float]:
    """White behind transparent images. Otherwise the median of the borders, which is right for a plain backdrop."""
    images = [view.image for view in capture.train]
    if any(image.shape[-1] == 4 for image in images):
        return [1.0, 1.0, 1.0]
    borders = [torch.cat([image[0], image[-1], image[:, 0], image[:, -1]]).cpu() for image in images]
    return [level / 255 for level in torch.cat(borders).median(0).values.tolist()]


def _share(beta: float, step: int) -> float:
    return (1 - beta) / (1 - beta ** (step + 1))
