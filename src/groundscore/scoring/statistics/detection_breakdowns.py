"""The rest of COCO's and LVIS's figures: AP and recall by an object's size, AP by its class's frequency, and AR@K."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from groundscore.core import arrays
from groundscore.core.arrays import Bools, Floats
from groundscore.core.errors import InputError
from groundscore.geometry import boxes, matching
from groundscore.geometry.masks import Masks
from groundscore.schemas import tables
from groundscore.schemas.names import FREQUENCIES
from groundscore.scoring.metrics import AveragePrecision, AverageRecall, Formula, Metric
from groundscore.scoring.pairs import Computed, Pairs
from groundscore.scoring.statistic import Statistic
from groundscore.scoring.statistics.detections import (
    ALL_THRESHOLDS,
    DetectionSample,
    answers_with_labels,
    detection_samples,
    perfect_detections,
)

# In pixels. An area on a limit belongs to both of its neighbours.
_SIZES = {"small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, np.inf)}
# Boxes are kept by their corners, so one of 32 x 32 pixels at x = 0.1 would otherwise fall just off the limit.
_AREA_DECIMALS = 8


def _require_details(pairs: Pairs) -> None:
    """The `coco` layout always gives areas. Falling back on those of the masks would change its figures a little."""
    if pairs.benchmark.info.format == "coco" and not pairs.has_truth("areas"):
        raise InputError(
            f"{pairs.benchmark.name} was stored without the areas and frequencies of its objects. Run: groundscore run"
        )


def _box_areas(lists: pa.Array, row: int) -> Floats:
    areas: Floats = boxes.area(arrays.coordinates(lists[row : row + 1])).round(_AREA_DECIMALS)
    return areas


def _mask_areas(pairs: Pairs, lists: pa.Array, row: int, *, square: bool = False) -> Floats:
    """In the image's own pixels, whatever canvas the masks are compared on."""
    items = lists[row : row + 1].flatten()
    height, width = (np.full(len(items), sides[row]) for sides in pairs.size_hw)
    if square:
        areas: Floats = Masks.from_arrow(items, width, width).measure()[0] * height / width
        return areas
    return Masks.from_arrow(items, height, width).measure()[0].astype(float)


def _predicted_areas(pairs: Pairs, sample: DetectionSample) -> Floats:
    """As pycocotools has them: a detection that has a box has that box's area, even where its mask is scored."""
    areas = _box_areas(pairs.predictions["boxes"], sample.row)
    if len(areas) != len(sample.labels):
        areas = _mask_areas(pairs, pairs.predictions["masks"], sample.row)
    return areas[: len(sample.labels)]


def _true_areas(pairs: Pairs, sample: DetectionSample) -> Floats:
    """Each object's stated area, else its mask's, else its box's."""
    row, count = sample.row, len(sample.true_labels)
    stated = arrays.floats(pairs.truth("areas")[row : row + 1].flatten())
    if len(stated) != count:
        stated = np.full(count, np.nan)
    if not np.isnan(stated).any():
        return stated
    if pairs.truth("instances")[row].is_valid:
        is_square = pairs.benchmark.protocol.instance_canvas == "square"
        measured = _mask_areas(pairs, pairs.truth("instances"), row, square=is_square)
    else:
        measured = arrays.floats(pairs.truth("mask_px")[row : row + 1].drop_null())
    if len(measured) != count:
        measured = _box_areas(pairs.truth("boxes"), row)
    return np.where(np.isnan(stated), measured, stated)


def _outside_sizes(areas: Floats) -> Bools:
    """(sizes, n): whether each area lies outside each size."""
    return np.array([(areas < least) | (areas > most) for least, most in _SIZES.values()])


def _by_size(shape: str, pairs: Pairs) -> Computed:
    """Each size is matched anew, since a detection prefers an object of that size to a closer one of another."""
    _require_details(pairs)
    kinds = _size_columns(shape)
    columns: dict[str, list[Any]] = {name: [None] * len(pairs) for name in kinds}
    for sample in detection_samples(pairs, shape):
        kept = sample.kept()
        not_counted = sample.crowd | _outside_sizes(_true_areas(pairs, sample))
        matched, ignored = matching.greedy_matches_among(sample.ious(kept), sample.crowd, not_counted)
        is_excused = _outside_sizes(_predicted_areas(pairs, sample)[kept]) | sample.may_be_unlabelled(kept)
        ignored = np.where(is_excused, ALL_THRESHOLDS & ~matched, ignored)
        for at, size in enumerate(_SIZES):
            # Most detections count in one size only, and need not be stored under the others.
            counts = ignored[at] != ALL_THRESHOLDS
            found = sample.detections(kept[counts], matched[at, counts], ignored[at, counts])
            columns[f"{size}_{shape}_detections"][sample.row] = found
            columns[f"true_{size}_{shape}_labels"][sample.row] = sample.objects(~not_counted[at])
    return Computed(answers_with_labels(pairs), {name: pa.array(columns[name], kinds[name]) for name in kinds})


