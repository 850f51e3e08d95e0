"""The project file's keys and their types."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PositiveInt

from groundscore.schemas.errors import InputError
from groundscore.schemas.options import ReadingOptions, TruthOptions, as_names, as_pairs


def _lenient(convert: Callable[[Any], Any]) -> BeforeValidator:
    def validate(value: Any) -> Any:
        try:
            return convert(value) if isinstance(value, str | list) else value
        except InputError as error:
            raise ValueError(str(error)) from error

    return BeforeValidator(validate)


Names = Annotated[list[str], _lenient(as_names)]
Listed = Annotated[list[str], _lenient(lambda value: [value] if isinstance(value, str) else value)]
Pairs = Annotated[dict[str, Any], _lenient(as_pairs)]
Columns = Annotated[dict[str, str], _lenient(as_pairs)]
Task = Literal["segmentation", "grounding", "detection", "counting", "qa"]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False)


class BenchmarkSettings(Section):
    path: str
    """A file, folder or glob: a path from this file, or any fsspec URL."""
    format: str | None = None
    """The layout. By default it is recognised from its structure."""
    protocol: str | None = None
    """The scoring conventions. By default the format's own."""
    set: Pairs = {}
    """Overrides of the protocol's rules, and the layout's options."""
    split: str | list[str] | None = None
    """A list makes one benchmark `<name>_<split>` of each."""
    images: str | None = None
    """Where the image files are, when not beside the annotations."""
    metrics: Names = []
    """By default the protocol's headline metrics."""
    by: Names = []
    """The subgroups that tables show: a tag, or `a+b` for pairs."""
    truth_map: Columns = {}
    """Our field's name to the column that holds it."""
    truth_boxes: str | None = None
    """xyxy, xywh, cxcywh or yxyx, in pixels or with a scale, as in xywh/1."""

    def options(self) -> TruthOptions:
        return TruthOptions(**self.model_dump(exclude={"path"}))


class ModelKeys(Section):
    """What `[defaults]`, a model and its `on.<benchmark>` may all set. `KEYS_OF_KIND` says which apply."""

    tasks: list[Task] = []
    """Run the model on these tasks only."""
    tags: dict[str, str | int | float | bool] = {}
    """Shown in the `models` table."""

    map: Columns = {}
    """Our field's name to the column that holds it."""
    boxes: str | None = None
    """xyxy, xywh, cxcywh or yxyx, in pixels or with a scale, as in yxyx/1000."""
    resize: Literal["nearest"] | None = None
    """Accept masks of another size than the image's."""
    threshold: float | None = None
    """In mask images, foreground is above this value."""

    path: str | None = None
    """A file, folder or glob of predictions. It may hold {benchmark}."""

    callable: str | None = None
    """`module:name` of a function, or of a class that is set up once."""
    args: dict[str, Any] = {}
    """Keyword arguments for the predictor."""
    depends: Listed = []
    """Files, folders or globs whose change reruns the model."""
    version: str | int | None = None
    """Part of the model's identity: change it to ask again."""
    batch_size: PositiveInt | None = None
    """Requests per call. A Python predictor then receives a list."""
    concurrency: Annotated[int, Field(ge=1, le=1024)] | None = None
    """Calls in flight at once."""

    def reading(self) -> ReadingOptions:
        return ReadingOptions(map=self.map, boxes=self.boxes, resize=self.resize, threshold=self.threshold)


class Defaults(ModelKeys):
    benchmarks: Names = []
    """The benchmarks to run on, by name or glob. By default all."""
    on: dict[str, ModelKeys] = {}
    """Settings for one benchmark."""


class ModelSettings(Defaults):
    kind: str | None = None
    """files, python, or a plug-in's name. Left out, the entry holds settings for the inbox's model of this name."""
    parent: str | None = Field(default=None, alias="from")
    """The model whose settings this variant inherits."""


class ProjectSettings(Section):
    store: str = "store"
    """Where results are kept: a path from this file, or any fsspec URL."""
    inbox: str | None = None
    """A pattern such as predictions/{model}/{benchmark}.jsonl. Every match is a model."""
    benchmarks: dict[str, BenchmarkSettings] = {}
    models: dict[str, ModelSettings] = {}
    defaults: Defaults = Defaults()


KINDS = {
    "files": "Predictions that were saved elsewhere.",
    "python": "Your own function or class.",
}
_EVERY_KIND = {"kind", "parent", "benchmarks", "on", "tasks", "tags"}
_READING = {"map", "boxes", "resize", "threshold"}
_PLUG_IN = _EVERY_KIND | _READING | {"args", "depends", "version", "batch_size", "concurrency"}
KEYS_OF_KIND = {
    "files": _EVERY_KIND | _READING | {"path"},
    "python": _PLUG_IN | {"callable"},
}
REQUIRED_OF_KIND = {"files": "path", "python": "callable"}
# These change how a model is reached, never what it answers.
OPERATIONAL_KEYS = {"parent", "benchmarks", "on", "concurrency"}


def keys_of(kind: str) -> set[str]:
    return KEYS_OF_KIND.get(kind, _PLUG_IN)
