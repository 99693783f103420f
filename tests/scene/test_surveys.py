"""Several files as one scene, and reading a part of each."""

import json

import laspy
import numpy as np
import pytest
import torch

import pulsar_app as pa

pytestmark = pytest.mark.filterwarnings("error")

CORNER = np.array([500_000.0, 5_400_000.0, 100.0])


@pytest.fixture
def tile(tmp_path):
    """Writes a flat tile 10 wide, the `at`th in a row."""

    def write(name, at, count=2000, **fields):
        positions = torch.rand(count, 3) * torch.tensor([10, 10, 0.1])
        pa.save_points(tmp_path / name, pa.PointCloud(positions, origin=CORNER + np.array([10 * at, 0, 0]), **fields))
        return tmp_path / name

    return write


def counts(scene):
    return [len(item.cloud) for item in scene.objects]


def test_files_and_folders_open_as_one_scene(tile, tmp_path):
    paths = [tile("a.laz", 0, crs="EPSG:25832"), tile("b.ply", 1), tile("c.las", 2, crs="EPSG:25832")]
    (tmp_path / "._a.laz").write_bytes(b"what macOS leaves on a stick")
    (tmp_path / "photo.jpg").touch()
    for source in (paths, tmp_path, [tmp_path, paths[0]]):
        scene = pa.load_scene(source)
        assert [item.name for item in scene.objects] == ["a", "b", "c"]
    eye = (CORNER + np.array([15, 5, 50]) - scene.origin.numpy()).tolist()
    camera = pa.Camera.look_at(eye, (*eye[:2], 0), width=80, height=16, fov_y=8, near=1, far=99)
    assert scene.render(camera).alpha.mean(0).view(8, 10).mean(1).round().tolist() == [0, 1, 1, 1, 1, 1, 1, 0]


def test_other_files_in_a_folder(tile, tmp_path):
    with pytest.raises(pa.FileFormatError, match=r"folder with no scene\.json and no point file"):
        pa.load_scene(tmp_path)
    (tmp_path / "README.txt").write_text("Flown in May.")
    with pytest.raises(pa.FileFormatError, match=r"folder with no scene\.json.*README"):
        pa.load_scene(tmp_path)
    tile("a.laz", 0)
    with pytest.warns(UserWarning, match="left a file out of the scene: cannot read .*README"):
        assert counts(pa.load_scene(tmp_path)) == [2000]
    (tmp_path / "b.laz").write_bytes(b"LASF")
    with pytest.raises(pa.FileFormatError, match=r"b\.laz"):
        pa.load_scene(tmp_path)


def test_differing_systems_and_units_are_named(tile, tmp_path):
    metres, zone, feet = (tile(f"{code}.las", 0, 9, crs=f"EPSG:{code}") for code in (25832, 25833, 2263))
    with pytest.warns(UserWarning, match=r"systems \(25832.las: ETRS89 / UTM zone 32N; 25833.las: .* 33N\)$"):
        pa.load_scene([metres, zone])
    with pytest.warns(UserWarning, match=r"in units \(a.ply: m; 2263.las: us-ft\)"):
        pa.load_scene([tile("a.ply", 0, 9, units="m"), feet])
    (tmp_path / "a.json").write_text(json.dumps({"objects": [{"points": "25832.las"}, {"points": "2263.las"}]}))
    with pytest.warns(UserWarning, match="coordinate systems .* and units"):
        pa.load_scene(tmp_path / "a.json")
    pyproj = pytest.importorskip("pyproj")
    assert counts(pa.load_scene([metres, tile("b.las", 0, 9, crs=pyproj.CRS(25832).to_wkt())])) == [9, 9]


def test_tiles_in_degrees_meet(tmp_path):
    for name, latitudes in (("a.csv", (47.0, 47.001, 47.01)), ("b.csv", (47.01, 47.02, 47.03))):
        (tmp_path / name).write_text("lon,lat,alt\n" + "".join(f"120.5,{value},3\n" for value in latitudes))
    with pytest.warns(UserWarning, match="degrees"):
        south, north = (item.cloud.positions + item.cloud.origin for item in pa.load_scene(tmp_path).objects)
    assert (south[-1] - north[0]).abs().max() < 1e-3


