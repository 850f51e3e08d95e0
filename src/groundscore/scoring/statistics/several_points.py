"""Statistics of all of a prediction's points, and not only its first."""

import numpy as np
import polars as pl
import pyarrow as pa

from groundscore.core import arrays
from groundscore.scoring import pointing
from groundscore.scoring.metrics import Sums, mean_of, metric
from groundscore.scoring.pairs import Computed, Pairs
from groundscore.scoring.protocols import Protocol
from groundscore.scoring.statistic import Statistic
from groundscore.scoring.statistics.boxes_and_points import ONE_TARGET


def point_share_statistics(pairs: Pairs) -> Computed:
    inside, given = pointing.points_on_target(pairs)
    share = inside / np.maximum(given, 1)
    return Computed(given > 0, {"points_inside_share": arrays.where(pairs.has_true_region, share)})


def point_set_statistics(pairs: Pairs) -> Computed:
    inside, given = pointing.points_on_target(pairs)
    wanted = arrays.floats(pairs.truth("count"))
    hit = np.where(wanted > 0, (given == wanted) & (inside == given), pointing.first_point_hits(pairs))
    return Computed(given > 0, {"point_set_hit": arrays.where(pairs.has_true_region, hit)})


POINT_SHARE = Statistic(
    name="point_share",
    columns={"points_inside_share": pa.float64()},
    compute=point_share_statistics,
    wants="points",
    home_tasks=ONE_TARGET,
    perfect=lambda protocol: {"points_inside_share": pl.col("has_target")},
)
POINT_SET = Statistic(
    name="point_set",
    columns={"point_set_hit": pa.bool_()},
    compute=point_set_statistics,
    wants="points",
    home_tasks=(*ONE_TARGET, "counting"),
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
