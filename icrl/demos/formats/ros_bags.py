"""Read ROS 1 bags, and ROS 2 bags as a folder or as one SQLite file, through `rosbags`."""

from contextlib import closing
from functools import cache
from pathlib import Path
from typing import Any

from rosbags import rosbag1, rosbag2
from rosbags.interfaces import MessageDefinitionFormat
from rosbags.rosbag2.storage_sqlite3 import Sqlite3Reader

from icrl.demos.data import check_count
from icrl.demos.formats import ros_messages
from icrl.demos.formats.recording import Recording
from icrl.demos.formats.topics import Topics, has_signals


def read(path: Path, recording: Recording) -> None:
    is_ros1 = path.is_file() and path.suffix.lower() == ".bag"
    file_reader = rosbag1.Reader if is_ros1 else Sqlite3Reader
    bag: Any = rosbag2.Reader(path) if path.is_dir() else file_reader(path)
    bag.open()
    with closing(bag):
        decoders = _decoders(bag.connections, is_ros1, recording)
        wanted = [connection for connection in bag.connections if connection.id in decoders]
        expected = sum(connection.msgcount for connection in wanted)
        check_count(expected)
        topics, found = Topics(), 0
        messages = bag.messages(wanted) if wanted else ()  # the library takes an empty list for all connections
        for connection, nanoseconds, data in messages:
            topics.append(connection.topic, nanoseconds, decoders[connection.id](data))
            found += 1
    if found < expected:
        raise ValueError(f"its index lists {expected} messages, and {found} were found")
    topics.add_to(recording)


def _decoders(connections: list[Any], is_ros1: bool, recording: Recording) -> dict[int, ros_messages.Decoder]:
    decoder, found = cache(ros_messages.decoder), {}
    for connection in connections:
        if not has_signals(connection.msgtype):
            continue
        is_idl = connection.msgdef.format == MessageDefinitionFormat.IDL
        if decode := decoder(connection.msgtype, connection.msgdef.data, is_idl, is_ros1):
            found[connection.id] = decode
        elif connection.msgcount:
            recording.leave_out(connection.topic, "as topics without a readable definition")
    return found
