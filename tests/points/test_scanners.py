"""E57, PTX and lidar sweeps."""

import math
import sys

import numpy as np
import pytest
import torch

import pulsar_app as pa

pytestmark = pytest.mark.filterwarnings("error")

TURNED = "10 20 1\n0 1 0\n-1 0 0\n0 0 1\n0 1 0 0\n-1 0 0 0\n0 0 1 0\n10 20 1 1\n"
UNMOVED = "0 0 0\n1 0 0\n0 1 0\n0 0 1\n1 0 0 0\n0 1 0 0\n0 0 1 0\n0 0 0 1\n"
PTX = f"2\n2\n{TURNED}1 0 0 0.25 255 0 0\n0 0 0 0.5 0 0 0\n2 1 0 0.5 0 255 0\n2 1 3 0.75 0 0 255\n"


@pytest.mark.parametrize(
    "text",
    [
        PTX,
        "\ufeff" + PTX.replace("\n", " \r\n") + "\r\n",
        PTX.replace(".", ","),
        PTX.replace("0 0 0 0.5 0 0 0", "0.000 0.000 -0.000 0.5"),
    ],
    ids=range(4),
)
def test_ptx_is_posed_and_has_no_missed_beams(load, text):
    cloud = load("a.ptx", text)
    assert cloud.positions.tolist() == [[10, 21, 1], [9, 22, 1], [9, 22, 4]]
    assert (cloud.colors.tolist(), cloud.up) == (np.eye(3).tolist(), (0, 0, 1))
    assert {name: values.tolist() for name, values in cloud.attributes.items()} == {"intensity": [0.25, 0.5, 0.75]}


def test_each_ptx_scan_has_its_own_pose(load):
    cloud = load("a.ptx", f"{PTX}1\n1\n{UNMOVED}7 8 9 1\n")
    assert (cloud.positions[-1].tolist(), cloud.attributes["scan"].tolist()) == ([7, 8, 9], [0, 0, 0, 1])
    with pytest.raises(pa.FileFormatError, match="promises 2 points in scan 2, but it has 1"):
        load("a.ptx", f"{PTX}1\n2\n{UNMOVED}7 8 9 1\n")
    with pytest.raises(pa.FileFormatError, match="contents are PTX, not PTS"):
        load("a.pts", PTX)


def sweep(width, count=1200):
    angles = np.linspace(0, 20, count)
    columns = [
        20 * np.cos(angles),
        20 * np.sin(angles),
        angles / 9 - 2,
        np.arange(count) % 7 / 8,
        np.arange(count) % 32,
    ]
    return np.column_stack(columns[:width]).astype("<f4")


@pytest.mark.parametrize(("name", "width"), [("0.bin", 4), ("0.pcd.bin", 5), ("0.bin", 5), ("0.pcd.bin", 4)])
@pytest.mark.parametrize("count", [3, 1200])
def test_kitti_and_nuscenes_sweeps(load, name, width, count):
    values = sweep(width, count)
    cloud = load(name, values.tobytes())
    assert (cloud.positions.tolist(), cloud.up) == (values[:, :3].tolist(), (0, 0, 1))
    assert list(cloud.attributes) == ["intensity", "ring"][: width - 3]
    assert cloud.attributes["intensity"].tolist() == values[:, 3].tolist()


def test_other_bare_floats_need_their_columns_named(write):
    room = np.random.default_rng(0).random((1200, 6)) * [5, 5, 3, 255, 255, 255]
    path = write("a.bin", room.astype("<f4").tobytes())
    with pytest.raises(pa.FileFormatError, match="name them with `columns`"):
        pa.load_points(path)
    np.testing.assert_allclose(pa.load_points(path, columns="x y z r g b").colors, room[:, 3:] / 255, atol=1e-6)


