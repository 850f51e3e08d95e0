"""The project file's keys and their types."""

import shlex
from collections.abc import Callable
from datetime import timedelta
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    Tag,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from groundscore.core.errors import InputError, require_extra
from groundscore.schemas.options import ReadingOptions, TruthOptions, as_names, as_pairs


def _lenient(convert: Callable[[Any], Any], accepted: Any) -> BeforeValidator:
    def validate(value: Any) -> Any:
        try:
            return convert(value) if isinstance(value, str | list) else value
        except InputError as error:
            raise ValueError(str(error)) from error

    return BeforeValidator(validate, json_schema_input_type=accepted)


def _as_command(value: Any) -> Any:
    """Text is split into words as a shell would, though no shell runs it."""
    return shlex.split(value) if isinstance(value, str) else value


Names = Annotated[list[str], _lenient(as_names, list[str] | str)]
Listed = Annotated[list[str], _lenient(lambda value: [value] if isinstance(value, str) else value, list[str] | str)]
Pairs = Annotated[dict[str, Any], _lenient(as_pairs, dict[str, Any] | list[str] | str)]
Columns = Annotated[dict[str, str], _lenient(as_pairs, dict[str, str] | list[str] | str)]


class Section(BaseModel):
    # Keys are described in `Field`, since reading attribute docstrings would add a tenth to a run with nothing to do.
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class BenchmarkSettings(Section):
    path: str = Field(
        default="", description="A file, folder or glob: a path from this file, or a URL such as s3://bucket/key."
    )
    format: str | None = Field(default=None, description="The layout. By default it is recognised from its structure.")
    protocol: str | None = Field(default=None, description="The scoring conventions. By default the format's own.")
    set: Pairs = Field(default={}, description="Overrides of the protocol's rules, and the layout's options.")
    split: str | list[str] | None = Field(
        default=None, description="A list makes one benchmark `<name>_<split>` of each."
    )
    images: str | None = Field(default=None, description="Where the image files are, when not beside the annotations.")
    metrics: Names = Field(default=[], description="By default the protocol's headline metrics.")
    by: Names = Field(default=[], description="The subgroups that tables show: a tag, or `a+b` for pairs.")
    truth_map: Columns = Field(default={}, description="Our field's name to the column that holds it.")
    truth_boxes: str | None = Field(
        default=None, description="xyxy, xywh, cxcywh or yxyx, in pixels or with a scale, as in xywh/1."
    )
    truth_threshold: float | None = Field(
        default=None, description="In mask images and arrays, foreground is above this value."
    )
    truth_encoding: str | None = Field(
        default=None, description="Such as gbk, for text in none of the usual encodings."
    )
    truth_rows: str | None = Field(default=None, description="Which list of a JSON document holds the rows.")
    display: str | None = Field(default=None, description="Its name in a paper's tables and figures.")
    exclude: str | None = Field(
        default=None, description="A file of ids to leave out, one a line. It may hold {split}."
    )
    tags: str | None = Field(default=None, description="A file of further tags, joined by id. It may hold {split}.")
    parent: str | None = Field(
        default=None,
        alias="from",
        description="In place of `path`: the benchmark that this is a subset of, whose calls and files it shares.",
    )
    where: str | None = Field(default=None, description="With `from`: the SQL condition that its samples meet.")

    def options(self) -> TruthOptions:
        return TruthOptions(**self.model_dump(exclude={"path", "display", "parent", "where"}), in_project=True)


class Price(Section):
    input: NonNegativeFloat = Field(default=0.0, description="Per million input tokens.")
    output: NonNegativeFloat = Field(default=0.0, description="Per million output tokens, thinking included.")
    cached_input: NonNegativeFloat | None = Field(
        default=None, description="Per million input tokens that the server had cached. By default as `input`."
    )

    def of(self, input_tokens: int, output_tokens: int, cached_tokens: int = 0) -> float:
        """The cached tokens are among the input tokens."""
        cached = 0 if self.cached_input is None else min(cached_tokens, input_tokens)
        for_input = (input_tokens - cached) * self.input + cached * (self.cached_input or 0.0)
        return (for_input + output_tokens * self.output) / 1e6


