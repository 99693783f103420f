"""pulsar-fit: fits a scene to photographs."""

import argparse
import atexit
import gc
import itertools
import os
import re
import shlex
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist
from tqdm import tqdm

from pulsar_app.checks import check_number
from pulsar_app.colors import as_rgb
from pulsar_app.commands.browser import add_web_options, check_web_options, print_address
from pulsar_app.commands.common import Parser
from pulsar_app.commands.reports import one_line_reports
from pulsar_app.fitting import Capture, Progress, Result, fit
from pulsar_app.fitting.api import load_on_every_rank
from pulsar_app.fitting.captures import MASK_MEANINGS
from pulsar_app.fitting.captures.photos import PHOTO_SUFFIXES
from pulsar_app.fitting.demo import bunny_capture
from pulsar_app.fitting.folder import CHECKPOINT, SCENE, OutputFolder, claimed, earlier_files
from pulsar_app.fitting.primitives import PRIMITIVES
from pulsar_app.fitting.ranks import Ranks
from pulsar_app.fitting.settings import PRESETS, stated_settings
from pulsar_app.viewer.state.fits import FitWatcher
from pulsar_app.viewer.state.saved_cameras import Photograph
from pulsar_app.viewer.web.live import WebWatcher
from pulsar_app.viewer.window.live import WindowWatcher

_PROGRAM = "pulsar-fit"
_LONGEST_WAIT = timedelta(hours=12)  # for the other ranks, while rank 0 finds the poses
_SETTINGS = ("preset", "primitive", "materials", "steps", "max_spheres", "degree", "background", "refine_poses", "seed")


def main(argv: Sequence[str] | None = None) -> None:
    parser = _parser()
    arguments = parser.parse_args(_with_numbers_for_color(parser, sys.argv[1:] if argv is None else argv))
    check_web_options(parser, arguments, window_options=["view"])
    device = arguments.device
    atexit.register(gc.freeze)  # collecting all of torch's objects on the way out takes half a second
    with one_line_reports(_PROGRAM), _joined_ranks(device) as is_main, ExitStack() as stack:
        # Reading a capture can take minutes, so all that can be refused without it comes first.
        settings = {name: getattr(arguments, name) for name in _SETTINGS}
        stated_settings(**settings)
        check_number("checkpoint_seconds", arguments.checkpoint_seconds, 0)
        with ExitStack() as fitting:
            folder = _claim_output(arguments, fitting) if is_main else None
            watcher = _open_watcher(arguments, stack) if is_main else None
            shown = is_main and not arguments.quiet
            capture = _load(arguments, device, folder, shown)
            if watcher:
                watcher.set_photographs([Photograph(view.name, view.image) for view in capture.train + capture.test])
            on_step = fitting.enter_context(_progress_bar(shown, watcher))
            try:
                result = fit(
                    capture,
                    device=device,
                    on_step=on_step,
                    output=folder,
                    resume=arguments.resume and is_main,
                    checkpoint_seconds=arguments.checkpoint_seconds,
                    **settings,
                )
            except KeyboardInterrupt:
                if folder and folder.is_of_this_fit:
                    print(f"{_PROGRAM}: interrupted; --resume goes on from {folder.path / CHECKPOINT}", file=sys.stderr)
                if watcher and watcher.status.request == "stop":  # which is no failure, unlike Ctrl-C
                    return watcher.finish(None, "Stopped and saved. --resume goes on from here.")
                raise
        if folder:
            _report(result, folder.path)
        if watcher:
            watcher.finish(result.scene, f"Done: PSNR {result.metrics['psnr']:.2f} dB.")


def _with_numbers_for_color(parser: Parser, words: Sequence[str]) -> list[str]:
    """--background takes three numbers or one colour string, which argparse has no way to say."""
    spelled: list[str] = []
    for word in words:
        if spelled[-1:] != ["--background"] or not re.match("[#a-zA-Z]", word):
            spelled.append(word)
            continue
        try:
            spelled += map(str, as_rgb("--background", word))
        except ValueError as error:
            parser.error(str(error))
    return spelled


def _parser() -> Parser:
    parser = Parser(prog=_PROGRAM, description="Fits a scene of spheres or Gaussians to photographs.")
    add = parser.add_argument
    add(
        "capture",
        nargs="?",
        type=Path,
        metavar="CAPTURE",
        help="a folder of photographs, with or without poses, a video, or one image (default: a demo on the bunny)",
    )
    add("-o", "--output", type=Path, metavar="DIR", help="where to write (default: a new folder under fits/)")
    add("--primitive", choices=PRIMITIVES, help="what the scene is made of (default: spheres)")
    add(
        "--materials",
        action="store_const",
        const=True,
        help="recover normals, materials and the light, so that the scene can be lit anew (as Gaussians)",
    )
    add("--preset", choices=PRESETS, help="length and size of the fit (default: standard on a GPU, quick on a CPU)")
    add("--steps", type=int, metavar="N", help="the number of steps, in place of the preset's")
    add("--max-spheres", type=int, metavar="N", help="the budget of primitives, in place of the preset's")
    add("--downscale", type=float, default=1, metavar="K", help="divide the images' sides by K")
    add(
        "--masks",
        choices=MASK_MEANINGS,
        default="unknown",
        help="what black in a mask means: unknown pixels (default), empty space around a cut-out object, or nothing",
    )
    add("--degree", type=int, choices=range(4), help="of the spherical harmonics (default: 3)")
    add(
        "--background",
        type=float,
        nargs=3,
        metavar=("R", "G", "B"),
        help="in 0..1, or one name such as black (default: from the images)",
    )
    add("--refine-poses", action="store_const", const=True, help="also correct the training views' poses")
    add("--seed", type=int, metavar="N", help="make the run repeat bit for bit, which is slower on a GPU")
    add("--checkpoint-seconds", type=float, default=30, metavar="S", help="the time between checkpoints (default: 30)")
    earlier = parser.add_mutually_exclusive_group()
    earlier.add_argument("--resume", action="store_true", help="go on from the checkpoint in the output folder")
    earlier.add_argument("--overwrite", action="store_true", help="replace an earlier result in the output folder")
    add("--view", action="store_true", help="watch the fit in a window")
    add_web_options(parser, "watch the fit")
    add("--quiet", action="store_true", help="show no progress bar")
    parser.add_device_option()
    return parser


