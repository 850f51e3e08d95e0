"""What stands under a paper's table, and in its fine print."""

from collections.abc import Iterator
from dataclasses import replace

from groundscore.core.errors import plural
from groundscore.reports.cells import mark_notes, was_not_run
from groundscore.reports.labels import NO_VALUE
from groundscore.reports.leaderboard import Board
from groundscore.reports.paper.paper_table import PaperTable


def notes(table: PaperTable) -> list[str]:
    """All that a reader of the paper needs."""
    on_rows = list(dict.fromkeys(note for board in table.boards for note in board.paper_notes))
    marks = mark_notes(table.rivals, may_lack_results=bool(on_rows or table.average))
    on_columns = [*_average(table), *_lacking_samples(table)]
    return [*_ranks(table), *_blanks(table), *marks, *on_columns, *on_rows, *_caveats(table), *_citations(table)]


def _ranks(table: PaperTable) -> Iterator[str]:
    styles = {rivals.rank_style(figure) for rivals in table.rivals for figure in rivals.figures.values()}
    if "bold" in styles:
        yield "Best in bold, second best underlined" if "underline" in styles else "Best in bold"


def _blanks(table: PaperTable) -> Iterator[str]:
    """Without those that the note on their benchmark's samples explains."""
    figures = [table.average.figures.get(model) for model in table.models] if table.average else []
    for column in table.columns:
        explained = _published_for_more(table, column.board)
        figures += [column.rivals.figures.get(model) for model in table.models if model not in explained]
    blanks = [figure for figure in figures if figure is None or figure.value is None]
    not_run = [figure for figure in blanks if figure and (was_not_run(figure) or figure.is_partial)]
    if len(blanks) > len(not_run):
        yield f"{NO_VALUE} no result"
    if not_run:
        yield "N/A: not run on that task"


def _average(table: PaperTable) -> Iterator[str]:
    if table.average:
        has_intervals = any(figure.low is not None for figure in table.figures())
        without = ", and has no interval" if has_intervals else ""
        yield f"Avg. is the unweighted mean of the {plural(len(table.columns), 'column')}{without}"


def _lacking_samples(table: PaperTable) -> Iterator[str]:
    benchmarks_by_models: dict[str, list[str]] = {}
    for board in table.boards:
        if board.lacking_samples:
            yield board.lacking_samples.note(board.benchmark, board.names)
        if models := ", ".join(table.model_names[model] for model in _published_for_more(table, board)):
            benchmarks_by_models.setdefault(models, []).append(board.names.benchmark(board.benchmark))
    for models, benchmarks in benchmarks_by_models.items():
        yield f"{NO_VALUE} for {models} on {', '.join(benchmarks)}: the published figures are for more samples"


def _published_for_more(table: PaperTable, board: Board) -> list[str]:
    """The rows that are blank on this board, since their paper's figures include samples that it lacks."""
    models = board.lacking_samples.published_for_more if board.lacking_samples else ()
    return [model for model in table.models if model in models]


def _caveats(table: PaperTable) -> Iterator[str]:
    """Those that hold on only some of a model's benchmarks."""
    for model, name in table.model_names.items():
        shared = table.shared_caveats(model)
        benchmarks: dict[str, list[str]] = {}
        for board in table.boards_of(model):
            if own := [caveat for caveat in board.caveats(model) if caveat not in shared]:
                benchmarks.setdefault("; ".join(own), []).append(board.names.benchmark(board.benchmark))
        yield from (f"{name} on {', '.join(names)}: {caveats}" for caveats, names in benchmarks.items())


def _citations(table: PaperTable) -> Iterator[str]:
    models_by_citation: dict[str, dict[str, None]] = {}
    for model, name in table.model_names.items():
        for board in table.boards_of(model):
            if citation := board.about[model].get("citation"):
                models_by_citation.setdefault(citation, {})[name] = None
    return (f"{', '.join(names)} as published in {citation}" for citation, names in models_by_citation.items())


def fine_print(table: PaperTable) -> Iterator[str]:
    """Each benchmark's size, signatures and coverage, and each seed's checkpoint, under the real names."""
    yield from dict.fromkeys(line for board in table.boards for line in board.paper_fine_print)
    for board in table.boards:
        scored = replace(board, figures=[figure for figure in table.shown_part(board) if figure.n is not None])
        for line in scored.fine_print():
            yield f"{', '.join(filter(None, [board.benchmark, board.extent()]))}: {line}"
        overall = [figure for figure in board.figures if not figure.group and figure.model in scored.models]
        with_gaps = {one.model: None for one in overall if one.n_missed}
        if with_gaps:
            counts = (f"{model} {board.coverage(model)[0].text}" for model in with_gaps)
            yield f"{board.benchmark}, ok: {', '.join(counts)}"
