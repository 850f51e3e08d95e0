"""The report, as a reader meets it: a file opened in a real browser."""

import io
import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from browsing import CARDS, MARKUP, assert_drawn, choose, pixels, press, settle
from PIL import Image
from pycocotools import mask as coco
from support import block, cli, quietly, real_data, square, write_rows

import groundscore
from groundscore.demo import layouts
from groundscore.project.project import Project
from groundscore.reports.html.writing import write_report

SAMS = ("sam-box", "sam-point")


def report_of(folder, **options):
    return Path(write_report(Project(str(folder)), **options))


def cards(page, every=True):
    if every:
        page.eval_on_selector(".more", "more => { for (let n = 0; n < 20 && !more.hidden; n++) more.click(); }")
    return page.eval_on_selector_all(".card", CARDS)


def ids(page):
    return [card["id"] for card in cards(page)]


def rows(page, table):
    found = page.locator(table).first.locator("tbody tr").all_inner_texts()
    return [row.split() for row in found]


class Lensbench:
    """The real layout's report, and what pycocotools makes of the same files."""

    def __init__(self, folder):
        data = real_data("layouts", "lensbench")
        (folder / "groundscore.toml").write_text(
            f'[benchmarks.lensbench]\npath = "{data}"\n'
            + "".join(f'[models.{name}]\nkind = "files"\npath = "{name}.jsonl"\n' for name in SAMS)
        )
        self.truth = {str(row["index"]): row for row in pl.read_parquet(data / "test.parquet").to_dicts()}
        self.masks = {}
        for name in SAMS:
            answers = [json.loads(line) for line in (data / f"{name}.jsonl").read_text().splitlines()]
            if name == "sam-point":  # Every real answer is usable, which would leave nothing to filter by status.
                answers = [{"index": 1, "error": "out of memory"}, *answers[2:]]
            write_rows(folder / f"{name}.jsonl", answers)
            self.masks[name] = {str(row["index"]): coco.merge(row["mask"]) for row in answers if row.get("mask")}
        quietly(groundscore.run, folder, direct=True)
        self.folder, self.report = folder, report_of(folder, samples=60)

    def iou(self, model, sample):
        mask = self.masks[model].get(sample)
        return float(coco.iou([mask], [self.truth[sample]["segmentation"]], [0])[0, 0]) if mask else 0.0


@pytest.fixture(scope="module")
def lensbench(browser, tmp_path_factory):
    return Lensbench(tmp_path_factory.mktemp("lensbench"))


def test_the_tables_and_curves_hold_the_stored_figures(lensbench, visit):
    page = visit(lensbench.report)
    table = quietly(groundscore.table, lensbench.folder, ci=True)
    for rank, (model, row) in enumerate(zip(SAMS, rows(page, ".overall"), strict=True), 1):
        figures = table.filter(model=model, subgroup="").select("value", "low", "high").rows()
        shown = " ".join(f"{100 * value:.1f} [{100 * low:.1f}, {100 * high:.1f}]" for value, low, high in figures)
        assert " ".join(row[:-1]).replace("*", "") == f"{rank} {model} {shown}"
    heat = {row[0]: [cell.rstrip("*") for cell in row[3:]] for row in rows(page, ".heat")}
    for subgroup in ("domain=driving", "explicitness=implicit"):
        values = table.filter(subgroup=subgroup, metric="ciou")["value"]
        assert heat[subgroup.partition("=")[2]] == [f"{100 * value:.1f}" for value in values]
    assert rows(page, ".statuses") == [["sam-box", "116", "0", "0"], ["sam-point", "114", "1", "1"]]

    plot = page.locator(".plot").first
    bottom, *_, top = (float(line.get_attribute("y1")) for line in plot.locator(".grid").all())
    for model, line in zip(SAMS, plot.locator("polyline").all(), strict=True):
        ious = np.array([lensbench.iou(model, sample) for sample in lensbench.truth])
        heights = [float(point.split(",")[1]) for point in line.get_attribute("points").split()]
        shares = [(ious >= step / 20).mean() for step in range(1, 20)]
        assert [(bottom - y) / (bottom - top) for y in heights] == pytest.approx(shares, abs=0.001)


