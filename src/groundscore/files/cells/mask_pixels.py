"""Masks that come as pixels, in pictures or arrays, and the warnings that their values call for."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from groundscore.core.errors import BadValue
from groundscore.files import paths
from groundscore.files.cells.cell_reader import as_text, check_instances
from groundscore.files.cells.mask_sizes import MaskSizes
from groundscore.files.cells.mask_spellings import Picture
from groundscore.files.decoded_files import DecodedFiles, DecodedMasks, Findings
from groundscore.files.media import STORED, Media
from groundscore.geometry import array_files, mask_arrays, rle
from groundscore.geometry.canvas import Size
from groundscore.geometry.mask_arrays import NeedsThreshold
from groundscore.geometry.masks import Mask, check_size
from groundscore.schemas.options import Option

# By the name of an oddity of `mask_images`, and then those of arrays.
_WARNINGS = {
    "SOFT": "looks like a probability map from 0 to 255, yet nearly all above 0 is foreground. "
    "Declare a cut with {option}, such as 127.",
    "VOID": "holds the value 255 beside small ones. That often means void, yet it counts as foreground. {void_remedy}.",
    "BRIGHT_BACKGROUND": "has a palette whose index 0 is bright. It is read by index, so that colour is the "
    "background. If it is the object, save the mask in grey. {option_at_zero} confirms this reading.",
    "ALL_ABOVE_THE_CUT": "is all foreground, since each of its colours has a channel above {option}. Save it in grey.",
    "STORED_FRAME": "is read without the mask's EXIF rotation, since only its stored frame fits the truth's size.",
    "ONLY_IN_ALPHA": "is read as empty, since its opaque part is black. If that part is the mask, save it in white.",
    "PROBABILITIES": "holds values from 0 to 1, like probabilities, and nearly all are above the cut. "
    "A logit of 0 is the probability 0.5: use {option_at_half}.",
    "LOGITS": "holds values far outside 0 to 1, like logits, and is cut at 0.5. "
    "The probability 0.5 is a logit of 0: use {option_at_zero}.",
    "GROWN": "is cut at its background's value after bilinear resizing, which grows the mask on every side. "
    "Leave out {option}, or cut halfway between its two values.",
    "CLASSES": "holds planes that together cover the image, like the scores of background and foreground. "
    "They are read as instances. If they are classes, give the foreground's plane alone.",
}
# A JPEG of zeros and ones has a little noise.
_HIGHEST_OF_ZEROS_AND_ONES = 3
_HALF_OF_A_BYTE = 127
_NEARLY_ALL = 0.95


class Encoded(NamedTuple):
    masks: list[Mask]
    steps: tuple[str, ...]  # What `mask_form` says of them.
    are_listed: bool = False  # Whether they are instances, even if there is only one.


@dataclass
class PixelMasks:
    """Encodes those of one benchmark or one model. Threads may use it at once."""

    media: Media
    threshold: float | None
    option: Option  # The one that gives `threshold`.
    sizes: MaskSizes = field(default_factory=MaskSizes)
    _first_odd: dict[str, str] = field(default_factory=dict)  # The first file with each oddity.
    _below_cut: dict[tuple[float, bool], tuple[float, str]] = field(default_factory=dict)
    _some_pass_the_cut: bool = False
    _some_are_negative: bool = False

    @property
    def is_truth(self) -> bool:
        return self.sizes.options is None

    def from_file(self, picture: Picture, folder: str, image_hw: Size) -> Encoded:
        """A picture or an array file, whichever its content is."""
        if isinstance(picture.source, bytes):
            name, data = "the embedded image", picture.source
        elif picture.source.startswith(STORED):
            name, data = "the returned array", self.media.read(picture.source)
        elif self.media.decoded is not None:
            return self._decoded_once(self.media.decoded, picture.source, folder, image_hw)
        else:
            location = _location(picture.source, folder)
            name, data = paths.shown(location), self.media.files.read(location)
        return self._from_bytes(data, name, image_hw)

    def decoded_earlier(
        self, sources: Sequence[str | None], folder: str, sizes_hw: Sequence[Size]
    ) -> list[DecodedMasks | None]:
        """What an earlier run made of each of these files, if that still holds. They give the same warnings again."""
        found: list[DecodedMasks | None] = [None] * len(sources)
        if (decoded := self.media.decoded) is None or not any(sources):
            return found
        unchanged, reused, last_findings = decoded.unchanged_in(folder), {}, None
        for place, source in enumerate(sources):
            if source is None or (file := unchanged.get(source)) is None:
                continue
            known = file.content
            if isinstance(known, DecodedMasks) and known.image_hw == sizes_hw[place] and known.options == self._options:
                found[place], reused[source] = known, file
                if known.findings != last_findings or known.findings.below_cut:
                    self._take_in(last_findings := known.findings, source, folder)
        decoded.reuse(folder, reused)
        return found

    def _decoded_once(self, decoded: DecodedFiles, source: str, folder: str, image_hw: Size) -> Encoded:
        if known := self.decoded_earlier([source], folder, [image_hw])[0]:
            return Encoded(list(known.masks), known.steps, known.are_listed)
        files, location = self.media.files, _location(source, folder)
        alone = PixelMasks(self.media, self.threshold, self.option, MaskSizes(self.sizes.options))
        try:
            encoded = alone._from_bytes(files.read(location), paths.shown(location), image_hw)
        finally:
            findings = alone._findings()
            self._take_in(findings, source, folder)
        masks, steps, are_listed = encoded
        decoded.add(
            folder, source, location, DecodedMasks(self._options, image_hw, tuple(masks), steps, are_listed, findings)
        )
        return encoded

    @cached_property
    def _options(self) -> str:
        """All that decides what becomes of a file, but its content and its image's size."""
        options = self.sizes.options
        return f"{self.threshold} {options.resize} {options.frame}" if options else f"{self.threshold}"

    def _findings(self) -> Findings:
        """What it has noticed, if it has read only one file."""
        return Findings(
            passes_the_cut=self._some_pass_the_cut,
            has_negative_values=bool(self._some_are_negative),
            oddities=tuple(self._first_odd),
            below_cut=next(((float(highest), float(cut)) for (cut, _), (highest, _) in self._below_cut.items()), None),
            size_doubts=tuple(self.sizes.doubts.items()),
        )

    def _take_in(self, findings: Findings, source: str, folder: str) -> None:
        if findings.passes_the_cut:
            self._some_pass_the_cut = True
        if findings.has_negative_values:
            self._some_are_negative = True
        for oddity in findings.oddities:
            if oddity not in self._first_odd:
                self._first_odd[oddity] = paths.shown(_location(source, folder))
        if findings.below_cut:
            self._note_cut(*findings.below_cut, paths.shown(_location(source, folder)))
        for kind, doubt in findings.size_doubts:
            self.sizes.doubts.setdefault(kind, doubt)

    def _from_bytes(self, data: bytes, name: str, image_hw: Size) -> Encoded:
        if not array_files.is_array_file(data):
            return self._from_picture(data, name, image_hw)
        try:
            return self.from_array(array_files.read_array(data), name, image_hw)
        except BadValue as error:
            raise BadValue(f"{name}: {error}") from error

    def _from_picture(self, data: bytes, name: str, image_hw: Size) -> Encoded:
        from groundscore.geometry.mask_images import read_mask

        try:
            read = read_mask(data, threshold=self.threshold, size_wh=image_hw[::-1])
        except NeedsThreshold as error:
            raise BadValue(f"{name} is unclear: {error} with {self.option}") from error
        except BadValue as error:
            raise BadValue(f"{name} is unreadable: {error}") from error
        for oddity in read.oddities:
            self._first_odd.setdefault(oddity.name, name)
        if read.highest > 0:
            self._note_cut(read.highest, read.cut, name)
        if self.threshold is None:
            return Encoded([rle.from_dense(read.foreground)], ("pixels",))
        if read.grey is not None and self.sizes.interpolates(read.grey.shape[:2], image_hw):
            return self._interpolated(read.grey[None], self.threshold, name, image_hw)
        return Encoded([rle.from_dense(read.foreground)], _cut_steps(self.threshold))

    def from_array(self, dense: npt.NDArray[Any], name: str, image_hw: Size) -> Encoded:
        """`name` says where it is, for warnings."""
        planes, are_listed = mask_arrays.planes(dense), not mask_arrays.is_one_mask(dense)
        if are_listed and dense.ndim == 3:
            mask_arrays.check_instances_come_first(dense.shape, image_hw)
        check_instances(len(planes))
        if self.threshold is None or planes.dtype.kind == "b" or not len(planes):
            try:
                masks = [rle.from_dense(mask_arrays.plain_foreground(plane)) for plane in planes]
            except NeedsThreshold as error:
                raise BadValue(f"{error}. Say where foreground starts with {self.option}") from error
            return Encoded(masks, ("pixels",), are_listed)
        check_size(*planes.shape[1:])
        self._note_values(planes, self.threshold, name)
        if self.sizes.interpolates(planes.shape[1:], image_hw):
            return self._interpolated(planes, self.threshold, name, image_hw)._replace(are_listed=are_listed)
        masks = [rle.from_dense(plane > self.threshold) for plane in planes]
        return Encoded(masks, _cut_steps(self.threshold), are_listed)

    def _interpolated(self, planes: npt.NDArray[Any], cut: float, name: str, image_hw: Size) -> Encoded:
        if planes.min() == cut < (highest := planes.max()) and ((planes == cut) | (planes == highest)).all():
            self._first_odd.setdefault("GROWN", name)
        masks = [self.sizes.from_values(plane, cut, image_hw) for plane in planes]
        return Encoded(masks, (*_cut_steps(cut), *self.sizes.steps))

    def _note_values(self, planes: npt.NDArray[Any], cut: float, name: str) -> None:
        """Notice a cut that was meant for another kind of values."""
        lowest, highest = mask_arrays.value_range(planes)
        if highest > 0 or lowest < highest:  # Else it is plainly empty.
            self._note_cut(highest, cut, name)
        if lowest >= 0 and highest > _HALF_OF_A_BYTE:
            self._note_grey_levels(planes[0], cut, name)
        self._some_are_negative |= lowest < 0
        if cut <= 0 <= lowest < highest <= 1 and np.count_nonzero(planes > cut) > _NEARLY_ALL * planes.size:
            self._first_odd.setdefault("PROBABILITIES", name)
        if cut == 0.5 and lowest < -1 and highest > 2:
            self._first_odd.setdefault("LOGITS", name)
        if len(planes) > 1 and ((planes > cut).sum(axis=0, dtype=np.uint16) == 1).mean() > _NEARLY_ALL:
            self._first_odd.setdefault("CLASSES", name)

    def _note_grey_levels(self, plane: npt.NDArray[Any], cut: float, name: str) -> None:
        """An array of values up to 255 gets the warnings that it would get as a picture."""
        from groundscore.geometry.mask_images import Oddity, level_oddities

        levels = np.minimum(plane.astype(np.float32), 2**16 - 1).round().astype(np.uint16)
        for oddity in level_oddities(levels, cut, is_palette=False, is_jpeg=False):
            if oddity != Oddity.SOFT or cut != 0:
                self._first_odd.setdefault(oddity.name, name)

    def _note_cut(self, highest: float, cut: float, name: str) -> None:
        if highest > cut:
            self._some_pass_the_cut = True
        else:
            # Only the highest of each sort is kept, however long a training run is.
            sort = cut, 0 < highest <= _HIGHEST_OF_ZEROS_AND_ONES < cut
            self._below_cut[sort] = max(self._below_cut.get(sort, (-np.inf, "")), (highest, name))

    def warnings(self) -> list[str]:
        words = {
            "option": self.option,
            "option_at_zero": self.option.set_to(0),
            "option_at_half": self.option.set_to(0.5),
            "void_remedy": "Give such pixels as an `ignore` mask"
            if self.is_truth
            else "If it does, set such pixels to 0",
        }
        warnings = [
            f"{name} {_WARNINGS[oddity].format(**words)}"
            for oddity, name in sorted(self._first_odd.items())
            if not (oddity == "PROBABILITIES" and self._some_are_negative)  # Then those were faint logits.
        ]
        # One faint probability map is a model that found nothing. Here the cut is on another scale than the values.
        doubtful = [
            (highest, cut, name)
            for (cut, is_of_zeros_and_ones), (highest, name) in self._below_cut.items()
            if is_of_zeros_and_ones or not self._some_pass_the_cut
        ]
        if doubtful:
            highest, cut, name = max(doubtful)
            warnings.append(
                f"{name} is read as empty, since its highest value is {highest:g} and foreground is above {cut:g}. "
                f"Give a lower cut with {self.option}."
            )
        return warnings


def _location(source: str, folder: str) -> str:
    return paths.resolve(as_text(source) or "", folder)


def _cut_steps(threshold: float) -> tuple[str, ...]:
    return "pixels", f"threshold:{threshold:.15g}"
