"""From a project's stored results to the HTML report."""

import glob
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from groundscore.analysis.comparisons import paired_wordings
from groundscore.analysis.synergy import synergy_of
from groundscore.core.errors import GroundscoreError, InputError
from groundscore.files import atomic, paths
from groundscore.project.project import Project
from groundscore.project.sample_filters import ALL_SAMPLES
from groundscore.project.stored_results import StoredResults
from groundscore.reports.boards import NO_RESULTS, Boards, members_on, published_models
from groundscore.reports.differences import wording_grid
from groundscore.reports.glossary import glossary
from groundscore.reports.html.chart_data import ChartData, Subgroups, costs_of
from groundscore.reports.html.content import Section
from groundscore.reports.html.gallery import gallery_of
from groundscore.reports.html.leads import leads
from groundscore.reports.html.page import render_page
from groundscore.reports.html.picks import Picker
from groundscore.reports.ranking import ranks
from groundscore.reports.repeated_warnings import without_repeats
from groundscore.reports.shortlist import MOST_ROWS, shortlist
from groundscore.reports.synergy_tables import synergy_grids
from groundscore.scoring.choosing import chosen_metrics
from groundscore.scoring.results import Result

FILE_NAME = "report.html"
SAMPLES = 150
_MOST_SAMPLES = 2000
_MOST_SYNERGY_MODELS = 8


def write_report(
    project: Project,
    target: str | None = None,
    *,
    benchmarks: Sequence[str] = (),
    models: Sequence[str] = (),
    samples: int = SAMPLES,
    images: bool = True,
    warn: Callable[[list[str]], None] = lambda _: None,
) -> str:
    """Write the report, and return its path. `warn` hears of outdated results and unreadable photos."""
    if not 0 <= samples <= _MOST_SAMPLES:
        raise InputError(f"a gallery holds 0 to {_MOST_SAMPLES:,} samples, not {samples:,}. Change --samples.")
    path = _report_path(project, target)
    stored = StoredResults(project)
    names = [name for name in stored.benchmark_names(benchmarks) if stored.model_names(name, models)]
    warnings = stored.staleness_warnings(benchmarks, models)
    if not names:
        warnings.append(NO_RESULTS)
    sections = [_section(stored, name, models, samples, images) for name in names]
    page = render_page(paths.name(project.root), sections, warnings)
    _write_whole(path, page.encode("utf-8", "replace"))
    for section in sections:
        if section.gallery and section.gallery.warning:
            warnings.append(f"{section.name}: {section.gallery.warning}")
    warn(warnings)
    return path


def _report_path(project: Project, target: str | None) -> str:
    path = paths.resolve(target) if target else paths.resolve(FILE_NAME, project.root)
    if os.path.isdir(path):
        path = f"{path}/{FILE_NAME}"
    if paths.suffix(path) not in (".html", ".htm"):  # So that a slip cannot replace the project or its data.
        raise InputError(f"{paths.shown(path)} is no name for a web page. End it in .html.")
    return path


def _section(stored: StoredResults, name: str, globs: Sequence[str], samples: int, images: bool) -> Section:
    """All that the report shows of one benchmark."""
    benchmark, models = stored.benchmark(name), stored.scored_models(name, globs)
    metrics, subgroups = chosen_metrics(benchmark), Subgroups(benchmark)
    charts, picker = ChartData(subgroups, metrics), Picker(subgroups, len(benchmark), samples)

    def charted(results: Iterable[Result]) -> Iterator[Result]:
        for result in results:
            charts.add(result)
            picker.add(result)
            yield result

    published = published_models(stored, name, globs)
    results = stored.results(benchmark, models, metrics)
    # A few models are read once for the leaderboard, the charts and the choice of samples. Of many, only the
    # leaderboard tells which are shown.
    is_short = len(models) + len(published) <= MOST_ROWS
    boards, groupings = Boards(ci=True), [(), *subgroups.in_leaderboard]
    boards.add_grouped(benchmark, charted(results) if is_short else results, metrics, groupings, ALL_SAMPLES, published)
    whole = replace(boards.boards[0], members=members_on(stored, name))
    short = shortlist(whole)
    places = ranks(whole, short.metric if short else whole.metrics[0]) if whole.figures else {}
    board = short.board if short else whole.of_models(list(places))
    shown = [model for model in board.models if model in models] if short else models
    if not is_short:
        for _ in charted(stored.results(benchmark, shown, metrics)):
            pass
    signatures = dict.fromkeys(figure.signature for figure in board.figures)

    section = Section(
        name=name,
        size=len(benchmark),
        protocol=benchmark.info.protocol,
        board=board,
        ranks=[places[model] for model in board.models],
        leads=list(leads(stored, benchmark, whole, models)),
        glossary=glossary(metrics, signatures, has_lens_tasks="lens_task" in benchmark.tag_names),
        heat=charts.heat([figure for figure in board.figures if figure.model in published]).of_models(board.models),
        curves=charts.curves(),
        statuses=charts.statuses,
        warnings=without_repeats(boards, "To see all: groundscore table --all"),
        left_out=subgroups.left_out,
    )
    if short:
        section.shortlist = replace(short, whole=whole.of_models(list(places)))
        section.whole_ranks = list(places.values())
        section.left_out.append(
            f"The subgroups, curves, statuses, costs and gallery of {len(whole.models) - len(board.models):,} models. "
            f"For a report of up to {MOST_ROWS} of your choice: groundscore report --model GLOB"
        )
    if not shown:
        return section
    drops = paired_wordings(stored, name, list(map(glob.escape, shown)) if short else globs, (), ())
    section.wordings = [wording_grid(pairing, rows) for pairing, rows in drops]
    try:
        section.costs = costs_of(stored, name, models, shown)
    except GroundscoreError as error:
        section.left_out.append(f"Costs: {error}")
    if "lens_task" in benchmark.tag_names and benchmark.tags["lens_task"].drop_nulls().n_unique() > 1:
        _add_synergy(section, stored, models, shown)
    if samples:
        section.gallery = gallery_of(stored, benchmark, shown, picker, subgroups, images=images)
    else:
        section.left_out.append("The gallery, since it was asked to hold no samples.")
    return section


def _add_synergy(section: Section, stored: StoredResults, models: Sequence[str], shown: Sequence[str]) -> None:
    if stored.benchmark(section.name).tags["lens_task"].n_unique() > Subgroups.MOST_VALUES:
        section.left_out.append("Synergy, since lens_task has too many values for a matrix.")
        return
    over_models = synergy_of(stored, section.name, models, ["models"], None)
    section.synergy.append(("Unit: models. Each point is one model.", list(synergy_grids(over_models))))
    for model in shown[:_MOST_SYNERGY_MODELS]:
        # A name is taken for a glob, so it may match other models too.
        relations = synergy_of(stored, section.name, [model], ["images"], None)
        relations = [relation for relation in relations if relation.model == model]
        section.synergy.append((f"Unit: images. Each point is one image, for {model}.", list(synergy_grids(relations))))
    if len(models) > (count := len(shown[:_MOST_SYNERGY_MODELS])):
        section.left_out.append(f"Synergy over images, for all but the first {count} models.")


def _write_whole(path: str, data: bytes) -> None:
    """Replace the file in one step, so that a reader never sees part of a report."""
    if paths.is_url(path):
        system, inside = paths.filesystem(path)
        system.pipe_file(inside, data)
    else:
        atomic.write_whole(path, data)
