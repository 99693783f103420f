"""Closed forms and invariants, which check the reference as well, and scenes too large for it."""

import math
from dataclasses import replace

import pytest
import torch
from clouds import EXACT_BLENDS, draw, gradients_of, leaves, moved, random_scene, smooth_pixels
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import pulsar_app as pa

with_fixtures = settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=10)
seeds, blends = st.integers(0, 2**31), st.sampled_from(list(EXACT_BLENDS.values()))


@pytest.fixture(params=[pa.render, pa.reference.render], ids=["native", "reference"])
def renderer(request):
    return request.param


def on_axis(renderer, device, blend, depths, offset=0.0, opacity=1.0, **options):
    """One pixel that looks along z at unit spheres with features 1, 2, ..., over a background of 10."""
    positions = torch.tensor([[offset, 0.0, z] for z in depths], device=device)
    features = torch.arange(1.0, len(depths) + 1, device=device)[:, None]
    camera = pa.Camera(torch.eye(4), torch.tensor([1e4, 1e4, 0.5, 0.5]), 1, 1, near=1, far=11)
    return renderer(pa.Spheres(positions, 1.0, features, opacity), camera, blend, background=[10.0], **options)


def values_of(frame):
    return [frame.image.item(), frame.alpha.item(), frame.depth.item()]


def test_softmax_in_closed_form(renderer, device):
    frame = on_axis(renderer, device, pa.SoftmaxBlend(0.5, tolerance=0), [5, 7], offset=0.6, opacity=0.5)
    front, back = (0.5 * 0.4 * math.exp(0.5 * (11 - z) / 10 / 0.5) for z in (4.2, 6.2))
    total = math.exp(2e-6) + front + back
    alpha = (front + back) / total
    expected = [(front + 2 * back) / total + 10 * (1 - alpha), alpha, (4.2 * front + 6.2 * back) / (front + back)]
    assert values_of(frame) == pytest.approx(expected, rel=1e-5)


def test_alpha_in_closed_form(renderer, device):
    frame = on_axis(renderer, device, pa.AlphaBlend(), [7, 5], offset=0.5, opacity=0.8)
    front, back = 0.45, 0.55 * 0.45
    expected = [2 * front + back + 10 * 0.55**2, front + back, (5 * front + 7 * back) / (front + back)]
    assert values_of(frame) == pytest.approx(expected, rel=1e-5)


def test_nearest_in_closed_form_with_ties_by_index(renderer, device):
    frame = on_axis(renderer, device, pa.NearestBlend(), [7, 5, 5], offset=0.6, opacity=0.0, top_k=4)
    assert values_of(frame) == pytest.approx([2, 1, 4.2])
    assert frame.hits.index.flatten().tolist() == [1, 2, 0, -1]
    assert frame.hits.weight.flatten().tolist() == [1, 0, 0, 0]
    assert frame.hits.depth.flatten().tolist() == pytest.approx([4.2, 4.2, 6.2, 0])


def test_gradients_are_finite_through_the_centre_and_at_the_rim(renderer, device, blend):
    positions = torch.tensor([[0, 0, 5.0], [0, 0, 5], [1 - 1e-7, 0, 3]], device=device, requires_grad=True)
    camera = pa.Camera(torch.eye(4), torch.tensor([1e4, 1e4, 0.5, 0.5]), 1, 1, near=1, far=11)
    frame = renderer(pa.Spheres(positions, 1.0, torch.rand(3, 3, device=device)), camera, blend)
    (gradient,) = gradients_of(frame, {"positions": positions})
    assert gradient.isfinite().all()
    assert not gradient[:2, :2].any()


def test_the_reference_has_the_gradients_of_finite_differences(blend):
    tensors, view = random_scene(6, width=7, height=6, radii=(0.1, 0.9))
    tensors = moved(tensors, torch.float64)
    smooth = smooth_pixels(tensors, view, blend)

    def outputs(*values):
        frame = draw(dict(zip(tensors, values, strict=True)), view, blend, pa.reference.render)
        return torch.cat([frame.image[smooth].flatten(), frame.alpha[smooth], frame.depth[smooth]])

    assert torch.autograd.gradcheck(outputs, list(leaves(tensors, "cpu").values()), fast_mode=True)


@with_fixtures
@given(seed=seeds, blend=blends)
def test_the_order_of_spheres_does_not_matter(device, seed, blend):
    torch.manual_seed(seed)
    tensors, view = random_scene(200)
    order = torch.randperm(200)
    shuffled = tensors | {name: tensors[name][order] for name in ("positions", "radii", "features", "opacities")}
    images = [draw(moved(scene, device), view, blend).image for scene in (tensors, shuffled)]
    torch.testing.assert_close(*images, atol=1e-5, rtol=0)


