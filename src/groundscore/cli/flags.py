"""Options that several commands share, so that they are spelt and explained alike."""

from typing import Annotated, Literal

from typer import Argument, Option

OneBenchmark = Annotated[str | None, Argument(metavar="[BENCHMARK]", help="Needed if the project has several.")]
Config = Annotated[str, Option("--config", "-c", metavar="FILE", help="The project file.")]
Models = Annotated[list[str] | None, Option("--model", metavar="GLOB", help="Only these models. Repeatable.")]
Benchmarks = Annotated[
    list[str] | None, Option("--benchmark", metavar="GLOB", help="Only these benchmarks. Repeatable.")
]
Output = Annotated[
    Literal["text", "json", "csv", "markdown", "latex"], Option("--output", help="How to print results.")
]
Metrics = Annotated[
    list[str] | None, Option("--metrics", metavar="A,B", help="Default: the protocol's headline metrics.")
]
By = Annotated[
    list[str] | None,
    Option(
        "--by",
        metavar="A,B+C",
        help="Subgroups: each value of A, then each pair of B and C, or `none`. "
        "A number can be binned, at edges (width:640:1280) or into equal counts (width/4).",
    ),
]
Where = Annotated[
    str | None,
    Option(
        "--where",
        metavar="SQL",
        help="Only the samples that meet this condition. It can name tags, scores (lisa.iou < 0.5) "
        "and a file of ids (@hard.txt).",
    ),
]
AnsweredBy = Annotated[
    str | None, Option("--answered-by", metavar="MODEL", help="Only the samples that this model answered.")
]
Ci = Annotated[bool, Option("--ci", help="Add 95% intervals, by a bootstrap over clusters.")]
Strict = Annotated[bool, Option("--strict", help="Exit with status 1 if any row is not ok.")]
Limit = Annotated[
    int | None, Option("--limit", metavar="N", help="A seeded sample of whole clusters, with at most N samples.")
]
Redo = Annotated[
    list[str] | None, Option("--redo", metavar="STATUS", help="Ask again where the status is this, such as error.")
]

PROJECT = "groundscore.toml"
