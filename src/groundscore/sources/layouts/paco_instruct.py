"""PACO-LVIS-Instruct (HMPL-Instruct): COCO JSON whose image records carry instructions at three levels."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import polars as pl
import pyarrow as pa

from groundscore.core.errors import excerpt
from groundscore.files.rows import Places, Rows
from groundscore.schemas import tables
from groundscore.sources.base import Origin, Source
from groundscore.sources.coco_file import CocoFile, first_image
from groundscore.sources.documents import Record, prediction_records

if TYPE_CHECKING:
    from groundscore.predictions.prediction_rows import PredictionReader

_LEVELS = {"concept": "concept", "simple": "simple_query", "complex": "complex_query"}
_SCORE_CUT = 0.5
_RECORDS_PER_BATCH = 2048
_RLE_LISTS = pa.list_(pa.struct({"size": pa.list_(pa.float64()), "counts": tables.TEXT}))


class PacoInstruct(Source):
    protocol = "paco-instruct"

    def recognises(self, origin: Origin) -> bool:
        return "text_inst_input" in (first_image(origin, origin.path) or {})

    def read(self, origin: Origin) -> Iterator[Rows]:
        coco = CocoFile(origin, origin.path)
        ids = list(coco.images)
        for start in range(0, len(ids), _RECORDS_PER_BATCH):
            yield _samples(origin, coco, ids[start : start + _RECORDS_PER_BATCH])

    def _translate(self, batches: Iterator[Rows], reader: "PredictionReader") -> Iterator[Rows]:
        concepts: dict[tuple[str, str], list[str]] = {}
        left_out = set(reader.benchmark.left_out["sample_id"])
        for rows in batches:
            if not {"prompt_type", "predictions"} <= rows.columns.keys():
                yield rows
                continue
            concepts = concepts or _concept_ids(reader.benchmark.with_left_out())
            yield _answers(rows, concepts, left_out)


def _concept_ids(samples: pl.DataFrame) -> dict[tuple[str, str], list[str]]:
    """The ids of the concept samples by image id and prompt, which is how the authors' predictions name them."""
    ids: dict[tuple[str, str], list[str]] = {}
    concepts = samples.filter(pl.col("sample_id").str.contains(r"/concept/\d+$"))
    for id_, prompt in concepts.select("sample_id", "prompt").iter_rows():
        ids.setdefault((id_.rsplit("/", 2)[0], prompt), []).append(id_)
    return ids


def _samples(origin: Origin, coco: CocoFile, image_ids: list[str]) -> Rows:
    """A row for each instruction. Those of one image share its masks, which are converted once and then repeated."""
    pictures, annotations, masks = [], [], []  # For each image.
    owners: list[int] = []  # For each instruction, the number of its image.
    texts: dict[str, list[str]] = {"id": [], "prompt": [], "level": []}
    for number, id_ in enumerate(image_ids):
        image, first = coco.images[id_], len(owners)
        wordings = Record(image.need("text_inst_input"), image.file, f"{image.place}, text_inst_input")
        for level, field in _LEVELS.items():
            prompts = wordings.names(field) if field in wordings.value else []
            if level != "concept":
                prompts = prompts[:1]
            for position, prompt in enumerate(prompts):
                owners.append(number)
                texts["id"].append(f"{id_}/{level}/{position}")
                texts["prompt"].append(prompt)
                texts["level"].append(level)
        if not wordings.value.keys() & set(_LEVELS.values()):
            raise wordings.error(f"it has none of {', '.join(_LEVELS.values())}")
        is_excluded = len(owners) > first and all(map(origin._excludes, texts["id"][first:]))
        pictures.append({} if is_excluded else coco.image_fields(image))
        annotations.append([] if is_excluded else coco.of_image[id_])
        masks.append([annotation.need("segmentation") for annotation in annotations[-1]])
    taken = pa.array(owners, pa.int64())
    columns: dict[str, Any] = {name: pa.array(values, tables.TEXT) for name, values in texts.items()}
    for name in ("image", "height", "width"):
        columns[name] = pa.array([picture.get(name) for picture in pictures]).take(taken)
    try:
        columns["mask"] = pa.array(masks, _RLE_LISTS).take(taken)
    except (pa.ArrowException, UnicodeError, OverflowError):  # Polygons, or RLE in another spelling.
        columns["mask"] = [list(map(coco.mask, annotations[number])) for number in owners]
    places = Places(coco.location, "", [coco.images[image_ids[number]].place for number in owners])
    return Rows(columns, places, origin._image_folder or origin.folder)


def _answers(rows: Rows, concepts: dict[tuple[str, str], list[str]], left_out: set[str]) -> Rows:
    """Our rows from the authors', keeping the masks whose score passes their cut."""
    records, labels = [], []
    for row, record in enumerate(prediction_records(rows)):
        image, kind = record.name("image_id"), record.name("prompt_type")
        if kind == "concept":
            prompt = record.name("prompt")
            ids = concepts.get((image, prompt), [f"{image}/concept/{prompt}"])
        elif query := re.fullmatch(r"(simple|complex)_query_(\d+)", kind):
            ids = [f"{image}/{query[1]}/{query[2]}"]
        else:
            raise record.error(f"the prompt_type {excerpt(kind)} is not concept, simple_query_0 or complex_query_0")
        masks = []
        for found in [] if left_out.issuperset(ids) else record.records("predictions"):
            if not isinstance(score := found.need("score"), int | float):
                raise found.error(f"the score {excerpt(score)} is not a number")
            mask = found.need("rle")
            if score > _SCORE_CUT:
                masks.append(mask)
        records += [{"id": id_, "mask": masks} for id_ in ids]
        labels += [rows.places.labels[row]] * len(ids)
    return Rows.from_records(records, Places(rows.places.file, rows.places.unit, labels), rows.folder)
