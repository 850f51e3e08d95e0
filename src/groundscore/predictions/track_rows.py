"""Predicted tracks: reading them from rows, and checking them against what the benchmark's protocol can match."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from groundscore.core import arrays
from groundscore.core.arrays import Ints
from groundscore.core.errors import first_few, plural
from groundscore.files import paths
from groundscore.files.cells import shapes
from groundscore.files.cells.cell_reader import CellReader
from groundscore.files.cells.fields import Fields
from groundscore.files.cells.mask_cells import MaskOptions
from groundscore.files.cells.track_cells import TRACK_NAMES, RowTracks, TrackReader, Video, tracks_column
from groundscore.files.media import STORED
from groundscore.predictions.draft import Draft
from groundscore.schemas import tables
from groundscore.scoring.benchmark import Benchmark
from groundscore.scoring.protocols import Protocol

_NAMES_OF_TRACKS = (*TRACK_NAMES["tracks"], "prediction_masks", "segmentations")
# Every name under which a video's masks may come, with the field that it stands for.
TRACK_FIELD_OF_NAME = dict.fromkeys((*_NAMES_OF_TRACKS, *shapes.SHAPE_NAMES["mask"]), "tracks") | {
    "label_maps": "label_maps"
}


def has_videos(benchmark: Benchmark) -> bool:
    return any(kind.answer == "tracks" for kind in benchmark.tasks.values())


def track_field_names(benchmark: Benchmark) -> dict[str, tuple[str, ...]]:
    """The fields that videos add. Where there are only videos, a list of masks is one for each frame."""
    if not has_videos(benchmark):
        return {}
    if all(kind.answer == "tracks" for kind in benchmark.tasks.values()):
        return TRACK_NAMES | {"tracks": (*_NAMES_OF_TRACKS, *shapes.SHAPE_NAMES["mask"]), "mask": ()}
    return TRACK_NAMES | {"tracks": _NAMES_OF_TRACKS}


def add_tracks(
    reader: CellReader, fields: Fields, draft: Draft, benchmark: Benchmark, samples: Ints, masks: MaskOptions
) -> None:
    """Add the tracks to the draft, with their size and form."""
    videos = _videos(benchmark, samples)
    found = TrackReader(reader, masks).read(fields, videos)
    for row, (tracks, true_labels) in enumerate(zip(found, benchmark.take("labels", samples).to_pylist(), strict=True)):
        if tracks and (problem := _matching_problem(tracks.labels, true_labels or [], benchmark.protocol)):
            reader.faults.add(row, f"tracks: {problem}")
    columns = draft.columns
    columns["tracks"] = tracks_column(found)
    columns["scores"] = pc.coalesce(columns["scores"], _own_scores(reader, found))
    shapes.check_one_each(reader, columns["scores"], "scores", arrays.lengths(columns["tracks"]))
    rows = [row for row, tracks in enumerate(found) if tracks]
    read = [(tracks, video) for tracks, video in zip(found, videos, strict=True) if tracks and video]
    for side, name in enumerate(("height", "width")):
        sides = pa.array([video.size_hw[side] or None for _, video in read], pa.int32())
        columns[name] = arrays.replace(columns[name], rows, sides)
    forms = pa.array([tracks.form for tracks, _ in read], tables.TEXT)
    columns["mask_form"] = arrays.replace(columns["mask_form"], rows, forms)


def _own_scores(reader: CellReader, found: list[RowTracks | None]) -> pa.Array:
    """The scores that stand inside the tracks."""
    lists: list[list[float | None] | None] = [None] * len(found)
    for row, tracks in enumerate(found):
        if tracks and any(score is not None for score in tracks.scores):
            if None in tracks.scores:
                reader.faults.add(row, "tracks: only some have a score. Give one to each, or to none")
            else:
                lists[row] = tracks.scores
    return pa.array(lists, tables.NUMBERS)


def _videos(benchmark: Benchmark, samples: Ints) -> list[Video | None]:
    videos: list[Video | None] = [None] * len(samples)
    frames, tasks = benchmark.take("frames", samples), benchmark.take("task", samples).to_pylist()
    protocol = benchmark.protocol
    for row in np.flatnonzero(benchmark.answered_with("tracks", samples)).tolist():
        refs = frames[row].as_py() or []
        names: list[str | None] = [paths.stem(ref) for ref in refs if ref and not ref.startswith(STORED)]
        if names and protocol.skips_end_frames:
            names[0] = names[-1] = None
        size_hw = int(benchmark.heights[samples[row]]), int(benchmark.widths[samples[row]])
        videos[row] = Video(
            frames=len(refs),
            size_hw=size_hw,
            names=names if len(names) == len(refs) else None,
            tells_objects_apart=protocol.track_matching != "united" or benchmark.tasks[tasks[row]].wants_every_object,
            # DAVIS's toolkit takes each number up to the highest for a proposal.
            counts_absent_numbers=protocol.most_tracks is not None,
        )
    return videos


def _matching_problem(labels: list[str | None], true_labels: list[str], protocol: Protocol) -> str | None:
    if protocol.most_tracks and len(labels) > protocol.most_tracks:
        return f"it has {len(labels):,} objects, and {protocol.name} allows {protocol.most_tracks}. Keep the best ones"
    if protocol.track_matching != "by-label" or not labels or not true_labels:
        return None
    objects = f"the video has {plural(len(true_labels), 'object')} ({first_few(true_labels)})"
    if None in labels:
        if any(labels) or len(labels) != len(true_labels):
            return f"it has {plural(len(labels), 'track')}, but {objects}. Give one for each, or label them all"
    elif others := [label for label in labels if label and label not in true_labels]:
        return f"it has an object {others[-1]}, but {objects}. Number the objects as the truth does"
    elif len(set(labels)) < len(labels):
        return "two of them have the same label. Give one track for each object"
    return None
