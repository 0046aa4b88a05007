"""No route counts a label twice, or pools columns that differ."""

import gzip
import shutil
from pathlib import Path

import jax
import numpy as np
import pytest

import jaxsparse as js

pytestmark = pytest.mark.usefixtures("shell")
LABELS = np.random.default_rng(0).laplace(size=9000).astype(np.float32)
BITS = np.random.default_rng(1).random((3, 2000, 5)) < 0.3


def table(name, header, *columns):
    np.savetxt(name, np.transpose(columns), delimiter=",", header=header, comments="")
    return name


@pytest.mark.parametrize("flag", ["", "--independent"])
def test_counts_beside_their_total(shell, flag):
    for day, bits in enumerate(BITS):
        np.save(f"{day}.npy", bits)
        shell.text(f"count-bits {day}.npy -o {day}.counts {flag}")
    assert shell.json(f"count-bits '*.counts' -o week.counts {flag}")["count"] == 6000
    assert "same rows" in shell.error(f"closeness '*.counts' 0.npy {flag}")
    assert "same rows" in shell.error(f"count-bits week.counts 1.npy -o more {flag}")


def test_rows_are_recognised_however_they_were_counted():
    wide = np.random.default_rng(2).random((2000, 300)) < 0.3
    for bits in BITS[0], wide:
        parts = [js.count_bits(bits, independent=True), js.count_bits(iter(np.split(bits, 4)))]
        with pytest.raises(ValueError, match="counted twice"):
            js.count_bits(parts, independent=True)


def test_counts_that_may_be_equal_by_chance_are_merged():
    rare = np.zeros((5000, 100), bool)
    rare[7] = True
    for counts in js.count_bits(rare), js.BitCounts.from_totals(1000, [510, 20]):
        js.save("a.counts", counts)
        assert js.load("a.counts").merge(js.load("a.counts")).count == 2 * counts.count


def test_sums_beside_a_total_made_in_python():
    for number, part in enumerate(np.split(LABELS, 3)):
        js.save(f"part{number}.sums", js.accumulate(part))
    js.save("total.sums", js.accumulate("part*.sums"))
    js.save("merged", js.merge(js.load("part0.sums"), js.load("part1.sums")))
    for source in "*.sums", ["merged", "part1.sums"], ["total.sums", js.accumulate(LABELS)]:
        with pytest.raises(ValueError, match="counted twice"):
            js.accumulate(source)
    assert js.accumulate(["merged", "part2.sums"]).count == len(LABELS)


@pytest.mark.parametrize("again", ["y.npy --checkpoint run", "y.npy --bounds -99,99", "y.csv"])
def test_one_file_accumulated_twice(shell, again):
    np.save("y.npy", LABELS)
    table("y.csv", "y", LABELS)
    shell.text("accumulate y.npy -o a.sums")
    shell.text(f"accumulate {again} -o b.sums")
    assert "counted twice" in shell.error("merge a.sums b.sums -o total.sums")


def test_a_copied_file_in_one_pass(shell):
    np.save("a.npy", LABELS)
    shutil.copy("a.npy", "b.npy")
    Path("c.npy.gz").write_bytes(gzip.compress(Path("a.npy").read_bytes()))
    np.save("d.npy", BITS[0])
    shutil.copy("d.npy", "e.npy")
    for line in "accumulate a.npy b.npy", "accumulate a.npy c.npy.gz", "count-bits d.npy e.npy":
        assert "is a copy of" in shell.error(f"{line} -o out")


@pytest.mark.parametrize("groups", [1, 64])
def test_passes_that_share_one_file(groups):
    for name, part in zip("abc", np.split(LABELS, 3), strict=True):
        np.save(name, part)
    first, second = (js.accumulate(files, groups=groups) for files in ("[ab].npy", "[bc].npy"))
    with pytest.raises(ValueError, match="counted twice"):
        js.merge(first, second)
    halves = (js.accumulate("a.npy", where=np.arange(3000) % 2 == odd) for odd in (0, 1))
    assert js.merge(*halves).count == 3000


