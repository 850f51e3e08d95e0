"""SA-Co's videos (VEval): a sample for each pair of a video and a phrase, with the tracks of its instances."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar

from groundscore.core.errors import InputError
from groundscore.files import paths
from groundscore.files.rows import Places, Rows
from groundscore.sources.base import Origin, Source
from groundscore.sources.documents import Record, peek
from groundscore.sources.layouts import saco_results
from groundscore.sources.layouts.saco import is_crowd, other_annotators

if TYPE_CHECKING:
    from groundscore.predictions.prediction_rows import PredictionReader


class SaCoVideo(Source):
    protocol = "saco-video"
    options: ClassVar[Mapping[str, Any]] = {"annotators": None}

    def recognises(self, origin: Origin) -> bool:
        is_object = paths.suffix(origin.path) == ".json" and peek(origin, origin.path).lstrip().startswith(b"{")
        return is_object and "video_np_pairs" in origin._json_object(origin.path)

    def read(self, origin: Origin) -> Iterator[Rows]:
        first = _VideoFile(origin, origin.path)
        others = [_VideoFile(origin, file) for file in other_annotators(origin, origin.path)]
        ids = list(first.pairs)
        for start in range(0, len(ids), saco_results.VIDEO_PAIRS_PER_BATCH):
            part = ids[start : start + saco_results.VIDEO_PAIRS_PER_BATCH]
            samples = [{"id": id_} if origin._excludes(id_) else _sample(id_, first, others) for id_ in part]
            yield Rows.from_records(samples, Places(origin.path, "pair", part), origin.folder)

    def _translate(self, batches: Iterator[Rows], reader: "PredictionReader") -> Iterator[Rows]:
        return saco_results.video_rows(batches, reader)


class _VideoFile:
    """One annotator's pairs and their annotations, by sample id."""

    def __init__(self, origin: Origin, location: str) -> None:
        document = Record(origin._json_object(location), location)
        self.location = location
        self._videos = {video.name("id"): video for video in document.records("videos")}
        self._categories = document.records("categories") if document.value.get("categories") else []
        self._names: dict[str, str] = {}
        self.pairs = {saco_results.video_pair_id(pair): pair for pair in document.records("video_np_pairs")}
        self._annotations: dict[str, list[Record]] = {}
        for annotation in document.records("annotations"):
            id_ = saco_results.video_pair_id(annotation)
            self.pairs.setdefault(id_, annotation)  # As for the authors, a pair with annotations need not be listed.
            self._annotations.setdefault(id_, []).append(annotation)

    def video(self, id_: str) -> Record:
        pair = self.pairs[id_]
        if pair.name("video_id") not in self._videos:
            raise pair.error(f'the video_id "{pair.name("video_id")}" is not in the file')
        return self._videos[pair.name("video_id")]

    def video_name(self, id_: str) -> str:
        video = self.video(id_)
        return video.name("video_name" if video.value.get("video_name") else "id")

    def phrase(self, id_: str) -> str:
        pair = self.pairs[id_]
        if pair.value.get("noun_phrase") is None:
            self._names = self._names or {one.name("id"): one.name("name") for one in self._categories}
            if pair.name("category_id") in self._names:
                return self._names[pair.name("category_id")]
        return pair.name("noun_phrase")

    def tracks(self, id_: str) -> list[dict[str, Any]]:
        annotations = self._annotations.get(id_, [])
        return [{"masks": one.need("segmentations", list)} for one in annotations if not is_crowd(one)]


def _sample(id_: str, first: _VideoFile, others: list[_VideoFile]) -> dict[str, Any]:
    video, name, phrase = first.video(id_), first.video_name(id_), first.phrase(id_)
    for other in others:
        if id_ not in other.pairs or (other.video_name(id_), other.phrase(id_).split()) != (name, phrase.split()):
            raise InputError(
                f'{paths.shown(other.location)} lacks the pair "{id_}", which is "{phrase}" in the video {name}. '
                "Name only the files of this subset in `annotators`, or list the id in `exclude`."
            )
    return {
        "id": id_,
        "task": "video-concept",
        "prompt": phrase,
        "label": phrase,
        "cluster": name,
        "video": name,
        "frames": video.value.get("file_names") or video.need("length", int),
        "height": video.need("height", int),
        "width": video.need("width", int),
        "tracks": first.tracks(id_),
        "_annotators": [{"where": paths.shown(other.location), "tracks": other.tracks(id_)} for other in others],
    }
