"""What a cell of tracks spells: one track or several, each a list of masks, an array, or a folder of mask files."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from groundscore.core import limits
from groundscore.core.errors import BadValue, excerpt, first_few, plural
from groundscore.core.ordering import natural_key
from groundscore.files import paths
from groundscore.files.cells.cell_reader import as_number, as_text, check_instances, parse_literal
from groundscore.files.inputs import Files
from groundscore.files.mask_patterns import MASK_SUFFIXES
from groundscore.geometry.masks import Mask

_KEYS_OF_MASKS = ("masks", "segmentations")


class SpeltTrack(NamedTuple):
    label: str | None
    masks: Any  # A cell for each frame, or a folder.
    score: float | None = None


def is_path(cell: Any) -> bool:
    if not isinstance(cell, str) or cell.strip().lower() in ("", "none", "null", "nan"):
        return False
    return cell.lstrip()[0] not in "[{("


def _is_track(item: Any) -> bool:
    """Whether an item of a list is a whole track, and not one frame's mask."""
    if isinstance(item, dict):
        return any(key in item for key in _KEYS_OF_MASKS)
    if isinstance(item, np.ndarray):
        return item.dtype == object or item.ndim > 2
    return isinstance(item, list | tuple) and not isinstance(item, Mask)


def _as_track(item: Any) -> SpeltTrack:
    if isinstance(item, dict) and _is_track(item):
        masks = next((item[key] for key in _KEYS_OF_MASKS if item.get(key) is not None), None)
        score = next((item[key] for key in ("score", "confidence") if item.get(key) is not None), None)
        return SpeltTrack(as_text(item.get("label")), masks, as_number(score))
    return SpeltTrack(None, item)


def as_tracks(cell: Any) -> list[SpeltTrack] | None:
    """An empty list says that nothing is there."""
    if is_path(cell):
        return [SpeltTrack(None, cell)]
    cell = parse_literal(cell)
    if cell is None:
        return None
    if isinstance(cell, np.ndarray) and cell.dtype != object:
        if cell.ndim not in (3, 4):
            raise BadValue(f"an array of shape {cell.shape} is not (frames, height, width), nor several of those")
        cell = [cell] if cell.ndim == 3 else list(cell)
    if isinstance(cell, dict):
        if "counts" in cell:
            raise BadValue("this is a single mask. Give a list with a mask or null for each frame")
        by_label = [{"label": label, "masks": masks} for label, masks in cell.items() if masks is not None]
        cell = [cell] if _is_track(cell) else by_label
    if not isinstance(cell, list | tuple | np.ndarray):
        raise BadValue(f"{excerpt(cell)} is no list of tracks, nor a list with a mask or null for each frame")
    items = list(cell)
    if items and not any(map(_is_track, items)):
        return [SpeltTrack(None, items)]
    check_instances(len(items))
    return list(map(_as_track, items))


def frame_cells(cell: Any, files: Files, base: str, names: Sequence[str | None] | None) -> list[Any]:
    """A cell for each frame. A folder's files are found by `names`, or else taken in the order of their own.

    Among `names`, a None is a frame whose file is not needed.
    """
    if is_path(cell):
        return _files_in(paths.resolve(cell.strip(), base), files, names)
    cell = parse_literal(cell)
    if not isinstance(cell, list | tuple | np.ndarray) or isinstance(cell, Mask):
        raise BadValue(f"{excerpt(cell)} is neither a list with an item for each frame, nor a folder")
    check_frames(len(cell))
    return list(cell)


def check_frames(count: int) -> None:
    if count > limits.FRAMES:
        raise BadValue(f"{count:,} frames are past the limit of {limits.FRAMES:,} for one video")


def _frame_key(stem: str) -> str:
    """Programs pad a frame's number to different lengths."""
    return stem.lstrip("0") if stem.isdecimal() else stem


def _files_in(folder: str, files: Files, names: Sequence[str | None] | None) -> list[str | None]:
    shown = paths.shown(folder)
    found = [name for name in files.list(folder) if paths.suffix(name) in MASK_SUFFIXES]
    if not found:
        raise BadValue(f"{shown} is no folder with a file for each frame")
    if names is None:
        check_frames(len(found))
        return [f"{folder}/{name}" for name in sorted(found, key=natural_key)]
    by_key: dict[str, str] = {}
    for name in found:
        if (other := by_key.setdefault(_frame_key(paths.stem(name)), name)) != name:
            raise BadValue(f"{shown} holds both {other} and {name} for one frame. Keep one of the two")
    if lacking := [name for name in names if name is not None and _frame_key(name) not in by_key]:
        raise BadValue(
            f"{shown} lacks {plural(len(lacking), 'frame')}: {first_few(lacking)}. "
            "Save a mask for every frame, also where it is empty"
        )
    if _is_one_ahead(names, by_key):
        raise BadValue(
            f"{shown} has no file for the first frame, and one past the last, so its numbers seem to be one too high. "
            "Name each file as its frame is named"
        )
    return [None if name is None else f"{folder}/{by_key[_frame_key(name)]}" for name in names]


def _is_one_ahead(names: Sequence[str | None], keys: Collection[str]) -> bool:
    """Where the end frames need no file, a folder that counts from 1 has all the names that are needed."""
    inner = [int(name) for name in names[1:-1] if name and name.isdecimal()]
    if not inner or names[0] is not None:
        return False
    return _frame_key(str(inner[0] - 1)) not in keys and _frame_key(str(inner[-1] + 2)) in keys
