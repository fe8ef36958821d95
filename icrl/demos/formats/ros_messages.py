"""Decode ROS messages by the definitions that a recording carries, through `rosbags`."""

import re
from collections.abc import Callable
from functools import cache
from typing import Any

from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, TypesysError, get_types_from_idl, get_types_from_msg, get_typestore
from rosbags.typesys.msg import normalize_msgtype
from rosbags.typesys.store import Typestore

from icrl.core.errors import InputError
from icrl.demos.formats import limits

Decoder = Callable[[bytes], Any]

MAX_DEFINITION = 2**20
STAMPS = ("std_msgs/msg/Header", "builtin_interfaces/msg/Time")
IDL_TITLE = re.compile(r"^={80}\nIDL: .*\n", re.MULTILINE)


def decoder(message_type: str, definition: str, is_idl: bool, is_ros1: bool) -> Decoder | None:
    """Return a function that decodes messages of this type, or None if its definition is missing or not understood."""
    name = normalize_msgtype(message_type)
    try:
        store = _store(name, definition, is_idl)
        _check_size(store, name)
    except (TypesysError, KeyError):
        return None
    deserialize = store.deserialize_ros1 if is_ros1 else store.deserialize_cdr
    return lambda data: _plain(deserialize(data, name), store)


def _store(name: str, definition: str, is_idl: bool) -> Typestore:
    """Make a store for one type alone, since two nodes may have been built with different versions of a message."""
    if not definition:  # Humble is the last release whose SQLite bags have no definitions
        return get_typestore(Stores.ROS2_HUMBLE)
    if len(definition) > MAX_DEFINITION:
        raise InputError(f"defines {name!r} in more than the limit of {MAX_DEFINITION:,} characters. Leave it out.")
    store = get_typestore(Stores.EMPTY)
    # The library generates Python from these. Its grammars admit only identifiers as names, and values are quoted.
    if is_idl:
        parts = [get_types_from_idl(part) for part in IDL_TITLE.split(definition) if part.strip()]
        store.register({key: value for part in parts for key, value in part.items()})
    else:
        store.register(get_types_from_msg(definition, name))
    return store


def _check_size(store: Typestore, name: str) -> None:
    """Refuse a huge type, since the library generates code for each string or message in an array of fixed length."""

    @cache
    def size(message_type: str, depth: int) -> int:
        limits.check_depth(depth)
        total = 0
        fields: list[Any] = store.fielddefs[message_type][1]
        for _, (node, detail) in fields:
            (item_node, item), length = detail if node in (Nodetype.ARRAY, Nodetype.SEQUENCE) else ((node, detail), 1)
            copies = length if node == Nodetype.ARRAY else 1
            if item_node == Nodetype.NAME:
                total += copies * max(1, size(item, depth + 1))
            else:
                total += copies if item[0] == "string" else 1
        return total

    limits.check_columns(size(name, 1))


def _plain(value: Any, store: Typestore) -> Any:
    """Convert a message to dicts and lists, without its stamps and with durations in seconds."""
    if isinstance(value, list):
        return [_plain(item, store) for item in value]
    message_type = getattr(value, "__msgtype__", None)
    if message_type is None:
        return value
    if message_type in STAMPS:
        return {}
    if message_type == "builtin_interfaces/msg/Duration":
        return value.sec + value.nanosec / 1e9
    fields = [field for field, _ in store.get_msgdef(message_type).fields]
    return {one: _plain(getattr(value, one), store) for one in fields if one != "structure_needs_at_least_one_member"}