@with_fixtures
@given(seed=seeds, blend=blends)
def test_weights_and_background_sum_to_one(device, seed, blend):
    torch.manual_seed(seed)
    tensors, view = random_scene(100, channels=1)
    tensors = moved(tensors | {"features": torch.ones(100, 1), "background": torch.ones(1)}, device)
    frame = draw(tensors, view, blend, top_k=100)
    torch.testing.assert_close(frame.image, torch.ones_like(frame.image))
    torch.testing.assert_close(frame.hits.weight.sum(-1), frame.alpha, atol=1e-5, rtol=0)


@with_fixtures
@given(seed=seeds, blend=blends, focal=st.floats(3, 300))
def test_no_box_cuts_a_hit_off(device, seed, blend, focal):
    torch.manual_seed(seed)
    tensors, view = random_scene(30, radii=(0.001, 2.5), projection="radial")
    tensors["positions"] *= 3
    tensors["intrinsics"][:2] = focal
    smooth = smooth_pixels(tensors, view, blend)
    hits = draw(moved(tensors, device), view, blend, top_k=30).hits.index.cpu()
    expected = draw(moved(tensors, torch.float64), view, blend, pa.reference.render, top_k=30).hits.index
    assert torch.equal((hits >= 0).sum(-1)[smooth], (expected >= 0).sum(-1)[smooth])


STOPPING_EARLY = [pa.SoftmaxBlend(1e-3), pa.SoftmaxBlend(0.1), pa.AlphaBlend(0.01), pa.NearestBlend()]


@pytest.mark.parametrize("blend", STOPPING_EARLY, ids=str)
@pytest.mark.parametrize(
    ("count", "radii", "zoom"),
    [(30_000, (0.002, 0.02), 1), (3000, (0.05, 0.2), 1), (600, (0.5, 2.0), 1), (20_000, (0.02, 0.2), 0.03)],
    ids=["fine bins", "middling bins", "coarse bins", "all in one tile"],
)
def test_a_crop_is_the_same_picture_with_the_same_gradients(device, blend, count, radii, zoom):
    """The crop has other tiles, bins and lists. Powers of two keep its rays the same bits."""
    tensors, view = random_scene(count, width=300, height=200, radii=radii)
    tensors["intrinsics"] = torch.tensor([256 * zoom, 256 * zoom, 150.0, 100.0])
    tensors = leaves(tensors, device)
    spheres = {name: tensors[name] for name in ("positions", "radii", "features", "opacities")}
    whole = draw(tensors, view, blend)
    whole = pa.Frame(*(output[93:108, 141:162] for output in (whole.image, whole.alpha, whole.depth)))
    shift = torch.tensor([0, 0, 141, 93], device=device)
    crop = draw(tensors | {"intrinsics": tensors["intrinsics"] - shift}, view | {"width": 21, "height": 15}, blend)
    assert crop.alpha.any()
    assert torch.equal(crop.image, whole.image)
    assert torch.equal(crop.depth, whole.depth)
    for ours, theirs in zip(gradients_of(crop, spheres), gradients_of(whole, spheres), strict=True):
        assert (ours - theirs).norm() <= 1e-4 * theirs.norm()


@pytest.mark.parametrize("blend", STOPPING_EARLY[:3], ids=str)
def test_backward_uses_the_hits_that_forward_used(device, blend):
    tensors, view = random_scene(1000, channels=1, radii=(0.3, 1.0))
    tensors = leaves(tensors, device)
    frame = draw(tensors, view, blend, top_k=1000)
    everything = draw(tensors, view, replace(blend, tolerance=0), top_k=1000).hits.index
    assert (frame.hits.index >= 0).sum() < 0.9 * (everything >= 0).sum()
    (gradient,) = torch.autograd.grad(frame.image.sum(), tensors["features"])
    weights = gradient.new_zeros(1001).index_add(0, frame.hits.index.flatten() + 1, frame.hits.weight.flatten())
    torch.testing.assert_close(gradient[:, 0], weights[1:], atol=1e-5, rtol=1e-4)
    torch.testing.assert_close(frame.hits.weight.sum(-1), frame.alpha, atol=1e-5, rtol=0)


@pytest.mark.parametrize("gamma", [1e-5, 1e-3, 1e-2])
def test_the_default_tolerance_keeps_a_surface_within_40_db(device, gamma):
    tensors, view = random_scene(5000, width=100, height=100, radii=(0.075, 0.075))
    tensors["positions"] = torch.nn.functional.normalize(torch.randn(5000, 3), dim=1)
    del tensors["opacities"]
    quick, exact = (draw(moved(tensors, device), view, pa.SoftmaxBlend(gamma, t)).image for t in (0.01, 0))
    assert (quick - exact).square().mean() < 1e-4