VariableName = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]


class FromEnvironment(Section):
    env: VariableName = Field(description="The name of the environment variable that holds the value.")


class SegmenterSettings(Section):
    model: str | None = Field(default=None, description="SAM, SAM 2 or SAM 3, by hub name or folder.")
    revision: str | None = Field(default=None, description="A hub model's branch, tag or commit.")
    prompt: Literal["box", "point", "box+point"] | None = Field(
        default=None, description="What it is given. By default the boxes, and the points where there is no box."
    )

    callable: str | None = Field(default=None, description="`module:name` of your own segmenter, in place of `model`.")
    args: dict[str, Any] = Field(default={}, description="Keyword arguments for it.")
    depends: Listed = Field(default=[], description="Files, folders or globs whose change reruns it.")
    version: str | int | None = Field(default=None, description="Part of its identity: change it to ask again.")
    python: str | None = Field(default=None, description="The Python of its own environment.")
    in_process: bool = Field(default=False, description="Run it in groundscore's own process, for a debugger.")
    timeout: PositiveFloat | None = Field(default=None, description="The most seconds that one call may take.")

    @model_validator(mode="after")
    def _check(self) -> "SegmenterSettings":
        if self.callable is None:
            way, its_keys = "a `model`", {"model", "revision", "prompt"}
        else:
            way, its_keys = "a `callable`", set(type(self).model_fields) - {"model", "revision"}
        if stray := sorted(self.model_fields_set - its_keys):
            raise ValueError(f"`{stray[0]}` does not apply to a segmenter with {way}")
        return self


# A value is checked as what it looks like, so that it gets one error. Messages leave out the tags in brackets.
_BY_SHAPE = Discriminator(lambda value: "[text]" if isinstance(value, str) else "[other]")
_Text = Annotated[str, Tag("[text]")]
TextOrList = Annotated[_Text | Annotated[list[str], Tag("[other]")], _BY_SHAPE]
TextOrVariable = Annotated[_Text | Annotated[FromEnvironment, Tag("[other]")], _BY_SHAPE]
NameOrSegmenter = Annotated[_Text | Annotated[SegmenterSettings, Tag("[other]")], _BY_SHAPE]


class ReadingRules(Section):
    max_pixels: PositiveInt | None = Field(default=None, description="The largest image that a qwen2.5-vl model sees.")
    min_pixels: PositiveInt | None = Field(
        default=None, description="The smallest image that a qwen2.5-vl model sees. Smaller ones are enlarged."
    )
    max_edge: PositiveInt | None = Field(
        default=None, description="The longest side that a claude model sees. By default 1568."
    )
    max_tiles: PositiveInt | None = Field(
        default=None, description="The most tiles of 28 x 28 pixels that a claude model sees. By default 1568."
    )


