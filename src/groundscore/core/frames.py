"""A video's frames as a model gets them, in a worker and in groundscore's own process alike.

A model's worker loads this file too. So it runs on Python 3.8, and imports nothing else of groundscore.
"""

from __future__ import annotations

import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from typing import Any, Protocol, Sequence


class Frame(Protocol):
    @property
    def local_path(self) -> str | None:
        """None unless it is a file on this machine."""

    def load(self) -> Any: ...

    def read(self) -> bytes:
        """Its file's content."""


class Scratch:
    """Temporary folders, which last as long as the frames that share it."""

    def __init__(self, parent: str | None = None) -> None:
        self._parent = parent

    def new_folder(self) -> str:
        folder = tempfile.mkdtemp(prefix="groundscore-frames-", dir=self._parent)
        weakref.finalize(self, _remove, folder, os.getpid())
        return folder


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:  # A process that the model has forked must leave it alone.
        shutil.rmtree(folder, ignore_errors=True)


class Frames(Sequence[Any]):
    """RGB images. Each is decoded when it is asked for, and none is kept. A slice is again such a sequence."""

    def __init__(self, frames: Sequence[Frame], scratch: Scratch) -> None:
        self._frames, self._scratch = frames, scratch
        self._folder: str | None = None

    def __len__(self) -> int:
        return len(self._frames)

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return Frames(self._frames[index], self._scratch)
        return self._frames[index].load()

    def __iter__(self) -> Iterator[Any]:
        return (frame.load() for frame in self._frames)

    def __repr__(self) -> str:
        return f"<{len(self)} frames>"

    @property
    def paths(self) -> list[str]:
        """A local file for each frame: its own, or a copy that lasts until the call ends."""
        own = [frame.local_path for frame in self._frames]
        if all(path and os.path.isfile(path) for path in own):
            return list(map(str, own))
        return [os.path.join(self.folder, self._name(number)) for number in range(len(self))]

    @property
    def folder(self) -> str:
        """A folder with just these frames, named 00000.jpg and onwards. It lasts until the call ends."""
        if self._folder is None:
            folder = self._scratch.new_folder()
            for number, frame in enumerate(self._frames):
                _link_or_copy(frame, os.path.join(folder, self._name(number)))
            self._folder = folder
        return self._folder

    def _name(self, number: int) -> str:
        """SAM 2 looks only for this ending. Pillow and OpenCV go by a file's content, so a PNG may have it too."""
        return f"{number:0{max(5, len(str(len(self))))}d}.jpg"


def _link_or_copy(frame: Frame, target: str) -> None:
    path = frame.local_path
    if path and os.path.isfile(path) and os.name == "posix":
        os.symlink(path, target)
    else:
        with open(target, "wb") as file:
            file.write(frame.read())
