"""A unit, which is one model on one benchmark, and choosing units by name."""

from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from groundscore.core.errors import InputError, first_few, unknown
from groundscore.files import mask_patterns, patterns
from groundscore.files.inputs import Files
from groundscore.models.backends.backend import Backend, TalkingBackend
from groundscore.models.backends.kinds import INBOX_KIND, backend_class
from groundscore.schemas.settings import ModelSettings


@dataclass(frozen=True)
class Unit:
    """One model on one benchmark, with its three levels of settings merged."""

    benchmark: str
    model: str
    settings: ModelSettings
    from_inbox: bool = False
    # On a subset: the benchmark at the top of its parents, and where its prediction file may be, nearest first.
    subset_of: str | None = None
    possible_paths: tuple[str, ...] = ()

    @property
    def whole_benchmark(self) -> str:
        """A benchmark and all its subsets have this name in common, and share their calls."""
        return self.subset_of or self.benchmark

    @property
    def kind(self) -> str:
        return self.settings.kind or INBOX_KIND

    @property
    def backend(self) -> type[Backend]:
        return backend_class(self.kind)

    @property
    def calls_a_model(self) -> bool:
        return self.backend.answers_from == "calls"

    @property
    def reads_a_file(self) -> bool:
        return self.backend.answers_from == "a file"

    @property
    def is_published(self) -> bool:
        return self.backend.answers_from == "figures"

    @property
    def talks(self) -> bool:
        return issubclass(self.backend, TalkingBackend)

    @property
    def uses_a_segmenter(self) -> bool:
        """Whether SAM turns its boxes and points into masks afterwards."""
        return bool(self.settings.segmenter) and not self.backend.has_own_segmenter

    @property
    def is_remote(self) -> bool:
        return self.backend.is_metered

    @property
    def reach(self) -> tuple[object, ...]:
        """The model and the way to it. A fault in that is the same on every benchmark."""
        return self.model, self.settings.model, self.settings.base_url, self.settings.api_key_env

    @property
    def label(self) -> str:
        return f"{self.model} on {self.benchmark}"


def selected(name: str, globs: Sequence[str]) -> bool:
    return not globs or any(name == glob or fnmatchcase(name, glob) for glob in globs)


def has_file(files: Files, unit: Unit) -> bool:
    return names_something(files, files.absolute(unit.settings.path or ""))


def names_something(files: Files, location: str) -> bool:
    """Whether there is such a file or folder, or any match of such a glob or pattern of mask files."""
    if files.is_file(location) or files.is_folder(location):
        return True
    if not mask_patterns.is_mask_pattern(location):
        return bool(patterns.find(files, location))
    try:
        return mask_patterns.MaskPattern(files, location).has_files()
    except InputError:  # Reading it then says what is wrong with the pattern, and fails its own model alone.
        return True


def check_globs(kind: str, globs: Sequence[str], names: Sequence[str]) -> None:
    for glob in globs:
        if not any(selected(name, [glob]) for name in names):
            if below := [name for name in dict.fromkeys(names) if selected(name, [f"{glob}/*"])]:
                raise InputError(f"unknown {kind} \"{glob}\". For {first_few(below, 3)}, write '{glob}/*'.")
            raise unknown(kind, glob, set(names))
