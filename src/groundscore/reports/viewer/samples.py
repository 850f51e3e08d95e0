"""A sample and each model's answer to it, as the viewer's scripts take them."""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from groundscore.core.errors import first_few, plural
from groundscore.files.media import Media
from groundscore.geometry.masks import Mask
from groundscore.reports.viewer import scores as score_texts
from groundscore.reports.viewer.photos import size_of
from groundscore.reports.viewer.shapes import PREDICTION_RGB, TRUTH_RGB, Box, Shapes, boxes_around, enclosing
from groundscore.reports.viewer.sizes import Sizes, clip
from groundscore.reports.viewer.videos import FrameView, telling_frame
from groundscore.schemas.names import OK, WITHOUT_PREDICTION
from groundscore.scoring.concepts import LEAST_SCORE, as_counted
from groundscore.scoring.protocols import protocol_of
from groundscore.scoring.task_kinds import TASKS
from groundscore.scoring.words.answers import by_letter, by_text, letter
from groundscore.store.manifest import BenchmarkRecord
from groundscore.store.sample_rows import Row

_LONGEST_LABEL = 40
_LONGEST_ANSWER = 200


class Verdict(NamedTuple):
    """These two columns are kept apart from the statistics, since a plug-in's may have the same names."""

    sample_score: float | None
    error_kind: str | None


