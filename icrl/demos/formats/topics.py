"""Gather the decoded messages of a bag or an MCAP file by topic."""

from array import array
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from icrl.core.spaces import input_name
from icrl.demos.data import check_count
from icrl.demos.formats import limits
from icrl.demos.formats.recording import Recording, Signal
from icrl.demos.formats.records import Records

PACKAGES = ("sensor_msgs", "stereo_msgs", "nav_msgs", "visualization_msgs", "foxglove", "foxglove_msgs")
BULK = (
    *("Image", "RawImage", "CompressedImage", "CompressedVideo", "DisparityImage"),
    *("PointCloud", "PointCloud2", "OccupancyGrid", "Grid", "Marker", "MarkerArray", "SceneUpdate"),
)
CONSOLE = ("rosgraph_msgs", "rcl_interfaces")  # the middleware's own log lines, clock and parameter events


def has_signals(message_type: str) -> bool:
    """Return whether messages of this type are worth decoding. Images, maps and console output are not."""
    words = message_type.replace(".", "/").split("/")
    return words[0] not in CONSOLE and not (words[0] in PACKAGES and words[-1] in BULK)


class Topics:
    """The messages so far, by topic and by the joint or frame that they describe."""

    def __init__(self) -> None:
        self._streams: dict[tuple[str, str], tuple[array[int], Records]] = defaultdict(
            lambda: (array("q"), Records(limits.MAX_ARRAY))
        )
        self._values = 0

    def append(self, topic: str, nanoseconds: int, message: Any) -> None:
        for part, fields in _named_parts(message):
            times, records = self._streams[topic, part]
            times.append(nanoseconds)
            self._values += 1 + records.append(fields)
        check_count(self._values)
        limits.check_columns(len(self._streams))

    def add_to(self, recording: Recording) -> None:
        clocks: dict[tuple[str, bytes], list[Signal]] = defaultdict(list)
        for (topic, part), (times, records) in sorted(self._streams.items()):
            order = np.argsort(times, kind="stable")
            clocks[topic, np.array(times)[order].tobytes()] += [
                Signal(input_name(signal.name), signal.values[order])
                for signal in records.signals((topic, part), recording)
            ]
        for (_, packed), signals in clocks.items():
            seconds, nanoseconds = np.divmod(np.frombuffer(packed, np.int64), 10**9)
            recording.add(seconds + nanoseconds / 1e9, signals)


def _named_parts(message: Any) -> Iterator[tuple[str, Any]]:
    """Yield each joint or frame that a message names, and then the rest of the message.

    Their order may change, and several nodes may each publish some on one topic. So each has a clock of its own.
    """
    if not isinstance(message, dict):
        yield "", message
        return
    rest = dict(message)
    lists = {key: value for key, value in message.items() if isinstance(value, list | np.ndarray)}
    if key := next((key for key in ("name", "joint_names") if _are_names(lists.get(key, []))), None):
        names = rest.pop(key)
        # A trajectory's points lie along time, even where there are as many as joints.
        parallel = [one for one in lists if one not in (key, "points") and len(lists[one]) == len(names)]
        for index, name in enumerate(names):
            yield name, {one: lists[one][index] for one in parallel}
        rest = {one: value for one, value in rest.items() if one not in parallel}
    for field, label in (("transforms", "child_frame_id"), ("status", "name")):
        items = lists.get(field, []) if field in rest else []
        if len(items) and all(isinstance(item, dict) and isinstance(item.get(label), str) for item in items):
            for item in rest.pop(field):
                yield item[label], {one: value for one, value in item.items() if one != label}
    yield "", rest


def _are_names(values: Any) -> bool:
    return all(isinstance(value, str) and value for value in values) and 0 < len(set(values)) == len(values)