def test_two_models_stand_side_by_side_worst_first(lensbench, visit):
    page = visit(lensbench.report)
    left, right = (side.bounding_box() for side in page.locator(".card").first.locator("canvas").all())
    assert left["y"] == right["y"] and left["x"] + left["width"] <= right["x"]
    shown = cards(page)
    assert len(shown) == 60
    for card in shown:
        assert (card["models"], card["prompt"]) == (list(SAMS), lensbench.truth[card["id"]]["instruction"])
        assert card["results"][0] == f"IoU {100 * lensbench.iou('sam-box', card['id']):.1f}%"
    ious = [lensbench.iou("sam-box", card["id"]) for card in shown]
    assert ious == sorted(ious)
    assert ious[:5] == sorted(lensbench.iou("sam-box", sample) for sample in lensbench.truth)[:5]

    choose(page, order="best first")
    assert [lensbench.iou("sam-box", card["id"]) for card in cards(page, every=False)] == ious[:-13:-1]
    choose(page, order="largest difference")
    gaps = {sample: abs(np.subtract(*(lensbench.iou(model, sample) for model in SAMS))) for sample in lensbench.truth}
    assert [gaps[sample] for sample in ids(page)[:10]] == sorted(gaps.values())[:-11:-1]


def test_the_gallery_says_how_far_its_order_is_the_true_one(lensbench, visit):
    page, iou = visit(lensbench.report), lensbench.iou
    keys = {
        "worst first": lambda sample: iou("sam-point", sample),
        "best first": lambda sample: -iou("sam-point", sample),
        "left model most behind": lambda sample: iou("sam-point", sample) - iou("sam-box", sample),
    }
    choose(page, model="sam-point")
    for tag, value in (("explicitness", "implicit"), ("domain", "driving"), ("cardinality", "multiple")):
        members = [sample for sample, row in lensbench.truth.items() if row[tag] == value]
        for order, key in keys.items():
            choose(page, group=f"{tag}: {value}", order=order)
            shown, true_order = list(map(key, ids(page))), sorted(map(key, members))
            agreeing = next((at for at, one in enumerate(shown) if one != true_order[at]), len(shown))
            claimed = page.locator(".card:not(.break ~ .card)").count()
            assert claimed == agreeing and (order == "best first" or claimed >= 3)
            assert f"holds only {len(shown)} of the {len(members)} samples" in page.inner_text(".count")


def test_the_lead_is_tested_and_the_names_are_explained(lensbench, visit):
    page = visit(lensbench.report)
    (row,) = quietly(
        groundscore.compare, "lensbench", *SAMS, config=lensbench.folder, metrics="ciou", by="none"
    ).to_dicts()
    lead = "{:+.1f} [{:+.1f}, {:+.1f}]".format(*(100 * row[name] for name in ("value", "low", "high")))
    assert f"ciou: sam-box leads sam-point by {lead}, p < 0.001" in page.inner_text(".leads")
    terms = page.locator(".glossary dt").all_text_contents()
    assert {"ciou", "prec@0.5", *row["signature"].split("|")} <= set(terms)


def test_back_restores_the_menus_and_the_cards_together(lensbench, visit):
    page = visit(lensbench.report)
    choose(page, model="sam-point")
    for go, model in ((page.reload, "sam-point"), (page.go_back, "sam-box"), (page.go_forward, "sam-point")):
        go()
        assert settle(page).input_value("[name=model]") == cards(page, every=False)[0]["models"][0] == model


def test_the_gallery_filters_by_model_subgroup_and_status(lensbench, visit):
    page = visit(lensbench.report)
    choose(page, model="sam-point")
    assert cards(page, every=False)[0]["models"] == ["sam-point", "sam-box"]
    choose(page, beside="no other")
    assert {tuple(card["models"]) for card in cards(page)} == {("sam-point",)}
    everything = ids(page)
    assert set(everything[:2]) == {"0", "1"}  # A miss is worse than any answer.
    ious = [lensbench.iou("sam-point", sample) for sample in everything]
    assert ious == sorted(ious)

    for tag, value in (("explicitness", "implicit"), ("domain", "driving")):
        choose(page, group=f"{tag}: {value}")
        members = [sample for sample in everything if lensbench.truth[sample][tag] == value]
        assert ids(page) == members and 2 < len(members) < len(everything)
    choose(page, status="ok")
    assert ids(page) == [sample for sample in members if sample not in ("0", "1")] != members
    choose(page, group="all", status="missing")
    assert [(card["id"], card["results"]) for card in cards(page)] == [("0", ["missing"])]
    choose(page, status="error")
    assert ids(page) == ["1"] and "out of memory" in page.inner_text(".card")
    choose(page, model="sam-box")
    assert ids(page) == [] and page.inner_text(".count") == "No sample matches for sam-box."


