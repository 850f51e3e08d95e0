"""The kinds of failure that `errors` tells apart, and the rules for a region. `docs/errors.md` states them all."""

import numpy as np

from groundscore.core.arrays import Floats, Ints

# Each kind, as the column `error_kind` spells it, with its meaning. A sample that is right or unscored has none.
KINDS = {
    "wrong object": "The prediction hardly touches the target, or detects something else in its place.",
    "too large": "The prediction covers the target, and much else.",
    "too small": "The prediction lies on the target, but covers too little of it.",
    "near miss": "The prediction overlaps the target or lies beside it, but is not close enough.",
    "missed instances": "Some of the targets are not found, or the count is too low.",
    "extra instances": "Some of the predicted objects are no targets, or the count is too high.",
    "false presence": "The model finds something where there is no target.",
    "false absence": "The model says that nothing is there, but there is a target.",
    "wrong answer": "The answer to a question is not an accepted one.",
    "no answer": "There is no usable answer: it is missing, invalid, unparsed, cut off, refused or an error.",
}
# Arrays hold a kind as its place in `KINDS`.
(
    WRONG_OBJECT, TOO_LARGE, TOO_SMALL, NEAR_MISS, MISSED_INSTANCES, EXTRA_INSTANCES, FALSE_PRESENCE, FALSE_ABSENCE,
    WRONG_ANSWER, NO_ANSWER,
) = range(len(KINDS))  # fmt: skip
NO_ERROR = len(KINDS)

RIGHT_IOU = 0.5  # A region is right if its IoU reaches this, by the protocol's `hit` rule.
MOSTLY = 0.75  # The share of one region that must lie within another to count as inside it.
NEAR_IOU = 0.2
FOUND_SHARE = 0.5  # A true instance is found if this much of it is covered.
TOUCHED_SHARE = 0.1  # An instance is missed or extra if less of it than this lies on the other side's.
NEAR_MARGIN = 0.25  # A point is near if it lies in the target's box, grown by this share of its size on each side.


def kinds_of_overlap(shared: Floats | Ints, predicted: Floats | Ints, true: Floats | Ints) -> Ints:
    """For failed regions, from their areas. None can be both too large and too small, since it would be right."""
    touches = shared > 0
    return np.select(
        [
            touches & (shared >= MOSTLY * true),
            touches & (shared >= MOSTLY * predicted),
            touches & (shared / np.maximum(predicted + true - shared, 1e-12) >= NEAR_IOU),
        ],
        [TOO_LARGE, TOO_SMALL, NEAR_MISS],
        WRONG_OBJECT,
    )


def kinds_of_instances(found: Ints, missed: Ints, extra: Ints, otherwise: Ints) -> Ints:
    """For failed samples, from their numbers of instances. Where none is found, the region's kind stands."""
    applies = (found > 0) & (missed + extra > 0)
    return np.where(applies, np.where(missed >= extra, MISSED_INSTANCES, EXTRA_INSTANCES), otherwise)
