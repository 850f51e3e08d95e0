"""A video's part in cgF1. Its instances are tracks, which overlap by their sums over all frames."""

import json
from dataclasses import replace

import numpy as np

from groundscore.core.arrays import Floats
from groundscore.core.errors import InputError
from groundscore.geometry import boxes
from groundscore.geometry.tracks import Tracks, track_ious
from groundscore.scoring.pairs import Pairs
from groundscore.scoring.statistics.concept_matches import Match, best_match, counted, match_of_nothing
from groundscore.scoring.statistics.mask_overlap import stretched
from groundscore.scoring.task_kinds import TRACK_BOXES


def _annotators(pairs: Pairs, row: int) -> list[Tracks]:
    first, others = pairs.true_tracks(row), pairs.truth("annotators")[row]
    cells = others.values.field("tracks") if others.is_valid else []
    return [first, *(Tracks.from_arrow(cell, first.frames, first.size_hw) for cell in cells)]


def mask_match(pairs: Pairs, row: int, *, is_answer: bool) -> Match:
    annotators, predicted, protocol = _annotators(pairs, row), pairs.predicted_tracks(row), pairs.benchmark.protocol
    kept = counted(predicted.areas().sum(axis=1), pairs.predictions["scores"][row].as_py())
    if not kept.any():
        return match_of_nothing(list(map(len, annotators)), is_answer=is_answer)
    predicted = replace(predicted, masks=predicted.masks[kept.repeat(predicted.frames)], labels=[None] * kept.sum())
    predicted, *annotators = (replace(t, masks=stretched(t.masks, protocol.size)) for t in (predicted, *annotators))
    return best_match(predicted, annotators, track_ious, protocol.hit)


def box_match(pairs: Pairs, row: int, *, is_answer: bool) -> Match:
    annotators, predicted = _annotators(pairs, row), _predicted_boxes(pairs, row)
    predicted = predicted[counted(boxes.area(predicted).sum(axis=1), pairs.predictions["scores"][row].as_py())]
    if not len(predicted):
        return match_of_nothing(list(map(len, annotators)), is_answer=is_answer)
    return best_match(predicted, list(map(_boxes_around, annotators)), _box_ious, pairs.benchmark.protocol.hit)


def _boxes_around(tracks: Tracks) -> Floats:
    """(tracks, frames, 4), with zeros where an object is absent."""
    return tracks.masks.measure()[1].reshape(len(tracks), tracks.frames, 4).astype(float)


def _predicted_boxes(pairs: Pairs, row: int) -> Floats:
    """The model's own, else those around its masks."""
    tracks = pairs.predicted_tracks(row)
    given = json.loads(pairs.predictions["own_fields"][row].as_py() or "{}").get(TRACK_BOXES)
    if not given:
        return _boxes_around(tracks)
    if any(len(track) != tracks.frames for track in given):
        raise InputError(
            f'the prediction for "{pairs.predictions["sample_id"][row]}" has not one box for each of the video\'s '
            f"{tracks.frames:,} frames. Give a box or null for each frame."
        )
    xywh = np.array(given, float)
    return np.concatenate([xywh[..., :2], xywh[..., :2] + np.maximum(xywh[..., 2:], 0)], axis=-1)


def _box_ious(predicted: Floats, true: Floats) -> Floats:
    shared = np.array([boxes.intersection(track[None], true).sum(axis=1) for track in predicted])
    both = boxes.area(predicted).sum(axis=1)[:, None] + boxes.area(true).sum(axis=1)[None]
    return boxes.share(shared, both - shared, empty=1.0)
