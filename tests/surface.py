"""Lists the public surface. Run as a script, it rewrites `surface.txt` and the published JSON Schema."""

import inspect
from dataclasses import fields, is_dataclass
from pathlib import Path

import duckdb
import typer

import groundscore
from groundscore.cli.app import app
from groundscore.models.backends.kinds import BACKENDS
from groundscore.pipeline.commands import catalogue
from groundscore.project.project_file import SCHEMA_FILE, json_schema
from groundscore.schemas.settings import ProjectSettings
from groundscore.store.sql import sql_schema

PINNED = Path(__file__).with_suffix(".txt")
SCHEMA = PINNED.parent.parent / "docs" / SCHEMA_FILE
COMMANDS = typer.main.get_command(app).commands


def _parameters(name, function):
    yield name
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
        yield f"{name} {'*' if parameter.kind == parameter.KEYWORD_ONLY else place} {parameter.name}{default}"


def _python():
    from groundscore.flows import evaluate as flows

    for name in ("evaluate", "ingest", "predict", "score"):
        yield from _parameters(f"flow {name}", getattr(flows, name).fn)
    for name in groundscore.__all__:
        value = getattr(groundscore, name)
        if inspect.isfunction(value):
            yield from _parameters(f"python {name}", value)
            continue
        yield f"python {name}"
        members = {*vars(value), *(field.name for field in (fields(value) if is_dataclass(value) else ()))}
        for member in (member for member in members if not member.startswith("_")):
            method, label = getattr(value, member, None), f"python {name}.{member}"
            yield from _parameters(label, method) if inspect.isfunction(method) else [label]


def _commands():
    for name, command in COMMANDS.items():
        yield f"command {name}"
        for parameter in command.params:
            is_option = parameter.opts[0].startswith("-")
            spellings = [*parameter.opts, *parameter.secondary_opts] if is_option else [f"<{parameter.name}>"]
            yield from (f"command {name} {spelling}" for spelling in spellings)


def _project_keys():
    schema = ProjectSettings.model_json_schema()
    for name, section in {"ProjectSettings": schema, **schema["$defs"]}.items():
        if name not in ("Defaults", "ModelKeys", "ModelSettings"):
            yield from (f"key {name.removesuffix('Settings').lower()} {key}" for key in section["properties"])
    for kind in BACKENDS.built_in_names():
        keys = BACKENDS.get(kind).keys
        yield from (f"key model:{kind} {'from' if key == 'parent' else key}" for key in keys)


def _sql():
    with duckdb.connect() as connection:
        connection.execute(sql_schema.ddl({}))
        query = """SELECT concat_ws(' ', 'sql', table_name, column_name, data_type) FROM duckdb_columns()
            WHERE schema_name = 'main' AND NOT internal
            UNION SELECT 'macro ' || function_name || '(' || array_to_string(parameters, ', ') || ')'
            FROM duckdb_functions() WHERE schema_name = 'main' AND NOT internal"""
        return [line for (line,) in connection.sql(query).fetchall()]


def surface():
    names = (f"{kind} {name}" for kind, name, _ in catalogue.available())
    return sorted({*_python(), *_commands(), *_project_keys(), *_sql(), *names})


if __name__ == "__main__":
    PINNED.write_text("\n".join(surface()) + "\n")
    SCHEMA.write_text(json_schema())
