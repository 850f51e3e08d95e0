"""Raw truth rows to the `samples` schema. A bad row is an error, since dropping it would change the benchmark."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from groundscore.core import arrays, limits
from groundscore.core.arrays import Ints
from groundscore.core.errors import BadValue, InputError, excerpt
from groundscore.core.row_keys import row_keys
from groundscore.files import paths
from groundscore.files.cells import shapes
from groundscore.files.cells.cell_reader import CellReader, as_flag, as_list, as_texts, parse_literal
from groundscore.files.cells.fields import Fields
from groundscore.files.cells.ids import read_ids
from groundscore.files.cells.mask_cells import MaskCells, MaskOptions
from groundscore.files.cells.mask_spellings import Outline
from groundscore.files.cells.own_cells import read_own
from groundscore.files.media import Media
from groundscore.files.rows import ID_NAMES, PROMPT_NAMES, Places, Rows
from groundscore.geometry import rle
from groundscore.geometry.masks import Mask, Masks, check_size
from groundscore.geometry.polygons import rasterise
from groundscore.schemas import tables
from groundscore.schemas.options import Option
from groundscore.scoring.task_kinds import TASKS
from groundscore.sources import object_details, tags
from groundscore.sources.annotators import read_annotators
from groundscore.sources.photos import Photos
from groundscore.sources.targets import decide_tasks, describe_targets, stated_tasks
from groundscore.sources.true_answers import Answers, read_answers
from groundscore.sources.true_tracks import VIDEO_NAMES, TrueVideos, holds_videos

# Raise it when the same truth rows would give other samples. Benchmarks are then read again, and no model is called.
VERSION = 4

_OWN_NAME = (
    "width", "height", "choices", "images", "input_points", "input_boxes", "task", "label", "ignore", "exemplars",
    "cluster", "crowd", "absent_labels", "partial_labels", "_stored_frame", "_objects", "_no_truth", "_target_polygon",
    "_annotators",
)  # fmt: skip
_NAMES_OF_AN_IMAGE = {
    "id": ID_NAMES,
    "image": ("image", "image_path"),
    "prompt": PROMPT_NAMES,
    **shapes.SHAPE_NAMES,
    **{name: (name,) for name in _OWN_NAME},
    **object_details.FIELD_NAMES,
}
TRUTH_NAMES = _NAMES_OF_AN_IMAGE | VIDEO_NAMES

_TRUTH_KEY = (
    "sample_id", "task", "label", "width", "height", "mask", "instances", "ignore", "boxes", "points", "labels",
    "crowd", "absent_labels", "partial_labels", "count", "answers", "density_digest", "tracks", "own_fields",
    "ignore_frames", "target_polygon", "annotators", "outlines",
)  # fmt: skip
_INPUT_KEY = (
    "task", "prompt", "choices", "label", "width", "height", "image_ref", "stored_frame", "images",
    "input_points", "input_boxes", "exemplars", "frames",
)  # fmt: skip


@dataclass(frozen=True)
class TruthBatch:
    samples: pa.RecordBatch
    tags: dict[str, pa.Array]
    places: Places
    answers: Answers


@dataclass(frozen=True)
class TruthReader:
    """Converts one benchmark's rows, batch by batch. Threads may use it at once."""

    mapping: Mapping[str, str]
    map_option: Option  # The one that gives `mapping`.
    boxes: shapes.BoxReader
    masks: MaskOptions
    photos: Photos
    media: Media
    square_instances: bool  # Whether the protocol compares instances on a square canvas.
    for_models: bool  # Whether models will be run on the samples, and so need their images.
    _spellings: tags.Spellings = field(default_factory=tags.Spellings)

    def read(self, rows: Rows) -> TruthBatch:
        has_videos = holds_videos(rows, self.mapping)
        reader, fields = CellReader(rows), Fields(rows, TRUTH_NAMES if has_videos else _NAMES_OF_AN_IMAGE, self.mapping)
        ids = read_ids(reader, fields, self.map_option)
        answers = read_answers(reader, fields, self.mapping.get("choices"))
        columns = {"sample_id": ids, "choices": answers.choices, "answers": answers.accepted}
        columns |= self._text_and_count_columns(reader, fields) | self.photos.read(reader, fields)
        cells, size_hw = self._read_masks(reader, fields)
        columns["tracks"] = arrays.nulls(len(rows), tables.TRACKS)
        if videos := TrueVideos(reader, fields, self.photos, self.masks) if has_videos else None:
            columns |= videos.read(size_hw) | videos.with_first_frames(columns)
        _refuse_faults(reader, ids)
        self.masks.warnings.extend(self.photos.frame_warnings(fields, columns, size_hw))
        self.photos.fill_sizes(reader, fields, columns["image_ref"], size_hw)
        columns |= self._shape_columns(reader, fields, size_hw)
        columns["density"], columns["density_digest"], densities = shapes.read_densities(
            reader, fields.get("density"), self.media
        )
        stated = stated_tasks(reader, fields, self.map_option)
        parsers = {name: TASKS.get(name).own_fields for name in stated.drop_null().unique().to_pylist()}
        columns["own_fields"] = read_own(reader, self.mapping, stated, parsers)
        columns["task"] = decide_tasks(reader, fields, stated, columns, cells, self.map_option)
        instances = cells.validated(size_hw)
        _refuse_faults(reader, ids)
        columns |= self._mask_columns(cells, instances, size_hw)
        if "ignore" in fields:
            columns["ignore"] = self._united(reader, fields.get("ignore"), "ignore", size_hw)
        if "_annotators" in fields:
            others, frames = fields.get("_annotators"), arrays.lengths(columns.get("frames", pa.nulls(len(rows))))
            columns["annotators"] = read_annotators(reader, others, size_hw, frames, self.masks, self.boxes)
        if "exemplars" in fields:
            columns["exemplars"] = self._exemplars(reader, fields.get("exemplars"))
        columns |= describe_targets(reader, fields, columns, cells, size_hw, densities[:, 0])
        columns |= videos.with_targets(columns) if videos else {}
        box_counts = arrays.lengths(columns["boxes"])
        columns |= object_details.read_details(reader, fields, np.where(box_counts > 0, box_counts, cells.counts))
        _refuse_faults(reader, ids)

        columns["cluster"] = arrays.coalesce(reader.names(fields.get("cluster"), "cluster"), columns["cluster"], ids)
        samples = tables.assemble(tables.SAMPLES, len(rows), columns)
        tag_columns = tags.read(reader, fields.unused())
        groups = {name: values for name, values in tag_columns.items() if name not in answers.implied_columns}
        self.masks.warnings.extend(self._spellings.warnings(groups, paths.shown(rows.places.file)))
        return TruthBatch(self._with_keys(samples), tag_columns, rows.places, answers)

    def last_warnings(self, source: str) -> list[str]:
        """What shows only once all rows are read."""
        return self.boxes.warnings(source) + self.masks.pixels.warnings()

    def _read_masks(self, reader: CellReader, fields: Fields) -> tuple[MaskCells, Ints]:
        """The mask cells, and (2, n) each row's size: as stated, else that of its mask, else 0."""
        stated_hw = _stated_size(reader, fields)
        cells = shapes.read_masks(reader, fields, self.masks, stated_hw)
        return cells, np.where(stated_hw > 0, stated_hw, cells.own_size_hw())

    def _with_keys(self, samples: pa.RecordBatch) -> pa.RecordBatch:
        keys = {"truth_key": truth_keys(samples), "input_key": row_keys(samples, _INPUT_KEY)}
        if not self.for_models:  # Scoring opens no image, and their absolute paths would outweigh the other columns.
            keys["image_ref"] = arrays.nulls(len(samples), tables.TEXT)
        return arrays.with_columns(samples, **keys)

    def _text_and_count_columns(self, reader: CellReader, fields: Fields) -> dict[str, pa.Array]:
        lists = ("labels", "absent_labels", "partial_labels")
        columns = {name: reader.lists(fields.get(name), name, as_texts, tables.TEXTS) for name in lists}
        prompts = reader.texts(fields.get("prompt"), "prompt")
        columns["prompt"] = arrays.keep(prompts, arrays.ints(pc.binary_length(prompts)) > 0)
        columns["label"] = reader.names(fields.get("label"), "label")
        columns["count"] = reader.numbers(fields.get("count"), "count")
        for row in np.flatnonzero(arrays.floats(columns["count"]) < 0):
            reader.faults.add(row, "count: it is negative")
        return columns

    def _shape_columns(self, reader: CellReader, fields: Fields, size_hw: Ints) -> dict[str, pa.Array]:
        def flags(cell: Any) -> list[bool]:
            return [as_flag(flag) for flag in as_list(cell) or []]

        return {
            "height": arrays.where(size_hw[0] > 0, size_hw[0]),
            "width": arrays.where(size_hw[1] > 0, size_hw[1]),
            "target_polygon": shapes.read_points(reader, fields.get("_target_polygon"), "polygon", size_hw),
            "crowd": reader.lists(fields.get("crowd"), "crowd", flags, tables.SAMPLES.field("crowd").type),
            **{name: self.boxes.read(reader, fields, name, size_hw) for name in ("boxes", "input_boxes")},
            **{
                name: shapes.read_points(reader, fields.get(name), name, size_hw) for name in ("points", "input_points")
            },
        }

    def _mask_columns(self, cells: MaskCells, instances: Masks, size_hw: Ints) -> dict[str, pa.Array]:
        given = cells.given
        if not given.any():
            return {}
        united = instances.unite(cells.counts[given], size_hw[0, given], size_hw[1, given])
        area, box = united.measure()
        columns = {
            "mask": united.to_arrow(),
            "mask_px": pa.array(area),
            "mask_box": pa.FixedSizeListArray.from_arrays(pa.array(box.ravel(), pa.int32()), 4),
        }
        if not given.all():
            place_among_given = arrays.where(given, np.cumsum(given) - 1)
            columns = {name: column.take(place_among_given) for name, column in columns.items()}
        columns["outlines"] = cells.kept_outlines()
        # A lone instance is the mask itself, and is not stored twice.
        kept = given if self.square_instances else cells.counts > 1
        if kept.any():
            several = _on_square(cells, instances) if self.square_instances else instances
            columns["instances"] = arrays.nest(
                several[np.repeat(kept, cells.counts)].to_arrow(), np.where(kept, cells.counts, 0), kept
            )
        return columns

    def _united(self, reader: CellReader, column: Any, name: str, size_hw: Ints) -> pa.Array:
        """The union of each row's masks in this column."""
        cells = MaskCells.read(reader, column, name, self.masks, size_hw)
        if not cells.counts.any():
            return arrays.nulls(len(cells.counts), tables.RLE)
        united = cells.validated(size_hw).unite(cells.counts, *np.maximum(size_hw, 1))
        return arrays.keep(united.to_arrow(), cells.counts > 0)

    def _exemplars(self, outer: CellReader, column: Any) -> pa.Array:
        """The column `exemplars`. All of a batch's are read together, as rows of their own."""

        def listed(cell: Any) -> list[Any] | None:
            items = as_list(parse_literal(cell)) or []
            if not all(isinstance(item, dict) and item.get("image") and "mask" in item for item in items):
                raise BadValue(f"each needs an `image` and a `mask`, but this is {excerpt(cell)}")
            return items or None

        lists = outer.each(column, "exemplars", listed)
        counts = np.array([len(items or ()) for items in lists], np.int64)
        if not counts.any():
            return pa.nulls(len(lists), tables.EXEMPLARS)
        owner, places = arrays.owners(counts), outer.rows.places
        labels = Places(places.file, places.unit, [places.labels[row] for row in owner])
        reader = CellReader(
            Rows.from_records([item for items in lists for item in items or ()], labels, outer.rows.folder)
        )
        fields = Fields(reader.rows, TRUTH_NAMES, {})
        refs = self.photos.read(reader, fields)["image_ref"]
        cells, size_hw = self._read_masks(reader, fields)
        self.photos.fill_sizes(reader, fields, refs, size_hw)
        masks = cells.validated(size_hw).unite(cells.counts, *np.maximum(size_hw, 1))
        for item in np.flatnonzero(cells.counts == 0):
            reader.faults.add(item, "one has no mask")
        for number, problem in reader.faults.items():
            outer.faults.add(owner[number], f"exemplars: {problem}")
        parts = [refs, pa.array(size_hw[1]), pa.array(size_hw[0]), masks.to_arrow()]
        return arrays.nest(pa.StructArray.from_arrays(parts, tables.EXEMPLARS.value_type.names), counts, counts > 0)


