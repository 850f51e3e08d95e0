"""A figure as a table's cell: its rank among the models, its marks, and the notes that explain them."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from groundscore.analysis.checkpoints import Summary
from groundscore.reports.grid import Cell, Span, Style, plain
from groundscore.reports.labels import NO_VALUE, rounded_as_shown, show_interval, show_spread, show_value
from groundscore.scoring.aggregate import Figure

INCOMPLETE, _MISSES, _PARTLY_SKIPPED, OTHER_RULES = "†", "*", "‡", "¶"
_TIES = "≈"
_NOTES = {
    INCOMPLETE: "incomplete: some samples are pending or unjudged, so it is not ranked",
    _MISSES: "some samples have no usable answer, and count as misses",
    _PARTLY_SKIPPED: "not run on some of these samples' tasks, so it is not ranked",
    OTHER_RULES: "scored under another signature than the rest of its column, so it is not ranked",
}


class Rivals:
    """All models' figures for one subgroup and metric."""

    def __init__(self, figures: Iterable[Figure], under_other_rules: Collection[str] | None = None) -> None:
        """`under_other_rules` names the models that cannot be compared. By default their signatures tell."""
        self.figures = {figure.model: figure for figure in figures}
        if under_other_rules is None:
            under_other_rules = _with_unusual_signatures(self.figures.values())
        self.under_other_rules = under_other_rules
        merits = [merit for figure in self.figures.values() if (merit := self._merit(figure)) is not None]
        podium: list[Style] = ["bold", "underline"] if len(merits) > 1 else []
        self._styles = dict(zip(sorted(set(merits), reverse=True), podium, strict=False))

    def _merit(self, figure: Figure) -> float | None:
        """What a figure is ranked by, or None if it is not. It goes by the digits shown, so equal-looking ones tie."""
        if figure.value is None or not figure.is_ranked or figure.model in self.under_other_rules:
            return None
        return figure.definition.merit(rounded_as_shown(figure.value, figure.definition))

    def rank_style(self, figure: Figure) -> Style:
        """Bold for the best figure, and underlined for the second best."""
        merit = self._merit(figure)
        return "" if merit is None else self._styles.get(merit, "")

    def ties_best(self, figure: Figure) -> bool:
        return figure.ties_best and self._merit(figure) is not None

    def marks(self, figure: Figure) -> list[str]:
        if was_not_run(figure):
            return []
        other_rules = [OTHER_RULES] if figure.model in self.under_other_rules else []
        if not figure.complete:
            return [INCOMPLETE, *other_rules]
        if figure.value is None:
            return []
        marks = []
        if figure.n is not None and figure.n_ok is not None and figure.n_ok + figure.n_skipped < figure.n:
            marks.append(_MISSES)
        if figure.is_partial:
            marks.append(_PARTLY_SKIPPED)
        return marks + other_rules

    def spans(self, model: str, *, with_counts: bool) -> list[Span]:
        """The model's figure with its spread and interval, but without the marks that end a cell."""
        figure = self.figures.get(model)
        if figure is None or figure.value is None:
            return plain("N/A" if figure and figure.is_partial else NO_VALUE)
        metric = figure.definition
        spans = [Span(show_value(figure.value, metric), self.rank_style(figure))]
        if isinstance(figure, Summary) and figure.std is not None:
            spans.append(Span(f" ± {show_spread(figure.std, figure.value, metric)}"))
        if self.ties_best(figure):
            spans.append(Span(_TIES, "mark"))
        if interval := show_interval(figure.low, figure.high, metric):
            spans.append(Span("", interval=interval))
        if with_counts and figure.group and rests_on_fewer_samples(figure):
            spans.append(Span(f" (n={figure.n_scored:,})"))
        return spans


def _with_unusual_signatures(figures: Iterable[Figure]) -> list[str]:
    """The models whose signature is not that of most. Of two that are as common, the one with fewer additions counts.

    A published figure has no signature to compare, and its row says what it is.
    """
    scored = [figure for figure in figures if figure.n is not None and figure.value is not None]
    counts = Counter(figure.signature for figure in scored)
    usual = max(counts, key=lambda signature: (counts[signature], -signature.count("|")), default=None)
    return [figure.model for figure in scored if figure.signature != usual]


def figures_cell(model: str, columns: Sequence[Rivals], *, with_counts: bool = False) -> Cell:
    """A model's figures side by side, and then their footnote marks."""
    present = [(rivals, rivals.figures[model]) for rivals in columns if model in rivals.figures]
    if not present:
        return plain(NO_VALUE)
    if was_not_run(present[0][1]):
        return plain("N/A")
    spans: Cell = []
    for rivals in columns:
        if spans:
            spans.append(Span(" / ", "separator"))
        spans += rivals.spans(model, with_counts=with_counts)
    if marks := dict.fromkeys(mark for rivals, figure in present for mark in rivals.marks(figure)):
        spans.append(Span("".join(marks), "mark"))
    return spans


def mark_notes(columns: Iterable[Rivals], *, may_lack_results: bool) -> list[str]:
    """The meaning of each mark in use. `may_lack_results` is for figures that are made of several results."""
    cells = [(rivals, figure) for rivals in columns for figure in rivals.figures.values()]
    used = {mark for rivals, figure in cells for mark in rivals.marks(figure)}
    notes = [f"{mark} {note}" for mark, note in _NOTES.items() if mark in used]
    if INCOMPLETE in used and may_lack_results:
        notes[0] = f"{INCOMPLETE} incomplete: some samples or results are lacking, so it is not ranked"
    if any(figure.low is not None for _, figure in cells):
        notes.append("[ ] 95% interval, by a bootstrap over clusters")
    if any(rivals.ties_best(figure) for rivals, figure in cells):
        notes.append(f"{_TIES} a paired test cannot tell it from the best of the models that were scored here")
    if any(figure.on_own_samples for _, figure in cells):
        notes.append("each model's own scores chose its samples, so the rows cover other samples and are not ranked")
    return notes


def was_not_run(figure: Figure) -> bool:
    return bool(figure.n) and figure.n_skipped == figure.n


def rests_on_fewer_samples(figure: Figure) -> bool:
    """Whether the metric applies to only some samples. Pending and skipped ones have marks of their own."""
    if figure.value is None or figure.n is None or figure.n_scored is None:
        return False
    return figure.complete and not figure.is_partial and figure.n_scored < figure.n - figure.n_skipped
