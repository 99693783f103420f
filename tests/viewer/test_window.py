"""The real window, under Xvfb with Mesa."""

import json
import subprocess
import sys

import imageio.v3 as imageio
import numpy as np
import pytest
from desktop import environment, need
from driving import BLUE, GREEN, RED, find, write_balls

VIEW = ("-m", "pulsar_app.commands.view", "--device", "cpu")
FIT = (
    "-m",
    "pulsar_app.commands.fit",
    "--device",
    "cpu",
    "--downscale",
    "8",
    "--max-spheres",
    "600",
    "--view",
    "--quiet",
)
PANEL, WIDTH, HEIGHT = 310, 710, 300
MIDDLE = ((PANEL + WIDTH) / 2, HEIGHT / 2)
MARKER = (255, 158, 38)
OBJECT_SWITCH = (20, 267)


def near(color, place, pixels_off=3):
    return lambda pixels: (found := find(pixels, color)) and np.allclose(found[:2], place, atol=pixels_off)


def has_error(pixels):
    return (np.abs(pixels[:, PANEL:].astype(int) - (158, 30, 30)).max(-1) < 12).sum() > 3000


def run(*arguments, env, folder):
    return subprocess.run(
        [sys.executable, *arguments], env=env, cwd=folder, capture_output=True, text=True, timeout=300
    )


@pytest.fixture(scope="module")
def opened(desktop, tmp_path_factory):
    folder = tmp_path_factory.mktemp("window")
    with desktop.window(
        *VIEW, write_balls(folder / "balls.json"), "--size", f"{WIDTH}x{HEIGHT}", folder=folder
    ) as window:
        window.folder, window.home = (
            folder,
            {color: window.shows(lambda p, c=color: find(p, c))[:2] for color in (RED, GREEN)},
        )
        yield window
        window.do("key", "ctrl+q")
        assert window.process.wait(60) == 0


@pytest.fixture
def window(opened):
    """One window for all of the tests, since starting it takes seconds. Each leaves it at the first view."""
    yield opened
    opened.do("mousemove", WIDTH - 5, 5, "key", "Escape", "Home")
    opened.shows(lambda pixels: all(near(*each, 0.5)(pixels) for each in opened.home.items()))


def test_a_drag_orbits(window):
    window.drag((400, 20), (400 + 0.4 * HEIGHT, 20))
    window.shows(lambda pixels: near(RED, MIDDLE)(pixels) and not find(pixels, GREEN))


def test_a_right_drag_pans(window):
    x, y = window.home[RED]
    window.drag((x, y), (x + 40, y + 50), button=3)
    window.shows(near(RED, (x + 40, y + 50)))


def test_the_wheel_zooms_toward_the_cursor(window):
    area = find(window.pixels(), GREEN)[2]
    window.do("mousemove", *window.home[GREEN], "click", "--repeat", 3, "--delay", 1, 4)
    window.shows(lambda pixels: near(GREEN, window.home[GREEN])(pixels) and find(pixels, GREEN)[2] > 2.3 * area)


def test_two_clicks_mark_two_points(window):
    window.click(*window.home[RED])
    window.shows(near(MARKER, window.home[RED]))
    window.click(*window.home[GREEN])
    window.shows(lambda pixels: (pixels[148:152, round(MIDDLE[0])] == MARKER).all(-1).any())


def test_a_double_click_recentres(window):
    window.click(*window.home[GREEN], times=2)
    window.shows(near(GREEN, MIDDLE))


def test_keys_fly_and_change_the_view_and_the_mode(window):
    window.do("keydown", "d")
    window.shows(lambda pixels: (find(pixels, GREEN) or [0])[0] < window.home[GREEN][0] - 10)
    window.do("keyup", "d", "key", "shift+x")
    window.shows(lambda pixels: (red := find(pixels, RED)) and abs(red[0] - MIDDLE[0]) < 2 and red[2] > 5000)
    window.do("key", "5")
    window.shows(lambda pixels: not find(pixels, RED) and pixels[5, -5].tolist() == [0, 0, 0])
    window.do("key", "1")