def _by_frequency(shape: str, pairs: Pairs) -> Computed:
    """AP is a mean over the classes that have an object, so leaving out the others' objects leaves out the classes."""
    _require_details(pairs)
    columns: dict[str, list[Any]] = {frequency: [None] * len(pairs) for frequency in FREQUENCIES}
    if pairs.has_truth("frequencies"):
        stated = pairs.truth("frequencies").to_pylist()
        for sample in detection_samples(pairs, shape):
            count = len(sample.true_labels)
            frequencies = np.array((stated[sample.row] or [None] * count)[:count], object)
            for frequency, column in columns.items():
                column[sample.row] = sample.objects(~sample.crowd & (frequencies == frequency))
    labels = {f"true_{name}_{shape}_labels": pa.array(column, tables.TEXTS) for name, column in columns.items()}
    return Computed(answers_with_labels(pairs), labels)


def _ranked_hits(shape: str, pairs: Pairs) -> Computed:
    """No detection is cut here. A match depends only on better detections, so these hits serve any K."""
    hits: list[list[dict[str, Any]] | None] = [None] * len(pairs)
    for sample in detection_samples(pairs, shape):
        order = sample.best_first()
        matched, _ = matching.greedy_matches(sample.ious(order), sample.crowd)
        seen: Counter[str] = Counter()
        found = hits[sample.row] = []
        for in_image, (number, thresholds) in enumerate(zip(order.tolist(), matched.tolist(), strict=True), 1):
            label = sample.labels[number]
            seen[label] += 1
            if thresholds:
                rank = in_image if sample.is_federated else seen[label]
                found.append({"label": label, "rank": rank, "matched": thresholds})
    return Computed(answers_with_labels(pairs), {f"ranked_{shape}_hits": pa.array(hits, tables.RANKED_HITS)})


def _size_columns(shape: str) -> dict[str, pa.DataType]:
    columns: dict[str, pa.DataType] = {}
    for size in _SIZES:
        columns |= {f"{size}_{shape}_detections": tables.DETECTIONS, f"true_{size}_{shape}_labels": tables.TEXTS}
    return columns


def _perfect_hits(shape: str) -> pl.Expr:
    """One for each true object. Even so, only K of a class count."""
    label = pl.element()
    hit = pl.struct(label=label, rank=label.rank("ordinal") - label.rank("min") + 1, matched=pl.lit(ALL_THRESHOLDS))
    return pl.col(f"true_{shape}_labels").list.eval(hit)


def _statistics(shape: str) -> Iterator[Statistic]:
    statistic = partial(
        Statistic,
        wants="labelled boxes" if shape == "box" else "labelled masks",
        home_tasks=("detection",),
        refines=shape,
        comes_with=(f"{shape}_ap",),
    )
    yield statistic(
        name=f"{shape}_ap_by_size",
        columns=_size_columns(shape),
        compute=partial(_by_size, shape),
        truth_details=("areas",),
        perfect=lambda protocol: {
            f"{size}_{shape}_detections": perfect_detections(f"true_{size}_{shape}_labels") for size in _SIZES
        },
    )
    yield statistic(
        name=f"{shape}_ap_by_frequency",
        columns={f"true_{frequency}_{shape}_labels": tables.TEXTS for frequency in FREQUENCIES},
        compute=partial(_by_frequency, shape),
        truth_details=("frequencies",),
        perfect=lambda protocol: {},
    )
    yield statistic(
        name=f"{shape}_ar",
        columns={f"ranked_{shape}_hits": tables.RANKED_HITS},
        compute=partial(_ranked_hits, shape),
        perfect=lambda protocol: {f"ranked_{shape}_hits": _perfect_hits(shape)},
    )


def _metric(name: str, needs: str, formula: Formula, *, about: str, paper_name: str) -> Metric:
    return Metric(name, needs, lambda: formula, about, paper_name=paper_name)


def _metrics(shape: str) -> Iterator[Metric]:
    title = shape.title()
    areas = {"small": "up to 32 x 32", "medium": "32 x 32 to 96 x 96", "large": "at least 96 x 96"}
    for size, area in areas.items():
        columns = f"{size}_{shape}_detections", f"true_{size}_{shape}_labels"
        for kind, formula in (("AP", AveragePrecision(*columns, range(10))), ("AR", AverageRecall(*columns))):
            yield _metric(
                f"{shape}_{kind.lower()}_{size}",
                f"{shape}_ap_by_size",
                formula,
                about=f"COCO {shape} {kind} for objects of {area} pixels.",
                paper_name=f"{title} {kind}{size[0]}",
            )
    for frequency in FREQUENCIES:
        yield _metric(
            f"{shape}_ap_{frequency}",
            f"{shape}_ap_by_frequency",
            AveragePrecision(f"{shape}_detections", f"true_{frequency}_{shape}_labels", range(10)),
            about=f"LVIS {shape} AP over the {frequency} classes.",
            paper_name=f"{title} AP{frequency[0]}",
        )
    yield Metric(
        f"{shape}_ar@K",
        f"{shape}_ar",
        lambda limit: AverageRecall(f"ranked_{shape}_hits", f"true_{shape}_labels", limit),
        f"COCO {shape} recall over IoU 0.50 to 0.95, with K detections per class and image (LVIS: per image).",
        paper_name=f"{title} AR",
    )


BUILT_IN = [one for shape in ("box", "mask") for one in (*_statistics(shape), *_metrics(shape))]
