"""An X server of the tests' own, with windows that are driven by xdotool and seen in screenshots."""

import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from PIL import ImageGrab

import pulsar_app as pa

PATIENCE = 120  # seconds
PANEL = 310  # pixels
VIEW = ("-m", "pulsar_app.commands.view", "--device", "cpu")


def environment(**changes):
    """For a process that imports the package under test. None removes a variable."""
    variables = os.environ | {"PYTHONPATH": str(Path(pa.__file__).parents[1]), "OMP_NUM_THREADS": "1"} | changes
    return {name: value for name, value in variables.items() if value is not None}


def need(*programs):
    missing = [name for name in programs if not shutil.which(name)]
    missing += [name for name in ("pyglet", "imgui_bundle", "OpenGL") if not find_spec(name)]
    if missing:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"the window's tests need {', '.join(missing)}")


def wait_for(condition, process=None):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert process is None or process.poll() is None, "the program ended"
        assert time.monotonic() < deadline, "the awaited state never came"
        time.sleep(0.03)
    return result


class Desktop:
    def __init__(self):
        need("Xvfb", "xdotool")
        command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1400x900x24", "-nolisten", "tcp", "-noreset"]
        self._server = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
        self.display = f":{int(self._server.stdout.readline())}"
        self.environment = environment(DISPLAY=self.display)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._server.terminate()
        self._server.communicate()

    def xdotool(self, *words):
        command = ["xdotool", *(str(round(word) if isinstance(word, float) else word) for word in words)]
        return subprocess.run(command, env=self.environment, capture_output=True, text=True, check=False).stdout

    @contextmanager
    def window(self, *arguments, folder):
        """Runs Python with those arguments, and yields the viewer's window that it opens."""
        command = [sys.executable, *map(str, arguments)]
        with subprocess.Popen(command, env=self.environment, cwd=folder) as process:
            try:
                yield Window(self, process)
            finally:
                process.kill()


class Window:
    """With no window manager it is at the screen's top left, so its coordinates are the screen's."""

    def __init__(self, desktop, process):
        self.do, self.process, self._display = desktop.xdotool, process, desktop.display
        self.id = self.until(lambda: self.do("search", "--onlyvisible", "--name", "pulsar-view").split())[0]
        self.do("windowmove", self.id, 0, 0, "windowfocus", "--sync", self.id)

    def until(self, condition):
        return wait_for(condition, self.process)

    def pixels(self):
        geometry = dict(line.split("=") for line in self.do("getwindowgeometry", "--shell", self.id).split())
        return np.asarray(
            ImageGrab.grab((0, 0, int(geometry["WIDTH"]), int(geometry["HEIGHT"])), xdisplay=self._display)
        )

    def shows(self, condition):
        """Waits until a screenshot meets the condition."""
        return self.until(lambda: condition(self.pixels()))

    def click(self, x, y, times=1):
        self.do("mousemove", x, y, "click", "--repeat", times, "--delay", 1, 1)

    def drag(self, start, end, button=1):
        self.do("mousemove", *start, "mousedown", button, "mousemove", *end, "mouseup", button)
