"""Read an offline W&B run back. Its file is a LevelDB log of protocol buffers, and the package has no reader."""

import json
import struct

BLOCK, HEADER = 32_768, 7
WHOLE, LAST = 1, 4


def records(run):
    from wandb.proto.wandb_internal_pb2 import Record

    (file,) = run.glob("wandb/offline-run-*/*.wandb")
    data, position, parts = file.read_bytes(), HEADER, b""
    while position < len(data):
        if (left := BLOCK - position % BLOCK) < HEADER:
            position += left
            continue
        _, size, kind = struct.unpack_from("<IHB", data, position)
        parts, position = parts + data[position + HEADER : position + HEADER + size], position + HEADER + size
        if kind in (WHOLE, LAST):
            yield Record.FromString(parts)
            parts = b""


def values(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


def of_kind(run, kind):
    return [getattr(record, kind) for record in records(run) if record.HasField(kind)]
