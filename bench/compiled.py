"""What `update` compiles to on an NVIDIA H100: `python -m bench.compiled`.

No card is needed, only the `cuda` extra, since XLA compiles from a description of one. Nothing
runs, so there are no times. The command fails if a row misses its target.
"""

import math
import os
import re
import sys
from collections.abc import Iterator
from typing import NamedTuple
from unittest import mock

import jax
import numpy as np
from jax.experimental import topologies

import jaxsparse as js

MOST_KERNELS, MOST_TEMPORARY = 12, 0.05
H100 = {
    "core_count": 132,
    "fpus_per_core": 128,
    "clock_rate_ghz": 1.98,
    "threads_per_warp": 32,
    "threads_per_block_limit": 1024,
    "threads_per_core_limit": 2048,
    "registers_per_block_limit": 2**16,
    "registers_per_core_limit": 2**16,
    "shared_memory_per_block": 48 * 1024,
    "shared_memory_per_block_optin": 227 * 1024,
    "shared_memory_per_core": 228 * 1024,
    "l2_cache_size": 50 * 2**20,
    "device_memory_size": 84_929_347_584,
    "memory_bandwidth": 3_352_320_000_000,
    "block_dim_limit_x": 2**31 - 1,
    "block_dim_limit_y": 2**16 - 1,
    "block_dim_limit_z": 2**16 - 1,
}
VIEWS = ("parameter", "constant", "bitcast", "tuple", "get-tuple-element")  # which launch nothing


class Case(NamedTuple):
    shape: tuple[int, ...]
    masked: bool = True
    dtype: str = "float32"
    order: int = 16
    groups: int = 64
    has_target: bool = True


CASES = [
    Case((2**28,), masked=False),
    Case((2**28,)),
    Case((10**9,)),
    Case((2**19, 700), masked=False),
    Case((2**19, 700)),
    Case((30_000_001, 8)),
    Case((2**28,), order=4, groups=1),
    Case((2**28,), dtype="bfloat16", has_target=False),
    Case((2**24,), has_target=False),
    Case((4096, 65_536), order=4, groups=1, has_target=False),
    Case((1024,), has_target=False),
]


class Instruction(NamedTuple):
    name: str
    operation: str
    operands: list[str]
    line: str


def compiled_update(case: Case) -> jax.stages.Compiled:
    limits = " ".join(f"{name}: {value}" for name, value in H100.items())
    description = (
        f"gpu_device_info {{ cuda_compute_capability {{ major: 9 }} {limits} }} "
        'platform_name: "CUDA" runtime_version { major: 13 } dnn_version_info { major: 9 }'
    )
    topology = topologies.get_topology_desc("", "cuda", target_config=description, topology="1x1x1")
    there = jax.sharding.SingleDeviceSharding(topology.devices[0])
    arguments = [js.init(case.order, case.shape[1:], case.groups)]
    arguments += [
        jax.ShapeDtypeStruct(case.shape, t) for t in (case.dtype, bool)[: 1 + case.masked]
    ]
    placed = jax.tree.map(
        lambda a: jax.ShapeDtypeStruct(a.shape, a.dtype, sharding=there), arguments
    )
    with mock.patch("jax.default_backend", return_value="gpu"):
        return jax.jit(js.update).lower(*placed).compile()


def instructions(hlo: str, computation: str) -> Iterator[Instruction]:
    body = hlo.split(f"\n{computation}", 1)[1].split("\n}", 1)[0]
    for line in body.splitlines()[1:]:
        found = re.search(r"(%\S+) = .*? ([a-z][a-z-]*)\(([^)]*)\)", line)
        yield Instruction(found[1], found[2], re.findall(r"%[\w.-]+", found[3]), line)


def kernels(hlo: str) -> Iterator[Instruction]:
    """Yield the kernels of a step whose frame suits: the loop that would repeat it only tests."""
    for each in instructions(hlo, "ENTRY"):
        if each.operation == "while":
            test = re.search(r"condition=(%[\w.-]+)", each.line)[1]
            yield from (i for i in instructions(hlo, f"{test} ") if i.operation not in VIEWS)
        elif each.operation not in VIEWS:
            yield each


def passes(hlo: str) -> int:
    """Count the kernels that read the labels, besides the one that copies the first 128."""
    labels = set()
    for each in instructions(hlo, "ENTRY"):
        if each.name.startswith("%batch") or (
            each.operation == "bitcast" and labels & {*each.operands}
        ):
            labels.add(each.name)
    readers = [each for each in kernels(hlo) if labels & {*each.operands}]
    return sum("concatenate" not in each.name for each in readers)


def main() -> None:
    os.environ.setdefault("JAX_SKIP_CUDA_CONSTRAINTS_CHECK", "1")
    print(f"JAX {jax.__version__}; at most: 1 pass, temp {MOST_TEMPORARY}, {MOST_KERNELS} kernels")
    missed = False
    for case in CASES:
        program = compiled_update(case)
        hlo, size = (
            program.as_text(),
            math.prod(case.shape) * np.dtype(jax.numpy.dtype(case.dtype)).itemsize,
        )
        temporary = program.memory_analysis().temp_size_in_bytes / size
        count, reads = len([*kernels(hlo)]), passes(hlo)
        miss = case.has_target and (
            reads != 1 or temporary > MOST_TEMPORARY or count > MOST_KERNELS
        )
        missed |= miss
        title = f"{case.dtype}{list(case.shape)}, order {case.order}, {case.groups} groups"
        print(
            f"  {title + ', masked' * case.masked:56}{reads} pass(es), temporary {temporary:.3f}, "
            f"{count} kernels{' MISSED' * miss}",
            flush=True,
        )
    sys.exit(missed)


if __name__ == "__main__":
    main()
