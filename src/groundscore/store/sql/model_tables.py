"""The table `models`, and the view `model_tags`, which has a typed column for each tag of a model.

Those columns are not in `models` itself, where they would change the meaning of users' queries: `calls` has a `step`
too, and a real column beats the alias in `SELECT tags['step'] AS step ... GROUP BY step`.
"""

import math
import re
from collections.abc import Collection

import pyarrow as pa

from groundscore.core.ordering import NUMBER, natural_key
from groundscore.schemas.names import view_name
from groundscore.store.manifest import Manifest
from groundscore.store.sql.database import Draft, literal, quoted
from groundscore.store.sql.sql_schema import INTERNAL

_SCHEMA = pa.schema({"model": pa.string(), "kind": pa.string(), "tags": pa.map_(pa.string(), pa.string())})


def replace_models(draft: Draft, head: Manifest) -> None:
    kinds: dict[str, str] = {}
    tags: dict[str, dict[str, str]] = {}
    for _, model, unit in head.all_units():
        kinds[model] = unit.kind
        tags.setdefault(model, {}).update(unit.tags)
    models = sorted(kinds, key=natural_key)
    rows = [{"model": model, "kind": kinds[model], "tags": sorted(tags[model].items())} for model in models]
    draft.sql("DELETE FROM models")
    draft.insert("models", pa.Table.from_pylist(rows, _SCHEMA))

    # A benchmark of this name keeps its view.
    if all(view_name(name).lower() != "model_tags" for name in head.benchmarks):
        columns = ", ".join(["model", *_tag_columns(tags.values())])
        draft.sql(f"CREATE OR REPLACE TABLE {INTERNAL}._model_tags AS SELECT {columns} FROM models")
        draft.sql(f"CREATE OR REPLACE VIEW main.model_tags AS FROM {INTERNAL}._model_tags")


def _tag_columns(tags_of_models: Collection[dict[str, str]]) -> list[str]:
    columns = []
    for tag in sorted({tag for tags in tags_of_models for tag in tags}):
        values = {tags[tag] for tags in tags_of_models if tag in tags}
        name = f"tag_{tag}" if tag.lower() in ("model", "") else tag
        columns.append(f"CAST(tags[{literal(tag)}] AS {_sql_type(values)}) AS {quoted(name)}")
    return columns


def _sql_type(values: Collection[str]) -> str:
    """A type that sorts these values as tables do. The versions "1.1" and "1.10" must not become one number."""
    if all(re.fullmatch(r"-?[0-9]{1,18}", value) for value in values) and len(set(map(int, values))) == len(values):
        return "BIGINT"
    numbers = {float(value) for value in values if NUMBER.fullmatch(value)}
    if len(numbers) == len(values) and all(map(math.isfinite, numbers)):
        return "DOUBLE"
    return f"ENUM({', '.join(map(literal, sorted(values, key=natural_key)))})"