@pytest.mark.filterwarnings("ignore::DeprecationWarning:pycocotools")
def test_truth_and_each_prediction_are_drawn_over_the_photo(lensbench, visit):
    page = visit(lensbench.report)
    choose(page, group="cardinality: multiple", order="worst first")
    sample = cards(page, every=False)[0]["id"]
    row = lensbench.truth[sample]
    page.click(".card .prompt")
    press(settle(page), "i", "l", "b")
    for side, model in enumerate(SAMS):
        truth, prediction = (coco.decode(one) > 0 for one in (row["segmentation"], lensbench.masks[model][sample]))
        bare = assert_drawn(page.locator(".panes canvas").nth(side + 1), ".viewer", truth, prediction)
    photo = Image.open(io.BytesIO(row["image"]["bytes"])).convert("RGB").resize(bare.shape[1::-1])
    assert np.abs(bare - np.asarray(photo)).mean() < 10


@pytest.mark.parametrize("width", [390, 1400])
def test_the_page_fits_its_window_and_a_picture_enlarges(lensbench, visit, width):
    page = visit(lensbench.report, width)
    page.click("text=go to the gallery")
    assert abs(page.locator(".gallery").bounding_box()["y"]) < 2
    assert page.evaluate("document.documentElement.scrollWidth") == width
    before = page.locator("canvas").first.bounding_box()["width"]
    page.click("canvas")
    large = page.locator(".panes canvas").nth(1)
    assert large.bounding_box()["width"] > 1.9 * before
    with_truth = pixels(large)
    page.click(".viewer [name=truth]")
    assert settle(page).is_visible(".viewer") and pixels(large) != with_truth


def test_long_names_differ_in_menus_and_rows_keep_their_labels_when_scrolled(lab, visit):
    names = [f"a-model-with-a-very-long-name-indeed-step-{step}000-of-the-run" for step in (1, 2)]
    entries = [f'[models.{name}]\nkind = "files"\npath = "predictions/filed/bench.jsonl"' for name in names]
    lab.configure(head="", mine="\n".join(entries))
    lab.run()
    page = visit(report_of(lab.folder), 320)
    assert len({label[:24] for label in page.locator("[name=model] option").all_text_contents()}) == 2
    label = page.locator(".overall td").first
    before = label.bounding_box()["x"]
    assert page.eval_on_selector(".leaderboard .scroll", "table => (table.scrollLeft = 999, table.scrollLeft)") > 0
    assert label.bounding_box()["x"] == before


@pytest.mark.parametrize("guarded", [True, False], ids=["as written", "without its policy"])
def test_markup_and_formulas_stay_text(lab, visit, guarded):
    texts = MARKUP
    model, tag = "<img src=x onerror=alert(4)>", "<em>kind"
    for number, (row, answer) in enumerate(zip(lab.truth, lab.answers, strict=True)):
        row["prompt"] = row[tag] = answer["reply"] = texts[number % len(texts)]
    lab.truth[0]["id"] = lab.answers[0]["id"] = texts[1]
    lab.answers[1]["error"] = texts[3]
    lab.settings["head"] = ""
    lab.settings["mine"] = f'[models."{model}"]\nkind = "files"\npath = "predictions/filed/bench.jsonl"'
    lab.save()
    lab.run()
    path = report_of(lab.folder)
    if not guarded:  # Escaping must hold by itself.
        html = path.read_text("utf-8")
        assert "Content-Security-Policy" in html
        path.write_text(html.replace("Content-Security-Policy", "x"), "utf-8")
    page = visit(path)
    assert {card["id"]: (card["prompt"], card["replies"], card["models"]) for card in cards(page)} == {
        row["id"]: (row["prompt"], [row["prompt"]], [model]) for row in lab.truth
    }
    assert texts[3] in page.locator(".captions").all_text_contents()[0]
    assert {tag, model, *texts} <= set(page.locator(".heat :is(th, td)").all_text_contents())
    assert {f"{tag}: {text}" for text in texts} <= set(page.locator("option").all_text_contents())
    for panel in (".leaderboard", ".curves", ".statuses"):
        assert model in page.inner_text(panel)
    page.click(".card .prompt")
    assert page.inner_text(".viewer .name >> nth=1") == model
    assert page.locator("img, em, [onload], [onerror], a:not([href^='#'])").count() == 0
    assert page.locator("script").count() == 2  # The gallery's data, and our code.


