"""A JSON object whose members are parsed only when they are asked for. Most of a COCO file never is."""

from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from groundscore.files.formats import text


class Members(Mapping[str, Any]):
    def __init__(self, texts: dict[str, msgspec.Raw], location: str) -> None:
        self.texts, self._location = texts, location
        self._values: dict[str, Any] = {}

    @classmethod
    def of(cls, data: bytes | bytearray, location: str) -> "Members | None":
        """None unless it is an object in strict JSON, which has no NaN."""
        try:
            return cls(msgspec.json.decode(data, type=dict[str, msgspec.Raw]), location)
        except (msgspec.DecodeError, RecursionError):
            return None

    def __getitem__(self, name: str) -> Any:
        if name not in self._values:
            self._values[name] = text.parse_document(bytes(self.texts[name]), self._location)
        return self._values[name]

    def __contains__(self, name: object) -> bool:
        return name in self.texts

    def __iter__(self) -> Iterator[str]:
        return iter(self.texts)

    def __len__(self) -> int:
        return len(self.texts)
