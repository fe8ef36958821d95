"""Cut a line of a rule into tokens, and point an error message at a place in that line."""

import keyword
import re
from typing import NamedTuple

from icrl.core.errors import InputError

CONTEXT_CHARACTERS = 60  # that an error message shows on each side of a fault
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
# `re` does not count vowel signs and accents as letters, so a name runs up to a space or a sign.
_WORD = rf"[^\W\d](?:(?!{_SIGNS})[^\s!-/:-@\[-^`{{-~])*"
# A star marks a group if it stands beside an underscore, or before a comma or a bracket. But `a*_yield` and `a*_3d`
# are products, since `_yield` and `_3d` are escaped names.
_ESCAPED = rf"_(?:[0-9]|(?:never|{'|'.join(keyword.kwlist)})\b)"
_GROUP = rf"""{_WORD}(?:(?<=_)\*(?!\*)(?:_\w+)?|\*(?=\s*[,)])|\*(?!{_ESCAPED})_\w+)
    | (?:(?<=[(,])|(?<=[(,][ ]))\*_\w+"""
_TOKEN = rf"""(?P<number>(?:[0-9]+(?:_[0-9]+)*\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
    | (?P<name>GROUP{_WORD})
    | (?P<unit>\[[^][]*\])
    | (?P<sign>{_SIGNS}|\*\*|<=|>=|==|!=|\S)"""
WITH_GROUPS = re.compile(_TOKEN.replace("GROUP", f"{_GROUP}|"), re.VERBOSE)
WITHOUT_GROUPS = re.compile(_TOKEN.replace("GROUP", ""), re.VERBOSE)


class Place(NamedTuple):
    """A position in a rule's text."""

    where: str  # such as `van.rule, line 3`
    line: str
    column: int

    def fault(self, message: str) -> InputError:
        """Return an error that shows the line, with a caret under this place."""
        first = max(0, self.column - CONTEXT_CHARACTERS)
        excerpt = self.line[first : self.column + CONTEXT_CHARACTERS]
        # The line is the user's, and its control characters must not reach the terminal.
        shown = "".join(character if character.isprintable() else " " for character in excerpt)
        heading = f"{self.where}: {message}" if self.where else message
        return InputError(f"{heading}\n  {shown}\n  {' ' * (self.column - first)}^")


class Token(NamedTuple):
    """One number, name, unit or sign of a line."""

    kind: str  # number, name, unit, sign or end
    text: str
    place: Place


def tokens_of(line: str, where: str, groups: bool = True) -> list[Token]:
    """Return the line's tokens, with names in lower case. A comment is left out, and the last token marks the end."""
    code, found = line.partition("#")[0].rstrip(), []
    for match in (WITH_GROUPS if groups else WITHOUT_GROUPS).finditer(code):
        kind = str(match.lastgroup)
        spelled = match[0].lower() if kind == "name" else SPELLINGS.get(match[0], match[0])
        found.append(Token(kind, spelled, Place(where, line, match.start())))
    return [*found, Token("end", "", Place(where, line, len(code)))]
