"""The project file's text to its settings, with errors that name the key; and its JSON Schema."""

import json
import tomllib
from typing import Any, get_args, get_origin

from pydantic import BaseModel, ValidationError

from groundscore.core.errors import InputError, unknown
from groundscore.files.encodings import Decoder
from groundscore.schemas.settings import ProjectSettings

SCHEMA_FILE = "groundscore.schema.json"
# A benchmark's keys that look as if they took the values themselves.
_FILE_KEYS = {
    "exclude": 'ids, one a line, as in exclude = "excluded.txt"',
    "tags": 'ids and their tags, as in tags = "tags.csv"',
}


def json_schema() -> str:
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **ProjectSettings.model_json_schema()}
    return json.dumps(schema | {"title": "groundscore.toml"}, indent=1) + "\n"


def parse_project(data: bytes, shown: str, warnings: list[str] | None = None) -> ProjectSettings:
    decoder = Decoder(None, None, [] if warnings is None else warnings)
    source = b"".join(decoder.to_utf8([data], shown)).decode()
    try:
        return ProjectSettings.model_validate(tomllib.loads(source))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        hint = " Write Windows paths with / or in single quotes." if "\\" in source else ""
        raise InputError(f"{shown} is not valid TOML: {error}.{hint}") from error
    except ValidationError as error:
        raise _explained(error, shown) from None


def _explained(error: ValidationError, shown: str) -> InputError:
    # A misspelt key also leaves a required one missing, and it is the better clue.
    first = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
    *section, key = (str(part) for part in first["loc"] if "[" not in str(part))
    where = f"{shown}: [{'.'.join(section)}]" if section else shown
    if first["type"] == "extra_forbidden":
        return unknown("key", key, _keys_at(section), where=where)
    if first["type"] == "missing":
        return InputError(f"{where} needs `{key}`.")
    place = f"{shown}: {'.'.join([*section, key])}"
    if first["type"] == "dict_type" and section[-1:] == ["figures"]:
        value = first["input"] if isinstance(first["input"], int | float) else 74.2
        return InputError(
            f'{place}: give it by subgroup, as in {{ all = {value} }} or {{ "domain=aerial" = {value} }}.'
        )
    if first["type"] == "string_type" and section[:1] == ["benchmarks"] and key in _FILE_KEYS:
        return InputError(f"{place}: it names a file of {_FILE_KEYS[key]}.")
    # The value is left out, since it could be a key pasted into the wrong place.
    return InputError(f"{place}: {first['msg'].removeprefix('Value error, ')}.")


def _keys_at(section: list[str]) -> list[str]:
    table: type[BaseModel] = ProjectSettings
    names = iter(section)
    for name in names:
        annotation = table.model_fields[name].annotation
        if get_origin(annotation) is dict:  # The next name is one that the user chose, such as a model's.
            next(names)
        (table,) = _tables_in(annotation)
    return [field.alias or name for name, field in table.model_fields.items()]


def _tables_in(annotation: Any) -> list[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return [annotation]
    return [table for part in get_args(annotation) for table in _tables_in(part)]
