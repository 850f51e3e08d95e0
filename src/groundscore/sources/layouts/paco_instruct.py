"""PACO-LVIS-Instruct (HMPL-Instruct): COCO JSON whose image records carry instructions at three levels."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import polars as pl
import pyarrow as pa

from groundscore.core.errors import BadValue, InputError, excerpt, unknown
from groundscore.files import paths
from groundscore.files.cells.cell_reader import AmbiguousNumber, as_number
from groundscore.files.rows import Places, Rows
from groundscore.schemas import tables
from groundscore.sources.base import Origin, Source
from groundscore.sources.coco_file import CocoFile, first_image
from groundscore.sources.documents import Record, prediction_records

if TYPE_CHECKING:
    from groundscore.predictions.prediction_rows import PredictionReader

_LEVELS = {"concept": "concept", "simple": "simple_query", "complex": "complex_query"}
_MODES = ("multi_inst", "1to1")  # As the authors' scorer names them.
_DEFAULTS = {"level": "all", "mode": "multi_inst", "score_cut": 0.5}
_RECORDS_PER_BATCH = 2048
_RLE_LISTS = pa.list_(pa.struct({"size": pa.list_(pa.float64()), "counts": tables.TEXT}))


@dataclass(frozen=True, kw_only=True)
class _Settings:
    levels: tuple[str, ...]
    per_annotation: bool
    score_cut: float | None

    @classmethod
    def of(cls, marks: Mapping[str, Any]) -> "_Settings":
        """From the options that the signature shows."""
        level, mode, cut = (marks.get(name, usual) for name, usual in _DEFAULTS.items())
        return cls(
            levels=tuple(_LEVELS) if level == "all" else (level,),
            per_annotation=mode == "1to1",
            score_cut=None if cut == "none" else cut,
        )


@dataclass(frozen=True)
class _Target:
    """What one record's instructions ask for: all of its annotations, or in the mode 1to1 one of them."""

    name: str  # What its samples' ids begin with.
    image: Record
    annotations: list[Record]


def _marks(origin: Origin) -> dict[str, Any]:
    """The options that differ from their defaults, checked and in one spelling."""
    given: dict[str, Any] = {name: str(origin.options[name]).strip().lower() for name in _DEFAULTS}
    for name, choices in (("level", ("all", *_LEVELS)), ("mode", _MODES)):
        if given[name] not in choices:
            raise unknown(name, given[name], choices, where=str(origin._option("set")))
    try:
        cut = as_number(given["score_cut"])
    except (BadValue, AmbiguousNumber):
        raise InputError(f'"{given["score_cut"]}" is no value for score_cut. Use none, or a number.') from None
    given["score_cut"] = "none" if cut is None else cut
    return {name: value for name, value in given.items() if value != _DEFAULTS[name]}


class PacoInstruct(Source):
    version = 2
    protocol = "paco-instruct"
    options: ClassVar[Mapping[str, Any]] = _DEFAULTS

    def recognises(self, origin: Origin) -> bool:
        return "text_inst_input" in (first_image(origin, origin.path) or {})

    def read(self, origin: Origin) -> Iterator[Rows]:
        coco = CocoFile(origin, origin.path)
        origin.marks |= _marks(origin)
        settings = _Settings.of(origin.marks)
        targets = [_Target(id_, image, coco.of_image[id_]) for id_, image in coco.images.items()]
        if settings.per_annotation:
            targets = [
                _Target(f"{whole.name}/{annotation.name('id')}", whole.image, [annotation])
                for whole in targets
                for annotation in whole.annotations
            ]
        for start in range(0, len(targets), _RECORDS_PER_BATCH):
            yield _samples(origin, coco, targets[start : start + _RECORDS_PER_BATCH], settings.levels)

    def _translate(self, batches: Iterator[Rows], reader: "PredictionReader") -> Iterator[Rows]:
        concepts: dict[tuple[str, str], list[str]] = {}
        left_out = set(reader.benchmark.left_out["sample_id"])
        settings, file = _Settings.of(reader.benchmark.info.options), ""
        answered_levels: set[str] = set()
        for rows in batches:
            if not {"prompt_type", "predictions"} <= rows.columns.keys():
                yield rows
                continue
            concepts = concepts or _concept_ids(reader.benchmark.with_left_out())
            file = paths.shown(rows.places.file)
            answers, levels = _answers(rows, concepts, left_out, settings)
            answered_levels |= levels
            yield answers
        if answered_levels:
            _check_levels(file, answered_levels, settings, reader)


