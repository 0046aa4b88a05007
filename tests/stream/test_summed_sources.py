import numpy as np
import pytest

import jaxsparse as js
from jaxsparse.stream.accumulate import prefixes

LABELS = np.random.default_rng(1).exponential(size=3000) + np.repeat([0, 5, 50], 1000)
PARTS = np.split(LABELS, 3)


@pytest.fixture
def files(tmp_path):
    paths = [tmp_path / f"part{number}.sums" for number in (1, 2, 10)]
    for path, part in zip(paths, PARTS, strict=True):
        js.save(path, js.accumulate(part, order=8))
    return paths


def test_sums_files_and_patterns_merge_in_order(files, tmp_path):
    states = [js.load(path) for path in files]
    for source in (files, states, [states[0], *files[1:]], str(tmp_path / "*.sums")):
        sums = js.accumulate(source)
        assert (sums.count, sums.order) == (3000, 8)
        np.testing.assert_allclose(js.moments(sums), js.moments(js.accumulate(LABELS, 8)), 1e-9)
        assert np.array_equal(sums.group_high, js.merge(*states).group_high)


def test_a_lower_order_drops_powers_and_a_higher_one_is_refused(files):
    np.testing.assert_allclose(
        js.cumulants(js.accumulate(files, 4)), js.cumulants(js.accumulate(LABELS, 4)), 1e-9
    )
    with pytest.raises(ValueError, match="up to order 8, and order 16 was asked for"):
        js.accumulate(files, 16)


def test_what_needs_the_labels_is_refused(files, tmp_path):
    with pytest.raises(ValueError, match="cannot be applied to sums"):
        js.accumulate(js.load(files[0]), bounds=(0, 1))
    with pytest.raises(ValueError, match="column says how to read labels"):
        js.accumulate(files, column="y")
    np.save(tmp_path / "labels.npy", LABELS)
    with pytest.raises(ValueError, match=r"labels\.npy holds labels"):
        js.accumulate([*files, tmp_path / "labels.npy"])


def test_a_copy_of_a_part_is_not_counted_twice(files, tmp_path):
    (tmp_path / "copy").write_bytes(files[1].read_bytes())
    with pytest.raises(ValueError, match=r"copy and .*part2\.sums hold some of the same labels"):
        js.accumulate([*files, tmp_path / "copy"])


@pytest.mark.parametrize("labels", [[0, 1, 1], [7] * 1000])
def test_parts_that_may_be_equal_by_chance_are_merged(tmp_path, labels):
    for name in "ab":
        js.save(tmp_path / name, js.accumulate(labels))
    assert js.accumulate([tmp_path / "a", tmp_path / "b"]).count == 2 * len(labels)


def test_channel_names_are_kept_and_must_agree(tmp_path):
    for name, part, names in zip("abc", PARTS, ["xy", "XY", "yx"], strict=True):
        js.save(tmp_path / name, js.accumulate(part.reshape(-1, 2)), names=list(names))
    sums = js.accumulate([tmp_path / "a", tmp_path / "b"])
    assert (sums.count.tolist(), sums.names) == ([1000, 1000], ("x", "y"))
    with pytest.raises(ValueError, match="same columns in the same order"):
        js.accumulate([tmp_path / "a", tmp_path / "c"])


def test_the_nan_policy_applies_to_sums():
    sums = js.update(js.init(), [1.0, np.nan, 3.0])
    with pytest.raises(ValueError, match="position 1"):
        js.accumulate(sums)
    assert js.cumulants(js.accumulate(sums, nan_policy="omit"))[1] == 2


def test_prefixes_of_labels_and_of_sums():
    lengths = [10, 1000, 3000, 5000]
    assert [sums.count for sums, _ in prefixes(iter(PARTS), lengths)] == [10, 1000, 3000]
    assert [sums.count for sums, _ in prefixes(js.accumulate(LABELS), lengths)] == [3000]
