import pytest
import torch
from operations import check_compiles, check_repeats, values_and_gradients

from pulsar_app.imaging import rotate90
from pulsar_app.reference import imaging as twins


def noise(shape, dtype, device):
    return torch.randint(0, 2 if dtype == torch.bool else 256, shape, device=device).to(dtype)


def test_clockwise_takes_the_top_left_to_the_top_right(device):
    image = torch.tensor([[[1, 2, 3], [4, 5, 6]]], device=device)
    assert rotate90(image, layout="NCHW").tolist() == [[[4, 1], [5, 2], [6, 3]]]
    assert rotate90(image.movedim(0, -1), clockwise=False)[..., 0].tolist() == [[3, 6], [2, 5], [1, 4]]


@pytest.mark.parametrize("dtype", [torch.uint8, torch.bool, torch.float16, torch.int32, torch.float32, torch.float64])
@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
@pytest.mark.parametrize("clockwise", [True, False])
def test_matches_twin(device, dtype, layout, clockwise):
    for shape in [(2, 33, 70, 1), (1, 64, 32, 2), (3, 45, 31, 3), (2, 1, 40, 4), (2, 35, 37, 7), (1, 5, 1, 40)]:
        images = noise(shape, dtype, device).movedim(-1, layout.index("C")).contiguous()
        turned = rotate90(images, clockwise=clockwise, layout=layout)
        assert turned.is_contiguous() and turned.dtype == dtype
        assert turned.equal(twins.rotate90(images, clockwise=clockwise, layout=layout))


def test_matches_opencv(device):
    cv2 = pytest.importorskip("cv2")
    image = noise((50, 70, 3), torch.uint8, "cpu")
    for clockwise, code in [(True, cv2.ROTATE_90_CLOCKWISE), (False, cv2.ROTATE_90_COUNTERCLOCKWISE)]:
        turned = rotate90(image.to(device), clockwise=clockwise)
        assert turned.cpu().equal(torch.from_numpy(cv2.rotate(image.numpy(), code)))


def test_views(device):
    unaligned = noise((1 + 5 * 6 * 4,), torch.uint8, device)[1:].view(1, 5, 6, 4)
    conjugate = torch.randn(1, 5, 6, 1, dtype=torch.complex64, device=device).conj()
    for images in (unaligned, unaligned[:, ::2, 1:], unaligned.expand(3, -1, -1, -1), conjugate):
        assert rotate90(images).equal(twins.rotate90(images))


@pytest.mark.parametrize("shape", [(70_000, 2, 3, 1), (0, 4, 5, 3), (2, 0, 5, 3), (2, 4, 5, 0)])
def test_long_and_empty_batches(device, shape):
    images = noise(shape, torch.int32, device)
    assert rotate90(images).equal(twins.rotate90(images))


def test_gradient(device):
    images = torch.randn(2, 5, 6, 3, dtype=torch.float64, device=device, requires_grad=True)
    torch.testing.assert_close(values_and_gradients(rotate90, images), values_and_gradients(twins.rotate90, images))
    assert torch.autograd.gradgradcheck(rotate90, images, fast_mode=True)


@pytest.mark.parametrize("check", [check_compiles, check_repeats])
def test_works_with_torch(device, check):
    check(rotate90, torch.randn(2, 300, 200, 3, device=device))


def test_opcheck(device):
    images = torch.randn(2, 5, 6, 3, device=device, requires_grad=True)
    torch.library.opcheck(torch.ops.pulsar_app.rotate90, (images, True, False))


@pytest.mark.parametrize(
    ("images", "options", "error", "message"),
    [
        (torch.ones(4, 5), {}, ValueError, r"images must have shape \[N, H, W, C\] or \[H, W, C\], got \[4, 5\]"),
        (torch.ones(4, 5, 3).numpy(), {}, TypeError, "images must be a torch.Tensor, got ndarray"),
        (torch.ones(1).expand(2**24 + 1, 1, 1), {}, ValueError, "up to 16777216 pixels"),
        (torch.ones(4, 5, 3), {"layout": "HWC"}, ValueError, "layout must be one of 'NHWC', 'NCHW'"),
        (torch.ones(4, 5, 3), {"clockwise": -1}, TypeError, "clockwise must be True or False"),
    ],
)
def test_bad_arguments(images, options, error, message):
    with pytest.raises(error, match=message):
        rotate90(images, **options)
