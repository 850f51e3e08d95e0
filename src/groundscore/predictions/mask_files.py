"""Predictions that are nothing but mask files: a folder of `<id>.png`, or the matches of a pattern with `{id}`."""

from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise

import pyarrow as pa

from groundscore.core.errors import InputError, first_few, plural
from groundscore.files import mask_patterns, paths
from groundscore.files.decoded_files import DecodedFiles
from groundscore.files.formats import readers
from groundscore.files.inputs import Files
from groundscore.files.mask_patterns import ARRAY_SUFFIXES, IMAGE_SUFFIXES, MASK_SUFFIXES, MaskFile, MaskPattern
from groundscore.files.media import Media
from groundscore.files.rows import Places, Rows
from groundscore.schemas.names import ROW_SUFFIXES
from groundscore.scoring.benchmark import Benchmark

# Few, since decoding a file is slow and each batch goes to one thread.
_FILES_TO_DECODE_PER_BATCH = 64
_MOST_SAMPLES_PER_BATCH = 8192


def read_mask_files(media: Media, location: str, benchmark: Benchmark, warnings: list[str]) -> Iterator[Rows] | None:
    """A row for each sample that has a mask file; None if the location names rows instead."""
    files = media.files
    if files.is_folder(location):
        return _read_folder(media, location, benchmark, warnings)
    if files.is_file(location):
        return None
    if mask_patterns.is_mask_pattern(location):
        return _read_pattern(media, location, benchmark, warnings)
    if "{id}" in paths.shown(location):
        raise InputError(
            f"{paths.shown(location)}: a path with {{id}} names mask files. End it in: {', '.join(MASK_SUFFIXES)}."
        )
    return None


def _read_folder(media: Media, folder: str, benchmark: Benchmark, warnings: list[str]) -> Iterator[Rows] | None:
    """Images come first, then rows, then arrays: beside either of the others, arrays may be logits or density maps."""
    names, shown = media.files.list(folder, deep=True), paths.shown(folder)
    masks = _ending_in(names, IMAGE_SUFFIXES)
    if masks:
        others = [name for name in names if not name.endswith(IMAGE_SUFFIXES)]
        if any("/" not in name and paths.suffix(name) in (".jsonl", ".parquet") for name in others):
            warnings.append(f"{shown} is read as a folder of masks. To read a file of rows in it, name that.")
        if unread := _arrays_of_samples(others, benchmark):
            warnings.append(
                f"{shown} is read as a folder of mask images, without its {plural(len(unread), 'array file')}. "
                f"To read those instead, name {shown}/{{id}}{paths.suffix(unread[0])}"
            )
    elif not any(paths.suffix(name) in ROW_SUFFIXES for name in names):
        masks = _ending_in(names, ARRAY_SUFFIXES)
    return _batches_by_name(folder, masks, media.decoded) if masks else None


def rows_of_mask_files(folder: str, names: Sequence[str]) -> Iterator[Rows]:
    """A row for each of these files, which are named after their samples."""
    return _batches_by_name(folder, _ending_in(names, MASK_SUFFIXES), None)


def _ending_in(names: Sequence[str], suffixes: tuple[str, ...]) -> list[str]:
    # The first test is the quicker, and passes nearly all. No listing has a hidden file, such as ".png".
    return [name for name in names if name.endswith(suffixes) or paths.suffix(name) in suffixes]


def _id_of(name: str) -> str:
    return name.rpartition(".")[0]


def _arrays_of_samples(names: Sequence[str], benchmark: Benchmark) -> list[str]:
    """The array files that are named after a sample."""
    # A file's name need not be valid text, and is then no id.
    arrays = [name for name in _ending_in(names, ARRAY_SUFFIXES) if name.isprintable()]
    if not arrays:
        return []
    rows = benchmark.rows_of(pa.array(list(map(_id_of, arrays))))
    return [name for name, row in zip(arrays, rows, strict=True) if row >= 0]


@contextmanager
def pointing_to_arrays(files: Files, data: readers.Data, benchmark: Benchmark) -> Iterator[None]:
    """A file such as config.json or loss.png hides the arrays of a folder. If reading it fails, say what to do."""
    try:
        yield
    except InputError as error:
        names = files.list(data, deep=True) if readers.is_location(data) and files.is_folder(data) else []
        arrays = _arrays_of_samples(names, benchmark)
        if not arrays or not any(paths.suffix(name) in (*ROW_SUFFIXES, *IMAGE_SUFFIXES) for name in names):
            raise
        pattern = f"{paths.shown(data)}/{{id}}{paths.suffix(arrays[0])}"
        raise InputError(f"{error} To read only the folder's array files, as masks, name {pattern}") from error


