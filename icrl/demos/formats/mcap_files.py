"""Read MCAP files with ROS 1, ROS 2, Protobuf or JSON messages, through `mcap`."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mcap.reader import NonSeekingReader
from mcap.records import Channel, Schema
from mcap_protobuf.decoder import DecoderFactory

from icrl.demos.data import MAX_BYTES
from icrl.demos.formats import ros_messages
from icrl.demos.formats.recording import Recording
from icrl.demos.formats.topics import Topics, has_signals


def read(path: Path, recording: Recording) -> None:
    topics, decoders = Topics(), dict[int, ros_messages.Decoder | None]()
    with path.open("rb") as file:
        # In the file's own order, only one chunk is in memory at a time.
        reader = NonSeekingReader(file, validate_crcs=True, record_size_limit=MAX_BYTES)
        for schema, channel, message in reader.iter_messages(log_time_order=False):
            if schema and not has_signals(schema.name):
                continue
            if channel.id not in decoders:
                decoders[channel.id] = _decoder(schema, channel)
                if decoders[channel.id] is None:
                    recording.leave_out(channel.topic, "as topics without a readable definition")
            if decode := decoders[channel.id]:
                topics.append(channel.topic, message.log_time, decode(message.data))
    topics.add_to(recording)


def _decoder(schema: Schema | None, channel: Channel) -> ros_messages.Decoder | None:
    encoding = channel.message_encoding
    if encoding == "json":
        return json.loads
    if schema and encoding in ("ros1", "cdr"):
        return ros_messages.decoder(schema.name, schema.data.decode(), "idl" in schema.encoding, encoding == "ros1")
    parse = DecoderFactory().decoder_for(encoding, schema)
    return None if parse is None else lambda data: _plain(parse(data))


def _plain(value: Any) -> Any:
    """Convert a Protobuf message to dicts and lists. The library's own way turns large integers and NaN into text."""
    if isinstance(value, float | int | str):
        return value
    if isinstance(value, bytes):
        return {}
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if not hasattr(value, "DESCRIPTOR"):
        return [_plain(item) for item in value]
    if value.DESCRIPTOR.full_name == "google.protobuf.Timestamp":
        return {}
    if value.DESCRIPTOR.full_name == "google.protobuf.Duration":
        return value.seconds + value.nanos / 1e9
    # A plain field that was not sent is zero. An optional one is unknown.
    names = [field.name for field in value.DESCRIPTOR.fields if not field.has_presence or value.HasField(field.name)]
    return {name: _plain(getattr(value, name)) for name in names}
