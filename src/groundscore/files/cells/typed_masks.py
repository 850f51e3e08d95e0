"""An Arrow column of compressed RLE is read many times as fast as Python's values, so plain ones are made into one."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from groundscore.core import arrays
from groundscore.files.rows import Rows
from groundscore.geometry.masks import Masks
from groundscore.schemas import tables

_RLE = pa.struct({"size": pa.list_(pa.float64()), "counts": tables.TEXT})


def _is_plain(mask: Any) -> bool:
    if type(mask) is not dict or type(mask.get("counts")) is not str or type(mask.get("size")) is not list:
        return False
    return mask["counts"].isascii() and all(type(side) in (int, float) and 0 < side < 2**31 for side in mask["size"])


def as_typed_rle(masks: Masks) -> pa.Array:
    """For a layout that has drawn its masks already."""
    sides = np.column_stack([masks.heights, masks.widths]).ravel()
    sizes = arrays.nest(pa.array(sides), np.full(len(masks), 2), np.ones(len(masks), bool))
    return pa.StructArray.from_arrays([sizes, masks.to_arrow()], ["size", "counts"])


def typed_if_rle(masks: list[Any]) -> Any:
    """For a mask or None in each row."""
    return pa.array(masks, _RLE) if all(mask is None or _is_plain(mask) for mask in masks) else masks


def with_typed_masks(rows: Rows) -> Rows:
    """The same rows, whose column `mask` has a list of masks or None in each."""
    lists = rows.columns.get("mask")
    if lists is None or not all(_is_plain(mask) for masks in lists for mask in masks or ()):
        return rows
    return replace(rows, columns=rows.columns | {"mask": pa.array(lists, pa.large_list(_RLE))})
