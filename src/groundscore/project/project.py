"""A project file, read and resolved into benchmarks and (benchmark, model) units."""

import os
import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from groundscore.core.errors import InputError, unknown
from groundscore.core.ordering import natural_key
from groundscore.files import paths
from groundscore.files.inputs import Files, open_file
from groundscore.models.backends.backend import TalkingBackend
from groundscore.models.backends.kinds import INBOX_KIND, backend_class, kind_names
from groundscore.project.benchmark_entries import expand_benchmarks
from groundscore.project.benchmark_names import BenchmarkNames
from groundscore.project.inbox import Inbox
from groundscore.project.project_file import parse_project
from groundscore.project.units import Unit, names_something
from groundscore.schemas.settings import BenchmarkSettings, Defaults, ModelKeys, ModelSettings, ProjectSettings
from groundscore.scoring.task_kinds import TASKS

FILE_NAME = "groundscore.toml"
_NOT_FOR_AN_ASSISTANT = {
    "benchmarks", "on", "tasks", "tags", "strategy", "rounds", "prompts", "dialect", "set", "segmenter", "presize",
    "vendor_prompt", "display",
}  # fmt: skip
_MERGED_BY_KEY = ("tags", "args", "map", "extra_body", "prompts", "processor")


class Project:
    def __init__(self, file: str | os.PathLike[str] = FILE_NAME) -> None:
        self.file = paths.resolve(file)
        if os.path.isdir(self.file):
            self.file = f"{self.file}/{FILE_NAME}"
        self.root = paths.parent(self.file)
        self.shown = paths.shown(self.file)
        self.warnings: list[str] = []
        self.settings = _read(self.file, self.warnings)
        self.store_url = paths.resolve(self.settings.store, self.root)
        self.inbox = None if self.settings.inbox is None else Inbox(self.settings.inbox, self.root)
        self.benchmarks, self._entry_of = expand_benchmarks(self.settings.benchmarks, self.shown)
        self._models = {name: self._lineage(name) for name in self.settings.models}
        self._check_models()
        self.judge = self._assistant("judge", self.settings.judge)
        self.extractor = self._assistant("extractor", self.settings.extractor)
        self.warnings += self._inherited_key_warnings()

    def _inherited_key_warnings(self) -> Iterator[str]:
        """The key is still sent, since one key may well serve several of a lab's machines."""
        entries = {f"models.{name}": entry for name, entry in self.settings.models.items()}
        entries |= {f"[{role}]": getattr(self.settings, role) for role in self.assistants}
        for where, entry in entries.items():
            above = self._models.get(entry.parent or "", [])
            key = next((layer.api_key_env for layer in reversed(above) if layer.api_key_env), None)
            machines = {_machine(url) for layer in above for url in layer.base_urls()}
            others = sorted(set(map(_machine, entry.base_urls())) - machines)
            if key and machines and others and not entry.api_key_env:
                yield (
                    f"{self.shown}: {where} inherits the key in {key}, and sends it to another server, {others[0]}. "
                    "Give it an `api_key_env` of its own, even if that is the same."
                )

    @property
    def assistants(self) -> dict[str, ModelSettings]:
        """The judge and the extractor, as far as there are any."""
        both = {"judge": self.judge, "extractor": self.extractor}
        return {role: settings for role, settings in both.items() if settings is not None}

    def entry_of(self, benchmark: str) -> str:
        """The name of its section in the project file, which several splits may share."""
        return self._entry_of[benchmark]

    def ancestry(self, benchmark: str) -> list[str]:
        """The benchmark, then the one that it is a subset of, and so on to the one that has files."""
        names = [benchmark]
        while (parent := self.benchmarks[names[-1]].parent) is not None:
            names.append(parent)
        return names

    def parents_first(self) -> list[str]:
        """The benchmarks in the project's order, except that a subset never comes before its parent."""
        return list(dict.fromkeys(name for last in self.benchmarks for name in reversed(self.ancestry(last))))

    def note_files(self, benchmark: str) -> list[str]:
        """Where its own `exclude` and `tags` are."""
        settings = self.benchmarks[benchmark]
        return [paths.resolve(path, self.root) for path in (settings.exclude, settings.tags) if path]

    def _lineage(self, name: str) -> list[ModelSettings]:
        """A model's entry after those that it inherits from."""
        names = [name]
        while (parent := self.settings.models[names[0]].parent) is not None:
            if parent not in self.settings.models:
                raise unknown("model", parent, self.settings.models, where=f"{self.shown}: models.{names[0]}.from")
            if parent in names:
                raise InputError(
                    f"{self.shown}: the models {', '.join(names)} inherit from each other. Break the circle."
                )
            names.insert(0, parent)
        return [self.settings.models[name] for name in names]

    def _check_models(self) -> None:
        inbox = self.inbox
        if inbox is not None and (problem := inbox.problem()):
            raise InputError(f"{self.shown}: {problem}.")
        entries: dict[str, Defaults] = {f"models.{name}": entry for name, entry in self.settings.models.items()}
        for where, entry in (entries | {"defaults": self.settings.defaults}).items():
            for glob in (*entry.benchmarks, *entry.on):
                if not any(self._names(name).is_among([glob]) for name in self.benchmarks):
                    raise unknown("benchmark", glob, self.benchmarks, where=f"{self.shown}: {where}")
            for layer in (entry, *entry.on.values()):
                prompts = layer.prompt if isinstance(layer.prompt, dict) else {}
                for task in (*layer.tasks, *prompts):
                    if task not in TASKS:
                        raise unknown("task", task, TASKS.names(), where=f"{self.shown}: {where}")
        for name, lineage in self._models.items():
            where, entry, kind = f"{self.shown}: models.{name}", lineage[-1], _kind(lineage)
            keys = backend_class(kind, where=where).keys
            if kind is None and (inbox is None or not entry.model_fields_set <= keys - {"path"}):
                raise InputError(f"{where} needs a `kind`: {', '.join(kind_names())}.")
            whole = [settings for settings in self.benchmarks.values() if settings.parent is None]
            if entry.figures and len(whole) > 1 and len(entry.benchmarks) != 1:
                raise InputError(
                    f"{where}: say which benchmark its `figures` are for, under [models.{name}.on.BENCHMARK]."
                )
            for layer in (entry, *entry.on.values()):
                if stray := sorted(layer.model_fields_set - keys):
                    raise InputError(f"{where}: `{stray[0]}` does not apply to a model of kind {kind}. Remove it.")

    def _assistant(self, role: str, entry: ModelSettings | None) -> ModelSettings | None:
        """With `from`, it takes that model's way of being reached, but not its prompts or strategy."""
        where = f"{self.shown}: [{role}]"
        if entry is None:
            return None
        if entry.parent is not None and entry.parent not in self._models:
            raise unknown("model", entry.parent, self._models, where=where)
        lineage = self._models.get(entry.parent or "", [])
        kind = _kind([*lineage, entry]) or "chat"
        backend = backend_class(kind, where=where)
        if not issubclass(backend, TalkingBackend):
            raise InputError(f"{where} must be of a kind that talks, such as chat or transformers.")
        if stray := sorted(entry.model_fields_set - (backend.keys - _NOT_FOR_AN_ASSISTANT)):
            raise InputError(f"{where}: `{stray[0]}` does not apply to the {role}, which is of kind {kind}. Remove it.")
        inherited = backend.keys - _NOT_FOR_AN_ASSISTANT - {"prompt", "system", "temperature"}
        merged: dict[str, Any] = {}
        for layer in lineage:
            _lay_over(merged, layer, inherited)
        _lay_over(merged, entry, backend.keys)
        assistant = entry.model_copy(update=merged | {"kind": kind})
        _check_required(assistant, where)
        return assistant

    def _names(self, benchmark: str) -> BenchmarkNames:
        return BenchmarkNames({name: self._entry_of[name] for name in self.ancestry(benchmark)})

    def _merged(self, lineage: list[ModelSettings], benchmark: str, **fixed: Any) -> ModelSettings | None:
        """The settings for one benchmark; None if the model does not run on it."""
        kind, merged = _kind(lineage) or INBOX_KIND, dict[str, Any]()
        backend, names = backend_class(kind), self._names(benchmark)
        for entry in (self.settings.defaults, *lineage):
            keys = backend.keys - backend.not_from_defaults if entry is self.settings.defaults else backend.keys
            for layer in (entry, *names.overrides(entry)):
                _lay_over(merged, layer, keys, by_key=_MERGED_BY_KEY)
        if merged.get("benchmarks") and not names.is_among(merged["benchmarks"]):
            return None
        if backend.answers_from == "figures" and (not merged.get("figures") or names.has_figures_of_a_parent(lineage)):
            return None
        tags = fixed.pop("tags", {}) | merged.get("tags", {})
        return ModelSettings().model_copy(update=merged | {"kind": kind, "tags": tags} | fixed)

    def in_order(self, models: Iterable[str]) -> list[str]:
        """Each model once, as tables list them: the entries as they stand, then the rest by names and numbers."""
        places = {name: place for place, name in enumerate(self.settings.models)}
        return sorted(set(models), key=lambda model: (places.get(model, len(places)), natural_key(model)))

    def inbox_entries(self) -> list[str]:
        """The entries without a `kind`, which hold settings for the inbox's models."""
        return [name for name, lineage in self._models.items() if _kind(lineage) is None]

    def units(self) -> list[Unit]:
        """The project's entries, then the inbox's models as they are now."""
        units = []
        for name, lineage in self._models.items():
            if _kind(lineage) is None:
                continue
            for benchmark in self.benchmarks:
                if (settings := self._merged(lineage, benchmark)) is not None:
                    _check_required(settings, f"{self.shown}: models.{name}")
                    patterns = [settings.path] if settings.path else []
                    possible = [
                        pattern.replace("{benchmark}", one).replace("{model}", name)
                        for pattern in patterns
                        for one in self.ancestry(benchmark)
                    ]
                    units.append(self._unit(benchmark, name, settings, possible))
        entries = [(f"models.{unit.model}", unit.settings) for unit in units]
        self._check_together(entries + [(f"[{role}]", settings) for role, settings in self.assistants.items()])
        return units + list(self._inbox_units())

    def _unit(
        self, benchmark: str, model: str, settings: ModelSettings, possible: list[str], *, from_inbox: bool = False
    ) -> Unit:
        """A subset reads the first prediction file that exists of those `possible`: its own, then its parents'."""
        files, possible = Files(self.root), list(dict.fromkeys(possible))
        nearer = (path for path in possible[:-1] if names_something(files, files.absolute(path)))
        settings = settings.model_copy(update={"path": next(nearer, possible[-1] if possible else None)})
        if self.benchmarks[benchmark].parent is None:
            return Unit(benchmark, model, settings, from_inbox)
        return Unit(benchmark, model, settings, from_inbox, self.ancestry(benchmark)[-1], tuple(possible))

    def _check_together(self, entries: list[tuple[str, ModelSettings]]) -> None:
        """Let each backend look over all entries of its kind."""
        for kind in dict.fromkeys(settings.kind for _, settings in entries):
            try:
                backend_class(kind).check_entries([entry for entry in entries if entry[1].kind == kind])
            except InputError as error:
                raise InputError(f"{self.shown}: {error}") from error

    def inbox_unit(self, benchmark: str, model: str, captured: dict[str, str]) -> Unit | None:
        """None if the model's settings leave out this benchmark."""
        assert self.inbox is not None
        possible = [self.inbox.path_of(name, captured) for name in self.ancestry(benchmark)]
        lineage = self._models.get(model) or self._models.get(captured["model"]) or []
        if _kind(lineage) is not None:
            raise InputError(
                f'{self.shown}: "{captured["model"]}" names both an entry with a `kind` and a model in the inbox '
                f"({possible[-1]}). Rename one."
            )
        tags = {name: value for name, value in captured.items() if name not in ("model", "benchmark")}
        settings = self._merged(lineage, benchmark, tags=tags)
        return None if settings is None else self._unit(benchmark, model, settings, possible, from_inbox=True)

    def ignored_files(self) -> list[str]:
        """The files that lie in the inbox as if they were predictions, but that no run reads."""
        if self.inbox is None:
            return []
        entries: list[BenchmarkSettings | ModelSettings] = [*self.benchmarks.values(), *self.settings.models.values()]
        named = [paths.resolve(entry.path, self.root) for entry in entries if entry.path]
        named += [file for name in self.benchmarks for file in self.note_files(name)]
        return self.inbox.stray_files(self.benchmarks, named=[*named, self.store_url])

    def _inbox_units(self) -> Iterator[Unit]:
        if self.inbox is None:
            return
        found = {benchmark: self.inbox.models_on(benchmark) for benchmark in self.benchmarks}
        for benchmark in self.benchmarks:
            captured = {model: values for name in self.ancestry(benchmark) for model, values in found[name].items()}
            for model in self.in_order(captured):
                if (unit := self.inbox_unit(benchmark, model, captured[model])) is not None:
                    yield unit


