"""Few-shot episodes over a COCO or LVIS instances file: a class, a query image and its supports."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, ClassVar

import numpy as np

from groundscore.core.errors import InputError, excerpt
from groundscore.core.hashing import digest
from groundscore.files import paths
from groundscore.files.formats import text
from groundscore.geometry import rle
from groundscore.sources.base import Origin, Source
from groundscore.sources.coco_file import CocoFile, annotation_file, id_order
from groundscore.sources.documents import Record, corrupt
from groundscore.sources.pickles import read_pickle

Pools = dict[str, list[str]]  # A category's id -> the ids of its images, in the order that they are drawn from.

_OPTIONS = {"shot": 1, "fold": None, "episodes": None, "lists": None}
_DENSE_OPTIONS = _OPTIONS | {"min_instances": None, "image_list": None}
_MOST_EPISODES = 1_000_000


def _whole_number_option(origin: Origin, name: str, least: int, most: int) -> int | None:
    value = origin.options.get(name)
    if value is not None and not (str(value).isdecimal() and least <= int(value) <= most):
        raise InputError(f"{name}={value} is out of range. Use a whole number from {least} to {most:,}.")
    return None if value is None else int(value)


def _draw(random: np.random.RandomState, items: list[str]) -> str:
    """One item, drawn as by the authors' `choice(items, 1, replace=False)`, which uses up a whole permutation."""
    return items[int(random.permutation(len(items))[0])]


def _draw_supports(random: np.random.RandomState, images: list[str], query: str, shot: int) -> list[str]:
    """`shot` images other than the query. As with the authors, one may be drawn twice."""
    supports: list[str] = []
    while len(supports) < shot:
        image = _draw(random, images)
        if image != query:
            supports.append(image)
    return supports


class _Index:
    """An instances file by category and then by image."""

    def __init__(self, coco: CocoFile) -> None:
        self.coco = coco
        self.instances: dict[str, dict[str, list[Record]]] = {
            category: defaultdict(list) for category in coco.categories
        }
        for annotation in coco.annotations:
            self.instances[coco.category(annotation)][annotation.name("image_id")].append(annotation)
        self._by_number = {self._number(coco.file_name(image)): id_ for id_, image in coco.images.items()}

    @staticmethod
    def _number(name: str) -> str:
        """The id that a file name ends in. The rest of the name differs between COCO's releases."""
        stem = paths.stem(name.replace("\\", "/"))
        last = stem.rpartition("_")[2]
        return str(int(last)) if last.isdecimal() and len(last) == 12 else stem

    def image_named(self, name: object, file: str) -> str:
        number = self._number(str(name))
        if (found := self._by_number.get(number, number)) not in self.coco.images:
            raise InputError(
                f"{paths.shown(file)} lists the image {excerpt(str(name))}, which "
                f"{paths.shown(self.coco.location)} lacks. Use the annotation file that the list was made for."
            )
        return found

    def sorted_pools(self) -> Pools:
        return {category: sorted(images, key=id_order) for category, images in self.instances.items()}


