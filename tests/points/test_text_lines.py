"""Every line of a text file is a point, or plainly not one, or is named. Users can name the columns."""

import numpy as np
import pytest

import pulsar_app as pa

pytestmark = pytest.mark.filterwarnings("error")


def coordinates(cloud):
    return (cloud.positions + cloud.origin).tolist()


def survey(numbers, order="{n},{north},{east},{z},GND"):
    rows = (dict(n=n, north=5400000.25 + i, east=500000.5 + 2 * i, z=100.125 + i) for i, n in enumerate(numbers))
    return "".join(order.format(**row) + "\n" for row in rows)


@pytest.mark.parametrize(
    ("text", "taken"),
    [
        (survey([1, 2, 3, 10, 11, 12]), "3, 2 and 4"),
        (survey(range(1, 7)), "3, 2 and 4"),
        (survey([907, 12, 13], "{n} {north} {east} {z}"), "3, 2 and 4"),
        (survey(["A1", "B7"]), "3, 2 and 4"),
        (survey([1, 1, 2, 2]), "3, 2 and 4"),
        (survey([1, 2, 9], "{n};{east};{north};{z};101"), "2, 3 and 4"),
    ],
)
def test_a_surveyors_list_says_which_order_was_taken(load, text, taken):
    with pytest.warns(UserWarning, match=f"took columns {taken} as x, y and z .northing and easting may be swapped"):
        cloud = load("a.csv", text)
    assert (len(cloud), coordinates(cloud)[0]) == (text.count("\n"), [500000.5, 5400000.25, 100.125])


@pytest.mark.parametrize(
    ("text", "first", "warning"),
    [
        ("".join(f"{n},1.5,2.5,3.5,GND\n" for n in (101, 102, 7, 8, 3000)), [1.5, 2.5, 3.5], "seems to number"),
        ("".join(f"{n},-120000.5,-3000.5,7\n" for n in (9, 2)), [-120000.5, -3000.5, 7], "may be swapped"),
        ("".join(f"{n},1.5,2.5,3.5,0,0\n" for n in range(9)), [0, 1.5, 2.5], "first column may number"),
        ("".join(f"{n / 8},1.5,2.5,3.5\n" for n in range(9)), [0, 1.5, 2.5], "may be a time"),
        ("".join(f"170000000{n // 3}.5,1,2,3,0,0\n" for n in range(9)), [1700000000.5, 1, 2], "may be a time"),
        ("1,234.5,2.5,3.5\n1,034.5,2.5,3.5\n", [1, 234.5, 2.5], "columns 1 and 2 .* may mark thousands"),
        ("0.5,2.5,-1,234.5\n0.5,2.5,12,034.5\n", [0.5, 2.5, -1], "columns 3 and 4 .* may mark thousands"),
        (survey([1, 2], "{north},{east},{z}"), [5400000.25, 500000.5, 100.125], "may be swapped"),
        (("1.5 " * 20 + "\n") * 3, [1.5] * 3, "each column may be a point"),
        ("0,1,2\n1.5,2.5,3.5\n", [0, 1, 2], "line 1 as a point, though it may number the columns"),
        ("1,125\t2,250\t3,500\n", [1.125, 2.25, 3.5], "comma in '1,125' to mark decimals"),
        ("x,y,z,i\n1,2,3,low\n1,2,3,low\n1,2,3,7\n", [1, 2, 3], "left out column 4, which has 1 number"),
    ],
    ids=range(12),
)
def test_a_reading_that_is_in_doubt_says_so(load, text, first, warning):
    with pytest.warns(UserWarning, match=warning):
        assert coordinates(load("a.csv", text))[0] == first


