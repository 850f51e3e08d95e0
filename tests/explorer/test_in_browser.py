"""The explorer, as a researcher meets it: a real server on a real store, in a real browser."""

import exploring
import numpy as np
import pytest
from browsing import CARDS, MARKUP, assert_drawn, choose, pixels, press, settle, show_layers
from chat_server import completion
from exploring import WIDTH, mask
from PIL import Image
from support import encode, quietly, random_mask, square, write_rows

import groundscore

pytestmark = pytest.mark.services

RIGHT = "right-2.5"


@pytest.fixture(scope="module")
def gallery(browser, tmp_path_factory):
    made = exploring.Gallery(tmp_path_factory.mktemp("gallery"))
    with exploring.running(made.folder) as made.address:
        yield made


def cards(page):
    return settle(page).eval_on_selector_all(".card", CARDS)


def all_ids(page):
    """Through all pages."""
    ids = [card["id"] for card in cards(page)]
    while page.locator("[rel=next]").count():
        page.click("[rel=next]")
        ids += [card["id"] for card in cards(page)]
    return ids


def search(page, **fields):
    for name, text in fields.items():
        page.fill(f"[name={name}]", text)
    press(page, "Enter")


def test_its_lists_agree_with_sql_and_with_dense_masks(gallery, visit):
    page = visit(f"{gallery.address}#view=samples")
    for card in cards(page)[1:]:
        assert card["results"] == [f"IoU {100 * gallery.iou(model, card['id']):.1f}%" for model in ("left", RIGHT)]
        assert card["replies"] == [f"{model} saw {card['id']}." for model in ("left", RIGHT)]
    of_left = "SELECT sample_id FROM shapes WHERE model = 'left' AND {} ORDER BY iou, status = 'ok', sample_number"
    assert all_ids(page) == gallery.sql(of_left.format("true"))
    choose(page, order="largest difference")
    gaps = [abs(gallery.iou("left", sample) - gallery.iou(RIGHT, sample)) for sample in all_ids(page)]
    assert gaps == sorted(gaps, reverse=True) and len(gaps) == 60

    choose(page, order="worst first", tag="domain: street, at night")
    choose(page, tag="hard: false", outcome="failed")
    expected = gallery.sql(of_left.format("domain = 'street, at night' AND NOT hard AND iou < 0.5"))
    assert all_ids(page) == expected != []
    choose(page, tag="all", outcome="any")
    search(page, find="cup", where=f'"{RIGHT}".iou < iou -- a comment')
    worse = f"SELECT sample_id FROM shapes r WHERE model = '{RIGHT}' AND r.iou < shapes.iou"
    expected = gallery.sql(of_left.format(f"prompt = 'the Cup' AND sample_id IN ({worse})"))
    assert all_ids(page) == expected != []
    assert gallery.sql(page.text_content(".query pre")) == expected
    with page.expect_download() as download:
        page.click("text=Download their ids")
    assert download.value.path().read_text().split() == expected

    renamed = visit(f"{gallery.address}#view=samples&model=gone")
    assert cards(renamed) == [] and 'no model "gone"' in renamed.inner_text("#problem")
    renamed.close()

    search(page, where="colour = 'red'")
    assert cards(page) == [] and '"colour"' in page.inner_text("#problem")
    page.go_back()
    assert all_ids(page) == expected and not page.is_visible("#problem")
    page.reload()
    page.wait_for_selector(".card")
    assert all_ids(page) == expected and page.input_value("[name=find]") == "cup"


def test_every_number_leads_to_the_samples_behind_it(gallery, visit):
    page = visit(gallery.address)
    table = quietly(groundscore.table, gallery.folder, benchmark="shapes", model=RIGHT, metrics="giou")
    choose(page, metric="giou")
    links = []
    for by in ("domain", "target_share", "domain + hard"):
        choose(page, by=by)
        links += page.locator(f".heat tr:has-text('{RIGHT}') .shade a").evaluate_all(
            "all => all.map(a => [a.href, a.text])"
        )
    assert [text for _, text in links] == [f"{100 * value:.1f}" for value in table["value"][1:]]
    counts = page.locator(".outcomes td:not(.words) a").evaluate_all("all => all.map(a => [a.href, a.text])")
    for link, text in [*links[:10], links[-1]]:
        page.goto(link)
        assert f"{100 * np.mean([gallery.iou(RIGHT, sample) for sample in all_ids(page)]):.1f}" == text
    assert len(counts) > 6
    for link, text in counts:
        page.goto(link)
        assert f" {text} sample" in f" {settle(page).inner_text('#list .count')}"


