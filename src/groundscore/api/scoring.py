"""Scoring files at once."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from groundscore.api.common import Location, Names, as_frame
from groundscore.schemas.options import split_options

if TYPE_CHECKING:
    import polars as pl


def score(
    truth: Any,
    predictions: Any,
    *,
    format: str | None = None,
    protocol: str | None = None,
    set: Mapping[str, Any] | None = None,
    split: str | None = None,
    images: Location | None = None,
    metrics: Names = None,
    by: Names = None,
    map: Mapping[str, str] | None = None,
    truth_map: Mapping[str, str] | None = None,
    boxes: str | None = None,
    truth_boxes: str | None = None,
    dialect: str | None = None,
    resize: str | None = None,
    frame: str | None = None,
    threshold: float | None = None,
    truth_threshold: float | None = None,
    encoding: str | None = None,
    truth_encoding: str | None = None,
    rows: str | None = None,
    truth_rows: str | None = None,
    exclude: Location | None = None,
    tags: Location | None = None,
    ci: bool = False,
    strict: bool = False,
) -> "pl.DataFrame":
    """Score predictions at once, with no project or store. The options are those of `groundscore score`.

    `truth` is a path, a data frame or a list of dicts. `predictions` is one of those, a list of them, or a
    dict of them by model name. Returns one row per model, subgroup and metric; `subgroup` is "" overall.
    Raises `InputError` on bad input, and reports misses as `GroundscoreWarning`.
    """
    from groundscore.pipeline.commands.head_start import score_with_a_head_start

    options = split_options(
        format=format,
        protocol=protocol,
        set=set,
        split=split,
        images=images,
        metrics=metrics,
        by=by,
        map=map,
        truth_map=truth_map,
        boxes=boxes,
        truth_boxes=truth_boxes,
        dialect=dialect,
        resize=resize,
        frame=frame,
        threshold=threshold,
        truth_threshold=truth_threshold,
        encoding=encoding,
        truth_encoding=truth_encoding,
        rows=rows,
        truth_rows=truth_rows,
        exclude=exclude,
        tags=tags,
    )
    return as_frame(score_with_a_head_start(truth, predictions, *options, ci=ci), strict=strict)
