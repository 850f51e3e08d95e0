"""Synthetic videos of two coloured discs in DAVIS's layout, and a project on them."""

import numpy as np
from own_models import write_model
from PIL import Image

# It finds the red disc, and the green one except in frame 3.
MODEL = """
import numpy as np

def discs(image, frame):
    pixels = np.asarray(image, int)
    red, green = (pixels[..., channel] - pixels[..., 2] > 80 for channel in (0, 1))
    return np.stack([red, green & (frame != 3)])

def each_frame(request):
    return (discs(image, frame) for frame, image in enumerate(request.frames))

def predict(request):
    note(request.id)
    return {"tracks": each_frame(request)}
"""


def true_masks(frames, shift=0, size_hw=(36, 64)):
    """(2, frames, height, width)."""
    height, width = size_hw
    rows, columns = np.ogrid[:height, :width]
    places = np.linspace(0.2, 0.7, frames)[:, None, None] + shift / 20
    return np.stack(
        [
            np.hypot(columns - x * width, rows - y * height) < radius * height
            for x, y, radius in ((places, 0.3, 0.2), (1 - places, 0.75, 0.15))
        ]
    )


def write_video(root, name, masks):
    photos, annotations = (root / folder / "480p" / name for folder in ("JPEGImages", "Annotations"))
    for folder in (photos, annotations, root / "ImageSets/2017"):
        folder.mkdir(parents=True, exist_ok=True)
    for frame, (red, green) in enumerate(masks.swapaxes(0, 1)):
        numbers = (red + 2 * green).astype(np.uint8)
        Image.fromarray(numbers).save(annotations / f"{frame:05d}.png")
        colours = np.array([(90, 90, 90 + frame % 20), (250, 40, 40), (40, 250, 40)], np.uint8)
        # Lossless, so that the model's masks are known exactly.
        Image.fromarray(colours[numbers]).save(photos / f"{frame:05d}.jpg", "PNG")
    with open(root / "ImageSets/2017/val.txt", "a") as listed:
        listed.write(name + "\n")


def make_project(folder, *entries, frames=8, size_hw=(36, 64)):
    """The videos `a` and `b`, and the model `mine`. Returns the true masks of each video."""
    masks = {name: true_masks(frames, shift, size_hw) for shift, name in enumerate("ab")}
    for name in masks:
        write_video(folder / "DAVIS", name, masks[name])
    write_model(folder, MODEL)
    head = '[benchmarks.discs]\npath = "DAVIS"\n[models.mine]\nkind = "python"\ncallable = "lab_model:predict"'
    (folder / "groundscore.toml").write_text("\n".join([head, *entries, ""]))
    return masks
