"""What the commands share: one-line errors and warnings, and the --device and --size options."""

import argparse
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

import torch

from pulsar_app import native
from pulsar_app.model.camera import MAX_IMAGE_SIDE


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see --help)\n")

    def add_device_option(self) -> None:
        self.add_argument(
            "--device",
            type=_usable_device,
            default=native.default_device(),
            help="cpu, cuda or cuda:N (default: CUDA where it is usable)",
        )


@contextmanager
def one_line_reports(program: str) -> Iterator[None]:
    """Shows warnings and errors as one line each on stderr, and exits with a failure after an error."""

    def report(kind: str, message: object) -> None:
        print(f"{program}: {kind}: {' '.join(str(message).splitlines())}", file=sys.stderr)

    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: report("warning", message)
        try:
            yield
        except (ValueError, TypeError, OSError, RuntimeError, ImportError, MemoryError) as error:
            report("error", str(error) or type(error).__name__)
            sys.exit(1)
        except KeyboardInterrupt:
            sys.exit(130)


def parse_size(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{1,9})[xX×](\d{1,9})", text)
    if match is None or not all(0 < int(side) <= MAX_IMAGE_SIDE for side in match.groups()):
        raise argparse.ArgumentTypeError(
            f"expected WxH with sides from 1 to {MAX_IMAGE_SIDE}, such as 800x600, got {text!r}"
        )
    return int(match[1]), int(match[2])


def _usable_device(name: str) -> torch.device:
    kind, colon, index = name.partition(":")
    if name == "cpu":
        return torch.device(name)
    if kind != "cuda" or (colon and not index.isdecimal()):
        raise argparse.ArgumentTypeError(f"expected cpu, cuda or cuda:N, got {name!r}")
    if problem := native.cuda_problem(int(index or 0)):
        raise argparse.ArgumentTypeError(problem)
    return torch.device(name)