def _check_levels(file: str, answered: set[str], settings: _Settings, reader: "PredictionReader") -> None:
    """The authors' script writes one file for each level, unless it is told otherwise."""
    level = next(level for level in _LEVELS if level in answered)
    remedy = reader.options.option("set").with_entry("level", level)
    if answered.isdisjoint(settings.levels):
        raise InputError(f"{file} answers no {settings.levels[0]} instruction. Give the benchmark {remedy}.")
    if len(answered) == 1 and not reader.benchmark.tags["sample_id"].str.contains(rf"/{level}/\d+$").all():
        reader.warnings.append(
            f"{file} answers only the level {level}, so the other levels count as misses. "
            f"To score that level alone, as its authors do, give the benchmark {remedy}."
        )


def _concept_ids(samples: pl.DataFrame) -> dict[tuple[str, str], list[str]]:
    """The ids of the concept samples by target and prompt, which is how the authors' predictions name them."""
    ids: dict[tuple[str, str], list[str]] = {}
    concepts = samples.filter(pl.col("sample_id").str.contains(r"/concept/\d+$"))
    for id_, prompt in concepts.select("sample_id", "prompt").iter_rows():
        ids.setdefault((id_.rsplit("/", 2)[0], prompt), []).append(id_)
    return ids


def _samples(origin: Origin, coco: CocoFile, targets: list[_Target], levels: tuple[str, ...]) -> Rows:
    """A row for each instruction. Those of one target share its masks, which are converted once and then repeated."""
    pictures, annotations, masks = [], [], []  # For each target.
    owners: list[int] = []  # For each instruction, the number of its target.
    texts: dict[str, list[str]] = {"id": [], "prompt": [], "level": []}
    for number, target in enumerate(targets):
        image, first = target.image, len(owners)
        wordings = Record(image.need("text_inst_input"), image.file, f"{image.place}, text_inst_input")
        for level in levels:
            field = _LEVELS[level]
            prompts = wordings.names(field) if field in wordings.value else []
            if level != "concept":
                prompts = prompts[:1]
            for position, prompt in enumerate(prompts):
                owners.append(number)
                texts["id"].append(f"{target.name}/{level}/{position}")
                texts["prompt"].append(prompt)
                texts["level"].append(level)
        if not wordings.value.keys() & set(_LEVELS.values()):
            raise wordings.error(f"it has none of {', '.join(_LEVELS.values())}")
        is_excluded = len(owners) > first and all(map(origin._excludes, texts["id"][first:]))
        pictures.append({} if is_excluded else coco.image_fields(image))
        annotations.append([] if is_excluded else target.annotations)
        masks.append([annotation.need("segmentation") for annotation in annotations[-1]])
    taken = pa.array(owners, pa.int64())
    columns: dict[str, Any] = {name: pa.array(values, tables.TEXT) for name, values in texts.items()}
    for name in ("image", "height", "width"):
        columns[name] = pa.array([picture.get(name) for picture in pictures]).take(taken)
    try:
        columns["mask"] = pa.array(masks, _RLE_LISTS).take(taken)
    except (pa.ArrowException, UnicodeError, OverflowError):  # Polygons, or RLE in another spelling.
        columns["mask"] = [list(map(coco.shape, annotations[number])) for number in owners]
    places = Places(coco.location, "", [targets[number].image.place for number in owners])
    return Rows(columns, places, origin._image_folder or origin.folder)


def _answers(
    rows: Rows, concepts: dict[tuple[str, str], list[str]], left_out: set[str], settings: _Settings
) -> tuple[Rows, set[str]]:
    """Our rows from the authors', with the masks whose score passes the cut. Then the levels that these answer."""
    records, labels, levels = [], [], set()
    for row, record in enumerate(prediction_records(rows)):
        target, kind = record.name("image_id"), record.name("prompt_type")
        if settings.per_annotation:
            target += f"/{record.name('annotation_id')}"
        if kind == "concept":
            level, prompt = kind, record.name("prompt")
            ids = concepts.get((target, prompt), [f"{target}/concept/{prompt}"])
        elif query := re.fullmatch(r"(simple|complex)_query_(\d+)", kind):
            level, ids = query[1], [f"{target}/{query[1]}/{query[2]}"]
        else:
            raise record.error(f"the prompt_type {excerpt(kind)} is not concept, simple_query_0 or complex_query_0")
        levels.add(level)
        if level not in settings.levels:
            continue
        masks = [] if left_out.issuperset(ids) else _masks_above(record, settings.score_cut)
        records += [{"id": id_, "mask": masks} for id_ in ids]
        labels += [rows.places.labels[row]] * len(ids)
    return Rows.from_records(records, Places(rows.places.file, rows.places.unit, labels), rows.folder), levels


def _masks_above(record: Record, cut: float | None) -> list[Any]:
    masks = []
    for found in record.records("predictions"):
        mask = found.need("rle")
        if cut is None or _score(found) > cut:
            masks.append(mask)
    return masks


def _score(found: Record) -> float:
    if not isinstance(score := found.need("score"), int | float) or math.isnan(score):
        raise found.error(f"the score {excerpt(score)} is not a number")
    return score
