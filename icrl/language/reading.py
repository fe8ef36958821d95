"""Read a whole rule, a `.rule` file, or a single formula that a user typed."""

from collections.abc import Collection, Mapping
from functools import lru_cache
from pathlib import Path

from icrl.core.errors import InputError
from icrl.core.files import read_bytes
from icrl.core.spaces import symbol
from icrl.language import tree
from icrl.language.parser import SECONDS, Parser
from icrl.language.specification import NOTHING, Input, Specification
from icrl.language.structure import is_condition
from icrl.language.tokens import Place, Token
from icrl.language.tree import Definitions, Node

SUFFIX = ".rule"
MAX_BYTES = 2**20  # of a file
MAX_TERMS = 256
MAX_DEFINITIONS = 256
MAX_ALL_PARTS = 100_000  # nodes in all terms, with their definitions written out


def is_rule_file(path: Path) -> bool:
    return path.suffix.lower() == SUFFIX and not path.is_dir()


def file_content(path: Path) -> str:
    try:
        return read_bytes(path, MAX_BYTES).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path}: is not UTF-8 text. Save it as UTF-8.") from None


def read_rule(path: Path) -> Specification:
    """Read a `.rule` file. An empty file is refused, since it is more likely a mistake than a rule with no terms."""
    content = file_content(path)
    rule = parse_rule(content, str(path))
    if rule == Specification() and NOTHING not in content.lower():
        raise InputError(f"{path}: holds no rule. Write a term on each line, such as: speed <= 20")
    return rule


def parse_rule(text: str, source: str = "the rule") -> Specification:
    """Parse a rule that has a statement on each line, or after each semicolon. `source` names the text in errors."""
    reader = _StatementReader()
    for number, line in enumerate(text.replace("\r\n", "\n").replace("\r", "\n").split("\n"), 1):
        parser = Parser(line, f"{source}, line {number}", reader.places, reader.definitions)
        while parser.peek().kind != "end":
            reader.read_statement(parser)
    return reader.checked()


class _StatementReader:
    """Collects a rule's statements, one at a time."""

    def __init__(self) -> None:
        self.terms: list[tuple[Node, Place]] = []
        self.definitions: dict[str, Node] = {}
        self.declared: dict[str, Input] = {}
        self.step: float | None = None
        self.places: dict[str, Place] = {}

    def read_statement(self, parser: Parser) -> None:
        first, second = parser.peek(), parser.peek(1)
        nothing_words = NOTHING.split()
        if [parser.peek(ahead).text for ahead in range(len(nothing_words))] == nothing_words:
            for _ in nothing_words:
                parser.take()
            parser.end()
        elif first.kind == "name" and second.text == "=":
            self._read_definition(parser)
        elif first.text == "input" and second.kind == "name":
            self._read_input(parser)
        elif first.text == "step" and second.kind == "number":
            self._read_step(parser)
        else:
            self.terms.append((parser.whole(), first.place))
        if len(self.terms) > MAX_TERMS or len(self.definitions) > MAX_DEFINITIONS:
            raise first.place.fault(f"a rule has at most {MAX_TERMS} terms and {MAX_DEFINITIONS} definitions.")

    def _new_name(self, token: Token) -> str:
        if token.text in self.definitions or token.text in self.declared:
            raise token.place.fault(f"'{token.text}' is defined or declared above. Keep one of the two.")
        if symbol(token.text) != token.text:
            raise token.place.fault(f"'{token.text}' cannot be a name. Choose another.")
        self.places.setdefault(token.text, token.place)
        return token.text

    def _read_definition(self, parser: Parser) -> None:
        name = self._new_name(parser.take())
        parser.take()  # the =
        self.definitions[name] = parser.whole()

    def _read_input(self, parser: Parser) -> None:
        """Read `input NAME [UNIT] from LOW to HIGH`, in which the unit and the range are optional."""
        parser.take()
        name, ends = self._new_name(parser.take()), None
        unit = parser.take().text[1:-1].strip() if parser.peek().kind == "unit" else None
        if parser.takes("from"):
            low, word = parser.number(), parser.peek()
            if not parser.takes("to") or (high := parser.number()) < low:
                raise word.place.fault("write a range from its lower end to its higher, as in: from 0 to 40")
            ends = low, high
        parser.end()
        self.declared[name] = Input(unit or None, ends)

    def _read_step(self, parser: Parser) -> None:
        place, seconds = parser.take().place, parser.number()
        if self.step is not None or seconds <= 0:
            raise place.fault("a rule has one step, of over 0 seconds.")
        parser.takes(*SECONDS)
        parser.end()
        self.step = seconds

    def checked(self) -> Specification:
        """Return the rule, after the checks that need all of its statements."""
        rule = Specification(
            tuple(term for term, _ in self.terms), self.definitions, self.declared, self.step, self.places
        )
        for name in self.definitions:
            rule.check_size(tree.Name(name))
        parts = 0
        for term, place in self.terms:
            rule.check_size(term)
            parts += sum(1 for _ in tree.walk(term, self.definitions))
            if parts > MAX_ALL_PARTS:
                raise place.fault(f"up to here, the terms have over {MAX_ALL_PARTS:,} parts. Shorten them.")
            if not is_condition(term, self.definitions):
                raise place.fault("this compares nothing. Write a term, such as: speed <= 20")
            if not tree.inputs(term, self.definitions):
                raise place.fault("this term uses no input, so no step could change it.")
        return rule


@lru_cache(maxsize=4096)
def parsed(formula: str) -> Node:
    """Parse a formula that this package wrote. A user's goes through `checked_formula`."""
    return Parser(formula, groups=False).whole()


def checked_formula(typed: str, names: Collection[str], definitions: Definitions, constant: bool = False) -> Node:
    """Parse a user's formula or condition on the inputs `names`, and write its groups out.

    One that uses no input is refused, unless `constant` allows it.
    """
    parser = Parser(" ".join(typed.split()))
    typed_node = parser.whole()
    if parser.peek().kind != "end":
        raise parser.peek().place.fault("give one formula here.")
    alone = Specification((typed_node,), definitions, places=parser.places)
    alone.check_size(typed_node)
    [node] = alone.only(alone.terms).finished().on(names).terms
    if not (constant or tree.inputs(node, definitions)):
        raise InputError(f"'{typed}' uses no input. Write arithmetic on them, such as gap/speed.")
    return node


def checked_features(
    features: Mapping[str, str], names: Collection[str], known: Definitions | None = None, constants: bool = False
) -> dict[str, Node]:
    """Parse a user's named formulas, and return them after the `known` definitions.

    Each may use the inputs `names`, and the definitions before it.
    """
    if len(features) > MAX_DEFINITIONS:
        raise InputError(f"there are {len(features)} features, over the limit of {MAX_DEFINITIONS}. Give fewer.")
    checked = dict(known or {})
    for typed, formula in features.items():
        name = typed.strip().lower()
        if symbol(name) != name:
            raise InputError(f"the feature's name '{typed}' is not letters, digits and _, with a letter first.")
        others = {other: one for other, one in checked.items() if other != name}
        try:
            node = checked_formula(formula, names, others, constants)
        except InputError as error:
            raise InputError(f"feature '{name}': {error}") from None
        if name in names or checked.get(name, node) != node:
            raise InputError(f"the feature's name '{typed}' is taken. Choose another.")
        checked[name] = node
    return checked