@contextmanager
def _joined_ranks(device: torch.device) -> Iterator[bool]:
    """Joins the other processes that torchrun started, if any. Yields whether this one is rank 0."""
    if "TORCHELASTIC_RUN_ID" not in os.environ and not {"RANK", "WORLD_SIZE", "MASTER_ADDR"} <= os.environ.keys():
        yield True
        return
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=_LONGEST_WAIT)
    try:
        yield dist.get_rank() == 0
    finally:
        dist.destroy_process_group()


def _load(arguments: argparse.Namespace, device: torch.device, folder: OutputFolder | None, progress: bool) -> Capture:
    if arguments.capture is None:
        return bunny_capture(arguments.downscale, device)
    options = {"downscale": arguments.downscale, "masks": arguments.masks, "progress": progress}
    return load_on_every_rank(arguments.capture, Ranks.current(), folder, **options)


def _open_watcher(arguments: argparse.Namespace, stack: ExitStack) -> FitWatcher | None:
    if arguments.web:
        watcher = stack.enter_context(closing(WebWatcher(arguments.device, arguments.host, arguments.port)))
        print_address(watcher.address)
        return watcher
    return stack.enter_context(closing(WindowWatcher(arguments.device))) if arguments.view else None


def _claim_output(arguments: argparse.Namespace, stack: ExitStack) -> OutputFolder:
    """The folder that was named. Otherwise the first default one that is free, or the last that holds a fit."""
    resume, overwrite = arguments.resume, arguments.overwrite
    if arguments.output:
        return stack.enter_context(claimed(arguments.output, resume, overwrite))
    if resume or overwrite:
        existing = itertools.takewhile(Path.exists, default_folders(arguments.capture))
        fits = [path for path in existing if earlier_files(path)] or [next(default_folders(arguments.capture))]
        return stack.enter_context(claimed(fits[-1], resume, overwrite))
    folders = default_folders(arguments.capture)
    while True:
        if not earlier_files(path := next(folders)):
            with suppress(FileExistsError):  # another fit came first
                return stack.enter_context(claimed(path, resume=False, overwrite=False))


def _holds_photographs(folder: Path, capture: Path) -> bool:
    """Nothing is written among them."""
    return folder.is_relative_to(capture) and any(path.suffix.lower() in PHOTO_SUFFIXES for path in folder.iterdir())


def default_folders(capture: Path | None) -> Iterator[Path]:
    """fits/NAME, fits/NAME-2, and so on."""
    # Every capture has a transforms.json or a sparse/0, so those take the name of the folder around them.
    places = () if capture is None else (capture.resolve(), *capture.resolve().parents)
    name = next(
        (place.stem for place in places if not re.fullmatch(r"transforms.*|sparse|colmap|\d|", place.name)), "bunny"
    )
    root = Path("fits")
    if capture is not None and _holds_photographs(Path.cwd(), places[0]):
        root = places[0].parent / root
    return (root / (name if number == 1 else f"{name}-{number}") for number in itertools.count(1))


@contextmanager
def _progress_bar(shown: bool, watcher: FitWatcher | None) -> Iterator[Callable[[Progress], None]]:
    bar = None  # until the first step, so that an error in the arguments is the only line

    def on_step(progress: Progress) -> None:
        nonlocal bar
        if bar is None:
            pause = 0.1 if sys.stderr.isatty() else 5
            bar = tqdm(
                total=progress.steps, initial=progress.step - 1, unit="step", mininterval=pause, disable=not shown
            )
        status = f"loss {progress.loss:.4f}, PSNR {progress.psnr:.1f} dB, {progress.spheres:,} {progress.primitive}"
        bar.set_postfix_str(status, refresh=False)
        bar.update()
        if watcher:
            watcher.on_step(progress)

    try:
        yield on_step
    finally:
        if bar is not None:
            bar.close()


def _report(result: Result, output: Path) -> None:
    metrics = result.metrics
    count = len(metrics["views"])
    views = f"{count} {'held-out' if metrics['held_out'] else 'training'} view{'s' * (count != 1)}"
    print(
        f"PSNR {metrics['psnr']:.2f} dB and SSIM {metrics['ssim']:.3f} on {views}, "
        f"with {metrics['spheres']:,} {metrics['settings']['primitive']}, in {metrics['seconds']:.1f} s"
    )
    print(f"To see it: pulsar-view {shlex.quote(str(output / SCENE))}", flush=True)


if __name__ == "__main__":
    main()