class ModelKeys(Section):
    """What `[defaults]`, a model and its `on.<benchmark>` may all set. Which keys apply depends on the model's kind."""

    tasks: list[str] = Field(
        default=[], description="Run the model on these tasks only. `groundscore list tasks` names them."
    )
    tags: dict[str, str | int | float | bool] = Field(default={}, description="Shown in the `models` table.")

    map: Columns = Field(default={}, description="Our field's name to the column that holds it.")
    boxes: str | None = Field(
        default=None, description="xyxy, xywh, cxcywh or yxyx, in pixels or with a scale, as in yxyx/1000."
    )
    resize: Literal["nearest", "bilinear"] | None = Field(
        default=None, description="How masks of another size are brought to the image's, before the threshold."
    )
    frame: Literal["stretch", "pad-end", "pad-centre"] | None = Field(
        default=None, description="How the canvas of a mask of another size holds the image."
    )
    threshold: float | None = Field(
        default=None, description="In mask images and arrays, foreground is above this value."
    )
    encoding: str | None = Field(
        default=None, description="Such as gbk, for a prediction file in none of the usual encodings."
    )
    rows: str | None = Field(default=None, description="Which list of a JSON document holds the predictions.")
    dialect: str | None = Field(
        default=None, description="How replies state geometry. `groundscore list dialects` names them."
    )
    set: Annotated[ReadingRules, _lenient(as_pairs, ReadingRules | list[str] | str)] = Field(
        default=ReadingRules(), description="Options of the dialect."
    )
    segmenter: NameOrSegmenter | None = Field(
        default=None, description="What turns boxes or points into masks: a SAM model's hub name or folder, or a table."
    )

    path: str | None = Field(
        default=None, description="A file, folder or glob of predictions. It may hold {benchmark}."
    )

    callable: str | None = Field(
        default=None, description="`module:name` of a function, or of a class that is set up once."
    )
    args: dict[str, Any] = Field(default={}, description="Keyword arguments for the predictor.")
    depends: Listed = Field(default=[], description="Files, folders or globs whose change reruns the model.")
    python: str | None = Field(
        default=None, description="The Python of the model's own environment, such as envs/lisa/bin/python."
    )
    in_process: bool = Field(default=False, description="Run the model in groundscore's own process, for a debugger.")
    version: str | int | None = Field(default=None, description="Part of the model's identity: change it to ask again.")
    batch_size: PositiveInt | None = Field(
        default=None, description="Requests per call. A Python predictor then receives a list."
    )
    concurrency: Annotated[int, Field(ge=1, le=1024)] | None = Field(
        default=None, description="Calls in flight at once."
    )

    model: str | None = Field(default=None, description="The model's name at its server, or its hub name or folder.")
    prompt: str | dict[str, str] | None = Field(
        default=None,
        description="A template, or one per task, with {prompt}, {choices}, {label}, {width}, {height} and {format}.",
    )
    vendor_prompt: bool = Field(default=False, description="Ask for boxes in the words of the dialect's vendor.")
    presize: bool = Field(
        default=False, description="Send a qwen2.5-vl model its images at the size that it sees, within `set`'s limits."
    )
    system: str | None = Field(default=None, description="The system message.")
    temperature: NonNegativeFloat = Field(default=0.0, description="For sampling. 0 takes the likeliest reply.")
    seed: int | None = Field(default=None, description="For sampling.")
    max_tokens: PositiveInt | None = Field(default=None, description="The longest reply.")
    max_side: PositiveInt = Field(default=2048, description="Larger images are shrunk to this before they are sent.")

    strategy: Literal["direct", "vote", "self-refine", "smec"] = Field(
        default="direct", description="How several calls become one answer."
    )
    rounds: Annotated[int, Field(ge=1, le=100)] | None = Field(
        default=None, description="The number of votes (default 5), or of rounds (default 3)."
    )
    prompts: dict[Literal["critique", "rewrite", "meta", "revised_meta", "expert", "consensus"], str] = Field(
        default={}, description="Replacements for the strategies' own prompts."
    )

    base_url: TextOrList | None = Field(
        default=None, description="An OpenAI-compatible API, such as http://localhost:8000/v1, or a list of replicas."
    )
    headers: dict[str, TextOrVariable] = Field(
        default={}, description='Further HTTP headers. Give a secret as { env = "VARIABLE" }.'
    )
    query: dict[str, TextOrVariable] = Field(default={}, description="The URL's query, such as Azure's api-version.")
    api_key_env: VariableName | None = Field(
        default=None, description="The name of the environment variable that holds the key."
    )
    requests_per_minute: PositiveFloat | None = Field(default=None, description="A rate limit for this model.")
    timeout: PositiveFloat | None = Field(
        default=None, description="The most seconds that one call may take. By default 300 for chat, else no limit."
    )
    retries: Annotated[int, Field(ge=0, le=100)] = Field(
        default=3, description="Further attempts within a run, after a transient failure."
    )
    max_tokens_field: Literal["max_tokens", "max_completion_tokens"] = Field(
        default="max_tokens", description="The name under which the server takes `max_tokens`."
    )
    omit: list[Literal["temperature", "seed"]] = Field(
        default=[], description="Fields to leave out of each request, for a model that refuses them."
    )
    detail: Literal["low", "high", "auto", "original"] | None = Field(
        default=None, description="OpenAI's level of detail for images."
    )
    stop_after_failures: NonNegativeInt = Field(
        default=8, description="The model stops when this many calls fail in a row. With 0 it never does."
    )
    extra_body: dict[str, Any] = Field(default={}, description="Further fields of each request.")
    price: Price | None = Field(default=None, description="What tokens cost, for the budget and the `calls` table.")

    revision: str | None = Field(default=None, description="A hub model's branch, tag or commit.")
    device: str | None = Field(default=None, description="Such as cuda:1. By default a GPU if there is one.")
    device_map: str | dict[str, str | int] | None = Field(
        default=None, description="Spreads a transformers model over devices, such as auto."
    )
    trust_remote_code: bool = Field(default=False, description="Let transformers run the code in a model's repository.")
    thinking: bool | None = Field(
        default=None, description="Switches a model's thinking through its chat template. By default the model's own."
    )
    dtype: str | None = Field(
        default=None, description="Such as bfloat16. By default the model's own on a GPU, and float32 on a CPU."
    )
    processor: dict[str, Any] = Field(default={}, description="Keyword arguments for a transformers model's processor.")

    citation: str | None = Field(default=None, description="Where a published model's figures come from.")
    figures: dict[str, dict[str, float]] = Field(
        default={}, description='By metric, then by subgroup: all, or like "domain=aerial". Shares are in percent.'
    )

    def strategy_rounds(self) -> int:
        if self.strategy == "direct":
            return 0
        return self.rounds or (5 if self.strategy == "vote" else 3)

    def base_urls(self) -> list[str]:
        given = [self.base_url] if isinstance(self.base_url, str) else self.base_url or []
        return list(dict.fromkeys(url.rstrip("/") for url in given))

    def segmenter_settings(self) -> SegmenterSettings:
        """`segmenter` as a table, whichever way it was given."""
        if isinstance(self.segmenter, SegmenterSettings):
            return self.segmenter
        return SegmenterSettings(model=self.segmenter)

    def reading(self) -> ReadingOptions:
        given = self.model_dump(include={"map", "boxes", "resize", "frame", "threshold", "encoding", "rows", "dialect"})
        # A local model's processor resizes by these.
        for name in ("min_pixels", "max_pixels"):
            if isinstance(self.processor.get(name), int):
                given[name] = self.processor[name]
        return ReadingOptions(**given | self.set.model_dump(exclude_none=True), in_project=True)


