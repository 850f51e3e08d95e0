"""Statistics of one mask against another: their overlap, and that of their boundaries."""

import numpy as np
import polars as pl
import pyarrow as pa

from groundscore.core import arrays
from groundscore.core.arrays import Bools, Floats, Ints
from groundscore.geometry import boxes, rle
from groundscore.geometry.masks import Mask, Masks
from groundscore.scoring.benchmark import Benchmark
from groundscore.scoring.metrics import Sums, mean_of, metric, reaches, rounded
from groundscore.scoring.pairs import Computed, Pairs
from groundscore.scoring.protocols import Protocol
from groundscore.scoring.redrawing import at_protocol_size
from groundscore.scoring.statistic import TRUE_PIXELS, SampleScore, Statistic

_BAND_SHARE_OF_DIAGONAL = 0.02


def predicted_regions(pairs: Pairs, rows: Bools) -> tuple[Masks, Ints]:
    """The prediction at `rows` and its area: its masks, else its filled boxes, else an empty mask."""
    masks, area = pairs.predicted_mask[rows], pairs.predicted_extent[0][rows]
    bare = ~pairs.gives("masks")[rows]
    if bare.any():
        lists = pairs.predictions["boxes"].filter(rows & ~pairs.gives("masks"))
        counts = arrays.lengths(lists)
        height, width, owner = masks.heights[bare], masks.widths[bare], arrays.owners(counts)
        filled = Masks.filled(arrays.coordinates(lists), height[owner], width[owner]).unite(counts, height, width)
        masks = masks.replace(bare, filled)
        area[bare] = filled.measure()[0]
    return masks, area


def stretched(masks: Masks, side: int | None) -> Masks:
    return Masks.of([rle.resize(mask, side, side) for mask in masks.to_list()]) if side else masks


def _at_protocol_size(pairs: Pairs, rows: Bools, predicted: Masks, true: Masks) -> tuple[Masks, Masks]:
    protocol = pairs.benchmark.protocol
    return (
        at_protocol_size(predicted, protocol, pairs.predictions["outlines"].filter(rows)),
        at_protocol_size(true, protocol, pairs.truth("outlines").filter(rows)),
    )


def _checked(pixels: Ints) -> Ints:
    if (pixels < 0).any():
        raise RuntimeError("a mask that passed validation could not be decoded")
    return pixels


def _scatter(rows: Bools, values: Ints) -> Ints:
    out = np.zeros(len(rows), np.int64)
    out[rows] = values
    return out


def _pixel_counts(pairs: Pairs, rows: Bools) -> tuple[Ints, Ints, Ints]:
    """Intersection, union, and the number of pixels that count."""
    predicted, predicted_px = predicted_regions(pairs, rows)
    true, true_px = pairs.benchmark.masks[pairs.rows[rows]], arrays.ints(pairs.truth("mask_px"))[rows]
    true_size_hw = true.heights, true.widths
    if side := pairs.benchmark.protocol.size:
        predicted, true = _at_protocol_size(pairs, rows, predicted, true)
        predicted_px, true_px = predicted.measure()[0], true.measure()[0]
    shared, counted = _checked(true.intersection(predicted)), true.heights * true.widths
    ignore = pairs.benchmark.take("ignore", pairs.rows[rows])
    if (partly := arrays.present(ignore)).any():
        ignored = stretched(Masks.from_arrow(ignore, *true_size_hw)[partly], side)
        ignored_px, predicted_in_ignored = ignored.measure()[0], predicted[partly].intersection(ignored)
        true_or_ignored = true[partly].union(ignored)
        shared[partly] = predicted[partly].intersection(true_or_ignored) - predicted_in_ignored
        predicted_px[partly] -= predicted_in_ignored
        true_px[partly] = true_or_ignored.measure()[0] - ignored_px
        counted[partly] -= ignored_px
    return shared, predicted_px + true_px - shared, counted


