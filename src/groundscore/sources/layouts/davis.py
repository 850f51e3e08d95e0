"""DAVIS 2017 and Ref-DAVIS17: a folder of label maps for each video. A sample is a video with all of its objects."""

import re
from collections.abc import Iterator, Mapping
from itertools import chain
from typing import TYPE_CHECKING, Any, ClassVar

from groundscore.core.errors import BadValue, InputError, first_few
from groundscore.core.ordering import natural_key
from groundscore.core.threads import in_order
from groundscore.files import paths
from groundscore.files.cells.track_cells import numbered_masks
from groundscore.files.formats import text
from groundscore.files.rows import Places, Rows
from groundscore.geometry.label_maps import VOID
from groundscore.scoring.benchmark import Benchmark
from groundscore.sources.base import Origin, Source
from groundscore.sources.documents import Record, corrupt, image_size_wh

if TYPE_CHECKING:
    from groundscore.predictions.prediction_rows import PredictionReader

_LISTS = "ImageSets/2017"
_ANNOTATORS = 4
_EXPRESSION_ID = re.compile(r"(?!anno_\d/)(?P<video>.+)/(?P<expression>\d+)")


def _listed_videos(origin: Origin, root: str) -> list[str]:
    lists = [paths.stem(name) for name in origin.files.list(f"{root}/{_LISTS}") if paths.suffix(name) == ".txt"]
    if not lists:
        raise InputError(f"{paths.shown(root)} has no {_LISTS}/val.txt. Name the folder that holds ImageSets.")
    file = f"{root}/{_LISTS}/{origin.choose_split(lists, 'val')}.txt"
    listed = text.read_all(text.blocks(origin.files, file, origin._decoder), file).decode(errors="replace")
    return list(dict.fromkeys(filter(None, map(str.strip, listed.splitlines()))))


class _Annotations:
    """The truth of a DAVIS folder, under the rules of the origin's protocol."""

    def __init__(self, origin: Origin, root: str) -> None:
        self._origin, self._root = origin, root
        self._resolution = str(origin.options["resolution"])
        # Where objects are assigned, DAVIS has annotations of its own, and void pixels count for neither side.
        self._is_unsupervised = origin._protocol.track_matching == "assigned"
        name = "Annotations_unsupervised" if self._is_unsupervised else "Annotations"
        self._folder = f"{root}/{name}/{self._resolution}"
        if not origin.files.is_folder(self._folder):
            raise InputError(
                f"{paths.shown(self._folder)} does not exist. DAVIS has a download for each of its tasks: the protocol "
                "davis-semi-supervised reads Annotations, and davis-unsupervised Annotations_unsupervised. Fetch the "
                f"one that you need, or choose with {origin._option('protocol')}."
            )

    def sample(self, video: str) -> dict[str, Any]:
        origin, folder = self._origin, f"{self._folder}/{video}"
        names = sorted((name for name in origin.files.list(folder) if paths.suffix(name) == ".png"), key=natural_key)
        frames = [f"{self._image_folder}{video}/{paths.stem(name)}.jpg" for name in names]
        self._check_complete(video, folder, names)
        try:
            by_number = numbered_masks([f"./{name}" for name in names], origin.files, folder)
        except BadValue as error:
            raise corrupt(folder, "", error) from error
        void = by_number.pop(VOID, None)
        in_first_frame = [number for number, masks in by_number.items() if masks[0]]
        if not in_first_frame:
            raise corrupt(f"{folder}/{names[0]}", "", "the first frame shows no object with a number from 1 to 254")
        numbers, absent = range(1, max(in_first_frame) + 1), [None] * len(names)
        if unused := [str(number) for number in numbers if number not in by_number]:
            origin.warnings.append(
                f"{paths.shown(folder)}: no frame shows the objects {first_few(unused)}, yet they count as in DAVIS's "
                "toolkit, where an empty answer gets 1 for each. If the masks lost their palette, download them again."
            )
        width, height = image_size_wh(origin, f"{folder}/{names[0]}")
        sample = {
            "id": video,
            "task": "video",
            "cluster": video,
            "video": video,
            "width": width,
            "height": height,
            "frames": frames,
            "tracks": [{"label": number, "masks": by_number.get(number, absent)} for number in numbers],
            "ignore_frames": void if self._is_unsupervised else None,
        }
        if origin._protocol.skips_end_frames:  # The first frame does not count because models are given it.
            first_masks = (by_number.get(number, absent)[0] for number in numbers)
            empty = {"size": [height, width], "counts": [height * width]}
            sample["exemplars"] = [{"image": frames[0], "mask": mask or empty} for mask in first_masks]
        return sample

    @property
    def _image_folder(self) -> str:
        return "" if self._origin.images else f"JPEGImages/{self._resolution}/"

    def _check_complete(self, video: str, folder: str, names: list[str]) -> None:
        """A gap in the frames' numbers would else pass for a shorter video."""
        if not names:
            raise corrupt(folder, "", f'the listed video "{video}" has no masks')
        numbers = [int(stem) for stem in map(paths.stem, names) if stem.isdecimal()]
        photos = self._origin.files.list(
            paths.resolve(f"./{self._image_folder}{video}", self._origin.images or self._root)
        )
        lacking = sorted(
            {paths.stem(name) for name in photos if paths.suffix(name) == ".jpg"} - set(map(paths.stem, names))
        )
        if not lacking and numbers[:2] == [0, 1]:
            lacking = [f"{place:05d}" for place, number in enumerate(numbers) if place != number]
        if lacking:
            raise corrupt(folder, "", f"the mask of frame {lacking[0]} is missing")

    def rows(self, samples: list[dict[str, Any]]) -> Rows:
        return Rows.from_records(samples, Places(self._folder, "video", [one["id"] for one in samples]), self._root)


