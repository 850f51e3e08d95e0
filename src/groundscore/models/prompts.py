"""The message that a vision-language model gets for a request."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from groundscore.core.errors import InputUnavailable
from groundscore.models.pictures import Picture
from groundscore.models.requests import Photo, Request
from groundscore.models.vendor_prompts import vendor_prompts
from groundscore.predictions.replies.geometry.dialects import DIALECTS, Dialect, needs_dialect
from groundscore.schemas.settings import ModelSettings
from groundscore.scoring.task_kinds import TASKS
from groundscore.scoring.words.answers import letter

_WITH_CHOICES = "{prompt}\n{choices}\nAnswer with the option's letter."


@dataclass(frozen=True)
class Message:
    text: str
    pictures: tuple[Picture, ...] = ()
    system: str | None = None
    temperature: float = 0.0
    draw: int = 0  # Tells apart repeated samplings of one message.


def fill(template: str, values: Mapping[str, object]) -> str:
    """One pass over known names only, so JSON in a template and braces in a question stay as they are."""
    return re.sub(r"\{(\w+)\}", lambda found: str(values.get(found[1], found[0])), template)


def _template(request: Request, settings: ModelSettings, dialect: Dialect | None) -> str:
    own = settings.prompt.get(request.task) if isinstance(settings.prompt, dict) else settings.prompt
    if own is not None:
        return str(own)
    kind = TASKS.get(request.task)
    if kind.answer == "words" and request.choices:
        return _WITH_CHOICES
    commands = dict(dialect.commands) if dialect else {}
    if settings.vendor_prompt and kind.answer == "shapes":
        commands |= vendor_prompts(settings.dialect)
    return next(
        (commands[name] for name in (kind.name, kind.borrows_command) if name and name in commands), kind.prompt
    )


def _format(request: Request, dialect: Dialect | None) -> str:
    """What stands for {format}."""
    if dialect is None:
        return ""
    return dialect.ask_for_a_click if TASKS.get(request.task).is_one_click else dialect.ask


def _subject(request: Request) -> str | None:
    """What stands for {prompt}. A sample without one is asked about its exemplars, its label or its given shapes."""
    if request.prompt:
        return request.prompt
    thing = "object of the kind that is outlined in the example" if request.exemplars else request.label
    if thing is None:
        return "the object at each given point or region" if request.input_points or request.input_boxes else None
    return f"Count every {thing}." if TASKS.get(request.task).answer == "count" else f"every {thing}"


def message_for(request: Request, settings: ModelSettings) -> Message:
    dialect = DIALECTS.get(settings.dialect) if settings.dialect else None
    if dialect is None and TASKS.get(request.task).answer == "shapes":
        raise needs_dialect()
    template, subject = _template(request, settings, dialect), _subject(request)
    if subject is None and "{prompt}" in template:
        raise InputUnavailable(f'the sample "{request.id}" has no prompt. Give the truth one, or the model a `prompt`.')
    main = [_main_picture(request._photo, settings, dialect)] if request._photo else []
    others = [Picture(photo, settings.max_side) for photo in request._further]
    examples = [Picture(example._photo, settings.max_side, example._mask) for example in request.exemplars]
    size = (request.width or 0, request.height or 0)
    sent = (main[0].size_wh if main else None) or size
    seen = dialect.seen_size(*sent, settings.reading()) if dialect and all(sent) else sent

    choices = "\n".join(f"{letter(number)}. {choice}" for number, choice in enumerate(request.choices or ()))
    # Whatever the benchmark supplies reaches the model, even if the template does not mention it.
    before = [_describe_examples(len(examples), has_main=bool(main)), *_given_geometry(request, dialect, size, seen)]
    values = {"width": seen[0], "height": seen[1], "prompt": subject, "label": request.label or "", "choices": choices}
    text = fill(template, values | {"format": fill(_format(request, dialect), values)}).strip()
    lines = [*before, text, "" if "{choices}" in template else choices]
    return Message("\n".join(filter(None, lines)), (*main, *others, *examples), settings.system, settings.temperature)


def _main_picture(photo: Photo, settings: ModelSettings, dialect: Dialect | None) -> Picture:
    picture = Picture(photo, settings.max_side)
    if dialect is None or picture.size_wh is None or not (dialect.fitted_size or settings.presize):
        return picture
    return replace(picture, exact_wh=dialect.seen_size(*picture.size_wh, settings.reading()))


def _describe_examples(examples: int, *, has_main: bool) -> str:
    if not examples:
        return ""
    which = "The last image is an example" if examples == 1 else f"The last {examples} images are examples"
    description = f"{which}, with the target outlined in red."
    return f"{description} Answer about the first image." if has_main else description


def _given_geometry(
    request: Request, dialect: Dialect | None, size: tuple[int, int], seen: tuple[int, int]
) -> list[str]:
    frame = dialect if dialect and all(size) else DIALECTS.get("pixels")
    size, seen = (size, seen) if all(size) else ((1, 1), (1, 1))
    units = f"from 0 to {frame.scale:g}" if frame.scale else "in pixels"
    axes = ("y, x", "y1, x1, y2, x2") if frame.y_first else ("x, y", "x1, y1, x2, y2")
    given = zip(("Points", "Regions"), axes, (request.input_points, request.input_boxes), strict=True)
    return [
        f"{what} ([{order}], {units}): {', '.join(str(frame.from_pixels(shape, size, seen)) for shape in shapes)}"
        for what, order, shapes in given
        if shapes
    ]
