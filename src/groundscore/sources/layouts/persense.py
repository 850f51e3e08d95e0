"""PerSense-D and PerSeg: a folder per class, whose image 00 is the exemplar."""

from collections.abc import Iterator
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from groundscore.core import arrays
from groundscore.core.errors import InputError
from groundscore.files import paths
from groundscore.files.cells.cell_reader import CellReader
from groundscore.files.cells.fields import Fields
from groundscore.files.rows import Rows
from groundscore.predictions.prediction_rows import PREDICTION_NAMES
from groundscore.sources.base import Origin, Source
from groundscore.sources.documents import corrupt, items_of

if TYPE_CHECKING:
    from groundscore.predictions.prediction_rows import PredictionReader

_EXEMPLAR = "00"
_PHOTOS = (".jpg", ".jpeg")
_TIERS = ((30, "low"), (60, "medium"), (float("inf"), "high"))


def _root(origin: Origin) -> str:
    return paths.parent(origin.path) if paths.name(origin.path) == "Images" else origin.path


class _Counts(NamedTuple):
    file: str
    by_stem: dict[str, int]


def _counts(origin: Origin, root: str, label: str) -> _Counts | None:
    """The number of objects in each of a class's images, if one of the usual places has its file of points."""
    for folder in (f"{root}/Images/{label}", f"{root}/Annotations/{label}", f"{root}/Images", root):
        if origin.files.is_file(file := f"{folder}/points_{label}.json"):
            by_stem = {}
            for item in items_of(origin.json(file), file):
                stem = paths.stem(item.name("img").replace("\\", "/")).zfill(2)
                if not origin._excludes(f"{label}/{stem}"):
                    by_stem[stem] = item.need("total_points", int)
            return _Counts(file, by_stem)
    return None


class PerSense(Source):
    protocol = "persense-d"

    def recognises(self, origin: Origin) -> bool:
        root = _root(origin)
        if "Images/" not in origin.files.list(root):
            return False
        names = origin.files.list(f"{root}/Images", deep=True)
        return any(name.count("/") == 1 and paths.stem(name) == _EXEMPLAR for name in names)

    def read(self, origin: Origin) -> Iterator[dict[str, Any]]:
        root = origin._image_folder = _root(origin)
        names = [name for name in origin.files.list(f"{root}/Images", deep=True) if name.count("/") == 1]
        if not names:
            raise InputError(f"{paths.shown(root)} has no Images/<class>/NN.jpg. Name the folder that holds Images.")
        for label, files in groupby(names, paths.parent):
            yield from self._read_class(origin, root, label, list(files))

    def _read_class(self, origin: Origin, root: str, label: str, files: list[str]) -> Iterator[dict[str, Any]]:
        photos = {paths.stem(name): f"Images/{name}" for name in files if paths.suffix(name) in _PHOTOS}
        # A mask lies beside its photo, or under Annotations.
        candidates = [f"Images/{name}" for name in files]
        candidates += [f"Annotations/{label}/{name}" for name in origin.files.list(f"{root}/Annotations/{label}")]
        masks = {paths.stem(name): name for name in candidates if paths.suffix(name) == ".png"}
        stems = sorted({*photos, *masks} - {_EXEMPLAR})
        excluded = {stem for stem in stems if origin._excludes(f"{label}/{stem}")}
        needed = [] if excluded and excluded == set(stems) else sorted({_EXEMPLAR, *stems} - excluded)
        for stem in needed:
            if stem not in photos or stem not in masks:
                absent = f"{stem}.jpg" if stem not in photos else f"{stem}.png, the mask of {stem}.jpg,"
                raise corrupt(f"{root}/Images/{label}", "", f"{absent} is missing")
        counted = _counts(origin, root, label)
        for stem in stems:
            if stem in excluded:
                yield {"id": f"{label}/{stem}"}
                continue
            sample: dict[str, Any] = {
                "where": masks[stem],
                "id": f"{label}/{stem}",
                "task": "segmentation",
                "label": label,
                "image": photos[stem],
                "mask": {"path": masks[stem]},
                "exemplars": [{"image": photos[_EXEMPLAR], "mask": {"path": masks[_EXEMPLAR]}}],
                "density": f"Images/{label}/{stem}.npy" if f"{label}/{stem}.npy" in files else None,
            }
            if counted is not None:
                if (count := counted.by_stem.get(stem)) is None:
                    raise corrupt(counted.file, "", f"it has no total_points for {stem}.jpg")
                sample |= {"count": count, "density_tier": next(tier for most, tier in _TIERS if count <= most)}
            yield sample

    def _translate(self, batches: Iterator[Rows], reader: "PredictionReader") -> Iterator[Rows]:
        """The authors' script also writes a mask for the exemplar, which is not scored."""
        for rows in batches:
            ids = CellReader(rows).names(Fields(rows, PREDICTION_NAMES, reader.mapping).get("id"), "id")
            yield rows.take(np.flatnonzero(~arrays.bools(pc.ends_with(ids, f"/{_EXEMPLAR}"))))
