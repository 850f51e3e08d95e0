"""The request that a model gets in a worker. It has the public attributes of `models/requests.py`.

Pixels are fetched from groundscore's process when they are first used, so they do not depend on this environment's
Pillow. Each fetch opens a connection of its own, and so works in any thread and in any process that the model starts.
"""

from __future__ import annotations

import importlib
import os
from dataclasses import dataclass, field
from multiprocessing.connection import Client
from typing import Any

from groundscore.core.frames import Frames, Scratch

from . import values


class InputUnavailable(Exception):
    """An image cannot be read, which is no failure of the model."""


class LibraryMissing(ImportError):
    """This environment lacks NumPy or Pillow."""


def _library(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise LibraryMissing(str(error)) from error


class _Pixels:
    """An image or a mask, which is fetched once."""

    def __init__(self, address: str, reference: tuple[Any, ...]) -> None:
        self._address, self._reference = address, reference
        self._fetched: Any = None

    def get(self) -> Any:
        if self._fetched is None:
            self._fetched = _fetch(self._address, self._reference)
        return self._fetched


def _fetch(address: str, reference: tuple[Any, ...]) -> Any:
    with Client(address) as connection:
        connection.send(reference)
        outcome, detail = connection.recv()
        if outcome == "unavailable":
            raise InputUnavailable(detail)
        if outcome == "failed":
            raise OSError(detail)
        data = connection.recv_bytes()
    if outcome == "file":
        return data
    if outcome == "image":
        return _library("PIL.Image").frombytes("RGB", detail, data)
    return _library("numpy").frombuffer(data, bool).reshape(detail).copy()


def compact(address: str, field: str, array: Any) -> Any:
    """One mask or label map of a video as groundscore keeps it."""
    with Client(address) as connection:
        connection.send(("compact", field, values.packed(array)))
        outcome, detail = connection.recv()
    if outcome == "failed":
        raise ValueError(detail)
    return detail


@dataclass(frozen=True)
class _Frame:
    address: str
    reference: tuple[Any, ...]
    local_path: str | None

    def load(self) -> Any:
        return _fetch(self.address, self.reference)

    def read(self) -> bytes:
        return bytes(_fetch(self.address, ("file", *self.reference[1:])))


@dataclass(frozen=True)
class Exemplar:
    _image: _Pixels
    _mask: _Pixels
    label: str | None

    @property
    def image(self) -> Any:
        return self._image.get()

    @property
    def mask(self) -> Any:
        return self._mask.get()


@dataclass(frozen=True)
class Request:
    id: str
    task: str
    prompt: str | None
    choices: list[str] | None
    label: str | None
    width: int | None
    height: int | None
    input_points: list[list[float]] | None
    input_boxes: list[list[float]] | None
    exemplars: list[Exemplar]
    frames: Frames
    _image: _Pixels | None = field(repr=False)
    _further: list[_Pixels] = field(repr=False)

    @property
    def image(self) -> Any:
        return self._image.get() if self._image else None

    @property
    def images(self) -> list[Any]:
        return [image.get() for image in self._further]


def unpacked(sent: dict[str, Any], address: str) -> Request:
    """The request that `worker/inputs.py` has packed."""
    exemplars = [
        Exemplar(_Pixels(address, image), _Pixels(address, mask), label) for image, mask, label in sent["exemplars"]
    ]
    # The socket's folder is removed when the worker ends, even by a crash.
    scratch = Scratch(os.path.dirname(address))
    return Request(
        **sent["plain"],
        exemplars=exemplars,
        frames=Frames([_Frame(address, *frame) for frame in sent["frames"]], scratch),
        _image=_Pixels(address, sent["image"]) if sent["image"] else None,
        _further=[_Pixels(address, image) for image in sent["images"]],
    )
