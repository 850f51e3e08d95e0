"""The inbox: a pattern of paths, every match of which is a model's prediction file, or one of its mask files."""

import posixpath
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from groundscore.core.ordering import natural_key
from groundscore.files import mask_patterns, paths, patterns
from groundscore.files.inputs import Files
from groundscore.schemas.names import ROW_SUFFIXES


@dataclass(frozen=True)
class Inbox:
    pattern: str  # Such as predictions/{model}/{step}/{benchmark}.jsonl.
    root: str  # The project's folder.

    @property
    def _takes_mask_files(self) -> bool:
        return mask_patterns.is_mask_pattern(self.pattern)

    @property
    def _folder_and_rest(self) -> tuple[str, str]:
        return mask_patterns.split(self.pattern.replace("\\", "/"))

    @property
    def _places(self) -> str:
        """The pattern of where one model's predictions lie: in a file, or in the folder above its mask files."""
        return self._folder_and_rest[0] if self._takes_mask_files else self.pattern

    @property
    def name_captures(self) -> list[str]:
        """The captures whose values, joined by slashes, are a model's name."""
        return ["model", *(name for name in patterns.captures(self._places) if name not in ("model", "benchmark"))]

    def problem(self) -> str | None:
        """What is wrong with the pattern, if anything."""
        if "model" not in patterns.captures(self._places):
            if self._takes_mask_files:
                return "the inbox needs {model} in a folder above {id}, as in predictions/{model}/{benchmark}/{id}.png"
            return "the inbox needs {model}, as in predictions/{model}/{benchmark}.jsonl"
        if not self._takes_mask_files:
            return None
        problem = mask_patterns.problem_of(self._folder_and_rest[1].replace("{benchmark}", "benchmark"))
        return problem and f"inbox: {problem}"

    def models_on(self, benchmark: str) -> dict[str, dict[str, str]]:
        """The models that have a file for this benchmark, each with what the pattern captured."""
        matches = self._find(Files(), benchmark)
        return {"/".join(captured[name] for name in self.name_captures): captured for _, captured in matches}

    def _find(self, files: Files, benchmark: str) -> Iterator[tuple[str, dict[str, str]]]:
        """The places that hold predictions for this benchmark, with their captures."""
        for place, captured in patterns.find(files, paths.resolve(self._places, self.root), {"benchmark": benchmark}):
            if not self._takes_mask_files or self._has_mask_files(files, place, benchmark):
                yield place, captured

    def _has_mask_files(self, files: Files, place: str, benchmark: str) -> bool:
        rest = self._folder_and_rest[1].replace("{benchmark}", benchmark)
        return files.is_folder(place) and mask_patterns.MaskPattern(files, f"{place}/{rest}").has_files()

    def captures_of(self, model: str) -> dict[str, str]:
        """What the pattern captured for a model whose file is gone."""
        values = dict(zip(self.name_captures, model.split("/"), strict=False))
        return {name: values.get(name, "") for name in self.name_captures}

    def path_of(self, benchmark: str, captured: dict[str, str]) -> str:
        place = self._places.format_map(captured | {"benchmark": benchmark})
        if not self._takes_mask_files:
            return place
        return f"{place}/{self._folder_and_rest[1].replace('{benchmark}', benchmark)}"

    def stray_files(self, benchmarks: Collection[str], *, named: Collection[str]) -> list[str]:
        """Files that name no benchmark, are in another format than the pattern's, or lie at another depth.

        `named` holds the paths and patterns that the project reads as something else.
        """
        files, pattern = Files(), paths.resolve(self._places, self.root)
        known = {path for name in benchmarks for path, _ in self._find(files, name)}
        stray = [path for path, _ in patterns.find(files, pattern) if path not in known]
        stem, suffix = posixpath.splitext(pattern)
        if suffix in ROW_SUFFIXES:
            for other in (other for other in ROW_SUFFIXES if other != suffix):
                for path, captured in patterns.find(files, stem + other):
                    if captured.get("benchmark") in benchmarks and posixpath.splitext(path)[0] + suffix not in known:
                        stray.append(path)
        misplaced = [*self._too_shallow(files, pattern), *self._too_deep(files, pattern, benchmarks)]
        misplaced = [path for path in misplaced if path not in known]
        if misplaced:
            places = [mask_patterns.split(one)[0] if mask_patterns.is_mask_pattern(one) else one for one in named]
            used = [found for other in places for found, _ in patterns.find(files, other)]
            stray += [path for path in misplaced if not any(paths.relative(path, one) != path for one in used)]
        return [paths.shown(path) for path in sorted(set(stray), key=natural_key)]

    def _too_deep(self, files: Files, pattern: str, benchmarks: Collection[str]) -> Iterator[str]:
        """Files of the right name, one folder further down. Those may hold many masks, so they are not listed."""
        name = paths.name(pattern)
        if patterns.captures(name) != ["benchmark"] or self._top_folder() is None:
            return
        for folder, _ in patterns.find(files, paths.parent(pattern)):
            for inner in (entry for entry in files.list(folder) if entry.endswith("/")):
                candidates = (f"{folder}/{inner}{name.replace('{benchmark}', one)}" for one in benchmarks)
                yield from filter(files.is_file, candidates)

    def _top_folder(self) -> str | None:
        """None if the project's own files lie there."""
        # From the pattern as it was written, since the project's own folder may have a name like "runs [old]".
        top = paths.resolve(patterns.fixed_folder(self.pattern) or ".", self.root)
        return top if paths.relative(self.root, top) == self.root else None

    def _too_shallow(self, files: Files, pattern: str) -> Iterator[str]:
        """Any file in the inbox's top folder, and files of rows in the folders between that and the predictions."""
        if (top := self._top_folder()) is None:
            return
        for name in files.list(top):
            if not name.endswith("/") and not name.upper().startswith("README"):
                yield f"{top}/{name}"
        folder = paths.parent(paths.parent(pattern))
        while len(folder) > len(top):
            for path, _ in patterns.find(files, f"{folder}/*"):
                if paths.suffix(path) in ROW_SUFFIXES:
                    yield path
            folder = paths.parent(folder)
