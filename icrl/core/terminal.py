"""Make text from a user's files safe to print."""

import re


def printable(text: object) -> str:
    """Spell out a text's control characters, so that a label cannot send commands to the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda found: f"\\x{ord(found[0]):02x}", str(text))
