"""Which of a benchmark's samples a table or an analysis covers."""

import hashlib
import re
from dataclasses import dataclass

from groundscore.core.errors import InputError
from groundscore.schemas.names import ROW_SUFFIXES

_LONGEST_CONDITION, _KEPT_OF_A_LONG_ONE = 80, 56
_SUFFIXES = "|".join(map(re.escape, (".txt", ".ids", ".lst", *ROW_SUFFIXES)))
# What is taken for the name of a file of ids even if there is no such file.
FILE_NAME = re.compile(rf"[^\s'\"(),@<>=]+(?:{_SUFFIXES})(?:\.gz)?", re.IGNORECASE)
_FOLDERS = re.compile(r"@(['\"]?)[^\s'\"(),@]*[/\\](?=" + FILE_NAME.pattern + ")", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class SampleFilter:
    """The options `--where` and `--answered-by`. Without either, it keeps every sample and is false."""

    where: str | None = None
    answered_by: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.where, str | None):
            raise InputError('`where` should be text: a SQL condition, or a file of ids as in "@ids.txt".')
        if not isinstance(self.answered_by, str | None):
            raise InputError("`answered_by` should be the name of one model.")

    def __bool__(self) -> bool:
        return bool(self.where or self.answered_by)

    @property
    def short_where(self) -> str | None:
        """The condition on one short line. A file goes by its name, and a digest stands for the rest of a long text."""
        if not self.where:
            return None
        text = re.sub(r"\s*\n\s*", " ", self.where.strip())
        text = _FOLDERS.sub(r"@\1", f"@{text}" if FILE_NAME.fullmatch(text) else text)
        if len(text) <= _LONGEST_CONDITION:
            return text
        digest = hashlib.sha256(self.where.encode(errors="replace")).hexdigest()[:8]
        return f"{text[:_KEPT_OF_A_LONG_ONE].rstrip()}... (sha256 {digest})"

    @property
    def caption(self) -> str:
        """What follows "24 samples" in a title."""
        parts = [f"answered by {self.answered_by}"] if self.answered_by else []
        if where := self.short_where:
            is_one_file = where.startswith("@") and FILE_NAME.fullmatch(where[1:])
            parts.append(f"listed in {where[1:]}" if is_one_file else f"where {where}")
        return ", ".join(parts)


ALL_SAMPLES = SampleFilter()
