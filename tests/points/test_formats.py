"""PCD, LAS, NumPy and mesh files."""

import struct

import numpy as np
import pytest

import pulsar_app as pa

laspy, lzf, trimesh = map(pytest.importorskip, ("laspy", "lzf", "trimesh"))


@pytest.mark.filterwarnings("error")
def test_every_format_gives_the_same_points(samples, load):
    points, colors, files = samples
    for name, data in files.items():
        cloud = load(name, data)
        np.testing.assert_allclose(cloud.positions, points, atol=1e-6, err_msg=name)
        if not name.endswith(".stl"):
            np.testing.assert_allclose(cloud.colors, colors, atol=1e-6, err_msg=name)


@pytest.mark.parametrize("word", ["4278255873", "-1.7147562e+38", "9.2195630e-41"])
def test_pcd_packed_colour_as_text(load, word):
    cloud = load("a.pcd", f"FIELDS x y z rgb\nSIZE 4 4 4 4\nTYPE F F F F\nPOINTS 1\nDATA ascii\n1 2 3 {word} \r\n")
    assert (cloud.colors * 255).round().tolist() == [[1, 1, 1]]


def test_pcd_colours_as_three_values_or_lost_as_nan(load):
    header = "FIELDS x y z rgb\nSIZE 4 4 4 {}\nTYPE F F F {}\nCOUNT 1 1 1 {}\nPOINTS 1\nDATA ascii\n1 2 3 ".format
    assert load("a.pcd", header(1, "U", 3) + "255 0 255\n").colors.tolist() == [[1, 0, 1]]
    with pytest.warns(UserWarning, match="colours were written as nan"):
        load("a.pcd", header(4, "F", 1) + "nan\n")


def test_pcd_fields_of_several_values_and_padding(load):
    header = b"FIELDS x y z _ pair _\nSIZE 4 4 8 1 2 1\nTYPE F F F U I U\nCOUNT 1 1 1 3 2 1\nWIDTH 2\nDATA "
    by_field = struct.pack("<4f2d6x4h2x", 1, 4, 2, 5, 3, 6, 7, 8, 9, 10)
    packed = lzf.compress(by_field, 100)
    for data in (
        b"ascii\n1 2 3 0 0 0 7 8 0\n4 5 6 0 0 0 9 10 0\n",
        b"binary\n" + struct.pack("<" + "2fd3x2hx" * 2, 1, 2, 3, 7, 8, 4, 5, 6, 9, 10),
        b"binary_compressed\n" + struct.pack("<II", len(packed), len(by_field)) + packed,
    ):
        cloud = load("a.pcd", header + data)
        assert cloud.positions.tolist() == [[1, 2, 3], [4, 5, 6]]
        assert {name: values.tolist() for name, values in cloud.attributes.items()} == {"pair": [[7, 8], [9, 10]]}


@pytest.mark.parametrize(("z", "up"), [(1, (0, -1, 0)), (-1, None)])
def test_an_organised_pcd_is_upright_only_if_a_camera_took_it(load, z, up):
    with pytest.warns(UserWarning, match="dropped 1 of 2"):
        assert load("a.pcd", f"FIELDS x y z\nWIDTH 1\nHEIGHT 2\nDATA ascii\nnan nan nan\n0 0 {z}\n").up == up


DEGREES = 'GEOGCS["WGS 84",UNIT["degree",0.0174532925199433]]'
US_FEET = f'PROJCS["a",{DEGREES},UNIT["US survey foot",0.304800609601219]]'


@pytest.mark.parametrize(
    ("wkt", "units"),
    [
        ("", None),
        (DEGREES, "degree"),
        (US_FEET, "us-ft"),
        (f'COMPD_CS["b",{US_FEET},VERT_CS["c",UNIT["Foot_US",0.3048006096]]]', "us-ft"),
    ],
)
def test_las_keeps_units_millimetres_and_dimensions(tmp_path, recwarn, wkt, units):
    data = laspy.create(file_version="1.4", point_format=6)
    data.add_extra_dim(laspy.ExtraBytesParams("width", "f4"))
    data.header.scales, data.header.offsets = np.full(3, 0.001), np.array([6e5, 5e6, 0])
    points = np.array([[600_000.001, 5_000_000.002, 3], [600_900.004, 5_000_900.005, 6]])
    data.x, data.y, data.z = points.T
    data.classification, data.width = np.array([2, 6]), np.array([0.5, 1.5])
    data.evlrs = laspy.vlrs.vlrlist.VLRList([laspy.vlrs.known.WktCoordinateSystemVlr(wkt)])
    data.write(tmp_path / "a.laz")
    cloud = pa.load_points(tmp_path / "a.laz")
    np.testing.assert_allclose(cloud.positions + cloud.origin, points, rtol=0, atol=1e-4)
    assert (cloud.attributes["classification"].tolist(), cloud.attributes["width"].tolist()) == ([2, 6], [0.5, 1.5])
    assert (cloud.up, cloud.units) == ((0, 0, 1), units)
    assert any("degrees" in str(warning.message) for warning in recwarn) == (units == "degree")


