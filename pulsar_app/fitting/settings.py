"""What a user chooses about a fit, and the defaults for the rest."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch

from pulsar_app.checks import check_choice, check_integer, check_number
from pulsar_app.fitting.backgrounds import usual_background
from pulsar_app.fitting.captures import Capture, View
from pulsar_app.fitting.materials.surfels import SURFELS
from pulsar_app.fitting.primitives import PRIMITIVES, Primitive

MAX_STEPS = 10**8
MAX_SPHERES = 10**8
MAX_VIEWS_PER_STEP = 64
_LEAST_BUDGET = 5000
_DETAIL_VIEWS, _DETAIL_SAMPLES = 16, 128  # the views that are looked at, and the samples along each side
_NEEDED_FOR_DETAIL = {"spheres": 3.0, "gaussians": 1.0}  # a sphere cannot stretch along an edge
_DETAIL_CONTRAST = 16  # levels of 255 between the neighbours of a pixel that shows detail
_SHARE_FOR_MATERIALS = 0.44  # of the budget. Finer Gaussians would paint over a wrong shape, and not mend it.
_FOR_MATERIALS = {"primitive": "gaussians", "degree": 0}  # highlights come from the light, and not from harmonics


class Preset(NamedTuple):
    steps: int
    views_per_step: int
    # The budget is the least of three limits, which _budget explains.
    per_pixel: float
    per_root_of_detail: float
    largest_budget: int


PRESETS = {
    "quick": Preset(2000, 1, 0.05, 400, 100_000),
    "standard": Preset(4000, 3, 0.25, 890, 1_500_000),
    "long": Preset(12_000, 3, 0.5, 1100, 4_000_000),
}


@dataclass(frozen=True)
class Settings:
    """A fit's choices with every default resolved. `fit` describes them."""

    steps: int
    views_per_step: int
    max_spheres: int
    degree: int = 3
    background: tuple[float, float, float] = (1.0, 1.0, 1.0)
    refine_poses: bool = False
    seed: int | None = None
    primitive: str = "spheres"
    materials: bool = False

    def __post_init__(self) -> None:
        check_integer("steps", self.steps, 1, MAX_STEPS)
        check_integer("views_per_step", self.views_per_step, 1, MAX_VIEWS_PER_STEP)
        check_integer("max_spheres", self.max_spheres, 1, MAX_SPHERES)
        check_integer("degree", self.degree, 0, 3)
        check_choice("primitive", self.primitive, list(PRIMITIVES))
        if self.seed is not None:
            check_integer("seed", self.seed, 0, 2**63 - 1)
        for name in ("refine_poses", "materials"):
            if not isinstance(getattr(self, name), bool):
                raise TypeError(f"{name} must be True or False, got {getattr(self, name)!r}")
        for name, needed in _FOR_MATERIALS.items():
            if self.materials and getattr(self, name) != needed:
                raise ValueError(f"a fit of materials needs {name} {needed}, got {getattr(self, name)}; leave it out")
        if not isinstance(self.background, tuple | list) or len(self.background) != 3:
            raise TypeError(f"background must be three numbers, got {self.background!r}")
        for channel in self.background:
            check_number("background", channel, 0, 1)
        # Plain numbers, which JSON can hold.
        vars(self).update({name: int(value) for name, value in vars(self).items() if isinstance(value, np.integer)})
        vars(self).update(background=tuple(map(float, self.background)))

    @property
    def kind(self) -> Primitive:
        return SURFELS if self.materials else PRIMITIVES[self.primitive]


def stated_settings(preset: str | None, **options: Any) -> dict[str, Any]:
    """The settings that the user asked for, checked. This needs no capture, so a mistake shows before one is read."""
    stated = {name: value for name, value in options.items() if value is not None}
    if stated.get("materials") is True:
        stated = _FOR_MATERIALS | stated
    if preset is not None:
        check_choice("preset", preset, list(PRESETS))
        stated = {"steps": PRESETS[preset].steps, "views_per_step": PRESETS[preset].views_per_step} | stated
    checked = replace(Settings(steps=1, views_per_step=1, max_spheres=1), **stated)
    return {name: getattr(checked, name) for name in stated}


def resolved_settings(capture: Capture, device: torch.device, preset: str | None, stated: dict[str, Any]) -> Settings:
    """The `stated` settings, and for the rest what suits the preset and the capture."""
    chosen = PRESETS[preset or ("standard" if device.type == "cuda" else "quick")]
    budget = _budget(capture.train, chosen, stated.get("primitive", Settings.primitive))
    if stated.get("materials"):
        budget = max(_LEAST_BUDGET, round(_SHARE_FOR_MATERIALS * budget))
    defaults: dict[str, Any] = {"steps": chosen.steps, "views_per_step": chosen.views_per_step}
    defaults |= {"max_spheres": budget, "background": usual_background(capture.train)}
    return Settings(**defaults | stated)


def _budget(views: Sequence[View], preset: Preset, primitive: str) -> int:
    """It follows the detail in the images. On plain walls and blur, more primitives would only learn the noise."""
    # Views overlap, so each new one shows less that is new.
    pixels = sum(view.camera.width * view.camera.height for view in views) / math.sqrt(len(views))
    contrasts = torch.cat([_contrasts(view) for view in views[:: math.ceil(len(views) / _DETAIL_VIEWS)]])
    detailed, uneven = (int((contrasts > least).sum()) for least in (_DETAIL_CONTRAST, 0))
    detail = pixels * detailed / len(contrasts)
    clarity = detailed / max(1, uneven)  # a backdrop that is perfectly even has no noise to learn
    for_detail = _NEEDED_FOR_DETAIL[primitive] * preset.per_root_of_detail * math.sqrt(detail) * clarity
    return max(_LEAST_BUDGET, round(min(preset.per_pixel * pixels, for_detail, preset.largest_budget)))


def _contrasts(view: View) -> torch.Tensor:
    """How much the neighbours of some pixels differ, on the CPU."""
    height, width = view.image.shape[:2]
    down, across = (max(1, side // _DETAIL_SAMPLES) for side in (height, width))

    def sampled(pixels: torch.Tensor, y: int, x: int) -> torch.Tensor:
        return pixels[1 + y : height - 1 + y : down, 1 + x : width - 1 + x : across]

    def brightness(y: int, x: int) -> torch.Tensor:
        levels = sampled(view.image, y, x).float()
        known = 1 if view.mask is None else sampled(view.mask, y, x) & sampled(view.mask, -y, -x)
        return levels[..., :3].mean(-1) * (levels[..., 3:] / 255).prod(-1) * known

    contrast = (brightness(1, 0) - brightness(-1, 0)).abs() + (brightness(0, 1) - brightness(0, -1)).abs()
    return contrast.flatten().cpu()