class Defaults(ModelKeys):
    benchmarks: Names = Field(default=[], description="The benchmarks to run on, by name or glob. By default all.")
    on: dict[str, ModelKeys] = Field(default={}, description="Settings for one benchmark.")


class ModelSettings(Defaults):
    kind: str | None = Field(
        default=None,
        description="`groundscore list kinds` names them. "
        "Left out, the entry holds settings for the inbox's model of this name.",
    )
    parent: str | None = Field(
        default=None, alias="from", description="The model whose settings this variant inherits."
    )
    display: str | None = Field(default=None, description="Its name in a paper's tables and figures.")


class BudgetSettings(Section):
    max_calls: NonNegativeInt = Field(default=10_000, description="A run that plans more chat calls makes none.")
    max_cost: NonNegativeFloat | None = Field(
        default=None, description="Over the store's life, in the currency of each model's `price`."
    )


def seconds_in(duration: str) -> float:
    """The length of a duration such as 10m or 1d12h; 0 if it is none."""
    # pydantic reads durations as ISO 8601 spells them: 2h30m is PT2H30M, and 1d2h is P1DT2H.
    days, day_mark, time = duration.replace(" ", "").upper().rpartition("D")
    try:
        return TypeAdapter(timedelta).validate_python(f"P{days}{day_mark}T{time or '0S'}").total_seconds()
    except ValidationError:
        return 0.0


