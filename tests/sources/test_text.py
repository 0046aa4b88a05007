import bz2
import gzip
import lzma
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from jaxsparse.sources import ReadOptions, open_source

Y = [1.5, -2, 2500.25]
NAN = float("nan")
NAMED = {"column": "y"}


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("1.5\n-2\n2500.25", {}),
        ("+1.5\n-2.\n2.50025E+03\n", {}),
        ("\ufeff1.5\r\n-2\r\n2500.25\r\n", {}),
        ("\ufeffy\r1.5\r-2\r2500.25\r", NAMED),
        ("\n\nmy label\n\n  1.5 \n \t\n-2\n2500.25\n\n", {}),
        ("Title\n\nData: Y\n------\n   1.5\n   -2\n   2500.25\n", {}),
        ("# made today\n1.5\n# pause\n-2\n2500.25\n", {}),
        ("```csv\ny\n1.5\n-2\n2500.25\n```\n", {}),
        ("y\n1,5\n-2\n2500,25\n", {"decimal": ","}),
        ("t, Y \n1, 1.5\n2, -2\n3, 2500.25\n", NAMED),
        ("sep=;\nt;y\n1;1,5\n2;-2\n3;2500,25\n;\n;\n", {"column": "Y", "decimal": ","}),
        ('t,y\n1,"1,5"\n2,"-2"\n3,"2500,25"\n', {"column": "y", "decimal": ","}),
        ("t\ty\n1\t1.5\n2\t-2\n3\t2500.25\n", NAMED),
        ("t|y\n1|1.5\n2|-2\n3|2500.25\n", NAMED),
        ("t:y\n1:1.5\n2:-2\n3:2500.25\n", {"column": "y", "delimiter": ":"}),
        ("  t      y\n  1    1.5 \r\n  2 \t  -2\n 30 2500.25\n", NAMED),
        ("# t y\n1 1.5\n2 -2\n3 2500.25\n", NAMED),
        ("1,1.5\n2,-2\n3,2500.25\n", {"column": 2}),
        ("Run 7,,\nDate,2024-01-02,\n,,\nt,y,z\n1,1.5,0\n2,-2,0\n3,2500.25,0\n", NAMED),
        ("t,y\ns,V\n1,1.5\n2,-2\n3,2500.25\n", NAMED),
        ("Group,Group\nt,y\n1,1.5\n2,-2\n3,2500.25\n", NAMED),
        ('"t","y"\n"1","1.5"\n"",""\n"2","-2"\n"3","2500.25"\n', NAMED),
        ("y\n1.5,\n-2,\n2500.25,\n", {}),
        (",y\n0,1.5\n1,-2\n2,2500.25\n", {}),
        ('note,when,y\n"a,\nb",2024-01-02 10:00,1.5\n5" disk,,-2\nc;d,,2500.25\n', NAMED),
        (b"name,y \xb5V\nJos\xe9,1.5\nb,-2\nc,2500.25\n", {}),
        ("Ann 1.5\nBo -2\nCy 2500.25\n", {}),
        ("ok,y\nTrue,1.5\nFalse,-2\nTrue,2500.25\n", {}),
        ("true\n1.5\n-2\n2500.25\n", {"column": "true"}),
        ("note,y\ntrue story,1.5\nfalse start,-2\ntrue story,2500.25\n", {}),
        ("Title,\nname,2024\na,1.5\nb,-2\nc,2500.25\n", {"header": True}),
        ("7\n8\n1.5\n-2\n2500.25\n", {"skip_rows": 2}),
        ("y\nV\n1.5\n-2\n2500.25\n", {"skip_rows": 2}),
        ("2024\n1.5\n-2\n2500.25\n", {"header": True}),
        ("t,2024\n1,1.5\n2,-2\n3,2500.25\n", {"header": True, "column": "2024"}),
    ],
)
def test_tables_as_people_save_them(read, write, text, options):
    assert read(write(text), **options).tolist() == Y


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("t,y\n1,2\n3,4\n", {}, "2 columns of numbers .'t', 'y'.*column="),
        ("t;y\n1;2,5\n3;4,5\n", {}, "2 columns of numbers"),
        ("t,y\n1,2 V\n3,4 V\n", {}, "2 columns of numbers"),
        ("t,y\n1,\n3,\n", {}, "2 columns of numbers"),
        ("1,5\n2,25\n", {}, "decimal=','"),
        ("y\n1,5\n2,25\n", {"rows": True}, "1 names.*2 cells.*decimal=','"),
        ("t;y\n1;2\n3;4,5\n", NAMED, "line 3 .*'4,5'.*decimal=','"),
        ("y\n1.234\n2,5\n", {"decimal": ","}, "line 2 .*'1.234'"),
        ("t,y\n1,2\n3,4\n", {"column": "z"}, "no column 'z'.*'t', 'y'"),
        ("t,y\n1,2\n3,4\n", {"column": 0}, "position from 1 to 2"),
        ("y,y\n1,2\n3,4\n", NAMED, "2 columns named 'y'"),
        ("t,y\n1,2\n3,4\n", {"column": ["y", 2]}, "chosen 2 times"),
        ("t,y\n1,2\n3,4\n5,6\n7", NAMED, "line 5 .*cut short"),
        ("t,y\n1,2\n3,4,9\n5,6\n7,8\n", NAMED, "line 3 .*3 cells"),
        ("y\noops\n1\n2\n", {}, "line 2 .*'oops'"),
        ("1\n2\noops\n3\n4\n", {}, "line 3 .*'oops'"),
        ("y\n1.5\n2.5\nTrue\n3.5\n", {}, "line 4 .*'True'.*not a number"),
        ("a,b\nTrue,1\nmaybe,0\nFalse,1\n", {"rows": True}, "line 3 .*'maybe'.*True nor False"),
        ("0,1\nTrue,False\nFalse,True\n", {"rows": True}, "line 1 .*header=True"),
        ("(2)\n1\n3\n", {}, "line 1 .*'.2.'"),
        ("y\n1\n#DIV/0!\n3\n", {}, "line 3 .*#DIV/0!"),
        ("y\n1\n2\n", {"header": False}, "line 1 .*'y'"),
        ("about 1.5\n1\n2\n", {}, "line 1 .*header=True"),
        ("0,1\n0.5,1.5\n2.5,3.5\n", {"column": 2}, "line 1 .*header=True"),
        ("t,2024\n1,2\n3,4\n", {"column": 2}, "line 1 .*header=True"),
        ('y,note\n1,a\n2,"b\n3,c\n4,d\n5,e\n', {}, "line 3 .*quote"),
        ("name,y\na,1\nb,2\nTotal,3\n", {}, "'Total,3'.*remove it"),
        ("a\nb\nc\n", {}, "no numbers.*line 3"),
        ("y\n1\n".encode("utf-16"), {}, "UTF-8"),
        ("1 2 3\n", {}, "one to a line"),
        ("y\n1.204\n987\n12.000\n3.551\n", {}, "between thousands, as in '12.000'"),
        ("t;y\n0,5;1.204\n1,5;2.310\n", NAMED, "between thousands"),
        ("t;y\n0.5;1,204\n1.5;2,310\n", {**NAMED, "decimal": ","}, "between thousands"),
        ("2023,2024\n0.5,1.5\n2.5,3.5\n", {"column": 2}, "line 1 .*header=True"),
    ],
)
def test_doubtful_tables_are_refused_with_the_cause(read, write, text, options, message):
    with pytest.raises(ValueError, match=message) as caught:
        read(write(text), **options)
    assert "table.csv" in str(caught.value)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("t,y\n1,\n2,5\n3, NA\n4,nan\n", NAMED),
        ('y\n""\n5\n#N/A\nnull\n', {}),
        ("NA\n5\nNaN\nn/a\n", {}),
        ("Ann,NA\nBo,5\nCy,\nDi,\n", {}),
        ("Ann,\nBo,5\nCy,\nDi,\n", {}),
        ("t,y\r\n1,\r\n\r\n2,5\r\n,\r\n3,\r\n# 1,2\r\n4,\r\n", NAMED),
    ],
)
def test_missing_cells_keep_their_rows(read, write, text, options):
    assert_array_equal(read(write(text), **options), [NAN, 5, NAN, NAN])


