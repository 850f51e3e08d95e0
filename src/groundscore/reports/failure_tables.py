"""Failures by kind, their costs, and likely label errors as tables."""

from typing import Any

import polars as pl

from groundscore.analysis.failures import Failures, ModelFailures
from groundscore.core.errors import plural
from groundscore.reports.grid import Cell, Grid, Span, plain
from groundscore.reports.labels import NO_VALUE, heading, show_spread, show_value
from groundscore.scoring.error_costs import Costs
from groundscore.scoring.error_kinds import KINDS, RIGHT_IOU

_INCOMPLETE = "† incomplete: some samples are pending or unjudged, and are no failures"
_LONGEST_PROMPT, _LONGEST_ANSWER = 40, 30
_EVIDENCE = {
    "models agree": "independent models give the same wrong answer, at least as many as are right",
    "all fail": "every model fails, but no independent ones in the same way",
    "variants agree": "only checkpoints or variants of one model give the same wrong answer, which is weak evidence",
    "none answers": "no model has a usable answer, so look at the input",
}


def failure_grids(failures: Failures) -> list[Grid]:
    """The numbers of failures, and then their costs in each metric that has a value."""
    kinds = [kind for kind in KINDS if any(one.counts[kind] for one in failures.models)]
    costs = [
        _cost_grid(failures, number, kinds)
        for number in range(len(failures.metrics))
        if kinds and any(one.figures[number].value is not None for one in failures.models)
    ]
    return [_count_grid(failures, kinds), *costs]


def _model_cell(one: ModelFailures) -> Cell:
    return plain(one.model) if one.complete else [Span(one.model), Span("†", "mark")]


def _count_grid(failures: Failures, kinds: list[str]) -> Grid:
    models, benchmark = failures.models, failures.benchmark
    rows = [
        [
            _model_cell(one),
            *(plain(f"{one.counts[kind]:,}") for kind in kinds),
            plain(f"{sum(one.counts.values()):,}/{one.n_scored:,}"),
        ]
        for one in models
    ]
    notes = []
    if any(kind.answer == "shapes" and not kind.is_one_click for kind in benchmark.tasks.values()):
        notes.append(f"A mask or a box is right if its IoU {benchmark.protocol.hit} {RIGHT_IOU}")
    if not all(one.complete for one in models):
        notes.append(_INCOMPLETE)
    notes += dict.fromkeys(figure.signature for one in models for figure in one.figures)
    samples = f"{plural(int(failures.outcomes.is_kept.sum()), 'sample')} {failures.only.caption}".strip()
    return Grid(["model", *kinds, "failed"], rows, f"{benchmark.name}, {samples}: failures by kind", notes=notes)


def _cost_grid(failures: Failures, number: int, kinds: list[str]) -> Grid:
    metric, rows = failures.metrics[number], []
    known = [costs for one in failures.models if (costs := one.costs[number])]
    kinds = [kind for kind in kinds if any(costs.by_kind[kind] for costs in known)]
    for one in failures.models:
        costs, value = one.costs[number], one.figures[number].value
        cells = [plain(NO_VALUE)] * (len(kinds) + 2)
        if costs:
            gains = [*(costs.by_kind[kind] for kind in kinds), costs.of_all, costs.shortfall]
            cells = [plain(show_spread(round(gain, 12) + 0.0, value or 0.0, metric)) for gain in gains]
        rows.append([_model_cell(one), plain(show_value(value, metric)), *cells])
    if metric.better == "nearer":
        title = f"How much nearer to 0 {metric.name} would be without each kind"
    elif metric.is_share:
        title = f"The points of {metric.name} that each kind costs"
    else:
        title = f"The {metric.name} that each kind adds"
    header = ["model", heading(metric), *kinds, "all failures", "shortfall"]
    return Grid(header, rows, title, notes=_cost_notes(known))


def _cost_notes(known: list[Costs]) -> list[str]:
    if not known:
        return ["No costs, since it is unknown what this metric's own statistic is for a right answer"]
    if all(costs.adds_up for costs in known):
        return ["The kinds add up to the whole shortfall from a perfect score"]
    notes = ["The kinds add up to all failures"]
    if not all(costs.is_additive for costs in known):
        notes = ["Each is the gain from mending that kind alone. They do not add up, as one changes what another costs"]
    if any(abs(costs.shortfall - costs.of_all) > 1e-9 for costs in known):
        notes.append("The rest of the shortfall from a perfect score is lost on samples that count as right")
    return notes


def suspects_grid(suspects: pl.DataFrame, n_models: int, top: int | None) -> Grid:
    """The first `top` rows of `find_suspects`, or all."""
    title = "Likely label errors" if n_models > 1 else "The worst failures"
    if suspects.is_empty():
        return Grid(["result"], [[plain("None was found.")]], title, has_results=False)
    shown = suspects if top is None else suspects.head(top)
    header = ["sample", "evidence", "failed", "agree", "on", "truth", "kind", "prompt"]
    rows = [_suspect_line(row) for row in shown.iter_rows(named=True)]
    used = [
        at for at in range(len(header)) if any(row[at][0].text for row in rows) and (n_models > 1 or at not in (1, 2))
    ]

    totals = dict(suspects["evidence"].value_counts().iter_rows())
    notes = [f"{name} ({totals[name]:,}): {meaning}" for name, meaning in _EVIDENCE.items() if name in totals]
    if n_models < 2:
        notes = ["One model's failures say little of the labels. With several, those that they share are listed"]
    if n_models > 1 and not shown["complete"].all():
        notes.append("† some models have not scored it yet")
    if len(shown) < len(suspects):
        title += f": the first {len(shown):,} of {len(suspects):,}"
        notes.append("For all of them, add --samples any. For their ids alone, add --ids")
    words = frozenset(place for place, at in enumerate(used) if header[at] not in ("failed", "agree"))
    lines = [[row[at] for at in used] for row in rows]
    return Grid([header[at] for at in used], lines, title, notes=notes, left_aligned=words)


def _suspect_line(row: dict[str, Any]) -> list[Cell]:
    agreeing, form, answer = len(row["agreeing"]), row["agreed_on"] or "", row["agreed_answer"] or ""
    failed = plain(f"{row['n_failed']}/{row['n_models']}")
    return [
        plain(row["sample_id"]),
        plain(row["evidence"]),
        failed if row["complete"] else [*failed, Span("†", "mark")],
        plain(agreeing or ""),
        plain(_shortened(answer if form in ("answer", "count", "detection") else f"{form} {answer}", _LONGEST_ANSWER)),
        plain(_shortened(row["truth"] or "", _LONGEST_ANSWER)),
        plain(row["error_kind"]),
        plain(_shortened(row["prompt"] or "", _LONGEST_PROMPT)),
    ]


def _shortened(text: str, most: int) -> str:
    return text.strip() if len(text) <= most else f"{text[: most - 3]}..."
