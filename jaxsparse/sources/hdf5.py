"""HDF5, and the formats built on it: netCDF-4 and MATLAB 7.3."""

import dataclasses
import math
import operator
from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np

from .columns import Column
from .containers import Container, Entry
from .file import File
from .hdf5_attributes import Coding, text_attribute
from .matlab import label_shape
from .options import ReadOptions
from .prefetch import reused_buffers

_MOST_GROWTH = 4  # of a batch, to hold whole chunks
_MOST_NESTED = 16  # virtual datasets within one another; more are taken for a loop


class Hdf5Source(Container[h5py.File]):
    """Datasets go by their paths, and the fields of a compound dataset by "path/field"."""

    library_errors = (RuntimeError, KeyError)

    def __init__(self, file: File, options: ReadOptions, rows: bool) -> None:
        self.places: dict[str, tuple[str, str | None]] = {}
        self.codings: dict[str, Coding] = {}
        paths = [str(wish).lstrip("/").replace("!/", "!") for wish in options.columns]
        super().__init__(file, dataclasses.replace(options, column=paths), rows)

    def prepare(self, handle: h5py.File) -> None:
        chunk_rows = 1
        for key in self.chosen.names:
            dataset = handle[self.places[key][0]]
            self.codings[key] = coding = Coding(dataset, f"dataset {key!r} of {self.name}")
            self.paths += _stored_in(dataset, coding)
            if chunks := dataset.chunks:
                chunk_rows = math.lcm(chunk_rows, chunks[_label_axis(dataset)])
        # A batch that ends inside a compressed chunk has that chunk decompressed twice.
        if (step := max(1, self.step // chunk_rows) * chunk_rows) <= _MOST_GROWTH * self.step:
            self.step = step

    def open(self) -> h5py.File:
        return h5py.File(self.file.path, "r")

    def contents(self, handle: h5py.File) -> Iterator[Entry]:
        links: dict[str, object] = {}
        handle.visititems_links(links.__setitem__)
        for path, link in links.items():
            if isinstance(link, h5py.ExternalLink):
                yield Column(path, wrong_type=f"a link into {link.filename!r}"), ()
            elif isinstance(link, h5py.HardLink) and not path.startswith(("#refs#", "#subsystem#")):
                yield from self._entries(path, handle[path])

    def _entries(self, path: str, item: h5py.Dataset) -> Iterator[Entry]:
        shape, matlab = getattr(item, "shape", None), text_attribute(item, "MATLAB_class")
        if not shape or text_attribute(item, "NAME").startswith(
            "This is a netCDF dimension but not"
        ):
            return
        if matlab:  # it stores the transpose, and of an empty array only the shape
            shape = (0,) if item.attrs.get("MATLAB_empty") else label_shape(shape[::-1])
        is_text = matlab == "char" or h5py.check_string_dtype(item.dtype)
        for field in item.dtype.names or [None]:
            key, dtype = (f"{path}/{field}", item.dtype[field]) if field else (path, item.dtype)
            column = Column.of_dtype(
                key, dtype.base, text_attribute(item, "units") or text_attribute(item, "Units")
            )
            if is_text:
                column = column._replace(is_candidate=False, wrong_type="text")
            elif "MATLAB_object_decode" in item.attrs or _is_in_sparse_matrix(path, item):
                column = column._replace(wrong_type="a MATLAB object or sparse matrix")
            elif item.is_scale:  # the times or places of the other datasets
                column = column._replace(is_candidate=False)
            elif matlab and shape == (1,):
                continue
            self.places[key] = (path, field)
            yield column, shape + dtype.shape

    def read_array(self, handle: h5py.File, key: str, start: int) -> Iterator[np.ndarray]:
        path, field = self.places[key]
        dataset, length = handle[path], self.length or 0
        axis, is_matlab = _label_axis(dataset), "MATLAB_class" in dataset.attrs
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
            yield self.codings[key].decode(batch)


def _is_in_sparse_matrix(path: str, item: h5py.Dataset) -> bool:
    return path.endswith(("/data", "/ir", "/jc")) and "MATLAB_sparse" in item.parent.attrs


def _label_axis(dataset: h5py.Dataset) -> int:
    if "MATLAB_class" not in dataset.attrs or dataset.shape[1:] == (1,):
        return 0
    return dataset.ndim - 1


def _stored_in(dataset: h5py.Dataset, coding: Coding, depth: int = 0) -> list[Path]:
    """The other files that hold its values. Refuses gaps, which HDF5 would fill in silence."""
    settings, name = dataset.id.get_create_plist(), coding.name
    for code, _, _, title in map(settings.get_filter, range(settings.get_nfilters())):
        if not h5py.h5z.filter_avail(code):
            raise ValueError(
                f"{name} needs HDF5 filter {code} ({title.decode('latin-1').split(';')[0]!r}): "
                "install hdf5plugin, and set HDF5_PLUGIN_PATH to its hdf5plugin.PLUGIN_PATH"
            )
    paths = [Path(path) for path, _, _ in dataset.external or ()]
    is_whole = not dataset.size or dataset.id.get_space_status() == h5py.h5d.SPACE_STATUS_ALLOCATED
    if dataset.is_virtual:
        if None in dataset.maxshape:
            raise ValueError(f"{name} is virtual and may grow, which hides gaps: read its sources")
        parts, here = dataset.virtual_sources(), Path(dataset.file.filename)
        paths += [path for part in parts for path in _source_of(part, here, coding, depth)]
        is_whole = sum(part.vspace.get_select_npoints() for part in parts) >= dataset.size
    if is_whole:
        return paths
    fill = np.ravel(dataset.fillvalue)
    if not (fill.dtype.kind in "iuf" and np.isnan(coding.decode(fill)).all()):
        raise ValueError(
            f"parts of {name} were never written, and would count as {dataset.fillvalue}: "
            "write them, or mark that value as missing with a _FillValue attribute"
        )
    return paths


def _source_of(part: "h5py._hl.vds.VDSmap", here: Path, coding: Coding, depth: int) -> list[Path]:
    """The files behind one part of a virtual dataset."""
    given = here.name if part.file_name == "." else part.file_name
    places = (here.parent / given, here.parent / Path(given).name, Path(given))
    name = f"{part.dset_name!r} of {given!r}"
    lack = ValueError(f"{coding.name} draws on {name}, which is missing or too short: put it back")
    if depth > _MOST_NESTED or not (path := next(filter(h5py.is_hdf5, places), None)):
        raise lack
    with h5py.File(path, "r") as other:
        source, wanted = other.get(part.dset_name), part.vspace.get_select_npoints()
        corner = part.src_space.get_select_bounds()[1] if part.src_space.shape else ()
        if getattr(source, "size", -1) < wanted or any(map(operator.le, source.shape, corner)):
            raise lack
        own = Coding(source, name)
        for key, values in own.given.items():
            if not np.array_equal(values, coding.given.get(key, ()), equal_nan=True):
                raise ValueError(f"{name} has a {key} that {coding.name} lacks: read that file")
        return [path, *_stored_in(source, own, depth + 1)]
