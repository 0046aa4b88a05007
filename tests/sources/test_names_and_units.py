"""Which column is read, under which name and unit, and what the record says of it."""

import dataclasses
import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from jaxsparse.sources import Reading, ReadOptions

SCOPE = "Time,Probe\n(ms),({})\n\n0.0,1\n0.5,2\n"
LABVIEW = (
    "LabVIEW Measurement\t\nSeparator\tTab\n***End_of_Header***\t\n\t\nChannels\t2\t\t\n"
    "Y_Unit_Label\tkN\tcm\t\nX0\t0.0E+0\t0.0E+0\t\n***End_of_Header***\t\t\t\n"
    "X_Value\tforce\tgap\tComment\n"
)
STEPS = "".join(f"{i / 10}\t{i}.5\t7\n" for i in range(1, 8))


@pytest.mark.parametrize(
    ("text", "options", "name", "unit", "values"),
    [
        ("x-axis,1,2\nsecond,Volt,Volt\n.1,4,-1\n.2,6,-2\n", {"column": 1}, "1", "Volt", [4, 6]),
        ("Zeit,1,2\nSekunde,V,V\n.1,4,-1\n.2,6,-2\n", {"column": 2}, "2", "V", [-1, -2]),
        (",1,2\ns,V,V\n.1,4,-1\n.2,6,-2\n", {"column": 2}, "2", "V", [-1, -2]),
        ("X,U,Start,Step,\nIndex,Volt,0,1e-6\n0,9,\n1,1,\n", {"column": "U"}, "U", "Volt", [9, 1]),
        ("X,U,Start,\nIndex,V,0\n0,9,\n1,1,\n", {"column": 2, "header": True}, "U", "V", [9, 1]),
        ("X,U,A,B\nIndex,V,0,1\n0,9\n1,1\n", {"column": 2, "header": True}, "U", "V", [9, 1]),
        ("t,p,p\ns,mV,V\n0,1,2\n1,3,4\n", {"column": 3}, "p", "V", [2, 4]),
        ("age,mass\nweeks,stone\n1,2\n3,4\n", {"column": 2}, "mass", "stone", [2, 4]),
        ("Rate,1000\ntime,volts\n1,2\n3,4\n", {"column": 2}, "volts", "", [2, 4]),
        ("Title\nvolts\n2\n4\n", {"column": "volts"}, "volts", "", [2, 4]),
        ("y\n[mV]\n2\n4\n", {}, "y", "mV", [2, 4]),
        ("Vertical Units,mV\n\nTIME,CH1\n1,2\n3,4\n", {"column": 2}, "CH1", "mV", [2, 4]),
        ("Time (s)  U (V)\n1  2\n3  4\n", {"column": "U (V)"}, "U (V)", "V", [2, 4]),
        ('"a" "b"\n"1" 5 2\n"2" 6 4\n', {"column": "b"}, "b", "", [2, 4]),
        ("No,hit\n1,yes\n2,no\n", {"column": "hit"}, "hit", "", [1, 0]),
        ("# 2,2.5\n1,2\n3,4\n", {"column": 2}, "2", "", [2, 4]),
        ("t,y\n0,∞\n1,−2\n2,-∞\n", {"column": "y"}, "y", "", [np.inf, -2, -np.inf]),
    ],
)
def test_names_come_from_the_header(read, reading, write, text, options, name, unit, values):
    assert read(write(text), **options).tolist() == values
    record = reading(write(text), **options)
    assert (record.columns, record.units) == ((name,), (unit,))


def test_a_unit_is_not_a_name(read, write):
    with pytest.raises(ValueError, match="no column 'mV': choose from 't', 'y'"):
        read(write("t,y\ns,mV\n1,2\n3,4\n"), column="mV")


@pytest.mark.parametrize("remark", ["", "\tzeroed, at 5"])
def test_labview(read, reading, write, remark):
    path = write(f"{LABVIEW}0\t0.5\t7{remark}\n{STEPS}", "run.lvm")
    assert read(path, column="force").tolist() == [i + 0.5 for i in range(8)]
    record = reading(path, rows=True)
    assert (record.columns, record.units) == (("X_Value", "force", "gap"), ("", "kN", "cm"))


