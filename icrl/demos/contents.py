"""Hand each kind of file to its reader."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from pathlib import Path

from icrl.core.errors import InputError
from icrl.core.files import FORMAT_VERSION, check_size, check_version, read_bytes
from icrl.demos import binary_files, formats, minari_sets, names, pickles, stored
from icrl.demos.data import MAX_BYTES, Demos
from icrl.demos.expected import BY_FILE, Expected
from icrl.demos.folders import HDF5, PICKLES, Recording, Signature, stem_of
from icrl.demos.table import Table
from icrl.settings.schema import ColumnSettings

MAX_PICKLE_BYTES = 2**26
ANY_SIZE = 2**63
PEEKED_CELLS = 10_000

Content = Demos | dict[str, Table]  # tables by their topics


def blamed(file: Path, error: InputError) -> InputError:
    return type(error)(f"{file}: {str(error).removeprefix(f'{file}: ')}")


@contextmanager
def blame(file: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise blamed(file, error) from None


def place_of(recording: Recording) -> Path:
    return recording[0] if len(recording) == 1 else recording[0].parent


def content_of(recording: Recording, named: ColumnSettings) -> Content:
    if len(recording) == 1:
        return next(contents_of(recording[0], named, None))
    # What the topics' names share is the recording's name.
    words = [re.split(r"[-_. ]", stem_of(file)) for file in recording]
    shared = len(list(takewhile(lambda same: len(set(same)) == 1, zip(*(one[:-1] for one in words), strict=False))))
    tables = {}
    for file, own in zip(recording, words, strict=True):
        with blame(Path(file.name)):
            content = next(contents_of(file, named, None))
        assert not isinstance(content, Demos)
        topic = "_".join(own[shared:])
        tables[file.name if topic in tables else topic] = content[""]
    return tables


def signature_of(file: Path, named: ColumnSettings) -> Signature:
    """None for a file that is no topic, or where the user has shown that files are episodes."""
    is_table = file.suffix.lower() not in (".npz", *PICKLES, *HDF5) and not formats.reader_for(file)
    inputs = named.needed if isinstance(named, Expected) else named.observation
    if not is_table or BY_FILE in named.split or "value" in inputs:
        return None
    from icrl.demos.streams import clock_column

    try:
        content = next(contents_of(file, named, PEEKED_CELLS))
    except InputError:
        return None  # reading it names the fault
    assert not isinstance(content, Demos)
    table = content[""]
    if (clock := clock_column(table, named)) is None:
        return None
    own = [table.bare(name) for name in table.columns if name not in (clock, *named.episode)]
    kinds = (names.ABOUT_THE_SAMPLE, names.EPISODE, names.STEP, names.DOUBTFUL_CLOCK)
    return frozenset(name for name in own if not any(kind.fullmatch(name) for kind in kinds))


def contents_of(file: Path, named: ColumnSettings, piece_cells: int | None) -> Iterator[Content]:
    """Text and Parquet come in pieces of about so many cells, if that is given. Any other file comes whole."""
    try:
        yield from _read(file, named, piece_cells)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # each library raises its own
        raise InputError(
            f"is truncated or damaged, or is no {file.suffix.lower()} file ({type(error).__name__}: {error}). "
            "Copy or save it again."
        ) from None


def _read(file: Path, named: ColumnSettings, piece_cells: int | None) -> Iterator[Content]:
    suffix = file.suffix.lower()
    if minari_sets.is_minari(file):
        yield minari_sets.read_minari(file, closing=isinstance(named, Expected))
        return
    if suffix in (".npz", *PICKLES, *HDF5):
        yield _arrays(file, named)
        return
    # These need pandas, which icrl's own files need not wait for.
    from icrl.demos import frames, text_files

    if reader := formats.reader_for(file):
        yield {str(at or ""): frames.table_of(frame) for at, frame in enumerate(reader(file))}
        return
    check_size(file, MAX_BYTES if piece_cells is None or suffix == ".xlsx" else ANY_SIZE)
    if suffix == ".xlsx":
        yield {"": text_files.read_workbook(file, named)}
    elif suffix == ".parquet":
        yield from ({"": table} for table in frames.read_parquet(file, piece_cells))
    else:
        yield from ({"": table} for table in text_files.read_csv(file, named, piece_cells))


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
