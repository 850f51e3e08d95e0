"""The stored models behind each row of a table, once checkpoints are chosen and seeds gathered."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from groundscore.analysis.checkpoints import Summary, best_figure, can_be_chosen, mean_figures
from groundscore.analysis.families import Family, Member, find_families
from groundscore.core.errors import InputError, unknown
from groundscore.project.project import Project
from groundscore.project.stored_results import StoredResults
from groundscore.project.units import selected
from groundscore.scoring.aggregate import Figure, aggregate
from groundscore.scoring.choosing import chosen_metrics
from groundscore.scoring.metrics import Metric
from groundscore.store.manifest import UnitRecord


@dataclass(frozen=True, kw_only=True)
class RowOptions:
    """The options of `table` that make one row of several stored models."""

    best: str | None = None  # A model tag, such as "step".
    on: str | None = None  # As in "val:ciou".
    mean_over: str | None = None  # A model tag, such as "seed".

    def __post_init__(self) -> None:
        if self.best and not self.on:
            raise InputError(
                f"--best needs the benchmark and metric to choose on, as in --best {self.best} --on val:ciou."
            )
        if self.on and not self.best:
            raise InputError(f"--on needs the model tag to choose among, as in --best step --on {self.on}.")
        if self.best and self.best == self.mean_over:
            raise InputError(f"--best and --mean-over both name {self.best}. Leave out one.")

    @property
    def tags(self) -> list[str]:
        return [tag for tag in (self.mean_over, self.best) if tag]


@dataclass(frozen=True, kw_only=True)
class Pick:
    """One stored model, out of the checkpoints of one seed."""

    candidates: list[str]
    model: str | None  # None if no candidate could be chosen.
    seed: str | None = None  # Its value of `mean_over`, if it has that tag.
    step: str | None = None  # Its value of `best`, likewise.
    passed_over: Sequence[str] = ()  # The candidates that have no complete figure to be chosen by.
    compared_steps: tuple[str, ...] = ()  # The steps of the other candidates, in their order.


@dataclass(frozen=True, kw_only=True)
class TableRow:
    name: str
    family: Family
    picks: list[Pick]  # One for each seed.
    is_chosen: bool
    is_mean: bool


@dataclass(frozen=True)
class TableRows:
    """They are the same for every benchmark, subgroup and filter that is shown."""

    rows: list[TableRow]
    options: RowOptions
    on_benchmark: str | None = None
    metric: Metric | None = None  # What they are chosen by.
    with_misses: Sequence[str] = ()  # The candidates that have samples without a usable answer there.

    @property
    def on_metric(self) -> str | None:
        return self.metric.name if self.metric else None

    @property
    def chosen_on(self) -> str:
        return f"{self.on_benchmark}:{self.on_metric}"

    def members(self) -> list[Member]:
        """Each row as if it were a stored model, without the tags that it was chosen or averaged over."""
        members = []
        for row in self.rows:
            first, varying = row.family.members[0], row.family.varying
            tags = {tag: value for tag, value in first.tags.items() if tag not in varying}
            members.append(Member(row.name, tags, [name for name in first.captures if name not in varying]))
        return members

    def needed(self, models: Sequence[str]) -> list[str]:
        """Those of these models whose figures go into some row."""
        picked = {pick.model for row in self.rows for pick in row.picks}
        return [model for model in models if model in picked]

    def summaries(self, row: TableRow, figures: Mapping[str, Sequence[Figure]]) -> list[Summary]:
        """A row's figures, from each stored model's on one benchmark. Nothing stands in for a chosen checkpoint."""
        seeds = [figures.get(pick.model or "", []) for pick in row.picks]
        summaries = mean_figures(row.name, seeds) if row.is_mean else list(map(Summary.of, seeds[0]))
        if not row.is_chosen:
            return summaries
        steps = {pick.model: pick.step or "" for pick in row.picks}
        return [replace(one, chosen=[steps[m] for m in one.models], chosen_on=self.chosen_on) for one in summaries]


def plan_rows(stored: StoredResults, globs: Sequence[str], options: RowOptions) -> TableRows:
    """The rows that the models matching `globs` make. A choice rests on the overall figure of all samples."""
    families = find_families(stored_members(stored, globs, options.tags), options.tags)
    if options.on is None or options.best is None:
        return TableRows([_row(family, options, {}) for family in families], options)

    name, metric_name = _benchmark_and_metric(stored, options.on)
    benchmark = stored.benchmark(name)
    metric = chosen_metrics(benchmark, [metric_name] if metric_name else [])[0]
    candidates = [member.model for family in families if options.best in family.varying for member in family.members]
    scored = [model for model in candidates if stored.head.unit(name, model)]
    figures = {one.model: aggregate(one, [metric], [()])[0] for one in stored.results(benchmark, scored, [metric])}
    if not any(map(can_be_chosen, figures.values())):
        raise InputError(
            f"no model with the tag {options.best} has a complete {metric.name} on {name}. "
            "Finish their run, or name another benchmark or metric with --on."
        )
    with_misses = [model for model, one in figures.items() if can_be_chosen(one) and one.n_missed]
    return TableRows([_row(family, options, figures) for family in families], options, name, metric, with_misses)


def as_member(project: Project, model: str, record: UnitRecord) -> Member:
    """A paper's figures stay as they are, so they have no tags."""
    captures = project.inbox.name_captures if project.inbox and record.from_inbox else ()
    return Member(model, {} if record.is_published else record.tags, captures)


