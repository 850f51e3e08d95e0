"""ScreenSpot, its second version and ScreenSpot-Pro: JSON lists of an instruction and the box to click."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

from groundscore.core.errors import InputError, first_few, unknown
from groundscore.files import paths, patterns
from groundscore.files.formats import readers
from groundscore.sources.base import Origin
from groundscore.sources.documents import Record
from groundscore.sources.layouts import screens

_KEYS = ("img_filename", "bbox", "instruction")
_INSTRUCTIONS = {"en": "instruction", "cn": "instruction_cn"}
_FILES_TO_TRY = 5  # Other benchmarks' folders hold thousands.
_IMAGE_FOLDERS = ("images", "screenspotv2_image", "screenspot_imgs")
_PLATFORM = re.compile(r"screenspot(?:[_-]?v2)?[_-](mobile|desktop|web)", re.IGNORECASE)


class ScreenSpot(screens.ScreenSource):
    """ScreenSpot, v2 and Pro: an instruction, and the box on a screenshot that it means."""

    protocol = "screenspot"
    options: ClassVar[Mapping[str, Any]] = {"language": "en"}

    def recognises(self, origin: Origin) -> bool:
        # With a map the user describes plain rows, and models that ran on those must not be asked again.
        if origin._search.mapping:
            return False
        signs = ([*_KEYS, "img_size"], [*_KEYS, "data_type"])
        files = (file for file in _files(origin)[:_FILES_TO_TRY] if not screens.are_plain_rows(origin, file))
        return any(screens.has_keys(origin, file, keys) for file in files for keys in signs)

    def read(self, origin: Origin) -> Iterator[dict[str, Any]]:
        language = str(origin.options["language"]).strip().lower()
        if language not in _INSTRUCTIONS:
            raise unknown("language", language, _INSTRUCTIONS, where=str(origin._option("set")))
        origin.marks["language"] = None if language == "en" else language
        files = _annotation_files(origin)
        origin._image_folder = screens.image_folder(origin, files[0], _IMAGE_FOLDERS)
        for file in files:
            for position, record in enumerate(screens.records_in(origin, file)):
                id_ = record.name("id") if "id" in record.value else f"{paths.stem(file)}_{position}"
                if origin._excludes(id_):
                    # These two still pair the rows of a result file that has no ids.
                    image, prompt = record.value.get("img_filename"), record.value.get(_INSTRUCTIONS[language])
                    yield {"id": id_, "image": image, "prompt": prompt}
                else:
                    yield {"id": id_, **_sample(record, origin, _INSTRUCTIONS[language])}


def _files(origin: Origin) -> list[str]:
    """The file, a glob's matches, or the JSON files in the folder or in its `annotations`."""
    if not origin.files.is_folder(origin.path):
        return readers.shards(origin.files, origin.path) if patterns.is_glob(origin.path) else [origin.path]
    inner = f"{origin.path}/annotations"
    folder = inner if origin.files.is_folder(inner) else origin.path
    names = [name for name in origin.files.list(folder) if paths.suffix(name) in (".json", ".jsonl")]
    return [f"{folder}/{name}" for name in sorted(names)]


def _annotation_files(origin: Origin) -> list[str]:
    files, shown = _files(origin), paths.shown(origin.path)
    if origin.files.is_folder(origin.path):
        # Results may repeat every field of the truth.
        own = [file for file in files if screens.has_keys(origin, file, _KEYS) and not _is_results(origin, file)]
        if not own:
            raise InputError(f"{shown} holds no JSON list with {', '.join(_KEYS)}. Name the folder that does.")
        if others := [paths.name(file) for file in files if file not in own]:
            origin.warnings.append(f"{shown}: left out {first_few(others)}, as that is not ScreenSpot's truth.")
        files = own
    by_platform: dict[str, str] = {}
    for file in files:
        if (platform := _platform(paths.name(file))) and by_platform.setdefault(platform, file) != file:
            raise InputError(
                f"{shown} holds both {paths.name(by_platform[platform])} and {paths.name(file)}, and versions must "
                "not be pooled. Name one version with a glob, or give each a folder."
            )
    return files


def _is_results(origin: Origin, file: str) -> bool:
    return any(screens.has_keys(origin, file, [key]) for key in ("pred", "raw_response", "correctness"))


def _platform(name: object) -> str | None:
    found = _PLATFORM.match(str(name))
    return found[1].lower() if found else None


def _sample(record: Record, origin: Origin, instruction: str) -> dict[str, Any]:
    if not (prompt := record.name(instruction)).strip():
        raise record.error(f'the field "{instruction}" is empty')
    sample = screens.other_tags(record, read=(*_KEYS, "img_size", "instruction_cn"))
    sample |= {
        "where": screens.place_of(record, origin),
        "task": "clicking",
        "image": record.name("img_filename"),
        "prompt": prompt,
        "boxes": [_box(record, origin)],
        "ui_type": record.value.get("ui_type") or record.value.get("data_type"),
    }
    if record.value.get("img_size") is not None:
        sample["width"], sample["height"] = screens.numbers_of(record, "img_size", 2)
    # The first two versions have the platform only in a name. Copies in Pro's layout fill `group` with one value.
    if platform := _platform(paths.name(record.file)) or _platform(record.value.get("application")):
        sample |= {"platform": platform, "data_type": sample["ui_type"], "group": None}
    return sample


def _box(record: Record, origin: Origin) -> list[float]:
    if origin._declares_boxes:
        return screens.numbers_of(record, "bbox", 4)
    has_size, has_type = (record.value.get(name) is not None for name in ("img_size", "data_type"))
    if has_size == has_type:
        option = origin._option("truth_boxes")
        raise InputError(
            f"{paths.shown(record.file)}, {record.place}: its bbox is xyxy beside img_size and xywh beside data_type, "
            f"but it has {'both' if has_size else 'neither'}. Mend that row, or say which with {option.set_to('xywh')} "
            f"or {option.set_to('xyxy')}."
        )
    return screens.corners_of(record, "bbox", "xyxy" if has_size else "xywh")