def test_it_works_by_keyboard_and_the_address_holds_the_open_sample(gallery, visit):
    page = visit(f"{gallery.address}#view=samples&order=listed")
    press(page, "/")
    page.keyboard.type("S2")
    press(page, "Enter")
    assert [card["id"] for card in cards(page)] == ["s2", *(f"s2{digit}" for digit in range(10))]
    page.go_back()
    settle(page).focus(".card:last-child .prompt")
    press(page, "Enter")
    assert page.inner_text(".viewer .id") == "s23"
    press(page, "j", "ArrowRight", "k")  # On to the second page.
    assert (page.inner_text(".viewer .id"), page.inner_text(".position")) == ("s24", "25 of 60")
    press(page, "t")
    again = visit(page.url)
    assert again.inner_text(".viewer .id") == "s24" and not again.is_checked(".viewer [name=truth]")
    press(page, "Escape")
    assert not page.is_visible(".viewer")
    assert page.evaluate("document.activeElement.closest('.card').dataset.id") == "s24"
    press(page, "]")
    assert cards(page)[0]["id"] == "s48"


@pytest.mark.parametrize("width", [390, 1400])
def test_masks_are_drawn_over_the_photo_and_zoom_together(gallery, visit, width):
    for view in ("", "#view=samples"):
        assert visit(gallery.address + view, width).evaluate("document.documentElement.scrollWidth") == width
    page = visit(f"{gallery.address}#view=samples&sample=s3&hide=scored", width)
    assert page.eval_on_selector(".viewer", "viewer => viewer.scrollWidth <= viewer.clientWidth")
    first, _, last = page.locator(".panes canvas").all()
    bare = assert_drawn(last, ".viewer", gallery.truth["s3"], gallery.masks[RIGHT]["s3"])
    assert np.abs(bare - np.asarray(Image.open(gallery.folder / "3.png").resize(bare.shape[1::-1]))).mean() < 4

    def share_of_truth(canvas):
        show_layers(page, ".viewer", truth=False, prediction=False)
        without = np.asarray(pixels(canvas))
        show_layers(page, ".viewer", truth=True)
        return (np.asarray(pixels(canvas)) != without).any(axis=2).mean()

    before = share_of_truth(first)
    press(page, "z")
    assert share_of_truth(first) == pytest.approx(share_of_truth(last), abs=0.01)
    assert share_of_truth(first) > 2 * before
    press(page, "0")
    assert share_of_truth(first) == before


def test_any_mask_is_outlined_to_the_pixel(gallery, visit):
    random = np.random.default_rng(0)
    masks = [random_mask(random, *random.integers(1, 24, 2)) for _ in range(60)]
    filled = visit(gallery.address).evaluate(
        """masks => masks.map((mask) => {
            const [height, width] = mask, pen = document.createElement("canvas").getContext("2d");
            const path = new Path2D();
            path.addPath(outlineOf(mask).path, new DOMMatrix([width, 0, 0, height, 0, 0]));
            const isInside = (_, at) => pen.isPointInPath(path, at % width + 0.5, Math.floor(at / width) + 0.5);
            return Array.from({ length: height * width }, isInside);
        })""",
        [[*one.shape, encode(one)["counts"]] for one in masks],
    )
    assert filled == [one.ravel().tolist() for one in masks]


def test_a_sample_shows_all_that_explains_its_score(gallery, visit):
    def changes_with(layer, pane):
        """Where the picture changes when the layer is hidden, in the photo's pixels."""
        canvas = page.locator(".panes canvas:not(.further canvas)").nth(pane)
        shown = pixels(canvas)
        show_layers(page, ".viewer", **{layer: False})
        changed = (np.asarray(shown) != np.asarray(pixels(canvas))).any(axis=2)
        show_layers(page, ".viewer", **{layer: True})
        return tuple(np.array(Image.fromarray(changed).getbbox()) * WIDTH / shown.width)

    page = visit(f"{gallery.address}#benchmark=mixed&model=left&beside=talker&sample=parts&hide=labels")
    assert changes_with("ignored", 0) == pytest.approx((65, 0, 80, 20), abs=1)
    assert changes_with("instances", 0) == pytest.approx((40, 30, 60, 55), abs=1)  # The first keeps its colour.
    assert changes_with("scored", 1) == pytest.approx((5, 5, 70, 55), abs=1)
    box_iou = (mask(5, 5, 60, 55) & mask(5, 5, 70, 50)).sum() / (mask(5, 5, 60, 55) | mask(5, 5, 70, 50)).sum()
    assert f"box IoU {100 * box_iou:.1f}%" in page.inner_text(".statistics")
    assert page.wait_for_selector(".further canvas[data-drawn]").get_attribute("data-drawn") == "photo"

    page.goto(page.url.replace("parts", "crowd"))
    assert "density sums to 4" in settle(page).inner_text(".pane")
    assert changes_with("density", 0) == pytest.approx((10, 10, 20, 20), abs=1)
    assert changes_with("density", 1) == pytest.approx((50, 10, 60, 20), abs=1)

    page.goto(page.url.replace("crowd", "quiz"))
    choices = settle(page).locator(".viewer .choices li").all_text_contents()
    assert choices == ["A. lime", "B. plumtalker", "C. fig✓ truthleft"]
    talker = page.locator(".pane").last
    assert talker.locator("pre:visible").all_inner_texts() == ["The answer is B.", "Plums are purple."]
    talker.locator(".call > summary").click()
    assert all(text in talker.inner_text() for text in ("100 tokens in", "Which is purple?\nA. lime", "wrong answer"))


