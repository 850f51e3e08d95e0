"""Comparisons, paired wordings and weak slices as tables."""

from collections.abc import Sequence

import polars as pl

from groundscore.analysis.comparisons import SliceSearch
from groundscore.analysis.paired_tests import Difference
from groundscore.analysis.significance import LEVEL
from groundscore.analysis.slices import Slice
from groundscore.analysis.wordings import Pairing
from groundscore.core.errors import plural
from groundscore.project.sample_filters import SampleFilter
from groundscore.reports.grid import Cell, Grid, Span, plain
from groundscore.reports.labels import heading, show_interval, show_value
from groundscore.scoring.metrics import Metric

_LONGEST_PROMPT = 70


def _show_p(p: float | None) -> str:
    if p is None:
        return ""
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def difference_grid(rows: Sequence[Difference], title: str, names: tuple[str, str], *, by_model: bool = False) -> Grid:
    """A line for each difference between the two sides in `names`. Subgroups without a value are left out."""
    lines = []
    for row in rows:
        if by_model:
            lines.append(_difference_line(row.model, row))
        elif row.value is not None or not row.group:
            lines.append(_difference_line(row.subgroup or "all", row))
    tests = sum(row.p is not None for row in rows)
    notes = [f"p is corrected for {plural(tests, 'comparison')} by Holm's method; the intervals are not"]
    if any(_excludes_zero(row) and (row.p_uncorrected or 0) >= LEVEL for row in rows):
        notes.append("where an interval excludes 0 and p is still large, too few clusters differ to trust it")
    if not all(row.complete for row in rows):
        notes.append("† incomplete: only the samples that both have scored")
    header = ["model" if by_model else "subgroup", "metric", *names, "difference", "95% interval", "p", "n"]
    signatures = list(dict.fromkeys(row.signature for row in rows))
    return Grid(header, lines, title, notes=notes, fine_print=signatures, left_aligned=frozenset({0, 1}))


def _excludes_zero(row: Difference) -> bool:
    return row.low is not None and row.high is not None and row.low * row.high > 0


def _difference_line(label: str, row: Difference) -> list[Cell]:
    metric = row.definition
    difference = [Span(show_value(row.value, metric, signed=True), "bold" if row.is_significant else "")]
    if not row.complete:
        difference.append(Span("†", "mark"))
    return [
        plain(label),
        plain(heading(metric)),
        plain(show_value(row.first, metric)),
        plain(show_value(row.second, metric)),
        difference,
        plain(show_interval(row.low, row.high, metric, signed=True)),
        plain(_show_p(row.p)),
        plain(f"{(row.n or 0) - row.n_skipped:,}"),
    ]


def changed_grid(changed: pl.DataFrame, metric: Metric, names: tuple[str, str]) -> Grid:
    """The samples that `paired_tests.changed_most` found."""
    lines = [
        [
            plain(sample_id),
            plain((prompt or "")[:_LONGEST_PROMPT]),
            plain(show_value(first, metric)),
            plain(show_value(second, metric)),
            plain(show_value(difference, metric, signed=True)),
        ]
        for sample_id, prompt, first, second, difference in changed.iter_rows()
    ]
    title = f"The samples whose {metric.name} differs most"
    return Grid(["sample", "prompt", *names, "difference"], lines, title, left_aligned=frozenset({0, 1}))


def filtered_name(benchmark: str, only: SampleFilter) -> str:
    """The benchmark as a title names it, with the filter if there is one."""
    return f"{benchmark}, samples {only.caption}" if only else benchmark


def slices_grid(search: SliceSearch, only: SampleFilter) -> Grid:
    """The weak subgroups that a search found."""
    benchmark, slices, tests, metric = search
    title = f"{filtered_name(benchmark, only)}: weak subgroups by {heading(metric)}"
    notes = [f"{plural(tests, 'test')}, with false discoveries held to {LEVEL:.0%}"]
    if not slices:
        why = "No subgroup is reliably weaker than the rest." if tests else "No subgroup has enough clusters to test."
        return Grid(["result"], [[plain(why)]], title, notes=notes, has_results=False)
    header = ["model", "subgroup", "against", "here", "elsewhere", "others", "gap", "95% interval", "p", "n"]
    notes.append("others: the other models' mean, here / elsewhere. Against them, the gap is the model's less theirs")
    lines = [_slice_line(weak, metric) for weak in slices]
    return Grid(header, lines, title, notes=notes, left_aligned=frozenset({0, 1, 2}))


def _slice_line(weak: Slice, metric: Metric) -> list[Cell]:
    others = [show_value(value, metric) for value in (weak.others_value, weak.others_elsewhere) if value is not None]
    line = [
        weak.model,
        weak.subgroup,
        weak.against,
        show_value(weak.value, metric),
        show_value(weak.elsewhere, metric),
        " / ".join(others),
        show_value(weak.gap, metric, signed=True),
        show_interval(weak.low, weak.high, metric, signed=True),
        _show_p(weak.p),
        f"{weak.n:,}",
    ]
    return list(map(plain, line))


def wording_grid(pairing: Pairing, rows: Sequence[Difference]) -> Grid:
    title = f"{rows[0].benchmark}: the drop from {pairing.usual} to {pairing.other}, on the same targets"
    return difference_grid(rows, title, (str(pairing.usual), str(pairing.other)), by_model=True)
