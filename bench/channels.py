"""What does solving channels together save? `python -m bench.channels`

The first table sets a thousand channels beside single verdicts on the same sums. The second, with
`--jax`, runs the search's inner loop under `jit(vmap(...))` and in the package's own NumPy.
"""

import argparse
import time
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

import jaxsparse as js
from bench.populations import Truth
from bench.replicates import replicated_sums
from bench.studies import rng_for
from bench.timing import hardware, seconds
from bench.truths import LAWS, random_truth, unit
from jaxsparse import laws
from jaxsparse.sparsity import search, series, starts
from jaxsparse.sparsity.evidence import alike_channels, weigh
from jaxsparse.sparsity.model import DUST, LOCATION, SLACK
from jaxsparse.sparsity.sample import samples_of

SINGLES, LABELS = 20, 10**5
_QUIET = laws.normal(0.1)
CASES = {  # the truth, and whether the test is told the noise
    "k = 1": (Truth("one", unit([1, 0.1]), 1), True),
    "k = 3": (Truth("three", unit([8, 5, 3, 1]), 3), True),
    "k = 1, unknown noise": (Truth("link", unit([1, 0.1, 0.05]), 1, noise=_QUIET), False),
    "k = 2, undecided": (Truth("edge", unit([3, 2, 1.13]), 2), True),
    "k = 2, skewed x": (Truth("skewed", unit([4, -3]), 2, LAWS["bernoulli"]), True),
}
CASES |= {f"random {n}": (random_truth(n, seed=9), n % 2 == 0) for n in range(6)}
STEPS, PIVOTS = 10, 4


def sums_of(truth: Truth, channels: int) -> js.PowerSums:
    return replicated_sums(truth, LABELS, [rng_for(truth.name, n) for n in range(channels)])


def together(name: str, channels: int) -> None:
    truth, told = CASES[name]
    test = partial(js.sparsity_test, k=truth.k, x=truth.x, noise=truth.noise if told else None)
    sums = sums_of(truth, channels)
    singles = [sums.channel(n) for n in range(SINGLES)]
    test(singles[0])
    alone = np.mean([seconds(partial(test, one)) for one in singles])
    each = seconds(partial(test, sums)) / channels
    print(
        f"  {name:<24}{alone * 1e3:6.1f} ms alone{each * 1e3:7.2f} ms together{alone / each:6.1f} x"
    )


def jax_search(model, order: int):
    """Return `search.minimise` for a symmetric x, with a fixed number of steps and of pivots."""
    orders, eye = np.arange(2, order + 1), np.eye(model.size)
    of_x = series.of_moments(model.x.standard_cumulants(order))[2:]
    halves = (orders // 2 - 1)[:, None]

    def residuals(point, problem):
        white, observed, noise_log, equalities, targets = problem
        energies = point @ model.stairs + 1e-30
        clouds = (energies[-1] * model.cloud_fractions) ** halves @ point[model.clouds]
        log = noise_log.at[2:].add((energies**halves @ energies + clouds) * of_x)
        log = log.at[2].add((point[DUST] + point[SLACK]) / 2).at[1].set(point[LOCATION] - 1)
        found, weighted = jnp.ones(1), log * np.arange(order + 1)
        for n in range(1, order + 1):
            found = jnp.append(found, weighted[n:0:-1] @ found / n)
        return jnp.append(white @ (found[1:] - observed), equalities @ point - targets)

    def bounded_step(gram, gradient, point, free):
        def pivot(_, carry):
            free, _ = carry
            right = (-gradient + gram @ (point * ~free)) * free
            step = (
                jnp.linalg.solve(jnp.where(free & free[:, None], gram, eye), right) - point * ~free
            )
            return free ^ (jnp.where(free, point + step, gradient + gram @ step) < 0), step

        free, step = jax.lax.fori_loop(0, PIVOTS, pivot, (free, point))
        return jnp.maximum(point + step, 0), free

    def minimise(point, problem):
        def step(_, carry):
            point, damping = carry
            here, jacobian = residuals(point, problem), jax.jacfwd(residuals)(point, problem)
            gram = jacobian.T @ jacobian + damping * eye
            first, free = bounded_step(gram, here @ jacobian, point, point > 0)
            bent = residuals(first, problem) - jacobian @ (first - point)
            second, _ = bounded_step(gram, bent @ jacobian, point, free)
            better = jnp.sum(residuals(second, problem) ** 2) < here @ here
            return jnp.where(better, second, point), damping * jnp.where(better, 0.25, 5)

        damping = 100 + 30 * jnp.linalg.norm(residuals(point, problem))
        point, _ = jax.lax.fori_loop(0, STEPS, step, (point, damping))
        return jnp.sum(residuals(point, problem) ** 2)

    return jax.jit(jax.vmap(minimise))


def against_jax(count: int) -> None:
    """Time ten steps from four starts for each channel."""
    truth = CASES["k = 3"][0]
    samples = next(samples_of(sums_of(truth, count), count))
    channels = next(alike_channels(samples, [truth.noise] * count, truth.x))
    fit = weigh(channels, truth.x, 0.05)[0].fit
    guesses, _ = starts.first_guesses(fit.model, fit.channels, 8, fit.weighting.slack_range)
    problems = fit.problems().take(guesses.owner)
    guesses = guesses.renumbered()
    in_numpy = partial(search.minimise, problems, guesses, STEPS, -np.inf)
    arrays = (problems.white, problems.observed, problems.noise_log)
    arrays += (problems.equalities, problems.targets)
    with jax.enable_x64():
        start = time.perf_counter()
        in_jax = partial(jax_search(fit.model, fit.weighting.top), guesses.parameters, arrays)
        misfit = np.median(in_jax())
        cold, warm = time.perf_counter() - start, min(seconds(in_jax) for _ in range(3))
    print(
        f"  {count:>3} channels: NumPy {min(seconds(in_numpy) for _ in range(3)) * 1e3:.1f} ms; "
        f"JAX {cold * 1e3:,.0f} ms cold, {warm * 1e3:.1f} ms warm (median misfits "
        f"{np.median(in_numpy().misfit):.1f} and {misfit:.1f})"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="only the cases whose name holds this")
    parser.add_argument("--channels", type=int, default=1000)
    parser.add_argument("--jax", action="store_true")
    options = parser.parse_args()
    print(hardware())
    if options.jax:
        against_jax(1)
        against_jax(256)
        return
    for name in CASES:
        if options.only in name:
            together(name, options.channels)


if __name__ == "__main__":
    main()