def test_devices_agree_on_a_large_scene(device, blend):
    """On the CPU this compares one thread with all."""
    tensors, view = random_scene(40_000, width=333, height=251, radii=(0.002, 0.05))
    there = leaves(tensors, device)
    frame = draw(there, view, blend)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        here = leaves(tensors, "cpu")
        expected = draw(here, view, blend)
        (of_features,) = gradients_of(expected, {"features": here["features"]})
    finally:
        torch.set_num_threads(threads)
    assert ((frame.image.cpu() - expected.image).abs() > 1e-3).float().mean() < 1e-3
    (gradient,) = gradients_of(frame, {"features": there["features"]})
    assert (gradient.cpu() - of_features).norm() < 0.03 * of_features.norm()


@pytest.mark.parametrize("blend", [*STOPPING_EARLY, pa.SoftmaxBlend(0.01, 0), pa.AlphaBlend(0)], ids=str)
@pytest.mark.parametrize(("channels", "zoom", "radius"), [(3, 2, 0.05), (20, 2, 0.05), (3, 12, 1.5)])
def test_long_lists_give_the_same_picture_in_segments(device, blend, channels, zoom, radius):
    """The GPU splits the lists of clouds of 32,768 spheres or more, so padding with undrawn ones turns that on."""
    tensors, view = random_scene(30_000, channels=channels, radii=(radius / 3, radius))
    tensors["intrinsics"][:2] = zoom
    tensors["opacities"] *= 0.02 if radius > 1 else 1
    tensors["pose"] = tensors["pose"].expand(2, 4, 4)
    spheres = leaves({name: tensors[name] for name in ("positions", "radii", "features", "opacities")}, device)
    padded = {name: torch.cat([tensor, torch.zeros_like(tensor)]) for name, tensor in spheres.items()}
    whole, split = (draw(moved(tensors, device) | cloud, view, blend) for cloud in (spheres, padded))
    assert whole.alpha.any()
    torch.testing.assert_close(split.image, whole.image, atol=1e-3, rtol=0)
    torch.testing.assert_close(split.depth, whole.depth, atol=1e-3, rtol=0)
    for ours, theirs in zip(gradients_of(split, spheres), gradients_of(whole, spheres), strict=True):
        assert (ours - theirs).norm() <= 1e-2 * theirs.norm()


@pytest.mark.parametrize("projection", ["perspective", "radial", "orthographic"])
def test_small_spheres_that_hide_each_other_are_rasterized_as_they_are_listed(device, projection):
    tensors, view = random_scene(20_000, radii=(0.01, 0.15), projection=projection)
    tensors = moved(tensors, device)
    rasterized, listed = (draw(tensors, view, pa.NearestBlend(), top_k=top_k) for top_k in (0, 1))
    assert listed.alpha.mean() > 0.2
    assert torch.equal(rasterized.image, listed.image)
    assert torch.equal(rasterized.depth, listed.depth)


def test_the_nearest_blend_drops_nothing_when_more_spheres_are_large_than_it_lists(device):
    if device.type != "cuda":
        pytest.skip("only the GPU limits how many it lists")
    tensors, view = random_scene(4_500_000, width=200, height=150, radii=(0.15, 0.2), channels=1)
    tensors = moved(tensors, device)
    listed = draw(tensors, view, pa.NearestBlend(), top_k=1)
    assert torch.equal(draw(tensors, view, pa.NearestBlend()).image, listed.image)


@pytest.mark.parametrize(("views", "side"), [(2, 3000), (70_000, 9)])
def test_a_batch_with_more_bins_than_16_bits_can_number(device, views, side):
    if device.type != "cuda":
        pytest.skip("only the GPU packs bins into keys")
    tensors, view = random_scene(40, width=side, height=side)
    tensors = moved(tensors, device)
    batch = draw(tensors | {"pose": tensors["pose"].expand(views, 4, 4)}, view, pa.AlphaBlend()).image
    assert (batch == draw(tensors, view, pa.AlphaBlend()).image).all()


def test_huge_spheres_by_the_thousand_fit_in_the_same_lists(device):
    """Each touches every bin of up to 1024 pixels, so only bins as large as the image leave few enough pairs."""
    tensors, view = random_scene(20_000, width=6000, height=1, radii=(2, 2.2), channels=1)
    tensors["positions"] *= 0.1
    tensors["intrinsics"] = torch.tensor([8192, 8192, 3000, 0.5])
    tensors, blend = moved(tensors, device), pa.AlphaBlend()
    shifted = tensors | {"intrinsics": tensors["intrinsics"] - tensors["intrinsics"].new_tensor([0, 0, 5000, 0])}
    crop = draw(shifted, view | {"width": 16}, blend).image
    assert crop.std() > 0
    assert torch.equal(draw(tensors, view, blend).image[:, 5000:5016], crop)
