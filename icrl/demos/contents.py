"""Hand each kind of file to its reader."""

import re
from collections.abc import Iterator
from pathlib import Path

from icrl.core.errors import InputError
from icrl.core.files import FORMAT_VERSION, check_size, check_version, read_bytes
from icrl.demos import binary_files, formats, minari_sets, names, pickles, stored
from icrl.demos.data import MAX_BYTES, Demos
from icrl.demos.folders import HDF5, PICKLES, RecordingPaths, Signature, is_table, stem_of
from icrl.demos.log_settings import BY_FILE, MonitoredLogSettings
from icrl.demos.messages import naming_damage, naming_file
from icrl.demos.table import Table
from icrl.settings.columns import ColumnSettings

MAX_PICKLE_BYTES = 2**26
ANY_SIZE = 2**63  # bytes
PEEKED_CELLS = 10_000  # that are read of a file to find out which signals it has

Content = Demos | dict[str, Table]  # tables by their topics


def place_of(recording: RecordingPaths) -> Path:
    """Return the path that stands for a recording in a message: its file, or the folder of its files."""
    return recording[0] if len(recording) == 1 else recording[0].parent


def content_of(recording: RecordingPaths, settings: ColumnSettings) -> Content:
    """Read all the files of one recording."""
    if len(recording) == 1:
        return _content(recording[0], settings)
    # The words that all the files' names begin with are the recording's name, and the rest names the topic.
    words = [re.split(r"[-_. ]", stem_of(file)) for file in recording]
    shared = 0
    while shared < min(map(len, words)) - 1 and len({one[shared] for one in words}) == 1:
        shared += 1
    tables = {}
    for file, own in zip(recording, words, strict=True):
        topic = "_".join(own[shared:])
        with naming_file(Path(file.name)):
            tables[file.name if topic in tables else topic] = next(tables_in(file, settings, None))
    return tables


def signature_of(file: Path, settings: ColumnSettings) -> Signature:
    """Return the names of a file's signals, or None if it cannot be one topic of a larger recording."""
    inputs = settings.needed if isinstance(settings, MonitoredLogSettings) else settings.observation
    if not is_table(file) or BY_FILE in settings.split or "value" in inputs:
        return None
    from icrl.demos.streams import clock_column

    try:
        table = next(tables_in(file, settings, PEEKED_CELLS))
    except InputError:
        return None  # reading it names the fault
    if (clock := clock_column(table, settings)) is None:
        return None
    columns = [table.bare_name(name) for name in table.columns if name not in (clock, *settings.episode)]
    not_signals = [names.ABOUT_THE_SAMPLE, names.EPISODE, names.STEP, names.DOUBTFUL_CLOCK]
    if "value" in columns:
        not_signals += [names.QUALITY, names.UNIT]
    return frozenset(name for name in columns if not any(kind.fullmatch(name) for kind in not_signals))


def tables_in(file: Path, settings: ColumnSettings, piece_cells: int | None) -> Iterator[Table]:
    """Yield a file's table, in pieces of about `piece_cells` cells if that is given. A workbook comes whole."""
    from icrl.demos import text_files  # imported late, so that icrl's own files load sooner

    suffix = file.suffix.lower()
    check_size(file, MAX_BYTES if piece_cells is None or suffix == ".xlsx" else ANY_SIZE)
    with naming_damage(f"{suffix} file"):
        if suffix == ".xlsx":
            yield text_files.read_workbook(file, settings)
        elif suffix == ".parquet":
            from icrl.demos.parquet_files import read_parquet

            yield from read_parquet(file, piece_cells)
        else:
            yield from text_files.read_csv(file, settings, piece_cells)


def _content(file: Path, settings: ColumnSettings) -> Content:
    if is_table(file):
        return {"": next(tables_in(file, settings, None))}
    with naming_damage(f"{file.suffix.lower()} file"):
        if minari_sets.is_minari(file):
            return minari_sets.read_minari(file, closing=isinstance(settings, MonitoredLogSettings))
        if kind := formats.format_of(file):
            return {str(at): table for at, table in enumerate(formats.read(kind, file))}
        return _arrays(file, settings)


def _arrays(file: Path, settings: ColumnSettings) -> Content:
    suffix, warnings = file.suffix.lower(), list[str]()
    check_size(file, MAX_BYTES)
    if suffix in PICKLES:
        found = pickles.read_pickle(read_bytes(file, MAX_PICKLE_BYTES), settings.observed, warnings)
    elif suffix in HDF5:
        found = binary_files.read_hdf5(file, warnings)
    else:
        found = binary_files.read_npz(file, warnings)
        check_version(file, found.get("format_version", FORMAT_VERSION))
        found = stored.from_npz(found) if "format_version" in found else found
    if isinstance(found, Demos):
        return found
    from icrl.demos import arrays

    return {"": arrays.table_of(found, settings, warnings)}
