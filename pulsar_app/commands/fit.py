"""pulsar-fit: fits a scene to photographs."""

import itertools
import os
import re
import shlex
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import torch
import torch.distributed as dist
from tqdm import tqdm

from pulsar_app.commands.common import Parser, one_line_reports
from pulsar_app.fitting import Progress, Result, fit, load_capture, outputs
from pulsar_app.fitting.demo import bunny_capture
from pulsar_app.fitting.settings import PRESETS
from pulsar_app.viewer.live import LiveView

_PROGRAM = "pulsar-fit"
_FIT_OPTIONS = "steps preset max_spheres degree background refine_poses seed resume overwrite checkpoint_seconds"


def main(argv: Sequence[str] | None = None) -> None:
    arguments = _parser().parse_args(argv)
    with one_line_reports(_PROGRAM), _joined_team(arguments.device) as (device, leads), ExitStack() as stack:
        view = stack.enter_context(LiveView(device)) if leads and arguments.view else None
        output = arguments.output or _default_output(arguments.capture, arguments.resume or arguments.overwrite)
        if arguments.capture is None:
            capture = bunny_capture(arguments.downscale, device)
        else:
            capture = load_capture(arguments.capture, downscale=arguments.downscale)
        options = {name: getattr(arguments, name) for name in _FIT_OPTIONS.split()}
        try:
            with _progress_bar(shown=leads and not arguments.quiet, view=view) as on_step:
                result = fit(capture, device=device, on_step=on_step, output=output, **options)
        except KeyboardInterrupt:
            if leads and (output / outputs.CHECKPOINT).exists():
                print(f"{_PROGRAM}: interrupted; --resume goes on from {output / outputs.CHECKPOINT}", file=sys.stderr)
            raise
        if leads:
            _report(result, output)
        if view:
            view.finish(result.scene, f"Done: PSNR {result.metrics['psnr']:.2f} dB. Close the window to finish.")


def _parser() -> Parser:
    parser = Parser(prog=_PROGRAM, description="Fits a scene of spheres to photographs.")
    add = parser.add_argument
    add(
        "capture",
        nargs="?",
        type=Path,
        metavar="CAPTURE",
        help="a folder with a transforms file or a COLMAP model, or one image (default: a demo on the bunny)",
    )
    add("-o", "--output", type=Path, metavar="DIR", help="where to write (default: a new folder under fits/)")
    add("--preset", choices=PRESETS, help="length and size of the fit (default: standard on a GPU, quick on a CPU)")
    add("--steps", type=int, metavar="N", help="the number of steps, in place of the preset's")
    add("--max-spheres", type=int, metavar="N", help="the budget of spheres, in place of the preset's")
    add("--downscale", type=float, default=1, metavar="K", help="divide the images' sides by K")
    add("--degree", type=int, choices=range(4), help="of the spherical harmonics (default: 3)")
    add("--background", type=float, nargs=3, metavar=("R", "G", "B"), help="in 0..1 (default: chosen from the images)")
    add("--refine-poses", action="store_const", const=True, help="also correct the training views' poses")
    add("--seed", type=int, metavar="N", help="make the run repeat bit for bit, which is slower on a GPU")
    add("--checkpoint-seconds", type=float, default=30, metavar="S", help="the time between checkpoints (default: 30)")
    earlier = parser.add_mutually_exclusive_group()
    earlier.add_argument("--resume", action="store_true", help="go on from the checkpoint in the output folder")
    earlier.add_argument("--overwrite", action="store_true", help="replace an earlier result in the output folder")
    add("--view", action="store_true", help="watch the fit in a window")
    add("--quiet", action="store_true", help="show no progress bar")
    parser.add_device_option()
    return parser


@contextmanager
def _joined_team(device: torch.device) -> Iterator[tuple[torch.device, bool]]:
    """Joins the other processes that torchrun started, if any. Yields this one's device, and whether it leads."""
    if "TORCHELASTIC_RUN_ID" not in os.environ and not {"RANK", "WORLD_SIZE", "MASTER_ADDR"} <= os.environ.keys():
        yield device, True
        return
    if device.type == "cuda":
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)) if device.index is None else device.index)
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield device, dist.get_rank() == 0
    finally:
        dist.destroy_process_group()


def _default_output(capture: Path | None, latest: bool) -> Path:
    """The first of fits/NAME, fits/NAME-2, ... that holds no fit, or with `latest` the one before it."""
    # Every capture has a transforms.json or a sparse/0, so those take the name of the folder around them.
    places = () if capture is None else (capture.resolve(), *capture.resolve().parents)
    name = next(
        (place.stem for place in places if not re.fullmatch(r"transforms.*|sparse|colmap|\d|", place.name)), "bunny"
    )
    folders = (Path("fits", name if number == 1 else f"{name}-{number}") for number in itertools.count(1))
    previous = None
    while outputs.earlier_files(folder := next(folders)):
        previous = folder
    return previous if latest and previous else folder


@contextmanager
def _progress_bar(shown: bool, view: LiveView | None) -> Iterator[Callable[[Progress], None]]:
    bar = None  # until the first step, so that an error in the arguments is the only line

    def on_step(progress: Progress) -> None:
        nonlocal bar
        if bar is None:
            pause = 0.1 if sys.stderr.isatty() else 5
            bar = tqdm(
                total=progress.steps, initial=progress.step - 1, unit="step", mininterval=pause, disable=not shown
            )
        status = f"loss {progress.loss:.4f}, PSNR {progress.psnr:.1f} dB, {progress.spheres:,} spheres"
        bar.set_postfix_str(status, refresh=False)
        bar.update()
        if view:
            view.offer(progress.snapshot, f"Step {progress.step:,} of {progress.steps:,}: {status}")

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
        f"with {metrics['spheres']:,} spheres, in {metrics['seconds']:.1f} s"
    )
    print(f"To see it: pulsar-view {shlex.quote(str(output / outputs.SCENE))}")


if __name__ == "__main__":
    main()