def stored_members(stored: StoredResults, globs: Sequence[str], tags: Sequence[str]) -> list[Member]:
    """The matching models of all benchmarks, in the project's order. Some must have each of `tags`."""
    members: dict[str, Member] = {}
    for _, model, record in stored.head.all_units():
        if not selected(model, globs):
            continue
        member = as_member(stored.project, model, record)
        own = member.tags
        earlier = members[model].tags if model in members else {}
        if differing := [tag for tag in tags if tag in own and earlier.get(tag, own[tag]) != own[tag]]:
            raise InputError(f"{model} has another {differing[0]} on each benchmark. Make an entry of each.")
        members[model] = replace(member, tags={**earlier, **own})
    known = {tag for member in members.values() for tag in member.tags}
    for tag in tags:
        if tag not in known:
            raise unknown("model tag", tag, known)
    return [members[model] for model in stored.project.in_order(members)]


def _benchmark_and_metric(stored: StoredResults, on: str) -> tuple[str, str]:
    """Either name may hold a colon. Without a metric, the second is empty."""
    names = [name for name in stored.head.benchmarks if f"{on}:".startswith(f"{name}:")]
    if not names:
        raise unknown("benchmark", on.partition(":")[0], stored.head.benchmarks, where="--on")
    name = max(names, key=len)
    return name, on[len(name) + 1 :].strip()


def _row(family: Family, options: RowOptions, figures: Mapping[str, Figure]) -> TableRow:
    step_tag = options.best if options.best in family.varying else None
    seed_tag = options.mean_over if options.mean_over in family.varying else None
    by_seed: dict[str | None, list[Member]] = {}
    for member in family.members:
        by_seed.setdefault(member.tags[seed_tag] if seed_tag else None, []).append(member)
    picks = [_pick(members, seed, step_tag, figures) for seed, members in by_seed.items()]
    # A chosen checkpoint keeps its own name, by which other commands know it.
    name = family.name if seed_tag else picks[0].model or family.name
    return TableRow(name=name, family=family, picks=picks, is_chosen=bool(step_tag), is_mean=bool(seed_tag))


def _pick(members: list[Member], seed: str | None, step_tag: str | None, figures: Mapping[str, Figure]) -> Pick:
    """`members` come in the order of their steps, so a tie goes to the earliest."""
    candidates = [member.model for member in members]
    if step_tag is None:
        return Pick(candidates=candidates, model=candidates[0], seed=seed)
    best = best_figure(figures[model] for model in candidates if model in figures)
    return Pick(
        candidates=candidates,
        model=best.model if best else None,
        seed=seed,
        step=members[candidates.index(best.model)].tags[step_tag] if best else None,
        passed_over=[model for model in candidates if not can_be_chosen(figures.get(model))],
        compared_steps=tuple(one.tags[step_tag] for one in members if can_be_chosen(figures.get(one.model))),
    )
