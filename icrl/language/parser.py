"""From the tokens of a formula or a condition to its tree, by precedence climbing. No text is ever run as code."""

from functools import reduce

from icrl.core.errors import InputError, unknown
from icrl.language.operators import OPERATORS, Binding, functions
from icrl.language.tokens import Place, Token, tokens_of
from icrl.language.tree import HOLE, Call, Definitions, Name, Node, Number, call, children, is_group

MAX_CHARACTERS, MAX_DEPTH = 20_000, 100  # of a line
LARGEST_NUMBER = 1e300
SECONDS = ("s", "second", "seconds")
PREFIXES = {"never": "never", "not": "not", "-": "negative"}
HINTS = {
    "=": "A single = makes a definition. To compare, write ==, <= or >=.",
    ",": "Write decimals with a point, and each term on a line of its own.",
    ")": "It closes no bracket.",
    **dict.fromkeys(("if", "when", "while"), "Write `where` before a condition."),
    **dict.fromkeys("\"'", "A rule compares numbers. Give each mode a number, or a column of 0 and 1."),
}


class Parser:
    """Reads one line. `places` gets the place at which each name, and a `?`, first stands.

    Where an operator takes a plain number, it may be one of the `definitions` above this line.
    """

    def __init__(
        self,
        line: str,
        where: str = "",
        places: dict[str, Place] | None = None,
        definitions: Definitions | None = None,
        groups: bool = True,
    ) -> None:
        if len(line) > MAX_CHARACTERS:
            raise Place(where, line, 0).fault(f"this is over the limit of {MAX_CHARACTERS:,} characters. Shorten it.")
        self._tokens, self._at, self._depth = tokens_of(line, where, groups), 0, 0
        self._definitions = {} if definitions is None else definitions
        self.places = {} if places is None else places

    def peek(self, ahead: int = 0) -> Token:
        return self._tokens[min(self._at + ahead, len(self._tokens) - 1)]

    def take(self) -> Token:
        token = self.peek()
        self._at += 1
        return token

    def takes(self, *texts: str) -> bool:
        """Take the next token if it is one of these."""
        return self.peek().text in texts and bool(self.take())

    def end(self) -> None:
        """Of a statement, which a semicolon may part from the next."""
        if not (self.takes(";") or self.peek().kind == "end"):
            raise self._unexpected()

    def _unexpected(self) -> InputError:
        token = self.peek()
        usual = "An operator may be missing before it. Numbers take no units, and names no spaces."
        return token.place.fault(f"{token.text[:30]!r} is not expected here. {HINTS.get(token.text, usual)}")

    def number(self) -> float:
        sign = -1 if self.takes("-") else 1
        token = self.take()
        if token.kind != "number":
            raise token.place.fault("a number is expected here.")
        if float(token.text) >= LARGEST_NUMBER:
            raise token.place.fault("this number is too large.")
        return sign * float(token.text)

    def whole(self) -> Node:
        """A formula or a condition, up to the end of its statement."""
        start = self.peek().place
        node = self.expression()
        if _depth(node) > MAX_DEPTH:
            raise start.fault(f"this is nested over {MAX_DEPTH} levels deep. Shorten it.")
        for group in _loose_groups(node):
            raise self.places[group].fault(f"a group stands only inside a function such as min({group}).")
        self.end()
        return node

    def expression(self, least: int = Binding.NEVER) -> Node:
        """As far as the operators bind at least so tightly."""
        self._depth += 1
        if self._depth > 2 * MAX_DEPTH:  # brackets add to this, and not to the tree's depth
            raise self.peek().place.fault(f"this is nested over {MAX_DEPTH} levels deep. Shorten it.")
        node = self._prefixed()
        while (level := self._infix_level()) is not None and level >= least:
            if level == Binding.COMPARISON:
                node = self._comparisons(node)
            elif self.takes("within"):
                node = self._within(node)
            else:
                name = self.take().text
                node = call(name, node, self.expression(Binding.SIGN if level == Binding.POWER else level + 1))
        self._depth -= 1
        return node

    def _infix_level(self) -> Binding | None:
        word = self.peek().text
        if word == "within":
            return Binding.WHERE
        if word in OPERATORS and OPERATORS[word].binding != Binding.FUNCTION and 2 in OPERATORS[word].arguments:
            return OPERATORS[word].binding
        return None

    def _comparisons(self, left: Node) -> Node:
        """`1 < x < 2` is `1 < x and x < 2`."""
        found: list[Node] = []
        while self._infix_level() == Binding.COMPARISON:
            sign = self.take()
            if found and left == HOLE:
                raise sign.place.fault("a ? cannot stand between two comparisons. Write them apart, with `and`.")
            found.append(call(sign.text, left, left := self.expression(Binding.SUM)))
        return reduce(lambda first, second: call("and", first, second), found)

    def _within(self, response: Node) -> Node:
        seconds = self.expression(Binding.SUM)
        self.takes(*SECONDS)
        if not self.takes("where"):
            fault = "`within` takes seconds, and then what starts the wait, as in: shut within 5 where alarm > 0"
            raise self.peek().place.fault(fault)
        return call("<=", call("waiting", self.expression(Binding.OR), response), seconds)

    def _prefixed(self) -> Node:
        token = self.peek()
        is_negative_number = token.text == "-" and self.peek(1).kind == "number" and self.peek(2).text != "**"
        if token.kind == "number" or is_negative_number:
            return Number(self.number())
        if self.takes(*PREFIXES):
            name = PREFIXES[token.text]
            return call(name, self.expression(OPERATORS[name].binding))
        if self.takes("+"):
            return self.expression(Binding.SIGN)
        if self.takes("("):
            inner = self.expression()
            self._close(token)
            return inner
        if token.text == "?" or (token.kind == "name" and token.text not in ("and", "or")):
            self.take()
            if token.kind == "name" and self.peek().text == "(":
                return self._function(token)
            self.places.setdefault(token.text, token.place)
            return HOLE if token.text == "?" else Name(token.text)
        raise token.place.fault(f"a number, a name or a bracket is expected here. {_hint(token)}".strip())

    def _close(self, opening: Token) -> None:
        if not self.takes(")"):
            raise (
                opening.place.fault("this bracket is never closed.")
                if self.peek().kind == "end"
                else self._unexpected()
            )

    def _function(self, token: Token) -> Call:
        name, opening = token.text, self.take()
        if name not in functions():
            raise token.place.fault(str(unknown("function", name, functions())))
        arguments, commas = [self.expression()], []
        while self.peek().text == ",":
            commas.append(self.take().place)
            arguments.append(self.expression())
        self._close(opening)
        _check_commas(commas)
        if OPERATORS[name].numbers is not None:
            arguments[1:] = [
                self._definitions.get(one.name, one) if isinstance(one, Name) else one for one in arguments[1:]
            ]
        if fault := _wrong_arguments(name, arguments):
            raise token.place.fault(fault)
        return call(name, *arguments)


