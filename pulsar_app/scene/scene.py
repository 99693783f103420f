"""The public `Scene`: a description, with the three steps at hand as methods."""

from dataclasses import dataclass, fields
from typing import Any

import torch
from torch import Tensor

from pulsar_app.checks import check_choice, check_integer, check_number
from pulsar_app.model.camera import Camera
from pulsar_app.model.frame import Frame
from pulsar_app.points import PointCloud
from pulsar_app.scene import reuse
from pulsar_app.scene.description.fields import copied, instance
from pulsar_app.scene.description.scene import SceneDescription
from pulsar_app.scene.drawing.renderer import OUTPUTS
from pulsar_app.scene.memo import share_results
from pulsar_app.scene.resolved.defaults import DEFAULTS
from pulsar_app.scene.resolved.framing import DEFAULT_SIZE
from pulsar_app.scene.resolved.scene import resolve

_check_camera = instance(Camera, None)


@dataclass(eq=False)
class Scene(SceneDescription):
    """Objects and lights. Every field can be edited, and gradients reach those that are tensors.

    `lights`, `up`, `origin` and `eye_dome` are chosen once, so that they can be read and edited. Assign None to one to
    have it chosen again.

    Attributes:
        lights: by default a key light and a studio.
        camera: the view that `render` takes by default. None frames the objects.
        cameras: further views, such as a capture's.
        background: a colour, "environment" for the lights' panoramas, or None for transparent.
        blend: how spheres are blended. None chooses what suits each object. Gaussians always take the alpha blend.
        up: the direction that is up. By default the files' own, or a guess.
        origin: the point, in the files' coordinates, that cameras and lights are relative to. Float64 `[3]`.
        exposure: in stops.
        tone_map: "neutral", "aces" or "none".
        ambient_occlusion: how much hollows darken ambient and environment light.
        eye_dome: how much depth edges darken. By default 1 for captured colour, otherwise 0.
        ground: show shadows on a floor under the objects.
        antialias: samples along each side of a pixel, 1 to 4. None is 1 for the alpha blend, otherwise 2.
        clip: `(low, high)`, a box in the files' coordinates. Only the points inside it are shown.
        only: for an attribute, the values and `(low, high)` ranges to show. Objects without it are shown whole.
        legend: draw a legend or a colour bar, and in orthographic views a scale bar.
        ground_fade: let the floor's shadows fade out before the picture's border, so that it shows no box on a page.
    """

    def __post_init__(self) -> None:
        for name, choose in DEFAULTS.items():
            if name not in vars(self):
                setattr(self, name, choose(self))

    def __setattr__(self, name: str, value: Any) -> None:
        if value is not None or name not in DEFAULTS:
            super().__setattr__(name, value)
        elif len(vars(self)) == len(fields(self)):  # or it is still being built, and __post_init__ will choose
            super().__setattr__(name, DEFAULTS[name](self))

    def to(self, device: torch.device | str) -> "Scene":
        """A copy whose clouds and other tensors are on another device."""
        target = torch.device(device)
        moved = copied(self, lambda value: value.to(target) if isinstance(value, Tensor | PointCloud) else value)
        moved.origin = self.origin
        return moved

    def framing(
        self,
        width: int = DEFAULT_SIZE[0],
        height: int = DEFAULT_SIZE[1],
        *,
        azimuth: float | None = None,
        elevation: float | None = None,
        projection: str = "perspective",
    ) -> Camera:
        """A camera that the visible objects just fit, whatever stray points they have.

        Args:
            azimuth: degrees about the up axis. 0 looks from +z where y is up and from -y where z is, and 90 from +x.
            elevation: degrees above the horizon. By default, both angles are chosen to show the objects well.
        """
        check_integer("width", width, 1, 2**31)
        check_integer("height", height, 1, 2**31)
        check_number("azimuth", 0 if azimuth is None else azimuth)
        check_number("elevation", 0 if elevation is None else elevation, -90, 90)
        return resolve(self).framing(width, height, azimuth, elevation, projection)

    def render(self, camera: Camera | None = None, *, output: str = "display") -> Frame:
        """Draws the scene from `camera`, which may be a batch, or else from its own.

        Args:
            output: "display" for sRGB in 0..1; "linear" for light before exposure and tone mapping; "color" for the
                unlit sRGB colours; "normal" for the scene's normals, times alpha.
        """
        _check_camera("camera", camera)
        check_choice("output", output, OUTPUTS)
        return reuse.draw(self, camera or self.camera, output)


def snapshot(scene: Scene) -> Scene:
    """The settings as they are now, which later edits leave alone. The tensors and the kept results are shared."""
    copy = copied(scene, lambda value: value)
    for original, twin in zip([scene, *scene.objects], [copy, *copy.objects], strict=True):
        share_results(original, twin)
    return copy
