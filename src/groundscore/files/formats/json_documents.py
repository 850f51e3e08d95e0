"""Where the rows are in a JSON document."""

from collections.abc import Collection, Iterator
from typing import Any

from groundscore.core.errors import BadValue, InputError, excerpt, first_few
from groundscore.files import key_paths
from groundscore.files.formats.row_search import RowSearch
from groundscore.files.rows import check_width, column_name

_WRAPPERS = ("predictions", "results", "data", "rows", "samples", "records", "items", "outputs", "annotations")
_LMMS_WRAPPER = "logs"  # Elsewhere that name holds messages, so it counts only where there is no other.
_FIELDS_OF_A_ROW = ("image", "mask", "segmentation", "polygons", "boxes", "box", "bbox", "count", "answer", "reply")
# A bare value could be a count, an answer or a reply, so --map must say which.
_BARE = "prediction"
# An object with more keys than this is a map from id to row, and no wrapper.
_MOST_KEYS_OF_A_WRAPPER = 1000
_DEEPEST_WRAPPER = 5


def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Where keys are ids, letting the last of two win would hide an answer."""
    found = dict(pairs)
    if len(found) < len(pairs):
        for key, value in pairs:
            if value is not found[key] and value != found[key]:
                raise BadValue(f"the key {excerpt(key)} appears twice with different values")
    return found


def rows_of(document: Any, search: RowSearch, shown: str) -> list[Any]:
    """The rows at the user's key, or else wherever the document has them. `shown` names its file."""
    if search.key is None or search.key_option is None:
        return _only_rows(document, search, shown, "")
    key = rest = search.key.strip()
    option = search.key_option.set_to(key)
    value = document
    while rest:
        # Unlike columns, two lists may well differ in case alone.
        found = (value[rest], "") if isinstance(value, dict) and rest in value else key_paths.step(value, rest)
        if found is None:
            reached = f'"{key[: -len(rest) - 1]}"' if rest != key else "the document"
            raise InputError(f"{shown} has nothing at {option}: {reached} {key_paths.described(value)}.")
        value, rest = found
    if not isinstance(value, dict | list):
        raise InputError(f"{shown} has no rows at {option}: it {key_paths.described(value)}. Name a list.")
    return _only_rows(value, search, shown, f"{key}.")


def listed_rows(items: list[Any], *, by_position: bool) -> list[Any]:
    """A list's items. Where they need no ids, they may be bare values."""
    return list(map(_as_row, items)) if by_position else items


def _id_key(record: object, id_names: Collection[str]) -> str | None:
    keys = {column_name(key): key for key in record} if isinstance(record, dict) else {}
    return next((keys[name] for name in id_names if name in keys), None)


def _only_rows(document: Any, search: RowSearch, shown: str, path: str) -> list[Any]:
    """Its rows, unless it has more of the same form elsewhere, such as those of another split or model."""
    rows = _rows_within(document, search, shown, path)
    if isinstance(document, dict) and rows and isinstance(rows[0], dict) and rows[0] is not document:
        alike = list(_tables_like(rows[0], document, search, path, _DEEPEST_WRAPPER))
        if len(alike) > 1:
            raise _several(alike, search, shown)
    return rows


def _tables_like(
    row: dict[str, Any], wrapper: dict[str, Any], search: RowSearch, path: str, depth: int
) -> Iterator[str]:
    """The paths of the lists, and of the maps by id, whose first row has the keys of this one."""
    keys = row.keys() - {_id_key(row, search.id_names)}
    for name, value in wrapper.items() if len(wrapper) <= _MOST_KEYS_OF_A_WRAPPER else ():
        if not isinstance(value, dict | list) or not value:
            continue
        first = value[0] if isinstance(value, list) else next(iter(value.values()))
        if isinstance(first, dict) and first.keys() - {_id_key(first, search.id_names)} == keys:
            yield path + name
        elif isinstance(value, dict) and depth > 1:
            yield from _tables_like(row, value, search, f"{path}{name}.", depth - 1)


def _several(paths: list[str], search: RowSearch, shown: str) -> InputError:
    remedy = f"Choose one, as in {search.key_option.set_to(paths[0])}" if search.key_option else "Keep only one"
    return InputError(f"{shown} holds several lists of rows ({first_few(paths, 20)}). {remedy}.")


