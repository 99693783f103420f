"""The options that set a scene's fields, grids, flights, and the gallery's commands."""

import math
from pathlib import Path

import gallery
import imageio.v3 as imageio
import numpy as np
import pytest
import torch
from PIL import Image
from props import ball, camera, one_sphere

import pulsar_app as pa
from pulsar_app.commands import fit, render
from pulsar_app.commands.common import Parser
from pulsar_app.commands.pictures import write_film
from pulsar_app.commands.scene_options import add_scene_options, scene_from
from pulsar_app.scene.resolved.scene import resolve


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    positions = ball(600).positions
    for name, scale in (("large", 1.0), ("small", 0.5)):
        attributes = {"part": (positions[:, 1] > 0).int(), "error": scale * (positions[:, 0] + 1)}
        pa.save_points(f"{name}.ply", pa.PointCloud(scale * positions, attributes=attributes))
    pa.save_points("photo.ply", pa.PointCloud(positions, torch.rand(600, 3), radii=torch.full((600,), 0.1)))


def scene_of(line):
    parser = Parser()
    parser.add_argument("scene", nargs="+", type=Path)
    parser.add_device_option()
    add_scene_options(parser)
    options = parser.parse_args([*line.split(), "--device", "cpu"])
    return scene_from(options, options.scene)


def picture(line, *more, device="cpu"):
    render.main([*line.split(), *more, "-o", "out.png", "--device", str(device)])
    return imageio.imread("out.png").astype(int)


def test_each_option_sets_a_field():
    scene = scene_of(
        "large.ply --color-by error --colormap magma --range -1e-1 2 --radius 2px --background #000 --up -y --legend "
        "--clip 1 -inf -1e3 -1 inf 0.5 --only part=1 --only part=0 --only error=..0.5,1..2 --no-ground --unlit"
    )
    (item,) = scene.objects
    assert (item.material.color, item.material.unlit) == (pa.ColorBy("error", "magma", (-0.1, 2)), True)
    assert (item.radius, scene.background, scene.up) == ("2px", (0, 0, 0), (0, -1, 0))
    assert scene.legend and not scene.ground and scene.clip == ((-1, -math.inf, -1000), (1, math.inf, 0.5))
    assert scene.only == {"part": (1, 0), "error": ((-math.inf, 0.5), (1, 2))}
    assert len(scene_of("large.ply --max-points 1e2").objects[0].cloud) == 100


def test_options_override_a_scene_file_and_leave_the_rest():
    item = pa.SceneObject(pa.load_points("large.ply"), 0.1, pa.Material(pa.ColorBy("part", range=(0, 5)), 0.2))
    lights = [pa.AmbientLight()]
    pa.save_scene("a.json", pa.Scene([item], lights, camera=camera((4, 0, 0)), background="red", legend=True))
    scene = scene_of("a.json --colormap tab10 --names 1=top --elevation 45 --no-legend")
    material, eye = scene.objects[0].material, scene.camera.eye
    assert (material.color, material.roughness) == (pa.ColorBy("part", "tab10", names={1: "top"}), 0.2)
    assert (scene.background, len(scene.lights), scene.legend, scene.camera.width) == ((1, 0, 0), 1, False, 33)
    assert (eye / eye.norm()).tolist() == pytest.approx([0.707, 0.707, 0], abs=0.02)


def test_the_default_lights_move_with_the_view():
    front, back = (scene_of(f"large.ply --azimuth {angle}").lights[0].direction for angle in (0, 180))
    assert back == pytest.approx((-front[0], front[1], -front[2]), abs=1e-2)


def test_new_colours_are_lit_and_may_differ_by_file():
    assert scene_of("photo.ply").objects[0].material.unlit
    materials = [item.material for item in scene_of("photo.ply small.ply --color red --color 0,0.5,1").objects]
    assert [(each.color, each.unlit) for each in materials] == [((1, 0, 0), False), ((0, 0.5, 1), False)]


def test_a_file_without_the_attribute_is_named():
    with pytest.warns(UserWarning, match="photo has no 'part'"):
        scene = scene_of("large.ply photo.ply --color-by part")
    assert [item.material.color for item in scene.objects] == [pa.ColorBy("part", "tab10"), None]


def test_a_legend_with_nothing_to_show_says_so():
    with pytest.warns(UserWarning, match="--legend has nothing to show"):
        scene_of("large.ply --legend")


