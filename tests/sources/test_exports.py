"""Real layouts are read at once, or by doing what each message says."""

import pytest

from tests.sources.layouts import EXPORTS, VALUES

# For those that are not read at once: each message's advice, and the options that follow it.
AS_TEXT = ("format='text'", {"format": "text"})
STEPS = {
    "Ocean Insight OceanView": [("skip_rows=6", {"skip_rows": 6})],
    "COMSOL spreadsheet": [
        ("skip_rows=4", {"skip_rows": 4}),
        ("give a position", {"column": 3}),
    ],
    "Touchstone": [AS_TEXT],
    "Saleae binary": [("header's size with offset=", {"offset": 48, "dtype": "float32"})],
    "USGS RDB": [("skip_rows=4", {"skip_rows": 4}), ("give a position", {"column": 4})],
    "Hioki logger": [("skip_rows=8", {"skip_rows": 8}), ("header=True", {"header": True})],
    "Yokogawa DL": [("skip_rows=10", {"skip_rows": 10})],
    "IPAC table": [
        AS_TEXT,
        ("skip_rows=3", {"skip_rows": 3}),
        ("give a position", {"column": 2}),
    ],
}


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_is_read_or_its_advice_works(read, write, name):
    export = EXPORTS[name]
    path, options = write(export.content, export.file), {"column": export.column or export.position}
    for advice, following in STEPS.get(name, []):
        with pytest.raises(ValueError, match=advice):
            read(path, **options)
        options |= following
    assert read(path, **options).tolist() == VALUES
