"""Which samples `show` draws, and in which order."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from groundscore.core.arrays import Floats
from groundscore.core.errors import InputError, first_few, plural, unknown
from groundscore.project.sample_filters import SampleFilter
from groundscore.reports.figures.sample_reader import SampleReader

USUAL_LIMIT, _MOST_SAMPLES = 4, 100
_ORDERS = {
    "gap": "the largest gap between the models' scores first",
    "worst": "the worst first",
    "best": "the best first",
    "file": "in the benchmark's order",
}


class Choice(NamedTuple):
    rows: list[int]
    summary: str  # Empty if they are just those that were named.
    warnings: list[str]
    left_out: int = 0


def choose(reader: SampleReader, ids: Sequence[str], only: SampleFilter, sort: str | None, limit: int | None) -> Choice:
    """Named samples keep their order, and all are drawn, unless `sort` or `limit` says otherwise."""
    benchmark, ids = reader.benchmark, list(dict.fromkeys(ids))
    _check(reader, sort, max(1, len(ids)) if limit is None else limit)
    rows = np.array(reader.rows_of(ids)) if ids else np.arange(len(benchmark))
    warnings = []
    if only:
        kept = reader.stored.matching(benchmark, only, next(iter(reader.models), None))[rows]
        if ids and not kept.any():
            raise InputError(f"none of {first_few(ids)} is among the samples {only.caption}. Leave out ids or --where.")
        if ids and not kept.all():
            dropped = [one for one, is_kept in zip(ids, kept, strict=True) if not is_kept]
            warnings.append(f"left out {first_few(dropped)}: not among the samples {only.caption}.")
        rows = rows[kept]
        warnings += reader.stored.filter_warnings
    if not ids:
        sort = sort or ("file", "worst", "gap")[min(len(reader.models), 2)]
        limit = limit or USUAL_LIMIT
    if sort and sort != "file":
        rows = rows[np.argsort(_sort_keys(reader, sort)[rows], kind="stable")]
    elif sort:
        rows = np.sort(rows)
    chosen = rows[:limit].tolist()
    if ids and not sort and len(chosen) == len(rows):
        return Choice(chosen, "", warnings)

    of = f"{plural(len(rows), 'sample')} {only.caption}".strip()
    drawn = first_few(benchmark.tags["sample_id"].gather(chosen).to_list(), _MOST_SAMPLES)
    summary = f"Drew {len(chosen):,} of {of}, {_ORDERS[sort] if sort else 'as named'}: {drawn}."
    if len(chosen) < len(rows):
        summary += f" Left out {len(rows) - len(chosen):,}: name ids, or change --limit or --sort."
    return Choice(chosen, summary, warnings, len(rows) - len(chosen))


def _check(reader: SampleReader, sort: str | None, count: int) -> None:
    if not 1 <= count <= _MOST_SAMPLES:
        raise InputError(f"a figure holds 1 to {_MOST_SAMPLES} samples, not {count:,}. Change --limit, or name fewer.")
    if sort and sort not in _ORDERS:
        raise unknown("order", sort, _ORDERS, where="--sort")
    if sort and len(reader.models) < {"gap": 2, "file": 0}.get(sort, 1):
        raise InputError(f"--sort {sort} needs more models than {len(reader.models)}. Name another order.")


def _sort_keys(reader: SampleReader, sort: str) -> Floats:
    """The lowest comes first, and NaN, for a sample that is not scored, last. Worst and best are the first model's."""

    def merits(model: str) -> Floats:
        return reader.scores(model)["merit"].cast(float).to_numpy()

    first = merits(reader.models[0])
    if sort != "gap":
        return first if sort == "worst" else -first
    lowest = highest = first
    for other in map(merits, reader.models[1:]):
        lowest, highest = np.fmin(lowest, other), np.fmax(highest, other)
    return lowest - highest
