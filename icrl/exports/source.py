"""A program as lines of source code, in a language that a `Syntax` describes."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import NamedTuple

from icrl.language.program import Program
from icrl.language.tracing import CONDITIONS

LONGEST_INLINED = 44  # characters


class Syntax(NamedTuple):
    """How a programming language writes operations, numbers and assignments."""

    primitives: Mapping[str, str]  # templates. One in brackets loses them where it stands alone.
    number: Callable[[float], str]
    number_line: str  # templates, of a variable's name and its value
    condition_line: str


class SourceCode:
    """Writes a program's results. A short value that is used once is inlined, and any other gets a variable.

    `inputs` says how each input is read, and `cell` is the template that reads a cell.
    """

    def __init__(self, program: Program, syntax: Syntax, inputs: Mapping[str, str], cell: str) -> None:
        self._instructions, self._syntax, self._inputs, self._cell = program.instructions, syntax, inputs, cell
        self._uses = Counter(place for one in program.instructions.values() for place in one.arguments)
        self._uses.update([program.verdict, *program.margins, *program.next_cells])
        self._texts: dict[int, str] = {}
        self._variables = 0

    def assigned(self, result: int, statement: str) -> list[str]:
        """The lines that a result still needs, and then the `statement`, a template, with its value."""
        needed, waiting, lines = set[int](), [result], []
        while waiting:
            place = waiting.pop()
            if place not in needed and place not in self._texts:
                needed.add(place)
                waiting += self._instructions[place].arguments
        for place in sorted(needed):
            instruction, text = self._instructions[place], self._spelled(place)
            is_long = len(text) > LONGEST_INLINED and place != result
            if instruction.arguments and (self._uses[place] > 1 or is_long):
                line = self._syntax.condition_line if instruction.operation in CONDITIONS else self._syntax.number_line
                variable = f"v{self._variables}"
                self._variables += 1
                lines.append(line.format(variable, _without_brackets(text)))
                text = variable
            self._texts[place] = text
        return [*lines, statement.format(_without_brackets(self._texts[result]))]

    def _spelled(self, place: int) -> str:
        operation, arguments, detail = self._instructions[place]
        match operation:
            case "constant":
                text = self._syntax.number(detail)
                return f"({text})" if text.startswith("-") else text
            case "input":
                return self._inputs[detail]
            case "cell":
                return self._cell.format(detail)
            case "dt":
                return "dt"
        template, operands = self._syntax.primitives[operation], [self._texts[one] for one in arguments]
        is_call = template[0].isalpha()
        return template.format(*(map(_without_brackets, operands) if is_call else operands))


def _without_brackets(text: str) -> str:
    return text[1:-1] if text.startswith("(") else text


# What C and Python spell alike.
INFIX = {
    "add": "({} + {})",
    "subtract": "({} - {})",
    "multiply": "({} * {})",
    "divide": "({} / {})",
    "negative": "(-{})",
    "less": "({} < {})",
    "less_equal": "({} <= {})",
    "equal": "({} == {})",
    "not_equal": "({} != {})",
}
# The names of <math.h>, which CasADi has too.
MATH = {
    **{name: name + "({})" for name in ("floor", "sqrt", "exp", "log", "tanh", "sin", "cos", "tan")},
    "abs": "fabs({})",
    "arcsin": "asin({})",
    "arccos": "acos({})",
    "arctan2": "atan2({}, {})",
    "power": "pow({}, {})",
}
