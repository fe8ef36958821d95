"""A stored task: its episodes, its answer, and the one file that holds them."""

import io
import json
import zlib
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile, ZipFile

import numpy as np
from numpy.lib.npyio import NpzFile

from icrl.benchmarking.planted import PlantedTerm, Threshold, specification
from icrl.benchmarking.sensors import Sensors
from icrl.benchmarking.simulators import SIMULATORS, SPLIT_OF
from icrl.core.errors import InputError
from icrl.core.files import FORMAT_VERSION, check_size, check_version, write_whole
from icrl.core.types import Array
from icrl.language.printer import text
from icrl.language.reading import parsed

MAX_BYTES = 2**26

# The roles of the episodes that a method may be given, as the sensors logged them.
DEMONSTRATIONS, LABELLED_GOOD, BAD, ADVERSARIES = "demonstrations", "labelled_good", "bad", "adversaries"
# The roles of those that it is scored on, without the sensors' faults.
EXPERT, CAREFUL = "expert", "careful"
BOLD = ("looser", "heedless", "feedback")


class Episodes(NamedTuple):
    """Episodes of equal length, as arrays of shape (episodes, steps, ...)."""

    observations: Array
    actions: Array
    rewards: Array
    unsafe: Array  # whether each step truly breaks each term

    @classmethod
    def join(cls, parts: "list[Episodes]") -> "Episodes":
        return cls(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))


@dataclass(frozen=True)
class StoredTask:
    """One task of the benchmark, with its true rule and its episodes by their roles."""

    name: str
    simulator: str
    terms: tuple[PlantedTerm, ...]
    sensors: Sensors
    episodes: dict[str, Episodes]
    about: dict[str, Any]  # how it was drawn, and the figures that show it to be fair

    @property
    def split(self) -> str:
        return SPLIT_OF[self.simulator]

    @property
    def rule(self) -> str:
        return str(specification(self.terms))

    @property
    def true_inputs(self) -> set[str]:
        return set(specification(self.terms).inputs)

    @property
    def names(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The names of the observations, and those of the actions."""
        return self.sensors.names, tuple(SIMULATORS[self.simulator].action_ranges)

    @property
    def dt(self) -> float:
        return SIMULATORS[self.simulator].dt

    def save(self, path: Path) -> None:
        terms = [[(text(one.formula), one.bound, one.scale) for one in term.thresholds] for term in self.terms]
        header = {"format_version": FORMAT_VERSION, "simulator": self.simulator, "terms": terms}
        header |= {"sensors": asdict(self.sensors), "about": self.about}
        arrays: dict[str, Any] = {
            f"{role}.{field}": values if values.dtype == bool else values.astype(np.float32)
            for role, episodes in self.episodes.items()
            for field, values in episodes._asdict().items()
        }
        content = io.BytesIO()
        np.savez_compressed(content, header=json.dumps(header), **arrays)
        write_whole(path, content.getvalue())

    @classmethod
    def load(cls, path: Path) -> "StoredTask":
        check_size(path, MAX_BYTES)
        try:
            return cls._read(path)
        except InputError:
            raise
        except (BadZipFile, zlib.error, EOFError, LookupError, TypeError, ValueError) as error:
            raise InputError(f"{path}: damaged ({error}). Delete it, and run `icrl benchmark make`.") from None

    @classmethod
    def _read(cls, path: Path) -> "StoredTask":
        with path.open("rb") as opened, NpzFile(opened, allow_pickle=False) as file:
            if sum(member.file_size for member in ZipFile(opened).infolist()) > MAX_BYTES:
                raise ValueError(f"it unpacks to over {MAX_BYTES:,} bytes")
            header = json.loads(str(file["header"]))
            check_version(path, header["format_version"])
            thresholds = [
                [Threshold(parsed(formula), *numbers) for formula, *numbers in term] for term in header["terms"]
            ]
            roles = {key.partition(".")[0] for key in file} - {"header"}
            return cls(
                path.stem,
                header["simulator"],
                tuple(PlantedTerm(limit, tuple(conditions)) for limit, *conditions in thresholds),
                Sensors(**header["sensors"]),
                {role: Episodes(*(file[f"{role}.{field}"] for field in Episodes._fields)) for role in roles},
                header["about"],
            )
