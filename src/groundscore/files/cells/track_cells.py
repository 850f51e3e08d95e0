"""Cells of tracks or of label maps, brought to validated RLE. A video is decoded one frame at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from groundscore.core import arrays
from groundscore.core.arrays import Ints
from groundscore.core.errors import BadValue, InputError, plural
from groundscore.files import paths
from groundscore.files.cells.cell_reader import CellReader, as_array, without_tensors
from groundscore.files.cells.fields import Fields
from groundscore.files.cells.mask_cells import MaskCells, MaskOptions
from groundscore.files.cells.track_spellings import SpeltTrack, as_tracks, frame_cells, is_path
from groundscore.files.cells.typed_masks import typed_if_rle
from groundscore.files.inputs import Files
from groundscore.files.rows import Places, Rows, cells
from groundscore.geometry.label_maps import VOID, masks_by_number, read_label_map
from groundscore.geometry.masks import Mask
from groundscore.schemas import tables

TRACK_NAMES: dict[str, tuple[str, ...]] = {"tracks": ("tracks", "track"), "label_maps": ("label_maps",)}
_COMPACT = "_masks_by_number"


@dataclass(kw_only=True)
class Video:
    """What is known of a row's video. Reading its tracks fills in the rest."""

    frames: int = 0
    size_hw: tuple[int, int] = (0, 0)
    names: Sequence[str | None] | None = None  # Of the frames' files, without their endings. See `frame_cells`.
    tells_objects_apart: bool = False  # Then the pictures in a lone folder are label maps.
    counts_absent_numbers: bool = False  # A number below the highest that no label map holds is an empty track.


@dataclass(frozen=True, kw_only=True)
class RowTracks:
    labels: list[str | None]
    scores: list[float | None]
    masks: list[pa.Array]  # For each track, its RLE in each frame; null where it is absent.
    pixels: int  # Of all masks together.
    form: str | None  # What had to be done to the masks, as in the column `mask_form`.


def compact_label_map(values: Any) -> dict[str, Any]:
    """One frame's label map as JSON values, which `numbered_masks` reads as it would the array."""
    masks = masks_by_number(values).items()
    return {_COMPACT: [[number, mask.height, mask.width, mask.counts.decode()] for number, mask in masks]}


def numbered_masks(maps: Sequence[Any], files: Files, folder: str) -> dict[int, list[Mask | None]]:
    """For each number in a video's label maps, its mask in each frame. The maps are files, arrays or None."""
    tracks: dict[int, list[Mask | None]] = {}
    for frame, cell in enumerate(maps):
        if cell is None:
            continue
        location = paths.resolve(cell, folder) if isinstance(cell, str) else None
        try:
            if location:
                masks = masks_by_number(read_label_map(files.read(location)))
            elif isinstance(cell, dict) and _COMPACT in cell:
                masks = {number: Mask(height, width, text.encode()) for number, height, width, text in cell[_COMPACT]}
            else:
                masks = masks_by_number(cell if isinstance(cell, np.ndarray) else as_array(cell, "a label map"))
        except BadValue as error:
            raise BadValue(f"{paths.shown(location) if location else f'frame {frame}'}: {error}") from error
        for number, mask in masks.items():
            if number not in tracks:
                tracks[number] = [None] * len(maps)
            tracks[number][frame] = mask
    return tracks


def _tracks_of_label_maps(maps: Sequence[Any], files: Files, folder: str, video: Video) -> list[SpeltTrack]:
    by_number = numbered_masks(maps, files, folder)
    if by_number.keys() == {VOID}:  # Plain black and white masks.
        return [SpeltTrack(None, by_number[VOID])]
    if VOID in by_number:
        raise BadValue(f"the label maps hold {VOID} beside the objects' numbers. If it means void, set it to 0")
    numbers = range(1, max(by_number, default=0) + 1) if video.counts_absent_numbers else sorted(by_number)
    return [SpeltTrack(str(number), by_number.get(number, [None] * len(maps))) for number in numbers]


