"""The rule `polygons = "redrawn"`: on another canvas, a row's polygons are drawn again rather than stretched."""

import numpy as np
import pyarrow as pa

from groundscore.geometry import rle
from groundscore.geometry.masks import Mask, Masks
from groundscore.geometry.polygons import rasterise
from groundscore.scoring.protocols import Protocol


def drawn_on_square(outlines: pa.Scalar, size_hw: tuple[int, int], side: int, protocol: Protocol) -> list[Mask]:
    """A mask for each instance in a cell of `outlines`, whose image has this size."""
    scale = np.array([side / size_hw[1], side / size_hw[0]])
    instances = ([np.reshape(part, (-1, 2)) * scale for part in parts] for parts in outlines.as_py())
    return [rasterise(parts, side, side, protocol.rasteriser) for parts in instances]


def at_protocol_size(masks: Masks, protocol: Protocol, outlines: pa.Array) -> Masks:
    """One mask for each row, under the rule `size`. `outlines` has a cell for each row too."""
    side = protocol.size
    if not side:
        return masks
    sized = []
    for row, mask in enumerate(masks.to_list()):
        if outlines[row].is_valid:
            instances = drawn_on_square(outlines[row], (mask.height, mask.width), side, protocol)
            sized.append(rle.unite(instances, side, side))
        else:
            sized.append(rle.resize(mask, side, side))
    return Masks.of(sized)
