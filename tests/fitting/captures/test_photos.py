import numpy as np
import pytest
import torch
from PIL import ExifTags, Image, ImageOps

import pulsar_app as pa
from pulsar_app.fitting.captures import load_capture

LEVELS = np.arange(0, 240, 10, np.uint8).reshape(4, 6)


def tagged(orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return exif


def only_image(path, **options):
    return load_capture(path, **options).train[0].image.cpu().numpy()


@pytest.mark.parametrize(
    ("name", "photo"),
    [
        ("grey.png", Image.fromarray(LEVELS)),
        ("palette.png", Image.fromarray(LEVELS).convert("P")),
        ("opaque.png", Image.fromarray(LEVELS).convert("RGBA")),
        ("16.png", Image.fromarray(LEVELS.astype(np.uint16) * 257)),
        ("16.pgm", Image.fromarray(LEVELS.astype(np.uint16) * 257)),
        ("16 big-endian.tif", Image.fromarray((LEVELS.astype(np.uint16) * 257).astype(">u2"))),
        ("float.tif", Image.fromarray(LEVELS / np.float32(255))),
        ("cmyk.tif", Image.fromarray(LEVELS).convert("CMYK")),
    ],
)
def test_every_kind_of_grey_reads_alike(tmp_path, name, photo):
    photo.save(tmp_path / name)
    assert np.array_equal(only_image(tmp_path / name), np.dstack([LEVELS] * 3))


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_sixteen_bit_colour(tmp_path, suffix):
    cv2 = pytest.importorskip("cv2")
    rgba = np.dstack([LEVELS, LEVELS[::-1], 255 - LEVELS, LEVELS + 5])
    cv2.imwrite(str(tmp_path / f"a{suffix}"), rgba[..., [2, 1, 0, 3]].astype(np.uint16) * 257)
    assert np.array_equal(only_image(tmp_path / f"a{suffix}"), rgba)


def test_transparency_of_greys_and_palettes(tmp_path):
    Image.fromarray(np.dstack([LEVELS, 255 - LEVELS])).save(tmp_path / "grey.png")
    assert np.array_equal(only_image(tmp_path / "grey.png"), np.dstack([LEVELS] * 3 + [255 - LEVELS]))
    Image.fromarray(LEVELS).convert("P").save(tmp_path / "palette.png", transparency=10)
    assert np.array_equal(only_image(tmp_path / "palette.png")[..., 3], np.where(LEVELS == 10, 0, 255))


def test_views_share_their_channels_but_not_their_size(tmp_path, write_photo, write_transforms):
    write_photo(tmp_path / "a.png", np.dstack([LEVELS] * 4))
    capture = load_capture(write_transforms(["held out.png", "a.png", "b.png"]))
    assert (capture.train[0].image.shape, capture.train[1].image.shape) == ((4, 6, 4), (12, 16, 4))
    assert (capture.train[1].image[..., 3] == 255).all()


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
@pytest.mark.parametrize("orientation", range(10))
def test_a_lone_photograph_stands_upright(tmp_path, write_photo, orientation, suffix, device):
    path = tmp_path / f"a{suffix}"
    write_photo(path, exif=tagged(orientation))
    capture = load_capture(path, device=device)
    (view,) = capture.train
    assert np.array_equal(view.image.cpu(), ImageOps.exif_transpose(Image.open(path)))
    assert (capture.test, capture.up) == ([], (0, 1, 0))
    u, v, z = view.camera.project(torch.tensor([0, 0.1, 0]))
    assert u == view.camera.width / 2 and v < view.camera.height / 2 and view.camera.near < z < view.camera.far


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_a_posed_photograph_is_not_turned(tmp_path, write_photo, write_transforms, name, orientation):
    pixels = write_photo(tmp_path / name, exif=tagged(orientation))
    assert np.array_equal(only_image(write_transforms([name], fl_x=20, w=16, h=12)), pixels)
    with pytest.raises(pa.FileFormatError, match=f"{name}: the image is 16x12, but its camera is 12x16; .*EXIF"):
        load_capture(write_transforms([name], fl_x=20, w=12, h=16))


def test_a_size_that_contradicts_the_camera_is_reported(write_transforms):
    with pytest.warns(UserWarning, match=r"2 of 2 images .*a\.png is 16x12 and its camera 64x48") as caught:
        capture = load_capture(write_transforms(["a.png", "b.png"], fl_x=80, cx=36, w=64, h=48))
    assert len(caught) == 1
    assert capture.train[0].camera.intrinsics.tolist() == [20, 20, 9, 6]
    with pytest.raises(pa.FileFormatError, match=r"the image is 16x12, but its camera is 64x36$"):
        load_capture(write_transforms(["a.png"], fl_x=80, w=64, h=36))


def test_downscale(tmp_path, write_photo, write_transforms, device):
    pixels = write_photo(tmp_path / "a.png")
    path = write_transforms(["a.png"], fl_x=20, cx=7)
    (view,) = load_capture(path, downscale=4, device=device).train
    assert view.camera.intrinsics.tolist() == [5, 5, 1.75, 1.5]
    assert np.abs(view.image.cpu().numpy() - pixels.reshape(3, 4, 4, 4, 3).mean((1, 3))).max() < 0.501
    assert only_image(path, downscale=1.5).shape == (8, 10, 3)
    assert only_image(path, downscale=1000).shape == (1, 1, 3)
    with pytest.raises(ValueError, match="downscale must be between 1"):
        load_capture(path, downscale=0.5)


def test_damaged_photographs_are_named(tmp_path, write_transforms):
    path = write_transforms(["a.png"])
    whole = (tmp_path / "a.png").read_bytes()
    for damaged in (b"", b"not a picture", whole[:20], whole[: len(whole) // 2], b"P5 30000 30000 255 "):
        (tmp_path / "a.png").write_bytes(damaged)
        with pytest.raises(pa.FileFormatError, match=r"a\.png: "):
            load_capture(path)


def test_folders_without_poses(tmp_path, write_photo):
    folder = tmp_path / "my photos"
    with pytest.raises(FileNotFoundError, match="my photos"):
        load_capture(folder)
    folder.mkdir()
    with pytest.raises(pa.FileFormatError, match=r"found no transforms\.json"):
        load_capture(folder)
    write_photo(folder / "a.JPG")
    (folder / "._a.JPG").write_bytes(b"what macOS leaves in archives")
    assert [view.name for view in load_capture(folder).train] == ["a.JPG"]
    write_photo(folder / "b.JPG")
    with pytest.raises(pa.FileFormatError, match=r"2 photographs.*feature_extractor.*matcher.*mapper") as caught:
        load_capture(folder)
    assert f"--image_path '{folder}'" in str(caught.value)