@pytest.mark.parametrize("color", ["#ff0000", "red", "1 0 0"])
def test_a_fit_s_background_may_be_a_string(monkeypatch, color):
    def stop(**settings):
        raise SystemExit(settings["background"])

    monkeypatch.setattr(fit, "stated_settings", stop)
    with pytest.raises(SystemExit) as stopped:
        fit.main(["--background", *color.split(), "capture", "--device", "cpu"])
    assert stopped.value.code == [1, 0, 0]


def test_a_survey_is_cut_while_it_is_read_and_its_classes_have_names():
    attributes = {"classification": torch.tensor([2, 5, 6]).repeat(200)}
    pa.save_points("a.las", pa.PointCloud(10 * torch.rand(600, 3), attributes=attributes, origin=(5e5, 5e6, 0)))
    scene = scene_of("a.las --clip 500000 5e6 0 500002 6e6 99 --only classification=high-vegetation,Ground")
    assert 60 < len(scene.objects[0].cloud) < 180 and scene.only == {"classification": (5, 2)}


def test_a_grid_has_one_camera_one_range_and_captions(device):
    line = "large.ply small.ply --grid 2 --size 400x240 --color-by error --colormap winter --unlit --no-ground"
    image = picture(line + " --orthographic --azimuth 0 --elevation 0 --captions", "Ours", "", device=device)
    is_point = image[..., 0] + 20 < image[..., 2]
    large, small = (np.ptp(half.any(0).nonzero()[0]) for half in np.split(is_point, 2, 1))
    radius = resolve(scene_of("large.ply")).objects[0].radius  # which both cells have
    assert small / large == pytest.approx((0.5 + radius) / (1 + radius), abs=0.01)
    solid = image[..., 0] == 0
    greens = [half[seen][:, 1].max() for half, seen in zip(np.split(image, 2, 1), np.split(solid, 2, 1), strict=True)]
    assert greens[0] > 245 and 110 < greens[1] < 150
    is_ink = image.max(2) < 120
    assert is_ink[220:, 70:130].any() and not is_ink[:220].any() and not is_ink[:, 200:].any()


def test_a_grid_wraps_and_has_one_legend(monkeypatch):
    texts = []
    monkeypatch.setattr("PIL.ImageDraw.ImageDraw.text", lambda _, place, text, *rest, **options: texts.append(text))
    for name in ("ours", "theirs", "truth"):
        Path(name).mkdir()
        Path(name, "a.ply").write_bytes(Path("large.ply").read_bytes())
    image = picture("ours theirs truth --grid 2 --size 301x300 --color-by part --names a,b --legend --transparent")
    assert texts == ["ours", "theirs", "truth", "part", "a", "b"]
    assert image[150:, :120, 3].max() == 255 and image[150:, 130:250, 3].max() == 0


@pytest.mark.parametrize("suffix", [".gif", ".mp4"])
def test_a_flight_runs_from_the_first_saved_camera_to_the_last(suffix):
    if suffix == ".mp4":
        pytest.importorskip("imageio_ffmpeg")
    stops = [camera((0, 0, 8), size=32), camera((2, 0, 4)), camera((3, 0, 0))]
    pa.save_scene("a.json", pa.Scene([one_sphere(color="black", unlit=True)], cameras=stops))
    render.main(["a.json", "--flight", "6", "-o", f"out{suffix}", "--device", "cpu"])
    areas = [(1 - frame[..., 0] / 255).sum() for frame in imageio.imiter(f"out{suffix}")]
    assert len(areas) == 6 and areas == sorted(areas)
    for area, distance in ((areas[0], 8), (areas[-1], 3)):
        assert area == pytest.approx(math.pi * stops[0].intrinsics[0].item() ** 2 / (distance**2 - 1), rel=0.08)


def test_a_gif_is_written_in_constant_memory_and_keeps_time():
    def frames(count):
        for index in range(count):
            held.append(Path(next(Path().glob(".partial*"))).stat().st_size)
            yield torch.rand(100, 100, 3) if index else torch.ones(100, 100, 3)

    held = []
    write_film(Path("out.gif"), frames(9), 30)
    assert held[2:] == sorted(set(held[2:]))  # each frame is on the disk before the next is drawn
    with Image.open("out.gif") as film:
        assert (film.n_frames, film.info["loop"], film.convert("RGB").getpixel((0, 0))) == (9, 0, (255, 255, 255))
        assert sum(film.seek(index) or film.info["duration"] for index in range(9)) == 300


def test_a_gif_keeps_both_a_soft_shadow_and_a_rare_colour():
    image = torch.linspace(0.75, 1, 120)[:, None, None].repeat(1, 120, 3)
    image[:, :40] = torch.rand(120, 40, 3) * torch.tensor([0.3, 1, 0.3])
    image[60, 80] = torch.tensor([1.0, 0, 1])
    write_film(Path("out.gif"), [image], 25)
    errors = np.abs(imageio.imread("out.gif", index=0) - 255 * image.numpy())
    assert errors[:, 40:].max() < 2


