"""Every command says what it read, and its advice leads to the right result."""

import re
import wave
from inspect import signature
from pathlib import Path
from xml.etree import ElementTree

import h5py
import numpy as np
import pyarrow as pa
import pytest
from scipy.io import savemat

import jaxsparse as js
from jaxsparse.cli.options import reading
from jaxsparse.sources import ReadKeywords

MODEL = "--x rademacher --noise normal:0.5"
LAWS = {"x": js.laws.rademacher(), "noise": js.laws.normal(0.5)}


def save_capture(name, values, unit="V", names="Time,Probe"):
    rows = "".join(f"{i},{value}\n" for i, value in enumerate(values))
    Path(name).write_text(f"Scope 7\n{names}\n(ms),({unit})\n{rows}# stopped\n", encoding="utf-8")


@pytest.fixture
def capture(shell, sparse_file):
    save_capture("run.csv", sparse_file[:3000])
    return {
        "source": "'run.csv'",
        "columns": ["Probe"],
        "units": ["V"],
        "rows": 3000,
        "skipped": 1,
        "left_out": ["Time"],
        "preamble": 1,
    }


@pytest.mark.parametrize(
    "command",
    [
        f"test run.csv -k 1 {MODEL}",
        f"test run.csv --profile --max-k 1 {MODEL}",
        f"test run.csv -k 1 --profile --max-k 1 {MODEL}",
        "accumulate run.csv -o run.sums",
    ],
)
@pytest.mark.parametrize("column", ["probe", "'p*'"])
def test_commands_say_what_they_read(shell, capture, command, column):
    assert shell.json(f"{command} --column {column}")["reading"] == capture
    printed = " ".join(shell.text(f"{command} --column {column}").split())
    line = "read 3,000 rows of 'run.csv'; column 'Probe' in 'V'; left out 'Time'; skipped 1 line"
    assert printed.count(line) == 1


def test_results_say_what_was_read(capture, sparse_file):
    result = js.sparsity_test("run.csv", 1, column="probe", **LAWS)
    assert (result.reading.columns, result.reading.rows) == (("Probe",), 3000)
    assert result.profile(1).reading == result.reading
    assert js.greedy_test("run.csv", 1, column=2, **LAWS).reading == result.reading
    early = js.sparsity_test("y.npy", 1, stop_early=True, **LAWS)
    assert early.reading.rows == early.count < len(sparse_file)
    assert "read " not in str(js.sparsity_test(sparse_file, 1, **LAWS))


def test_a_recording_of_the_noise_is_reported_and_must_share_the_unit(shell, capture):
    noise = np.random.default_rng(0).normal(0, 0.5, 3000)
    command = "test run.csv -k 1 --x rademacher --noise-samples quiet.csv --column probe"
    save_capture("quiet.csv", noise)
    assert shell.json(command)["noise_reading"] == capture | {"source": "'quiet.csv'"}
    save_capture("quiet.csv", noise, unit="mV")
    assert re.search("in 'V', but 'quiet.csv' is in 'mV'", shell.error(command))


def test_a_name_stays_text(shell, sparse_file):
    save_capture("run.csv", sparse_file[:3000], names='Time,"a\x1b[2J\nb"')
    command = f"test run.csv --column 'a*' -k 1 {MODEL}"
    for more in ("--plot a.svg", "--profile --max-k 1"):
        printed = shell.text(f"{command} {more}")
        assert "\x1b" not in printed
        assert r"a\x1b[2J\nb" in printed.split("read ")[0]
    assert ElementTree.parse("a.svg").getroot().tag.endswith("svg")
    assert shell.json(command)["results"][0]["channel"] == "a\x1b[2J\nb"


def test_an_over_range_sign_is_counted_as_non_finite(shell):
    save_capture("run.csv", [1, "∞", 2, "-∞", 3])
    found = shell.json("accumulate run.csv --column 2 --nan-policy omit -o run.sums")
    assert (found["count"], found["non_finite"], found["cumulants"][1]) == (3, 2, 2)


def test_a_checkpoint_notices_an_edit_behind_a_virtual_dataset(shell):
    layout = h5py.VirtualLayout((100,), "f8")
    with h5py.File("part.h5", "w") as file:
        layout[:] = h5py.VirtualSource(file.create_dataset("y", data=np.arange(100.0)))
    with h5py.File("all.h5", "w") as file:
        file.create_virtual_dataset("y", layout)
    command = "accumulate all.h5 --checkpoint kept.sums -o y.sums"
    assert shell.json(command)["count"] == shell.json(command)["reading"]["rows"] == 100
    with h5py.File("part.h5", "r+") as file:
        file["y"][5] = -1
    assert "changed" in shell.error(command)


VALUES = np.int16([1, 2, 3, 4, 10])


def save_wav(name):
    with wave.open(name, "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(VALUES.tobytes())


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("y.wav", save_wav),
        ("y.mat", lambda name: savemat(name, {"y": VALUES})),
        ("y.zst", lambda name: Path(name).write_bytes(pa.compress(VALUES.tobytes(), "zstd"))),
    ],
)
def test_a_dtype_never_makes_a_container_bare_numbers(shell, name, save):
    save(name)
    for _ in range(2):
        found = shell.json(f"accumulate {name} --dtype int16 -o y.sums")
        assert (found["count"], found["cumulants"][2]) == (5, pytest.approx(10))
        name = Path(name).rename("y.bin")


