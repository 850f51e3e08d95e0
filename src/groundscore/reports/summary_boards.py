"""A board whose rows are chosen checkpoints or means over seeds, with the notes that say how they were made."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from groundscore.analysis.checkpoints import Summary
from groundscore.analysis.table_rows import Pick, TableRow, TableRows
from groundscore.core.errors import first_few, plural
from groundscore.project.display_names import REAL_NAMES, DisplayNames
from groundscore.reports.labels import paper_name
from groundscore.reports.leaderboard import Board
from groundscore.scoring.aggregate import Figure
from groundscore.store.manifest import UnitRecord

_FEWER_SEEDS = "§"
_MOST_STEPS_LISTED = 3


def summarise(
    board: Board, plan: TableRows, records: Mapping[str, UnitRecord], blanks: Sequence[Figure], *, is_optimistic: bool
) -> Board:
    """The board with a row for each of the plan's that has any model among this benchmark's `records`.

    `blanks` are the figures of a row that has no result here. `is_optimistic` says that some of this benchmark's
    samples took part in choosing the checkpoints.
    """
    figures: dict[str, list[Figure]] = {}
    for figure in board.figures:
        figures.setdefault(figure.model, []).append(figure)
    rows = _shown(plan, records)
    summaries: list[Figure] = []
    for row in rows:
        chosen_on = plan.chosen_on if row.is_chosen else None
        if found := plan.summaries(row, figures):
            summaries += found
        elif row.is_chosen or row.is_mean:
            summaries += [Summary.of(blank, model=row.name, chosen_on=chosen_on) for blank in blanks]
    about = {row.name: _merged([board.about.get(model, {}) for model in _present(row, records)]) for row in rows}
    most_seeds = max((len(row.picks) for row in rows), default=0)
    return replace(
        board,
        figures=summaries,
        about=about,
        members=plan.members(),
        remarks={row.name: _remarks(row, plan, records, most_seeds) for row in rows},
        own_notes=[
            *_choice_notes(rows, plan, board.benchmark, is_optimistic=is_optimistic),
            *_seed_choices(rows, plan),
            *_uneven_choices(rows, plan),
            *_mean_notes(rows, plan, most_seeds, has_misses=any(one.n_ok != one.n for one in summaries)),
            *(f"† {note}" for note in _lacking(rows, plan, records, board.benchmark)),
        ],
        paper_notes=[
            *_paper_choice_notes(rows, plan, board, is_optimistic=is_optimistic),
            *_uneven_choices(rows, plan, board.names),
            *_mean_notes(rows, plan, most_seeds, has_misses=False),
            *(f"† {note}" for note in _lacking(rows, plan, records, board.benchmark, board.names)),
        ],
        paper_fine_print=list(_seed_choices(rows, plan)),
    )


def summary_warnings(
    plan: TableRows, benchmark: str, records: Mapping[str, UnitRecord], *, is_optimistic: bool
) -> Iterator[str]:
    """What must also reach those who take the figures as JSON, CSV or a frame, which have no notes."""
    rows = _shown(plan, records)
    if is_optimistic:
        yield f"{benchmark}: {_optimism(plan, benchmark)}."
    yield from (f"{note}." for note in _lacking(rows, plan, records, benchmark))
    for note in _uneven_choices(rows, plan):
        yield f"{note}. If one is still training, the mean is not final: wait for it, or leave it out with --model."
    for row in rows:
        readings = [records[model].reading for model in _present(row, records)]
        options = [reading.options for reading in readings if reading and reading.options is not None]
        if any(one != options[0] for one in options):
            yield f"{row.name} on {benchmark} is a mean of files that were read with different options."


def plan_warnings(plan: TableRows) -> Iterator[str]:
    """What is doubtful about the rows, on whichever benchmark they are shown."""
    best, mean_over = plan.options.best, plan.options.mean_over
    if passed_over := [model for row in plan.rows for pick in row.picks for model in pick.passed_over]:
        yield f"{first_few(passed_over)}: left out by --best, for lack of a complete figure for {plan.chosen_on}."
    if plan.with_misses:
        yield (
            f"{first_few(plan.with_misses)}: some samples of {plan.on_benchmark} have no usable answer, "
            "and count as misses for --best."
        )
    # Another tag that goes with the step, such as the epoch, makes each checkpoint a model of its own.
    advice = "Entries are one model only if their other tags are equal, and their names but for that tag's value."
    if best and all(len(pick.candidates) == 1 for row in plan.rows for pick in row.picks):
        yield f"--best has nothing to choose, since no model has more than one {best}. {advice}"
    if mean_over and all(len(row.picks) == 1 for row in plan.rows):
        yield f"--mean-over has nothing to average, since no model has more than one {mean_over}. {advice}"


def _shown(plan: TableRows, records: Mapping[str, UnitRecord]) -> list[TableRow]:
    return [row for row in plan.rows if any(member.model in records for member in row.family.members)]


def _present(row: TableRow, records: Mapping[str, UnitRecord]) -> list[str]:
    return [pick.model for pick in row.picks if pick.model and pick.model in records]


def _merged(abouts: list[Mapping[str, Any]]) -> dict[str, Any]:
    """What is recorded of a row's seeds, such that a caveat about any of them shows."""
    merged = {key: value for about in reversed(abouts) for key, value in about.items()}
    if len(abouts) > 1:
        merged["mask_sources"] = sum((Counter(about.get("mask_sources", {})) for about in abouts), Counter())
        merged["extracted"] = sum(about.get("extracted", 0) for about in abouts)
        merged["calls_per_sample"] = fmean(about.get("calls_per_sample", 0) for about in abouts)
    return merged


