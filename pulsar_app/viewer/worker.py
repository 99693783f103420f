"""Work that is done beside the window's thread, and can be dropped half way."""

import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, TypeVar

from torch.overrides import TorchFunctionMode

Result = TypeVar("Result")


class _Interruptible(TorchFunctionMode):
    """Stops its thread's work at the first torch call after the signal."""

    def __init__(self, signal: threading.Event) -> None:
        super().__init__()
        self._signal = signal

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if self._signal.is_set():
            raise CancelledError
        return function(*args, **kwargs or {})


@dataclass(frozen=True)
class _Job:
    future: Future[Any]
    then: Callable[[Any], None]
    signal: threading.Event | None


class Worker:
    """Runs jobs in order on one thread. Their results and errors are handed over in `collect`, on the caller's."""

    def __init__(self, wake: Callable[[], None], on_error: Callable[[Exception], None]) -> None:
        self._wake, self._on_error = wake, on_error
        self._executor = ThreadPoolExecutor(1, "pulsar-view")
        self._jobs: list[_Job] = []

    @property
    def busy(self) -> bool:
        return bool(self._jobs)

    def submit(self, work: Callable[[], Result], then: Callable[[Result], None], *, droppable: bool = False) -> None:
        signal = threading.Event() if droppable else None

        def run() -> Result:
            with _Interruptible(signal) if signal else nullcontext():
                return work()

        self._jobs.append(_Job(future := self._executor.submit(run), then, signal))
        future.add_done_callback(lambda _: self._wake())

    def drop(self) -> None:
        """Gives up the droppable jobs. Nothing more is heard of them."""
        for job in self._jobs:
            if job.signal:
                job.signal.set()

    def collect(self) -> bool:
        """Returns whether any job had ended."""
        ended = False
        while self._jobs and self._jobs[0].future.done():
            job, ended = self._jobs.pop(0), True
            if job.signal and job.signal.is_set():
                continue
            try:
                result = job.future.result()
            except Exception as error:
                self._on_error(error)
            else:
                job.then(result)
        return ended

    def close(self) -> None:
        """Waits for what cannot be dropped, such as a save."""
        self.drop()
        self._executor.shutdown()
