import numpy as np
import pytest

import pulsar_app as pa

POINTS = [[1.5, -2.25, 1003.125], [4, 5.5, 6]]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "text",
    [
        "1.5 -2.25 1003.125\n4 5.5 6",
        "\ufeff  1.5\t -2.25  1.003125E3 \r\n\r\n+4 5.5 6.\r\n",
        "1.5,-2.25,1003.125,\r4,5.5,6,\r",
        "1.5, -2.25, 1003.125\n4, 5.5, 6\n",
        "1.5|−2.25|1'003.125\n4|5.5|6\n",
        "1,5;-2,25;1003,125\n;;\n4;5,5;6\n",
        "1,5 -2,25 1003,125\n4 5,5 6\n",
        "1,5, -2,25, 1003,125\n4, 5,5, 6\n",
        "1,5\t-2,25\t1.003,125\n4\t5,5\t6\n",
        '"1,5","-2,25","1 003,125"\n4,"5,5",6\n',
        '1.5,-2.25,"1,003.125"\n4,5.5,6\n',
        "Survey of 12 May, pier 4\n\n2\n1.5 -2.25 1003.125\n# moved\n4 5.5 6\nEnd of list\n",
        "1\n1.5 -2.25 1003.125\n1\n4 5.5 6\n",
        "//X,Y,Z\n2\n1.5,-2.25,1003.125\n4,5.5,6\n",
        "# z y x\n1003.125,-2.25,1.5\n6,5.5,4\n",
        "Z [m] X [m] Y [m]\n1003.125 1.5 -2.25\n6 4 5.5\n",
        "sep=;\nNorthing;Easting;Elevation\nm;m;m\n-2.25;1.5;1003.125\n5.5;4;6\n",
        "x,y,z\n1.5,-2.25,1003.125\nx,y,z\n4,5.5,6\n",
        "x,y,z,note\n1.5,-2.25,1003.125\n4,5.5,6,wet\n",
        'name,x,y,z\n"Pier, north",1.5,-2.25,1003.125\nTotal station,4,5.5,6\nTotal,5.5,3.25,1009.125\n',
        "x;y;z;date\n1,5;-2,25;1003,125;1.2.2024\n4;5,5;6;2.2.2024\n",
    ],
)
def test_ways_to_save_the_same_points(load, text):
    cloud = load("a.txt", text)
    assert (cloud.positions.tolist(), cloud.colors, cloud.attributes) == (POINTS, None, {})


def test_columns_by_name(load):
    cloud = load("a.csv", b"Blue,H\xf6he,X,Y,Z,Red,Green,Nx,Ny,Nz,\n255,7,1,2,3,0,0,0,1,0,8\n0,,4,5,6,255,0,1,0,0,9\n")
    assert (cloud.colors.tolist(), cloud.normals.tolist()) == ([[0, 0, 1], [1, 0, 0]], [[0, 1, 0], [1, 0, 0]])
    np.testing.assert_equal([values.tolist() for values in cloud.attributes.values()], [[7, np.nan], [8, 9]])


@pytest.mark.parametrize(
    ("suffix", "layout"),
    [
        *[
            ("xyz", layout)
            for layout in ("n", "c", "f", "i", "cn", "nc", "fn", "in", "ic", "ci", "ca", "jc", "cj", "icn")
        ],
        ("pts", "jc"),
    ],
)
def test_unnamed_columns_are_told_by_their_values(tmp_path, suffix, layout):
    random = np.random.default_rng(0)
    normals = random.normal(size=(50, 3))
    colors = random.integers(0, 200, (50, 1)) + random.integers(0, 55, (50, 3))
    parts = {
        "n": normals / np.linalg.norm(normals, axis=1, keepdims=True),
        "c": colors,
        "f": colors / 255,
        "i": random.integers(-2048, 2048, (50, 1)),
        "j": random.integers(0, 256, (50, 1)),
        "a": np.full((50, 1), 255),
    }
    np.savetxt(path := tmp_path / f"a.{suffix}", np.hstack([random.random((50, 3)), *map(parts.get, layout)]), "%.6f")
    cloud = pa.load_points(path)
    found = {"n": cloud.normals, "c": cloud.colors, "i": cloud.attributes.get("intensity")}
    expected = {"n": parts["n"], "c": parts["f"], "i": parts["j" if "j" in layout else "i"][:, 0]}
    for kind, values in found.items():
        assert (values is not None) == (kind in layout.replace("f", "c").replace("j", "i"))
        if values is not None:
            np.testing.assert_allclose(values, expected[kind], atol=1e-6)


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("x,y,z\n1.5,2.5,3.5\n,2,3\nn/a,1,2\n", "dropped 2 of 3"),
        ("Rechts;Hoch;Tiefe\n1.5;2.5;3.5\n", "took Rechts, Hoch and Tiefe as x, y and z"),
        ("".join(f"{number},1.5,2.5,3.5,kerb\n" for number in range(100, 110)), "took columns 2, 3 and 4"),
        ("lat,lon,alt\n2.5,1.5,3.5\n", "degrees"),
        ("about 7.5 8 9\n" + "1.5 2.5 3.5\n" * 2, "skipped line 1"),
    ],
)
def test_a_guess_or_a_loss_is_reported(load, text, warning):
    with pytest.warns(UserWarning, match=warning):
        cloud = load("a.csv", text)
    assert (cloud.positions[0] + cloud.origin).tolist() == [1.5, 2.5, 3.5]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1 2 3\n" * 20_000 + "4 5\n", "line 20001 has 2 values"),
        ("1 2\n4 5 6\n4 5 6\n", "line 1 has 2 values"),
        ("#DIV/0!,2,3\n4,5,6\n", "line 1 has '#DIV/0!' in column 1"),
        ("1 2 3\nsensor lost\n4 5 6\n", "line 2 is among the points"),
        ("x,y,z\n1,5,2,5,3,5\n", "names 3 columns, but its rows have 6"),
        ("1,234;5;6\n789;5;6\n", "decimals or thousands"),
        ("x,y,time\n1,2,3\n", "no x, y and z"),
        ("x,y,z,x\n1,2,3,4\n", "'x' twice"),
        ("x,y\n1,2\n", "no line of three or more numbers"),
        ("ncols 3\nnrows 1\ncellsize 1\n1 2 3\n", "Esri grid"),
        ("1,2.5,3.5,4\n2,2.5,3.5,4\nCP1,2.5,3.5,4\n", "'CP1' in column 1.*name the columns"),
        ("nan nan nan\n", "none of its 1 points"),
        ("1 2 3\n".encode("utf-16"), "UTF-16"),
        ("1 " * 40_000, "a line of 65,536 characters"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_refusal_names_its_cause(load, text, message):
    with pytest.raises(pa.FileFormatError, match=message):
        load("a.csv", text)