def counted_true_pixels(benchmark: Benchmark, rows: Ints) -> Ints:
    """The pixels of these true masks that count, under the `size` rule and outside ignored regions."""
    side, ignore = benchmark.protocol.size, benchmark.take("ignore", rows)
    true = at_protocol_size(benchmark.masks[rows], benchmark.protocol, benchmark.take("outlines", rows))
    partly = arrays.present(ignore)
    ignored = stretched(Masks.from_arrow(ignore, benchmark.heights[rows], benchmark.widths[rows])[partly], side)
    pixels = true.measure()[0]
    pixels[partly] -= true[partly].intersection(ignored)
    return pixels


def _overlap(pairs: Pairs, shared: Ints, union: Ints, answered: Bools) -> Floats:
    return np.where(answered, boxes.share(shared, union, empty=pairs.benchmark.protocol.empty), 0.0)


def mask_statistics(pairs: Pairs) -> Computed:
    rows = pairs.has_true_mask
    imported = arrays.present(pairs.predictions["imported_union"])
    if not rows.any():
        return Computed(rows, {})
    shared, union, counted = (_scatter(rows, values) for values in _pixel_counts(pairs, rows))
    if imported.any():
        shared[imported] = arrays.ints(pairs.predictions["imported_intersection"])[imported]
        union[imported] = arrays.ints(pairs.predictions["imported_union"])[imported]
    iou = _overlap(pairs, shared, union, pairs.answers_region | imported)
    columns = {"intersection_px": shared, "union_px": union, "scored_px": counted}
    return Computed(
        pairs.has_region | imported,
        {"iou": arrays.where(rows, iou), **{name: arrays.where(rows, values) for name, values in columns.items()}},
    )


def _inner_band(mask: Mask, ignore: Mask | None) -> Mask:
    from scipy.ndimage import minimum_filter

    reach = max(1, round(_BAND_SHARE_OF_DIAGONAL * float(np.hypot(mask.height, mask.width))))
    x0, y0, x1, y1 = Masks.of([mask]).measure()[1][0]
    band = rle.to_dense(mask)
    inside = band[y0:y1, x0:x1]
    inside &= ~minimum_filter(inside, size=2 * reach + 1, mode="constant", cval=False)
    return rle.from_dense(band if ignore is None else band & ~rle.to_dense(ignore))


def boundary_statistics(pairs: Pairs) -> Computed:
    rows, side = pairs.has_true_mask, pairs.benchmark.protocol.size
    true = pairs.benchmark.masks[pairs.rows[rows]]
    ignores: list[Mask | None] = []
    for counts, height, width in zip(pairs.truth("ignore").filter(rows), true.heights, true.widths, strict=True):
        ignore = Mask(int(height), int(width), counts.as_py()) if counts.is_valid else None
        ignores.append(rle.resize(ignore, side, side) if ignore and side else ignore)
    first, second = (
        Masks.of(list(map(_inner_band, masks.to_list(), ignores)))
        for masks in _at_protocol_size(pairs, rows, predicted_regions(pairs, rows)[0], true)
    )
    shared = first.intersection(second)
    union = first.measure()[0] + second.measure()[0] - shared
    iou = _overlap(pairs, _scatter(rows, shared), _scatter(rows, union), pairs.answers_region)
    return Computed(pairs.has_region, {"boundary_iou": arrays.where(rows, iou)})


def _perfect_iou(protocol: Protocol) -> pl.Expr:
    return pl.when(TRUE_PIXELS > 0).then(1.0).otherwise(protocol.empty)


