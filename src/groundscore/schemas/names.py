"""The fixed vocabularies: statuses, and the column names that tags must avoid."""

import re

OK = "ok"
MISSES = ("missing", "invalid", "unparsed", "truncated", "refused", "error")
INCOMPLETE = ("pending", "unjudged")
UNSCORED = (*INCOMPLETE, "skipped")
# These say that there is no prediction to score, yet or at all.
WITHOUT_PREDICTION = ("pending", "skipped")
STATUSES = (OK, *MISSES, *UNSCORED)

# The steps of calls that are not a model's own, but refine its predictions.
REFINING_STEPS = ("extract", "segment", "judge")
# How the `detail` of a prediction begins whose answer the extractor found.
EXTRACTED = "read by the extractor, since "

SQL_TABLES = (
    "samples", "models", "calls", "predictions", "scores", "metrics", "runs", "metric_history",
    "truth_masks", "predicted_masks", "truth_tracks", "predicted_tracks",
)  # fmt: skip

# Users' SQL refers to the renamed tags, so a name can never be added here or removed. The statistics' columns
# stand in their order in the table `scores`.
SQL_COLUMNS = (
    "benchmark", "model", "sample_id", "sample_number", "task", "prompt", "image", "width", "height", "cluster",
    "label", "has_target", "target_share", "target_count", "true_count", "true_answers", "choices", "tags",
    "status", "detail", "verdict", "intersection_px", "union_px", "scored_px", "iou", "boundary_iou",
    "matched_mask_iou", "box_iou", "matched_box_ious", "predicted_boxes", "true_boxes", "point_hit", "answered_empty",
    "count_error", "correct", "density_abs_error", "density_squared_error", "density_px", "box_detections",
    "mask_detections", "true_box_labels", "true_mask_labels",
)  # fmt: skip

# How often a class occurs in LVIS's training images.
FREQUENCIES = ("rare", "common", "frequent")

ROW_SUFFIXES = (".jsonl", ".ndjson", ".json", ".parquet", ".csv", ".tsv", ".xlsx")


def tag_name(column: str) -> str:
    # polars would take these for patterns that select other columns.
    is_pattern = column == "*" or (column.startswith("^") and column.endswith("$"))
    return f"tag_{column}" if column in SQL_COLUMNS or is_pattern else column


def is_own_metric(name: str) -> bool:
    """Whether a metric is named by the file that defines it, as `my_file:function`."""
    return ":" in name


def view_name(benchmark: str) -> str:
    """The name of a benchmark's SQL view."""
    return re.sub(r"\W", "_", benchmark)


# LENS's eight tasks in the order of its tables, each with our task and its level.
LENS_TASKS = {
    "OC": ("counting", "perception"),
    "OD": ("detection", "perception"),
    "OE": ("qa", "perception"),
    "RE": ("qa", "understanding"),
    "VG": ("grounding", "understanding"),
    "OCR": ("qa", "understanding"),
    "SRC": ("qa", "reasoning"),
    "SKI": ("qa", "reasoning"),
}

# Tags whose values have an order of their own. Other values follow, sorted.
VALUE_ORDERS = {
    "lens_task": tuple(LENS_TASKS),
    "level": ("perception", "understanding", "reasoning", "concept", "simple", "complex"),
    "density_tier": ("low", "medium", "high"),
}
