"""Results of the same form as the last, without xarray's constructors.

Those align and check for as long as a small fit samples. Unpickling takes a tenth of that.
"""

from __future__ import annotations

import io
import pickle
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO, arrays: Sequence[np.ndarray]) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._places = {id(array): place for place, array in enumerate(arrays)}
        self.unseen = set(range(len(arrays)))

    def persistent_id(self, obj: Any) -> int | None:
        place = self._places.get(id(obj))
        self.unseen.discard(place)
        return place


class _Unpickler(pickle.Unpickler):
    def __init__(self, content: bytes, arrays: Sequence[np.ndarray]) -> None:
        super().__init__(io.BytesIO(content))
        self._arrays = arrays

    def persistent_load(self, pid: int) -> np.ndarray:
        return self._arrays[pid]


class Template:
    """Remembers the latest result, less its arrays."""

    def __init__(self) -> None:
        self._latest: tuple[Hashable, bytes] = None, b""

    def filled(self, form: Hashable, arrays: Sequence[np.ndarray], build: Callable[[], Any]) -> Any:
        """Return a result that holds `arrays`. `form` must decide all else that `build` gives."""
        known, content = self._latest
        if known == form:
            return _Unpickler(content, arrays).load()
        result, file = build(), io.BytesIO()
        pickler = _Pickler(file, arrays)
        pickler.dump(result)
        if not pickler.unseen:  # An array that was converted would be in the pickle for good.
            self._latest = form, file.getvalue()
        return result
