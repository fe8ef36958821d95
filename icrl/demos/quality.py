"""Blank the samples that a process historian marks as untrustworthy, in a column beside their values."""

import numpy as np

from icrl.core.errors import InputError
from icrl.core.lazy import pandas as pd
from icrl.core.types import Array
from icrl.demos import cells
from icrl.demos.table import Table

BAD = r"bad|uncertain|invalid|questionable|false"
GOOD = r"good|ok|true|valid"
OPC_GOOD = (192, 255)  # the codes of classic OPC


def blank_untrusted(table: Table, value: str, quality: str) -> None:
    values, is_bad = table.columns[value], _untrusted(table, quality)
    table.columns[value] = np.where(is_bad, "" if values.dtype == object else np.nan, values.T).T


def _untrusted(table: Table, name: str) -> Array:
    marks = table.columns[name]
    words = pd.Series(cells.as_text(marks)).str.lower()
    # A `status` may be the plant's and not the sample's, so only the plainest words count there.
    is_quality = table.bare_name(name) != "status"
    if is_quality and (is_good := words.str.match(GOOD)).any():
        return (~is_good & (words != "")).to_numpy(bool)
    if not is_quality or marks.dtype.kind not in "iuf":
        return words.str.match(BAD).to_numpy(bool)
    if (is_good := (marks >= OPC_GOOD[0]) & (marks <= OPC_GOOD[1])).any():
        return ~is_good
    if words[words != ""].nunique() > 1:  # 0 is good in OPC UA, and bad in most others
        raise InputError(
            f"'{table.title(name)}' has codes that do not show which samples are good. "
            f"Write Good and Bad there, or trust all samples with --ignore {name}."
        )
    return np.zeros(len(table), bool)
