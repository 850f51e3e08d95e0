"""Statistics of counts, answers and density maps."""

import numpy as np
import polars as pl
import pyarrow as pa

from groundscore.core import arrays
from groundscore.geometry import density
from groundscore.scoring.metrics import Sums, mean_of, metric, ratio
from groundscore.scoring.pairs import Computed, Pairs
from groundscore.scoring.protocols import Protocol
from groundscore.scoring.statistic import SampleScore, Statistic, able_column
from groundscore.scoring.words import answers


def count_statistics(pairs: Pairs) -> Computed:
    predicted = pairs.predictions["count"]
    if not pairs.has_truth("true_count"):
        return Computed(arrays.present(predicted), {})
    true = pairs.truth("true_count")
    error = np.nan_to_num(arrays.floats(predicted)) - arrays.floats(true)
    return Computed(
        arrays.present(predicted), {"count_error": arrays.where(pairs.scored & arrays.present(true), error)}
    )


def correct_statistics(pairs: Pairs) -> Computed:
    count = pairs.predictions["count"]
    able = arrays.present(count)
    if not pairs.has_truth("true_count") and not pairs.has_truth("answers"):
        return Computed(able, {})
    true_count = pairs.truth("true_count")
    correct = (able | pairs.says_nothing_there) & (np.nan_to_num(arrays.floats(count)) == arrays.floats(true_count))

    accepted, said = pairs.truth("answers"), pairs.predictions["answer"]
    in_words = arrays.present(accepted) & ~pairs.benchmark.answered_with("count", pairs.rows)
    able[in_words] = arrays.present(said)[in_words]
    correct[in_words] = arrays.bools(pairs.predictions["verdict"])[in_words]
    for row in np.flatnonzero(in_words & pairs.ok & able & ~correct):
        answer, truths, choices = said[row].as_py(), accepted[row].as_py(), pairs.truth("choices")[row].as_py()
        correct[row] = answers.is_right_choice(answer, truths, choices) if choices else answers.matches(answer, truths)
    return Computed(able, {"correct": arrays.where(pairs.scored & (in_words | arrays.present(true_count)), correct)})


def density_statistics(pairs: Pairs) -> Computed:
    predicted = pairs.predictions["density"]
    if not pairs.has_truth("density"):
        return Computed(arrays.present(predicted), {})
    true = pairs.truth("density")
    rows = pairs.scored & arrays.present(true)
    absolute, squared, pixels = np.zeros(len(pairs)), np.zeros(len(pairs)), np.zeros(len(pairs), np.int64)
    for row in np.flatnonzero(rows):
        error = density.decode(pairs.media.read(true[row].as_py()))
        if predicted[row].is_valid:
            error = error - density.decode(pairs.media.read(predicted[row].as_py()))
        absolute[row], squared[row], pixels[row] = np.abs(error).sum(), np.square(error).sum(), error.size
    columns = {
        "density_abs_error": arrays.where(rows, absolute),
        "density_squared_error": arrays.where(rows, squared),
        "density_px": arrays.where(rows, pixels),
    }
    return Computed(arrays.present(predicted), columns)


_RELATIVE_ERROR = pl.col("count_error").abs() / pl.max_horizontal("true_count", 1)
# An answer without a count is scored as the count 0, but has no merit unless it rightly says "nothing there".
_LACKS_A_COUNT = ~pl.col(able_column("count")) & ~pl.col("correct").fill_null(False)
_COUNT_MERIT = pl.when(_LACKS_A_COUNT).then(0.0).otherwise(1 / (1 + _RELATIVE_ERROR) ** 2)

COUNT = Statistic(
    name="count",
    columns={"count_error": pa.float64()},
    compute=count_statistics,
    wants="counts or separate instances",
    home_tasks=("counting",),
    is_always_computed=True,
    is_exact=pl.col("count_error") == 0,
    sample_scores={"count error": SampleScore(pl.col("count_error"), _COUNT_MERIT)},
    perfect=lambda protocol: {"count_error": pl.lit(0.0)},
    sql_macros="""
        CREATE MACRO count_mae(error) AS avg(abs(error));
        CREATE MACRO count_rmse(error) AS sqrt(avg(error * error));
        CREATE MACRO count_bias(error) AS avg(error);
        CREATE MACRO count_nae(error, true_count) AS avg(abs(error) / nullif(true_count, 0));
    """,
)
# Raise its version when `scoring/words/answers.py` would compare two answers differently.
CORRECT = Statistic(
    name="correct",
    columns={"correct": pa.bool_()},
    compute=correct_statistics,
    wants="answers or counts",
    home_tasks=("counting", "qa"),
    is_always_computed=True,
    is_exact=pl.col("correct"),
    sample_scores={"answer": SampleScore.share(pl.col("correct"))},
    perfect=lambda protocol: {"correct": pl.lit(True)},
    sql_macros="CREATE MACRO accuracy(correct) AS avg(correct::INTEGER);",
)
DENSITY = Statistic(
    name="density",
    columns={"density_px": pa.int64(), "density_abs_error": pa.float64(), "density_squared_error": pa.float64()},
    compute=density_statistics,
    wants="density maps",
    is_always_computed=True,
    is_exact=pl.col("density_abs_error") == 0,
    perfect=lambda protocol: {"density_abs_error": pl.lit(0.0), "density_squared_error": pl.lit(0.0)},
    sql_macros="""
        CREATE MACRO density_mae(abs_error, pixels) AS sum(abs_error) / sum(pixels);
        CREATE MACRO density_rmse(squared_error, pixels) AS sqrt(sum(squared_error) / sum(pixels));
    """,
)

_ERROR = pl.col("count_error")


@metric("count_mae", needs="count", better="lower", is_share=False, paper_name="MAE")
def count_mae(protocol: Protocol) -> Sums:
    """Mean absolute error of the count."""
    return mean_of(_ERROR.abs())


@metric("count_rmse", needs="count", better="lower", is_share=False, paper_name="RMSE")
def count_rmse(protocol: Protocol) -> Sums:
    """Root mean squared error of the count."""
    return Sums((_ERROR**2, _ERROR.is_not_null()), lambda squares, samples: ratio(squares, samples).sqrt())


@metric("count_bias", needs="count", better="nearer", is_share=False, paper_name="Bias")
def count_bias(protocol: Protocol) -> Sums:
    """Mean of the predicted minus the true count."""
    return mean_of(_ERROR)


@metric("count_nae", needs="count", better="lower", is_share=False, paper_name="NAE")
def count_nae(protocol: Protocol) -> Sums:
    """Mean of the absolute error over the true count. Samples whose true count is 0 are left out."""
    true = pl.col("true_count")
    return mean_of(pl.when(true > 0).then(_ERROR.abs() / true))


@metric("density_mae", needs="density", better="lower", is_share=False, paper_name="Density MAE")
def density_mae(protocol: Protocol) -> Sums:
    """Mean absolute error over all pixels of all density maps."""
    return Sums((pl.col("density_abs_error"), pl.col("density_px")), ratio)


@metric("density_rmse", needs="density", better="lower", is_share=False, paper_name="Density RMSE")
def density_rmse(protocol: Protocol) -> Sums:
    """Root mean squared error over all pixels of all density maps."""
    terms = (pl.col("density_squared_error"), pl.col("density_px"))
    return Sums(terms, lambda squares, pixels: ratio(squares, pixels).sqrt())


@metric("accuracy", needs="correct", paper_name="Acc")
def accuracy(protocol: Protocol) -> Sums:
    """Share of right answers or exact counts."""
    return mean_of(pl.col("correct"))