def test_the_record_says_what_was_read_and_what_was_not(reading, write):
    path = write("Run 7\n\nt,y,note\ns,mV,\n1,2,a\n,,\n# 2,2.5\n#3,9,c\n4,,b\n\n5,6,c\n")
    record = reading(path, column="y")
    assert record == Reading(repr(str(path)), ("y",), ("mV",), 3, 4, ("t", "note"), 2)
    assert str(record) == (
        f"read 3 rows of {str(path)!r}; column 'y' in 'mV'; left out 't', 'note'; "
        "skipped 2 lines above the table; skipped 4 lines without data"
    )
    assert json.loads(json.dumps(dataclasses.asdict(record)))["left_out"] == ["t", "note"]
    assert str(reading(np.zeros(1))) == "read 1 row of the source"


def test_rows_that_were_saved_as_nothing_are_counted(reading, tmp_path, small_batches):
    values = [None if i % 10 == 0 else i / 2 for i in range(500)]
    pl.DataFrame({"y": values}).write_csv(tmp_path / "1.csv")
    pd.DataFrame({"y": values, "z": values}).to_csv(tmp_path / "2.csv", index=False)
    for name, files in (("1.csv", 1), ("2.csv", 1), ("*.csv", 2)):
        record = reading(tmp_path / name, column="y")
        assert (record.rows, record.skipped, record.preamble) == (450 * files, 50 * files, 0)


@pytest.mark.parametrize(
    ("first", "second", "options", "message"),
    [
        (SCOPE.format("V"), SCOPE.format("mV"), {"column": "probe"}, "in 'mV', but .* in 'V'"),
        (SCOPE.format("MV"), SCOPE.format("mV"), {"rows": True}, "in 'mV', but .* in 'MV'"),
        (SCOPE.format("V"), "Time,Probe\n0,1\n", {"column": 2}, "no stated unit, but .* 'V'"),
        ("y\nV\n1\n2\n", "y\nmV\n1\n2\n", {}, "in 'mV', but .* in 'V'"),
        ("a,b\n1,2\n", "b,a\n2,1\n", {"column": 1}, "columns 'b', but .* has 'a'"),
        ("a,b\n1,2\n", "2.5,1\n", {"column": 1}, "columns '1', but .* has 'a'"),
        ("U (V)\n1\n", "U (mV)\n1\n", {}, r"'U \(mV\)', but .* 'U \(V\)'"),
        ("U (MV)\n1\n", "U (mV)\n1\n", {}, "in 'mV', but .* in 'MV'"),
    ],
)
@pytest.mark.parametrize("gather", [list, iter])
def test_files_pool_only_if_they_agree(read, write, gather, first, second, options, message):
    with pytest.raises(ValueError, match=message):
        read(gather([write(first, "1.csv"), write(second, "2.csv")]), **options)


def test_files_that_agree_are_pooled(read, reading, write):
    paths = [write("a,b\n1,2\n", "1.csv"), write("B,c,A\n4,x,3\n", "2.csv")]
    assert read(paths, column="a").tolist() == [1, 3]
    assert reading(paths, column="a").left_out == ("b", "B", "c")
    assert read([write("y\n1\n", "1.csv"), write("2\n", "2.csv")]).tolist() == [1, 2]
    with pytest.raises(ValueError, match="batch 2 has the columns 'b'"):
        read([pd.DataFrame({"a": [1]}), pd.DataFrame({"b": [1]})])


@pytest.mark.parametrize(
    "cell", ["np.float64(0.12)", "tensor(3)", "[0.5]", "USD 5", "v=1.5", "np.True_", "-", "ja"]
)
def test_a_column_of_numbers_gone_wrong_is_not_passed_over(read, write, cell):
    path = write("step,label\n" + "".join(f"{i},{cell}\n" for i in range(5)))
    frame = {"step": range(5), "label": [cell] * 5}
    for options in ({}, {"column": "label"}, {"column": "*"}, {"rows": True}):
        with pytest.raises(ValueError) as caught:
            read(path, **options)
        assert repr(cell) in str(caught.value)
        for table in (frame, pd.DataFrame(frame), pl.LazyFrame(frame)):
            with pytest.raises((ValueError, TypeError), match="'label'"):
                read(table, **options)
    assert read(path, column="!label").tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("other", [[1j, 2j], [[0.5], [1.5]], [1.5, "failed"], ["1.5", "2"]])
