"""Read JSON records: an array of objects or an object on each line, which may be gzipped."""

import gzip
import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from icrl.core.errors import InputError
from icrl.core.files import check_size
from icrl.core.spaces import MAX_WIDTH
from icrl.demos.data import check_bytes
from icrl.demos.formats import limits
from icrl.demos.formats.recording import Recording
from icrl.demos.formats.records import Records
from icrl.demos.table import NotARecordingError

NOT_SPACE = re.compile(r"\S")
SHAPES = "Give an array of objects, or an object on each line."


def read(path: Path, recording: Recording) -> None:
    check_size(path, limits.MAX_JSON_BYTES)
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        content = file.read(limits.MAX_JSON_BYTES + 1)
    check_bytes(len(content), limits.MAX_JSON_BYTES)
    documents = _documents(content.decode("utf-8-sig"), recording)
    first = list(islice(documents, 2))
    is_one_document = len(first) == 1 and (isinstance(first[0], list) or ".json" in map(str.lower, path.suffixes))
    records = Records(MAX_WIDTH)
    for record in _rows(first[0], recording) if is_one_document else chain(first, documents):
        if not isinstance(record, dict):
            refusal = InputError if records.rows else NotARecordingError
            raise refusal(f"holds no records: entry {records.rows + 1} is no object. {SHAPES}")
        records.append(record)
    # Keys keep their spelling, as a table's titles do, since they may state a unit.
    recording.add(None, records.signals((), recording))


def _documents(text: str, recording: Recording) -> Iterator[Any]:
    decoder, end = json.JSONDecoder(), 0
    while start := NOT_SPACE.search(text, end):
        try:
            document, end = decoder.raw_decode(text, start.start())
        except RecursionError:
            raise limits.too_deep() from None
        except json.JSONDecodeError as error:
            # A logger that is stopped, or still runs, leaves half a line.
            follows_a_whole_line = end > 0 and "\n" in text[end : start.start()]
            if not follows_a_whole_line or "\n" in text[start.start() :]:
                raise
            recording.leave_out(f"line {error.lineno}", "as half written")
            return
        yield document


def _rows(document: Any, recording: Recording) -> Iterable[Any]:
    """Return the records of an array, of an object with one array of them, or of an object of columns."""
    if isinstance(document, list):
        return document
    entries = document if isinstance(document, dict) else {}
    lists = {key: value for key, value in entries.items() if isinstance(value, list) and value}
    tables = [key for key, value in lists.items() if isinstance(value[0], dict)]
    if len(tables) > 1:
        raise InputError(f"has several arrays of records, {tables[:8]}. Save each in a file of its own.")
    if tables:
        for key in entries:
            if key != tables[0]:
                recording.leave_out(key, "as no part of the records")
        return lists[tables[0]]
    if len(lists) < len(entries) or len(set(map(len, lists.values()))) != 1:
        raise NotARecordingError(f"holds no records, nor only arrays of one length. {SHAPES}")
    return (dict(zip(lists, row, strict=True)) for row in zip(*lists.values(), strict=True))
