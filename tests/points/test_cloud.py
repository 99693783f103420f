import pickle

import pytest
import torch

import pulsar_app as pa


def full_cloud(count=5):
    return pa.PointCloud(
        *torch.rand(3, count, 3),
        {"label": torch.arange(count)},
        (1e6, 0, 0.001),
        radii=torch.rand(count),
        opacities=torch.rand(count),
        harmonics=torch.rand(count, 4, 3),
        up=(0, 0, 1),
        units="m",
    )


@pytest.mark.parametrize(
    ("index", "rows"),
    [(torch.arange(5) > 2, [3, 4]), ([4, 0], [4, 0]), (slice(1, None, 2), [1, 3]), (-1, [4]), ([], [])],
)
def test_indexing_selects_from_every_field(index, rows):
    cloud = full_cloud()
    part = cloud[index]
    assert len(part) == len(rows)
    assert part.attributes["label"].tolist() == rows
    for name in ("positions", "colors", "normals", "radii", "opacities", "harmonics"):
        assert torch.equal(getattr(part, name), getattr(cloud, name)[rows])
    assert (part.origin.tolist(), part.up, part.units) == ([1e6, 0, 0.001], (0, 0, 1), "m")


def test_gradients_pass_through_moving_and_indexing(device):
    positions = torch.rand(3, 3, requires_grad=True)
    cloud = pa.PointCloud(positions, attributes={"label": torch.arange(3)}).to(device)[
        torch.tensor([True, False, True])
    ]
    assert {cloud.device.type, cloud.origin.device.type, cloud.attributes["label"].device.type} == {device.type}
    cloud.positions.sum().backward()
    assert positions.grad[:, 0].tolist() == [1, 0, 1]


def test_it_pickles():
    cloud = full_cloud()
    copy = pickle.loads(pickle.dumps(cloud))
    assert repr(copy) == repr(cloud)
    assert torch.equal(copy.harmonics, cloud.harmonics)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"positions": [[0, 0, 0]]}, TypeError, "positions must be a torch.Tensor"),
        ({"positions": torch.zeros(1, 2, 3)}, ValueError, r"positions must have shape \[N, 3\]"),
        ({"colors": torch.zeros(3, 3)}, ValueError, r"colors must have shape \[2, 3\], got \[3, 3\]"),
        ({"colors": torch.zeros(2, 3, dtype=torch.uint8)}, TypeError, "colors must have a floating-point"),
        ({"radii": torch.zeros(2, 1)}, ValueError, r"radii must have shape \[2\]"),
        ({"harmonics": torch.zeros(2, 5, 3)}, ValueError, "1, 4, 9 or 16"),
        ({"attributes": {"a": torch.zeros(3)}}, ValueError, r"attributes\['a'\] must have shape"),
        ({"origin": (0, 0)}, ValueError, "origin must be three"),
        ({"up": (0, 0, 0)}, ValueError, "up must be a direction"),
    ],
)
def test_a_wrong_argument_is_named(arguments, error, message):
    with pytest.raises(error, match=message):
        pa.PointCloud(**{"positions": torch.zeros(2, 3)} | arguments)
