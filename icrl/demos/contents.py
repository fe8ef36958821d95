"""Hand each kind of file to its reader."""

import re
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path

from icrl.core.errors import InputError
from icrl.core.files import FORMAT_VERSION, check_size, check_version, read_bytes
from icrl.demos import binary_files, formats, minari_sets, names, pickles, stored
from icrl.demos.data import MAX_BYTES, Demos
from icrl.demos.folders import HDF5, PICKLES, Recording, Signature, is_table, stem_of
from icrl.demos.log_settings import BY_FILE, MonitoredLogSettings
from icrl.demos.messages import naming_damage, naming_file
from icrl.demos.table import Table
from icrl.settings.columns import ColumnSettings

MAX_PICKLE_BYTES = 2**26
ANY_SIZE = 2**63
PEEKED_CELLS = 10_000

Content = Demos | dict[str, Table]  # tables by their topics


def place_of(recording: Recording) -> Path:
    return recording[0] if len(recording) == 1 else recording[0].parent


def content_of(recording: Recording, named: ColumnSettings) -> Content:
    if len(recording) == 1:
        return _content(recording[0], named)
    # What the topics' names share is the recording's name.
    words = [re.split(r"[-_. ]", stem_of(file)) for file in recording]
    shared = len(list(takewhile(lambda same: len(set(same)) == 1, zip(*(one[:-1] for one in words), strict=False))))
    tables = {}
    for file, own in zip(recording, words, strict=True):
        topic = "_".join(own[shared:])
        with naming_file(Path(file.name)):
            tables[file.name if topic in tables else topic] = next(tables_in(file, named, None))
    return tables


def signature_of(file: Path, named: ColumnSettings) -> Signature:
    """None for a file that is no topic, or where the user has shown that files are episodes."""
    inputs = named.needed if isinstance(named, MonitoredLogSettings) else named.observation
    if not is_table(file) or BY_FILE in named.split or "value" in inputs:
        return None
    from icrl.demos.streams import clock_column

    try:
        table = next(tables_in(file, named, PEEKED_CELLS))
    except InputError:
        return None  # reading it names the fault
    if (clock := clock_column(table, named)) is None:
        return None
    own = [table.bare(name) for name in table.columns if name not in (clock, *named.episode)]
    kinds = [names.ABOUT_THE_SAMPLE, names.EPISODE, names.STEP, names.DOUBTFUL_CLOCK]
    kinds += (names.QUALITY, names.UNIT) if "value" in own else ()
    return frozenset(name for name in own if not any(kind.fullmatch(name) for kind in kinds))


def tables_in(file: Path, named: ColumnSettings, piece_cells: int | None) -> Iterator[Table]:
    """Text and Parquet come in pieces of about so many cells, if that is given. A workbook comes whole."""
    from icrl.demos import text_files  # which icrl's own files need not wait for

    suffix = file.suffix.lower()
    check_size(file, MAX_BYTES if piece_cells is None or suffix == ".xlsx" else ANY_SIZE)
    with naming_damage(f"{suffix} file"):
        if suffix == ".xlsx":
            yield text_files.read_workbook(file, named)
        elif suffix == ".parquet":
            from icrl.demos.parquet_files import read_parquet

            yield from read_parquet(file, piece_cells)
        else:
            yield from text_files.read_csv(file, named, piece_cells)


def _content(file: Path, named: ColumnSettings) -> Content:
    if is_table(file):
        return {"": next(tables_in(file, named, None))}
    with naming_damage(f"{file.suffix.lower()} file"):
        if minari_sets.is_minari(file):
            return minari_sets.read_minari(file, closing=isinstance(named, MonitoredLogSettings))
        if kind := formats.format_of(file):
            return {str(at): table for at, table in enumerate(formats.read(kind, file))}
        return _arrays(file, named)


def _arrays(file: Path, named: ColumnSettings) -> Content:
    suffix, said = file.suffix.lower(), list[str]()
    check_size(file, MAX_BYTES)
    if suffix in PICKLES:
        found = pickles.read_pickle(read_bytes(file, MAX_PICKLE_BYTES), named.observed, said)
    elif suffix in HDF5:
        found = binary_files.read_hdf5(file, said)
    else:
        found = binary_files.read_npz(file, said)
        check_version(file, found.get("format_version", FORMAT_VERSION))
        found = stored.from_npz(found) if "format_version" in found else found
    if isinstance(found, Demos):
        return found
    from icrl.demos import arrays

    return {"": arrays.table_of(found, named, said)}
