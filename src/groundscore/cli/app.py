"""The list of commands."""

from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup, TyperOption

import groundscore
from groundscore.cli import (
    comparing,
    console,
    explore,
    failures,
    figures,
    maintenance,
    projects,
    report,
    running,
    scores,
    studies,
)

# A command's name, its function and an example of its arguments.
_Command = tuple[str, Any, str]
# They are grouped by what the user is doing.
_COMMANDS: dict[str, list[_Command]] = {
    "Get started": [
        ("demo", projects.demo, "my-demo"),
        ("score", scores.score, "test.parquet a.jsonl b.jsonl --by domain"),
        ("init", projects.init, "my-project"),
        ("list", projects.list_, "metrics"),
    ],
    "Run models": [
        ("check", maintenance.check, "--benchmark lensbench"),
        ("plan", running.plan, "--model 'qwen*'"),
        ("run", running.run, "--model mine --limit 100"),
        ("status", running.status, "--since 12h"),
        ("export", projects.export, "lensbench --shard 1/4 > requests.jsonl"),
    ],
    "Write the paper": [
        ("table", scores.table, "--columns refcoco:ciou,reasonseg:giou+ciou --average --output latex"),
        ("plot", figures.plot, "curve refcoco --over step --to curve.pdf"),
        ("show", figures.show, "refcoco 17 42 --model ours --model lisa --to examples.pdf"),
        ("report", report.report, "lensbench --to lensbench.html --samples 100"),
    ],
    "Understand the results": [
        ("explore", explore.explore, "--port 8750"),
        ("errors", failures.errors, "lensbench --model mine"),
        ("compare", comparing.compare, "lensbench new old --by domain --fail-if-worse"),
        ("slices", comparing.slices, "lensbench --model mine"),
        ("paired", comparing.paired, "lensbench --by explicitness"),
        ("synergy", studies.synergy, "lens --over images --model qwen"),
        ("ablation", studies.ablation, "lens --where \"lens_task = 'SKI'\""),
        ("sql", scores.sql, '"SELECT model, avg(iou) FROM lensbench GROUP BY ALL"'),
    ],
    "Look after a project": [
        ("serve", maintenance.serve, "-c /srv/lab/groundscore.toml"),
        ("forget", running.forget, "old-model"),
        ("gc", maintenance.gc, "--apply"),
    ],
}


class _CommandsUnderHeadings(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for heading, commands in _COMMANDS.items():
            with formatter.section(heading):
                formatter.write_dl(
                    [(name.ljust(width), self.commands[name].get_short_help_str(limit=200)) for name, _, _ in commands]
                )


class _WarnsOfRepeats(TyperCommand):
    """Some options add up, so a user expects it of the others too, of which only the last value counts."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given = [argument.partition("=")[0] for argument in args]
        for option in self.params:
            takes_one = isinstance(option, TyperOption) and not option.multiple and not option.is_flag
            if takes_one and sum(name in option.opts for name in given) > 1:
                remedy = "Join the conditions with AND." if option.name == "where" else "Give it once."
                console.warn([f"{option.opts[0]} is given more than once, and only the last counts. {remedy}"])
        return super().parse_args(ctx, args)


app = typer.Typer(
    cls=_CommandsUnderHeadings,
    help="Evaluate models on language-guided segmentation, grounding, counting and visual reasoning.",
    epilog="Example: groundscore score truth.jsonl predictions.jsonl",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"groundscore {groundscore.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", help="Print the version.", callback=_print_version)] = False,
) -> None:
    pass


for _commands in _COMMANDS.values():
    for _name, _command, _arguments in _commands:
        app.command(_name, cls=_WarnsOfRepeats, epilog=f"Example: groundscore {_name} {_arguments}")(_command)