def _refuse_faults(reader: CellReader, ids: pa.Array) -> None:
    """Raise for the first bad row so far, since the next step relies on sound values."""
    if reader.faults:
        row = min(reader.faults)
        raise InputError(
            f'{reader.rows.places[row]}: id "{ids[row]}": {reader.faults[row]}. '
            "Mend that row: leaving it out would change the benchmark. To do so all the same, list its id in `exclude`."
        )


def truth_keys(samples: pa.RecordBatch) -> pa.Array:
    """For each sample, a key over all that its score depends on."""
    # Without a mask the size changes no score, and it is known only where the images are at hand.
    has_mask = arrays.present(samples["mask"]) | (arrays.lengths(samples["tracks"]) > 0)
    sizes = {side: arrays.keep(samples[side], has_mask) for side in ("width", "height")}
    return object_details.toggle_details(row_keys(arrays.with_columns(samples, **sizes), _TRUTH_KEY), samples)


def _stated_size(reader: CellReader, fields: Fields) -> Ints:
    """(2, n): heights and widths, 0 where not given."""
    sides = np.array([arrays.floats(reader.numbers(fields.get(side), side)) for side in ("height", "width")])
    is_valid = ((sides >= 1) & (sides <= limits.IMAGE_SIDE) & (sides == np.floor(sides))).all(axis=0)
    is_valid[is_valid] = sides[:, is_valid].prod(axis=0) <= limits.MASK_PIXELS
    for row in np.flatnonzero(~is_valid & ~np.isnan(sides).all(axis=0)):
        try:
            if (sides[:, row] != np.floor(sides[:, row])).any():
                raise BadValue("`width` and `height` must both be given, as whole numbers")
            check_size(int(sides[0, row]), int(sides[1, row]))
        except BadValue as error:
            reader.faults.add(row, error)
    return np.where(is_valid, sides, 0).astype(np.int64)


def _on_square(cells: MaskCells, instances: Masks) -> Masks:
    """The instances on width x width pixels. Polygons are drawn again there rather than stretched."""

    def redrawn(number: int, mask: Mask) -> Mask:
        outline: Outline | None = cells.outlines.get(number)
        if outline is None:
            return rle.resize(mask, mask.width, mask.width)
        parts = [part / [1, mask.height] * [1, mask.width] for part in outline.parts]
        return rasterise(parts, mask.width, mask.width, cells.options.rasteriser)

    return Masks.of([redrawn(number, mask) for number, mask in enumerate(instances.to_list())])
