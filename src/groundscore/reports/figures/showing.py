"""From a project's stored results to a figure of samples."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from groundscore.core.errors import BadValue, InputError, first_few
from groundscore.predictions.track_rows import has_videos
from groundscore.project.display_names import benchmark_display, model_display
from groundscore.project.project import Project
from groundscore.project.sample_filters import ALL_SAMPLES, SampleFilter
from groundscore.project.stored_results import StoredResults
from groundscore.reports.figures.chart import told_apart
from groundscore.reports.figures.forms import width_in_inches
from groundscore.reports.figures.lettering import Lettering
from groundscore.reports.figures.paper import Drawn, PaperFigure, paper_style
from groundscore.reports.figures.sample_choice import choose
from groundscore.reports.figures.sample_reader import SampleReader
from groundscore.reports.figures.sample_sheet import SampleSheet, extra_columns
from groundscore.reports.figures.samples import Sample
from groundscore.reports.figures.video_panels import FrameChoice
from groundscore.scoring.protocols import counted_frames

_MOST_UNNAMED_MODELS = 6
_MOST_PANELS_IN_A_COLUMN = 5
_MOST_WIDE_FRAMES_IN_A_COLUMN = 3


@dataclass(frozen=True, kw_only=True)
class ShowOptions:
    benchmarks: Sequence[str] = ()  # Globs, which must match one.
    ids: Sequence[str] = ()
    models: Sequence[str] = ()
    only: SampleFilter = ALL_SAMPLES
    sort: str | None = None
    limit: int | None = None
    frames: FrameChoice = field(default_factory=FrameChoice)
    width: str | float | None = None  # By default a column, or the page if the panels would be too small for that.
    font: str | None = None


def _fit_in_a_column(samples: Sequence[Sample], models: int, frames: Mapping[str, list[int]]) -> bool:
    for video in (sample for sample in samples if sample.id in frames):
        is_upright = (video.height or 0) > (video.width or 0)
        if len(frames[video.id]) > (_MOST_PANELS_IN_A_COLUMN if is_upright else _MOST_WIDE_FRAMES_IN_A_COLUMN):
            return False
    images = [sample for sample in samples if sample.id not in frames]
    return not images or sum(extra_columns(images)) + 1 + models <= _MOST_PANELS_IN_A_COLUMN


def _without_those_that_skip_all(reader: SampleReader) -> list[str]:
    """Such as the chat models of a project that also has videos."""
    return [model for model in reader.models if (reader.scores(model)["status"] != "skipped").any()]


def show_samples(project: Project, options: ShowOptions) -> Drawn:
    width = None if options.width is None else width_in_inches(options.width)
    lettering = Lettering(options.font)
    reader = SampleReader(StoredResults(project), options.benchmarks, options.models)
    warnings = []
    if not options.models and has_videos(reader.benchmark):
        reader.models = _without_those_that_skip_all(reader)
    if not options.models and (others := reader.models[_MOST_UNNAMED_MODELS:]):
        warnings.append(f"there is no room for {first_few(others)}. Choose the models with --model.")
        del reader.models[_MOST_UNNAMED_MODELS:]
    choice = choose(reader, options.ids, options.only, options.sort, options.limit)
    samples = reader.read(choice.rows)
    frames = {
        sample.id: options.frames.of(sample, counted_frames(reader.benchmark.protocol, len(sample.frames)), warnings)
        for sample in samples
        if sample.frames
    }
    if options.frames and not frames:
        warnings.append("none of these samples is a video, so there are no frames to choose.")
    if width is None:
        width = width_in_inches("column" if _fit_in_a_column(samples, len(reader.models), frames) else "page")

    with paper_style(lettering):
        figure = PaperFigure(width, lettering)
        headings = told_apart({model: model_display(project, model) for model in reader.models})
        sheet = SampleSheet(figure, samples, list(headings.values()), frames)
        try:
            sheet.draw({metric.name: metric.is_share for metric in reader.metrics}, with_ids=not options.ids)
        except BadValue as error:
            raise InputError(f"a mask cannot be drawn: {error}. Name other samples.") from error
    name = reader.benchmark.name
    figure.provenance = [benchmark_display(project, name), f"samples {', '.join(sample.id for sample in samples)}"]
    warnings += [*choice.warnings, *reader.warnings(instead="shapes are drawn on a blank canvas"), *figure.problems()]
    return Drawn(figure, warnings, choice.summary, choice.left_out)
