"""Fingerprints of components: a digest of each one's version and fields.

A component is named `kind:name`, as in `protocol:refcoco`. A stored benchmark or unit lists those that it used, with
their fingerprints, and is stale once one of them is another.
"""

import os
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import Field, fields, is_dataclass
from functools import cache
from importlib import import_module
from typing import Any

import msgspec
import xxhash

from groundscore.core.errors import GroundscoreError
from groundscore.core.hashing import digest
from groundscore.files.inputs import Files
from groundscore.files.user_code import UserCode
from groundscore.models.backends.kinds import BACKENDS, backend_class
from groundscore.models.predictor import PREDICTORS
from groundscore.schemas.names import is_own_metric
from groundscore.store.store import Store

# Where each kind is registered. Most of these modules load Arrow or polars, so they are imported only when needed.
_REGISTRIES = {
    "format": ("groundscore.sources.base", "SOURCES"),
    "protocol": ("groundscore.scoring.protocols", "PROTOCOLS"),
    "task": ("groundscore.scoring.task_kinds", "TASKS"),
    "statistic": ("groundscore.scoring.statistic", "STATISTICS"),
    "metric": ("groundscore.scoring.metrics", "METRICS"),
    "dialect": ("groundscore.predictions.replies.geometry.dialects", "DIALECTS"),
    "backend": ("groundscore.models.backends.kinds", "BACKENDS"),
}
# The code that all formats share to read truth rows, prediction rows and replies. Each module states its `VERSION`.
TRUTH_READER, PREDICTION_READER, REPLY_READER = "reader:truth", "reader:predictions", "reader:replies"
_READERS = {
    TRUTH_READER: "groundscore.sources.truth",
    PREDICTION_READER: "groundscore.predictions.prediction_rows",
    REPLY_READER: "groundscore.predictions.replies.reading",
}
_REMEMBERED = "built-in.json"


class _Remembered(msgspec.Struct):
    code: str  # The digest of groundscore's source, for which these hold.
    fingerprints: dict[str, str]


def is_built_in(component: str) -> bool:
    """Whether it is part of groundscore, so that it changes only with an upgrade."""
    kind, _, name = component.partition(":")
    return component in _READERS or bool(_registry(kind).is_built_in(name))


def _registry(kind: str) -> Any:
    module, attribute = _REGISTRIES[kind]
    return getattr(import_module(module), attribute)


def fingerprint(component: str, folder: str) -> str:
    """`folder` is the project's. Raises `GroundscoreError` for a component that cannot be found."""
    kind, _, name = component.partition(":")
    if component in _READERS:
        return str(import_module(_READERS[component]).VERSION)
    if kind == "metric" and is_own_metric(name):
        return UserCode(name, Files(folder), setting="metrics").source_digest()[:12]
    if kind == "backend" and name not in BACKENDS:
        return digest(_described(backend_class(name)), PREDICTORS.get(name).version)[:12]
    return digest(_described(_registry(kind).get(name)))[:12]


def fingerprints(components: Iterable[str], folder: str) -> dict[str, str]:
    return {component: fingerprint(component, folder) for component in components}


def _described(value: Any) -> Any:
    """A component as JSON values. A function stands for its name alone, which is why components have versions."""
    if isinstance(value, type):
        # What the interface declares, and not whatever else a subclass keeps.
        interface = next((base for base in reversed(value.__mro__) if "version" in vars(base)), object)
        declared = (name for name, usual in vars(interface).items() if name[0] != "_" and _is_data(usual))
        return {name: _described(getattr(value, name)) for name in declared} or value.__name__
    if is_dataclass(value):
        return {field.name: _described(getattr(value, field.name)) for field in fields(value) if _counts(field, value)}
    if isinstance(value, Mapping):
        return {str(name): _described(item) for name, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [_described(item) for item in (value if isinstance(value, list | tuple) else sorted(value))]
    if callable(value):
        return getattr(value, "__name__", type(value).__name__)
    # The default text of an object holds its address, which is another in every process.
    return type(value).__name__ if " at 0x" in str(value) else value


def _counts(field: Field[Any], component: Any) -> bool:
    """A field that was added in a later release counts only where it is set, so that other fingerprints stay."""
    is_left_alone = field.metadata.get("added_later") and getattr(component, field.name) == field.default
    return field.name != "about" and not is_left_alone


def _is_data(attribute: Any) -> bool:
    return not callable(attribute) and not isinstance(attribute, property | classmethod | staticmethod)


class FingerprintCheck:
    """Compares stored fingerprints with today's.

    Loading the built-in components takes longer than all the rest of a run that has nothing to do. They cannot change
    while groundscore's source stays the same, so the store remembers their fingerprints for that source.
    """

    def __init__(self, store: Store, folder: str) -> None:
        self._store, self._folder = store, folder
        self._known: dict[str, str | None] = {}
        self._remembered: dict[str, str] = {}
        self._learnt: dict[str, str] = {}
        with suppress(msgspec.DecodeError):
            remembered = msgspec.json.decode(store.get_file(_REMEMBERED) or b"", type=_Remembered)
            if remembered.code == source_digest():
                self._remembered = remembered.fingerprints

    def first_change(self, stored: Mapping[str, str]) -> str | None:
        """Says which of these components is no longer as it was."""
        for component, before in stored.items():
            if self.current(component) != before:
                kind, _, name = component.partition(":")
                return "another release read it" if component in _READERS else f"the {kind} {name} changed"
        return None

    def current(self, component: str) -> str | None:
        """None for one that cannot be loaded. The stage that needs it then says why."""
        if component not in self._known:
            self._known[component] = None
            with suppress(GroundscoreError, KeyError):
                self._known[component] = self._look_up(component)
        return self._known[component]

    def _look_up(self, component: str) -> str:
        kind, _, name = component.partition(":")
        module = _READERS.get(component) or _REGISTRIES[kind][0]
        if component in self._remembered and module not in sys.modules:
            return self._remembered[component]
        found = fingerprint(component, self._folder)
        if not is_own_metric(name) and is_built_in(component) and self._remembered.get(component) != found:
            self._learnt[component] = found
        return found

    def remember(self, components: Iterable[str]) -> None:
        """Keep the fingerprints of the built-in ones among these for later runs."""
        for component in components:
            self.current(component)
        if self._learnt:
            remembered = _Remembered(source_digest(), self._remembered | self._learnt)
            with suppress(OSError):
                self._store.blobs.put(_REMEMBERED, msgspec.json.encode(remembered))


@cache
def source_digest() -> str:
    """Changes with any change to groundscore itself."""
    hasher = xxhash.xxh3_128()
    for folder, subfolders, names in os.walk(os.path.dirname(os.path.dirname(__file__))):
        subfolders[:] = sorted(set(subfolders) - {"__pycache__"})
        for name in sorted(name for name in names if name.endswith(".py")):
            with open(os.path.join(folder, name), "rb", buffering=0) as file:
                hasher.update(file.readall())
    return hasher.hexdigest()
