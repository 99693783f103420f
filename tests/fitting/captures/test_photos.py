import struct
import sys
import zlib

import numpy as np
import pytest
import torch
from PIL import ExifTags, Image, ImageOps

import pulsar_app as pa
from pulsar_app.fitting.captures import load_capture
from pulsar_app.fitting.captures.photos import open_photo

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


def png_in_sixteen_bits(rgba):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = struct.pack(">IIBBBBB", rgba.shape[1], rgba.shape[0], 16, 6, 0, 0, 0)
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in rgba)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


def tiff_in_sixteen_bits(rgba):
    pixels = rgba.astype("<u2").tobytes()
    # Width, height, bits, RGB, where the pixels start, channels, their size, and straight alpha.
    tags = {256: rgba.shape[1], 257: rgba.shape[0], 258: 16, 262: 2, 273: 8, 277: 4, 279: len(pixels), 338: 2}
    entries = b"".join(struct.pack("<HHII", tag, 3, 1, value) for tag, value in tags.items())
    return b"II*\0" + struct.pack("<I", 8 + len(pixels)) + pixels + struct.pack("<H", len(tags)) + entries + bytes(4)


@pytest.mark.parametrize(("name", "encode"), [("a.png", png_in_sixteen_bits), ("a.tif", tiff_in_sixteen_bits)])
def test_sixteen_bit_colour(tmp_path, name, encode):
    rgba = np.dstack([LEVELS, LEVELS[::-1], 255 - LEVELS, LEVELS + 5])
    (tmp_path / name).write_bytes(encode(rgba.astype(np.uint16) * 257))
    assert np.array_equal(only_image(tmp_path / name), rgba)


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


def ramps(width, height):
    """Red and green are each pixel's column and row, and blue is flat."""
    return np.dstack([*np.meshgrid(np.arange(width), np.arange(height)), np.full((height, width), 99)]).astype(np.uint8)


@pytest.mark.parametrize("downscale", [2, 3, 4, 6, 8, 2.5, 4.7, 16])
@pytest.mark.parametrize("k1", [0, 0.2])
def test_a_reduced_jpeg_keeps_every_pixel_on_its_ray(tmp_path, write_photo, write_transforms, downscale, k1):
    write_photo(tmp_path / "a.jpg", ramps(251, 187), quality=100, subsampling=0)
    (view,) = load_capture(write_transforms(["a.jpg"], fl_x=200, k1=k1), downscale=downscale).train
    camera, image = view.camera, view.image
    rays = (camera.unproject(torch.ones(image.shape[:2])) - camera.eye)[..., :2] * torch.tensor([1, -1])
    expected = rays * (1 + k1 * rays.square().sum(-1, keepdim=True)) * 200 + torch.tensor([251, 187]) / 2 - 0.5
    error = (image[..., :2] - expected)[1:-1, 1:-1]
    assert error.mean((0, 1)).abs().max() < 0.75 and error.abs().max() < 3


@pytest.mark.parametrize("size", [(64, 48), (67, 45)])
@pytest.mark.parametrize("orientation", range(2, 9))
def test_turning_and_reducing_commute(tmp_path, write_photo, size, orientation):
    write_photo(
        tmp_path / "a.jpg", ramps(*size) * np.uint8([3, 5, 1]), quality=100, subsampling=0, exif=tagged(orientation)
    )
    reduced = only_image(tmp_path / "a.jpg", downscale=4).astype(int)
    expected = np.asarray(ImageOps.exif_transpose(Image.open(tmp_path / "a.jpg")).reduce(4))
    assert np.abs(reduced - expected[: reduced.shape[0], : reduced.shape[1]]).max() <= 2


def test_strips_leave_no_seams(tmp_path, write_photo, write_transforms, monkeypatch):
    write_photo(tmp_path / "a.png", size=(40, 30))
    path = write_transforms(["a.png"], fl_x=30, k1=-0.2, p1=0.03)
    whole = only_image(path).astype(int)
    monkeypatch.setattr("pulsar_app.fitting.captures.resampling._PIXELS_PER_STRIP", 100)
    assert np.abs(only_image(path) - whole).max() <= 1


def test_the_default_dtype_changes_nothing(tmp_path, write_photo, write_transforms):
    write_photo(tmp_path / "masks/a.png", LEVELS[:3, :4])
    path = write_transforms(["a.png"], fl_x=20, k1=0.1)
    (expected,) = load_capture(path, downscale=1.5).train
    torch.set_default_dtype(torch.float64)
    try:
        view = load_capture(path, downscale=1.5).train[0].turned().turned(clockwise=False)
    finally:
        torch.set_default_dtype(torch.float32)
    assert view.image.equal(expected.image) and view.mask.equal(expected.mask)
    torch.testing.assert_close(view.camera.intrinsics, expected.camera.intrinsics)


@pytest.mark.parametrize("orientation", [1, 6])
def test_heic(tmp_path, orientation):
    pillow_heif = pytest.importorskip("pillow_heif")
    pillow_heif.register_heif_opener()
    pixels = ramps(64, 48) * np.uint8([3, 5, 1])
    Image.fromarray(pixels).save(tmp_path / "a.HEIC", quality=95, exif=tagged(orientation).tobytes())
    assert np.abs(only_image(tmp_path).astype(int) - np.rot90(pixels, -(orientation == 6))).mean() < 2


def test_heic_without_its_library_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    (tmp_path / "a.heic").touch()
    hint = r"a\.heic: reading HEIC needs pillow-heif.*pip install pycolmap pillow-heif imageio-ffmpeg$"
    with pytest.raises(ImportError, match=hint):
        load_capture(tmp_path)


@pytest.mark.parametrize(
    ("tags", "pixels"),
    [
        ({"FocalLengthIn35mmFilm": 36}, 90),
        ({"FocalLength": 50.0, "FocalPlaneXResolution": 2540.0, "ExifImageWidth": 3600}, 125),
        ({"FocalLength": 5.0, "FocalPlaneXResolution": 200.0, "FocalPlaneResolutionUnit": 3}, 100),
        ({"FocalLength": 5.0, "FocalLengthIn35mmFilm": 0}, None),
    ],
)
def test_the_focal_length_in_exif(tmp_path, write_photo, tags, pixels):
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif).update({ExifTags.Base[name]: value for name, value in tags.items()})
    write_photo(tmp_path / "a.jpg", size=(90, 60), exif=exif)
    with open_photo(tmp_path / "a.jpg", upright=True) as photo:
        assert photo.focal_length == pytest.approx(pixels)
