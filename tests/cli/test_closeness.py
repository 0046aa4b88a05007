import json

import numpy as np
import pytest
from typer.testing import CliRunner

import jaxsparse as js
from jaxsparse.cli.app import app

RNG = np.random.default_rng(0)
A, B = RNG.random((900, 3)) < 0.2, RNG.random((400, 3)) < [0.2, 0.5, 0.2]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, rows in {"a1": A[:555], "a2": A[555:], "b": B, "twos": 2 * B}.items():
        np.savetxt(f"{name}.csv", rows, "%d", ",", header="x,[red]y,z", comments="")
    np.save("narrow.npy", B[:, :2])


def run(line):
    return CliRunner().invoke(app, line.split())


def test_it_prints_the_verdict_and_the_columns():
    result = run("closeness a?.csv b.csv")
    assert result.exit_code == 0
    assert "different" in result.stdout
    assert "1 '[red]y': -0." in result.stdout


def test_merged_counts_give_the_answer_of_the_rows():
    assert json.loads(run("count-bits a1.csv -o a1.counts --json").stdout)["count"] == 555
    assert run("count-bits a2.csv -o a2.counts").exit_code == 0
    assert "900 rows" in run("count-bits a1.counts a2.counts -o all.counts").stdout
    expected = js.closeness_test(A, B, seed=3, correction="holm")
    for first in ("all.counts", "a?.counts", "a?.csv"):
        found = json.loads(run(f"closeness {first} b.csv --json --seed 3 --correction holm").stdout)
        assert found["component_pvalues"] == expected.component_pvalues
        assert (found["verdict"], found["coordinates"]) == ("different", list(expected.coordinates))
    again = run("count-bits *.counts -o all.counts")
    assert (again.exit_code, "also an input" in again.stderr) == (2, True)


def test_options_reach_the_test():
    line = "closeness a?.csv b.csv --json --column x --column z --independent --tolerance 0.5"
    found = json.loads(run(f"{line} --alpha 0.01").stdout)
    assert [found[name] for name in ("verdict", "width", "correlated", "alpha")] == [
        "same",
        2,
        None,
        0.01,
    ]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("closeness b.csv twos.csv", "only 0 and 1, got 2"),
        ("closeness b.csv narrow.npy", "same width, got 3 and 2"),
        ("closeness b.csv missing.csv", "missing.csv"),
        ("closeness - -", "standard input"),
        ("closeness a1.csv b.csv --tolerance 2", "got 2.0"),
        ("count-bits a1.csv -o b.csv", "b.csv exists"),
    ],
)
def test_bad_input_exits_2_with_one_line(line, cause):
    result = run(line)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert cause in result.stderr


def test_a_rate_tolerance_reaches_the_test():
    quiet = json.loads(run("closeness a?.csv b.csv --json --rate-tolerance 0.5").stdout)
    assert (quiet["verdict"], quiet["rate_tolerance"], quiet["likeliest"]) == ("same", 0.5, [])
    alarm = json.loads(run("closeness a?.csv b.csv --json --rate-tolerance 0.1").stdout)
    assert (alarm["verdict"], alarm["likeliest"][0]["name"]) == ("different", "[red]y")
