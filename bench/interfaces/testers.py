"""The testers, the estimators and the simulator."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
from scipy import sparse, stats

import jaxsparse as js
from bench.interfaces.table import Row
from bench.timing import installed
from jaxsparse import laws, simulate
from jaxsparse.closeness.counts import BUCKETS, dealt

WEIGHTS = [0.8, 0.5, 0.3, *[0.05] * 10]
MODEL = {"x": laws.rademacher(), "noise": laws.normal(0.5)}
SPELLINGS = ("uniform:-1,1", "bernoulli:0.1", "poisson:2", "laplace:1", "discrete:-3,-1,1,3")


def verdicts(_: Path) -> Iterator[Row]:
    """From the sums of a million labels. No other library gives these answers."""
    y = simulate.labels(WEIGHTS, 10**6, **MODEL)
    sums = js.accumulate(y)
    for k in 1, 8, 100, 10_000:
        yield Row(f"`sparsity_test`, k = {k:,}", partial(js.sparsity_test, sums, k, **MODEL))
    test = partial(js.sparsity_test, k=3, **MODEL)
    for spelling in SPELLINGS:
        x = laws.parse(spelling)
        other = js.accumulate(simulate.labels(WEIGHTS, 10**6, x=x, noise=MODEL["noise"]))
        yield Row(f"k = 3, x `{spelling}`", partial(test, other, x=x))
    yield Row("a range of noise", partial(test, sums, noise=laws.normal((0.4, 0.6))))
    yield Row("unknown noise", partial(test, sums, noise=None))
    recorded = laws.from_samples(MODEL["noise"].sample(1, 10**6))
    yield Row("recorded noise", partial(test, sums, noise=recorded))
    yield Row("order 32", partial(test, js.accumulate(y, 32)))
    yield Row("from 1,000 labels", partial(test, y[:1000]))
    yield Row("`stop_early`", partial(test, y, stop_early=True))
    yield Row("32 channels", partial(test, js.accumulate(y.reshape(-1, 32))))
    for max_k in 8, 32:
        profile = partial(js.sparsity_profile, sums, max_k=max_k, **MODEL)
        yield Row(f"`sparsity_profile`, to k = {max_k}", profile)
    for k in 1, 5:
        yield Row(f"`plan`, k = {k}", partial(js.plan, k, **MODEL))
    for baseline in js.greedy_test, js.newton_test:
        yield Row(f"`{baseline.__name__}`", partial(baseline, sums, 3, **MODEL))


def simulation(_: Path) -> Iterator[Row]:
    rng, count = np.random.default_rng(0), 10**6
    for spelling in "rademacher", *SPELLINGS[:3]:
        x = laws.parse(spelling)
        draw = partial(simulate.labels, WEIGHTS, count // 4, x=x)
        direct = partial(lambda x: x.sample(rng, (count // 4, len(WEIGHTS))) @ WEIGHTS, x)
        yield Row(f"`labels`, 250,000 of 13 weights, `{spelling}`", draw, "`x @ w`", direct)
    noise = "`standard_normal`", partial(rng.standard_normal, count)
    yield Row("`channel`, 10⁶", partial(simulate.channel, WEIGHTS, count, **MODEL), *noise)
    yield Row("`batches`, 10⁶", lambda: [*simulate.batches(WEIGHTS, count, **MODEL)], *noise)
    yield Row("`rows`, 1,000 × 1,000", partial(simulate.rows, np.ones(1000), 1000), *noise)
    yield Row(
        "`nearly_gaussian_x`, 10⁴ labels", lambda: simulate.nearly_gaussian_x().far.labels(10**4)
    )
    yield Row(
        "`contaminated_sample`, 10⁴ × 100", partial(js.contaminated_sample, 10**4, 100), *noise
    )
    values = rng.random(1000)
    yield Row("`discrete`, 1,000 values, 16 cumulants", lambda: laws.discrete(values).cumulants(16))
    yield Row("`analyse`", lambda: laws.analyse(laws.poisson(2.5)))
    beta = stats.beta(2, 5)
    yield Row(
        "`from_scipy`, 16 moments",
        lambda: laws.from_scipy(beta).moments(16),
        "`moment`",
        lambda: [beta.moment(order) for order in range(17)],
    )


def training(_: Path) -> Iterator[Row]:
    y, key = jnp.asarray(simulate.labels(WEIGHTS, 1024, **MODEL)), jax.random.key(0)
    params, optimizer = jnp.ones(10**4), optax.chain(js.monitor(), optax.adam(0.1))
    _, state = optimizer.update(params, optimizer.init(params), labels=y)
    yield Row("`label_sums`", partial(js.label_sums, state))
    yield Row("`reset_monitor`", partial(js.reset_monitor, state))
    yield Row("`sparsity_estimate`", partial(js.sparsity_estimate, js.label_sums(state), **MODEL))
    yield Row(
        "`probe_direction`, 10⁴ parameters",
        partial(js.probe_direction, key, params),
        "`rademacher`",
        partial(jax.random.rademacher, key, params.shape),
    )

    def loss(params: jax.Array) -> jax.Array:
        return jnp.tanh(params).sum()

    def by_hand(key: jax.Array, params: jax.Array) -> jax.Array:
        directions = jax.random.rademacher(key, (1000, *params.shape), params.dtype)
        return jax.vmap(lambda direction: jax.jvp(loss, (params,), (direction,))[1])(directions)

    def probes(key: jax.Array, params: jax.Array) -> jax.Array:
        return js.gradient_probes(loss, params, key, 1000)

    for name, wrap in ("", lambda function: function), (", under jit", jax.jit):
        calls = (partial(wrap(function), key, params) for function in (probes, by_hand))
        yield Row(
            f"`gradient_probes`, 1,000 of those{name}", next(calls), "`vmap`, `jvp`", next(calls)
        )


def closeness(_: Path) -> Iterator[Row]:
    rng = np.random.default_rng(0)
    bits = rng.integers(0, 2, 2**24, np.uint8).view(bool)
    for name, rows in {
        "one column": bits.reshape(-1, 1),
        "65,536 columns": bits.reshape(-1, 2**16),
        "Fortran order": bits.reshape(1024, -1).T,
        "`float64`": bits.reshape(-1, 1024).astype(float),
        "only 1,000 × 100": bits[: 10**5].reshape(-1, 100),
        "sparse, 10⁶ ones": sparse.random_array((10**5, 10**4), density=1e-3, rng=rng).tocsr() > 0,
    }.items():
        counting = partial(js.count_bits, rows)
        yield Row(f"`count_bits`, {name}", counting, "`x.sum(0)`", partial(rows.sum, 0))

    def counts(rates: np.ndarray, rows: int) -> js.BitCounts:
        return js.BitCounts(rows, rng.binomial(dealt(rows, BUCKETS)[:, None], rates))

    zipf, half = 0.5 / np.arange(1, 30_001), np.full(1000, 0.5)
    for name, pair in {
        "10 columns": (counts(half[:10], 1000), counts(half[:10], 1000)),
        "1,000 columns": (counts(half, 10**4), counts(half, 10**4)),
        "30,000 Zipf columns, 100 rows against 10⁶": (counts(zipf, 100), counts(zipf, 10**6)),
        "the same, differing": (
            counts(zipf * np.linspace(1, 4, len(zipf)), 100),
            counts(zipf, 10**6),
        ),
    }.items():
        yield Row(f"`closeness_test`, {name}", partial(js.closeness_test, *pair))
    pair = counts(half, 10**4), counts(half, 10**4)
    yield Row("`light_heavy_test`, 1,000 columns", partial(js.light_heavy_test, *pair))


def robust(_: Path) -> Iterator[Row]:
    rows = js.contaminated_sample(10**5, 16).rows
    median = "`np.median`", partial(np.median, rows, 0)
    yield Row(
        "`mean`, 10⁵ × 16",
        partial(js.robust_mean, rows, method="mean"),
        "`np.mean`",
        partial(rows.mean, 0),
    )
    for method in "median", "geometric-median", "filter":
        yield Row(f"`{method}`, 10⁵ × 16", partial(js.robust_mean, rows, method=method), *median)
    for method, few in (
        ("filter", rows[:200, :4]),
        ("tukey", rows[:10_000]),
        ("cover", rows[:10_000, :3]),
    ):
        name = f"`{method}`, {len(few):,} × {few.shape[1]}"
        yield Row(name, partial(js.robust_mean, few, method=method))
    for width in 2, 16:
        depths = partial(js.tukey_depth, rows[:10, :width], rows[:10_000, :width])
        yield Row(f"`tukey_depth`, 10 points in 10,000 × {width}", depths)


def recovery(_: Path) -> Iterator[Row]:
    def row(x: np.ndarray, y: np.ndarray, k: int) -> Row:
        name = f"`recover`, {len(x):,} × {x.shape[1]:,}, k = {k}"
        name += f", {y.shape[-1]:,} columns of y" * (y.ndim > 1)
        call = partial(js.recover, x, y, k=k)
        if not installed("sklearn"):
            return Row(name, call)
        from sklearn.linear_model import OrthogonalMatchingPursuit

        pursuit = OrthogonalMatchingPursuit(n_nonzero_coefs=k)
        return Row(name, call, "`OrthogonalMatchingPursuit`", partial(pursuit.fit, x, y))

    for count, width in (100, 1000), (10**5, 50), (2000, 2000):
        x, y = simulate.rows(np.r_[WEIGHTS, np.zeros(width - len(WEIGHTS))], count, **MODEL)
        yield row(x, y, 3)
        name, checking = (
            f"`check_design`, {count:,} × {width:,}",
            partial(js.check_design, x, MODEL["x"]),
        )
        yield Row(name, checking, "`np.corrcoef`", partial(np.corrcoef, x.T))
    yield row(x, y, 100)
    x = x[:500, :200]
    yield row(x, x[:, np.arange(3000).reshape(3, -1) * 7 % 199].sum(1) + y[:500, None] / 2, 3)
    x, y = simulate.rows(np.r_[np.zeros(297), WEIGHTS[:3]], 4, x=laws.uniform())
    yield Row("`recover_exact`, 300 columns, k = 3", partial(js.recover_exact, x, y, k=3))
