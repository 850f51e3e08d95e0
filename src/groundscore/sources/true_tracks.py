"""The truth of videos: their frames, their tracks, and the pixels of each frame that do not count."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from groundscore.core import arrays
from groundscore.core.arrays import Ints
from groundscore.core.errors import BadValue
from groundscore.files import paths
from groundscore.files.cells import shapes
from groundscore.files.cells.cell_reader import CellReader, is_blank
from groundscore.files.cells.fields import Fields
from groundscore.files.cells.mask_cells import MaskOptions
from groundscore.files.cells.track_cells import TRACK_NAMES, RowTracks, TrackReader, Video, tracks_column
from groundscore.files.cells.track_spellings import check_frames, frame_cells
from groundscore.files.rows import Rows, cells
from groundscore.schemas import tables
from groundscore.scoring.task_kinds import TASKS
from groundscore.sources.photos import Photos

VIDEO_NAMES = {**TRACK_NAMES, "frames": ("frames",), "ignore_frames": ("ignore_frames",)}
_OF_AN_IMAGE = {name: names for name, names in shapes.SHAPE_NAMES.items() if name != "labels"}


def _stated_tasks(fields: Fields) -> pa.Array:
    return pc.utf8_lower(CellReader(fields.rows).names(fields.get("task"), "task"))


def _is_of_videos(task: str) -> bool:
    return task in TASKS and TASKS.get(task).answer == "tracks"


def holds_videos(rows: Rows, mapping: Mapping[str, str]) -> bool:
    """Beside the truth of an image, a column such as `frames` is a tag."""
    fields = Fields(rows, {"task": ("task",), **TRACK_NAMES, **_OF_AN_IMAGE}, mapping)
    if "task" in fields and (stated := _stated_tasks(fields).drop_null().unique().to_pylist()):
        return any(map(_is_of_videos, stated))
    return any(name in fields for name in TRACK_NAMES) and not any(name in fields for name in _OF_AN_IMAGE)


class TrueVideos:
    """One batch's. A sample's image is its first frame, unless it names another."""

    def __init__(self, reader: CellReader, fields: Fields, photos: Photos, masks: MaskOptions) -> None:
        self._reader, self._fields, self._photos = reader, fields, photos
        self._track_reader = TrackReader(reader, masks)
        self._known_frames: dict[str, tuple[str | None, str | None]] = {}  # Many samples share a video.
        self._frames = reader.each(self._cells_of_videos("frames"), "frames", self._names_and_refs)
        self._videos = [_video_of(frames) for frames in self._frames]
        self._tracks: list[RowTracks | None] = [None] * len(reader.rows)
        self._ignored: list[RowTracks | None] = [None] * len(reader.rows)

    def _cells_of_videos(self, field: str) -> list[Any]:
        """A field's cells, but None in the rows that state a task of images."""
        if field not in self._fields:
            return [None] * len(self._reader.rows)
        tasks = _stated_tasks(self._fields).to_pylist()
        given = zip(cells(self._fields.get(field)), tasks, strict=True)
        return [cell if task is None or _is_of_videos(task) else None for cell, task in given]

    def _names_and_refs(self, cell: Any) -> list[tuple[str | None, str | None]] | None:
        """The frames are listed, lie in a folder, or are only counted."""
        if is_blank(cell):
            return None
        if isinstance(cell, int | float) or (isinstance(cell, str) and cell.strip().isdecimal()):
            count = self._reader.number(cell) or 0
            if count < 1 or count % 1:
                raise BadValue(f"{cell} is no number of frames")
            check_frames(int(count))
            return [(None, None)] * int(count)
        beside = self._reader.rows.folder
        base = self._photos.folder or beside
        named = frame_cells(cell, self._photos.files, base, None)
        if isinstance(cell, str):
            named = [paths.relative(one, base) if isinstance(one, str) else one for one in named]
        for one in named:
            if isinstance(one, str) and one not in self._known_frames:
                self._known_frames[one] = self._photos.name_and_ref(one, beside)
        known = self._known_frames
        return [known[one] if isinstance(one, str) else self._photos.name_and_ref(one, beside) for one in named] or None

    def with_first_frames(self, images: dict[str, pa.Array]) -> dict[str, pa.Array]:
        """The image columns, filled in. The samples of one video have the same first frame, and so are one cluster."""
        firsts = [frames[0] if frames else (None, None) for frames in self._frames]
        names, refs = (pa.array(values, tables.TEXT) for values in zip(*firsts, strict=True))
        own = {"image": names, "image_ref": refs, "cluster": pc.coalesce(names, refs)}
        return {name: pc.coalesce(images[name], values) for name, values in own.items()}

    def read(self, size_hw: Ints) -> dict[str, pa.Array]:
        """The columns of frames and tracks. Unknown sizes in `size_hw` (2, n) are filled in from the masks."""
        for video, (height, width) in zip(self._videos, size_hw.T.tolist(), strict=True):
            video.size_hw = height, width
        self._tracks = [tracks and _labelled(tracks) for tracks in self._track_reader.read(self._fields, self._videos)]
        for row, cell in enumerate(self._cells_of_videos("ignore_frames")):
            if not is_blank(cell):
                self._ignored[row] = self._track_reader.read_cell(row, "ignore_frames", [cell], self._videos[row])
        for row, (video, tracks) in enumerate(zip(self._videos, self._tracks, strict=True)):
            size_hw[:, row] = video.size_hw
            if tracks and not video.frames:
                self._reader.faults.add(row, "a video without tracks needs `frames`, as a list or as their number")
        frames = [
            [ref for _, ref in named] if named else [None] * video.frames or None
            for named, video in zip(self._frames, self._videos, strict=True)
        ]
        ignored = [one.masks[0].to_pylist() if one and one.pixels else None for one in self._ignored]
        return {
            "frames": pa.array(frames, tables.TEXTS),
            "tracks": tracks_column(self._tracks),
            "ignore_frames": pa.array(ignored, tables.MASKS),
        }

    def with_targets(self, columns: dict[str, pa.Array]) -> dict[str, pa.Array]:
        """The columns that describe each sample's targets. Their share is the mean over the frames."""
        rows = [row for row, tracks in enumerate(self._tracks) if tracks]
        found = [(tracks, video) for tracks, video in zip(self._tracks, self._videos, strict=True) if tracks]
        own: dict[str, list[Any]] = {
            "labels": [tracks.labels for tracks, _ in found],
            "has_target": [tracks.pixels > 0 for tracks, _ in found],
            "target_count": [len(tracks.labels) for tracks, _ in found],
            "target_share": [
                min(1.0, tracks.pixels / max(1, video.frames * int(np.prod(video.size_hw)))) for tracks, video in found
            ],
        }
        kinds = {name: tables.SAMPLES.field(name).type for name in own}
        return {name: arrays.replace(arrays.typed(columns[name], kinds[name]), rows, own[name]) for name in own}


def _video_of(frames: list[tuple[str | None, str | None]] | None) -> Video:
    names = [paths.stem(name) for name, _ in frames or [] if name]
    return Video(frames=len(frames or []), names=names if frames and len(names) == len(frames) else None)


def _labelled(tracks: RowTracks) -> RowTracks:
    """An object without a label is known by its number, from 1."""
    return replace(tracks, labels=[label or str(number) for number, label in enumerate(tracks.labels, 1)])
