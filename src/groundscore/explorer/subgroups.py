"""A benchmark's subgroups: their names in the table `metrics`, and the SQL that chooses their samples."""

import re
from weakref import WeakKeyDictionary

from groundscore.core.errors import unknown
from groundscore.explorer.results import OpenResults
from groundscore.schemas.names import view_name
from groundscore.scoring.benchmark import DESCRIBING_COLUMNS
from groundscore.scoring.bins import MEASURES, Binned
from groundscore.scoring.choosing import chosen_groupings
from groundscore.store.sql.database import literal, quoted
from groundscore.store.sql.sql_schema import INTERNAL
from groundscore.store.stored_benchmarks import load_benchmark

_MOST_VALUES_IN_A_MENU = 200
_bins_by_results = WeakKeyDictionary[OpenResults, dict[str, dict[str, Binned]]]()


def samples_table(benchmark: str) -> str:
    """It has the describing columns and the typed tags, by `sample_number`."""
    return f"{INTERNAL}.{quoted(f'samples_{view_name(benchmark)}')}"


def tag_names(results: OpenResults, benchmark: str) -> list[str]:
    return [
        name for name in results.columns(samples_table(benchmark)) if name not in (*DESCRIBING_COLUMNS, "sample_number")
    ]


def as_text(value: object) -> str:
    """A tag's value as a subgroup's name spells it."""
    if value is None or isinstance(value, str):
        return value or ""
    return str(value).lower().removesuffix(".0")


def tag_values(results: OpenResults, benchmark: str) -> dict[str, list[str]]:
    """The values of each tag that divides the samples, unless they are too many for a menu."""
    values = {}
    for name in [*tag_names(results, benchmark), "task", "label"]:
        distinct = f"SELECT DISTINCT {quoted(name)} AS value FROM {samples_table(benchmark)}"
        rows = results.query(f"FROM ({distinct} LIMIT {_MOST_VALUES_IN_A_MENU + 1}) ORDER BY value")
        if 1 < len(rows) <= _MOST_VALUES_IN_A_MENU:
            values[name] = [as_text(row["value"]) for row in rows]
    return values


def parse_subgroup(results: OpenResults, benchmark: str, subgroup: str) -> dict[str, str]:
    """From "domain=aerial,size=small". A value may hold commas and equals signs, so the tags' names part it."""
    names = "|".join(map(re.escape, sorted(results.columns(samples_table(benchmark)), key=len, reverse=True)))
    group: dict[str, str] = {}
    rest = subgroup
    while rest or not group:
        if not (start := re.match(f"({names})=", rest)):
            raise unknown("tag", rest.partition("=")[0], tag_names(results, benchmark), where=benchmark)
        tag, rest = start[1], rest[start.end() :]
        value = re.split(f",(?:{names})=", rest)[0]
        if value != rest:
            longer = (one for one in _like_subgroups(results, benchmark, tag) if f"{rest},".startswith(f"{one},"))
            value = max([value, *longer], key=len)
        group[tag], rest = value, rest[len(value) + 1 :]
    return group


def _like_subgroups(results: OpenResults, benchmark: str, tag: str) -> list[str]:
    """The tag's values that look as if another tag began within them."""
    values = f"SELECT DISTINCT {quoted(tag)}::VARCHAR AS value FROM {samples_table(benchmark)}"
    return [row["value"] for row in results.remembered(f"FROM ({values}) WHERE value LIKE '%,%=%'")]


def condition(results: OpenResults, benchmark: str, subgroup: str) -> str:
    types, bins, tests = results.columns(samples_table(benchmark)), _bins(results, benchmark), []
    for tag, value in parse_subgroup(results, benchmark, subgroup).items():
        if not value:
            tests.append(f"{quoted(tag)} IS NULL")
        elif tag in bins and (in_bin := _in_bin(bins[tag], value, types[tag])):
            tests.append(in_bin)
        else:
            typed = literal(value) if types[tag] == "VARCHAR" else f"TRY_CAST({literal(value)} AS {types[tag]})"
            tests.append(f"{quoted(tag)} = {typed}")
    return " AND ".join(tests)


def _in_bin(tag: Binned, label: str, kind: str) -> str | None:
    labels = [tag.label(place) for place in range(len(tag.edges) + 1)]
    if label not in labels:
        return None
    place, value = labels.index(label), quoted(tag) if kind != "VARCHAR" else f"TRY_CAST({quoted(tag)} AS DOUBLE)"
    bounds = [f"{value} IS NOT NULL"]
    if place > 0:
        bounds.append(f"{value} >= '{tag.edges[place - 1]!r}'::DOUBLE")
    if place < len(tag.edges):
        bounds.append(f"{value} < '{tag.edges[place]!r}'::DOUBLE")
    return " AND ".join(bounds)


def _bins(results: OpenResults, name: str) -> dict[str, Binned]:
    """The binned columns among the benchmark's own groupings. Only for those must the benchmark be loaded."""
    known, record = _bins_by_results.setdefault(results, {}), results.head.benchmarks[name]
    if name not in known:
        groupings = []
        if any(sign in spec.lower() for spec in record.info.by for sign in (":", "/", *MEASURES)):
            groupings = chosen_groupings(load_benchmark(results.store, name, record, results.project.root, masks=False))
        known[name] = {tag: tag for tags in groupings for tag in tags if isinstance(tag, Binned)}
    return known[name]
