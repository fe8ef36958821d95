"""Parse the tokens of a formula or a condition into a tree, by precedence climbing. No text is ever run as code."""

from functools import reduce

from icrl.core.errors import InputError, unknown
from icrl.language.operators import OPERATORS, Binding, functions
from icrl.language.tokens import Place, Token, tokens_of
from icrl.language.tree import HOLE, Call, Definitions, Name, Node, Number, call, children, is_group

MAX_CHARACTERS = 20_000  # of a line
MAX_DEPTH = 100  # levels of a tree
LARGEST_NUMBER = 1e300
SECONDS = ("s", "second", "seconds")
PREFIXES = {"never": "never", "not": "not", "-": "negative"}
# What to tell a user who wrote this token where it cannot stand.
HINTS = {
    "=": "A single = makes a definition. To compare, write ==, <= or >=.",
    ",": "Write decimals with a point, and each term on a line of its own.",
    ")": "It closes no bracket.",
    **dict.fromkeys(("if", "when", "while"), "Write `where` before a condition."),
    **dict.fromkeys("\"'", "A rule compares numbers. Give each mode a number, or a column of 0 and 1."),
}


class Parser:
    """Parses one line of a rule.

    The place at which each name, and the first `?`, stands is recorded in `places`, for later error messages. Where an
    operator takes a plain number, the name of one of the `definitions` above this line may stand for it.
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
        self._tokens = tokens_of(line, where, groups)
        self._position = self._depth = 0
        self._definitions = {} if definitions is None else definitions
        self.places = {} if places is None else places

    def peek(self, ahead: int = 0) -> Token:
        return self._tokens[min(self._position + ahead, len(self._tokens) - 1)]

    def take(self) -> Token:
        token = self.peek()
        self._position += 1
        return token

    def takes(self, *texts: str) -> bool:
        """Take the next token if it is one of these, and return whether it was."""
        if self.peek().text not in texts:
            return False
        self.take()
        return True

    def end(self) -> None:
        """Check that the statement ends here, with the line or with a semicolon."""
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
        """Parse a formula or a condition, up to the end of its statement."""
        start = self.peek().place
        node = self.expression()
        if _depth(node) > MAX_DEPTH:
            raise start.fault(f"this is nested over {MAX_DEPTH} levels deep. Shorten it.")
        if groups := _misplaced_groups(node):
            raise self.places[groups[0]].fault(f"a group stands only inside a function such as min({groups[0]}).")
        self.end()
        return node

    def expression(self, weakest: int = Binding.NEVER) -> Node:
        """Parse an expression, and stop before the first operator that binds less tightly than `weakest`."""
        self._depth += 1
        if self._depth > 2 * MAX_DEPTH:  # brackets add to this, and not to the tree's depth
            raise self.peek().place.fault(f"this is nested over {MAX_DEPTH} levels deep. Shorten it.")
        node = self._operand()
        while (binding := self._infix_binding()) is not None and binding >= weakest:
            if binding == Binding.COMPARISON:
                node = self._comparisons(node)
            elif self.takes("within"):
                node = self._within(node)
            else:
                name = self.take().text
                # A power groups to the right and may have a signed exponent. All others group to the left.
                right = self.expression(Binding.SIGN if binding == Binding.POWER else binding + 1)
                node = call(name, node, right)
        self._depth -= 1
        return node

    def _infix_binding(self) -> Binding | None:
        """Return how tightly the next token binds, or None if it is not an operator between two operands."""
        word = self.peek().text
        if word == "within":
            return Binding.WHERE
        if word in OPERATORS and OPERATORS[word].binding != Binding.FUNCTION and 2 in OPERATORS[word].arguments:
            return OPERATORS[word].binding
        return None

    def _comparisons(self, left: Node) -> Node:
        """Parse a chain of comparisons: `1 < x < 2` becomes `1 < x and x < 2`."""
        found: list[Node] = []
        while self._infix_binding() == Binding.COMPARISON:
            sign = self.take()
            if found and left == HOLE:
                raise sign.place.fault("a ? cannot stand between two comparisons. Write them apart, with `and`.")
            right = self.expression(Binding.SUM)
            found.append(call(sign.text, left, right))
            left = right
        return reduce(lambda first, second: call("and", first, second), found)

    def _within(self, response: Node) -> Node:
        """Parse the rest of `A within T where C`, which becomes `waiting(C, A) <= T`."""
        seconds = self.expression(Binding.SUM)
        self.takes(*SECONDS)
        if not self.takes("where"):
            fault = "`within` takes seconds, and then what starts the wait, as in: shut within 5 where alarm > 0"
            raise self.peek().place.fault(fault)
        return call("<=", call("waiting", self.expression(Binding.OR), response), seconds)

    def _operand(self) -> Node:
        """Parse a number, a name, a function's call, an expression in brackets, or a prefix and its operand."""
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
            self._close_bracket(token)
            return inner
        if token.text == "?" or (token.kind == "name" and token.text not in ("and", "or")):
            self.take()
            if token.kind == "name" and self.peek().text == "(":
                return self._function(token)
            self.places.setdefault(token.text, token.place)
            return HOLE if token.text == "?" else Name(token.text)
        raise token.place.fault(f"a number, a name or a bracket is expected here. {_hint(token)}".strip())

    def _close_bracket(self, opening: Token) -> None:
        if self.takes(")"):
            return
        if self.peek().kind == "end":
            raise opening.place.fault("this bracket is never closed.")
        raise self._unexpected()

    def _function(self, token: Token) -> Call:
        name, opening = token.text, self.take()
        if name not in functions():
            raise token.place.fault(str(unknown("function", name, functions())))
        arguments, commas = [self.expression()], []
        while self.peek().text == ",":
            commas.append(self.take().place)
            arguments.append(self.expression())
        self._close_bracket(opening)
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
    """Refuse `min(gap, 20,5)`, in which the comma without a space is probably a decimal comma."""
    if not any(line[column + 1 : column + 2].isspace() for _, line, column in commas):
        return
    for place in commas:
        before, after = place.line[place.column - 1], place.line[place.column + 1 : place.column + 2]
        if before.isdigit() and after.isdigit():
            raise place.fault("write decimals with a point, or put a space after a comma that parts two values.")


def _wrong_arguments(name: str, arguments: list[Node]) -> str | None:
    """Return what is wrong with a function's arguments, or None if nothing is."""
    operator, count = OPERATORS[name], len(arguments)
    if count not in operator.arguments:
        return f"{name} does not take {count} {'argument' if count == 1 else 'arguments'}."
    if operator.numbers is None:
        return None
    parameters = arguments[1:]
    if not all(isinstance(one, Number) or one == HOLE for one in parameters):
        return f"{name} takes plain numbers after its first argument."
    if HOLE in parameters:
        return None
    return operator.numbers([one.value for one in parameters if isinstance(one, Number)])


def _depth(node: Node) -> int:
    """Count a tree's levels, up to one past the limit. This uses no recursion, since a long sum is a deep tree."""
    depth, level = 0, [node]
    while level and depth <= MAX_DEPTH:
        depth, level = depth + 1, [child for one in level for child in children(one)]
    return depth


def _misplaced_groups(node: Node) -> list[str]:
    """Return the groups that do not stand inside a function that takes groups."""
    if isinstance(node, Name):
        return [node.name] if is_group(node) else []
    if isinstance(node, Number) or node == HOLE or OPERATORS[node.operator].folds:
        return []
    return [group for child in node.arguments for group in _misplaced_groups(child)]
