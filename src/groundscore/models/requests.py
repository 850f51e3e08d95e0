"""What a model is shown of a sample: everything but the truth."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

from groundscore.core.arrays import Bools, Ints
from groundscore.core.errors import BadValue, InputError, InputUnavailable
from groundscore.core.frames import Frames, Scratch
from groundscore.core.hashing import digest
from groundscore.files import paths
from groundscore.files.media import STORED, Media
from groundscore.geometry import rle
from groundscore.geometry.masks import Mask
from groundscore.scoring.benchmark import Benchmark

if TYPE_CHECKING:
    from PIL.Image import Image

_COLUMNS = (
    "sample_id", "task", "prompt", "choices", "label", "width", "height", "image_ref", "stored_frame", "images",
    "input_points", "input_boxes", "exemplars", "frames",
)  # fmt: skip
_ROWS_AT_ONCE = 2048


def content_of(ref: str, media: Media) -> str:
    """What stands for an image's content: its digest, or the address of one on the web."""
    try:
        return ref if ref.startswith(("http://", "https://")) else media.digest(ref)
    except InputError:
        return "absent"


@dataclass(frozen=True)
class Photo:
    """An image by reference. Its pixels are read only when they are asked for."""

    ref: str  # Empty for a frame of a video whose truth only counts them.
    media: Media
    size_wh: tuple[int, int] | None = None
    stored_frame: bool = False

    def identity(self) -> list[Any]:
        """Its content and all that decides its frame, but not its place."""
        if not self.ref:
            return []
        return [content_of(self.ref, self.media), self.size_wh, self.stored_frame]

    @property
    def local_path(self) -> str | None:
        if not self.ref or self.ref.startswith(STORED):
            return None
        location = self.media.files.absolute(self.ref)
        return None if paths.is_url(location) else location

    def read(self) -> bytes:
        if not self.ref:
            raise InputUnavailable("the truth names no files for this video's frames. Give it a list as `frames`.")
        try:
            return self.media.read(self.ref)
        except InputError as error:
            raise InputUnavailable(f"{error} If the images are elsewhere, set `images` for the benchmark.") from error

    def load(self) -> "Image":
        from groundscore.geometry import images

        try:
            image = images.load(self.read(), self.size_wh, stored_frame=self.stored_frame)
        except BadValue as error:
            raise InputUnavailable(f"{self.ref}: {error}. Replace the file.") from error
        if self.size_wh and image.size != self.size_wh:
            raise InputUnavailable(
                f"{self.ref} is {image.width} x {image.height}, but its truth is for {self.size_wh[0]} x "
                f"{self.size_wh[1]}. Use the benchmark's own images."
            )
        return image


@dataclass(frozen=True)
class Exemplar:
    """A support image, and the mask of the thing to find."""

    _photo: Photo
    _mask: Mask
    label: str | None = None  # In a video, the label that the object's track must have.

    @cached_property
    def image(self) -> "Image":
        return self._photo.load()

    @cached_property
    def mask(self) -> Bools:
        """A boolean array (height, width)."""
        return rle.to_dense(self._mask)


@dataclass(frozen=True, kw_only=True)
class Request:
    """One question for a model. Coordinates are pixels of `image`, and boxes are xyxy."""

    id: str
    task: str
    prompt: str | None
    choices: list[str] | None
    label: str | None
    width: int | None
    height: int | None
    input_points: list[list[float]] | None
    input_boxes: list[list[float]] | None
    exemplars: list[Exemplar]
    _photo: Photo | None = field(repr=False)
    _further: list[Photo] = field(repr=False)
    _frames: list[Photo] = field(default_factory=list, repr=False)

    @cached_property
    def image(self) -> "Image | None":
        """RGB, in the frame that the truth is in."""
        return self._photo.load() if self._photo else None

    @cached_property
    def images(self) -> list["Image"]:
        """The further images, without `image`."""
        return [photo.load() for photo in self._further]

    @cached_property
    def frames(self) -> Frames:
        """A video's frames, each decoded when it is asked for. Of an image, there are none."""
        return Frames(self._frames, Scratch())

    def _needed_photo(self) -> Photo:
        if self._photo is None:
            raise InputUnavailable(f'the sample "{self.id}" has no image. Give the truth an `image` column.')
        return self._photo

    def _content_digest(self) -> str:
        parts: list[Any] = [
            [self.id, self.task, self.prompt, self.choices, self.label, self.width, self.height],
            [self.input_points, self.input_boxes],
            self._photo and self._photo.identity(),
            [photo.identity() for photo in self._further],
            [[exemplar._photo.identity(), exemplar._mask.counts] for exemplar in self.exemplars],
        ]
        if self._frames:  # The digests of images name replies that are paid for, so they must stay as they are.
            parts += [[frame.identity() for frame in self._frames], [exemplar.label for exemplar in self.exemplars]]
        return digest(*parts)


def requests(benchmark: Benchmark, rows: Ints, media: Media) -> Iterator[Request]:
    # A video's exemplars are its objects, and a model must know what to call them.
    names = (*_COLUMNS, "labels") if benchmark.samples["frames"].null_count < len(benchmark) else _COLUMNS
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        columns = (benchmark.take(name, rows[start : start + _ROWS_AT_ONCE]).to_pylist() for name in names)
        for values in zip(*columns, strict=True):
            yield _request(dict(zip(names, values, strict=True)), media)


def _request(row: dict[str, Any], media: Media) -> Request:
    ref, stored_frame, further = row.pop("image_ref"), bool(row.pop("stored_frame")), row.pop("images")
    frames, given, labels = row.pop("frames") or [], row.pop("exemplars") or [], row.pop("labels", None) or []
    if not frames or len(labels) != len(given):
        labels = [None] * len(given)
    exemplars = [
        Exemplar(Photo(e["image"], media, (e["width"], e["height"])), Mask(e["height"], e["width"], e["mask"]), label)
        for e, label in zip(given, labels, strict=True)
    ]
    size_wh = (row["width"], row["height"]) if row["width"] else None
    return Request(
        id=row.pop("sample_id"),
        exemplars=exemplars,
        _photo=Photo(ref, media, size_wh, stored_frame) if ref else None,
        _further=[Photo(other, media) for other in further or []],
        _frames=[Photo(frame or "", media, size_wh) for frame in frames],
        **row,
    )
