"""What the tests of the report and of the explorer read off a page."""

import base64
import io

import numpy as np
from PIL import Image
from scipy import ndimage

MARKUP = [
    "<script>alert(1)</script>",
    "</script><img src=x.png onerror=alert(2)>",
    "<!--<script>",
    "\"'><svg onload=alert(3)><a href=x.html>&lt;",
    '=HYPERLINK("x.html","y")',
    "@SUM(1+1)*{{ 7*7 }}\u2028${7*7}\\",
]
CARDS = """cards => cards.map(card => ({
    id: card.querySelector(".id").textContent,
    prompt: card.querySelector(".prompt").textContent,
    models: [...card.querySelectorAll(".name")].map(one => one.title),
    results: [...card.querySelectorAll(".score, .status")].map(one => one.textContent),
    replies: [...card.querySelectorAll(".reply")].map(one => one.textContent),
}))"""
# It resolves once the page has followed a change of its address, and has nothing more to wait for.
_SETTLED = """async () => {
    do await new Promise((resume) => setTimeout(resume, 10));
    while (document.body.getAttribute("aria-busy") === "true");
}"""


def settle(page):
    page.evaluate(_SETTLED)
    return page


def choose(page, **labels):
    for name, label in labels.items():
        page.select_option(f"select[name={name}]:visible", label=label)
        settle(page)


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)
        settle(page)


def pixels(canvas):
    """The canvas within the edges of the image."""
    canvas.and_(canvas.page.locator("[data-drawn]")).wait_for()
    data = base64.b64decode(canvas.evaluate("canvas => canvas.toDataURL()").partition(",")[2])
    return Image.open(io.BytesIO(data))


def show_layers(page, root, **wanted):
    for name, is_shown in wanted.items():
        page.eval_on_selector(f"{root} [name={name}]", "(box, on) => box.checked === on || box.click()", is_shown)
        settle(page)


def assert_drawn(canvas, root, truth, prediction):
    """Truth fills its mask in blue and the prediction hatches its own in orange. Returns the bare picture."""
    page = canvas.page
    show_layers(page, root, truth=False, prediction=False)
    picture = pixels(canvas)
    edges = picture.getchannel("A").point(lambda alpha: 255 * (alpha == 255)).getbbox()
    bare = np.asarray(picture.crop(edges).convert("RGB"), int)
    for is_truth, mask in ((True, truth), (False, prediction)):
        show_layers(page, root, truth=is_truth, prediction=not is_truth)
        drawn = np.asarray(pixels(canvas).crop(edges).convert("RGB"), int)
        mask = np.asarray(Image.fromarray(mask.astype(np.float32)).resize(bare.shape[1::-1], Image.Resampling.BOX))
        changed = (drawn != bare).any(axis=2)
        assert not changed[~ndimage.binary_dilation(mask > 0, np.ones((3, 3)), iterations=4)].any()
        low, high = (0.95, 1) if is_truth else (0.3, 0.85)
        assert low <= changed[mask > 0.99].mean() <= high
        red, _, blue = (drawn - bare)[changed].mean(axis=0)
        assert (blue > red) == is_truth
    return bare
