import pytest
import torch

from pulsar_app.fitting.captures import load_capture


def seen_at(view, points):
    """The pixel that each point falls in, and whether it falls in the image at all."""
    u, v, z = view.camera.project(points).unbind(-1)
    height, width = view.image.shape[:2]
    inside = (z > 0) & (u >= 0) & (u < width) & (v >= 0) & (v < height)
    return view.image[v.long().clamp(0, height - 1), u.long().clamp(0, width - 1)] / 255, inside


def test_legos_masks_carve_a_hull_that_fills_the_held_out_masks(real_data, device):
    capture = load_capture(real_data / "captures/lego", downscale=4, device=device)
    assert (len(capture.train), len(capture.test)) == (100, 20)
    assert capture.up == pytest.approx((0, 0, 1), abs=0.01)
    hull = torch.rand(50_000, 3, device=device) * 2.6 - 1.3
    for view in capture.train:
        pixels, inside = seen_at(view, hull)
        hull = hull[(pixels[:, 3] > 0.5) | ~inside]
    assert len(hull) > 2000
    for view in capture.test:
        pixels, inside = seen_at(view, hull)
        assert pixels[inside, 3].mean() > 0.98


def test_fox_skips_its_missing_frames(real_data, device):
    with pytest.warns(UserWarning, match="skipped 17 of 67") as caught:
        capture = load_capture(real_data / "captures/fox", device=device)
    assert (len(caught), len(capture.train), len(capture.test)) == (1, 43, 7)
    assert {view.image.shape for view in capture.train + capture.test} == {(475, 266, 3)}


def test_doors_points_fall_on_their_own_colours(real_data, device):
    capture = load_capture(real_data / "captures/door", device=device)
    assert (len(capture.train), len(capture.test), len(capture.points)) == (10, 2, 11384)
    for view in capture.train + capture.test:

        def error(shift, view=view):
            pixels, inside = seen_at(view, capture.points.positions + shift)
            return (pixels - capture.points.colors)[inside].abs().mean()

        # 0.03 is about a pixel.
        assert error(0) < min(error(0.03), error(-0.03))
