"""The peer for J&F: DAVIS's semi-supervised rules on dense arrays, with contours dilated by OpenCV.

Usage: dense_video.py DAVIS PREDICTIONS
"""

import sys
from pathlib import Path

import cv2
import numpy as np
from PIL import Image


def contour(mask):
    found = np.zeros_like(mask)
    found[:, :-1] |= mask[:, :-1] != mask[:, 1:]
    found[:-1] |= mask[:-1] != mask[1:]
    found[:-1, :-1] |= mask[:-1, :-1] != mask[1:, 1:]
    return found


def j_and_f(predicted, true):
    union = np.count_nonzero(predicted | true)
    j = np.count_nonzero(predicted & true) / union if union else 1.0
    ours, theirs = contour(predicted), contour(true)
    radius = int(np.ceil(0.008 * np.linalg.norm(true.shape)))
    disc = (np.add.outer(*[np.arange(-radius, radius + 1) ** 2] * 2) <= radius**2).astype(np.uint8)
    near_ours, near_theirs = (cv2.dilate(one.view(np.uint8), disc).view(bool) for one in (ours, theirs))
    if not ours.any() or not theirs.any():
        return j, float(ours.any() == theirs.any())
    precision = np.count_nonzero(ours & near_theirs) / np.count_nonzero(ours)
    recall = np.count_nonzero(theirs & near_ours) / np.count_nonzero(theirs)
    return j, 2 * precision * recall / (precision + recall) if precision + recall else 0.0


def tracks(davis, predictions):
    """For each object, its predicted and its true mask in each frame that counts."""
    for video in Path(davis, "ImageSets/2017/val.txt").read_text().split():
        files = sorted(Path(davis, "Annotations/480p", video).glob("*.png"))
        true = [np.asarray(Image.open(file)) for file in files]
        predicted = [np.asarray(Image.open(Path(predictions, video, file.name))) for file in files[1:-1]]
        for number in range(1, true[0][true[0] < 255].max() + 1):
            yield [(one == number, other == number) for one, other in zip(predicted, true[1:-1], strict=True)]


if __name__ == "__main__":
    print(np.mean([np.mean([j_and_f(*pair) for pair in track]) for track in tracks(*sys.argv[1:])]))
