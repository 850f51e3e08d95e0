"""Replacing the text of a user's file, which keeps its encoding, its permissions and any link to it."""

import codecs
import os
import shutil
import uuid
from collections.abc import Callable
from contextlib import suppress

from groundscore.core.errors import InputError
from groundscore.files import paths
from groundscore.files.atomic import move_into_place
from groundscore.files.inputs import open_file

_MARKS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be", b"": "utf-8"}


class TextFile:
    def __init__(self, location: str) -> None:
        self._shown = paths.shown(location)
        if paths.is_url(location):
            raise InputError(f"{self._shown} is not on this machine, so it cannot be changed here.")
        self._location = paths.resolve(os.path.realpath(location))
        self._data = self._read()
        self._mark = next(mark for mark in _MARKS if self._data.startswith(mark))
        try:
            self.content = self._data.removeprefix(self._mark).decode(_MARKS[self._mark])
        except UnicodeError:
            # Writing in a guessed encoding could garble the file for good.
            raise InputError(f"{self._shown} cannot be changed in its encoding. Save it as UTF-8.") from None

    def _read(self) -> bytes:
        with open_file(self._location) as file:
            return file.read()

    def replace(self, content: str, check: Callable[[str], None] | None = None) -> None:
        """All or nothing. `check` is given the path of a trial copy, and raises to leave the file as it is."""
        if not os.access(self._location, os.W_OK):
            raise InputError(f"{self._shown} is read-only.")
        trial = f"{paths.parent(self._location)}/.{uuid.uuid4().hex}{paths.suffix(self._location)}"
        try:
            with open(trial, "wb") as file:
                file.write(self._mark + content.encode(_MARKS[self._mark], errors="replace"))
            shutil.copymode(self._location, trial)
            if check is not None:
                check(trial)
            if self._read() != self._data:
                raise InputError(f"{self._shown} was saved by another program just now. Try again.")
            move_into_place(trial, self._location)
        except InputError as error:
            raise InputError(str(error).replace(paths.shown(trial), self._shown)) from error
        finally:
            with suppress(FileNotFoundError):
                os.unlink(trial)
