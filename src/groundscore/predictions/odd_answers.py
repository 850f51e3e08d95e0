"""Answers that can each be scored, but together suggest that the file means something else."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from groundscore.core import arrays
from groundscore.core.arrays import Ints
from groundscore.predictions.prediction_rows import PredictionReader
from groundscore.scoring.concepts import LEAST_SCORE

_FEWEST_CLICKS = 10
_ODD_SHARE = 0.25
_SCALE = 1000


class ClickCheck:
    """Notices clicks that are read as pixels, but were saved on a scale of 0 to 1000."""

    def __init__(self, reader: PredictionReader) -> None:
        self._reader = reader
        self._clicks = self._off_screen = self._past_the_scale = self._far_targets = 0

    def add(self, samples: Ints, predictions: pa.RecordBatch) -> None:
        benchmark = self._reader.benchmark
        if not benchmark.protocol.clicks or self._reader.options.dialect:
            return
        counts = arrays.lengths(predictions["points"])
        clicks = arrays.coordinates(predictions["points"])[arrays.offsets(counts)[:-1][counts > 0]]
        samples = samples[counts > 0]
        size_wh = np.column_stack([benchmark.widths[samples], benchmark.heights[samples]])
        self._clicks += len(clicks)
        self._off_screen += int(((clicks > size_wh) & (size_wh > 0)).any(axis=1).sum())
        self._past_the_scale += int((clicks > _SCALE).any(axis=1).sum())
        self._far_targets += int(
            (arrays.coordinates(benchmark.take("boxes", samples)) > _SCALE)[:, :2].any(axis=1).sum()
        )

    def warnings(self, file: str) -> Iterator[str]:
        odd = max(_ODD_SHARE * self._clicks, _FEWEST_CLICKS / 2)
        if self._off_screen >= odd:
            sign = f"{self._off_screen:,} of {self._clicks:,} lie outside their image"
        elif self._far_targets >= odd and self._past_the_scale <= self._far_targets / 50:
            sign = f"they stay within {_SCALE}, where {self._far_targets:,} of the targets lie beyond"
        else:
            return
        entry, dialect = self._reader.map_option.with_entry("reply", "COLUMN"), self._reader.options.option("dialect")
        yield (
            f"{file}: the clicks are read as pixels, yet {sign}. "
            f"If they are scaled, read their column as replies, as in {entry} {dialect.set_to('thousandths')}."
        )


class InstanceCheck:
    """For tasks in which each instance counts by itself, and only if its score is high enough."""

    def __init__(self, reader: PredictionReader) -> None:
        self._benchmark = reader.benchmark
        self._applies = reader.drops_unsure_instances
        self._lowest, self._highest = 0.0, 1.0
        self._has_several = False
        self._lone_pictures = 0  # Where the truth has several instances.

    def add(self, samples: Ints, predictions: pa.RecordBatch) -> None:
        if not self._applies:
            return
        scores = arrays.floats(predictions["scores"].flatten())
        self._lowest, self._highest = scores.min(initial=self._lowest), scores.max(initial=self._highest)
        masks = arrays.lengths(predictions["masks"])
        self._has_several |= bool((masks > 1).any())
        are_pictures = arrays.bools(pc.starts_with(predictions["mask_form"], "pixels"))
        are_several = arrays.lengths(self._benchmark.take("boxes", samples)) > 1
        self._lone_pictures += int((are_pictures & (masks == 1) & are_several).sum())

    def warnings(self, file: str) -> Iterator[str]:
        if self._lowest < 0 or self._highest > 1 + 1e-3:
            odd = self._lowest if self._lowest < 0 else self._highest
            yield (
                f"{file}: its scores reach {odd:g}, yet an instance counts from {LEAST_SCORE} on. "
                "Give probabilities from 0 to 1, and not percentages or logits."
            )
        if self._lone_pictures and not self._has_several:
            yield (
                f"{file}: each picture or array is read as one instance, whatever its values. "
                "Give a mask for each instance, in a list or in files such as {id}_{n}.png."
            )
