"""A sample's statistics in words."""

from collections.abc import Iterator, Mapping
from typing import Any

from groundscore.scoring.statistics.several_points import OF_ALL_POINTS
from groundscore.scoring.task_kinds import TaskKind

# By the names that task kinds give in `sample_scores`, where they have one.
_SHARES = {"IoU": "iou", "box IoU": "box_iou", "boundary IoU": "boundary_iou", "matched mask IoU": "matched_mask_iou"}
_CONCEPTS = {"concept F1": "concept", "concept box F1": "concept_box"}
_PIXELS = {"intersection": "intersection_px", "union": "union_px"}


def in_words(scores: Mapping[str, Any], kind: TaskKind, own_columns: list[str]) -> list[str]:
    """`scores` is a row of the table `scores`. What its task is judged by comes first.

    `own_columns` are those that plug-ins and the project add.
    """
    texts = dict(_built_in(scores))
    own = [f"{name} {scores[name]:.4g}" for name in own_columns if isinstance(scores.get(name), int | float)]
    first = [texts.pop(name) for name in (*OF_ALL_POINTS, *kind.sample_scores) if name in texts]
    if kind.drops_unsure_instances and first:
        return [*first, *own]  # The other statistics count instances that score too low to be drawn.
    return [*first, *texts.values(), *own] if kind.sample_scores else [*own, *texts.values()]


def scores_all_points(scores: Mapping[str, Any]) -> bool:
    return any(scores.get(column) is not None for column in ("point_set_hit", "points_inside_share"))


def percent(share: float) -> str:
    return f"{100 * share:.1f}%"


def _built_in(scores: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    if scores.get("video_j") is not None:
        j, f = scores["video_j"], scores["video_f"]
        yield "J&F", f"J&F {percent((j + f) / 2)}"
        yield "J and F", f"whole video: J\u00a0{percent(j)}, F\u00a0{percent(f)}"
    for name, column in _SHARES.items():
        if scores.get(column) is not None:
            yield name, f"{name} {percent(scores[column])}"
    if (is_right := scores.get("point_set_hit")) is not None:
        wrong = f"✗ points off by {extra:+.0f}" if (extra := scores.get("extra_points")) else "✗ wrong points"
        yield "point set", "✓ right points" if is_right else wrong
    if (share := scores.get("points_inside_share")) is not None:
        yield "points inside", f"{percent(share)} of the points inside"
    if (hit := scores.get("point_hit")) is not None:
        if scores.get("answered_empty"):
            yield "point", "✓ rightly no point" if hit else "✗ no point"
        else:
            point = "first point" if scores_all_points(scores) else "point"
            yield "point", f"✓ {point} inside" if hit else f"✗ {point} outside"
    if (error := scores.get("count_error")) is not None:
        yield "count error", f"count off by {error:+.4g}" if error else "✓ exact count"
    elif (is_right := scores.get("correct")) is not None:
        yield "answer", "✓ right" if is_right else "✗ wrong"
    for shape in ("box", "mask"):
        if (detections := scores.get(f"{shape}_detections")) is not None:
            # The lowest bit of each flag is for the threshold 0.5.
            counted = [one["matched"] & 1 for one in detections if not one["ignored"] & 1]
            hits, objects = sum(counted), len(scores[f"true_{shape}_labels"])
            yield f"{shape} F1 at 0.5", f"{hits} of {objects} found by {shape}, {len(counted) - hits} false"
    for name, prefix in _CONCEPTS.items():
        if scores.get(f"{prefix}_predicted") is not None:
            yield name, _concept_in_words(scores, prefix)
    if ious := scores.get("matched_box_ious"):
        yield "matched boxes", f"mean IoU of {len(ious)} matched boxes {percent(sum(ious) / len(ious))}"
    if scores.get("density_px"):
        yield "density", f"density MAE {scores['density_abs_error'] / scores['density_px']:.3g}"
    for name, column in _PIXELS.items():
        if scores.get(column) is not None:
            yield name, f"{name} {scores[column]:,}\u00a0px"


def _concept_in_words(scores: Mapping[str, Any], prefix: str) -> str:
    true, predicted, annotator = (scores[f"{prefix}_{name}"] for name in ("true", "predicted", "annotator"))
    hits, shape = sum(iou >= 0.5 for iou in scores[f"{prefix}_ious"]), "box" if prefix.endswith("box") else "mask"
    text = f"{hits} of {true} found by {shape}, {predicted - hits} false" if true + predicted else "✓ rightly absent"
    return text if annotator == 1 else f"{text}, by annotator {annotator}"
