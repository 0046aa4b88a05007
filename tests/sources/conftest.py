import numpy as np
import pytest

from jaxsparse.sources import ReadOptions, open_source, prefetch


@pytest.fixture
def read():
    """Read a whole source into one array, copying each batch while it is valid."""

    def read(source, *, rows=False, start=0, **options):
        opened = open_source(source, ReadOptions(**options), rows=rows)
        batches = [np.array(batch) for batch in opened.batches(start)]
        values = np.concatenate(batches) if batches else np.empty(0)
        assert opened.length is None or len(values) == max(0, opened.length - start)
        return values

    return read


@pytest.fixture
def small_batches(monkeypatch):
    """Make small files span many batches."""
    monkeypatch.setattr(prefetch, "BATCH_VALUES", 64)
    monkeypatch.setattr("jaxsparse.sources.text.BLOCK_BYTES", 256)


@pytest.fixture
def write(tmp_path):
    def write(text, name="table.csv"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return write


@pytest.fixture
def reading():
    """Read a whole source, and give its record of what was read."""

    def reading(source, *, rows=False, **options):
        opened = open_source(source, ReadOptions(**options), rows=rows)
        for _ in opened.batches():
            pass
        return opened.reading

    return reading
