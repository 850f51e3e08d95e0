"""Batches of RLE masks. Every mask overlap in groundscore is computed here.

The kernels are imported where they are called, and only if there is text to work on, so that a job without masks
never loads numba.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from groundscore.core import arrays, limits
from groundscore.core.arrays import Bools, Bytes, Floats, Ints
from groundscore.core.errors import BadValue
from groundscore.core.threads import CORES, in_worker
from groundscore.schemas.tables import RLE

_BYTES_WORTH_A_THREAD = 2**19


class Mask(NamedTuple):
    """One mask: COCO compressed RLE and its size."""

    height: int
    width: int
    counts: bytes


def is_possible_size(height: int, width: int) -> bool:
    return min(height, width) >= 1 and max(height, width) <= limits.IMAGE_SIDE and height * width <= limits.MASK_PIXELS


def check_size(height: int, width: int) -> None:
    if height < 1 or width < 1:
        raise BadValue(f"a size of {width} x {height} has no pixels")
    if not is_possible_size(height, width):
        raise BadValue(
            f"a size of {width} x {height} is past the limit of {limits.MASK_PIXELS:,} pixels "
            f"and {limits.IMAGE_SIDE:,} a side"
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class Masks:
    """Masks that stay in their Arrow buffers. Selecting and reordering them copies no RLE.

    The text of mask i is `buffers[buffer_numbers[i]][starts[i]:stops[i]]`. A mask without text is corrupt.
    """

    buffers: tuple[Bytes, ...]
    buffer_numbers: Ints
    starts: Ints
    stops: Ints
    heights: Ints
    widths: Ints
    # (n, 5): areas and boxes, once they are known. Validating finds them, so most masks are never measured again.
    extents: Ints | None = None

    @classmethod
    def from_arrow(cls, column: pa.Array | pa.ChunkedArray, heights: Ints, widths: Ints) -> "Masks":
        """A null, and a mask of an impossible size, counts as corrupt."""
        buffer_numbers, starts, stops = np.zeros((3, len(column)), np.int64)
        buffers: list[Bytes] = []
        row = 0
        for chunk in column.chunks if isinstance(column, pa.ChunkedArray) else [column]:
            rows = slice(row, row + len(chunk))
            if chunk.null_count < len(chunk):
                text, offsets = arrays.bytes_and_offsets(chunk)
                buffer_numbers[rows] = len(buffers)
                starts[rows], stops[rows] = offsets[:-1], offsets[1:]
                if chunk.null_count:
                    stops[rows] = np.where(arrays.present(chunk), offsets[1:], offsets[:-1])
                buffers.append(text)
            row += len(chunk)
        heights, widths = np.asarray(heights, np.int64), np.asarray(widths, np.int64)
        possible = (np.minimum(heights, widths) > 0) & (np.maximum(heights, widths) <= limits.IMAGE_SIDE)
        possible &= heights * widths <= limits.MASK_PIXELS
        if not arrays.is_all(possible):
            stops = np.where(possible, stops, starts)
            heights, widths = np.where(possible, heights, 1), np.where(possible, widths, 1)
        return cls(
            buffers=tuple(buffers),
            buffer_numbers=buffer_numbers,
            starts=starts,
            stops=stops,
            heights=heights,
            widths=widths,
        )

    @classmethod
    def of(cls, masks: Sequence[Mask]) -> "Masks":
        heights, widths, texts = zip(*masks, strict=True) if masks else ((), (), ())
        return cls.from_arrow(pa.array(texts, RLE), np.array(heights, np.int64), np.array(widths, np.int64))

    @classmethod
    def of_small_planes(cls, planes: Bools) -> "Masks":
        """Dense masks (n, height, width) in one go. For large ones, `rle.from_dense` is quicker."""
        from groundscore.geometry.dense_kernels import encode_planes

        count, height, width = planes.shape
        most_runs = np.full(count, height * width + 1)
        text, offsets = _room_for_text(most_runs)
        encode_planes(np.ascontiguousarray(planes).view(np.uint8), _room_for_edges(most_runs), text, offsets)
        column = _as_column(text[: offsets[-1]].copy(), offsets)
        return cls.from_arrow(column, np.full(count, height), np.full(count, width))

    @classmethod
    def filled(cls, boxes_xyxy: Floats, heights: Ints, widths: Ints) -> "Masks":
        """Each box (n, 4) as a mask: edges are rounded half up, then clipped."""
        if not len(boxes_xyxy):
            return cls.of([])
        from groundscore.geometry import kernels

        heights, widths = np.ascontiguousarray([heights, widths], np.int64)
        limit = np.stack([widths, heights, widths, heights], axis=1)
        corners = np.clip(np.floor(boxes_xyxy + 0.5), 0, limit).astype(np.int64, order="C")
        most_runs = 2 * np.maximum(corners[:, 2] - corners[:, 0], 0) + 2
        text, offsets = _room_for_text(most_runs)
        kernels.fill(
            boxes_xyxy=corners,
            heights=heights,
            widths=widths,
            edges=_room_for_edges(most_runs),
            out_text=text,
            out_offsets=offsets,
        )
        return cls.from_arrow(_as_column(text[: offsets[-1]].copy(), offsets), heights, widths)

    @classmethod
    def empty(cls, heights: Ints, widths: Ints) -> "Masks":
        return cls.filled(np.zeros((len(heights), 4)), heights, widths)

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: Ints | Bools | slice) -> "Masks":
        places = np.arange(*rows.indices(len(self))) if isinstance(rows, slice) else rows
        if places.dtype == bool:
            if len(places) == len(self) and arrays.is_all(places):
                return self
            places = np.arange(len(self))[places]
        return Masks(
            buffers=self.buffers,
            buffer_numbers=self.buffer_numbers[places],
            starts=self.starts[places],
            stops=self.stops[places],
            heights=self.heights[places],
            widths=self.widths[places],
            extents=None if self.extents is None else self.extents.take(places, axis=0),
        )

    @property
    def text_lengths(self) -> Ints:
        return self.stops - self.starts

    def replace(self, rows: Ints | Bools, masks: "Masks") -> "Masks":
        """These masks, with `masks` at `rows`."""
        if not len(masks):
            return self

        def replaced(values: Ints, new_values: Ints) -> Ints:
            values = values.copy()
            values[rows] = new_values
            return values

        return Masks(
            buffers=self.buffers + masks.buffers,
            buffer_numbers=replaced(self.buffer_numbers, masks.buffer_numbers + len(self.buffers)),
            starts=replaced(self.starts, masks.starts),
            stops=replaced(self.stops, masks.stops),
            heights=replaced(self.heights, masks.heights),
            widths=replaced(self.widths, masks.widths),
            extents=None if self.extents is None or masks.extents is None else replaced(self.extents, masks.extents),
        )

    def to_arrow(self) -> pa.Array:
        return _as_column(*self._end_to_end())

    def to_list(self) -> list[Mask]:
        return list(map(Mask, self.heights.tolist(), self.widths.tolist(), self.to_arrow().to_pylist()))

    def measured(self) -> "Masks":
        """The same masks, with their `extents`."""
        if self.extents is not None:
            return self
        extents = np.zeros((len(self), 5), np.int64)
        extents[:, 0] = -1

        def measure(rows: Ints) -> None:
            from groundscore.geometry import kernels

            starts, stops, out = self.starts[rows], self.stops[rows], np.zeros((len(rows), 5), np.int64)
            kernels.measure(
                text=self._buffer_of(rows[0]),
                starts=starts,
                stops=stops,
                heights=self.heights[rows],
                widths=self.widths[rows],
                edges=_room_for_edges(stops - starts),
                out=out,
            )
            extents[rows] = out

        lengths = self.text_lengths
        _on_all_cores(measure, _grouped(lengths > 0, self.buffer_numbers), lengths)
        return replace(self, extents=extents)

    def measure(self) -> tuple[Ints, Ints]:
        """Areas (n), -1 where corrupt, and the xyxy boxes (n, 4) around the masks, 0 where empty."""
        extents = np.array(self.measured().extents)
        return extents[:, 0], extents[:, 1:]

    def valid(self) -> Bools:
        """Whether each mask is well-formed RLE whose runs cover its canvas exactly."""
        return self.measure()[0] >= 0

    def overlap(self, other: "Masks") -> tuple[Ints, Ints]:
        """The pixels in each pair's intersection and union; -1 where a mask is corrupt or the sizes differ."""
        comparable = self._comparable_with(other)
        shared, union = np.full((2, len(self)), -1, np.int64)

        def compare(rows: Ints) -> None:
            from groundscore.geometry import kernels

            a, b = (self, other) if len(rows) == len(self) else (self[rows], other[rows])
            out = np.empty((len(rows), 2), np.int64)
            kernels.overlap(
                a_text=a._buffer_of(0),
                a_starts=a.starts,
                a_stops=a.stops,
                a_edges=_room_for_edges(a.text_lengths),
                b_text=b._buffer_of(0),
                b_starts=b.starts,
                b_stops=b.stops,
                b_edges=_room_for_edges(b.text_lengths),
                pixels=a.heights * a.widths,
                out=out,
            )
            shared[rows], union[rows] = out.T

        buffer_pairs = self.buffer_numbers * len(other.buffers) + other.buffer_numbers
        _on_all_cores(compare, _grouped(comparable, buffer_pairs), self.text_lengths)
        return shared, union

    def intersection(self, other: "Masks") -> Ints:
        return self.overlap(other)[0]

    def union(self, other: "Masks") -> "Masks":
        """Each pair's union; corrupt where a mask is corrupt or the sizes differ."""
        if len(self) != len(other):
            raise ValueError("masks are united in pairs")
        pairs = self[np.arange(len(self)).repeat(2)].replace(np.arange(1, 2 * len(self), 2), other)
        return pairs._united(np.full(len(self), 2))

    def unite(self, counts: Ints, heights: Ints, widths: Ints) -> "Masks":
        """One mask for each run of `counts[i]` consecutive masks; an empty one where that is 0."""
        masks, several = self, counts > 1
        if several.any():
            united = self[several.repeat(counts)]._united(counts[several])
            masks = self[arrays.offsets(counts)[:-1][counts > 0]].replace(several[counts > 0], united)
        return masks if counts.all() else Masks.empty(heights, widths).replace(counts > 0, masks)

    def _united(self, counts: Ints) -> "Masks":
        """As `unite`, where each run has at least two masks."""
        if not len(counts):
            return self
        from groundscore.geometry import kernels

        bounds = arrays.offsets(counts)
        heights, widths = self.heights[bounds[:-1]], self.widths[bounds[:-1]]
        differs = (self.heights != heights.repeat(counts)) | (self.widths != widths.repeat(counts))
        text, offsets = self._end_to_end()
        most_runs = np.diff(offsets[bounds]) + 2 * counts
        out_text, out_offsets = _room_for_text(most_runs)
        kernels.unite(
            text=text,
            offsets=offsets,
            bounds=bounds,
            pixels=np.where(np.logical_or.reduceat(differs, bounds[:-1]), -1, heights * widths),  # No runs fill -1.
            room=np.empty((2, most_runs.max()), np.int32),
            ends=np.empty(counts.max() + 1, np.int64),
            out_text=out_text,
            out_offsets=out_offsets,
        )
        return Masks.from_arrow(_as_column(out_text[: out_offsets[-1]].copy(), out_offsets), heights, widths)

    def _buffer_of(self, row: int) -> Bytes:
        return self.buffers[int(self.buffer_numbers[row])]

    def _comparable_with(self, other: "Masks") -> Bools:
        """The pairs whose masks both have text, and are of one size."""
        if len(self) != len(other):
            raise ValueError("masks are compared in pairs")
        same_size: Bools = (self.heights == other.heights) & (self.widths == other.widths)
        return same_size & (self.text_lengths > 0) & (other.text_lengths > 0)

    def _end_to_end(self) -> tuple[Bytes, Ints]:
        """All the text in one buffer, and its offsets (n + 1). It is copied unless it fills one buffer in order."""
        lengths = self.text_lengths
        offsets = arrays.offsets(lengths)
        if len(self.buffers) == 1 and len(self.buffers[0]) == offsets[-1] and (self.starts == offsets[:-1]).all():
            return self.buffers[0], offsets
        text = np.frombuffer(pa.allocate_buffer(offsets[-1]), np.uint8)
        for rows in _grouped(lengths > 0, self.buffer_numbers):
            from groundscore.geometry import kernels

            kernels.copy(
                text=self._buffer_of(rows[0]),
                starts=self.starts[rows],
                stops=self.stops[rows],
                out_text=text,
                out_starts=offsets[rows],
            )
        return text, offsets


