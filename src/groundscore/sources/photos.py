"""The images that truth rows name or embed: their refs, and their sizes where no row states them."""

import posixpath
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from groundscore.core import arrays
from groundscore.core.arrays import Ints
from groundscore.core.errors import BadValue, InputError
from groundscore.files import paths
from groundscore.files.cells.cell_reader import CellReader, as_list, as_text, is_blank, is_text
from groundscore.files.cells.fields import Fields
from groundscore.files.decoded_files import DecodedFiles, PhotoSizes
from groundscore.files.inputs import Files, list_files
from groundscore.files.media import STORED, stored_ref
from groundscore.files.rows import cells
from groundscore.geometry.masks import check_size
from groundscore.schemas import tables

# Each costs a file's opening, and rotated photos come in numbers.
_MOST_FRAMES_TO_CHECK = 2000
# Scoring needs no photos, so they are often all absent. After so many, one listing is quicker than asking for each.
_MOST_ABSENT_PHOTOS = 100
# In place of a folder among the decoded files, since a ref needs none.
_BY_REF = ""


@dataclass(frozen=True)
class Photos:
    """Reads the image columns of one benchmark, and remembers the sizes that it has looked up."""

    files: Files
    folder: str | None  # Where the images are, if not beside the annotations.
    on_embedded: Callable[[str, bytes], None]
    decoded: DecodedFiles | None = None
    _sizes: dict[str, tuple[int, int]] = field(default_factory=dict)
    _folders: dict[str, bool] = field(default_factory=dict)
    _frames_checked: set[str] = field(default_factory=set)
    _absent: set[str] = field(default_factory=set)
    _listings: dict[str, set[str]] = field(default_factory=dict)

    def name_and_ref(self, cell: Any, beside: str) -> tuple[str | None, str | None]:
        """An image's name as the user wrote it, and the ref by which it is found again."""
        data, name = (cell.get("bytes"), cell.get("path")) if isinstance(cell, dict) else (None, cell)
        if isinstance(name, bytes):
            data, name = name, None
        name = None if is_blank(name) else (as_text(name) or "").strip().replace("\\", "/")
        if isinstance(data, bytes) and data:
            ref = stored_ref(data)
            self.on_embedded(ref, data)
            return name, ref
        if name is None or name.startswith(("http://", "https://")):
            return name, name
        # A path that is absolute was written on another machine if the user names the images' folder.
        elsewhere = self.folder and re.match(r"/|[A-Za-z]:/", name)
        location = paths.resolve(paths.name(name) if elsewhere else name, self.folder or beside)
        return name if paths.is_url(name) else posixpath.normpath(name), self.files.portable(location)

    def _names_refs_clusters(self, reader: CellReader, column: Any) -> tuple[pa.Array, pa.Array, pa.Array]:
        """Each image's name, ref and cluster."""
        beside = reader.rows.folder
        # Many samples share an image, so each path is looked at once.
        encoded = column.dictionary_encode() if is_text(column) else None
        if encoded is None:
            described = reader.each(column, "image", lambda cell: self.name_and_ref(cell, beside))
        elif (folder := self._portable_folder(beside)) is not None and _are_plain(encoded.dictionary):
            names = column.cast(tables.TEXT)
            return names, pc.binary_replace_slice(names, 0, 0, folder), names
        else:
            described = [self.name_and_ref(cell, beside) for cell in encoded.dictionary.to_pylist()]
        pairs = [pair or (None, None) for pair in described]
        names = pa.array([name for name, _ in pairs], tables.TEXT)
        refs = pa.array([ref for _, ref in pairs], tables.TEXT)
        clusters = pa.array([_cluster(name, ref) for name, ref in pairs], tables.TEXT)
        if encoded is not None:
            names, refs, clusters = (values.take(encoded.indices) for values in (names, refs, clusters))
        return names, refs, clusters

    def _portable_folder(self, beside: str) -> str | None:
        """What precedes a plain name in its ref. None if that depends on the name, which may lead into the project."""
        folder = paths.resolve(".", self.folder or beside).rstrip("/") + "/"
        holds_the_project = self.files.absolute(".").startswith(folder)
        return None if holds_the_project else self.files.portable(folder + "x")[:-1]

    def read(self, reader: CellReader, fields: Fields) -> dict[str, pa.Array]:
        """The columns that say which images a sample has. No image is opened."""
        column, beside, count = fields.get("image"), reader.rows.folder, len(reader.rows)
        if column is None:
            names = refs = clusters = arrays.nulls(count, tables.TEXT)
        else:
            names, refs, clusters = self._names_refs_clusters(reader, column)

        def further(cell: Any) -> list[str | None] | None:
            return [self.name_and_ref(item, beside)[1] for item in as_list(cell) or [] if not is_blank(item)] or None

        stored_frame = fields.get("_stored_frame")
        return {
            "image": names,
            "image_ref": refs,
            "cluster": clusters,
            "images": reader.column(fields.get("images"), "images", further, tables.TEXTS),
            "stored_frame": arrays.nulls(count, pa.bool_()) if stored_frame is None else stored_frame,
        }

    def fill_sizes(self, reader: CellReader, fields: Fields, refs: pa.Array, size_hw: Ints) -> None:
        """Take unknown sizes from the headers of the images that are at hand."""
        rows = np.flatnonzero((size_hw[0] == 0) & arrays.present(refs))
        if not len(rows):
            return
        sizes = []
        for row, ref in zip(rows.tolist(), refs.take(rows).to_pylist(), strict=True):
            try:
                if ref not in self._sizes:
                    self._sizes[ref] = self._size_hw(ref, fields, row)
            except BadValue as error:
                reader.faults.add(row, f"image {ref}: {error}")
            sizes.append(self._sizes.get(ref, (0, 0)))
        size_hw[:, rows] = np.array(sizes).T

    def frame_warnings(self, fields: Fields, columns: dict[str, pa.Array], size_hw: Ints) -> list[str]:
        """Warn of the first photo whose stored frame fits the truth's size while its displayed one does not."""
        refs = columns["image_ref"]
        doubtful = (size_hw[0] != size_hw[1]) & arrays.present(refs) & ~arrays.bools(columns["stored_frame"])
        if len(self._frames_checked) >= _MOST_FRAMES_TO_CHECK:
            return []
        rows = np.flatnonzero(doubtful)
        encoded = refs.take(rows).dictionary_encode()
        firsts = rows[np.unique(encoded.indices, return_index=True)[1]]
        for row, ref in zip(firsts.tolist(), encoded.dictionary[:_MOST_FRAMES_TO_CHECK].to_pylist(), strict=False):
            if len(self._frames_checked) >= _MOST_FRAMES_TO_CHECK:
                break
            if ref in self._frames_checked:
                continue
            self._frames_checked.add(ref)
            with suppress(BadValue, InputError):  # The score needs no image here, so a bad one is no fault.
                if not ref.startswith(STORED) and not self._may_be_on_disk(ref):
                    continue
                displayed, stored = self._sizes_wh(ref, fields, row)
                if displayed == (0, 0):
                    self._absent.add(ref)
                if displayed != stored and stored == (size_hw[1, row], size_hw[0, row]):
                    return [
                        f"{fields.rows.places[row]}: the image has an EXIF rotation, yet the truth's size fits only "
                        "its stored frame, so that frame is used. Predictions must be in it too."
                    ]
        return []

    def _may_be_on_disk(self, ref: str) -> bool:
        folder, _, name = ref.rpartition("/")
        if folder not in self._folders:
            location = self.files.absolute(folder)
            self._folders[folder] = not paths.is_url(location) and self.files.is_folder(location)
        if not self._folders[folder] or len(self._absent) < _MOST_ABSENT_PHOTOS:
            return self._folders[folder]
        if folder not in self._listings:
            self._listings[folder] = {name.casefold() for name in list_files(self.files.absolute(folder), deep=False)}
        return name.casefold() in self._listings[folder]

    def _sizes_wh(self, ref: str, fields: Fields, row: int) -> tuple[tuple[int, int], tuple[int, int]]:
        """An image's size as displayed and as stored; zeros if the image is not at hand."""
        file = self.decoded.unchanged_in(_BY_REF).get(ref) if self.decoded else None
        if self.decoded and file and isinstance(file.content, PhotoSizes):
            self.decoded.reuse(_BY_REF, {ref: file})
            return file.content.displayed_wh, file.content.stored_wh

        if ref.startswith(STORED):
            (cell,) = cells(fields.get("image")[row : row + 1])  # type: ignore[index]
            data = cell.get("bytes") if isinstance(cell, dict) else cell
            if isinstance(data, bytes):
                return _sizes_in_header(data)
        elif not ref.startswith(("http://", "https://")) and self.files.is_file(location := self.files.absolute(ref)):
            with self.files.open(location, header_only=True) as opened:
                sizes = _sizes_in_header(opened)
            if self.decoded:
                self.decoded.add(_BY_REF, ref, location, PhotoSizes(*sizes))
            return sizes
        return (0, 0), (0, 0)

    def _size_hw(self, ref: str, fields: Fields, row: int) -> tuple[int, int]:
        (width, height), _ = self._sizes_wh(ref, fields, row)
        if width or height:
            check_size(height, width)
        return height, width


def _sizes_in_header(image: bytes | IO[bytes]) -> tuple[tuple[int, int], tuple[int, int]]:
    """Pillow is loaded only once there is an image at hand."""
    from groundscore.geometry.images import sizes_wh

    return sizes_wh(image)


def _cluster(name: str | None, ref: str | None) -> str | None:
    """What the samples of one image share: the digest of an embedded image, else its name."""
    return ref.removeprefix(STORED) if ref and ref.startswith(STORED) else name


def _are_plain(names: pa.Array) -> bool:
    """Whether all are relative paths that normalising would leave as they are."""
    return bool(pc.all(pc.match_substring_regex(names, r"^(\w[\w .-]*/)*\w([\w .-]*\w)?$")).as_py())
