import numpy as np
import pytest
import torch
from PIL import Image
from scipy.spatial import KDTree
from torch.testing import assert_close

import pulsar_app as pa
from pulsar_app.points import sample_surface

trimesh = pytest.importorskip("trimesh")

SQUARE = "v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\nvt 0 0\nvt 1 0\nvt 1 1\nvt 0 1\n"


@pytest.mark.parametrize("suffix", ["ply", "obj", "off", "stl", "glb"])
def test_a_box_is_sampled_by_area_with_sharp_edges(tmp_path, suffix):
    trimesh.creation.box((1, 2, 4)).export(path := tmp_path / f"box.{suffix}")
    cloud = sample_surface(path, 2800)
    assert_close(cloud.normals.abs().sum(0), torch.tensor([1600.0, 800, 400]), rtol=0, atol=4)
    assert_close((cloud.positions * cloud.normals).sum(1), cloud.normals.abs() @ torch.tensor([0.5, 1, 2]))


@pytest.mark.parametrize("subdivisions", [2, 5])
def test_a_ball_is_smooth_and_has_smaller_holes_than_random_points_leave(tmp_path, subdivisions):
    ball = trimesh.creation.icosphere(subdivisions)
    ball.export(path := tmp_path / "ball.off")
    cloud = sample_surface(path, 5000)
    probes, scattered = (trimesh.sample.sample_surface(ball, count, seed=count)[0] for count in (50_000, 5000))
    even, random = (KDTree(points).query(probes)[0].max() for points in (cloud.positions, scattered))
    assert even < 0.8 * random
    assert (cloud.normals - torch.nn.functional.normalize(cloud.positions)).norm(dim=1).max() < 0.03


def test_the_points_are_the_same_every_time(write):
    path = write("a.obj", SQUARE + "f 1 2 3 4\n")
    assert torch.equal(sample_surface(path, 9).positions, sample_surface(path, 9).positions)


def test_vertex_colours_are_blended_and_lost_vertices_take_their_faces(write):
    path = write("a.off", "COFF\n4 2 0\nnan 0 0 0 0 0\n1 0 0 255 0 0\n0 1 0 0 255 0\n0 0 1 0 0 255\n3 1 2 3\n3 0 1 2\n")
    with pytest.warns(UserWarning, match="dropped 1 of 4"):
        cloud = sample_surface(path, 100)
    assert_close(cloud.colors, cloud.positions)


def test_textures_and_materials(write, tmp_path):
    Image.fromarray(np.array([[[255, 0, 0], [0, 255, 0]], [[0, 0, 255], [0, 0, 0]]], np.uint8)).save(
        tmp_path / "a b.png"
    )
    write("a.mtl", "newmtl picture\nKd 1 1 1\nmap_Kd a b.png\nnewmtl plain\nKd 1 1 0\n")
    faces = "usemtl picture\nf 1/1 2/2 3/3 4/4\nv 0 0 1\nv 1 0 1\nv 0 1 1\nusemtl plain\nf 5 6 7\n"
    trimesh.load_scene(path := write("a.obj", "mtllib a.mtl\n" + SQUARE + faces.split("v 0 0 1")[0])).export(
        tmp_path / "a.glb"
    )
    write("a.obj", "mtllib a.mtl\n" + SQUARE + faces)
    for cloud in (sample_surface(path, 300), sample_surface(tmp_path / "a.glb", 300)):
        right, top, plain = (cloud.positions > 0.5).T
        expected = torch.stack([top & ~right | plain, top & right | plain, ~top & ~right & ~plain], dim=1)
        assert_close(cloud.colors, expected.float())


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.xyz", "1 2 3\n", "no faces"),
        ("a.obj", SQUARE, "no faces"),
        ("a.obj", SQUARE + "f 1 1 2\n", "no area"),
        ("a.obj", SQUARE + "f 1 2 5\n", "beyond the 4"),
        ("a.off", "OFF\n1 1 0\n0 0 0\n3 0 0 -1\n", "beyond the 1"),
    ],
)
def test_a_file_without_a_surface_is_refused(write, name, text, message):
    with pytest.raises(pa.FileFormatError, match=message):
        sample_surface(write(name, text), 10)
