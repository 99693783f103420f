"""Bare photographs and video. COLMAP runs on a few small pictures of a heap of beads."""

import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import ExifTags, Image, ImageFilter
from scipy.spatial.distance import pdist

import pulsar_app as pa
from pulsar_app.fitting.captures import load_capture, reconstruction, run_colmap, video

WIDTH, HEIGHT, FOCAL = 256, 192, 260
EYES = np.array([(4 * np.sin(turn), 0.4 * np.cos(9 * turn), 4 * np.cos(turn)) for turn in np.linspace(-0.3, 0.3, 6)])
SECRET = "a street that only the photographer should know"


@pytest.fixture(scope="module")
def pictures():
    random = torch.Generator().manual_seed(0)
    x, y = torch.rand(2, 12_000, generator=random) * 7 - 3.5
    positions = torch.stack([x, y, 0.5 * (2 * x).sin() * (2 * y).cos()], 1)
    beads = pa.Spheres(positions, 0.07, torch.rand(12_000, 1, generator=random).expand(-1, 3))
    fov_y = 2 * np.degrees(np.arctan(HEIGHT / 2 / FOCAL))
    camera = pa.Camera.look_at(EYES, (0, 0, 0), width=2 * WIDTH, height=2 * HEIGHT, near=1, far=20, fov_y=fov_y)
    images = (pa.render(beads, camera, pa.AlphaBlend()).image * 255).byte().numpy()
    return [Image.fromarray(image).reduce(2) for image in images]


@pytest.fixture(scope="module")
def posed(pictures, tmp_path_factory):
    """A folder with `photos` and `fit`, once the poses have been found, and what that gave and said."""
    pytest.importorskip("pycolmap")
    folder = tmp_path_factory.mktemp("posed")
    (folder / "photos").mkdir()
    for number, picture in enumerate(pictures):
        exif = Image.Exif()
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.FocalLengthIn35mmFilm] = 35
        exif.get_ifd(ExifTags.IFD.GPSInfo).update({1: "N", 2: (51.0, 2.0, 3.0), 3: "E", 4: (4.0, 5.0, 6.0), 18: SECRET})
        if number % 2:
            exif[ExifTags.Base.Orientation], picture = 6, picture.transpose(Image.Transpose.ROTATE_90)
        picture.save(folder / f"photos/café {number}.JPG", quality=95, exif=exif)
    Image.new("RGB", (WIDTH, HEIGHT)).save(folder / "photos/pocket.png")
    before = sorted((folder / "photos").rglob("*"))
    with pytest.warns(UserWarning) as caught:
        capture = load_capture(folder / "photos", output=folder / "fit")
    assert sorted((folder / "photos").rglob("*")) == before
    return folder, capture, [str(warning.message) for warning in caught]


def assert_true_poses(capture):
    views = capture.test + capture.train
    found = pdist([view.camera.eye.tolist() for view in views])
    assert found / found.mean() == pytest.approx(pdist(EYES) / pdist(EYES).mean(), abs=0.05)


def test_photographs_are_stood_upright_and_placed(posed):
    _, capture, (warning,) = posed
    assert_true_poses(capture)
    assert [view.name for view in capture.test + capture.train] == [f"café {number}.JPG" for number in range(6)]
    assert "placed 6 of 7 images" in warning and warning.endswith("pocket.png")
    for view in capture.train:
        assert view.camera.width > view.camera.height and view.camera.intrinsics[0] == pytest.approx(FOCAL, rel=0.05)
        u, v, _ = view.camera.project(capture.points.positions).long().T
        inside = (u >= 0) & (u < view.camera.width) & (v >= 0) & (v < view.camera.height)
        assert (view.image[v[inside], u[inside]] / 255 - capture.points.colors[inside]).abs().median() < 0.05


def test_only_a_model_is_kept_and_no_tag(posed):
    folder, *_ = posed
    assert SECRET.encode() in (folder / "photos/café 0.JPG").read_bytes()
    kept = [path for path in (folder / "fit").rglob("*") if path.is_file()]
    assert {path.stem for path in kept} <= {"cameras", "images", "points3D", "rigs", "frames"}
    assert not any(SECRET.encode() in path.read_bytes() for path in kept)


def test_colmap_gets_the_focal_length_and_no_tag(posed, tmp_path, monkeypatch):
    def inspect(folder, model, progress):
        assert not any(Image.open(copy).getexif() for copy in (folder / "images").iterdir())
        assert f'"{35 / np.hypot(36, 24) * np.hypot(WIDTH, HEIGHT):.3f}'[:-1] in (folder / "job.json").read_text()
        return 0

    monkeypatch.setattr(reconstruction, "_run", inspect)
    with pytest.raises(pa.FileFormatError, match="placed 0 of 7"):
        load_capture(posed[0] / "photos", output=tmp_path)


@pytest.mark.filterwarnings("ignore:.*placed 6 of 7")
def test_the_next_run_needs_no_search_unless_the_photographs_changed(posed, tmp_path, monkeypatch):
    folder, first, _ = posed
    monkeypatch.setitem(sys.modules, "pycolmap", None)
    moved = shutil.copytree(folder / "photos", tmp_path / "moved")
    for output in (folder / "fit", folder / "fit-2"):
        again = load_capture(moved, output=output)
        assert again.train[0].camera.world_to_camera.equal(first.train[0].camera.world_to_camera)
        assert (output / "poses").is_dir()
    (moved / "pocket.png").unlink()
    hint = r"needs pycolmap, from the `photos` extra: pip install pycolmap pillow-heif imageio-ffmpeg$"
    with pytest.raises(ImportError, match=hint):
        load_capture(moved, output=folder / "fit")


