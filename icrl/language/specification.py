"""A whole rule as a tree: its terms, the definitions that they use, and what it knows of its inputs."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from icrl.core.errors import InputError, unknown
from icrl.core.spaces import NO_ACTION, Spaces, input_name, symbol
from icrl.core.types import Array
from icrl.language import tree
from icrl.language.operators import OPERATORS
from icrl.language.printer import number_text, text
from icrl.language.structure import memories
from icrl.language.tokens import Place
from icrl.language.tree import HOLE, Call, Definitions, Name, Node, Number

NOTHING = "nothing is forbidden"
CONSTANTS = {"pi": math.pi, "true": 1.0, "false": 0.0}  # unless an input or a definition has the name
MAX_PARTS = 10_000  # nodes of a term, with its definitions and groups written out
MAX_LEVELS = 100  # of the same tree
BEYOND = 0.5  # of the range that a rule was learned on. A step that lies further outside that range is unknown.
SAME_RATE = 0.05  # the share by which two time steps may differ


@dataclass(frozen=True)
class Input:
    """What an `input` line declares."""

    unit: str | None = None
    range: tuple[float, float] | None = None  # outside it, the rule allows nothing


def _widened(low: float, high: float) -> tuple[float, float]:
    """Widen a range by `BEYOND` on each side, and round it outwards. One of no width gets a tenth of its value."""
    room = BEYOND * (high - low)
    if not room:
        room = 0.1 * abs(high) or 0.1
    digits = 1 - math.floor(math.log10(room))
    half = 0.5 * 10.0**-digits
    return round(low - room - half, digits) + 0.0, round(high + room + half, digits) + 0.0


@dataclass(frozen=True)
class Specification:
    """A rule in the rule language. A step is allowed where it keeps every term."""

    terms: tuple[Node, ...] = ()
    definitions: Definitions = field(default_factory=dict)
    declared: Mapping[str, Input] = field(default_factory=dict)
    step: float | None = None  # seconds from row to row in the data that it is meant for
    places: Mapping[str, Place] = field(default_factory=dict, compare=False, repr=False)  # of names in its text

    def __str__(self) -> str:
        """Write the definitions and the terms on one line."""
        return "; ".join(self._statements())

    def _statements(self) -> list[str]:
        defined = [f"{name} = {text(node)}" for name, node in self.definitions.items()]
        return defined + (list(map(text, self.terms)) or [NOTHING])

    def file_text(self) -> str:
        """Write the whole rule as a `.rule` file holds it."""
        lines = self._statements()
        if self.step is not None:
            lines += [
                "",
                "# The time from row to row, where a step comes without one.",
                f"step {number_text(self.step)} s",
            ]
        if self.declared:
            lines += ["", "# Where an input leaves its range, a step is unknown unless it is forbidden."]
        for name, one in self.declared.items():
            ends = "" if one.range is None else " from {} to {}".format(*map(number_text, one.range))
            unit = f" [{one.unit}]" if one.unit else ""
            lines.append(f"input {name}{unit}{ends}")
        return "\n".join(lines) + "\n"

    @cached_property
    def _nodes(self) -> list[Node]:
        return [node for term in self.terms for node in tree.walk(term, self.definitions)]

    @cached_property
    def inputs(self) -> list[str]:
        """The inputs that the terms use, in the order in which they first come."""
        names = dict.fromkeys(node.name for node in self._nodes if isinstance(node, Name))
        return [name for name in names if name not in self.definitions]

    @cached_property
    def memories(self) -> list[Call]:
        """The terms' calls of temporal operators."""
        return list(dict.fromkeys(one for term in self.terms for one in memories(term, self.definitions)))

    @property
    def units(self) -> dict[str, str]:
        return {name: one.unit for name, one in self.declared.items() if one.unit}

    @property
    def is_clocked(self) -> bool:
        return any(OPERATORS[one.operator].clocked for one in self.memories)

    @cached_property
    def row_counts(self) -> list[Call]:
        """The calls that count rows, so that their values depend on the sample rate."""
        return [one for one in self.memories if not OPERATORS[one.operator].clocked and one.operator != "previous"]

    @property
    def has_holes(self) -> bool:
        """Whether any term has a `?`."""
        return HOLE in self._nodes

    def time_step(self, dt: float | None, whose: str = "the task") -> float:
        """Return the duration of a step, for data whose steps take `dt` seconds or that have no clock."""
        is_other_rate = dt and self.step and abs(dt - self.step) > SAME_RATE * self.step
        if is_other_rate and self.row_counts:
            raise InputError(
                f"{text(self.row_counts[0])} counts rows of {self.step:g} s, and those of {whose} take {dt:g} s. "
                "Write the term with rate, integral or elapsed, which run on the clock, or resample."
            )
        return dt or self.step or 1.0

    def learned_on(self, spaces: Spaces, rows: Array, units: Mapping[str, str]) -> "Specification":
        """Declare each input's unit, and its widened range in these rows, unless the rule already does."""
        declared = {}
        for name, low, high in zip(spaces.input_names, rows.min(0), rows.max(0), strict=True):
            own = self.declared.get(symbol(name), Input())
            unit = own.unit or re.sub(r"[][#\s]+", " ", units.get(name, "")).strip() or None
            declared[symbol(name)] = Input(unit, own.range or _widened(float(low), float(high)))
        declared.pop(NO_ACTION, None)
        return replace(self, declared={**self.declared, **declared}, step=spaces.dt or self.step)

    def in_names_of(self, names: Collection[str], units: Mapping[str, str]) -> "Specification":
        """Rename the rule's inputs to a log's. A rule may say `speed` for the column `Speed (m/s)`, or `speed_m_s`."""
        with_unit = {symbol(name.removesuffix(f"_{input_name(unit)}")): symbol(name) for name, unit in units.items()}
        stem_counts = Counter(symbol(name.removesuffix(f"_{input_name(units.get(name, ''))}")) for name in names)
        new_names = {
            stem: name for stem, name in with_unit.items() if stem_counts[stem] == 1 and stem not in self.definitions
        }

        def renamed(node: Node) -> Node:
            return Name(new_names.get(node.name, node.name)) if isinstance(node, Name) else node

        return replace(
            self,
            terms=tuple(tree.rewritten(term, renamed) for term in self.terms),
            definitions={name: tree.rewritten(node, renamed) for name, node in self.definitions.items()},
            declared={new_names.get(name, name): one for name, one in self.declared.items()},
        )

    def only(self, terms: Collection[Node]) -> "Specification":
        """Return the rule with only these terms, and only the definitions that they use."""
        used = {name for term in terms for name in tree.names(term, self.definitions)}
        definitions = {name: node for name, node in self.definitions.items() if name in used}
        return replace(self, terms=tuple(terms), definitions=definitions)

    def joined(self, other: "Specification") -> "Specification":
        """Return the rule with the other's terms after its own."""
        for name in self.definitions.keys() & other.definitions.keys():
            if self.definitions[name] != other.definitions[name]:
                raise other.fault(name, f"'{name}' is already defined as {text(self.definitions[name])}. Rename one.")
        return Specification(
            (*self.terms, *(term for term in other.terms if term not in self.terms)),
            {**self.definitions, **other.definitions},
            {**self.declared, **other.declared},
            other.step or self.step,
            {**self.places, **other.places},
        )

    def fault(self, name: str, message: str) -> InputError:
        """Return an error that points at this name, if the rule came from a text."""
        return self.places[name].fault(message) if name in self.places else InputError(message)

    def finished(self) -> "Specification":
        """Return the rule itself, or raise an error if it still has a `?` to fit."""
        if self.has_holes:
            raise self.fault("?", "this ? has no value yet. Write a number, or fit it with `icrl infer --rule`.")
        return self

    def on(self, names: Collection[str], whose: str = "") -> "Specification":
        """Bind the rule to data with these inputs: write out its groups, and check that it has every input it uses.

        `whose` names the data in an error.
        """
        known = list(dict.fromkeys([*self.declared, *names]))
        used = self.only(self.terms).definitions
        for name, node in self.definitions.items():
            looks_like_a_comparison = name not in used or not tree.inputs(node, self.definitions)
            if name in names and looks_like_a_comparison:
                raise self.fault(name, f"'{name}' is an input, and a single = defines it anew. To compare, write ==.")

        def written_out(node: Node) -> Node:
            if isinstance(node, Name) and node.name in CONSTANTS.keys() - {*known, *self.definitions}:
                return Number(CONSTANTS[node.name])
            if isinstance(node, Call) and node != HOLE and OPERATORS[node.operator].folds:
                members = tuple(one for argument in node.arguments for one in self._members(argument, known))
                node = Call(node.operator, members)
                self.check_size(node)
            return node

        bound = replace(
            self,
            terms=tuple(tree.rewritten(term, written_out) for term in self.terms),
            definitions={name: tree.rewritten(node, written_out) for name, node in self.definitions.items()},
        )
        for term in bound.terms:
            bound.check_size(term)
        if missing := [name for name in bound.inputs if name not in names]:
            name = missing[0]
            lacks = f"{whose} lacks the input {name}, which the rule needs: " if whose else ""
            raise self.fault(name, f"{lacks}{unknown('input', name, [*list(names)[:200], *self.definitions])}")
        return bound

    def _members(self, argument: Node, names: Collection[str]) -> Iterator[Node]:
        """Yield the argument once for each member of its group.

        Several groups in it are paired by what the star matches.
        """
        groups = [name for name in tree.names(argument, {}) if "*" in name]
        if not groups:
            yield argument
        for key in dict.fromkeys(key for group in groups for key in self._star_matches(group, names)):
            members: dict[Node, Node] = {Name(group): Name(group.replace("*", key)) for group in groups}
            yield tree.rewritten(argument, lambda node: members.get(node, node))  # noqa: B023 - used at once

    def _star_matches(self, group: str, names: Collection[str]) -> list[str]:
        """Return what the group's star stands for in each of the names that fit it."""
        head, _, tail = group.partition("*")
        fitting = (name for name in names if len(name) >= len(group) and name not in self.definitions)
        keys = [
            name[len(head) : len(name) - len(tail)] for name in fitting if name.startswith(head) and name.endswith(tail)
        ]
        if not keys:
            raise self.fault(group, f"no input fits {group}. Check the name, or list its members in `input` lines.")
        return keys

    def check_size(self, node: Node) -> None:
        """Refuse a node that is too large once written out. Definitions that use each other could grow without end."""
        levels, parts, level = 0, 0, [node]
        while level:
            levels, parts = levels + 1, parts + len(level)
            if levels > MAX_LEVELS or parts > MAX_PARTS:
                name = next(iter(tree.names(node, {})), "")
                limits = f"{MAX_PARTS:,} parts or {MAX_LEVELS} levels"
                raise self.fault(name, f"written out, this has over {limits}, or is defined by itself. Shorten it.")
            defined = [
                self.definitions[one.name] for one in level if isinstance(one, Name) and one.name in self.definitions
            ]
            level = defined + [child for one in level for child in tree.children(one)]
