"""Statistics of tracks through a video: each frame's overlap J and contour accuracy F."""

from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from groundscore.core import arrays
from groundscore.core.arrays import Floats
from groundscore.geometry import boxes
from groundscore.geometry.contours import contour_f
from groundscore.geometry.masks import Masks
from groundscore.geometry.tracks import Tracks, frame_masks, without
from groundscore.schemas import tables
from groundscore.scoring import error_kinds as kinds
from groundscore.scoring.metrics import Sums, metric, ratio, reaches, rounded
from groundscore.scoring.pairs import Computed, Pairs
from groundscore.scoring.protocols import Protocol, counted_frames
from groundscore.scoring.statistic import SampleScore, Statistic, able_column
from groundscore.scoring.statistics.mask_overlap import stretched

_RECALLED_ABOVE = 0.5
_SUMMARIES = ("video_j", "video_f", "video_j_recall", "video_f_recall", "video_j_decay", "video_f_decay")
_PIXELS = ("video_shared_px", "video_predicted_px", "video_true_px")
_COLUMNS = {
    **dict.fromkeys(_SUMMARIES, pa.float64()),  # Each is the mean over the sample's objects.
    "video_objects": pa.int32(),
    **dict.fromkeys(("object_j", "object_f"), tables.NUMBERS),
    # For each object, the value in each frame. It is null in a frame that does not count.
    **dict.fromkeys(("frame_j", "frame_f"), pa.large_list(tables.NUMBERS)),
    "answering_tracks": pa.large_list(pa.int32()),  # For each object, its predicted track's number from 1, or null.
    **dict.fromkeys(_PIXELS, pa.int64()),
}


class _Video:
    """One sample's true objects and predicted tracks, as the masks that count."""

    def __init__(self, pairs: Pairs, row: int) -> None:
        self._protocol = pairs.benchmark.protocol
        true, predicted = pairs.true_tracks(row), pairs.predicted_tracks(row)
        self.ends = counted_frames(self._protocol, true.frames).start  # The frames left out at either end.
        self._counted = slice(self.ends, true.frames - self.ends)
        ignore = pairs.truth("ignore_frames")[row]
        self._ignored = frame_masks(ignore.values, true.size_hw) if ignore.is_valid else None
        self.is_united = self._protocol.track_matching == "united" or not len(true)
        self._true_labels, self._labels = true.labels, predicted.labels
        self.objects, self._tracks = self._masks_of(true), self._masks_of(predicted)
        self._nothing = self._as_counted(true.empty_track())

    def _masks_of(self, tracks: Tracks) -> list[Masks]:
        each = [tracks.united()] if self.is_united else map(tracks.track, range(len(tracks)))
        return list(map(self._as_counted, each))

    def _as_counted(self, masks: Masks) -> Masks:
        masks = masks if self._ignored is None else without(masks, self._ignored)
        return stretched(masks[self._counted], self._protocol.size)

    def track(self, number: int | None) -> Masks:
        return self._nothing if number is None else self._tracks[number]

    def frame_scores(self, predicted: Masks, true: Masks) -> Floats:
        """(2, frames): J and F."""
        shared, union = predicted.overlap(true)
        return np.where(union > 0, [boxes.share(shared, union), contour_f(predicted, true)], self._protocol.empty)

    def answering_tracks(self) -> list[int | None]:
        """For each object, the number of the track that answers it."""
        if self.is_united:
            return [0]
        if self._protocol.track_matching == "by-label":
            labels = self._labels if any(self._labels) else self._true_labels[: len(self._labels)]
            return [labels.index(label) if label in labels else None for label in self._true_labels]
        from scipy.optimize import linear_sum_assignment

        # Empty tracks only make up the numbers. While there are enough proposals, every object must take one.
        numbers = [*range(len(self._tracks)), *[None] * (len(self.objects) - len(self._tracks))]
        merits = [[self.frame_scores(self.track(one), true).mean() for one in numbers] for true in self.objects]
        return [numbers[place] for place in linear_sum_assignment(merits, maximize=True)[1]]


def _decay(values: Floats) -> Floats:
    """Along the last axis, the first quarter's mean minus the last quarter's. Each includes both of its ends."""
    cuts = np.floor(np.linspace(0, values.shape[-1] - 1, 5) + 0.5).astype(np.int64)
    decay: Floats = values[..., : cuts[1] + 1].mean(axis=-1) - values[..., cuts[3] :].mean(axis=-1)
    return decay