@pytest.mark.parametrize(
    ("name", "text", "given", "advice"),
    [
        ("y.log", "1\n2\n3\n4\n10\n", "", "--format text"),
        ("y.bin", "1\n2\n3\n4\n10\n", "--dtype int8", "--format text"),
        ("y.csv", "y\n0,5\n2,5\n3,0\n4,0\n10,0\n", "", "--decimal ,"),
        ("y.csv", "0,95\n2,05\n3,0\n4,0\n10,0\n", "--column 1", "--decimal ,"),
        ("y.csv", "t,2024\n" + "0,1\n0,2\n0,3\n0,4\n0,10\n", "--column 2", "--header"),
        ("y.csv", "5\nrate\nunit\n\ny\n1\n2\n3\n4\n10\n", "--column y", "--skip-rows 4"),
        ("y.csv", "5\nt,y\n0,1\n0,2\n0,3\n0,4\n0,10\n", "--column 2", "--skip-rows 1"),
        ("y.csv", "k,v\nn,5\n0,1\n0,2\n0,3\n0,4\n0,10\n", "--column 2", "--skip-rows 2"),
        (
            "y.txt",
            "a\tb\n" + "0\t1\t7\n" * 4 + "0\t16\t7\n",
            "--column 2",
            "--skip-rows 1",
        ),
        ("y.csv", "y,z\n1,-\n2,-\n3,-\n4,-\n10,-\n", "--column '*'", "--column '!z'"),
    ],
)
def test_following_the_advice_gives_the_right_result(shell, name, text, given, advice):
    Path(name).write_text(text)
    command = f"accumulate {name} -o y.sums {given}"
    assert advice in shell.error(command)
    found = shell.json(f"{command} {advice}")
    assert (np.sum(found["count"]), np.ravel(found["cumulants"])[1]) == (5, pytest.approx(4))


def save_flags(name, words, rate):
    rng = np.random.default_rng(0)
    rows = zip(rng.integers(2, size=400), rng.choice(words, 400, p=[1 - rate, rate]), strict=True)
    Path(name).write_text("site,seen,paid\n" + "".join(f"Oslo,{a},{b}\n" for a, b in rows))


@pytest.mark.parametrize("words", [("no", "yes"), ("nein", "ja"), ("gratis", "pagado")])
def test_closeness_does_not_overlook_a_flag_in_words(shell, words):
    save_flags("a.csv", words, 0.1)
    save_flags("b.csv", words, 0.9)
    if words == ("no", "yes"):
        found = shell.json("closeness a.csv b.csv")
        assert (found["verdict"], found["names"]) == ("different", ["paid"])
        return
    assert "--column '!paid'" in shell.error("closeness a.csv b.csv")
    found = shell.json("closeness a.csv b.csv --column '!paid'")
    assert [each["left_out"] for each in found["reading"]] == [["site", "paid"]] * 2


@pytest.mark.parametrize("command", ["robust-mean --method mean", "count-bits -o a.counts"])
def test_the_commands_on_rows_say_what_they_read(shell, command):
    save_capture("run.csv", [0, 1, 1], names='Time,"a\x1b[2J"')
    found = shell.json(f"{command} run.csv --column '!time'")["reading"]
    assert (found["units"], found["rows"], found["left_out"]) == (["V"], 3, ["Time"])
    printed = shell.text(f"{command} run.csv --column '!time'")
    assert "left out 'Time'" in printed
    assert "\x1b" not in printed


def test_closeness_compares_only_columns_that_agree(shell):
    save_capture("a.csv", [0, 1, 1])
    save_capture("b.csv", [0, 1, 1], names="time,PROBE")
    assert shell.json("closeness a.csv b.csv --column 2")["verdict"] != "different"
    save_capture("b.csv", [0, 1, 1], unit="mV")
    assert "'mV'" in shell.error("closeness a.csv b.csv --column 2")


def test_advice_names_flags_in_a_shell_and_keywords_in_python(shell):
    Path("a.csv").write_text("0,1\n0.5,1.5\n2.5,3.5\n")
    Path("b.csv").write_text("t;y\n" + "1;2\n" * 5 + "3;4,5\n")  # found on the reading thread
    assert "--header or --no-header, and --skip-rows for" in shell.error("describe a.csv")
    assert shell.error("describe b.csv").endswith("give --decimal ,\n")
    with pytest.raises(ValueError, match="header=True or header=False, and skip_rows= for"):
        js.describe("a.csv")
    with pytest.raises(ValueError, match=r"give decimal=','$"):
        js.describe("b.csv")


def test_the_commands_take_every_reading_option_of_files():
    only_in_python = {"stack", "all_columns", "options"}
    assert set(signature(reading).parameters) == set(ReadKeywords.__annotations__) - only_in_python
