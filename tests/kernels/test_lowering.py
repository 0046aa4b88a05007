"""Every kernel lowers for CUDA and for TPU, neither of which need be at hand."""

import functools
import importlib
import inspect
import pkgutil
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxsparse as js
from jaxsparse import kernels
from jaxsparse.kernels import (
    bell,
    bit_counts,
    filtering,
    fusion,
    greedy,
    halfspaces,
    pairwise,
    picked_sums,
    power_sums,
    signs,
    tilings,
)


def array(*shape, dtype=np.float32):
    return jax.ShapeDtypeStruct(shape, dtype)


BLOCK = filtering.Block(array(64, 3), array(64), array(64))
VIEW = filtering.View(array(3), array(3, 2), array())
SCREEN = power_sums.Screen((array(), array()), array(2**20 + 5, 3, dtype=bool))
CALLS = [  # a kernel, its arrays, and its static arguments
    (bell.moments_to_cumulants, [array(7)], {}),
    (bell.cumulants_to_moments, [array(7)], {}),
    (bell.moments_to_k_statistics, [array(7), array()], {}),
    (bit_counts.lane_counts, [array(100, 8, dtype=np.uint8)], {"lanes": 4}),
    (
        bit_counts.folded_lane_counts,
        [array(2**14, dtype=np.uint8), array(dtype=np.int32)],
        {"shape": (4, 8)},
    ),
    (filtering.moments, [BLOCK], {}),
    (filtering.lengths, [BLOCK, VIEW], {}),
    (filtering.pull, [BLOCK, VIEW], {}),
    (filtering.histograms, [BLOCK, VIEW], {}),
    (filtering.thin, [BLOCK, VIEW, array(3, filtering.BINS)], {}),
    (filtering.column_sums, [BLOCK], {}),
    (greedy.greedy_magnitudes, [array(9)], {"orders": (8, 4)}),
    (halfspaces.shallow_directions, [array(64, 3), array(3), array(3, 16)], {}),
    (halfspaces.deep_point, [array(64, 3), array(3, 16)], {}),
    (halfspaces.worst_distances, [array(64, 3), array(3, 16), array(5), array(16, 5)], {}),
    (halfspaces.kolmogorov_distances, [array(16, 7), array(7), array(5)], {}),
    (pairwise.gram, [[array(8, 5, 3), array(8, dtype=jnp.bfloat16)]], {}),
    (pairwise.largest_entries, [[array(8, 5, 3), array(8)]], {}),
    (pairwise.exact_distances, [[array(8, 5, 3), array(8)], array()], {}),
    (pairwise.typical_distance, [array(8, 8)], {}),
    (pairwise.drop_pulling, [array(8, 8), array(8, dtype=bool)], {"most": 2}),
    (pairwise.drop_twins, [array(8, 8), array(8, dtype=bool)], {"most": 2}),
    (pairwise.drop_remote, [array(8, 8), array(8, dtype=bool)], {"most": 2}),
    (pairwise.finite_sum, [array(8, 5), array(8, dtype=bool), array()], {}),
    (pairwise.masked_sum, [array(8, 5), array(8, dtype=bool), array()], {}),
    (signs.sample, [[array(8, 5, 3), array(8)]], {}),
    (signs.gram, [array(8, 5)], {}),
    (signs.centred, [array(8, 5), array(8, dtype=bool)], {}),
    (signs.drop_reversed, [array(8, 8), array(8, dtype=bool)], {"most": 2}),
    (signs.drop_contrary, [array(8, 8), array(8, dtype=bool)], {"most": 2}),
    *(
        (
            power_sums.aligned_sums,
            [array(2**20 + 5, 3, dtype=dtype), array(dtype=np.int32), [array(3)] * 3, SCREEN],
            {"order": 4, "run": 2**14, "tiling": tilings.choose(platform, 2**20, 3, 2**14)},
        )
        for platform, dtype in [("gpu", jnp.bfloat16), ("tpu", np.int32), ("cpu", np.float32)]
    ),
    (
        power_sums.window_sums,
        [array(2**17, dtype=np.int16), array(dtype=np.int32), [array()] * 3, power_sums.Screen()],
        {
            "shape": (2**16,),
            "strides": (1, 1),
            "order": 16,
            "run": 2**12,
            "tiling": tilings.choose("gpu", 2**16, 1, 2**12),
        },
    ),
]
# These are parts of the kernels above, or choose their settings.
PARTS = {*["run_sums", "screened", "framed", "overall", "marks", "moved", "identity", "namespace"]}
PARTS |= {"label_terms", "combine", "each_total", "reduced", "identity_like", "counted_once"}
PARTS |= {"ranked_as_real", "powers_of", "power_of_two", "as_keys", "from_keys", "along_rows"}
PARTS |= {"pairs", "middle_and_spread", "drop_highest"}


def lowered(function, *arguments):
    exported = jax.export.export(jax.jit(function), platforms=["cuda", "tpu"])(*arguments)
    text = exported.mlir_module()
    assert "f64" not in text
    assert "callback" not in text
    for types in re.findall(r"stablehlo\.reduce\(.*-> (.*)", text):  # a GPU refuses a mixture
        assert len(set(re.findall(r"b?f(?:16|32)", types))) <= 1
    return text


@pytest.mark.parametrize(("kernel", "arrays", "static"), CALLS, ids=[c[0].__name__ for c in CALLS])
def test_kernel_lowers_without_a_rounded_product(kernel, arrays, static):
    text = lowered(functools.partial(kernel, **static), *arrays)
    if kernel.__module__ == halfspaces.__name__:
        return  # these only search for good directions, which a rounded product finds as well
    if kernel is signs.gram:
        return  # products of signs are exact at any precision
    assert all("HIGHEST" in line for line in text.splitlines() if "dot_general " in line)


def test_no_kernel_is_left_out():
    listed = {kernel for kernel, _, _ in CALLS}
    for found in pkgutil.iter_modules(kernels.__path__, "jaxsparse.kernels."):
        module = importlib.import_module(found.name)
        for name, value in vars(module).items():
            own = inspect.isfunction(inspect.unwrap(value)) and value.__module__ == found.name
            if own and not name.startswith("_") and module not in (tilings, fusion, picked_sums):
                assert value in listed or name in PARTS, f"add {found.name}.{name} to CALLS"


def test_update_by_class_lowers():
    def step(sums, labels, ids):
        return js.update(sums, labels, by=ids)

    lowered(step, js.init(2, (3, 5), groups=1), array(500, 5), array(500, dtype=np.int32))


@pytest.mark.parametrize("platform", ["gpu", "tpu"])
def test_update_and_merge_lower_without_a_branch_or_a_product(monkeypatch, platform):
    monkeypatch.setattr(jax, "default_backend", lambda: platform)

    def step(sums, labels, where):
        return js.merge(sums, js.update(sums, labels, where, bounds=(-5, 5)))

    arguments = js.init(4), array(2**17 + 70), array(2**17 + 70, dtype=bool)
    assert "dot_general" not in lowered(step, *arguments)
    assert not re.search(r"\b(cond|while|scan)\[", str(jax.make_jaxpr(step)(*arguments)))
