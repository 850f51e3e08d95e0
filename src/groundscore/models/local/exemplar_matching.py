"""A training-free one-shot segmenter of our own design. It is not a reproduction of PerSense.

`exemplar_features.py` finds the region of the query that resembles the exemplars, and `instance_search.py` has SAM
split it into instances. Both work on a reduced image, so the cost of a prompt does not grow with the photo.
"""

from collections.abc import Sequence
from dataclasses import fields
from functools import partial
from typing import Any

import numpy as np
from PIL import Image

from groundscore.core.arrays import Bools, Floats
from groundscore.core.errors import InputUnavailable
from groundscore.files.media import MediaStore
from groundscore.geometry import rle
from groundscore.models.local.exemplar_features import Encoder, Target, resized
from groundscore.models.local.instance_search import Segmenter, find_instances
from groundscore.models.local.sam import Sam
from groundscore.models.local.shapes import Shape
from groundscore.models.local.weights import Weights
from groundscore.models.requests import Photo, Request

_LONG_SIDE = 1024  # SAM itself sees no more.


class ExemplarMatcher:
    def __init__(self, features: Weights, sam: Weights, device: str | None, store: MediaStore) -> None:
        self._encoder = Encoder(features, device)
        self._sam, self._store = Sam(sam, device), store

    def __call__(self, request: Request) -> dict[str, Any]:
        photo = request._needed_photo()
        exemplars = [(exemplar.image, exemplar.mask) for exemplar in request.exemplars if exemplar.mask.any()]
        if not exemplars and not request.input_boxes:
            raise InputUnavailable(
                f'the sample "{request.id}" has no exemplars that mark anything. Limit the model with `benchmarks`.'
            )
        original = photo.load()
        image = _reduced(original)
        if image is not original:
            photo = _ReducedPhoto(**{field.name: getattr(photo, field.name) for field in fields(photo)})
        if not exemplars:
            scale = np.tile(np.divide(image.size, original.size), 2)
            self._sam.look_at(photo, self._store)
            masks = masks_in_boxes(np.multiply(request.input_boxes or [], scale), self._sam)
            if not (exemplars := [(image, mask) for mask in masks]):
                raise InputUnavailable(f'the boxes of the sample "{request.id}" lie outside its image. Check `images`.')
        target = Target(self._encoder, exemplars)
        region = target.margin(image) > 0
        instances = []
        if region.any():
            self._sam.look_at(photo, self._store)
            instances = find_instances(region, self._sam, partial(target.likeness, image))
        return as_prediction(instances, found_in_wh=image.size, size_wh=original.size)


def masks_in_boxes(boxes_xyxy: Floats, segmenter: Segmenter) -> list[Bools]:
    """The object that each box shows: the largest piece of its mask within the box, or else the whole box."""
    masks = []
    for box, found in zip(boxes_xyxy, segmenter.from_boxes(boxes_xyxy.tolist()), strict=True):
        (left, top), (right, bottom) = np.floor(box[:2]).clip(0).astype(int), np.ceil(box[2:]).clip(0).astype(int)
        mask = np.zeros_like(found)
        mask[top:bottom, left:right] = True
        if (within := found & mask).any():
            mask[:] = False
            Shape.of(within).pieces()[0].paint(mask)
        if mask.any():
            masks.append(mask)
    return masks


def as_prediction(
    instances: Sequence[Shape], *, found_in_wh: tuple[int, int], size_wh: tuple[int, int]
) -> dict[str, Any]:
    """Masks as RLE and a density map, both at `size_wh`. Each instance spreads a weight of 1 over its mask."""
    masks = []
    density: Floats = np.zeros(found_in_wh[::-1])
    for instance in instances:
        dense: Bools = np.zeros(found_in_wh[::-1], bool)
        instance.paint(dense)
        masks.append(rle.to_coco(rle.resize(rle.from_dense(dense), size_wh[1], size_wh[0])))
        density[instance.window] += instance.pixels / instance.area
    density = resized(density, size_wh, Image.Resampling.NEAREST)
    if instances:
        density = density * (len(instances) / float(density.sum(dtype=np.float64)))
    return {"mask": masks, "count": len(masks), "density": density}


class _ReducedPhoto(Photo):
    def identity(self) -> list[Any]:
        return [*super().identity(), _LONG_SIDE]

    def load(self) -> Image.Image:
        return _reduced(super().load())


def _reduced(image: Image.Image) -> Image.Image:
    factor = _LONG_SIDE / max(image.size)
    if factor >= 1:
        return image
    size_wh = max(1, round(image.width * factor)), max(1, round(image.height * factor))
    return image.resize(size_wh, Image.Resampling.BILINEAR)