@pytest.mark.parametrize("tail", [np.zeros(2000), np.arange(2000), np.arange(2000) % 7])
def test_files_that_end_in_padding_or_a_pattern_are_read(tail):
    for name, part in zip("abc", np.split(LABELS, 3), strict=True):
        np.save(name, np.append(part, tail))
    assert js.accumulate("?.npy").count == 15_000


def test_files_that_only_begin_alike_or_hardly_vary_are_read():
    preamble = np.tile(LABELS, 40)
    for name, tail, constant in ("a", 1.0, np.nan), ("b", 2.0, np.nan):
        np.save(f"long_{name}.npy", np.append(preamble, np.float32(tail)))
        np.save(f"flat_{name}.npy", [1, 2, *[constant] * 500])
    assert js.accumulate("long_*.npy", 2).count == 2 * len(preamble) + 2
    assert js.accumulate("flat_*.npy", nan_policy="omit").count == 4


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        ("a,b", "b,a", "has the columns 'b', 'a', but first has 'a', 'b'"),
        ("volts", "amps", "has the columns 'amps', but first has 'volts'"),
        ("y\n(V)", "y\n(mV)", "is in 'mV', but first is in 'V'"),
        ("y\n(V)", "y", "is in no stated unit"),
        ("a,b,c,d,e,f,g,h,i,j", "a,b,c,d,e,f,g,h,j,i", "from position 9 on, .*'j', 'i', but"),
    ],
)
def test_saved_sums_of_other_columns(first, second, cause):
    for name, header in ("first", first), ("second", second):
        width = header.count(",") + 1
        path = table("t.csv", header, *np.arange(4.0 * width).reshape(width, 4))
        js.save(name, js.accumulate(path, column="*" if width > 1 else None))
    with pytest.raises(ValueError, match=cause):
        js.accumulate(["first", "second"])


def test_a_lone_column_can_be_renamed():
    js.save("a", js.accumulate(table("a.csv", "old", [1, 2])), names=["new"])
    assert js.merge(js.load("a"), js.accumulate(table("b.csv", "New", [3, 4]))).count == 4


def test_saved_counts_of_other_columns():
    js.save("a", js.count_bits(table("a.csv", "a,b", [0, 1], [1, 1])))
    js.save("b", js.count_bits(table("b.csv", "b,a", [0, 1], [1, 1])))
    for call in lambda: js.count_bits(["a", "b"]), lambda: js.closeness_test("a", "b"):
        with pytest.raises(ValueError, match="same columns in the same order"):
            call()


@pytest.mark.parametrize("other", [None, (-3, 3)])
def test_parts_with_other_bounds(other):
    js.save("a", js.accumulate(LABELS[:4000], bounds=(-2, 2)))
    js.save("b", js.accumulate(LABELS[4000:], bounds=other))
    with pytest.raises(ValueError, match="same bounds"):
        js.accumulate(["a", "b"])


def test_a_part_saved_by_version_1_beside_new_sums_of_its_labels():
    old = Path(__file__).parents[1] / "data" / "version1_part.sums"
    labels = np.log(np.arange(1, 3001) ** 3 % 1_000_003 / 1_000_003)
    with pytest.raises(ValueError, match="counted twice"):
        js.accumulate([old, js.accumulate(labels, 2)])
    assert js.accumulate([old, js.accumulate(labels + 1, 2)]).count == 6000


def test_provenance_causes_no_recompilation():
    traces = []
    step = jax.jit(lambda sums: traces.append(1) or sums)
    js.save("a", js.accumulate(LABELS.reshape(-1, 2), bounds=(-5, 5)), names="ab")
    named = js.accumulate(table("t.csv", "x,y", [1, 2], [3, 4]), column="*")
    for sums in js.init(16, 2), js.load("a"), named:
        step(sums)
    assert len(traces) == 1
