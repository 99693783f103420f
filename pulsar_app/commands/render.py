"""`pulsar-render`: a picture or a film of a scene or of point files."""

import argparse
import itertools
import os
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from pathlib import Path

import torch
from tqdm import tqdm

from pulsar_app.atomic import check_writable
from pulsar_app.commands import pictures
from pulsar_app.commands.common import Parser, one_line_reports, parse_size
from pulsar_app.commands.grid import Grid
from pulsar_app.commands.scene_options import Size, add_scene_options, changes_view, scene_from
from pulsar_app.images import PICTURES, WITH_ALPHA
from pulsar_app.model.camera import Camera
from pulsar_app.model.viewports import with_size
from pulsar_app.scene import Scene
from pulsar_app.scene.drawing.renderer import Renderer
from pulsar_app.scene.drawing.shot import Draft
from pulsar_app.scene.resolved import camera_paths
from pulsar_app.scene.resolved.scene import resolve

MAX_FRAMES = 3600


def main(argv: Sequence[str] | None = None) -> None:
    parser = _parser()
    options = parser.parse_args(argv)
    named, is_film = options.output is not None, options.turntable is not None or options.flight is not None
    stem = Path(os.path.normpath(options.scene[0].absolute())).stem
    options.output = options.output or _free_name(stem, ".gif" if is_film else ".png")
    _check_combinations(parser, options)
    _check_outputs(parser, options, is_film)
    with one_line_reports(parser.prog), torch.no_grad():
        grid = Grid(options) if options.grid else None
        scene = grid.scene if grid else scene_from(options, options.scene, options.size)
        camera = _camera(scene, options, grid.cell_size if grid else options.size)
        if options.transparent:
            scene.background = None
        elif scene.background is None and options.output.suffix.lower() not in WITH_ALPHA:
            scene.background = (1.0, 1.0, 1.0)
        renderer = grid or Renderer(resolve(scene))
        if is_film:
            with closing(_drawn(renderer, _film_cameras(scene, camera, options))) as images:
                pictures.write_film(options.output, images, options.fps)
        else:
            frame = renderer.draw(camera, "linear" if options.output.suffix.lower() == ".exr" else "display")
            _write_maps(scene, camera, options)
            frame.save(options.output, alpha=scene.background is None)
        if not named:
            print(f"Wrote {options.output}")


def _drawn(renderer: Grid | Renderer, cameras: Iterable[Camera]) -> Generator[torch.Tensor, None, None]:
    """The progress bar comes with the first picture, so that an error before it is one line."""
    with tqdm(cameras, desc="rendering", unit="frame") as counted:
        yield from (renderer.draw(camera).image for camera in counted)


def _free_name(stem: str, suffix: str) -> Path:
    """NAME.png may well be a mesh's texture or a scan's photograph, so it is never replaced unasked."""
    names = (Path(f"{stem}{f'-{number}' if number > 1 else ''}{suffix}") for number in itertools.count(1))
    return next(name for name in names if not os.path.lexists(name))


def _parser() -> Parser:
    parser = Parser(prog="pulsar-render", description="Renders a scene file, or point clouds and meshes.")
    add = parser.add_argument
    add("scene", type=Path, nargs="+", metavar="SCENE", help="a scene file (.json), a point or mesh file, or a folder")
    add("-o", "--output", type=Path, help="PNG, JPEG, WebP, TIFF or linear EXR; GIF or MP4 (default: a new NAME.png)")
    add("--size", type=parse_size, metavar="WxH", help="in pixels (default: the camera's)")
    add("--camera", type=int, metavar="N", help="take the view of the scene's saved camera N, counting from 0")
    add("--transparent", action="store_true", help="leave the background out")
    add("--depth", type=Path, metavar="FILE", help="also write a depth map: NPY, EXR or 16-bit PNG")
    add("--normals", type=Path, metavar="FILE", help="also write a normal map: NPY, EXR or PNG")
    parser.add_device_option()
    add_scene_options(parser)

    add = parser.add_argument_group("grids and films").add_argument
    add("--grid", type=int, metavar="COLUMNS", help="a picture of each input, all with one camera")
    add("--captions", nargs="+", metavar="TEXT", help="one for each picture of the grid (default: the files' names)")
    add("--turntable", type=int, metavar="N", help="a film of N frames that circles the scene")
    add("--flight", type=int, metavar="N", help="a film of N frames that flies through the scene's saved cameras")
    add("--fps", type=float, default=25.0, help="a film's frames a second (default: 25)")
    return parser