def test_notes_reach_the_files_and_new_results_show_by_themselves(lab, visit):
    lab.configure(mine="")
    lab.run()
    with exploring.running(lab.folder) as address:
        page = visit(f"{address}#view=samples&sample=s3")
        page.fill(".note-form [name=tag]", "problem")
        page.fill(".note-form [name=value]", "mask, too wide")
        press(page, "Enter")
        page.wait_for_selector(".note-form .chip")
        page.goto(f"{address}#view=samples&sample=s4")
        settle(page).click("text=Exclude this sample")
        page.wait_for_selector("[aria-pressed=true]")
        press(page, "Escape")
        assert "out of date" in page.inner_text("#warnings") and page.inner_text(".is-excluded .id") == "s4"

        page.fill("[name=find]", "half typed")
        write_rows(lab.folder / "predictions" / "late" / "bench.jsonl", [{"id": "s0", "mask": square(0, 0, 2, 6)}])
        lab.run()
        page.wait_for_selector(".card .name[title=late]")
        assert len(cards(page)) == 11 and page.input_value("[name=find]") == "half typed"
        assert lab.sql("SELECT DISTINCT sample_id FROM bench WHERE problem = 'mask, too wide' OR sample_id = 's4'") == [
            ("s3",)
        ]

        page.click("text=Overview")
        page.click("text=Take back")
        page.wait_for_selector(".excluded", state="detached")
        page.close()
    lab.run()
    assert lab.sql("SELECT count(*) FROM samples") == [(12,)]


def test_markup_in_any_text_stays_text(chat_lab, server, visit):
    lab, model, tag = chat_lab, "<img src=x onerror=alert(4)>", "<em>kind"
    for number, row in enumerate(lab.truth):
        row["prompt"] = row[tag] = row["label"] = MARKUP[number % len(MARKUP)]
    lab.truth[0]["id"] = odd_id = MARKUP[3] + " #&sample=%41'"
    server.answer = lambda text, _: completion(text, reasoning_content=text)
    lab.settings["mine"] = lab.settings["mine"].replace("models.mine", f'models."{model}"')
    lab.save()
    lab.run()

    def assert_no_markup():
        assert (
            page.locator(
                "img, em, svg, body script:not([src]), [onload], [onerror], a[href*='x.html']:not([href^='#'])"
            ).count()
            == 0
        )

    with exploring.running(lab.folder) as address:
        page = visit(address)
        choose(page, by=tag)
        assert model in page.inner_text(".leaderboard") and MARKUP[1] in page.inner_text(".heat")
        assert_no_markup()
        page.click(".heat .shade a >> nth=1")
        assert len({card["prompt"] for card in cards(page)}) == 1 and len(cards(page)) == 2
        choose(page, tag="all", order="the benchmark's own")
        assert [(card["id"], card["prompt"], card["replies"], card["models"]) for card in cards(page)] == [
            (row["id"], row["prompt"], [row["prompt"]], [model]) for row in lab.truth
        ]
        page.click(".card .prompt")
        assert settle(page).text_content(".viewer .id") == odd_id
        assert page.locator(".viewer pre").all_text_contents() == [MARKUP[0]] * 5
        page.fill(".note-form [name=tag]", "note")
        page.fill(".note-form [name=value]", MARKUP[1])
        press(page, "Enter")
        assert MARKUP[1] in page.inner_text(".note-form .chip")
        assert_no_markup()
        press(page, "Escape")
        search(page, where=f"'{MARKUP[1]}'::INT = 1")
        assert MARKUP[1] in page.inner_text("#problem")
        assert_no_markup()
        page.close()
