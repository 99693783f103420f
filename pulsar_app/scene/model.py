"""The scene: objects, lights, and how to picture them."""

import itertools
import math
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, TypeVar

import torch
from torch import Tensor

from pulsar_app.checks import check_choice, check_integer, check_number
from pulsar_app.model.blends import AlphaBlend, Blend, NearestBlend, SoftmaxBlend
from pulsar_app.model.camera import MAX_IMAGE_SIDE, Camera
from pulsar_app.model.frame import Frame
from pulsar_app.points import PointCloud
from pulsar_app.points.table import Y_UP, Z_UP
from pulsar_app.scene import views
from pulsar_app.scene.appearance import thickness
from pulsar_app.scene.cache import Cache
from pulsar_app.scene.drawing import OUTPUTS, Draft, draw
from pulsar_app.scene.geometry import FAR_AWAY, Geometry, place, placed_origin, rotation_matrix
from pulsar_app.scene.lighting import default_lights
from pulsar_app.scene.objects import SceneObject
from pulsar_app.shading.color import TONE_MAPS
from pulsar_app.shading.fields import (
    Check,
    Checked,
    Scalar,
    Vector,
    check_direction,
    checked,
    copied,
    instance,
    scalar,
    vector,
)
from pulsar_app.shading.lights import Light

MAX_ANTIALIAS = 4
_MOST_SAMPLES = 2**26  # of a supersampled picture, to bound its memory
_SOFTMAX_LIMIT = 2_000_000  # with more spheres than a picture has pixels, there is nothing to smooth
_SOFTMAX_DEPTH = 0.4  # in radii

Parts = list[tuple[SceneObject, Geometry]]
Settings = TypeVar("Settings", bound=Checked)


def _list_of(*kinds: type) -> Check:
    def check(name: str, values: Any) -> None:
        instance(list)(name, values)
        for index, value in enumerate(values):
            instance(*kinds)(f"{name}[{index}]", value)

    return check


def _check_background(name: str, value: Any) -> None:
    if isinstance(value, str):
        check_choice(name, value, ("environment",))
    elif value is not None:
        vector(0, 1)(name, value)


def _check_antialias(name: str, value: Any) -> None:
    if value is not None:
        check_integer(name, value, 1, MAX_ANTIALIAS)


def _check_strength(name: str, value: Any) -> None:
    check_number(name, value, 0, 100)


_check_objects, _check_lights = _list_of(SceneObject), _list_of(*Light.__args__)