@pytest.mark.parametrize("columns", ["P,N,E,Z,D", "P y x z", ["P", "northing", "easting", "elevation", "_"]])
@pytest.mark.parametrize("header", ["", "a,b,c,d,e\n", "id,x,y,z,note\n", "x,y,z\n"])
def test_users_name_the_columns(write, columns, header):
    cloud = pa.load_points(write("a.csv", header + survey([1, 2, 9])), columns=columns)
    assert (coordinates(cloud)[0], list(cloud.attributes)) == ([500000.5, 5400000.25, 100.125], ["P"])


def test_columns_override_a_guess_and_leave_some_out(write, tmp_path):
    np.save(tmp_path / "a.npy", np.array([[1, 2, 3, 200, 90, 40, 7]]))
    for path in (write("a.xyz", "1 2 3 200 90 40 7\n"), tmp_path / "a.npy"):
        cloud = pa.load_points(path, columns="x y z intensity _ _")
        assert (cloud.colors, list(cloud.attributes)) == (None, ["intensity", "column_7"])


@pytest.mark.parametrize(
    ("name", "columns", "error", "message"),
    [
        ("a.xyz", "x,y", ValueError, "must include x, y and z"),
        ("a.xyz", "x,y,z,x", ValueError, "'x' twice"),
        ("a.xyz", [0, 1, 2], TypeError, "list of names"),
        ("a.xyz", "x,y,z,a", pa.FileFormatError, "4 names, but the file has 3 columns"),
        ("a.obj", "x,y,z", pa.FileFormatError, "names its own columns"),
    ],
)
def test_columns_that_cannot_be_right(write, name, columns, error, message):
    with pytest.raises(error, match=message):
        pa.load_points(write(name, "1 2 3\n"), columns=columns)


@pytest.mark.parametrize("gap", ["", "n/a"])
@pytest.mark.parametrize(("before", "after"), [(1000, 100), (20_000, 3)])
def test_a_column_counts_wherever_it_is_filled(load, gap, before, after):
    rows = [f"{i},1,2,{gap},5,{gap},{gap},{gap}\n" for i in range(before)] + [f"0,1,2,7,{gap},255,0,0\n"] * after
    cloud = load("a.csv", "x,y,z,late,early,red,green,blue\n" + "".join(rows))
    np.testing.assert_equal(cloud.attributes["late"].numpy(), [np.nan] * before + [7] * after)
    np.testing.assert_equal(cloud.attributes["early"].numpy(), [5] * before + [np.nan] * after)
    assert cloud.colors[-1].tolist() == [1, 0, 0]


def test_text_in_a_column_of_numbers_is_counted(load):
    with pytest.warns(UserWarning, match="took 1 cell of text in column 4 as missing"):
        assert len(load("a.csv", "x,y,z,i\n1,2,3,4\n1,2,3,high\n1,2,3,5\n")) == 3


@pytest.mark.parametrize(
    "text",
    [
        "id,x,y,z\nA1,1.5,2,3\n#2,4.5,5,6\n#3,7.5,8,9\n",
        "id,x,y,z\n#1,1.5,2,3\n#2,4.5,5,6\n#3,7.5,8,9\n",
        "#,x,y,z\n#1,1.5,2,3\n#2,4.5,5,6\n#3,7.5,8,9\n",
        "#1 1.5 2 3\n#2 4.5 5 6\nA3 7.5 8 9\n",
        "1.5 2 3\n#9 9 9\n# 9 9 9\n4.5 5 6\n7.5 8 9\n",
    ],
)
def test_a_name_may_start_with_a_hash(load, text):
    assert load("a.csv", text).positions[:, 0].tolist() == [1.5, 4.5, 7.5]


POINTS = "A,1.5,2,3\nB,4.5,5,6\nC,7.5,8,9\n"