def _rows_within(document: Any, search: RowSearch, shown: str, path: str) -> list[Any]:
    """The rows of a list, or of an object: a row, columns, a wrapper, or a map from id to prediction."""
    if isinstance(document, list):
        return listed_rows(document, by_position=search.by_position)
    if isinstance(names := document.get("columns"), list) and isinstance(lines := document.get("data"), list):
        if not all(isinstance(line, list) and len(line) == len(names) for line in lines):
            raise BadValue("the rows of `data` do not fit `columns`")
        return [without_repeats(list(zip(map(str, names), line, strict=True))) for line in lines]
    key = _id_key(document, search.id_names)
    if key is not None and isinstance(document[key], dict | list):
        return _transposed(document, document[key])
    tables = _lists_of_rows(document, search, is_a_row=key is not None)
    if key is not None and not any(column_name(name) in (*_WRAPPERS, _LMMS_WRAPPER) for name in tables):
        return [document]
    if len(tables) > 1:
        # A layout may read rows that have no ids, as those of a COCO document's `annotations`.
        lists = {name: value for name, value in document.items() if isinstance(value, list) and value}
        longest_first = sorted(lists, key=lambda name: -len(lists[name]))
        raise _several([path + name for name in longest_first if isinstance(lists[name][0], dict)], search, shown)
    wrappers = tables or _keys_among(_WRAPPERS, document) or _keys_among([_LMMS_WRAPPER], document)
    if len(wrappers) == 1:
        return _rows_within(document[wrappers[0]], search, shown, f"{path}{wrappers[0]}.")
    if search.by_position:
        columns = (value for name, value in document.items() if column_name(name) in search.read_names)
        if isinstance(column := next(columns, None), dict | list):
            return _transposed(document, column)
    if any(column_name(name) in _FIELDS_OF_A_ROW for name in document):
        return [document]
    return [_keyed_row(name, value, str(at), search) for at, (name, value) in enumerate(document.items())]


def _keys_among(names: Collection[str], document: dict[str, Any]) -> list[str]:
    return [name for name, value in document.items() if column_name(name) in names and isinstance(value, dict | list)]


def _lists_of_rows(document: dict[str, Any], search: RowSearch, *, is_a_row: bool) -> list[str]:
    """The keys of the lists whose items have ids, or failing that, other fields."""
    firsts = {name: value[0] for name, value in document.items() if isinstance(value, list) and value}
    with_ids = [name for name, first in firsts.items() if _id_key(first, search.id_names)]
    if with_ids or is_a_row or (not search.by_position and len(_keys_among(_WRAPPERS, document)) == 1):
        return with_ids
    known = search.mapped_names.union(_FIELDS_OF_A_ROW, search.read_names if search.by_position else ())
    # A list that is itself read as a field holds that field's values, whatever their keys.
    if _BARE in search.mapped_names and not search.by_position:
        return []
    return [name for name, first in firsts.items() if _id_key(first, known) and column_name(name) not in known]


def _transposed(columns: dict[str, Any], ids: dict[str, Any] | list[Any]) -> list[Any]:
    """A list per column, or an object per column as pandas writes by default."""
    check_width(len(columns), "a JSON object of columns")
    keys: Any = ids if isinstance(ids, dict) else range(len(ids))
    for name, column in columns.items():
        if (
            type(column) is not type(ids)
            or len(column) != len(ids)
            or (isinstance(ids, dict) and set(column) != set(ids))
        ):
            raise BadValue(f"the column {excerpt(name)} does not hold one value per id")
    return [{name: column[key] for name, column in columns.items()} for key in keys]


def _as_row(value: Any) -> dict[str, Any]:
    if isinstance(value, dict):
        return {"mask": value} if value.keys() == {"size", "counts"} else value
    return {_BARE: value}


def _keyed_row(key: str, value: Any, position: str, search: RowSearch) -> dict[str, Any]:
    row = _as_row(value)
    own = _id_key(row, search.id_names or ("id",))
    if own is None:
        return {next(iter(search.id_names), "id"): key, **row}
    if key not in (position, str(row[own])) and not search.mapping.get("id"):
        raise BadValue(f'the key {excerpt(key)} holds a row whose "{own}" is {excerpt(row[own])}, so its id is unclear')
    return row
