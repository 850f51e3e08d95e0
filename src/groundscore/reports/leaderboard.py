"""One benchmark's figures as a table of models by subgroups, with every caveat in sight."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from typing import Any

from groundscore.analysis.families import Member
from groundscore.core.errors import plural
from groundscore.project.display_names import REAL_NAMES, DisplayNames
from groundscore.project.sample_filters import ALL_SAMPLES, SampleFilter
from groundscore.reports.cells import Rivals, figures_cell, mark_notes, rests_on_fewer_samples
from groundscore.reports.grid import Cell, Grid, plain
from groundscore.reports.labels import Group, group_label, grouping_label, heading
from groundscore.reports.lacking_samples import LackingSamples
from groundscore.schemas.names import LENS_TASKS
from groundscore.scoring.aggregate import Figure
from groundscore.scoring.metrics import Metric

_MASK_SOURCES = {"box": "filled boxes", "segmenter": "a segmenter"}


@dataclass
class Board:
    """The figures of one benchmark, and the tables that show them."""

    benchmark: str
    figures: list[Figure]
    about: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)  # What is recorded of each model.
    only: SampleFilter = ALL_SAMPLES
    remarks: Mapping[str, Sequence[str]] = field(default_factory=dict)  # On how each row was made of stored models.
    own_notes: Sequence[str] = ()  # Likewise, below the table.
    names: DisplayNames = REAL_NAMES  # For a paper. A terminal shows the names that commands take.
    paper_notes: Sequence[str] = ()  # `own_notes` under those names.
    paper_fine_print: Sequence[str] = ()  # Those of `own_notes` that are too detailed for a paper.
    empty_groups: Collection[Group] = ()  # The subgroups that a paper names, and that no sample is in.
    lacking_samples: LackingSamples | None = None
    members: Sequence[Member] = ()  # The rows with their model tags, which tell the checkpoints of a training run.
    hidden_figures: Sequence[Figure] = ()  # Those of the rows that are not shown, which still count as rivals.

    def of_models(self, models: Sequence[str]) -> "Board":
        """With only these rows, in this order."""
        places = {model: place for place, model in enumerate(models)}
        shown = sorted((one for one in self.figures if one.model in places), key=lambda one: places[one.model])
        hidden = [*self.hidden_figures, *(one for one in self.figures if one.model not in places)]
        return replace(self, figures=shown, hidden_figures=hidden)

    @cached_property
    def models(self) -> list[str]:
        return list(dict.fromkeys(figure.model for figure in self.figures))

    @cached_property
    def metrics(self) -> list[Metric]:
        return list({figure.metric: figure.definition for figure in self.figures}.values())

    @cached_property
    def groups(self) -> list[Group]:
        """The subgroups in the order in which they first appear, with those of one grouping together."""
        groups = list(dict.fromkeys(tuple(figure.group.items()) for figure in self.figures))
        order = list(dict.fromkeys(["", *map(grouping_label, groups)]))
        return sorted(groups, key=lambda group: order.index(grouping_label(group)))

    @cached_property
    def _rivals(self) -> dict[tuple[Group, str], Rivals]:
        columns: dict[tuple[Group, str], list[Figure]] = {}
        for figure in (*self.figures, *self.hidden_figures):
            columns.setdefault((tuple(figure.group.items()), figure.metric), []).append(figure)
        return {key: Rivals(figures) for key, figures in columns.items()}

    def rivals(self, group: Group, metric: Metric) -> Rivals:
        return self._rivals.get((group, metric.name)) or Rivals([])

    def figure(self, model: str, group: Group, metric: Metric) -> Figure | None:
        return self.rivals(group, metric).figures.get(model)

    @property
    def lacks_answers(self) -> bool:
        return any(figure.n_ok != figure.n for figure in self.figures)

    def under_other_rules(self) -> list[str]:
        """The models that are not ranked, since their signature is not that of the rest."""
        return list(dict.fromkeys(model for rivals in self._rivals.values() for model in rivals.under_other_rules))

    def metrics_of(self, group: Group) -> list[Metric]:
        """The metrics that some model has a value for in this group. Where each task has its own, that is not all."""
        with_values = [
            metric
            for metric in self.metrics
            if any(figure.value is not None for figure in self.rivals(group, metric).figures.values())
        ]
        return with_values or self.metrics

    def cell(self, model: str, group: Group, metrics: Sequence[Metric], *, with_counts: bool = False) -> Cell:
        """A model's figures for one subgroup, side by side, and then their footnote marks."""
        return figures_cell(model, [self.rivals(group, metric) for metric in metrics], with_counts=with_counts)

    def caveats(self, model: str) -> list[str]:
        """What a reader must know to compare the model fairly."""
        about = self.about.get(model, {})
        remarks = list(self.remarks.get(model, ()))
        if any("mask" in (metric.needs, metric.statistic.refines) for metric in self.metrics):
            counts = about.get("mask_sources", {})
            if sources := [words for source, words in _MASK_SOURCES.items() if counts.get(source)]:
                masks = "some masks" if counts.get("model") else "masks"
                remarks.append(f"{masks} from {' and '.join(sources)}")
        if extracted := about.get("extracted"):
            remarks.append(f"{extracted:,} read by the extractor")
        if "citation" in about:
            remarks.append("published")
        if (calls := about.get("calls_per_sample", 0)) > 1:
            remarks.append(f"{calls:.3g} calls per sample")
        return remarks

    def _model_cell(self, model: str) -> Cell:
        return plain(with_caveats(model, self.caveats(model)))

    def coverage(self, model: str, group: Group = ()) -> Cell:
        """How many samples are ok, of those that the model was run on."""
        figure = next(filter(None, (self.figure(model, group, metric) for metric in self.metrics)), None)
        if figure is None or figure.n is None or figure.n_ok is None:
            return plain("")
        return plain(f"{figure.n_ok:,}/{figure.n - figure.n_skipped:,}")

    def extent(self) -> str:
        """As in "24 samples". Empty if only papers' figures are shown."""
        if any(figure.on_own_samples for figure in self.figures):
            return "each model's own samples"
        size = max((figure.n or 0 for figure in self.figures), default=0)
        return plural(size, "sample") if size else ""

    def _title(self) -> str:
        title = ", ".join(filter(None, [self.benchmark, self.extent()]))
        return f"{title} {self.only.caption}" if self.only else title

    def notes(self) -> list[str]:
        """The meaning of each mark in use, the sample counts that differ, and the signatures."""
        marks = mark_notes(self._rivals.values(), may_lack_results=bool(self.own_notes))
        return [*marks, *self.own_notes, *self.fine_print()]

    def fine_print(self) -> list[str]:
        return [*self._mask_reading_notes(), *self._sample_count_notes(), *self._signature_notes()]

    def _mask_reading_notes(self) -> list[str]:
        models_by_reading: dict[str, dict[str, None]] = {}
        for figure in self.figures:
            if figure.mask_reading:
                models_by_reading.setdefault(figure.mask_reading, {})[figure.model] = None
        return [f"{', '.join(models)}: masks read with {reading}" for reading, models in models_by_reading.items()]

    def _sample_count_notes(self) -> list[str]:
        """Name the metrics that rest on only some of the samples, as in a benchmark of several tasks."""
        counts: dict[tuple[str, int | None], list[int]] = {}
        for figure in self.figures:
            if not figure.group and not figure.on_own_samples and rests_on_fewer_samples(figure):
                counts.setdefault((figure.metric, figure.n), []).append(figure.n_scored or 0)
        metrics_by_note: dict[str, list[str]] = {}
        for (metric, total), scored in counts.items():
            # Models may differ in this, as where each is scored against the annotators that suit it best.
            span = " to ".join(f"{count:,}" for count in sorted({min(scored), max(scored)}))
            metrics_by_note.setdefault(f"over {span} of {total:,} samples", []).append(metric)
        return [f"{', '.join(metrics)}: {note}" for note, metrics in metrics_by_note.items()]

    def _signature_notes(self) -> list[str]:
        """Each signature, or a published model's citation. One that is not everyone's names its models or metrics."""
        figures_by_note: dict[str, list[Figure]] = {}
        metrics_by_model: dict[str, set[str]] = {}
        for figure in self.figures:
            metrics_by_model.setdefault(figure.model, set()).add(figure.metric)
            about = self.about.get(figure.model, {})
            note = f"as published in {about['citation']}" if "citation" in about else figure.signature
            figures_by_note.setdefault(note, []).append(figure)
        notes = []
        for note, figures in figures_by_note.items():
            models = dict.fromkeys(figure.model for figure in figures)
            metrics = dict.fromkeys(figure.metric for figure in figures)
            of_those_models = {metric for model in models for metric in metrics_by_model[model]}
            owners = [
                *(models if len(models) < len(self.models) else ()),
                *(metrics if len(metrics) < len(of_those_models) else ()),
            ]
            notes.append(f"{', '.join(owners)}: {note}" if owners else note)
        return notes

    def _metric_cells(self, model: str, group: Group) -> list[Cell]:
        cells = [self.cell(model, group, [metric], with_counts=True) for metric in self.metrics]
        return [*cells, self.coverage(model, group)]

    def overall_grid(self) -> Grid:
        rows = [[self._model_cell(model), *self._metric_cells(model, ())] for model in self.models]
        return Grid(["model", *map(heading, self.metrics), "ok"], rows, self._title())

    def narrow_grids(self) -> list[Grid]:
        """For a terminal: the overall figures, then a table for each grouping."""
        grids = [self.overall_grid()]
        for grouping, run in groupby((group for group in self.groups if group), grouping_label):
            groups = list(run)
            if len(self.models) == 1 and grouping != "lens_task":
                rows = [[plain(group_label(group)), *self._metric_cells(self.models[0], group)] for group in groups]
                grids.append(Grid([grouping, *map(heading, self.metrics), "ok"], rows))
            else:
                grids.append(self._models_by_groups(groups, f"by {grouping}", stands_alone=False))
        grids[-1].notes = self.notes()
        return grids

    def wide_grid(self) -> Grid:
        """For Markdown: one table, with a column for each subgroup."""
        if self.groups == [()]:
            (grid,) = self.narrow_grids()
            return grid
        grid = self._models_by_groups(self.groups, self._title(), stands_alone=True)
        if self.lacks_answers:
            grid.header.append("ok")
            grid.upper_header.append("")
            for row, model in zip(grid.rows, self.models, strict=True):
                row.append(self.coverage(model))
        grid.notes = self.notes()
        return grid

    def _models_by_groups(self, groups: list[Group], title: str, *, stands_alone: bool) -> Grid:
        """A row per model and a column per group. With no overall table above, it also names tags and remarks."""
        metrics = {group: self.metrics_of(group) for group in groups}
        upper_header = [""]
        for group in groups:
            grouping = grouping_label(group) if stands_alone else ""
            upper_header.append(lens_level(group) or grouping)
        rows = []
        for model in self.models:
            name = self._model_cell(model) if stands_alone else plain(model)
            cells = [self.cell(model, group, metrics[group], with_counts=not stands_alone) for group in groups]
            rows.append([name, *cells])
        header = ["model", *map(group_label, groups)]
        return Grid(header, rows, title=f"{title}: {_metrics_legend(metrics)}", upper_header=upper_header)


def _metrics_legend(metrics: Mapping[Group, list[Metric]]) -> str:
    """The metrics that most groups show, and then those of each group that differs."""
    headings = {group: " / ".join(map(heading, shown)) for group, shown in metrics.items()}
    usual = Counter(headings.values()).most_common(1)[0][0]
    exceptions = [f"{group_label(group)}: {text}" for group, text in headings.items() if text != usual]
    return "; ".join([usual, *exceptions])


def lens_level(group: Group) -> str:
    """The level that one of LENS's tasks belongs to; empty for any other group."""
    task = dict(group).get("lens_task")
    if len(group) == 1 and task is not None and task in LENS_TASKS:
        return LENS_TASKS[task][1]
    return ""


def with_caveats(name: str, caveats: Sequence[str]) -> str:
    return f"{name} ({'; '.join(caveats)})" if caveats else name
