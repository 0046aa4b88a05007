"""Two real processes, on one and on three devices, run every case of `host_program.py`."""

import json
from pathlib import Path

import numpy as np
import pytest

import jaxsparse as js
from jaxsparse.stream.accumulate import prefixes
from tests.processes import free_address, started

LABELS = js.simulate.labels([0.8, 0.6], 100_000, noise=js.laws.normal(0.3))


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder, address = tmp_path_factory.mktemp("hosts"), free_address()
    np.save(folder / "labels.npy", LABELS)
    (folder / "table.csv").write_text("a,b\n1,10\n3,30\n")
    program = Path(__file__).with_name("host_program.py")
    with (
        started(program, address, 0, cwd=folder) as first,
        started(
            program, address, 1, cwd=folder, environment={"JAX_NUM_CPU_DEVICES": "3"}
        ) as second,
    ):
        outputs = [process.communicate(timeout=120) for process in (first, second)]
    assert (first.returncode, second.returncode) == (0, 0), outputs
    return folder, [json.loads(out.splitlines()[-1]) for out, _ in outputs]


def test_ragged_shards_give_every_host_the_sums_of_one_pass(job):
    folder, _ = job
    assert (folder / "ragged0.sums").read_bytes() == (folder / "ragged1.sums").read_bytes()
    sums = js.load(folder / "ragged0.sums")
    assert sums.count == len(LABELS)
    np.testing.assert_allclose(js.moments(sums), js.moments(js.accumulate(LABELS)), 1e-5, 1e-4)
    assert sorted(path.name for path in folder.glob("run*")) == ["run.host0", "run.host1"]


def test_a_host_with_no_labels_learns_the_channels_from_the_other(job):
    folder, reports = job
    assert js.cumulants(js.load(folder / "empty0.sums"))[:, 1].tolist() == [2, 20]
    assert reports[0]["names"] == ["a", "b"]


def test_a_failure_reaches_a_host_that_is_still_reading_or_is_waiting(job):
    _, (first, second) = job
    assert "absent.npy" in second["missing"]
    assert first["missing"] == f"host 1 failed: {second['missing']}"
    assert "NaN" in first["nan"]
    assert second["nan"] == f"host 0 failed: {first['nan']}"


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        ("twice", "counted twice"),
        ("orders", "order 5"),
        ("nothing", "every host's source is empty"),
    ],
)
def test_shards_that_do_not_fit_are_refused_on_every_host(job, case, cause):
    assert all(cause in report[case] for report in job[1])


def test_misuse():
    with pytest.raises(ValueError, match=r"jax\.distributed\.initialize"):
        js.accumulate([1, 2], all_hosts=True)
    with pytest.raises(ValueError, match="cannot stop early"):
        next(prefixes([1, 2], [1], all_hosts=True))