class ScheduleSettings(Section):
    cron: str | None = Field(default=None, description='Five cron fields, such as "0 2 * * *".')
    every: str | None = Field(default=None, description="An interval, such as 30s, 10m, 2h or 1d.")
    timezone: str | None = Field(default=None, description="For `cron`, such as Europe/Berlin. By default UTC.")
    quiet_seconds: NonNegativeFloat = Field(
        default=5.0, description="A prediction file is scored only once it has stopped changing for this long."
    )
    on_failure: Annotated[list[str], _lenient(_as_command, list[str] | str)] = Field(
        default=[], description="A command to run after a scheduled run fails. The message is on its standard input."
    )

    def every_seconds(self) -> float:
        """0 if `every` is no interval."""
        return seconds_in(self.every or "")

    @model_validator(mode="after")
    def _check(self) -> "ScheduleSettings":
        if (self.cron is None) == (self.every is None) or (self.every is not None and self.every_seconds() < 1):
            raise ValueError('give either `cron`, or `every` of a second or more, such as "10m"')
        return self


class ClusterSettings(Section):
    address: str | None = Field(
        default=None,
        description="A running Dask scheduler, such as tcp://10.0.0.5:8786. Without it, local workers are started.",
    )
    workers: PositiveInt | None = Field(
        default=None, description="How many tasks run at once. By default the scheduler's workers, or two local ones."
    )


class TableSettings(Section):
    columns: Listed = Field(description='Such as "refcoco:ciou", "reasonseg:giou+ciou" or "b[domain=aerial]:ciou".')
    average: bool = Field(default=False, description="Add a column with the mean of the others.")
    group_by: str | None = Field(default=None, description="The model tag whose values group the rows.")
    models: Listed = Field(default=[], description="The rows, by name or glob. By default all.")
    where: str | None = Field(default=None, description="Only the samples that meet this SQL condition.")
    answered_by: str | None = Field(default=None, description="Only the samples that this model answered.")
    best: str | None = Field(default=None, description="Of each model, only its best value of this tag.")
    on: str | None = Field(default=None, description='What `best` chooses by, such as "val:ciou".')
    mean_over: str | None = Field(default=None, description="Mean and spread over this model tag.")
    ci: bool = Field(default=False, description="Add 95% intervals, and mark ties with the best.")
    caption: str | None = Field(default=None, description="The first sentence of the caption.")
    to: Listed = Field(default=[], description="The files that each run writes it to. By default tables/<name>.tex.")


class ProjectSettings(Section):
    store: str = Field(default="store", description="Where results are kept: a path from this file, or an s3:// URL.")
    inbox: str | None = Field(
        default=None, description="A pattern such as predictions/{model}/{benchmark}.jsonl. Every match is a model."
    )
    benchmarks: dict[str, BenchmarkSettings] = {}
    models: dict[str, ModelSettings] = {}
    defaults: Defaults = Defaults()
    tables: dict[str, TableSettings] = {}
    judge: ModelSettings | None = Field(
        default=None, description="A chat or transformers model that grades open answers."
    )
    extractor: ModelSettings | None = Field(
        default=None, description="A chat or transformers model that reads the replies that the rules leave unparsed."
    )
    schedule: ScheduleSettings | None = None
    cluster: ClusterSettings | None = None
    budget: BudgetSettings = BudgetSettings()

    def require_extras(self) -> None:
        """Refuse settings whose optional dependencies are absent."""
        if self.cluster is not None:
            require_extra("dask", "prefect_dask", feature="[cluster]")


# These change how a model is reached, never what it answers.
OPERATIONAL_KEYS = {
    "parent", "benchmarks", "on", "device", "batch_size", "base_url", "api_key_env", "concurrency",
    "requests_per_minute", "timeout", "retries", "max_tokens_field", "price", "python", "in_process", "device_map",
    "trust_remote_code", "headers", "query", "stop_after_failures", "display",
}  # fmt: skip