def test_unrelated_photographs_get_advice_and_leave_nothing(tmp_path, write_photo):
    pytest.importorskip("pycolmap")
    for number in range(3):
        noise = np.random.default_rng(number).integers(0, 256, (48, 64, 3), np.uint8)
        write_photo(tmp_path / f"photos/{number}.png", noise)
        if number:
            with pytest.raises(pa.FileFormatError, match=r"(too few to find|placed 0 of 3 images).*Walk around"):
                load_capture(tmp_path / "photos", output=tmp_path / "fit")
    assert not (tmp_path / "fit").exists()


@pytest.mark.parametrize("shuffled", [False, True])
def test_only_images_that_overlap_are_matched_in_full(shuffled):
    count, random = 80, np.random.default_rng(0)
    ring = torch.nn.functional.normalize(torch.randn(count, 4, 128), dim=-1).numpy()
    places = random.permutation(count) if shuffled else np.arange(count)
    images = [ring.take(range(place, place + 5), 0, mode="wrap").reshape(-1, 128) for place in places]
    pairs = run_colmap.pairs_to_match([*images, np.zeros((0, 128), np.float32)])
    at = np.argsort(places)
    overlapping = {tuple(sorted((at[place], at[place - gap]))) for place in range(count) for gap in range(1, 5)}
    assert overlapping <= set(pairs) and len(pairs) < 15 * count


def write_video(path, frames, *options):
    imageio_ffmpeg = pytest.importorskip("imageio_ffmpeg")
    writer = imageio_ffmpeg.write_frames(path, frames[0].size, quality=9, output_params=list(options))
    writer.send(None)
    for frame in frames:
        writer.send(frame.tobytes())
    writer.close()


def test_a_video_gives_its_sharp_frames_once_each(pictures, tmp_path, capsys):
    pytest.importorskip("pycolmap")
    blur = ImageFilter.GaussianBlur(1.5)
    frames = [frame for sharp in pictures for frame in (sharp.filter(blur), sharp, sharp, sharp.filter(blur))]
    write_video(tmp_path / "clip: 1.MP4", frames, "-metadata", f"comment={SECRET}", "-f", "mp4")
    capture = load_capture(tmp_path / "clip: 1.MP4", output=tmp_path / "fit", progress=True)
    assert_true_poses(capture)
    assert all(int(view.name[6:12]) % 4 in (1, 2) for view in capture.train + capture.test)
    shown = capsys.readouterr().err
    assert "Placing the cameras" in shown and "placed 6 of 6 images" in shown
    assert not any(SECRET.encode() in path.read_bytes() for path in (tmp_path / "fit").rglob("*.*"))


def test_a_video_from_a_phone_held_upright(pictures, tmp_path):
    write_video(tmp_path / "stored.mp4", pictures, "-vf", "setpts=N*N*PTS", "-fps_mode", "passthrough")
    ffmpeg = pytest.importorskip("imageio_ffmpeg").get_ffmpeg_exe()
    command = [ffmpeg, "-v", "error", "-display_rotation", "90", "-i", "stored.mp4", "-c", "copy", "clip.mov"]
    subprocess.run(command, cwd=tmp_path, check=True)
    frames = video.extract_frames(tmp_path / "clip.mov", tmp_path / "frames", progress=False)
    for frame, picture in zip(frames, pictures, strict=True):
        assert np.abs(np.asarray(Image.open(frame), int) - np.rot90(picture)).mean() < 3


def test_a_damaged_video_is_named(tmp_path):
    pytest.importorskip("pycolmap")
    pytest.importorskip("imageio_ffmpeg")
    (tmp_path / "clip.mov").write_bytes(b"not a video")
    with pytest.raises(pa.FileFormatError, match=r"clip\.mov: not a video that ffmpeg can read: [^\n]*$"):
        load_capture(tmp_path)


def panned(offsets):
    landscape = np.random.default_rng(0).integers(0, 256, (4, 600), np.uint8)
    wide = np.asarray(Image.fromarray(landscape).resize((24_000, 32), Image.Resampling.BICUBIC))
    return [wide[:, offset : offset + 320 : 10] for offset in offsets]


def test_frames_are_spaced_by_movement_and_not_by_time():
    offsets = [*range(400), *[400] * 1000, *range(400, 800)]
    chosen = video.choose_frames(panned(offsets), [1.0] * len(offsets))
    gaps = np.diff([offsets[number] for number in chosen])
    assert 40 <= len(chosen) <= video.MOST_FRAMES and gaps.min() >= 3 and gaps.max() <= 20


def test_a_long_video_is_thinned_and_a_jolt_is_skipped():
    thumbnails = panned(range(0, 20_000, 40))
    chosen = video.choose_frames(thumbnails, [1.0] * 500)
    assert len(chosen) == video.MOST_FRAMES and np.diff(chosen).max() <= 4
    assert video.choose_frames(thumbnails[:6], [1, 1, 0.2, 0.3, 1, 1]) == [0, 1, 4, 5]