def _check_combinations(parser: Parser, options: argparse.Namespace) -> None:
    views = ("up", "azimuth", "elevation", "orthographic")
    conflicts = {
        "turntable": ("transparent", "depth", "normals", "flight"),
        "flight": ("transparent", "depth", "normals", "camera", *views[1:]),
        "grid": ("depth", "normals"),
        "camera": views[1:],
        "transparent": ("background",),
    }
    given = {name for name, value in vars(options).items() if value is not None and value is not False}
    for name in given & conflicts.keys():
        for other in given.intersection(conflicts[name]):
            parser.error(f"--{name} cannot go with --{other}")
    if options.captions and options.grid is None:
        parser.error("--captions needs --grid COLUMNS")
    if options.grid is not None and options.grid < 1:
        parser.error(f"--grid needs at least one column, got {options.grid}")
    for name in given & {"turntable", "flight"}:
        if not 0 < getattr(options, name) <= MAX_FRAMES:
            parser.error(f"--{name} must be between 1 and {MAX_FRAMES}, got {getattr(options, name)}")
        if not 0.1 <= options.fps <= 240:
            parser.error(f"--fps must be between 0.1 and 240, got {options.fps}")


def _check_outputs(parser: Parser, options: argparse.Namespace, is_film: bool) -> None:
    """Refuses what could not be written before any time goes on rendering it."""
    is_transparent = options.transparent or options.background == "none"
    kinds = pictures.FILMS if is_film else WITH_ALPHA if is_transparent else PICTURES
    if not is_film and options.output.suffix.lower() in pictures.FILMS:
        parser.error(f"{options.output} is a film, which needs --turntable N or --flight N")
    taken = {path.resolve() for path in (*options.scene, options.environment) if path}
    for name, suffixes in (("output", kinds), ("depth", pictures.MAPS), ("normals", pictures.MAPS)):
        if (path := getattr(options, name)) is None:
            continue
        if path.suffix.lower() not in suffixes:
            purpose = " to hold a transparent background" if suffixes is WITH_ALPHA else ""
            parser.error(f"--{name} must end in one of {', '.join(suffixes)}{purpose}, got {path}")
        try:
            check_writable(path)
        except OSError as error:
            parser.error(str(error))
        if path.resolve() in taken:
            parser.error(f"--{name} would overwrite {path}, which this command also uses")
        taken.add(path.resolve())


def _camera(scene: Scene, options: argparse.Namespace, size: Size | None) -> Camera:
    camera = scene.camera
    if options.camera is not None:
        if not 0 <= options.camera < len(scene.cameras):
            held = f"cameras 0 to {len(scene.cameras) - 1}" if scene.cameras else "no saved cameras"
            raise ValueError(f"there is no camera {options.camera}: {options.scene[0]} has {held}")
        camera = scene.cameras[options.camera]
    if camera is None:
        return scene.framing(*size or ())
    return with_size(camera, *size) if size else camera


def _write_maps(scene: Scene, camera: Camera, options: argparse.Namespace) -> None:
    if not options.depth and not options.normals:
        return
    # As a draft, which has no supersampling, so that no pixel on an outline mixes near with far.
    surface = Renderer(resolve(scene)).draw(camera, "normal" if options.normals else "color", Draft())
    if options.depth:
        pictures.write_depth(options.depth, surface)
    if options.normals:
        pictures.write_normals(options.normals, surface)


def _film_cameras(scene: Scene, camera: Camera, options: argparse.Namespace) -> list[Camera]:
    bounds = resolve(scene).bounds
    if options.flight:
        if len(scene.cameras) < 2:
            raise ValueError(
                f"--flight needs two saved cameras or more, and {options.scene[0]} has {len(scene.cameras)}; "
                'save views in pulsar-view, or list them under "cameras" in a scene file'
            )
        size = (camera.width, camera.height) if options.size or options.grid else None
        first = with_size(scene.cameras[0], *size) if size else scene.cameras[0]
        return camera_paths.flight([first, *scene.cameras[1:]], bounds, scene.up, options.flight)
    if _is_fit(scene):
        return camera_paths.capture_loop(scene.cameras, camera, bounds, scene.up, options.turntable)
    is_framed = options.camera is None and (scene.camera is None or changes_view(options))
    return camera_paths.turntable(camera, bounds, scene.up, options.turntable, refit=is_framed)


def _is_fit(scene: Scene) -> bool:
    """A fit saves its capture's views, and opens on the first of them."""
    if scene.camera is None or len(scene.cameras) < 3:
        return False
    own, first = (camera.world_to_camera.cpu() for camera in (scene.camera, scene.cameras[0]))
    return torch.allclose(own, first, rtol=1e-3, atol=1e-3)


if __name__ == "__main__":
    main()