MASK = Statistic(
    name="mask",
    columns={"iou": pa.float64(), "intersection_px": pa.int64(), "union_px": pa.int64(), "scored_px": pa.int64()},
    compute=mask_statistics,
    wants="masks",
    is_always_computed=True,
    is_exact=pl.col("iou") == 1,
    sample_scores={"IoU": SampleScore.share(pl.col("iou"))},
    perfect=lambda protocol: {"iou": _perfect_iou(protocol), "intersection_px": TRUE_PIXELS, "union_px": TRUE_PIXELS},
    sql_macros="""
        CREATE MACRO ciou
            (i, u) AS sum(i) / nullif(sum(u), 0),
            (i, u, iou) AS coalesce(sum(i) / nullif(sum(u), 0), min(iou));
        CREATE MACRO giou(iou) AS avg(iou);
        CREATE MACRO prec(iou, threshold) AS avg((iou >= threshold)::INTEGER);
        CREATE MACRO dice(iou) AS avg(2 * iou / (1 + iou));
        CREATE MACRO fb_iou(i, u, pixels) AS
            (sum(i) / nullif(sum(u), 0) + sum(pixels - u) / nullif(sum(pixels - i), 0)) / 2;
    """,
)
BOUNDARY = Statistic(
    name="boundary",
    columns={"boundary_iou": pa.float64()},
    compute=boundary_statistics,
    wants="masks",
    refines="mask",
    perfect=lambda protocol: {"boundary_iou": _perfect_iou(protocol)},
)

_I, _U, _IOU = pl.col("intersection_px"), pl.col("union_px"), pl.col("iou")


def _pooled(empty: float, within: str | None = None) -> Sums:
    """The sum of the intersections over the sum of the unions. `empty` is the value where both are 0."""

    def combine(shared: pl.Expr, union: pl.Expr, samples: pl.Expr, misses: pl.Expr) -> pl.Expr:
        # Without a union every truth is empty. A miss leaves no pixels either, but is not the answer "nothing there".
        without_union = pl.when(misses == 0).then(float(empty)).otherwise(0.0)
        return pl.when(union > 0).then(shared / union).when(samples > 0).then(without_union)

    is_scored = _U.is_not_null()
    is_miss = is_scored & (pl.col("status") != "ok")
    return Sums((_I, _U, is_scored, is_miss), combine, within)


@metric("ciou", needs="mask", paper_name="cIoU")
def cumulative_iou(protocol: Protocol) -> Sums:
    """Pooled intersection over pooled union, so large targets weigh more."""
    return _pooled(protocol.empty)


@metric("giou", needs="mask", paper_name="gIoU")
def mean_iou(protocol: Protocol) -> Sums:
    """Mean of each sample's mask IoU."""
    return mean_of(rounded(_IOU, protocol))


@metric("prec@T", needs="mask", paper_name="Prec")
def precision(protocol: Protocol, threshold: float) -> Sums:
    """Share of samples whose mask IoU reaches T."""
    hit = reaches(_IOU, protocol, threshold)
    return mean_of(pl.when("has_target").then(hit) if protocol.precision_needs_target else hit)


@metric("dice", needs="mask", paper_name="Dice")
def dice(protocol: Protocol) -> Sums:
    """Mean of each sample's Dice coefficient."""
    return mean_of(rounded(pl.when(_U > 0).then(2 * _I / (_I + _U)).otherwise(_IOU), protocol))


@metric("class_miou", needs="mask", paper_name="mIoU")
def class_miou(protocol: Protocol) -> Sums:
    """ciou within each label, then the mean over labels."""
    return _pooled(protocol.empty if protocol.empty_class is None else protocol.empty_class, within="label")


@metric("fb_iou", needs="mask", paper_name="FB-IoU")
def foreground_background_iou(protocol: Protocol) -> Sums:
    """Mean of the pooled foreground IoU and the pooled background IoU."""
    pooled = _pooled(protocol.empty)

    def combine(pixels: pl.Expr, shared: pl.Expr, union: pl.Expr, *counts: pl.Expr) -> pl.Expr:
        return (pooled.combine(shared, union, *counts) + pooled.combine(pixels - union, pixels - shared, *counts)) / 2

    return Sums((pl.col("scored_px"), *pooled.terms), combine)


@metric("boundary_iou", needs="boundary", paper_name="Boundary IoU")
def boundary_iou(protocol: Protocol) -> Sums:
    """Mean IoU of the masks' inner bands, 2% of the image's diagonal wide."""
    return mean_of(pl.col("boundary_iou"))
