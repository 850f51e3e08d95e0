"""A COCO or LVIS instances file, which several layouts are built on."""

import re
from collections import Counter
from functools import cached_property
from typing import Any

import msgspec

from groundscore.core.errors import BadValue, InputError, excerpt, first_few
from groundscore.files import paths
from groundscore.files.cells.cell_reader import as_array
from groundscore.files.cells.mask_spellings import Outline, as_shapes
from groundscore.files.formats.json_members import Members
from groundscore.geometry import polygons, rle
from groundscore.geometry.masks import Mask, Masks, check_size
from groundscore.sources.base import Origin
from groundscore.sources.documents import Record, peek

_ANNOTATION_FILE = re.compile(r"(annotations/)?(instances|lvis)[^/]*\.json(\.gz)?")


def annotation_files(origin: Origin) -> list[str]:
    """The path itself, or the instances files in that folder and in its annotations/."""
    if not origin.files.is_folder(origin.path):
        return [origin.path]
    names = [
        *origin.files.list(origin.path),
        *(f"annotations/{n}" for n in origin.files.list(f"{origin.path}/annotations")),
    ]
    return [f"{origin.path}/{name}" for name in names if _ANNOTATION_FILE.fullmatch(name)]


def annotation_file(origin: Origin) -> str:
    """The path itself, or the one instances file in that folder."""
    found = annotation_files(origin)
    if len(found) != 1:
        held = first_few([paths.relative(file, origin.path) for file in found]) or "no instances file"
        raise InputError(f"{paths.shown(origin.path)} holds {held}. Name the annotation file itself.")
    return found[0]


def first_image(origin: Origin, location: str) -> dict[str, Any] | None:
    """The first image record, if the file is COCO JSON."""
    if paths.suffix(location) != ".json" or not peek(origin, location).lstrip().startswith(b"{"):
        return None
    document = origin._json_object(location)
    images = document.get("images") if "annotations" in document else None
    return images[0] if images and isinstance(images, list) and isinstance(images[0], dict) else None


def is_saco_pair(image: dict[str, Any]) -> bool:
    """Whether an image record is SA-Co's pair of a photo and a phrase. PACO-Instruct's have such keys too."""
    return ("text_input" in image or "is_instance_exhaustive" in image) and "text_inst_input" not in image


def id_order(name: str) -> tuple[int, int | str]:
    """A sort key that puts numbers first, by their value."""
    return (0, int(name)) if name.removeprefix("-").isdecimal() else (1, name)


