"""What the user's options say about where a file's rows are, and how to know one."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from groundscore.core.errors import InputError
from groundscore.files import key_paths
from groundscore.files.rows import ID_NAMES
from groundscore.schemas.options import Option


@dataclass(frozen=True, kw_only=True)
class RowSearch:
    # None for a file that no option describes, such as a list of ids.
    map_option: Option | None
    key_option: Option | None
    mapping: Mapping[str, str] = field(default_factory=dict)
    field_names: Mapping[str, Collection[str]] = field(default_factory=dict)
    key: str | None = None  # Which list of a JSON document holds the rows.
    in_place_of_ids: Collection[str] = ()  # Columns by which the layout finds the sample of a row without an id.

    @property
    def by_position(self) -> bool:
        return self.mapping.get("id") == key_paths.POSITION

    @cached_property
    def id_names(self) -> tuple[str, ...]:
        """The columns that ids may be in, or be made from. Rows that go by position need none."""
        if self.by_position:
            return ()
        return tuple(key_paths.columns_named(self.mapping["id"])) if self.mapping.get("id") else ID_NAMES

    @cached_property
    def mapped_names(self) -> frozenset[str]:
        return frozenset(name for source in self.mapping.values() if source for name in key_paths.columns_named(source))

    @cached_property
    def read_names(self) -> frozenset[str]:
        """All columns that some field may be read from."""
        return self.mapped_names.union(*self.field_names.values())

    def refuse_key(self, what: str) -> None:
        """For an input that is no JSON document. `what` says what it is, as in "a.csv is a sheet"."""
        if self.key is not None:
            raise InputError(f"{self.key_option} chooses a list in a JSON document, but {what}. Leave it out.")
