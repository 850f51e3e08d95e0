"""One benchmark's figures as a table of models by subgroups, with every caveat in sight."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from typing import Any

from groundscore.analysis.checkpoints import Summary
from groundscore.core.errors import plural
from groundscore.project.sample_filters import ALL_SAMPLES, SampleFilter
from groundscore.reports.grid import Cell, Grid, Span, Style, plain
from groundscore.reports.labels import (
    NO_VALUE,
    Group,
    group_label,
    grouping_label,
    heading,
    rounded_as_shown,
    show_interval,
    show_spread,
    show_value,
)
from groundscore.schemas.names import LENS_TASKS
from groundscore.scoring.aggregate import Figure
from groundscore.scoring.metrics import Metric

_INCOMPLETE, _MISSES, _PARTLY_SKIPPED = "†", "*", "‡"
_TIES = "≈"
_NOTES = {
    _INCOMPLETE: "incomplete: some samples are pending or unjudged, so it is not ranked",
    _MISSES: "some samples have no usable answer, and count as misses",
    _PARTLY_SKIPPED: "not run on some of these samples' tasks, so it is not ranked",
}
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
    def _index(self) -> dict[tuple[str, Group, str], Figure]:
        return {(figure.model, tuple(figure.group.items()), figure.metric): figure for figure in self.figures}

    def figure(self, model: str, group: Group, metric: Metric) -> Figure | None:
        return self._index.get((model, group, metric.name))

    def _figures_of_all_models(self, group: Group, metric: Metric) -> list[Figure]:
        return [figure for model in self.models if (figure := self.figure(model, group, metric)) is not None]

    def metrics_of(self, group: Group) -> list[Metric]:
        """The metrics that some model has a value for in this group. Where each task has its own, that is not all."""
        with_values = [
            metric
            for metric in self.metrics
            if any(figure.value is not None for figure in self._figures_of_all_models(group, metric))
        ]
        return with_values or self.metrics

    def _rank_style(self, figure: Figure, group: Group, metric: Metric) -> Style:
        """Bold for the best figure, and underlined for the second best."""
        own = _merit(figure, metric)
        rivals = (_merit(rival, metric) for rival in self._figures_of_all_models(group, metric))
        merits = [merit for merit in rivals if merit is not None]
        if own is None or len(merits) < 2:
            return ""
        best, *others = sorted(set(merits), reverse=True)
        if own == best:
            return "bold"
        return "underline" if others and own == others[0] else ""

    def cell(self, model: str, group: Group, metrics: Sequence[Metric], *, with_counts: bool = False) -> Cell:
        """A model's figures for one subgroup, side by side, and then their footnote marks."""
        figures = [self.figure(model, group, metric) for metric in metrics]
        present = [figure for figure in figures if figure is not None]
        if not present:
            return plain(NO_VALUE)
        if present[0].n and present[0].n_skipped == present[0].n:
            return plain("N/A")
        spans: Cell = []
        for figure, metric in zip(figures, metrics, strict=True):
            if spans:
                spans.append(Span(" / ", "separator"))
            spans += self._figure_spans(figure, group, metric, with_counts=with_counts)
        if marks := dict.fromkeys(mark for figure in present for mark in _footnote_marks(figure)):
            spans.append(Span("".join(marks), "mark"))
        return spans

    def _figure_spans(self, figure: Figure | None, group: Group, metric: Metric, *, with_counts: bool) -> list[Span]:
        if figure is None or figure.value is None:
            return plain("N/A" if figure and figure.is_partial else NO_VALUE)
        spans = [Span(show_value(figure.value, metric), self._rank_style(figure, group, metric))]
        if isinstance(figure, Summary) and figure.std is not None:
            spans.append(Span(f" ± {show_spread(figure.std, figure.value, metric)}"))
        if figure.ties_best:
            spans.append(Span(_TIES, "mark"))
        if interval := show_interval(figure.low, figure.high, metric):
            spans.append(Span("", interval=interval))
        if with_counts and group and _rests_on_fewer_samples(figure):
            spans.append(Span(f" (n={figure.n_scored:,})"))
        return spans

    def _model_cell(self, model: str) -> Cell:
        """The model's name, and what a reader must know to compare it fairly."""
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
        return plain(f"{model} ({'; '.join(remarks)})" if remarks else model)

    def _coverage(self, model: str, group: Group = ()) -> Cell:
        """How many samples are ok, of those that the model was run on."""
        figure = next(filter(None, (self.figure(model, group, metric) for metric in self.metrics)), None)
        if figure is None or figure.n is None or figure.n_ok is None:
            return plain("")
        return plain(f"{figure.n_ok:,}/{figure.n - figure.n_skipped:,}")

    def _title(self) -> str:
        title = self.benchmark
        if size := max((figure.n or 0 for figure in self.figures), default=0):
            title += f", {plural(size, 'sample')}"
        if self.only:
            title += f" {self.only.caption}"
        return title

    def notes(self) -> list[str]:
        """The meaning of each mark in use, the sample counts that differ, and the signatures."""
        used = {mark for figure in self.figures if figure.n_skipped != figure.n for mark in _footnote_marks(figure)}
        notes = [f"{mark} {note}" for mark, note in _NOTES.items() if mark in used]
        if _INCOMPLETE in used and self.own_notes:  # Here a row may also lack a whole model's result.
            notes[0] = f"{_INCOMPLETE} incomplete: some samples or results are lacking, so it is not ranked"
        if any(figure.low is not None for figure in self.figures):
            notes.append("[ ] 95% interval, by a bootstrap over clusters")
        if any(figure.ties_best for figure in self.figures):
            notes.append(f"{_TIES} a paired test cannot tell it from the best of the models that were scored here")
        notes += [*self.own_notes, *self._mask_reading_notes(), *self._sample_count_notes()]
        return notes + self._signature_notes()

    def _mask_reading_notes(self) -> list[str]:
        models_by_reading: dict[str, dict[str, None]] = {}
        for figure in self.figures:
            if figure.mask_reading:
                models_by_reading.setdefault(figure.mask_reading, {})[figure.model] = None
        return [f"{', '.join(models)}: masks read with {reading}" for reading, models in models_by_reading.items()]

    def _sample_count_notes(self) -> list[str]:
        """Name the metrics that rest on only some of the samples, as in a benchmark of several tasks."""
        metrics_by_count: dict[tuple[int | None, int | None], dict[str, None]] = {}
        for figure in self.figures:
            if not figure.group and _rests_on_fewer_samples(figure):
                metrics_by_count.setdefault((figure.n_scored, figure.n), {})[figure.metric] = None
        return [
            f"{', '.join(metrics)}: over {scored:,} of {total:,} samples"
            for (scored, total), metrics in metrics_by_count.items()
        ]

    def _signature_notes(self) -> list[str]:
        """Each signature, or a published model's citation. One that is not everyone's names its models or metrics."""
        figures_by_note: dict[str, list[Figure]] = {}
        for figure in self.figures:
            about = self.about.get(figure.model, {})
            note = f"as published in {about['citation']}" if "citation" in about else figure.signature
            figures_by_note.setdefault(note, []).append(figure)
        notes = []
        for note, figures in figures_by_note.items():
            models = dict.fromkeys(figure.model for figure in figures)
            metrics = dict.fromkeys(figure.metric for figure in figures)
            of_those_models = {figure.metric for figure in self.figures if figure.model in models}
            owners = [
                *(models if len(models) < len(self.models) else ()),
                *(metrics if len(metrics) < len(of_those_models) else ()),
            ]
            notes.append(f"{', '.join(owners)}: {note}" if owners else note)
        return notes

    def narrow_grids(self) -> list[Grid]:
        """For a terminal: the overall figures, then a table for each grouping."""
        headings = list(map(heading, self.metrics))

        def metric_cells(model: str, group: Group) -> list[Cell]:
            cells = [self.cell(model, group, [metric], with_counts=True) for metric in self.metrics]
            return [*cells, self._coverage(model, group)]

        overall = [[self._model_cell(model), *metric_cells(model, ())] for model in self.models]
        grids = [Grid(["model", *headings, "ok"], overall, self._title())]
        for grouping, run in groupby((group for group in self.groups if group), grouping_label):
            groups = list(run)
            if len(self.models) == 1 and grouping != "lens_task":
                rows = [[plain(group_label(group)), *metric_cells(self.models[0], group)] for group in groups]
                grids.append(Grid([grouping, *headings, "ok"], rows))
            else:
                grids.append(self._models_by_groups(groups, f"by {grouping}", stands_alone=False))
        grids[-1].notes = self.notes()
        return grids

    def wide_grid(self) -> Grid:
        """For a paper: one table, with a column for each subgroup."""
        if self.groups == [()]:
            (grid,) = self.narrow_grids()
            return grid
        grid = self._models_by_groups(self.groups, self._title(), stands_alone=True)
        if any(figure.n_ok != figure.n for figure in self.figures):
            grid.header.append("ok")
            grid.upper_header.append("")
            for row, model in zip(grid.rows, self.models, strict=True):
                row.append(self._coverage(model))
        grid.notes = self.notes()
        return grid

    def _models_by_groups(self, groups: list[Group], title: str, *, stands_alone: bool) -> Grid:
        """A row per model and a column per group. With no overall table above, it also names tags and remarks."""
        metrics = {group: self.metrics_of(group) for group in groups}
        upper_header = [""]
        for group in groups:
            grouping = grouping_label(group) if stands_alone else ""
            upper_header.append(_lens_level(group) or grouping)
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


