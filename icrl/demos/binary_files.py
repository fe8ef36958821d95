"""Read the arrays of .npz and HDF5 files. Their sizes are checked before any is read."""

import math
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from icrl.core.errors import InputError
from icrl.core.spaces import MAX_WIDTH, input_name
from icrl.core.types import Array
from icrl.demos.data import check_bytes, check_count

MAX_ARRAYS = 200_000
MAX_DEPTH = 8  # levels of groups
INPUTS = ("observations", "observation", "obs", "actions", "action", "acts")


def _is_wanted(path: str, shape: tuple[int, ...], holds_objects: bool, warnings: list[str]) -> bool:
    """Return whether an array can be a column. If not, warn, or refuse it if it is the observation or the action."""
    width = shape[-1] if len(shape) == 2 or (input_name(path) in INPUTS and len(shape) > 1) else math.prod(shape[1:])
    if not holds_objects and width <= MAX_WIDTH:
        return True
    if input_name(path) in INPUTS:
        if holds_objects:
            raise InputError(f"'{path}' holds Python objects. Lay the episodes end to end in one array of numbers.")
        raise InputError(f"'{path}' has {width} columns, over the limit of {MAX_WIDTH}. Give one step a row.")
    what = "Python objects or lists of any length" if holds_objects else f"over {MAX_WIDTH:,} numbers a step"
    warning = f"'{path.rpartition('/')[2]}' holds {what}, and is left out."
    if warning not in warnings:
        warnings.append(warning)
    return False


def read_npz(file: Path, warnings: list[str]) -> dict[str, Array]:
    with zipfile.ZipFile(file) as archive:
        check_bytes(sum(member.file_size for member in archive.infolist()))
        members = {member.filename.removesuffix(".npy").strip().lower(): member for member in archive.infolist()}
        if len(members) < len(archive.infolist()):
            raise InputError("has two arrays whose names differ only in case. Keep one.")
        wanted, count = {}, 0
        for name, member in members.items():
            with archive.open(member) as stream:  # opening also checks its name
                shape, dtype = _shape_and_type(stream) if member.filename.endswith(".npy") else ((), np.dtype(object))
            if _is_wanted(name, shape, dtype.hasobject, warnings):
                count += math.prod(shape)
                check_count(count)
                wanted[name] = member
        return {name: _read_array(archive, member) for name, member in wanted.items()}


def _shape_and_type(stream: IO[bytes]) -> tuple[tuple[int, ...], np.dtype[Any]]:
    first_version = npy.read_magic(stream) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0)(stream)
    return shape, dtype


def _read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Array:
    with archive.open(member) as stream:
        values = npy.read_array(stream, allow_pickle=False)
        if stream.read(1):  # the checksum is tested at the end
            raise ValueError("an array is longer than its header says")
    return _native(values)


def read_hdf5(file: Path, warnings: list[str]) -> dict[str, Array]:
    import h5py

    with h5py.File(file) as content:
        wanted, count, size = {}, 0, 0
        for path in datasets(content):
            item = content[path]
            is_text = h5py.check_string_dtype(item.dtype) is not None
            if _is_wanted(path, item.shape, item.dtype.hasobject and not is_text, warnings):
                count += item.size
                size += item.nbytes
                check_count(count)
                check_bytes(size)
                wanted[path] = item.asstr("utf-8") if is_text else item
        return {path: _native(np.asarray(item[()])) for path, item in wanted.items()}


def _native(values: Array) -> Array:
    """Convert to this machine's byte order, the only one that pandas takes."""
    return values.astype(values.dtype.newbyteorder("="), copy=False)


def datasets(content: Any) -> list[str]:
    """Return the paths of an open HDF5 file's arrays. One that lies in another file is refused."""
    import h5py

    links: dict[str, Any] = {}

    def collect(path: str, link: Any) -> bool | None:
        links[path] = link
        return True if len(links) > MAX_ARRAYS else None  # anything but None stops the visit

    content.visititems_links(collect)
    if len(links) > MAX_ARRAYS or any(path.count("/") >= MAX_DEPTH for path in links):
        raise InputError(f"has over the limit of {MAX_ARRAYS:,} arrays, or of {MAX_DEPTH} levels. Save fewer.")
    found = []
    # Links to other files come first, so that no other link is followed through one.
    for path in sorted(links, key=lambda path: not isinstance(links[path], h5py.ExternalLink)):
        is_outside = isinstance(links[path], h5py.ExternalLink)
        item = None if is_outside else content.get(path)  # a soft link may lead nowhere
        if is_outside or (isinstance(item, h5py.Dataset) and (item.is_virtual or item.external)):
            raise InputError(f"'{path}' lies in another file, which is not opened. Copy its data into this one.")
        if isinstance(item, h5py.Dataset) and item.shape is not None:
            found.append(path)
    return found
