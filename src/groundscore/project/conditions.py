"""What a SQL condition names, as DuckDB's own parser reads it. Nothing here runs the condition."""

import json
import os
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING, Any

from groundscore.core.errors import InputError, excerpt

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

# A reference to a column as its dotted parts: ("iou",), or ("lisa/4000", "iou") for "lisa/4000".iou.
Reference = tuple[str, ...]


def named_columns(condition: str) -> list[Reference]:
    """Each column that the condition refers to, once and spelt as it is there. SQL ignores the case of names.

    It raises `InputError` unless the text is exactly one expression. So the text is safe between parentheses, with a
    line break before the closing one, since it may end in a comment.
    """
    # The first refuses a parenthesis that closes too early, and the second a clause or a statement that follows.
    bare, enclosed = _parse(f"SELECT {condition}"), _parse(f"SELECT ({condition}\n)")
    if bare["error"]:
        problem = bare["error_message"].splitlines()[0].rstrip(".")
        raise InputError(f"{excerpt(condition)} is no SQL condition: {problem}.")
    if enclosed["error"] or len(expressions := bare["statements"][0]["node"].get("select_list", [])) != 1:
        raise InputError(f"{excerpt(condition)} should be one SQL condition, such as: width > 640 AND task = 'qa'")
    return list(dict.fromkeys(_references(expressions[0])))


@cache
def _parser(_process: int) -> "DuckDBPyConnection":
    """Opening a database takes far longer than parsing. A forked process needs its own."""
    import duckdb

    return duckdb.connect(config={"enable_external_access": False, "threads": 1})


def _parse(query: str) -> dict[str, Any]:
    import duckdb

    try:
        with _parser(os.getpid()).cursor() as cursor:
            ((tree,),) = cursor.execute("SELECT json_serialize_sql(?)", [query]).fetchall()
        parsed: dict[str, Any] = json.loads(tree)
    except (duckdb.Error, RecursionError) as error:
        return {"error": True, "error_message": str(error)}
    return parsed


def _references(expression: dict[str, Any]) -> Iterator[Reference]:
    """In the order of the text. A long chain of operators is a deep tree, so this does not recurse."""
    waiting: list[tuple[Any, frozenset[str]]] = [(expression, frozenset())]
    while waiting:
        node, parameters = waiting.pop()
        if isinstance(node, list):
            waiting += [(child, parameters) for child in reversed(node)]
        elif isinstance(node, dict):
            if node.get("class") == "LAMBDA":
                parameters |= {name[0].lower() for name in _references(node["lhs"])}
            reference = _own_reference(node)
            if reference and reference[0].lower() not in parameters:
                yield reference
            waiting.append((list(node.values()), parameters))


def _own_reference(node: dict[str, Any]) -> Reference:
    if node.get("class") == "COLUMN_REF":
        return tuple(node["column_names"])
    if node.get("class") != "FUNCTION":
        return ()
    # In `status.upper()` the parser takes the column for the function's schema. Its own functions are in `main`.
    owner = tuple(part for part in (node.get("catalog"), node.get("schema")) if part)
    return () if owner == ("main",) else owner
