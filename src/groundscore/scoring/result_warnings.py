"""What the user should hear about a model's scores."""

from collections.abc import Sequence

import polars as pl

from groundscore.core.errors import first_few, plural
from groundscore.schemas.names import MISSES, UNSCORED
from groundscore.scoring.metrics import Metric
from groundscore.scoring.results import Result
from groundscore.scoring.statistic import STATISTICS

# A copy of the truth misses a few rows too, where a spreadsheet changed a cell.
_NEARLY_ALL, _ENOUGH_ROWS = 0.98, 10


def status_warnings(model: str, rows: pl.DataFrame) -> list[str]:
    """The number of each kind of miss, with the first ids. `rows` has `sample_id`, `status` and `detail`."""
    warnings = []
    for (status,), missed in rows.filter(pl.col("status").is_in(MISSES)).group_by("status", maintain_order=True):
        ids = first_few(missed["sample_id"].head(5).to_list(), total=len(missed))
        details = missed.drop_nulls("detail").unique("detail", maintain_order=True).head(2)
        causes = "".join(f"\n  {id_}: {detail}" for id_, detail in details.select("sample_id", "detail").iter_rows())
        warnings.append(f"{model}: {len(missed):,} {status}, scored as misses. Ids: {ids}{causes}")
    return warnings


def _copy_warnings(result: Result, metrics: Sequence[Metric]) -> list[str]:
    """Only the statistics behind `metrics` are looked at, and only the rows that answer them."""
    if result.about.get("calls_per_sample"):  # A model that we ran never saw the truth.
        return []
    plainest = [STATISTICS.get(m.statistic.refines) if m.statistic.refines else m.statistic for m in metrics]
    # Where the plainer one was not computed, a statistic has to tell by itself.
    computed = {statistic.name for statistic in result.statistics}
    plainest += [metric.statistic for metric in metrics if metric.statistic.refines not in {None, *computed}]
    exactness = {statistic: statistic.is_exact for statistic in plainest if statistic.able_column in result.frame}
    if result.benchmark.protocol.clicks and any(statistic.wants == "points" for statistic in plainest):
        # A box counts by its centre there. Rightly declining is no sign of a copy.
        box = STATISTICS.get("box")
        exactness[box] = pl.when("has_target").then(box.is_exact)
    for statistic, exact in exactness.items():
        if exact is None:
            continue
        answers = exact.filter(pl.col(statistic.able_column))
        asked, answered, equal = result.frame.select(
            asked=exact.count(), answered=answers.count(), equal=answers.sum()
        ).row(0)
        if equal and answered >= min(_ENOUGH_ROWS, asked / 2) and equal >= _NEARLY_ALL * answered:
            which = f"{equal:,} of {answered:,} usable predictions equal their"
            if equal == answered:
                which = "every prediction equals its" if answered == asked else "every usable prediction equals its"
            return [
                f"{result.model}: {which} truth. If the file holds a copy of the truth, "
                "name the model's own column with --map, or `map` in a project."
            ]
    return []


def _waiting_warning(result: Result, rows: int, causes: Sequence[str]) -> str:
    pending = (
        f"{result.model} on {result.benchmark.name}: {plural(rows, 'row')} pending, since its prediction file is gone"
    )
    if not causes:
        return f"{pending} and the store lacks them. Bring back the file."
    return f"{pending} and they were read before a change to: {', '.join(causes)}. Bring back the file, or undo that."


def result_warnings(result: Result, metrics: Sequence[Metric]) -> list[str]:
    """Why a metric has no value or counts usable answers as misses, and whether the result is too good or too old."""
    warnings = list(result.warnings)
    if result.frame.is_empty():
        return warnings
    warnings += _copy_warnings(result, metrics)
    if result.about.get("predates_questions"):
        warnings.append(
            f"{result.model}: its prediction file is older than a change to the questions of {result.benchmark.name}, "
            "so it may answer the old ones. Run the model again. If it does answer the new ones, touch the file, "
            "`forget` the model and run."
        )
    if waiting := result.about.get("needs_its_file"):
        warnings.append(_waiting_warning(result, waiting["rows"], waiting["causes"]))
    if any(metric.name == "class_miou" for metric in metrics) and result.frame["label"].null_count():
        warnings.append(f"{result.benchmark.name}: class_miou counts the samples without a `label` as one class.")
    for name, statistic in {metric.needs: metric.statistic for metric in metrics}.items():
        names = ", ".join(metric.name for metric in metrics if metric.needs == name)
        applies = pl.col(statistic.first_column).is_not_null()
        counted, unable = result.frame.select(
            counted=applies.sum(), unable=(applies & ~pl.col(statistic.able_column)).sum()
        ).row(0)
        if name in result.unanswerable:
            warnings.append(f"{result.model}: no value for {names}, since no prediction holds {statistic.wants}.")
        elif unable:
            warnings.append(f"{result.model}: {unable:,} predictions hold no {statistic.wants}, and miss in {names}.")
        elif not counted and not result.frame["status"].is_in(UNSCORED).any():
            warnings.append(f"{result.benchmark.name}: no value for {names}, since its truth cannot support that.")
    return warnings