def _sample_statistics(pairs: Pairs, row: int, *, is_answered: bool) -> dict[str, Any]:
    video = _Video(pairs, row)
    answering = video.answering_tracks() if is_answered else [None] * len(video.objects)
    compared = [(video.track(number), true) for number, true in zip(answering, video.objects, strict=True)]
    if is_answered:
        scores = np.stack([video.frame_scores(*pair) for pair in compared], axis=1)  # (2, objects, frames)
    else:  # A miss is not the answer "nothing there", so it scores 0 in empty frames too.
        scores = np.zeros((2, len(compared), len(video.objects[0])))
    by_object = scores.mean(axis=2)
    summaries = [by_object, (scores > _RECALLED_ABOVE).mean(axis=2), _decay(scores)]
    pixels = np.sum([(one.intersection(true), one.measure()[0], true.measure()[0]) for one, true in compared], (0, 2))
    left_out = [None] * video.ends
    frame_j, frame_f = ([[*left_out, *values, *left_out] for values in of_objects] for of_objects in scores.tolist())
    return {
        **dict(zip(_SUMMARIES, np.concatenate(summaries).mean(axis=1).tolist(), strict=True)),
        "video_objects": len(compared),
        "object_j": by_object[0].tolist(),
        "object_f": by_object[1].tolist(),
        "frame_j": frame_j,
        "frame_f": frame_f,
        "answering_tracks": None if video.is_united else [None if one is None else one + 1 for one in answering],
        **dict(zip(_PIXELS, pixels.tolist(), strict=True)),
    }


def video_statistics(pairs: Pairs) -> Computed:
    able = arrays.present(pairs.predictions["tracks"])
    rows: list[dict[str, Any]] = [{}] * len(pairs)
    for row in np.flatnonzero(pairs.scored & arrays.present(pairs.truth("tracks"))).tolist():
        rows[row] = _sample_statistics(pairs, row, is_answered=bool(able[row] or pairs.says_nothing_there[row]))
    return Computed(able, {name: pa.array([row.get(name) for row in rows], kind) for name, kind in _COLUMNS.items()})


_JF = (pl.col("video_j") + pl.col("video_f")) / 2


def _error_kind(protocol: Protocol) -> pl.Expr:
    """As for a mask, from the pixels of all frames together."""

    def of_overlap(columns: Any) -> pl.Series:
        return pl.Series(kinds.kinds_of_overlap(*(column.fill_null(0).to_numpy() for column in columns)))

    return (
        pl.when(~pl.col(able_column("video")).fill_null(True))
        .then(kinds.NO_ANSWER)
        .when(reaches(_JF, protocol, kinds.RIGHT_IOU) | (pl.col("video_true_px") + pl.col("video_predicted_px") == 0))
        .then(kinds.NO_ERROR)
        .when(pl.col("video_true_px") == 0)
        .then(kinds.FALSE_PRESENCE)
        .when(pl.col("video_predicted_px") == 0)
        .then(kinds.FALSE_ABSENCE)
        .otherwise(pl.map_batches(_PIXELS, of_overlap, return_dtype=pl.Int64))
    )


def _perfect(protocol: Protocol) -> dict[str, pl.Expr]:
    return {name: pl.lit(0.0 if name.endswith("decay") else 1.0) for name in _SUMMARIES}


VIDEO = Statistic(
    name="video",
    columns=_COLUMNS,
    compute=video_statistics,
    wants="tracks",
    home_tasks=("video",),
    is_exact=pl.when("has_target").then(pl.col("video_j") == 1),
    sample_scores={"J&F": SampleScore.share(_JF, _error_kind)},
    perfect=_perfect,
    sql_macros="""
        CREATE MACRO per_object(value, objects) AS sum(value * objects) / sum(objects);
        CREATE MACRO jf(j, f, objects) AS per_object((j + f) / 2, objects);
    """,
)


def _mean_over_objects(value: pl.Expr) -> Sums:
    """Every object weighs the same, whichever video it is in."""
    return Sums((value * pl.col("video_objects"), pl.col("video_objects")), ratio)


@metric("j", needs="video", paper_name="J")
def region_similarity(protocol: Protocol) -> Sums:
    """Mask IoU in each frame, averaged over an object's frames and then over the objects."""
    return _mean_over_objects(rounded(pl.col("video_j"), protocol))


@metric("f", needs="video", paper_name="F")
def contour_accuracy(protocol: Protocol) -> Sums:
    """F-measure of the contours in each frame, averaged over an object's frames and then over the objects."""
    return _mean_over_objects(rounded(pl.col("video_f"), protocol))


@metric("jf", needs="video", paper_name="J&F")
def j_and_f(protocol: Protocol) -> Sums:
    """Mean of J and F."""
    return _mean_over_objects((rounded(pl.col("video_j"), protocol) + rounded(pl.col("video_f"), protocol)) / 2)


@metric("j_recall", needs="video", paper_name="J Recall")
def j_recall() -> Sums:
    """Share of an object's frames whose J is above 0.5, averaged over the objects."""
    return _mean_over_objects(pl.col("video_j_recall"))


@metric("f_recall", needs="video", paper_name="F Recall")
def f_recall() -> Sums:
    """Share of an object's frames whose F is above 0.5, averaged over the objects."""
    return _mean_over_objects(pl.col("video_f_recall"))


@metric("j_decay", needs="video", better="lower", paper_name="J Decay")
def j_decay() -> Sums:
    """J in the first quarter of an object's frames minus J in the last, averaged over the objects."""
    return _mean_over_objects(pl.col("video_j_decay"))


@metric("f_decay", needs="video", better="lower", paper_name="F Decay")
def f_decay() -> Sums:
    """F in the first quarter of an object's frames minus F in the last, averaged over the objects."""
    return _mean_over_objects(pl.col("video_f_decay"))
