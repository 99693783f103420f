"""Files that other tools wrote, against the values that independent libraries read from them."""

import csv
import json
import warnings

import pytest
import torch

import pulsar_app as pa
from pulsar_app.points import sample_surface

HINTS = {
    "autzen_trim.laz": ((0, 0, 1), "ft"),
    "epsg_4326.las": ((0, 0, 1), "degree"),
    "sample_c.las": ((0, 0, 1), None),
    "pcl_table_scene_mug.pcd": ((0, -1, 0), None),
    "pcl_milk_color.pcd": ((0, -1, 0), None),
    "pcl_bun0.pcd": (None, None),
    "cubevc.glb": ((0, 1, 0), "m"),
}


def test_every_file_gives_the_expected_values(real_data, tmp_path):
    with (real_data / "points" / "expected.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    assert len(rows) == len(list((real_data / "points").iterdir())) - 1
    for row in rows:
        print(row["file"])
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            cloud = pa.load_points(real_data / "points" / row["file"])
            dropped = int(row["n_points"]) - int(row["n_finite"])
            expected = [f"dropped {dropped:,} of"] * bool(dropped) + ["degrees"] * (cloud.units == "degree")
            assert all(text in str(warning.message) for text, warning in zip(expected, caught, strict=True))
            if row["file"] in HINTS:
                assert (cloud.up, cloud.units) == HINTS[row["file"]]
            check(cloud, row, color_error=1e-5)
            pa.save_points(tmp_path / "copy.ply", cloud)
            check(pa.load_points(tmp_path / "copy.ply"), row, color_error=0.5 / 255)


def check(cloud, row, color_error):
    assert len(cloud) == int(row["n_finite"])
    assert (cloud.positions.dtype, cloud.origin.dtype) == (torch.float32, torch.float64)
    points = cloud.positions.double() + cloud.origin
    box = torch.tensor([json.loads(row["bbox_min"]), json.loads(row["bbox_max"])], dtype=torch.float64)
    assert ((torch.stack(points.aminmax(dim=0)) - box).abs() <= 2e-7 * (box[1] - box[0]) + 1e-7).all()
    assert (cloud.normals is not None) == (row["has_normals"] == "1")
    assert (cloud.colors is not None) == bool(row["mean_colour"])
    if cloud.colors is not None:
        assert cloud.colors.double().mean(0).tolist() == pytest.approx(json.loads(row["mean_colour"]), abs=color_error)


@pytest.mark.parametrize(
    "name",
    ["spot.obj", "cubevc.glb", "diamond_color.off", "spider_binary.stl", "blender_suzanne.ply", "meshlab_fuze.ply"],
)
def test_samples_fill_the_box_of_a_mesh(real_data, name):
    vertices, samples = pa.load_points(real_data / "points" / name), sample_surface(real_data / "points" / name, 20_000)
    box, sampled = (torch.stack(cloud.positions.aminmax(dim=0)) for cloud in (vertices, samples))
    assert (box - sampled).abs().max() < 0.02 * (box[1] - box[0]).max()
    torch.testing.assert_close(samples.normals.norm(dim=1), torch.ones(20_000))
    assert (samples.colors is None) == (vertices.colors is None)
