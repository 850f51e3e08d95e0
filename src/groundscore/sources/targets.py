"""What follows from a truth row's fields: its task, and the size and number of its targets."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from groundscore.core import arrays
from groundscore.core.arrays import Bools, Floats, Ints
from groundscore.core.errors import first_few
from groundscore.files.cells import shapes
from groundscore.files.cells.cell_reader import CellReader
from groundscore.files.cells.fields import Fields
from groundscore.files.cells.mask_cells import MaskCells
from groundscore.geometry import boxes
from groundscore.schemas import tables
from groundscore.schemas.options import Option
from groundscore.scoring.task_kinds import TASKS, TaskKind

# A row that states no task gets that of the first of these fields that it has.
_TASK_OF_FIELD = {
    "answers": "qa", "count": "counting", "mask": "segmentation", "boxes": "grounding", "points": "counting",
    "density": "counting", "tracks": "video",
}  # fmt: skip


def stated_tasks(reader: CellReader, fields: Fields, map_option: Option) -> pa.Array:
    """Each row's `task`, or null. One that is no known kind is a fault."""
    stated = pc.utf8_lower(reader.names(fields.get("task"), "task"))
    known = arrays.among(stated, [name for name in stated.drop_null().unique().to_pylist() if name in TASKS])
    for row in np.flatnonzero(arrays.present(stated) & ~known).tolist():
        reader.faults.add(
            row,
            f'the task "{stated[row]}" is none of {", ".join(TASKS.names())}. '
            f"If that column is a tag, use {map_option.with_entry('task', '')}",
        )
    return arrays.keep(stated, known)


def decide_tasks(
    reader: CellReader,
    fields: Fields,
    stated: pa.Array,
    columns: dict[str, pa.Array],
    cells: MaskCells,
    map_option: Option,
) -> pa.Array:
    """Each row's task. A row without the truth that its task needs gets a fault."""
    _fill_empty_geometry(reader, fields, stated, columns, cells)
    has = {name: cells.given if name == "mask" else arrays.present(columns[name]) for name in _TASK_OF_FIELD}
    first_field = np.select(list(has.values()), range(len(has)), default=len(has))
    implied = list(_TASK_OF_FIELD.values())
    if stated.null_count == len(stated) and first_field.min() == first_field.max() < len(implied):
        tasks = arrays.repeated(implied[first_field[0]], len(stated))
    else:
        tasks = pc.coalesce(stated, pa.array([*implied, None], tables.TEXT).take(first_field))
    kinds = _kinds(tasks)

    # Question files often give a count as the answer.
    counted = arrays.among(tasks, [kind.name for kind in kinds if kind.answer == "count"])
    if (from_words := counted & has["answers"] & ~has["count"]).any():
        words = arrays.keep(pc.list_element(columns["answers"], 0), from_words)
        columns["count"] = pc.coalesce(columns["count"], reader.numbers(words, "answer"))
        has["count"] |= from_words

    if "_no_truth" in fields:  # A challenge's file has only questions.
        return tasks
    supported = np.zeros(len(tasks), bool)
    for kind in kinds:
        for name in kind.truth:
            given = _has_own(columns["own_fields"], name) if name in kind.own_fields else has[name]
            supported |= arrays.among(tasks, [kind.name]) & given
    names = first_few([name for name in reader.rows.columns if not name.startswith("_")], 20)
    for row in np.flatnonzero(~supported).tolist():
        what = f"no truth for the task {tasks[row]}" if tasks[row].is_valid else "no mask, boxes, count or answer"
        reader.faults.add(row, f"it has {what} (columns: {names}; {map_option} can name one)")
    return tasks


def _kinds(tasks: pa.Array) -> list[TaskKind]:
    return [TASKS.get(name) for name in tasks.drop_null().unique().to_pylist()]


def _has_own(own_fields: pa.Array, name: str) -> Bools:
    return np.array([name in json.loads(text or "{}") for text in own_fields.to_pylist()], bool)


