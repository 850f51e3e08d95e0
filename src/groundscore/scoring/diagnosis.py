"""Give each failed sample its kind. Most follow from the statistics, and only the rest are looked at."""

from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np
import polars as pl

from groundscore.core import arrays
from groundscore.core.arrays import Bools, Floats, Ints
from groundscore.schemas.names import MISSES, OK
from groundscore.scoring import error_kinds as kinds
from groundscore.scoring import error_shapes
from groundscore.scoring.benchmark import Benchmark
from groundscore.scoring.error_kinds import KINDS, NO_ERROR, RIGHT_IOU
from groundscore.scoring.metrics import reaches
from groundscore.scoring.pairs import Pairs
from groundscore.scoring.results import Result
from groundscore.scoring.sample_scores import measures
from groundscore.scoring.statistic import able_column
from groundscore.scoring.statistics.detections import detection_counts
from groundscore.scoring.statistics.mask_overlap import counted_true_pixels


class Answers(Protocol):
    """One model's predictions, which are read only when asked for."""

    def counts(self) -> Floats:
        """Each sample's predicted count, which is its number of instances unless it is stated."""

    def benchmark_with_masks(self) -> Benchmark: ...

    def pairs(self, rows: Ints, *, enough: str | None = None, true_masks: bool = False) -> Iterator[Pairs]:
        """These samples in batches. Predicted masks are left out where all rows have the field `enough`."""


def diagnose(result: Result, answers: Answers) -> Ints:
    """Each sample's place in `KINDS`, or `NO_ERROR`. The result must hold all of its benchmark's samples."""
    diagnosis = _Diagnosis(result, answers)
    for measure in measures(result):
        rows = diagnosis.where(measure.applies & (pl.col("status") == OK))
        if measure.score.error_kind:
            diagnosis.as_declared(rows, measure.score.error_kind(result.benchmark.protocol))
        elif measure.name == "IoU":
            diagnosis.masks(rows)
        elif measure.name == "box IoU":
            diagnosis.boxes(rows)
        elif measure.name == "point":
            diagnosis.points(rows)
        elif measure.name == "count error":
            diagnosis.counts(rows)
        elif measure.name == "answer":
            diagnosis.words(rows)
        elif measure.name in ("box F1 at 0.5", "mask F1 at 0.5"):
            diagnosis.detections(rows, measure.name.split()[0])
        else:
            diagnosis.give(kinds.WRONG_ANSWER, rows & ~diagnosis.is_right(measure.score.merit))
    diagnosis.give(kinds.NO_ANSWER, diagnosis.where(pl.col("status").is_in(MISSES)))
    return diagnosis.found


def kind_names(found: Ints) -> pl.Series:
    return pl.Series("error_kind", [*KINDS, None], pl.String).gather(found)


