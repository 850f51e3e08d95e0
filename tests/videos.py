"""Synthetic videos, and J and F on dense arrays, written from their definitions."""

import itertools
import json
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.ndimage import distance_transform_edt
from support import encode, random_mask


def dense_contour(mask):
    contour = np.zeros_like(mask)
    contour[:, :-1] |= mask[:, :-1] != mask[:, 1:]
    contour[:-1] |= mask[:-1] != mask[1:]
    contour[:-1, :-1] |= mask[:-1, :-1] != mask[1:, 1:]
    return contour


def dense_f(predicted, true):
    ours, theirs = dense_contour(predicted), dense_contour(true)
    if not ours.any() or not theirs.any():
        return float(ours.any() == theirs.any())
    radius = np.ceil(0.008 * np.linalg.norm(true.shape))
    precision = (distance_transform_edt(~theirs)[ours] <= radius).mean()
    recall = (distance_transform_edt(~ours)[theirs] <= radius).mean()
    return 2 * precision * recall / (precision + recall) if precision + recall else 0.0


def dense_j(predicted, true):
    union = (predicted | true).sum()
    return (predicted & true).sum() / union if union else 1.0


def dense_scores(predicted, true):
    """(2, frames): J and F of one track."""
    return np.array([[measure(*pair) for pair in zip(predicted, true, strict=True)] for measure in (dense_j, dense_f)])


def dense_semi_supervised(predicted, true):
    """For each object, its scores. Both are label maps (frames, height, width)."""
    objects = range(1, np.where(true[0] == 255, 0, true[0]).max() + 1)
    return [dense_scores(predicted[1:-1] == number, true[1:-1] == number) for number in objects]


def dense_unsupervised(predicted, true):
    """As `dense_semi_supervised`, by trying every assignment."""
    objects = int(np.where(true[0] == 255, 0, true[0]).max())
    proposals = [(predicted == number) & (true != 255) for number in range(1, max(predicted.max(), objects) + 1)]
    scores = [[dense_scores(one, true == number) for one in proposals] for number in range(1, objects + 1)]
    choices = itertools.permutations(range(len(proposals)), objects)
    return max(([row[place] for row, place in zip(scores, choice, strict=True)] for choice in choices), key=np.mean)


def dense_figures(objects):
    """Every metric, from each object's scores."""

    def decay(values):
        cuts = np.round(np.linspace(1, len(values), 5) + 1e-10).astype(int) - 1
        return values[: cuts[1] + 1].mean() - values[cuts[3] :].mean()

    figures = {}
    for row, name in enumerate("jf"):
        figures[name] = np.mean([scores[row].mean() for scores in objects])
        figures[f"{name}_recall"] = np.mean([(scores[row] > 0.5).mean() for scores in objects])
        figures[f"{name}_decay"] = np.mean([decay(scores[row]) for scores in objects])
    return figures | {"jf": (figures["j"] + figures["f"]) / 2}


def random_video(random, *, objects, frames, size_hw=(24, 31)):
    """True label maps with void pixels, and a shifted, noisy prediction. Objects come, go and touch the border."""
    true = np.zeros((frames, *size_hw), np.uint8)
    for frame in true:
        for number in range(1, objects + 1):
            if not (mask := random_mask(random, *size_hw)).all():
                frame[mask] = number
    predicted = np.roll(true, random.integers(-2, 3, 2), (1, 2))
    predicted[random.random(frames) < 0.2] = 0
    true[:, 5:9, 4:12][random.random(frames) < 0.5] = 255
    true[0, -1, -1] = objects
    return true, predicted


def save_frames(folder, maps, *, palette=True):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for number, values in enumerate(maps):
        image = Image.fromarray(values.astype(np.uint8))
        if palette:
            image.putpalette([0, 0, 0, *np.random.default_rng(0).integers(60, 255, 765).tolist()])
        image.save(f"{folder}/{number:05d}.png")


def save_davis(root, videos):
    """`videos` holds each one's true label maps."""
    Path(root, "ImageSets/2017").mkdir(parents=True)
    Path(root, "ImageSets/2017/val.txt").write_text("".join(f"{name}\n" for name in videos))
    for name, maps in videos.items():
        for annotations in ("Annotations", "Annotations_unsupervised"):
            save_frames(f"{root}/{annotations}/480p/{name}", maps)


def as_track(masks):
    return [encode(mask) if mask.any() else None for mask in masks]


def save_mevis(root, videos, name="meta_expressions.json"):
    """`videos` holds each one's label maps, and its expressions with their objects' numbers in `obj_id`."""
    tracks, described = {}, {}
    for video, (maps, expressions) in videos.items():
        first = len(tracks)
        tracks |= {str(first + number): as_track(maps == number) for number in range(1, 4)}
        described[video] = {
            "frames": [f"{number:05d}" for number in range(len(maps))],
            "expressions": {
                str(at): {"exp": f"thing {at}", "anno_id": [first + number for number in one["obj_id"]], **one}
                for at, one in enumerate(expressions)
            },
        }
    Path(root).mkdir(parents=True)
    Path(root, name).write_text(json.dumps({"videos": described}))
    Path(root, "mask_dict.json").write_text(json.dumps(tracks))