class Davis(Source):
    """DAVIS 2017: a sample is a video with all of its objects."""

    protocol = "davis-semi-supervised"
    options: ClassVar[Mapping[str, Any]] = {"resolution": "480p"}
    has_splits = True

    def recognises(self, origin: Origin) -> bool:
        return "ImageSets/" in origin.files.list(origin.path) and origin.files.is_folder(f"{origin.path}/{_LISTS}")

    def read(self, origin: Origin) -> Iterator[Rows]:
        videos, annotations = _listed_videos(origin, origin.path), _Annotations(origin, origin.path)

        def rows_of(video: str) -> Rows:
            return annotations.rows([{"id": video} if origin._excludes(video) else annotations.sample(video)])

        return in_order(rows_of, videos)

    def _translate(self, batches: Iterator[Rows], reader: "PredictionReader") -> Iterator[Rows]:
        reader.refuses_bad_rows = True
        return batches


class RefDavis(Source):
    """Ref-DAVIS17: each object has four expressions, so each video gives four samples."""

    protocol = "ref-davis"
    options: ClassVar[Mapping[str, Any]] = {"resolution": "480p", "expressions": None}
    has_splits = True

    def recognises(self, origin: Origin) -> bool:
        return {"DAVIS/", "meta_expressions/"} <= set(origin.files.list(origin.path))

    def read(self, origin: Origin) -> Iterator[Rows]:
        root = f"{origin.path}/DAVIS" if origin.files.is_folder(f"{origin.path}/DAVIS") else origin.path
        origin.split = "val" if origin.split == "valid" else origin.split
        videos, annotations = _listed_videos(origin, root), _Annotations(origin, root)
        file = _expressions_file(origin)
        described = Record(Record(origin.json(file), file).need("videos", dict), file, "videos")

        def rows_of(video: str) -> Rows:
            ids = [f"anno_{annotator}/{video}" for annotator in range(_ANNOTATORS)]
            if all(map(origin._excludes, ids)):
                return annotations.rows([{"id": id_} for id_ in ids])
            texts, sample = (
                _expressions(Record(described.need(video), file, f"video {video}")),
                annotations.sample(video),
            )
            prompts = [_numbered_lines(texts[annotator::_ANNOTATORS]) for annotator in range(_ANNOTATORS)]
            return annotations.rows(
                [sample | {"id": id_, "prompt": prompts[at], "annotator": f"anno_{at}"} for at, id_ in enumerate(ids)]
            )

        return in_order(rows_of, videos)

    def _translate(self, batches: Iterator[Rows], reader: "PredictionReader") -> Iterator[Rows]:
        reader.refuses_bad_rows = True
        first = next(batches, None)
        if first is None:
            return batches
        batches = chain([first], batches)
        if first.columns.keys() == {"id", "tracks"} and _EXPRESSION_ID.fullmatch(str(first.columns["id"][0])):
            return _by_annotator(batches, reader.benchmark)
        return batches


