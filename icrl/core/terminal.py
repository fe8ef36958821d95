"""Text from a user's files, made safe to print."""

import re


def printable(text: object) -> str:
    """A label must not steer the terminal, so its control characters are spelled out."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda found: f"\\x{ord(found[0]):02x}", str(text))
