"""The rest of COCO's and LVIS's figures: AP and recall by an object's size, AP by its class's frequency, and AR@K."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import polars as pl
import pyarrow as pa

from groundscore.core import arrays
from groundscore.core.arrays import Floats
from groundscore.core.errors import InputError
from groundscore.files.cells.shapes import first_known
from groundscore.geometry import boxes
from groundscore.geometry.masks import Masks
from groundscore.geometry.matching import ALL_THRESHOLDS
from groundscore.schemas import tables
from groundscore.schemas.names import FREQUENCIES
from groundscore.scoring.metrics import AveragePrecision, AverageRecall, Formula, Metric
from groundscore.scoring.pairs import Computed, Pairs
from groundscore.scoring.statistic import Statistic
from groundscore.scoring.statistics.detection_batch import Instances, detection_batch, predicted_areas
from groundscore.scoring.statistics.detections import answers_with_labels, perfect_detections

# In pixels. An area on a limit belongs to both of its neighbours.
_SIZES = {"small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, np.inf)}


def _require_details(pairs: Pairs) -> None:
    """The `coco` layout always gives areas. Falling back on those of the masks would change its figures a little."""
    if pairs.benchmark.info.format == "coco" and not pairs.has_truth("areas"):
        raise InputError(
            f"{pairs.benchmark.name} was stored without the areas and frequencies of its objects. Run: groundscore run"
        )


def _true_mask_areas(pairs: Pairs, true: Instances) -> Floats:
    """In the image's own pixels, whatever canvas the masks are compared on."""
    lists, pixels = pairs.truth("instances"), pairs.truth("mask_px")
    heights, widths = (sides[arrays.owners(arrays.lengths(lists))] for sides in pairs.size_hw)
    if pairs.benchmark.protocol.instance_canvas == "square":
        listed = Masks.from_arrow(lists.flatten(), widths, widths).measure()[0] * heights / widths
    else:
        listed = Masks.from_arrow(lists.flatten(), heights, widths).measure()[0].astype(float)
    is_lone = ~arrays.present(lists) & arrays.present(pixels)
    lone = true.one_each(arrays.floats(pixels)[is_lone], is_lone.astype(np.int64))
    return first_known(true.one_each(listed, arrays.lengths(lists)), lone)


def _true_areas(pairs: Pairs, true: Instances) -> Floats:
    """Each object's stated area, else its mask's, else its box's."""
    stated = true.one_each(arrays.floats(pairs.truth("areas").flatten()), arrays.lengths(pairs.truth("areas")))
    if not np.isnan(stated).any():
        return stated
    areas = first_known(stated, _true_mask_areas(pairs, true), true.box_areas(pairs.truth("boxes")))
    # What is left is one box that stands for several masks.
    return areas if isinstance(true.shapes, Masks) else first_known(areas, boxes.area(true.shapes))


def _by_size(shape: str, pairs: Pairs) -> Computed:
    """Each size is matched anew, since a detection prefers an object of that size to a closer one of another."""
    _require_details(pairs)
    batch = detection_batch(pairs, shape)
    columns: dict[str, pa.Array] = {}
    areas, true_areas = predicted_areas(pairs, batch.predicted)[batch.as_given], _true_areas(pairs, batch.true)
    for size, (least, most) in _SIZES.items():
        not_counted = batch.crowd | (true_areas < least) | (true_areas > most)
        matched, ignored = batch.matches(not_counted)
        is_excused = (areas < least) | (areas > most) | batch.may_be_unlabelled
        ignored = np.where(is_excused, ALL_THRESHOLDS & ~matched, ignored)
        # Most detections count in one size only, and need not be stored under the others.
        counts = batch.kept & (ignored != ALL_THRESHOLDS)
        found = batch.listed(counts, tables.DETECTIONS, score=batch.scores, matched=matched, ignored=ignored)
        columns |= {f"{size}_{shape}_detections": found, f"true_{size}_{shape}_labels": batch.true_labels(~not_counted)}
    return Computed(answers_with_labels(pairs), columns)


def _by_frequency(shape: str, pairs: Pairs) -> Computed:
    """AP is a mean over the classes that have an object, so leaving out the others' objects leaves out the classes."""
    _require_details(pairs)
    columns = dict.fromkeys(FREQUENCIES, arrays.nulls(len(pairs), tables.TEXTS))
    if pairs.has_truth("frequencies"):
        batch = detection_batch(pairs, shape)
        stated = batch.true.items_of(pairs.truth("frequencies"))
        columns = {name: batch.true_labels(~batch.crowd & arrays.among(stated, [name])) for name in FREQUENCIES}
    labels = {f"true_{name}_{shape}_labels": column for name, column in columns.items()}
    return Computed(answers_with_labels(pairs), labels)


def _ranked_hits(shape: str, pairs: Pairs) -> Computed:
    """No detection is cut here. A match depends only on better detections, so these hits serve any K."""
    batch = detection_batch(pairs, shape)
    matched, _ = batch.plain_matches
    hits = batch.listed(matched > 0, tables.RANKED_HITS, rank=batch.ranks, matched=matched)
    return Computed(answers_with_labels(pairs), {f"ranked_{shape}_hits": hits})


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