@pytest.mark.parametrize("suffix", [".las", ".ply"])
def test_the_budget_is_shared_by_the_points_that_are_wanted(tile, tmp_path, suffix):
    for at, count in enumerate([1000, 3000, 4000, 8000]):
        tile(f"{at}{suffix}", at, count)
    assert counts(pa.load_scene(tmp_path, max_points=1600)) == pytest.approx([100, 300, 400, 800], abs=2)
    assert sum(counts(pa.load_scene(tmp_path, max_points=1600))) == 1600
    assert counts(pa.load_scene(tmp_path, max_points=20_000)) == [1000, 3000, 4000, 8000]
    box = CORNER + np.array([[1, 1, -1], [9, 9, 1]])
    assert counts(pa.load_scene(tmp_path, max_points=500, bounds=box)) == [500]
    with pytest.warns(UserWarning, match="none of the points of the 4 files"):
        assert counts(pa.load_scene(tmp_path, bounds=box - 999)) == [0]


def test_a_scene_file_reads_a_part_and_is_saved_with_it(tile, tmp_path):
    tile("a.laz", 0)
    (tmp_path / "b.txt").write_text("7 5400001 500002 100.5\n")
    box = [[500_000, 5_400_000], [500_005, 5_400_010]]
    objects = [{"points": "a.laz", "bounds": box, "max_points": 600}, {"points": "b.txt", "columns": "id y x z"}]
    (tmp_path / "a.json").write_text(json.dumps({"objects": objects}))
    pa.save_scene(tmp_path / "b.json", pa.load_scene(tmp_path / "a.json"))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.json", "a.laz", "b.json", "b.txt"]
    part, named = (item.cloud for item in pa.load_scene(tmp_path / "b.json").objects)
    assert (len(part), (part.positions + part.origin)[:, 0].max() <= 500_005) == (600, True)
    assert (named.positions + named.origin).tolist() == [[500_002, 5_400_001, 100.5]]

    scene = pa.load_scene(tmp_path / "a.json", max_points=900, columns="id x y z", bounds=((0, 0), (1e7, 1e7)))
    assert (counts(scene), scene.objects[1].cloud.positions[0, 0] + scene.objects[1].cloud.origin[0]) == (
        [899, 1],
        5_400_001,
    )
    assert counts(pa.load_scene([tmp_path / "a.json", tmp_path / "a.laz"])) == [
        600,
        1,
        laspy.read(tmp_path / "a.laz").header.point_count,
    ]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"points": "a.xyz", "columns": ["x", "y"]}, r"objects\[0\]\.columns: columns must include"),
        ({"points": "a.xyz", "bounds": [[1, 1], [0, 0]]}, r"objects\[0\]\.bounds: bounds must be a low and"),
        ({"points": "a.xyz", "max_points": 0}, r"objects\[0\]\.max_points"),
        ({"spheres": {"positions": [[0, 0, 0]]}, "max_points": 5}, "need a file"),
    ],
)
def test_bad_keys(tmp_path, entry, message):
    (tmp_path / "a.xyz").write_text("1 2 3\n")
    (tmp_path / "a.json").write_text(json.dumps({"objects": [entry]}))
    with pytest.raises(pa.FileFormatError, match=message):
        pa.load_scene(tmp_path / "a.json")


def test_the_default_dtype_changes_nothing(tile, tmp_path):
    paths = [tile("a.laz", 0, colors=torch.rand(2000, 3)), tile("b.las", 1)]

    def picture():
        scene = pa.load_scene(paths, max_points=1500, bounds=(CORNER, CORNER + 15))
        pa.save_points(tmp_path / "c.laz", scene.objects[0].cloud)
        return scene.render(scene.framing(32, 24)).image, (tmp_path / "c.laz").read_bytes()

    image, data = picture()
    torch.set_default_dtype(torch.float64)
    try:
        other_image, other_data = picture()
    finally:
        torch.set_default_dtype(torch.float32)
    torch.testing.assert_close(other_image, image)
    assert other_data == data


@pytest.mark.parametrize("kind", ["withheld.las", "no return.ply"])
def test_rows_that_stand_for_no_point_change_no_picture(tmp_path, kind):
    real = torch.rand(600, 3) + torch.tensor([0, 20, 0])
    is_withheld = kind == "withheld.las"
    flags = {"withheld": (torch.arange(1800) >= 600).byte()} if is_withheld else {}
    others = real.repeat(2, 1) + torch.tensor([0, 0, 5]) if is_withheld else torch.zeros(1200, 3)
    pa.save_points(tmp_path / kind, pa.PointCloud(torch.cat([real, others]), attributes=flags))
    pa.save_points(tmp_path / f"without {kind}", pa.load_points(tmp_path / kind)[:600])
    scenes = (pa.load_scene(tmp_path / name) for name in (kind, f"without {kind}"))
    torch.testing.assert_close(*(scene.render(scene.framing(48, 36)).image for scene in scenes))
