"""Batches of channels that are solved on several threads give what one thread gives."""

import numpy as np

import jaxsparse as js
from jaxsparse import laws, simulate
from jaxsparse.sparsity import dispatch


def test_threads_change_no_result(monkeypatch):
    monkeypatch.setattr(dispatch, "_MOST_AT_ONCE", 2)
    model = {"x": laws.bernoulli(0.3), "noise": laws.normal(0.2)}
    table = np.stack([simulate.labels([1] * k, 5000, seed=k, **model) for k in range(1, 6)], 1)
    monkeypatch.setattr(dispatch.cores, "count", lambda: 3)
    together = js.sparsity_test(table, 1, **model)
    monkeypatch.setattr(dispatch, "_MOST_THREADS", 1)
    assert list(together) == list(js.sparsity_test(table, 1, **model))
    assert together.verdict[:2].tolist() == ["sparse", "far"]