@pytest.mark.parametrize("ending", ["Total,13.5,15,18\n", "Mean,4.5,5,6\n", "Total,,,18\n", "\nEnd of list\n"])
def test_lines_that_are_plainly_no_points(load, ending):
    assert load("a.csv", "name,x,y,z\n" + POINTS + ending).positions[:, 0].tolist() == [1.5, 4.5, 7.5]


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("name,x,y,z\nA,1.5,2,3\nTotal,40.5,5,6\nB,4.5,5,6\nmean,1,1,1\nC,7.5,8,9\n", r"lines 3 \('Total.*, 5 \('mean"),
        ("name,x,y,z\n" + POINTS + "%D,1,2,3\n", r"line 5 \('%D"),
        ("name,x,y,z\n" + POINTS + "Min,1.5,2,3\nMax,7.5,8,9\n", r"lines 5 \('Min.*, 6 \('Max"),
        ("name,x,y,z\n//D,1,2,3\n" + POINTS, r"line 2 \('//D"),
        ("name,x,y,z\n" + POINTS + "D", r"line 5 \('D'"),
        ("x,y,z\n1.5,2,3\n4.5,5,6\n7.5,8,9\n" + "battery 90 temp 21 sats 9\n" * 300, r"lines 5 .* and 295 more"),
        ("1.5,2,3\n4.5,5,6\n7.5,8,9\n" + "battery 90 temp 21 sats 9\n" * 300, r"lines 4 .* and 295 more"),
        ("x y z\n1.5 2 3\n4.5 5 6\n7.5 8 9\n" + "log;90;21;9\n" * 5, r"lines 5 "),
    ],
    ids=range(8),
)
def test_lines_in_doubt_are_named(load, text, named):
    with pytest.warns(UserWarning, match=f"skipped {named}"):
        assert load("a.csv", text).positions[:, 0].tolist() == [1.5, 4.5, 7.5]


@pytest.mark.parametrize("last", ["D,10.5,11", "D,10.5", "D,10.5,11,x"])
def test_a_cut_row_is_refused(load, last):
    with pytest.raises(pa.FileFormatError, match="line 5 has"):
        load("a.csv", "name,x,y,z\n" + POINTS + last)


@pytest.mark.parametrize("row", ["{:,}\t1\t2\n", '"{:,}",1,2\n', "{:_};1;2\n"])
@pytest.mark.parametrize("values", [range(1100), [5] * 20_000 + [1099], [2500] * 20_000 + [999]], ids=range(3))
def test_thousands_that_show_late_are_not_fractions(load, row, values):
    with pytest.raises(pa.FileFormatError, match="decimals or thousands"):
        load("a.csv", "".join(row.format(value).replace("_", ".") for value in values))


def test_dots_that_may_mark_thousands_between_tabs(load):
    with pytest.raises(pa.FileFormatError, match="decimals or thousands"):
        load("a.tsv", "999\t1\t2\n1.000\t1\t2\n")


def test_a_decimal_mark_that_shows_late(load):
    assert load("a.csv", "5;1;2\n" * 20_000 + "1.099;1,5;2\n").positions[-1].tolist() == [1099, 1.5, 2]


@pytest.mark.parametrize(
    "choices",
    [
        (range(20, 240), (1, 2, 3), (2, 5, 6)),
        ((2, 5, 6), range(256), (1,)),
        (range(256), (1,), (2,)),
        ((1, 2, 3), (1, 2, 3), (2, 6, 9)),
    ],
)
def test_intensity_returns_and_classes_are_no_colour(tmp_path, choices):
    random = np.random.default_rng(0)
    np.savetxt(tmp_path / "a.xyz", np.column_stack([random.random((99, 3)), *(random.choice(c, 99) for c in choices)]))
    cloud = pa.load_points(tmp_path / "a.xyz")
    assert (cloud.colors, len(cloud.attributes)) == (None, 3)


@pytest.mark.parametrize("palette", [[(200, 20, 20)], [(200, 10, 10), (10, 20, 200)], [(n, 0, 0) for n in range(99)]])
def test_plain_colours_are_colours(load, palette):
    cloud = load("a.xyz", "".join("0.5 1 2 {} {} {}\n".format(*color) for color in palette) * 9)
    assert (cloud.colors[: len(palette)] * 255).round().tolist() == [list(color) for color in palette]
