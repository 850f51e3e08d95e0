"""RefCOCO, RefCOCO+, RefCOCOg and gRefCOCO: a refs file beside instances.json, and a sample per sentence."""

import re
from collections.abc import Iterator
from typing import Any

from groundscore.core.errors import InputError, first_few
from groundscore.files import paths
from groundscore.sources.base import Origin, Source
from groundscore.sources.coco_file import CocoFile
from groundscore.sources.documents import Record, items_of
from groundscore.sources.pickles import read_pickle

_REFS = re.compile(r"g?refs\(\w+\)\.(p|pkl|json)")


def refs_files(origin: Origin, prefix: str = "") -> list[str]:
    is_folder = origin.files.is_folder(origin.path)
    names = origin.files.list(origin.path) if is_folder else [paths.name(origin.path)]
    return [f"{origin.folder}/{name}" for name in names if _REFS.fullmatch(name) and name.startswith(prefix)]


class RefCoco(Source):
    """RefCOCO, RefCOCO+ and RefCOCOg: refs(unc).p or refs(umd).p beside instances.json."""

    protocol = "refcoco"
    box_format = "xyxy"
    has_splits = True
    _prefix = "refs"

    def recognises(self, origin: Origin) -> bool:
        return bool(refs_files(origin, self._prefix))

    def _refs(self, origin: Origin) -> list[Record]:
        found = refs_files(origin, self._prefix) if origin.files.is_folder(origin.path) else [origin.path]
        if len(found) != 1:
            held = first_few(list(map(paths.name, found))) or f"no {self._prefix}(...) file"
            raise InputError(f"{paths.shown(origin.path)} holds {held}. Name the refs file itself as the path.")
        (file,) = found
        return items_of(origin.json(file) if paths.suffix(file) == ".json" else read_pickle(origin, file), file)

    def _targets(self, ref: Record, coco: CocoFile) -> list[Record]:
        names = ref.names("ann_id")
        for name in names:
            annotation = coco.annotation_by_id.get(name)
            if annotation is None or annotation.name("image_id") != ref.name("image_id"):
                raise ref.error(f'the ann_id "{name}" is not among its image\'s annotations in instances.json')
        return [coco.annotation_by_id[name] for name in names]

    def read(self, origin: Origin) -> Iterator[dict[str, Any]]:
        refs = self._refs(origin)
        split = origin.choose_split(ref.name("split") for ref in refs)
        coco = CocoFile(origin, f"{origin.folder}/instances.json")
        for ref in refs:
            if ref.name("split") != split:
                continue
            ids = [sentence.name("sent_id") for sentence in ref.records("sentences")] if origin._excluded else []
            if ids and all(map(origin._excludes, ids)):
                yield from ({"id": id_} for id_ in ids)
                continue
            if (image := coco.images.get(ref.name("image_id"))) is None:
                raise ref.error(f'the image_id "{ref.name("image_id")}" is not in instances.json')
            targets = self._targets(ref, coco)
            # The class is a tag rather than the `label`, which a model would be shown.
            classes = {coco.categories[coco.category(target)] for target in targets}
            shared = {
                "task": "segmentation",
                **coco.image_fields(image),
                "mask": list(map(coco.shape, targets)),
                "boxes": list(map(coco.box_xyxy, targets)),
                "split": split,
                "ref_id": ref.value.get("ref_id"),
                "category": classes.pop() if len(classes) == 1 else None,
            }
            for sentence in ref.records("sentences"):
                where, id_ = f"{paths.name(ref.file)}, {sentence.place}", sentence.name("sent_id")
                prompt = None if origin._excludes(id_) else sentence.need("sent", str)
                yield {"where": where, "id": id_, "prompt": prompt, **shared}


class GRefCoco(RefCoco):
    """gRefCOCO: grefs(unc).json beside instances.json, with any number of targets."""

    protocol = "grefcoco"
    _prefix = "grefs"

    def _targets(self, ref: Record, coco: CocoFile) -> list[Record]:
        targets = [] if ref.names("ann_id") == ["-1"] else super()._targets(ref, coco)
        return [target for target in targets if not target.value.get("iscrowd")]
