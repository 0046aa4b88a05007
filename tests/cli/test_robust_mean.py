import json

import numpy as np
import pytest
from typer.testing import CliRunner

from jaxsparse.cli.app import app
from jaxsparse.robust import contaminated_sample, robust_mean

ROWS = contaminated_sample(10_000, 16).rows


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("rows.npy", ROWS)
    np.save("identity.npy", np.eye(16))


def run(line):
    return CliRunner().invoke(app, ["robust-mean", *line.split()])


@pytest.mark.parametrize(
    ("option", "covariance"),
    [
        ("", None),
        ("--covariance 1", 1),
        ("--covariance 1.0x16", 1),
        ("--covariance identity.npy", 1),
    ],
)
def test_json_and_weights_match_the_library(option, covariance):
    printed = json.loads(run(f"rows.npy --json --weights w.npy --memory 1 {option}").stdout)
    expected = robust_mean(ROWS, covariance=covariance)
    np.testing.assert_allclose(printed["mean"], expected.mean, atol=1e-12)
    assert (printed["converged"], printed["count"]) == (True, 10_000)
    np.testing.assert_array_equal(np.load("w.npy"), expected.weights)


def test_a_table_prints_its_names(tmp_path):
    (tmp_path / "t.csv").write_text("[b]height,mass\n1,10\n2,30\n9,20\n")
    lines = run("t.csv --method median").stdout.splitlines()
    assert [line.split() for line in lines[1:3]] == [["[b]height", "2"], ["mass", "20"]]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("rows.npy --contamination 0.5", "got 0.5"),
        ("rows.npy --method cover", "at most 4 columns"),
        ("rows.npy --weights rows.npy", "exists"),
        ("rows.npy --weights w.npy --method median", "method filter"),
        ("rows.npy --covariance 1,2", "shape"),
        ("rows.npy --covariance absent.npy", "absent.npy"),
    ],
)
def test_bad_input_is_one_line(line, message):
    result = run(line)
    assert result.exit_code == 2
    assert message in result.stderr
    assert result.stderr.count("\n") == 1