@pytest.mark.parametrize("text", ["", "\n\n", "y\n", "ch1,ch2\n"])
def test_a_file_without_data_has_no_rows(read, write, text):
    assert read(write(text)).size == 0


@pytest.mark.parametrize("sep", [",", ";", "\t", " "])
@pytest.mark.parametrize("header", [True, False])
def test_flags_as_pandas_writes_them(read, tmp_path, small_batches, sep, header):
    frame = pd.DataFrame(np.random.default_rng(0).random((200, 3)) < 0.5, columns=list("abc"))
    frame["c"] = frame["c"].astype(int)
    frame.to_csv(tmp_path / "t.csv", sep=sep, header=header, index=False)
    assert_array_equal(read(tmp_path / "t.csv", rows=True), frame.astype(float))


def test_three_decimals_beside_grouped_thousands_are_read(read, write):
    assert read(write('n,y\n"1,204",1.204\n"2,000",2.310\n'), **NAMED).tolist() == [1.204, 2.31]


def test_flags_in_other_spellings_and_with_gaps(read, write):
    path = write('true,b\nTRUE, false\n"FALSE",\n1, true\ntrue, false\n')
    assert_array_equal(read(path, rows=True, header=True), [[1, 0], [0, NAN], [1, 1], [1, 0]])
    assert open_source(path, ReadOptions(header=True), rows=True).channel_names == ("true", "b")
    assert read(write("hit\nTrue\nFalse\n")).tolist() == [1, 0]