def _fill_empty_geometry(
    reader: CellReader, fields: Fields, stated: pa.Array, columns: dict[str, pa.Array], cells: MaskCells
) -> None:
    """Give a row whose geometry is null the empty mask, or the empty list of boxes, that it stands for."""
    kinds = [kind for kind in _kinds(stated) if kind.answer == "shapes"]
    wants_shapes = arrays.among(stated, [kind.name for kind in kinds])
    prefers_boxes = arrays.among(stated, [kind.name for kind in kinds if kind.usual_field == "boxes"])
    others = ("answers", "count", "points", "density", "tracks")
    has_other = np.logical_or.reduce([arrays.present(columns[name]) for name in others])
    has_shapes = cells.given | arrays.present(columns["boxes"])
    empty_boxes = []
    for row in np.flatnonzero(~has_shapes & (wants_shapes | ~(arrays.present(stated) | has_other))).tolist():
        names_mask = fields.stated(row, "mask") or fields.stated(row, "polygons")
        if fields.stated(row, "boxes") and (prefers_boxes[row] or not names_mask):
            empty_boxes.append(row)
        elif names_mask:
            cells.given[row] = True
    columns["boxes"] = arrays.replace(columns["boxes"], empty_boxes, [[]] * len(empty_boxes))
    for row in np.flatnonzero(cells.given & (cells.counts == 0) & ~arrays.present(columns["width"])).tolist():
        reader.faults.add(row, "an empty mask needs `width` and `height`, or the image")


def describe_targets(
    reader: CellReader, fields: Fields, columns: dict[str, pa.Array], cells: MaskCells, size_hw: Ints, density: Floats
) -> dict[str, pa.Array]:
    """The columns that anyone can slice by: whether there is a target, how large it is and how many there are."""
    size = len(density)
    box_counts, has_boxes = arrays.lengths(columns["boxes"]), arrays.present(columns["boxes"])
    for name in ("labels", "crowd"):
        shapes.check_one_each(reader, columns[name], name, box_counts)
        shapes.check_one_each(reader, columns[name], name, np.where(box_counts > 0, 0, cells.counts))
    area = arrays.floats(columns["mask_px"]) if "mask_px" in columns else np.full(size, np.nan)

    count = _best_known_count(columns, cells, area, density)
    target_count = _target_count(reader, fields, count, area)
    # A single mask may unite any number of objects, so only empty ones would have a count to test.
    count[~cells.listed & (area == 0) & ~arrays.present(columns["count"]) & ~has_boxes] = np.nan

    box_area = np.bincount(arrays.owners(box_counts), boxes.area(arrays.coordinates(columns["boxes"])), size)
    covered = shapes.first_known(area, np.where(has_boxes, box_area, np.nan))
    pixels = size_hw.prod(axis=0)
    has_target = np.select([cells.given, has_boxes], [area > 0, box_counts > 0], default=count > 0)
    return {
        "true_count": arrays.where(~np.isnan(count), count),
        "target_count": target_count,
        "target_share": arrays.where(~np.isnan(covered) & (pixels > 0), np.minimum(boxes.share(covered, pixels), 1)),
        "has_target": arrays.where(cells.given | has_boxes | ~np.isnan(count), has_target),
    }


def _best_known_count(columns: dict[str, pa.Array], cells: MaskCells, area: Floats, density: Floats) -> Floats:
    """The stated count, else the number of masks, boxes or points, else the density's sum. NaN if there is none."""
    has_any_box = arrays.lengths(columns["boxes"]) > 0
    listed_masks = np.where(cells.listed & (area > 0), cells.counts, np.nan)
    listed_boxes = np.where(has_any_box | ~cells.given, shapes.length_or_nan(columns["boxes"]), np.nan)
    crowd_owners = arrays.owners(arrays.lengths(columns["crowd"]))
    crowds = np.bincount(crowd_owners, arrays.bools(columns["crowd"].flatten()), len(area))
    instances = shapes.first_known(listed_masks, listed_boxes) - crowds
    points = shapes.length_or_nan(columns["points"])
    count = shapes.first_known(arrays.floats(columns["count"]), instances, points, density)
    count[np.isnan(count) & (area == 0)] = 0
    return count


def _target_count(reader: CellReader, fields: Fields, count: Floats, area: Floats) -> pa.Array:
    """The number of targets as a whole number. Without a count, a mask is taken for one."""
    # A layout may know how many objects its one mask unites, or with -1 that this is unknown.
    united = shapes.first_known(arrays.floats(reader.numbers(fields.get("_objects"), "objects")), np.ones(len(area)))
    objects = shapes.first_known(count, np.where((area > 0) & (united >= 0), united, np.nan))
    for row in np.flatnonzero(objects >= 2**31):
        reader.faults.add(row, "count: it is too large")
    for row in np.flatnonzero(objects <= -0.5):
        reader.faults.add(row, "count: it is negative")
    fits = (objects > -0.5) & (objects < 2**31)
    return arrays.where(fits, np.round(np.where(fits, objects, 0)))
