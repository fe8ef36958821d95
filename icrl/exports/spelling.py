"""A user's names and text, in a form that cannot mean anything else in a generated file."""

import re
from collections.abc import Collection, Iterable, Sequence

from icrl.language.operators import OPERATORS
from icrl.language.printer import number_text, text
from icrl.language.specification import Specification

PORTS = ("dt", "state", "verdict", "margins", "next_state")  # what a CasADi or ONNX function has beside the inputs


def identifiers(names: Sequence[str], reserved: Collection[str]) -> dict[str, str]:
    """Each name in ASCII. One that is reserved, or that would then be another's, gets a trailing underscore."""
    spelled: dict[str, str] = {}
    taken = {*reserved, *names}
    for name in names:
        own = re.sub(r"[^a-z0-9_]", lambda found: f"u{ord(found[0]):04x}", name)
        if own.startswith("__"):  # such names are a C compiler's
            own = "in" + own
        while own in reserved or (own != name and own in taken):
            own += "_"
        taken.add(own)
        spelled[name] = own
    return spelled


def harmless(line: str) -> str:
    """Printable ASCII for a line's comment. In C a backslash, or the trigraph for one, would join the next line."""
    return re.sub(r"[^ -~]|[\\?]", lambda found: f"<U+{ord(found[0]):04X}>", line)


def commented(lines: Iterable[str], mark: str) -> list[str]:
    return [f"{mark} {harmless(line)}".rstrip() for line in lines]


def about_input(rule: Specification, name: str, spelled: str) -> str:
    """A comment on an input: its name in the rule if that had to change, its unit and its range."""
    notes = [name] if spelled != name else []
    declared = rule.declared.get(name)
    if declared and declared.unit:
        notes.append(f"[{declared.unit}]")
    if declared and declared.range:
        low, high = declared.range
        notes.append(f"from {number_text(low)} to {number_text(high)}")
    if name not in rule.inputs:
        notes.append("(in no term: give NaN if you lack it)")
    return " ".join(notes)


def heading(rule: Specification) -> list[str]:
    """The rule in its own language, with its terms numbered as its margins are."""
    lines = ["Written by `icrl export`. To change it, change the rule and export it again.", ""]
    lines += [f"  {name} = {text(node)}" for name, node in rule.definitions.items()]
    lines += [f"  term {at}: {text(term)}" for at, term in enumerate(rule.terms)]
    if rule.step and any(not OPERATORS[one.operator].clocked for one in rule.memories):
        lines += ["", f"It counts steps, and is meant for one every {number_text(rule.step)} s."]
    return lines