@pytest.mark.parametrize("cause", ["--no-images", "deleted", "corrupt"])
def test_without_photos_shapes_are_drawn_on_a_blank_canvas(lab, visit, cause):
    lab.settings["mine"] = ""
    lab.save()
    lab.run()
    for photo in (lab.folder / "images").iterdir():
        if cause == "deleted":
            photo.unlink()
        elif cause == "corrupt":
            photo.write_bytes(photo.read_bytes()[:40])
    warnings = []
    if cause == "--no-images":
        assert cli("report", cause, cwd=lab.folder).stdout == "report.html\n"
    else:
        report_of(lab.folder, warn=warnings.extend)
    html = (lab.folder / "report.html").read_text("utf-8")
    assert "data:image" not in html and str(lab.folder) not in html
    assert ("4 photos could not be read" in "".join(warnings)) == (cause != "--no-images")
    page = visit(lab.folder / "report.html")
    assert "drawn on a blank canvas" in page.inner_text(".gallery .notes")
    number = int(cards(page, every=False)[0]["id"][1:])
    bare = assert_drawn(page.locator("canvas").first, ".gallery", block(0, 0, 2 + number % 7, 6), block(1, 1, 5, 7))
    assert np.ptp(bare, axis=(0, 1)).max() == 0


def test_costs_add_up_and_a_chat_reply_is_shown(chat_lab, visit):
    chat_lab.run()
    page = visit(report_of(chat_lab.folder))
    assert rows(page, ".costs")[0][:4] == ["mine", "12", "1,200", "120"]
    assert [card["replies"] for card in cards(page)] == [["[1, 1, 5, 7]"]] * 12


def test_each_benchmark_has_a_tab_and_lens_has_the_synergy_matrix(lab, visit):
    path = layouts.write_lens(lab.folder / "lens", 12)
    lab.settings["mine"] = f'[benchmarks.lens]\npath = "{path}"'
    asked = [json.loads(line) for line in path.read_text().splitlines()]
    right = {"OE": [1, 1, 1, 0] * 3, "RE": [1, 1, 0, 0] * 3}  # For each image.
    answers = [
        {"id": row["id"], "answer": row["answer"]}
        for task, hits in right.items()
        for row, hit in zip((row for row in asked if row["lens_task"] == task), hits, strict=True)
        if hit
    ]
    write_rows(lab.folder / "predictions" / "filed" / "lens.jsonl", answers)
    lab.save()
    lab.run()
    page = visit(report_of(lab.folder))
    assert page.is_visible("#b1 .card") and not page.is_visible(".synergy")
    page.click("nav >> text=lens")
    page.wait_for_selector("#b2 .card")
    assert not page.is_visible("#b1")
    header, *matrix = (
        row.locator("th, td").all_inner_texts() for row in page.locator(".synergy table").first.locator("tr").all()
    )
    (row,) = (row for row in matrix if row[0] == "RE")
    assert "SKI" in page.locator("#b2 .glossary dt").all_text_contents()
    assert row[header.index("OE")].startswith(f"{np.corrcoef(right['OE'], right['RE'])[0, 1]:+.2f}")


def test_the_size_stays_bounded_when_the_benchmark_grows_tenfold(tmp_path):
    random, sizes = np.random.default_rng(0), []
    for count in (100, 1000):
        (folder := tmp_path / str(count)).mkdir()
        truth, answers = [], []
        for number in range(count):
            Image.fromarray(random.integers(0, 255, (32, 32), np.uint8)).save(folder / f"{number}.png")
            mask = square(0, 0, 2 + number % 30, 20, 32, 32)
            tags = {"domain": f"d{number % 3}", "label": f"class{number // 5}", "source": f"file{number}"}
            truth.append({"id": number, "image": f"{number}.png", "prompt": "p" * 11 * count, "mask": mask} | tags)
            answers.append({"id": number, "mask": square(1, 1, 9, 20, 32, 32), "reply": "r" * 11 * count})
        write_rows(folder / "truth.jsonl", truth)
        write_rows(folder / "m.jsonl", answers)
        (folder / "groundscore.toml").write_text(
            '[benchmarks.b]\npath = "truth.jsonl"\n[models.m]\nkind = "files"\npath = "m.jsonl"'
        )
        quietly(groundscore.run, folder, direct=True)
        sizes.append(report_of(folder, samples=60).stat().st_size)
    assert sizes[1] < 1.05 * sizes[0] < 400_000
    assert report_of(folder, samples=120).stat().st_size > 1.5 * sizes[1]


def test_a_tag_that_names_single_samples_is_no_subgroup(lab):
    for number, row in enumerate(lab.truth):
        row["ratio"] = number / 97
    lab.save()
    lab.run()
    html = report_of(lab.folder).read_text("utf-8")
    assert "aerial" in html and str(1 / 97) not in html and "ratio" in html.partition("Left out of this page")[2]


def test_a_slip_cannot_replace_the_project(lab):
    before = lab.config.read_text()
    with pytest.raises(groundscore.InputError, match=r"End it in \.html"):
        report_of(lab.folder, target=str(lab.config))
    assert lab.config.read_text() == before
