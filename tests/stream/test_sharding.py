"""Eight devices against one. The number of devices is fixed at start-up, hence the subprocess."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import jaxsparse as js
from tests.stream.sharded_program import CASES, ORDER, summary


@pytest.fixture(scope="module")
def on_eight():
    done = subprocess.run(
        [sys.executable, "-m", "tests.stream.sharded_program"],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"JAX_NUM_CPU_DEVICES": "8", "JAX_PLATFORMS": "cpu"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_eight_devices_give_the_sums_of_one(on_eight):
    summaries, sharded = on_eight
    for name, (labels, _, where) in CASES.items():
        expected = summary(js.update(js.init(ORDER, labels.shape[1:]), labels, where))
        for found in summaries[name].values():
            for field in "count", "most", "first_invalid":
                assert found[field] == expected[field], name
            np.testing.assert_allclose(found["moments"], expected["moments"], 5e-6, err_msg=name)
        assert sharded[name] or len(labels) < 8, name
        assert all(sharded[name]), name