class _Episodes(Source):
    """Draws episodes with the random calls that the authors make, so that they come out the same."""

    protocol = "few-shot"
    options: ClassVar[Mapping[str, Any]] = _OPTIONS
    _folds: ClassVar[int]
    _episodes: ClassVar[int]

    def _pools(self, origin: Origin, index: _Index, fold: int, shot: int) -> tuple[Pools, bool]:
        """The fold's classes with their images, and whether they come from the official lists."""
        raise NotImplementedError

    def _next_class(self, random: np.random.RandomState, classes: list[str], episode: int) -> str:
        raise NotImplementedError

    def read(self, origin: Origin) -> Iterator[dict[str, Any]]:
        shot = _whole_number_option(origin, "shot", 1, 100) or 1
        only_fold = _whole_number_option(origin, "fold", 0, self._folds - 1)
        episodes = _whole_number_option(origin, "episodes", 1, _MOST_EPISODES)
        coco = CocoFile(origin, annotation_file(origin))
        index = _Index(coco)
        queries = self._queries(origin, index)
        origin.marks |= {"shot": shot, "fold": only_fold, "episodes": episodes}

        @cache
        def image_with_mask(category: str, image: str) -> dict[str, Any]:
            masks = list(map(coco.mask, index.instances[category].get(image, [])))
            fields = coco.image_fields(coco.images[image])
            return fields | {"mask": rle.unite(masks, fields["height"], fields["width"])}

        folds = range(self._folds) if only_fold is None else [only_fold]
        for fold in folds:
            pools, is_official = self._pools(origin, index, fold, shot)
            query_pools = {
                category: [image for image in images if queries is None or image in queries[category]]
                for category, images in pools.items()
            }
            classes = [category for category, images in pools.items() if len(set(images)) > 1 and query_pools[category]]
            if not is_official or queries is not None or len(classes) < len(pools):
                origin.marks["unofficial"] = ""
            origin._classes_per_fold[str(fold)] = len(pools if queries is None else classes)
            if len(classes) < len(pools) and queries is None:
                origin.warnings.append(
                    f"fold {fold}: {len(pools) - len(classes)} of {len(pools)} classes have under two images in "
                    f"{paths.shown(coco.location)}. They are never drawn, and count 0 in class_miou."
                )
            if not classes:
                continue
            random = np.random.RandomState(0)
            drawn, scored = set(), set()
            for episode in range(episodes or self._episodes):
                category = self._next_class(random, classes, episode)
                query = _draw(random, query_pools[category])
                supports = _draw_supports(random, pools[category], query, shot)
                drawn.add(category)
                # Only after its draws, so that all later episodes stay the same.
                if origin._excludes(f"{fold}/{episode}"):
                    yield {"id": f"{fold}/{episode}"}
                    continue
                scored.add(category)
                yield image_with_mask(category, query) | {
                    "where": coco.images[query].place,
                    "id": f"{fold}/{episode}",
                    "task": "segmentation",
                    "label": coco.categories[category],
                    "_objects": len(index.instances[category].get(query, [])),
                    "exemplars": [image_with_mask(category, image) for image in supports],
                    "fold": fold,
                }
            # A class that is never drawn counts 0 in the mean. One whose episodes are all excluded must not.
            origin._classes_per_fold[str(fold)] -= len(drawn - scored)

    def _queries(self, origin: Origin, index: _Index) -> dict[str, set[str]] | None:
        """For the dense subsets, each category's images that may be a query."""
        if "min_instances" not in self.options:
            return None
        least, listing = _whole_number_option(origin, "min_instances", 1, 10_000), origin.options["image_list"]
        if least is None and listing is None:
            option = origin._option("set")
            raise InputError(
                "the dense subset's rule is unpublished. Choose one: "
                f"{option.with_entry('min_instances', 'N')}, or {option.with_entry('image_list', 'FILE')}."
            )
        listed = set(index.coco.images)
        if listing is not None:
            file = origin.files.absolute(str(listing))
            content = b"".join(text.blocks(origin.files, file, origin._decoder)).decode()
            names = origin.json(file) if content.lstrip().startswith("[") else content.split()
            listed = {index.image_named(name, file) for name in names}
        origin.marks |= {"min_instances": least, "image_list": listing and digest(sorted(listed))[:6]}
        return {
            category: {image for image, found in images.items() if image in listed and len(found) >= (least or 1)}
            for category, images in index.instances.items()
        }

    @staticmethod
    def _official_list(origin: Origin, index: _Index, name: str, inner: tuple[str, ...]) -> str | None:
        """The official list that `lists` names, or that lies in its usual place."""
        if origin.options["lists"] is not None:
            given = origin.files.absolute(str(origin.options["lists"]))
            return f"{given}/{name}" if origin.files.is_folder(given) else given
        folder = paths.parent(index.coco.location)
        usual = (paths.resolve(f"{sub}/{name}", base) for base in (folder, paths.parent(folder)) for sub in inner)
        return next(filter(origin.files.is_file, usual), None)


class Coco20i(_Episodes):
    """COCO-20i: four folds of 1,000 few-shot episodes over a COCO instances file."""

    _folds, _episodes = 4, 1000

    def _pools(self, origin: Origin, index: _Index, fold: int, shot: int) -> tuple[Pools, bool]:
        numbered = list(enumerate(sorted(index.instances, key=id_order)))[fold :: self._folds]
        file = self._official_list(origin, index, f"fold{fold}.pkl", (".", "splits/val"))
        if file is None:
            pools = index.sorted_pools()
            return {category: pools[category] for _, category in numbered}, False
        lists = read_pickle(origin, file)
        if not isinstance(lists, dict) or not all(isinstance(lists.get(number), list) for number, _ in numbered):
            raise corrupt(file, "", "it should map each class number to a list of file names")
        return {c: [index.image_named(name, file) for name in lists[number]] for number, c in numbered}, True

    def _next_class(self, random: np.random.RandomState, classes: list[str], episode: int) -> str:
        return _draw(random, classes)


class Lvis92i(_Episodes):
    """LVIS-92i: ten folds of 2,300 few-shot episodes over an LVIS instances file."""

    _folds, _episodes = 10, 2300
    _listed: Pools | None = None

    def _pools(self, origin: Origin, index: _Index, fold: int, shot: int) -> tuple[Pools, bool]:
        file = self._official_list(origin, index, "lvis_val.pkl", (".",))
        if self._listed is None:
            self._listed = index.sorted_pools() if file is None else self._read_list(origin, index, file)
        usable = [category for category, images in self._listed.items() if len(images) > shot]
        chosen = usable[fold :: self._folds][: len(usable) // self._folds]
        return {category: self._listed[category] for category in chosen}, file is not None

    @staticmethod
    def _read_list(origin: Origin, index: _Index, file: str) -> Pools:
        lists = read_pickle(origin, file, arrays=True)
        if not isinstance(lists, dict) or not all(isinstance(images, dict | list) for images in lists.values()):
            raise corrupt(file, "", "it should map each category id to its images")
        if unknown := set(map(str, lists)) - index.instances.keys():
            raise corrupt(file, "", f"its category {min(unknown)} is not in {paths.shown(index.coco.location)}")
        return {str(c): [index.image_named(name, file) for name in images] for c, images in lists.items()}

    def _next_class(self, random: np.random.RandomState, classes: list[str], episode: int) -> str:
        return classes[episode % len(classes)]


class Coco20d(Coco20i):
    """COCO-20d: COCO-20i's episodes on dense images, by a rule that you choose."""

    options: ClassVar[Mapping[str, Any]] = _DENSE_OPTIONS


class Lvis92d(Lvis92i):
    """LVIS-92d: LVIS-92i's episodes on dense images, by a rule that you choose."""

    options: ClassVar[Mapping[str, Any]] = _DENSE_OPTIONS