@dataclass(eq=False)
class Scene(Checked):
    """Objects and lights. Every field can be edited, and gradients reach those that are tensors.

    Attributes:
        lights: by default a key light and a studio.
        camera: the view that `render` takes by default. None frames the objects.
        cameras: further views, such as a capture's.
        background: an sRGB colour, "environment" for the lights' panoramas, or None for transparent.
        blend: None chooses one that suits the objects and the camera.
        up: the direction that is up. By default the files' own, or a guess.
        origin: the point, in the files' coordinates, that cameras and lights are relative to. Float64 `[3]`.
        exposure: in stops.
        tone_map: "neutral", "aces" or "none".
        ambient_occlusion: how much hollows darken ambient and environment light.
        eye_dome: how much depth edges darken. By default 1 for captured colour, otherwise 0.
        ground: show shadows on a floor under the objects.
        antialias: samples along each side of a pixel, 1 to 4. None is 1 for the alpha blend, otherwise 2.
    """

    objects: list[SceneObject] = checked(_check_objects)
    lights: list[Light] = checked(_check_lights, default=None)
    _: KW_ONLY
    camera: Camera | None = checked(instance(Camera, None), default=None)
    cameras: list[Camera] = checked(_list_of(Camera), default_factory=list)
    background: Vector | str | None = checked(_check_background, default=(1.0, 1.0, 1.0))
    blend: Blend | None = checked(instance(*Blend.__args__, None), default=None)
    up: Vector = checked(check_direction, default=None)
    origin: Tensor = checked(vector(), default=None)
    exposure: Scalar = checked(scalar(-64, 64), default=0.0)
    tone_map: str = checked(lambda name, value: check_choice(name, value, TONE_MAPS), default="neutral")
    ambient_occlusion: float = checked(_check_strength, default=1.0)
    eye_dome: float = checked(_check_strength, default=None)
    ground: bool = checked(instance(bool), default=False)
    antialias: int | None = checked(_check_antialias, default=None)
    _cache: Cache = field(default_factory=Cache, init=False, repr=False)

    def __post_init__(self) -> None:
        for name in _GUESSED:
            if name not in vars(self):
                setattr(self, name, None)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _GUESSED and value is None:
            if "_cache" not in vars(self):  # still being built: __post_init__ comes back to it
                return
            value = _GUESSED[name](self)
        elif name in ("objects", "lights", "cameras") and isinstance(value, tuple):
            value = list(value)
        super().__setattr__(name, value)
        if name == "origin":
            vars(self)[name] = torch.as_tensor(value, dtype=torch.float64, device="cpu")

    @property
    def device(self) -> torch.device:
        """Where the clouds are, and so where the scene is drawn."""
        return self.objects[0].cloud.device if self.objects else torch.device("cpu")

    def to(self, device: torch.device | str) -> "Scene":
        """A copy whose clouds and other tensors are on another device."""
        return _moved(self, torch.device(device))

    def framing(self, width: int = views.DEFAULT_SIZE[0], height: int = views.DEFAULT_SIZE[1]) -> Camera:
        """A camera that the visible objects just fit, whatever stray points they have."""
        check_integer("width", width, 1, 2**31)
        check_integer("height", height, 1, 2**31)
        eye, target = self._fitted_view(width / height)
        return views.view_from(self._bounds(), eye, target, self.up, width, height, views.DEFAULT_FOV, "perspective")

    def render(self, camera: Camera | None = None, *, output: str = "display") -> Frame:
        """Draws the scene from `camera`, which may be a batch, or else from its own.

        Args:
            output: "display" for sRGB in 0..1; "linear" for light before exposure and tone mapping; "color" for the
                unlit sRGB colours; "normal" for the scene's normals, times alpha.
        """
        instance(Camera, None)("camera", camera)
        check_choice("output", output, OUTPUTS)
        _check_lights("lights", self.lights)
        camera = self._camera() if camera is None else camera
        if not (batch := camera.batch_shape):
            return draw(self, camera, output)
        if 0 in batch:
            raise ValueError(f"camera must hold at least one view, got a batch of shape {list(batch)}")
        frames = [draw(self, camera[index], output) for index in itertools.product(*map(range, batch))]
        pictures = zip(*((frame.image, frame.alpha, frame.depth) for frame in frames), strict=True)
        image, alpha, depth = (torch.stack(each).unflatten(0, batch) for each in pictures)
        return Frame(image, alpha, depth)

    def _draft(self, camera: Camera, *, output: str = "display", points: int | None = None) -> Frame:
        """A quick frame for a moving view: see `Draft`."""
        return draw(self, camera, output, Draft(points))

    def _camera(self) -> Camera:
        return self.framing() if self.camera is None else self.camera

    def _parts(self) -> Parts:
        """The visible objects and their spheres, in the order of sphere indices. There is always one."""
        _check_objects("objects", self.objects)
        if len(devices := {item.cloud.device for item in self.objects}) > 1:
            raise ValueError(f"the objects must be on one device, got {', '.join(sorted(map(str, devices)))}")
        shown = [item for item in self.objects if item.visible and len(item.cloud)]
        return [(item, place(item, self.origin)) for item in shown or [self._cache.call(_nothing, self.device)]]

    def _locate(self, sphere: int) -> tuple[SceneObject, int]:
        """The object and the point in its cloud that a sphere's index stands for."""
        for item, _ in self._parts():
            if 0 <= sphere < len(item.cloud):
                return item, sphere
            sphere -= len(item.cloud)
        raise IndexError("the scene has no such sphere")

    def _bounds(self, parts: Parts | None = None) -> views.Bounds:
        return self._cache.constant(views.find_bounds, [part for _, part in parts or self._parts()])

    def _fitted_view(
        self, aspect: float, fov_y: float = views.DEFAULT_FOV, projection: str = "perspective"
    ) -> tuple[Tensor, Tensor]:
        """The automatic eye and target."""
        with torch.autocast("cpu", enabled=False):
            return views.fitted_view(self._bounds(), self._best_side(), self.up, aspect, fov_y, projection)

    def _best_side(self) -> Tensor:
        (item, _), *others = self._parts()
        plain = not others and rotation_matrix(item.rotation) is None
        with torch.autocast("cpu", enabled=False):
            return self._cache.constant(views.best_side, self._bounds(), self.up, item.cloud.normals if plain else None)

    def _default_lights(self) -> list[Light]:
        if self.camera is None or self.camera.batch_shape:
            side = self._best_side()
        else:
            side = -self.camera.world_to_camera[2, :3].detach().float().cpu()
        with torch.autocast("cpu", enabled=False):
            return default_lights(side, self.up)

    def _blend_for(self, camera: Camera, parts: Parts | None = None) -> Blend:
        """`blend`, with None decided. Softmax mixes spheres over a depth of less than their radius."""
        if self.blend is not None:
            return self.blend
        if self._is_translucent():
            return AlphaBlend()
        parts = parts or self._parts()
        bumps = [size for item, part in parts if (size := thickness(item, part))]
        if not bumps or sum(len(item.cloud) for item, _ in parts) > _SOFTMAX_LIMIT:
            return NearestBlend()
        return SoftmaxBlend(min(max(_SOFTMAX_DEPTH * min(bumps) / (camera.far - camera.near), 1e-5), 0.1))

    def _is_translucent(self) -> bool:
        if self.blend is not None:
            return isinstance(self.blend, AlphaBlend)
        return any(item.visible and item.cloud.opacities is not None for item in self.objects)

    def _samples(self, camera: Camera) -> int:
        """`antialias`, with None decided, as far as the picture's size allows."""
        wanted = self.antialias or (1 if self._is_translucent() else 2)
        room = math.isqrt(_MOST_SAMPLES // (camera.width * camera.height))
        return max(1, min(wanted, room, MAX_IMAGE_SIDE // max(camera.width, camera.height)))


def _guess_origin(scene: Scene) -> Tensor:
    for item in scene.objects:
        origin = placed_origin(item.cloud.origin, item.scale, item.rotation, item.translation).detach()
        if item.cloud.origin.any() or origin.abs().max() > FAR_AWAY:
            return origin
    return torch.zeros(3, dtype=torch.float64)


def _guess_up(scene: Scene) -> Vector:
    """Objects that were turned say nothing, since they were turned to suit the scene."""
    clouds = [item.cloud for item in scene.objects if rotation_matrix(item.rotation) is None]
    if hint := next((cloud.up for cloud in clouds if cloud.up), None):
        return hint
    if any(cloud.origin.any() for cloud in clouds):
        return Z_UP
    if len(scene.objects) == len(clouds) == 1 and not scene.objects[0]._is_inline():
        return views.guess_up(clouds[0].positions, clouds[0].normals)
    return Y_UP


def _guess_eye_dome(scene: Scene) -> float:
    captured = any(item.material.unlit and item.material.color is None and item._is_scan() for item in scene.objects)
    return float(captured and not scene._is_translucent())


# Fields for which None means a guess, in the order in which they depend on each other.
_GUESSED = {"origin": _guess_origin, "up": _guess_up, "lights": Scene._default_lights, "eye_dome": _guess_eye_dome}


def _nothing(device: torch.device) -> SceneObject:
    return SceneObject(PointCloud(torch.zeros(0, 3, device=device)), 1.0)


def _moved(settings: Settings, device: torch.device) -> Settings:
    def move(value: Any) -> Any:
        if isinstance(value, Cache):
            return Cache()
        return value.to(device) if isinstance(value, Tensor | PointCloud) else value

    return copied(settings, move)
