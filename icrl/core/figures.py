"""Save a picture in fonts that have its letters."""

import warnings
from functools import cache
from pathlib import Path

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.text import Text

from icrl.core.errors import InputWarning

DEFAULT_FONT = "DejaVu Sans"
SVG_STYLE = {"text.parse_math": False, "svg.fonttype": "none", "svg.hashsalt": "icrl", "font.size": 10.5}


def save(figure: Figure, path: Path) -> None:
    _with_fonts(figure).savefig(path, dpi=110)


def _with_fonts(figure: Figure) -> Figure:
    """Give each text fonts that have its letters. A letter that no installed font has is shown as its code point."""
    lacking = set()
    for text in figure.findobj(Text):
        families = {letter: _family_with(letter) for letter in text.get_text() if not letter.isascii()}
        if set(families.values()) - {DEFAULT_FONT, None}:
            text.set_fontfamily([DEFAULT_FONT, *sorted(set(filter(None, families.values())) - {DEFAULT_FONT})])
        if missing := {letter for letter, family in families.items() if family is None}:
            lacking |= missing
            text.set_text(text.get_text().translate({ord(letter): f"<{ord(letter):X}>" for letter in missing}))
    if lacking:
        problem = f"No installed font has the letters {''.join(sorted(lacking))[:20]}, so pictures show their numbers."
        warnings.warn(
            f"{problem} Install a Noto font for them, and clear Matplotlib's cache.", InputWarning, stacklevel=2
        )
    return figure


@cache
def _family_with(letter: str) -> str | None:
    """Return the name of an installed font that has this letter, or None."""
    # The Last Resort font has a box for every letter.
    fonts = [font for font in font_manager.fontManager.ttflist if not font.name.startswith("Last Resort")]
    plain = [font for font in fonts if (font.style, font.weight) in (("normal", 400), ("normal", "normal"))]
    plain.sort(key=lambda font: (font.name != DEFAULT_FONT, "Sans" not in font.name, font.name))
    return next((font.name for font in plain if font_manager.get_font(font.fname).get_char_index(ord(letter))), None)
