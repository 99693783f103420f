"""Watching a scene while it changes. The window has a process of its own, so the work never waits for it."""

import multiprocessing
import pickle
import signal
import time
import warnings
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.connection import Connection
from types import TracebackType

import torch

from pulsar_app.scene import Scene
from pulsar_app.viewer import launch
from pulsar_app.viewer.state import Viewer

_PAUSE = 0.5  # seconds between snapshots, at least
_LARGEST_SHARE = 0.05  # of the time that snapshots may take


class LiveView:
    """Leaving its `with` block closes the window. Where there can be none, it warns once and does nothing."""

    def __init__(self, device: torch.device) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_watch, args=(theirs, device), daemon=True)
        self._process.start()
        theirs.close()
        self._sender = ThreadPoolExecutor(1)
        self._sending: Future[str | None] = self._sender.submit(self._pipe.recv)  # why there is no window
        self._is_open, self._due = True, 0.0

    def __enter__(self) -> "LiveView":
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self._process.terminate()
        self._process.join()
        self._sender.shutdown()
        self._pipe.close()

    def offer(self, snapshot: Callable[[], Scene], caption: str) -> None:
        """Takes a snapshot only if the window is ready for another."""
        start = time.monotonic()
        if start >= self._due and self._sending.done() and self._listens():
            self._sending = self._sender.submit(self._send, snapshot(), caption)
            self._due = start + max(_PAUSE, (time.monotonic() - start) / _LARGEST_SHARE)

    def finish(self, scene: Scene, caption: str) -> None:
        """Shows the last scene, and waits until the window is closed."""
        if self._listens():
            self._sending = self._sender.submit(self._send, scene, caption)
            self._process.join()

    def _listens(self) -> bool:
        try:
            if self._is_open and (cause := self._sending.result()):
                self._is_open = False
                warnings.warn(f"going on without a window: {cause}", stacklevel=3)
        except (OSError, EOFError):  # the window was closed
            self._is_open = False
        return self._is_open

    def _send(self, scene: Scene, caption: str) -> None:
        # Plain pickle copies the tensors. The pipe's own would need shared memory, of which containers have little.
        self._pipe.send_bytes(pickle.dumps((scene.to("cpu"), caption)))
        self._pipe.recv()


def _watch(pipe: Connection, device: torch.device) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the other process answers it
    torch.set_num_threads(max(1, torch.get_num_threads() // 2))
    viewer = Viewer(device, launch.WINDOW_SIZE)
    try:
        window = launch.open_window(viewer, launch.WINDOW_SIZE)
    except launch.NoWindowError as error:
        return pipe.send(error.cause)
    pipe.send(None)

    def receive() -> None:
        if not viewer.loading and pipe.poll():
            scene, viewer.caption = pickle.loads(pipe.recv_bytes())
            viewer.follow(scene.to(device))
            pipe.send(None)

    with suppress(EOFError, ConnectionError):  # the other process has gone
        window.run(receive)
