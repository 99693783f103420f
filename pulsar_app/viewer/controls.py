"""What the mouse and the keys do. Places are in pixels from the picture's top left; keys go by name."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch

from pulsar_app.viewer.orbit import Array
from pulsar_app.viewer.picking import Pick
from pulsar_app.viewer.pictures import MODES
from pulsar_app.viewer.state import Viewer

HELP = {
    "Drag": "orbit",
    "Right, middle or Shift drag": "pan",
    "Wheel": "zoom toward the cursor",
    "Click": "inspect a point; a second click measures",
    "Double click": "orbit about that point",
    "W A S D, Q E": "fly; with Shift, faster",
    "Arrows": "orbit",
    "Home": "the first view",
    "F": "fit the scene in the window",
    "X Y Z": "look from that axis; with Shift, from behind",
    "O": "orthographic or perspective",
    "1 to 5": ", ".join(MODES),
    "P": "save a screenshot",
    "Ctrl S": "save the view and settings as a scene",
    "Ctrl R": "reload the file",
    "Tab": "hide or show the panel",
    "H": "hide or show this help",
    "Esc": "clear the picks and messages",
    "Ctrl Q": "quit",
}

_TURN = 1.25 * math.pi  # radians for a drag of the picture's height
_ZOOM = 0.85  # for a notch of the wheel
_FLY, _SPIN, _FASTER = 0.5, 1.5, 4.0  # distances to the target a second; radians a second; with Shift
_LONGEST_STEP = 0.1  # seconds, so that a stall is not followed by a leap
_DOUBLE_CLICK_SECONDS = 0.35
_JITTER = 4  # pixels that a click may move
_HELD_KEYS = (("d", "a"), ("e", "q"), ("w", "s"), ("right", "left"), ("down", "up"))


@dataclass
class _Drag:
    start: tuple[float, float]
    last: tuple[float, float]
    clicks: bool
    pan_depth: float | None  # None for an orbit
    moved: bool = False


class Controls:
    def __init__(self, viewer: Viewer) -> None:
        self.viewer = viewer
        self.shows_panel, self.shows_help, self.wants_to_quit = True, False, False
        self._drag: _Drag | None = None
        self._last_click: tuple[float, tuple[float, float], list[Pick]] | None = None
        self._held: set[str] = set()
        self._flown_at = viewer.clock()

    @property
    def dragging(self) -> bool:
        return self._drag is not None

    @property
    def flying(self) -> bool:
        return any(key in self._held for pair in _HELD_KEYS for key in pair)

    def press(self, x: float, y: float, button: str = "left", shift: bool = False) -> None:
        pans = button != "left" or shift
        depth = self.viewer.orbit.depth_of(self._point_under(x, y)) if pans else None
        self._drag = _Drag((x, y), (x, y), not pans, depth)

    def drag(self, x: float, y: float) -> None:
        drag, viewer = self._drag, self.viewer
        if drag is None or not (drag.moved or math.dist(drag.start, (x, y)) > _JITTER):
            return
        across, down = ((new - old) / viewer.size[1] for new, old in zip((x, y), drag.last, strict=True))
        drag.last, drag.moved = (x, y), True
        if drag.pan_depth is None:
            viewer.move(viewer.orbit.turned(_TURN * across, _TURN * down, viewer.scene.up))
        else:
            viewer.move(viewer.orbit.panned(across, down, drag.pan_depth))

    def release(self) -> None:
        drag, self._drag, viewer = self._drag, None, self.viewer
        if drag is None or drag.moved or not drag.clicks:
            return
        last, self._last_click = self._last_click, (viewer.clock(), drag.start, viewer.picks)
        if last and viewer.clock() - last[0] < _DOUBLE_CLICK_SECONDS and math.dist(last[1], drag.start) <= _JITTER:
            self._last_click = None
            viewer.recentre(*self._on_screen(*drag.start), picks=last[2])
        else:
            viewer.pick(*self._on_screen(*drag.start))

    def scroll(self, x: float, y: float, notches: float) -> None:
        viewer = self.viewer
        viewer.move(viewer.orbit.zoomed(_ZOOM ** min(max(notches, -10), 10), self._point_under(x, y), viewer.bounds))

    def key_down(self, key: str, shift: bool = False, control: bool = False) -> None:
        viewer = self.viewer
        if action := (self._commands() if control else self._actions()).get(key):
            action()
        elif control:
            return
        elif key in ("x", "y", "z"):
            viewer.look_from(torch.eye(3)["xyz".index(key)] * (-1 if shift else 1))
        elif key in (modes := {str(number): mode for number, mode in enumerate(MODES, 1)}):
            viewer.set_mode(modes[key])
        else:
            self.tick()
            self._held.add(key)

    def key_up(self, key: str) -> None:
        self.tick()
        self._held.discard(key)

    def let_go(self) -> None:
        """For when the window loses the keyboard, and will hear of no release."""
        self._held.clear()

    def tick(self) -> None:
        """Moves by the keys that are held."""
        viewer, now = self.viewer, self.viewer.clock()
        seconds, self._flown_at = min(now - self._flown_at, _LONGEST_STEP), now
        if self.flying:
            seconds *= _FASTER if "shift" in self._held else 1
            right, upward, forward, yaw, pitch = (
                seconds * ((more in self._held) - (less in self._held)) for more, less in _HELD_KEYS
            )
            flown = viewer.orbit.flown(_FLY * right, _FLY * upward, _FLY * forward, viewer.scene.up)
            viewer.move(flown.turned(_SPIN * yaw, _SPIN * pitch, viewer.scene.up))

    def _actions(self) -> dict[str, Callable[[], None]]:
        viewer = self.viewer
        return {
            "home": viewer.go_home,
            "f": viewer.fit,
            "o": viewer.toggle_projection,
            "p": viewer.save_screenshot,
            "tab": lambda: setattr(self, "shows_panel", not self.shows_panel),
            "h": lambda: setattr(self, "shows_help", not self.shows_help),
            "escape": self._clear,
        }

    def _commands(self) -> dict[str, Callable[[], None]]:
        viewer = self.viewer
        return {
            "s": viewer.save_scene,
            "r": lambda: viewer.open(viewer.path) if viewer.path else None,
            "q": lambda: setattr(self, "wants_to_quit", True),
        }

    def _clear(self) -> None:
        self.viewer.picks, self.viewer.notice, self.shows_help = [], None, False

    def _on_screen(self, x: float, y: float) -> tuple[float, float]:
        width, height = self.viewer.size
        return (x - width / 2) / height, y / height - 0.5

    def _point_under(self, x: float, y: float) -> Array:
        """As deep as the surface there, or else as the target. The picture may be a few moves behind the view."""
        orbit, picture, place = self.viewer.orbit, self.viewer.picture, self._on_screen(x, y)
        surface = picture.surface_at(*place) if picture else None
        depth = None if surface is None else orbit.depth_of(surface)
        hidden = depth is not None and depth <= 0 and orbit.projection == "perspective"
        return orbit.point_at(*place, None if hidden else depth)