def test_a_typed_column_that_could_be_meant_is_not_passed_over(read, other):
    with pytest.raises(ValueError, match="'step', 'label'"):
        read(pd.DataFrame({"step": [1, 2], "label": other}))


@pytest.mark.parametrize("filling", ["-", "pending"])
@pytest.mark.parametrize("rows", [False, True])
def test_numbers_that_begin_late_are_not_passed_over(read, write, filling, rows):
    with pytest.raises(ValueError, match="'flag'"):
        read(write("a,flag\n" + f"1,{filling}\n" * 1500 + "0,1\n"), rows=rows)


def test_text_and_dates_are_left_out_and_named(reading, write):
    path = write(
        "day,user,land,y\n31.01.2024,u1,NO,1\n1 Feb 2024,u2,SE,2\n" + "2024-02-02,u3,DK,3\n" * 4
    )
    assert reading(path).left_out == ("day", "user", "land")
    frame = pa.table({"user_id": ["17", "4"], "at": pa.array([1, 2], pa.date32()), "y": [1, 2]})
    assert reading(frame).left_out == ("user_id", "at")


def test_yes_and_no_are_flags(read, write):
    path = write("step,paid\n1,yes\n2,No\n3,\n4,YES\n")
    assert_array_equal(read(path, rows=True)[:, 1], [1, 0, np.nan, 1])
    with pytest.raises(ValueError, match="'step', 'paid'"):
        read(path)


@pytest.mark.parametrize("label", ["Count", "Mean", "MAX", "Std. Dev.", "Total:", "Mittelwert"])
def test_a_summary_row_is_refused(read, write, label):
    with pytest.raises(ValueError, match=rf"{label}.*summary"):
        read(write(f"step,y\n1,2\n2,3\n3,1\n{label},5000\n,\n\n"), column="y")


@pytest.mark.parametrize("text", ["n,y\nAnn,2\nBo,3\nCount,2\n", "n,y\nMean,2.5\n1,2\n2,3\n3,1\n"])
def test_a_summary_is_refused_below_names_and_above_numbers(read, write, text):
    with pytest.raises(ValueError, match="summary"):
        read(write(text), column="y")


@pytest.mark.parametrize("index", [None, "day"])
@pytest.mark.parametrize("deep_rows", [False, True])
@pytest.mark.parametrize("deep_columns", [False, True])
def test_a_pandas_index_is_not_data(read, tmp_path, index, deep_rows, deep_columns):
    frame = pd.DataFrame(np.arange(8).reshape(4, 2) + 0.5, columns=["a", "b"])
    if deep_rows:
        frame.index = pd.MultiIndex.from_product([[7, 8], [0, 1]])
    if deep_columns:
        frame.columns = pd.MultiIndex.from_product([["g"], ["a", "b"]])
        frame.index.names = [index] * frame.index.nlevels
    frame.to_csv(tmp_path / "t.csv")
    assert_array_equal(read(tmp_path / "t.csv", rows=True), frame)
    if not deep_columns:
        pd.read_csv(tmp_path / "t.csv").to_csv(tmp_path / "again.csv", index=False)
        assert_array_equal(read(tmp_path / "again.csv", rows=True), frame)


def test_keywords_become_options():
    base = ReadOptions(decimal=",")
    assert ReadOptions.of({"options": base, "column": "y"}) == ReadOptions(column="y", decimal=",")
    with pytest.raises(TypeError, match=r"unknown keyword 'colum'.*column"):
        ReadOptions.of({"colum": "y"})


def test_a_name_that_is_also_a_unit_is_found_below_a_row_of_headings(reading, write):
    path = write("Details,,Values\ntime,site,volts\n0:01,a,1.5\n0:02,b,2.5\n")
    assert reading(path, column="volts").rows == 2
    record = reading(write("site,V\n,V\na,1.5\nb,2.5\n"), column="V")
    assert (record.columns, record.units, record.rows) == (("V",), ("V",), 2)