def test_resizing_and_hiding_the_panel(window):
    window.do("windowsize", window.id, 910, 450)
    window.shows(near(RED, (610 + 1.5 * (window.home[RED][0] - MIDDLE[0]), 225)))
    window.do("windowsize", window.id, WIDTH, HEIGHT, "key", "Tab")
    window.shows(near(RED, (window.home[RED][0] - PANEL / 2, MIDDLE[1])))
    window.do("key", "Tab")


def test_the_panel_hides_an_object(window):
    window.click(*OBJECT_SWITCH)
    window.shows(lambda pixels: not find(pixels, BLUE))
    window.click(*OBJECT_SWITCH)


def test_a_drag_straight_after_using_the_panel_orbits(window):
    window.do(
        "mousemove", 250, 20, "click", 1, "mousemove", 400, 20, "mousedown", 1, "mousemove", 520, 20, "mouseup", 1
    )
    window.shows(near(RED, MIDDLE))


def test_saving(window):
    window.do("key", "p", "ctrl+s")
    window.until((window.folder / "balls-1.json").exists)
    assert find(imageio.imread(window.folder / "balls-1.png"), BLUE)
    assert json.loads((window.folder / "balls-1.json").read_text())["camera"]["eye"] == pytest.approx([0, 0, 10])


def test_a_bad_edit_shows_an_error_over_the_last_good_scene(window):
    (window.folder / "balls.json").write_text("{")
    window.shows(lambda pixels: has_error(pixels) and find(pixels, BLUE))
    write_balls(window.folder / "balls.json", background=[1, 1, 0])
    window.shows(lambda pixels: not has_error(pixels) and pixels[5, -5].tolist() == [255, 255, 0])


def test_show_twice_a_dropped_file_a_dense_screen_and_every_widget(desktop, tmp_path):
    write_balls(tmp_path / "balls.json")
    result = run(__file__.replace("test_window", "window_script"), env=desktop.environment, folder=tmp_path)
    assert (result.returncode, result.stderr) == (0, "")
    tensors, dropped = (imageio.imread(tmp_path / f"{name}.png") for name in ("tensors", "dropped"))
    assert (tensors[..., 0] > tensors[..., 1] + 100.0).sum() > 1000
    assert dropped.shape == (600, 1400, 3)
    assert find(dropped, BLUE)[0] == pytest.approx(PANEL + 700, abs=1)


def test_a_first_file_that_is_bad_is_one_line(desktop, tmp_path):
    result = run(*VIEW, "absent.ply", "--screenshot", "out.png", env=desktop.environment, folder=tmp_path)
    assert result.returncode == 1 and not list(tmp_path.iterdir())
    assert result.stderr.count("\n") == 1 and "absent.ply" in result.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
@pytest.mark.parametrize("missing", ["display", "OpenGL"])
def test_with_no_display_or_opengl_one_line_points_to_pulsar_render(desktop, tmp_path, missing):
    old_driver = desktop.environment | {"MESA_GL_VERSION_OVERRIDE": "2.1"}
    env = environment(DISPLAY=None) if missing == "display" else old_driver
    result = run(*VIEW, write_balls(tmp_path / "balls.json"), env=env, folder=tmp_path)
    assert result.returncode == 1 and result.stderr.count("\n") == 1
    assert missing in result.stderr and "pulsar-render" in result.stderr


def test_a_fit_is_shown_live_and_ends_when_its_window_closes(desktop, tmp_path):
    with desktop.window(*FIT, "--steps", 20, "-o", "fit", folder=tmp_path) as window:
        window.until((tmp_path / "fit" / "metrics.json").exists)
        window.shows(lambda pixels: len(np.unique(pixels[200:600:4, 500:1100:4].reshape(-1, 3), axis=0)) > 500)
        window.do("key", "ctrl+q")
        assert window.process.wait(60) == 0


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_a_fit_with_no_display_warns_and_goes_on(tmp_path):
    need()
    result = run(*FIT, "--steps", "5", "-o", "fit", env=environment(DISPLAY=None), folder=tmp_path)
    assert result.returncode == 0 and (tmp_path / "fit" / "scene.json").exists()
    assert result.stderr.count("going on without a window: there is no display") == 1