@dataclass(frozen=True)
class TrackReader:
    """Reads the tracks of a batch's rows. A row with a bad one gets a fault."""

    reader: CellReader
    options: MaskOptions

    def read(self, fields: Fields, videos: Sequence[Video | None]) -> list[RowTracks | None]:
        """From `tracks`, else from `label_maps`. A row without a video is passed over."""
        found: list[RowTracks | None] = [None] * len(videos)
        for name in TRACK_NAMES:
            for row, cell in enumerate(cells(fields.get(name)) if name in fields else []):
                if (video := videos[row]) and cell is not None and found[row] is None:
                    found[row] = self.read_cell(row, name, cell, video)
        return found

    def read_cell(self, row: int, name: str, cell: Any, video: Video) -> RowTracks | None:
        files, folder = self.options.pixels.media.files, self.reader.rows.folder
        try:
            spelt: list[SpeltTrack] | None
            # With a threshold, a picture's values are a confidence.
            may_number_objects = video.tells_objects_apart and self.options.pixels.threshold is None
            if name == "label_maps" or (may_number_objects and is_path(cell)):
                maps = without_tensors(frame_cells(without_tensors(cell), files, folder, video.names))
                _check_length(len(maps), video)
                spelt = _tracks_of_label_maps(maps, files, folder, video)
            else:
                spelt = as_tracks(without_tensors(cell))
            if spelt is None:
                return None
            return self._validated(
                row, [frame_cells(one.masks, files, folder, video.names) for one in spelt], spelt, video
            )
        except (BadValue, InputError) as error:
            self.reader.faults.add(row, f"{name}: {str(error).rstrip('.')}")
            return None

    def _validated(self, row: int, tracks: list[list[Any]], spelt: list[SpeltTrack], video: Video) -> RowTracks:
        for track in tracks:
            _check_length(len(track), video)
        labels, scores = [track.label for track in spelt], [track.score for track in spelt]
        flat = [cell for track in tracks for cell in track]
        if not flat:
            return RowTracks(labels=labels, scores=scores, masks=[], pixels=0, form=None)
        # Each frame of each track is read as a row of its own.
        places = self.reader.rows.places
        frames = CellReader(
            Rows({}, Places(places.file, places.unit, [places.labels[row]] * len(flat)), self.reader.rows.folder)
        )
        masks = MaskCells.read(frames, typed_if_rle(flat), "mask", self.options, _repeated(video.size_hw, len(flat)))
        if not video.size_hw[0]:
            own = masks.own_size_hw()
            height, width = own[:, (own[0] > 0).argmax()].tolist()
            video.size_hw = height, width
        size_hw = _repeated(video.size_hw, len(flat))
        instances = masks.validated(size_hw)
        if frames.faults:
            number, frame = divmod(min(frames.faults), video.frames)
            name = video.names[frame] if video.names and video.names[frame] else frame
            place = f"track {number + 1}, frame {name}" if len(tracks) > 1 else f"frame {name}"
            problem = frames.faults[min(frames.faults)].removeprefix("mask: ")
            advice = ". If its values number the objects, give it as `label_maps`" if video.tells_objects_apart else ""
            raise BadValue(f"{place}: {problem}{advice}")
        united = instances.unite(masks.counts, *np.maximum(size_hw, 1))
        areas = united.measure()[0]
        column = arrays.keep(united.to_arrow(), areas > 0)
        steps = dict.fromkeys(
            step for form in masks.forms(size_hw).drop_null().unique().to_pylist() for step in form.split()
        )
        return RowTracks(
            labels=labels,
            scores=scores,
            masks=[column[start : start + video.frames] for start in range(0, len(flat), video.frames)],
            pixels=int(areas.sum()),
            form=" ".join(steps) or None,
        )


def _check_length(count: int, video: Video) -> None:
    if not count:
        raise BadValue("a track has no frames. Give a mask or null for each frame")
    if video.frames and count != video.frames:
        raise BadValue(
            f"it has {plural(count, 'frame')}, but the video has {video.frames:,}. Give a mask or null for each frame"
        )
    video.frames = count


def _repeated(size_hw: tuple[int, int], count: int) -> Ints:
    return np.repeat(np.array(size_hw, np.int64)[:, None], count, axis=1)


def tracks_column(rows: Sequence[RowTracks | None]) -> pa.Array:
    """The column `tracks`."""
    masks = [track for row in rows if row for track in row.masks]
    lengths = np.array(list(map(len, masks)), np.int64)
    lists = arrays.nest(pa.concat_arrays([pa.array([], tables.RLE), *masks]), lengths, np.ones(len(masks), bool))
    labels = pa.array([label for row in rows if row for label in row.labels], tables.TEXT)
    items = pa.StructArray.from_arrays([labels, lists], tables.TRACKS.value_type.names)
    counts = np.array([len(row.labels) if row else 0 for row in rows], np.int64)
    return arrays.nest(items, counts, np.array([row is not None for row in rows], bool))
