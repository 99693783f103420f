"""NumPy files with other tools' names and shapes."""

import numpy as np
import pytest

import pulsar_app as pa

POINTS = np.array([[0, 0, 0], [1, 0, 0], [0, 1, 0]], np.float32)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("points", "colors"), [("verts", "rgb"), ("pts3d", "verts_rgb"), ("point_cloud", "Colours")])
def test_usual_names(tmp_path, points, colors):
    np.savez(tmp_path / "a.npz", **{points: POINTS, colors: np.eye(3)})
    cloud = pa.load_points(tmp_path / "a.npz")
    assert (cloud.positions.tolist(), cloud.colors.tolist()) == (POINTS.tolist(), np.eye(3).tolist())


def test_the_only_array_that_can_be_points_is_taken_with_a_word(tmp_path):
    np.savez(tmp_path / "a.npz", scan=POINTS, rgb=np.eye(3), label=np.arange(3), faces=np.array([[0, 1, 2]]))
    with pytest.warns(UserWarning, match="took the array 'scan'"):
        cloud = pa.load_points(tmp_path / "a.npz")
    assert (cloud.positions.tolist(), list(cloud.attributes)) == (POINTS.tolist(), ["label"])


def test_two_arrays_that_can_be_points_are_refused(tmp_path):
    np.savez(tmp_path / "a.npz", source=POINTS, target=POINTS)
    with pytest.raises(pa.FileFormatError, match="only source, target"):
        pa.load_points(tmp_path / "a.npz")


GRID = np.random.default_rng(0).random((2, 20, 3), np.float32)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("axis", [0, 1], ids=["channels first", "a batch of [3, N]"])
def test_coordinates_on_an_earlier_axis(tmp_path, axis):
    stored = np.moveaxis(GRID, -1, axis)
    np.save(tmp_path / "a.npy", stored)
    np.savez(tmp_path / "a.npz", points=stored, colors=1 - stored, label=np.arange(40).reshape(2, 20))
    assert pa.load_points(tmp_path / "a.npy").positions.tolist() == GRID.reshape(-1, 3).tolist()
    cloud = pa.load_points(tmp_path / "a.npz")
    assert cloud.colors.tolist() == (1 - cloud.positions).tolist() == (1 - GRID).reshape(-1, 3).tolist()
    assert cloud.attributes["label"].tolist() == list(range(40))


@pytest.mark.parametrize(("points", "label"), [((1, 40, 3), (40,)), ((2, 20, 3), (40, 1)), ((40, 3), (1, 40))])
def test_arrays_of_another_shape_than_the_points(tmp_path, points, label):
    np.savez(tmp_path / "a.npz", points=GRID.reshape(points), label=np.arange(40).reshape(label))
    assert pa.load_points(tmp_path / "a.npz").attributes["label"].tolist() == list(range(40))


def test_shapes_that_are_in_doubt(tmp_path):
    np.save(tmp_path / "depth.npy", np.ones((48, 64)))
    with pytest.warns(UserWarning, match="first three of its 64 columns"):
        pa.load_points(tmp_path / "depth.npy")
    np.save(tmp_path / "a.npy", np.ones((3, 3, 100)))
    with pytest.raises(pa.FileFormatError, match="which axis has x, y and z"):
        pa.load_points(tmp_path / "a.npy")


def test_a_second_array_in_one_file_is_named(tmp_path):
    with (tmp_path / "a.npy").open("wb") as file:
        np.save(file, POINTS)
        np.save(file, POINTS)
    with pytest.warns(UserWarning, match="ignored 164 bytes"):
        assert len(pa.load_points(tmp_path / "a.npy")) == 3