class _Diagnosis:
    """Each public method takes the samples that are answered, and scored by one measure."""

    def __init__(self, result: Result, answers: Answers) -> None:
        self._frame, self._benchmark, self._answers = result.frame, result.benchmark, answers
        self.found = np.full(len(result.frame), NO_ERROR)
        self._says_nothing = np.zeros(len(result.frame), bool)

    def where(self, condition: pl.Expr) -> Bools:
        return self._frame.select(condition.fill_null(False)).to_series().to_numpy(writable=True)

    def is_right(self, overlap: pl.Expr) -> Bools:
        return self.where(reaches(overlap, self._benchmark.protocol, RIGHT_IOU))

    def give(self, kind: int, rows: Bools) -> Bools:
        self.found[rows] = kind
        return rows

    def as_declared(self, rows: Bools, kind: pl.Expr) -> None:
        self.found[rows] = self._frame.filter(rows).select(kind.fill_null(NO_ERROR)).to_series().to_numpy()

    def masks(self, rows: Bools) -> None:
        union, true_px = pl.col("union_px"), pl.lit(pl.Series(arrays.ints(self._benchmark.samples["mask_px"])))
        rows = self._in_the_right_form(rows, "mask") & ~self.is_right(pl.col("iou")) & self.where(union > 0)
        rows &= ~self.give(kinds.FALSE_PRESENCE, rows & self.where(true_px == 0))
        # Where the pixel counts were imported, no shape says whether the answer was empty.
        said_empty = pl.when(pl.col(able_column("presence")).fill_null(True)).then("answered_empty")
        is_apart = pl.col("intersection_px") == 0
        is_empty = self._says_nothing | self.where(is_apart & said_empty.fill_null(union == true_px))
        rows &= ~self.give(kinds.FALSE_ABSENCE, rows & is_empty)
        rows &= ~self.give(kinds.WRONG_OBJECT, rows & self.where(is_apart))

        places = np.flatnonzero(rows)
        counts = (self._frame[name].gather(places).to_numpy() for name in ("intersection_px", "union_px", "scored_px"))
        shared, united, scored_px = counts
        true = true_pixels(self._benchmark, places, scored_px, self._answers.benchmark_with_masks)
        self.found[places] = kinds.kinds_of_overlap(shared, united + shared - true, true)
        for pairs in self._answers.pairs(np.flatnonzero(self._with_several(rows)), true_masks=True):
            self.found[pairs.rows] = error_shapes.kinds_of_several_masks(pairs, self.found[pairs.rows])

    def boxes(self, rows: Bools) -> None:
        rows = self._with_something_on_both_sides(self._in_the_right_form(rows, "box"), pl.col("box_iou"))
        rows &= ~self.give(kinds.WRONG_OBJECT, rows & self.where(pl.col("box_iou") == 0))
        several = self._with_several(rows)
        self._look(rows & ~several, error_shapes.box_kinds, enough="boxes")
        self._look(several, error_shapes.kinds_of_several_boxes, enough="boxes", true_masks=True)

    def points(self, rows: Bools) -> None:
        hit = pl.col("point_hit").cast(pl.Float64)
        rows = self._with_something_on_both_sides(self._in_the_right_form(rows, "point"), hit)
        self._look(rows, error_shapes.point_kinds, enough="points")

    def counts(self, rows: Bools) -> None:
        error, true = pl.col("count_error"), pl.col("true_count")
        rows = self._in_the_right_form(rows, "count") & self.where(error != 0)
        rows &= ~self.give(kinds.FALSE_PRESENCE, rows & self.where(true == 0))
        rows &= ~self.give(kinds.FALSE_ABSENCE, rows & self.where(error == -true))
        rows &= ~self.give(kinds.MISSED_INSTANCES, rows & self.where(error < 0))
        self.give(kinds.EXTRA_INSTANCES, rows)

    def words(self, rows: Bools) -> None:
        self.give(kinds.WRONG_ANSWER, rows & self.where(~pl.col("correct")))
        self.give(
            kinds.NO_ANSWER, rows & self.where(~pl.col("correct") & ~pl.col(able_column("correct")).fill_null(False))
        )

    def detections(self, rows: Bools, shape: str) -> None:
        hits, detected, objects = detection_counts(shape)
        rows = self._in_the_right_form(rows, f"{shape}_ap") & self.where(2 * hits < detected + objects)
        rows &= ~self.give(kinds.FALSE_PRESENCE, rows & self.where(objects == 0))
        rows &= ~self.give(kinds.FALSE_ABSENCE, rows & self.where(detected == 0))
        rows &= ~self.give(kinds.WRONG_OBJECT, rows & self.where((hits == 0) | (detected == objects)))
        rows &= ~self.give(kinds.MISSED_INSTANCES, rows & self.where(detected < objects))
        self.give(kinds.EXTRA_INSTANCES, rows)

    def _look(
        self, rows: Bools, judge: Callable[[Pairs], Ints], *, enough: str | None = None, true_masks: bool = False
    ) -> None:
        for pairs in self._answers.pairs(np.flatnonzero(rows), enough=enough, true_masks=true_masks):
            self.found[pairs.rows] = judge(pairs)

    def _in_the_right_form(self, rows: Bools, statistic: str) -> Bools:
        """The rows that hold what the statistic needs, or say "nothing there". The others are no answer."""
        able = pl.col(able_column(statistic))
        self._says_nothing |= rows & self.where(able.is_null())
        unable = rows & self.where(~able)
        for pairs in self._answers.pairs(np.flatnonzero(unable)):
            self._says_nothing[pairs.rows] = pairs.says_nothing_there
        return rows & ~self.give(kinds.NO_ANSWER, unable & ~self._says_nothing)

    def _with_something_on_both_sides(self, rows: Bools, overlap: pl.Expr) -> Bools:
        """The failed rows that have a target and a prediction. The other failed ones get their kinds here."""
        rows = rows & ~self.is_right(overlap)
        is_empty = self._says_nothing | self.where(pl.col("answered_empty"))
        has_target = self.where(pl.col("has_target"))
        self.give(kinds.FALSE_ABSENCE, rows & is_empty & has_target)
        self.give(kinds.FALSE_PRESENCE, rows & ~is_empty & ~has_target)
        return rows & ~is_empty & has_target

    def _with_several(self, rows: Bools) -> Bools:
        """Those with several instances on either side."""
        if not rows.any():
            return rows
        return rows & (self.where(pl.col("target_count") > 1) | (self._answers.counts() > 1))


def true_pixels(benchmark: Benchmark, rows: Ints, scored_px: Ints, with_masks: Callable[[], Benchmark]) -> Ints:
    """The true pixels that count. Masks are read only where the `size` rule or an ignored region changes that."""
    pixels = arrays.ints(benchmark.samples["mask_px"])[rows]
    differs = (scored_px != benchmark.heights[rows] * benchmark.widths[rows]) | bool(benchmark.protocol.size)
    if differs.any():
        pixels[differs] = counted_true_pixels(with_masks(), rows[differs])
    return pixels
