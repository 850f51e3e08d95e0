"""Excluding and tagging single samples, by writing to a benchmark's `exclude` and `tags` files.

A note is about a sample, so a subset without such a file of its own uses its parent's. The scores follow with the
next run.
"""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from typing import Literal

from filelock import FileLock

from groundscore.core.errors import InputError, excerpt, unknown
from groundscore.files import id_lists, paths
from groundscore.files.inputs import Files
from groundscore.files.rows import ID_NAMES, column_name
from groundscore.files.text_edits import TextFile
from groundscore.project import note_files
from groundscore.project.note_checks import check_next_run
from groundscore.project.project import Project
from groundscore.schemas.names import tag_name
from groundscore.sources.tag_files import read_tag_file

Key = Literal["exclude", "tags"]
Tags = dict[str, dict[str, str]]
Check = Callable[[str], None]  # Raises if the file at this path should not take the place of the user's.

_LOCK = ".groundscore-notes.lock"
_WAIT_S = 30
_NEW_FILES: dict[Key, tuple[str, str, str]] = {
    "exclude": ("excluded", ".txt", '# Ids to leave out, one a line. A reason may follow, after " # ".\n'),
    "tags": ("tags", ".csv", "id\n"),
}


@dataclass(frozen=True)
class Notes:
    """What the files say now, which the store may not have caught up with. A subset's include its parent's."""

    excluded: list[str]
    tags: Tags  # By id, then by tag.
    exclude_file: str | None  # The names to show.
    tags_file: str | None


def read_notes(project: Project, benchmark: str) -> Notes:
    excluding, tagging = _files(project, benchmark, "exclude"), _files(project, benchmark, "tags")
    tags: Tags = {}
    for file in reversed(tagging):
        for sample_id, values in _tags_in(file).items():
            tags.setdefault(sample_id, {}).update(values)
    return Notes(
        excluded=list(dict.fromkeys(one for file in reversed(excluding) for one in _ids_in(file))),
        tags=tags,
        exclude_file=paths.shown(excluding[0]) if excluding else None,
        tags_file=paths.shown(tagging[0]) if tagging else None,
    )


def files_of(project: Project, benchmark: str) -> list[str]:
    """All files of notes that apply to the benchmark."""
    return [*_files(project, benchmark, "exclude"), *_files(project, benchmark, "tags")]


def set_excluded(project: Project, benchmark: str, sample_id: str, excluded: bool) -> str:
    """Returns the name of the file. Load the project again afterwards, since it may have gained a key."""
    with _locked(project) as project:
        files = _files(project, benchmark, "exclude")
        _check_id(sample_id, project)
        listing = [file for file in files if sample_id in _ids_in(file)]
        if excluded == bool(listing):  # It is so already.
            return paths.shown([*listing, *files, project.file][0])
        if excluded:
            with _file_for(project, benchmark, "exclude", files) as (file, try_out):
                _change_list(file, sample_id, try_out, excluded=True)
            return paths.shown(file)
        for file in listing:
            _change_list(file, sample_id, lambda _: None, excluded=False)
        return paths.shown(listing[0])


def set_tag(project: Project, benchmark: str, sample_id: str, tag: str, value: str | None) -> str:
    """None or blank text removes the value. Otherwise as `set_excluded`."""
    tag, value = column_name(tag), (value or "").strip() or None
    with _locked(project) as project:
        files = _files(project, benchmark, "tags")
        _check_id(sample_id, project)
        holding = [file for file in files if tag in read_tag_file(Files(), file, []).columns[1:]]
        if not holding:
            _check_new_tag(tag)
        if value is None and not any(tag in _tags_in(file).get(sample_id, {}) for file in holding):
            return paths.shown([*holding, *files, project.file][0])
        with _file_for(project, benchmark, "tags", holding or files) as (file, try_out):
            _change_tags(file, sample_id, tag, value, try_out)
        return paths.shown(file)


def _files(project: Project, benchmark: str, key: Key) -> list[str]:
    """The benchmark's own file first, then its parents'."""
    if benchmark not in project.benchmarks:
        raise unknown("benchmark", benchmark, project.benchmarks, where=project.shown)
    named = (getattr(project.benchmarks[name], key) for name in project.ancestry(benchmark))
    return [paths.resolve(path, project.root) for path in named if path]


def _ids_in(file: str) -> list[str]:
    return id_lists.read_ids(Files(), file, [])


def _tags_in(file: str) -> Tags:
    tags = {}
    for row in read_tag_file(Files(), file, []).iter_rows(named=True):
        sample_id = row.pop("sample_id")
        if values := {tag: value for tag, value in row.items() if value is not None}:
            tags[sample_id] = values
    return tags