def _lay_over(merged: dict[str, Any], layer: ModelKeys, keys: frozenset[str], *, by_key: Collection[str] = ()) -> None:
    """Add one level of settings to those below it. The tables named in `by_key` are merged, and others replaced."""
    if layer.base_url and merged.get("base_url"):
        below = ModelKeys(base_url=merged["base_url"]).base_urls()
        if not set(map(_host, layer.base_urls())) <= set(map(_host, below)):
            # They were meant for another provider.
            merged.pop("headers", None)
            merged.pop("query", None)
    for key in layer.model_fields_set & keys:
        value = getattr(layer, key)
        merged[key] = {**merged.get(key, {}), **value} if key in by_key else value


def _host(url: str) -> str:
    return url.partition("://")[2].partition("/")[0]


def _machine(url: str) -> str:
    return re.sub(r":\d+$", "", _host(url))


def _check_required(settings: ModelSettings, where: str) -> None:
    for key in backend_class(settings.kind).required:
        if getattr(settings, key) is None:
            raise InputError(f"{where} is of kind {settings.kind} and needs `{key}`.")


def _kind(lineage: list[ModelSettings]) -> str | None:
    return next((entry.kind for entry in reversed(lineage) if entry.kind), None)


def _read(file: str, warnings: list[str]) -> ProjectSettings:
    shown = paths.shown(file)
    if not paths.is_url(file) and not os.path.exists(file):
        raise InputError(f"{shown} does not exist. Start a project with `groundscore init`, or name one with -c FILE.")
    with open_file(file) as opened:
        return parse_project(opened.read(), shown, warnings)
