"""Commands that draw figures: `plot` and `show`."""

from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from groundscore.cli import console, flags
from groundscore.cli.arguments import all_globs, use_one_blas_thread
from groundscore.project.sample_filters import SampleFilter
from groundscore.schemas.options import as_names

if TYPE_CHECKING:
    from groundscore.reports.figures.paper import Drawn

_To = Annotated[str, Option(metavar="FILE", help="Where to write it: a .pdf, .svg or .png file.")]
_Font = Annotated[str | None, Option(metavar="NAME", help="An installed font, or a .ttf file. Default: like Times.")]
_KIND_HELP = "leaderboard, subgroups, precision (over IoU thresholds) or curve (over checkpoints)."
_SORT_HELP = "The models' gap, or the first model's score. Default without ids: gap, or worst for one model."


def _write(drawn: "Drawn", to: str) -> None:
    from groundscore.files import paths

    console.warn(drawn.warnings)
    path = drawn.figure.write(to)
    if drawn.summary:
        console.say(drawn.summary)
    print(paths.shown(path))


def plot(
    kind: Annotated[str, Argument(metavar="KIND", help=_KIND_HELP)],
    to: _To,
    name: flags.OneBenchmark = None,
    config: flags.Config = flags.PROJECT,
    model: flags.Models = None,
    benchmark: flags.Benchmarks = None,
    metrics: flags.Metrics = None,
    by: flags.By = None,
    where: flags.Where = None,
    answered_by: flags.AnsweredBy = None,
    over: Annotated[str | None, Option(metavar="TAG", help="The model tag along a curve. Default: step.")] = None,
    best: Annotated[str | None, Option(metavar="TAG", help="Of each model, only its best value of this tag.")] = None,
    on: Annotated[str | None, Option(metavar="BENCHMARK:METRIC", help="What --best chooses by.")] = None,
    mean_over: Annotated[str | None, Option(metavar="TAG", help="Mean and spread over this model tag.")] = None,
    ci: flags.Ci = False,
    width: Annotated[str, Option(metavar="INCHES", help="column (the default), page, or a number.")] = "column",
    font: _Font = None,
) -> None:
    """Draw a figure for a paper: a leaderboard, subgroups, precision or a learning curve."""
    use_one_blas_thread()
    from groundscore.analysis.table_rows import RowOptions
    from groundscore.project.project import Project
    from groundscore.reports.figures.forms import file_format
    from groundscore.reports.figures.plots import PlotOptions, make_plot

    file_format(to)
    options = PlotOptions(
        kind=kind,
        benchmarks=all_globs(name, benchmark),
        models=model or [],
        metrics=as_names(metrics),
        by=as_names(by),
        only=SampleFilter(where=where, answered_by=answered_by),
        rows=RowOptions(best=best, on=on, mean_over=mean_over),
        over=over,
        ci=ci,
        width=width,
        font=font,
    )
    _write(make_plot(Project(config), options), to)


def show(
    to: _To,
    name: flags.OneBenchmark = None,
    ids: Annotated[list[str] | None, Argument(metavar="[ID]...", help="The samples, in this order.")] = None,
    config: flags.Config = flags.PROJECT,
    model: Annotated[list[str] | None, Option(metavar="GLOB", help="These models, in this order. Repeatable.")] = None,
    where: flags.Where = None,
    answered_by: flags.AnsweredBy = None,
    sort: Annotated[Literal["gap", "worst", "best", "file"] | None, Option(help=_SORT_HELP)] = None,
    limit: Annotated[int | None, Option(metavar="N", help="The most samples. Default without ids: 4.")] = None,
    frames: Annotated[str | None, Option(metavar="N,N,...", help="These frames of a video, counted from 0.")] = None,
    frame_count: Annotated[int | None, Option(metavar="N", help="So many evenly spaced frames. Default: 5.")] = None,
    width: Annotated[
        str | None, Option(metavar="INCHES", help="column, page, or a number. Default: column for up to 5 panels.")
    ] = None,
    font: _Font = None,
) -> None:
    """Draw samples: the image, the truth and each model side by side."""
    from groundscore.project.project import Project
    from groundscore.reports.figures.forms import file_format
    from groundscore.reports.figures.showing import ShowOptions, show_samples
    from groundscore.reports.figures.video_panels import FrameChoice

    file_format(to)
    options = ShowOptions(
        benchmarks=all_globs(name, None),
        ids=ids or [],
        models=model or [],
        only=SampleFilter(where=where, answered_by=answered_by),
        sort=sort,
        limit=limit,
        frames=FrameChoice.named([frames or ""], frame_count),
        width=width,
        font=font,
    )
    _write(show_samples(Project(config), options), to)
