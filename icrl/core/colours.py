"""The colours that all pictures share."""

from matplotlib.colors import LinearSegmentedColormap

AGENT, EXPERT, FORBIDDEN, NEUTRAL, TRUTH = "#0072b2", "#222222", "#efa48b", "#999999", "#b00020"
SHADES = LinearSegmentedColormap.from_list("cost", ["white", FORBIDDEN])