def test_columns_as_channels_or_as_a_matrix(read, write):
    path = write("id,t,ch1,CH2\na,0,1,2\nb,1,3,4\n")
    assert open_source(path, ReadOptions(column="ch*")).channel_names == ("ch1", "CH2")
    assert read(path, column=["ch2", "ch1"]).tolist() == [[2, 1], [4, 3]]
    assert read(path, column=["ch1"]).tolist() == [1, 3]
    assert read(path, rows=True).tolist() == [[0, 1, 2], [1, 3, 4]]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_late_bad_cell_is_placed_exactly(read, write, small_batches, newline):
    lines = ["title", "", "t,y"] + [f"{i},{i}" if i % 7 else "" for i in range(1500)]
    lines[1234] = "1,x"
    with pytest.raises(ValueError, match=r"line 1,235 .*'x' in column 'y'"):
        read(write(newline.join(lines)), column="y")


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed_text_is_read_and_its_truncation_noticed(read, write, suffix, module):
    values = np.random.default_rng(0).normal(size=30_000)
    packed = module.compress("\n".join(map(str, values)).encode())
    assert_array_equal(read(write(packed, f"y.CSV.{suffix}"), start=7), values[7:])
    with pytest.raises(ValueError, match=rf"cut\.csv\.{suffix}.*cut short"):
        read(write(packed[:-100], f"cut.csv.{suffix}"))


@settings(
    derandomize=True,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(
    rows=st.lists(
        st.tuples(st.text('a ,;"\n\t').map("a{}b".format), st.floats(allow_nan=False)),
        min_size=1,
        max_size=60,
    ),
    sep=st.sampled_from(",;\t"),
    decimal=st.sampled_from(".,"),
    newline=st.sampled_from(["\n", "\r\n"]),
    index=st.booleans(),
)
def test_what_pandas_writes_is_read_exactly(
    read, tmp_path, small_batches, rows, sep, decimal, newline, index
):
    assume(sep != decimal)
    frame = pd.DataFrame(rows, columns=["note", "y"])
    frame.to_csv(tmp_path / "t.csv", sep=sep, decimal=decimal, lineterminator=newline, index=index)
    assert_array_equal(read(tmp_path / "t.csv", column="y", decimal=decimal), frame["y"])


@pytest.mark.parametrize("name", ["Lew", "Lottery", "Mavro", "Michelso", "NumAcc1", "NumAcc4"])
def test_nist_files_give_their_certified_mean(read, name):
    path = Path(__file__).parents[3] / "shared" / "data" / "nist_strd" / f"{name}.dat"
    if not path.exists():
        pytest.skip("the NIST reference sets are absent")
    line = next(line for line in path.read_text().splitlines() if "ybar" in line)
    assert read(path).mean() == pytest.approx(float(line.split(":")[1].split()[0]), rel=1e-13)