def _lens_level(group: Group) -> str:
    """The level that one of LENS's tasks belongs to; empty for any other group."""
    task = dict(group).get("lens_task")
    if len(group) == 1 and task is not None and task in LENS_TASKS:
        return LENS_TASKS[task][1]
    return ""


def _merit(figure: Figure, metric: Metric) -> float | None:
    """What a figure is ranked by, or None if it is not. It goes by the digits shown, so equal-looking ones tie."""
    if figure.value is None or not figure.is_ranked:
        return None
    return metric.merit(rounded_as_shown(figure.value, metric))


def _rests_on_fewer_samples(figure: Figure) -> bool:
    """Whether the metric applies to only some samples. Pending and skipped ones have marks of their own."""
    if figure.value is None or figure.n is None or figure.n_scored is None:
        return False
    return figure.complete and not figure.is_partial and figure.n_scored < figure.n - figure.n_skipped


def _footnote_marks(figure: Figure) -> list[str]:
    if not figure.complete:
        return [_INCOMPLETE]
    marks = []
    if figure.n is not None and figure.n_ok is not None and figure.n_ok + figure.n_skipped < figure.n:
        marks.append(_MISSES)
    if figure.is_partial and figure.value is not None:
        marks.append(_PARTLY_SKIPPED)
    return marks
