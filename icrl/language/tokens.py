"""Cut a line into tokens, and point at a place in it."""

import keyword
import re
from typing import NamedTuple

from icrl.core.errors import InputError

SHOWN = 60  # characters on each side of a fault
# Other ways to type a sign, as word processors and other languages have them.
SPELLINGS = {
    "^": "**",
    "\N{LESS-THAN OR EQUAL TO}": "<=",
    "\N{GREATER-THAN OR EQUAL TO}": ">=",
    "\N{NOT EQUAL TO}": "!=",
    "\N{MINUS SIGN}": "-",
    "\N{EN DASH}": "-",
    "\N{MULTIPLICATION SIGN}": "*",
    "&&": "and",
    "||": "or",
}
_SIGNS = "|".join(map(re.escape, SPELLINGS))
# Vowel signs and accents are no letters to `re`, so a name runs up to a space or a sign.
_WORD = rf"[^\W\d](?:(?!{_SIGNS})[^\s!-/:-@\[-^`{{-~])*"
# A star is a group's beside an underscore, or before a comma or a bracket. `a*_yield` and `a*_3d` are products.
_ESCAPED = rf"_(?:[0-9]|(?:never|{'|'.join(keyword.kwlist)})\b)"
_GROUP = rf"""{_WORD}(?:(?<=_)\*(?!\*)(?:_\w+)?|\*(?=\s*[,)])|\*(?!{_ESCAPED})_\w+)
    | (?:(?<=[(,])|(?<=[(,][ ]))\*_\w+"""
_TOKEN = rf"""(?P<number>(?:[0-9]+(?:_[0-9]+)*\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
    | (?P<name>GROUP{_WORD})
    | (?P<unit>\[[^][]*\])
    | (?P<sign>{_SIGNS}|\*\*|<=|>=|==|!=|\S)"""
WITH_GROUPS, WITHOUT_GROUPS = (re.compile(_TOKEN.replace("GROUP", one), re.VERBOSE) for one in (f"{_GROUP}|", ""))


class Place(NamedTuple):
    where: str  # such as `van.rule, line 3`
    line: str
    column: int

    def fault(self, message: str) -> InputError:
        first = max(0, self.column - SHOWN)
        # The line is the user's, and must not steer a terminal.
        shown = "".join(one if one.isprintable() else " " for one in self.line[first : self.column + SHOWN])
        return InputError(
            f"{self.where}{': ' * bool(self.where)}{message}\n  {shown}\n  {' ' * (self.column - first)}^"
        )


class Token(NamedTuple):
    kind: str  # number, name, unit, sign or end
    text: str
    place: Place


def tokens_of(line: str, where: str, groups: bool = True) -> list[Token]:
    """Names are in lower case. A comment is left out, and the last token marks the end."""
    code, found = line.partition("#")[0].rstrip(), []
    for match in (WITH_GROUPS if groups else WITHOUT_GROUPS).finditer(code):
        kind = str(match.lastgroup)
        spelled = match[0].lower() if kind == "name" else SPELLINGS.get(match[0], match[0])
        found.append(Token(kind, spelled, Place(where, line, match.start())))
    return [*found, Token("end", "", Place(where, line, len(code)))]
