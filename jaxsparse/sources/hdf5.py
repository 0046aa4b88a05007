"""HDF5, and the formats built on it: netCDF-4 and MATLAB 7.3."""

import dataclasses
import math
from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np

from .archives import Archive, Entry
from .columns import Column, require_resolved
from .file import File
from .matlab import label_shape
from .options import ReadOptions
from .prefetch import reused_buffers

# The attributes of the CF conventions that change what a stored number means.
_MARKS = ("_FillValue", "missing_value")
_CODING = (*_MARKS, "valid_min", "valid_max", "valid_range", "scale_factor", "add_offset")
Coding = dict[str, np.ndarray]


class Hdf5Source(Archive[h5py.File]):
    """Datasets go by their paths, and the fields of a compound dataset by "path/field"."""

    library_errors = (RuntimeError, KeyError)

    def __init__(self, file: File, options: ReadOptions, rows: bool) -> None:
        self.places: dict[str, tuple[str, str | None]] = {}
        paths = [str(wish).lstrip("/").replace("!/", "!") for wish in options.columns]
        super().__init__(file, dataclasses.replace(options, column=paths), rows)
        with self.open() as archive:
            datasets = [archive[self.places[key][0]] for key in self.chosen.names]
            for dataset in datasets:
                self.paths += _stored_in(dataset, f"dataset {dataset.name!r} of {self.name}")
            # A batch that ends inside a compressed chunk has that chunk decompressed twice.
            chunk_rows = math.lcm(*(d.chunks[_label_axis(d)] for d in datasets if d.chunks))
        if (step := max(1, self.step // chunk_rows) * chunk_rows) <= 4 * self.step:
            self.step = step

    def open(self) -> h5py.File:
        return h5py.File(self.file.path, "r")

    def contents(self, archive: h5py.File) -> Iterator[Entry]:
        links: dict[str, object] = {}
        archive.visititems_links(links.__setitem__)
        for path, link in links.items():
            if isinstance(link, h5py.ExternalLink):
                yield Column(path, wrong_type=f"a link into {link.filename!r}"), ()
            elif isinstance(link, h5py.HardLink) and not path.startswith(("#refs#", "#subsystem#")):
                yield from self._entries(path, archive[path])

    def _entries(self, path: str, item: h5py.Dataset) -> Iterator[Entry]:
        shape, matlab = getattr(item, "shape", None), _text(item, "MATLAB_class")
        if not shape or _text(item, "NAME").startswith("This is a netCDF dimension but not"):
            return
        if matlab:  # it stores the transpose, and of an empty array only the shape
            shape = (0,) if item.attrs.get("MATLAB_empty") else label_shape(shape[::-1])
        is_text = matlab == "char" or h5py.check_string_dtype(item.dtype)
        for field in item.dtype.names or [None]:
            key, dtype = (f"{path}/{field}", item.dtype[field]) if field else (path, item.dtype)
            column = Column.of_dtype(key, dtype.base, _text(item, "units") or _text(item, "Units"))
            if is_text:
                column = column._replace(is_candidate=False, wrong_type="text")
            elif "MATLAB_object_decode" in item.attrs or "MATLAB_sparse" in item.parent.attrs:
                column = column._replace(wrong_type="a MATLAB object or sparse matrix")
            elif item.is_scale:  # the times or places of the other datasets
                column = column._replace(is_candidate=False)
            elif matlab and shape == (1,):
                continue
            self.places[key] = (path, field)
            yield column, shape + dtype.shape

    def read_array(self, archive: h5py.File, key: str, start: int) -> Iterator[np.ndarray]:
        path, field = self.places[key]
        dataset, length = archive[path], self.length or 0
        axis, coding = _label_axis(dataset), _coding(dataset)
        is_matlab, is_unsigned = "MATLAB_class" in dataset.attrs, _is_unsigned(dataset)
        if dataset.shape[axis] < length:
            raise ValueError(f"{self.name} was cut short while it was being read")
        shape = (min(self.step, length), *dataset.shape[1:])
        buffers = reused_buffers(shape, dataset.dtype.base.newbyteorder("="))
        for first in range(start, length, self.step):
            rows = slice(first, min(first + self.step, length))
            if field or is_matlab or dataset.dtype.shape:
                batch = (dataset.fields(field) if field else dataset)[*[slice(None)] * axis, rows]
                if is_matlab:
                    batch = batch.T.reshape(-1, *label_shape(dataset.shape[::-1])[1:])
                batch = np.ascontiguousarray(batch, batch.dtype.newbyteorder("="))
            else:
                batch = next(buffers)[: rows.stop - first]
                dataset.read_direct(batch, rows)
            batch = batch.view(f"u{batch.itemsize}") if is_unsigned else batch
            yield _decoded(batch, coding, f"{key!r} of {self.name}") if coding else batch


def _text(item: h5py.HLObject, attribute: str) -> str:
    value = item.attrs.get(attribute, "")
    words = np.ravel("" if isinstance(value, h5py.Empty) else value)
    return " ".join(w.decode(errors="replace") if isinstance(w, bytes) else str(w) for w in words)


def _label_axis(dataset: h5py.Dataset) -> int:
    if "MATLAB_class" not in dataset.attrs or dataset.shape[1:] == (1,):
        return 0
    return dataset.ndim - 1


def _is_unsigned(dataset: h5py.Dataset) -> bool:
    return dataset.dtype.kind == "i" and _text(dataset, "_Unsigned").lower() == "true"


def _coding(dataset: h5py.Dataset) -> Coding:
    coding = {key: np.ravel(dataset.attrs[key]) for key in _CODING if key in dataset.attrs}
    is_netcdf = "DIMENSION_LIST" in dataset.attrs or "_NCProperties" in dataset.file.attrs
    if (
        is_netcdf
        and dataset.dtype.kind in "iuf"
        and dataset.fillvalue
        and dataset.dtype.itemsize > 1
    ):
        coding.setdefault("_FillValue", np.ravel(dataset.fillvalue))  # netCDF's own, if unstated
    for key, values in coding.items():
        if values.dtype.kind not in "iuf" or (
            key not in _MARKS and values.size != 1 + ("range" in key)
        ):
            raise ValueError(f"cannot apply {key}={values} of {dataset.name!r}: correct it")
        if values.dtype.kind == "i" and _is_unsigned(dataset) and key not in _CODING[-2:]:
            coding[key] = values.astype(f"u{dataset.dtype.itemsize}")
    return coding


def _decoded(stored: np.ndarray, coding: Coding, name: str) -> np.ndarray:
    """Missing values become NaN, and packed ones are scaled. The limits apply to what is stored."""
    missing = np.zeros(stored.shape, bool)
    kind = stored.dtype if stored.dtype.kind == "f" else None  # a mark may have more digits
    for mark in (mark for key in _MARKS for mark in np.asarray(coding.get(key, ()), kind)):
        missing |= stored == mark
    if any(key.startswith("valid") for key in coding):
        low, high = coding.get("valid_range", (-np.inf, np.inf))
        missing |= (stored < coding.get("valid_min", low)) | (
            stored > coding.get("valid_max", high)
        )
    if not (missing.any() or "scale_factor" in coding or "add_offset" in coding):
        return stored
    values = np.where(missing, np.float64("nan"), stored)
    if kind is None:
        require_resolved(values, name)
    return values * coding.get("scale_factor", 1) + coding.get("add_offset", 0)


def _stored_in(dataset: h5py.Dataset, name: str, depth: int = 0) -> list[Path]:
    """The other files that hold its values. Refuses gaps, which HDF5 would fill in silence."""
    settings, here = dataset.id.get_create_plist(), Path(dataset.file.filename)
    for code, _, _, title in map(settings.get_filter, range(settings.get_nfilters())):
        if not h5py.h5z.filter_avail(code):
            raise ValueError(
                f"{name} needs HDF5 filter {code} ({title.decode(errors='replace')[:30]!r}): "
                "install hdf5plugin, and set HDF5_PLUGIN_PATH to its hdf5plugin.PLUGIN_PATH"
            )
    paths, mapped = [Path(path) for path, _, _ in dataset.external or ()], 0
    for part in dataset.virtual_sources() if dataset.is_virtual else ():
        given = here.name if part.file_name == "." else part.file_name
        places = (here.parent / given, here.parent / Path(given).name, Path(given))
        lack = f"{name} draws on {part.dset_name!r} of {given!r}, which is missing or too short"
        if not (path := next(filter(h5py.is_hdf5, places), None)) or depth > 16:
            raise ValueError(f"{lack}: put that file back")
        with h5py.File(path, "r") as other:
            source, wanted = other.get(part.dset_name), part.vspace.get_select_npoints()
            corner = part.src_space.get_select_bounds()[1] if part.src_space.shape else ()
            if getattr(source, "size", -1) < wanted or any(map(int.__le__, source.shape, corner)):
                raise ValueError(f"{lack}: put that dataset back")
            paths += [path, *_stored_in(source, f"{part.dset_name!r} of {given!r}", depth + 1)]
        mapped += wanted
    is_whole = dataset.id.get_space_status() == h5py.h5d.SPACE_STATUS_ALLOCATED
    is_whole = mapped >= dataset.size if dataset.is_virtual else is_whole or not dataset.size
    if not is_whole and not np.isnan(_decoded(np.ravel(dataset.fillvalue), _coding(dataset), name)):
        raise ValueError(
            f"parts of {name} were never written, and would count as {dataset.fillvalue}: "
            "write them, or mark that value as missing with a _FillValue attribute"
        )
    return paths