def _grouped(wanted: Bools, keys: Ints) -> list[Ints]:
    """The wanted rows, in groups of equal keys. A kernel reads one buffer, so it is called once for each group."""
    (rows,) = wanted.nonzero()
    if not len(rows):
        return []
    if arrays.is_all(keys == keys[0]):
        return [rows]
    rows = rows[np.argsort(keys[rows], kind="stable")]
    return np.split(rows, np.flatnonzero(np.diff(keys[rows])) + 1)


def _on_all_cores(work: Callable[[Ints], None], groups: list[Ints], text_lengths: Ints) -> None:
    """Call `work` on each group of rows, or on parts of it side by side if it holds much text."""
    for rows in groups:
        reached = text_lengths[rows].cumsum()
        threads = min(CORES, int(reached[-1]) // _BYTES_WORTH_A_THREAD)
        if threads < 2 or in_worker():
            work(rows)
            continue
        cuts = np.searchsorted(reached, reached[-1] * np.arange(1, threads) // threads)
        first, *others = (part for part in np.split(rows, cuts) if len(part))
        with ThreadPoolExecutor(threads - 1) as pool:
            running = [pool.submit(work, part) for part in others]
            work(first)
            for future in running:
                future.result()


def _room_for_edges(most_runs: Ints) -> npt.NDArray[np.int32]:
    """Enough for any one of the masks. A run takes at least one character, so their lengths will do too."""
    return np.empty(most_runs.max(initial=0) + 2, np.int32)


def _room_for_text(most_runs: Ints) -> tuple[Bytes, Ints]:
    """Enough for all the masks, and their offsets."""
    return np.empty(most_runs.sum() * limits.CHARACTERS_PER_RUN, np.uint8), np.zeros(len(most_runs) + 1, np.int64)


def _as_column(text: Bytes, offsets: Ints) -> pa.Array:
    return pa.Array.from_buffers(RLE, len(offsets) - 1, [None, pa.py_buffer(offsets), pa.py_buffer(text)])
