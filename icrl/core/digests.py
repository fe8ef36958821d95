"""A short text that identifies the contents of arrays."""

import hashlib
from collections.abc import Iterable

from icrl.core.types import Array


def digest(arrays: Iterable[Array]) -> str:
    total = hashlib.sha256()
    for array in arrays:
        total.update(f"{array.dtype}{array.shape}".encode() + array.tobytes())
    return total.hexdigest()[:16]