def test_a_fit_s_turntable_stays_inside_the_walls():
    steps = torch.linspace(-5, 5, 21)
    walls = pa.PointCloud(torch.cartesian_prod(torch.tensor([-2.0, 2]), steps, steps))
    angles = [step * math.pi / 12 for step in range(24)]
    views = [camera((1.5 * math.sin(angle), 0.5, 4 * math.cos(angle))) for angle in angles]
    objects = [
        pa.SceneObject(walls, 0.4, pa.Material("blue", unlit=True)),
        one_sphere(radius=0.3, color="red", unlit=True),
    ]
    pa.save_scene("fit.json", pa.Scene(objects, camera=views[0], cameras=views, up=(0, 1, 0)))
    render.main(["fit.json", "--turntable", "8", "-o", "out.gif", "--device", "cpu"])
    assert [frame[16, 16, :3].tolist() for frame in imageio.imiter("out.gif")] == [[255, 0, 0]] * 8


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--color redd", "--color: it must be a colour"),
        ("--color 255,0,0", "three numbers from 0 to 1"),
        ("--color red --color blue", "once for each of the 1 objects"),
        ("--color red --color-by part", "--color cannot go with"),
        ("--color-by label", "no attribute 'label'; they have part, error"),
        ("--colormap rainbows", "one of Matplotlib's"),
        ("--color-by part --colormap asprs --range 0 1", "takes no range"),
        ("--color-by error --colormap viridis --names a", "names are for labels"),
        ("--color-by error --names a", "names are for labels"),
        ("--names a,b", "--names is for labels; add --color-by"),
        ("--range nan 1", "must be finite"),
        ("--radius 0", "must be positive"),
        ("--radius 2pt", "pixels up to"),
        ("--up w", "expected x, y, z"),
        ("--elevation 91", "between -90 and 90"),
        ("--only part", "expected NAME=V,V"),
        ("--only part=a", "expected a number"),
        ("--only part=7", "no point is left by --only"),
        ("--clip 5 5 5 6 6 6", "no point is left by --clip"),
        ("--max-points 0", "whole number from 1"),
        ("--grid 0", "at least one column"),
        ("--grid 1 --captions a b", "one for each of the 1 inputs"),
        ("--captions a", "needs --grid"),
        ("--flight 5", "needs two saved cameras"),
        ("--flight 5 --azimuth 0", "--flight cannot go with --azimuth"),
        ("--background none -o a.jpg", "must end in one of"),
    ],
)
def test_a_mistake_is_one_line_and_writes_nothing(tmp_path, capsys, line, message):
    before = set(tmp_path.iterdir())
    with pytest.raises(SystemExit) as stop:
        render.main(["large.ply", *line.split(), "--device", "cpu"])
    (error,) = capsys.readouterr().err.splitlines()
    assert stop.value.code != 0 and message in error
    assert set(tmp_path.iterdir()) == before


def test_the_gallery_s_commands_make_its_pictures(tmp_path, monkeypatch):
    pytest.importorskip("lazrs")
    monkeypatch.setattr(gallery, "farthest_points", lambda points, count: list(range(0, len(points), 40)))
    gallery.write_inputs(tmp_path, density=0.3)
    for arguments in gallery.commands():
        name = arguments[arguments.index("-o") + 1]
        size = arguments[arguments.index("--size") + 1]
        with Image.open(gallery.ROOT / "docs" / "images" / name) as printed:
            assert size == f"{printed.width}x{printed.height}"
        quick = ["--size", "160x90", "--device", "cpu"] + ["--flight", "2"] * ("--flight" in arguments)
        render.main([*arguments, *quick])
        assert imageio.imread(name).std() > 10


@pytest.mark.parametrize("more", ["", "--max-points 99"])
def test_the_clip_box_of_a_file_in_degrees_is_in_degrees(more):
    rows = "".join(f"{8.5 + step / 100},{47.3 + step / 100},{400 + step}\n" for step in range(10))
    Path("degrees.csv").write_text("lon,lat,alt\n" + rows)
    with pytest.warns(UserWarning, match="degrees"):
        (item,) = resolve(scene_of(f"degrees.csv --clip 8.525 0 0 9 47.385 406.5 {more}")).objects
    assert item.count == 4
    assert item.cloud.attributes["longitude"].tolist() == pytest.approx([8.53, 8.54, 8.55, 8.56])
