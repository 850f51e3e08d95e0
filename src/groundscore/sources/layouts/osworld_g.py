"""OSWorld-G: instructions whose target is a box, a polygon, or not on the screen at all."""

import re
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import numpy as np

from groundscore.core.errors import BadValue, InputError, excerpt
from groundscore.files import paths
from groundscore.files.cells.cell_reader import as_texts
from groundscore.sources.base import Origin
from groundscore.sources.documents import Record
from groundscore.sources.layouts import screens

_KEYS = ("image_path", "instruction", "box_type", "box_coordinates")
_FILES = {"osworld-g.json": "original", "osworld-g_refined.json": "refined"}
_CAPABILITIES = "classification_result.json"


class OsWorldG(screens.ScreenSource):
    """OSWorld-G: an instruction, and the box or polygon on a screenshot that it means, if there is one."""

    protocol = "osworld-g"
    has_splits = True
    options: ClassVar[Mapping[str, Any]] = {"capabilities": None}

    def recognises(self, origin: Origin) -> bool:
        # With a map the user describes plain rows, and models that ran on those must not be asked again.
        if origin._search.mapping:
            return False
        if origin.files.is_folder(origin.path):
            return bool(_files_by_split(origin))
        is_plain = screens.are_plain_rows(origin, origin.path, "boxes", "box", "bbox", "mask", "polygons")
        return not is_plain and screens.has_keys(origin, origin.path, _KEYS)

    def read(self, origin: Origin) -> Iterator[dict[str, Any]]:
        if origin._declares_boxes:
            option = origin._option("truth_boxes")
            raise InputError(
                f"{paths.shown(origin.path)}: each row's box_type says how it is read. Leave out {option}."
            )
        file = _chosen_file(origin)
        origin._image_folder = screens.image_folder(origin, file, ["images"])
        capabilities = _capabilities(origin, file)
        for record in screens.records_in(origin, file):
            id_ = record.name("id").strip()
            if origin._excludes(id_):
                # These two still pair the rows of a result file that has no ids.
                yield {"id": id_, "image": record.value.get("image_path"), "prompt": record.value.get("instruction")}
            else:
                yield _sample(record, origin) | {"id": id_} | {name: id_ in ids for name, ids in capabilities.items()}


def _files_by_split(origin: Origin) -> dict[str, str]:
    """The files in the folder, or in the folder `benchmark` of the authors' repository."""
    for folder in (origin.path, f"{origin.path}/benchmark") if origin.files.is_folder(origin.path) else ():
        names = origin.files.list(folder) if origin.files.is_folder(folder) else []
        if found := {_FILES[name.lower()]: f"{folder}/{name}" for name in names if name.lower() in _FILES}:
            return found
    return {}


def _chosen_file(origin: Origin) -> str:
    shown = paths.shown(origin.path)
    if origin.files.is_folder(origin.path):
        if not (by_split := _files_by_split(origin)):
            raise InputError(f"{shown} holds no OSWorld-G.json. Name the file, or the folder that holds it.")
        return by_split[origin.choose_split(by_split, "original")]
    if origin.split and origin.split != _FILES.get(paths.name(origin.path).lower()):
        raise InputError(f"{shown} is one split's file. Name its folder, or leave out {origin._option('split')}.")
    return origin.path


def _capabilities(origin: Origin, file: str) -> dict[str, set[str]]:
    """The ids of each capability group. A sample may be in several, so each group becomes a tag of its own."""
    given = origin.options["capabilities"]
    location = origin.files.absolute(str(given)) if given else f"{paths.parent(file)}/{_CAPABILITIES}"
    if not given and not origin.files.is_file(location):
        return {}
    groups = Record(Record(origin.json(location), location).need("classified", dict), location, "classified")
    return {
        re.sub(r"\W+", "_", name.strip().lower()): {item.name("id").strip() for item in groups.records(name)}
        for name in groups.value
    }


def _sample(record: Record, origin: Origin) -> dict[str, Any]:
    width, height = screens.numbers_of(record, "image_size", 2)
    box_type = record.name("box_type").strip().lower()
    try:
        gui_types = "; ".join(filter(None, as_texts(record.value.get("gui_types")) or ()))
    except BadValue as error:
        raise record.error(f"GUI_types: {error}") from error
    return screens.other_tags(record, read=(*_KEYS, "image_size")) | {
        "where": screens.place_of(record, origin),
        "task": "clicking",
        "image": record.name("image_path"),
        "width": width,
        "height": height,
        "prompt": record.name("instruction"),
        "box_type": box_type,
        "gui_types": gui_types,
        **_target(record, box_type),
    }


def _target(record: Record, box_type: str) -> dict[str, Any]:
    if box_type == "refusal":
        return {"boxes": []}
    if box_type == "bbox":
        return {"boxes": [screens.corners_of(record, "box_coordinates", "xywh")]}
    if box_type != "polygon":
        raise record.error(f"the box_type {excerpt(box_type)} is not bbox, polygon or refusal")
    numbers = screens.numbers_of(record, "box_coordinates")
    if len(numbers) < 6 or len(numbers) % 2:
        raise record.error(
            f"a polygon needs an x and a y for each of at least 3 corners, but has {len(numbers)} numbers"
        )
    corners = np.reshape(numbers, (-1, 2))
    return {
        "_target_polygon": corners.tolist(),
        "boxes": [[*corners.min(axis=0).tolist(), *corners.max(axis=0).tolist()]],
    }
