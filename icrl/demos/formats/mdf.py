"""Read ASAM MDF files of versions 3 and 4, through `asammdf`."""

import logging
import math
import re
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

import numpy as np
from asammdf import MDF
from asammdf.blocks import v4_constants as v4

from icrl.core.types import Array
from icrl.demos.data import check_bytes, check_count
from icrl.demos.formats import limits
from icrl.demos.formats.recording import Recording, Signal, spread

DAMAGE = re.compile("conversion parsing error|outside the file size|incomplete block", re.IGNORECASE)
BINARY = (v4.DATA_TYPE_BYTEARRAY, v4.DATA_TYPE_MIME_SAMPLE, v4.DATA_TYPE_MIME_STREAM)


def read(path: Path, recording: Recording) -> None:
    with _raising_logged_damage(), MDF(path, process_bus_logging=False, use_display_names=False) as file:
        for group in file.groups:
            for channel in group.channels:
                _remove_formulas(channel.conversion, channel.name, recording)
        wanted = {index: _channels(file, index, recording) for index in range(len(file.groups))}
        wanted = {index: channels for index, channels in wanted.items() if channels}
        check_count(sum(_sample_count(file, index) * len(channels) for index, channels in wanted.items()))
        for index, channels in wanted.items():
            _check_data(file.groups[index], path.stat().st_size)
            found = file.select([(None, index, at) for at in channels], raw=True, copy_master=False)
            described = [file.groups[index].channels[at] for at in channels]
            signals = [one for pair in zip(found, described, strict=True) for one in _signals(*pair, recording)]
            recording.add(np.array(found[0].timestamps), signals)


@contextmanager
def _raising_logged_damage() -> Iterator[None]:
    """Raise an error for damage that the library only logs. It would go on without a channel, or with raw values."""
    logger, handler = logging.getLogger("asammdf"), BufferingHandler(sys.maxsize)
    logger.handlers, logger.propagate = [handler], False  # only this reader's process is changed
    logger.setLevel(logging.WARNING)
    yield
    if damage := next(filter(None, (DAMAGE.search(record.getMessage()) for record in handler.buffer)), None):
        raise ValueError(damage[0])


def _sample_count(file: Any, index: int) -> int:
    return file.groups[index].channel_group.cycles_nr


def _remove_formulas(conversion: Any, name: str, recording: Recording, depth: int = 1) -> None:
    """Replace each formula in a conversion by NaN. The library hands formulas to SymPy, which runs them as Python."""
    limits.check_depth(depth)
    if getattr(conversion, "formula", ""):
        conversion.formula = "X1 * NaN"
        recording.note("Unknown, since their conversions are formulas, which are not run", name)
    for inner in (getattr(conversion, "referenced_blocks", None) or {}).values():
        _remove_formulas(inner, name, recording, depth + 1)


def _channels(file: Any, index: int, recording: Recording) -> list[int]:
    """Return a group's channels that hold signals. Each part of an array or a structure is listed as a channel too."""
    group = file.groups[index]
    flags = getattr(group.channel_group, "flags", 0)
    if not _sample_count(file, index) or not group.channels:
        return []
    clock_group = file.virtual_groups_map[index]
    master = file.masters_db.get(clock_group)
    is_timed = (
        master is not None and getattr(file.groups[clock_group].channels[master], "sync_type", 1) == v4.SYNC_TYPE_TIME
    )
    if flags & v4.FLAG_CG_BUS_EVENT or not is_timed:
        reason = "as raw bus frames, which need decoding" if is_timed else "as groups that are not sampled in time"
        recording.leave_out(group.channels[-1].name, reason)
        return []
    composites = {at for at, parts in enumerate(group.channel_dependencies) if parts}
    widths = Counter(channel.name.partition("[")[0] for channel in group.channels if "[" in channel.name)
    bulk = {group.channels[at].name for at in composites if widths[group.channels[at].name] > limits.MAX_ARRAY}
    if file.version >= "4":
        bulk |= {one.name for at, one in enumerate(group.channels) if at not in composites and _is_binary_bulk(one)}
    for name in sorted(bulk):
        recording.leave_out(name, "as bulk")
    return [
        at
        for at, channel in enumerate(group.channels)
        if at not in composites and (index, at) != (clock_group, master) and channel.name.partition("[")[0] not in bulk
    ]


def _is_binary_bulk(channel: Any) -> bool:
    is_long = channel.channel_type == v4.CHANNEL_TYPE_VLSD or channel.bit_count > 8 * limits.MAX_ARRAY
    return channel.data_type in BINARY and is_long


def _check_data(group: Any, file_size: int) -> None:
    """Refuse a group with missing samples, which the library would fill with whatever lies in memory."""
    blocks = list(group.get_data_blocks())
    size = sum(block.original_size for block in blocks)
    check_bytes(size)
    is_in_file = group.data_location == v4.LOCATION_ORIGINAL_FILE
    is_cut = is_in_file and any(block.address + block.compressed_size > file_size for block in blocks)
    if is_cut or size < group.channel_group.cycles_nr * group.channel_group.samples_byte_nr:
        raise ValueError("a channel group has fewer samples than it says")


def _signals(found: Any, channel: Any, recording: Recording) -> Iterator[Signal]:
    values = _physical(found, channel)
    if values.dtype.kind not in "biufO" or math.prod(values.shape[1:]) > limits.MAX_ARRAY:
        recording.leave_out(channel.name, "as neither real numbers nor text")
        return
    flags = getattr(channel, "flags", 0)
    invalid = np.full(len(values), bool(flags & v4.FLAG_CN_ALL_INVALID))
    if flags & v4.FLAG_CN_INVALIDATION_PRESENT and found.invalidation_bits is not None:
        invalid |= np.asarray(found.invalidation_bits, bool)
    for signal in spread(channel.name, values):
        blank: Any = None if values.dtype == object else np.nan
        valid = np.where(invalid, blank, signal.values) if invalid.any() else signal.values.copy()
        yield Signal(signal.name, valid, found.unit)


def _physical(found: Any, channel: Any) -> Array:
    """Convert a channel's raw samples to physical values or to text."""
    raw = found.samples
    if raw.dtype.kind == "S":
        # The library calls all text UTF-8.
        encodings = {
            v4.DATA_TYPE_STRING_UTF_8: "utf-8",
            v4.DATA_TYPE_STRING_UTF_16_LE: "utf-16-le",
            v4.DATA_TYPE_STRING_UTF_16_BE: "utf-16-be",
        }
        encoding = encodings.get(channel.data_type, "latin-1") if hasattr(channel, "sync_type") else "latin-1"
        # NumPy strips the zero byte that may end a character of UTF-16.
        return np.array([(one + bytes(3)).decode(encoding, "replace").partition("\0")[0] for one in raw], object)
    if found.conversion is None:
        return raw
    # A state, such as a gear, keeps its code. In a measurement, a named value such as "not available" is no number.
    if not found.unit and np.array_equal(found.conversion.convert(raw, ignore_value2text_conversions=True), raw):
        return raw
    values = found.conversion.convert(raw)
    return np.full(raw.shape, np.nan) if values.dtype.kind in "SU" else values
