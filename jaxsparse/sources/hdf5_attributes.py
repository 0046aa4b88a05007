"""The attributes of the CF conventions that change what a number in an HDF5 file means."""

import h5py
import numpy as np

from .columns import require_resolved

_MARKS = ("_FillValue", "missing_value")
_LIMITS = {"valid_min": 1, "valid_max": 1, "valid_range": 2}  # with the numbers that each holds
_SCALES = {"scale_factor": 1, "add_offset": 1}


def text_attribute(item: h5py.HLObject, name: str) -> str:
    if name not in (attributes := item.attrs):  # far quicker than `get`
        return ""
    value = attributes[name]
    words = np.ravel("" if isinstance(value, h5py.Empty) else value)
    return " ".join(w.decode(errors="replace") if isinstance(w, bytes) else str(w) for w in words)


class Coding:
    """How a dataset marks its missing values and packs the others."""

    def __init__(self, dataset: h5py.Dataset, name: str) -> None:
        dtype, attributes, sizes = dataset.dtype, dataset.attrs, _LIMITS | _SCALES
        self.name = name
        present = set(attributes) if len(attributes) else set()
        self.given = {key: np.ravel(attributes[key]) for key in (*_MARKS, *sizes) if key in present}
        has_fill = dtype.kind in "iuf" and dtype.itemsize > 1 and dataset.fillvalue
        if has_fill and ("DIMENSION_LIST" in present or "_NCProperties" in dataset.file.attrs):
            self.given.setdefault("_FillValue", np.ravel(dataset.fillvalue))  # netCDF's default
        self.is_unsigned = (
            dtype.kind == "i" and text_attribute(dataset, "_Unsigned").lower() == "true"
        )
        for key, values in self.given.items():
            if values.dtype.kind not in "iuf" or values.size != sizes.get(key, values.size):
                raise ValueError(f"cannot apply {key}={values} to {name}: correct it")
            if key not in _SCALES and (self.is_unsigned or dtype.kind == "f"):
                # A mark may have been given more digits than the values have.
                self.given[key] = self._unsigned(values.astype(dtype.newbyteorder("=")))

    def _unsigned(self, stored: np.ndarray) -> np.ndarray:
        return stored.view(f"u{stored.itemsize}") if self.is_unsigned else stored

    def decode(self, stored: np.ndarray) -> np.ndarray:
        """Missing values become NaN, and the rest are scaled. Limits apply to what is stored."""
        stored, given = self._unsigned(stored), self.given
        tests = [stored == mark for key in _MARKS for mark in given.get(key, ())]
        if given.keys() & _LIMITS:
            low, high = given.get("valid_range", (-np.inf, np.inf))
            tests += [stored < given.get("valid_min", low), stored > given.get("valid_max", high)]
        if not (given.keys() & _SCALES or any(map(np.any, tests))):
            return stored
        values = np.where(np.any(tests, axis=0), np.float64("nan"), stored)
        if stored.dtype.kind != "f":
            require_resolved(values, self.name)
        return values * given.get("scale_factor", 1) + given.get("add_offset", 0)
