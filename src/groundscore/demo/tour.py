"""The demo's steps, as the text that each one prints."""

import shlex
from collections.abc import Callable, Iterator
from importlib.resources import files
from pathlib import Path

from groundscore.core.errors import InputError
from groundscore.demo import layouts
from groundscore.files import paths
from groundscore.project.project import FILE_NAME, Project
from groundscore.reports.boards import stored_tables
from groundscore.reports.headlines import headline_boards
from groundscore.reports.html.writing import write_report
from groundscore.reports.render import render_boards, render_rows
from groundscore.store.sql import queries
from groundscore.store.store import Store

_PROJECT_FILES = (FILE_NAME, "shape_models.py")
_BENCHMARKS: dict[str, Callable[[Path], Path]] = {
    "lensbench": layouts.write_lensbench,
    "paco-instruct": layouts.write_paco_instruct,
    "persense-d": layouts.write_persense_d,
    "lvis_count": layouts.write_lvis_count,
    "plantseg_ood": layouts.write_plantseg_ood,
    "lens": layouts.write_lens,
}
_NEW_MODEL = """
[models.colour-knowledge-loose]
display = "Knowledge, loose"
from = "colour-knowledge"
benchmarks = ["lensbench"]
args = { tolerance = 0.28 }
"""
_QUERY = """SELECT model, round(ciou(intersection_px, union_px), 3) AS ciou, round(prec(iou, 0.5), 3) AS prec
FROM lensbench WHERE explicitness = 'implicit' AND domain != 'aerial' GROUP BY ALL ORDER BY ciou DESC"""
NEXT_STEPS = {
    "table --saved main": "the paper's table, also in tables/main.tex",
    "plot curve paco --over step --to curve.pdf": "a learning curve",
    "show lensbench --to examples.pdf": "samples, with each model beside the truth",
    "errors lensbench": "why each model fails",
    "explore": "every sample, in a browser",
    "plan": "what a run would do after an edit of shape_models.py",
}


def write_project(folder: Path) -> Path:
    """Write the project and its benchmarks. So as to overwrite nothing of the user's, refuse any other content."""
    wanted = {name: files("groundscore.demo").joinpath("project", name).read_text("utf-8") for name in _PROJECT_FILES}
    found = {name: (folder / name).read_text("utf-8", "replace") for name in wanted if (folder / name).is_file()}
    is_demo = {name: text.removesuffix(_NEW_MODEL) for name, text in found.items()} == wanted
    if folder.is_file() or (folder.exists() and any(folder.iterdir()) and not is_demo):
        raise InputError(f"{folder} holds other files, or an edited demo. Name a new folder: groundscore demo DIR")
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in wanted.items():
        (folder / name).write_text(text, "utf-8")
    for name, write in _BENCHMARKS.items():
        write(folder / "synthetic" / name)
    return folder / FILE_NAME


def tour(folder: str, run: Callable[[str], str]) -> Iterator[str]:
    """Go through the demo, yielding what to print. `run` runs a project file and returns its summary."""
    config = write_project(Path(folder))
    yield f"Wrote an example project to {folder}. All of its data is synthetic.\n\n$ groundscore run"
    summary, project = run(str(config)), Project(config)
    yield render_boards(headline_boards(project, Store(project.store_url)), "text")
    yield summary

    yield "$ groundscore table lensbench"
    yield render_boards(stored_tables(project, ["lensbench"], [], [], []).boards, "text")
    yield f'$ groundscore sql "{_QUERY}"'
    yield render_rows(*queries.select(Store(project.store_url), _QUERY), "text")

    with config.open("a", encoding="utf-8") as file:
        file.write(_NEW_MODEL)
    yield f"Adding a model to {FILE_NAME}. Only that one is run:\n{_NEW_MODEL}\n$ groundscore run"
    yield run(str(config))
    yield render_boards(stored_tables(Project(config), ["lensbench"], [], [], ["explicitness"]).boards, "text")
    yield "$ groundscore report"
    report = paths.shown(write_report(Project(config)))
    width = max(map(len, NEXT_STEPS))
    steps = (f"  groundscore {command.ljust(width)}  # {purpose}" for command, purpose in NEXT_STEPS.items())
    yield "\n".join(["Try next:", f"  cd {shlex.quote(folder)}", *steps])
    yield f"Open the report in a browser: {report}"
