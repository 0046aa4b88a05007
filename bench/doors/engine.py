"""The doors of the power-sum engine: arrays, sums and files."""

import bz2
import gzip
import lzma
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import jaxsparse as js
from bench.doors.table import Door
from bench.timing import installed


def labels(count: int) -> np.ndarray:
    piece = np.random.default_rng(0).standard_normal(min(count, 2**20), np.float32)
    return np.resize(piece, count)


def arrays(_: Path) -> Iterator[Door]:
    """`accumulate` on 2²⁴ values, beside one NumPy pass that finds only their sum."""

    def door(name: str, y: np.ndarray, **options: object) -> Door:
        return Door(
            name,
            partial(js.accumulate, y, **options),
            "`y.sum(0)`",
            partial(np.errstate(over="ignore")(y.sum), 0),
        )

    y = labels(2**24)
    for order in 2, 5, 32:
        yield door(f"order {order}", y, order=order)
    for dtype in "int8", "int32", "int64", "float16", ">f4":
        yield door(f"`{dtype}`", (20 * y.clip(-6, 6)).astype(dtype))
    yield door("`bfloat16`", y.astype(jnp.bfloat16))
    yield door("`bool`", y > 0)
    yield door("reversed", y[::-1])
    yield door("one column of four", y.reshape(-1, 4)[:, 1])
    yield door("3 channels", y[:-1].reshape(-1, 3))
    yield door("16 × 16 channels", y.reshape(-1, 16, 16))
    yield door("4,096 channels", y.reshape(-1, 4096))
    yield door("256 channels, Fortran order", y.reshape(256, -1).T)
    yield door("masked", np.ma.masked_greater(y, 3))
    yield door("`bounds`", y, bounds=(-3, 3))
    yield door("NaN omitted", np.where(y > 3, np.nan, y), nan_policy="omit")
    yield door("sorted", np.sort(y))
    yield door("100 labels", y[:100])
    numbers = y[: 10**6].tolist()
    yield Door(
        "a list of 10⁶ floats",
        lambda: js.accumulate(numbers),
        "`np.array`",
        lambda: np.array(numbers),
    )
    for shape in (1000,), (32, 64):
        parts = list(y[: 2**11 * 1000].reshape(-1, *shape))
        yield Door(
            f"batches of {' × '.join(map(str, shape))}, 2·10⁶ in all",
            lambda parts=parts: js.accumulate(iter(parts)),
            "`sum(0)` of each",
            lambda parts=parts: [part.sum(0) for part in parts],
        )
    yield Door(
        "`symmetrise`, then `accumulate`",
        lambda: js.accumulate(js.symmetrise(y)),
        "`y[::2] - y[1::2]`",
        lambda: y[::2] - y[1::2],
    )


def sums(folder: Path) -> Iterator[Door]:
    path, plain = folder / "a.sums", folder / "a.npz"
    for name, shape in ("one stream", ()), ("1,000 channels", (1000,)):
        y = labels(1000 * int(np.prod(shape))).reshape(-1, *shape)
        state = js.accumulate(y)
        yield Door(f"`init`, {name}", partial(js.init, 16, shape))
        yield Door(f"`update` outside jit, 1,000 rows, {name}", partial(js.update, state, y))
        yield Door(f"`merge`, {name}", partial(js.merge, state, js.accumulate(-y)))
        yield Door(f"`moments`, {name}", partial(js.moments, state))
        yield Door(f"`cumulants`, {name}", partial(js.cumulants, state))
        np.savez(plain, *jax.tree.leaves(state))
        saving = partial(np.savez, plain, *jax.tree.leaves(state))
        yield Door(f"`save`, {name}", partial(js.save, path, state), "`np.savez`, unsynced", saving)
        js.save(path, state)
        yield Door(
            f"`load`, {name}", partial(js.load, path), "`np.load`", lambda: {**np.load(plain)}
        )
    moments = jnp.asarray(js.moments(state))
    for transform in js.moments_to_cumulants, js.cumulants_to_moments:
        yield Door(f"`{transform.__name__}`, 1,000 channels", partial(transform, moments))


def files(folder: Path) -> Iterator[Door]:
    """`accumulate` on a file or a table, beside the library that only loads it."""

    def door(name: str, source: object, peer: str, load: object, **options: object) -> Door:
        return Door(name, partial(js.accumulate, source, **options), f"`{peer}`", load)

    y, path = labels(2**23), folder / "y.npy"
    for name, array in ("", y), (", 64 channels in Fortran order", y.reshape(64, -1).T):
        np.save(path, array)
        yield door(f"`.npy`, 32 MiB{name}", path, "np.load", partial(np.load, path))
    parts = [folder / f"part{number}.npy" for number in range(500)]
    for part, piece in zip(parts, y[: 10**6].reshape(500, -1), strict=True):
        np.save(part, piece)
    yield door("500 small `.npy`", folder / "part*.npy", "np.load", lambda: [*map(np.load, parts)])
    few = np.rint(20 * y[: 2**19]).astype(np.int16)
    for suffix, module in ("gz", gzip), ("bz2", bz2), ("xz", lzma):
        path = folder / f"y.i16.{suffix}"
        path.write_bytes(module.compress(few.tobytes()))
        unpack = partial(module.decompress, path.read_bytes())
        yield door(f"raw `.{suffix}`, 1 MiB", path, "decompress", unpack, dtype="int16")
    np.savez_compressed(path := folder / "y.npz", y=y[: 2**20])
    yield door("compressed `.npz`, 4 MiB", path, "np.load", lambda: np.load(path)["y"])
    if not (installed("pyarrow") and installed("pandas")):
        return
    import pyarrow as pa
    from pyarrow import csv, parquet

    def table(count: int, width: int) -> pa.Table:
        return pa.table({f"c{i}": y[i * count : (i + 1) * count] for i in range(width)})

    csv.write_csv(table(2000, 500), path := folder / "wide.csv")
    yield door("CSV, 2,000 × 500", path, "pyarrow.csv", partial(csv.read_csv, path), column="*")
    parquet.write_table(table(10**5, 64), path := folder / "wide.parquet")
    reading = partial(parquet.read_table, path)
    yield door("Parquet, 10⁵ × 64", path, "pyarrow.parquet", reading, column="*")
    frame = table(10**5, 64).to_pandas()
    yield door("pandas, 10⁵ × 64", frame, "DataFrame.kurt", frame.kurt, column="*")
    gaps = pa.table({"t": np.arange(10**6), "y": pa.array(y[: 10**6], mask=y[: 10**6] > 2)})
    csv.write_csv(gaps, path := folder / "gaps.csv")
    reading = partial(csv.read_csv, path)
    yield door(
        "CSV, 10⁶ rows with gaps", path, "pyarrow.csv", reading, column="y", nan_policy="omit"
    )
    np.savetxt(path := folder / "aligned.txt", y[: 3 * 10**5].reshape(-1, 3), "%12.6f")
    yield door("aligned text, 10⁵ × 3", path, "np.loadtxt", partial(np.loadtxt, path), column="*")
