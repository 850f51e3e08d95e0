"""A data loader's batch, as rows like those of a file."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from groundscore.core import tensors
from groundscore.core.errors import InputError, excerpt, plural
from groundscore.files.cells.cell_reader import CellReader, without_tensors
from groundscore.files.cells.fields import Fields
from groundscore.files.cells.ids import read_ids
from groundscore.files.rows import Places, Rows
from groundscore.schemas.options import Option
from groundscore.schemas.tables import TEXT

_PLAIN_NAME = re.compile(r"[\w/:-]+", re.ASCII)


class Batch:
    """The samples of one call of `update`. One id that is in no list stands for a batch of one."""

    def __init__(self, ids: Any, number: int) -> None:
        """`number` counts the batches from 1, for messages."""
        self._name = f"batch {number}"
        ids = without_tensors(ids)
        self._is_single = isinstance(ids, str | bytes | int | float)
        listed = [ids] if self._is_single else self._as_list(ids, "the ids")
        self._places = Places(self._name, "row", range(1, len(listed) + 1))
        self._folder = os.getcwd().replace(os.sep, "/")
        self.id_texts = self._read_ids(listed)
        self.ids: pa.Array = pa.array(self.id_texts, TEXT)

    def __len__(self) -> int:
        return len(self.ids)

    def rows(self, fields: Mapping[str, Any]) -> Rows:
        """Each field holds an item for each id. One that is None is left out."""
        columns = [(name, self._column(name, values)) for name, values in fields.items() if values is not None]
        return Rows.from_columns(columns, self._places, self._folder)

    def truth_rows(self, truth: Any) -> Rows:
        """From a dict of fields, or from a list with a dict for each id."""
        if isinstance(truth, Mapping):
            rows = self.rows(truth)
        else:
            rows = Rows.from_records(self._column("truth", truth), self._places, self._folder)
        rows.columns["id"] = self.ids
        return rows

    def _read_ids(self, listed: list[Any]) -> list[str]:
        """As those of a file are read. Whole numbers and plain names need none of that work."""
        if all(type(one) is int or (type(one) is str and _PLAIN_NAME.fullmatch(one)) for one in listed):
            return list(map(str, listed))
        rows = Rows({"id": listed}, self._places, self._folder)
        return list(read_ids(CellReader(rows), Fields(rows, {"id": ("id",)}, {}), Option("map")).to_pylist())

    def _column(self, name: str, values: Any) -> list[Any]:
        if self._is_single:
            return [values]
        column = self._as_list(values, f"`{name}`")
        if len(column) != len(self):
            shape = f"the shape {tuple(values.shape)}" if hasattr(values, "shape") else plural(len(column), "item")
            raise InputError(
                f"{self._name}: `{name}` has {shape}, for {plural(len(self), 'id')}. "
                "Give one item for each id: a list, or an array whose first dimension is the batch."
            )
        return column

    def _as_list(self, values: Any, what: str) -> list[Any]:
        if hasattr(values, "to_list"):  # A column of pandas or polars, whose blanks would not survive as an array.
            return list(values.to_list())
        if hasattr(values, "to_pylist"):
            return list(values.to_pylist())
        # The whole batch leaves its device in one copy.
        if tensors.is_array(values) and (array := tensors.to_numpy(values)).ndim:
            return list(array) if array.ndim > 1 else array.tolist()
        if isinstance(values, Sequence) and not isinstance(values, str | bytes):
            return list(values)
        raise InputError(
            f"{self._name}: {what} must be a list or an array, with an item for each id, not {excerpt(values)}."
        )