def _hint(token: Token) -> str:
    if token.kind == "end" or token.text in ("and", "or"):
        return "A statement must stand whole on one line."
    return HINTS.get(token.text, "")


def _check_commas(commas: list[Place]) -> None:
    """In `min(gap, 20,5)`, the comma that is typed unlike the other is likely a decimal one."""
    if any(line[column + 1 : column + 2].isspace() for _, line, column in commas):
        for place in commas:
            if place.line[place.column - 1].isdigit() and place.line[place.column + 1 : place.column + 2].isdigit():
                raise place.fault("write decimals with a point, or put a space after a comma that parts two values.")


def _wrong_arguments(name: str, arguments: list[Node]) -> str | None:
    operator, count = OPERATORS[name], len(arguments)
    if count not in operator.arguments:
        return f"{name} does not take {count} argument{'s' * (count != 1)}."
    numbers = [one.value for one in arguments[1:] if isinstance(one, Number)]
    if operator.numbers is None:
        return None
    if len(numbers) + arguments[1:].count(HOLE) < count - 1:
        return f"{name} takes plain numbers after its first argument."
    return operator.numbers(numbers) if len(numbers) == count - 1 else None


def _depth(node: Node) -> int:
    """Without recursion, since a long sum is a deep tree."""
    depth, level = 0, [node]
    while level and depth <= MAX_DEPTH:
        depth, level = depth + 1, [child for one in level for child in children(one)]
    return depth


def _loose_groups(node: Node) -> list[str]:
    if isinstance(node, Name):
        return [node.name] if is_group(node) else []
    if isinstance(node, Number) or node == HOLE or OPERATORS[node.operator].folds:
        return []
    return [group for child in node.arguments for group in _loose_groups(child)]
