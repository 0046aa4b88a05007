import re
import runpy

import numpy as np
import pytest

from jaxsparse import simulate
from tests.processes import ROOT, started


def load(name):
    return runpy.run_path(str(ROOT / "examples" / f"{name}.py"))


def test_choose_k_finds_the_support_and_beats_the_dense_model(capsys):
    example = load("choose_k")
    weights = example["main"]()
    np.testing.assert_array_equal(weights != 0, example["TRUE_WEIGHTS"] != 0)
    dense, sparse = map(float, re.findall(r"weights: (\S+)", capsys.readouterr().out))
    assert sparse < dense / 3


def test_data_parallel_counts_the_labels_of_every_device(tmp_path):
    with started(ROOT / "examples" / "data_parallel.py", cwd=tmp_path) as process:
        output, errors = process.communicate()
    assert process.returncode == 0, errors
    assert float(re.search(r"on 4 devices. Error of the weights: (\S+)", output)[1]) < 0.05
    assert "sparse  (k = 2" in output
    assert f"{4 * 256 * 100:,}" in output


def test_flax_metric_finds_the_missing_features_across_a_checkpoint():
    # Flax reads private names of JAX, so it can be installed and yet fail to import.
    pytest.importorskip("flax.nnx", exc_type=ImportError)
    pytest.importorskip("orbax.checkpoint")
    example = load("flax_metric")
    metrics, result = example["main"]()
    assert (result.verdict, result.count) == ("sparse", 2 * example["STEPS"] * example["BATCH"])
    np.testing.assert_allclose(result.magnitudes, [0.6, 0.4], atol=0.02)
    assert metrics.compute()["sparsity"] == pytest.approx(0.52**2 / 0.1552, rel=0.05)
    metrics.reset()
    assert metrics.sparsity.sums.get_value().count == 0


def test_serial_link_matches_the_true_taps_and_saves_its_plot(tmp_path):
    pytest.importorskip("matplotlib")
    example = load("serial_link")
    results = example["main"](tmp_path / "link.png")
    truths = [simulate.distance(example["pulse_response"](p), 1) for p in example["PHASES"]]
    np.testing.assert_allclose(results.distance, truths, atol=0.005)
    assert list(results.verdict) == ["sparse" if truth < 0.25 else "far" for truth in truths]
    assert (tmp_path / "link.png").read_bytes().startswith(b"\x89PNG")


def test_training_survives_bad_workers(tmp_path):
    with started(ROOT / "examples" / "bad_workers.py", cwd=tmp_path) as process:
        output, errors = process.communicate()
    assert process.returncode == 0, errors
    clean, attacked, defended = map(float, re.findall(r"accuracy (\S+)", output))
    assert attacked < 0.5 < 0.95 < clean < defended + 0.01