class CocoFile:
    """The file's images, annotations and categories by id. Ids are text, so that any string or number works."""

    def __init__(self, origin: Origin, location: str) -> None:
        self._origin, self.location = origin, location
        self._document = Record(origin._json_object(location), location)
        self.images = self._by_id(self._document.records("images"))
        self._masks: dict[int, Mask] = {}

    def text_of(self, section: str) -> msgspec.Raw | None:
        """The section as it is written, if the file is strict JSON."""
        document = self._document.value
        return document.texts.get(section) if isinstance(document, Members) else None

    @cached_property
    def annotations(self) -> list[Record]:
        records = self._document.records("annotations")
        for annotation in records:
            self._known(annotation, "image_id", self.images)
        return records

    @cached_property
    def of_image(self) -> dict[str, list[Record]]:
        found: dict[str, list[Record]] = {name: [] for name in self.images}
        for annotation in self.annotations:
            found[annotation.name("image_id")].append(annotation)
        return found

    @staticmethod
    def _by_id(records: list[Record]) -> dict[str, Record]:
        found: dict[str, Record] = {}
        for record in records:
            if found.setdefault(record.name("id"), record).value != record.value:
                raise record.error(f'the id "{record.name("id")}" appears twice with different content')
        return found

    @staticmethod
    def _known(record: Record, field: str, known: dict[str, Any]) -> str:
        if (name := record.name(field)) not in known:
            raise record.error(f'the {field} "{name}" is not in the file')
        return name

    @cached_property
    def annotation_by_id(self) -> dict[str, Record]:
        return self._by_id(self.annotations)

    @cached_property
    def category_by_id(self) -> dict[str, Record]:
        return self._by_id(self._document.records("categories"))

    @cached_property
    def categories(self) -> dict[str, str]:
        """Each id's name, in the file's order. A name that several share gets its id."""
        names = {id_: record.name("name") for id_, record in self.category_by_id.items()}
        uses = Counter(name.strip().casefold() for name in names.values())
        return {id_: name if uses[name.strip().casefold()] == 1 else f"{name} ({id_})" for id_, name in names.items()}

    def category(self, annotation: Record) -> str:
        return self._known(annotation, "category_id", self.categories)

    def size(self, image: Record) -> dict[str, int]:
        size = {side: image.need(side, int) for side in ("height", "width")}
        try:
            check_size(**size)
        except BadValue as error:
            raise image.error(error) from error
        return size

    def box_xywh(self, annotation: Record) -> tuple[float, float, float, float]:
        try:
            x, y, width, height = map(float, as_array(annotation.need("bbox"), "a box").tolist())
        except (ValueError, TypeError):
            raise annotation.error(f"bbox: {excerpt(annotation.value['bbox'])} is not four numbers") from None
        return x, y, width, height

    def box_xyxy(self, annotation: Record) -> list[float]:
        x, y, width, height = self.box_xywh(annotation)
        return [x, y, x + width, y + height]

    def mask(self, annotation: Record) -> Mask:
        """An annotation's mask. It is drawn once, however many samples use it."""
        if id(annotation.value) not in self._masks:
            self._masks[id(annotation.value)] = self.draw(annotation)
        return self._masks[id(annotation.value)]

    def draw(self, annotation: Record) -> Mask:
        size = self.size(self.images[annotation.name("image_id")])
        try:
            shapes, _ = as_shapes(annotation.need("segmentation")) or ([], False)
            return rle.unite([self._drawn(shape, **size) for shape in shapes], **size)
        except BadValue as error:
            raise annotation.error(f"segmentation: {error}") from error

    def shape(self, annotation: Record) -> Mask | Outline:
        """An annotation's mask, or its polygons if the protocol draws those again."""
        mask = self.mask(annotation)  # Either way, this names the annotation if it is bad.
        if self._origin._protocol.polygons == "redrawn":
            shapes, _ = as_shapes(annotation.need("segmentation")) or ([], False)
            if shapes and all(isinstance(shape, Outline) for shape in shapes):
                return Outline([part for shape in shapes if isinstance(shape, Outline) for part in shape.parts])
        return mask

    def _drawn(self, shape: object, height: int, width: int) -> Mask:
        if isinstance(shape, Outline):
            return polygons.rasterise(shape.parts, height, width, self._origin._protocol.rasteriser)
        if not isinstance(shape, Mask):
            raise BadValue("it is neither RLE nor polygons")
        if shape[:2] != (height, width):
            raise BadValue(f"it is {shape.width} x {shape.height}, but the image is {width} x {height}")
        if not Masks.of([shape]).valid()[0]:
            raise BadValue(rle.describe_corrupt(height, width))
        return shape

    @staticmethod
    def file_name(image: Record) -> str:
        """LVIS names its images by their COCO address, whose last folder is their split."""
        if image.value.get("file_name") is None and "coco_url" in image.value:
            return "/".join(image.name("coco_url").split("/")[-2:])
        return image.name("file_name").replace("\\", "/")

    def image_fields(self, image: Record) -> dict[str, Any]:
        """The fields that a sample takes from its image record."""
        name = self.file_name(image)
        return {"image": paths.name(name) if self._images_are_flat else name, **self.size(image)}

    @cached_property
    def _images_are_flat(self) -> bool:
        """Find the images' folder in the usual places, and say whether names lose their own folders there."""
        origin, folder = self._origin, paths.parent(self.location)
        # The first image may be one that is excluded for having no name.
        named = (image for image in self.images.values() if image.value.get("file_name") or "coco_url" in image.value)
        name = self.file_name(next(named, next(iter(self.images.values()))))
        split = re.search(r"(train|val|test)20\d\d", f"{name} {paths.name(self.location)}")
        inner = ["images", "."]
        if split:
            inner += [split[0], f"images/{split[0]}", f"images/mscoco/images/{split[0]}"]
        places = [paths.resolve(sub, base) for base in (folder, paths.parent(folder)) for sub in inner]
        if origin.images:
            places = [origin.images]
        origin._image_folder = folder
        for place in places:
            for flat in (False, True):
                if origin.files.is_file(paths.resolve(paths.name(name) if flat else name, place)):
                    origin._image_folder = place
                    return flat
        return False
