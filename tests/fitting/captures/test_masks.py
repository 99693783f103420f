import json

import numpy as np
import pytest
from PIL import ExifTags, Image

import pulsar_app as pa
from pulsar_app.fitting.captures import load_capture

KEEP = np.broadcast_to(np.arange(32) >= 8, (24, 32))
WHITE_WHERE_KEPT = KEEP.astype(np.uint8) * 255
GREY_WITH_INTRUDER = np.where(KEEP[..., None], [100, 100, 100], [255, 0, 255]).astype(np.uint8)


@pytest.fixture
def write_masked(tmp_path, write_photo, write_transforms):
    def write(mask="masks/a.png", pixels=WHITE_WHERE_KEPT, listed=False, **keys):
        write_photo(tmp_path / "images/a.png", GREY_WITH_INTRUDER)
        write_photo(tmp_path / mask, pixels)
        return write_transforms([{"file_path": "images/a.png", "mask_path": mask if listed else None}], fl_x=30, **keys)

    return write


@pytest.mark.parametrize(
    ("mask", "listed"),
    [
        ("elsewhere/m.png", True),
        ("masks/a.png.png", False),
        ("masks/a.png", False),
        ("masks/A.JPG", False),
        ("masks/images/a.png", False),
        ("masks_2/a.png", False),
        ("mask/a.png", False),
    ],
)
def test_masked_pixels_are_unknown_and_not_transparent(write_masked, mask, listed, device):
    (view,) = load_capture(write_masked(mask, listed=listed), device=device).train
    assert np.array_equal(view.mask.cpu(), KEEP) and np.array_equal(view.image.cpu(), GREY_WITH_INTRUDER)


@pytest.mark.parametrize(
    "pixels",
    [
        KEEP,
        KEEP.astype(np.uint8),
        KEEP.astype(np.uint16),
        KEEP.astype(np.uint16) * 65535,
        np.dstack([WHITE_WHERE_KEPT] * 3),
        np.dstack([WHITE_WHERE_KEPT] * 3 + [np.full((24, 32), 255, np.uint8)]),
        np.dstack([GREY_WITH_INTRUDER, WHITE_WHERE_KEPT]),
        WHITE_WHERE_KEPT[::4, ::4],
        WHITE_WHERE_KEPT.repeat(2, 0).repeat(2, 1),
    ],
    ids=["1 bit", "0 and 1", "16-bit 0 and 1", "16 bits", "RGB", "opaque RGBA", "cut-out", "smaller", "larger"],
)
def test_masks_however_they_were_saved(write_masked, pixels):
    assert np.array_equal(load_capture(write_masked(pixels=pixels)).train[0].mask, KEEP)


@pytest.mark.parametrize("downscale", [1, 1.5, 2, 3])
@pytest.mark.parametrize("k1", [0, 0.3, -0.3])
def test_no_masked_colour_reaches_a_pixel_that_counts(write_masked, downscale, k1, device):
    (view,) = load_capture(write_masked(k1=k1), downscale=downscale, device=device).train
    assert (view.image[view.mask] == 100).all() and 0.5 < view.mask.float().mean() < 0.8


def test_masks_as_empty_space_and_not_at_all(write_masked):
    path = write_masked()
    (view,) = load_capture(path, masks="empty", downscale=3).train
    assert view.mask is None and view.image[0, :4, 3].tolist() == [0, 0, 85, 255]
    (view,) = load_capture(path, masks="off").train
    assert view.mask is None and view.image.shape[2] == 3
    with pytest.raises(ValueError, match="masks must be"):
        load_capture(path, masks="alpha")


def test_a_mask_that_was_made_without_heeding_the_exif_tag(tmp_path, write_photo):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    write_photo(tmp_path / "a.png", GREY_WITH_INTRUDER, exif=exif)
    for pixels in (WHITE_WHERE_KEPT, np.rot90(WHITE_WHERE_KEPT, -1)):
        write_photo(tmp_path / "masks/a.png", pixels)
        assert np.array_equal(load_capture(tmp_path).train[0].mask, np.rot90(KEEP, -1))


def test_missing_masks_are_named(tmp_path, write_masked, write_transforms):
    path = write_masked("other/a.png", listed=True)
    (tmp_path / "other/a.png").unlink()
    with pytest.warns(UserWarning, match=r"1 listed masks, which are missing: other/a\.png"):
        assert load_capture(path).train[0].mask is None
    write_masked()
    with pytest.warns(UserWarning, match=r"no mask for 1 of 2 images: images/b\.png"):
        capture = load_capture(write_transforms(["images/a.png", "images/b.png"]))
    assert capture.test[0].mask is not None and capture.train[0].mask is None


def test_masks_that_cannot_be_right(tmp_path, write_masked, write_photo):
    with pytest.raises(pa.FileFormatError, match=r"masks/a\.png: the mask is 32x10, but its photograph is 32x24"):
        load_capture(write_masked(pixels=WHITE_WHERE_KEPT[:10]))
    path = write_masked(pixels=0 * WHITE_WHERE_KEPT, listed=True)
    with pytest.raises(pa.FileFormatError, match="the masks hide every pixel"):
        load_capture(path)
    document = json.loads(path.read_text())
    document["frames"].append({**document["frames"][0], "file_path": "b.png", "mask_path": None})
    write_photo(tmp_path / "b.png")
    path.write_text(json.dumps(document))
    with pytest.warns(UserWarning, match=r"skipped 1 images whose masks hide every pixel: images/a\.png"):
        assert load_capture(path).test == []


def test_asking_for_empty_masks_says_when_there_are_none(tmp_path, write_photo, write_transforms):
    write_photo(tmp_path / "a.png", GREY_WITH_INTRUDER)
    with pytest.warns(UserWarning, match="no masks to treat as empty"):
        load_capture(write_transforms([{"file_path": "a.png"}], fl_x=30), masks="empty")