@contextmanager
def _locked(project: Project) -> Iterator[Project]:
    """The project as it is once the lock is held, since another writer may have added a key."""
    if paths.is_url(project.file):
        raise InputError(f"{project.shown} is not on this machine, so notes cannot be written for it.")
    try:
        with FileLock(f"{project.root}/{_LOCK}", timeout=_WAIT_S):
            yield Project(project.file)
    except OSError as error:
        raise InputError(f"the note could not be written: {error}") from error


def _check_id(sample_id: str, project: Project) -> None:
    is_text = bool(sample_id.strip()) and sample_id.encode(errors="replace").decode() == sample_id
    if not is_text or note_files.as_ids([sample_id], project.file) != [sample_id]:
        raise InputError(f"{excerpt(sample_id)} is no sample's id.")


def _check_new_tag(tag: str) -> None:
    if tag in ID_NAMES or tag_name(tag) != tag:
        raise InputError(f'groundscore has a column "{tag}" already. Give the tag another name.')
    if not re.fullmatch(r"\w[\w -]{0,59}", tag):
        raise InputError(f"{excerpt(tag)} is no name for a tag. Use up to 60 letters, digits, spaces, _ and -.")


@contextmanager
def _file_for(project: Project, benchmark: str, key: Key, files: list[str]) -> Iterator[tuple[str, Check]]:
    """The first of `files`, or else a new one, which the project file names once the block has ended well.

    With it comes the check of what a changed copy would do to the benchmarks that use it.
    """

    def check_for(users: list[str]) -> Check:
        return lambda trial: check_next_run(project, key, dict.fromkeys(users, trial))

    if files:
        users = [name for name, settings in project.benchmarks.items() if getattr(settings, key)]
        yield files[0], check_for([name for name in users if _files(project, name, key)[0] == files[0]])
        return
    root = project.ancestry(benchmark)[-1]
    entry = project.entry_of(root)
    pattern, new_files = _free_name(project, entry, key)
    try:
        for file in new_files.values():
            with open(file, "x", encoding="utf-8") as opened:
                opened.write(_NEW_FILES[key][2])
        yield new_files[root], check_for([root])
        settings = TextFile(project.file)
        settings.replace(note_files.with_key(settings.content, entry, key, pattern, project.shown))
    except Exception:
        for file in filter(os.path.exists, new_files.values()):
            os.unlink(file)
        raise


def _free_name(project: Project, entry: str, key: Key) -> tuple[str, dict[str, str]]:
    """The key's value, and the file of each of the entry's benchmarks. Splits may well use the same ids."""
    splits = {name: one.split for name, one in project.benchmarks.items() if project.entry_of(name) == entry}
    word, suffix, _ = _NEW_FILES[key]
    stem = re.sub(r"[^\w+-]", "_", entry) + ("-{split}" if len(splits) > 1 else "")
    for number in count(1):
        pattern = f"{stem}-{word}{f'-{number}' if number > 1 else ''}{suffix}"
        files = {name: f"{project.root}/{pattern.replace('{split}', str(split))}" for name, split in splits.items()}
        if not any(map(os.path.lexists, files.values())):
            break
    return pattern, files


def _change_list(location: str, sample_id: str, try_out: Check, *, excluded: bool) -> None:
    if paths.suffix(location) in id_lists.ROW_FORMATS:
        raise _by_hand(location, "a list with one id a line")
    file, before = TextFile(location), _ids_in(location)
    if id_lists.is_table(id_lists.lines_of(file.content), location):
        raise _by_hand(location, "a list with one id a line")
    if excluded:
        content, expected = note_files.with_id(file.content, sample_id), [*before, sample_id]
    else:
        content = note_files.without_id(file.content, sample_id, location)
        expected = [one for one in before if one != sample_id]

    def check(trial: str) -> None:
        if _ids_in(trial) != expected:
            raise InputError(f"the id {excerpt(sample_id)} would not read back from {paths.shown(location)}.")
        try_out(trial)

    file.replace(content, check)


def _change_tags(location: str, sample_id: str, tag: str, value: str | None, try_out: Check) -> None:
    if paths.suffix(location) in id_lists.ROW_FORMATS:
        raise _by_hand(location, "CSV")
    file, expected = TextFile(location), _tags_in(location)
    values = {name: text for name, text in (expected.pop(sample_id, {}) | {tag: value}).items() if text is not None}
    if values:
        expected[sample_id] = values

    def check(trial: str) -> None:
        found = _tags_in(trial)
        if (read := found.get(sample_id, {}).get(tag)) != value:
            raise InputError(f"{excerpt(value)} would be read back as {excerpt(read)}. Write it another way.")
        if found != expected:
            raise InputError(f"{paths.shown(location)} cannot be changed safely. Change it by hand.")
        try_out(trial)

    file.replace(note_files.with_tag(file.content, sample_id, tag, value, location), check)


def _by_hand(location: str, form: str) -> InputError:
    return InputError(f"{paths.shown(location)} is not {form}, so only you can change it. Or save it in that form.")