def _read_pattern(media: Media, location: str, benchmark: Benchmark, warnings: list[str]) -> Iterator[Rows]:
    pattern, shown = MaskPattern(media.files, location), paths.shown(location)
    ids_have_slashes = benchmark.tags["sample_id"].str.contains("/", literal=True).any()
    left_out = set(benchmark.left_out["sample_id"])
    present: list[str] = []
    has_matches = False
    for folder in pattern.folders():
        names = pattern.names_in(folder, ids_have_slashes=ids_have_slashes)
        masks = list(pattern.matches(names, (pattern.suffix,)))
        read = {(mask.id, mask.number) for mask in masks}
        # Such a file may be an instance of a sample that has others, so no miss would show that it is left out.
        if unread := [
            mask.name for mask in pattern.matches(names, MASK_SUFFIXES) if (mask.id, mask.number) not in read
        ]:
            warnings.append(f"{shown}: left out {plural(len(unread), 'file')} of another type: {first_few(unread)}")
        present += names[:3]
        has_matches |= bool(masks)
        yield from _batches(folder, _by_sample(folder, masks, left_out), media.decoded)
    if not has_matches:
        examples = f" The folder has files such as {', '.join(present[:3])}." if present else ""
        raise InputError(f"no file matches {shown}.{examples} Check the pattern.")


def _by_sample(folder: str, masks: list[MaskFile], left_out: set[str]) -> list[list[MaskFile]]:
    """Each sample's files, in the order of their numbers."""
    samples: dict[str, list[MaskFile]] = {}
    for mask in masks:
        samples.setdefault(mask.id, []).append(mask)
    for instances in samples.values():
        instances.sort(key=lambda mask: mask.number or 0)
        for one, other in pairwise(instances):
            if one.number == other.number and one.id not in left_out:
                raise InputError(
                    f'{paths.shown(folder)}: {one.name} and {other.name} are both the same mask of id "{one.id}". '
                    "Keep one of the two files."
                )
    return list(samples.values())


def _parts(paths_of_samples: list[str], known: Container[str]) -> Iterator[slice]:
    """Files that an earlier run decoded cost little, so a part may hold many of them."""
    to_decode = [place for place, path in enumerate(paths_of_samples) if path not in known]
    starts = {*to_decode[_FILES_TO_DECODE_PER_BATCH::_FILES_TO_DECODE_PER_BATCH]}
    starts.update(range(0, len(paths_of_samples), _MOST_SAMPLES_PER_BATCH))
    return (slice(*bounds) for bounds in pairwise([*sorted(starts), len(paths_of_samples)]))


def _batches_by_name(folder: str, names: list[str], decoded: DecodedFiles | None) -> Iterator[Rows]:
    """Of files that are each named after their sample."""
    as_paths = list(map(_as_path, names))
    for part in _parts(as_paths, decoded.unchanged_in(folder) if decoded else ()):
        columns = {"id": list(map(_id_of, names[part])), "mask": [{"path": path} for path in as_paths[part]]}
        yield Rows(columns, Places(folder, "file", names[part]), folder)


def _batches(folder: str, samples: list[list[MaskFile]], decoded: DecodedFiles | None) -> Iterator[Rows]:
    names = [masks[0].name for masks in samples]
    for part in _parts(list(map(_as_path, names)), decoded.unchanged_in(folder) if decoded else ()):
        columns = {"id": [masks[0].id for masks in samples[part]], "mask": list(map(_mask_cell, samples[part]))}
        yield Rows(columns, Places(folder, "file", names[part]), folder)


def _mask_cell(masks: list[MaskFile]) -> dict[str, str] | list[dict[str, str]]:
    """Numbered files are listed as instances, even where there is only one."""
    cells = [{"path": _as_path(mask.name)} for mask in masks]
    return cells[0] if masks[0].number is None else cells


def _as_path(name: str) -> str:
    """Without the dot, a name that starts with ~ would be taken for a home folder."""
    return f"./{name}"