GRID = np.arange(60.0).reshape(20, 3)


@pytest.mark.parametrize(
    "array",
    [
        GRID.astype(">f4"),
        GRID.astype(int),
        np.asfortranarray(GRID),
        GRID.T,
        GRID.reshape(4, 5, 3),
        GRID.view("f8,f8,f8"),
    ],
)
def test_npy_layouts(tmp_path, array):
    np.save(tmp_path / "a.npy", array.view([(axis, "f8") for axis in "xyz"]) if array.dtype.names else array)
    assert pa.load_points(tmp_path / "a.npy").positions.tolist() == GRID.tolist()


@pytest.mark.parametrize(
    "arrays", [{"arr_0": GRID}, {"XYZ": GRID, "pose": np.eye(4)}, dict(zip("xyz", GRID.T, strict=True))]
)
def test_npz_layouts(tmp_path, arrays):
    np.savez(tmp_path / "a.npz", **arrays, settings={"never": "unpickled"})
    cloud = pa.load_points(tmp_path / "a.npz")
    assert (cloud.positions.tolist(), cloud.attributes) == (GRID.tolist(), {})


def test_npz_arrays_by_name(tmp_path):
    np.savez(tmp_path / "a.npz", points=GRID, normals=-GRID, radii=GRID[:, :1], seen=GRID[:, 0] > 3)
    cloud = pa.load_points(tmp_path / "a.npz")
    assert (cloud.normals.tolist(), cloud.radii.tolist()) == ((-GRID).tolist(), GRID[:, 0].tolist())
    assert cloud.attributes["seen"].sum() == 18
    np.savez(tmp_path / "a.npz", points=GRID, colors=GRID[1:])
    with pytest.raises(pa.FileFormatError, match=r"20 points, but its array 'colors' has shape \[19, 3\]"):
        pa.load_points(tmp_path / "a.npz")


def test_pickles_are_refused(tmp_path):
    np.save(tmp_path / "a.npy", {"points": GRID})
    with pytest.raises(pa.FileFormatError, match="never unpickled"):
        pa.load_points(tmp_path / "a.npy")


def test_obj_keeps_each_v_line_and_finds_its_normal(load):
    cloud = load("a.obj", "v 0 0 0\nv 1 0 \\\n0\nv\t0 1 0 # c\nvn 1 0 0\nvn 0 0 2\nf -3//2 -2//-1 3//2\nv 7 7 7 1\n")
    assert cloud.positions.tolist() == [[0, 0, 0], [1, 0, 0], [0, 1, 0], [7, 7, 7]]
    assert cloud.normals.tolist() == [[0, 0, 1]] * 3 + [[0, 0, 0]]


@pytest.mark.parametrize(
    "text", ["OFF1 0 0\n1 2 3\n", "# c\nOFF\n\n1 0\n1 2 3 # d\n", "CNOFF\n1 0 0\n1 2 3 0 0 1 1 0 0 1"]
)
def test_off_headers(load, text):
    cloud = load("a.off", text)
    assert cloud.positions.tolist() == [[1, 2, 3]]
    if "CN" in text:
        assert (cloud.normals.tolist(), cloud.colors.tolist()) == ([[0, 0, 1]], [[1, 0, 0]])


def test_stl_names_do_not_matter(samples, load):
    points, _, files = samples
    named = b"solid vertex of a solid\n" + files["ascii.stl"].partition(b"\n")[2]
    for data in (named, b"solid" + files["binary.stl"][5:] + b"\0\0"):
        assert load("a.stl", data).positions.tolist() == points.tolist()


def test_glb_places_every_instance(load):
    scene = trimesh.Scene()
    triangle = trimesh.Trimesh(np.eye(3), [[0, 1, 2]], vertex_normals=[[1, 0, 0]] * 3)
    scene.add_geometry(triangle, node_name="a", geom_name="triangle", transform=np.diag([2.0, 2, 2, 1]))
    turn = [[0, -1, 0, 10], [1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
    scene.graph.update("b", "a", matrix=np.array(turn, float), geometry="triangle")
    cloud = load("a.glb", scene.export(file_type="glb", include_normals=True))
    assert sorted(cloud.positions.tolist()) == [[0, 0, 2], [0, 2, 0], [2, 0, 0], [18, 0, 0], [20, 0, 2], [20, 2, 0]]
    assert sorted(cloud.normals.round().tolist()) == [[0, 1, 0]] * 3 + [[1, 0, 0]] * 3