class SampleView:
    """Built from a row of the store's samples. The caller adds `photo` to the sample and to each of its `pictures`."""

    def __init__(
        self, truth: Row, benchmark: BenchmarkRecord, media: Media, sizes: Sizes, scores: Sequence[Row] = ()
    ) -> None:
        """Of a video, one frame is shown. It is chosen by `scores`, the models' rows of the table of that name."""
        self._truth, self._benchmark, self._media, self._sizes = truth, benchmark, media, sizes
        self._kind = TASKS.get(truth["task"])
        protocol = protocol_of(benchmark.info)
        self._scores_clicks = protocol.clicks
        self._has_square_instances = protocol.instance_canvas == "square"
        self.frame = telling_frame(truth, protocol, scores) if self._kind.answer == "tracks" else None
        self._video = None if self.frame is None else FrameView(truth, protocol, sizes, self.frame)

    def sample(self) -> dict[str, Any]:
        truth, given = self._truth, Shapes(self._sizes)
        given.add_coordinates("boxes", truth["input_boxes"])
        given.add_coordinates("points", truth["input_points"])
        choices = [
            {"letter": letter(at), "text": self._clip(text), "isRight": letter(at) in (truth["answers"] or [])}
            for at, text in enumerate(truth["choices"] or [])
        ]
        return {
            "id": truth["sample_id"],
            "task": truth["task"],
            "prompt": self._clip(truth["prompt"] or truth["label"] or ""),
            "size": size_of(truth),
            "choices": choices,
            "truth": self._video.true_shapes() if self._video else self._true_shapes().to_json(),
            "given": given.to_json(),
            "pictures": self._pictures(),
            "answers": [],
        } | ({"video": self._video.video()} if self._video else {})

    def answer(self, model: str, scores: Mapping[str, Any], verdict: Verdict, prediction: Row | None) -> dict[str, Any]:
        """`scores` is the model's row of the table `scores`. As in scoring, only a usable answer has shapes."""
        status = scores["status"]
        if self._kind.answer == "shapes" and (self._scores_clicks or self._kind.is_one_click):
            scores = {**scores, "count_error": None, "correct": None}  # One click for one target says nothing.
        answer = {"model": model, "status": status, "kind": verdict.error_kind, "merit": _finite(verdict.sample_score)}
        if status == OK:
            answer["scores"] = score_texts.in_words(scores, self._kind, list(self._benchmark.added_columns))
        if prediction is None or status in WITHOUT_PREDICTION:
            return answer
        prediction, unsure = as_counted(self._kind, prediction)
        answer |= {name: self._clip(prediction[name]) for name in ("reply", "detail") if prediction[name]}
        if status not in (OK, "unjudged"):
            return answer
        if self._video:
            return answer | self._video.predicted_shapes(prediction, scores)
        size_wh = size_of(prediction) or size_of(self._truth) or (1, 1)
        masks = [Mask(size_wh[1], size_wh[0], counts) for counts in prediction["masks"] or []]
        answer |= self._predicted_shapes(prediction, masks, scores).to_json()
        if unsure:
            answer.setdefault("captions", []).append(f"{unsure:,} scoring under {LEAST_SCORE} left out")
        if scored := self._scored_boxes(prediction["boxes"] or [], masks, scores):
            answer["scored"] = scored
        if (said := prediction["answer"]) is not None and (choices := self._truth["choices"]):
            answer["chosen"] = by_letter(said, choices) or by_text(said, choices)
        if size_of(self._truth) is None and size_of(prediction):
            answer["size"] = size_wh
        return answer

    def _clip(self, text: str) -> str:
        return clip(text, self._sizes.characters)

    def _true_masks(self, column: str) -> list[Mask]:
        truth = self._truth
        if column == "instances":
            height = truth["width"] if self._has_square_instances else truth["height"]
            return [Mask(height, truth["width"], counts) for counts in truth[column] or []]
        return [Mask(truth["height"], truth["width"], truth[column])] if truth[column] else []

    def _true_shapes(self) -> Shapes:
        truth, shapes = self._truth, Shapes(self._sizes)
        if truth["answers"]:
            shapes.captions.append(first_few([f"“{clip(text, _LONGEST_ANSWER)}”" for text in truth["answers"]], 10))
        if truth["true_count"] is not None and (truth["count"] is not None or self._kind.answer == "count"):
            shapes.captions.append(f"count {truth['true_count']:g}")
        if truth["has_target"] is False and self._kind.answer in ("shapes", "count"):
            shapes.captions.append("no target")
        if truth["annotators"]:
            shapes.captions.append(f"annotator 1 of {1 + len(truth['annotators'])}")
        mask, instances = self._true_masks("mask"), self._true_masks("instances")
        if len(instances) > 1:
            shapes.captions.append(plural(len(instances), "instance"))
            shapes.add_masks("masks", instances)
            shapes.add_masks("whole", mask)
        else:
            shapes.add_masks("masks", mask or instances)
        if truth["ignore"]:
            shapes.captions.append("a region is ignored")
            shapes.add_masks("ignored", self._true_masks("ignore"))
        labels = list(truth["labels"] or [])
        for at, is_crowd in enumerate(truth["crowd"] or []):
            if is_crowd and at < len(labels):
                labels[at] = f"crowd of {labels[at]}"
        self._add_common(shapes, truth, labels, TRUTH_RGB)
        if truth["target_polygon"]:  # Its box only bounds it.
            shapes.drawn |= {"outline": truth["target_polygon"], "boxes": []}
        return shapes

    def _predicted_shapes(self, prediction: Row, masks: list[Mask], scores: Mapping[str, Any]) -> Shapes:
        shapes = Shapes(self._sizes)
        if prediction["answer"] is not None:
            shapes.captions.append(f"“{clip(prediction['answer'], _LONGEST_ANSWER)}”")
        if prediction["verdict"] is not None:
            shapes.captions.append(f"the judge says {'right' if prediction['verdict'] else 'wrong'}")
        # A count that nothing is scored against is noise beside the picture.
        if prediction["count"] is not None and scores.get("count_error") is not None:
            shapes.captions.append(f"count {prediction['count']:g}")
        if scores.get("iou") is not None and not masks and prediction["boxes"]:
            shapes.captions.append("its boxes are filled to make the mask")
        if prediction["mask_source"] == "segmenter":
            shapes.captions.append("mask from a segmenter")
        if prediction["imported_union"] is not None:
            shapes.captions.append("its overlap is imported, and has no mask")
        is_by_the_first = scores.get("point_hit") is not None and not score_texts.scores_all_points(scores)
        if is_by_the_first and len(prediction["points"] or []) > 1:
            shapes.captions.append("the first point is scored")
        if self._scores_clicks and prediction["boxes"] and not prediction["points"]:
            shapes.captions.append("the centre of the first box is scored")
        shapes.add_masks("masks", masks)
        labels, confidences = list(prediction["labels"] or []), prediction["scores"] or []
        labels += [""] * (len(confidences) - len(labels))
        for at, confidence in enumerate(confidences):
            labels[at] = f"{labels[at] or ''} {confidence:.2f}".strip()
        self._add_common(shapes, prediction, labels, PREDICTION_RGB)
        if not shapes.to_json() or scores.get("answered_empty"):
            shapes.captions.append("nothing found")
        return shapes

    def _add_common(self, shapes: Shapes, row: Row, labels: list[str | None], rgb: tuple[int, int, int]) -> None:
        shapes.add_coordinates("boxes", row["boxes"])
        shapes.add_coordinates("points", row["points"])
        shapes.add_density(row["density"], self._media, rgb)
        shapes.drawn["labels"] = [clip(label or "", _LONGEST_LABEL) for label in labels[: self._sizes.shapes]]
        if names := [clip(label, _LONGEST_LABEL) for label in dict.fromkeys(row["labels"] or []) if label]:
            shapes.captions.append(f"labels: {first_few(names)}")
        for name, value in json.loads(row["own_fields"] or "{}").items():
            shapes.captions.append(f"{name} {self._clip(json.dumps(value))}")

    def _scored_boxes(self, boxes: list[Box], masks: list[Mask], scores: Mapping[str, Any]) -> dict[str, Any] | None:
        """The boxes that the box statistics compared, where they were derived from masks or from several boxes."""
        truth = self._truth
        true_boxes = truth["boxes"] or ([truth["mask_box"]] if truth["mask_px"] else [])
        if scores.get("box_detections") is not None or scores.get("matched_box_ious") is not None:
            if truth["boxes"] is None and truth["instances"] and not self._has_square_instances:
                true_boxes = boxes_around(self._true_masks("instances"))
            true, predicted = true_boxes, boxes or boxes_around(masks)
        elif scores.get("box_iou") is not None:
            true, predicted = enclosing(true_boxes), enclosing(boxes or boxes_around(masks))
        else:
            return None
        return {
            "truth": [] if true == truth["boxes"] else true[: self._sizes.shapes],
            "prediction": [] if predicted == boxes else predicted[: self._sizes.shapes],
            # Otherwise they would only clutter a small picture.
            "decides": any(name.startswith("box") for name in self._kind.sample_scores[:1]),
        }

    def _pictures(self) -> list[dict[str, Any]]:
        """The exemplars and further images. Each `title` is its name in `photos_of`."""
        truth, pictures = self._truth, list[dict[str, Any]]()
        exemplars = truth["exemplars"] or []
        if truth["frames"] and all(exemplar["image"] == truth["frames"][0] for exemplar in exemplars):
            exemplars = []  # The video's own first frame shows them.
        for number, exemplar in enumerate(exemplars[: self._sizes.pictures], 1):
            shapes = Shapes(self._sizes)
            if exemplar["mask"]:
                shapes.add_masks("masks", [Mask(exemplar["height"], exemplar["width"], exemplar["mask"])])
            pictures.append({"title": f"exemplar {number}", "size": size_of(exemplar), "truth": shapes.to_json()})
        for number, _ in enumerate((truth["images"] or [])[: self._sizes.pictures], 2):
            pictures.append({"title": f"image {number}", "size": None, "truth": {}})
        total = len(exemplars) + len(truth["images"] or [])
        if pictures and total > len(pictures):
            pictures[-1]["truth"].setdefault("captions", []).append(f"{total - len(pictures):,} more are not shown")
        return pictures


def _finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None
