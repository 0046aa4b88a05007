"""Timing that survives a noisy machine: contestants take turns, and the median counts."""

import importlib.util
import os
import platform
import statistics
import time
from collections.abc import Callable, Mapping
from pathlib import Path

import jax


def seconds(call: Callable[[], object]) -> float:
    """Time one call, with any JAX work that it leaves running."""
    start = time.perf_counter()
    jax.block_until_ready(call())
    return time.perf_counter() - start


def race(
    calls: Mapping[str, Callable[[], object]], rounds: int = 5, turn: float = 0.03
) -> dict[str, float]:
    """Return each call's median time in seconds, after one untimed call that may compile.

    In each round every contestant runs once, or again and again for `turn` seconds.
    """
    for call in calls.values():
        seconds(call)
    times: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            end = time.perf_counter() + turn
            times[name].append(seconds(call))
            while time.perf_counter() < end:
                times[name].append(seconds(call))
    return {name: statistics.median(taken) for name, taken in times.items()}


def installed(module: str) -> bool:
    """Say whether a peer can be imported, and name it if it cannot."""
    found = importlib.util.find_spec(module) is not None
    if not found:
        print(f"  skipped: {module} is not installed")
    return found


def hardware() -> str:
    """Describe the machine and JAX's version in one line."""
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = [line.partition(": ")[2] for line in lines if line.startswith("model name")]
    processor = f"{os.cpu_count()} cores of {names[0] if names else platform.machine()}"
    device = jax.devices()[0]
    card = "" if device.platform == "cpu" else f"{jax.device_count()} x {device.device_kind}, "
    return f"{card}{processor}, JAX {jax.__version__}"
