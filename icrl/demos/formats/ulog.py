"""Read PX4's ULog files, through `pyulog`."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from pyulog import ULog

from icrl.core.files import check_size
from icrl.core.spaces import input_name
from icrl.core.types import Array
from icrl.demos.data import MAX_BYTES
from icrl.demos.formats import limits
from icrl.demos.formats.recording import Recording, Signal

NO_SIGNAL = re.compile(r"(.+\.)?(timestamp|timestamp_sample|_padding\d*)")
LAST_INDEX = re.compile(r"\[\d+\]$")


class StrictULog(ULog):
    """A parser that stops at a corrupt message. The library's searches on, and can loop for ever at a file's end."""

    def _check_packet_corruption(self, header: Any) -> bool:
        if super()._check_packet_corruption(header):
            raise RuntimeError("a message is corrupt")
        return False


def read(path: Path, recording: Recording) -> None:
    check_size(path, MAX_BYTES)
    _check_formats(_load(path, header_only=True).message_formats)
    for topic in _load(path, header_only=False).data_list:
        name = f"{topic.name}_{topic.multi_id}" if topic.multi_id else topic.name
        recording.add(topic.data["timestamp"] / 1e6, _signals(name, topic, recording))


def _load(path: Path, header_only: bool) -> ULog:
    with path.open("rb") as file:
        log = StrictULog(file, parse_header_only=header_only)
    if log.file_corruption:
        raise RuntimeError("a message is corrupt")
    return log


def _check_formats(formats: dict[str, Any]) -> None:
    """Refuse a huge nested type, since the library lists every field of it before it reads a sample."""

    @cache
    def size(name: str, depth: int) -> int:
        if name not in formats:
            return 1
        limits.check_depth(depth)
        return max(1, sum(max(1, length) * size(kind, depth + 1) for kind, length, _ in formats[name].fields))

    for name in formats:
        limits.check_columns(size(name, 1))


def _signals(prefix: str, topic: Any, recording: Recording) -> Iterator[Signal]:
    arrays: dict[str, list[Any]] = defaultdict(list)
    for field in topic.field_data:
        arrays[LAST_INDEX.sub("", field.field_name)].append(field)
    for name, fields in arrays.items():
        if NO_SIGNAL.fullmatch(name):
            continue
        columns = {field.field_name: topic.data[field.field_name] for field in fields}
        if fields[0].type_str == "char":
            yield Signal(input_name(f"{prefix} {name}"), _text(np.column_stack(list(columns.values()))))
        elif len(fields) > limits.MAX_ARRAY:
            recording.leave_out(f"{prefix}.{name}", f"as lists of over {limits.MAX_ARRAY} values")
        else:
            yield from (Signal(input_name(f"{prefix} {part}"), values) for part, values in columns.items())


def _text(characters: Array) -> Array:
    return np.array([row.tobytes().partition(b"\0")[0].decode(errors="replace") for row in characters], object)
