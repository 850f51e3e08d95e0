"""Task kinds: what a sample's truth holds, how it is asked and answered, and how it is judged and shown."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from groundscore.core.registry import Registry

AnswerForm = Literal["shapes", "count", "words", "tracks", "own"]
_ADDED_LATER = {"added_later": True}
# The field in which SA-Co's layout keeps the boxes of predicted tracks, which need not be those around their masks.
TRACK_BOXES = "_track_boxes"


@dataclass(frozen=True, kw_only=True)
class TaskKind:
    """The value of a sample's `task`. Provisional as an interface for plug-ins."""

    name: str
    version: int = 1
    about: str = ""

    # A sample's truth must hold one of: mask, boxes, points, count, answers, density, tracks, or one of `own_fields`.
    truth: tuple[str, ...]
    # Further fields of its truth and its predictions, each with a function from a file's cell to a JSON value.
    # The function raises ValueError for a cell that it cannot use.
    own_fields: Mapping[str, Callable[[Any], Any]] = field(default_factory=dict)

    prompt: str = "{prompt}"  # The default template for models that talk.
    answer: AnswerForm = "own"  # Which of the reply reader's parts reads its replies.
    # For the form "own": from a reply, without its thinking, to cells of `own_fields`. None if it holds no answer.
    read_reply: Callable[[str], Mapping[str, Any] | None] | None = None
    wants_every_object: bool = False  # All shapes in a reply count, and not only those of the thing that was asked for.
    # The three below were added later. Left alone, they are no part of a kind's fingerprint.
    # The task whose command asks for it, in a dialect that has commands but none for this one.
    borrows_command: str | None = field(default=None, metadata=_ADDED_LATER)
    is_one_click: bool = field(default=False, metadata=_ADDED_LATER)  # It asks for one point on the target.
    # Predicted instances that score under `concepts.LEAST_SCORE` do not count, and are not drawn.
    drops_unsure_instances: bool = field(default=False, metadata=_ADDED_LATER)

    headline: tuple[str, ...]  # The metrics that tables show, unless the protocol or the user names others.
    compared_by: str | None = None  # The one metric that stands for it beside other tasks. By default the first.
    # What a sample is judged and sorted by: the first of these that has a value. Statistics define
    # the names. Without any, it is the sample's own value of the first headline metric.
    sample_scores: tuple[str, ...] = ()

    @property
    def usual_field(self) -> str:
        """The prediction field that most models answer it in."""
        return {"answers": "answer"}.get(self.truth[0], self.truth[0])


_LOCATE = "Locate in the image: {prompt}\n{format}"


def _as_track_boxes(cell: Any) -> list[list[list[float]]]:
    """For each track and frame, an xywh box in pixels. A null becomes a box without area."""
    tracks = [[[0.0] * 4 if box is None else list(map(float, box)) for box in track] for track in cell]
    if any(len(box) != 4 for track in tracks for box in track):
        raise ValueError("a box is not four numbers")
    return tracks


_BUILT_IN = (
    TaskKind(
        name="segmentation",
        about="The pixels of what a prompt describes.",
        truth=("mask",),
        prompt=_LOCATE,
        answer="shapes",
        headline=("ciou", "giou", "prec@0.5"),
        compared_by="giou",
        sample_scores=("IoU",),
    ),
    TaskKind(
        name="grounding",
        about="The box of what a prompt describes.",
        truth=("boxes", "mask"),
        prompt=_LOCATE,
        answer="shapes",
        headline=("box_prec@0.5",),
        sample_scores=("box IoU",),
    ),
    TaskKind(
        name="detection",
        about="Every object of some classes, each with its label.",
        truth=("boxes", "mask"),
        prompt="Detect every object of these kinds, and label each: {prompt}\n{format}",
        answer="shapes",
        wants_every_object=True,
        headline=("box_ap",),
        compared_by="box_ap50",
        sample_scores=("box F1 at 0.5", "mask F1 at 0.5"),
    ),
    TaskKind(
        name="clicking",
        about="Where to click on a screen to follow an instruction.",
        truth=("boxes", "mask"),
        prompt="Where in this screenshot should one click to follow the instruction?\nInstruction: {prompt}\n{format}",
        answer="shapes",
        borrows_command="grounding",  # The box that comes back counts by its centre.
        is_one_click=True,
        headline=("point_acc",),
        sample_scores=("point",),
    ),
    TaskKind(
        name="counting",
        about="How many objects there are.",
        truth=("count", "points", "density", "boxes", "mask"),
        prompt="{prompt}\nAnswer with a single number.",
        answer="count",
        wants_every_object=True,
        headline=("count_mae", "accuracy"),
        compared_by="accuracy",
        sample_scores=("count error",),
    ),
    TaskKind(
        name="qa",
        about="An answer in words, or one of several options.",
        truth=("answers",),
        prompt="{prompt}\nAnswer with a single word or a short phrase.",
        answer="words",
        headline=("accuracy",),
        sample_scores=("answer",),
    ),
    TaskKind(
        name="video",
        about="The pixels of some objects in every frame of a video.",
        truth=("tracks",),
        answer="tracks",
        headline=("jf", "j", "f"),
        sample_scores=("J&F",),
    ),
    TaskKind(
        name="concept",
        about="Every instance of a phrase, which may well be absent.",
        truth=("mask", "boxes"),
        prompt="Locate every instance of this in the image, if there is any: {prompt}\n{format}",
        borrows_command="detection",
        answer="shapes",
        wants_every_object=True,
        drops_unsure_instances=True,
        headline=("cgf1", "pmf1", "il_mcc"),
        sample_scores=("concept F1", "concept box F1"),
    ),
    TaskKind(
        name="video-concept",
        about="Every instance of a phrase through a video. The phrase may well be absent.",
        truth=("tracks",),
        own_fields={TRACK_BOXES: _as_track_boxes},
        answer="tracks",
        wants_every_object=True,
        drops_unsure_instances=True,
        headline=("cgf1", "pmf1", "il_mcc"),
        sample_scores=("concept F1", "concept box F1"),
    ),
)
TASKS = Registry[TaskKind]("task", {kind.name: kind for kind in _BUILT_IN})
