"""Commands that print results: `score`, `table` and `sql`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from groundscore.cli import console, flags
from groundscore.cli.arguments import all_globs, use_one_blas_thread
from groundscore.core.errors import plural
from groundscore.schemas.options import as_names, split_options

if TYPE_CHECKING:
    from groundscore.reports.boards import Boards
    from groundscore.reports.paper.paper_table import PaperTable

_BOX_HELP = "xyxy (default), xywh, cxcywh or yxyx, in pixels or with a scale: xywh/1, yxyx/1000."
_RESIZE_HELP = "nearest or bilinear: how predicted masks of another size are brought to the image's."
_COLUMNS_HELP = (
    "One table across benchmarks, as in refcoco:ciou,reasonseg:giou+ciou or 'lensbench[domain=aerial]:ciou'."
)
_FRAME_HELP = "stretch, pad-end or pad-centre: how the canvas of such a mask holds the image."


def _print_boards(
    boards: "Boards", output: str, *, strict: bool, main: "PaperTable | None" = None, whole: bool = True
) -> None:
    from groundscore.reports.render import render_boards, render_main_table
    from groundscore.reports.repeated_warnings import without_repeats

    console.warn(boards.warnings if whole else without_repeats(boards, "To see all, add --all."))
    print(render_main_table(main, output) if main else render_boards(boards.boards, output, whole=whole))
    if strict and (count := boards.rows_not_ok()):
        console.error(f"{plural(count, 'row')} not ok, and --strict is set.")
        raise typer.Exit(1)


def score(
    truth: Annotated[str, Argument(help="The benchmark: a file, folder, glob or URL.")],
    predictions: Annotated[list[str], Argument(help="One file, folder of masks or glob per model.")],
    format: Annotated[str | None, Option(metavar="NAME", help="The truth's layout. Default: recognised.")] = None,
    protocol: Annotated[str | None, Option(metavar="NAME", help="Default: the format's own.")] = None,
    set: Annotated[list[str] | None, Option(metavar="NAME=VALUE", help="Override a rule, or give an option.")] = None,
    split: Annotated[str | None, Option(metavar="NAME", help="Where the benchmark has several.")] = None,
    images: Annotated[str | None, Option(metavar="DIR", help="Where the images are, if not beside the truth.")] = None,
    metrics: flags.Metrics = None,
    by: flags.By = None,
    map: Annotated[list[str] | None, Option(metavar="NAME=COLUMN", help="Read our field from that column.")] = None,
    truth_map: Annotated[list[str] | None, Option(metavar="NAME=COLUMN", help="Likewise, in the truth.")] = None,
    boxes: Annotated[str | None, Option(metavar="FORMAT", help=_BOX_HELP)] = None,
    truth_boxes: Annotated[str | None, Option(metavar="FORMAT", help="Likewise, in the truth.")] = None,
    dialect: Annotated[str | None, Option(metavar="NAME", help="How replies state geometry.")] = None,
    resize: Annotated[str | None, Option(metavar="HOW", help=_RESIZE_HELP)] = None,
    frame: Annotated[str | None, Option(metavar="HOW", help=_FRAME_HELP)] = None,
    threshold: Annotated[float | None, Option(metavar="N", help="In masks, foreground is above N.")] = None,
    truth_threshold: Annotated[float | None, Option(metavar="N", help="Likewise, in the truth.")] = None,
    encoding: Annotated[str | None, Option(metavar="NAME", help="The predictions' encoding, such as gbk.")] = None,
    truth_encoding: Annotated[str | None, Option(metavar="NAME", help="Likewise, of the truth.")] = None,
    rows: Annotated[str | None, Option(metavar="KEY", help="Which list of a JSON document holds the rows.")] = None,
    truth_rows: Annotated[str | None, Option(metavar="KEY", help="Likewise, in the truth.")] = None,
    exclude: Annotated[str | None, Option(metavar="FILE", help="Leave out the samples whose ids it lists.")] = None,
    tags: Annotated[str | None, Option(metavar="FILE", help="Further tags for the samples, by id.")] = None,
    ci: flags.Ci = False,
    strict: flags.Strict = False,
    output: flags.Output = "text",
) -> None:
    """Score prediction files at once, with no project."""
    use_one_blas_thread()
    # A thread that parses needs the interpreter often but briefly, and would wait 5 ms for it each time.
    sys.setswitchinterval(0.0005)
    from groundscore.pipeline.commands.head_start import score_with_a_head_start

    truth_options, reading = split_options(
        format=format,
        protocol=protocol,
        set=set,
        split=split,
        images=images,
        metrics=metrics,
        by=by,
        map=map,
        truth_map=truth_map,
        boxes=boxes,
        truth_boxes=truth_boxes,
        dialect=dialect,
        resize=resize,
        frame=frame,
        threshold=threshold,
        truth_threshold=truth_threshold,
        encoding=encoding,
        truth_encoding=truth_encoding,
        rows=rows,
        truth_rows=truth_rows,
        exclude=exclude,
        tags=tags,
    )
    _print_boards(score_with_a_head_start(truth, predictions, truth_options, reading, ci=ci), output, strict=strict)


def table(
    name: Annotated[str | None, Argument(metavar="[BENCHMARK]", help="Default: all.")] = None,
    config: flags.Config = flags.PROJECT,
    model: flags.Models = None,
    benchmark: flags.Benchmarks = None,
    metrics: flags.Metrics = None,
    by: flags.By = None,
    columns: Annotated[list[str] | None, Option(metavar="B:M,B:M", help=_COLUMNS_HELP)] = None,
    average: Annotated[
        bool | None, Option("--average/--no-average", help="Add the mean of each row's columns.")
    ] = None,
    group_by: Annotated[str | None, Option(metavar="TAG", help="Group the rows by this model tag.")] = None,
    saved: Annotated[str | None, Option(metavar="NAME", help="A table that the project file defines.")] = None,
    where: flags.Where = None,
    answered_by: flags.AnsweredBy = None,
    best: Annotated[str | None, Option(metavar="TAG", help="Of each model, only its best value of this tag.")] = None,
    on: Annotated[str | None, Option(metavar="BENCHMARK:METRIC", help="What --best chooses by.")] = None,
    mean_over: Annotated[str | None, Option(metavar="TAG", help="Mean and spread over this model tag.")] = None,
    ci: Annotated[bool | None, Option("--ci/--no-ci", help="Add 95% intervals, by a bootstrap over clusters.")] = None,
    all: Annotated[bool, Option("--all", help="Print every model and warning, even of over 40 models.")] = False,
    strict: flags.Strict = False,
    output: flags.Output = "text",
) -> None:
    """Show the stored results: models by subgroups, or by several benchmarks."""
    use_one_blas_thread()
    from groundscore.project.project import Project
    from groundscore.reports.table_request import TableRequest

    request = TableRequest(
        benchmarks=all_globs(name, benchmark),
        models=model or [],
        metrics=as_names(metrics),
        by=as_names(by),
        columns=columns or [],
        average=average,
        group_by=group_by,
        saved=saved,
        where=where,
        answered_by=answered_by,
        best=best,
        on=on,
        mean_over=mean_over,
        ci=ci,
    )
    main, boards = request.answer(Project(config))
    _print_boards(boards, output, strict=strict, main=main, whole=all)


def sql(
    query: Annotated[str, Argument(help="One query that only reads.")],
    config: flags.Config = flags.PROJECT,
    output: flags.Output = "text",
) -> None:
    """Query the results with DuckDB's SQL."""
    from groundscore.project.project import Project
    from groundscore.reports.render import render_rows
    from groundscore.store.sql import queries
    from groundscore.store.store import Store

    store = Store(Project(config).store_url)
    header, rows = queries.select(store, query)
    console.warn(queries.lag_warnings(store))
    print(render_rows(header, rows, output))
