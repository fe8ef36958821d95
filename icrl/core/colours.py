"""The colours that all pictures share."""

from matplotlib.colors import LinearSegmentedColormap

AGENT = "#0072b2"
EXPERT = "#222222"
FORBIDDEN = "#efa48b"
NEUTRAL = "#999999"
TRUTH = "#b00020"
SHADES = LinearSegmentedColormap.from_list("cost", ["white", FORBIDDEN])
