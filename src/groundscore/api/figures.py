"""Figures for a paper, and single samples as arrays."""

import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from groundscore.api.common import Location, Names, as_globs, warn
from groundscore.core.errors import InputError
from groundscore.project.project import FILE_NAME, Project
from groundscore.project.sample_filters import SampleFilter
from groundscore.reports.figures.forms import PLOT_KINDS, file_format
from groundscore.schemas.options import as_names

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from groundscore.reports.figures.paper import Drawn
    from groundscore.reports.figures.samples import Sample

Id = str | int
Ids = Id | Iterable[Id]


def plot(
    *names: Location,
    config: Location | None = None,
    kind: str | None = None,
    benchmark: Names = None,
    model: Names = None,
    metrics: Names = None,
    by: Names = None,
    where: str | None = None,
    answered_by: str | None = None,
    over: str | None = None,
    best: str | None = None,
    on: str | None = None,
    mean_over: str | None = None,
    ci: bool = False,
    width: str | float = "column",
    font: str | None = None,
    to: Location | None = None,
) -> "Figure":
    """The figure that `groundscore plot` draws, as in `plot("curve", "refcoco", over="step")`. `to` also saves it.

    `names` are the project file, the kind and the benchmark, each of which may be given by its keyword instead.
    The kind is leaderboard, subgroups, precision or curve.
    """
    from groundscore.analysis.table_rows import RowOptions
    from groundscore.reports.figures.plots import PlotOptions, make_plot

    _check_target(to)
    config, rest = _config_and_rest(names, config)
    if kind is None and rest:
        kind = next((name for name in rest if name in PLOT_KINDS), rest[0])
        rest.remove(kind)
    if kind is None or len(rest) > 1:
        raise InputError(
            f'name the kind and one benchmark, as in plot("curve", "val"). Kinds: {", ".join(PLOT_KINDS)}.'
        )
    options = PlotOptions(
        kind=kind,
        benchmarks=[*rest, *as_globs(benchmark)],
        models=as_globs(model),
        metrics=as_names(metrics),
        by=as_names(by),
        only=SampleFilter(where=where, answered_by=answered_by),
        rows=RowOptions(best=best, on=on, mean_over=mean_over),
        over=over,
        ci=ci,
        width=width,
        font=font,
    )
    return _finished(make_plot(Project(config), options), to)


def show(
    *names: Location | Ids,
    config: Location | None = None,
    benchmark: Names = None,
    ids: Ids | None = None,
    model: Names = None,
    where: str | None = None,
    answered_by: str | None = None,
    sort: str | None = None,
    limit: int | None = None,
    frames: int | Iterable[int] | None = None,
    frame_count: int | None = None,
    width: str | float | None = None,
    font: str | None = None,
    to: Location | None = None,
) -> "Figure":
    """The figure that `groundscore show` draws, as in `show("refcoco", [17, 42], model="ours")`. `to` also saves it.

    `names` are the project file, the benchmark and the ids, each of which may be given by its keyword instead.
    Of a video it draws the `frames` with these numbers, from 0, or else `frame_count` evenly spaced ones.
    """
    from groundscore.reports.figures.showing import ShowOptions, show_samples
    from groundscore.reports.figures.video_panels import FrameChoice

    _check_target(to)
    config, rest = _config_and_rest(names, config)
    if benchmark is None and rest and isinstance(rest[0], str):
        benchmark = rest.pop(0)
    given = rest if ids is None else [*rest, ids]
    wanted = [one for group in given for one in _as_ids(group)]
    if given and not wanted:
        raise InputError("the list of ids is empty. Name some samples, or leave it out to have them chosen.")
    options = ShowOptions(
        benchmarks=as_globs(benchmark),
        ids=wanted,
        models=as_globs(model),
        only=SampleFilter(where=where, answered_by=answered_by),
        sort=sort,
        limit=limit,
        frames=FrameChoice.named(_as_ids(frames), frame_count),
        width=width,
        font=font,
    )
    drawn = show_samples(Project(config), options)
    if drawn.left_out and limit is None:
        warn([drawn.summary])
    return _finished(drawn, to)


def sample(
    *names: Location | Id,
    config: Location | None = None,
    benchmark: Names = None,
    id: Id | None = None,
    model: Names = None,
) -> "Sample":
    """One sample, as in `sample("refcoco", 17)`, with arrays such as `.image`, `.truth.mask` and
    `.predictions["ours"].mask`.

    `names` are the project file, the benchmark and the id, each of which may be given by its keyword instead.
    """
    from groundscore.project.stored_results import StoredResults
    from groundscore.reports.figures.sample_reader import SampleReader

    config, rest = _config_and_rest(names, config)
    wanted = _as_ids(rest.pop() if id is None and rest else id)
    if len(wanted) != 1 or len(rest) > 1:
        raise InputError('name one benchmark and one id, as in sample("val", 17).')
    reader = SampleReader(StoredResults(Project(config)), [*map(str, rest), *as_globs(benchmark)], as_globs(model))
    (found,) = reader.read(reader.rows_of(wanted))
    warn(reader.warnings(instead="None stands in its place"))
    return found


def _config_and_rest(names: Sequence[Any], config: Location | None) -> tuple[Location, list[Any]]:
    """As for `table`, the project may come first: a path, a .toml file, or a folder that holds groundscore.toml."""
    if config is None and names:
        first = names[0]
        is_named = isinstance(first, str) and (first.endswith(".toml") or os.path.isfile(f"{first}/{FILE_NAME}"))
        if is_named or isinstance(first, os.PathLike):
            return first, list(names[1:])
    return config or FILE_NAME, list(names)


def _as_ids(ids: Any) -> list[str]:
    if ids is None:
        return []
    return list(map(str, ids)) if isinstance(ids, Iterable) and not isinstance(ids, str) else [str(ids)]


def _check_target(to: Location | None) -> None:
    if to is not None:
        file_format(to)


def _finished(drawn: "Drawn", to: Location | None) -> "Figure":
    warn(drawn.warnings, stacklevel=4)
    if to is not None:
        drawn.figure.write(to)
    return drawn.figure
