"""Families of statistics. A metric needs one; a prediction can answer some and not others."""

from collections.abc import Collection
from dataclasses import dataclass

# Raise this when a statistic's definition changes, so that stored scores are computed again.
STATISTICS_VERSION = 1


@dataclass(frozen=True)
class Family:
    bit: int  # Its place in the stored `answers_with` column.
    columns: tuple[str, ...]
    wants: str
    # Where a benchmark mixes tasks and has one of these, only their samples count.
    home_tasks: tuple[str, ...] = ()
    # Costly, so computed only when a metric asks for it.
    optional: bool = False

    def covers_any(self, tasks: Collection[str]) -> bool:
        return any(task in (self.home_tasks or tasks) for task in tasks)


_ONE_TARGET = ("segmentation", "grounding")

FAMILIES = {
    "mask": Family(1, ("iou", "intersection_px", "union_px", "scored_px"), "masks"),
    "box": Family(2, ("box_iou",), "boxes or masks", _ONE_TARGET),
    "point": Family(4, ("point_hit",), "points", _ONE_TARGET),
    "presence": Family(8, ("answered_empty",), "geometry", _ONE_TARGET),
    "count": Family(16, ("count_error",), "counts or separate instances", ("counting",)),
    "correct": Family(32, ("correct",), "answers or counts", ("counting", "qa")),
    "density": Family(64, ("density_px", "density_abs_error", "density_squared_error"), "density maps"),
    "boundary": Family(128, ("boundary_iou",), "masks", optional=True),
    "matched_mask": Family(256, ("matched_mask_iou",), "masks", optional=True),
    "matched_box": Family(512, ("true_boxes", "predicted_boxes", "matched_box_ious"), "boxes", optional=True),
    "box_ap": Family(1024, ("box_detections",), "labelled boxes", ("detection",), optional=True),
    "mask_ap": Family(2048, ("mask_detections",), "labelled masks", ("detection",), optional=True),
}


def always_computed() -> set[str]:
    return {name for name, family in FAMILIES.items() if not family.optional}
