"""Rows from the objects of Hugging Face's `datasets`. They are known by their methods, so it is never imported."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import pyarrow as pa

from groundscore.core import arrays
from groundscore.files.formats import text
from groundscore.files.rows import BATCH_ROWS, Column, Places, Rows, cells, check_width

_ROWS_WITH_IMAGES = 256


def is_dataset(data: object) -> bool:
    """Whether it is a `Dataset` or an `IterableDataset`."""
    return all(hasattr(type(data), name) for name in ("with_format", "iter", "features"))


def is_dataset_dict(data: object) -> bool:
    """Whether it is a `DatasetDict` or an `IterableDatasetDict`."""
    return isinstance(data, Mapping) and hasattr(data, "with_format")


def read_dataset(dataset: Any, name: str, folder: str) -> Iterator[Rows]:
    """The rows in the order that iterating gives, with images as they are stored and classes by name."""
    has_transform = getattr(dataset, "format", {}).get("type") == "custom"
    if has_transform or dataset.features is None:
        # Another format would drop the transform, and without features the rows need not fit one Arrow type.
        yield from _read_records(iter(dataset if has_transform else dataset.with_format(None)), name, folder)
        return
    features = dataset.features
    check_width(len(features), name)
    size = _ROWS_WITH_IMAGES if "binary" in str(features.type) else BATCH_ROWS
    row = 1
    for table in dataset.with_format("arrow").iter(batch_size=size):
        named = [(column, _plain(arrays.whole(table[column]), features[column])) for column in table.column_names]
        yield Rows.from_columns(named, Places(name, "row", range(row, row + len(table))), folder)
        row += len(table)


def _read_records(records: Iterator[Any], name: str, folder: str) -> Iterator[Rows]:
    row = 1
    while batch := list(islice(records, _ROWS_WITH_IMAGES)):
        yield Rows.from_records(batch, Places(name, "row", range(row, row + len(batch))), folder)
        row += len(batch)


def _plain(column: pa.Array, feature: Any) -> Column:
    """The column without the types that only `datasets` knows."""
    if _has_classes(feature):
        return [_with_class_names(cell, feature) for cell in cells(column)]
    if getattr(column.type, "extension_name", None) == "arrow.json":
        return [cell and text.parse_json(cell) for cell in cells(column.storage)]
    return getattr(column, "storage", column)


def _has_classes(feature: Any) -> bool:
    if isinstance(feature, Mapping | list):
        return any(map(_has_classes, feature.values() if isinstance(feature, Mapping) else feature))
    return hasattr(feature, "int2str") or (hasattr(feature, "feature") and _has_classes(feature.feature))


def _with_class_names(cell: Any, feature: Any) -> Any:
    # Before version 4, a list of objects was stored as an object of lists. So the cell leads, not the feature.
    while isinstance(feature, list) or hasattr(feature, "feature"):
        feature = feature[0] if isinstance(feature, list) else feature.feature
    if isinstance(cell, list):
        return [_with_class_names(item, feature) for item in cell]
    if isinstance(cell, dict) and isinstance(feature, Mapping):
        return {key: _with_class_names(item, feature[key]) for key, item in cell.items()}
    if isinstance(cell, int) and hasattr(feature, "int2str"):
        return feature.int2str(cell) if cell >= 0 else None  # -1 is "unlabelled".
    return cell
