"""A video's frames and tracks as sequences of arrays, each made only when it is asked for."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar, overload

import numpy as np

from groundscore.core.arrays import Bools
from groundscore.geometry import rle
from groundscore.geometry.masks import Mask

T = TypeVar("T")


class PerFrame(Sequence[T]):
    """An item for each frame. None is kept, since a video's would take gigabytes. A slice is a list."""

    def __init__(self, length: int, make: Callable[[int], T]) -> None:
        self._frames, self._make = range(length), make

    def __len__(self) -> int:
        return len(self._frames)

    @overload
    def __getitem__(self, index: int) -> T: ...

    @overload
    def __getitem__(self, index: slice) -> list[T]: ...

    def __getitem__(self, index: int | slice) -> T | list[T]:
        if isinstance(index, slice):
            return list(map(self._make, self._frames[index]))
        return self._make(self._frames[index])

    def __repr__(self) -> str:
        return f"<{len(self)} frames>"


class Track(PerFrame[Bools]):
    """One object's mask (height, width) in each frame. `np.array(track)` gives them all."""

    def __init__(self, masks: Sequence[bytes | None], size_hw: tuple[int, int], label: str | None = None) -> None:
        self.encoded = [Mask(*size_hw, counts) if counts else None for counts in masks]
        self.label, self._size_hw = label, size_hw
        super().__init__(len(masks), self._dense)

    def _dense(self, frame: int) -> Bools:
        mask = self.encoded[frame]
        return np.zeros(self._size_hw, bool) if mask is None else rle.to_dense(mask)


def tracks_of(row: Mapping[str, Any], size_hw: tuple[int, int] | None) -> list[Track] | None:
    """From a stored sample or prediction."""
    if row["tracks"] is None:
        return None
    return [Track(track["masks"], size_hw or (1, 1), track["label"]) for track in row["tracks"]]
