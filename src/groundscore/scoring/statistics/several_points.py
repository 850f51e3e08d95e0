"""Statistics of all of a prediction's points, and not only its first."""

import numpy as np
import polars as pl
import pyarrow as pa

from groundscore.core import arrays
from groundscore.scoring import error_kinds as kinds
from groundscore.scoring import pointing
from groundscore.scoring.metrics import Sums, mean_of, metric
from groundscore.scoring.pairs import Computed, Pairs
from groundscore.scoring.protocols import Protocol
from groundscore.scoring.statistic import SampleScore, Statistic, able_column
from groundscore.scoring.statistics.boxes_and_points import ONE_TARGET

# The names of their sample scores.
OF_ALL_POINTS = ("point set", "points inside")


def point_share_statistics(pairs: Pairs) -> Computed:
    inside, given = pointing.points_on_target(pairs)
    share = inside / np.maximum(given, 1)
    return Computed(given > 0, {"points_inside_share": arrays.where(pairs.has_true_region, share)})


def point_set_statistics(pairs: Pairs) -> Computed:
    inside, given = pointing.points_on_target(pairs)
    wanted = arrays.floats(pairs.truth("count"))
    hit = np.where(wanted > 0, (given == wanted) & (inside == given), pointing.first_point_hits(pairs))
    surplus = arrays.where(pairs.has_true_region & (wanted > 0), given - np.nan_to_num(wanted))
    return Computed(given > 0, {"point_set_hit": arrays.where(pairs.has_true_region, hit), "extra_points": surplus})


def _error_kind(statistic: str, is_right: pl.Expr, *cases: tuple[pl.Expr, int]) -> pl.Expr:
    """`cases` are for the samples that have a target, and points for it."""
    first = (
        (is_right, kinds.NO_ERROR),
        (~pl.col("has_target"), kinds.FALSE_PRESENCE),
        (pl.col("answered_empty"), kinds.FALSE_ABSENCE),
        (~pl.col(able_column(statistic)), kinds.NO_ANSWER),
    )
    chosen = (pl.when(condition).then(kind) for condition, kind in (*first, *cases))
    return pl.coalesce(*chosen, pl.lit(kinds.WRONG_OBJECT))


_SHARE, _HIT, _EXTRA = pl.col("points_inside_share"), pl.col("point_set_hit"), pl.col("extra_points")
_SHARE_KIND = _error_kind("point_share", _SHARE == 1, (_SHARE > 0, kinds.EXTRA_INSTANCES))
_SET_KIND = _error_kind("point_set", _HIT, (_EXTRA < 0, kinds.MISSED_INSTANCES), (_EXTRA > 0, kinds.EXTRA_INSTANCES))

POINT_SHARE = Statistic(
    name="point_share",
    columns={"points_inside_share": pa.float64()},
    compute=point_share_statistics,
    wants="points",
    home_tasks=ONE_TARGET,
    # Without a target the share is always 0, which says nothing of the model.
    sample_scores={"points inside": SampleScore.share(pl.when("has_target").then(_SHARE), lambda _: _SHARE_KIND)},
    judges_when_first=True,
    perfect=lambda protocol: {"points_inside_share": pl.col("has_target")},
)
POINT_SET = Statistic(
    name="point_set",
    columns={"point_set_hit": pa.bool_(), "extra_points": pa.float64()},
    compute=point_set_statistics,
    wants="points",
    home_tasks=(*ONE_TARGET, "counting"),
    sample_scores={"point set": SampleScore.share(_HIT, lambda _: _SET_KIND)},
    judges_when_first=True,
    perfect=lambda protocol: {"point_set_hit": pl.lit(True)},
)


@metric("point_share", needs="point_share", paper_name="Point Share")
def point_share(protocol: Protocol) -> Sums:
    """Mean share of a sample's points that lie on the target; 0 without points."""
    return mean_of(pl.col("points_inside_share"))


@metric("point_set_acc", needs="point_set", paper_name="Point Set Acc")
def point_set_accuracy(protocol: Protocol) -> Sums:
    """Share of samples with exactly `count` points, all on the target. Without a count, the first point decides."""
    return mean_of(pl.col("point_set_hit"))
