"""SAM, SAM 2 and SAM 3. Encoding an image is nearly all of its cost, so each embedding is kept in the store."""

import io
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from groundscore.core.arrays import Bools, Floats
from groundscore.core.errors import InputError
from groundscore.core.hashing import digest, digest_bytes
from groundscore.files.media import MediaStore
from groundscore.models.local.weights import Weights, choose_device, is_transformers_4
from groundscore.models.requests import Photo

_PROMPTS_AT_ONCE = 8
_DIGEST_CHARACTERS = 32

# By `model_type`: the model's class, its image processor's, and the library with which that resizes.
# A checkpoint for video holds the one for images.
_CLASSES = {
    # Pillow's processor, so that the masks do not depend on whether torchvision is installed.
    "sam": ("SamModel", "SamImageProcessor", "pil"),
    "sam2": ("Sam2Model", "Sam2ImageProcessor", "torchvision"),
    "sam2_video": ("Sam2Model", "Sam2ImageProcessor", "torchvision"),
    # It is SAM 3's tracker that finds one object from a box or a point. Its detector would find all of that kind.
    "sam3_tracker": ("Sam3TrackerModel", "Sam3ImageProcessor", "torchvision"),
    "sam3_tracker_video": ("Sam3TrackerModel", "Sam3ImageProcessor", "torchvision"),
    "sam3_video": ("Sam3TrackerModel", "Sam3ImageProcessor", "torchvision"),
}
# What transformers adds to a processor's name, by its major version.
_PROCESSOR_SUFFIXES = {4: {"pil": "", "torchvision": "Fast"}, 5: {"pil": "Pil", "torchvision": ""}}


class Sam:
    def __init__(self, weights: Weights, device: str | None) -> None:
        model_type = weights.model_type()
        if model_type not in _CLASSES:
            raise InputError(
                f'"{weights.name}" has the model_type "{model_type}", so it cannot be a segmenter. '
                f"Name a checkpoint of one of these types: {', '.join(_CLASSES)}."
            )
        model_class, processor_class, library = _CLASSES[model_type]
        self._identity, self._is_first_sam = weights.identity, model_type == "sam"
        self._images = weights.load(processor_class + _PROCESSOR_SUFFIXES[4 if is_transformers_4() else 5][library])
        self._model = weights.load(model_class, dtype="float32").to(choose_device(device)).eval()
        self._path = ""

    def look_at(self, photo: Photo, store: MediaStore) -> None:
        """Make this the image that prompts refer to."""
        import torch

        path = f"cache/sam/{digest(self._identity, photo.identity())}"
        if path == self._path:
            return
        image = photo.load()
        inputs = self._images(image, return_tensors="pt")
        levels = _cached(store, path)
        if levels is None:
            levels = self._encode(inputs["pixel_values"])
            _keep(store, path, levels)
        tensors = [torch.from_numpy(level).float().to(self._model.device) for level in levels]
        if self._is_first_sam:  # It keeps the image's proportions, and pads it to a square.
            self._embedding = tensors[0]
            self._sizes = [inputs["original_sizes"], inputs["reshaped_input_sizes"]]
            seen_height, seen_width = inputs["reshaped_input_sizes"][0].tolist()
        else:  # The later ones stretch it to a square.
            self._embedding = tensors
            self._sizes = [inputs["original_sizes"]]
            seen_height, seen_width = inputs["pixel_values"].shape[-2:]
        self._scale = np.array([seen_width, seen_height]) / image.size
        self._path = path

    def from_boxes(self, boxes_xyxy: Sequence[Sequence[float]]) -> Iterator[Bools]:
        return (masks[0] for masks, _ in self._decode(input_boxes=self._scaled_boxes(boxes_xyxy)))

    def from_points(self, points_xy: Sequence[Sequence[float]]) -> Iterator[tuple[Bools, Floats]]:
        """For each point, three masks (3, height, width) that it may mean, and SAM's confidence in each."""
        return self._decode(input_points=np.multiply(points_xy, self._scale)[:, None])

    def from_box_and_points(self, box_xyxy: Sequence[float], points_xy: Sequence[Sequence[float]]) -> Bools:
        """The mask of one object, from its box and any number of points on it."""
        prompts = {"input_boxes": self._scaled_boxes([box_xyxy])}
        if points_xy:
            prompts["input_points"] = np.multiply(points_xy, self._scale)[None]
        ((masks, _),) = self._decode(**prompts)
        mask: Bools = masks[0]
        return mask

    def _scaled_boxes(self, boxes_xyxy: Sequence[Sequence[float]]) -> Floats:
        scaled: Floats = np.multiply(boxes_xyxy, np.tile(self._scale, 2))
        return scaled

    def _encode(self, pixels: Any) -> list[Floats]:
        """The embedding's levels of detail. The first SAM has one, and the later ones have three."""
        import torch

        with torch.inference_mode():
            encoded = self._model.get_image_embeddings(pixels.to(self._model.device))
        levels = [encoded] if self._is_first_sam else encoded
        # Half precision on every path, so a cached embedding gives the same masks as a fresh one.
        return [level.half().cpu().numpy() for level in levels]

    def _decode(self, **prompts: Floats) -> Iterator[tuple[Bools, Floats]]:
        """Each array has a row for each object. Only points without a box are ambiguous, and get several masks."""
        import torch

        objects = max(len(rows) for rows in prompts.values())
        for start in range(0, objects, _PROMPTS_AT_ONCE):
            given = {
                name: torch.tensor(rows[None, start : start + _PROMPTS_AT_ONCE]).float().to(self._model.device)
                for name, rows in prompts.items()
            }
            with torch.inference_mode():
                found = self._model(
                    image_embeddings=self._embedding, multimask_output="input_boxes" not in prompts, **given
                )
            for logits, confidence in zip(found.pred_masks[0].cpu(), found.iou_scores[0].cpu(), strict=True):
                (masks,) = self._images.post_process_masks([logits[None]], *self._sizes)
                yield masks[0].numpy(), confidence.numpy()


def _keep(store: MediaStore, path: str, levels: list[Floats]) -> None:
    """The file is a checksum, and then one array after another."""
    file = io.BytesIO()
    for level in levels:
        np.save(file, level)
    store.put_file(path, digest_bytes(file.getvalue()).encode() + file.getvalue())


def _cached(store: MediaStore, path: str) -> list[Floats] | None:
    """The embedding that was kept at this path; None if it is absent or damaged."""
    data = store.get_file(path) or b""
    checksum, saved = data[:_DIGEST_CHARACTERS], data[_DIGEST_CHARACTERS:]
    if checksum != digest_bytes(saved).encode():
        return None
    file, levels = io.BytesIO(saved), []
    while file.tell() < len(saved):
        levels.append(np.load(file))
    return levels
