import re
import subprocess
from pathlib import Path

import pytest
from paper_project import CONFIG, printed, write_project

from groundscore.reports.grid import Grid, Span, plain
from groundscore.reports.latex import to_latex

needs_latex = pytest.mark.usefixtures("latex")
MAIN = ["--columns", "find[place],look[light]", "--average", "--group-by", "family"]
ODD_NAME = r"[a]--b 100% $x_1^2$ & #\input{~} <|> Wałęsa α→β 通义 Việt 🙂"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    config = f"{CONFIG}\n[models.gappy]\ndisplay = '{ODD_NAME}'\ntags.family = '*{ODD_NAME}'"
    return write_project(tmp_path_factory.mktemp("paper"), config)


def compiled(body, options="", packages="booktabs"):
    """The log, and each word of the pages with its left and right edge."""
    preamble = rf"\documentclass[{options}]{{article}}\usepackage{{{packages}}}"
    Path("paper.tex").write_text(f"{preamble}\\begin{{document}}Text\n{body}\n\\end{{document}}")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-800:]
    boxes = subprocess.run(["pdftotext", "-bbox", "paper.pdf", "-"], capture_output=True, text=True, check=True).stdout
    words = re.findall(r'xMin="(.+?)".*xMax="(.+?)".*>(.*)</word>', boxes)
    return done.stdout, [(word, float(left), float(right)) for left, right, word in words]


def test_the_caption_is_short_and_signatures_are_comments(project):
    latex = printed(project, *MAIN, output="latex")
    assert "\\caption{Results on FindIt and look.}\n\\label{tab:main}" in latex
    assert [line[0] for line in latex.splitlines() if "truth:" in line] == ["%", "%"]
    assert "paper as published in Table 1" in latex


def test_one_benchmark_has_display_names_and_a_column_for_each_metric(project):
    arguments = ["find", "--by", "place", "--metrics", "box_prec@0.5,box_iou", "--model", "strong", "--model", "weak"]
    latex = printed(project, *arguments, output="latex")
    assert "\\caption{FindIt, 24 samples.}\n\\label{tab:find}" in latex
    assert "Model" + " & Box Prec@0.5 & Box IoU" * 3 in re.sub(r"\\shortstack\{(.*?)\\\\(.*?)\}", r"\1 \2", latex)
    (row,) = (line for line in latex.splitlines() if line.startswith("Strong-7B"))
    assert re.findall(r"\d+\.\d", row) == ["87.5", "87.5", "91.7", "91.7", "83.3", "83.3"]


@needs_latex
@pytest.mark.parametrize(("options", "packages"), [("", "booktabs"), ("twocolumn", "booktabs,graphicx")])
def test_tables_compile_and_fit_the_page(project, options, packages):
    plain_names = ["--model", "strong", "--model", "weak"]
    commands = [
        [*MAIN, *plain_names, "--ci"],
        ["--columns", "find"],
        ["--columns", "find", *plain_names, "--where", "place <> '通%'"],
        ["--columns", "find", "--group-by", "family"],
        ["look", "--by", "place+light,light", *plain_names],
    ]
    tables = [printed(project, *command, output="latex") for command in commands]
    assert [table.startswith(r"\begin{table*}") for table in tables] == [True, True, False, True, True]
    assert tables[-1].count(r"\toprule") > 1
    log, words = compiled("\n".join(tables), options, packages)
    assert "Overfull" not in log
    text = " ".join(word for word, _, _ in words)
    for part in ("[a]--b 100%", "[U+901A][U+4E49]", "Viet"):
        assert part in text


@needs_latex
def test_a_table_is_cut_only_on_a_page_that_is_too_narrow_and_between_benchmarks():
    benchmarks = ["", *["first"] * 6, *["second"] * 3]
    row = [plain("A model (3 seeds)"), *[[Span("11.1"), Span(" ± 10.5")]] * 9]
    table = to_latex(Grid(["Model", *"abcdefghi"], [row], upper_header=benchmarks, aligns_digits=True))
    wide = table.replace(r"\centering", r"\centering\hsize=480pt \linewidth=480pt")
    log, words = compiled(f"{wide}\n{table}")
    headings = [word for word, _, _ in words if word in ("Model", "first", "second")]
    assert sorted(headings) == ["Model"] * 3 + ["first"] * 2 + ["second"] * 2
    assert "Overfull" not in log


@needs_latex
def test_digits_line_up_beside_marks_and_spreads():
    cells = [
        [Span("11.1")],
        [Span("22.2"), Span("*", "mark")],
        [Span("3.3", "underline"), Span("≈", "mark"), Span("*¶", "mark")],
        [Span("144.4"), Span(" ± 10.5")],
        [Span("-55.5"), Span(" ± 0.5"), Span("†", "mark")],
    ]
    _, words = compiled(to_latex(Grid(["Model", "x"], [[plain("m"), cell] for cell in cells], aligns_digits=True)))
    digit = 4.98  # In points of the PDF. The decimal point is what must line up.
    points = [left + digit * len(found[1]) for word, left, _ in words if (found := re.match(r"(11|22|3|144)\.", word))]
    points += [right - digit - 2.77 for word, _, right in words if word.endswith("55.5")]
    assert len(points) == 5
    assert max(points) - min(points) < 0.1
