"""Turns a command's warnings and errors into one plain line each."""

import errno
import io
import os
import re
import resource
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, suppress
from pathlib import Path
from typing import Any, TextIO, cast

import torch

_EXPECTED_ERRORS = (ValueError, TypeError, OSError, RuntimeError, ImportError, MemoryError)
_SHARE_OF_MEMORY = 0.9  # of the machine's; the system and other programs hold the rest


class _QuietOnFailure:
    """A stream whose failures pass, so that a progress bar in a closed pipe or a full log does not end a long fit."""

    def __init__(self, stream: TextIO | None) -> None:
        self._stream = stream or io.StringIO()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        with suppress(OSError):
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        _flush(self._stream)


@contextmanager
def one_line_reports(program: str) -> Iterator[None]:
    """Shows warnings and errors as one line each on stderr, and exits with a failure after an error."""

    def report(kind: str, message: object) -> None:
        print(f"{program}: {kind}: {' '.join(str(message).splitlines())}", file=sys.stderr)

    with warnings.catch_warnings(), redirect_stderr(cast(TextIO, _QuietOnFailure(sys.stderr))):
        warnings.showwarning = lambda message, *_, **__: report("warning", message)
        try:
            with _bounded_memory():
                yield
            if error := _flush(sys.stdout):
                raise OSError(f"cannot write to standard output: {error.strerror}")
        except _EXPECTED_ERRORS as error:
            report("error", explain(error))
            sys.exit(1)
        except KeyboardInterrupt:
            sys.exit(130)
        finally:
            _flush(sys.stdout)
            sys.stderr.flush()


def explain(error: BaseException) -> str:
    """The cause, without the error numbers and source lines that torch and the system put in their messages."""
    text = str(error)
    if text.startswith("out of memory"):  # our own, which names the option to change
        return text
    if isinstance(error, torch.OutOfMemoryError) or re.match(r"CUDA error.*: out of memory", text):
        return f"the GPU is out of memory{_amount(text)}; try a smaller size or input, or --device cpu"
    refused = isinstance(error, RuntimeError) and re.search("can't allocate memory|std::bad_alloc", text)
    if refused or isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
        return f"out of memory{_amount(text)}; try a smaller size or input"
    if isinstance(error, OSError) and error.strerror:
        if error.filename is not None:
            return f"{error.filename}: {error.strerror}"
        return "the pipe that takes the output was closed" if error.errno == errno.EPIPE else error.strerror
    return text or type(error).__name__


def _amount(message: str) -> str:
    asked = re.search(r"allocate ([\d.]+) (bytes|[KMGTPE]iB)", message)
    if asked is None:
        return ""
    amount = f"{int(asked[1]) / 2**20:,.0f} MiB" if asked[2] == "bytes" else f"{asked[1]} {asked[2]}"
    return f" ({amount} more was needed)"


def _flush(stream: TextIO | None) -> OSError | None:
    """Returns the error, if any. What could not be written is dropped, or Python would complain again as it exits."""
    try:
        if stream is not None:
            stream.flush()
    except OSError as error:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())  # type: ignore[union-attr]
        return error
    return None


@contextmanager
def _bounded_memory() -> Iterator[None]:
    """Makes allocations fail once they add up to the machine's memory.

    Linux would grant them, and kill the process without a word when it came to use them. A GPU's driver maps memory
    that the limit would count, so a command on a GPU runs without it.
    """
    before = resource.getrlimit(resource.RLIMIT_DATA)
    if sys.platform == "linux" and before[0] == resource.RLIM_INFINITY and not torch.cuda.is_initialized():
        with suppress(OSError):
            sizes = re.findall(r"(?:MemTotal|SwapTotal): *(\d+) kB", Path("/proc/meminfo").read_text(encoding="ascii"))
            resource.setrlimit(resource.RLIMIT_DATA, (int(_SHARE_OF_MEMORY * 1024 * sum(map(int, sizes))), before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, before)