def write_e57(path, scans, system=""):
    """Each scan is its fields, and a quaternion and a translation or None."""
    libe57 = pytest.importorskip("pye57").libe57
    file = libe57.ImageFile(str(path), "w")
    file.extensionsAdd("", libe57.E57_V1_0_URI)
    file.extensionsAdd("nor", "http://www.libe57.org/E57_NOR_surface_normals.txt")

    def structure(children):
        node = libe57.StructureNode(file)
        for name, child in children.items():
            node.set(name, libe57.FloatNode(file, child) if isinstance(child, float) else child)
        return node

    file.root().set("coordinateMetadata", libe57.StringNode(file, system))
    file.root().set("data3D", listed := libe57.VectorNode(file, True))
    for fields, pose in scans:
        kinds = {n: libe57.IntegerNode(file, 0, 0, 4095) if isinstance(v[0], int) else 0.0 for n, v in fields.items()}
        children = {"points": libe57.CompressedVectorNode(file, structure(kinds), libe57.VectorNode(file, True))}
        if pose:
            parts = (structure(dict(zip(keys, v, strict=True))) for keys, v in zip(("wxyz", "xyz"), pose, strict=True))
            children["pose"] = structure(dict(zip(("rotation", "translation"), parts, strict=True)))
        listed.append(structure(children))
        arrays, buffers = {n: np.array(v, float) for n, v in fields.items()}, libe57.VectorSourceDestBuffer()
        for name, array in arrays.items():
            buffers.append(libe57.SourceDestBuffer(file, name, array, len(array), True, True))
        writer = children["points"].writer(buffers)
        writer.write(len(array))
        writer.close()
    file.close()


def test_e57_scans_are_posed(tmp_path):
    cartesian = {"cartesianX": [1.0, 9.0], "cartesianY": [0.0, 9.0], "cartesianZ": [2.0, 9.0]}
    cartesian |= {"cartesianInvalidState": [0, 2], "colorRed": [4095, 0], "colorGreen": [819, 0], "colorBlue": [0, 0]}
    cartesian |= {"nor:normalX": [1.0, 0.0], "nor:normalY": [0.0, 0.0], "nor:normalZ": [0.0, 0.0]}
    spherical = {"sphericalRange": [2.0], "sphericalAzimuth": [math.pi / 2], "sphericalElevation": [math.pi / 6]}
    quarter_turn = ((0.5**0.5, 0.0, 0.0, 0.5**0.5), (10.0, 20.0, 1.0))
    write_e57(tmp_path / "a.e57", [(cartesian, quarter_turn), (spherical | {"intensity": [0.5]}, None)], "EPSG:25832")
    cloud = pa.load_points(tmp_path / "a.e57")
    np.testing.assert_allclose(cloud.positions, [[10, 21, 3], [0, 3**0.5, 1]], atol=1e-6)
    np.testing.assert_allclose(cloud.normals, [[0, 1, 0], [0, 0, 0]], atol=1e-6)
    np.testing.assert_allclose(cloud.colors[0], [1, 0.2, 0], atol=1e-6)
    np.testing.assert_equal(
        {n: v.tolist() for n, v in cloud.attributes.items()}, {"scan": [0, 1], "intensity": [np.nan, 0.5]}
    )
    assert (cloud.up, cloud.units, "UTM zone 32N" in cloud.crs) == ((0, 0, 1), "m", True)

    data = (tmp_path / "a.e57").read_bytes()
    for damaged in (data[:-100], data[:100] + b"damage" + data[106:]):
        (tmp_path / "b.e57").write_bytes(damaged)
        with pytest.raises(pa.FileFormatError, match=r"^cannot read .*b.e57: it is truncated, damaged[^\n]*$"):
            pa.load_points(tmp_path / "b.e57")


def test_e57_names_its_extra(load, monkeypatch):
    monkeypatch.setitem(sys.modules, "pye57", None)
    monkeypatch.delitem(sys.modules, "pulsar_app.points.formats.e57", raising=False)
    with pytest.raises(ImportError, match="pip install pye57"):
        load("a.e57", b"ASTM-E57")


@pytest.mark.parametrize(
    ("name", "count", "box", "error"),
    [
        ("lone-star.copc.laz", 518_862, [[515368.60, 4918340.36, 2322.90], [515401.04, 4918381.12, 2338.58]], 5e-3),
        ("A_moved_B.e57", 6, [[-44.1194, 0.7053, -0.6077], [-42.6395, 2.0578, 0.6667]], 5e-5),
        ("bunnyInt32.e57", 30_571, [[-0.0947, 0.0400, -0.0619], [0.0610, 0.1873, 0.0588]], 5e-5),
        ("ColouredCubeFloat.e57", 7680, [[-0.5] * 3, [0.5] * 3], 0),
        ("1.2-with-color.ptx", 15 * 71, None, 0),
    ],
)
def test_real_surveys(real_data, name, count, box, error):
    """The boxes are as laspy and pye57 read them, rounded."""
    cloud = pa.load_points(real_data / "surveys" / name)
    assert len(cloud) == count
    if box:
        np.testing.assert_allclose(torch.stack((cloud.positions + cloud.origin).aminmax(dim=0)), box, 0, error)
    if "Cube" in name:
        assert cloud.colors.mean().item() == pytest.approx(85 / 255)