def _expressions_file(origin: Origin) -> str:
    if given := origin.options["expressions"]:
        return origin.files.absolute(str(given))
    split = "valid" if origin.split in (None, "val") else origin.split
    file = f"{origin.path}/meta_expressions/{split}/meta_expressions.json"
    if not origin.files.is_file(file):
        remedy = origin._option("set").with_entry("expressions", "FILE")
        raise InputError(f"{paths.shown(file)} does not exist. Name the file of expressions with {remedy}.")
    return file


def _expressions(video: Record) -> list[str]:
    """In the order of their ids: four of the first object, then four of the second."""
    listed = video.need("expressions", dict)
    if not listed or len(listed) % _ANNOTATORS or set(listed) != set(map(str, range(len(listed)))):
        raise video.error(f"it should have {_ANNOTATORS} expressions for each object, numbered from 0")
    places = (f"{video.place}, expression {number}" for number in range(len(listed)))
    return [Record(listed[str(number)], video.file, place).need("exp", str) for number, place in enumerate(places)]


def _numbered_lines(texts: list[str]) -> str:
    return "\n".join(f"{number}: {' '.join(words.split())}" for number, words in enumerate(texts, 1))


def _by_annotator(batches: Iterator[Rows], benchmark: Benchmark) -> Iterator[Rows]:
    """A row for each annotator and video, from results that have a track for each expression."""
    tracks: dict[str, dict[int, Any]] = {}
    for rows in batches:
        for place, values in rows.records():
            if not (parts := _EXPRESSION_ID.fullmatch(str(values["id"]))):
                raise InputError(f"{place}: its id is not <video>/<expression's number>. Name it as the truth does.")
            expression = int(parts["expression"])
            of_sample = tracks.setdefault(f"anno_{expression % _ANNOTATORS}/{parts['video']}", {})
            if of_sample.setdefault(expression, values["tracks"]) != values["tracks"]:
                raise InputError(f"{place}: this expression appears twice with different tracks. Keep one of the two.")
    prompts = dict(benchmark.frame.select("sample_id", "prompt").iter_rows())
    for id_, of_sample in tracks.items():
        places = Places(rows.places.file, "sample", [id_])
        if id_ in prompts:  # Its prompt has a line for each expression.
            first = min(of_sample) % _ANNOTATORS
            asked = [first + line * _ANNOTATORS for line in range(len(prompts[id_].splitlines()))]
            if sorted(of_sample) != asked:
                given, needed = (first_few(list(map(str, sorted(numbers))), 20) for numbers in (of_sample, asked))
                raise InputError(
                    f"{places[0]}: it has the expressions {given}, and not {needed}. Give a track for each."
                )
        listed = [{"label": number // _ANNOTATORS + 1, "masks": of_sample[number]} for number in sorted(of_sample)]
        yield Rows({"id": [id_], "tracks": [listed]}, places, rows.folder)