def _remarks(row: TableRow, plan: TableRows, records: Mapping[str, UnitRecord], most_seeds: int) -> list[str]:
    """What stands after a row's name. The steps of a mean are too many for that, and go into a note."""
    if row.is_mean:
        count, present = plural(len(row.picks), plan.options.mean_over or ""), len(_present(row, records))
        mark = _FEWER_SEEDS if len(row.picks) < most_seeds else ""
        return [f"{count}{mark}" if present == len(row.picks) else f"{present} of {count}{mark}"]
    if row.is_chosen and row.picks[0].model:
        return [f"{plan.options.best} {_choice(row.picks[0])}"]
    return []


def _choice(pick: Pick) -> str:
    """As in "1500, best of 4"."""
    if pick.model is None:
        return "none"
    usable = len(pick.candidates) - len(pick.passed_over)
    passed_over = f" with {len(pick.passed_over)} left out" if pick.passed_over else ""
    return f"{pick.step}, best of {usable}{passed_over}"


def _optimism(plan: TableRows, benchmark: str) -> str:
    on = (
        "this very benchmark"
        if benchmark == plan.on_benchmark
        else f"{plan.on_benchmark}, with which it shares samples"
    )
    return f"{plan.options.best} is chosen on {on}, so its figures are optimistic"


def _choice_notes(rows: list[TableRow], plan: TableRows, benchmark: str, *, is_optimistic: bool) -> Iterator[str]:
    chosen, best = [row for row in rows if row.is_chosen], plan.options.best
    if not chosen:
        return
    rule = f"{best} is chosen by {plan.on_metric} on all of {plan.on_benchmark}, and of equals the earliest"
    if any(pick.passed_over for row in chosen for pick in row.picks):
        rule += "; those without a complete figure there are left out"
    yield rule
    if is_optimistic:
        yield _optimism(plan, benchmark)


def _seed_choices(rows: list[TableRow], plan: TableRows) -> Iterator[str]:
    """The chosen checkpoint of each seed of each mean."""
    for row in rows:
        if row.is_chosen and row.is_mean:
            picks = (f"{plan.options.mean_over} {one.seed} at {plan.options.best} {_choice(one)}" for one in row.picks)
            yield f"{row.name}: {'; '.join(picks)}"


def _uneven_choices(rows: list[TableRow], plan: TableRows, names: DisplayNames = REAL_NAMES) -> Iterator[str]:
    """Names the means whose seeds had different checkpoints to choose from, as when one is still training."""
    best, seed_tag = plan.options.best or "", plan.options.mean_over
    for row in rows:
        seeds_by_steps: dict[tuple[str, ...], list[str]] = {}
        for pick in row.picks:
            if pick.compared_steps:
                seeds_by_steps.setdefault(pick.compared_steps, []).append(pick.seed or "")
        if len(seeds_by_steps) > 1:
            each = "; ".join(
                f"{_tag_and_values(seed_tag or '', seeds)} from {_steps_in_words(best, steps)}"
                for steps, seeds in seeds_by_steps.items()
            )
            yield f"{names.model(row.name)}: the {seed_tag}s had different {best}s to choose from ({each})"


def _tag_and_values(tag: str, values: Sequence[str]) -> str:
    """As in "seed 3" or "seeds 1, 2"."""
    return f"{tag} {values[0]}" if len(values) == 1 else f"{tag}s {', '.join(values)}"


def _steps_in_words(tag: str, steps: Sequence[str]) -> str:
    if len(steps) <= _MOST_STEPS_LISTED:
        return _tag_and_values(tag, steps)
    return f"{plural(len(steps), tag)}, {steps[0]} to {steps[-1]}"


def _paper_choice_notes(rows: list[TableRow], plan: TableRows, board: Board, *, is_optimistic: bool) -> Iterator[str]:
    """Shorter, and true of a table that shows other benchmarks too."""
    if plan.metric and plan.on_benchmark and any(row.is_chosen for row in rows):
        on = board.names.benchmark(plan.on_benchmark)
        yield f"The {plan.options.best} is chosen by {paper_name(plan.metric)} on {on}"
        if board.benchmark == plan.on_benchmark:
            yield f"The figures on {on} are therefore optimistic"
        elif is_optimistic:
            yield f"{board.names.benchmark(board.benchmark)} shares samples with {on}, so its figures are optimistic"


def _mean_notes(rows: list[TableRow], plan: TableRows, most_seeds: int, *, has_misses: bool) -> Iterator[str]:
    means, tag = [row for row in rows if row.is_mean], plan.options.mean_over
    if means:
        yield f"mean ± sample standard deviation over {tag}s"
    if means and has_misses:
        yield f"a mean's ok is that of its {tag} with the most misses"
    if any(len(row.picks) < most_seeds for row in means):
        yield f"{_FEWER_SEEDS} fewer than {most_seeds} {tag}s, so its mean is less certain"


def _lacking(
    rows: list[TableRow],
    plan: TableRows,
    records: Mapping[str, UnitRecord],
    benchmark: str,
    names: DisplayNames = REAL_NAMES,
) -> Iterator[str]:
    """Why each row is incomplete that lacks a model's result."""
    best, seed_tag = plan.options.best, plan.options.mean_over
    for row in rows:
        reasons = []
        for pick in row.picks:
            of_seed = f" for {seed_tag} {pick.seed}" if row.is_mean else ""
            if pick.model is None:
                reasons.append(f"no {best} could be chosen{of_seed}")
            elif pick.model not in records:
                what = f"the chosen {best} {pick.step}{of_seed}" if row.is_chosen else f"{seed_tag} {pick.seed}"
                reasons.append(f"{what} has no result on {names.benchmark(benchmark)}")
        if reasons:
            yield f"{names.model(row.name)} is not ranked: {'; '.join(reasons)}"
